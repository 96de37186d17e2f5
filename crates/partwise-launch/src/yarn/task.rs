//! This program as a task of Hadoop Streaming, which tells it all it knows through environment variables.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use partwise_base::{Error, Result};
use partwise_engine::{Job, Settings, catch};
use partwise_store::Location;

use super::bundle::{ORDER, PAIRS_OUT};
use super::map::map;
use super::order::{Assignment, Failure, Order, Task, outline, read_json, write_json};
use super::properties::MEMORY_SHARE;
use super::reduce::reduce;
use crate::{BadRowArgs, RunArgs};

/// Ends the process, because whatever the program does after its job is the client's business.
pub fn run_task(job: &dyn Job, bundle: &Path, run: &RunArgs, bad: &BadRowArgs) -> ! {
    // A task reads and writes nothing through Hadoop for most of its life, and would be taken for hung.
    std::thread::spawn(|| {
        while writeln!(io::stderr(), "reporter:status:working").is_ok() {
            std::thread::sleep(Duration::from_secs(5));
        }
    });
    let result = read_json(&Location::local(bundle.join(ORDER))).and_then(|order: Order| {
        let (attempt, mut task) = (property::<String>("task_attempt_id")?, None);
        let Err(error) = catch(|| work(job, &order, &attempt, &mut task, run, bad)) else { return Ok(()) };
        let error = job.explain(error);
        _ = Location::parse(&order.failures_folder)
            .and_then(|folder| write_json(&folder.join(attempt), &Failure::new(task, &error)));
        Err(error)
    });
    let status = i32::from(result.is_err());
    crate::exit_code(result);
    std::process::exit(status)
}

fn work(
    job: &dyn Job,
    order: &Order,
    attempt: &str,
    task: &mut Option<Task>,
    run: &RunArgs,
    bad: &BadRowArgs,
) -> Result {
    if outline(job.plan()) != order.outline {
        return Err(Error::failed(
            "the program built another job on the cluster than here; it must depend only on its arguments and side files",
        ));
    }
    let folder = Location::parse(property::<String>("task_output_dir")?)?;
    if property("task_ismap")? {
        let assignment: Assignment = serde_json::from_reader(io::stdin().lock())
            .map_err(|cause| Error::io("read", "the map's assignment", cause.into()))?;
        *task = Some(Task::Map(assignment.map));
        let out = File::options().write(true).open(PAIRS_OUT).map_err(|cause| Error::io("open", PAIRS_OUT, cause))?;
        map(job, order, &assignment, io::BufWriter::new(out), &folder, &settings("map", run, bad)?)
    } else {
        let index = property("task_partition")?;
        *task = Some(Task::Reduce(index));
        reduce(job, order, (index, attempt), io::stdin().lock(), &folder, &settings("reduce", run, bad)?)
    }
}

/// The container's cores and memory stand in for the machine's. The client's own places mean nothing here.
fn settings(kind: &str, run: &RunArgs, bad: &BadRowArgs) -> Result<Settings> {
    // Hadoop's default is -1, which it takes for 1024.
    let megabytes = property::<u32>(&format!("{kind}_memory_mb")).unwrap_or(1024);
    let run = RunArgs {
        threads: run.threads.or(property(&format!("{kind}_cpu_vcores")).ok()).or(1.try_into().ok()),
        memory: run.memory.or(Some((f64::from(megabytes) * MEMORY_SHARE) as usize * (1 << 20))),
        temp_dir: None,
        ..run.clone()
    };
    run.settings(&BadRowArgs { rejects: None, ..bad.clone() })
}

fn property<T: FromStr>(name: &str) -> Result<T> {
    let value = std::env::var(format!("mapreduce_{name}")).ok().and_then(|value| value.parse().ok());
    value.ok_or_else(|| Error::failed(format_args!("Hadoop Streaming did not set mapreduce_{name} for this task")))
}
