//! The states of numbered groups. A group's slots lie side by side, so that one cache miss reaches them all.
//!
//! As a pair's value, a group is a little-endian word for each aggregate. The word is the slot itself, if that is null
//! or short. For a held state it is a length, shifted by two bits and ending in `11`, and so many bytes follow it.

use partwise_base::Result;
use partwise_engine::key::{Keys, append, same};
use partwise_engine::{BATCH, cache};

use super::plan::{Arrival, Use, with_columns};
use super::state::{Aggregate, ReduceRoom, RowPlace, ValueBatch};
use crate::value::encode::take_array;
use crate::value::{Cell, Heap};

pub struct States {
    aggregates: Vec<Box<dyn Aggregate>>,
    slots: Vec<Cell>,
    room: ReduceRoom,
    orders: Keys,
    positions: Vec<u64>,
    /// Short states that wait to be merged as a batch: their groups, and a column for each aggregate.
    waiting: (Vec<u32>, Vec<Vec<Cell>>),
    /// For values on their way from a pair.
    passing: Heap,
    /// The group and the aggregate that the last sorted value went to, and that value.
    last_sorted: ((usize, usize), Vec<u8>),
    scratch: Vec<u8>,
}

impl States {
    /// Every other method must be given the same `uses`.
    pub fn new(uses: &[Use], room: ReduceRoom) -> Self {
        let (slots, orders, positions, passing, last_sorted, scratch) = Default::default();
        let aggregates = uses.iter().map(|used| (used.make)(&room)).collect();
        let waiting = (Vec::new(), vec![Vec::new(); uses.len()]);
        Self { aggregates, slots, room, orders, positions, waiting, passing, last_sorted, scratch }
    }

    #[inline(always)]
    fn stride(&self) -> usize {
        self.aggregates.len()
    }

    /// Gives new groups null states.
    #[inline]
    pub fn grow(&mut self, groups: usize) {
        let len = groups * self.stride();
        cache::reserve(&mut self.slots, len);
        self.slots.resize(len, Cell::NULL);
    }

    /// It prefetches a group's slots, which may straddle two cache lines.
    #[inline(always)]
    pub fn prefetcher(&self) -> impl Fn(usize) {
        let (slots, stride) = (&self.slots[..], self.stride());
        move |group| {
            cache::prefetch(slots, group * stride);
            cache::prefetch(slots, (group * stride + stride).wrapping_sub(1));
        }
    }

    /// Prefetches the states that a group's slots point to.
    #[inline]
    pub fn prefetch_held(&self, group: usize) {
        for (&slot, aggregate) in self.slots[group * self.stride()..].iter().zip(&self.aggregates) {
            if slot.index().is_some() {
                aggregate.prefetch(slot);
            }
        }
    }

    pub fn memory(&self) -> usize {
        size_of_val(&self.slots[..]) + self.held_memory()
    }

    pub fn held_memory(&self) -> usize {
        self.aggregates.iter().map(|aggregate| aggregate.memory()).sum()
    }

    pub fn clear(&mut self, uses: &[Use]) {
        self.slots.clear();
        self.last_sorted.1.clear();
        for (aggregate, used) in self.aggregates.iter_mut().zip(uses) {
            *aggregate = (used.make)(&self.room);
        }
    }

    /// Adds each row of `columns` to the group at the same index, except in the aggregates whose values arrive sorted.
    pub fn add(
        &mut self,
        uses: &[Use],
        groups: &[u32],
        columns: &[&[Cell]],
        position: impl Fn(usize) -> u64,
        heap: &mut Heap,
    ) -> Result {
        if groups.is_empty() {
            return Ok(());
        }
        let Self { aggregates, slots, orders, positions, .. } = self;
        positions.clear();
        if uses.iter().any(|used| used.arrival == Arrival::Placed) {
            positions.extend((0..groups.len()).map(position));
        }
        for (index, (used, columns)) in
            with_columns(uses, columns).enumerate().filter(|(_, (used, _))| !used.is_sorted())
        {
            orders.clear();
            if !used.order.terms.is_empty() {
                for at in 0..groups.len() {
                    used.put_order(columns, at, heap, &mut orders.bytes);
                    orders.end();
                }
            }
            let values = ValueBatch { groups, values: columns[0], orders, positions };
            aggregates[index].add_all(&mut slots[index..], uses.len(), values, heap)?;
        }
        Ok(())
    }

    /// Gives the aggregate with this index a sorted value, which is what [`Use::put_pair`] appended.
    #[inline]
    pub fn add_sorted(&mut self, uses: &[Use], index: usize, group: usize, pair: [&[u8]; 2]) -> Result {
        let (receiver, last) = &mut self.last_sorted;
        if std::mem::replace(receiver, (group, index)) != (group, index) {
            last.clear();
        }
        if uses[index].only_counts_keys() {
            if !same(last, pair[0]) {
                last.clear();
                append(last, pair[0]);
                let slot = &mut self.slots[group * uses.len() + index];
                *slot = Cell::integer(slot.mantissa() + 1);
            }
        } else if let Some(value) = uses[index].take_pair(pair, [last, &mut self.scratch], &mut self.passing) {
            let slot = &mut self.slots[group * uses.len() + index];
            self.aggregates[index].add(slot, value, RowPlace::default(), &mut self.passing)?;
        }
        self.passing.reset(0);
        Ok(())
    }

    /// Moves a group's states into a pair's value. Returns whether more of them are left, for another pair.
    #[inline(always)]
    pub fn write(&mut self, group: usize, out: &mut Vec<u8>) -> bool {
        let (stride, mut has_more) = (self.stride(), false);
        for (slot, aggregate) in self.slots[group * stride..][..stride].iter_mut().zip(&mut self.aggregates) {
            out.extend_from_slice(&slot.0.to_le_bytes());
            if slot.index().is_some() && write_held(&mut **aggregate, slot, out) {
                has_more = true;
            } else {
                *slot = Cell::NULL;
            }
        }
        has_more
    }

    /// Takes in what [`Self::write`] wrote. All of one group's pairs come before the next group's.
    #[inline(always)]
    pub fn merge(&mut self, group: usize, mut written: &[u8]) -> Result {
        self.waiting.0.push(group as u32);
        for index in 0..self.stride() {
            let mut word = Cell(u64::from_le_bytes(take_array(&mut written)));
            if let Some(len) = word.index() {
                self.merge_held(group, index, written.split_off(..len).unwrap_or_default())?;
                word = Cell::NULL;
            }
            self.waiting.1[index].push(word);
        }
        if self.waiting.0.len() == BATCH { self.finish_merging() } else { Ok(()) }
    }

    #[inline(never)]
    fn merge_held(&mut self, group: usize, index: usize, written: &[u8]) -> Result {
        let slot = &mut self.slots[group * self.aggregates.len() + index];
        self.aggregates[index].merge(slot, written, &mut self.passing)?;
        self.passing.reset(0);
        Ok(())
    }

    /// Call it between [`Self::merge`] and [`Self::result`].
    pub fn finish_merging(&mut self) -> Result {
        let (stride, (groups, columns)) = (self.stride(), &mut self.waiting);
        for (index, values) in columns.iter_mut().enumerate().filter(|(_, values)| !values.is_empty()) {
            let batch = ValueBatch { groups, values, orders: &Keys::default(), positions: &[] };
            self.aggregates[index].add_all(&mut self.slots[index..], stride, batch, &mut self.passing)?;
            values.clear();
        }
        groups.clear();
        self.passing.reset(0);
        Ok(())
    }

    /// Sets `results` to those of `groups` in the aggregate with this index.
    pub fn results(&mut self, index: usize, groups: &[usize], results: &mut [Cell], heap: &mut Heap) -> Result {
        for (result, &group) in results.iter_mut().zip(groups) {
            *result = self.result(index, group, heap)?;
        }
        Ok(())
    }

    /// A group's result in the aggregate with this index.
    #[inline(always)]
    pub fn result(&mut self, index: usize, group: usize, heap: &mut Heap) -> Result<Cell> {
        let slot = self.slots[group * self.stride() + index];
        if slot.index().is_some() { self.aggregates[index].result(slot, heap) } else { Ok(slot) }
    }
}

/// `out` ends with the word that is to hold the state's length.
#[inline(never)]
fn write_held(aggregate: &mut dyn Aggregate, slot: &mut Cell, out: &mut Vec<u8>) -> bool {
    let start = out.len();
    let has_more = aggregate.write(slot, out);
    let word = Cell::at_index(out.len() - start).0.to_le_bytes();
    out[start - word.len()..start].copy_from_slice(&word);
    has_more
}
