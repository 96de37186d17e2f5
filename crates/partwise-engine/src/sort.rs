//! Sorts keys by comparing integers: twelve bytes of each key at a time, beside its index.

use crate::cache::{self, AHEAD};
use crate::key::{common_len, first_16};

/// The bytes that sorting needs for each key.
pub const ENTRY_BYTES: usize = size_of::<u128>();
const DIGIT: usize = 12;

/// Puts `ids` in the order of their keys, and of the ids themselves where keys are equal. `entries` is scratch space.
/// Each id comes with one that follows a little later, whose data the caller can prefetch.
pub fn order<'a, 'k>(
    entries: &'a mut Vec<u128>,
    ids: impl ExactSizeIterator<Item = u32>,
    key: impl Fn(usize) -> &'k [u8],
) -> impl Iterator<Item = (usize, usize)> + 'a {
    let (index, count) = (|entry: u128| entry as u32 as usize, ids.len());
    entries.clear();
    cache::reserve(entries, count);
    entries.extend(ids.map(u128::from));
    let mut ties = vec![(0..count, 0)];
    while let Some((range, mut depth)) = ties.pop() {
        let (mut start, tied) = (range.start, &mut entries[range]);
        let Some(&first) = tied.first() else { continue };
        let rest = |entry: u128, depth: usize| key(index(entry)).get(depth..).unwrap_or_default();
        // Dates and URLs share a long start, on which every comparison would be a tie.
        let mut shared = rest(first, depth);
        for &entry in tied.iter() {
            if shared.is_empty() {
                break;
            }
            shared = &shared[..common_len(shared, rest(entry, depth))];
        }
        depth += shared.len();
        let mut longest = 0;
        for entry in tied.iter_mut() {
            let rest = rest(*entry, depth);
            longest = longest.max(rest.len());
            *entry = first_16(rest).swap_bytes() >> 32 << 32 | index(*entry) as u128;
        }
        tied.sort_unstable();
        for equal in tied.chunk_by_mut(|a, b| a >> 32 == b >> 32) {
            match equal.len() {
                1 => {}
                16.. if longest > DIGIT => ties.push((start..start + equal.len(), depth + DIGIT)),
                _ => equal.sort_unstable_by_key(|&entry| (key(index(entry)), index(entry))),
            }
            start += equal.len();
        }
    }
    let entries = &*entries;
    (0..count).map(move |at| (index(entries[at]), index(entries[(at + AHEAD).min(count - 1)])))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(300) })]

        #[test]
        fn it_agrees_with_a_stable_sort(keys in prop::collection::vec("(abcdefghijkl|\0{13}){0,3}[\0ab]{0,3}[a-z]{0,2}", 0..400)) {
            let mut expected: Vec<_> = (0..keys.len()).collect();
            expected.sort_by_key(|&index| &keys[index]);
            let sorted: Vec<_> = super::order(&mut Vec::new(), 0..keys.len() as u32, |index| keys[index].as_bytes()).map(|(index, _)| index).collect();
            prop_assert_eq!(sorted, expected);
        }
    }
}
