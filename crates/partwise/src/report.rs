//! What a finished job tells its caller.

use std::collections::BTreeMap;

use crate::Part;

/// What a job read, wrote and counted. `read` is always `used + filtered + skipped + rejected`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// The rows of the input, without headers.
    pub read: u64,
    /// The rows that gave at least one pair.
    pub used: u64,
    /// The rows that gave none.
    pub filtered: u64,
    /// Blank rows and repeats of a header.
    pub skipped: u64,
    /// The bad rows that were set aside.
    pub rejected: u64,
    /// The lines that this run wrote.
    pub written: u64,
    /// The bytes that went to temporary files for want of memory.
    pub spilled_bytes: u64,
    /// The parts of the output as it now stands, with those that an update kept.
    pub files: Vec<PartFile>,
    /// What the reader thought worth saying, such as that it passed over titles above a header.
    pub notes: Vec<String>,
    counters: BTreeMap<String, BTreeMap<String, i64>>,
}

/// The file of one part.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PartFile {
    /// Which part it holds.
    pub part: Part,
    /// Its path inside the output folder.
    pub path: String,
    /// Its lines.
    pub rows: u64,
    /// Its size.
    pub bytes: u64,
}

/// The outcome of [`Job::try_on`](crate::Job::try_on).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trial {
    /// The text of each part, by the path that it would have in the output folder. It is never compressed.
    pub files: BTreeMap<String, String>,
    /// The counts. It lists no files, since none were written.
    pub report: Report,
}

impl Report {
    pub(crate) fn new(report: partwise_engine::Report, notes: Vec<String>) -> Self {
        let partwise_engine::Report { counters, files, spilled_bytes, .. } = report;
        let partwise_base::counters::Counters { read, used, filtered, skipped, rejected, written, user, .. } = counters;
        let files = files
            .into_iter()
            .map(|file| PartFile { part: Part::new(&file.part), path: file.path, rows: file.rows, bytes: file.bytes })
            .collect();
        Self { read, used, filtered, skipped, rejected, written, spilled_bytes, files, notes, counters: user }
    }

    /// One of the job's own counters; 0 if it was never added to.
    pub fn counter(&self, group: &str, name: &str) -> i64 {
        self.counters.get(group).and_then(|names| names.get(name)).copied().unwrap_or(0)
    }

    /// The group, name and count of each of the job's own counters, in order.
    pub fn counters(&self) -> impl Iterator<Item = (&str, &str, i64)> {
        self.counters.iter().flat_map(|(group, names)| names.iter().map(|(name, &count)| (&**group, &**name, count)))
    }
}
