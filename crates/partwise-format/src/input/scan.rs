//! Splits a block into rows and fields, 64 bytes at a time. Rows with escapes or line breaks, and whole blocks with a
//! quote in an irregular place, go to `split` instead.

use std::ops::Range;

use fearless_simd::{Level, Simd, dispatch, prelude::*, u8x64};
use partwise_base::{Error, Remedy};

use super::cut::count_lines;
use super::split::{Dialect, Fields, Flaw};
use super::{Block, Delimiter, Row};

/// Fills in the rows of `text`, which is a range of the block that ends with a line end.
/// Returns the line of a quote that is not closed; the rows stop before it.
pub fn scan(block: &mut Block, text: Range<usize>, dialect: Dialect, level: Level) -> Option<u32> {
    let delimiter = match dialect.delimiter {
        Delimiter::Byte(byte) => byte,
        Delimiter::None => b'\n',
        Delimiter::Blanks => return scan_plainly(block, text, dialect),
    };
    let mut irregular = Vec::new();
    let regular = match block.quoted {
        true => dispatch!(level, simd => index::<_, true>(simd, block, text.clone(), delimiter, &mut irregular)),
        false => dispatch!(level, simd => index::<_, false>(simd, block, text.clone(), delimiter, &mut irregular)),
    };
    if !regular {
        return scan_plainly(block, text, dialect);
    }
    make_rows(block);
    if irregular.is_empty() { None } else { redo_rows(block, &irregular, dialect) }
}

pub fn scan_plainly(block: &mut Block, text: Range<usize>, dialect: Dialect) -> Option<u32> {
    block.starts.clear();
    block.rows.clear();
    let (mut fields, mut at, mut line) = (Fields::default(), text.start, 0);
    while at < text.end {
        match split_row(block, &mut fields, at..text.end, line, dialect) {
            Ok(row) => block.rows.extend(row),
            Err(line) => return Some(line),
        }
        line += if block.quoted { count_lines(&block.bytes[at..at + fields.row_len]) as u32 } else { 1 };
        at += fields.row_len;
    }
    None
}

/// The row at the start of `text`; `None` if it is bad.
fn split_row(
    block: &mut Block,
    fields: &mut Fields,
    text: Range<usize>,
    line: u32,
    dialect: Dialect,
) -> Result<Option<Row>, u32> {
    let start = text.start as u32;
    fields.split(&block.bytes[text], dialect);
    let (first, width) = (block.starts.len() as u32, fields.width() as u32);
    let row = Row { start, end: start + fields.row_len as u32, line, first, width };
    match fields.flaw {
        Some(Flaw::Unclosed(lines)) => return Err(line + lines),
        Some(Flaw::TextAfterQuote) => {
            let remedy = Remedy::option("if quotes are plain text here", "no-quote");
            block.reject(row, Error::failed("text follows a closing quote").advising(remedy));
            return Ok(None);
        }
        None => fields.iter().for_each(|field| block.push_field(field)),
    }
    block.end_fields();
    Ok(Some(row))
}

/// Fills `starts` with the place after each delimiter and line end outside quotes, and `breaks` with the index in
/// `starts` of each that follows a line end. Notes the places of escaped quotes and quoted line breaks in `irregular`.
/// Returns false if counting quotes is not enough to tell what is quoted, as with `5" pipe`.
#[inline(always)]
fn index<S: Simd, const QUOTES: bool>(
    simd: S,
    block: &mut Block,
    text: Range<usize>,
    delimiter: u8,
    irregular: &mut Vec<u32>,
) -> bool {
    /// The bytes between two checks for room, so that the inner loop has none and the lists stay near their true size.
    const STRETCH: usize = 16 << 10;
    let Block { bytes, starts, breaks, .. } = block;
    let (mut fields, mut rows, mut at) = (1, 0, text.start as u32);
    // What the last byte of the previous 64 was: inside quotes (all ones), a separator, a closing quote.
    let (mut was_inside, mut was_separator, mut was_closing, mut misplaced) = (0u64, 1u64, 0u64, 0u64);
    for stretch in bytes[text.clone()].chunks(STRETCH) {
        for (list, used) in [(&mut *starts, fields), (&mut *breaks, rows)] {
            list.resize(list.len().max(used + stretch.len() + 128), 0);
        }
        let (whole, rest) = stretch.as_chunks::<64>();
        let mut padded = [b'\n'; 64];
        padded[..rest.len()].copy_from_slice(rest);
        let last = (!rest.is_empty()).then(|| (&padded, (1u64 << rest.len()) - 1));
        for (window, valid) in whole.iter().map(|window| (window, u64::MAX)).chain(last) {
            let window = u8x64::from_slice(simd, window);
            let mut line_ends = (window.simd_eq(b'\n') | window.simd_eq(b'\r')).to_bitmask();
            let mut separators = window.simd_eq(delimiter).to_bitmask() | line_ends;
            if QUOTES {
                let quotes = window.simd_eq(b'"').to_bitmask();
                let inside = prefix_xor(quotes) ^ was_inside;
                let (opening, closing) = (quotes & inside, quotes & !inside);
                let after_closing = closing << 1 | was_closing;
                misplaced |= opening & !(separators << 1 | was_separator | after_closing);
                misplaced |= after_closing & !(separators | quotes);
                let mut odd = (opening & after_closing | line_ends & inside) & valid;
                while odd != 0 {
                    irregular.push(at + odd.trailing_zeros());
                    odd &= odd - 1;
                }
                (was_inside, was_separator, was_closing) =
                    ((inside as i64 >> 63) as u64, separators >> 63, closing >> 63);
                separators &= !inside;
            }
            separators &= valid;
            line_ends &= separators;
            let rank = |bits: u64| fields as u32 + (separators & !bits & bits.wrapping_sub(1)).count_ones();
            rows += spread::<2>(line_ends, &mut breaks[rows..], rank);
            fields += spread::<8>(separators, &mut starts[fields..], |bits| at + 1 + bits.trailing_zeros());
            at += 64;
        }
    }
    starts.resize(fields, 0);
    starts[0] = text.start as u32;
    breaks.truncate(rows);
    misplaced | was_inside == 0
}

/// Writes a value for each set bit, lowest first, and returns how many. It writes `N` at a time, past the end if need
/// be, because a loop of exactly the right length is mispredicted once for every 64 bytes.
#[inline(always)]
fn spread<const N: usize>(mut bits: u64, out: &mut [u32], value: impl Fn(u64) -> u32) -> usize {
    let count = bits.count_ones() as usize;
    for group in out[..64].as_chunks_mut::<N>().0 {
        for slot in group {
            *slot = value(bits);
            bits &= bits.wrapping_sub(1);
        }
        if bits == 0 {
            break;
        }
    }
    count
}

/// Each bit becomes the parity of the bits up to and including it.
#[inline(always)]
fn prefix_xor(bits: u64) -> u64 {
    [1, 2, 4, 8, 16, 32].into_iter().fold(bits, |bits, shift| bits ^ bits << shift)
}

fn make_rows(block: &mut Block) {
    let Block { bytes, starts, breaks, rows, .. } = block;
    rows.resize(breaks.len(), Row::default());
    let count = fill_rows(rows, bytes, starts, breaks);
    rows.truncate(count);
}

#[inline(never)]
fn fill_rows(rows: &mut [Row], bytes: &[u8], starts: &[u32], breaks: &[u32]) -> usize {
    let (mut first, mut start, mut breaks) = (0, starts[0], breaks.iter());
    for (line, row) in rows.iter_mut().enumerate() {
        let Some(&last) = breaks.next() else { return line };
        let mut end = starts[last as usize];
        let width = last - first;
        let row_first = std::mem::replace(&mut first, last);
        // CR and LF were each taken as a line end; together they are one.
        if bytes[end as usize - 1] == b'\r' && bytes.get(end as usize) == Some(&b'\n') {
            breaks.next();
            (end, first) = (end + 1, last + 1);
        }
        *row = Row { start: std::mem::replace(&mut start, end), end, line: line as u32, first: row_first, width };
    }
    rows.len()
}

/// Splits again the rows that hold an irregular place, and moves later rows down by the lines that those span.
fn redo_rows(block: &mut Block, mut irregular: &[u32], dialect: Dialect) -> Option<u32> {
    let (mut fields, mut more_lines) = (Fields::default(), 0);
    for index in 0..block.rows.len() {
        block.rows[index].line += more_lines;
        let row = block.rows[index];
        let places = irregular.iter().take_while(|&&place| place < row.end).count();
        if places > 0 {
            irregular = &irregular[places..];
            match split_row(block, &mut fields, row.span(), row.line, dialect) {
                Ok(redone) => block.rows[index] = redone.unwrap_or(row),
                Err(line) => {
                    block.rows.truncate(index);
                    return Some(line);
                }
            }
            more_lines += count_lines(&block.bytes[row.span()]) as u32 - 1;
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    type Rows = Vec<(u32, Range<usize>, Vec<Vec<u8>>)>;

    fn rows_of(text: &str, split: impl FnOnce(&mut Block, Range<usize>) -> Option<u32>) -> (Rows, usize, Option<u32>) {
        let mut block = Block { bytes: format!("..{text}").into(), quoted: text.contains('"'), ..Block::default() };
        let unclosed = split(&mut block, 2..text.len() + 2);
        let rows = block.rows.iter().map(|&row| (row.line, row.span(), block.fields(row).map(Vec::from).collect()));
        (rows.collect(), block.bad.len(), unclosed)
    }

    fn csv_core_rows(mut text: &[u8]) -> Vec<Vec<Vec<u8>>> {
        let (mut reader, mut rows, mut row) = (csv_core::Reader::new(), Vec::new(), Vec::new());
        let mut field = [0; 4096];
        while let (csv_core::ReadFieldResult::Field { record_end }, read, written) = reader.read_field(text, &mut field)
        {
            text = &text[read..];
            row.push(field[..written].to_vec());
            rows.extend(record_end.then(|| std::mem::take(&mut row)));
        }
        rows
    }

    const FIELD: &str = r#"([ab中]{0,9}|"([ab,\r\n]|""){0,5}"|"[ab,]{0,70}")"#;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(1000) })]

        #[test]
        fn the_scanner_agrees_with_its_twin_and_with_csv_core(
            text in prop_oneof![
                prop::string::string_regex(&format!("({FIELD}(,|,|\n|\r\n|\r)){{0,40}}\n")).unwrap(),
                "[a,\"\r\n]{0,150}\n",
                "[a,\r\n]{0,200}\n",
            ],
            multiline: bool,
        ) {
            let dialect = Dialect { delimiter: Delimiter::Byte(b','), quote: true, multiline };
            let plain = rows_of(&text, |block, text| scan_plainly(block, text, dialect));
            for level in [Level::new(), Level::baseline()] {
                prop_assert_eq!(&rows_of(&text, |block, text| scan(block, text, dialect, level)), &plain);
            }
            if let (rows, 0, None) = plain {
                let is_empty_line = |span: &Range<usize>| text[span.start - 2..].starts_with(['\r', '\n']);
                let rows: Vec<_> = rows.into_iter().filter(|row| !is_empty_line(&row.1)).map(|row| row.2).collect();
                prop_assert_eq!(rows, csv_core_rows(text.as_bytes()));
            }
        }
    }
}
