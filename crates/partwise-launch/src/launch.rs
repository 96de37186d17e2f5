//! Runs a job on the back end that its options choose.

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Once};
use std::time::Instant;

use partwise_base::{Error, Result, Watch};
use partwise_engine::{Destination, Job, Report, Settings, Threads, drive};
use partwise_store::Location;
use partwise_yarn::{ClusterOptions, Container, FindExecutable, run_on_yarn, run_task, task_folder};

use crate::supervise::RowsOut;
use crate::{BackEnd, BadRowArgs, RunArgs, exit_code, show_report, supervise, with_report_file};

static HAS_LAUNCHED: AtomicBool = AtomicBool::new(false);

/// A job, with all that its user said about running it.
pub struct Launch<'a> {
    pub job: &'a Job<'a>,
    /// Without one, the rows go to stdout.
    pub output: Option<&'a Path>,
    pub run: &'a RunArgs,
    pub bad: &'a BadRowArgs,
    pub program: &'a FindExecutable<'a>,
}

impl Launch<'_> {
    /// Runs the job for a user at a command line. This takes over the process's signals, so it belongs in `main`.
    ///
    /// `reword` is for a program that lacks some of the command's options, which an error's remedies may name.
    pub fn at_command_line(&self, reword: fn(Error) -> Error) -> Result {
        let Self { output, run, bad, .. } = *self;
        hide_caught_panics();
        self.exit_after_task();
        let (started, is_first) = (Instant::now(), !HAS_LAUNCHED.swap(true, Relaxed));
        let outputs: Vec<_> = output.into_iter().chain(bad.rejects.as_deref()).collect();
        let watch = Arc::<Watch>::default();
        let work = || {
            if self.is_on_yarn() && !is_first {
                let problem = "only a program's first job can run --on yarn, since each task starts the program again";
                return Err(Error::usage(problem));
            }
            self.drive(&Settings { watch: watch.clone(), ..run.settings(bad)? })
        };
        with_report_file(run.report.as_deref(), &outputs, &watch, || {
            let report = supervise(&watch, run.quiet, work).map_err(reword)?;
            show_report(&report, output.map(Path::to_string_lossy).as_deref(), started.elapsed(), run.quiet);
            Ok(report)
        })
    }

    /// If this process is a cluster's task, does that task's work and never returns.
    pub fn exit_after_task(&self) {
        if let Some(bundle) = task_folder().filter(|_| self.is_on_yarn()) {
            let result = run_task(self.job, &bundle, &|container| task_settings(&container, self.run, self.bad));
            let status = i32::from(result.is_err());
            exit_code(result);
            std::process::exit(status);
        }
    }

    /// Runs the job, and leaves signals, notes and progress to whoever holds the settings' watch.
    pub fn drive(&self, settings: &Settings) -> Result<Report> {
        let output = self.output.map(Location::parse).transpose()?;
        if self.is_on_yarn() {
            let options =
                ClusterOptions { properties: &self.run.define, memory: self.run.memory, program: self.program };
            return run_on_yarn(self.job, output, &mut RowsOut, &options, settings);
        }
        let destination = output.map_or_else(|| Destination::Stream(Box::new(RowsOut)), Destination::Path);
        drive(self.job, &Threads, destination, settings)
    }

    fn is_on_yarn(&self) -> bool {
        self.run.on == Some(BackEnd::Yarn)
    }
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
