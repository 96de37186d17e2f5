//! The groups of one part as `--incremental` stores them. This is a released format, which
//! `docs/incremental-format.md` describes, and so are the keys and the written states inside it.
//!
//! A block is pairs. A pair is four varints and then bytes: how much of the last key in the block its key shares, the
//! length of the rest of its key, that of its group, and that of its value; the rest of its key; and its value.
//! The value of a group's own key has a tag for each aggregate. Any other pair is stored as it is shuffled.

use partwise_base::{Error, Result};
use partwise_engine::{BATCH, GroupKeeper, Merge, Pair, RunWriter};

use super::plan::{Arrival, Use};
use super::state::{Aggregate, ReduceRoom, RowPlace};
use crate::value::encode::{self, put_varint, take_array, take_varint};
use crate::value::{Cell, Heap, Kind};

/// No value has been added.
const EMPTY: u8 = 0;
/// An encoded value follows, which stands for all that were added.
const VALUE: u8 = 1;
/// A varint follows, and then so many bytes that [`Aggregate::write`] gave.
const WRITTEN: u8 = 2;

const BLOCK_BYTES: usize = 256 << 10;

pub struct KeptGroups<'a> {
    uses: &'a [Use],
    aggregates: Vec<Box<dyn Aggregate>>,
    /// Of the group that is being combined.
    slots: Vec<Cell>,
    /// For an aggregate whose state is pieces, the one that is being filled.
    pieces: Vec<Vec<u8>>,
    /// Since the aggregates were made.
    groups: usize,
    heap: Heap,
    value: Vec<u8>,
}

/// Lays pairs into blocks.
struct Blocks<'a> {
    block: Vec<u8>,
    last_key: Vec<u8>,
    store: &'a mut dyn FnMut(&[u8]) -> Result,
}

impl GroupKeeper for KeptGroups<'_> {
    fn describe(&self) -> String {
        let describe = |used: &Use| {
            let kind = match used.value.kind() {
                Kind::Text => "texts",
                Kind::Number => "numbers",
                Kind::Float => "floats",
                Kind::Time => "times",
                Kind::Date => "dates",
                Kind::Bool => "truth values",
            };
            let distinct = if let Arrival::Distinct { .. } = used.arrival { "distinct " } else { "" };
            format!("{} of {distinct}{kind}", used.name())
        };
        self.uses.iter().map(describe).collect::<Vec<_>>().join(", ")
    }

    fn write(&mut self, prefix_len: usize, pairs: &mut Merge, store: &mut dyn FnMut(&[u8]) -> Result) -> Result {
        let mut out = Blocks { block: Vec::new(), last_key: Vec::new(), store };
        // The last key, and whether it is a group's own, whose states have yet to be written.
        let (mut last, mut is_combining) = (Vec::new(), false);
        while let Some(Pair { key, group_len, value }) = pairs.peek() {
            let (key, group_len) = (&key[prefix_len..], group_len - prefix_len);
            let is_repeat = key == last;
            if !is_repeat {
                if std::mem::take(&mut is_combining) {
                    self.write_states(&last, &mut out)?;
                }
                key.clone_into(&mut last);
            }
            if key.len() == group_len {
                is_combining = true;
                self.combine(key, value, &mut out)?;
            } else if !(is_repeat && value.is_empty()) {
                // Only a distinct value lies wholly in its key.
                out.push(Pair { key, group_len, value })?;
            }
            pairs.advance()?;
        }
        if is_combining {
            self.write_states(&last, &mut out)?;
        }
        out.store_block()
    }

    fn read(&mut self, prefix: &[u8], mut block: &[u8], run: &mut RunWriter) -> Result {
        let mut key = prefix.to_vec();
        while !block.is_empty() {
            let [shared, rest_len, group_len, value_len] = [(); 4].map(|()| take_varint(&mut block) as usize);
            let (Some(rest), Some(mut value)) = (block.split_off(..rest_len), block.split_off(..value_len)) else {
                return Err(Error::failed("a block of stored groups is cut off"));
            };
            key.truncate(prefix.len() + shared);
            key.extend_from_slice(rest);
            let group_len = prefix.len() + group_len;
            if key.len() == group_len {
                self.restore_states(value);
                value = &self.value;
            }
            run.push(Pair { key: &key, group_len, value })?;
        }
        Ok(())
    }
}

impl<'a> KeptGroups<'a> {
    pub fn new(uses: &'a [Use]) -> Self {
        let (slots, pieces) = (vec![Cell::NULL; uses.len()], vec![Vec::new(); uses.len()]);
        Self { uses, aggregates: make(uses), slots, pieces, groups: 0, heap: Heap::default(), value: Vec::new() }
    }

    /// Takes in a value as [`super::States::write`] made it.
    fn combine(&mut self, group: &[u8], mut shuffled: &[u8], out: &mut Blocks) -> Result {
        for index in 0..self.uses.len() {
            let word = Cell(u64::from_le_bytes(take_array(&mut shuffled)));
            let (aggregate, slot) = (&mut self.aggregates[index], &mut self.slots[index]);
            let Some(len) = word.index() else {
                if word != Cell::NULL {
                    aggregate.add(slot, word, RowPlace::default(), &mut self.heap)?;
                }
                continue;
            };
            let written = shuffled.split_off(..len).unwrap_or_default();
            match aggregate.join_pieces(&mut self.pieces[index], written) {
                None => aggregate.merge(slot, written, &mut self.heap)?,
                Some(true) => {}
                Some(false) => {
                    self.write_states(group, out)?;
                    self.pieces[index].extend_from_slice(written);
                }
            }
        }
        self.heap.reset(0);
        Ok(())
    }

    /// Writes what has been combined as one pair, and starts again from nothing.
    fn write_states(&mut self, group: &[u8], out: &mut Blocks) -> Result {
        let Self { uses, aggregates, slots, pieces, heap, value, .. } = self;
        value.clear();
        for (((used, aggregate), slot), piece) in uses.iter().zip(&mut *aggregates).zip(slots).zip(pieces) {
            if slot.index().is_some() {
                aggregate.write(slot, piece);
            }
            if !piece.is_empty() {
                value.push(WRITTEN);
                put_varint(piece.len() as u64, value);
                value.append(piece);
            } else if *slot != Cell::NULL {
                value.push(VALUE);
                encode::put(used.result, *slot, heap, value);
            } else {
                value.push(EMPTY);
            }
            *slot = Cell::NULL;
        }
        // An aggregate holds on to the states that it has written.
        self.groups += 1;
        if self.groups == BATCH || self.value.len() > 1 << 10 {
            (self.aggregates, self.groups) = (make(self.uses), 0);
        }
        out.push(Pair { key: group, group_len: group.len(), value: &self.value })
    }

    /// Sets the value to one that [`super::States::merge`] takes.
    fn restore_states(&mut self, mut stored: &[u8]) {
        self.value.clear();
        for used in self.uses {
            let (word, written) = match take_array(&mut stored) {
                [VALUE] => (encode::take(used.result, &mut stored, &mut self.heap), &[][..]),
                [WRITTEN] => {
                    let len = take_varint(&mut stored) as usize;
                    (Cell::at_index(len), stored.split_off(..len).unwrap_or_default())
                }
                _ => (Cell::NULL, &[][..]),
            };
            self.value.extend_from_slice(&word.0.to_le_bytes());
            self.value.extend_from_slice(written);
        }
    }
}

fn make(uses: &[Use]) -> Vec<Box<dyn Aggregate>> {
    uses.iter().map(|used| (used.make)(&ReduceRoom::default())).collect()
}

impl Blocks<'_> {
    fn push(&mut self, Pair { key, group_len, value }: Pair) -> Result {
        let shared = partwise_engine::key::common_len(key, &self.last_key);
        for number in [shared, key.len() - shared, group_len, value.len()] {
            put_varint(number as u64, &mut self.block);
        }
        self.block.extend_from_slice(&key[shared..]);
        self.block.extend_from_slice(value);
        key.clone_into(&mut self.last_key);
        if self.block.len() >= BLOCK_BYTES { self.store_block() } else { Ok(()) }
    }

    fn store_block(&mut self) -> Result {
        if !self.block.is_empty() {
            (self.store)(&self.block)?;
        }
        self.block.clear();
        self.last_key.clear();
        Ok(())
    }
}
