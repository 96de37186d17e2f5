//! One of the job's columns in a block, for formats that hand over values and not fields of a row's text.

use std::ops::Range;

use crate::table::spelling::{DAY, push, push_clock, push_date, push_decimal};

/// It has a word for each line of its block, which [`super::Row::index`] finds.
#[derive(Default)]
pub struct TypedColumn {
    pub holds: WordType,
    /// Zero for a null.
    pub words: Vec<i64>,
    /// Empty if no value is null.
    pub is_null: Vec<bool>,
}

/// What the words of a column are. Dates and times lie in the years 0 to 9999.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WordType {
    /// A range of the block's bytes. An empty one is null.
    #[default]
    Text,
    /// Units of the last of so many places.
    Decimal { scale: u8 },
    /// The bits of an `f64`.
    Double,
    /// Days since 1970.
    Date,
    /// Ticks since 1970, each of so many nanoseconds.
    Time { tick: i64, is_utc: bool },
}

impl TypedColumn {
    pub(crate) fn reset(&mut self, holds: WordType) {
        self.holds = holds;
        self.words.clear();
        self.is_null.clear();
    }

    #[inline(always)]
    pub(crate) fn text_word(range: Range<usize>) -> i64 {
        (range.start << 32 | (range.end - range.start)) as i64
    }

    #[inline(always)]
    pub fn text_range(word: i64) -> Range<usize> {
        let start = (word as u64 >> 32) as usize;
        start..start + word as u32 as usize
    }
}

impl WordType {
    /// Appends a value as a job that uses it as text sees it. A word of text is spelled already.
    #[inline]
    pub fn spell(self, word: i64, out: &mut Vec<u8>) {
        match self {
            Self::Text => {}
            Self::Decimal { scale } => push_decimal(out, word.into(), scale.into()),
            Self::Double => push(out, f64::from_bits(word as u64)),
            Self::Date => push_date(out, word),
            Self::Time { tick, is_utc } => {
                push_date(out, word.div_euclid(DAY / tick));
                out.push(b'T');
                push_clock(out, word.rem_euclid(DAY / tick) * tick, 2);
                out.extend(is_utc.then_some(b'Z'));
            }
        }
    }
}
