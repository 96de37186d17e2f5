//! Hadoop's hash partitioning, to the bit.

/// The hash of a `Text`.
#[inline]
pub fn text(bytes: &[u8]) -> i32 {
    extend(1, bytes)
}

/// Goes on from `hash` over more bytes, which Java takes as signed.
#[inline]
pub fn extend(hash: i32, bytes: &[u8]) -> i32 {
    bytes.iter().fold(hash, |hash, &byte| hash.wrapping_mul(31).wrapping_add(i32::from(byte as i8)))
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
    #[test]
    fn hashes_are_those_of_hadoop() {
        for (key, hash, part) in
            [("", 1, 1), ("hello", 127_791_473, 5), ("13726230503", -678_420_863, 9), ("充电桩", -863_691_414, 2)]
        {
            assert_eq!((super::text(key.as_bytes()), super::part(hash, 12)), (hash, part), "{key}");
        }
    }
}
