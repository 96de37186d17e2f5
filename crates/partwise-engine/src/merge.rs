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
    /// Fifteen bytes of each cursor's key, from where the range's keys start to differ; then how many there are, up to 16.
    heads: Vec<u128>,
    /// The winner first, then the loser of each match.
    tree: Vec<u32>,
    shared: usize,
    high: Option<&'a [u8]>,
    /// Pairs that do not start with this are held back.
    prefix: Vec<u8>,
    spill: &'a Spill,
}

struct Cursor<'a> {
    run: &'a Run,
    /// The pages still to be loaded.
    pages: Range<usize>,
    page: Cow<'a, [u8]>,
    /// The part of the page that is still to be read.
    unread: Range<usize>,
}

impl<'a> Merge<'a> {
    pub(crate) fn new(runs: &'a [Run], range: &'a KeyRange, spill: &'a Spill) -> Result<Self> {
        let high = range.high.as_deref();
        let shared = common_len(&range.low, high.unwrap_or_default());
        let mut merge =
            Self { cursors: Vec::new(), heads: Vec::new(), tree: Vec::new(), shared, high, prefix: Vec::new(), spill };
        for run in runs {
            let pages = run.pages_below(&range.low).saturating_sub(1)
                ..high.map_or(run.fences.len(), |high| run.pages_below(high));
            let mut cursor = Cursor { run, pages, page: Cow::default(), unread: 0..0 };
            cursor.turn_page(high, spill)?;
            cursor.unread.start = cursor.first_from(&range.low);
            if cursor.unread.is_empty() {
                cursor.turn_page(high, spill)?;
            }
            if cursor.pair().is_some() {
                merge.heads.push(cursor.head(shared));
                merge.cursors.push(cursor);
            }
        }
        merge.tree = vec![0; merge.cursors.len()];
        if !merge.tree.is_empty() {
            merge.tree[0] = merge.play(1);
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
        let (pair, _) = self.cursors[*self.tree.first()? as usize].pair()?;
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
        let mut winner = self.tree[0];
        let cursor = &mut self.cursors[winner as usize];
        cursor.unread.start += cursor.pair().map_or(0, |(_, len)| len);
        // The processor follows only a few streams by itself.
        prefetch(&cursor.page, cursor.unread.start + 192);
        prefetch(&cursor.page, cursor.unread.start + 256);
        if cursor.unread.is_empty() {
            cursor.turn_page(self.high, self.spill)?;
        }
        let mut head = cursor.head(self.shared);
        self.heads[winner as usize] = head;
        let mut node = (winner as usize + self.tree.len()) / 2;
        while node > 0 {
            let rival = self.tree[node];
            let rival_head = self.heads[rival as usize];
            let is_undecided = rival_head == head && head as u8 >= 16;
            let loses = if is_undecided {
                self.is_before(rival, winner)
            } else {
                (rival_head < head) | (rival_head == head) & (rival < winner)
            };
            self.tree[node] = select_unpredictable(loses, winner, rival);
            winner = select_unpredictable(loses, rival, winner);
            head = select_unpredictable(loses, rival_head, head);
            node /= 2;
        }
        self.tree[0] = winner;
        Ok(())
    }

    /// Plays the matches below `node`, and returns their winner.
    fn play(&mut self, node: usize) -> u32 {
        if node >= self.tree.len() {
            return (node - self.tree.len()) as u32;
        }
        let (a, b) = (self.play(2 * node), self.play(2 * node + 1));
        let (winner, loser) = if self.is_before(a, b) { (a, b) } else { (b, a) };
        self.tree[node] = loser;
        winner
    }

    fn is_before(&self, a: u32, b: u32) -> bool {
        match [a, b].map(|cursor| self.cursors[cursor as usize].pair()) {
            [Some((first, _)), Some((second, _))] => (first.key, a) < (second.key, b),
            [first, _] => first.is_some(),
        }
    }
}

impl Cursor<'_> {
    #[inline(always)]
    fn pair(&self) -> Option<(Pair<'_>, usize)> {
        Pair::read(self.page.get(self.unread.clone())?)
    }

    #[inline(always)]
    fn head(&self, shared: usize) -> u128 {
        self.pair().map_or(u128::MAX, |(pair, _)| {
            let rest = &pair.key[shared..];
            first_16(rest).swap_bytes() & !0xFF | rest.len().min(16) as u128
        })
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
