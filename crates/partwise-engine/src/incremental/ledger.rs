//! The ledger: what an incremental output has counted, and which files it keeps. This is a released format, which
//! `docs/incremental-format.md` describes. Every later version must read it, so no field may change its meaning.

use std::collections::BTreeMap;
use std::io::{self, BufReader, Read};

use partwise_base::{Error, Remedy, Result};
use partwise_format::input::{Progress, TextRange};
use partwise_format::table::Needs;
use partwise_store::output::{Part, is_inside};
use partwise_store::{Location, Sequential};
use serde::{Deserialize, Serialize};

use super::digest::{Digest, Hashing};

const VERSION: u32 = 1;
/// The names inside it are hidden too, for tools that look only at a file's own name.
pub const STATE_FOLDER: &str = ".partwise-state";
pub const LEDGER: &str = ".partwise-state/.ledger";

#[derive(Clone, Serialize, Deserialize)]
pub struct Ledger {
    version: u32,
    /// Where the output was, so that inputs which move with it are still known by their names.
    pub output: String,
    pub options: BTreeMap<String, String>,
    pub tables: Vec<TableFile>,
    /// `None` until some input has had a header or a row.
    pub look: Option<Look>,
    /// For the next source that is read. It orders that source's rows after all earlier ones.
    pub next_number: usize,
    pub inputs: Vec<CountedFile>,
    pub parts: Vec<KeptPart>,
}

/// A file of a joined table or a lookup table.
#[derive(Clone, Serialize, Deserialize)]
pub struct TableFile {
    pub name: String,
    pub stamp: Option<String>,
    pub digest: Digest,
}

/// How the parts look, which the first file that was ever counted decided.
#[derive(Clone, Serialize, Deserialize)]
pub struct Look {
    pub format: Option<String>,
    pub columns: Option<String>,
    pub names: String,
    pub header: String,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CountedFile {
    /// Where it was last seen; empty once another counted file has taken its place.
    pub name: String,
    pub stamp: Option<String>,
    /// Of its counted content.
    pub digest: Digest,
    /// Of the start of that, whose length is a power of two.
    pub head: Digest,
    pub bytes: u64,
    pub lines: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub open_bytes: u64,
    /// What each run read of it. They are forgotten when there are too many.
    pub readings: Vec<LedgerReading>,
    #[serde(skip_serializing_if = "is_default")]
    pub leaves_row: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub has_grown: bool,
    /// Whether it and another file once started with the same rows.
    #[serde(skip_serializing_if = "is_default")]
    pub has_copy: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub is_gone: bool,
}

/// The source's number, and the start, end and first line of the range.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct LedgerReading(pub usize, pub u64, pub u64, pub u64);

#[derive(Clone, Serialize, Deserialize)]
pub struct KeptPart {
    pub part: Part,
    pub rows: u64,
    /// A part may have groups and no file, if `--having` keeps none of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<KeptFile>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub groups: Option<KeptFile>,
    /// For a binary format, the rows as they were staged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub staged: Option<KeptFile>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub needs: Vec<ColumnNeeds>,
}

/// What a part's values need of a column's type: a scale, more than 64 bits, an offset, and nanoseconds.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ColumnNeeds(usize, bool, bool, bool);

#[derive(Clone, Serialize, Deserialize)]
pub struct KeptFile {
    pub path: String,
    pub bytes: u64,
    pub digest: Digest,
    pub stamp: Option<String>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Ledger {
    pub fn new(options: BTreeMap<String, String>) -> Self {
        let (output, tables, look, next_number, inputs, parts) = Default::default();
        Self { version: VERSION, output, options, tables, look, next_number, inputs, parts }
    }

    /// `checksum` is what the manifest of `output` says of it.
    pub fn read(output: &Location, checksum: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let file = output.join(LEDGER);
        if file.stat()?.is_none() {
            return Err(cannot_continue("it is missing").in_file(file));
        }
        let json = file.read_all()?;
        let damaged = || cannot_continue("it is damaged").in_file(&file);
        if Digest::of(&json).to_string() != checksum {
            return Err(damaged());
        }
        match serde_json::from_slice::<Self>(&json) {
            Ok(ledger) if ledger.version == VERSION && ledger.files().all(|file| is_inside(&file.path)) => Ok(ledger),
            _ => match serde_json::from_slice(&json) {
                Ok(Versioned { version }) if version > VERSION => {
                    Err(Error::failed(format_args!("a newer partwise wrote it, in version {version}")).in_file(file))
                }
                _ => Err(damaged()),
            },
        }
    }

    pub fn files(&self) -> impl Iterator<Item = &KeptFile> {
        self.parts.iter().flat_map(|part| [&part.file, &part.groups, &part.staged]).flatten()
    }

    pub fn files_mut(&mut self) -> impl Iterator<Item = &mut KeptFile> {
        self.parts.iter_mut().flat_map(|part| [&mut part.file, &mut part.groups, &mut part.staged]).flatten()
    }
}

pub fn cannot_continue(problem: impl std::fmt::Display) -> Error {
    Error::failed(problem).advising(Remedy::option("to start afresh from the files that are there now", "overwrite"))
}

impl CountedFile {
    pub fn progress(&self) -> Progress {
        Progress { bytes: self.bytes, lines: self.lines, open_bytes: self.open_bytes }
    }

    /// The length of its counted content.
    pub fn end(&self) -> u64 {
        self.progress().end()
    }
}

impl LedgerReading {
    pub fn range(self) -> TextRange {
        TextRange { start: self.1, end: self.2, first_line: self.3, footer_lines: 0 }
    }
}

impl KeptPart {
    pub fn new(part: Part) -> Self {
        Self { part, rows: 0, file: None, groups: None, staged: None, needs: Vec::new() }
    }
}

/// Where the output keeps a part's `groups` or its `rows`.
pub fn state_path(part: &Part, extension: &str) -> String {
    format!("{STATE_FOLDER}/.{}.{extension}", Digest::of(part.to_string().as_bytes()))
}

impl From<Needs> for ColumnNeeds {
    fn from(needs: Needs) -> Self {
        Self(needs.scale, needs.passes_i64, needs.has_offset, needs.has_nanos)
    }
}

impl From<ColumnNeeds> for Needs {
    fn from(ColumnNeeds(scale, passes_i64, has_offset, has_nanos): ColumnNeeds) -> Self {
        Self { whole_digits: 0, scale, passes_i64, has_offset, has_nanos }
    }
}

impl KeptFile {
    pub fn new(path: String, (bytes, digest): (u64, Digest)) -> Self {
        Self { path, bytes, digest, stamp: None }
    }

    /// Its bytes in `output`. If they are not the ones that were written, their end is an error.
    pub fn open(&self, output: &Location) -> Result<Checked> {
        let file = Hashing::new(output.join(&self.path).read()?.buffered());
        Ok(Checked { file, expected: (self.bytes, self.digest), problem: self.changed(output) })
    }

    /// The error for when its bytes are not the ones that were written.
    pub fn changed(&self, output: &Location) -> Error {
        let is_state = self.path.starts_with(STATE_FOLDER);
        let problem = if is_state { "it is damaged" } else { "it was edited after the last run wrote it" };
        cannot_continue(problem).in_file(output.join(&self.path))
    }

    /// The error for one that came of reading it.
    pub fn blame(&self, output: &Location, cause: io::Error) -> Error {
        match cause.downcast::<Error>() {
            Ok(error) => error,
            Err(cause) => output.join(&self.path).cannot("read")(cause),
        }
    }
}

pub struct Checked {
    file: Hashing<BufReader<Sequential>>,
    expected: (u64, Digest),
    problem: Error,
}

impl Read for Checked {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.file.read(buffer)? {
            0 if !buffer.is_empty() && self.file.len_and_digest() != self.expected => {
                Err(io::Error::other(self.problem.clone()))
            }
            len => Ok(len),
        }
    }
}
