//! `sum` and `avg`. A sum of exact numbers stays in its slot while it is short.

use partwise_base::{Error, Result};

use super::count::count_of;
use super::float_sum::FloatSum;
use super::plan::{AggregateCall, Arrival};
use super::state::{Aggregate, HeldStates, RowPlace, ValueBatch};
use crate::builder::{Type, Typed};
use crate::functions;
use crate::value::{Cell, Decimal, Heap, Kind, encode};

pub fn sum(call: &mut AggregateCall) -> Result<Typed> {
    let value = call.numeric_value()?;
    if value.of == Type::Float {
        return call.using("sum", (&value, Arrival::Combined), Type::Float, |_| FloatSum::default());
    }
    call.using("sum", (&value, Arrival::Combined), Type::Number, |_| Sum::default())
}

pub fn avg(call: &mut AggregateCall) -> Result<Typed> {
    let value = call.numeric_value()?;
    let (sum, count) = (sum(call)?, count_of(&value, call)?);
    functions::arithmetic(call.call.inner("/", &[&sum, &count]))
}

/// What `sum` uses for values of this kind.
pub fn summing(kind: Kind) -> Box<dyn Aggregate> {
    if kind == Kind::Float { Box::new(FloatSum::default()) } else { Box::new(Sum::default()) }
}

#[derive(Default)]
pub struct Sum {
    /// On its way, a sum may have more than 38 digits.
    wide: HeldStates<Decimal>,
}

impl Aggregate for Sum {
    fn add(&mut self, slot: &mut Cell, value: Cell, _: RowPlace, heap: &mut Heap) -> Result {
        if let Some(sum) = short_sum(*slot, value) {
            *slot = sum;
            return Ok(());
        }
        let short = *slot;
        let sum = self.wide.get_or(slot, || Decimal::new(short.mantissa().into(), short.scale()));
        *sum = sum.plus(heap.number(value)).ok_or_else(|| Error::failed("a sum has more than 38 digits"))?;
        Ok(())
    }

    fn write(&mut self, slot: &mut Cell, out: &mut Vec<u8>) -> bool {
        encode::put_wide_number(*self.wide.get(*slot), out);
        false
    }

    fn merge(&mut self, slot: &mut Cell, mut written: &[u8], heap: &mut Heap) -> Result {
        let sum = encode::take(Kind::Number, &mut written, heap);
        self.add(slot, sum, RowPlace::default(), heap)
    }

    fn result(&mut self, slot: Cell, heap: &mut Heap) -> Result<Cell> {
        Ok(heap.put_number(Some(*self.wide.get(slot))))
    }

    fn memory(&self) -> usize {
        self.wide.memory()
    }

    fn add_all(&mut self, slots: &mut [Cell], stride: usize, rows: ValueBatch, heap: &mut Heap) -> Result {
        let (ValueBatch { groups, values, .. }, mut at) = (rows, 0);
        while at < values.len() {
            at += add_while_short(slots, stride, &groups[at..], &values[at..]);
            if let Some(&value) = values.get(at) {
                self.add(&mut slots[groups[at] as usize * stride], value, RowPlace::default(), heap)?;
                at += 1;
            }
        }
        Ok(())
    }
}

/// Returns how many values it added. It is a function of its own so that its few variables stay in registers.
#[inline(never)]
fn add_while_short(sums: &mut [Cell], stride: usize, groups: &[u32], values: &[Cell]) -> usize {
    for (at, (&group, &value)) in groups.iter().zip(values).enumerate() {
        let slot = &mut sums[group as usize * stride];
        match short_sum(*slot, value) {
            Some(sum) => *slot = sum,
            None if value == Cell::NULL => {}
            None => return at,
        }
    }
    values.len()
}

#[inline(always)]
fn short_sum(slot: Cell, value: Cell) -> Option<Cell> {
    // A new group starts from a zero like the value, since whether a group is new may be too random to branch on.
    std::hint::select_unpredictable(slot == Cell::NULL, Cell(value.0 & 0xFF), slot).plus(value)
}
