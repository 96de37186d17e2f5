//! The grammars from which the package takes its keywords. They are the command's own, so the two cannot drift apart.

use std::path::PathBuf;

use clap::{Arg, ArgAction, Command, CommandFactory, Parser};
use partwise_launch::{BadRowArgs, RunArgs};
use partwise_query::InputArgs;
use pyo3::prelude::*;

/// Runs a MapReduce job, and writes a file for each part
#[derive(Parser)]
#[command(name = JOB)]
pub struct JobArgs {
    /// Files, folders, globs, hdfs:// or s3:// addresses; `-` is stdin
    #[arg(value_name = "INPUT", required = true)]
    pub inputs: Vec<PathBuf>,
    /// The folder for the parts
    pub output: PathBuf,
    #[command(flatten)]
    pub reading: InputArgs,
    #[command(flatten)]
    pub bad: BadRowArgs,
    #[command(flatten)]
    pub run: RunArgs,
}

/// What stands for a job of Python functions where a command's name would.
pub const JOB: &str = "job";

/// The input options that say what fields mean, or how totals are kept. Python functions decide that themselves.
const NOT_FOR_FUNCTIONS: [&str; 7] =
    ["columns", "null", "decimal_comma", "thousands", "date_format", "tz", "incremental"];

/// The input options that apply to plain lines. The others are about fields.
const FOR_LINES: [&str; 5] = ["skip", "skip_footer", "comment", "encoding", "max_row_bytes"];

/// The grammar of a job of Python functions. The options that would do nothing for it are hidden.
pub fn job_grammar(has_columns: bool) -> Command {
    JobArgs::command().mut_args(|arg| {
        let is_about_fields = arg.get_help_heading() == Some("Input") && !FOR_LINES.contains(&arg.get_id().as_str());
        let is_useless = is_never_for_functions(&arg) || is_about_fields && !has_columns;
        arg.hide(is_useless)
    })
}

pub fn is_never_for_functions(arg: &Arg) -> bool {
    NOT_FOR_FUNCTIONS.contains(&arg.get_id().as_str())
}

/// The grammar of `group`, `map`, `split`, `sort` or `run`, in which a comma in a value is plain text.
pub fn command_grammar() -> Command {
    partwise_cli::Cli::command().mut_subcommands(|command| command.mut_args(|arg| arg.value_delimiter(None)))
}

pub fn grammar_of(name: &str) -> Command {
    partwise_cli::Cli::command().find_subcommand(name).cloned().unwrap_or_else(|| job_grammar(true))
}

/// Each long option of a command: its name, kind, heading and help.
#[pyfunction]
pub fn options(command: &str) -> Vec<(String, &'static str, String, String)> {
    let mut options = Vec::new();
    for arg in grammar_of(command).get_arguments().filter(|arg| !arg.is_hide_set()) {
        let kind = match arg.get_action() {
            ArgAction::SetTrue => "switch",
            ArgAction::Append if arg.get_value_delimiter().is_some() => "comma list",
            ArgAction::Append => "list",
            _ => "value",
        };
        let help = arg.get_help().map(ToString::to_string).unwrap_or_default();
        if let Some(long) = arg.get_long() {
            options.push((long.into(), kind, arg.get_help_heading().unwrap_or_default().into(), help));
        }
    }
    options
}
