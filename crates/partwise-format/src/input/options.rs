//! What a job says about its input.

use std::sync::Arc;

use partwise_base::{Error, Remedy, Result};
use partwise_store::encoding::Encoding;

use super::{Pruner, same_name};
use crate::Format;
use crate::delimited::{Delimiter, Dialect, Marker, Pattern};

#[derive(Clone, Debug)]
pub struct ReadOptions {
    /// The columns that the job reads. [`super::Layout::slots`] has the place of each in a file.
    pub columns: Vec<Column>,
    /// The names that the user gave to places, for a file with no header.
    pub given_names: Vec<(String, isize)>,
    /// Names that a header may have, each with what the job calls it.
    pub renames: Vec<(String, String)>,
    pub header: Header,
    pub delimiter: Option<Delimiter>,
    pub quote: Option<u8>,
    pub escape: Option<u8>,
    pub multiline: bool,
    pub ragged: bool,
    pub trim: bool,
    /// The lines to pass over at the start of each file.
    pub skip: u64,
    /// The same at its end, not counting blank ones.
    pub skip_footer: u64,
    pub comment: Option<Marker>,
    pub pattern: Option<Pattern>,
    /// A workbook's sheet, or `*` for all.
    pub sheet: Option<String>,
    pub decimal_comma: bool,
    pub encoding: Option<&'static Encoding>,
    pub format: Option<Format>,
    pub max_row_bytes: usize,
    /// Whether the reader has lowered `max_row_bytes` to fit the job's memory.
    pub is_row_limit_by_memory: bool,
    /// Every line is a row of one field, blank or not.
    pub plain_lines: bool,
    /// Rows are written out unchanged, so all sources must be laid out alike.
    pub copied: bool,
    /// Lines count from the file's start even in a split, which costs reading what lies before it.
    pub needs_lines: bool,
    /// The job reads only `columns`, and can take them as typed columns and from `key=value` folders.
    pub takes_columns: bool,
    /// It reads each row's whole text all the same.
    pub needs_text: bool,
    /// Nothing but a name among `columns` says that there is a header.
    pub is_header_implied: bool,
    /// A row of JSON with any other key is bad.
    pub known_keys: Option<Vec<String>>,
    pub pruner: Option<Arc<dyn Pruner>>,
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self {
            columns: Vec::new(),
            given_names: Vec::new(),
            renames: Vec::new(),
            header: Header::Absent,
            delimiter: None,
            quote: Some(b'"'),
            escape: None,
            multiline: false,
            ragged: false,
            trim: false,
            skip: 0,
            skip_footer: 0,
            comment: None,
            pattern: None,
            sheet: None,
            decimal_comma: false,
            encoding: None,
            format: None,
            max_row_bytes: Self::DEFAULT_ROW,
            is_row_limit_by_memory: false,
            plain_lines: false,
            copied: false,
            needs_lines: false,
            takes_columns: false,
            needs_text: false,
            is_header_implied: false,
            known_keys: None,
            pruner: None,
        }
    }
}

impl ReadOptions {
    const DEFAULT_ROW: usize = 64 << 20;
    /// Keeps a block, its unquoted copies and its computed text within 32-bit offsets.
    pub const LARGEST_ROW: usize = 512 << 20;

    /// What the job calls the column that a file calls `name`.
    pub fn renamed<'a>(&'a self, name: &'a str) -> &'a str {
        self.renames.iter().find(|(old, _)| same_name(old, name)).map_or(name, |(_, new)| new)
    }

    /// Whether the job finds any column by its name.
    pub fn has_named_columns(&self) -> bool {
        self.columns.iter().any(|column| matches!(column, Column::Named(_)))
    }

    pub(crate) fn dialect(&self, delimiter: Delimiter) -> Dialect {
        let Self { quote, trim, comment, .. } = *self;
        // Logs split by tabs or blanks have stray quotes, which must not swallow rows.
        let multiline = self.multiline || !matches!(delimiter, Delimiter::Blanks | Delimiter::Byte(b'\t'));
        // A quote that escapes itself is the usual doubled quote.
        Dialect { delimiter, quote, escape: self.escape.filter(|_| self.escape != quote), multiline, trim, comment }
    }

    /// Refuses a character that is given two meanings.
    pub(crate) fn check(&self) -> Result {
        let delimiter = self.delimiter.as_ref().map_or(&[][..], Delimiter::bytes);
        for (byte, option) in [(self.quote, "quote"), (self.escape, "escape")] {
            let Some(byte) = byte else { continue };
            if delimiter.contains(&byte) || self.comment.is_some_and(|marker| marker.contains(&byte)) {
                let shown = char::from(byte);
                let error =
                    Error::usage(format_args!("the {option} {shown} is also in the delimiter or starts comments"));
                return Err(error.advising(Remedy::option("to choose another", option)));
            }
        }
        Ok(())
    }

    /// On its way through a job a row is held up to six times over. Whoever raises the limit has accepted that.
    pub(crate) fn fit_rows_to(&mut self, memory: usize) {
        let fitting = (memory / 8).max(4 << 20);
        if self.max_row_bytes == Self::DEFAULT_ROW && fitting < self.max_row_bytes {
            (self.max_row_bytes, self.is_row_limit_by_memory) = (fitting, true);
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Column {
    Named(String),
    /// From 0 at the start, or from -1 at the end.
    At(isize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Header {
    Present,
    Absent,
}

/// Reads a quote or an escape.
pub fn parse_punctuation(text: &str) -> std::result::Result<u8, &'static str> {
    match text.as_bytes() {
        br"\\" => Ok(b'\\'),
        &[byte] if byte.is_ascii_punctuation() && !b",;".contains(&byte) => Ok(byte),
        _ => Err("a quote or an escape is one ASCII punctuation mark, other than a comma or a semicolon"),
    }
}

/// Reads `old=new,old=new`. An old name may hold commas and equals signs.
pub fn parse_renames(list: &str) -> std::result::Result<Vec<(String, String)>, &'static str> {
    let (mut renames, mut rest) = (Vec::new(), list);
    while let Some(equals) = rest.find('=') {
        let (item, after) = rest.split_at(rest[equals..].find(',').map_or(rest.len(), |comma| equals + comma));
        match item.rsplit_once('=') {
            Some((old, new)) if !new.trim().is_empty() => renames.push((old.trim().into(), new.trim().into())),
            _ => return Err("a new name is missing"),
        }
        rest = after.strip_prefix(',').unwrap_or(after);
    }
    if renames.is_empty() || !rest.trim().is_empty() {
        Err("write each as OLD=NEW, with commas between")
    } else {
        Ok(renames)
    }
}

/// Reads `a,b,c` or `a=2,b=-1` into names and places. A bare name follows the one before it; an empty one skips a place.
pub fn parse_columns(list: &str) -> std::result::Result<Vec<(String, isize)>, String> {
    let (mut columns, mut place) = (Vec::<(String, isize)>::new(), 0);
    for item in list.split(',') {
        let (name, number) = item.rsplit_once('=').map_or((item, None), |(name, number)| (name, Some(number)));
        place = match number.map(|number| number.trim().parse::<i32>()) {
            Some(Ok(number)) => number as isize,
            Some(Err(_)) => 0,
            None => place + 1,
        };
        let name = name.trim();
        if place == 0 {
            return Err(format!("'{item}' has no place: count from 1 at the start, or from -1 at the end"));
        } else if columns.iter().any(|(other, _)| same_name(other, name)) {
            return Err(format!("'{name}' is named twice"));
        } else if !name.is_empty() {
            columns.push((name.into(), if place > 0 { place - 1 } else { place }));
        }
    }
    Ok(columns)
}
