//! Learns a source's delimiter, header and width from its first lines, or refuses where they can be read in two ways.

use partwise_base::{Error, ErrorKind, Remedy, Result};
use partwise_store::encoding::{self, Encoding};

use super::advice;
use super::dialect::{Delimiter, Dialect, Marker};
use super::filter::Screen;
use super::guess::{guess, looks_like_comment};
use super::lines::{count_lines, line_len, lines, without_line_end};
use super::split::{Fields, Flaw};
use crate::Format;
use crate::input::{Column, Header, Layout, ReadOptions, same_name};

/// The header may be any of a file's first lines, comments aside.
const HEADER_LINES: u64 = 100;

/// What starts the header in the logs of IIS, CloudFront and others that follow the W3C's format.
pub const FIELDS_DIRECTIVE: &[u8] = b"#Fields:";

/// The start of a source, past any lines that are skipped, and cut after a whole line.
#[derive(Clone, Copy)]
pub struct FileHead<'a> {
    pub name: &'a str,
    pub text: &'a [u8],
    /// The lines before `text`.
    pub skipped_lines: u64,
    /// No more will be offered.
    pub is_all: bool,
    pub format: Option<Format>,
    pub encoding: &'static Encoding,
    /// What the user or the file itself says.
    pub delimiter: Option<Delimiter>,
    pub options: &'a ReadOptions,
}

/// What comes before the first row.
#[derive(Clone, Copy, Debug, Default)]
pub struct Preamble {
    pub bytes: usize,
    pub lines: u64,
    pub comments: u64,
    /// The lines above the header that are neither blank nor comments.
    pub titles: usize,
}

/// One way to read a line as the header or the first row.
struct Candidate {
    dialect: Dialect,
    written: Vec<String>,
    /// After `--rename`.
    names: Vec<String>,
    len: usize,
    is_sound: bool,
}

/// The delimiter that a first line such as `sep=;` names, as Excel reads it.
pub fn announced_delimiter(text: &[u8]) -> Option<Delimiter> {
    let line = without_line_end(&text[..line_len(text)]);
    let (word, rest) = line.strip_prefix(b"\"").unwrap_or(line).split_at_checked(4)?;
    let (&delimiter, padding) = rest.split_first()?;
    let is_announced = word.eq_ignore_ascii_case(b"sep=")
        && (delimiter.is_ascii_punctuation() && delimiter != b'"' || delimiter == b'\t')
        && padding.iter().all(|&byte| byte == delimiter || byte == b'"');
    is_announced.then_some(Delimiter::Byte(delimiter))
}

impl FileHead<'_> {
    /// `None` if it takes more of the source to tell.
    pub fn layout(&self) -> Result<Option<Layout>> {
        let mut layout = Layout { format: self.format, encoding: self.encoding, ..Layout::default() };
        let first_line = &self.text[..line_len(self.text)];
        let line_ends: [&'static [u8]; 2] = [b"\r\n", b"\r"];
        layout.line_end = line_ends.into_iter().find(|end| first_line.ends_with(end)).unwrap_or(b"\n");
        layout.dialect.comment = self.options.comment;
        if self.options.plain_lines {
            Ok(Some(layout))
        } else if let Some(pattern) = &self.options.pattern {
            self.pattern_layout(layout, pattern.names()).map(Some)
        } else if layout.has_keys() {
            self.json_layout(layout).map(Some)
        } else if let Some(at) = self.fields_directive() {
            self.directive_layout(layout, at).map(Some)
        } else {
            self.find_header(layout)
        }
    }

    /// The header is the first line that holds all the job's names. With no names, that is the first that is not blank.
    fn find_header(&self, mut layout: Layout) -> Result<Option<Layout>> {
        let comments = self.dialect(Delimiter::None);
        let (mut at, mut tried, mut nearest) = (0, 0, None::<Candidate>);
        while at < self.text.len() && (nearest.is_none() || tried < HEADER_LINES) {
            let rest = &self.text[at..];
            if comments.is_comment(rest) {
                layout.preamble.comments += 1;
                at += line_len(rest);
                continue;
            }
            let Some(candidates) = self.candidates(rest) else { return Ok(None) };
            if !candidates.iter().any(|one| one.is_sound && one.written.iter().all(String::is_empty)) {
                let (fitting, others): (Vec<_>, Vec<_>) =
                    candidates.into_iter().partition(|one| self.missing(one).is_none());
                if !fitting.is_empty() {
                    let chosen = self.choose(fitting, at)?;
                    return self.lay_out(layout, chosen, at).map(Some);
                }
                let likeness =
                    |one: &Candidate| (self.names().filter(|(_, name)| one.holds(name)).count(), one.names.len());
                nearest = nearest.into_iter().chain(others).rev().max_by_key(likeness);
                layout.preamble.titles += 1;
            }
            at += line_len(rest);
            tried += 1;
        }
        match nearest {
            _ if !self.is_all && (nearest.is_none() || tried < HEADER_LINES) => Ok(None),
            Some(nearest) => Err(self.no_column(&nearest)),
            // Only blank rows, which the first delimiter among them will show to be blank.
            None => {
                let mut bytes = lines(self.text).filter(|line| !comments.is_comment(line)).flatten();
                let found = bytes.find(|byte| b",;|\x01".contains(byte)).map(|&byte| Delimiter::Byte(byte));
                let dialect = self.dialect(self.delimiter.or(found).unwrap_or(Delimiter::None));
                Ok(Some(Layout { dialect, width: 0, preamble: Preamble::default(), ..layout }))
            }
        }
    }

    fn json_layout(&self, layout: Layout) -> Result<Layout> {
        if self.places().next().is_some() {
            let name = self.name;
            return Err(Error::usage(format_args!("{name} is JSON, whose columns have names and no places")));
        }
        Ok(Layout {
            names: crate::json::keys(self.text, self.options),
            is_typed: self.options.takes_columns && !self.options.trim,
            slots: (0..self.options.columns.len() as isize).collect(),
            ..layout
        })
    }

    fn pattern_layout(&self, layout: Layout, names: Vec<String>) -> Result<Layout> {
        if let Some((index, name)) = self.names().find(|(_, name)| !names.iter().any(|own| same_name(own, name))) {
            return Err(Error::new(ErrorKind::NoColumn(index), Layout::no_column("the pattern", name, &names)));
        } else if self.places().any(|slot| width_for(slot) > names.len()) {
            return Err(Error::usage(format_args!("the pattern has only {} named group(s)", names.len())));
        }
        Ok(Layout { slots: self.slots(&names)?, width: names.len(), names, has_pattern: true, ..layout })
    }

    /// Where the header is, in a file that starts with directives of the W3C's format.
    fn fields_directive(&self) -> Option<usize> {
        let mut at = 0;
        if self.options.header == Header::Absent || self.format.is_some() {
            return None;
        }
        for line in lines(self.text).take_while(|line| line.starts_with(b"#")) {
            if line.starts_with(FIELDS_DIRECTIVE) {
                return Some(at);
            }
            at += line.len();
        }
        None
    }

    /// In that format, every line that starts with `#` is a directive. CloudFront has spaces between the names and tabs
    /// between the values, and Exchange has commas between both.
    fn directive_layout(&self, mut layout: Layout, at: usize) -> Result<Layout> {
        let names = self.text[at + FIELDS_DIRECTIVE.len()..].trim_ascii_start();
        let names = &names[..line_len(names)];
        let between_names = if names.contains(&b',') { Delimiter::Byte(b',') } else { Delimiter::Blanks };
        let mut header = self.read(names, self.delimiter.unwrap_or(between_names)).0;
        if header.names.len() == 1 {
            header = self.read(names, between_names).0;
        }
        let has_tabs = lines(self.text).find(|line| !line.starts_with(b"#")).is_some_and(|row| row.contains(&b'\t'));
        let delimiter = self.delimiter.unwrap_or(if has_tabs { Delimiter::Byte(b'\t') } else { between_names });
        header.dialect = Dialect { comment: Some(Marker::HASH), ..self.dialect(delimiter) };
        header.len = line_len(&self.text[at..]);
        if self.missing(&header).is_some() {
            return Err(self.no_column(&header));
        }
        layout.preamble.comments = count_lines(&self.text[..at]);
        self.lay_out(layout, header, at)
    }

    pub fn names(&self) -> impl Iterator<Item = (usize, &str)> {
        self.options.columns.iter().enumerate().filter_map(|(index, column)| match column {
            Column::Named(name) => Some((index, name.as_str())),
            Column::At(_) => None,
        })
    }

    fn places(&self) -> impl Iterator<Item = isize> {
        self.options.columns.iter().filter_map(|column| if let Column::At(slot) = column { Some(*slot) } else { None })
    }

    fn missing(&self, candidate: &Candidate) -> Option<(usize, &str)> {
        self.names().find(|(_, name)| !candidate.holds(name))
    }

    /// The line of the byte at `at`, from 1.
    pub fn line(&self, at: usize) -> u64 {
        self.skipped_lines + count_lines(&self.text[..at]) + 1
    }

    fn is_converted(&self) -> bool {
        self.format.is_some_and(|format| format.is_binary())
    }

    pub fn dialect(&self, delimiter: Delimiter) -> Dialect {
        if self.is_converted() {
            return Dialect {
                delimiter,
                quote: Some(b'"'),
                multiline: true,
                trim: self.options.trim,
                ..Dialect::LINES
            };
        }
        self.options.dialect(delimiter)
    }

    /// Also says whether the row runs past the head.
    fn read(&self, text: &[u8], delimiter: Delimiter) -> (Candidate, bool) {
        let dialect = self.dialect(delimiter);
        let fields = Fields::of(text, &dialect);
        let name = |field: &[u8]| match self.options.copied && encoding::can_lose_bytes(self.encoding) {
            true => String::from_utf8_lossy(&encoding::decode_kept_bytes(field, self.encoding)).trim().to_owned(),
            false => String::from_utf8_lossy(field).trim().to_owned(),
        };
        let written: Vec<_> = fields.iter().map(name).collect();
        let names = written.iter().map(|name| self.options.renamed(name).into()).collect();
        let is_cut = matches!(fields.flaw, Some(Flaw::Unclosed(_))) && dialect.multiline;
        (Candidate { dialect, written, names, len: fields.row_len, is_sound: fields.flaw.is_none() }, is_cut)
    }

    /// The row at the start of `text` under each delimiter that splits it; `None` if it runs past the head.
    fn candidates(&self, text: &[u8]) -> Option<Vec<Candidate>> {
        let given = if self.is_converted() { Some(Delimiter::Byte(b',')) } else { self.delimiter };
        let mut delimiters = given.map_or(b"\t,;|".map(Delimiter::Byte).to_vec(), |given| vec![given]);
        if given.is_none() && has_control_a_throughout(text) {
            delimiters.push(Delimiter::CONTROL_A);
        }
        let (mut candidates, mut is_any_cut) = (Vec::new(), false);
        for delimiter in delimiters.into_iter().chain([Delimiter::None]) {
            if delimiter == Delimiter::None && !candidates.is_empty() {
                break;
            }
            let (candidate, is_cut) = self.read(text, delimiter);
            is_any_cut |= is_cut;
            if given.is_some() || candidate.names.len() > 1 || delimiter == Delimiter::None {
                candidates.push(candidate);
            }
        }
        (self.is_all || !is_any_cut).then_some(candidates)
    }

    fn choose(&self, mut candidates: Vec<Candidate>, at: usize) -> Result<Candidate> {
        let is = |candidate: &Candidate, byte| candidate.dialect.delimiter == Delimiter::Byte(byte);
        let needed = self.options.given_names.iter().map(|&(_, slot)| slot).chain(self.places()).map(width_for).max();
        let mut prefer = |is_better: &dyn Fn(&Candidate) -> bool| {
            if candidates.iter().any(is_better) {
                candidates.retain(is_better);
            }
        };
        prefer(&|one| is(one, 1) && one.is_sound);
        prefer(&|one| is(one, b'\t'));
        prefer(&|one| one.is_sound);
        prefer(&|one| Some(one.names.len()) >= needed);
        prefer(&|one| !(is(one, b',') && self.options.decimal_comma));
        if candidates.len() == 1 {
            return Ok(candidates.remove(0));
        }
        let mut error = Error::failed("more than one delimiter fits").at_line(self.name, self.line(at));
        if let Some(remedy) = advice::for_titles(self.text, self.skipped_lines, self.delimiter, self.options) {
            return Err(error.advising(remedy));
        }
        let likeliest = guess(self.text, &self.dialect(Delimiter::None), None).delimiter;
        candidates.sort_by_key(|one| one.dialect.delimiter != likeliest);
        for (one, purpose) in candidates.iter().zip(["", "or else", "or else"]) {
            error = error.advising(Remedy::option_with(purpose, "delimiter", one.dialect.delimiter.as_argument()));
        }
        Err(error)
    }

    fn lay_out(&self, mut layout: Layout, row: Candidate, at: usize) -> Result<Layout> {
        layout.slots = self.slots(&row.names)?;
        (layout.dialect, layout.width) = (row.dialect, row.names.len());
        layout.began_with_hash = looks_like_comment(self.text) && !row.dialect.is_comment(self.text);
        let needed = layout.slots.iter().map(|&slot| width_for(slot)).max().unwrap_or(0);
        if !self.options.ragged {
            let counts_back = layout.slots.iter().any(|&slot| slot < 0);
            layout.widths = if counts_back { needed..=usize::MAX } else { needed.max(layout.width)..=layout.width };
        }
        if self.options.header == Header::Absent {
            let given = &self.options.given_names;
            let first = given.iter().find(|(_, slot)| *slot == 0).map(|(name, _)| name.as_str());
            let last = given.iter().max_by_key(|(_, slot)| *slot).map(|(name, slot)| (*slot as u32, name.as_str()));
            layout.screen = Screen::new(&row.dialect, first, last, layout.began_with_hash);
            return Ok(Layout { first_row_line: Some(self.line(at)), preamble: Preamble::default(), ..layout });
        }

        let header = &self.text[at..at + row.len];
        if !row.is_sound {
            let remedy = advice::for_syntax(header, &row.dialect, None).unwrap_or_else(advice::no_quote);
            let error = Error::failed("a quote in the header is misplaced").at_line(self.name, self.line(at));
            return Err(error.showing_row(header.trim_ascii_end()).advising(remedy));
        }
        let line_end = if without_line_end(header).len() < header.len() { b"" } else { layout.line_end };
        layout.header = [header, line_end].concat();
        layout.preamble.bytes = at + row.len;
        layout.preamble.lines = count_lines(&self.text[..at]) + count_lines(&layout.header);
        if row.names != row.written && !header.starts_with(FIELDS_DIRECTIVE) {
            layout.header = write_header(&row.names, &row.dialect, layout.line_end);
        }
        let (first, last) = (row.written.first(), row.written.last().map(|name| (u32::MAX, name.as_str())));
        layout.screen = Screen::new(&row.dialect, first.map(String::as_str), last, layout.began_with_hash);
        Ok(Layout { names: row.names, written_names: row.written, ..layout })
    }

    fn slots(&self, names: &[String]) -> Result<Vec<isize>> {
        let slot = |column: &Column| {
            let name = match column {
                Column::At(slot) => return Ok(*slot),
                Column::Named(name) => name,
            };
            let slots: Vec<isize> =
                (0..).zip(names).filter(|(_, own)| same_name(name, own)).map(|(at, _)| at).collect();
            if let [slot] = slots[..] {
                return Ok(slot);
            }
            let places: Vec<_> = slots.iter().map(|slot| format!("${}", slot + 1)).collect();
            let error = Error::failed(format_args!("{} has more than one column called '{name}'", self.name));
            Err(error.in_column(name).advising(Remedy::other(format_args!("say {}", places.join(" or ")))))
        };
        self.options.columns.iter().map(slot).collect()
    }

    fn no_column(&self, nearest: &Candidate) -> Error {
        let (index, name) = self.missing(nearest).unwrap_or_default();
        let error = Error::new(ErrorKind::NoColumn(index), Layout::no_column(self.name, name, &nearest.names));
        let error = error.in_column(name);
        if let Some(remedy) = advice::for_missing_name(self, name, &nearest.names) {
            error.advising(remedy)
        } else if self.is_converted() && !self.names().any(|(_, name)| nearest.holds(name)) {
            error
                .advising(Remedy::option("if they are on another sheet", "sheet"))
                .advising(Remedy::option("if it has no header, to name its columns", "columns"))
        } else if self.names().any(|(_, name)| nearest.holds(name)) {
            error.advising(Remedy::option("if this file calls it something else", "rename"))
        } else {
            error
                .advising(Remedy::option("if it has no header, to name its columns", "columns"))
                .advising(Remedy::option("if it is split wrongly", "delimiter"))
        }
    }
}

impl Candidate {
    fn holds(&self, name: &str) -> bool {
        self.names.iter().any(|own| same_name(own, name))
    }
}

/// A stray Ctrl-A in one value is no delimiter.
fn has_control_a_throughout(text: &[u8]) -> bool {
    let mut rows = lines(text).take(20).filter(|line| !line.trim_ascii().is_empty());
    rows.next().is_some_and(|first| first.contains(&1)) && rows.next().is_none_or(|second| second.contains(&1))
}

fn write_header(names: &[String], dialect: &Dialect, line_end: &[u8]) -> Vec<u8> {
    let delimiter = if dialect.delimiter == Delimiter::Blanks { b" " } else { dialect.delimiter.bytes() };
    let spell = |name: &String| {
        let is_special = |byte: u8| dialect.delimiter.bytes().contains(&byte) || b"\r\n".contains(&byte);
        match dialect.quote.map(|quote| char::from(quote).to_string()) {
            Some(quote) if name.bytes().any(is_special) || name.contains(&quote) => {
                format!("{quote}{}{quote}", name.replace(&quote, &quote.repeat(2))).into_bytes()
            }
            _ => name.clone().into_bytes(),
        }
    };
    [&names.iter().map(spell).collect::<Vec<_>>().join(delimiter)[..], line_end].concat()
}

fn width_for(slot: isize) -> usize {
    if slot < 0 { slot.unsigned_abs() } else { slot as usize + 1 }
}
