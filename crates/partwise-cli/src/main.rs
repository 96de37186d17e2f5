//! The `partwise` command.

mod commands;
mod help;
mod jobfile;

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches};
use partwise_base::{Error, ErrorKind, Result};
use partwise_engine::Files;
use partwise_launch::{exit_code, launch, report_early_failure, report_named_in};
use partwise_query::{CommonArgs, Copy, Group};

use crate::commands::{Cli, Command, Launched};

fn main() -> ExitCode {
    // Hadoop's single-dash words are not clap's grammar.
    if std::env::args_os().nth(1).is_some_and(|word| word == "streaming") {
        return partwise_streaming::main(std::env::args_os().skip(2));
    }
    let mut report = report_named_in(std::env::args_os());
    let refuse = |error: clap::Error| -> ! {
        if error.use_stderr() {
            report_early_failure(report.as_deref(), &Error::usage(error.to_string().trim_end()));
        }
        error.exit()
    };
    let matches = Cli::command().try_get_matches().unwrap_or_else(|error| refuse(error));
    let command = match matches.subcommand() {
        Some(("run", flags)) => jobfile::load(flags),
        _ => Ok(Cli::from_arg_matches(&matches).unwrap_or_else(|error| refuse(error)).command),
    };
    if let Ok(
        Command::Group(Launched { run, .. })
        | Command::Split(Launched { run, .. })
        | Command::Sort(Launched { run, .. }),
    ) = &command
    {
        report.clone_from(&run.report);
    }
    exit_code(command.and_then(run).inspect_err(|error| report_early_failure(report.as_deref(), error)))
}

fn run(mut command: Command) -> Result {
    if let Some(common) = command.common_mut() {
        common.has_terminal = partwise_launch::has_terminal();
        if common.input.is_empty() && io::stdin().is_terminal() {
            return Err(Error::usage("there is no input; name a file, pipe rows in, or pass `-` to type them"));
        }
    }
    let files = |common: &CommonArgs| Files::new(common.input.clone());
    match &command {
        Command::Group(Launched { job, bad, run }) => {
            launch(&Group::new(job)?.job(files(&job.common)), job.common.output(), run, bad)
        }
        Command::Split(Launched { job, bad, run }) => {
            let split = Copy::split(job)?;
            if split.is_routed() && job.common.output.is_none() && !run.dry_run {
                return Err(Error::usage("split writes a folder of parts; name it with -o"));
            }
            launch(&split.job(files(&job.common)), job.common.output(), run, bad)
        }
        Command::Sort(Launched { job, bad, run }) => {
            launch(&Copy::sort(job)?.job(files(&job.common)), job.common.output(), run, bad)
        }
        Command::Run(_) => unreachable!("a job file stands for one of the commands above"),
        Command::Streaming => unreachable!("it reads its own command line"),
        Command::Completions { shell } => print(|out| {
            clap_complete::generate(*shell, &mut Cli::command(), "partwise", out);
            Ok(())
        }),
        Command::Man => print(help::write_man_page),
    }
}

fn print(write: impl FnOnce(&mut Vec<u8>) -> io::Result<()>) -> Result {
    let mut text = Vec::new();
    write(&mut text).and_then(|()| io::stdout().write_all(&text)).map_err(|cause| match cause.kind() {
        io::ErrorKind::BrokenPipe => Error::new(ErrorKind::ClosedPipe, cause),
        _ => Error::io("write to", "stdout", cause),
    })
}
