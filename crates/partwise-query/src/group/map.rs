//! The map side of `group`: combines rows in a table, which becomes a run when memory is short or the input ends.
//!
//! A group's folds are the value of its own key. Each value of a list follows, under that key, the list's index, and
//! whatever tells the value from the others.

use partwise_base::Result;
use partwise_engine::key::Keys;
use partwise_engine::{BATCH, Collector, Mapper, Pair, Table, cache};
use partwise_format::input::{Block, Reader};

use super::Group;
use super::scope::List;
use super::shards::Dealer;
use super::totals::Totals;
use crate::order::Order;
use crate::rows::{Batch, Evaluator};
use crate::value::{Cell, key};

pub struct GroupMapper<'a> {
    evaluator: Evaluator<'a>,
    combiner: Combiner<'a>,
}

struct Combiner<'a> {
    job: &'a Group,
    /// Known from the first batch on.
    memory: Option<usize>,
    totals: Totals,
    dealer: Option<Dealer<'a>>,
    /// The distinct values of all groups, and the length of each one's group.
    distinct: Table,
    group_lens: Vec<u32>,
    keys: Keys,
    list_keys: Keys,
    numbers: Vec<u32>,
}

const FIRST_KEY: usize = 2;

impl<'a> GroupMapper<'a> {
    pub fn new(job: &'a Group, reader: &'a Reader) -> Self {
        let (memory, dealer, distinct, group_lens, keys, list_keys, numbers) = Default::default();
        let totals = Totals::new(job.states());
        let combiner = Combiner { job, memory, totals, dealer, distinct, group_lens, keys, list_keys, numbers };
        Self { evaluator: job.reading.rows.evaluator(reader), combiner }
    }
}

impl Mapper for GroupMapper<'_> {
    fn map(&mut self, block: &mut Block, out: &mut Collector) -> Result {
        self.evaluator.each_batch(block, out, |batch, out| self.combiner.add(batch, out))
    }

    fn finish(&mut self, out: &mut Collector) -> Result {
        self.combiner.dealer.as_mut().map_or(Ok(()), |dealer| dealer.finish(out))?;
        self.combiner.seal(out)
    }
}

impl Combiner<'_> {
    fn add(&mut self, mut batch: Batch, out: &mut Collector) -> Result {
        self.make_keys(&batch);
        if out.is_tallying() {
            self.keys.iter().for_each(|key| out.tally(key));
        }
        let (job, position) = (self.job, |at: usize| batch.block.position(batch.rows[at]));
        let mut result = FIRST_KEY + job.keys.len() + job.aggregates.folds.len();
        let columns: Vec<_> = (FIRST_KEY + job.keys.len()..result).map(|result| batch.frame.result(result)).collect();
        let claim = || if job.aggregates.lists.is_empty() { out.take_memory() } else { out.share_memory() };
        let (memory, known) = (*self.memory.get_or_insert_with(claim), self.totals.len());
        if !self.dealer.as_mut().map_or(Ok(false), |dealer| dealer.deal(&self.keys, &columns, out))? {
            self.totals.add(&self.keys, &columns, position, batch.heap, out)?;
        }
        if self.dealer.is_none() && self.would_gain_from_shards(known, memory, out.shuffle.budget.threads) {
            return self.start_dealing(memory, out);
        }
        for (index, list) in (0..).zip(&job.aggregates.lists) {
            self.add_to_list(index, list, result, &mut batch, out)?;
            result += list.results().count();
        }

        if self.totals.memory() + self.distinct.memory() + size_of_val(&self.group_lens[..]) > memory {
            self.seal(out)?;
        }
        Ok(())
    }

    /// Whether, with many groups `known`, nine in ten of the last keys were still new (`phone` benchmark).
    fn would_gain_from_shards(&self, known: usize, memory: usize, threads: usize) -> bool {
        let are_many = known >= 1 << 15 && self.totals.len() - known > BATCH * 9 / 10;
        are_many
            && threads > 1
            && memory >= 64 << 20
            && self.job.aggregates.lists.is_empty()
            && self.job.aggregates.folds.iter().all(|(fold, _)| fold.takes_bare_cells())
    }

    /// Keeps a quarter of `memory`, for the batches that the shards do not take.
    fn start_dealing(&mut self, memory: usize, out: &mut Collector) -> Result {
        let kept = *self.memory.insert(memory / 4);
        self.dealer = Some(Dealer::new(self.job, out.shuffle.budget.threads, memory - kept));
        if self.totals.memory() > kept {
            // An emptied table would hold on to its room.
            std::mem::replace(&mut self.totals, Totals::new(self.job.states())).seal(out)?;
        }
        Ok(())
    }

    fn make_keys(&mut self, Batch { frame, heap, .. }: &Batch) {
        let columns: Vec<_> =
            (FIRST_KEY..).zip(&self.job.keys).map(|(result, &kind)| (kind, frame.result(result))).collect();
        self.job.route.make_keys([frame.result(0), frame.result(1)], &columns, heap, &mut self.keys);
    }

    fn add_to_list(&mut self, index: u8, list: &List, result: usize, batch: &mut Batch, out: &mut Collector) -> Result {
        let Batch { rows, frame, heap, block } = batch;
        let values = || {
            frame
                .result(result)
                .iter()
                .zip(self.keys.iter())
                .enumerate()
                .filter(|(_, (value, _))| **value != Cell::NULL)
        };
        let keys = &mut self.list_keys;
        keys.clear();
        match list {
            List::Distinct(typed) => {
                for (_, (&value, group)) in values() {
                    keys.bytes.extend_from_slice(group);
                    keys.bytes.push(index);
                    key::put(typed.kind(), value, heap, &mut keys.bytes);
                    keys.end();
                }
                self.distinct.number(keys, &mut self.numbers);
                self.group_lens.resize(self.distinct.len(), 0);
                values()
                    .zip(&self.numbers)
                    .for_each(|((_, (_, group)), &number)| self.group_lens[number as usize] = group.len() as u32);
            }
            List::Joined { order, .. } => {
                let (order, key) = (order.columns(frame, result + 1), &mut keys.bytes);
                for (at, (&value, group)) in values() {
                    group.clone_into(key);
                    key.push(index);
                    Order::put(&order, at, heap, key);
                    key.extend_from_slice(&block.position(rows[at]).to_be_bytes());
                    out.push(Pair { key, group_len: group.len(), value: heap.text(value) })?;
                }
            }
        }
        Ok(())
    }

    fn seal(&mut self, out: &mut Collector) -> Result {
        self.totals.seal(out)?;
        out.seal_table(
            &mut self.distinct,
            |number| cache::prefetch(&self.group_lens, number),
            |number, _, _| Ok(self.group_lens[number] as usize),
        )?;
        self.group_lens.clear();
        Ok(())
    }
}
