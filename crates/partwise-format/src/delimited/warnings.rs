//! Warns of the ways of saving a file that leave every row sound, and the result other than what was meant.
//!
//! Each may also be just what it seems, so the rows are read as they stand. What is looked at depends only on the file,
//! and not on its blocks or splits, so every back end warns alike. A split does not know its lines' numbers, so a
//! warning about a row past the file's start shows the row instead.

use std::path::Path;

use partwise_base::{Remedy, Warning, quoted};

use super::advice;
use super::dialect::{Delimiter, Dialect, trim};
use super::filter::Sightings;
use super::header::FileHead;
use super::lines::{lines, without_line_end};
use super::split::{Fields, sample_rows};
use super::total::find_total;
use crate::Format;
use crate::input::{Block, Layout, ReadOptions, Row, same_name};

const FIRST_ROWS: usize = 1000;

/// Whether rows are split by a delimiter, and so can be misread in these ways.
fn is_delimited(layout: &Layout, options: &ReadOptions) -> bool {
    !options.plain_lines && !layout.names_columns() && !layout.is_empty()
}

pub fn about_start(head: &FileHead, layout: &Layout) -> Vec<Warning> {
    if !is_delimited(layout, head.options) {
        return Vec::new();
    }
    let start = LineStart { head, layout };
    let found = [
        start.title_as_row(),
        start.row_as_title(),
        start.names_out_of_place(),
        start.other_delimiter(),
        start.padded_end(),
        start.padded_fields(),
        start.single_quotes(),
    ];
    found.into_iter().flatten().collect()
}

/// `tail` is the last lines of the file `name`, after any footer has been taken off.
pub fn about_end(name: &str, tail: &[u8], layout: &Layout, skip_footer: u64) -> Option<Warning> {
    let total = find_total(tail, &layout.dialect).filter(|_| !layout.names_columns() && !layout.is_empty())?;
    let sign = format!("{name}: the row {} at the end may be a total, but it is read as data", quoted(&total.row));
    Some(Warning::new("total", sign, advice::footer(skip_footer + total.lines)))
}

/// `has_line_breaks` says whether the block has more lines than rows.
pub fn about_block(
    name: &str,
    block: &Block,
    sightings: Sightings,
    has_line_breaks: bool,
    options: &ReadOptions,
) -> Vec<(Row, Warning)> {
    let (layout, mut found) = (&*block.layout, Vec::new());
    let shown = |row: Row| quoted(block.text(row));
    if let Some(row) = sightings.like_comment {
        let sign = format!("{name}: the line {} is read as a row", shown(row));
        found.push((row, Warning::new("comment", sign, advice::comment())));
    }
    if let Some(row) = sightings.header.filter(|_| layout.width == 1) {
        let sign = format!("{name}: a row is {} like the header, and is skipped as a repeat of it", shown(row));
        let remedy = Remedy::option(
            "if it is a value, skip the header by its line: name the column with --columns, and",
            "skip",
        );
        found.push((row, Warning::new("header", sign, remedy)));
    }
    if has_line_breaks
        && !options.multiline
        && layout.format.is_none()
        && let Some(row) = swallowing_row(block)
    {
        let sign = format!("{name}: quotes join lines that each look like a row into the one row {}", shown(row));
        found.push((row, Warning::new("quotes", sign, advice::no_quote())));
    }
    found
}

/// The first row of several lines, each of which would be a whole row if quotes were plain text.
fn swallowing_row(block: &Block) -> Option<Row> {
    let (dialect, mut fields) = (Dialect { quote: None, ..block.layout.dialect }, Fields::default());
    let next_lines = block.rows.iter().skip(1).map(|next| next.line).chain([u32::MAX]);
    let mut long_rows =
        block.rows.iter().zip(next_lines).filter(|(row, next)| *next > row.line + 1).map(|(row, _)| *row);
    long_rows.find(|&row| {
        let (mut text, mut count) = (&block.bytes[row.span()], 0);
        while !text.is_empty() {
            fields.split(text, &dialect);
            if fields.width() != row.width() && !fields.is_blank() {
                return false;
            }
            (text, count) = (&text[fields.row_len..], count + 1);
        }
        count > 1
    })
}

struct LineStart<'a> {
    head: &'a FileHead<'a>,
    layout: &'a Layout,
}

impl LineStart<'_> {
    fn rows(&self) -> impl Iterator<Item = (&[u8], Fields)> {
        sample_rows(&self.head.text[self.layout.preamble.bytes..], &self.layout.dialect).take(FIRST_ROWS)
    }

    /// `row` is a part of the head.
    fn warning(&self, topic: &str, row: &[u8], sign: &str, remedy: impl Into<Option<Remedy>>) -> Option<Warning> {
        let line = self.head.line(row.as_ptr().addr() - self.head.text.as_ptr().addr());
        Some(Warning::new(topic, format!("{}, line {line}: {sign}", self.head.name), remedy))
    }

    /// With no names to look for, the job takes the first line for its header or its first row.
    fn title_as_row(&self) -> Option<Warning> {
        let (FileHead { text, skipped_lines, delimiter, options, .. }, layout) = (*self.head, self.layout);
        let (first, fields) = sample_rows(text, &layout.dialect).next()?;
        let is_comment = first.starts_with(b"#") && !layout.header.is_empty();
        if options.has_named_columns() || fields.values().count() > 1 && !is_comment {
            return None;
        }
        // Lines of prose have blanks and commas enough to pass for a table.
        let is_table =
            |delimiter: &u8| lines(text).skip(1).take(20).filter(|line| line.contains(delimiter)).count() > 1;
        let found = b"\t;|,".iter().find(|byte| is_table(byte)).map(|&byte| Delimiter::Byte(byte));
        let delimiter = (layout.width > 1).then_some(layout.delimiter()).or(delimiter).or(found).or_else(|| {
            lines(text).last()?.iter().find(|byte| b"\t;|,".contains(byte)).map(|&byte| Delimiter::Byte(byte))
        })?;
        let remedy = advice::for_titles(text, skipped_lines, Some(delimiter), options)?;
        let role = if layout.header.is_empty() { "data" } else { "the header" };
        let topic = if first.starts_with(b"#") { "comment" } else { "title" };
        self.warning(topic, first, &format!("this line may be a title, but it is read as {role}"), remedy)
    }

    /// A mistyped name that is also a value makes a row the header, and titles of the rows above it.
    fn row_as_title(&self) -> Option<Warning> {
        let Layout { preamble, width, dialect, .. } = self.layout;
        let titles = sample_rows(&self.head.text[..preamble.bytes], dialect).take(preamble.titles);
        let mut titles = titles.filter(|(line, _)| !line.starts_with(b"#"));
        let (line, _) = titles.find(|(_, title)| title.width() == *width && title.values().count() * 2 > *width)?;
        let header_line = self.head.skipped_lines + preamble.lines;
        let sign = format!(
            "{} looks like a part of the table, but is passed over, since the job's names are first found on line \
             {header_line}; check how they are spelled",
            quoted(without_line_end(line))
        );
        self.warning("header", line, &sign, Remedy::option_with("if they are right", "skip", header_line - 1))
    }

    /// `--columns` goes by place, whatever a header says.
    fn names_out_of_place(&self) -> Option<Warning> {
        let (line, first) = sample_rows(self.head.text, &self.layout.dialect).next()?;
        let written: Vec<_> = first.iter().map(String::from_utf8_lossy).collect();
        for (name, slot) in &self.head.options.given_names {
            let place = slot.rem_euclid(written.len() as isize) as usize;
            let Some(found) = written.iter().position(|own| same_name(own, name)) else { continue };
            if !same_name(&written[place], name) {
                let sign = format!(
                    "the header has '{name}' as column {}, but it is read from column {}",
                    found + 1,
                    place + 1
                );
                return self.warning("columns", line, &sign, Remedy::other("to go by the header, leave out --columns"));
            }
        }
        None
    }

    /// A file of one column has no delimiter to show, so any punctuation in its first value passes for one.
    fn other_delimiter(&self) -> Option<Warning> {
        let (FileHead { name, delimiter, options, .. }, found) = (*self.head, self.layout.delimiter());
        let is_tsv = Format::of(Path::new(name)).and_then(Format::delimiter) == Some(b'\t');
        let (sign, meant) = match found {
            _ if delimiter.is_some() || options.format.is_some() || options.has_named_columns() => return None,
            Delimiter::Byte(b',' | b';' | b'|') if is_tsv => ("although its name says tabs", "tab"),
            Delimiter::Byte(b',')
                if options.decimal_comma && self.layout.width == 2 && !self.head.text.contains(&b'"') =>
            {
                ("although its numbers have decimal commas", "';'")
            }
            _ => return None,
        };
        let remedy = Remedy::option_with("if it has one column", "delimiter", meant);
        Some(Warning::new("delimiter", format!("{name} is split at {found}, {sign}"), remedy))
    }

    /// A spreadsheet pads short rows, and some programs end every row with a delimiter.
    fn padded_end(&self) -> Option<Warning> {
        let options = self.head.options;
        // A program's code does not say which fields it reads.
        let may_count_back = options.ragged && options.columns.is_empty() && !options.copied;
        if !may_count_back && self.layout.slots.iter().all(|&slot| slot >= 0) {
            return None;
        }
        let (row, _) = self.rows().find(|(_, row)| row.iter().last().is_some_and(<[u8]>::is_empty))?;
        let sign = "this row ends with a delimiter, so counted from the end, -1 is the empty field after it";
        self.warning("padded end", row, sign, None)
    }

    fn padded_fields(&self) -> Option<Warning> {
        let is_padded = |row: &Fields| row.width() > 1 && row.iter().skip(1).all(|field| field.starts_with(b" "));
        let (row, _) =
            self.rows().next().filter(|_| !self.head.options.trim && self.rows().all(|(_, row)| is_padded(&row)))?;
        let sign = "a space follows each delimiter, and is part of the field's text";
        self.warning("blanks", row, sign, advice::outer_blanks())
    }

    fn single_quotes(&self) -> Option<Warning> {
        let dialect = &self.layout.dialect;
        let is_quoted =
            |row: &Fields| advice::has_single_quotes(row, dialect) || row.iter().any(|field| trim(field) == b"''");
        let (row, _) = self.rows().next().filter(|_| self.rows().all(|(_, row)| is_quoted(&row)))?;
        self.warning("single quotes", row, "single quotes are part of each field's text", advice::single_quote())
    }
}
