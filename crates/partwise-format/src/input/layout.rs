//! Learns a source's delimiter, header and width from its first lines, or refuses where they leave a doubt.

use std::ops::RangeInclusive;

use partwise_base::{Error, ErrorKind, Result, closest, quoted};
use partwise_store::encoding::{Encoding, UTF_8};

use super::cut::count_lines;
use super::sift::SuspectLeads;
use super::split::{Dialect, Fields, Flaw};
use super::{Column, Delimiter, Header, ReadOptions};
use crate::Format;
use crate::table::Schema;

#[derive(Clone, Debug)]
pub struct Layout {
    /// `None` for delimited text.
    pub format: Option<Format>,
    pub encoding: &'static Encoding,
    pub has_bom: bool,
    /// The header as it was read, with a line end; empty if there is none.
    pub header: Vec<u8>,
    /// The header's names, or the first keys of JSON Lines.
    pub names: Vec<String>,
    /// The field that holds each of the job's columns.
    pub slots: Vec<isize>,
    /// The columns of a Parquet or xlsx source.
    pub schema: Option<Schema>,
    /// The first row's line, if no header was read: should that row be bad, it may be one.
    pub first_row_line: Option<u64>,
    /// The lines above the header that are not blank.
    pub(crate) titles: usize,
    /// The bytes and the lines before the first row.
    pub(crate) preamble: (usize, u64),
    pub(crate) dialect: Dialect,
    pub(crate) line_end: &'static [u8],
    pub(crate) width: usize,
    /// The widths that a row may have.
    pub(crate) widths: RangeInclusive<usize>,
    pub(crate) suspect_leads: SuspectLeads,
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
            schema: None,
            first_row_line: None,
            titles: 0,
            preamble: (0, 0),
            dialect: Dialect::LINES,
            line_end: b"\n",
            width: 1,
            widths: 0..=usize::MAX,
            suspect_leads: SuspectLeads::default(),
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

/// The header may be any of a file's first lines.
const HEADER_LINES: u64 = 100;

/// The start of a source, cut after a whole line.
pub(super) struct Head<'a> {
    pub name: &'a str,
    pub text: &'a [u8],
    /// No more will be offered.
    pub is_all: bool,
    pub format: Option<Format>,
    pub options: &'a ReadOptions,
}

/// One way to read a line as the header or the first row.
struct Candidate {
    dialect: Dialect,
    fields: Vec<String>,
    len: usize,
    is_sound: bool,
}

impl Head<'_> {
    /// `None` if it takes more of the source to tell.
    pub fn layout(&self) -> Result<Option<Layout>> {
        let mut layout = Layout { format: self.format, ..Layout::default() };
        if let Some(at) = memchr::memchr2(b'\n', b'\r', self.text).filter(|&at| self.text[at] == b'\r') {
            layout.line_end = if self.text[at..].starts_with(b"\r\n") { b"\r\n" } else { b"\r" };
        }
        if self.options.plain_lines {
            return Ok(Some(layout));
        } else if layout.has_keys() {
            return self.json_layout(layout).map(Some);
        }
        let header_lines = if layout.names_columns() { 1 } else { HEADER_LINES };
        let (mut at, mut line, mut nearest) = (0, 0, None::<Candidate>);
        while at < self.text.len() && (nearest.is_none() || line < header_lines) {
            let Some(candidates) = self.candidates(&self.text[at..]) else { return Ok(None) };
            if !candidates.iter().any(|candidate| candidate.is_sound && candidate.fields.iter().all(String::is_empty)) {
                let (fitting, others): (Vec<_>, Vec<_>) =
                    candidates.into_iter().partition(|one| self.missing(one).is_none());
                if !fitting.is_empty() {
                    let chosen = self.choose(fitting, line)?;
                    return self.lay_out(layout, chosen, at, line).map(Some);
                }
                let likeness =
                    |one: &Candidate| (self.names().filter(|(_, name)| one.holds(name)).count(), one.fields.len());
                nearest = nearest.into_iter().chain(others).rev().max_by_key(likeness);
                layout.titles += 1;
            }
            let rest = &self.text[at..];
            let end = memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len());
            at += rest.len().min(end + 1 + usize::from(rest[end..].starts_with(b"\r\n")));
            line += 1;
        }
        match nearest {
            _ if !self.is_all && (nearest.is_none() || line < header_lines) => Ok(None),
            Some(nearest) => Err(self.no_column(&nearest)),
            // Only blank rows, which the first delimiter among them will show to be blank.
            None => {
                let delimiter = self
                    .text
                    .iter()
                    .find(|byte| b",;|".contains(byte))
                    .map_or(Delimiter::None, |&byte| Delimiter::Byte(byte));
                Ok(Some(Layout {
                    dialect: self.dialect(self.options.delimiter.unwrap_or(delimiter)),
                    width: 0,
                    ..layout
                }))
            }
        }
    }

    fn json_layout(&self, layout: Layout) -> Result<Layout> {
        if self.options.columns.iter().any(|column| matches!(column, Column::At(_))) {
            return Err(Error::usage(format_args!(
                "{} is JSON Lines, whose columns have names and no places",
                self.name
            )));
        }
        Ok(Layout {
            names: crate::json::keys(self.text),
            slots: (0..self.options.columns.len() as isize).collect(),
            ..layout
        })
    }

    fn names(&self) -> impl Iterator<Item = (usize, &str)> {
        self.options.columns.iter().enumerate().filter_map(|(index, column)| match column {
            Column::Named(name) => Some((index, name.as_str())),
            Column::At(_) => None,
        })
    }

    fn missing(&self, candidate: &Candidate) -> Option<(usize, &str)> {
        self.names().find(|(_, name)| !candidate.holds(name))
    }

    fn dialect(&self, delimiter: Delimiter) -> Dialect {
        let is_table = self.format.is_some_and(|format| format.is_binary());
        let multiline = self.options.multiline || !matches!(delimiter, Delimiter::Blanks | Delimiter::Byte(b'\t'));
        Dialect { delimiter, quote: self.options.quote || is_table, multiline }
    }

    /// The row at the start of `text` under each delimiter that splits it; `None` if it runs past the head.
    fn candidates(&self, text: &[u8]) -> Option<Vec<Candidate>> {
        let given = match self.format {
            Some(format) if format.is_binary() => Some(Delimiter::Byte(b',')),
            _ => self.options.delimiter,
        };
        let delimiters = given.map_or(b"\t,;|".map(Delimiter::Byte).to_vec(), |given| vec![given]);
        let (mut fields, mut candidates, mut is_cut) = (Fields::default(), Vec::new(), false);
        let mut read = |delimiter| {
            let dialect = self.dialect(delimiter);
            fields.split(text, dialect);
            is_cut |= matches!(fields.flaw, Some(Flaw::Unclosed(_))) && dialect.multiline;
            let names = fields.iter().map(|field| String::from_utf8_lossy(field).trim().into()).collect();
            Candidate { dialect, fields: names, len: fields.row_len, is_sound: fields.flaw.is_none() }
        };
        candidates.extend(delimiters.into_iter().map(&mut read).filter(|one| given.is_some() || one.fields.len() > 1));
        if candidates.is_empty() {
            candidates.push(read(Delimiter::None));
        }
        (self.is_all || !is_cut).then_some(candidates)
    }

    fn choose(&self, mut candidates: Vec<Candidate>, line: u64) -> Result<Candidate> {
        let is = |candidate: &Candidate, byte| candidate.dialect.delimiter == Delimiter::Byte(byte);
        let needed = self.options.given_names.iter().map(|&(_, slot)| slot).chain(self.places()).map(width_for).max();
        let preferences: [&dyn Fn(&Candidate) -> bool; 4] =
            [&|one| is(one, b'\t'), &|one| one.is_sound, &|one| Some(one.fields.len()) >= needed, &|one| {
                !(is(one, b',') && self.options.decimal_comma)
            }];
        for preferred in preferences {
            if candidates.iter().any(preferred) {
                candidates.retain(preferred);
            }
        }
        if candidates.len() > 1 {
            let fits = b",;|".iter().filter(|&&byte| candidates.iter().any(|one| is(one, byte)));
            let fits: Vec<_> = fits.map(|&byte| format!("-d '{}'", char::from(byte))).collect();
            let (name, line, fits) = (self.name, line + 1, fits.join(" or "));
            return Err(Error::failed(format_args!("{name}, line {line}: more than one delimiter fits; pass {fits}")));
        }
        Ok(candidates.remove(0))
    }

    fn places(&self) -> impl Iterator<Item = isize> {
        self.options.columns.iter().filter_map(|column| if let Column::At(slot) = column { Some(*slot) } else { None })
    }

    fn lay_out(&self, mut layout: Layout, row: Candidate, at: usize, line: u64) -> Result<Layout> {
        for column in &self.options.columns {
            layout.slots.push(match column {
                Column::At(slot) => *slot,
                Column::Named(name) => self.slot_of(name, &row.fields)?,
            });
        }
        (layout.dialect, layout.width) = (row.dialect, row.fields.len());
        let needed = layout.slots.iter().map(|&slot| width_for(slot)).max().unwrap_or(0);
        layout.widths = match () {
            _ if self.options.ragged => 0..=usize::MAX,
            _ if layout.slots.iter().any(|&slot| slot < 0) => needed..=usize::MAX,
            _ => needed.max(layout.width)..=layout.width,
        };
        if self.options.header == Header::Present || layout.names_columns() {
            let header = &self.text[at..at + row.len];
            if !row.is_sound {
                let (name, line, header) = (self.name, line + 1, quoted(header.trim_ascii_end()));
                return Err(Error::failed(format_args!(
                    "{name}, line {line}: a quote in the header is misplaced; if quotes are plain text here, pass --no-quote\n  row: {header}"
                )));
            }
            let line_end = if header.ends_with(b"\n") || header.ends_with(b"\r") { b"" } else { layout.line_end };
            layout.header = [header, line_end].concat();
            layout.preamble = (at + row.len, line + count_lines(&layout.header));
            layout.names = row.fields;
        } else {
            layout.first_row_line = Some(line + 1);
        }
        let given_first = self.options.given_names.iter().find(|(_, slot)| *slot == 0).map(|(name, _)| name);
        layout.suspect_leads =
            SuspectLeads::new(row.dialect.delimiter, layout.names.first().or(given_first).map(String::as_str));
        Ok(layout)
    }

    fn slot_of(&self, name: &str, names: &[String]) -> Result<isize> {
        let slots: Vec<_> =
            (0..).zip(names).filter(|(_, other)| same_name(name, other)).map(|(slot, _)| slot).collect();
        match slots[..] {
            [slot] => Ok(slot),
            _ => {
                let places: Vec<_> = slots.iter().map(|slot| format!("${}", slot + 1)).collect();
                let (file, places) = (self.name, places.join(" or "));
                Err(Error::failed(format_args!("{file} has more than one column called '{name}'; say {places}")))
            }
        }
    }

    fn no_column(&self, nearest: &Candidate) -> Error {
        let (index, name) = self.missing(nearest).unwrap_or_default();
        let mut message = Layout::no_column(self.name, name, &nearest.fields);
        if !self.names().any(|(_, name)| nearest.holds(name)) {
            message += "\nif it has no header, name its columns with --columns; if it is split wrongly, pass -d";
        }
        Error::new(ErrorKind::NoColumn(index), message)
    }
}

impl Candidate {
    fn holds(&self, name: &str) -> bool {
        self.fields.iter().any(|field| same_name(field, name))
    }
}

fn width_for(slot: isize) -> usize {
    if slot < 0 { slot.unsigned_abs() } else { slot as usize + 1 }
}

impl Layout {
    /// Says that `source`, which has `names`, lacks `name`.
    pub fn no_column(source: &str, name: &str, names: &[String]) -> String {
        let guess = closest(name, names.iter().map(String::as_str))
            .map(|near| format!("; did you mean {}?", quoted(near.as_bytes())));
        let shown: Vec<_> = names.iter().take(30).map(|name| quoted(name.as_bytes())).collect();
        format!("{source} has no column '{name}'{}\nits columns are {}", guess.unwrap_or_default(), shown.join(", "))
    }

    /// Whether each row names its own columns, as in JSON.
    pub fn has_keys(&self) -> bool {
        self.format.is_some_and(Format::has_keys)
    }

    /// Whether its format always gives columns names.
    pub fn names_columns(&self) -> bool {
        self.format.is_some_and(|format| format.names_columns())
    }

    pub fn is_records(&self) -> bool {
        self.format == Some(Format::RECORDS)
    }

    /// The fields of the header or the first row.
    pub fn width(&self) -> usize {
        self.width
    }

    pub fn delimiter(&self) -> Delimiter {
        self.dialect.delimiter
    }

    /// Whether the source has any row or header.
    pub(crate) fn is_empty(&self) -> bool {
        self.width == 0
    }

    /// What keeps the rows of two sources from sharing a file.
    pub(crate) fn difference(&self, other: &Self) -> Option<&'static str> {
        let same_names =
            self.names.len() == other.names.len() && self.names.iter().zip(&other.names).all(|(a, b)| same_name(a, b));
        match () {
            _ if self.format != other.format => Some("formats"),
            _ if self.encoding != other.encoding => Some("encodings"),
            _ if self.dialect != other.dialect => Some("delimiters"),
            _ if !self.header.is_empty() && !same_names => Some("headers"),
            _ if self.schema != other.schema => Some("column types"),
            _ => None,
        }
    }
}
