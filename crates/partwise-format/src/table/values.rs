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
    pub fn put(self, out: &mut Vec<u8>) {
        let (head, len) = self.head();
        out.extend_from_slice(&head.to_le_bytes()[..len]);
        if let Self::Spelled(text) = self {
            out.extend_from_slice(text);
        }
    }

    /// All its bytes but those of a text, as a little-endian number, and how many they are.
    #[inline(always)]
    pub fn head(self) -> (u128, usize) {
        match self {
            Self::Null => (NULL.into(), 1),
            Self::Spelled(text) => tagged(SPELLED, text.len() as i64),
            Self::Number { units, scale: 0 } => tagged(WHOLE, units),
            Self::Number { units, scale } => {
                let (head, len) = tagged(DECIMAL, units);
                (head & ((1 << (8 * len)) - 1) | u128::from(scale) << (8 * len), len + 1)
            }
            Self::Time { micros, has_offset } if micros % 1_000_000 == 0 => {
                tagged(SECONDS + u8::from(has_offset), micros / 1_000_000)
            }
            Self::Time { micros, has_offset } => tagged(MICROS + u8::from(has_offset), micros),
            Self::Word(word) => tagged(WORD, word),
        }
    }

    /// The word and the length of the value that starts `bytes`, unless it is spelled or has places. Null's word is 0.
    #[inline(always)]
    pub(crate) fn peek_word(bytes: &[u8; 9]) -> Option<(i64, usize)> {
        let (tag, integer, len) = peek(bytes);
        let factor = if tag & !1 == SECONDS { 1_000_000 } else { 1 };
        (tag != SPELLED && tag != DECIMAL).then(|| (integer.wrapping_mul(factor), len))
    }

    /// Where the text of the value that starts `bytes` lies, if that is spelled or null.
    #[inline(always)]
    pub(crate) fn peek_text(bytes: &[u8; 9]) -> Option<std::ops::Range<usize>> {
        let (tag, integer, len) = peek(bytes);
        (tag <= SPELLED).then(|| len..len + integer as u32 as usize)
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

/// Which tags a column has, and its largest whole number, found without a branch.
#[derive(Default)]
pub(crate) struct StagedSurvey {
    tags: u32,
    largest: u64,
}

impl StagedSurvey {
    /// Returns the length of the value that starts `bytes`.
    #[inline(always)]
    pub fn pass(&mut self, bytes: &[u8; 9]) -> u32 {
        let (tag, integer, len) = peek(bytes);
        self.tags |= 1 << tag;
        self.largest = self.largest.max(if tag == WHOLE { integer.unsigned_abs() } else { 0 });
        (len as u32).wrapping_add(if tag == SPELLED { integer as u32 } else { (tag == DECIMAL).into() })
    }

    /// Values that need of a type what all those passed do, unless some have places, or a spelling that matters.
    pub fn stand_ins(&self, does_spelling_matter: bool) -> Option<[StagedValue<'static>; 2]> {
        let has = |tag: u8| self.tags >> tag & 1 == 1;
        let time = StagedValue::Time { micros: 0, has_offset: has(SECONDS + 1) || has(MICROS + 1) };
        let number = StagedValue::Number { units: self.largest as i64, scale: 0 };
        (!(has(DECIMAL) || has(SPELLED) && does_spelling_matter)).then_some([time, number])
    }
}

/// A value's tag, its integer, and the bytes that those two take.
#[inline(always)]
fn peek(&[head, ref word @ ..]: &[u8; 9]) -> (u8, i64, usize) {
    let (has_integer, unused) = (head != NULL, 56 - 8 * (head & 7));
    let integer = i64::from_le_bytes(*word) << unused >> unused;
    (head >> 3, integer & -i64::from(has_integer), 1 + usize::from(has_integer) + usize::from(head & 7))
}

#[inline(always)]
fn tagged(tag: u8, integer: i64) -> (u128, usize) {
    // The bytes after the first that it takes, with its sign.
    let more = ((integer ^ integer >> 63) as u64 * 2 + 1).ilog2() / 8;
    (u128::from(integer as u64) << 8 | u128::from(tag << 3 | more as u8), 2 + more as usize)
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
