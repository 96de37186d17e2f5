//! Splits a block into rows and fields, 64 bytes at a time. Rows with escapes or line breaks go to `split` instead, as
//! do whole blocks with a quote in an irregular place, or with a delimiter that is not one byte.

use std::ops::Range;

use fearless_simd::{Level, Simd, dispatch, prelude::*, u8x64};
use partwise_base::Error;

use super::advice;
use super::dialect::{Delimiter, Dialect, ends_line};
use super::lines::{count_lines, line_len, without_line_end};
use super::split::{Fields, Flaw};
use crate::input::{Block, Row};

/// How much syntax [`index`] is compiled to know. A block pays only for what it needs.
const DELIMITERS: u8 = 0;
const QUOTES: u8 = 1;
const ESCAPES_AND_PADDING: u8 = 2;

/// Fills in the rows of `text`, which ends with a line end and is the last that the block needs.
/// A comment is still a row.
/// Returns the line of a quote that is not closed; the rows stop before it.
pub fn scan(block: &mut Block, text: Range<usize>, dialect: &Dialect, level: Level) -> Option<u32> {
    block.step = None;
    if dialect.delimiter == Delimiter::Blanks && !block.quoted && !dialect.trim && dialect.escape.is_none() {
        scan_words(block, text);
        return None;
    } else if matches!(dialect.delimiter, Delimiter::Blanks | Delimiter::Text(_)) {
        return scan_plainly(block, text, dialect);
    }
    let has_escapes = dialect.escape.is_some_and(|escape| memchr::memchr(escape, &block.bytes[text.clone()]).is_some());
    let hidden = if block.quoted || has_escapes { hide_comments(block, text.clone(), dialect) } else { Vec::new() };
    let (mut irregular, all) = (Vec::new(), text.clone());
    // The last window is filled up with a byte that is no syntax.
    block.bytes.truncate(text.end);
    block.bytes.resize(text.start + text.len().next_multiple_of(64), 0xFF);
    let line_ends = if has_escapes || block.quoted && dialect.trim {
        dispatch!(level, simd => index::<_, ESCAPES_AND_PADDING>(simd, block, all, dialect, &mut irregular))
    } else if block.quoted {
        dispatch!(level, simd => index::<_, QUOTES>(simd, block, all, dialect, &mut irregular))
    } else {
        dispatch!(level, simd => index::<_, DELIMITERS>(simd, block, all, dialect, &mut irregular))
    };
    block.bytes.truncate(text.end);
    let is_regular = line_ends.is_some();
    if line_ends.is_some_and(|line_ends| !make_even_rows(block, line_ends)) {
        make_ragged_rows(block);
    }
    let starts_row = |start: usize| block.rows.binary_search_by_key(&start, |row| row.span().start).is_ok();
    if is_regular && hidden.iter().all(|(start, _)| starts_row(*start)) {
        return if irregular.is_empty() { None } else { redo_rows(block, &irregular, dialect) };
    }
    for (start, line) in hidden {
        block.bytes[start..start + line.len()].copy_from_slice(&line);
    }
    scan_plainly(block, text, dialect)
}

/// For runs of blanks, where there is no other syntax. It copies each row once, with one blank after each word.
fn scan_words(block: &mut Block, text: Range<usize>) {
    let Block { bytes, starts, rows, .. } = block;
    starts.clear();
    rows.clear();
    // The copy is no longer than the text, but for a line end that the last row may lack.
    let copy_start = bytes.len();
    bytes.resize(copy_start + text.len() + 1, b' ');
    let (original, copy) = bytes.split_at_mut(copy_start);
    let (mut start, mut copied) = (text.start, 0);
    while start < text.end {
        let end = start + line_len(&original[start..text.end]);
        let first = starts.len();
        let words = without_line_end(&original[start..end]).split(|&byte| byte == b' ' || byte == b'\t');
        for word in words.filter(|word| !word.is_empty()) {
            starts.push((copy_start + copied) as u32);
            copy[copied..copied + word.len()].copy_from_slice(word);
            copied += word.len() + 1;
        }
        if starts.len() == first {
            starts.push((copy_start + copied) as u32);
            copied += 1;
        }
        let (line, width) = (rows.len() as u32, (starts.len() - first) as u32);
        rows.push(Row { start: start as u32, end: end as u32, line, first: first as u32, width });
        starts.push((copy_start + copied) as u32);
        start = end;
    }
    bytes.truncate(copy_start + copied);
}

/// Blanks out the quotes and escapes in lines that start like comments, and returns each such line as it was. One that
/// turns out to lie inside a quoted field must be put back.
fn hide_comments(block: &mut Block, text: Range<usize>, dialect: &Dialect) -> Vec<(usize, Vec<u8>)> {
    let (Some(marker), mut hidden) = (dialect.comment, Vec::new()) else { return Vec::new() };
    let is_syntax = |byte: u8| Some(byte) == dialect.quote || Some(byte) == dialect.escape;
    for start in memchr::memchr_iter(marker[0], &block.bytes[text.clone()]).map(|at| text.start + at) {
        let rest = &block.bytes[start..text.end];
        if (start == text.start || ends_line(block.bytes[start - 1])) && marker.starts(rest) {
            let line = &rest[..line_len(rest)];
            hidden.extend(line.iter().any(|&byte| is_syntax(byte)).then(|| (start, line.to_vec())));
        }
    }
    for (start, line) in &hidden {
        for byte in block.bytes[*start..start + line.len()].iter_mut().filter(|byte| is_syntax(**byte)) {
            *byte = b' ';
        }
    }
    hidden
}

pub fn scan_plainly(block: &mut Block, text: Range<usize>, dialect: &Dialect) -> Option<u32> {
    block.step = None;
    block.starts.clear();
    block.rows.clear();
    let may_span_lines = block.quoted || dialect.escape.is_some();
    let (mut fields, mut at, mut line) = (Fields::default(), text.start, 0);
    while at < text.end {
        match split_row(block, &mut fields, at..text.end, line, dialect) {
            Ok(row) => block.rows.extend(row),
            Err(line) => return Some(line),
        }
        line += if may_span_lines { count_lines(&block.bytes[at..at + fields.row_len]) as u32 } else { 1 };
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
    dialect: &Dialect,
) -> Result<Option<Row>, u32> {
    let start = text.start as u32;
    fields.split(&block.bytes[text], dialect);
    let mut row = Row { start, end: start + fields.row_len as u32, line, first: 0, width: 0 };
    match fields.flaw {
        Some(Flaw::Unclosed(lines)) => Err(line + lines),
        Some(Flaw::TextAfterQuote) => {
            block.reject(row, Error::failed("text follows a closing quote").advising(advice::no_quote()));
            Ok(None)
        }
        None => {
            block.replace_fields(&mut row, fields.iter());
            Ok(Some(row))
        }
    }
}

/// Fills `starts` with the place after each delimiter and line end outside quotes, and counts those line ends, with
/// CRLF as two. Notes the places of escapes and quoted line breaks in `irregular`.
/// Returns `None` if counting quotes is not enough to tell what is quoted, as with `5" pipe`.
///
/// Each `u64` has a bit for each of 64 bytes, so `<< 1` moves to the byte after. Each `was_` brings in what moved out
/// of the 64 before.
#[inline(always)]
fn index<S: Simd, const SYNTAX: u8>(
    simd: S,
    block: &mut Block,
    text: Range<usize>,
    dialect: &Dialect,
    irregular: &mut Vec<u32>,
) -> Option<usize> {
    /// The windows whose separators are found before any are listed, so that the two kinds of work overlap better.
    const STRETCH: usize = 64;
    let Block { bytes, starts, .. } = block;
    let delimiter = dialect.delimiter.bytes().first().copied().unwrap_or(b'\n');
    let (quote, escape) = (dialect.quote.unwrap_or_default(), dialect.escape.unwrap_or_default());
    let all_if = |holds: bool| if holds { u64::MAX } else { 0 };
    let (can_quote, can_escape) = (all_if(dialect.quote.is_some()), all_if(dialect.escape.is_some()));
    let (mut fields, mut rows, mut at) = (1, 0, text.start as u32);
    let (mut was_inside, mut was_separator, mut was_closing, mut misplaced) = (0u64, 1u64, 0u64, 0u64);
    let (mut was_escape, mut was_padding) = (0u64, [false; 2]);
    let mut found = [0; STRETCH];
    for stretch in bytes[text.start..].as_chunks::<64>().0.chunks(STRETCH) {
        for (window, found) in stretch.iter().zip(&mut found) {
            let window = u8x64::from_slice(simd, window);
            // If the compiler sees that two masks share this one, it gathers its bits a byte at a time under AVX2.
            let line_ends = std::hint::black_box((window.simd_eq(b'\n') | window.simd_eq(b'\r')).to_bitmask());
            let mut separators = window.simd_eq(delimiter).to_bitmask() | line_ends;
            if SYNTAX >= QUOTES {
                let (mut quotes, mut odd, mut blanks) = (window.simd_eq(quote).to_bitmask(), 0, 0);
                if SYNTAX == ESCAPES_AND_PADDING {
                    let escaped = escaped_bytes(window.simd_eq(escape).to_bitmask() & can_escape, &mut was_escape);
                    if escaped != 0 {
                        // `\N` stays as it is. The LF after an escaped CR is escaped too, which is left to `split`.
                        odd = escaped & !(window.simd_eq(b'N').to_bitmask() & !separators);
                        misplaced |= escaped & window.simd_eq(b'\r').to_bitmask();
                    }
                    if dialect.trim {
                        blanks = (window.simd_eq(b' ') | window.simd_eq(b'\t')).to_bitmask() & !separators;
                    }
                    (quotes, separators) = (quotes & can_quote & !escaped, separators & !escaped);
                }
                let inside = prefix_xor(quotes) ^ was_inside;
                let (opening, closing) = (quotes & inside, quotes & !inside);
                let after_closing = closing << 1 | was_closing;
                let (mut field_starts, mut field_ends) = (separators << 1 | was_separator, after_closing & !quotes);
                if SYNTAX == ESCAPES_AND_PADDING {
                    field_starts = past_blanks(field_starts, blanks, &mut was_padding[0]);
                    field_ends = past_blanks(field_ends, blanks, &mut was_padding[1]);
                }
                misplaced |= opening & !(field_starts | after_closing) | field_ends & !separators;
                odd |= opening & after_closing | line_ends & inside;
                while odd != 0 {
                    irregular.push(at + odd.trailing_zeros());
                    odd &= odd - 1;
                }
                (was_inside, was_separator, was_closing) =
                    ((inside as i64 >> 63) as u64, separators >> 63, closing >> 63);
                separators &= !inside;
            }
            rows += (line_ends & separators).count_ones() as usize;
            (*found, at) = (separators, at + 64);
        }
        let found = &found[..stretch.len()];
        let count: u32 = found.iter().map(|bits| bits.count_ones()).sum();
        starts.resize(starts.len().max(fields + count as usize + 64), 0);
        // A little more than these windows have on average.
        let (usual, starts) = (count as usize / found.len() + 2, &mut starts[..]);
        for (base, &separators) in (at + 1 - 64 * found.len() as u32..).step_by(64).zip(found) {
            fields += spread(separators, base, usual, &mut starts[fields..]);
        }
    }
    starts.resize(fields, 0);
    starts[0] = text.start as u32;
    (misplaced | was_inside == 0 && starts[fields - 1] as usize == text.end).then_some(rows)
}

/// The bytes that follow an escape which is not itself escaped.
#[inline(always)]
fn escaped_bytes(escapes: u64, was_escape: &mut u64) -> u64 {
    let mut escaped = std::mem::take(was_escape);
    let mut left = escapes & !escaped;
    while left != 0 {
        let escape = left & left.wrapping_neg();
        (escaped, *was_escape) = (escaped | escape << 1, escape >> 63);
        left &= !(escape | escape << 1);
    }
    escaped
}

/// Moves each of `places` that is on a blank to the byte after its run of blanks: adding it to the run carries it there.
#[inline(always)]
fn past_blanks(places: u64, blanks: u64, was_blank: &mut bool) -> u64 {
    let places = places | u64::from(*was_blank);
    let carried;
    (carried, *was_blank) = blanks.overflowing_add(places & blanks);
    (places | carried) & !blanks
}

/// Writes `base` plus the place of each set bit, lowest first, and returns how many. It writes two at a time and at
/// least `usual`, past the end if need be, because a loop of exactly the right length is mispredicted for every window.
#[inline(always)]
fn spread(mut bits: u64, base: u32, usual: usize, out: &mut [u32]) -> usize {
    let count = bits.count_ones() as usize;
    let wanted = count.max(usual);
    let mut write = |slots: &mut [u32]| {
        for slot in slots {
            *slot = base + bits.trailing_zeros();
            bits &= bits.wrapping_sub(1);
        }
    };
    let (first, rest) = out[..64].split_at_mut(16);
    // The compiler lays these out one after another, so that each way out is a branch of its own.
    for (index, pair) in first.as_chunks_mut::<2>().0.iter_mut().enumerate() {
        write(pair);
        if 2 * (index + 1) >= wanted {
            return count;
        }
    }
    for (index, four) in rest.as_chunks_mut::<4>().0.iter_mut().enumerate() {
        write(four);
        if 16 + 4 * (index + 1) >= wanted {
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

/// Makes the rows if all have as many fields and the same line end. Finding each of the `line_ends` where it would then
/// be proves that they have.
#[inline(never)]
fn make_even_rows(block: &mut Block, line_ends: usize) -> bool {
    let Block { bytes, starts, rows, .. } = block;
    let (bytes, is_crlf) = (&bytes[..], bytes.ends_with(b"\r\n"));
    let count = line_ends >> u8::from(is_crlf);
    if count == 0 || count << u8::from(is_crlf) != line_ends || !(starts.len() - 1).is_multiple_of(count) {
        return false;
    }
    let (stride, mut start) = ((starts.len() - 1) / count, starts[0]);
    let width = stride as u32 - u32::from(is_crlf);
    rows.resize(count, Row::default());
    for (line, (row, later)) in (0..).zip(rows.iter_mut().zip(starts[1..].chunks_exact(stride))) {
        let end = later[stride - 1];
        if bytes[end as usize - 1] != b'\n' || is_crlf && (end - start < 2 || bytes[end as usize - 2] != b'\r') {
            return false;
        }
        *row = Row { start: std::mem::replace(&mut start, end), end, line, first: line * stride as u32, width };
    }
    block.step = Some(stride);
    true
}

fn make_ragged_rows(block: &mut Block) {
    let Block { bytes, starts, breaks, rows, .. } = block;
    // The index in `starts` of each place that follows a line end.
    breaks.resize(starts.len(), 0);
    let (bytes, breaks, mut count) = (&bytes[..], &mut breaks[..], 0);
    for (index, &start) in (1..).zip(&starts[1..]) {
        breaks[count] = index;
        count += usize::from(ends_line(bytes[start as usize - 1]));
    }
    rows.resize(count, Row::default());
    let count = fill_rows(rows, bytes, starts, &breaks[..count]);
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
fn redo_rows(block: &mut Block, mut irregular: &[u32], dialect: &Dialect) -> Option<u32> {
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
    use crate::input::RowList;

    type Rows = Vec<(u32, Range<usize>, Vec<Vec<u8>>)>;

    const CSV: Dialect = Dialect { delimiter: Delimiter::Byte(b','), quote: Some(b'"'), ..Dialect::LINES };

    /// By the scanner at `level`, or else by its twin.
    fn rows_of(text: &str, dialect: &Dialect, level: Option<Level>) -> (Rows, usize, Option<u32>) {
        let quoted = dialect.quote.is_some_and(|quote| text.as_bytes().contains(&quote));
        let (quote, trims) = (dialect.quote.unwrap_or_default(), dialect.trim);
        let mut block = Block { bytes: format!("..{text}").into(), quoted, quote, trims, ..Block::default() };
        let unclosed = match level {
            Some(level) => scan(&mut block, 2..text.len() + 2, dialect, level),
            None => scan_plainly(&mut block, 2..text.len() + 2, dialect),
        };
        // Every third row is left out of the second list, so that its rows have gaps.
        for rows in [block.rows.clone(), block.rows.iter().copied().filter(|row| row.line % 3 != 1).collect()] {
            for slot in [0, 1, -1] {
                let mut bounds = vec![0; rows.len()];
                if block.column_bounds(RowList::in_order(&rows), slot, &mut bounds) {
                    let quick = bounds.iter().map(|&bounds| Some(bounds as u32 as usize..(bounds >> 32) as usize - 1));
                    assert!(quick.eq(rows.iter().map(|&row| block.field(row, slot))));
                }
            }
        }
        let rows = block.rows.iter().filter(|row| !dialect.is_comment(&block.bytes[row.span()]));
        let rows = rows.map(|&row| (row.line, row.span(), block.fields(row).map(Vec::from).collect()));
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

    const PADDED: &str =
        r#"( {0,2}| {60,70})(([ab ]|\\[N,"\\\nt]){0,5}|"([ab ,\n#]|""|\\["\\]){0,5}")( {0,2}| {60,70})"#;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(1000) })]

        #[test]
        fn the_scanner_agrees_with_its_twin_and_with_csv_core(
            text in prop_oneof![
                prop::string::string_regex(&format!("({FIELD}(,|,|\n|\r\n|\r)){{0,40}}\n")).unwrap(),
                "[a,\"\r\n]{0,150}\n",
                "[a,\r\n]{0,200}\n",
                "(a?,a?[,\n]?\n){1,9}|(a?,a?[,\r\n]?\r\n){1,9}",
            ],
            multiline: bool,
        ) {
            let dialect = Dialect { multiline, ..CSV };
            let plain = rows_of(&text, &dialect, None);
            for level in [Level::new(), Level::baseline()] {
                prop_assert_eq!(&rows_of(&text, &dialect, Some(level)), &plain);
            }
            if let (rows, 0, None) = plain {
                let is_empty_line = |span: &Range<usize>| text[span.start - 2..].starts_with(['\r', '\n']);
                let rows: Vec<_> = rows.into_iter().filter(|row| !is_empty_line(&row.1)).map(|row| row.2).collect();
                prop_assert_eq!(rows, csv_core_rows(text.as_bytes()));
            }
        }

        #[test]
        fn words_are_split_as_the_twin_splits_them(text in "[ab中 \t\r\n]{0,40}\n") {
            let dialect = Dialect { delimiter: Delimiter::Blanks, ..CSV };
            prop_assert_eq!(rows_of(&text, &dialect, Some(Level::new())), rows_of(&text, &dialect, None));
        }

        #[test]
        fn the_scanner_agrees_with_its_twin_under_every_option(
            text in prop_oneof![
                prop::string::string_regex(&format!("(({PADDED}(,|,|\n|\r\n))|(\n#[a\"\\\\,]{{0,4}}\n)){{0,30}}\n")).unwrap(),
                "[aN #,'\"\\\\\r\n\u{a0}]{0,12}\n",
                "[aaaaN #,,,\\\\\n]{0,200}\n",
            ],
            quote in prop::sample::select(&[Some(b'"'), Some(b'"'), Some(b'"'), Some(b'\''), None][..]),
            [multiline, trim, escapes, comments] in [prop::bool::weighted(0.8); 4],
        ) {
            let (escape, comment) = (escapes.then_some(b'\\'), "#".parse().ok().filter(|_| comments));
            let dialect = Dialect { quote, escape, multiline, trim, comment, ..CSV };
            prop_assert_eq!(rows_of(&text, &dialect, Some(Level::new())), rows_of(&text, &dialect, None));
        }
    }
}
