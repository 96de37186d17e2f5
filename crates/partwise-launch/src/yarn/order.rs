//! What the client and its tasks write for each other. Both are one executable, so no format here has a version.

use std::ops::Range;

use partwise_base::counters::Counters;
use partwise_base::{Error, ErrorKind, Result};
use partwise_engine::{FirstBad, Plan, Skew};
use partwise_format::input::{Origin, Source};
use partwise_store::output::Staged;
use partwise_store::{Entry, Location};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// What every task is told.
#[derive(Serialize, Deserialize)]
pub struct Order {
    /// The client's [`outline`] of the job, which a task's must equal.
    pub outline: String,
    /// The first source that has rows or a header, with none of its rows. It decides how the output looks.
    pub model: Option<Input>,
    pub maps: u32,
    pub reducers: u32,
    /// Where ranges start, if more than one reducer has them.
    pub cuts: Option<Vec<Vec<u8>>>,
    /// Whether all parts go to one stream.
    pub is_stream: bool,
    /// The addresses of the folders for parts and for failures.
    pub parts_folder: String,
    pub failures_folder: String,
}

pub fn outline(plan: &Plan) -> String {
    format!("{:?}", (plan.parts, plan.flow, plan.top))
}

/// What one map task reads: one split of a file, or whole files. It is a line of Hadoop's input.
#[derive(Serialize, Deserialize)]
pub struct Assignment {
    pub map: u32,
    pub inputs: Vec<Input>,
}

/// A source in a file that tasks can reach.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Input {
    pub name: String,
    pub address: String,
    pub len: u64,
    pub number: usize,
    pub split: Option<Range<u64>>,
}

impl Input {
    pub fn without_rows(&self) -> Self {
        Self { split: Some(u64::MAX..u64::MAX), ..self.clone() }
    }

    /// Refuses a file whose length has changed, since each task would read a different version of it.
    pub fn source(&self) -> Result<Source> {
        let Self { name, address, len, number, split } = self.clone();
        let location = Location::parse(address)?;
        if location.stat()? != Some(Entry::File { len }) {
            return Err(Error::failed(format_args!(
                "cannot read {name}: it was changed or removed after the job began; run the job again"
            )));
        }
        Ok(Source { name, origin: Origin::File { location, len }, number, split })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Task {
    Map(u32),
    Reduce(u32),
}

impl Task {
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
    pub notes: Vec<String>,
    pub spilled_bytes: u64,
    pub lines: u64,
    pub first_bad: Option<FirstBad>,
    pub skew: Option<Skew>,
    pub staged: Vec<Staged>,
}

/// Why an attempt failed. Hadoop brings none of a task's stderr back to the client.
#[derive(Serialize, Deserialize)]
pub struct Failure {
    /// `None` if it failed before it knew which it was.
    pub task: Option<Task>,
    pub may_pass: bool,
    is_usage: bool,
    message: String,
}

impl Failure {
    pub fn new(task: Option<Task>, error: &Error) -> Self {
        let (may_pass, is_usage) = (error.kind() == ErrorKind::Io, error.exit_status() == 2);
        Self { task, may_pass, is_usage, message: error.to_string() }
    }

    pub fn error(&self) -> Error {
        if self.is_usage { Error::usage(&self.message) } else { Error::failed(&self.message) }
    }
}

pub fn write_json(file: &Location, value: &impl Serialize) -> Result {
    file.write_with(|file| Ok(serde_json::to_writer(file, value)?))
}

pub fn read_json<T: DeserializeOwned>(file: &Location) -> Result<T> {
    serde_json::from_slice(&file.read_all()?).map_err(|cause| file.cannot("read")(cause.into()))
}
