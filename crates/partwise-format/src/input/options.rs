//! What a job says about its input.

use std::str::FromStr;

use partwise_store::encoding::Encoding;

use crate::Format;

#[derive(Clone, Debug)]
pub struct ReadOptions {
    /// The columns that the job reads. [`super::Layout::slots`] has the place of each in a file.
    pub columns: Vec<Column>,
    /// The names that the user gave to places, for a file with no header.
    pub given_names: Vec<(String, isize)>,
    pub header: Header,
    pub delimiter: Option<Delimiter>,
    pub quote: bool,
    pub multiline: bool,
    pub ragged: bool,
    pub decimal_comma: bool,
    pub encoding: Option<&'static Encoding>,
    pub format: Option<Format>,
    pub max_row_bytes: usize,
    /// Every line is a row of one field, blank or not.
    pub plain_lines: bool,
    /// Rows are written out unchanged, so all sources must be laid out alike.
    pub copied: bool,
    /// Lines count from the file's start even in a split, which costs reading what lies before it.
    pub needs_lines: bool,
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self {
            columns: Vec::new(),
            given_names: Vec::new(),
            header: Header::Absent,
            delimiter: None,
            quote: true,
            multiline: false,
            ragged: false,
            decimal_comma: false,
            encoding: None,
            format: None,
            max_row_bytes: 64 << 20,
            plain_lines: false,
            copied: false,
            needs_lines: false,
        }
    }
}

impl ReadOptions {
    /// Keeps a block, its unquoted copies and its computed text within 32-bit offsets.
    pub const LARGEST_ROW: usize = 512 << 20;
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delimiter {
    Byte(u8),
    /// Any run of spaces and tabs.
    Blanks,
    /// The row is one field.
    None,
}

impl Delimiter {
    #[inline]
    pub(super) fn matches(self, byte: u8) -> bool {
        match self {
            Self::Byte(delimiter) => byte == delimiter,
            Self::Blanks => byte == b' ' || byte == b'\t',
            Self::None => false,
        }
    }
}

impl FromStr for Delimiter {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.as_bytes() {
            b"tab" | br"\t" => Ok(Self::Byte(b'\t')),
            b"blanks" => Ok(Self::Blanks),
            &[byte] if !b"\"\r\n".contains(&byte) => Ok(Self::Byte(byte)),
            _ => Err("a delimiter is `tab`, `blanks`, or one ASCII character other than a quote or a line end"),
        }
    }
}

/// Reads `a,b,c` or `a=2,b=-1` into names and places. A bare name follows the one before it; an empty one skips a place.
pub fn parse_columns(list: &str) -> Result<Vec<(String, isize)>, String> {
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
        } else if columns.iter().any(|(other, _)| super::same_name(other, name)) {
            return Err(format!("'{name}' is named twice"));
        } else if !name.is_empty() {
            columns.push((name.into(), if place > 0 { place - 1 } else { place }));
        }
    }
    Ok(columns)
}
