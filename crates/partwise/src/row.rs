//! A row as a mapper sees it: fields that borrow from the block, by index or by name.

use std::any::type_name;
use std::fmt;
use std::ops::Range;
use std::str::FromStr;
use std::sync::OnceLock;

use partwise_base::{Error, quoted};
use partwise_format::input::{self, Block, Reader, same_name};

use crate::error::Boxed;
use crate::{Result, parse};

/// One row of the input.
///
/// An error from any method says which column and which text. Return it from the mapper, and the job adds the file and
/// the line.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    rows: &'a BlockText<'a>,
    row: input::Row,
}

/// Which field of a [`Row`]: an index from 0, a negative one from -1 at the end, or a name that was given to
/// [`Csv::with_header`](crate::Csv::with_header). No other type can implement it.
#[diagnostic::on_unimplemented(message = "a column is an index (`i32`, `isize` or `usize`) or a `&str`, not `{Self}`")]
pub trait Column: Sealed {}

pub trait Sealed: Copy {
    fn slot(self, row: &Row) -> Result<isize>;
}

impl<'a> Row<'a> {
    /// The field's text, without its quotes.
    #[inline(always)]
    pub fn str(&self, column: impl Column) -> Result<&'a str> {
        Ok(self.rows.text(self.field(column.slot(self)?)?))
    }

    /// The field as any type that has `FromStr`, without its outer blanks.
    ///
    /// jiff's `DateTime`, `Date` and `Timestamp` are read in any spelling that starts with the year, such as
    /// `2020-01-03 14:30:00`, `2020/1/3 14:30` and `2020年1月3日`. A `Timestamp` must have an offset, and a `DateTime`
    /// must not.
    #[inline(always)]
    pub fn parse<T: FromStr<Err: fmt::Display> + 'static>(&self, column: impl Column) -> Result<T> {
        let slot = column.slot(self)?;
        self.parse_field(slot, self.field(slot)?)
    }

    /// As [`parse`](Self::parse), but an empty or blank field is `None`.
    #[inline(always)]
    pub fn optional<T: FromStr<Err: fmt::Display> + 'static>(&self, column: impl Column) -> Result<Option<T>> {
        let slot = column.slot(self)?;
        let field = self.field(slot)?;
        let is_blank = self.rows.block.bytes[field.clone()].iter().all(u8::is_ascii_whitespace);
        if is_blank { Ok(None) } else { self.parse_field(slot, field).map(Some) }
    }

    /// The whole row as it was read, without its line end.
    #[inline]
    pub fn text(&self) -> &'a str {
        let start = self.row.span().start;
        self.rows.text(start..start + self.rows.block.text(self.row).len())
    }

    /// How many fields it has.
    #[inline]
    pub fn width(&self) -> usize {
        self.row.width()
    }

    /// The path or address of its file.
    pub fn file(&self) -> &'a str {
        &self.rows.reader.sources()[self.rows.block.source].name
    }

    /// Its first line in that file, from 1. In Parquet, its number among the file's rows.
    ///
    /// On a cluster, the first call in a task reads all of the file that lies before the task's split.
    pub fn line(&self) -> u64 {
        let BlockText { block, reader, lines_before, .. } = self.rows;
        let is_split = reader.sources()[block.source].split.is_some();
        block.line(self.row)
            + if is_split { *lines_before.get_or_init(|| reader.whole_line(block.source, 0)) } else { 0 }
    }

    #[inline(always)]
    fn field(&self, slot: isize) -> Result<Range<usize>> {
        match self.rows.block.field(self.row, slot) {
            Some(field) => Ok(field),
            None if self.rows.reader.options().ragged => Ok(self.rows.start..self.rows.start),
            None => Err(self.missing(slot)),
        }
    }

    #[cold]
    fn missing(self, slot: isize) -> Boxed {
        format!("there is no {}: the row has {} field(s)", self.column_name(slot), self.width()).into()
    }

    #[inline(always)]
    fn parse_field<T: FromStr<Err: fmt::Display> + 'static>(&self, slot: isize, field: Range<usize>) -> Result<T> {
        if let Some(value) = parse::quickly(&self.rows.block.bytes, field.clone()) {
            return Ok(value);
        }
        // If the call below wrote this function's result, the quick way's would have to pass through memory too, in
        // pieces that stall the next load (`charging` benchmark).
        let mut value = None;
        self.parse_plainly(slot, field, &mut value)?;
        Ok(value.expect("it was parsed"))
    }

    #[inline(never)]
    fn parse_plainly<T: FromStr<Err: fmt::Display> + 'static>(
        self,
        slot: isize,
        field: Range<usize>,
        value: &mut Option<T>,
    ) -> Result {
        let text = self.rows.text(field);
        *value = Some(parse::plainly(text).map_err(|problem| self.unreadable(slot, text, type_name::<T>(), &problem))?);
        Ok(())
    }

    #[cold]
    fn unreadable(&self, slot: isize, text: &str, type_name: &str, problem: &str) -> Boxed {
        let problem = if text.trim_ascii().is_empty() { "it is empty, which `Row::optional` allows" } else { problem };
        let short = type_name.rsplit("::").next().filter(|_| !type_name.contains('<')).unwrap_or(type_name);
        format!("{}: cannot read {} as {short}: {problem}", self.column_name(slot), quoted(text.as_bytes())).into()
    }

    /// People count columns from 1 and code from 0, so a column with no name gets both.
    fn column_name(&self, slot: isize) -> String {
        let (declared, layout) = (&self.rows.reader.options().columns, &self.rows.block.layout);
        match (declared.iter().zip(&layout.slots).find(|(_, at)| **at == slot), slot) {
            (Some((input::Column::Named(name), _)), _) => format!("column {}", quoted(name.as_bytes())),
            (_, 0..) => format!("column {} (index {slot})", slot as usize + 1),
            _ => format!("column {} from the end", slot.unsigned_abs()),
        }
    }

    #[cold]
    fn slot_of_other_spelling(&self, name: &str) -> Result<isize> {
        self.slot_where(|declared| same_name(declared, name)).ok_or_else(|| {
            let name = quoted(name.as_bytes());
            Error::usage(format_args!("the job reads the column {name}, but does not name it in Csv::with_header"))
                .into()
        })
    }

    #[inline(always)]
    fn slot_where(&self, is_it: impl Fn(&str) -> bool) -> Option<isize> {
        let mut columns = self.rows.reader.options().columns.iter().zip(&self.rows.block.layout.slots);
        columns.find(|(column, _)| matches!(column, input::Column::Named(name) if is_it(name))).map(|(_, &slot)| slot)
    }
}

impl fmt::Debug for Row<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.rows.block.fields(self.row).map(String::from_utf8_lossy)).finish()
    }
}

macro_rules! indexes {
    ($($index:ty),*) => {
        $(impl Column for $index {}

        impl Sealed for $index {
            #[inline(always)]
            fn slot(self, _: &Row) -> Result<isize> {
                Ok(isize::try_from(self).unwrap_or(isize::MAX))
            }
        })*
    };
}

indexes!(i32, isize, usize);

impl Column for &str {}

impl Sealed for &str {
    #[inline(always)]
    fn slot(self, row: &Row) -> Result<isize> {
        row.slot_where(|declared| declared == self).map_or_else(|| row.slot_of_other_spelling(self), Ok)
    }
}

/// A block, with its bytes as text.
pub(crate) struct BlockText<'a> {
    pub block: &'a Block,
    reader: &'a Reader,
    /// The lines before the split, of which a cluster's task has at most one.
    lines_before: &'a OnceLock<u64>,
    /// The block's bytes from `start` on.
    text: &'a str,
    start: usize,
}

impl<'a> BlockText<'a> {
    /// `scratch` is for a block whose rows are followed by bytes that do not decode.
    pub fn new(block: &'a Block, reader: &'a Reader, lines_before: &'a OnceLock<u64>, scratch: &'a mut String) -> Self {
        let start = block.rows.first().map_or(block.bytes.len(), |row| row.span().start);
        let bytes = &block.bytes[start..];
        let text = simdutf8::basic::from_utf8(bytes).unwrap_or_else(|_| {
            scratch.clear();
            for chunk in bytes.utf8_chunks() {
                scratch.push_str(chunk.valid());
                scratch.extend(chunk.invalid().iter().map(|_| '?'));
            }
            scratch
        });
        Self { block, reader, lines_before, text, start }
    }

    #[inline(always)]
    pub fn row(&'a self, row: input::Row) -> Row<'a> {
        Row { rows: self, row }
    }

    #[inline(always)]
    fn text(&self, range: Range<usize>) -> &'a str {
        &self.text[range.start - self.start..range.end - self.start]
    }
}
