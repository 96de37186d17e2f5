//! How a source is laid out: its format, its columns and, for text, its syntax.

use std::ops::RangeInclusive;

use partwise_base::{closest, quoted};
use partwise_store::encoding::{Encoding, UTF_8};

use crate::Format;
use crate::delimited::{Delimiter, Dialect, Preamble, Screen};
use crate::table::Schema;

#[derive(Clone, Debug)]
pub struct Layout {
    /// `None` for delimited text.
    pub format: Option<Format>,
    pub encoding: &'static Encoding,
    pub has_bom: bool,
    /// The header as it was read, unless a column is renamed, with a line end; empty if there is none.
    pub header: Vec<u8>,
    /// The header's names, a pattern's, or the first keys of JSON Lines.
    pub names: Vec<String>,
    /// The field that holds each of the job's columns.
    pub slots: Vec<isize>,
    /// Whether blocks hand the job's columns over as [`super::TypedColumn`]s.
    pub is_typed: bool,
    /// The keys of its `key=value` folders that are not also among the names.
    pub folder_names: Vec<String>,
    pub(crate) folder_values: Vec<Option<String>>,
    /// The columns of a Parquet or xlsx source.
    pub schema: Option<Schema>,
    /// The first row's line, if no header was read: should that row be bad, it may be one.
    pub first_row_line: Option<u64>,
    /// The header's names before any is renamed, which is how a repeat of it has them.
    pub(crate) written_names: Vec<String>,
    pub(crate) has_pattern: bool,
    /// The lines that are dropped unread: those of `--skip`, or a `sep=` line.
    pub(crate) skipped_lines: u64,
    /// The first lines after those, in which to look for the cause of a bad row.
    pub(crate) sample: Vec<u8>,
    pub(crate) preamble: Preamble,
    /// The bytes of its text that lie before the first row.
    pub(crate) rows_start: u64,
    /// Whether the first line starts with `#`, and is not taken for a comment.
    pub(crate) began_with_hash: bool,
    pub(crate) dialect: Dialect,
    pub(crate) line_end: &'static [u8],
    pub(crate) width: usize,
    /// The widths that a row may have.
    pub(crate) widths: RangeInclusive<usize>,
    pub(crate) screen: Screen,
}

impl Default for Layout {
    fn default() -> Self {
        Self {
            format: None,
            encoding: UTF_8,
            has_bom: false,
            header: Vec::new(),
            names: Vec::new(),
            slots: Vec::new(),
            is_typed: false,
            folder_names: Vec::new(),
            folder_values: Vec::new(),
            schema: None,
            first_row_line: None,
            written_names: Vec::new(),
            has_pattern: false,
            skipped_lines: 0,
            rows_start: 0,
            sample: Vec::new(),
            preamble: Preamble::default(),
            began_with_hash: false,
            dialect: Dialect::LINES,
            line_end: b"\n",
            width: 1,
            widths: 0..=usize::MAX,
            screen: Screen::default(),
        }
    }
}

/// Whether two column names are one, without regard to case or outer blanks.
#[inline]
pub fn same_name(a: &str, b: &str) -> bool {
    let (a, b) = (a.trim(), b.trim());
    if a.is_ascii() && b.is_ascii() {
        return a.eq_ignore_ascii_case(b);
    }
    a.chars().flat_map(char::to_lowercase).eq(b.chars().flat_map(char::to_lowercase))
}

impl Layout {
    /// Says that `source`, which has `names`, lacks `name`.
    pub fn no_column(source: &str, name: &str, names: &[String]) -> String {
        let guess = closest(name, names.iter().map(String::as_str))
            .map(|near| format!("; did you mean {}?", quoted(near.as_bytes())));
        let shown: Vec<_> = names.iter().take(30).map(|name| quoted(name.as_bytes())).collect();
        format!("{source} has no column '{name}'{}\nits columns are {}", guess.unwrap_or_default(), shown.join(", "))
    }

    pub fn delimiter(&self) -> Delimiter {
        self.dialect.delimiter
    }

    /// Whether each row names its own columns, as in JSON.
    pub fn has_keys(&self) -> bool {
        self.format.is_some_and(Format::has_keys)
    }

    /// Whether its format or a pattern gives its columns names, so that there is no header to find.
    pub fn names_columns(&self) -> bool {
        self.has_pattern || self.format.is_some_and(|format| format.names_columns())
    }

    /// The value of the job's column with this index, if a folder gives it. Null is empty text.
    #[inline]
    pub fn folder_value(&self, index: usize) -> Option<&str> {
        self.folder_values.get(index)?.as_deref()
    }

    pub fn is_records(&self) -> bool {
        self.format == Some(Format::RECORDS)
    }

    /// The fields of the header or the first row.
    pub fn width(&self) -> usize {
        self.width
    }

    /// How many lines come before the header, or before the first row if there is none.
    pub fn lines_above(&self) -> u64 {
        self.skipped_lines + self.preamble.lines - crate::delimited::count_lines(&self.header).min(self.preamble.lines)
    }

    /// What seems to split its lines, where it is read as one column. This is only for advice.
    pub fn likely_delimiter(&self) -> Option<Delimiter> {
        let is_one_column = self.width == 1 && self.format.is_none() && !self.has_pattern;
        let guess = is_one_column.then(|| crate::delimited::guess(&self.sample, &self.dialect, None))?;
        Some(guess.delimiter).filter(|&delimiter| guess.titles == 0 && delimiter != Delimiter::None)
    }

    /// Whether the source has neither a row nor a header.
    pub(crate) fn is_empty(&self) -> bool {
        self.width == 0
    }

    /// What keeps the rows of two sources from sharing a file.
    pub(crate) fn difference(&self, other: &Self) -> Option<&'static str> {
        let same_names =
            self.names.len() == other.names.len() && self.names.iter().zip(&other.names).all(|(a, b)| same_name(a, b));
        let differences = [
            (self.format != other.format, "formats"),
            (self.encoding != other.encoding, "encodings"),
            (self.dialect != other.dialect, "delimiters"),
            (!self.header.is_empty() && !same_names, "headers"),
            (self.schema != other.schema, "column types"),
        ];
        differences.into_iter().find(|(differs, _)| *differs).map(|(_, what)| what)
    }
}
