//! `min` and `max`. A short number or time stays in its slot.

use std::cmp::Ordering;

use partwise_base::Result;

use super::plan::{AggregateCall, Arrival};
use super::state::{ALLOCATION_BYTES, Aggregate, HeldStates, RowPlace};
use crate::builder::Typed;
use crate::value::{Cell, Heap, Kind, Value, encode};

/// The result compares as `wanted` with all other values.
pub fn bind(call: &mut AggregateCall, wanted: Ordering) -> Result<Typed> {
    let of = call.call.builder.extreme_type(&call.call.args)?;
    let value = call.call.builder.convert(&call.call.args[0], of)?;
    let make = move |_: &_| Extreme { kind: of.kind(), wanted, held: HeldStates::default(), text_bytes: 0 };
    call.using(call.call.name, (&value, Arrival::Combined), of, make)
}

struct Extreme {
    kind: Kind,
    wanted: Ordering,
    held: HeldStates<Value>,
    text_bytes: usize,
}

impl Aggregate for Extreme {
    #[inline(always)]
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
}

impl Extreme {
    /// Of equal values that print differently, the same one always wins.
    #[inline(always)]
    fn beats(&self, value: Cell, slot: Cell, heap: &mut Heap) -> bool {
        let best = match slot.index().map(|_| self.held.get(slot)) {
            Some(Value::Text(text)) => return heap.text(value).cmp(text) == self.wanted,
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
        self.text_bytes += match self.held.get_or(slot, || Value::Short(Cell::NULL)) {
            Value::Text(text) => {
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
