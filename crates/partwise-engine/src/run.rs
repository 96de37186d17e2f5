//! A run: pairs in key order, in pages that are indexed by their first group and checksummed when spilled.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use partwise_base::Result;
use partwise_platform::disk::FileExt;

use crate::cache;
use crate::key::{Keys, append};
use crate::spill::{Slab, Spill};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pair<'a> {
    pub key: &'a [u8],
    /// How much of the key its whole group shares. A group is never cut between two threads or two ranges.
    pub group_len: usize,
    pub value: &'a [u8],
}

/// The lengths of key, group and value take a byte each; or this byte is followed by four bytes for each.
const WIDE: u8 = 255;

pub const LONGEST_FENCE: usize = 256;

impl<'a> Pair<'a> {
    #[inline]
    pub fn group(self) -> &'a [u8] {
        &self.key[..self.group_len]
    }

    /// The most bytes that [`Self::write`] adds.
    #[inline(always)]
    pub(crate) fn most_len(self) -> usize {
        13 + 16 + self.key.len() + self.value.len()
    }

    #[inline(always)]
    pub fn write(self, out: &mut Vec<u8>) {
        self.write_ending([], out);
    }

    /// Writes the pair that has `end` after this one's key.
    #[inline(always)]
    pub(crate) fn write_ending<const N: usize>(self, end: [u8; N], out: &mut Vec<u8>) {
        let lens = [self.key.len() + N, self.group_len, self.value.len()];
        if lens[0].max(lens[2]) < usize::from(WIDE) {
            out.extend_from_slice(&lens.map(|len| len as u8));
        } else {
            out.push(WIDE);
            lens.iter().for_each(|&len| out.extend_from_slice(&(len as u32).to_le_bytes()));
        }
        append(out, self.key);
        out.extend_from_slice(&end);
        out.extend_from_slice(self.value);
    }

    /// The pair that [`Self::write`] put at the start of `bytes`, and its length there.
    #[inline(always)]
    pub fn read(bytes: &'a [u8]) -> Option<(Self, usize)> {
        let (lens, start) = match *bytes.first_chunk::<3>()? {
            [WIDE, ..] => {
                let (lens, _) = bytes.get(1..13)?.as_chunks();
                (std::array::from_fn(|index| u32::from_le_bytes(lens[index]) as usize), 13)
            }
            lens => (lens.map(usize::from), 3),
        };
        let [key_len, group_len, value_len] = lens;
        let (key, value) = bytes.get(start..start + key_len + value_len)?.split_at(key_len);
        Some((Self { key, group_len, value }, start + key_len + value_len))
    }

    /// The start of its group, short enough to index. Cutting a run there cuts no group.
    pub(crate) fn fence(self) -> &'a [u8] {
        &self.key[..self.group_len.min(LONGEST_FENCE)]
    }
}

#[derive(Default)]
pub struct Run {
    /// The last so many of its slabs. [`Self::take_pages`] has let go of the `passed` ones before them.
    slabs: VecDeque<Arc<Slab>>,
    passed: u32,
    pages: Vec<RunPage>,
    /// The fence of each page's first pair.
    pub(crate) fences: Keys,
}

#[derive(Clone, Copy)]
struct RunPage {
    slab: u32,
    start: u32,
    len: u32,
    checksum: u32,
}

impl Run {
    pub fn page_lens(&self) -> impl Iterator<Item = usize> {
        self.pages.iter().map(|page| page.len as usize)
    }

    /// How many pages start below `fence`.
    pub fn pages_below(&self, fence: &[u8]) -> usize {
        let (mut low, mut high) = (0, self.pages.len());
        while low < high {
            let middle = low.midpoint(high);
            if self.fences.get(middle) < fence { low = middle + 1 } else { high = middle }
        }
        low
    }

    /// The pages that may hold keys from `low` up to `high`.
    pub fn pages_between(&self, low: &[u8], high: Option<&[u8]>) -> Range<usize> {
        self.pages_below(low).saturating_sub(1)..high.map_or(self.pages.len(), |high| self.pages_below(high))
    }

    /// Some of its pages as a run of their own. No earlier page can be had afterwards, so a slab is freed as soon as the
    /// last run that took from it is dropped.
    pub fn take_pages(&mut self, pages: Range<usize>) -> Self {
        let (Some(first), Some(last)) = (self.pages[pages.clone()].first(), self.pages[pages.clone()].last()) else {
            return Self::default();
        };
        self.slabs.drain(..(first.slab - self.passed) as usize);
        self.passed = first.slab;
        let slabs = self.slabs.range(..=(last.slab - first.slab) as usize).cloned().collect();
        let mut fences = Keys::default();
        pages.clone().for_each(|page| fences.push(self.fences.get(page)));
        Self { slabs, passed: self.passed, pages: self.pages[pages].into(), fences }
    }

    /// Borrows a kept page, or reads a spilled one into the buffer that `into` may already own.
    pub fn load<'a>(&'a self, index: usize, into: &mut Cow<'a, [u8]>, spill: &Spill) -> Result {
        let page = &self.pages[index];
        match &*self.slabs[(page.slab - self.passed) as usize] {
            Slab::Kept(bytes) => *into = bytes[page.start as usize..][..page.len as usize].into(),
            Slab::Spilled { file, offset } => {
                let buffer = into.to_mut();
                buffer.resize(page.len as usize, 0);
                file.read_exact_at(buffer, offset + u64::from(page.start))
                    .map_err(|cause| spill.cannot("read", cause))?;
                if crc32fast::hash(buffer) != page.checksum {
                    return Err(
                        spill.cannot("read", io::Error::other("its checksum is wrong, so the disk may be failing"))
                    );
                }
            }
        }
        Ok(())
    }
}

const SMALL_RUN: usize = 128 << 10;

/// Lays pairs, which must come in order, into pages.
pub struct PageWriter<'a> {
    run: Run,
    spill: &'a Spill,
    slab: Vec<u8>,
    /// Where in the slab each of its pages starts.
    starts: Vec<usize>,
    page_end: usize,
    page_bytes: usize,
    slab_bytes: usize,
}

impl<'a> PageWriter<'a> {
    pub fn new(spill: &'a Spill, page_bytes: usize, slab_bytes: usize) -> Self {
        Self { run: Run::default(), spill, slab: Vec::new(), starts: Vec::new(), page_end: 0, page_bytes, slab_bytes }
    }

    #[inline(always)]
    pub fn push(&mut self, pair: Pair) -> Result {
        if self.slab.len() >= self.page_end {
            self.begin_page(pair)?;
        }
        pair.write(&mut self.slab);
        Ok(())
    }

    /// Adds a pair as [`Pair::write`] laid it out.
    #[inline(always)]
    pub fn push_written(&mut self, pair: Pair, written: &[u8]) -> Result {
        if self.slab.len() >= self.page_end {
            self.begin_page(pair)?;
        }
        self.slab.extend_from_slice(written);
        Ok(())
    }

    /// Adds a pair whose value is what `write` appends, which spares the value a copy. Returns the value.
    #[inline(always)]
    pub fn push_with(&mut self, key: &[u8], group_len: usize, write: impl FnOnce(&mut Vec<u8>)) -> Result<&[u8]> {
        self.push(Pair { key, group_len, value: &[] })?;
        let start = self.slab.len();
        write(&mut self.slab);
        let len = self.slab.len() - start;
        if key.len().max(len) < usize::from(WIDE) {
            self.slab[start - key.len() - 1] = len as u8;
        } else {
            let value = self.slab.split_off(start);
            self.slab.truncate(start - key.len() - if key.len() < usize::from(WIDE) { 3 } else { 13 });
            Pair { key, group_len, value: &value }.write(&mut self.slab);
        }
        Ok(&self.slab[self.slab.len() - len..])
    }

    fn begin_page(&mut self, first: Pair) -> Result {
        if self.slab.len() + 2 * self.page_bytes > self.slab_bytes {
            self.store_slab()?;
        }
        // Most runs of most jobs are small, and a huge page takes a while to clear.
        let is_small = self.run.slabs.is_empty() && self.slab.len() < SMALL_RUN;
        cache::reserve(&mut self.slab, if is_small { self.slab_bytes.min(2 * SMALL_RUN) } else { self.slab_bytes });
        self.starts.push(self.slab.len());
        self.page_end = self.slab.len() + self.page_bytes;
        self.run.fences.bytes.extend_from_slice(first.fence());
        self.run.fences.end();
        Ok(())
    }

    fn store_slab(&mut self) -> Result {
        if self.slab.is_empty() {
            return Ok(());
        }
        self.starts.push(self.slab.len());
        let is_kept = self.spill.take_room(self.slab.len());
        for bounds in self.starts.windows(2) {
            let page = &self.slab[bounds[0]..bounds[1]];
            let (slab, start, len) = (self.run.slabs.len() as u32, bounds[0] as u32, page.len() as u32);
            self.run.pages.push(RunPage {
                slab,
                start,
                len,
                checksum: if is_kept { 0 } else { crc32fast::hash(page) },
            });
        }
        self.starts.clear();
        let slab = match is_kept {
            true => {
                self.slab.shrink_to_fit();
                Slab::Kept(std::mem::take(&mut self.slab))
            }
            false => self.spill.store(&mut self.slab)?,
        };
        self.run.slabs.push_back(slab.into());
        Ok(())
    }

    pub fn finish(mut self) -> Result<Run> {
        self.store_slab()?;
        Ok(self.run)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slab_lasts_until_the_last_taker_of_its_pages_is_dropped() {
        let spill = Spill::new(std::env::temp_dir(), usize::MAX, 1);
        let mut writer = PageWriter::new(&spill, 16, 48);
        for key in 0..6 {
            writer.push(Pair { key: &[key], group_len: 1, value: &[0; 12] }).unwrap();
        }
        let mut run = writer.finish().unwrap();
        let slabs: Vec<_> = run.slabs.iter().map(Arc::downgrade).collect();
        let alive = || Vec::from_iter(slabs.iter().map(|slab| slab.strong_count() > 0));
        let keys = |run: &Run| {
            let key = |index| {
                let mut page = Cow::default();
                run.load(index, &mut page, &spill).unwrap();
                Pair::read(&page).unwrap().0.key[0]
            };
            Vec::from_iter((0..run.pages.len()).map(key))
        };

        let first = run.take_pages(run.pages_between(&[], Some(&[3])));
        let second = run.take_pages(run.pages_between(&[3], Some(&[5])));
        assert_eq!((keys(&first), keys(&second), alive()), (vec![0, 1, 2], vec![2, 3, 4], vec![true; 3]));
        drop(first);
        assert_eq!(alive(), [false, true, true]);
        let last = run.take_pages(run.pages_between(&[5], None));
        drop(second);
        assert_eq!((keys(&last), alive()), (vec![4, 5], vec![false, false, true]));
    }

    #[test]
    fn a_damaged_spill_is_an_error() {
        let spill = Spill::new(std::env::temp_dir(), 0, 1);
        let mut writer = PageWriter::new(&spill, 16, 64);
        let pair = Pair { key: b"key", group_len: 2, value: &[7; 300] };
        writer.push(pair).unwrap();
        let (run, mut page) = (writer.finish().unwrap(), Cow::default());
        run.load(0, &mut page, &spill).unwrap();
        assert_eq!(Pair::read(&page), Some((pair, 316)));

        let Slab::Spilled { file, .. } = &*run.slabs[0] else { panic!("there is no room to keep it") };
        file.write_all_at(&[8], 100).unwrap();
        assert!(run.load(0, &mut page, &spill).unwrap_err().to_string().contains("checksum"));
    }
}
