//! The command line's grammar.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use partwise_launch::{BadRowArgs, RunArgs};
use partwise_query::{GroupArgs, JobStep, MapArgs, PeekArgs, Query, SortArgs, SplitArgs};

use crate::Request;

/// Examples come first, since most people copy one and change it.
const LAYOUT: &str = "{about-with-newline}\n{before-help}{usage-heading} {usage}\n\n{all-args}{after-help}";

/// Totals per key from big logs, written to separate files by a rule of your own
#[derive(Parser)]
#[command(name = "partwise", version, help_template = LAYOUT, before_help = include_str!("help/partwise.txt").trim_end())]
#[command(after_help = "`partwise group --help` has more examples, every option and every function.")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// One row for each key: its counts, sums and other aggregates
    #[command(help_template = LAYOUT, before_help = include_str!("help/group.txt").trim_end(), after_help = expression_help())]
    Group(Launched<GroupArgs>),
    /// One computed row for each row, in input order; also converts between formats
    #[command(help_template = LAYOUT, before_help = include_str!("help/map.txt").trim_end(), after_help = expression_help())]
    Map(Launched<MapArgs>),
    /// Copy rows, byte for byte, into a file for each part
    #[command(help_template = LAYOUT, before_help = include_str!("help/split.txt").trim_end(), after_help = expression_help())]
    Split(Launched<SplitArgs>),
    /// Sort rows stably, unchanged or with computed columns
    #[command(help_template = LAYOUT, before_help = include_str!("help/sort.txt").trim_end(), after_help = expression_help())]
    Sort(Launched<SortArgs>),
    /// Show what a job would see in a file, and the options that it needs
    Peek(PeekArgs),
    /// Run a job that is kept in a TOML file
    #[command(help_template = LAYOUT, before_help = include_str!("help/run.txt").trim_end())]
    #[command(mut_arg("rejects", |rejects| rejects.requires(clap::builder::Resettable::Reset)))]
    Run(JobFileArgs),
    #[command(about = partwise_streaming::ABOUT, before_help = partwise_streaming::HELP.trim_end())]
    #[command(help_template = "{about-with-newline}\n{before-help}")]
    Streaming,
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the manual page, for `man -l -`
    Man,
}

#[derive(Args)]
pub struct Launched<T: Args> {
    #[command(flatten)]
    pub job: T,
    #[command(flatten)]
    pub bad: BadRowArgs,
    #[command(flatten)]
    pub run: RunArgs,
}

#[derive(Args)]
pub struct JobFileArgs {
    /// The job file
    #[arg(value_name = "JOB.toml")]
    pub job_file: PathBuf,
    // With this one, the options of `group` include those of the other commands.
    /// For `map` and `sort`: the columns to write
    #[arg(long, value_name = "EXPRS", allow_hyphen_values = true, help_heading = "Job")]
    select: Vec<String>,
    #[command(flatten)]
    flags: Launched<GroupArgs>,
}

impl Command {
    /// `None` for a command that is not itself a job.
    pub fn into_request(self) -> Option<Request> {
        let (query, bad, run) = match self {
            Self::Group(Launched { job, bad, run }) => (Query::Group(job), bad, run),
            Self::Map(Launched { job, bad, run }) => (Query::Map(job), bad, run),
            Self::Split(Launched { job, bad, run }) => (Query::Split(job), bad, run),
            Self::Sort(Launched { job, bad, run }) => (Query::Sort(job), bad, run),
            _ => return None,
        };
        Some(Request { steps: vec![JobStep { name: None, query }], input: None, bad, run })
    }
}

pub fn expression_help() -> String {
    include_str!("help/expressions.txt").to_owned() + &partwise_query::function_help()
}
