//! A table of groups with their states.

use partwise_base::Result;
use partwise_engine::key::Keys;
use partwise_engine::{Collector, Table};

use super::fold::States;
use crate::value::{Cell, Heap};

pub struct Totals {
    groups: Table,
    states: States,
    numbers: Vec<u32>,
}

impl Totals {
    pub fn new(states: States) -> Self {
        Self { groups: Table::default(), states, numbers: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.groups.len()
    }

    pub fn memory(&self) -> usize {
        self.groups.memory() + self.states.memory()
    }

    /// Adds a row for each key. `columns` has what each fold takes.
    pub fn add(
        &mut self,
        keys: &Keys,
        columns: &[impl AsRef<[Cell]>],
        position: impl Fn(usize) -> u64,
        heap: &mut Heap,
        out: &mut Collector,
    ) -> Result {
        let Self { groups, states, numbers } = self;
        let known = groups.len();
        groups.number_early(keys, numbers, |group| states.prefetch(group));
        out.check_parts(groups, known)?;
        states.grow(groups.len());
        (0..)
            .zip(columns)
            .try_for_each(|(fold, values)| states.add_column(fold, numbers, values.as_ref(), &position, heap))
    }

    /// Turns it into a run, and empties it.
    pub fn seal(&mut self, out: &mut Collector) -> Result {
        let Self { groups, states, .. } = self;
        let write = |group, key: &[u8], value: &mut Vec<u8>| {
            states.write(group, value);
            Ok(key.len())
        };
        out.seal_table(groups, |group| states.prefetch(group), write)?;
        states.clear();
        Ok(())
    }
}
