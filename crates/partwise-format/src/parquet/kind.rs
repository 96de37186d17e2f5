//! Spells the values that Parquet stores, and reads those spellings back to the same values.

use partwise_base::time::Written;

use crate::input::WordType;
use crate::table::spelling::{
    CALENDAR, DAY, SECOND, SpelledDecimal, parse, parse_clock, push, push_clock, push_date, push_decimal,
};

/// A `tick` is the nanoseconds in one stored unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LeafKind {
    Null,
    Bool,
    Whole {
        bits: u8,
        is_signed: bool,
    },
    Decimal {
        precision: i32,
        scale: usize,
    },
    Float,
    Double,
    Date,
    Clock {
        tick: i64,
    },
    Timestamp {
        tick: i64,
        is_utc: bool,
    },
    /// Its integer is nanoseconds since 1970.
    Int96,
    Text,
    Uuid,
    Binary {
        len: Option<i32>,
    },
    /// A type with no spelling, such as an interval. Its stored value is spelled, so that it can be copied.
    Opaque,
    Nested,
}

/// Days from the start of the Julian period, where INT96 counts from, to 1970.
pub const JULIAN_1970: i128 = 2_440_588;

pub const NOT_UTF8: &str = "text that is not UTF-8";

/// Stands before the stored number of a time outside the years 0 to 9999, such as DuckDB's `infinity`.
const OUT_OF_RANGE: &str = "out-of-range:";

impl LeafKind {
    /// How a job that takes typed columns gets its values, where they fit.
    pub fn word_type(self) -> WordType {
        match self {
            Self::Whole { .. } => WordType::Decimal { scale: 0 },
            Self::Decimal { scale, .. } => WordType::Decimal { scale: scale as u8 },
            Self::Double => WordType::Double,
            Self::Date => WordType::Date,
            Self::Timestamp { tick, is_utc } => WordType::Time { tick, is_utc },
            Self::Int96 => WordType::Time { tick: 1, is_utc: false },
            _ => WordType::Text,
        }
    }

    #[inline]
    pub fn push_integer(self, out: &mut Vec<u8>, value: i128) {
        match self {
            Self::Whole { bits: 64, is_signed: false } => push_decimal(out, (value as u64).into(), 0),
            Self::Whole { is_signed: false, .. } => push_decimal(out, (value as u32).into(), 0),
            Self::Decimal { scale, .. } => push_decimal(out, value, scale),
            Self::Date => self.push_time(out, value, value as i64, 0),
            Self::Clock { tick } => match (value as i64).checked_mul(tick) {
                Some(nanos) => push_clock(out, nanos, 2),
                None => push(out, format_args!("{OUT_OF_RANGE}{value}")),
            },
            Self::Timestamp { tick, .. } => {
                let (ticks, day) = (value as i64, DAY / tick);
                self.push_time(out, value, ticks.div_euclid(day), ticks.rem_euclid(day) * tick);
            }
            Self::Int96 => {
                self.push_time(out, value, value.div_euclid(DAY.into()) as i64, value.rem_euclid(DAY.into()) as i64);
            }
            _ => push_decimal(out, value, 0),
        }
    }

    fn push_time(self, out: &mut Vec<u8>, stored: i128, days: i64, nanos: i64) {
        if !CALENDAR.contains(&days) {
            return push(out, format_args!("{OUT_OF_RANGE}{stored}"));
        }
        push_date(out, days);
        if self != Self::Date {
            out.push(b'T');
            push_clock(out, nanos, 2);
        }
        if let Self::Timestamp { is_utc: true, .. } = self {
            out.push(b'Z');
        }
    }

    pub fn parse_integer(self, text: &[u8]) -> Option<i128> {
        if let Some(stored) = text.strip_prefix(OUT_OF_RANGE.as_bytes()) {
            return parse(stored);
        }
        let instant = || {
            let time = Written::parse(text).ok()?;
            let seconds = time.wall_seconds() - i64::from(time.offset.unwrap_or(0));
            Some(i128::from(seconds) * i128::from(SECOND) + i128::from(time.nanos))
        };
        let (nanos, tick) = match self {
            Self::Whole { bits: 64, is_signed: false } => return Some((parse::<u64>(text)? as i64).into()),
            Self::Whole { is_signed: false, .. } => return Some((parse::<u32>(text)? as i32).into()),
            Self::Decimal { scale, .. } => return SpelledDecimal::parse(text)?.units(scale),
            Self::Date => (instant()?, DAY.into()),
            Self::Clock { tick } => (parse_clock(text)?.into(), tick.into()),
            Self::Timestamp { tick, .. } => (instant()?, i128::from(tick)),
            Self::Int96 => return instant(),
            _ => return SpelledDecimal::parse(text)?.units(0),
        };
        (nanos % tick == 0).then_some(nanos / tick)
    }

    /// The error says what is wrong with the value.
    #[inline]
    pub fn push_bytes(self, out: &mut Vec<u8>, bytes: &[u8]) -> Result<(), &'static str> {
        match self {
            Self::Text if bytes.is_ascii() || simdutf8::basic::from_utf8(bytes).is_ok() => out.extend_from_slice(bytes),
            Self::Text => return Err(NOT_UTF8),
            Self::Decimal { scale, .. } => {
                push_decimal(out, decimal_units(bytes).ok_or("a decimal of more than 38 digits")?, scale);
            }
            Self::Uuid => {
                for (at, byte) in bytes.iter().enumerate() {
                    out.extend(matches!(at, 4 | 6 | 8 | 10).then_some(b'-'));
                    out.extend(hex(*byte));
                }
            }
            _ if bytes.is_ascii() && !bytes.contains(&b'\\') => out.extend_from_slice(bytes),
            _ => push_escaped(out, bytes),
        }
        Ok(())
    }

    /// Adds the stored bytes to `out`. `len` is their number, where the column fixes it.
    pub fn parse_bytes(self, mut text: &[u8], len: Option<usize>, out: &mut Vec<u8>) -> Option<()> {
        let start = out.len();
        match self {
            Self::Text => out.extend_from_slice(simdutf8::basic::from_utf8(text).ok()?.as_bytes()),
            Self::Decimal { .. } => {
                let units = self.parse_integer(text)?;
                let needed = 17 - (units ^ (units >> 127)).leading_zeros().div_ceil(8) as usize;
                let len = len.unwrap_or(needed).max(needed);
                out.extend(std::iter::repeat_n((units >> 127) as u8, len - needed));
                out.extend_from_slice(&units.to_be_bytes()[16 - needed..]);
            }
            Self::Uuid => {
                for pair in text.split(|&byte| byte == b'-').flat_map(|group| group.chunks(2)) {
                    out.push(parse_hex(pair)?);
                }
            }
            _ => {
                while let Some(at) = text.windows(2).position(|pair| pair == b"\\x") {
                    out.extend_from_slice(&text[..at]);
                    out.push(parse_hex(text.get(at + 2..at + 4)?)?);
                    text = &text[at + 4..];
                }
                out.extend_from_slice(text);
            }
        }
        len.is_none_or(|len| out.len() - start == len).then_some(())
    }
}

/// The integer of a decimal that is stored as bytes.
pub fn decimal_units(bytes: &[u8]) -> Option<i128> {
    if let Ok(whole) = bytes.try_into() {
        return Some(i128::from_be_bytes(whole));
    }
    let sign = if bytes.first().is_some_and(|&byte| byte >= 0x80) { -1 } else { 0 };
    bytes.iter().try_fold(sign, |units: i128, &byte| Some(units.checked_mul(256)? | i128::from(byte)))
}

/// Older writers store text as binary, so UTF-8 stays as it is. Other bytes become `\xff`, as does the backslash of
/// a `\x`, so that no two values get one spelling.
fn push_escaped(out: &mut Vec<u8>, bytes: &[u8]) {
    for chunk in bytes.utf8_chunks() {
        let valid = chunk.valid().as_bytes();
        for (at, &byte) in valid.iter().enumerate() {
            match valid[at..] {
                [b'\\', b'x', ..] => out.extend(b"\\x5c"),
                _ => out.push(byte),
            }
        }
        for &byte in chunk.invalid() {
            out.extend(b"\\x");
            out.extend(hex(byte));
        }
    }
}

fn hex(byte: u8) -> [u8; 2] {
    [byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)])
}

fn parse_hex(pair: &[u8]) -> Option<u8> {
    u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn bytes_again(kind: LeafKind, bytes: &[u8], len: Option<usize>) -> Option<Vec<u8>> {
        let (mut text, mut again) = (Vec::new(), Vec::new());
        kind.push_bytes(&mut text, bytes).ok()?;
        kind.parse_bytes(str::from_utf8(&text).ok()?.as_bytes(), len, &mut again).map(|()| again)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(2000) })]

        #[test]
        fn integers_come_back(value: i64, shift in 0..64, tick in prop::sample::select(&[1, 1000, 1_000_000])) {
            let value = i128::from(value >> shift);
            let unsigned = LeafKind::Whole { bits: 64, is_signed: false };
            for kind in [unsigned, LeafKind::Date, LeafKind::Clock { tick }, LeafKind::Timestamp { tick, is_utc: true }, LeafKind::Int96] {
                let mut text = Vec::new();
                kind.push_integer(&mut text, value);
                prop_assert_eq!(kind.parse_integer(&text), Some(value), "{:?}", kind);
            }
        }

        #[test]
        fn binary_comes_back(bytes in prop::collection::vec(prop::sample::select(b"\\x5c\",\n\0\xc3\xa9\xff"), 0..10)) {
            prop_assert_eq!(bytes_again(LeafKind::Binary { len: None }, &bytes, None), Some(bytes));
        }

        #[test]
        fn decimals_and_uuids_come_back(bytes: [u8; 16], len in 1..=16usize) {
            let decimal = LeafKind::Decimal { precision: 38, scale: 3 };
            prop_assert_eq!(bytes_again(decimal, &bytes[..len], Some(len)), Some(bytes[..len].to_vec()));
            prop_assert_eq!(bytes_again(LeafKind::Uuid, &bytes, Some(16)), Some(bytes.to_vec()));
        }
    }
}
