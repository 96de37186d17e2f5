//! `sum` and `avg`. A sum of exact numbers stays in its slot while it is short.

use partwise_base::{Error, Result};

use super::count::count_of;
use super::float_sum::FloatSum;
use super::plan::{AggregateCall, Arrival};
use super::state::{Aggregate, HeldStates, RowPlace, ValueBatch};
use crate::builder::{Type, Typed};
use crate::functions;
use crate::value::{Cell, Decimal, Heap, Kind, POWERS_OF_TEN, encode};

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
        if let Some(sum) = or_zero_like(*slot, value).plus(value) {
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
        // The last byte of a short whole number is 1.
        let (any, all) = values.iter().fold((0, 1), |(any, all), value| (any | value.0, all & value.0));
        let add_quickly = if any as u8 == 1 && all == 1 { add_while_whole } else { add_while_short };
        while at < values.len() {
            at += add_quickly(slots, stride, &groups[at..], &values[at..]);
            if let Some(&value) = values.get(at).filter(|&&value| value != Cell::NULL) {
                self.add(&mut slots[groups[at] as usize * stride], value, RowPlace::default(), heap)?;
            }
            at += 1;
        }
        Ok(())
    }
}

/// All values are short whole numbers. Returns how many it added. It is a function of its own so that its few
/// variables stay in registers.
#[inline(never)]
fn add_while_whole(sums: &mut [Cell], stride: usize, groups: &[u32], values: &[Cell]) -> usize {
    for (at, (&group, &value)) in groups.iter().zip(values).enumerate() {
        let slot = &mut sums[group as usize * stride];
        match (slot.0 as i64 & !1).checked_add(value.0 as i64) {
            Some(sum) if slot.0 & 0xFE == 0 => *slot = Cell(sum as u64),
            _ => return at,
        }
    }
    values.len()
}

/// The same for any values, while none has more places than its sum. Neither a null nor a shorter scale is a branch.
#[inline(never)]
fn add_while_short(sums: &mut [Cell], stride: usize, groups: &[u32], values: &[Cell]) -> usize {
    for (at, (&group, &value)) in groups.iter().zip(values).enumerate() {
        let slot = &mut sums[group as usize * stride];
        let sum = or_zero_like(*slot, value);
        let power = POWERS_OF_TEN.get(usize::from(sum.scale().wrapping_sub(value.scale())));
        let term = power.and_then(|&power| (value.0 as i64 & !0xFF).checked_mul(power));
        match term.and_then(|term| term.checked_add(sum.0 as i64)) {
            Some(next) if (sum.0 | value.0) & 0b10 == 0 => *slot = Cell(next as u64),
            _ => return at,
        }
    }
    values.len()
}

/// A new group starts from a zero like the value, since whether a group is new may be too random to branch on.
#[inline(always)]
fn or_zero_like(slot: Cell, value: Cell) -> Cell {
    std::hint::select_unpredictable(slot == Cell::NULL, Cell(value.0 & 0xFF), slot)
}
