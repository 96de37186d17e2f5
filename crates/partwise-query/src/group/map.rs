//! The map side of `group`: combines rows in a table, which becomes a run when memory is short or the input ends.
//!
//! A group's states are the value of its own key. The values that an aggregate needs sorted follow as pairs of their
//! own, under that key, a byte for the aggregate, and whatever orders them.

use partwise_base::Result;
use partwise_engine::key::Keys;
use partwise_engine::{BATCH, Collector, Mapper, Pair};
use partwise_format::input::{Block, Reader};

use super::Group;
use super::shards::Dealer;
use super::totals::GroupTable;
use crate::aggregate::{Arrival, Use, with_columns};
use crate::rows::{Batch, Evaluator};
use crate::value::Cell;

pub struct GroupMapper<'a> {
    evaluator: Evaluator<'a>,
    combiner: GroupCombiner<'a>,
}

struct GroupCombiner<'a> {
    job: &'a Group,
    /// Known from the first batch on.
    memory: Option<usize>,
    totals: GroupTable,
    dealer: Option<Dealer<'a>>,
    keys: Keys,
}

const FIRST_KEY: usize = 2;

impl<'a> GroupMapper<'a> {
    pub fn new(job: &'a Group, reader: &'a Reader) -> Self {
        let totals = GroupTable::new(&job.aggregates.uses);
        let combiner = GroupCombiner { job, memory: None, totals, dealer: None, keys: Keys::default() };
        Self { evaluator: job.reading.rows.evaluator(reader), combiner }
    }
}

impl Mapper for GroupMapper<'_> {
    fn map(&mut self, block: &mut Block, out: &mut Collector) -> Result {
        self.evaluator.each_batch(block, out, |batch, out| self.combiner.add(batch, out))
    }

    fn finish(&mut self, out: &mut Collector) -> Result {
        if let Some(dealer) = &mut self.combiner.dealer {
            dealer.finish(out)?;
        }
        self.combiner.totals.seal(&self.combiner.job.aggregates.uses, out)
    }
}

impl GroupCombiner<'_> {
    fn add(&mut self, batch: Batch, out: &mut Collector) -> Result {
        self.make_keys(&batch);
        if out.is_tallying() {
            self.keys.iter().for_each(|key| out.tally(key));
        }
        let (frame, aggregates) = (batch.frame, &self.job.aggregates);
        let first = FIRST_KEY + self.job.keys.len();
        let columns: Vec<_> = (first..).zip(aggregates.results()).map(|(result, _)| frame.result(result)).collect();
        let pushes_pairs = || aggregates.uses.iter().any(|used| used.arrival == Arrival::Ordered);
        let claim = || if pushes_pairs() { out.share_memory() } else { out.take_memory() };
        let (memory, known) = (*self.memory.get_or_insert_with(claim), self.totals.len());
        let is_dealt = match &mut self.dealer {
            Some(dealer) => dealer.deal(&self.keys, &columns, out)?,
            None => false,
        };
        if !is_dealt {
            let position = |at: usize| batch.block.position(batch.rows[at]);
            self.totals.add(&aggregates.uses, (&self.keys, &columns), position, batch.heap, out)?;
        }
        if self.dealer.is_none() && self.would_gain_from_shards(known, memory, out.shuffle.budget.threads) {
            return self.start_dealing(memory, out);
        }
        let mut sorted = 0;
        for (used, columns) in with_columns(&aggregates.uses, &columns) {
            used.mark(columns, batch.heap, &mut out.counters);
            if used.arrival == Arrival::Ordered {
                self.push_ordered(sorted, used, columns, &batch, out)?;
            }
            sorted += u8::from(used.is_sorted());
        }

        if self.totals.memory() > memory {
            self.totals.seal(&aggregates.uses, out)?;
        }
        Ok(())
    }

    /// Whether, with many groups `known`, nine in ten of the last keys were still new (`phone` benchmark).
    fn would_gain_from_shards(&self, known: usize, memory: usize, threads: usize) -> bool {
        let are_many = known >= 1 << 15 && self.totals.len() - known > BATCH * 9 / 10;
        are_many && threads > 1 && memory >= 64 << 20 && self.job.aggregates.uses.iter().all(Use::takes_bare_cells)
    }

    /// Keeps a quarter of `memory`, for the batches that the shards do not take.
    fn start_dealing(&mut self, memory: usize, out: &mut Collector) -> Result {
        let kept = *self.memory.insert(memory / 4);
        self.dealer = Some(Dealer::new(self.job, out.shuffle.budget.threads, memory - kept));
        if self.totals.memory() > kept {
            // An emptied table would hold on to its room.
            let uses = &self.job.aggregates.uses;
            std::mem::replace(&mut self.totals, GroupTable::new(uses)).seal(uses, out)?;
        }
        Ok(())
    }

    fn make_keys(&mut self, Batch { frame, heap, .. }: &Batch) {
        let columns: Vec<_> =
            (FIRST_KEY..).zip(&self.job.keys).map(|(result, &kind)| (kind, frame.result(result))).collect();
        self.job.route.make_keys([frame.result(0), frame.result(1)], &columns, heap, &mut self.keys);
    }

    /// `index` is the aggregate's place among those whose values are sorted.
    fn push_ordered(&self, index: u8, used: &Use, columns: &[&[Cell]], batch: &Batch, out: &mut Collector) -> Result {
        let (mut key, mut value) = (Vec::new(), Vec::new());
        for (at, group) in self.keys.iter().enumerate().filter(|(at, _)| columns[0][*at] != Cell::NULL) {
            group.clone_into(&mut key);
            key.push(index);
            value.clear();
            used.put_pair(columns, (at, batch.block.position(batch.rows[at])), batch.heap, [&mut key, &mut value]);
            out.push(Pair { key: &key, group_len: group.len(), value: &value })?;
        }
        Ok(())
    }
}
