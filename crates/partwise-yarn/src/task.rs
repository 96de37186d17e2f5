//! This program as a task of Hadoop Streaming, which tells it all it knows through environment variables.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use partwise_base::{Error, Result};
use partwise_engine::{Job, Settings, catch};
use partwise_store::Location;

use crate::bundle::{ORDER, PAIRS_OUT};
use crate::map::map;
use crate::order::{Assignment, FailedAttempt, StageOrder, TaskId, another_job, outline, read_json, write_json};
use crate::properties::container_memory;
use crate::reduce::reduce;

/// What a task's container offers, in place of the whole machine.
pub struct Container {
    pub threads: usize,
    pub memory: usize,
}

/// Does this task's work. The process should then end, because whatever the program does after its job is the
/// client's business.
pub fn run_task(job: &Job, bundle: &Path, settings: &dyn Fn(Container) -> Result<Settings>) -> Result {
    // A task reads and writes nothing through Hadoop for most of its life, and would be taken for hung.
    std::thread::spawn(|| {
        while writeln!(io::stderr(), "reporter:status:working").is_ok() {
            std::thread::sleep(Duration::from_secs(5));
        }
    });
    let order: StageOrder = read_json(&Location::local(bundle.join(ORDER)))?;
    let (attempt, mut task) = (property::<String>("task_attempt_id")?, None);
    let result = catch(|| work(job, &order, &attempt, &mut task, settings));
    if let (Err(error), Ok(folder)) = (&result, Location::parse(&order.failures_folder)) {
        _ = write_json(&folder.join(attempt), &FailedAttempt { task, error: error.clone() });
    }
    result
}

fn work(
    job: &Job,
    order: &StageOrder,
    attempt: &str,
    task: &mut Option<TaskId>,
    settings: &dyn Fn(Container) -> Result<Settings>,
) -> Result {
    if outline(job) != order.outline {
        return Err(another_job());
    }
    let folder = Location::parse(property::<String>("task_output_dir")?)?;
    if property("task_ismap")? {
        let assignment: Assignment = serde_json::from_reader(io::stdin().lock())
            .map_err(|cause| Error::io("read", "the map's assignment", cause.into()))?;
        *task = Some(TaskId::Map(assignment.map));
        let out = File::options().write(true).open(PAIRS_OUT).map_err(|cause| Error::io("open", PAIRS_OUT, cause))?;
        map(job, order, &assignment, io::BufWriter::new(out), &folder, &settings(container("map"))?)
    } else {
        let index = property("task_partition")?;
        *task = Some(TaskId::Reduce(index));
        reduce(job, order, (index, attempt), io::stdin().lock(), &folder, &settings(container("reduce"))?)
    }
}

fn container(kind: &str) -> Container {
    let threads = property(&format!("{kind}_cpu_vcores")).unwrap_or(1);
    Container { threads, memory: container_memory(property(&format!("{kind}_memory_mb")).ok()) }
}

fn property<T: FromStr>(name: &str) -> Result<T> {
    let value = std::env::var(format!("mapreduce_{name}")).ok().and_then(|value| value.parse().ok());
    value.ok_or_else(|| Error::failed(format_args!("Hadoop Streaming did not set mapreduce_{name} for this task")))
}
