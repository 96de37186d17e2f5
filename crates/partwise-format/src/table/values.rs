//! Computed rows as they are staged for a format that stores typed values, so that nothing is printed and parsed again.
//!
//! A row is a record of values. A value starts with a byte that holds its tag, and how many bytes its integer takes.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StagedValue<'a> {
    Null,
    /// Text, or the spelling of a number or a time that fits no other variant.
    Spelled(&'a [u8]),
    /// Units of the last of `scale` places.
    Number {
        units: i64,
        scale: u8,
    },
    /// Microseconds since 1970.
    Time {
        micros: i64,
        has_offset: bool,
    },
    /// A value as its column stores it: 0 or 1 for a truth value, a date's days since 1970, or the bits of a float.
    Word(i64),
}

const NULL: u8 = 0;
const SPELLED: u8 = 1;
const WHOLE: u8 = 2;
const DECIMAL: u8 = 3;
const WORD: u8 = 4;
/// Each has a second tag, one higher, for a time with an offset.
const SECONDS: u8 = 6;
const MICROS: u8 = 8;

impl<'a> StagedValue<'a> {
    #[inline(always)]
    pub fn put(self, out: &mut Vec<u8>) {
        match self {
            Self::Null => out.push(NULL),
            Self::Spelled(text) => {
                put_integer(SPELLED, text.len() as i64, out);
                out.extend_from_slice(text);
            }
            Self::Number { units, scale: 0 } => put_integer(WHOLE, units, out),
            Self::Number { units, scale } => {
                put_integer(DECIMAL, units, out);
                out.push(scale);
            }
            Self::Time { micros, has_offset } if micros % 1_000_000 == 0 => {
                put_integer(SECONDS + u8::from(has_offset), micros / 1_000_000, out);
            }
            Self::Time { micros, has_offset } => put_integer(MICROS + u8::from(has_offset), micros, out),
            Self::Word(word) => put_integer(WORD, word, out),
        }
    }

    /// Takes the value at the start of `bytes`; `None` if there is no whole one.
    #[inline(always)]
    pub(crate) fn take(bytes: &mut &'a [u8]) -> Option<Self> {
        let head = *bytes.split_off_first()?;
        if head == NULL {
            return Some(Self::Null);
        }
        let (tag, len) = (head >> 3, usize::from(head & 7) + 1);
        let word = match bytes.first_chunk() {
            Some(word) => i64::from_le_bytes(*word),
            None => bytes.iter().rev().fold(0, |word, &byte| word << 8 | i64::from(byte)),
        };
        bytes.split_off(..len)?;
        let integer = word << (64 - 8 * len) >> (64 - 8 * len);
        Some(match tag {
            SPELLED => Self::Spelled(bytes.split_off(..integer as usize)?),
            WHOLE => Self::Number { units: integer, scale: 0 },
            DECIMAL => Self::Number { units: integer, scale: *bytes.split_off_first()? },
            WORD => Self::Word(integer),
            _ => {
                let micros = if tag < MICROS { integer.checked_mul(1_000_000)? } else { integer };
                Self::Time { micros, has_offset: tag & 1 == 1 }
            }
        })
    }
}

#[inline(always)]
fn put_integer(tag: u8, integer: i64, out: &mut Vec<u8>) {
    // The bytes after the first that it takes, with its sign.
    let more = (64 - (integer ^ integer >> 63).leading_zeros()) / 8;
    let mut bytes = [tag << 3 | more as u8; 9];
    bytes[1..].copy_from_slice(&integer.to_le_bytes());
    let end = out.len() + 2 + more as usize;
    out.extend_from_slice(&bytes);
    out.truncate(end);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::StagedValue::{self, Null, Number, Spelled, Time, Word};

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(1000) })]

        #[test]
        fn values_come_back(bits: i64, shift in 0..64, scale in 0..3u8, has_offset: bool, text in ".{0,140}") {
            let units = bits >> shift;
            let times = [units, units / 1_000_000 * 1_000_000].map(|micros| Time { micros, has_offset });
            let values = [Null, Spelled(text.as_bytes()), Number { units, scale }, times[0], times[1], Word(units)];
            let mut bytes = Vec::new();
            for value in values {
                value.put(&mut bytes);
            }
            let mut rest = &bytes[..];
            prop_assert_eq!(values.map(|_| StagedValue::take(&mut rest)), values.map(Some));
            prop_assert!(rest.is_empty());
        }
    }
}
