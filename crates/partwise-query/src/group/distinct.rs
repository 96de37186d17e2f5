//! The distinct values of a table's groups, for the aggregates that take each value once.
//!
//! A value is kept under its group's number, which is shorter than the group's key, and quicker to hash and to sort.

use partwise_base::Result;
use partwise_engine::cache::AHEAD;
use partwise_engine::key::{Keys, append, same};
use partwise_engine::{Collector, Table, TextColumns};

use crate::aggregate::{Arrival, Use};
use crate::value::{Cell, Heap, Kind};

#[derive(Default)]
pub struct DistinctValues {
    /// By the aggregate's place among those whose values are sorted.
    sets: Vec<ValueSet>,
    /// The rows of a batch that have a value.
    groups: Vec<u32>,
    values: Vec<Cell>,
    keys: Keys,
    numbers: Vec<u32>,
}

/// A sort finds repeats too, so hashing pays only if there are many. One batch in [`SAMPLED`] is hashed to find out.
#[derive(Default)]
struct ValueSet {
    hashed: Table,
    listed: Table,
    batches: usize,
    has_repeats: bool,
}

const SAMPLED: usize = 64;

impl ValueSet {
    fn add(&mut self, keys: &Keys, numbers: &mut Vec<u32>) {
        if self.has_repeats || self.batches.is_multiple_of(SAMPLED) {
            let most = self.hashed.len() + keys.len();
            self.hashed.number(keys, numbers);
            // At this rate in the sample, each value has come about twice in all.
            self.has_repeats |= (most - self.hashed.len()) * SAMPLED > 2 * keys.len();
        } else {
            self.listed.list(keys);
        }
        self.batches += 1;
    }
}

const NUMBER_BYTES: usize = size_of::<u32>();

impl DistinctValues {
    pub fn is_empty(&self) -> bool {
        self.sets.iter().all(|set| set.hashed.is_empty() && set.listed.is_empty())
    }

    pub fn memory(&self) -> usize {
        self.sets.iter().map(|set| set.hashed.memory() + set.listed.memory()).sum()
    }

    pub fn add(&mut self, index: usize, used: &Use, all_groups: &[u32], column: &[Cell], heap: &Heap) {
        let Self { sets, groups, values, keys, numbers } = self;
        groups.resize(column.len(), 0);
        values.resize(column.len(), Cell::NULL);
        let mut count = 0;
        for (&group, &value) in all_groups.iter().zip(column) {
            (groups[count], values[count]) = (group, value);
            count += usize::from(value != Cell::NULL);
        }
        let (groups, columns) = (&groups[..count], &[&values[..count]][..]);
        let (lead, bytes) = (|at: usize| groups[at].swap_bytes(), &heap.bytes[..]);
        let texts = TextColumns { count, lead_len: NUMBER_BYTES, lead, bytes, columns, range: Cell::range };
        let are_texts = used.value.kind() == Kind::Text && used.arrival == Arrival::Distinct { is_reversed: false };
        if !(are_texts && keys.fill_with_texts(&texts)) {
            keys.clear();
            for (at, group) in groups.iter().enumerate() {
                keys.bytes.extend_from_slice(&group.to_be_bytes());
                used.put_pair(columns, (at, 0), heap, [&mut keys.bytes, &mut Vec::new()]);
                keys.end();
            }
        }
        sets.resize_with(sets.len().max(index + 1), ValueSet::default);
        sets[index].add(keys, numbers);
    }

    /// Turns them into runs, and empties itself. `order` has the numbers of `groups` in the order of their keys.
    pub fn seal(&mut self, groups: &Table, order: &[u32], out: &mut Collector) -> Result {
        let mut ranks = vec![0u32; order.len()];
        for (rank, &group) in (0..).zip(order) {
            ranks[group as usize] = rank;
        }
        for (index, set) in (0..=u8::MAX).zip(&mut self.sets) {
            // One run merges more quickly than two.
            if set.hashed.len() < set.listed.len() / 8 {
                let hashed = std::mem::take(&mut set.hashed);
                self.keys.clear();
                (0..hashed.len()).for_each(|number| self.keys.push(hashed.key(number)));
                set.listed.list(&std::mem::take(&mut self.keys));
            }
            for table in [&mut set.hashed, &mut set.listed] {
                for number in 0..table.len() {
                    let lead = table.key_mut(number).first_chunk_mut().expect("a group's number comes first");
                    *lead = ranks[u32::from_be_bytes(*lead) as usize].to_be_bytes();
                }
                write_run(table, index, (groups, order), out)?;
                *table = Table::default();
            }
        }
        Ok(())
    }
}

/// The keys of `values` start with their groups' ranks.
fn write_run(values: &mut Table, index: u8, (groups, order): (&Table, &[u32]), out: &mut Collector) -> Result {
    let (mut run, mut scratch, mut last) = (out.shuffle.run(), Vec::new(), &[][..]);
    // The group's key and the aggregate's index.
    let mut key = Vec::new();
    for (_, ranked) in values.sorted(&mut scratch) {
        let (rank, value) = ranked.split_first_chunk().expect("a group's rank comes first");
        if last.first_chunk() != Some(rank) {
            let group =
                |ahead: usize| order[(u32::from_be_bytes(*rank) as usize + ahead).min(order.len() - 1)] as usize;
            groups.prefetch(group(AHEAD / 2), group(AHEAD));
            key.clear();
            append(&mut key, groups.key(group(0)));
            key.push(index);
        } else if same(last, ranked) {
            continue;
        }
        last = ranked;
        run.push_joined([&key, value], key.len() - 1)?;
    }
    run.finish()
}
