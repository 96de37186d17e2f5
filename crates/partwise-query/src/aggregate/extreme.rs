//! `min` and `max`. A short number or time stays in its slot.

use std::cmp::Ordering;

use partwise_base::Result;
use partwise_engine::cache::{AHEAD, prefetch};

use super::plan::{AggregateCall, Arrival};
use super::state::{ALLOCATION_BYTES, Aggregate, HeldStates, RowPlace, ValueBatch};
use crate::builder::Typed;
use crate::value::{Cell, Heap, Kind, OwnedValue, POWERS_OF_TEN, encode};

/// The result compares as `wanted` with all other values.
pub fn bind(call: &mut AggregateCall, wanted: Ordering) -> Result<Typed> {
    let of = call.call.builder.extreme_type(&call.call.args)?;
    let value = call.call.builder.convert(&call.call.args[0], of)?;
    let make = move |_: &_| Extreme::new(of.kind(), wanted);
    call.using(call.call.name, (&value, Arrival::Combined), of, make)
}

pub struct Extreme {
    kind: Kind,
    wanted: Ordering,
    held: HeldStates<OwnedValue>,
    text_bytes: usize,
}

impl Aggregate for Extreme {
    #[inline(never)]
    fn add(&mut self, slot: &mut Cell, value: Cell, _: RowPlace, heap: &mut Heap) -> Result {
        if *slot == Cell::NULL || self.beats(value, *slot, heap) {
            self.set(slot, value, heap);
        }
        Ok(())
    }

    fn write(&mut self, slot: &mut Cell, out: &mut Vec<u8>) -> bool {
        encode::put_value(self.kind, self.held.get(*slot), out);
        false
    }

    fn merge(&mut self, slot: &mut Cell, mut written: &[u8], heap: &mut Heap) -> Result {
        let value = encode::take(self.kind, &mut written, heap);
        self.add(slot, value, RowPlace::default(), heap)
    }

    fn result(&mut self, slot: Cell, heap: &mut Heap) -> Result<Cell> {
        Ok(heap.put(self.held.get(slot)))
    }

    fn memory(&self) -> usize {
        self.held.memory() + self.text_bytes
    }

    fn prefetch(&self, slot: Cell) {
        self.held.prefetch(slot);
    }

    fn add_all(&mut self, slots: &mut [Cell], stride: usize, rows: ValueBatch, heap: &mut Heap) -> Result {
        let (kind, wanted) = (self.kind, self.wanted);
        // Inverting the bits of two cells reverses their order.
        let flip = if wanted == Ordering::Less { -1 } else { 0 };
        for (at, (&group, &value)) in rows.groups.iter().zip(rows.values).enumerate() {
            if let Some(&later) = rows.groups.get(at + AHEAD) {
                prefetch(slots, later as usize * stride);
            }
            let slot = &mut slots[group as usize * stride];
            if kind == Kind::Number
                && value.is_short() & (value.is_like(*slot) | (*slot == Cell::NULL)) | (value == Cell::NULL)
            {
                let wins = (value.0 as i64 ^ flip > slot.0 as i64 ^ flip) | (*slot == Cell::NULL);
                *slot = std::hint::select_unpredictable(wins & (value != Cell::NULL), value, *slot);
            } else if !((value == Cell::NULL) | surely_loses(kind, wanted, value, *slot)) {
                self.add(slot, value, RowPlace::default(), heap)?;
            }
        }
        Ok(())
    }
}

/// Whether both are short and `value` would change nothing, as nearly every value does. Scales cost it no branch.
#[inline(always)]
fn surely_loses(kind: Kind, wanted: Ordering, value: Cell, slot: Cell) -> bool {
    let scaled = |cell: Cell, by: Cell| {
        POWERS_OF_TEN.get(usize::from(by.scale())).map(|&power| i128::from(cell.mantissa()) * i128::from(power))
    };
    let excess = match (kind, scaled(value, slot), scaled(slot, value)) {
        (Kind::Number, Some(value), Some(slot)) => value - slot,
        // Times with one offset compare as their cells do.
        (Kind::Time | Kind::Date, ..) if (value.0 ^ slot.0) & 0x3FFF == 0 => {
            i128::from(value.0 as i64) - i128::from(slot.0 as i64)
        }
        _ => return false,
    };
    let loses = if wanted == Ordering::Less { excess > 0 } else { excess < 0 };
    value.is_short() & slot.is_short() & (loses | (value == slot))
}

impl Extreme {
    pub fn new(kind: Kind, wanted: Ordering) -> Self {
        Self { kind, wanted, held: HeldStates::default(), text_bytes: 0 }
    }

    /// Of equal values that print differently, the same one always wins.
    #[inline(always)]
    fn beats(&self, value: Cell, slot: Cell, heap: &mut Heap) -> bool {
        let best = match slot.index().map(|_| self.held.get(slot)) {
            Some(OwnedValue::Text(text)) => return heap.text(value).cmp(text) == self.wanted,
            Some(held) => heap.put(held),
            None => slot,
        };
        match (heap.compare(self.kind, value, best), self.kind) {
            (Ordering::Equal, Kind::Float) => heap.float(value).is_sign_positive(),
            (Ordering::Equal, Kind::Time | Kind::Date) => heap.time(value).offset > heap.time(best).offset,
            (Ordering::Equal, _) => value != best && heap.number(value).scale > heap.number(best).scale,
            (ordering, _) => ordering == self.wanted,
        }
    }

    #[inline]
    fn set(&mut self, slot: &mut Cell, value: Cell, heap: &Heap) {
        if self.kind != Kind::Text && value.is_short() && slot.index().is_none() {
            *slot = value;
            return;
        }
        self.text_bytes += match self.held.get_or(slot, || OwnedValue::Short(Cell::NULL)) {
            OwnedValue::Text(text) => {
                let before = text.capacity();
                heap.text(value).clone_into(text);
                text.capacity() - before
            }
            held => {
                *held = heap.value(self.kind, value);
                if self.kind == Kind::Text { value.range().len() + ALLOCATION_BYTES } else { 0 }
            }
        };
    }
}
