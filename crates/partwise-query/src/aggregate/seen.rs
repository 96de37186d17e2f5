//! Counts the different values of some groups, within a limit on memory.
//!
//! Once its table is full, the values that are not in it are dealt to spools by their hash. Equal values share a spool,
//! so each spool can then be counted by itself, in the same way.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use partwise_base::Result;
use partwise_engine::key::{Keys, append};
use partwise_engine::{BATCH, Table};

use super::state::ReduceRoom;
use crate::spool::{Bookmark, RecordSpool};
use crate::value::encode::{put_varint, take_array, take_varint};

/// A key is its group's number in so many bytes, and then its value.
pub const GROUP_BYTES: usize = size_of::<u32>();
const SPOOLS: usize = 16;

pub struct SeenValues {
    counts: Vec<i64>,
    set: KeySet,
}

struct KeySet {
    room: ReduceRoom,
    table: Table,
    waiting: Keys,
    numbers: Vec<u32>,
    /// Each with its count of keys. There are none until the table is full.
    spools: Vec<(RecordSpool, u64)>,
    hasher: RandomState,
}

impl SeenValues {
    pub fn new(room: &ReduceRoom) -> Self {
        Self { counts: Vec::new(), set: KeySet::new(room) }
    }

    /// Returns its number.
    pub fn add_group(&mut self) -> usize {
        self.counts.push(0);
        self.counts.len() - 1
    }

    #[inline(always)]
    pub fn add(&mut self, group: usize, value: &[u8]) -> Result {
        let waiting = &mut self.set.waiting;
        waiting.bytes.extend_from_slice(&(group as u32).to_le_bytes());
        waiting.push(value);
        if waiting.len() == BATCH { self.set.take_waiting(&mut self.counts) } else { Ok(()) }
    }

    /// No value can be added after this.
    pub fn count(&mut self, group: usize) -> Result<i64> {
        self.set.finish(&mut self.counts)?;
        Ok(self.counts[group])
    }
}

impl KeySet {
    fn new(room: &ReduceRoom) -> Self {
        let (table, waiting, numbers, spools, hasher) = Default::default();
        Self { room: room.clone(), table, waiting, numbers, spools, hasher }
    }

    fn take_waiting(&mut self, counts: &mut [i64]) -> Result {
        let Self { room, table, waiting, numbers, spools, hasher } = self;
        let known = table.len();
        if known == 0 || table.memory() <= room.bytes {
            table.number(waiting, numbers);
            for number in known..table.len() {
                counts[u32::from_le_bytes(take_array(&mut table.key(number))) as usize] += 1;
            }
        } else {
            spools.resize_with(SPOOLS, || (RecordSpool::new(0, &room.temp_dir), 0));
            table.find(waiting, numbers, |_| {});
            for (key, _) in waiting.iter().zip(&*numbers).filter(|(_, number)| **number == u32::MAX) {
                let (spool, count) = &mut spools[hasher.hash_one(key) as usize % SPOOLS];
                *count += 1;
                spool.push(|out| {
                    put_varint(key.len() as u64, out);
                    append(out, key);
                })?;
            }
        }
        waiting.clear();
        Ok(())
    }

    fn finish(&mut self, counts: &mut [i64]) -> Result {
        if !self.waiting.is_empty() {
            self.take_waiting(counts)?;
        }
        while let Some((spool, count)) = self.spools.pop() {
            self.table = Table::default();
            let (mut set, mut replay) = (Self::new(&self.room), spool.replay(Bookmark::default())?);
            for _ in 0..count {
                replay.next(|bytes| {
                    let len = take_varint(bytes) as usize;
                    set.waiting.push(bytes.split_off(..len).unwrap_or_default());
                })?;
                if set.waiting.len() == BATCH {
                    set.take_waiting(counts)?;
                }
            }
            set.finish(counts)?;
        }
        Ok(())
    }
}
