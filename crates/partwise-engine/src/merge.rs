//! Merges a key range of several runs with a tree of losers. Equal keys come in the order of their runs.

use std::borrow::Cow;
use std::hint::select_unpredictable;
use std::ops::Range;

use partwise_base::Result;

use crate::cache::prefetch;
use crate::key::{common_len, first_16};
use crate::run::{Pair, Run};
use crate::spill::Spill;

/// The keys from `low` up to but not including `high`. Both are fences, so no group is cut.
#[derive(Clone, Debug, Default)]
pub struct KeyRange {
    pub low: Vec<u8>,
    pub high: Option<Vec<u8>>,
}

pub struct Merge<'a> {
    cursors: Vec<Cursor<'a>>,
    /// From 1 on, the head of the loser of each match.
    tree: Vec<KeyHead>,
    /// The index of the cursor that has the least pair.
    winner: usize,
    /// How many bytes all the range's keys share.
    shared: usize,
    high: Option<&'a [u8]>,
    /// Pairs that do not start with this are held back.
    prefix: Vec<u8>,
    spill: &'a Spill,
}

/// From the high end: fourteen bytes of a cursor's key, from where the range's keys start to differ; how many bytes are
/// left from there, up to 15 (4 bits); and the cursor's index (12 bits).
type KeyHead = u128;

const INDEX_BITS: u32 = 12;
const INDEX: u128 = (1 << INDEX_BITS) - 1;
const LONG: u128 = 15 << INDEX_BITS;

struct Cursor<'a> {
    run: &'a Run,
    /// The pages still to be loaded.
    pages: Range<usize>,
    page: Cow<'a, [u8]>,
    /// The part of the page that follows the next pair.
    unread: Range<usize>,
    current: Option<PairPlace>,
    /// The next pair in this page is read ahead, so that the choice of the next winner need not wait for it.
    next: Option<PairPlace>,
    next_head: KeyHead,
}

/// Where a pair lies in its page.
#[derive(Clone, Copy)]
struct PairPlace {
    key: u32,
    group_len: u32,
    value: u32,
    end: std::num::NonZeroU32,
}

impl<'a> Merge<'a> {
    pub(crate) fn new(runs: &'a [Run], range: &'a KeyRange, spill: &'a Spill) -> Result<Self> {
        let high = range.high.as_deref();
        let shared = common_len(&range.low, high.unwrap_or_default());
        assert!(runs.len() <= INDEX as usize, "a shuffle leaves no more runs than its fan-in");
        let mut merge =
            Self { cursors: Vec::new(), tree: Vec::new(), winner: 0, shared, high, prefix: Vec::new(), spill };
        for run in runs {
            let pages = run.pages_between(&range.low, high);
            let (page, unread, current, next, next_head) = Default::default();
            let mut cursor = Cursor { run, pages, page, unread, current, next, next_head };
            cursor.turn_page(high, spill)?;
            cursor.unread.start = cursor.first_from(&range.low);
            cursor.begin(high, shared, spill)?;
            if cursor.current.is_some() {
                merge.cursors.push(cursor);
            }
        }
        merge.tree = vec![0; merge.cursors.len()];
        if !merge.tree.is_empty() {
            merge.winner = (merge.play(1) & INDEX) as usize;
        }
        Ok(merge)
    }

    /// Holds back the pairs that do not start with `prefix`; an empty one holds none back.
    pub(crate) fn hold_to(&mut self, prefix: &[u8]) {
        prefix.clone_into(&mut self.prefix);
    }

    /// The least pair, if the part being reduced has any left.
    #[inline(always)]
    pub fn peek(&self) -> Option<Pair<'_>> {
        let pair = self.cursors.get(self.winner)?.pair()?;
        let is_held = match self.prefix[..] {
            [] => false,
            [byte] => pair.key.first() != Some(&byte),
            _ => !pair.key.starts_with(&self.prefix),
        };
        (!is_held).then_some(pair)
    }

    /// Moves past the pair that [`Self::peek`] gave.
    #[inline(always)]
    pub fn advance(&mut self) -> Result {
        let cursor = &mut self.cursors[self.winner];
        let mut winner = cursor.next_head;
        if cursor.next.is_some() {
            cursor.step(self.shared);
        } else {
            cursor.begin(self.high, self.shared, self.spill)?;
            winner = head(cursor.pair(), self.shared);
        }
        winner |= self.winner as u128;
        let mut node = (self.winner + self.tree.len()) / 2;
        while node > 0 {
            let rival = self.tree[node];
            let is_undecided = (rival ^ winner) & !INDEX | !winner & LONG == 0;
            let loses = if is_undecided { self.is_before(rival, winner) } else { rival < winner };
            self.tree[node] = select_unpredictable(loses, winner, rival);
            winner = select_unpredictable(loses, rival, winner);
            node /= 2;
        }
        self.winner = (winner & INDEX) as usize;
        Ok(())
    }

    /// Plays the matches below `node`, and returns their winner.
    fn play(&mut self, node: usize) -> KeyHead {
        if let Some(index) = node.checked_sub(self.tree.len()) {
            return head(self.cursors[index].pair(), self.shared) | index as u128;
        }
        let (a, b) = (self.play(2 * node), self.play(2 * node + 1));
        let (winner, loser) = if self.is_before(a, b) { (a, b) } else { (b, a) };
        self.tree[node] = loser;
        winner
    }

    #[inline(never)]
    fn is_before(&self, a: KeyHead, b: KeyHead) -> bool {
        let (a, b) = ((a & INDEX) as usize, (b & INDEX) as usize);
        match [self.cursors[a].pair(), self.cursors[b].pair()] {
            [Some(first), Some(second)] => (first.key, a) < (second.key, b),
            [first, _] => first.is_some(),
        }
    }
}

/// Without the index.
#[inline(always)]
fn head(pair: Option<Pair>, shared: usize) -> KeyHead {
    let Some(Pair { key, .. }) = pair else { return !INDEX };
    let rest = &key[shared..];
    first_16(rest).swap_bytes() & !(LONG | INDEX) | (rest.len().min(15) as u128) << INDEX_BITS
}

impl Cursor<'_> {
    #[inline(always)]
    fn pair(&self) -> Option<Pair<'_>> {
        let PairPlace { key, group_len, value, end } = self.current?;
        let (key, value) = self.page[key as usize..end.get() as usize].split_at((value - key) as usize);
        Some(Pair { key, group_len: group_len as usize, value })
    }

    /// Moves to the first unread pair, which may be in the next page.
    #[inline(never)]
    fn begin(&mut self, high: Option<&[u8]>, shared: usize, spill: &Spill) -> Result {
        if self.unread.is_empty() {
            self.turn_page(high, spill)?;
        }
        self.step(shared);
        self.step(shared);
        Ok(())
    }

    /// Makes the next pair the current one, and reads another.
    #[inline(always)]
    fn step(&mut self, shared: usize) {
        self.current = self.next.take();
        // The processor follows only a few streams by itself.
        prefetch(&self.page, self.unread.start + 192);
        prefetch(&self.page, self.unread.start + 256);
        let Some((pair, len)) = self.page.get(self.unread.clone()).and_then(Pair::read) else { return };
        self.unread.start += len;
        self.next_head = head(Some(pair), shared);
        let (end, group_len) = (self.unread.start as u32, pair.group_len as u32);
        let value = end - pair.value.len() as u32;
        self.next =
            end.try_into().ok().map(|end| PairPlace { key: value - pair.key.len() as u32, group_len, value, end });
    }

    /// Loads the next page, if there is one. The last is cut at `high`, so no other pair need be compared with that.
    fn turn_page(&mut self, high: Option<&[u8]>, spill: &Spill) -> Result {
        if let Some(index) = self.pages.next() {
            self.run.load(index, &mut self.page, spill)?;
            self.unread = 0..self.page.len();
            if let Some(high) = high.filter(|_| self.pages.is_empty()) {
                self.unread.end = self.first_from(high);
            }
        }
        Ok(())
    }

    /// The place of the first unread pair that is not below `fence`.
    fn first_from(&self, fence: &[u8]) -> usize {
        let mut at = self.unread.start;
        while let Some((_, len)) = Pair::read(&self.page[at..self.unread.end]).filter(|(pair, _)| pair.key < fence) {
            at += len;
        }
        at
    }
}
