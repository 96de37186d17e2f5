//! Where one thread's map output goes: into a buffer that is sorted into a run whenever it fills.

use partwise_base::Result;
use partwise_base::counters::Counters;

use crate::cache::{self, prefetch};
use crate::direct::Direct;
use crate::key::Keys;
use crate::sort::{self, SortedId};
use crate::tally::SkewTally;
use crate::{Pair, Parts, Shuffle, Table};

pub struct Collector<'a> {
    pub shuffle: &'a Shuffle,
    pub counters: Counters,
    /// The index of the feed being mapped, if the stage has several.
    pub(crate) feed: Option<u16>,
    pub(crate) direct: Option<Direct<'a>>,
    pub(crate) tally: Option<SkewTally>,
    memory: usize,
    limit: usize,
    pairs: Vec<u8>,
    starts: Vec<u32>,
    entries: Vec<u64>,
    key: Vec<u8>,
    names: foldhash::HashSet<Vec<u8>>,
}

/// A buffer of about this size is sorted within the last-level cache (`sort` benchmark).
const QUICK_BYTES: usize = 8 << 20;

impl<'a> Collector<'a> {
    pub fn new(shuffle: &'a Shuffle, memory: usize) -> Self {
        let (counters, pairs, starts, entries, key, names) = Default::default();
        Self {
            shuffle,
            counters,
            feed: None,
            direct: None,
            tally: None,
            memory,
            limit: memory.min(QUICK_BYTES),
            pairs,
            starts,
            entries,
            key,
            names,
        }
    }

    /// Gives up half its memory, for a table, and returns how much that is.
    pub fn share_memory(&mut self) -> usize {
        self.memory /= 2;
        self.limit = self.limit.min(self.memory);
        self.memory
    }

    /// Gives up all of it, for a mapper that pushes no pairs.
    pub fn take_memory(&mut self) -> usize {
        std::mem::take(&mut self.memory)
    }

    /// Pairs with equal keys from one collector keep their order.
    #[inline(always)]
    pub fn push(&mut self, pair: Pair) -> Result {
        self.push_ending(pair, [])
    }

    #[inline(always)]
    fn push_ending<const N: usize>(&mut self, pair: Pair, end: [u8; N]) -> Result {
        self.starts.push(self.pairs.len() as u32);
        let len = self.pairs.len() + pair.most_len() + N;
        cache::reserve(&mut self.pairs, len);
        pair.write_ending(end, &mut self.pairs);
        if self.pairs.len() + self.starts.len() * (4 + sort::ENTRY_BYTES) > self.limit { self.seal() } else { Ok(()) }
    }

    /// Adds a finished row, for [`crate::CopyRows`]. Keys may be equal only if one collector gets them all.
    #[inline(always)]
    pub fn push_row(&mut self, key: &[u8], row: &[u8]) -> Result {
        self.push_row_ending(key, [], row)
    }

    /// The same for the key that is `key` and then `end`, which spares it a copy.
    #[inline(always)]
    pub fn push_row_ending<const N: usize>(&mut self, key: &[u8], end: [u8; N], row: &[u8]) -> Result {
        // To count a part's top rows, one thread must see them all; otherwise a range may be cut anywhere.
        let group_len = if self.shuffle.top.is_some() { self.shuffle.parts.prefix(key).len() } else { key.len() + N };
        self.push_ending(Pair { key, group_len, value: row }, end)
    }

    /// For [`crate::Flow::Copy`]: sends each row, given with its position, to the part whose prefix stands at its index.
    #[inline]
    pub fn copy_rows<'r>(&mut self, prefixes: &Keys, row: impl Fn(usize) -> (u64, &'r [u8])) -> Result {
        if let Some(direct) = &mut self.direct {
            return direct.deal(self.shuffle, prefixes, |index| row(index).1);
        }
        let mut key = std::mem::take(&mut self.key);
        for (index, prefix) in prefixes.iter().enumerate() {
            let (position, row) = row(index);
            prefix.clone_into(&mut key);
            self.put_position(&mut key, position);
            self.push_row(&key, row)?;
        }
        self.key = key;
        Ok(())
    }

    /// Ends a key with what puts pairs in input order: feed after feed, and in a feed by their rows' positions.
    #[inline(always)]
    pub fn put_position(&self, key: &mut Vec<u8>, position: u64) {
        if let Some(feed) = self.feed {
            key.extend_from_slice(&feed.to_be_bytes());
        }
        key.extend_from_slice(&position.to_be_bytes());
    }

    /// Whether this is a dry run, which wants [`Self::tally`] called for each pair.
    pub fn is_tallying(&self) -> bool {
        self.tally.is_some()
    }

    /// `key` is a part's prefix, then what [`crate::Stage::describe_key`] can read, if anything.
    pub fn tally(&mut self, key: &[u8]) {
        if let Some(tally) = &mut self.tally {
            tally.count(self.shuffle.parts, key);
        }
    }

    /// Refuses too many parts among a table's keys from number `first` on, without waiting for the table to fill.
    pub fn check_parts(&mut self, table: &Table, first: usize) -> Result {
        for key in
            (first..table.len()).take_while(|_| self.shuffle.parts == Parts::Named).map(|number| table.key(number))
        {
            let prefix = Parts::Named.prefix(key);
            if !self.names.contains(prefix) {
                self.names.insert(prefix.into());
                self.shuffle.add_name(prefix)?;
            }
        }
        Ok(())
    }

    /// Turns a table into a run, and empties it. `value` appends a key's value and returns its group's length.
    /// `soon` hears of each key's number a little earlier, to prefetch its value.
    pub fn seal_table(
        &mut self,
        table: &mut Table,
        soon: impl Fn(usize),
        mut value: impl FnMut(usize, &[u8], &mut Vec<u8>) -> Result<usize>,
    ) -> Result {
        let (mut run, mut bytes, mut entries) = (self.shuffle.run(), Vec::new(), Vec::new());
        for (sorted, key) in table.sorted(&mut entries) {
            soon(sorted.later);
            bytes.clear();
            let group_len = value(sorted.id, key, &mut bytes)?;
            run.push(Pair { key, group_len, value: &bytes })?;
        }
        table.clear();
        run.finish()
    }

    /// Turns what is buffered into a run. Call it once more at the end.
    pub fn seal(&mut self) -> Result {
        let pair = |start: usize| Pair::read(&self.pairs[start..]).map(|(pair, _)| pair);
        let sorted = sort::order(&mut self.entries, self.starts.iter().copied(), |start| {
            pair(start).map_or(&[], |pair| pair.key)
        });
        let (mut run, mut group, mut rank) = (self.shuffle.run(), None, 0);
        for SortedId { id: start, later, .. } in sorted {
            [later, later + 48, later + 96].into_iter().for_each(|at| prefetch(&self.pairs, at));
            let Some((pair, len)) = Pair::read(&self.pairs[start..]) else { continue };
            if let Some(top) = self.shuffle.top {
                rank = if group.replace(pair.group()) == Some(pair.group()) { rank + 1 } else { 0 };
                if rank >= top {
                    continue;
                }
            }
            run.push_written(pair, &self.pairs[start..start + len])?;
        }
        run.finish()?;
        self.pairs.clear();
        self.starts.clear();
        // Runs grow with the job, so that their number grows only with its logarithm until the memory is used up.
        self.limit = self.memory.min(QUICK_BYTES.max(self.shuffle.bytes() / 32));
        Ok(())
    }
}
