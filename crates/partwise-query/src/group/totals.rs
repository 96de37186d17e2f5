//! A table of groups with their states.

use partwise_base::Result;
use partwise_engine::key::Keys;
use partwise_engine::{Collector, Table};

use super::distinct::DistinctValues;
use crate::aggregate::{Arrival, ReduceRoom, States, Use, with_columns};
use crate::value::{Cell, Heap};

pub struct GroupTable {
    groups: Table,
    states: States,
    distinct: DistinctValues,
    numbers: Vec<u32>,
}

impl GroupTable {
    pub fn new(uses: &[Use]) -> Self {
        let (groups, distinct, numbers) = Default::default();
        Self { groups, states: States::new(uses, ReduceRoom::default()), distinct, numbers }
    }

    pub fn len(&self) -> usize {
        self.groups.len()
    }

    pub fn memory(&self) -> usize {
        self.groups.memory() + self.states.memory() + self.distinct.memory()
    }

    /// Adds a row for each key. `columns` has what the aggregates take.
    pub fn add(
        &mut self,
        uses: &[Use],
        (keys, columns): (&Keys, &[&[Cell]]),
        position: impl Fn(usize) -> u64,
        heap: &mut Heap,
        out: &mut Collector,
    ) -> Result {
        let Self { groups, states, distinct, numbers } = self;
        let known = groups.len();
        groups.number_early(keys, numbers, states.prefetcher());
        out.check_parts(groups, known)?;
        states.grow(groups.len());
        for (index, (used, columns)) in with_columns(uses, columns).filter(|(used, _)| used.is_sorted()).enumerate() {
            if let Arrival::Distinct { .. } = used.arrival {
                distinct.add(index, used, numbers, columns[0], heap);
            }
        }
        states.add(uses, numbers, columns, position, heap)
    }

    /// Turns it into a run, and empties it. A large state becomes several pairs.
    pub fn seal(&mut self, uses: &[Use], out: &mut Collector) -> Result {
        let (mut run, mut entries) = (out.shuffle.run(), Vec::new());
        let (has_distinct, mut order) = (!self.distinct.is_empty(), Vec::new());
        let has_held = self.states.held_memory() > 0;
        for (sorted, key) in self.groups.sorted(&mut entries) {
            let group = sorted.id;
            self.states.prefetcher()(sorted.later);
            if has_held {
                self.states.prefetch_held(sorted.sooner);
            }
            if has_distinct {
                order.push(group as u32);
            }
            let mut has_more = true;
            while has_more {
                run.push_with(key, key.len(), |value| has_more = self.states.write(group, value))?;
            }
        }
        drop(entries);
        run.finish()?;
        self.distinct.seal(&self.groups, &order, out)?;
        self.groups.clear();
        self.states.clear(uses);
        Ok(())
    }
}
