//! The command line's grammar.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use partwise_launch::{BadRowArgs, RunArgs};
use partwise_query::{CommonArgs, GroupArgs, SortArgs, SplitArgs};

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
    /// Copy rows, byte for byte, into a file for each part
    #[command(help_template = LAYOUT, before_help = include_str!("help/split.txt").trim_end(), after_help = expression_help())]
    Split(Launched<SplitArgs>),
    /// Sort rows, unchanged and stably
    #[command(help_template = LAYOUT, before_help = include_str!("help/sort.txt").trim_end(), after_help = expression_help())]
    Sort(Launched<SortArgs>),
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
    // The options of `group` include those of the other commands.
    #[command(flatten)]
    flags: Launched<GroupArgs>,
}

impl Command {
    pub fn common_mut(&mut self) -> Option<&mut CommonArgs> {
        match self {
            Self::Group(group) => Some(&mut group.job.common),
            Self::Split(split) => Some(&mut split.job.common),
            Self::Sort(sort) => Some(&mut sort.job.common),
            _ => None,
        }
    }
}

pub fn expression_help() -> String {
    include_str!("help/expressions.txt").to_owned() + &partwise_query::function_help()
}
