//! Totals that all threads share, for jobs with very many groups.
//!
//! With a table for each thread, each thread would store, sort and merge nearly every group. Here a key's hash chooses
//! one of several tables, and a thread locks a table only when it has a batch for it. A group may still turn up in any
//! number of runs, so it does not matter which rows come this way, or when a shard is sealed.

use std::hash::BuildHasher;
use std::sync::{Arc, Mutex, MutexGuard};

use foldhash::fast::RandomState;
use partwise_base::{Result, lock};
use partwise_engine::key::{Keys, first_16};
use partwise_engine::{BATCH, Collector};

use super::Group;
use super::totals::GroupTable;
use crate::value::{Cell, Heap};

const MOST_SHARDS: usize = 128;

pub struct Shards {
    /// A power of two of them.
    totals: Vec<Mutex<GroupTable>>,
    hasher: RandomState,
}

/// One thread's way to the shards.
pub struct Dealer<'a> {
    job: &'a Group,
    shards: Arc<Shards>,
    /// For each shard.
    memory: usize,
    queues: Vec<ShardQueue>,
    /// For each shard, the rows of the batch that go to it.
    chosen: Vec<[u16; BATCH]>,
}

/// Rows that wait for their shard.
struct ShardQueue {
    keys: Keys,
    columns: Vec<Vec<Cell>>,
}

impl<'a> Dealer<'a> {
    /// `memory` is each thread's share.
    pub fn new(job: &'a Group, threads: usize, memory: usize) -> Self {
        let mut live = lock(&job.shards);
        let shards = live.upgrade().unwrap_or_else(|| {
            let totals = (0..(4 * threads).next_power_of_two().min(MOST_SHARDS))
                .map(|_| GroupTable::new(&job.aggregates.uses).into());
            Arc::new(Shards { totals: totals.collect(), hasher: RandomState::default() })
        });
        *live = Arc::downgrade(&shards);
        let queue = |_| ShardQueue { keys: Keys::default(), columns: vec![Vec::new(); job.aggregates.uses.len()] };
        let count = shards.totals.len();
        Self {
            job,
            shards,
            memory: (memory / count * threads).min(memory),
            queues: (0..count).map(queue).collect(),
            chosen: vec![[0; BATCH]; count],
        }
    }

    /// Takes the rows, unless a value needs the batch's heap, or a frequent key would make threads queue for its shard.
    pub fn deal(&mut self, keys: &Keys, columns: &[&[Cell]], out: &mut Collector) -> Result<bool> {
        if columns.iter().any(|cells| cells.iter().fold(false, |any, cell| any | cell.index().is_some())) {
            return Ok(false);
        }
        let counts = self.choose(keys);
        if counts.iter().any(|&count| usize::from(count) > 16 + 2 * keys.len() / self.queues.len()) {
            return Ok(false);
        }
        for ((queue, chosen), count) in self.queues.iter_mut().zip(&self.chosen).zip(counts) {
            let chosen = &chosen[..count.into()];
            queue.keys.extend_from(keys, chosen);
            for (queued, cells) in queue.columns.iter_mut().zip(columns) {
                queued.extend(chosen.iter().map(|&at| cells[usize::from(at)]));
            }
        }
        for (queue, totals) in self.queues.iter_mut().zip(&self.shards.totals) {
            let totals = match queue.keys.len() / BATCH {
                0 => None,
                1..4 => totals.try_lock().ok(),
                _ => Some(lock(totals)),
            };
            if let Some(totals) = totals {
                queue.pour(totals, self.memory, self.job, out)?;
            }
        }
        Ok(true)
    }

    /// Lists each shard's rows, and returns how many each has.
    fn choose(&mut self, keys: &Keys) -> [u16; MOST_SHARDS] {
        let (hasher, mask, mut counts) = (&self.shards.hasher, self.queues.len() - 1, [0; MOST_SHARDS]);
        let mut add = |at: usize, hash: u64| {
            let shard = (hash as usize & mask) % MOST_SHARDS;
            self.chosen[shard][usize::from(counts[shard])] = at as u16;
            counts[shard] += 1;
        };
        if let Some(words) = keys.packed() {
            for (at, word) in words.iter().enumerate() {
                // Without its length, a packed key is its first 16 bytes.
                add(at, hasher.hash_one(u128::from_le_bytes(*word) << 8 >> 8));
            }
        } else {
            for (at, key) in keys.iter().enumerate() {
                add(at, if key.len() < 16 { hasher.hash_one(first_16(key)) } else { hasher.hash_one(key) });
            }
        }
        counts
    }

    /// Every thread seals every shard, so each row is in a run at the end; whoever comes first has the most to do.
    pub fn finish(&mut self, out: &mut Collector) -> Result {
        for memory in [self.memory, 0] {
            for (queue, totals) in self.queues.iter_mut().zip(&self.shards.totals) {
                queue.pour(lock(totals), memory, self.job, out)?;
            }
        }
        Ok(())
    }
}

impl ShardQueue {
    /// Empties itself into `totals`, and seals those if they then take more than `memory`.
    fn pour(&mut self, mut totals: MutexGuard<GroupTable>, memory: usize, job: &Group, out: &mut Collector) -> Result {
        let (uses, columns) = (&job.aggregates.uses, Vec::from_iter(self.columns.iter().map(Vec::as_slice)));
        totals.add(uses, (&self.keys, &columns), |_| 0, &mut Heap::default(), out)?;
        self.keys.clear();
        self.columns.iter_mut().for_each(Vec::clear);
        if totals.memory() <= memory {
            return Ok(());
        }
        let mut full = std::mem::replace(&mut *totals, GroupTable::new(uses));
        drop(totals);
        full.seal(uses, out)
    }
}
