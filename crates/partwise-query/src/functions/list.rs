//! Lists, which `--each` turns into rows. A list is never held whole: it gives a batch of elements at a time.

use std::sync::Arc;

use fearless_simd::{Level, Simd, dispatch, prelude::*, u8x64};
use memchr::memmem;
use partwise_base::Result;
use partwise_engine::BATCH;

use super::time::{Unit, next, truncate};
use super::{Call, number, pattern};
use crate::builder::{Type, Typed};
use crate::value::{Cell, Heap, Time};

pub struct List {
    /// What [`Self::expand`] needs from a row.
    pub args: Vec<Typed>,
    /// The element, whose name is empty, then what else is known of it.
    pub columns: Vec<(&'static str, Type)>,
    pub expand: Expand,
}

/// Adds to the columns until they hold about a batch or the list ends, and returns whether it has ended. The error is a fault.
pub type Expand = Arc<dyn Fn(&[Cell], &mut ListProgress, &mut Heap, &mut [Vec<Cell>]) -> Expanded + Send + Sync>;
type Expanded = std::result::Result<bool, Cell>;

/// How far one row's list has got.
#[derive(Default)]
pub struct ListProgress {
    /// In bytes or in elements, as the list likes.
    done: usize,
    period: Option<Time>,
    /// Set by a list that knows its length at once, so that a runaway is refused before it runs.
    pub least_len: u64,
}

pub fn misplaced(call: Call) -> Result<Typed> {
    let typed = call.span.text();
    Err(call.span.mistake(format_args!("a list is not a value\n--each \"{typed} as x\" gives a row for each element")))
}

/// A list of pieces of its first argument, which gives none if any argument is null.
fn pieces(
    args: Vec<Typed>,
    cut: impl Fn(&[Cell], &mut usize, &mut Heap, &mut Vec<Cell>) -> Expanded + Send + Sync + 'static,
) -> Result<List> {
    let expand: Expand =
        Arc::new(
            move |args, progress, heap, out| {
                if args.contains(&Cell::NULL) { Ok(true) } else { cut(args, &mut progress.done, heap, &mut out[0]) }
            },
        );
    Ok(List { args, columns: vec![("", Type::Field)], expand })
}

/// The piece of `whole` between two places in it; null if it is empty.
#[inline(always)]
fn piece(whole: Cell, from: usize, to: usize) -> Cell {
    let start = whole.range().start;
    Cell::text(start + from..start + to).only_if(from < to)
}

pub fn elements(call: Call) -> Result<List> {
    pieces(call.taking(&[Type::Text])?.args, |args, done, heap, out| super::json::elements(args[0], done, heap, out))
}

pub fn words(call: Call) -> Result<List> {
    let level = Level::new();
    pieces(call.taking(&[Type::Text])?.args, move |args, done, heap, out| {
        Ok(dispatch!(level, simd => cut_words(simd, args[0], done, &heap.bytes, out)))
    })
}

/// The delimiters of Java's `StringTokenizer`.
#[inline(always)]
fn is_blank(byte: u8) -> bool {
    (byte == b' ') | (byte == b'\t') | (byte == b'\n') | (byte == b'\r') | (byte == 0x0C)
}

/// Finds the blanks of 64 bytes at a time, since a branch for each byte is mispredicted at every word.
#[inline(always)]
fn cut_words<S: Simd>(simd: S, whole: Cell, done: &mut usize, heap: &[u8], out: &mut Vec<Cell>) -> bool {
    /// So many are written whether or not they are there, since a loop of exactly the right length is mispredicted too.
    const USUAL: usize = 10;
    let (mut at, end) = (whole.range().start + *done, whole.range().end);
    while at < end {
        if out.len() > BATCH - 64 / 2 {
            *done = at - whole.range().start;
            return false;
        }
        // Past the end all is blank, which closes the last word.
        let blanks = blanks_at(simd, &heap[at..]) | u64::MAX.checked_shl((end - at).min(64) as u32).unwrap_or(0);
        if blanks == 0 {
            let len = heap[at..end].iter().position(|&byte| is_blank(byte)).unwrap_or(end - at);
            out.push(Cell::text(at..at + len));
            at += len;
            continue;
        }
        let after_blanks = blanks << 1 | 1;
        let (mut starts, mut ends) = (!blanks & after_blanks, blanks & !after_blanks);
        let len = out.len() + ends.count_ones() as usize;
        while out.len() < len {
            out.extend((0..USUAL).map(|_| {
                let word = at + starts.trailing_zeros() as usize..at + ends.trailing_zeros() as usize;
                (starts, ends) = (starts & starts.wrapping_sub(1), ends & ends.wrapping_sub(1));
                // Left to see them side by side, the compiler makes slow vector code of these.
                std::hint::black_box(Cell::text(word))
            }));
        }
        out.truncate(len);
        // A word that runs out of these bytes starts the next ones.
        at += 64 - blanks.leading_zeros() as usize;
    }
    true
}

/// A bit for each blank among the first 64 bytes.
#[inline(always)]
fn blanks_at<S: Simd>(simd: S, bytes: &[u8]) -> u64 {
    let Some(window) = bytes.first_chunk::<64>() else {
        return bytes.iter().rev().fold(0, |bits, &byte| bits << 1 | u64::from(is_blank(byte)));
    };
    let window = u8x64::from_slice(simd, window);
    let controls = (window - b'\t').simd_le(b'\r' - b'\t') & !window.simd_eq(0x0B);
    (window.simd_eq(b' ') | controls).to_bitmask()
}

pub fn split(call: Call) -> Result<List> {
    if call.builder.as_constant_text(&call.args[1]) == Some("") {
        return Err(call.args[1].span.mistake("the separator is empty; chars(x) gives each character"));
    }
    pieces(call.taking(&[Type::Text])?.args, |args, done, heap, out| {
        let (whole, separator) = (heap.text(args[0]), heap.text(args[1]));
        if separator.is_empty() {
            return Err(heap.fault("has an empty separator", Cell::NULL));
        }
        while out.len() < BATCH {
            let found = match separator {
                &[byte] => memchr::memchr(byte, &whole[*done..]),
                _ => memmem::find(&whole[*done..], separator),
            };
            let Some(len) = found else {
                out.push(piece(args[0], *done, whole.len()));
                return Ok(true);
            };
            out.push(piece(args[0], *done, *done + len));
            *done += len + separator.len();
        }
        Ok(false)
    })
}

pub fn chars(call: Call) -> Result<List> {
    pieces(call.taking(&[Type::Text])?.args, |args, done, heap, out| {
        let whole = heap.text(args[0]);
        while *done < whole.len() && out.len() < BATCH {
            let len = (whole[*done].leading_ones() as usize).max(1);
            out.push(piece(args[0], *done, *done + len));
            *done += len;
        }
        Ok(*done >= whole.len())
    })
}

pub fn regexp_extract_all(call: Call) -> Result<List> {
    let mut call = call.or_integer(2, 0).taking(&[Type::Text, Type::Text, Type::Number])?;
    let (regex, group) = pattern::with_group(&call)?;
    call.args.truncate(1);
    pieces(call.args, move |args, done, heap, out| {
        let (whole, mut groups) = (heap.text(args[0]), None);
        while out.len() < BATCH {
            let (found, wanted) = if *done > whole.len() {
                return Ok(true);
            } else if group == 0 {
                let found = regex.find_at(whole, *done);
                (found, found.map(|found| (found.start(), found.end())))
            } else {
                let groups = groups.get_or_insert_with(|| regex.capture_locations());
                (regex.captures_read_at(groups, whole, *done), groups.get(group))
            };
            let Some(found) = found else { return Ok(true) };
            let wanted = wanted.filter(|&(from, to)| str::from_utf8(&whole[from..to]).is_ok());
            out.push(wanted.map_or(Cell::NULL, |(from, to)| piece(args[0], from, to)));
            // After an empty match, the search goes on from the next character.
            let character = whole.get(found.end()).map_or(1, |byte| (byte.leading_ones() as usize).max(1));
            *done = found.end() + if found.is_empty() { character } else { 0 };
        }
        Ok(false)
    })
}

pub fn list(call: Call) -> Result<List> {
    let common = call.builder.common_type(&call.args)?;
    let expand: Expand = Arc::new(|args, _, _, out| {
        out[0].extend_from_slice(args);
        Ok(true)
    });
    Ok(List { args: call.taking(&[common])?.args, columns: vec![("", common)], expand })
}

pub fn series(call: Call) -> Result<List> {
    let expand: Expand = Arc::new(|args, progress, heap, out| {
        if args.contains(&Cell::NULL) {
            return Ok(true);
        }
        let (from, to) = (number::integer(args[0], heap)?, number::integer(args[1], heap)?);
        let len = (to - from + 1).max(0) as usize;
        let end = len.min(progress.done + BATCH.saturating_sub(out[0].len()));
        out[0].extend((progress.done..end).map(|place| Cell::integer(from + place as i64)));
        (progress.done, progress.least_len) = (end, len as u64);
        Ok(end == len)
    });
    Ok(List { args: call.taking(&[Type::Number])?.args, columns: vec![("", Type::Number)], expand })
}

pub fn periods(call: Call) -> Result<List> {
    let Some(unit) = Unit::named(&call.constant_text(2)?) else {
        return Err(call.args[2].span.mistake("the units are 'minute', 'hour', 'day', 'week', 'month' and 'year'"));
    };
    let style = call.builder.times.clone();
    let expand: Expand = Arc::new(move |args, progress, heap, out| {
        if args.contains(&Cell::NULL) {
            return Ok(true);
        }
        let (from, to) = (heap.time(args[0]), heap.time(args[1]));
        if to.instant() < from.instant() {
            return Err(heap.fault("has a span that ends before it starts", Cell::NULL));
        }
        while out[0].len() < BATCH {
            let start = match progress.period {
                Some(start) => start,
                None => truncate(unit, from, &style).map_err(|problem| heap.fault(problem, Cell::NULL))?,
            };
            // Past the calendar's last period there is no next one, and the span ends in this.
            let end = next(unit, start, &style).ok().filter(|end| end.instant() < to.instant());
            let period = heap.put_time(start);
            out[0].push(period);
            out[1].push(if progress.period.is_some() { period } else { args[0] });
            out[2].push(end.map_or(args[1], |end| heap.put_time(end)));
            progress.period = end;
            if end.is_none() {
                return Ok(true);
            }
        }
        Ok(false)
    });
    let args = call.builder.convert_all(&call.args[..2], Type::Time)?;
    Ok(List { args, columns: vec![("", Type::Time), ("start", Type::Time), ("end", Type::Time)], expand })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn words_are_those_of_a_plain_split(
            text in "([ab é\t\x0B\x0C]{0,700}(x{60,140})?){0,6}",
            after in "[a ]{0,70}",
            taken in 0..BATCH,
        ) {
            let (heap, whole) = (format!("lead{text}{after}").into_bytes(), Cell::text(4..4 + text.len()));
            let (mut done, mut words, mut out) = (0, Vec::new(), vec![Cell::NULL; taken]);
            loop {
                let has_ended = dispatch!(Level::new(), simd => cut_words(simd, whole, &mut done, &heap, &mut out));
                words.extend(out.drain(..).filter(|word| word.is_value()).map(|word| &heap[word.range()]));
                if has_ended {
                    break;
                }
            }
            let plain = text.as_bytes().split(|&byte| is_blank(byte)).filter(|word| !word.is_empty());
            prop_assert_eq!(words, plain.collect::<Vec<_>>());
        }
    }
}
