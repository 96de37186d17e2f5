//! `partwise streaming`: Hadoop Streaming's command line and line protocol, on the partwise engine.
//!
//! The command line (`args`, `properties`) becomes a checked `job`. Its input is cut into `splits`, and each is a
//! `task` that feeds a mapper `process`. What mappers print is routed and packed into the engine's `pairs`, and the
//! engine's merge feeds the reducers. Tasks are cut without regard to threads and memory, so neither changes the output.
//!
//! A module imports only those to its left: `lines, fields, properties, classes < args < order, route, aggregate <
//! sources, splits < job < pairs, workspace < stderr < process < task < queue < partitioner < map, reduce < execute`.

mod aggregate;
mod args;
mod classes;
mod execute;
mod fields;
mod job;
mod lines;
mod map;
mod order;
mod pairs;
mod partitioner;
mod process;
mod properties;
mod queue;
mod reduce;
mod route;
mod sources;
mod splits;
mod stderr;
mod task;
mod workspace;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use partwise_base::{ErrorKind, Result};
use partwise_engine::Report;
use partwise_launch::{BadRowArgs, report_early_failure, report_named_in, supervise, with_report_file};

use crate::args::StreamArgs;
use crate::job::StreamJob;

pub const ABOUT: &str = "Run a Hadoop Streaming job here: mappers, reducers and partitioners in any language";
pub const HELP: &str = include_str!("help.txt");

/// Hadoop's exit statuses. A JVM that Ctrl-C stops gives 130 too.
const FAILED: u8 = 1;
const BAD_PATH: u8 = 5;
const INTERRUPTED: u8 = 130;

/// Runs the words after `mapred streaming`. This takes over the process's signals, so it belongs in `main`.
pub fn main(words: impl IntoIterator<Item = OsString>) -> ExitCode {
    let (words, mut status) = (Vec::from_iter(words), FAILED);
    let Err(error) = run(words.clone(), &mut status) else { return ExitCode::SUCCESS };
    report_early_failure(report_named_in(words).as_deref(), &error);
    _ = writeln!(io::stderr(), "error: {error}");
    ExitCode::from(if error.kind() == ErrorKind::Interrupted { INTERRUPTED } else { status })
}

fn run(words: impl IntoIterator<Item = OsString>, status: &mut u8) -> Result {
    let Some(args) = StreamArgs::parse(words)? else {
        _ = write!(io::stdout(), "{ABOUT}\n\n{HELP}");
        return Ok(());
    };
    let (started, run, settings) = (Instant::now(), args.run.clone(), args.run.settings(&BadRowArgs::default())?);
    let output = PathBuf::from(args.output.clone().unwrap_or_default());
    with_report_file(run.report.as_deref(), &[&output], &settings.watch, || {
        let (report, output) = supervise(&settings.watch, run.quiet, || {
            let job = StreamJob::new(args, &settings.watch)?;
            let (sources, output) = sources::find(&job.paths, &settings).inspect_err(|_| *status = BAD_PATH)?;
            Ok((execute::execute(&job, &sources, &output, &settings)?, output))
        })?;
        if !run.quiet {
            _ = summary(&mut io::stderr().lock(), &report, &output.to_string(), started.elapsed());
        }
        Ok(report)
    })
}

/// The counters are laid out as Hadoop's are, since scripts search them.
fn summary(out: &mut impl Write, report: &Report, output: &str, took: Duration) -> io::Result<()> {
    for (group, counters) in &report.counters.user {
        writeln!(out, "\t{group}")?;
        counters.iter().try_for_each(|(name, count)| writeln!(out, "\t\t{name}={count}"))?;
    }
    let files = report.files.len();
    writeln!(out, "wrote {files} part{} to {output} in {:.2} s", if files == 1 { "" } else { "s" }, took.as_secs_f64())
}
