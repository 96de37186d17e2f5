//! Routing by prefix, for the commands and the library alike.

use std::hint::select_unpredictable;

use crate::key::first_16;

/// Each prefix's length, bytes and place, the one that wins last. Which one matches is too random to branch on.
pub struct ShortPrefixes(Vec<(usize, u64, i64)>);

impl ShortPrefixes {
    /// Each must be shorter than eight bytes.
    pub fn new(prefixes: &[&[u8]]) -> Self {
        let mut all: Vec<_> =
            (1..).zip(prefixes).map(|(place, prefix)| (prefix.len(), first_16(prefix) as u64, place)).collect();
        all.sort_by_key(|&(len, _, place)| (len, -place));
        Self(all)
    }

    /// The place, from 1, of the longest prefix that `text` has; else 0.
    #[inline(always)]
    pub fn longest(&self, text: &[u8]) -> i64 {
        let word = first_16(text) as u64;
        self.0.iter().fold(0, |best, &(len, prefix, place)| {
            select_unpredictable((word & ((1 << (8 * len)) - 1) == prefix) & (text.len() >= len), place, best)
        })
    }
}
