//! An even sample of the keys of all runs, in bounded memory, from which ranges are cut.

use crate::run::Pair;

pub struct KeySample {
    fences: Vec<Vec<u8>>,
    /// Each fence stands for this many pairs.
    stride: u64,
    until_next: u64,
    limit: usize,
}

impl KeySample {
    pub fn new(ranges: u32) -> Self {
        Self { fences: Vec::new(), stride: 1, until_next: 0, limit: (64 * ranges as usize).clamp(8192, 400_000) }
    }

    /// An empty sample for one more run. Each starts at another point of the stride, or short runs would all give their least key.
    pub fn for_run(&self, run: usize) -> Self {
        let until_next = ((run as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) % self.stride;
        Self { fences: Vec::new(), until_next, ..*self }
    }

    #[inline]
    pub fn offer(&mut self, pair: Pair) {
        if self.until_next == 0 {
            self.fences.push(pair.fence().into());
            if self.fences.len() > self.limit {
                self.thin();
            }
            self.until_next = self.stride;
        }
        self.until_next -= 1;
    }

    pub fn add(&mut self, mut other: Self) {
        while self.stride != other.stride {
            if self.stride < other.stride { self.thin() } else { other.thin() }
        }
        self.fences.append(&mut other.fences);
        if self.fences.len() > self.limit {
            self.thin();
        }
    }

    fn thin(&mut self) {
        self.fences.sort();
        self.fences = std::mem::take(&mut self.fences).into_iter().step_by(2).collect();
        self.stride *= 2;
    }

    /// Where each range after the first starts. With few keys there are fewer cuts, and the last ranges stay empty.
    pub fn cuts(&mut self, ranges: u32) -> Vec<Vec<u8>> {
        self.fences.sort();
        let start = |range: usize| self.fences.get((range * self.fences.len()).div_ceil(ranges as usize));
        (1..ranges as usize).filter_map(start).cloned().collect()
    }
}
