//! A block: whole rows of one source, split into fields that are ranges of its bytes.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use partwise_base::Error;

use super::{Layout, TypedColumn};
use crate::delimited::{trim, trimmed};

type RowTexts = Vec<Vec<u8>>;

/// Its buffers serve block after block.
#[derive(Default)]
pub struct Block {
    /// Valid UTF-8 from the first row on. A job may add its own text at the end.
    pub bytes: Vec<u8>,
    /// The rows to process, in order.
    pub rows: Vec<Row>,
    /// The rows set aside, by the reader and then by the job.
    pub bad: Vec<BadRow>,
    pub skipped: u64,
    /// The rows that were left unread, because the job would filter them out.
    pub filtered: u64,
    /// The job's columns, if the layout is typed. Rows then have no fields.
    pub columns: Vec<TypedColumn>,
    /// The text of rows that have none in the bytes. It is made only if it is asked for.
    pub(crate) row_texts: Option<LazyLock<RowTexts, Box<dyn FnOnce() -> RowTexts + Send>>>,
    /// What ends the job after these rows.
    pub fault: Option<Error>,
    pub layout: Arc<Layout>,
    /// Which of the job's columns some row of JSON Lines had.
    pub json_keys: Vec<bool>,
    /// Its index among the reader's sources.
    pub source: usize,
    /// The position of its source's line 0.
    pub(crate) base: u64,
    pub first_line: u64,
    /// Counts blocks from 0 in the order that they were handed out.
    pub sequence: u64,
    /// Where each field starts. A field ends one byte before the next entry.
    pub(crate) starts: Vec<u32>,
    /// Set if every row has as many fields, and each line has so many entries in `starts`.
    pub(crate) step: Option<usize>,
    /// Whether a field that starts with a quote is still wrapped in its quotes.
    pub(crate) quoted: bool,
    pub(crate) quote: u8,
    /// Whether fields lose their outer blanks. That is done as each is asked for, so the others cost nothing.
    pub(crate) trims: bool,
    pub(crate) breaks: Vec<u32>,
    /// The text of its rows, if they are the last of their file.
    pub(crate) last_text: Option<Range<usize>>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Row {
    pub(crate) start: u32,
    /// Past the line end.
    pub(crate) end: u32,
    /// Lines since the block's first.
    pub(crate) line: u32,
    /// Its first field's index in `starts`.
    pub(crate) first: u32,
    pub(crate) width: u32,
}

/// Some of a block's rows.
#[derive(Clone, Copy)]
pub struct RowList<'a> {
    pub rows: &'a [Row],
    /// Whether they come as they do in the block, and none twice. The first and the last then tell if there is a gap.
    is_in_order: bool,
}

impl<'a> RowList<'a> {
    #[inline]
    pub fn any(rows: &'a [Row]) -> Self {
        Self { rows, is_in_order: false }
    }

    #[inline]
    pub fn in_order(rows: &'a [Row]) -> Self {
        Self { rows, is_in_order: true }
    }

    #[inline]
    pub fn chunks(self, len: usize) -> impl Iterator<Item = Self> {
        self.rows.chunks(len).map(move |rows| Self { rows, ..self })
    }

    /// The indexes of the rows in a typed column, if they are known to have no gap.
    #[inline]
    pub fn indexes(self) -> Option<Range<usize>> {
        let indexes = self.rows.first()?.index()..self.rows.last()?.index() + 1;
        (self.is_in_order && indexes.len() == self.rows.len()).then_some(indexes)
    }
}

#[derive(Clone, Debug)]
pub struct BadRow {
    pub row: Row,
    /// It has no file or line, which the row and its block know.
    pub error: Error,
    /// Set where the row is a record, which the user knows only as the input row that it came from.
    pub origin: Option<RowOrigin>,
}

#[derive(Clone, Debug)]
pub struct RowOrigin {
    pub file: String,
    pub line: u64,
    /// Without its line end.
    pub text: Vec<u8>,
}

impl Row {
    /// Its bytes as they were read, with the line end.
    #[inline]
    pub fn span(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// Its place in a typed column.
    #[inline]
    pub fn index(self) -> usize {
        self.line as usize
    }

    #[inline]
    pub fn width(self) -> usize {
        self.width as usize
    }
}

impl Block {
    /// The field at `slot`, counted from 0 or back from -1, without its quotes; `None` if the row is too short.
    #[inline]
    pub fn field(&self, row: Row, slot: isize) -> Option<Range<usize>> {
        if self.trims { self.find_trimmed(row, slot, self.quoted) } else { self.find_field(row, slot, self.quoted) }
    }

    #[inline(always)]
    fn find_trimmed(&self, row: Row, slot: isize, quoted: bool) -> Option<Range<usize>> {
        let field = trimmed(&self.bytes, self.find_field(row, slot, false)?);
        if quoted && field.len() > 1 && self.bytes[field.start] == self.quote {
            return Some(trimmed(&self.bytes, field.start + 1..field.end - 1));
        }
        Some(field)
    }

    #[inline(always)]
    fn find_field(&self, row: Row, slot: isize, quoted: bool) -> Option<Range<usize>> {
        let index = if slot < 0 { slot + row.width as isize } else { slot } as usize;
        if index >= row.width as usize {
            return None;
        }
        let at = row.first as usize + index;
        let bounds = &self.starts[at..at + 2];
        let (start, end) = (bounds[0] as usize, bounds[1] as usize - 1);
        let wrapped = usize::from(quoted && self.bytes[start] == self.quote);
        Some(start + wrapped..end - wrapped)
    }

    /// Fills `out` with where the field at `slot` of each row starts, and in the high 32 bits one past its end. It
    /// gives up, returning false, if fields may have blanks to lose, or if a row is too short.
    #[inline(never)]
    pub fn column_bounds(&self, rows: RowList, slot: isize, out: &mut [u64]) -> bool {
        let (starts, bytes) = (&self.starts[..], &self.bytes[..]);
        if self.trims || starts.len() < 2 {
            return false;
        }
        let (last, from_end) = (starts.len() - 2, if slot < 0 { u32::MAX } else { 0 });
        let place = |row: &Row| {
            let index = (slot as usize).wrapping_add((row.width & from_end) as usize);
            Some(index.wrapping_add(row.first as usize)).filter(|&at| index < row.width() && at <= last)
        };
        let bounds_at = |at: usize| u64::from(starts[at]) | u64::from(starts[at + 1]) << 32;
        if let Some(step) = self.step.filter(|_| rows.indexes().is_some()) {
            let Some(mut at) = place(&rows.rows[0]) else { return false };
            for out in &mut *out {
                if at > last {
                    return false;
                }
                (*out, at) = (bounds_at(at), at + step);
            }
        } else {
            for (row, out) in rows.rows.iter().zip(&mut *out) {
                let Some(at) = place(row) else { return false };
                *out = bounds_at(at);
            }
        }
        if self.quoted {
            // Each end moves inwards.
            const UNWRAPPING: u64 = 1u64.wrapping_sub(1 << 32);
            for bounds in out {
                *bounds = bounds
                    .wrapping_add(UNWRAPPING & u64::from(bytes[*bounds as u32 as usize] == self.quote).wrapping_neg());
            }
        }
        true
    }

    /// Fills `out` from the field at `slot` of each of `rows`. A row that is too short gives an empty range.
    #[inline(never)]
    pub fn column<T>(&self, rows: &[Row], slot: isize, out: &mut [T], make: impl Fn(Range<usize>) -> T) {
        for (&row, out) in rows.iter().zip(out) {
            *out = make(self.field(row, slot).unwrap_or_default());
        }
    }

    pub fn fields(&self, row: Row) -> impl Iterator<Item = &[u8]> {
        (0..row.width as isize).filter_map(move |slot| self.field(row, slot)).map(|field| &self.bytes[field])
    }

    /// The row without its line end.
    #[inline]
    pub fn text(&self, row: Row) -> &[u8] {
        if let Some(texts) = &self.row_texts {
            return texts.get(row.index()).map_or(&[], |text| text);
        }
        let text = &self.bytes[row.span()];
        let text = text.strip_suffix(b"\n").unwrap_or(text);
        text.strip_suffix(b"\r").unwrap_or(text)
    }

    /// The row's line in its source, from 1; in a split of text, counted from the split's start, unless the job
    /// needs lines.
    #[inline]
    pub fn line(&self, row: Row) -> u64 {
        self.first_line + u64::from(row.line)
    }

    /// A number that orders the row among all the job's rows, on any back end.
    #[inline]
    pub fn position(&self, row: Row) -> u64 {
        self.base + self.line(row)
    }

    /// The bytes of a row, in a block of records.
    #[inline]
    pub fn record(&self, row: Row) -> Range<usize> {
        row.start as usize + crate::records::LENGTH_BYTES..row.end as usize
    }

    pub fn reject(&mut self, row: Row, error: Error) {
        self.bad.push(BadRow { row, error, origin: None });
    }

    pub fn reject_as(&mut self, row: Row, error: Error, origin: RowOrigin) {
        self.bad.push(BadRow { row, error, origin: Some(origin) });
    }

    /// Adds a field that is not a plain range of the row, at the end of the bytes. The last of a row's is followed
    /// by [`Self::end_fields`].
    pub(crate) fn push_field(&mut self, field: &[u8]) {
        self.step = None;
        self.starts.push(self.bytes.len() as u32);
        let field = if self.trims { trim(field) } else { field };
        if self.quoted && field.first() == Some(&self.quote) {
            self.bytes.push(self.quote);
            self.bytes.extend_from_slice(field);
            self.bytes.push(self.quote);
        } else {
            self.bytes.extend_from_slice(field);
        }
        self.bytes.push(b'\n');
    }

    /// Gives `row` these fields. Its bytes stay as they were read.
    pub(crate) fn replace_fields<'a>(&mut self, row: &mut Row, fields: impl Iterator<Item = &'a [u8]>) {
        row.first = self.starts.len() as u32;
        for field in fields {
            self.push_field(field);
        }
        row.width = self.starts.len() as u32 - row.first;
        self.end_fields();
    }

    pub(crate) fn end_fields(&mut self) {
        self.starts.push(self.bytes.len() as u32);
    }
}
