//! Takes out of a scanned block the rows that a job must not see: comments, blank rows, repeats of the header, and rows
//! of the wrong width.

use partwise_base::{Error, Remedy};
use partwise_store::encoding::{self, BOM};

use super::dialect::{Dialect, Marker};
use super::header::FIELDS_DIRECTIVE;
use super::split::Fields;
use crate::input::{Block, Layout, ReadOptions, Row, same_name};

/// What a block showed, which may deserve a warning. Each is the first such row.
#[derive(Default)]
pub struct Sightings {
    /// A row that starts with `#`, as the file does.
    pub like_comment: Option<Row>,
    /// A skipped repeat of the header.
    pub header: Option<Row>,
}

/// Returns the first `#Fields:` line that names other columns than the header. The rows from there on are not to be used.
pub fn drop_comments(block: &mut Block, marker: Marker) -> Option<Row> {
    let layout = block.layout.clone();
    let has_directive = layout.header.starts_with(FIELDS_DIRECTIVE);
    // A sheet's text is all in quotes.
    let lead = usize::from(layout.format.is_some_and(|format| format.is_binary()));
    let (mut rows, mut other_header) = (std::mem::take(&mut block.rows), None);
    let count = rows.len();
    rows.retain(|&row| {
        if !marker.starts(&block.bytes[row.start as usize + lead..]) {
            return true;
        }
        let text = block.text(row);
        if has_directive && text.starts_with(FIELDS_DIRECTIVE) && text.trim_ascii() != layout.header.trim_ascii() {
            other_header.get_or_insert(row);
        }
        false
    });
    block.skipped += (count - rows.len()) as u64;
    block.rows = rows;
    other_header
}

pub fn filter(block: &mut Block, options: &ReadOptions) -> Sightings {
    let (layout, mut sightings) = (block.layout.clone(), Sightings::default());
    let (mut rows, mut at, mut kept) = (std::mem::take(&mut block.rows), 0, 0);
    loop {
        let rest = &rows[at..];
        let plain = if block.quoted { count_plain::<true>(block, rest) } else { count_plain::<false>(block, rest) };
        if kept < at {
            rows.copy_within(at..at + plain, kept);
        }
        (at, kept) = (at + plain, kept + plain);
        let Some(mut row) = rows.get(at).copied() else { break };
        at += 1;
        if keep(block, &mut row, &layout, options, &mut sightings) {
            rows[kept] = row;
            kept += 1;
        }
    }
    rows.truncate(kept);
    block.rows = rows;
    sightings
}

/// How many of the first `rows` are plainly data. Most blocks pass on their rows' first bytes alone.
#[inline(never)]
fn count_plain<const QUOTED: bool>(block: &Block, rows: &[Row]) -> usize {
    let (bytes, starts, quote) = (&block.bytes[..], &block.starts[..], QUOTED.then_some(block.quote));
    let (layout, screen) = (&*block.layout, &block.layout.screen);
    let by_start = |row: Row| screen.by_start(bytes, starts, quote, row);
    let first = rows.iter().take_while(|&&row| fits(row, layout) && by_start(row) == 0).count();
    let passes = |&&row: &&Row| fits(row, layout) && by_start(row) & screen.by_other(bytes, starts, quote, row) == 0;
    first + rows[first..].iter().take_while(passes).count()
}

#[inline(always)]
fn fits(row: Row, layout: &Layout) -> bool {
    (*layout.widths.start() <= row.width()) & (row.width() <= *layout.widths.end())
}

/// Tells nearly every row from a blank row and from a header by three bytes: the start of its first field, and both ends
/// of one other field. Each byte gives a set of things that the row may be, and a row that is neither is plainly data.
#[derive(Clone, Debug)]
pub struct Screen {
    starts: [u8; 256],
    other_starts: [u8; 256],
    ends: [u8; 256],
    /// What a row may be if the other field is empty.
    if_empty: u8,
    /// The field whose end is looked at, or the last in a shorter row.
    slot: u32,
}

const BLANK: u8 = 1;
const HEADER: u8 = 2;
/// The first byte is enough to ask for a closer look.
const ODD: u8 = 4;

impl Default for Screen {
    fn default() -> Self {
        Self { starts: [ODD; 256], other_starts: [ODD; 256], ends: [ODD; 256], if_empty: ODD, slot: 0 }
    }
}

impl Screen {
    /// `first` and `other` are the names that a header has in its first field, and in the field at `slot`.
    pub fn new(dialect: &Dialect, first: Option<&str>, other: Option<(u32, &str)>, began_with_hash: bool) -> Self {
        let (slot, other) = other.unwrap_or((u32::MAX, ""));
        let if_empty = ODD | BLANK | if other.trim().is_empty() { HEADER } else { 0 };
        let mut screen = Self { starts: [0; 256], if_empty, slot, ..Self::default() };
        let mark = |table: &mut [u8; 256], bytes: &[u8], what: u8| {
            for &byte in bytes {
                table[usize::from(byte)] |= what;
            }
        };
        for bytes in [b" \t\n\r\x0c", dialect.quote.as_slice(), dialect.delimiter.bytes()] {
            mark(&mut screen.starts, bytes, BLANK | HEADER);
            mark(&mut screen.other_starts, bytes, BLANK | HEADER);
            mark(&mut screen.ends, bytes, BLANK | HEADER);
        }
        // The first and the last bytes of the wider blanks.
        mark(&mut screen.starts, if dialect.trim { b"\xC2\xE2\xE3" } else { b"" }, BLANK | HEADER);
        mark(&mut screen.ends, b"\x80\x81\x82\x83\x84\x85\x86\x87\x88\x89\x8A\xA0\xAF", BLANK | HEADER);
        mark(&mut screen.other_starts, b"\xC2\xE2\xE3", BLANK | HEADER);
        mark(&mut screen.starts, &BOM[..1], ODD);
        mark(&mut screen.starts, if began_with_hash { b"#" } else { b"" }, ODD);
        for spelling in [str::to_lowercase, str::to_uppercase] {
            let (first, other) = (spelling(first.unwrap_or_default()), spelling(other));
            mark(&mut screen.other_starts, other.trim().bytes().next().as_slice(), HEADER);
            mark(&mut screen.starts, first.bytes().next().as_slice(), HEADER);
            mark(&mut screen.ends, other.bytes().next_back().as_slice(), HEADER);
        }
        screen
    }

    /// `quote` is given if the block has any.
    #[inline(always)]
    fn by_start(&self, bytes: &[u8], starts: &[u32], quote: Option<u8>, row: Row) -> u8 {
        let first = if quote.is_some() { starts[row.first as usize] } else { row.start } as usize;
        self.starts[usize::from(bytes[first + usize::from(Some(bytes[first]) == quote)])]
    }

    #[inline(always)]
    fn by_other(&self, bytes: &[u8], starts: &[u32], quote: Option<u8>, row: Row) -> u8 {
        let at = (row.first + self.slot.min(row.width - 1)) as usize;
        let (start, end) = (starts[at] as usize, starts[at + 1] as usize - 1);
        let wrapped = usize::from(Some(bytes[start]) == quote);
        // An empty field gives the byte that follows it.
        let (start, is_empty) = (start + wrapped, end - start == 2 * wrapped);
        let (first, last) = (bytes[start], bytes[end - wrapped + usize::from(is_empty) - 1]);
        let if_filled = self.other_starts[usize::from(first)] & self.ends[usize::from(last)];
        std::hint::select_unpredictable(is_empty, self.if_empty, if_filled)
    }
}

fn keep(block: &mut Block, row: &mut Row, layout: &Layout, options: &ReadOptions, sightings: &mut Sightings) -> bool {
    // Files joined with `cat` keep their byte order marks.
    if let Some(text) = block.bytes[row.span()].strip_prefix(BOM) {
        let fields = Fields::of(text, &layout.dialect);
        if layout.dialect.is_comment(text) {
            block.skipped += 1;
            return false;
        } else if fields.flaw.is_none() {
            block.replace_fields(row, fields.iter());
        }
    }
    let (row, width) = (*row, row.width());
    let spells = |slot: isize, name: &str| {
        let text = block.field(row, slot).map(|field| &block.bytes[field]).filter(|text| !starts_otherwise(text, name));
        text.is_some_and(|text| str::from_utf8(text).is_ok_and(|text| same_name(text, name)))
    };
    let names = &layout.written_names;
    let is_header = width == names.len() && (0..).zip(names).all(|(slot, name)| spells(slot, name));
    if is_header || block.fields(row).all(|field| field.trim_ascii().is_empty()) {
        sightings.header = sightings.header.or(is_header.then_some(row));
        block.skipped += 1;
        return false;
    }
    let fields = format_args!("the row has {width} field{}", if width == 1 { "" } else { "s" });
    let given = &options.given_names;
    let error = if given.len() > 1 && given.iter().all(|(name, slot)| spells(*slot, name)) {
        Error::failed("the row holds the names of the columns").advising(Remedy::option("to skip a header", "header"))
    } else if fits(row, layout) {
        if layout.began_with_hash && block.bytes[row.start as usize] == b'#' {
            sightings.like_comment.get_or_insert(row);
        }
        return true;
    } else if layout.widths.end() != &usize::MAX && width != layout.width {
        let first = if layout.names.is_empty() { "first row" } else { "header" };
        Error::failed(format_args!("{fields} and the {first} has {}", layout.width))
            .advising(Remedy::option("to allow that", "ragged"))
    } else {
        Error::failed(format_args!("{fields} and the job needs {}", layout.widths.start()))
            .advising(Remedy::option("if it is split wrongly", "delimiter"))
            .advising(Remedy::option("to read missing fields as null", "ragged"))
    };
    block.reject(row, error);
    false
}

/// A quick proof that `text` is not `name`, whatever their case and outer blanks.
#[inline]
fn starts_otherwise(text: &[u8], name: &str) -> bool {
    let mut plain = text.iter().zip(name.as_bytes()).take_while(|(a, b)| a.is_ascii_graphic() && b.is_ascii_graphic());
    plain.any(|(a, b)| !a.eq_ignore_ascii_case(b))
}

/// Gives the fields their true text, where the decoder kept some characters as bytes so that rows can be copied exactly.
pub fn decode_kept_bytes(block: &mut Block) {
    let encoding = block.layout.encoding;
    let mut rows = std::mem::take(&mut block.rows);
    for row in &mut rows {
        if encoding::has_kept_bytes(&block.bytes[row.span()]) {
            let fields: Vec<_> = block.fields(*row).map(|field| encoding::decode_kept_bytes(field, encoding)).collect();
            block.replace_fields(row, fields.iter().map(Vec::as_slice));
        }
    }
    block.rows = rows;
}
