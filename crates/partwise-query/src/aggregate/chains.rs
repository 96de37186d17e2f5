//! A list of words for each of many groups, all in one array. A list is a chain of blocks that double in size.

use partwise_engine::cache;

use crate::value::Cell;

/// A block's first word is the link to the block before it.
#[derive(Default)]
pub struct Chains(Vec<u64>);

/// Where a list ends: the place after its last word, that block's size class, and how many of its words are free.
/// An empty list's is 0.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Link(pub usize);

/// The words in a block of class 0. Each class has twice those of the one before.
const SMALLEST: usize = 2;
const LARGEST_CLASS: usize = 5;
const FREE_BITS: u32 = 6;
const CLASS_BITS: u32 = 3;

impl Link {
    pub const EMPTY: Self = Self(0);

    /// The list that a slot points to, if any.
    #[inline(always)]
    pub fn of(slot: Cell) -> Self {
        Self(slot.index().unwrap_or(0))
    }

    #[inline(always)]
    fn end(self) -> usize {
        self.0 >> (FREE_BITS + CLASS_BITS)
    }

    #[inline(always)]
    fn class(self) -> usize {
        self.0 >> FREE_BITS & ((1 << CLASS_BITS) - 1)
    }

    #[inline(always)]
    fn free(self) -> usize {
        self.0 & ((1 << FREE_BITS) - 1)
    }

    #[inline(always)]
    fn start(self) -> usize {
        (self.end() + self.free()).wrapping_sub(SMALLEST << self.class())
    }
}

impl Chains {
    /// Adds a word to the list that `slot` points to.
    #[inline(always)]
    pub fn push(&mut self, slot: &mut Cell, word: u64) {
        let place = self.lengthen(slot);
        self.0[place] = word;
    }

    /// Adds the `word` of each index, if it has one, to the list of the group at that index. It finds many places before
    /// it fills any, so that no row waits for the cache miss of the one before.
    #[inline(always)]
    pub fn push_all(
        &mut self,
        slots: &mut [Cell],
        stride: usize,
        groups: &[u32],
        mut word: impl FnMut(usize) -> Option<u64>,
    ) {
        const STRETCH: usize = 128;
        let mut placed = [(0, 0); STRETCH];
        for (first, groups) in (0..).step_by(STRETCH).zip(groups.chunks(STRETCH)) {
            let mut count = 0;
            for (at, &group) in (first..).zip(groups) {
                if let Some(word) = word(at) {
                    let place = self.lengthen(&mut slots[group as usize * stride]);
                    cache::prefetch(&self.0, place);
                    (placed[count], count) = ((place, word), count + 1);
                }
            }
            for &(place, word) in &placed[..count] {
                self.0[place] = word;
            }
        }
    }

    /// Returns the place of the new word.
    #[inline(always)]
    fn lengthen(&mut self, slot: &mut Cell) -> usize {
        let mut list = Link::of(*slot);
        if list.free() == 0 {
            list = self.add_block(list);
        }
        *slot = Cell::at_index(list.0 + (1 << (FREE_BITS + CLASS_BITS)) - 1);
        list.end()
    }

    #[inline(never)]
    fn add_block(&mut self, list: Link) -> Link {
        let (start, class) = (self.0.len(), (list.class() + 1).min(LARGEST_CLASS));
        cache::reserve(&mut self.0, start + (SMALLEST << class));
        self.0.resize(start + (SMALLEST << class), list.0 as u64);
        Link(((start + 1) << CLASS_BITS | class) << FREE_BITS | ((SMALLEST << class) - 1))
    }

    /// The words in the last block of a list that is not empty, and the list without them.
    #[inline(always)]
    pub fn split_last(&self, list: Link) -> (&[u64], Link) {
        let earlier = Link(self.0[list.start()] as usize);
        for at in (0..SMALLEST << earlier.class()).step_by(8) {
            cache::prefetch(&self.0, earlier.start().wrapping_add(at));
        }
        (&self.0[list.start() + 1..list.end()], earlier)
    }

    /// Prefetches both ends of a list's last block.
    #[inline(always)]
    pub fn prefetch_last(&self, list: Link) {
        cache::prefetch(&self.0, list.start());
        cache::prefetch(&self.0, list.end().wrapping_sub(1));
    }

    pub fn memory(&self) -> usize {
        size_of_val(&self.0[..])
    }
}
