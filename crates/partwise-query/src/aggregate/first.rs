//! `first` and `last`: the value with the least or the greatest place.

use std::cmp::Ordering;

use partwise_base::Result;

use super::plan::{AggregateCall, Arrival};
use super::state::{ALLOCATION_BYTES, Aggregate, Held, Place};
use crate::builder::Typed;
use crate::value::encode::{self, put_varint, take_varint};
use crate::value::{Cell, Heap, Kind};

/// The result's place compares as `wanted` with those of all other values.
pub fn bind(call: &mut AggregateCall, wanted: Ordering) -> Result<Typed> {
    let value = call.call.args[0].clone();
    let kind = value.kind();
    let make = move |_: &_| First { kind, wanted, held: Held::default(), bytes: 0 };
    call.using(call.call.name, (&value, Arrival::Placed), value.of, make)
}

struct First {
    kind: Kind,
    wanted: Ordering,
    held: Held<Choice>,
    /// What the choices have allocated.
    bytes: usize,
}

#[derive(Default)]
struct Choice {
    position: u64,
    order_len: usize,
    /// The key that orders it, then its encoded value.
    bytes: Vec<u8>,
}

impl Aggregate for First {
    #[inline(always)]
    fn add(&mut self, slot: &mut Cell, value: Cell, place: Place, heap: &mut Heap) -> Result {
        let is_new = *slot == Cell::NULL;
        let choice = self.held.get_or(slot, Choice::default);
        let ordering = match choice.order_len {
            0 => place.position.cmp(&choice.position),
            len => place.cmp(&Place { order: &choice.bytes[..len], position: choice.position }),
        };
        // Of two values with one place, the one that arrives later is the later.
        if is_new || ordering.then(Ordering::Greater) == self.wanted {
            let before = choice.bytes.capacity();
            (choice.position, choice.order_len) = (place.position, place.order.len());
            place.order.clone_into(&mut choice.bytes);
            encode::put(self.kind, value, heap, &mut choice.bytes);
            self.bytes += choice.bytes.capacity() - before + usize::from(is_new) * ALLOCATION_BYTES;
        }
        Ok(())
    }

    fn write(&mut self, slot: &mut Cell, out: &mut Vec<u8>) -> bool {
        let Choice { position, order_len, bytes } = self.held.get(*slot);
        put_varint(*position, out);
        put_varint(*order_len as u64, out);
        out.extend_from_slice(bytes);
        false
    }

    fn merge(&mut self, slot: &mut Cell, mut written: &[u8], heap: &mut Heap) -> Result {
        let (position, order_len) = (take_varint(&mut written), take_varint(&mut written));
        let order = written.split_off(..order_len as usize).unwrap_or_default();
        let value = encode::take(self.kind, &mut written, heap);
        self.add(slot, value, Place { order, position }, heap)
    }

    fn result(&mut self, slot: Cell, heap: &mut Heap) -> Result<Cell> {
        let choice = self.held.get(slot);
        Ok(encode::take(self.kind, &mut &choice.bytes[choice.order_len..], heap))
    }

    fn memory(&self) -> usize {
        self.held.memory() + self.bytes
    }
}
