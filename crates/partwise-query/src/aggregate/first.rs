//! `first` and `last`: the value with the least or the greatest place.

use std::cmp::Ordering;

use partwise_base::Result;

use super::plan::{AggregateCall, Arrival};
use super::state::{ALLOCATION_BYTES, Aggregate, HeldStates, RowPlace};
use crate::builder::Typed;
use crate::value::encode::{self, put_varint, take_varint};
use crate::value::{Cell, Heap, Kind};

/// The result's place compares as `wanted` with those of all other values.
pub fn bind(call: &mut AggregateCall, wanted: Ordering) -> Result<Typed> {
    let value = call.call.args[0].clone();
    let kind = value.kind();
    let make = move |_: &_| FirstOrLast { kind, wanted, held: HeldStates::default(), bytes: 0 };
    call.using(call.call.name, (&value, Arrival::Placed), value.of, make)
}

struct FirstOrLast {
    kind: Kind,
    wanted: Ordering,
    held: HeldStates<Chosen>,
    /// What the chosen values have allocated.
    bytes: usize,
}

#[derive(Default)]
struct Chosen {
    position: u64,
    order_len: usize,
    /// The key that orders it, then its encoded value.
    bytes: Vec<u8>,
}

impl Aggregate for FirstOrLast {
    #[inline(always)]
    fn add(&mut self, slot: &mut Cell, value: Cell, place: RowPlace, heap: &mut Heap) -> Result {
        let is_new = *slot == Cell::NULL;
        let chosen = self.held.get_or(slot, Chosen::default);
        let ordering = match chosen.order_len {
            0 => place.position.cmp(&chosen.position),
            len => place.cmp(&RowPlace { order: &chosen.bytes[..len], position: chosen.position }),
        };
        // Of two values with one place, the one that arrives later is the later.
        if is_new || ordering.then(Ordering::Greater) == self.wanted {
            let before = chosen.bytes.capacity();
            (chosen.position, chosen.order_len) = (place.position, place.order.len());
            place.order.clone_into(&mut chosen.bytes);
            encode::put(self.kind, value, heap, &mut chosen.bytes);
            self.bytes += chosen.bytes.capacity() - before + usize::from(is_new) * ALLOCATION_BYTES;
        }
        Ok(())
    }

    fn write(&mut self, slot: &mut Cell, out: &mut Vec<u8>) -> bool {
        let Chosen { position, order_len, bytes } = self.held.get(*slot);
        put_varint(*position, out);
        put_varint(*order_len as u64, out);
        out.extend_from_slice(bytes);
        false
    }

    fn merge(&mut self, slot: &mut Cell, mut written: &[u8], heap: &mut Heap) -> Result {
        let (position, order_len) = (take_varint(&mut written), take_varint(&mut written));
        let order = written.split_off(..order_len as usize).unwrap_or_default();
        let value = encode::take(self.kind, &mut written, heap);
        self.add(slot, value, RowPlace { order, position }, heap)
    }

    fn result(&mut self, slot: Cell, heap: &mut Heap) -> Result<Cell> {
        let chosen = self.held.get(slot);
        Ok(encode::take(self.kind, &mut &chosen.bytes[chosen.order_len..], heap))
    }

    fn memory(&self) -> usize {
        self.held.memory() + self.bytes
    }
}
