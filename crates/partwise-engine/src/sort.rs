//! Sorts keys as integers: 32 bits that stand for some bytes of each key, beside its id. Keys that tie go on to their
//! next bytes.
//!
//! Most text uses few of the 256 values at each place. So for many keys, each byte counts only as its distance from the
//! least that occurs at its place, and a whole date or phone number fits the 32 bits.

use std::ops::Range;

use fearless_simd::{Level, dispatch, prelude::*, u8x16, u32x4};

use crate::cache::{self, AHEAD};
use crate::key::{common_len, first_16};

/// The bytes that sorting needs for each key.
pub const ENTRY_BYTES: usize = 2 * size_of::<u64>();
/// With fewer keys, finding the spans and making the buckets costs more than it saves.
const MANY: usize = 1024;
/// So many keys stay in the cache while they are sorted, and at least so many are brought there together.
const CACHED: usize = 1 << 13;
const TOGETHER: usize = 256;

/// Entries whose keys agree in their first `depth` bytes.
struct Tie {
    start: u32,
    end: u32,
    depth: u32,
    /// Whether comparing whole keys is the quickest way on.
    is_slight: bool,
}

impl Tie {
    fn range(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// An id in its turn, with two that follow it, whose data the caller can prefetch in two steps.
#[derive(Clone, Copy)]
pub struct SortedId {
    pub id: usize,
    pub sooner: usize,
    pub later: usize,
}

/// Puts `ids`, which rise, in the order of their keys, and leaves them in their own where keys are equal.
pub fn order<'a, 'k>(
    scratch: &'a mut Vec<u64>,
    ids: impl ExactSizeIterator<Item = u32>,
    key: impl Fn(usize) -> &'k [u8],
) -> impl Iterator<Item = SortedId> + 'a {
    let count = ids.len();
    scratch.clear();
    cache::reserve(scratch, 2 * count);
    scratch.extend(ids.map(u64::from));
    scratch.resize(2 * count, 0);
    let (entries, spare) = scratch.split_at_mut(count);
    // The keys of the ties below `cold` have yet to be brought into the cache.
    let (mut ties, mut cold) = (vec![Tie { start: 0, end: count as u32, depth: 0, is_slight: false }], 0);
    while !ties.is_empty() {
        let mut warmed = if ties.len() == cold { 0 } else { TOGETHER };
        while warmed < TOGETHER && cold > 0 {
            cold -= 1;
            let (tied, depth) = (&entries[ties[cold].range()], ties[cold].depth as usize);
            cache::touch(tied.iter().take(CACHED).map(|&entry| key(id(entry)).get(depth).copied().unwrap_or(0)));
            warmed += tied.len();
        }
        let Some(tie) = ties.pop() else { break };
        if tie.is_slight {
            entries[tie.range()].sort_unstable_by_key(|&entry| (key(id(entry)), id(entry)));
            continue;
        }
        break_tie(&tie, &mut entries[tie.range()], spare, &key, &mut ties);
        if tie.range().len() > CACHED {
            cold = ties.len();
        }
    }
    let entries = &*entries;
    let at = move |place: usize| id(entries[place.min(count - 1)]);
    (0..count).map(move |place| SortedId { id: at(place), sooner: at(place + AHEAD / 2), later: at(place + AHEAD) })
}

/// Sorts the `tied` entries by their next bytes, and adds the ties that remain.
fn break_tie<'k>(
    tie: &Tie,
    tied: &mut [u64],
    spare: &mut [u64],
    key: &impl Fn(usize) -> &'k [u8],
    ties: &mut Vec<Tie>,
) {
    let from = |depth: usize| move |entry: u64| key(id(entry)).get(depth..).unwrap_or_default();
    let depth = tie.depth as usize + shared_len(tied, from(tie.depth as usize));
    let (coded, longest);
    if tied.len() >= MANY {
        (coded, longest) = code_by_spans(tied, from(depth));
        sort_by_codes(tied, &mut spare[..tied.len()]);
    } else {
        (coded, longest) = code_by_bytes(tied, from(depth));
        tied.sort_unstable();
    }
    let (mut start, depth) = (tie.start, (depth + coded) as u32);
    for equal in tied.chunk_by(|a, b| a >> 32 == b >> 32) {
        let end = start + equal.len() as u32;
        if equal.len() > 1 {
            ties.push(Tie { start, end, depth, is_slight: equal.len() < 4 || longest <= coded });
        }
        start = end;
    }
}

#[inline(always)]
fn id(entry: u64) -> usize {
    entry as u32 as usize
}

/// Dates and URLs share a long start, on which every key would tie.
#[inline(always)]
fn shared_len<'k>(entries: &[u64], rest: impl Fn(u64) -> &'k [u8]) -> usize {
    let mut shared = entries.last().map_or(&[][..], |&last| rest(last));
    for &entry in entries {
        if shared.is_empty() {
            break;
        }
        // A branch, so that no key waits for the one before it.
        let len = common_len(shared, rest(entry));
        if len < shared.len() {
            std::hint::cold_path();
            shared = &shared[..len];
        }
    }
    shared.len()
}

/// Gives each entry its code. Returns how many bytes that stands for, and the length of the longest rest.
#[inline(always)]
fn code_by_bytes<'k>(entries: &mut [u64], rest: impl Fn(u64) -> &'k [u8]) -> (usize, usize) {
    let mut longest = 0;
    for entry in entries {
        let rest = rest(*entry);
        longest = longest.max(rest.len());
        *entry = u64::from((first_16(rest) as u32).swap_bytes()) << 32 | id(*entry) as u64;
    }
    (4, longest)
}

/// The same, for as many of the next 16 bytes as 32 bits have room for.
#[inline(never)]
fn code_by_spans<'k>(entries: &mut [u64], rest: impl Fn(u64) -> &'k [u8]) -> (usize, usize) {
    dispatch!(Level::new(), simd => {
        let (zero, one, mut longest) = (u8x16::splat(simd, 0), u8x16::splat(simd, 1), 0);
        let (mut least, mut below_next, mut most) = (!zero, !zero, zero);
        for &entry in &*entries {
            let rest = rest(entry);
            let bytes = u8x16::from_slice(simd, &first_16(rest).to_le_bytes());
            (least, below_next, most) = (least.min(bytes), below_next.min(bytes - one), most.max(bytes));
            longest = longest.max(rest.len());
        }
        // Zero ends a text, so it often stands far below all else at its place. It then counts as just below.
        let base = least.max(below_next).min(most);
        let (worths, coded) = worths((most - base).as_slice());
        let worths = [0, 1, 2, 3].map(|byte| [0, 4, 8, 12].map(|word| worths[word + byte]));
        for entry in entries.iter_mut() {
            let bytes = u8x16::from_slice(simd, &first_16(rest(*entry)).to_le_bytes());
            let (digits, mut sums): (u32x4<_>, _) = ((bytes.max(base) - base).bitcast(), u32x4::splat(simd, 0));
            for (byte, worths) in (0..4u32).zip(&worths) {
                sums += (digits >> (8 * byte) & u32x4::splat(simd, 0xFF)) * u32x4::from_slice(simd, worths);
            }
            *entry = u64::from(sums.as_slice().iter().sum::<u32>()) << 32 | id(*entry) as u64;
        }
        (coded, longest)
    })
}

/// What each place is worth in a code, given its greatest digit; and how many places have a say.
fn worths(greatest: &[u8]) -> ([u32; 16], usize) {
    let count = |place: usize| u64::from(greatest[place]) + 1;
    let (mut coded, mut codes) = (0, 1);
    while coded < 16 && codes * count(coded) < 1 << 32 {
        (coded, codes) = (coded + 1, codes * count(coded));
    }
    let mut worths = [0; 16];
    for (place, worth) in worths.iter_mut().enumerate().take(coded) {
        codes /= count(place);
        *worth = codes as u32;
    }
    (worths, coded)
}

/// A radix sort, from the lowest digit up, which keeps the order of entries with one code.
#[inline(never)]
fn sort_by_codes(entries: &mut [u64], spare: &mut [u64]) {
    const BUCKETS: usize = 1 << 11;
    let digit = |entry: u64, pass: usize| (entry >> (32 + 11 * pass)) as usize % BUCKETS;
    let mut starts = [[0u32; BUCKETS]; 3];
    for &entry in &*entries {
        for (pass, counts) in starts.iter_mut().enumerate() {
            counts[digit(entry, pass)] += 1;
        }
    }
    for counts in &mut starts {
        let mut start = 0;
        for count in counts {
            start += std::mem::replace(count, start);
        }
    }
    let mut deal = |pass: usize, from: &[u64], to: &mut [u64]| {
        for &entry in from {
            let next = &mut starts[pass][digit(entry, pass)];
            to[*next as usize] = entry;
            *next += 1;
        }
    };
    deal(0, entries, spare);
    deal(1, spare, entries);
    deal(2, entries, spare);
    entries.copy_from_slice(spare);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    const PIECE: &str = "(abcdefghijkl|\0{13}){0,3}[\0ab]{0,3}[a-z]{0,2}";

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(100) })]

        /// Each key is two pieces, so there are up to 3,600.
        #[test]
        fn it_agrees_with_a_stable_sort(pieces in prop::collection::vec(prop_oneof![PIECE, "[0-9é]{0,12}"], 0..60)) {
            let keys: Vec<_> = pieces.iter().flat_map(|last| pieces.iter().map(move |first| format!("{first}{last}"))).collect();
            let mut expected: Vec<_> = (0..keys.len()).collect();
            expected.sort_by_key(|&index| &keys[index]);
            let sorted: Vec<_> = super::order(&mut Vec::new(), 0..keys.len() as u32, |index| keys[index].as_bytes()).map(|sorted| sorted.id).collect();
            prop_assert_eq!(sorted, expected);
        }
    }
}
