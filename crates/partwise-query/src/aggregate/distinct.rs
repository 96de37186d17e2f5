//! `count(distinct x)` by hashing, so that no value is sorted.
//!
//! The map side chains each group's values, and may let repeats through. The reduce side counts those that it has not
//! seen, in a table that holds only a few groups at a time and therefore stays in the cache.

use partwise_base::Result;
use partwise_engine::key::{Keys, append, put_text, window};
use partwise_engine::{BATCH, Table, TextColumns, cache};

use super::chains::{Chains, Link};
use super::seen::{GROUP_BYTES, SeenValues};
use super::state::{Aggregate, ReduceRoom, RowPlace, ValueBatch};
use crate::value::encode::{put_varint, take_varint};
use crate::value::{Cell, Heap, Kind, key};

pub struct DistinctCount {
    kind: Kind,
    /// On the map side. A word is a short value after its length, or [`LONG`] and a place in `long`.
    chains: Chains,
    /// Each value after its length.
    long: Vec<u8>,
    sieve: Sieve,
    /// The rows of a batch that have a value. A value that is no text points to its key in `scratch`.
    groups: Vec<u32>,
    values: Vec<Cell>,
    scratch: Vec<u8>,
    /// On the reduce side, where a slot holds its group's number in it.
    seen: SeenValues,
}

/// The first byte of a word that does not hold its value.
const LONG: u8 = 0xFF;
/// A pair ends with the block of words that gives it so many bytes.
const PIECE_BYTES: usize = 8 << 10;

impl DistinctCount {
    pub fn new(kind: Kind, room: &ReduceRoom) -> Self {
        let (chains, long, sieve, groups, values, scratch) = Default::default();
        Self { kind, chains, long, sieve, groups, values, scratch, seen: SeenValues::new(room) }
    }
}

impl Aggregate for DistinctCount {
    fn add(&mut self, slot: &mut Cell, value: Cell, _: RowPlace, heap: &mut Heap) -> Result {
        let word = match self.kind {
            Kind::Text => word_of(value, &heap.bytes, &mut self.long),
            _ => word_of(key_of(self.kind, value, heap, &mut self.scratch), &self.scratch, &mut self.long),
        };
        self.chains.push(slot, word);
        Ok(())
    }

    fn add_all(&mut self, slots: &mut [Cell], stride: usize, rows: ValueBatch, heap: &mut Heap) -> Result {
        let Self { kind, chains, long, sieve, groups, values, scratch, .. } = self;
        rows.groups.clone_into(groups);
        rows.values.clone_into(values);
        retain(groups, values, |at| rows.values[at] != Cell::NULL);
        scratch.clear();
        if *kind != Kind::Text {
            values.iter_mut().for_each(|value| *value = key_of(*kind, *value, heap, scratch));
        }
        let bytes = if *kind == Kind::Text { &heap.bytes } else { scratch };
        sieve.drop_repeats(groups, values, bytes);
        chains.push_all(slots, stride, groups, |at| Some(word_of(values[at], bytes, long)));
        Ok(())
    }

    /// Values, each after its length as a varint. `--incremental` never stores them: it has its values sorted instead.
    fn write(&mut self, slot: &mut Cell, out: &mut Vec<u8>) -> bool {
        let (mut list, full) = (Link::of(*slot), out.len() + PIECE_BYTES);
        while list != Link::EMPTY && out.len() < full {
            let words;
            (words, list) = self.chains.split_last(list);
            if !self.long.is_empty() {
                words.iter().filter_map(|&word| long_place(word)).for_each(|at| cache::prefetch(&self.long, at));
            }
            for &word in words {
                if let Some(at) = long_place(word) {
                    let mut rest = &self.long[at..];
                    let len = take_varint(&mut rest) as usize;
                    append(out, &self.long[at..self.long.len() - rest.len() + len]);
                } else {
                    out.extend_from_slice(&word.to_le_bytes());
                    out.truncate(out.len() - 7 + usize::from(word as u8));
                }
            }
        }
        *slot = Cell::at_index(list.0);
        list != Link::EMPTY
    }

    fn merge(&mut self, slot: &mut Cell, mut written: &[u8], _: &mut Heap) -> Result {
        let group = slot.index().unwrap_or_else(|| self.seen.add_group());
        *slot = Cell::at_index(group);
        while !written.is_empty() {
            let len = take_varint(&mut written) as usize;
            self.seen.add(group, written.split_off(..len).unwrap_or_default())?;
        }
        Ok(())
    }

    fn result(&mut self, slot: Cell, _: &mut Heap) -> Result<Cell> {
        Ok(Cell::integer(self.seen.count(slot.index().expect("the slot points to a held state"))?))
    }

    fn memory(&self) -> usize {
        self.chains.memory() + self.long.len() + self.sieve.table.memory()
    }

    fn prefetch(&self, slot: Cell) {
        self.chains.prefetch_last(Link::of(slot));
    }
}

/// Appends bytes that only equal values share, and returns them as text.
fn key_of(kind: Kind, value: Cell, heap: &Heap, bytes: &mut Vec<u8>) -> Cell {
    let start = bytes.len();
    key::put(kind, value, heap, bytes);
    Cell::text(start..bytes.len())
}

#[inline(always)]
fn word_of(value: Cell, bytes: &[u8], long: &mut Vec<u8>) -> u64 {
    let (start, len) = (long.len(), value.range().len());
    if len < 8 {
        return (window(bytes, value.range().start) as u64) << 8 | len as u64;
    }
    cache::reserve(long, start + len + 32);
    put_varint(len as u64, long);
    append(long, &bytes[value.range()]);
    (start as u64) << 8 | u64::from(LONG)
}

#[inline(always)]
fn long_place(word: u64) -> Option<usize> {
    (word as u8 == LONG).then_some((word >> 8) as usize)
}

/// Keeps the rows for whose index `keeps` holds. It has no branch, since that is too random to predict.
#[inline(always)]
fn retain(groups: &mut Vec<u32>, values: &mut Vec<Cell>, mut keeps: impl FnMut(usize) -> bool) {
    let (mut kept, all_groups, all_values) = (0, &mut groups[..], &mut values[..]);
    for at in 0..all_groups.len() {
        (all_groups[kept], all_values[kept]) = (all_groups[at], all_values[at]);
        kept += usize::from(keeps(at));
    }
    groups.truncate(kept);
    values.truncate(kept);
}

/// Finding repeats on the map side pays only if there are many. One batch in [`SAMPLED`] is hashed to find out.
#[derive(Default)]
struct Sieve {
    table: Table,
    rows: usize,
    has_repeats: bool,
    keys: Keys,
    numbers: Vec<u32>,
}

const SAMPLED: usize = 64;

impl Sieve {
    fn drop_repeats(&mut self, groups: &mut Vec<u32>, values: &mut Vec<Cell>, bytes: &[u8]) {
        let (Self { table, rows, has_repeats, keys, numbers }, count) = (self, groups.len());
        let is_sampled = (*rows / BATCH).is_multiple_of(SAMPLED);
        *rows += count;
        if count == 0 || !(*has_repeats || is_sampled) {
            return;
        }
        let (lead, columns) = (|at: usize| groups[at], &[&values[..]][..]);
        let texts = TextColumns { count, lead_len: GROUP_BYTES, lead, bytes, columns, range: Cell::range };
        if !keys.fill_with_texts(&texts) {
            for (group, value) in groups.iter().zip(&*values) {
                keys.bytes.extend_from_slice(&group.to_le_bytes());
                put_text(&mut keys.bytes, &bytes[value.range()]);
                keys.end();
            }
        }
        let mut next = table.len() as u32;
        table.number(keys, numbers);
        retain(groups, values, |at| {
            let is_new = numbers[at] == next;
            next += u32::from(is_new);
            is_new
        });
        // At this rate in the sample, each value has come about eight times in all.
        *has_repeats |= (count - groups.len()) * SAMPLED > 8 * BATCH;
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(30) })]

        /// With no room, all but the first values of the reduce side are spooled, and some of them twice.
        #[test]
        fn it_counts_what_a_set_holds(
            starts in prop::collection::vec("[\0\x01ab]{0,9}(c{130})?", 1..40),
            (rows, endings) in (0..30_000usize, prop::sample::select(&[0, 7, 100_000][..])),
            bytes in prop::sample::select(&[0, usize::MAX][..]),
        ) {
            let room = ReduceRoom { bytes, temp_dir: std::env::temp_dir(), longest_text: 0 };
            let [mut mapper, mut reducer] = [(); 2].map(|()| DistinctCount::new(Kind::Text, &room));
            let (mut heap, mut sets, mut slots) = (Heap::default(), vec![BTreeSet::new(); 3], [Cell::NULL; 3]);
            let groups: Vec<_> = (0..rows as u32).map(|row| row % 3).collect();
            let values: Vec<_> = (0..rows).map(|row| {
                let ending = row.checked_rem(endings).map_or(String::new(), |ending| ending.to_string());
                let text = format!("{}{ending}", starts[row / 3 % starts.len()]);
                sets[row % 3].extend((row % 11 > 0).then(|| text.clone()));
                heap.put_text(text.as_bytes()).only_if(row % 11 > 0)
            }).collect();
            for (groups, values) in groups.chunks(BATCH).zip(values.chunks(BATCH)) {
                let batch = ValueBatch { groups, values, orders: &Keys::default(), positions: &[] };
                mapper.add_all(&mut slots, 1, batch, &mut heap).unwrap();
            }
            let totals = slots.map(|mut slot| {
                let (mut total, mut has_more) = (Cell::NULL, true);
                while has_more {
                    let mut written = Vec::new();
                    has_more = mapper.write(&mut slot, &mut written);
                    reducer.merge(&mut total, &written, &mut heap).unwrap();
                }
                total
            });
            for (total, set) in totals.into_iter().zip(sets) {
                prop_assert_eq!(reducer.result(total, &mut heap).unwrap(), Cell::integer(set.len() as i64));
            }
        }
    }
}
