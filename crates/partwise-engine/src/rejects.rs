//! Bad rows: the first fails the job, unless a limit allows them to be set aside.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::{self, Write};
use std::str::FromStr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use partwise_base::counters::Counters;
use partwise_base::{Error, Remedy, Result};
use partwise_format::input::{BadRow, Block, Reader};
use serde::{Deserialize, Serialize};

use crate::{Collector, Earliest, Parts, Settings, Shuffle};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MaxBad {
    Rows(u64),
    /// Of the rows that are not blank.
    Percent(f64),
}

impl FromStr for MaxBad {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let limit = match text.strip_suffix('%') {
            Some(percent) => {
                percent.trim().parse().ok().filter(|percent| (0.0..=100.0).contains(percent)).map(Self::Percent)
            }
            None => text.parse().ok().map(Self::Rows),
        };
        limit.ok_or("give a number of rows, such as 10, or a share, such as 2%")
    }
}

/// A line of the rejects file.
#[derive(Serialize, Deserialize)]
pub struct Reject<'a> {
    pub file: Cow<'a, str>,
    pub line: u64,
    pub reason: Cow<'a, str>,
    pub text: Cow<'a, str>,
}

/// The rows that a job has set aside so far. They go through a shuffle of their own, which puts them in input order
/// in bounded memory, whichever stage found them.
pub struct Rejects {
    limit: Option<MaxBad>,
    /// The place of each input file in the job, by its name.
    places: HashMap<String, u32>,
    shuffle: Shuffle,
    count: AtomicU64,
    first: Earliest<Rank, FirstBad>,
}

/// The file's place, the line, the stage, and the position among that stage's rows.
type Rank = [u64; 4];

#[derive(Clone)]
struct FirstBad {
    error: Error,
    /// Its index among the reader's sources, if its line may count from the start of a split.
    source: Option<usize>,
}

impl Rejects {
    /// `files` are the names of the job's input files, in order.
    pub fn new(files: impl IntoIterator<Item = String>, settings: &Settings) -> Self {
        let mut places = HashMap::new();
        for (place, name) in (0..).zip(files) {
            places.entry(name).or_insert(place);
        }
        let shuffle = Shuffle::within(settings.budget().share(8), Parts::ONE, None, settings);
        Self { limit: settings.max_bad, places, shuffle, count: 0.into(), first: Earliest::default() }
    }

    /// One for each thread. Seal it at the end.
    pub fn collector(&self) -> Collector<'_> {
        Collector::new(&self.shuffle, self.shuffle.budget.work / 2)
    }

    /// Sets a block's bad rows aside; returns whether the job can go on.
    pub(crate) fn take(&self, block: &Block, reader: &Reader, stage: usize, out: &mut Collector) -> Result<bool> {
        let rank = |bad: &BadRow| {
            let (file, line, _) = origin(bad, block, reader);
            self.rank(file, line, stage, block.position(bad.row))
        };
        let Some(first) = block.bad.iter().min_by_key(|bad| rank(bad)) else { return Ok(true) };
        let count = self.count.fetch_add(block.bad.len() as u64, Relaxed) + block.bad.len() as u64;
        self.first.offer(rank(first), || {
            let mut error = describe(first, block, reader);
            // Where the reader has found the cause, setting the row aside would only hide it.
            if error.remedies == first.error.remedies && self.limit.is_none() {
                error = error.advising(Remedy::option("to set such rows aside", "max-bad"));
            }
            FirstBad { error, source: first.origin.is_none().then_some(block.source) }
        });
        if self.limit.is_none_or(|limit| matches!(limit, MaxBad::Rows(limit) if count > limit)) {
            return Ok(false);
        }
        for bad in &block.bad {
            let (file, line, text) = origin(bad, block, reader);
            let (reason, text) = (bad.error.to_string().into(), String::from_utf8_lossy(text));
            self.add(&Reject { file: file.into(), line, reason, text }, stage, block.position(bad.row), out)?;
        }
        Ok(true)
    }

    /// `position` orders the rejects that one stage makes of one line.
    pub fn add(&self, reject: &Reject, stage: usize, position: u64, out: &mut Collector) -> Result {
        let key = self.rank(&reject.file, reject.line, stage, position).map(u64::to_be_bytes);
        let json = serde_json::to_string(reject).map_err(Error::failed)?;
        out.push_row(key.as_flattened(), (json + "\n").as_bytes())
    }

    /// Tells of the first bad row that another process found.
    pub fn offer_first(&self, error: Error, stage: usize, position: u64) {
        let rank = self.rank(error.file.as_deref().unwrap_or_default(), error.line.unwrap_or(0), stage, position);
        self.first.offer(rank, || FirstBad { error, source: None });
    }

    /// Rows that came from no input file follow those that did, stage by stage.
    fn rank(&self, file: &str, line: u64, stage: usize, position: u64) -> Rank {
        match self.places.get(file) {
            Some(&place) => [place.into(), line, stage as u64, position],
            None => [u64::MAX, 0, stage as u64, position],
        }
    }

    /// The first bad row. In a split, its line counts from the split's start.
    pub fn first(&self) -> Option<Error> {
        self.first.get().map(|first| first.error)
    }

    /// Fails if too many rows have been rejected. A share can be judged only when `is_all_read`.
    pub(crate) fn check(&self, counters: &Counters, is_all_read: bool) -> Result {
        let (bad, rows) = (counters.rejected, counters.read - counters.skipped);
        let excess = match self.limit {
            Some(MaxBad::Rows(limit)) if bad > limit => too_many(limit),
            Some(MaxBad::Percent(limit)) if is_all_read && bad as f64 * 100.0 > limit * rows as f64 => {
                format!("{bad} of {rows} rows are bad, more than --max-bad {limit}%")
            }
            _ => return Ok(()),
        };
        Err(first_of_many(self.first(), &excess))
    }

    /// Why the job stopped, once [`Self::take`] has said that it must.
    pub(crate) fn failure(&self, reader: &Reader) -> Error {
        // Placing a row of a split reads all of the file before it, so it waits until the job has failed.
        let first = self.first.get().map(|FirstBad { mut error, source }| {
            let is_open = |&source: &usize| reader.sources().get(source).map(|open| &open.name) == error.file.as_ref();
            if let Some(source) = source.filter(is_open) {
                error.line = error.line.map(|line| reader.whole_line(source, line));
            }
            error
        });
        match (self.limit, first) {
            (Some(MaxBad::Rows(limit)), first) => first_of_many(first, &too_many(limit)),
            (_, first) => first.unwrap_or_else(|| Error::failed("a row is bad")),
        }
    }

    /// Writes them as JSON Lines, in input order.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        self.shuffle
            .drain(|pair| out.write_all(pair.value).map_err(|cause| Error::io("write", "a reject", cause)))
            .map_err(io::Error::other)
    }
}

/// Fails at the block's first bad row, for an input whose rows cannot be set aside.
pub fn refuse_bad_rows(block: &Block, reader: &Reader) -> Result {
    let Some(first) = block.bad.iter().min_by_key(|bad| block.position(bad.row)) else { return Ok(()) };
    let mut error = describe(first, block, reader);
    if first.origin.is_none() {
        error.line = error.line.map(|line| reader.whole_line(block.source, line));
    }
    Err(error)
}

fn too_many(limit: u64) -> String {
    format!("more rows are bad than --max-bad {limit} allows")
}

fn first_of_many(first: Option<Error>, excess: &str) -> Error {
    match first {
        Some(first) => first.advising(Remedy::other(format_args!("{excess}; this is the first"))),
        None => Error::failed(excess),
    }
}

/// The file, line and text of the input row that was bad. A record that stands for no input row has no line or text.
fn origin<'a>(bad: &'a BadRow, block: &'a Block, reader: &'a Reader) -> (&'a str, u64, &'a [u8]) {
    let name = &reader.sources()[block.source].name;
    match &bad.origin {
        Some(origin) => (&origin.file, origin.line, &origin.text),
        None if block.layout.is_records() => (name, 0, b""),
        None => (name, block.line(bad.row), block.text(bad.row)),
    }
}

fn describe(bad: &BadRow, block: &Block, reader: &Reader) -> Error {
    match origin(bad, block, reader) {
        (file, 0, _) => bad.error.clone().in_file(file),
        (file, line, text) => reader.advise(block, bad).at_line(file, line).showing_row(text),
    }
}
