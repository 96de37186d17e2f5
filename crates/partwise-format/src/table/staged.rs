//! Reads staged text a row at a time. Unlike a job's reader it keeps every row, and whether each field was in quotes,
//! which tells null from empty text and a workbook's text from its numbers.

use std::io::{self, BufRead};

use partwise_base::{Error, Result, Watch};
use partwise_store::Location;

#[derive(Default)]
pub struct StagedRow {
    line: Vec<u8>,
    text: Vec<u8>,
    /// Where each field ends in `text`, and whether it was in quotes.
    ends: Vec<(usize, bool)>,
}

#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub text: &'a [u8],
    pub is_quoted: bool,
}

impl Field<'_> {
    pub fn is_null(self) -> bool {
        self.text.is_empty() && !self.is_quoted
    }
}

/// Calls `each` on every row of `file`, and advances `watch` by their bytes.
pub fn each_row(file: &Location, watch: &Watch, mut each: impl FnMut(&StagedRow) -> Result) -> Result {
    let (mut text, mut row, mut unreported) = (file.read()?.buffered(), StagedRow::default(), 0);
    watch.check()?;
    while row.read(&mut text).map_err(file.cannot("read"))? {
        each(&row)?;
        unreported += row.line.len() as u64;
        if unreported >= 64 << 10 {
            watch.advance(std::mem::take(&mut unreported));
            watch.check()?;
        }
    }
    watch.advance(unreported);
    Ok(())
}

impl StagedRow {
    /// `None` if `text` is empty.
    pub fn first(mut text: &[u8]) -> Option<Self> {
        let mut row = Self::default();
        row.read(&mut text).ok()?.then_some(row)
    }

    pub fn width(&self) -> usize {
        self.ends.len()
    }

    pub fn bytes(&self) -> usize {
        self.line.len()
    }

    pub fn check_width(&self, columns: usize) -> Result {
        if self.width() == columns {
            return Ok(());
        }
        let (width, row) = (self.width(), partwise_base::quoted(self.line.trim_ascii_end()));
        Err(Error::failed(format_args!("a row has {width} fields and its table has {columns} columns\n  row: {row}")))
    }

    pub fn fields(&self) -> impl Iterator<Item = Field<'_>> {
        let mut start = 0;
        self.ends.iter().map(move |&(end, is_quoted)| Field {
            text: &self.text[std::mem::replace(&mut start, end)..end],
            is_quoted,
        })
    }

    pub fn read(&mut self, text: &mut impl BufRead) -> io::Result<bool> {
        self.line.clear();
        self.text.clear();
        self.ends.clear();
        if text.read_until(b'\n', &mut self.line)? == 0 {
            return Ok(false);
        }
        let mut at = 0;
        loop {
            let is_quoted = self.line.get(at) == Some(&b'"');
            if is_quoted {
                at = self.unquote(at + 1, text)?;
            }
            let rest = &self.line[at..];
            let len = rest.iter().position(|&byte| byte == b',' || byte == b'\n').unwrap_or(rest.len());
            self.text.extend_from_slice(&rest[..len]);
            self.ends.push((self.text.len(), is_quoted));
            if rest.get(len) != Some(&b',') {
                return Ok(true);
            }
            at += len + 1;
        }
    }

    /// Copies quoted text from `at`, over as many lines as it takes, and returns the place after it.
    fn unquote(&mut self, mut at: usize, text: &mut impl BufRead) -> io::Result<usize> {
        loop {
            let rest = &self.line[at..];
            let len = memchr::memchr(b'"', rest).unwrap_or(rest.len());
            self.text.extend_from_slice(&rest[..len]);
            at += len;
            if at == self.line.len() {
                if text.read_until(b'\n', &mut self.line)? == 0 {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                }
            } else if self.line.get(at + 1) == Some(&b'"') {
                self.text.push(b'"');
                at += 2;
            } else {
                return Ok(at + 1);
            }
        }
    }
}
