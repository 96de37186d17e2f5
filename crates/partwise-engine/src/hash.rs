//! Hadoop's hash partitioning, to the bit.

use crate::key::first_16;

/// The hash of a `Text`.
#[inline]
pub fn text(bytes: &[u8]) -> i32 {
    extend(1, bytes)
}

/// Goes on from `hash` over more bytes, which Java takes as signed.
#[inline]
pub fn extend(hash: i32, bytes: &[u8]) -> i32 {
    let (words, rest) = bytes.as_chunks::<8>();
    let step = |hash: i32, word: u64, len: usize| hash.wrapping_mul(POWERS[len]).wrapping_add(weigh(word));
    let hash = words.iter().fold(hash, |hash, word| step(hash, u64::from_le_bytes(*word), 8));
    // Zeros before the last bytes weigh nothing.
    step(hash, (first_16(rest) << (64 - 8 * rest.len())) as u64, rest.len())
}

const POWERS: [i32; 9] = {
    let (mut powers, mut at) = ([1i32; 9], 1);
    while at < powers.len() {
        powers[at] = powers[at - 1].wrapping_mul(31);
        at += 1;
    }
    powers
};

/// Eight steps of `hash * 31 + byte` from 0, by pairs and then by fours, since each single step would wait for the last.
#[inline(always)]
fn weigh(word: u64) -> i32 {
    const BYTES: u64 = 0x00FF_00FF_00FF_00FF;
    const PAIRS: u64 = 0x0000_FFFF_0000_FFFF;
    /// Flipping a byte's sign bit adds 128 to it.
    const FLIPPED: u64 = 128 * (31u64.pow(8) - 1) / 30;
    let word = word ^ 0x8080_8080_8080_8080;
    let pairs = (word & BYTES) * 31 + (word >> 8 & BYTES);
    let fours = (pairs & PAIRS) * 31u64.pow(2) + (pairs >> 16 & PAIRS);
    ((fours & 0xFFFF_FFFF) * 31u64.pow(4) + (fours >> 32)).wrapping_sub(FLIPPED) as i32
}

/// The hash without its sign bit: a mask, not an absolute value.
#[inline]
pub fn masked(hash: i32) -> u32 {
    (hash & i32::MAX) as u32
}

#[inline]
pub fn part(hash: i32, parts: u32) -> u32 {
    masked(hash) % parts
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(2000) })]

        #[test]
        fn words_hash_as_their_bytes_do(start: i32, bytes in prop::collection::vec(any::<u8>(), 0..30)) {
            let plain = bytes.iter().fold(start, |hash, &byte| hash.wrapping_mul(31).wrapping_add(i32::from(byte as i8)));
            prop_assert_eq!(super::extend(start, &bytes), plain);
        }
    }

    #[test]
    fn hashes_are_those_of_hadoop() {
        for (key, hash, part) in
            [("", 1, 1), ("hello", 127_791_473, 5), ("13726230503", -678_420_863, 9), ("充电桩", -863_691_414, 2)]
        {
            assert_eq!((super::text(key.as_bytes()), super::part(hash, 12)), (hash, part), "{key}");
        }
    }
}
