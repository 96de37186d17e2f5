//! Where and how a job runs, for callers that have no command line.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use partwise_base::{Error, Result, Watch};
use partwise_engine::{MaxBad, Settings};
use partwise_store::Location;
use partwise_store::output::Replace;

/// The input, output and limits of [`Job::run`](crate::Job::run). Each method is the option of the same name in
/// [`Job::main`](crate::Job::main).
#[derive(Clone, Debug)]
#[must_use]
pub struct Config {
    pub(crate) inputs: Vec<PathBuf>,
    pub(crate) named_inputs: Vec<(String, PathBuf)>,
    pub(crate) output: PathBuf,
    pub(crate) settings: Settings,
    rejects: Option<PathBuf>,
    interrupt: Arc<AtomicBool>,
}

impl Config {
    /// `inputs` are files, folders and globs; `output` is a folder that does not exist yet. With the features of those
    /// names, any may be an `hdfs://` or `s3://` address.
    pub fn new(inputs: impl IntoIterator<Item = impl Into<PathBuf>>, output: impl Into<PathBuf>) -> Self {
        let (inputs, settings) = (inputs.into_iter().map(Into::into).collect(), partwise_launch::default_settings());
        Self {
            inputs,
            named_inputs: Vec::new(),
            output: output.into(),
            settings,
            rejects: None,
            interrupt: Arc::default(),
        }
    }

    /// Adds a file, folder or glob to the further input that [`and_map`](crate::builder::Pairs::and_map) gave this name.
    pub fn input(mut self, name: &str, path: impl Into<PathBuf>) -> Self {
        self.named_inputs.push((name.into(), path.into()));
        self
    }

    /// The most threads to use. The default is one for each core.
    pub fn threads(mut self, threads: usize) -> Self {
        self.settings.threads = threads;
        self
    }

    /// The bytes of memory to use, at least a million; the rest is spilled. The default is half of what the machine or
    /// the process's cgroup allows.
    pub fn memory(mut self, bytes: usize) -> Self {
        self.settings.memory = bytes;
        self
    }

    /// The folder for spills. The default is the system's temporary folder.
    pub fn temp_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.settings.temp_dir = folder.into();
        self
    }

    /// Replaces an existing output whole.
    pub fn overwrite(mut self) -> Self {
        self.settings.replace = Replace::Overwrite;
        self
    }

    /// Replaces the parts that this run has pairs and lines for, and keeps the others.
    pub fn update(mut self) -> Self {
        self.settings.replace = Replace::Update;
        self
    }

    /// Does not wait for the disk: quicker, but a power cut may lose the output.
    pub fn no_sync(mut self) -> Self {
        self.settings.sync = false;
        self
    }

    /// Refuses a job with more parts than this. The default is 100,000.
    pub fn max_parts(mut self, parts: usize) -> Self {
        self.settings.max_parts = parts;
        self
    }

    /// Sets up to so many bad rows aside, instead of failing at the first.
    pub fn max_bad(mut self, rows: u64) -> Self {
        self.settings.max_bad = Some(MaxBad::Rows(rows));
        self
    }

    /// Sets bad rows aside, as long as they are at most this percentage of all.
    pub fn max_bad_percent(mut self, percent: f64) -> Self {
        self.settings.max_bad = Some(MaxBad::Percent(percent));
        self
    }

    /// Where bad rows are set aside, as JSON Lines. The default is `_REJECTS` in the output folder.
    pub fn rejects(mut self, file: impl Into<PathBuf>) -> Self {
        self.rejects = Some(file.into());
        self
    }

    /// A flag that any thread may set to stop the job, as Ctrl-C stops a program.
    pub fn interrupt(mut self, flag: Arc<AtomicBool>) -> Self {
        self.interrupt = flag;
        self
    }

    /// The settings of one run.
    pub(crate) fn checked(&self) -> Result<Settings> {
        let Settings { threads, memory, temp_dir, max_bad, .. } = &self.settings;
        let problem = match max_bad {
            _ if self.inputs.is_empty() => "the job has no input".into(),
            _ if *threads == 0 => "a job needs at least one thread".into(),
            _ if *memory < 1_000_000 => format!("a job needs at least 1000000 bytes of memory, not {memory}"),
            _ if !temp_dir.is_dir() => format!("the folder for spills, {}, is not a folder", temp_dir.display()),
            Some(MaxBad::Percent(percent)) if !(0.0..=100.0).contains(percent) => {
                format!("max_bad_percent must be from 0 to 100, not {percent}")
            }
            None if self.rejects.is_some() => "a file for rejects needs max_bad or max_bad_percent".into(),
            _ => {
                let rejects = self.rejects.as_ref().map(Location::parse).transpose()?;
                let watch = Watch::new(self.interrupt.clone()).into();
                return Ok(Settings { rejects, watch, ..self.settings.clone() });
            }
        };
        Err(Error::usage(problem))
    }
}
