//! Rows that come from an earlier stage, as records.
//!
//! A step's record is its values, encoded. A shuffled join's record is an input row with its matches: a head, the row's
//! values, and then each match, in the order of their levels and keys.

use std::ops::Range;

use partwise_format::input::{Block, Row};

use crate::value::{Cell, Heap, Kind, encode};

/// What a joined record says of its row, before the row's values.
pub struct Head<'a> {
    /// For a table's row that a full join found no match for: that join's level. Its input row is all null.
    pub unmatched_at: Option<usize>,
    pub file: &'a str,
    pub line: u64,
    /// With its line end.
    pub text: &'a [u8],
}

/// What a table has for one key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Found {
    /// The bytes are its rows.
    Rows,
    /// Nothing; the bytes are a key that differs only in blanks, case or leading zeros.
    Near,
    /// Too many rows to carry.
    Hot,
}

struct Match {
    level: usize,
    found: Found,
    key: Range<usize>,
    bytes: Range<usize>,
}

/// A batch of records, decoded.
#[derive(Default)]
pub struct Records {
    /// A column for each value.
    pub values: Vec<Vec<Cell>>,
    /// Of joined records: the rest of each one's [`Head`].
    pub files: Vec<Cell>,
    pub lines: Vec<Cell>,
    pub texts: Vec<Cell>,
    pub unmatched_at: Vec<Option<usize>>,
    /// Each record's range in `matches`.
    spans: Vec<Range<usize>>,
    matches: Vec<Match>,
    /// A copy of the records, since the heap that holds the block grows as they are decoded.
    bytes: Vec<u8>,
}

impl Head<'_> {
    pub fn put(&self, out: &mut Vec<u8>) {
        out.push(self.unmatched_at.map_or(0, |level| level as u8 + 1));
        out.extend_from_slice(&self.line.to_le_bytes());
        put_bytes(self.file.as_bytes(), out);
        put_bytes(self.text, out);
    }
}

pub fn put_match(level: usize, found: Found, key: &[u8], bytes: &[u8], out: &mut Vec<u8>) {
    out.extend([level as u8, found as u8]);
    put_bytes(key, out);
    put_bytes(bytes, out);
}

fn put_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(&(bytes.len() as u32).to_le_bytes());
    out.extend_from_slice(bytes);
}

fn take<const N: usize>(rest: &mut &[u8]) -> [u8; N] {
    let (taken, later) = rest.split_first_chunk().expect("a record holds what this program put in it");
    *rest = later;
    *taken
}

fn take_bytes<'a>(rest: &mut &'a [u8]) -> &'a [u8] {
    let len = u32::from_le_bytes(take(rest)) as usize;
    rest.split_off(..len).expect("a record holds what this program put in it")
}

impl Records {
    /// Keeps a copy of the records of `rows`, for [`Self::decode`].
    pub fn copy(&mut self, block: &Block, rows: &[Row]) {
        self.bytes.clear();
        self.spans.clear();
        for &row in rows {
            let start = self.bytes.len();
            self.bytes.extend_from_slice(&block.bytes[block.record(row)]);
            self.spans.push(start..self.bytes.len());
        }
    }

    pub fn decode(&mut self, kinds: &[Kind], are_joined: bool, heap: &mut Heap) {
        self.values.resize(kinds.len(), Vec::new());
        for column in self.values.iter_mut().chain([&mut self.files, &mut self.lines, &mut self.texts]) {
            column.clear();
        }
        self.unmatched_at.clear();
        self.matches.clear();
        for span in &mut self.spans {
            let mut rest = &self.bytes[span.clone()];
            if are_joined {
                self.unmatched_at.push(usize::from(take::<1>(&mut rest)[0]).checked_sub(1));
                let line = i64::from_le_bytes(take(&mut rest));
                self.lines.push(Cell::integer(line).only_if(line > 0));
                self.files.push(heap.put_text(take_bytes(&mut rest)));
                self.texts.push(heap.put_text(take_bytes(&mut rest)));
            }
            for (column, &kind) in self.values.iter_mut().zip(kinds) {
                column.push(encode::take(kind, &mut rest, heap));
            }
            let first = self.matches.len();
            while !rest.is_empty() {
                let [level, found] = take(&mut rest);
                let [key, bytes] = [(); 2].map(|()| {
                    let len = take_bytes(&mut rest).len();
                    span.end - rest.len() - len..span.end - rest.len()
                });
                let found = [Found::Rows, Found::Near, Found::Hot][usize::from(found)];
                self.matches.push(Match { level: level.into(), found, key, bytes });
            }
            *span = first..self.matches.len();
        }
    }

    /// What the table of `level` has for a key of the record at `index`.
    pub fn find(&self, index: usize, level: usize, key: &[u8]) -> Option<(Found, &[u8])> {
        let matches = &self.matches[self.spans[index].clone()];
        let at = matches.binary_search_by_key(&(level, key), |one| (one.level, &self.bytes[one.key.clone()])).ok()?;
        Some((matches[at].found, &self.bytes[matches[at].bytes.clone()]))
    }

    /// The values of the record at `index`, with commas, for a message.
    pub fn describe(&self, index: usize, kinds: &[Kind], heap: &Heap) -> Vec<u8> {
        let mut text = Vec::new();
        for (column, &kind) in self.values.iter().zip(kinds) {
            heap.print(kind, column[index], &mut text);
            text.push(b',');
        }
        text.pop();
        text
    }
}
