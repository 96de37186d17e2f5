//! Keys: bytes that compare, as bytes, in the order of what they encode. No encoded field is a prefix of another, so
//! fields can be laid end to end, and inverting a field's bytes reverses its order.

use std::ops::Range;

/// A batch of keys, end to end.
#[derive(Default)]
pub struct Keys {
    /// Write a key here, then call [`Self::end`].
    pub bytes: Vec<u8>,
    ends: Vec<usize>,
    /// Set if each key has 16 bytes to itself, padded with zeros, the last of which is its length. That is how a
    /// table stores a short key, so it can take them as they are. No key can be added until they are cleared.
    is_packed: bool,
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
        self.is_packed &= len > 0;
        self.ends.truncate(len);
        self.bytes.truncate(if self.is_packed { 16 * self.ends.len() } else { self.ends.last().copied().unwrap_or(0) });
    }

    pub fn clear(&mut self) {
        self.truncate(0);
    }

    #[inline]
    pub fn get(&self, index: usize) -> &[u8] {
        let start = if self.is_packed || index == 0 { 16 * index } else { self.ends[index - 1] };
        &self.bytes[start..self.ends[index]]
    }

    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        let mut start = 0;
        self.ends.iter().map(move |&end| {
            let key = &self.bytes[start..end];
            start = if self.is_packed { start + 16 } else { end };
            key
        })
    }

    #[inline]
    pub(crate) fn packed(&self) -> Option<&[[u8; 16]]> {
        self.is_packed.then(|| self.bytes.as_chunks().0)
    }

    /// Each key, with the [`window`] at its start, for keys that are not packed.
    #[inline(always)]
    pub(crate) fn windows(&self) -> impl Iterator<Item = (u128, &[u8])> {
        let (bytes, mut start) = (&self.bytes[..], 0);
        self.ends.iter().map(
            #[inline(always)]
            move |&end| (window(bytes, start), &bytes[std::mem::replace(&mut start, end)..end]),
        )
    }

    /// Makes `count` keys, each of `lead` (little-endian) and then `N` texts, which are ranges of `bytes`.
    /// Gives up, leaving no keys, unless all texts are short and need no escape.
    #[inline(always)]
    pub fn fill_with_short_texts<const N: usize>(
        &mut self,
        count: usize,
        lead_len: usize,
        bytes: &[u8],
        key: impl Fn(usize) -> (u32, [Range<usize>; N]),
    ) -> bool {
        let one_text = |index| {
            let (lead, texts) = key(index);
            (lead, texts[0].clone())
        };
        self.is_packed = N == 1
            && match lead_len {
                0 => self.pack::<0>(count, bytes, one_text),
                1 => self.pack::<1>(count, bytes, one_text),
                _ => false,
            };
        if self.is_packed {
            return true;
        }
        self.bytes.resize(count * (4 + N * SHORT), 0);
        self.ends.resize(count, 0);
        let (out, mut at, mut escaped) = (&mut self.bytes[..], 0, 0);
        for (index, end) in self.ends.iter_mut().enumerate() {
            let (lead, texts) = key(index);
            out[at..at + 4].copy_from_slice(&lead.to_le_bytes());
            at += lead_len;
            for text in texts {
                if text.len() >= SHORT {
                    self.clear();
                    return false;
                }
                // Copies of a fixed size, where one of the exact length would be a call.
                let mut done = 0;
                loop {
                    let piece = window(bytes, text.start + done);
                    out[at + done..][..16].copy_from_slice(&piece.to_le_bytes());
                    escaped |= marks_of_escaped(piece) & LOW_BYTES[(text.len() - done).min(16)];
                    done += 16;
                    if done >= text.len() {
                        break;
                    }
                }
                at += text.len() + 1;
                out[at - 1] = END;
            }
            *end = at;
        }
        self.truncate(if escaped == 0 { count } else { 0 });
        self.len() == count
    }

    /// Makes packed keys of `LEAD` bytes and one text, unless a text is too long for that or needs an escape.
    #[inline(always)]
    fn pack<const LEAD: usize>(
        &mut self,
        count: usize,
        bytes: &[u8],
        key: impl Fn(usize) -> (u32, Range<usize>),
    ) -> bool {
        self.bytes.resize(16 * count, 0);
        self.ends.resize(count, 0);
        let mut escaped = 0;
        for (index, (out, end)) in self.bytes.as_chunks_mut::<16>().0.iter_mut().zip(&mut self.ends).enumerate() {
            let (lead, text) = key(index);
            let len = text.end - text.start;
            if len > 14 - LEAD {
                return false;
            }
            let (piece, mask) = (window(bytes, text.start), LOW_BYTES[len]);
            escaped |= marks_of_escaped(piece) & mask;
            // The padding supplies the end mark.
            let word = (piece & mask) << (8 * LEAD) | u128::from(lead) & LOW_BYTES[LEAD];
            *out = (word | ((LEAD + len + 1) as u128) << 120).to_le_bytes();
            *end = 16 * index + LEAD + len + 1;
        }
        escaped == 0
    }
}

/// A text below this length is short.
const SHORT: usize = 64;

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
const END: u8 = 0;
const ESCAPE: u8 = 1;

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
    } else if text.iter().fold(u8::MAX, |least, &byte| least.min(byte)) > ESCAPE {
        key.extend_from_slice(text);
        return key.push(END);
    }
    put_text_plainly(key, text);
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

/// `a == b`, without a call where they are short.
#[inline(always)]
pub fn same(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len() && first_16(a) == first_16(b) && (a.len() <= 16 || a == b)
}

/// `out.extend_from_slice(bytes)`, without a call where they are short.
#[inline(always)]
pub fn append(out: &mut Vec<u8>, bytes: &[u8]) {
    if bytes.len() > 16 {
        return out.extend_from_slice(bytes);
    }
    let len = out.len() + bytes.len();
    out.extend_from_slice(&first_16(bytes).to_le_bytes());
    out.truncate(len);
}

#[inline]
pub fn common_len(a: &[u8], b: &[u8]) -> usize {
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
        fn short_texts_make_the_same_keys(
            bytes in prop::collection::vec(prop_oneof![1 => 0..2u8, 200 => 2..=255u8], 100),
            rows in prop::collection::vec((any::<u32>(), prop::array::uniform2((0..=100usize, 0..70usize))), 0..4),
            lead_len in 0..=4usize,
        ) {
            let key = |index: usize| (rows[index].0, rows[index].1.map(|(start, len)| start..(start + len).min(100)));
            let (mut fast, mut plain, mut fits) = (Keys::default(), Keys::default(), true);
            for (lead, texts) in (0..rows.len()).map(key) {
                plain.bytes.extend(&lead.to_le_bytes()[..lead_len]);
                for text in texts.map(|text| &bytes[text]) {
                    put_text_plainly(&mut plain.bytes, text);
                    fits &= text.len() < SHORT && text.iter().all(|&byte| byte > ESCAPE);
                }
                plain.end();
            }
            prop_assert_eq!(fast.fill_with_short_texts(rows.len(), lead_len, &bytes, key), fits);
            plain.truncate(if fits { rows.len() } else { 0 });
            prop_assert_eq!((fast.bytes, fast.ends), (plain.bytes, plain.ends));
        }

        #[test]
        fn packed_keys_are_the_same_keys(
            bytes in prop::collection::vec(prop_oneof![1 => 0..2u8, 200 => 2..=255u8], 40),
            rows in prop::collection::vec((any::<u32>(), 0..=40usize, 0..17usize), 0..4),
            lead_len in 0..=1usize,
        ) {
            let key = |index: usize| (rows[index].0, std::array::from_fn::<_, 1, _>(|_| rows[index].1..(rows[index].1 + rows[index].2).min(40)));
            let (mut fast, mut plain) = (Keys::default(), Keys::default());
            for (lead, [text]) in (0..rows.len()).map(key) {
                plain.bytes.extend(&lead.to_le_bytes()[..lead_len]);
                put_text_plainly(&mut plain.bytes, &bytes[text]);
                plain.end();
            }
            if fast.fill_with_short_texts(rows.len(), lead_len, &bytes, key) {
                prop_assert!(fast.iter().eq(plain.iter()) && (0..rows.len()).all(|at| fast.get(at) == plain.get(at)));
                // A table must not tell the two apart.
                let (mut table, mut first, mut again) = (crate::Table::default(), Vec::new(), Vec::new());
                table.number(&plain, &mut first);
                table.number(&fast, &mut again);
                prop_assert_eq!(first, again);
            }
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
            let both = [fast, other.clone()].concat();
            let mut rest = &both[..];
            take_text(&mut rest, &mut back);
            prop_assert_eq!((&back, rest), (&a, &other[..]));
            prop_assert_eq!(first_16(&a).to_le_bytes(), std::array::from_fn(|at| a.get(at).copied().unwrap_or(0)));
        }
    }
}
