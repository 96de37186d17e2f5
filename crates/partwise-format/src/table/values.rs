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

    /// The head of a time that has no offset and no fraction.
    #[inline(always)]
    pub fn head_of_seconds(seconds: i64) -> (u128, usize) {
        tagged(SECONDS, seconds)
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
        let padded = || std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0));
        let (tag, integer, len) = peek(&bytes.first_chunk().copied().unwrap_or_else(padded));
        bytes.split_off(..len)?;
        Some(match tag {
            NULL => Self::Null,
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

/// The first bytes of some values, side by side, so that a loop over them can use vectors.
pub(crate) struct StagedHeads {
    firsts: [u64; Self::MOST],
    words: [i64; Self::MOST],
}

impl StagedHeads {
    pub const MOST: usize = 128;
    pub const EMPTY: Self = Self { firsts: [0; Self::MOST], words: [0; Self::MOST] };

    /// Takes those of the values at `offsets`; `None` if one lies outside `bytes`.
    #[inline(always)]
    pub fn gather(&mut self, bytes: &[u8], offsets: &[u32]) -> Option<()> {
        for ((&offset, first), word) in offsets.iter().zip(&mut self.firsts).zip(&mut self.words) {
            let &[head, ref rest @ ..] = bytes.get(offset as usize..offset as usize + 9)?.first_chunk::<9>()?;
            (*first, *word) = (head.into(), i64::from_le_bytes(*rest));
        }
        Some(())
    }

    /// Each one's tag, its integer, and the bytes that those two take.
    #[inline(always)]
    fn iter(&self) -> impl Iterator<Item = (u64, i64, u64)> {
        self.firsts.iter().zip(&self.words).map(|(&first, &word)| decoded(first, word))
    }

    /// Sets each value's word, which is 0 for null, and its length. Returns false if one is spelled or has places.
    #[inline(always)]
    pub fn take_words(&self, words: &mut [i64], lens: &mut [u32]) -> bool {
        let mut tags = 0u64;
        for (((tag, integer, len), word), out) in self.iter().zip(words).zip(lens) {
            tags |= 1 << tag;
            *word = if tag & !1 == u64::from(SECONDS) { integer.wrapping_mul(1_000_000) } else { integer };
            *out = len as u32;
        }
        tags & (1 << SPELLED | 1 << DECIMAL) == 0
    }
}

/// Which tags a column has, and its largest whole number, found without a branch.
#[derive(Default)]
pub(crate) struct StagedSurvey {
    tags: u64,
    largest: u64,
}

impl StagedSurvey {
    /// Sets the length of each value.
    #[inline(always)]
    pub fn pass(&mut self, heads: &StagedHeads, lens: &mut [u32]) {
        let Self { mut tags, mut largest } = *self;
        for ((tag, integer, len), out) in heads.iter().zip(lens) {
            tags |= 1 << tag;
            largest = largest.max(if tag == u64::from(WHOLE) { integer.unsigned_abs() } else { 0 });
            let more = if tag == u64::from(SPELLED) { integer as u64 } else { (tag == u64::from(DECIMAL)).into() };
            *out = len.wrapping_add(more) as u32;
        }
        *self = Self { tags, largest };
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
fn peek(&[first, ref word @ ..]: &[u8; 9]) -> (u8, i64, usize) {
    let (tag, integer, len) = decoded(first.into(), i64::from_le_bytes(*word));
    (tag as u8, integer, len as usize)
}

/// The same, from its first byte and the eight that follow.
#[inline(always)]
fn decoded(first: u64, word: i64) -> (u64, i64, u64) {
    let (has_integer, unused) = (first != u64::from(NULL), 56 - 8 * (first & 7));
    (first >> 3 & 31, word << unused >> unused & -i64::from(has_integer), 1 + u64::from(has_integer) + (first & 7))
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
    use super::{StagedHeads, StagedSurvey};

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(1000) })]

        #[test]
        fn values_come_back(bits: i64, shift in 0..64, scale in 0..3u8, has_offset: bool, text in ".{0,140}") {
            let units = bits >> shift;
            let times = [units, units / 1_000_000 * 1_000_000].map(|micros| Time { micros, has_offset });
            let values = [Null, Spelled(text.as_bytes()), Number { units, scale }, times[0], times[1], Word(units)];
            let (mut bytes, mut offsets) = (Vec::new(), Vec::new());
            for value in values {
                offsets.push(bytes.len() as u32);
                value.put(&mut bytes);
            }
            let (mut heads, mut lens, mut words) = (StagedHeads::EMPTY, [0; 6], [0; 4]);
            let padded = [&bytes[..], &[0; 9]].concat();
            heads.gather(&padded, &offsets).unwrap();
            StagedSurvey::default().pass(&heads, &mut lens);
            let ends = offsets[1..].iter().copied().chain([bytes.len() as u32]);
            prop_assert!(offsets.iter().zip(lens).map(|(offset, len)| offset + len).eq(ends));
            prop_assert!(!heads.take_words(&mut words, &mut lens));
            heads.gather(&padded, &[0, 3, 4, 5].map(|at| offsets[at])).unwrap();
            prop_assert!(heads.take_words(&mut words, &mut lens));
            prop_assert_eq!(words, [0, units, units / 1_000_000 * 1_000_000, units]);

            let mut rest = &bytes[..];
            prop_assert_eq!(values.map(|_| StagedValue::take(&mut rest)), values.map(Some));
            prop_assert!(rest.is_empty());
        }
    }
}
