//! Keys: bytes that compare, as bytes, in the order of what they encode. No encoded field is a prefix of another, so
//! fields can be laid end to end, and inverting a field's bytes reverses its order.

/// A batch of keys, end to end.
#[derive(Default)]
pub struct Keys {
    /// Write a key here, then call [`Self::end`].
    pub bytes: Vec<u8>,
    /// Not used while the keys are packed.
    pub(crate) ends: Vec<usize>,
    /// Set if each key has 16 bytes to itself, padded with zeros, the last of which is its length. That is how a
    /// table stores a short key, so it can take them as they are. No key can be written until they are cleared.
    pub(crate) is_packed: bool,
}

impl Keys {
    #[inline]
    pub fn end(&mut self) {
        self.ends.push(self.bytes.len());
    }

    #[inline]
    pub fn len(&self) -> usize {
        if self.is_packed { self.bytes.len() / 16 } else { self.ends.len() }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Keeps the first `len` keys, and drops any that is half written.
    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.is_packed &= len > 0;
        self.ends.truncate(len);
        self.bytes.truncate(if self.is_packed { 16 * len } else { self.ends.last().copied().unwrap_or(0) });
    }

    pub fn clear(&mut self) {
        self.truncate(0);
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> &[u8] {
        if self.is_packed {
            let word = &self.bytes[16 * index..][..16];
            return &word[..usize::from(word[15])];
        }
        &self.bytes[self.start(index)..self.ends[index]]
    }

    #[inline(always)]
    fn start(&self, index: usize) -> usize {
        if index == 0 { 0 } else { self.ends[index - 1] }
    }

    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        (0..self.len()).map(|index| self.get(index))
    }

    #[inline]
    pub fn packed(&self) -> Option<&[[u8; 16]]> {
        self.is_packed.then(|| self.bytes.as_chunks().0)
    }

    /// Each key from `first` on, with the [`window`] at its start, for keys that are not packed.
    #[inline(always)]
    pub(crate) fn windows(&self, first: usize) -> impl Iterator<Item = (u128, &[u8])> {
        let (bytes, mut start) = (&self.bytes[..], self.start(first));
        self.ends[first..].iter().map(
            #[inline(always)]
            move |&end| (window(bytes, start), &bytes[std::mem::replace(&mut start, end)..end]),
        )
    }

    /// Makes `count` keys, of at most `most` bytes in all. `write` puts one at the start of the room that is left, and
    /// returns its length. If it gives up, there are no keys.
    #[inline(always)]
    pub fn fill_with(&mut self, count: usize, most: usize, write: impl Fn(usize, &mut [u8]) -> Option<usize>) -> bool {
        self.is_packed = false;
        self.bytes.resize(most, 0);
        self.ends.resize(count, 0);
        let (room, mut at) = (&mut self.bytes[..], 0);
        for (index, end) in self.ends.iter_mut().enumerate() {
            let Some(len) = write(index, &mut room[at..]) else {
                self.clear();
                return false;
            };
            at += len;
            *end = at;
        }
        self.bytes.truncate(at);
        true
    }

    /// Adds the keys of `other` that have these indexes. Packed ones stay packed if they can.
    pub fn extend_from(&mut self, other: &Self, indexes: &[u16]) {
        if let Some(words) = other.packed().filter(|_| self.is_packed || self.is_empty()) {
            let start = self.bytes.len();
            self.bytes.resize(start + 16 * indexes.len(), 0);
            for (word, &index) in self.bytes[start..].as_chunks_mut().0.iter_mut().zip(indexes) {
                *word = words[usize::from(index)];
            }
            self.is_packed = true;
            return;
        }
        if self.is_packed {
            for key in std::mem::take(self).iter() {
                self.push(key);
            }
        }
        for &index in indexes {
            self.push(other.get(index.into()));
        }
    }

    #[inline(always)]
    pub fn push(&mut self, key: &[u8]) {
        append(&mut self.bytes, key);
        self.end();
    }
}

/// For each length, the mask that keeps so many bytes of a little-endian number.
pub(crate) static LOW_BYTES: [u128; 17] = {
    let (mut masks, mut len) = ([0; 17], 1);
    while len <= 16 {
        masks[len] = u128::MAX >> (128 - 8 * len);
        len += 1;
    }
    masks
};

/// The 16 bytes from `start` on, or as many as there are.
#[inline(always)]
pub fn window(bytes: &[u8], start: usize) -> u128 {
    match bytes.get(start..start + 16) {
        Some(all) => first_16(all),
        None => {
            std::hint::cold_path();
            first_16(bytes.get(start..).unwrap_or_default())
        }
    }
}

/// Ends a text. The bytes 0 and 1 inside one are written as 1 1 and 1 2.
pub(crate) const END: u8 = 0;
pub(crate) const ESCAPE: u8 = 1;

#[inline(always)]
pub fn put_text(key: &mut Vec<u8>, text: &[u8]) {
    if text.len() < 16 {
        // One fixed-size copy, where a copy of the exact length would be a call. The padding supplies the end mark.
        let word = first_16(text);
        if marks_of_escaped(word).trailing_zeros() as usize / 8 == text.len() {
            let len = key.len() + text.len() + 1;
            key.extend_from_slice(&word.to_le_bytes());
            return key.truncate(len);
        }
    } else if pieces_of_16(text).fold(0, |marks, piece| marks | marks_of_escaped(piece)) == 0 {
        append(key, text);
        return key.push(END);
    }
    put_text_plainly(key, text);
}

/// Pieces that cover `bytes`, of which there are at least 16. The last two overlap.
#[inline(always)]
fn pieces_of_16(bytes: &[u8]) -> impl Iterator<Item = u128> {
    bytes.as_chunks().0.iter().chain(bytes.last_chunk()).map(|piece| u128::from_le_bytes(*piece))
}

/// A bit in the first byte that needs an escape, if any does, and perhaps in later ones.
#[inline(always)]
fn marks_of_escaped(word: u128) -> u128 {
    const ONES: u128 = u128::MAX / 255;
    word.wrapping_sub(2 * ONES) & !word & (0x80 * ONES)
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
#[inline(always)]
pub fn take_text(key: &mut &[u8], text: &mut Vec<u8>) {
    let len = marks_of_escaped(first_16(key)).trailing_zeros() as usize / 8;
    if let Some((short, [END, rest @ ..])) = key.split_at_checked(len) {
        append(text, short);
        return *key = rest;
    }
    loop {
        let plain = memchr::memchr2(END, ESCAPE, key).unwrap_or(key.len());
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

/// `a == b`, without a call where they are short.
#[inline(always)]
pub fn same(a: &[u8], b: &[u8]) -> bool {
    match a.len() {
        len if len != b.len() => false,
        ..16 => first_16(a) == first_16(b),
        // Four pieces cover them, with overlaps that vary in place of a loop that would.
        len @ ..=64 => {
            [0, 16, 32, 48].into_iter().fold(0, |differences, at: usize| {
                let at = at.min(len - 16);
                differences | first_16(&a[at..at + 16]) ^ first_16(&b[at..at + 16])
            }) == 0
        }
        _ => a == b,
    }
}

/// `out.extend_from_slice(bytes)`, without a call where they are short.
#[inline(always)]
pub fn append(out: &mut Vec<u8>, bytes: &[u8]) {
    let len = out.len() + bytes.len();
    if bytes.len() > 32 {
        out.extend_from_slice(bytes);
    } else if let (Some(first), Some(last)) = (bytes.first_chunk::<16>(), bytes.last_chunk::<16>()) {
        out.extend_from_slice(first);
        out.truncate(len - 16);
        out.extend_from_slice(last);
    } else {
        out.extend_from_slice(&first_16(bytes).to_le_bytes());
        out.truncate(len);
    }
}

/// How many bytes at the start of both are the same.
#[inline]
pub fn common_len(a: &[u8], b: &[u8]) -> usize {
    let (len, mut at) = (a.len().min(b.len()), 0);
    while at < len {
        let differences = first_16(&a[at..]) ^ first_16(&b[at..]);
        if differences != 0 {
            return len.min(at + differences.trailing_zeros() as usize / 8);
        }
        at += 16;
    }
    len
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
        fn one_byte_anywhere_tells_keys_apart(a in prop::collection::vec(any::<u8>(), 1..80), at: prop::sample::Index) {
            let mut b = a.clone();
            prop_assert!(same(&a, &b));
            *at.get_mut(&mut b) ^= 1;
            prop_assert!(!same(&a, &b));
        }

        #[test]
        fn texts_keep_their_order_and_come_back(a in text(), tail in text(), shared in 0..20usize) {
            let b = [&a[..shared.min(a.len())], &tail].concat();
            let (mut fast, mut plain, mut other, mut back) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
            put_text(&mut fast, &a);
            put_text_plainly(&mut plain, &a);
            put_text(&mut other, &b);
            prop_assert_eq!(&fast, &plain);
            prop_assert_eq!(fast.cmp(&other), a.cmp(&b));
            prop_assert_eq!(same(&a, &b), a == b);
            prop_assert_eq!(common_len(&a, &b), a.iter().zip(&b).take_while(|(a, b)| a == b).count());
            let both = [fast, other.clone()].concat();
            let mut rest = &both[..];
            take_text(&mut rest, &mut back);
            prop_assert_eq!((&back, rest), (&a, &other[..]));
            prop_assert_eq!(first_16(&a).to_le_bytes(), std::array::from_fn(|at| a.get(at).copied().unwrap_or(0)));
        }
    }
}
