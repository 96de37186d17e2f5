//! Makes a batch of keys from columns of text, with copies of a fixed size, where one of the exact length would be a call.

use std::ops::Range;

use fearless_simd::{Level, Simd, dispatch, prelude::*, u8x16, u8x32};

use crate::key::{END, ESCAPE, Keys};

/// Where a batch's texts are, and what comes before them in each key.
pub struct TextColumns<'a, T, R, L> {
    pub count: usize,
    /// Each key starts with so many of the little-endian bytes that `lead` gives for its index: none, one or four.
    pub lead_len: usize,
    pub lead: L,
    pub bytes: &'a [u8],
    pub columns: &'a [&'a [T]],
    /// Says where in `bytes` an item of a column is.
    pub range: R,
}

/// From `32 - len` on, it has all bits set in the bytes that lie past a text of that length.
static PAST_END: [u8; 64] = {
    let (mut bytes, mut at) = ([0; 64], 32);
    while at < 64 {
        bytes[at] = u8::MAX;
        at += 1;
    }
    bytes
};

impl Keys {
    /// Gives the keys that [`crate::key::put_text`] would. It gives up, leaving no keys, if a text needs an escape.
    #[inline]
    pub fn fill_with_texts<T: Copy, R: Fn(T) -> Range<usize>, L: Fn(usize) -> u32>(
        &mut self,
        texts: &TextColumns<T, R, L>,
    ) -> bool {
        self.is_packed = texts.columns.len() == 1
            && dispatch!(Level::baseline(), simd => match texts.lead_len {
                0 => texts.pack::<_, 0>(simd, &mut self.bytes),
                1 => texts.pack::<_, 1>(simd, &mut self.bytes),
                _ => texts.pack::<_, 4>(simd, &mut self.bytes),
            });
        let is_done = self.is_packed || dispatch!(Level::new(), simd => texts.join(simd, self));
        if !is_done {
            self.clear();
        }
        is_done
    }
}

impl<T: Copy, R: Fn(T) -> Range<usize>, L: Fn(usize) -> u32> TextColumns<'_, T, R, L> {
    /// Makes packed keys of one column, unless a text is too long for that or needs an escape.
    #[inline(always)]
    fn pack<S: Simd, const LEAD: usize>(&self, simd: S, out: &mut Vec<u8>) -> bool {
        out.resize(16 * self.count, 0);
        let (bytes, mut least, mut spare) = (self.bytes, u8x16::splat(simd, u8::MAX), [0; 16]);
        for (index, (word, &text)) in out.as_chunks_mut::<16>().0.iter_mut().zip(self.columns[0]).enumerate() {
            let Range { start, end } = (self.range)(text);
            let len = end - start;
            if len > 14 - LEAD {
                return false;
            }
            let piece = u8x16::from_slice(simd, padded(bytes, start, &mut spare));
            let past_end = u8x16::from_slice(simd, &PAST_END[32 - len..][..16]);
            least = least.min(piece | past_end);
            // The padding supplies the end mark.
            (piece & !past_end).shift_elements_right::<LEAD>(0).store_slice(word);
            word[..LEAD].copy_from_slice(&(self.lead)(index).to_le_bytes()[..LEAD]);
            word[15] = (LEAD + len + 1) as u8;
        }
        least.reduce_min() > ESCAPE
    }

    /// Lays the keys end to end, unless a text needs an escape.
    #[inline(always)]
    fn join<S: Simd>(&self, simd: S, keys: &mut Keys) -> bool {
        let mut total = self.count * (self.lead_len + self.columns.len());
        for column in self.columns {
            total += column[..self.count].iter().map(|&text| (self.range)(text).len()).sum::<usize>();
        }
        keys.bytes.resize(total + 32, 0);
        keys.ends.resize(self.count, 0);
        let (bytes, out, mut at) = (self.bytes, &mut keys.bytes[..], 0);
        let (mut least, mut spare) = (u8x32::splat(simd, u8::MAX), [0; 32]);
        for (index, key_end) in keys.ends.iter_mut().enumerate() {
            if self.lead_len > 0 {
                out[at..at + 4].copy_from_slice(&(self.lead)(index).to_le_bytes());
                at += self.lead_len;
            }
            for column in self.columns {
                let Range { mut start, end } = (self.range)(column[index]);
                while end - start >= 32 {
                    let piece = u8x32::from_slice(simd, &bytes[start..start + 32]);
                    least = least.min(piece);
                    piece.store_slice(&mut out[at..at + 32]);
                    (start, at) = (start + 32, at + 32);
                }
                let (len, room) = (end - start, &mut out[at..at + 32]);
                let piece = u8x32::from_slice(simd, padded(bytes, start, &mut spare));
                least = least.min(piece | u8x32::from_slice(simd, &PAST_END[32 - len..][..32]));
                piece.store_slice(room);
                room[len] = END;
                at += len + 1;
            }
            *key_end = at;
        }
        keys.bytes.truncate(total);
        least.reduce_min() > ESCAPE
    }
}

/// The `N` bytes from `start` on. Near the end they are copied to `spare`, where any bytes follow them.
#[inline(always)]
fn padded<'a, const N: usize>(bytes: &'a [u8], start: usize, spare: &'a mut [u8; N]) -> &'a [u8] {
    if let Some(all) = bytes.get(start..start + N) {
        return all;
    }
    std::hint::cold_path();
    let rest = bytes.get(start..).unwrap_or_default();
    spare[..rest.len()].copy_from_slice(rest);
    spare
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::Table;
    use crate::key::put_text;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(2000) })]

        #[test]
        fn they_are_the_keys_that_put_text_gives(
            bytes in prop::collection::vec(prop_oneof![1 => 0..2u8, 200 => 2..=255u8], 100),
            rows in prop::collection::vec((any::<u32>(), prop::array::uniform2((0..=100usize, prop_oneof![3 => 0..17usize, 1 => 0..70usize]))), 0..4),
            lead_len in prop::sample::select(&[0, 1, 4][..]),
            width in 0..3usize,
        ) {
            let range = |(start, len): (usize, usize)| start..(start + len).min(100);
            let columns = [0, 1].map(|at| Vec::from_iter(rows.iter().map(|row| row.1[at])));
            let (mut fast, mut plain, mut is_plain) = (Keys::default(), Keys::default(), true);
            for (lead, texts) in &rows {
                plain.bytes.extend(&lead.to_le_bytes()[..lead_len]);
                for text in texts[..width].iter().map(|&text| &bytes[range(text)]) {
                    put_text(&mut plain.bytes, text);
                    is_plain &= text.iter().all(|&byte| byte > ESCAPE);
                }
                plain.end();
            }
            let (columns, lead) = (&[&columns[0][..], &columns[1]][..width], |index: usize| rows[index].0);
            let texts = TextColumns { count: rows.len(), lead_len, lead, bytes: &bytes, columns, range };
            prop_assert_eq!(fast.fill_with_texts(&texts), is_plain);
            plain.truncate(if is_plain { rows.len() } else { 0 });
            prop_assert!(fast.iter().eq(plain.iter()));

            // A table must not tell packed keys from others, and nor must a batch that takes both.
            let (mut table, mut first, mut again) = (Table::default(), Vec::new(), Vec::new());
            table.number(&plain, &mut first);
            table.number(&fast, &mut again);
            prop_assert_eq!(first, again);
            let (mut all, indexes) = (Keys::default(), Vec::from_iter(0..plain.len() as u16));
            for keys in [&fast, &fast, &plain, &fast] {
                all.extend_from(keys, &indexes);
            }
            prop_assert!(all.iter().eq((0..4).flat_map(|_| plain.iter())));
        }
    }
}
