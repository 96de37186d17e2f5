//! The distinct values of a table's groups, for the aggregates that take each value once and in order.
//!
//! A value is kept under its group's number, which is shorter than the group's key, and quicker to hash and to sort.

use partwise_base::Result;
use partwise_engine::cache::AHEAD;
use partwise_engine::key::{Keys, append};
use partwise_engine::{Collector, Pair, Table};

use crate::aggregate::Use;
use crate::value::{Cell, Heap};

#[derive(Default)]
pub struct DistinctValues {
    /// By the aggregate's place among those whose values are sorted.
    sets: Vec<Table>,
    keys: Keys,
    numbers: Vec<u32>,
}

impl DistinctValues {
    pub fn is_empty(&self) -> bool {
        self.sets.iter().all(Table::is_empty)
    }

    pub fn memory(&self) -> usize {
        self.sets.iter().map(Table::memory).sum()
    }

    pub fn add(&mut self, index: usize, used: &Use, groups: &[u32], column: &[Cell], heap: &Heap) {
        let Self { sets, keys, numbers } = self;
        keys.clear();
        for (at, group) in groups.iter().enumerate().filter(|(at, _)| column[*at] != Cell::NULL) {
            keys.bytes.extend_from_slice(&group.to_be_bytes());
            used.put_pair(&[column], (at, 0), heap, [&mut keys.bytes, &mut Vec::new()]);
            keys.end();
        }
        sets.resize_with(sets.len().max(index + 1), Table::default);
        sets[index].number(keys, numbers);
    }

    /// Turns them into runs, and empties itself. `order` has the numbers of `groups` in the order of their keys.
    pub fn seal(&mut self, groups: &Table, order: &[u32], out: &mut Collector) -> Result {
        let mut ranks = vec![0u32; order.len()];
        for (rank, &group) in (0..).zip(order) {
            ranks[group as usize] = rank;
        }
        for (index, mut set) in (0..=u8::MAX).zip(self.sets.drain(..)) {
            for number in 0..set.len() {
                let lead = set.key_mut(number).first_chunk_mut().expect("a group's number comes first");
                *lead = ranks[u32::from_be_bytes(*lead) as usize].to_be_bytes();
            }
            write_run(&mut set, index, (groups, order), out)?;
        }
        Ok(())
    }
}

/// The keys of `values` start with their groups' ranks.
fn write_run(values: &mut Table, index: u8, (groups, order): (&Table, &[u32]), out: &mut Collector) -> Result {
    let (mut run, mut scratch, mut key) = (out.shuffle.run(), Vec::new(), Vec::new());
    for (_, ranked) in values.sorted(&mut scratch) {
        let (rank, value) = ranked.split_first_chunk().expect("a group's rank comes first");
        let group = |ahead: usize| order[(u32::from_be_bytes(*rank) as usize + ahead).min(order.len() - 1)] as usize;
        groups.prefetch(group(AHEAD / 2), group(AHEAD));
        key.clear();
        append(&mut key, groups.key(group(0)));
        let group_len = key.len();
        key.push(index);
        append(&mut key, value);
        run.push(Pair { key: &key, group_len, value: &[] })?;
    }
    run.finish()
}
