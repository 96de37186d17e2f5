//! Bad rows: the first fails the job, unless a limit allows them to be set aside.

use std::borrow::Cow;
use std::fmt;
use std::io::{self, Write};
use std::str::FromStr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use partwise_base::counters::Counters;
use partwise_base::{Error, Result, quoted};
use partwise_format::input::{BadRow, Block, Reader};
use serde::{Deserialize, Serialize};

use crate::{Collector, First, Parts, Shuffle};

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

impl MaxBad {
    /// Fails if the whole job, which `counters` describe, rejected too many rows. `first` tells of the first.
    pub fn check(self, counters: &Counters, first: impl FnOnce() -> String) -> Result {
        let (bad, rows) = (counters.rejected, counters.read - counters.skipped);
        match self {
            Self::Rows(limit) if bad > limit => Err(Self::too_many(limit, &first())),
            Self::Percent(limit) if bad as f64 * 100.0 > limit * rows as f64 => Err(Error::failed(format_args!(
                "{bad} of {rows} rows are bad, more than --max-bad {limit}%; the first is\n{}",
                first()
            ))),
            _ => Ok(()),
        }
    }

    fn too_many(limit: u64, first: &str) -> Error {
        Error::failed(format_args!("more rows are bad than --max-bad {limit} allows; the first is\n{first}"))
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

/// The first bad row that a reader met. In a split, its line counts from the split's start.
#[derive(Clone, Serialize, Deserialize)]
pub struct FirstBad {
    pub line: u64,
    source: usize,
    file: String,
    problem: String,
}

impl fmt::Display for FirstBad {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, line {}: {}", self.file, self.line, self.problem)
    }
}

/// The rows set aside so far. They go through a shuffle of their own, which orders them in bounded memory.
pub struct Rejects {
    limit: Option<MaxBad>,
    shuffle: Shuffle,
    count: AtomicU64,
    first: First<u64, FirstBad>,
}

impl Rejects {
    pub(crate) fn new(limit: Option<MaxBad>, beside: &Shuffle) -> Self {
        Self { limit, shuffle: beside.sibling(Parts::ONE, None), count: 0.into(), first: First::default() }
    }

    pub(crate) fn collector(&self) -> Collector<'_> {
        Collector::new(&self.shuffle, self.shuffle.budget.work / 16)
    }

    /// Sets a block's bad rows aside; returns whether the job can go on.
    pub(crate) fn take(&self, block: &Block, reader: &Reader, out: &mut Collector) -> Result<bool> {
        let Some(first) = block.bad.iter().min_by_key(|bad| block.line(bad.row)) else { return Ok(true) };
        let count = self.count.fetch_add(block.bad.len() as u64, Relaxed) + block.bad.len() as u64;
        self.first.offer(block.position(first.row), || describe(first, block, reader, self.limit.is_some()));
        if self.limit.is_none_or(|limit| matches!(limit, MaxBad::Rows(limit) if count > limit)) {
            return Ok(false);
        }
        for BadRow { row, error, .. } in &block.bad {
            let (file, text) =
                (reader.sources()[block.source].name.as_str().into(), String::from_utf8_lossy(block.text(*row)));
            let json =
                serde_json::to_string(&Reject { file, line: block.line(*row), reason: error.to_string().into(), text })
                    .map_err(Error::failed)?;
            out.push_row(&block.position(*row).to_be_bytes(), (json + "\n").as_bytes())?;
        }
        Ok(true)
    }

    /// The first bad row, described.
    pub fn first(&self) -> String {
        self.first_bad().map(|first| first.to_string()).unwrap_or_default()
    }

    pub fn first_bad(&self) -> Option<FirstBad> {
        self.first.get()
    }

    /// Why the job stopped, once [`Self::take`] has said that it must.
    pub(crate) fn failure(&self, reader: &Reader) -> Error {
        // Placing a row of a split reads all of the file before it, so it waits until the job has failed.
        let place = |first: FirstBad| format!("{}: {}", reader.place(first.source, first.line), first.problem);
        let first = self.first_bad().map(place).unwrap_or_default();
        match self.limit {
            Some(MaxBad::Rows(limit)) => MaxBad::too_many(limit, &first),
            _ => Error::failed(first),
        }
    }

    /// Writes them as JSON Lines, in input order.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        self.shuffle
            .drain(|pair| out.write_all(pair.value).map_err(|cause| Error::io("write", "a reject", cause)))
            .map_err(io::Error::other)
    }
}

fn describe(bad: &BadRow, block: &Block, reader: &Reader, has_limit: bool) -> FirstBad {
    let line = block.line(bad.row);
    let may_be_header = block.layout.first_row_line == Some(line) && !bad.error.to_string().contains("--header");
    let advice = match () {
        _ if may_be_header && reader.sources()[block.source].split.as_ref().is_none_or(|split| split.start == 0) => {
            "\n  if this row is a header, pass --header"
        }
        _ if has_limit => "",
        _ => "\n  to set such rows aside, pass --max-bad",
    };
    let problem = format!("{}\n  row: {}{advice}", bad.error, quoted(block.text(bad.row)));
    FirstBad { line, source: block.source, file: reader.sources()[block.source].name.clone(), problem }
}
