//! What an aggregate must do, and where it keeps a group's state.

use std::path::PathBuf;

use partwise_base::Result;
use partwise_engine::key::Keys;
use partwise_engine::{Settings, cache};

use crate::value::{Cell, Heap};

/// One aggregate's work for a table of groups.
///
/// Each group has one *slot* for it, which starts as null. A slot may hold a short number or time that stands for all
/// the values so far, as a sum or a maximum does: that is its own result, and is merged by being added. Any other state
/// is *held* by the aggregate, in [`HeldStates`], and the slot has its index.
///
/// The map side calls `add` and then `write`. The reduce side calls `merge` for one group after another, and then
/// `result`. No result may depend on how the rows were shared out. An aggregate whose values arrive sorted is only
/// asked to `add` them and for its `result`.
pub trait Aggregate: Send {
    /// `value` is neither null nor a fault.
    fn add(&mut self, slot: &mut Cell, value: Cell, place: RowPlace, heap: &mut Heap) -> Result;

    /// Appends a held state, in bytes that do not depend on the machine. A state that may be large appends only a
    /// piece, and returns true while there is more. `--incremental` stores these bytes, so they must never change.
    fn write(&mut self, _slot: &mut Cell, _out: &mut Vec<u8>) -> bool {
        false
    }

    /// Takes in what one call of `write` appended.
    fn merge(&mut self, _slot: &mut Cell, _written: &[u8], _heap: &mut Heap) -> Result {
        Ok(())
    }

    /// For a state that is written in pieces: adds `piece` to `joined`, which may be empty, and says whether there was
    /// room for it.
    fn join_pieces(&self, _joined: &mut Vec<u8>, _piece: &[u8]) -> Option<bool> {
        None
    }

    /// Of a held state. It may be a fault.
    fn result(&mut self, slot: Cell, heap: &mut Heap) -> Result<Cell>;

    /// The bytes that its held states take.
    fn memory(&self) -> usize;

    /// Starts to bring a held state into the cache. The slot may be any cell.
    fn prefetch(&self, _slot: Cell) {}

    /// Adds a batch, so that the choice of aggregate is made once for all its rows. A group's slot is at the group's
    /// number times `stride`.
    fn add_all(&mut self, slots: &mut [Cell], stride: usize, rows: ValueBatch, heap: &mut Heap) -> Result {
        if self.memory() > CACHED_BYTES {
            rows.groups.iter().for_each(|&group| self.prefetch(slots[group as usize * stride]));
        }
        for (at, (&group, &value)) in rows.groups.iter().zip(rows.values).enumerate() {
            if value != Cell::NULL {
                let order = if rows.orders.is_empty() { &[] } else { rows.orders.get(at) };
                let place = RowPlace { order, position: rows.positions.get(at).copied().unwrap_or(0) };
                self.add(&mut slots[group as usize * stride], value, place, heap)?;
            }
        }
        Ok(())
    }
}

/// So many bytes of states stay in the cache while blocks pass through it.
const CACHED_BYTES: usize = 64 << 10;

/// Where a row stands among others, for an aggregate that asked for it. Rows with equal places come in their order.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct RowPlace<'a> {
    /// The key that the call's `order by` gives.
    pub order: &'a [u8],
    /// In the input.
    pub position: u64,
}

/// A batch for one aggregate. The last two are empty unless places were asked for.
#[derive(Clone, Copy)]
pub struct ValueBatch<'a> {
    pub groups: &'a [u32],
    pub values: &'a [Cell],
    pub orders: &'a Keys,
    pub positions: &'a [u64],
}

/// What one aggregate, or one buffer of a window, may use on the reduce side.
#[derive(Clone, Default)]
pub struct ReduceRoom {
    /// Before it spills.
    pub bytes: usize,
    pub temp_dir: PathBuf,
    /// For a result, which cannot spill.
    pub longest_text: usize,
}

impl ReduceRoom {
    /// Whatever the memory.
    pub const LONGEST_TEXT: usize = i32::MAX as usize;

    /// For each of so many users in one thread. A merge and the rows that wait for their turn take most of its memory.
    pub fn new(settings: &Settings, users: usize) -> Self {
        // A text is copied a few times on its way to a file.
        let longest_text = (settings.memory / 8).min(Self::LONGEST_TEXT);
        Self { bytes: settings.budget().work / 4 / users.max(1), temp_dir: settings.temp_dir.clone(), longest_text }
    }
}

/// The states that do not fit their slots.
pub struct HeldStates<S>(Vec<S>);

/// What the allocator adds to a short vector in a state.
pub const ALLOCATION_BYTES: usize = 32;

impl<S> Default for HeldStates<S> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<S> HeldStates<S> {
    /// The state that `slot` points to. If it points to none, it now does to a `new` one.
    #[inline(always)]
    pub fn get_or(&mut self, slot: &mut Cell, new: impl FnOnce() -> S) -> &mut S {
        let index = slot.index().unwrap_or_else(|| {
            let len = self.0.len() + 1;
            cache::reserve(&mut self.0, len);
            self.0.push(new());
            self.0.len() - 1
        });
        *slot = Cell::at_index(index);
        &mut self.0[index]
    }

    #[inline(always)]
    pub fn get(&self, slot: Cell) -> &S {
        &self.0[slot.index().expect("the slot points to a held state")]
    }

    #[inline(always)]
    pub fn prefetch(&self, slot: Cell) {
        // A state may straddle two cache lines.
        cache::prefetch(&self.0, slot.0 as usize >> 2);
        cache::prefetch(&self.0, (slot.0 as usize >> 2) + 1);
    }

    pub fn memory(&self) -> usize {
        size_of_val(&self.0[..])
    }
}
