//! The end of a file: takes off its footer, and shows its last rows to whoever looks for a total among them.

use std::io::{self, Read};
use std::ops::Range;

use partwise_base::{Error, Remedy};
use partwise_store::ReadAt;

use super::dialect::Dialect;
use super::lines::{count_lines, last_line_start, line_len, whole_lines};
use super::split::Fields;

/// Enough to hold the last few rows, and some more to compare them with.
const TAIL_BYTES: usize = 4096;

/// What is known once a file's end has been seen.
pub struct Ending {
    pub footer_lines: u64,
    /// The last whole lines before the footer.
    pub tail: Vec<u8>,
}

#[derive(Clone, Copy)]
pub struct Footer {
    /// How many lines that are not blank it has.
    pub lines: u64,
    pub dialect: Dialect,
    pub max_bytes: usize,
}

impl Footer {
    /// Where the rows of a file end, and what is there.
    pub fn find(&self, file: &dyn ReadAt, rows: Range<u64>) -> io::Result<(u64, Ending)> {
        let mut wanted = TAIL_BYTES;
        loop {
            let from = rows.end.saturating_sub(wanted as u64).max(rows.start);
            let mut text = vec![0; (rows.end - from) as usize];
            if !text.is_empty() {
                file.read_at(from, &mut text)?;
            }
            let start = self.start(&text);
            if from == rows.start || start >= TAIL_BYTES {
                let is_cut = from + start as u64 > rows.start + TAIL_BYTES as u64;
                return Ok((from + start as u64, Ending::new(&text[..start], is_cut, &text[start..])));
            }
            self.check_size(text.len() - start)?;
            wanted *= 4;
        }
    }

    /// The same for a stream, whose ending is known only after its last row.
    pub fn take_off<R: Read, F: FnOnce(Ending)>(self, rows: R, ended: F) -> WithoutFooter<R, F> {
        let (held, tail) = Default::default();
        WithoutFooter { rows, footer: self, held, free: 0..0, has_ended: false, tail, given: 0, ended: Some(ended) }
    }

    /// Where the footer starts, if `text` ends the file; 0 if it may start earlier.
    fn start(&self, text: &[u8]) -> usize {
        let (mut start, mut left, mut fields) = (text.len(), self.lines, Fields::default());
        while left > 0 && start > 0 {
            let line = last_line_start(&text[..start])..start;
            start = line.start;
            fields.split(&text[line.clone()], &self.dialect);
            left -= u64::from(!fields.is_blank() && !self.dialect.is_comment(&text[line]));
        }
        start
    }

    fn check_size(&self, bytes: usize) -> io::Result<()> {
        if bytes <= self.max_bytes {
            return Ok(());
        }
        let error =
            Error::failed(format_args!("its last {} line(s) are longer than {} bytes", self.lines, self.max_bytes));
        Err(io::Error::other(error.advising(Remedy::raise("max-row-bytes"))))
    }
}

impl Ending {
    /// `is_cut` says that there are more than [`TAIL_BYTES`] of rows.
    fn new(rows: &[u8], is_cut: bool, footer: &[u8]) -> Self {
        let tail = &rows[rows.len().saturating_sub(TAIL_BYTES)..];
        let lacks_line_end = footer.last().is_some_and(|byte| !b"\r\n".contains(byte));
        let partial_line = if is_cut { line_len(tail) } else { 0 };
        Self { footer_lines: count_lines(footer) + u64::from(lacks_line_end), tail: tail[partial_line..].into() }
    }
}

pub struct WithoutFooter<R, F> {
    rows: R,
    footer: Footer,
    /// Read ahead. The bytes in `free` are known not to be the footer, and are still to be given out.
    held: Vec<u8>,
    free: Range<usize>,
    has_ended: bool,
    /// The last bytes that were given out, and the count of all.
    tail: Vec<u8>,
    given: u64,
    ended: Option<F>,
}

impl<R: Read, F: FnOnce(Ending)> WithoutFooter<R, F> {
    fn read_held(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.free.is_empty() && !self.has_ended {
            self.held.drain(..self.free.end);
            self.footer.check_size(self.held.len())?;
            let wanted = self.held.len().max(64 << 10);
            self.has_ended = self.rows.by_ref().take(wanted as u64).read_to_end(&mut self.held)? < wanted;
            self.free = 0..self.footer.start(if self.has_ended { &self.held } else { whole_lines(&self.held) });
        }
        let len = (&self.held[self.free.clone()]).read(buffer)?;
        self.free.start += len;
        Ok(len)
    }
}

impl<R: Read, F: FnOnce(Ending)> Read for WithoutFooter<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = if self.footer.lines == 0 { self.rows.read(buffer)? } else { self.read_held(buffer)? };
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
        self.tail.extend_from_slice(&buffer[len.saturating_sub(TAIL_BYTES)..len]);
        self.given += len as u64;
        if let Some(ended) = self.ended.take_if(|_| len == 0 && !buffer.is_empty()) {
            ended(Ending::new(&self.tail, self.given > TAIL_BYTES as u64, &self.held[self.free.end..]));
        }
        Ok(len)
    }
}
