//! Numbers each distinct key from 0, so that a job can keep its groups' states in plain arrays.
//!
//! A lookup reads a slot, then a key, then the job's state, each likely a cache miss. So a batch goes through in stages,
//! each some keys behind the one that prefetches for it, and none of which branches on what it finds. Only the keys that
//! were not in their first four slots take the ordinary probing loop.

use std::hash::BuildHasher;
use std::hint::select_unpredictable;
use std::ops::Range;

use foldhash::fast::RandomState;

use crate::cache::{self, AHEAD, prefetch};
use crate::key::{Keys, LOW_BYTES, first_16};
use crate::{BATCH, sort};

pub struct Table {
    /// 0, or a key's number plus 1, with bits of its hash in the high bits that numbers do not reach.
    slots: Vec<u32>,
    /// A short key, with its length in the last byte; or a long one's place in `long`, its hash, and `LONG`.
    words: Vec<[u8; 16]>,
    long: Vec<u8>,
    hasher: RandomState,
    batch: Vec<(u128, u32)>,
    misses: Vec<u32>,
}

const LONG: u128 = 0xFF << 120;
/// So many keys, with their slots and states, stay in the L2 cache (`join` benchmark).
const CACHED_KEYS: usize = 1 << 14;
const FEWEST_SLOTS: usize = 256;

impl Default for Table {
    fn default() -> Self {
        let (words, long, hasher, batch, misses) = Default::default();
        Self { slots: vec![0; FEWEST_SLOTS], words, long, hasher, batch, misses }
    }
}

impl Table {
    #[inline]
    pub fn len(&self) -> usize {
        self.words.len()
    }

    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    /// What it holds, and what sorting it or its next growth will need.
    pub fn memory(&self) -> usize {
        self.words.len() * (16 + sort::ENTRY_BYTES) + self.slots.len() * 4 + self.long.len()
    }

    #[inline]
    pub fn key(&self, number: usize) -> &[u8] {
        let bytes = &self.words[number];
        match bytes.get(..usize::from(bytes[15])) {
            Some(short) => short,
            None => &self.long[long_place(u128::from_le_bytes(*bytes))],
        }
    }

    /// Sets `numbers` to each key's number. A key not seen before gets the next one, in batch order.
    pub fn number(&mut self, keys: &Keys, numbers: &mut Vec<u32>) {
        self.number_early(keys, numbers, |_| {});
    }

    /// The same; `soon` hears of most numbers at once, and of a few wrong ones, so that it can prefetch their states.
    #[inline]
    pub fn number_early(&mut self, keys: &Keys, numbers: &mut Vec<u32>, soon: impl Fn(usize)) {
        self.make_room(keys.len());
        let (mut batch, mut misses) = (std::mem::take(&mut self.batch), std::mem::take(&mut self.misses));
        let count = keys.len();
        batch.resize(count, (0, 0));
        misses.resize(count, 0);
        numbers.resize(count, 0);
        let missed = self.look_up(keys, &mut batch, numbers, &mut misses, &soon);
        for &index in &misses[..missed] {
            let (word, hash) = batch[index as usize];
            let (number, key) = (&mut numbers[index as usize], || keys.get(index as usize));
            let is_proven = word == LONG && (*number as usize) < self.len() && self.key(*number as usize) == key();
            if !is_proven {
                *number = self.probe(word, hash, key);
            }
        }
        (self.batch, self.misses) = (batch, misses);
    }

    /// Sets `numbers` for up to a batch of keys, with `u32::MAX` for one that is not there. `soon` is as above.
    #[inline]
    pub fn find(&self, keys: &Keys, numbers: &mut Vec<u32>, soon: impl Fn(usize)) {
        let (mut batch, mut misses) = ([(0, 0); BATCH], [0; BATCH]);
        numbers.resize(keys.len(), 0);
        let missed = self.look_up(keys, &mut batch[..keys.len()], numbers, &mut misses, &soon);
        for &index in &misses[..missed] {
            let (word, hash) = batch[index as usize];
            numbers[index as usize] = self.search(word, hash, || keys.get(index as usize)).unwrap_or(u32::MAX);
        }
    }

    pub fn find_one(&self, key: &[u8]) -> Option<u32> {
        let (word, hash) = self.pack(first_16(key), key);
        self.search(word, hash, || key).ok()
    }

    /// Fills `batch` and `numbers`, lists the keys whose numbers are not proven in `misses`, and counts those.
    #[inline(always)]
    fn look_up(
        &self,
        keys: &Keys,
        batch: &mut [(u128, u32)],
        numbers: &mut [u32],
        misses: &mut [u32],
        soon: &impl Fn(usize),
    ) -> usize {
        let Some(words) = keys.packed() else {
            let words = keys.windows().map(
                #[inline(always)]
                |(window, key)| self.pack(window, key),
            );
            return self.look_up_in_stages(words, batch, numbers, misses, soon);
        };
        if self.len() <= CACHED_KEYS {
            return self.look_up_at_once(words, batch, numbers, misses);
        }
        let words = words.iter().map(|word| u128::from_le_bytes(*word));
        self.look_up_in_stages(
            words.map(|word| (word, self.hasher.hash_one(word) as u32)),
            batch,
            numbers,
            misses,
            soon,
        )
    }

    /// For short keys in a table that the cache holds, where prefetching costs more than it saves. Of `batch`, it
    /// fills only the places of misses.
    #[inline(never)]
    fn look_up_at_once(
        &self,
        words: &[[u8; 16]],
        batch: &mut [(u128, u32)],
        numbers: &mut [u32],
        misses: &mut [u32],
    ) -> usize {
        let hash = |word: &[u8; 16]| self.hasher.hash_one(u128::from_le_bytes(*word)) as u32;
        for (word, number) in words.iter().zip(&mut *numbers) {
            *number = self.guess(hash(word));
        }
        let mut missed = 0;
        for (at, (word, &number)) in words.iter().zip(&*numbers).enumerate() {
            misses[missed] = at as u32;
            missed += usize::from(self.words.get(number as usize) != Some(word));
        }
        for &at in &misses[..missed] {
            let word = &words[at as usize];
            batch[at as usize] = (u128::from_le_bytes(*word), hash(word));
        }
        missed
    }

    #[inline(never)]
    fn look_up_in_stages(
        &self,
        mut words: impl Iterator<Item = (u128, u32)>,
        batch: &mut [(u128, u32)],
        numbers: &mut [u32],
        misses: &mut [u32],
        soon: &impl Fn(usize),
    ) -> usize {
        let (count, mask, mut missed) = (batch.len(), self.slots.len() - 1, 0);
        let numbers = &mut numbers[..count];
        for at in 0..count + 2 * AHEAD {
            if at < count
                && let Some(word) = words.next()
            {
                batch[at] = word;
                prefetch(&self.slots, batch[at].1 as usize & mask);
            }
            let at = at.wrapping_sub(AHEAD);
            if at < count {
                numbers[at] = self.guess(batch[at].1);
                prefetch(&self.words, numbers[at] as usize);
                soon(numbers[at] as usize);
            }
            let at = at.wrapping_sub(AHEAD);
            if at < count {
                let word = self.words.get(numbers[at] as usize).map(|word| u128::from_le_bytes(*word));
                misses[missed] = at as u32;
                missed += usize::from(word != Some(batch[at].0));
                if let (LONG, Some(word @ LONG..)) = (batch[at].0, word) {
                    // Every cache line of a key of up to 128 bytes.
                    let Range { start, end } = long_place(word);
                    [start, start.midpoint(end), end - 1].into_iter().for_each(|at| prefetch(&self.long, at));
                }
            }
        }
        missed
    }

    fn make_room(&mut self, more: usize) {
        // At most a quarter full while the slots fit the cache, since a key out of its place costs a mispredicted branch.
        let needed = self.words.len() + more;
        let slots = needed * if needed <= 1 << 16 { 4 } else { 2 };
        if slots > self.slots.len() {
            self.grow(slots.next_power_of_two());
        }
        cache::reserve(&mut self.words, needed);
    }

    /// The numbers in key order; `soon` hears of each a little earlier. No key can be added until [`Self::clear`].
    pub fn sorted<'a>(
        &'a mut self,
        scratch: &'a mut Vec<u128>,
        soon: impl Fn(usize),
    ) -> impl Iterator<Item = (usize, &'a [u8])> {
        self.slots = Vec::new();
        let table = &*self;
        sort::order(scratch, 0..table.len() as u32, |number| table.key(number)).map(move |(number, later)| {
            prefetch(&table.words, later);
            soon(later);
            (number, table.key(number))
        })
    }

    pub fn clear(&mut self) {
        self.slots = vec![0; FEWEST_SLOTS];
        self.words.clear();
        self.long.clear();
    }

    /// A number among a hash's first four slots that has its bits, or any number if none has.
    #[inline(always)]
    fn guess(&self, hash: u32) -> u32 {
        let mask = self.slots.len() as u32 - 1;
        let near = self.slots[(hash & mask) as usize..].first_chunk().unwrap_or(&[0; 4]);
        // Only the slots with those bits lose their high bits.
        let least = near.iter().fold(u32::MAX, |least, slot| least.min(slot ^ hash & !mask));
        select_unpredictable(least <= mask, least, 0).saturating_sub(1)
    }

    /// A long key's word has no place yet, so it never equals a stored one and is compared afterwards.
    #[inline(always)]
    fn pack(&self, window: u128, key: &[u8]) -> (u128, u32) {
        if key.len() < 16 {
            let word = window & LOW_BYTES[key.len()] | (key.len() as u128) << 120;
            return (word, self.hasher.hash_one(word) as u32);
        }
        (LONG, self.hasher.hash_one(key) as u32)
    }

    /// The key's number, or else the free slot where it would go.
    #[inline]
    fn search<'k>(&self, word: u128, hash: u32, key: impl Fn() -> &'k [u8]) -> Result<u32, u32> {
        let mask = self.slots.len() as u32 - 1;
        let mut at = hash & mask;
        loop {
            let slot = self.slots[at as usize];
            if slot == 0 {
                return Err(at);
            }
            let number = (slot & mask) as usize - 1;
            if (slot ^ hash) & !mask == 0
                && if word == LONG { self.key(number) == key() } else { self.words[number] == word.to_le_bytes() }
            {
                return Ok(number as u32);
            }
            at = (at + 1) & mask;
        }
    }

    /// The key's number, which is the next one if it is new.
    #[inline]
    fn probe<'k>(&mut self, mut word: u128, hash: u32, key: impl Fn() -> &'k [u8]) -> u32 {
        let mask = self.slots.len() as u32 - 1;
        let at = match self.search(word, hash, &key) {
            Ok(number) => return number,
            Err(free) => free,
        };
        if word == LONG {
            word |= (self.long.len() as u128) << 64 | (key().len() as u128) << 32 | u128::from(hash);
            let len = self.long.len() + key().len();
            cache::reserve(&mut self.long, len);
            self.long.extend_from_slice(key());
        }
        self.words.push(word.to_le_bytes());
        self.slots[at as usize] = hash & !mask | self.words.len() as u32;
        self.words.len() as u32 - 1
    }

    fn grow(&mut self, slots: usize) {
        // The words are enough to rebuild from, so the old slots go first.
        self.slots = Vec::new();
        cache::reserve(&mut self.slots, slots);
        self.slots.resize(slots, 0);
        let mask = slots as u32 - 1;
        let hash_of = |word: &[u8; 16]| match u128::from_le_bytes(*word) {
            word @ LONG.. => word as u32,
            word => self.hasher.hash_one(word) as u32,
        };
        for (number, word) in (1..).zip(&self.words) {
            self.words
                .get(number as usize + AHEAD)
                .inspect(|later| prefetch(&self.slots, (hash_of(later) & mask) as usize));
            let hash = hash_of(word);
            let mut at = hash & mask;
            while self.slots[at as usize] != 0 {
                at = (at + 1) & mask;
            }
            self.slots[at as usize] = hash & !mask | number;
        }
    }
}

#[inline(always)]
fn long_place(word: u128) -> Range<usize> {
    let start = (word >> 64) as usize & ((1 << 56) - 1);
    start..start + (word >> 32) as u32 as usize
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(100) })]

        #[test]
        fn it_agrees_with_a_map(batches in prop::collection::vec(prop::collection::vec("(0123456789abc)?[\0a-c]{0,4}", 0..200), 0..8)) {
            let (mut table, mut map, mut numbers) = (Table::default(), BTreeMap::new(), Vec::new());
            for batch in &batches {
                let (mut keys, mut expected) = (Keys::default(), Vec::new());
                for key in batch {
                    keys.bytes.extend(key.bytes());
                    keys.end();
                    let next = map.len();
                    expected.push(*map.entry(key.as_bytes()).or_insert(next) as u32);
                }
                table.number(&keys, &mut numbers);
                prop_assert_eq!(&numbers, &expected);
            }
            let expected: Vec<_> = map.into_iter().map(|(key, number)| (number, key)).collect();
            let mut scratch = Vec::new();
            prop_assert_eq!(table.sorted(&mut scratch, |_| {}).collect::<Vec<_>>(), expected);
        }
    }
}
