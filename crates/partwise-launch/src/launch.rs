//! Runs a job for a user at a command line.

use std::path::{Path, PathBuf};
use std::time::Instant;

use partwise_engine::{Destination, Job, execute};
use partwise_io::store::Location;
use partwise_io::{Result, input};

use crate::{BadRowArgs, RunArgs, show_report, supervise};

/// Without an `output`, the rows go to stdout. This takes over the process's signals, so it belongs in `main`.
pub fn launch(job: &dyn Job, inputs: &[PathBuf], output: Option<&Path>, run: &RunArgs, bad: &BadRowArgs) -> Result {
    if run.on == Some(crate::BackEnd::Yarn) {
        return Err(partwise_io::Error::usage("this build cannot submit to YARN"));
    }
    let (started, settings) = (Instant::now(), run.settings(bad)?);
    let report = supervise(&settings.watch, run.quiet, || {
        let destination = match output {
            Some(output) => Destination::Path(Location::parse(output)?),
            None => Destination::Stream(Box::new(std::io::stdout())),
        };
        execute(job, input::list(inputs)?, destination, &settings)
    })?;
    show_report(&report, output.map(Path::to_string_lossy).as_deref(), started.elapsed(), run.quiet);
    Ok(())
}
