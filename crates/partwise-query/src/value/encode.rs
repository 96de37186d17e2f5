//! Any value or null as bytes that come back exactly: a number keeps its scale, a time its offset, and empty text is
//! not null. The bytes do not depend on the machine. Unlike those of `key`, they do not sort.
//!
//! | Value | Bytes |
//! |---|---|
//! | null | 0 |
//! | text | its length plus 1 as a varint, then its bytes |
//! | short number, truth value | its scale and `01`, then its mantissa as a zigzag varint |
//! | other number | its scale and `11`, then its mantissa (32) |
//! | short time, date | its cell (8), whose first byte ends in `01` |
//! | other time | `11`, seconds (8), nanoseconds (4), offset (4) |
//! | float | `11`, its bits (8) |
//!
//! Numbers of fixed width are little-endian.

use ethnum::I256;
pub use partwise_base::varint::{put_varint, take_varint};
use partwise_engine::key::append;

use super::{Cell, Decimal, Heap, Kind, OwnedValue, Time};

const WIDE: u8 = 0b11;
const NO_OFFSET: i32 = i32::MIN;

/// `cell` is no fault.
#[inline(always)]
pub fn put(kind: Kind, cell: Cell, heap: &Heap, out: &mut Vec<u8>) {
    match kind {
        _ if !cell.is_value() => out.push(0),
        Kind::Text => put_text(cell, &heap.bytes, out),
        _ if !cell.is_short() => put_value(kind, &heap.value(kind, cell), out),
        Kind::Time | Kind::Date => out.extend_from_slice(&cell.0.to_le_bytes()),
        _ => {
            let (bytes, len) = short_number(cell);
            let end = out.len() + len;
            out.extend_from_slice(&bytes);
            out.truncate(end);
        }
    }
}

/// The most bytes that a short number takes.
pub const SHORT_NUMBER_BYTES: usize = 9;
/// The bits that say that a varint goes on.
const GOES_ON: u64 = 0x8080_8080_8080_8080;

/// A short number's bytes, and how many of them count. It has no loop, since lengths are too random to predict.
#[inline(always)]
pub fn short_number(cell: Cell) -> ([u8; SHORT_NUMBER_BYTES], usize) {
    let zigzag = (cell.mantissa() << 1 ^ cell.mantissa() >> 63) as u64;
    let halves = zigzag & 0x0FFF_FFFF | (zigzag >> 28) << 32;
    let quarters = halves & 0x0000_3FFF_0000_3FFF | (halves & 0x0FFF_C000_0FFF_C000) << 2;
    let sevens = quarters & 0x007F_007F_007F_007F | (quarters & 0x3F80_3F80_3F80_3F80) << 1;
    let last = (sevens | 1).ilog2() / 8;
    let mut bytes = [cell.0 as u8; SHORT_NUMBER_BYTES];
    bytes[1..].copy_from_slice(&(sevens | GOES_ON & ((1 << (8 * last)) - 1)).to_le_bytes());
    (bytes, last as usize + 2)
}

/// The short number that starts `bytes`, which moves past it.
#[inline(always)]
pub fn take_short_number(bytes: &mut &[u8]) -> Cell {
    let (first, zigzag);
    if let Some(&[lead, ref varint @ ..]) = bytes.first_chunk::<SHORT_NUMBER_BYTES>() {
        let word = u64::from_le_bytes(*varint);
        let ends = !word & GOES_ON | 1 << 63;
        let sevens = word & (ends ^ (ends - 1));
        let quarters = sevens & 0x007F_007F_007F_007F | sevens >> 1 & 0x3F80_3F80_3F80_3F80;
        let halves = quarters & 0x0000_3FFF_0000_3FFF | quarters >> 2 & 0x0FFF_C000_0FFF_C000;
        (first, zigzag) = (lead, halves & 0x0FFF_FFFF | (halves >> 32) << 28);
        *bytes = &bytes[2 + ends.trailing_zeros() as usize / 8..];
    } else {
        [first] = take_array(bytes);
        zigzag = take_varint(bytes);
    }
    Cell::short((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64), first >> 2)
}

/// `cell` is null, or text in `bytes`.
#[inline(always)]
pub fn put_text(cell: Cell, bytes: &[u8], out: &mut Vec<u8>) {
    put_varint(cell.range().len() as u64 + u64::from(cell.is_value()), out);
    append(out, &bytes[cell.range()]);
}

/// As [`put`], for a value that is in no heap.
pub fn put_value(kind: Kind, value: &OwnedValue, out: &mut Vec<u8>) {
    match value {
        OwnedValue::Short(cell) => put(kind, *cell, &Heap::default(), out),
        OwnedValue::Text(text) => put_text(Cell::text(0..text.len()), text, out),
        OwnedValue::Number(number) => put_wide_number(*number, out),
        OwnedValue::Float(float) => {
            out.push(WIDE);
            out.extend_from_slice(&float.to_le_bytes());
        }
        OwnedValue::Time(Time { wall, nanos, offset }) => {
            out.push(WIDE);
            out.extend_from_slice(&wall.to_le_bytes());
            out.extend_from_slice(&nanos.to_le_bytes());
            out.extend_from_slice(&offset.unwrap_or(NO_OFFSET).to_le_bytes());
        }
    }
}

pub fn put_wide_number(Decimal { mantissa, scale }: Decimal, out: &mut Vec<u8>) {
    out.push(scale << 2 | WIDE);
    out.extend_from_slice(&mantissa.to_le_bytes());
}

/// The value that starts `bytes`, which moves past it.
#[inline(always)]
pub fn take(kind: Kind, bytes: &mut &[u8], heap: &mut Heap) -> Cell {
    let first = bytes.first().copied().unwrap_or(0);
    match kind {
        _ if first == 0 => {
            take_array::<1>(bytes);
            Cell::NULL
        }
        Kind::Text => {
            let len = (take_varint(bytes) as usize).wrapping_sub(1);
            let text = bytes.split_off(..len).unwrap_or_default();
            heap.write_text(|out| append(out, text))
        }
        _ if first & WIDE == WIDE => take_wide(kind, bytes, heap),
        Kind::Time | Kind::Date => Cell(u64::from_le_bytes(take_array(bytes))),
        _ => take_short_number(bytes),
    }
}

/// Adds to `out` the value at each of `offsets` in `bytes`, and moves the offsets past them. One that lies outside
/// `bytes` gives null. Short text is copied 16 bytes at a time, each to a place of its own, so no copy waits for another.
#[inline(never)]
pub fn take_column(kind: Kind, bytes: &[u8], offsets: &mut [u32], heap: &mut Heap, out: &mut Vec<Cell>) {
    let (first, start) = (out.len(), heap.bytes.len());
    out.resize(first + offsets.len(), Cell::NULL);
    let (out, mut done) = (&mut out[first..], 0);
    if kind == Kind::Text {
        heap.bytes.resize(start + 16 * offsets.len(), 0);
        let places = heap.bytes[start..].as_chunks_mut::<16>().0;
        for (at, ((offset, cell), place)) in offsets.iter_mut().zip(&mut *out).zip(places).enumerate() {
            if let Some([size @ 1..=17, text @ ..]) = bytes.get(*offset as usize..).and_then(<[u8]>::first_chunk::<17>)
            {
                *place = *text;
                *cell = Cell::text(start + 16 * at..start + 16 * at + usize::from(size - 1));
                *offset += u32::from(*size);
                done += 1;
            }
        }
    }
    if done == out.len() {
        return;
    }
    for (offset, cell) in offsets.iter_mut().zip(out) {
        if *cell == Cell::NULL
            && let Some(mut rest) = bytes.get(*offset as usize..)
        {
            *cell = take(kind, &mut rest, heap);
            *offset = (bytes.len() - rest.len()) as u32;
        }
    }
}

fn take_wide(kind: Kind, bytes: &mut &[u8], heap: &mut Heap) -> Cell {
    let [first] = take_array(bytes);
    match kind {
        Kind::Float => heap.put_float(f64::from_le_bytes(take_array(bytes))),
        Kind::Time | Kind::Date => {
            let (wall, nanos) = (i64::from_le_bytes(take_array(bytes)), u32::from_le_bytes(take_array(bytes)));
            let offset = i32::from_le_bytes(take_array(bytes));
            heap.put_time(Time { wall, nanos, offset: (offset != NO_OFFSET).then_some(offset) })
        }
        _ => heap.put_unchecked(Decimal { mantissa: I256::from_le_bytes(take_array(bytes)), scale: first >> 2 }),
    }
}

/// Zeros, if `bytes` has too few.
#[inline(always)]
pub fn take_array<const N: usize>(bytes: &mut &[u8]) -> [u8; N] {
    let (taken, rest) = bytes.split_first_chunk().unwrap_or((&[0; N], &[]));
    *bytes = rest;
    *taken
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(1000) })]

        #[test]
        fn a_short_number_is_its_scale_and_a_varint(bits: i64, shift in 8..64u32, scale in 0..39u8, after in 0..9usize) {
            let cell = Cell::short(bits >> shift, scale);
            let mut plain = vec![cell.0 as u8];
            put_varint((cell.mantissa() << 1 ^ cell.mantissa() >> 63) as u64, &mut plain);
            let (bytes, len) = short_number(cell);
            prop_assert_eq!(&bytes[..len], &plain[..]);
            plain.resize(len + after, 0xFF);
            let mut rest = &plain[..];
            prop_assert_eq!((take_short_number(&mut rest), rest.len()), (cell, after));
        }

        #[test]
        fn every_value_comes_back(
            text in "[a\0桩]{0,70}",
            (bits, shift, scale) in (any::<i128>(), 2..128u32, 0..=38u8),
            float in prop::num::f64::NORMAL | prop::num::f64::ZERO,
            (wall, nanos, offset) in (-9_000_000_000..9_000_000_000i64, prop_oneof![Just(0), 0..999_999_999u32], prop::option::of(-90..90i32)),
        ) {
            let mut heap = Heap::default();
            let values = [
                (Kind::Text, heap.put_text(text.as_bytes())),
                (Kind::Text, Cell::NULL),
                (Kind::Number, heap.put_unchecked(Decimal::new(bits >> shift, scale))),
                (Kind::Float, heap.put_float(float)),
                (Kind::Time, heap.put_time(Time { wall, nanos, offset: offset.map(|halves| halves * 30) })),
                (Kind::Time, Cell::NULL),
                (Kind::Bool, Cell::truth(bits < 0)),
            ];
            let mut bytes = Vec::new();
            for (kind, cell) in values {
                put(kind, cell, &heap, &mut bytes);
            }
            let mut rest = &bytes[..];
            for (kind, cell) in values {
                let back = take(kind, &mut rest, &mut heap);
                prop_assert_eq!(format!("{:?}", heap.value(kind, back)), format!("{:?}", heap.value(kind, cell)));
            }
            prop_assert!(rest.is_empty());
        }
    }

    #[test]
    fn a_column_is_taken_as_its_values_are() {
        let texts: Vec<_> =
            (0..200).map(|len| (len % 7 > 0).then(|| "é".repeat(len % 11) + &"x".repeat(len / 3))).collect();
        let (mut heap, mut bytes, mut offsets) = (Heap::default(), Vec::new(), Vec::new());
        for text in &texts {
            offsets.push(bytes.len() as u32);
            let cell = text.as_ref().map_or(Cell::NULL, |text| heap.put_text(text.as_bytes()));
            put(Kind::Text, cell, &heap, &mut bytes);
        }
        let (ends, mut cells) = ([&offsets[1..], &[bytes.len() as u32]].concat(), Vec::new());
        take_column(Kind::Text, &bytes, &mut offsets, &mut heap, &mut cells);
        let taken: Vec<_> = cells.iter().map(|&cell| cell.is_value().then(|| heap.str(cell).to_owned())).collect();
        assert_eq!((taken, offsets), (texts, ends));
    }
}
