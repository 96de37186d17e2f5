//! A list of words for each of many groups, all in one array. A list is a chain of blocks that double in size.

use partwise_engine::cache;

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
    /// Adds a word, which is yet to be [`Self::set`].
    #[inline(always)]
    pub fn lengthen(&mut self, mut list: Link) -> Link {
        if list.free() == 0 {
            list = self.add_block(list);
        }
        Link(list.0 + (1 << (FREE_BITS + CLASS_BITS)) - 1)
    }

    /// Sets the word that was the last when the list ended at `link`.
    #[inline(always)]
    pub fn set(&mut self, link: Link, word: u64) {
        self.0[link.end() - 1] = word;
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

    #[inline(always)]
    pub fn prefetch(&self, list: Link) {
        cache::prefetch(&self.0, list.end());
    }

    pub fn memory(&self) -> usize {
        size_of_val(&self.0[..])
    }
}
