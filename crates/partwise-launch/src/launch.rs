//! Runs a job for a user at a command line.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use partwise_base::{Error, Result};
use partwise_engine::{Destination, Job, execute};
use partwise_format::input;
use partwise_store::Location;

use crate::supervise::Rows;
use crate::yarn::{run_on_yarn, run_task, task_folder};
use crate::{BackEnd, BadRowArgs, RunArgs, show_report, supervise};

/// Without an `output`, the rows go to stdout. This takes over the process's signals, so it belongs in `main`.
/// In a cluster's task it does that task's work, and never returns.
pub fn launch(job: &dyn Job, inputs: &[PathBuf], output: Option<&Path>, run: &RunArgs, bad: &BadRowArgs) -> Result {
    static HAS_LAUNCHED: AtomicBool = AtomicBool::new(false);
    let is_on_yarn = run.on == Some(BackEnd::Yarn);
    if let Some(bundle) = task_folder().filter(|_| is_on_yarn) {
        run_task(job, &bundle, run, bad);
    }
    if HAS_LAUNCHED.swap(true, Relaxed) && is_on_yarn {
        return Err(Error::usage(
            "only a program's first job can run --on yarn, since each task starts the program again",
        ));
    }
    let (started, settings) = (Instant::now(), run.settings(bad)?);
    let report = supervise(&settings.watch, run.quiet, || {
        let (output, sources) = (output.map(Location::parse).transpose()?, input::list(inputs)?);
        if is_on_yarn {
            return run_on_yarn(job, sources, output, &run.define, &settings);
        }
        let destination = output.map_or_else(|| Destination::Stream(Box::new(Rows)), Destination::Path);
        execute(job, sources, destination, &settings)
    })?;
    show_report(&report, output.map(Path::to_string_lossy).as_deref(), started.elapsed(), run.quiet);
    Ok(())
}
