//! Numbers each distinct key from 0, so that a job can keep its groups' states in plain arrays.
//!
//! A lookup reads a slot, then a key, then the job's state, each likely a cache miss. So a batch goes through three
//! loops, each of which prefetches for the next, and none of which branches on what it finds. Only the keys that were
//! not in their first four slots take the ordinary probing loop.

use std::cell::RefCell;
use std::hash::BuildHasher;
use std::ops::Range;

use fearless_simd::{Level, dispatch, prelude::*, u32x4};
use foldhash::fast::RandomState;

use crate::BATCH;
use crate::cache::{self, AHEAD, prefetch};
use crate::key::{Keys, LOW_BYTES, first_16, same};
use crate::sort::{self, SortedId};

pub struct Table {
    /// 0, or a key's number plus 1, with bits of its hash in the high bits that numbers do not reach. There is a
    /// power of two of them, and then [`NEAR`] that stay 0.
    slots: Vec<u32>,
    /// A short key, with its length in the last byte; or a long one's place in `long`, its hash, and `LONG`.
    words: Vec<[u8; 16]>,
    long: Vec<u8>,
    hasher: RandomState,
}

/// What the lookup of a batch leaves for the keys whose numbers it has not proven.
struct Probes {
    /// Used for keys that are not packed.
    words: [[u8; 16]; BATCH],
    hashes: [u32; BATCH],
    misses: [u16; BATCH],
}

const LONG: u128 = 0xFF << 120;
/// So many keys, with their slots and states, stay in the L2 cache (`join` benchmark).
const CACHED_KEYS: usize = 1 << 13;
const FEWEST_SLOTS: usize = 256;
/// The slots that are looked at together.
const NEAR: usize = 4;

impl Default for Table {
    fn default() -> Self {
        let (words, long, hasher) = Default::default();
        Self { slots: vec![0; FEWEST_SLOTS + NEAR], words, long, hasher }
    }
}

thread_local! {
    /// One for each thread, since a table may be shared, and clearing a new one would cost a tenth of a lookup.
    static PROBES: RefCell<Box<Probes>> =
        RefCell::new(Box::new(Probes { words: [[0; 16]; BATCH], hashes: [0; BATCH], misses: [0; BATCH] }));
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

    /// For a table that is about to be sorted: the key can no longer be found.
    #[inline]
    pub fn key_mut(&mut self, number: usize) -> &mut [u8] {
        let bytes = &mut self.words[number];
        match usize::from(bytes[15]) {
            len @ ..16 => &mut bytes[..len],
            _ => &mut self.long[long_place(u128::from_le_bytes(*bytes))],
        }
    }

    /// Sets `numbers` to each key's number. A key not seen before gets the next one, in batch order.
    pub fn number(&mut self, keys: &Keys, numbers: &mut Vec<u32>) {
        self.number_early(keys, numbers, |_| {});
    }

    /// The same. In a large table, `soon` hears of most numbers at once, and of a few wrong ones, so that it can
    /// prefetch their states.
    #[inline]
    pub fn number_early(&mut self, keys: &Keys, numbers: &mut Vec<u32>, soon: impl Fn(usize)) {
        self.make_room(keys.len());
        numbers.resize(keys.len(), 0);
        PROBES.with_borrow_mut(|probes| {
            for (first, numbers) in (0..).step_by(BATCH).zip(numbers.chunks_mut(BATCH)) {
                let missed = self.look_up(keys, first, numbers, probes, &soon);
                let words = keys.packed().map_or(&probes.words[..], |words| &words[first..]);
                for (index, at) in probes.misses[..missed].iter().map(|&at| usize::from(at)).enumerate() {
                    self.prefetch_miss(probes.misses[..missed].get(index + AHEAD / 2), numbers);
                    let (word, key) = (u128::from_le_bytes(words[at]), || keys.get(first + at));
                    if word != LONG || !self.has_at(numbers[at], key()) {
                        numbers[at] = self.probe(word, probes.hashes[at], key);
                    }
                }
            }
        });
    }

    /// Sets `numbers` for up to a batch of keys, with `u32::MAX` for one that is not there. `soon` is as above.
    #[inline]
    pub fn find(&self, keys: &Keys, numbers: &mut Vec<u32>, soon: impl Fn(usize)) {
        numbers.resize(keys.len(), 0);
        PROBES.with_borrow_mut(|probes| {
            let missed = self.look_up(keys, 0, numbers, probes, &soon);
            let words = keys.packed().unwrap_or(&probes.words);
            for (index, at) in probes.misses[..missed].iter().map(|&at| usize::from(at)).enumerate() {
                self.prefetch_miss(probes.misses[..missed].get(index + AHEAD / 2), numbers);
                let (word, key) = (u128::from_le_bytes(words[at]), || keys.get(at));
                if word != LONG || !self.has_at(numbers[at], key()) {
                    numbers[at] = self.search(word, probes.hashes[at], key).unwrap_or(u32::MAX);
                }
            }
        });
    }

    /// Returns its word.
    #[inline]
    fn store_long(&mut self, key: &[u8], hash: u32) -> u128 {
        let start = self.long.len();
        cache::reserve(&mut self.long, start + key.len());
        self.long.extend_from_slice(key);
        LONG | (start as u128) << 64 | (key.len() as u128) << 32 | u128::from(hash)
    }

    pub fn find_one(&self, key: &[u8]) -> Option<u32> {
        let (word, hash) = self.pack(first_16(key), key);
        self.search(word, hash, || key).ok()
    }

    #[inline(always)]
    fn has_at(&self, number: u32, key: &[u8]) -> bool {
        (number as usize) < self.len() && same(self.key(number as usize), key)
    }

    #[inline(always)]
    fn mask(&self) -> u32 {
        (self.slots.len() - NEAR - 1) as u32
    }

    /// Guesses the numbers of the keys from `first` on, lists those that it has not proven, and counts those.
    #[inline(always)]
    fn look_up(
        &self,
        keys: &Keys,
        first: usize,
        numbers: &mut [u32],
        Probes { words, hashes, misses }: &mut Probes,
        soon: &impl Fn(usize),
    ) -> usize {
        let hashes = &mut hashes[..numbers.len()];
        let words = match keys.packed() {
            Some(packed) => {
                self.hash_packed(&packed[first..], hashes);
                &packed[first..]
            }
            None => {
                self.pack_all(keys, first, words, hashes);
                words
            }
        };
        self.guess(hashes, numbers);
        if self.len() <= CACHED_KEYS {
            return list_misses(&self.words, words, numbers, misses, |_| {});
        }
        list_misses(&self.words, words, numbers, misses, soon)
    }

    #[inline(never)]
    fn hash_packed(&self, words: &[[u8; 16]], hashes: &mut [u32]) {
        let (hasher, slots, mask) = (self.hasher.clone(), &self.slots[..], self.mask());
        for (word, hash) in words.iter().zip(hashes) {
            *hash = hasher.hash_one(u128::from_le_bytes(*word)) as u32;
            prefetch_near(slots, *hash & mask);
        }
    }

    #[inline(never)]
    fn pack_all(&self, keys: &Keys, first: usize, words: &mut [[u8; 16]], hashes: &mut [u32]) {
        let (slots, mask) = (&self.slots[..], self.mask());
        for ((hash, word), (window, key)) in hashes.iter_mut().zip(words).zip(keys.windows(first)) {
            let packed;
            (packed, *hash) = self.pack(window, key);
            *word = packed.to_le_bytes();
            prefetch_near(slots, *hash & mask);
        }
    }

    /// For each hash, a number among its first slots that has its bits, or any number if none has.
    #[inline(never)]
    fn guess(&self, hashes: &[u32], numbers: &mut [u32]) {
        dispatch!(Level::new(), simd => {
            let mask = self.mask();
            let (slots, words) = (&self.slots[..mask as usize + NEAR], &self.words[..]);
            for (&hash, number) in hashes.iter().zip(numbers) {
                let near = u32x4::from_slice(simd, &slots[(hash & mask) as usize..][..NEAR]);
                // Only the slots with those bits lose their high bits. A slot holds a number plus 1.
                let least = ((near ^ u32x4::splat(simd, hash & !mask)) - u32x4::splat(simd, 1)).reduce_min();
                *number = least & mask;
                prefetch(words, *number as usize);
            }
        });
    }

    #[inline(always)]
    fn prefetch_miss(&self, at: Option<&u16>, numbers: &[u32]) {
        if let (Some(&at), false) = (at, self.long.is_empty()) {
            self.prefetch_long(numbers[usize::from(at)] as usize);
        }
    }

    /// Prefetches two keys that will be read, each by one step.
    #[inline(always)]
    pub fn prefetch(&self, sooner: usize, later: usize) {
        prefetch(&self.words, later);
        if !self.long.is_empty() {
            self.prefetch_long(sooner);
        }
    }

    /// Every cache line of a key of up to 128 bytes.
    #[inline(always)]
    fn prefetch_long(&self, number: usize) {
        if let Some(word @ LONG..) = self.words.get(number).map(|word| u128::from_le_bytes(*word)) {
            let Range { start, end } = long_place(word);
            for at in [start, start.midpoint(end), end - 1] {
                prefetch(&self.long, at);
            }
        }
    }

    fn make_room(&mut self, more: usize) {
        // At most a quarter full while the slots fit the cache, since a key out of its place costs a mispredicted branch.
        let needed = self.words.len() + more;
        let slots = needed * if needed <= 1 << 16 { 4 } else { 2 };
        if slots + NEAR > self.slots.len() {
            self.grow(slots.next_power_of_two());
        }
        cache::reserve(&mut self.words, needed);
    }

    /// The numbers in key order, each with those that follow soon. No key can be added until [`Self::clear`].
    pub fn sorted<'a>(&'a mut self, scratch: &'a mut Vec<u64>) -> impl Iterator<Item = (SortedId, &'a [u8])> {
        self.slots = Vec::new();
        let table = &*self;
        sort::order(scratch, 0..table.len() as u32, |number| table.key(number)).map(move |sorted| {
            table.prefetch(sorted.sooner, sorted.later);
            (sorted, table.key(sorted.id))
        })
    }

    pub fn clear(&mut self) {
        self.slots = vec![0; FEWEST_SLOTS + NEAR];
        self.words.clear();
        self.long.clear();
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
        let mask = self.mask();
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
        let mask = self.mask();
        let at = match self.search(word, hash, &key) {
            Ok(number) => return number,
            Err(free) => free,
        };
        if word == LONG {
            word = self.store_long(key(), hash);
        }
        self.words.push(word.to_le_bytes());
        self.slots[at as usize] = hash & !mask | self.words.len() as u32;
        self.words.len() as u32 - 1
    }

    fn grow(&mut self, slots: usize) {
        // The words are enough to rebuild from, so the old slots go first.
        self.slots = Vec::new();
        cache::reserve(&mut self.slots, slots + NEAR);
        self.slots.resize(slots + NEAR, 0);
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

/// The slots that are looked at together lie in two cache lines one time in five.
#[inline(always)]
fn prefetch_near(slots: &[u32], first: u32) {
    prefetch(slots, first as usize);
    prefetch(slots, first as usize + NEAR - 1);
}

/// Lists the places of the `words` that are not stored under their `numbers`, and counts them.
#[inline(never)]
fn list_misses(
    stored: &[[u8; 16]],
    words: &[[u8; 16]],
    numbers: &mut [u32],
    misses: &mut [u16; BATCH],
    soon: impl Fn(usize),
) -> usize {
    let Some(last) = stored.len().checked_sub(1) else {
        *misses = std::array::from_fn(|at| at as u16);
        return numbers.len();
    };
    let mut missed = 0;
    for (first, (words, numbers)) in (0..).step_by(64).zip(words.chunks(64).zip(numbers.chunks_mut(64))) {
        // Noted as bits, since a store whose place depends on a cache miss can hold up the loads that follow it.
        let mut are_wrong = 0u64;
        for (word, number) in words.iter().zip(&mut *numbers) {
            // Any number will do for a wrong guess, and whether it is too large is too random to branch on.
            let guess = (*number as usize).min(last);
            *number = guess as u32;
            soon(guess);
            are_wrong = are_wrong >> 1 | u64::from(stored[guess] != *word) << 63;
        }
        are_wrong >>= 64 - numbers.len();
        while are_wrong != 0 {
            misses[missed % BATCH] = first + are_wrong.trailing_zeros() as u16;
            (missed, are_wrong) = (missed + 1, are_wrong & (are_wrong - 1));
        }
    }
    missed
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

    #[test]
    fn a_table_that_outgrows_the_cache_keeps_its_numbers() {
        let (mut table, mut keys, mut numbers) = (Table::default(), Keys::default(), Vec::new());
        for number in 0..3 * CACHED_KEYS {
            keys.push(format!("{number:0width$}", width = number % 3 * 10).as_bytes());
        }
        for _ in 0..2 {
            table.number(&keys, &mut numbers);
            assert!(numbers.iter().copied().eq(0..keys.len() as u32));
        }
    }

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
            prop_assert_eq!(table.sorted(&mut scratch).map(|(sorted, key)| (sorted.id, key)).collect::<Vec<_>>(), expected);
        }
    }
}
