//! A source: one file, pipe, archive member or sheet of a job's input.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use partwise_base::{Result, Watch};
use partwise_store::Location;

use super::ReadOptions;
use super::archive::Member;

#[derive(Clone, Debug)]
pub struct Source {
    /// What messages call it. Its extension tells its format and compression.
    pub name: String,
    pub origin: Origin,
    /// Its place among the job's files, from 0. The splits of a file share it.
    pub number: usize,
    /// Read only the rows that belong to these bytes. Ranges laid end to end share out a file's rows exactly.
    pub split: Option<Range<u64>>,
    /// Read only these of its rows. Its splits share them out.
    pub only: Option<TextRange>,
    /// The keys and values of the `key=value` folders between the address and it. Null is empty text.
    pub folders: Vec<(String, String)>,
}

/// Whole rows of a source, by their offsets in its text as the reader sees it: decompressed, and in UTF-8.
#[derive(Clone, Copy, Debug)]
pub struct TextRange {
    pub start: u64,
    pub end: u64,
    /// The line at `start`.
    pub first_line: u64,
    /// Those of `--skip-footer`, which lie after `end`.
    pub footer_lines: u64,
}

impl TextRange {
    pub const ALL: Self = Self { start: 0, end: u64::MAX, first_line: 1, footer_lines: 0 };
}

#[derive(Clone, Debug)]
pub enum Origin {
    File {
        location: Location,
        len: u64,
    },
    /// A file with no name, which this process made.
    Temporary {
        file: Arc<std::fs::File>,
        len: u64,
    },
    /// A file in a zip archive.
    Member(Box<Member>),
    /// One of several sheets that are read from a workbook.
    Sheet {
        workbook: Box<Source>,
        name: String,
        index: usize,
    },
    Pipe(PathBuf),
    /// A pipe in a folder or a glob, which the user may not know of.
    FoundPipe(PathBuf),
    Stdin,
    /// A pipe whose start has been read already.
    Peeked {
        head: Arc<[u8]>,
        rest: Arc<std::fs::File>,
    },
    Memory(Arc<[u8]>),
}

impl Source {
    /// A split's positions start at its offset, which must not reach into the next file's.
    pub const LARGEST_TO_SPLIT: u64 = (1 << super::LINE_BITS) - 1;

    /// Every source's number is below this.
    pub const MOST: usize = super::MAX_SOURCES;

    pub(crate) const MOST_SHEETS: usize = 1 << 12;

    pub fn new(name: impl ToString, origin: Origin) -> Self {
        Self { name: name.to_string(), origin, number: 0, split: None, only: None, folders: Vec::new() }
    }

    pub fn location(&self) -> Option<&Location> {
        match &self.origin {
            Origin::File { location, .. } => Some(location),
            _ => None,
        }
    }

    /// The file that holds it: itself, its archive or its workbook.
    pub fn stored_in(&self) -> Option<&Location> {
        match &self.origin {
            Origin::Member(member) => Some(&member.archive),
            Origin::Sheet { workbook, .. } => workbook.stored_in(),
            _ => self.location(),
        }
    }

    /// Whether it can be read only once.
    pub fn is_pipe(&self) -> bool {
        matches!(self.origin, Origin::Pipe(_) | Origin::FoundPipe(_) | Origin::Stdin | Origin::Peeked { .. })
    }

    /// The sheets that are read from a workbook. Any other source stays as it is.
    pub(super) fn into_sheets(self, options: &ReadOptions, watch: &Arc<Watch>) -> Result<Vec<Self>> {
        match self.format(options) {
            Some(format) => format.sources(self, options, watch),
            None => Ok(vec![self]),
        }
    }

    /// The position of its line 0.
    pub(crate) fn first_position(&self) -> u64 {
        // A sheet has far fewer lines than this leaves room for.
        let sheet = if let Origin::Sheet { index, .. } = self.origin { index as u64 } else { 0 };
        ((self.number as u64) << super::LINE_BITS) + (sheet << (super::LINE_BITS - Self::MOST_SHEETS.ilog2()))
    }

    /// Its stored bytes, where that is known.
    pub fn size(&self) -> Option<u64> {
        match (&self.split, &self.origin) {
            (Some(split), _) => Some(split.end - split.start),
            (None, Origin::File { len, .. } | Origin::Temporary { len, .. }) => Some(*len),
            (None, Origin::Member(member)) => Some(member.len),
            (None, Origin::Sheet { workbook, .. }) => workbook.size(),
            _ => None,
        }
    }
}
