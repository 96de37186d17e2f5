//! A file that is read again and again while it grows: the bytes by which it is known, and its rows after those that
//! were read before.

use std::io::{self, Read};
use std::sync::Arc;

use partwise_base::{Result, Watch, lock};

use super::bytes::{Stream, fill};
use super::relay::Relay;
use super::{Block, Layout, ReadOptions, Source, TextRange};
use crate::delimited::{self, Carry, ChunkSummary, Footer, count_lines};
use crate::format::Cutting;

/// How much of a source's [`Source::content`] has been read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// To the end of the last row that has a line end.
    pub bytes: u64,
    pub lines: u64,
    /// Those of a last row after these, which has none.
    pub open_bytes: u64,
}

/// What follows the rows that were read before.
pub struct Unread {
    /// `None` if there is nothing to read. It may be only a header.
    pub range: Option<TextRange>,
    /// Once that is read. A source with no rows stays at its start.
    pub progress: Progress,
    /// Whether an unfinished row comes after it.
    pub leaves_row: bool,
}

const CHUNK_BYTES: usize = 256 << 10;

impl Progress {
    pub fn end(self) -> u64 {
        self.bytes + self.open_bytes
    }
}

impl Source {
    /// The bytes by which it is known, from `offset` on: decompressed, and in UTF-8 if they are lines of text.
    pub fn content(&self, offset: u64, options: &ReadOptions, watch: &Arc<Watch>) -> Result<Stream> {
        if self.has_row_lines(options) {
            return self.text_from(offset, options, watch);
        }
        // A name such as `a.parquet.gz` often says only how the pages are compressed.
        let mut start = Vec::new();
        self.stored(watch)?.take(4).read_to_end(&mut start).map_err(|cause| self.cannot_read(cause))?;
        let stream = if start == b"PAR1" { self.stored(watch)? } else { self.decompressed(watch)? };
        self.skip(stream, offset)
    }

    /// Whether more bytes at its end are more rows, which they are not in Parquet or a workbook.
    pub fn can_grow(&self, options: &ReadOptions) -> bool {
        self.format(options).is_none_or(|format| !format.is_binary())
    }

    /// Whether its rows are the lines of its content.
    pub fn has_row_lines(&self, options: &ReadOptions) -> bool {
        self.format(options).is_none_or(|format| format.cutting() == Cutting::Lines)
    }

    pub(super) fn skip(&self, mut stream: Stream, bytes: u64) -> Result<Stream> {
        io::copy(&mut stream.by_ref().take(bytes), &mut io::sink()).map_err(|cause| self.cannot_read(cause))?;
        Ok(stream)
    }

    /// Finds the rows after those that are `done`, and shows `visit` the content that they add. A last row with no line
    /// end is among them if it is sound and the caller `takes_open_row`.
    ///
    /// Returns `None` if the last row that is done had no line end, and has since become another row.
    pub fn unread(
        &self,
        done: Progress,
        takes_open_row: bool,
        options: &ReadOptions,
        watch: &Arc<Watch>,
        visit: &mut dyn FnMut(&[u8]),
    ) -> Result<Option<Unread>> {
        if !self.has_row_lines(options) {
            return self.unread_whole(done, options, watch, visit).map(Some);
        }
        let layout = match self.open_in_folders(options, watch, &Arc::default()) {
            Ok(opened) if opened.layout.is_empty() => return Ok(Some(Unread::nothing(done, false))),
            Ok(opened) => opened.layout,
            // Half a header lacks some of the job's names.
            Err(_) if done.end() == 0 && self.is_one_open_line(options, watch) => {
                return Ok(Some(Unread::nothing(done, true)));
            }
            Err(error) => return Err(error),
        };
        let text = self.content(done.bytes, options, watch)?;
        let mut scan = Scan { source: self, options, layout, progress: done, visit };
        let Some(text) = scan.pass_what_is_known(text)? else { return Ok(None) };
        let before = scan.progress;
        if before.open_bytes > 0 {
            return Ok(Some(Unread::nothing(done, false)));
        }
        let (tail, footer_lines) = scan.pass_whole_rows(text, watch)?;
        let leaves_row = !tail.is_empty() && !scan.pass_last_row(&tail, takes_open_row);

        let (end, mut progress) = (scan.progress.end(), scan.progress);
        let mut range = Some(TextRange { start: before.bytes, end, first_line: before.lines + 1, footer_lines });
        if done.end() == 0 {
            range = range.map(|range| TextRange { start: 0, first_line: 1, ..range });
        }
        if end == before.bytes && done.end() == 0 {
            // A header that has no line end may be unfinished.
            (progress, range) = (done, range.filter(|_| before.lines > scan.layout.lines_above()));
        } else if end == before.bytes {
            range = None;
        }
        Ok(Some(Unread { range, progress, leaves_row }))
    }

    /// For a format whose rows are not the lines of its file.
    fn unread_whole(
        &self,
        done: Progress,
        options: &ReadOptions,
        watch: &Arc<Watch>,
        visit: &mut dyn FnMut(&[u8]),
    ) -> Result<Unread> {
        let (mut content, mut progress) = (self.content(done.bytes, options, watch)?, done);
        self.each_chunk(&mut content, watch, |chunk| {
            progress.bytes += chunk.len() as u64;
            visit(chunk);
            Ok(())
        })?;
        if progress == done {
            return Ok(Unread::nothing(done, false));
        }
        let mut range = TextRange::ALL;
        if done.bytes > 0 {
            // Only JSON gets here. The lines that its old objects become start the lines that all of them become.
            let old = Box::new(self.content(0, options, watch)?.take(done.bytes));
            let mut lines = crate::json::as_lines(old, options.encoding).map_err(|cause| self.cannot_read(cause))?;
            self.each_chunk(&mut lines, watch, |chunk| {
                range.start += chunk.len() as u64;
                range.first_line += count_lines(chunk);
                Ok(())
            })?;
        }
        Ok(Unread { range: Some(range), progress, leaves_row: false })
    }

    /// Gives `take` all of a stream of this source. No chunk is empty.
    pub fn each_chunk(&self, stream: &mut Stream, watch: &Watch, mut take: impl FnMut(&[u8]) -> Result) -> Result {
        // Most of a folder's files may be tiny, and a request to a remote store is dear.
        let most = if self.stored_in().is_some_and(|file| file.is_local()) { CHUNK_BYTES } else { 16 * CHUNK_BYTES };
        let mut chunk = vec![0; 4 << 10];
        loop {
            watch.check()?;
            let len = fill(stream, &mut chunk).map_err(|cause| self.cannot_read(cause))?;
            if len > 0 {
                take(&chunk[..len])?;
            }
            if len < chunk.len() {
                return Ok(());
            }
            chunk.resize(most.min(8 * len), 0);
        }
    }

    fn is_one_open_line(&self, options: &ReadOptions, watch: &Arc<Watch>) -> bool {
        let Ok(mut content) = self.content(0, options, watch) else { return false };
        let mut start = vec![0; 64 << 10];
        fill(&mut content, &mut start).is_ok_and(|len| len < start.len() && count_lines(&start[..len]) == 0)
    }
}

impl Unread {
    fn nothing(progress: Progress, leaves_row: bool) -> Self {
        Self { range: None, progress, leaves_row }
    }
}

/// One pass over lines of text.
struct Scan<'a> {
    source: &'a Source,
    options: &'a ReadOptions,
    layout: Arc<Layout>,
    progress: Progress,
    visit: &'a mut dyn FnMut(&[u8]),
}

impl Scan<'_> {
    /// Passes what lies above the first row, or the open row with the line end that it has since got. Returns the rest,
    /// or `None` if something else follows that row.
    fn pass_what_is_known(&mut self, mut text: Stream) -> Result<Option<Stream>> {
        let (open, line_end) = (self.progress.open_bytes, self.layout.line_end);
        let wanted = match open {
            0 => self.layout.rows_start.saturating_sub(self.progress.bytes),
            _ => open + line_end.len() as u64,
        };
        let mut known = Vec::new();
        text.by_ref().take(wanted).read_to_end(&mut known).map_err(|cause| self.source.cannot_read(cause))?;
        let added = known.get(open as usize..).unwrap_or_default();
        if open > 0 && added.is_empty() {
            return Ok(Some(text));
        }
        // A copy of the open row got the line end of the file's first line, or LF if it was that line.
        if open > 0 && (added != line_end || self.progress.lines == 0 && line_end != b"\n") {
            return Ok(None);
        }
        (self.visit)(added);
        self.pass(known.len(), count_lines(&known));
        Ok(Some(text))
    }

    fn pass(&mut self, bytes: usize, lines: u64) {
        let Progress { bytes: old_bytes, lines: old_lines, .. } = self.progress;
        self.progress = Progress { bytes: old_bytes + bytes as u64, lines: old_lines + lines, open_bytes: 0 };
    }

    /// Returns what is left after them, and the number of lines in the footer.
    fn pass_whole_rows(&mut self, text: Stream, watch: &Watch) -> Result<(Vec<u8>, u64)> {
        let (source, options, dialect) = (self.source, self.options, self.layout.dialect);
        let footer = Footer { lines: options.skip_footer, dialect, max_bytes: options.max_row_bytes };
        let footer_lines = Arc::new(std::sync::Mutex::new(0));
        let ended = footer_lines.clone();
        let mut rows: Stream = Box::new(footer.take_off(text, move |ending| *lock(&ended) = ending.footer_lines));
        let mut carry = Carry::default();
        source.each_chunk(&mut rows, watch, |chunk| {
            let summary = ChunkSummary::new(chunk, &dialect);
            if let Some((carried, end)) = carry.cut(chunk, &summary, &dialect) {
                (self.visit)(&carried);
                (self.visit)(&chunk[..end]);
                self.pass(carried.len() + end, summary.lines_before(end, &carried, chunk));
            } else if carry.bytes.len() > options.max_row_bytes + 1 {
                let error = delimited::too_long(options, carry.is_in_quotes(&dialect));
                return Err(error.at_line(&source.name, self.progress.lines + 1));
            }
            Ok(())
        })?;
        let footer_lines = *lock(&footer_lines);
        Ok((carry.bytes, footer_lines))
    }

    /// Returns whether it could be passed.
    fn pass_last_row(&mut self, row: &[u8], takes_open_row: bool) -> bool {
        // Unless other lines end in a lone CR, it is half of a CRLF.
        let is_ended = row.ends_with(b"\r") && self.layout.line_end == b"\r" && self.progress.lines > 0;
        let awaits_more = row.last().is_some_and(|&last| last == b'\r' || Some(last) == self.layout.dialect.escape);
        if !is_ended && (awaits_more || !takes_open_row) || !self.is_sound(row) {
            return false;
        }
        (self.visit)(row);
        match is_ended {
            true => self.pass(row.len(), count_lines(row)),
            false => self.progress.open_bytes = row.len() as u64,
        }
        true
    }

    /// Whether the reader would find no fault with it.
    fn is_sound(&self, row: &[u8]) -> bool {
        let bytes = row.to_vec();
        let mut block = Block { bytes, layout: self.layout.clone(), trims: self.options.trim, ..Block::default() };
        let Ok(text) = Relay::new(0, self.layout.clone(), 1).pass(&mut block, (0, 0), Ok(true), self.options) else {
            return false;
        };
        let (fault, _) =
            delimited::make_rows(&mut block, text.range, (text.lines, text.is_ascii), &self.source.name, self.options);
        fault.is_none() && block.bad.is_empty()
    }
}
