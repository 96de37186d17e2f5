//! The sum of floats, rounded once at the end, so that their order cannot change it.

use partwise_base::Result;

use super::exact::{ExactSum, Radix};
use super::state::{Aggregate, HeldStates, RowPlace};
use crate::value::{Cell, Heap};

#[derive(Default)]
pub struct FloatSum {
    sums: HeldStates<ExactSum>,
    allocated: usize,
}

impl Aggregate for FloatSum {
    #[inline(always)]
    fn add(&mut self, slot: &mut Cell, value: Cell, _: RowPlace, heap: &mut Heap) -> Result {
        self.allocated += self.sums.get_or(slot, ExactSum::default).add(Radix::Two, Radix::Two.term(value, heap));
        Ok(())
    }

    fn write(&mut self, slot: &mut Cell, out: &mut Vec<u8>) -> bool {
        self.sums.get(*slot).write(Radix::Two, out);
        false
    }

    fn merge(&mut self, slot: &mut Cell, mut written: &[u8], _: &mut Heap) -> Result {
        self.allocated += self.sums.get_or(slot, ExactSum::default).merge(Radix::Two, &mut written);
        Ok(())
    }

    fn result(&mut self, slot: Cell, heap: &mut Heap) -> Result<Cell> {
        Ok(heap.put_float(self.sums.get(slot).to_float()))
    }

    fn memory(&self) -> usize {
        self.sums.memory() + self.allocated
    }
}
