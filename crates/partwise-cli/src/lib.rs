//! The `partwise` command, for the executable and for the Python package. No stable API.

mod commands;
mod help;
mod jobfile;
mod request;

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches};
use partwise_base::{Error, ErrorKind, Result};
use partwise_launch::{FindExecutable, Launch, exit_code, report_early_failure, report_named_in};

pub use crate::commands::Cli;
use crate::commands::Command;
pub use crate::jobfile::load as load_job_file;
pub use crate::request::{Request, mistake};

/// Runs a command line, whose first word is the command's own name.
pub fn main(words: Vec<OsString>, program: &FindExecutable) -> ExitCode {
    partwise_launch::hide_caught_panics();
    partwise_platform::process::tune_allocator();
    // Hadoop's single-dash words are not clap's grammar.
    if words.get(1).is_some_and(|word| word == "streaming") {
        return partwise_streaming::main(words.into_iter().skip(2));
    }
    let mut report = report_named_in(words.clone());
    let refuse = |error: clap::Error| -> ! {
        if error.use_stderr() {
            report_early_failure(report.as_deref(), &Error::usage(error.to_string().trim_end()));
        }
        error.exit()
    };
    let matches = Cli::command().try_get_matches_from(&words).unwrap_or_else(|error| refuse(error));
    let request = match matches.subcommand() {
        Some(("run", flags)) => jobfile::load(flags),
        _ => match Cli::from_arg_matches(&matches).unwrap_or_else(|error| refuse(error)).command {
            Command::Completions { shell } => return exit_code(print(|out| write_completions(shell, out))),
            Command::Peek(args) => return exit_code(peek(&args, &words[2..])),
            Command::Man => return exit_code(print(help::write_man_page)),
            job => Ok(job.into_request().expect("every other command is a job")),
        },
    };
    if let Ok(request) = &request {
        report.clone_from(&request.run.report);
    }
    let result = request.and_then(|request| run(request, program));
    exit_code(result.inspect_err(|error| report_early_failure(report.as_deref(), error)))
}

fn run(mut request: Request, program: &FindExecutable) -> Result {
    for step in &mut request.steps {
        step.query.common_mut().has_terminal = partwise_launch::has_terminal();
    }
    if !request.names_input() && io::stdin().is_terminal() {
        return Err(Error::usage("there is no input; name a file, pipe rows in, or pass `-` to type them"));
    }
    let (job, output) = (request.job()?, request.last().common().output());
    Launch { job: &job, output, run: &request.run, bad: &request.bad, program }.at_command_line(|error| error)
}

fn peek(args: &partwise_query::PeekArgs, words: &[OsString]) -> Result {
    let words: Vec<_> = words.iter().map(|word| word.to_string_lossy().into_owned()).collect();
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
