//! Combines a thread's pairs in a table, which becomes a run whenever it outgrows its share of the memory.

use std::sync::Arc;

use partwise_engine::{Collector, Table, cache};

use crate::emit::PairBatch;
use crate::sink::{BatchPlace, PairSink};
use crate::{Result, Value, value};

/// Folds the values of a group into one, first within each thread and then across threads and spills.
///
/// Values and partial totals meet in any order and any grouping. So the output is the same for any threads and memory
/// only if combining is **associative and commutative**, as sums of integers, minima and unions of ordered sets are.
/// Sums of floats and "the first value" are not; for those, use a [`Reducer`](crate::Reducer) alone.
#[diagnostic::on_unimplemented(note = "for a closure, call `combine` rather than `combiner`")]
pub trait Combiner<V>: Send + Sync + 'static {
    /// Adds `value`, which may itself be a total, to `total`. An error fails the job.
    fn combine(&self, total: &mut V, value: V) -> Result;
}

/// A combiner with its loop compiled around it, so that a batch takes one dynamic call.
pub(crate) trait Fold<V>: Combiner<V> {
    /// Moves each value into the total with its number; a number one past the end starts a total.
    fn fold(&self, numbers: &[u32], values: &mut Vec<V>, totals: &mut Vec<V>, pair: &mut Option<usize>) -> Result;
}

impl<V, C: Combiner<V>> Fold<V> for C {
    fn fold(&self, numbers: &[u32], values: &mut Vec<V>, totals: &mut Vec<V>, pair: &mut Option<usize>) -> Result {
        for (index, (&number, value)) in numbers.iter().zip(values.drain(..)).enumerate() {
            *pair = Some(index);
            match totals.get_mut(number as usize) {
                Some(total) => self.combine(total, value)?,
                None => totals.push(value),
            }
        }
        *pair = None;
        Ok(())
    }
}

pub(crate) struct Combining<V> {
    combiner: Arc<dyn Fold<V>>,
    table: Table,
    numbers: Vec<u32>,
    totals: Vec<V>,
    /// What the totals owned when they were last weighed, and all that was added to them since.
    heap: usize,
    limit: Option<usize>,
}

impl<V: Value> Combining<V> {
    pub fn new(combiner: Arc<dyn Fold<V>>) -> Self {
        Self { combiner, table: Table::default(), numbers: Vec::new(), totals: Vec::new(), heap: 0, limit: None }
    }

    /// Weighing takes a walk over all totals, so it waits until what was added could have filled the room. Then at
    /// least half the room is free again, and the walks cost no more in all than the values that caused them.
    fn is_full(&mut self, limit: usize) -> bool {
        let fixed = self.table.memory() + size_of_val(&self.totals[..]);
        if fixed + self.heap <= limit {
            return false;
        }
        self.heap = self.totals.iter().map(value::heap_bytes).sum();
        fixed + self.heap > limit / 2
    }
}

impl<V: Value> PairSink<V> for Combining<V> {
    fn take(&mut self, batch: &mut PairBatch<V>, place: &mut BatchPlace, out: &mut Collector) -> Result {
        if self.limit.is_none() {
            batch.values.first().map_or(Ok(()), value::check)?;
        }
        let (limit, known) = (*self.limit.get_or_insert_with(|| out.share_memory()), self.table.len());
        self.heap += batch.values.iter().map(value::heap_bytes).sum::<usize>();
        // A total may cross into the cache line in which the next one starts.
        let soon = |number| [number, number + 1].into_iter().for_each(|at| cache::prefetch(&self.totals, at));
        self.table.number_early(&batch.keys, &mut self.numbers, soon);
        cache::reserve(&mut self.totals, self.table.len());
        self.combiner.fold(&self.numbers, &mut batch.values, &mut self.totals, &mut place.pair)?;
        out.check_parts(&self.table, known)?;
        if self.is_full(limit) { self.finish(out) } else { Ok(()) }
    }

    fn finish(&mut self, out: &mut Collector) -> Result {
        out.seal_table(
            &mut self.table,
            |number| cache::prefetch(&self.totals, number),
            |number, key, bytes| value::encode(&self.totals[number], bytes).map(|()| key.len()),
        )?;
        self.totals.clear();
        self.heap = 0;
        Ok(())
    }
}
