//! Numbers of varying length: seven bits to a byte, the lowest first, and a high bit that says that more follow.

#[inline(always)]
pub fn put_varint(mut number: u64, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// The number that starts `bytes`, which moves past it. It ends where they do.
#[inline(always)]
pub fn take_varint(bytes: &mut &[u8]) -> u64 {
    let (mut number, mut shift) = (0, 0);
    loop {
        let byte = bytes.split_off_first().copied().unwrap_or(0);
        number |= u64::from(byte & 0x7F).wrapping_shl(shift);
        if byte < 0x80 {
            return number;
        }
        shift += 7;
    }
}
