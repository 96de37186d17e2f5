//! The `partwise` command.

mod commands;
mod help;
mod jobfile;

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches};
use partwise_base::{Error, ErrorKind, Result};
use partwise_launch::{exit_code, launch, report_early_failure, report_named_in};
use partwise_query::{Query, job_of_steps};

use crate::commands::{Cli, Command, Request};

fn main() -> ExitCode {
    partwise_launch::hide_caught_panics();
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
    let request = match matches.subcommand() {
        Some(("run", flags)) => jobfile::load(flags),
        _ => match Cli::from_arg_matches(&matches).unwrap_or_else(|error| refuse(error)).command {
            Command::Completions { shell } => return exit_code(print(|out| write_completions(shell, out))),
            Command::Peek(args) => return exit_code(peek(&args)),
            Command::Man => return exit_code(print(help::write_man_page)),
            job => Ok(job.into_request().expect("every other command is a job")),
        },
    };
    if let Ok(request) = &request {
        report.clone_from(&request.run.report);
    }
    exit_code(request.and_then(run).inspect_err(|error| report_early_failure(report.as_deref(), error)))
}

fn run(Request { mut steps, input, bad, run }: Request) -> Result {
    for step in &mut steps {
        step.query.common_mut().has_terminal = partwise_launch::has_terminal();
    }
    let (first, last) = (&steps[0].query, &steps[steps.len() - 1].query);
    if first.common().input.is_empty() && input.as_ref().is_none_or(Vec::is_empty) && io::stdin().is_terminal() {
        return Err(Error::usage("there is no input; name a file, pipe rows in, or pass `-` to type them"));
    }
    let job = match input {
        Some(input) => job_of_steps(input, &steps)?,
        None => last.job()?,
    };
    if matches!(last, Query::Split(_)) && last.common().is_routed() && last.common().output.is_none() && !run.dry_run {
        return Err(Error::usage("split writes a folder of parts; name it with -o"));
    }
    launch(&job, last.common().output(), &run, &bad)
}

fn peek(args: &partwise_query::PeekArgs) -> Result {
    let words: Vec<_> = std::env::args_os().skip(2).map(|word| word.to_string_lossy().into_owned()).collect();
    let text = partwise_query::peek(args, &words)?;
    print(|out| out.write_all(text.as_bytes()))
}

fn write_completions(shell: clap_complete::Shell, out: &mut Vec<u8>) -> io::Result<()> {
    clap_complete::generate(shell, &mut Cli::command(), "partwise", out);
    Ok(())
}

fn print(write: impl FnOnce(&mut Vec<u8>) -> io::Result<()>) -> Result {
    let mut text = Vec::new();
    write(&mut text).and_then(|()| io::stdout().write_all(&text)).map_err(|cause| match cause.kind() {
        io::ErrorKind::BrokenPipe => Error::new(ErrorKind::ClosedPipe, cause),
        _ => Error::io("write to", "stdout", cause),
    })
}
