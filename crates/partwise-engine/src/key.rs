//! Keys: bytes that compare, as bytes, in the order of what they encode. No encoded field is a prefix of another, so
//! fields can be laid end to end, and inverting a field's bytes reverses its order.

/// A batch of keys, end to end.
#[derive(Default)]
pub struct Keys {
    /// Write a key here, then call [`Self::end`].
    pub bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Keys {
    #[inline]
    pub fn end(&mut self) {
        self.ends.push(self.bytes.len());
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// Keeps the first `len` keys, and drops any that is half written.
    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.ends.truncate(len);
        self.bytes.truncate(self.ends.last().copied().unwrap_or(0));
    }

    pub fn clear(&mut self) {
        self.truncate(0);
    }

    #[inline]
    pub fn get(&self, index: usize) -> &[u8] {
        &self.bytes[index.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[index]]
    }

    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        let mut start = 0;
        self.ends.iter().map(move |&end| &self.bytes[std::mem::replace(&mut start, end)..end])
    }
}

/// Ends a text. The bytes 0 and 1 inside one are written as 1 1 and 1 2.
const END: u8 = 0;
const ESCAPE: u8 = 1;

#[inline(always)]
pub fn put_text(key: &mut Vec<u8>, text: &[u8]) {
    if text.len() < 16 {
        // One fixed-size copy, where a copy of the exact length would be a call. The padding supplies the end mark.
        let word = first_16(text);
        const ONES: u128 = u128::MAX / 255;
        let small = word.wrapping_sub(2 * ONES) & !word & (0x80 * ONES);
        if small.trailing_zeros() as usize / 8 == text.len() {
            let len = key.len() + text.len() + 1;
            key.extend_from_slice(&word.to_le_bytes());
            return key.truncate(len);
        }
    } else if text.iter().fold(u8::MAX, |least, &byte| least.min(byte)) > ESCAPE {
        key.extend_from_slice(text);
        return key.push(END);
    }
    put_text_plainly(key, text);
}

fn put_text_plainly(key: &mut Vec<u8>, text: &[u8]) {
    for &byte in text {
        match byte {
            END | ESCAPE => key.extend([ESCAPE, byte + 1]),
            _ => key.push(byte),
        }
    }
    key.push(END);
}

/// Appends the text that starts `key` to `text`, and moves past it.
#[inline]
pub fn take_text(key: &mut &[u8], text: &mut Vec<u8>) {
    loop {
        let plain = key.iter().position(|&byte| byte <= ESCAPE).unwrap_or(key.len());
        text.extend_from_slice(&key[..plain]);
        match &key[plain..] {
            [ESCAPE, escaped, rest @ ..] => {
                text.push(escaped.wrapping_sub(1));
                *key = rest;
            }
            rest => return *key = rest.get(1..).unwrap_or_default(),
        }
    }
}

/// The length of the encoded text that starts `key`.
#[inline]
pub fn text_len(key: &[u8]) -> usize {
    memchr::memchr(END, key).map_or(key.len(), |end| end + 1)
}

/// Reverses the order of the fields in `bytes`.
#[inline]
pub fn invert(bytes: &mut [u8]) {
    bytes.iter_mut().for_each(|byte| *byte = !*byte);
}

/// The first 16 bytes as a little-endian number, padded with zeros. Overlapping loads avoid a copy of varying length.
#[inline(always)]
pub fn first_16(bytes: &[u8]) -> u128 {
    let len = bytes.len();
    if let Some(all) = bytes.first_chunk() {
        u128::from_le_bytes(*all)
    } else if let (Some(low), Some(high)) = (bytes.first_chunk(), bytes.last_chunk()) {
        let high = u64::from_le_bytes(*high) >> 8 >> (8 * (15 - len));
        u128::from(u64::from_le_bytes(*low)) | u128::from(high) << 64
    } else if let (Some(low), Some(high)) = (bytes.first_chunk(), bytes.last_chunk()) {
        u128::from(u64::from(u32::from_le_bytes(*low)) | u64::from(u32::from_le_bytes(*high)) << (8 * (len - 4)))
    } else if len > 0 {
        let at = |index: usize| u32::from(bytes[index]) << (8 * index);
        u128::from(at(0) | at(len / 2) | at(len - 1))
    } else {
        0
    }
}

pub(crate) fn common_len(a: &[u8], b: &[u8]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn text() -> impl Strategy<Value = Vec<u8>> {
        prop::collection::vec(prop_oneof![1 => 0..4u8, 12 => any::<u8>()], 0..20)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(3000) })]

        #[test]
        fn texts_keep_their_order_and_come_back(a in text(), tail in text(), shared in 0..20usize) {
            let b = [&a[..shared.min(a.len())], &tail].concat();
            let (mut fast, mut plain, mut other, mut back) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
            put_text(&mut fast, &a);
            put_text_plainly(&mut plain, &a);
            put_text(&mut other, &b);
            prop_assert_eq!(&fast, &plain);
            prop_assert_eq!(fast.cmp(&other), a.cmp(&b));
            let both = [fast, other.clone()].concat();
            let mut rest = &both[..];
            take_text(&mut rest, &mut back);
            prop_assert_eq!((&back, rest), (&a, &other[..]));
            prop_assert_eq!(first_16(&a).to_le_bytes(), std::array::from_fn(|at| a.get(at).copied().unwrap_or(0)));
        }
    }
}
