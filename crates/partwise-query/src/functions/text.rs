//! Functions of text. Those that only cut give a narrower cell, and copy nothing.

use std::ops::Range;

use memchr::memmem;
use partwise_base::Result;
use partwise_engine::key::first_16;

use super::Call;
use super::number::integer;
use crate::builder::{Type, Typed};
use crate::kernel::strict;
use crate::value::{Cell, Heap, OwnedValue};

const TEXT: &[Type] = &[Type::Text];
const TEXT_THEN_NUMBERS: &[Type] = &[Type::Text, Type::Number];

#[inline(always)]
pub fn slice(text: Cell, within: Range<usize>) -> Cell {
    Cell::text(text.range().start + within.start..text.range().start + within.end)
}

#[inline(always)]
fn starts_character(byte: u8) -> bool {
    byte as i8 >= -0x40
}

/// Where `count` characters from the start end; or, if it is negative, where those at the end start.
#[inline(always)]
fn offset(text: &[u8], count: i64) -> usize {
    let bytes = (count.unsigned_abs() as usize).min(text.len());
    match count {
        0.. if is_ascii(&text[..bytes]) => bytes,
        ..0 if is_ascii(&text[text.len() - bytes..]) => text.len() - bytes,
        _ => offset_plainly(text, count),
    }
}

/// Without a loop for short text.
#[inline(always)]
fn is_ascii(text: &[u8]) -> bool {
    if text.len() <= 16 { first_16(text) & (u128::MAX / 255 * 0x80) == 0 } else { text.is_ascii() }
}

fn offset_plainly(text: &[u8], count: i64) -> usize {
    let mut starts = (0..text.len()).filter(|&at| starts_character(text[at]));
    match count {
        0.. => starts.nth(count as usize).unwrap_or(text.len()),
        _ => starts.nth_back(count.unsigned_abs() as usize - 1).unwrap_or(0),
    }
}

fn cutting(call: Call, cut: impl Fn(&[u8], i64) -> Range<usize> + Send + Sync + 'static) -> Result<Typed> {
    let kernel = strict(
        #[inline(always)]
        move |[text, count], heap| match integer(count, heap) {
            Ok(count) => slice(text, cut(heap.text(text), count)),
            Err(fault) => fault,
        },
    );
    call.taking(TEXT_THEN_NUMBERS)?.giving(Type::Text, kernel)
}

pub fn left(call: Call) -> Result<Typed> {
    cutting(
        call,
        #[inline(always)]
        |text, count| 0..offset(text, count),
    )
}

pub fn right(call: Call) -> Result<Typed> {
    cutting(call, |text, count| if count == 0 { 0..0 } else { offset(text, -count)..text.len() })
}

pub fn substr(call: Call) -> Result<Typed> {
    let kernel = strict(|[text, start, length], heap| match (integer(start, heap), integer(length, heap)) {
        (Ok(_), Ok(..0)) => heap.fault("has a negative length", Cell::NULL),
        (Ok(start), Ok(length)) => {
            // As in SQL, place 0 is before the text, and counts towards the length.
            let from = offset(heap.text(text), start - i64::from(start > 0));
            slice(text, from..from + offset(&heap.text(text)[from..], (length - i64::from(start == 0)).max(0)))
        }
        (Err(fault), _) | (_, Err(fault)) => fault,
    });
    call.or_integer(2, i64::from(u32::MAX)).taking(TEXT_THEN_NUMBERS)?.giving(Type::Text, kernel)
}

#[inline]
fn characters(text: &[u8]) -> i64 {
    text.iter().filter(|&&byte| starts_character(byte)).count() as i64
}

pub fn length(call: Call) -> Result<Typed> {
    call.taking(TEXT)?.giving(Type::Number, strict(|[text], heap| Cell::integer(characters(heap.text(text)))))
}

pub fn recase(call: Call, ascii: fn(&mut [u8]), any: fn(&str) -> String) -> Result<Typed> {
    call.taking(TEXT)?.giving(
        Type::Text,
        strict(move |[text], heap| match heap.text(text).is_ascii() {
            true => heap.write_text(|bytes| {
                let start = bytes.len();
                bytes.extend_from_within(text.range());
                ascii(&mut bytes[start..]);
            }),
            false => heap.put_text(any(heap.str(text)).as_bytes()),
        }),
    )
}

pub fn trim(call: Call) -> Result<Typed> {
    fn without(text: Cell, heap: &Heap, is_outer: impl Fn(char) -> bool) -> Cell {
        let rest = heap.str(text).trim_start_matches(&is_outer);
        let start = text.range().len() - rest.len();
        slice(text, start..start + rest.trim_end_matches(is_outer).len())
    }
    let kernel = match call.args.len() {
        1 => strict(|[text], heap| without(text, heap, char::is_whitespace)),
        _ => strict(|[text, outer], heap| without(text, heap, |c| heap.str(outer).contains(c))),
    };
    call.taking(TEXT)?.giving(Type::Text, kernel)
}

pub fn concatenate(call: Call) -> Result<Typed> {
    let kernel = strict(|texts: [Cell; 2], heap| {
        heap.write_text(|bytes| texts.iter().for_each(|text| bytes.extend_from_within(text.range())))
    });
    call.taking(TEXT)?.giving(Type::Text, kernel)
}

pub fn replace(call: Call) -> Result<Typed> {
    call.taking(TEXT)?.giving(
        Type::Text,
        strict(|[text, old, new], heap| {
            let count =
                if old.range().is_empty() { 0 } else { memmem::find_iter(heap.text(text), heap.text(old)).count() };
            if count == 0 {
                return text;
            } else if !heap.has_room(count * new.range().len()) {
                return heap.too_much_text();
            }
            heap.write_text(|bytes| {
                let mut rest = text.range();
                while let Some(at) = memmem::find(&bytes[rest.clone()], &bytes[old.range()]) {
                    bytes.extend_from_within(rest.start..rest.start + at);
                    bytes.extend_from_within(new.range());
                    rest.start += at + old.range().len();
                }
                bytes.extend_from_within(rest);
            })
        }),
    )
}

pub fn split_part(call: Call) -> Result<Typed> {
    let kernel = strict(|[text, separator, place], heap| match integer(place, heap) {
        Ok(0) => heap.fault("asks for piece 0; pieces count from 1, or from -1 at the end", Cell::NULL),
        Ok(_) if separator.range().is_empty() => heap.fault("has an empty separator", Cell::NULL),
        Ok(place) => {
            let (whole, separator) = (heap.text(text), heap.text(separator));
            let ends = || memmem::find_iter(whole, separator).chain([whole.len()]);
            let index = if place > 0 { place - 1 } else { ends().count() as i64 + place };
            let mut pieces = ends().scan(0, |start, end| Some(std::mem::replace(start, end + separator.len())..end));
            slice(text, usize::try_from(index).ok().and_then(|index| pieces.nth(index)).unwrap_or_default())
        }
        Err(fault) => fault,
    });
    call.taking(&[Type::Text, Type::Text, Type::Number])?.giving(Type::Text, kernel)
}

pub fn starts_with(call: Call) -> Result<Typed> {
    call.taking(TEXT)?
        .giving(Type::Bool, strict(|[text, prefix], heap| Cell::truth(heap.text(text).starts_with(heap.text(prefix)))))
}

pub fn ends_with(call: Call) -> Result<Typed> {
    call.taking(TEXT)?
        .giving(Type::Bool, strict(|[text, suffix], heap| Cell::truth(heap.text(text).ends_with(heap.text(suffix)))))
}

pub fn contains(call: Call) -> Result<Typed> {
    let kernel = strict(|[text, wanted], heap| Cell::truth(memmem::find(heap.text(text), heap.text(wanted)).is_some()));
    call.taking(TEXT)?.giving(Type::Bool, kernel)
}

/// `lpad` or `rpad`. Text that is too long is cut at its end.
pub fn pad(mut call: Call, is_left: bool) -> Result<Typed> {
    if call.args.len() == 2 {
        call.args.push(call.builder.constant(OwnedValue::Text(b" ".into()), Type::Text, &call.span));
    }
    let kernel = strict(move |[text, width, fill], heap| {
        let width = match integer(width, heap) {
            Ok(width) => width.max(0),
            Err(fault) => return fault,
        };
        let (missing, fill_len) = (width - characters(heap.text(text)), characters(heap.text(fill)));
        if missing <= 0 {
            return slice(text, 0..offset(heap.text(text), width));
        } else if fill_len == 0 {
            return heap.fault("has nothing to fill with", Cell::NULL);
        } else if !heap.has_room(((missing / fill_len) as usize).saturating_mul(fill.range().len())) {
            return heap.too_much_text();
        }
        let last = slice(fill, 0..offset(heap.text(fill), missing % fill_len));
        let padding = std::iter::repeat_n(fill, (missing / fill_len) as usize).chain([last]);
        heap.write_text(|bytes| {
            for piece in (!is_left).then_some(text).into_iter().chain(padding).chain(is_left.then_some(text)) {
                bytes.extend_from_within(piece.range());
            }
        })
    });
    call.taking(&[Type::Text, Type::Number, Type::Text])?.giving(Type::Text, kernel)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(1000) })]

        #[test]
        fn offsets_agree_with_counting_characters(text in "[abcé桩😀]{0,6}", count in -8..8i64) {
            prop_assert_eq!(super::offset(text.as_bytes(), count), super::offset_plainly(text.as_bytes(), count));
        }
    }
}
