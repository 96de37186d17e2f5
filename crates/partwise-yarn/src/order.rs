//! What the client and its tasks write for each other. Both are one executable, so no format here has a version.

use std::ops::Range;

use partwise_base::counters::Counters;
use partwise_base::{Error, ErrorKind, Note, Remedy, Result};
use partwise_engine::{Files, Job, Parts, Plan, Settings, Side, Skew, Supply};
use partwise_format::input::{Origin, Source, TextRange};
use partwise_store::output::Staged;
use partwise_store::{Entry, Location};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// What every task of a stage is told.
#[derive(Serialize, Deserialize)]
pub struct StageOrder {
    /// The client's [`outline`] of the job, which a task's must equal.
    pub outline: String,
    /// The stage's index, and those of the earlier stages that were not needed.
    pub stage: usize,
    pub passed_over: Vec<usize>,
    /// Of each feed, only the model. A map's own sources are in its assignment.
    pub feeds: Vec<SharedSupply>,
    pub side_feeds: Vec<SharedSupply>,
    /// Only the last stage has one.
    pub output: Option<OutputOrder>,
    /// Whether the reducers only hand their pairs back, in one file each, for the client to reduce.
    pub hands_back: bool,
    /// The plan's, or the ranges that its one part is cut into.
    pub parts: Parts,
    pub maps: u32,
    pub reducers: u32,
    /// Where ranges start, if more than one reducer has them.
    pub cuts: Option<Vec<Vec<u8>>>,
    /// The addresses of the folders for parts and for failures.
    pub parts_folder: String,
    pub failures_folder: String,
}

#[derive(Serialize, Deserialize)]
pub struct OutputOrder {
    /// The model of the job's first input, which decides how the output looks.
    pub shaped_by: SharedSupply,
    /// Whether all parts go to one stream.
    pub is_stream: bool,
}

impl StageOrder {
    pub fn side(&self, job: &Job, settings: &Settings) -> Result<Side> {
        let supplies = self.side_feeds.iter().map(|shared| shared.supply(job)).collect::<Result<_>>()?;
        Ok(Side { supplies, passed_over: self.passed_over.clone(), settings: settings.clone() })
    }
}

pub fn outline(job: &Job) -> String {
    let plans = job.stages.iter().map(|stage| stage.plan());
    let outline = |Plan { feeds, side_feeds, parts, flow, top, .. }: &Plan| {
        format!("{feeds:?} {side_feeds:?} {parts:?} {flow:?} {top:?}\n")
    };
    plans.map(outline).collect()
}

pub fn another_job() -> Error {
    Error::failed("the program built another job on the cluster than here")
        .advising(Remedy::other("it must depend only on its arguments and side files"))
}

/// What one map task reads of one feed: a split of a file, or whole files. It is a line of Hadoop's input.
#[derive(Serialize, Deserialize)]
pub struct Assignment {
    pub map: u32,
    pub feed: usize,
    pub sources: Vec<SharedSource>,
}

/// A [`Supply`] in files that tasks can reach.
#[derive(Clone, Serialize, Deserialize)]
pub struct SharedSupply {
    pub input: Option<usize>,
    pub is_counted: bool,
    pub sources: Vec<SharedSource>,
}

impl SharedSupply {
    /// Keeps only the model: the first source that has rows or a header, with none of its rows.
    pub fn only_model(mut self, number: Option<usize>) -> Self {
        self.sources.retain(|source| Some(source.number) == number);
        for model in &mut self.sources {
            model.split = Some(u64::MAX..u64::MAX);
        }
        self
    }

    pub fn supply(&self, job: &Job) -> Result<Supply> {
        let sources = self.sources.iter().map(SharedSource::source).collect::<Result<_>>()?;
        let Some(input) = self.input else { return Ok(Supply::records(sources, self.is_counted)) };
        Ok(Supply::new(self.input, Files::of(sources).into(), job.inputs[input].options.clone(), self.is_counted))
    }
}

/// A [`Source`] in a file that tasks can reach.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SharedSource {
    pub name: String,
    pub address: String,
    pub len: u64,
    pub number: usize,
    pub split: Option<Range<u64>>,
    /// The start, end, first line and footer lines of a [`TextRange`].
    pub only: Option<[u64; 4]>,
    pub folders: Vec<(String, String)>,
}

impl SharedSource {
    pub fn new(source: &Source) -> Option<Self> {
        let (address, len) = (source.location()?.to_string(), source.size()?);
        Some(Self {
            name: source.name.clone(),
            address,
            len,
            number: source.number,
            split: None,
            only: source.only.map(|only| [only.start, only.end, only.first_line, only.footer_lines]),
            folders: source.folders.clone(),
        })
    }

    /// Refuses a file whose length has changed, since each task would read a different version of it. One of which only
    /// a range is read may grow.
    fn source(&self) -> Result<Source> {
        let Self { name, address, len, number, split, only, folders } = self.clone();
        let location = Location::parse(address)?;
        let only =
            only.map(|[start, end, first_line, footer_lines]| TextRange { start, end, first_line, footer_lines });
        let fits = |now: u64| now == len || now > len && only.is_some_and(|only| only.end < u64::MAX);
        if !matches!(location.stat()?, Some(Entry::File { len }) if fits(len)) {
            let error = Error::failed("it was changed or removed after the job began").in_file(name);
            return Err(error.advising(Remedy::other("run the job again")));
        }
        Ok(Source { number, split, only, folders, ..Source::new(name, Origin::File { location, len }) })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum TaskId {
    Map(u32),
    Reduce(u32),
}

impl TaskId {
    pub fn receipt(self, folder: &Location) -> Location {
        self.file(folder, "json")
    }

    pub fn rejects(self, folder: &Location) -> Location {
        self.file(folder, "rejects")
    }

    fn file(self, folder: &Location, extension: &str) -> Location {
        folder.join(match self {
            Self::Map(number) => format!("map-{number}.{extension}"),
            Self::Reduce(number) => format!("reduce-{number}.{extension}"),
        })
    }
}

/// What a task that succeeded did. Lines in it count from the start of its split.
#[derive(Default, Serialize, Deserialize)]
pub struct Receipt {
    pub counters: Counters,
    pub notes: Vec<Note>,
    pub spilled_bytes: u64,
    pub lines: u64,
    pub first_bad: Option<Error>,
    pub skew: Option<Skew>,
    /// A named part comes with the prefix of its keys, which orders it among the others.
    pub parts: Vec<(Vec<u8>, Staged)>,
}

/// Why an attempt failed. Hadoop brings none of a task's stderr back to the client.
#[derive(Serialize, Deserialize)]
pub struct FailedAttempt {
    /// `None` if it failed before it knew which it was.
    pub task: Option<TaskId>,
    pub error: Error,
}

impl FailedAttempt {
    /// Whether another attempt may succeed.
    pub fn may_pass(&self) -> bool {
        self.error.kind() == ErrorKind::Io
    }
}

pub fn write_json(file: &Location, value: &impl Serialize) -> Result {
    file.write_with(|file| Ok(serde_json::to_writer(file, value)?))
}

pub fn read_json<T: DeserializeOwned>(file: &Location) -> Result<T> {
    serde_json::from_slice(&file.read_all()?).map_err(|cause| file.cannot("read")(cause.into()))
}
