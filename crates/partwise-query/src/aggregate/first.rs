//! `first` and `last`: the value with the least or the greatest place.

use std::cmp::Ordering;
use std::num::NonZeroU32;
use std::ops::Range;

use partwise_base::Result;
use partwise_engine::key::{append, first_16, window};

use super::plan::{AggregateCall, Arrival};
use super::state::{ALLOCATION_BYTES, Aggregate, HeldStates, RowPlace};
use crate::builder::Typed;
use crate::value::encode::{self, put_varint, take_varint};
use crate::value::{Cell, Heap, Kind};

/// The result's place compares as `wanted` with those of all other values.
pub fn bind(call: &mut AggregateCall, wanted: Ordering) -> Result<Typed> {
    let value = call.call.args[0].clone();
    let kind = value.kind();
    let make = move |_: &_| FirstOrLast::new(kind, wanted);
    call.using(call.call.name, (&value, Arrival::Placed), value.of, make)
}

pub struct FirstOrLast {
    kind: Kind,
    wanted: Ordering,
    held: HeldStates<Chosen>,
    long: Vec<LongChoice>,
    /// What those have allocated.
    bytes: usize,
    scratch: Vec<u8>,
}

#[derive(Default)]
struct Chosen {
    position: u64,
    /// The encoded value, unless it has a long choice.
    short: [u8; 16],
    short_len: u8,
    long: Option<NonZeroU32>,
}

/// For a value that is long, or that has an order. Its index counts from 1.
#[derive(Default)]
struct LongChoice {
    order_len: usize,
    /// The key that orders it, then its encoded value.
    bytes: Vec<u8>,
}

impl FirstOrLast {
    pub fn new(kind: Kind, wanted: Ordering) -> Self {
        Self { kind, wanted, held: HeldStates::default(), long: Vec::new(), bytes: 0, scratch: Vec::new() }
    }
}

impl Chosen {
    /// The key that orders it, and its encoded value.
    #[inline(always)]
    fn bytes<'a>(&'a self, long: &'a [LongChoice]) -> (&'a [u8], &'a [u8]) {
        match self.long.map(|index| &long[index.get() as usize - 1]) {
            Some(LongChoice { order_len, bytes }) => bytes.split_at(*order_len),
            None => (&[], &self.short[..self.short_len.into()]),
        }
    }
}

impl Aggregate for FirstOrLast {
    #[inline(always)]
    fn add(&mut self, slot: &mut Cell, value: Cell, place: RowPlace, heap: &mut Heap) -> Result {
        let is_new = *slot == Cell::NULL;
        let chosen = self.held.get_or(slot, Chosen::default);
        let ordering = match chosen.long {
            None => place.position.cmp(&chosen.position),
            Some(_) => place.cmp(&RowPlace { order: chosen.bytes(&self.long).0, position: chosen.position }),
        };
        // Of two values with one place, the one that arrives later is the later.
        if !is_new && ordering.then(Ordering::Greater) != self.wanted {
            return Ok(());
        }
        chosen.position = place.position;
        let may_be_short = chosen.long.is_none() && place.order.is_empty();
        let Range { start, end } = value.range();
        if may_be_short && self.kind == Kind::Text && end - start < 16 {
            // Short text is encoded as its length plus 1, and then its bytes.
            chosen.short_len = (end - start + 1) as u8;
            chosen.short = (window(&heap.bytes, start) << 8 | u128::from(chosen.short_len)).to_le_bytes();
        } else if may_be_short && self.kind != Kind::Text && (value.is_short() || self.kind == Kind::Float) {
            let mut encoded = std::mem::take(&mut self.scratch);
            encoded.clear();
            encode::put(self.kind, value, heap, &mut encoded);
            (chosen.short, chosen.short_len) = (first_16(&encoded).to_le_bytes(), encoded.len() as u8);
            self.scratch = encoded;
        } else {
            if chosen.long.is_none() {
                self.long.push(LongChoice::default());
                chosen.long = NonZeroU32::new(self.long.len() as u32);
                self.bytes += size_of::<LongChoice>() + ALLOCATION_BYTES;
            }
            let long = &mut self.long[chosen.long.map_or(0, |index| index.get() as usize - 1)];
            let before = long.bytes.capacity();
            long.order_len = place.order.len();
            place.order.clone_into(&mut long.bytes);
            encode::put(self.kind, value, heap, &mut long.bytes);
            self.bytes += long.bytes.capacity() - before;
        }
        Ok(())
    }

    fn write(&mut self, slot: &mut Cell, out: &mut Vec<u8>) -> bool {
        let chosen = self.held.get(*slot);
        let (order, value) = chosen.bytes(&self.long);
        put_varint(chosen.position, out);
        put_varint(order.len() as u64, out);
        append(out, order);
        append(out, value);
        false
    }

    fn merge(&mut self, slot: &mut Cell, mut written: &[u8], heap: &mut Heap) -> Result {
        let (position, order_len) = (take_varint(&mut written), take_varint(&mut written));
        let order = written.split_off(..order_len as usize).unwrap_or_default();
        let value = encode::take(self.kind, &mut written, heap);
        self.add(slot, value, RowPlace { order, position }, heap)
    }

    fn result(&mut self, slot: Cell, heap: &mut Heap) -> Result<Cell> {
        Ok(encode::take(self.kind, &mut self.held.get(slot).bytes(&self.long).1, heap))
    }

    fn memory(&self) -> usize {
        self.held.memory() + self.bytes
    }

    fn prefetch(&self, slot: Cell) {
        self.held.prefetch(slot);
    }
}
