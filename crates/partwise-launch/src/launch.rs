//! Runs a job for a user at a command line.

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Once};
use std::time::Instant;

use partwise_base::{Error, Result, Watch};
use partwise_engine::{Destination, Job, Settings, Threads, drive};
use partwise_store::Location;
use partwise_yarn::{ClusterOptions, Container, run_on_yarn, run_task, task_folder};

use crate::supervise::RowsOut;
use crate::{BackEnd, BadRowArgs, RunArgs, exit_code, show_report, supervise, with_report_file};

static HAS_LAUNCHED: AtomicBool = AtomicBool::new(false);

/// Without an `output`, the rows go to stdout. This takes over the process's signals, so it belongs in `main`.
/// In a cluster's task it does that task's work, and never returns.
pub fn launch(job: &Job, output: Option<&Path>, run: &RunArgs, bad: &BadRowArgs) -> Result {
    launch_rewording(job, output, run, bad, |error| error)
}

/// The same, for a program that lacks some of the command's options, and so must `reword` an error's remedies.
pub fn launch_rewording(
    job: &Job,
    output: Option<&Path>,
    run: &RunArgs,
    bad: &BadRowArgs,
    reword: fn(Error) -> Error,
) -> Result {
    hide_caught_panics();
    let is_on_yarn = run.on == Some(BackEnd::Yarn);
    if let Some(bundle) = task_folder().filter(|_| is_on_yarn) {
        let result = run_task(job, &bundle, &|container| task_settings(&container, run, bad));
        let status = i32::from(result.is_err());
        exit_code(result);
        std::process::exit(status);
    }
    let (started, is_first) = (Instant::now(), !HAS_LAUNCHED.swap(true, Relaxed));
    let outputs: Vec<_> = output.into_iter().chain(bad.rejects.as_deref()).collect();
    let watch = Arc::<Watch>::default();
    let work = || {
        let settings = Settings { watch: watch.clone(), ..run.settings(bad)? };
        let output = output.map(Location::parse).transpose()?;
        if !is_on_yarn {
            let destination = output.map_or_else(|| Destination::Stream(Box::new(RowsOut)), Destination::Path);
            return drive(job, &Threads, destination, &settings);
        }
        if !is_first {
            let problem = "only a program's first job can run --on yarn, since each task starts the program again";
            return Err(Error::usage(problem));
        }
        let options = ClusterOptions { properties: &run.define, memory: run.memory };
        run_on_yarn(job, output, &mut RowsOut, &options, &settings)
    };
    with_report_file(run.report.as_deref(), &outputs, &watch, || {
        let report = supervise(&watch, run.quiet, work).map_err(reword)?;
        show_report(&report, output.map(Path::to_string_lossy).as_deref(), started.elapsed(), run.quiet);
        Ok(report)
    })
}

/// A damaged Parquet or xlsx file can make its library panic. That becomes an error which names the file, so the
/// panic's own text would only confuse.
pub fn hide_caught_panics() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let show = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            if !partwise_format::table::catches_panic() {
                show(panic);
            }
        }));
    });
}

/// The container's cores and memory stand in for the machine's. The client's own places mean nothing in a task.
fn task_settings(container: &Container, run: &RunArgs, bad: &BadRowArgs) -> Result<Settings> {
    let run = RunArgs {
        threads: run.threads.or(NonZeroUsize::new(container.threads.max(1))),
        memory: run.memory.or(Some(container.memory)),
        temp_dir: None,
        ..run.clone()
    };
    run.settings(&BadRowArgs { rejects: None, ..bad.clone() })
}
