//! A table of groups with their states.

use partwise_base::Result;
use partwise_engine::key::Keys;
use partwise_engine::{Collector, Pair, Table};

use crate::aggregate::{ReduceRoom, States, Use};
use crate::value::{Cell, Heap};

pub struct GroupTable {
    groups: Table,
    states: States,
    numbers: Vec<u32>,
}

impl GroupTable {
    pub fn new(uses: &[Use]) -> Self {
        Self { groups: Table::default(), states: States::new(uses, ReduceRoom::default()), numbers: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.groups.len()
    }

    pub fn memory(&self) -> usize {
        self.groups.memory() + self.states.memory()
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
        let Self { groups, states, numbers } = self;
        let known = groups.len();
        groups.number_early(keys, numbers, |group| states.prefetch(group));
        out.check_parts(groups, known)?;
        states.grow(groups.len());
        states.add(uses, numbers, columns, position, heap)
    }

    /// Turns it into a run, and empties it. A large state becomes several pairs.
    pub fn seal(&mut self, uses: &[Use], out: &mut Collector) -> Result {
        let (mut run, mut value, mut entries) = (out.shuffle.run(), Vec::new(), Vec::new());
        let upcoming = std::cell::Cell::new(0);
        for (group, key) in self.groups.sorted(&mut entries, |group| upcoming.set(group)) {
            self.states.prefetch(upcoming.get());
            let mut has_more = true;
            while has_more {
                value.clear();
                has_more = self.states.write(group, &mut value);
                run.push(Pair { key, group_len: key.len(), value: &value })?;
            }
        }
        self.groups.clear();
        self.states.clear(uses);
        run.finish()
    }
}
