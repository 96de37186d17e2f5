//! The options that say how a job is run and what it may replace.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use partwise_base::{Error, Result};
use partwise_engine::{MaxBad, Settings, parse_size};
use partwise_store::Location;
use partwise_store::output::Replace;

#[derive(Args, Clone, Debug, Default)]
#[command(about = None, long_about = None)]
pub struct RunArgs {
    /// Replace an existing output whole
    #[arg(long, help_heading = REPLACING, conflicts_with = "update")]
    pub overwrite: bool,
    /// Replace the parts that this run has rows for, and keep the others
    #[arg(long, help_heading = REPLACING)]
    pub update: bool,
    /// Read only the rows that the output folder has not counted, and merge them in; with --overwrite, start afresh
    #[arg(long, help_heading = REPLACING, conflicts_with = "update")]
    pub incremental: bool,
    /// Do not wait for the disk: quicker, but a power cut may lose the output
    #[arg(long, help_heading = REPLACING)]
    pub no_sync: bool,
    /// Write nothing; show each part's rows and the heaviest keys
    #[arg(long, help_heading = REPLACING)]
    pub dry_run: bool,
    /// Threads to use [default: every core]
    #[arg(long, value_name = "N", help_heading = RUNNING)]
    pub threads: Option<NonZeroUsize>,
    /// Memory to use, such as 256M or 4G; the rest is spilled [default: half of the machine's]
    #[arg(long, value_name = "SIZE", value_parser = parse_memory, help_heading = RUNNING)]
    pub memory: Option<usize>,
    /// Folder for spills [default: $TMPDIR, or /tmp]
    #[arg(long, value_name = "DIR", help_heading = RUNNING)]
    pub temp_dir: Option<PathBuf>,
    /// Refuse a job with more parts than this [default: 100000]
    #[arg(long, value_name = "N", help_heading = RUNNING)]
    pub max_parts: Option<usize>,
    /// Where the job runs: in this process, or on a Hadoop cluster [default: local]
    #[arg(long, value_name = "WHERE", help_heading = RUNNING)]
    pub on: Option<BackEnd>,
    /// Set a Hadoop property for --on yarn, such as mapreduce.job.queuename=etl
    #[arg(short = 'D', long, value_name = "KEY=VALUE", value_parser = parse_property, help_heading = RUNNING)]
    pub define: Vec<(String, String)>,
    /// Write how the job ended, its counters and its files to FILE as JSON, also if it fails
    #[arg(long, value_name = "FILE", help_heading = RUNNING)]
    pub report: Option<PathBuf>,
    /// Print nothing but results, warnings and errors
    #[arg(short, long, help_heading = RUNNING)]
    pub quiet: bool,
}

#[derive(ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
pub enum BackEnd {
    Local,
    Yarn,
}

const REPLACING: &str = "Replacing output";
const RUNNING: &str = "Running";

#[derive(Args, Clone, Debug, Default)]
#[command(about = None, long_about = None, next_help_heading = "Bad rows")]
pub struct BadRowArgs {
    /// Set aside up to N bad rows, or a share such as 2%, instead of stopping at the first
    #[arg(long, value_name = "N")]
    pub max_bad: Option<MaxBad>,
    /// Where bad rows go, as JSON Lines [default: _REJECTS in the output folder]
    #[arg(long, value_name = "FILE", requires = "max_bad")]
    pub rejects: Option<PathBuf>,
}

impl RunArgs {
    pub fn settings(&self, bad_rows: &BadRowArgs) -> Result<Settings> {
        if let Some(folder) = self.temp_dir.as_ref().filter(|folder| !folder.is_dir()) {
            return Err(Error::usage(format_args!("--temp-dir {} is not a folder", folder.display())));
        }
        if !self.define.is_empty() && self.on != Some(BackEnd::Yarn) {
            return Err(Error::usage("-D sets a Hadoop property, so it needs --on yarn"));
        }
        let defaults = crate::default_settings();
        Ok(Settings {
            threads: self.threads.map_or(defaults.threads, usize::from),
            memory: self.memory.unwrap_or(defaults.memory),
            temp_dir: self.temp_dir.clone().unwrap_or(defaults.temp_dir),
            sync: !self.no_sync,
            replace: match (self.overwrite, self.update) {
                (true, _) => Replace::Overwrite,
                (_, true) => Replace::Update,
                _ => Replace::Never,
            },
            is_incremental: self.incremental,
            dry_run: self.dry_run,
            max_parts: self.max_parts.unwrap_or(defaults.max_parts),
            max_bad: bad_rows.max_bad,
            rejects: bad_rows.rejects.as_ref().map(Location::parse).transpose()?,
            ..defaults
        })
    }
}

fn parse_memory(text: &str) -> std::result::Result<usize, String> {
    parse_size(text).and_then(|size| if size < 1_000_000 { Err("the least is 1M".into()) } else { Ok(size) })
}

fn parse_property(text: &str) -> std::result::Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').filter(|(key, _)| !key.trim().is_empty()).ok_or("write it as KEY=VALUE")?;
    Ok((key.trim().into(), value.into()))
}
