//! Values as keys: bytes that sort as the values do, with null first. Equal values give equal bytes.

use partwise_engine::key::{put_text, take_text};

use super::encode::take_array;
use super::{Cell, Decimal, Heap, Kind, Time};

const NULL: u8 = 0;
const FLOAT: u8 = 1;
const SIGN: u64 = 1 << 63;
/// A number starts with this byte plus the length of its whole part, or below it for a negative one.
const ZERO: u8 = 0x80;
const NO_OFFSET: i32 = i32::MIN;

/// For comparing: a time is only its instant.
#[inline(always)]
pub fn put(kind: Kind, cell: Cell, heap: &Heap, key: &mut Vec<u8>) {
    match kind {
        Kind::Text => put_text(key, heap.text(cell)),
        _ if cell == Cell::NULL => key.push(NULL),
        Kind::Number | Kind::Bool => put_number(cell, heap, key),
        Kind::Float => {
            // Adding zero makes the two zeros one.
            let bits = (heap.float(cell) + 0.0).to_bits();
            key.push(FLOAT);
            key.extend_from_slice(&(if bits & SIGN == 0 { bits | SIGN } else { !bits }).to_be_bytes());
        }
        Kind::Date => put_integer(cell.time().days().into(), key),
        Kind::Time => {
            let (seconds, nanos) = heap.time(cell).instant();
            put_integer(seconds.into(), key);
            put_integer(nanos.into(), key);
        }
    }
}

/// For [`take`]: a time also has its offset, so that it comes back with the calendar fields it had.
#[inline(always)]
pub fn put_whole(kind: Kind, cell: Cell, heap: &Heap, key: &mut Vec<u8>) {
    put(kind, cell, heap, key);
    if kind == Kind::Time && cell != Cell::NULL {
        put_integer(heap.time(cell).offset.unwrap_or(NO_OFFSET).into(), key);
    }
}

/// The value that starts `key`, which moves past it. Empty text comes back as null, and a number without trailing zeros.
#[inline(always)]
pub fn take(kind: Kind, key: &mut &[u8], heap: &mut Heap) -> Cell {
    if let [NULL, rest @ ..] = key {
        *key = rest;
        return Cell::NULL;
    }
    match kind {
        Kind::Text => heap.write_text(|text| take_text(key, text)),
        Kind::Number | Kind::Bool => take_number(key, heap),
        Kind::Float => {
            let [_, bits @ ..] = take_array::<9>(key);
            let bits = u64::from_be_bytes(bits);
            heap.put_float(f64::from_bits(if bits & SIGN == 0 { !bits } else { bits ^ SIGN }))
        }
        Kind::Date => Cell::short_time(take_integer(key) as i64 * 86_400, 0, None),
        Kind::Time => {
            let [seconds, nanos, offset] = [(); 3].map(|()| take_integer(key) as i64);
            let offset = Some(offset as i32).filter(|&offset| offset != NO_OFFSET);
            heap.put_time(Time { wall: seconds + i64::from(offset.unwrap_or(0)), nanos: nanos as u32, offset })
        }
    }
}

/// A whole key as it prints, for a message.
pub fn describe(kinds: impl Iterator<Item = Kind>, mut key: &[u8]) -> String {
    let (mut heap, mut text) = (Heap::default(), Vec::new());
    for (at, kind) in kinds.enumerate() {
        let cell = take(kind, &mut key, &mut heap);
        text.extend_from_slice(if at == 0 { b"" } else { b", " });
        text.extend_from_slice(if cell == Cell::NULL { b"(null)" } else { b"" });
        heap.print(kind, cell, &mut text);
    }
    String::from_utf8_lossy(&text).into()
}

/// The floor, then the fraction two digits to a byte, each plus 1, then 0.
#[inline]
fn put_number(cell: Cell, heap: &Heap, key: &mut Vec<u8>) {
    if let Some(integer) = cell.as_integer() {
        put_integer(integer.into(), key);
        return key.push(0);
    }
    let (whole, mut fraction, scale) = match super::cell::POWERS_OF_TEN.get(usize::from(cell.scale())) {
        Some(&power) if cell.is_short() => {
            (cell.mantissa().div_euclid(power).into(), cell.mantissa().rem_euclid(power) as u128, cell.scale())
        }
        _ => {
            let number = heap.number(cell);
            (number.split().0, number.split().1, number.scale)
        }
    };
    put_integer(whole, key);
    fraction *= if scale % 2 == 1 { 10 } else { 1 };
    let start = key.len();
    for _ in 0..scale.div_ceil(2) {
        let digits;
        (fraction, digits) = match u64::try_from(fraction) {
            Ok(small) => ((small / 100).into(), (small % 100) as u8),
            Err(_) => (fraction / 100, (fraction % 100) as u8),
        };
        if digits != 0 || key.len() > start {
            key.push(digits + 1);
        }
    }
    key[start..].reverse();
    key.push(0);
}

fn take_number(key: &mut &[u8], heap: &mut Heap) -> Cell {
    let mut number = Decimal::new(take_integer(key), 0);
    while let Some(digits @ 1..) = key.split_off_first().copied() {
        number = Decimal { mantissa: number.mantissa * 100 + i128::from(digits - 1), scale: number.scale + 2 };
    }
    heap.put_unchecked(number.trimmed())
}

#[inline(always)]
fn put_integer(integer: i128, key: &mut Vec<u8>) {
    let len = 16 - (integer ^ integer >> 127).leading_zeros() as u8 / 8;
    key.push(if integer < 0 { ZERO - 1 - len } else { ZERO + len });
    // One fixed-size copy, where a copy of the exact length would be a call.
    let end = key.len() + usize::from(len);
    key.extend_from_slice(&integer.wrapping_shl(128 - 8 * u32::from(len)).to_be_bytes());
    key.truncate(end);
}

fn take_integer(key: &mut &[u8]) -> i128 {
    let lead = key.split_off_first().copied().unwrap_or(ZERO);
    let (sign, len) = if lead < ZERO { (-1, ZERO - 1 - lead) } else { (0, lead - ZERO) };
    let bytes = key.split_off(..usize::from(len)).unwrap_or_default();
    bytes.iter().fold(sign, |integer, &byte| integer << 8 | i128::from(byte))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn number() -> impl Strategy<Value = Decimal> {
        (any::<i128>(), prop_oneof![2..128u32, 120..128u32], 0..4u32, prop_oneof![0..4u8, 0..=38u8]).prop_filter_map(
            "too long",
            |(bits, shift, zeros, scale)| {
                Decimal::new((bits >> shift).checked_mul(10i128.pow(zeros))?, scale).checked()
            },
        )
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(5000) })]

        #[test]
        fn numbers_keep_their_order_and_come_back(a in number(), b in number()) {
            let mut heap = Heap::default();
            let [first, second] = [a, b].map(|number| {
                let (cell, mut key) = (heap.put_number(Some(number)), Vec::new());
                put(Kind::Number, cell, &heap, &mut key);
                key
            });
            prop_assert_eq!(first.cmp(&second), a.compare(b));
            let both = [&first[..], &second].concat();
            let mut rest = &both[..];
            let back = take(Kind::Number, &mut rest, &mut heap);
            let back = heap.number(back);
            prop_assert_eq!((back.mantissa, back.scale, rest), (a.trimmed().mantissa, a.trimmed().scale, &second[..]));
        }
    }
}
