//! `count`: a sum of ones, or a count of distinct values.

use partwise_base::Result;

use super::distinct::DistinctCount;
use super::plan::{AggregateCall, Arrival};
use super::state::{Aggregate, RowPlace};
use super::sum::Sum;
use crate::builder::{Type, Typed};
use crate::functions;
use crate::value::{Cell, Heap};

pub fn count(call: &mut AggregateCall) -> Result<Typed> {
    let value = call.call.args[0].clone();
    if !std::mem::take(&mut call.is_distinct) {
        return count_of(&value, call);
    }
    let kind = value.kind();
    let count = if call.aggregates.are_stored {
        call.using("count", (&value, Arrival::Distinct { is_reversed: false }), Type::Number, |_| SortedCount)?
    } else {
        call.using("count", (&value, Arrival::Combined), Type::Number, move |room| DistinctCount::new(kind, room))?
    };
    or_zero(&count, call)
}

pub fn count_of(value: &Typed, call: &mut AggregateCall) -> Result<Typed> {
    let is_null = functions::operator(call.call.inner("is null", &[value]))?;
    let is_value = functions::operator(call.call.inner("not", &[&is_null]))?;
    let count = call.using("sum", (&is_value, Arrival::Combined), Type::Number, |_| Sum::default())?;
    or_zero(&count, call)
}

fn or_zero(count: &Typed, AggregateCall { call, .. }: &mut AggregateCall) -> Result<Typed> {
    let zero = call.builder.integer(0, &call.span);
    functions::coalesce(call.inner("coalesce", &[count, &zero]))
}

/// Of values that arrive once each. Sorted values can be stored without repeats, however many there are.
struct SortedCount;

impl Aggregate for SortedCount {
    fn add(&mut self, slot: &mut Cell, _: Cell, _: RowPlace, _: &mut Heap) -> Result {
        *slot = Cell::integer(slot.mantissa() + 1);
        Ok(())
    }

    fn result(&mut self, slot: Cell, _: &mut Heap) -> Result<Cell> {
        Ok(slot)
    }

    fn memory(&self) -> usize {
        0
    }
}
