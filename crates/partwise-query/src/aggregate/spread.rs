//! Variances and standard deviations, from the exact sums of the values and of their squares. Only the result is rounded.

use num_bigint::BigInt;
use partwise_base::Result;

use super::exact::{Big, ExactSum, Radix, narrowed};
use super::plan::{AggregateCall, Arrival};
use super::state::{Aggregate, HeldStates, RowPlace};
use crate::builder::Typed;
use crate::value::encode::{put_varint, take_varint};
use crate::value::{Cell, Decimal, Heap, QUOTIENT_PLACES};

/// The sum of squared deviations is divided by the count less `correction`. A standard deviation `is_root` of that.
pub fn bind(call: &mut AggregateCall, correction: u64, is_root: bool) -> Result<Typed> {
    let value = call.numeric_value()?;
    let radix = Radix::of(value.kind());
    let make = move |_: &_| Spread { radix, correction, is_root, moments: HeldStates::default(), allocated: 0 };
    call.using(call.call.name, (&value, Arrival::Combined), value.of, make)
}

struct Spread {
    radix: Radix,
    correction: u64,
    is_root: bool,
    moments: HeldStates<Moments>,
    allocated: usize,
}

#[derive(Default)]
struct Moments {
    count: u64,
    sum: ExactSum,
    squares: ExactSum,
}

impl Aggregate for Spread {
    #[inline(always)]
    fn add(&mut self, slot: &mut Cell, value: Cell, _: RowPlace, heap: &mut Heap) -> Result {
        let (moments, (mantissa, exponent)) =
            (self.moments.get_or(slot, Moments::default), self.radix.term(value, heap));
        moments.count += 1;
        self.allocated += moments.sum.add(self.radix, (mantissa, exponent));
        self.allocated += moments.squares.add(self.radix, (mantissa.wrapping_mul(mantissa), 2 * exponent));
        Ok(())
    }

    fn write(&mut self, slot: &mut Cell, out: &mut Vec<u8>) -> bool {
        let Moments { count, sum, squares } = self.moments.get(*slot);
        put_varint(*count, out);
        sum.write(self.radix, out);
        squares.write(self.radix, out);
        false
    }

    fn merge(&mut self, slot: &mut Cell, mut written: &[u8], _: &mut Heap) -> Result {
        let moments = self.moments.get_or(slot, Moments::default);
        moments.count += take_varint(&mut written);
        self.allocated += moments.sum.merge(self.radix, &mut written);
        self.allocated += moments.squares.merge(self.radix, &mut written);
        Ok(())
    }

    fn result(&mut self, slot: Cell, heap: &mut Heap) -> Result<Cell> {
        let Moments { count, sum, squares } = self.moments.get(slot);
        if *count <= self.correction {
            return Ok(Cell::NULL);
        }
        // The variance is (count * squares - sum^2) / (count * (count - correction)).
        let (sum, squares) = (sum.total(self.radix), squares.total(self.radix));
        let dividend = self.radix.plus(
            Big { mantissa: squares.mantissa * *count, ..squares },
            Big { mantissa: -sum.mantissa.pow(2), exponent: 2 * sum.exponent },
        );
        let divisor = BigInt::from(*count) * (count - self.correction);
        Ok(match self.radix {
            Radix::Two => heap.put_float(self.float(dividend, &divisor)),
            Radix::Ten => self.number(dividend, divisor, heap),
        })
    }

    fn memory(&self) -> usize {
        self.moments.memory() + self.allocated
    }
}

impl Spread {
    /// Rounded as a quotient is.
    fn number(&self, Big { mantissa, exponent }: Big, divisor: BigInt, heap: &mut Heap) -> Cell {
        let (is_zero, power) = (mantissa == BigInt::ZERO, if self.is_root { 2 } else { 1 });
        let dividend = Radix::Ten.scaled_big(mantissa << power, power * i32::from(QUOTIENT_PLACES));
        let quotient = dividend / Radix::Ten.scaled_big(divisor, -exponent);
        // Twice the result, rounded down, tells which way a half goes.
        let twice = if self.is_root { quotient.sqrt() } else { quotient };
        let rounded: BigInt = (twice + 1) / 2;
        heap.has_lost_quotient |= rounded == BigInt::ZERO && !is_zero;
        let mantissa = narrowed(&rounded.to_signed_bytes_le());
        heap.put_number(mantissa.map(|mantissa| Decimal { mantissa, scale: QUOTIENT_PLACES }.trimmed()))
    }

    /// The exponent of `dividend` is even, as those of all squares are.
    fn float(&self, dividend: Big, divisor: &BigInt) -> f64 {
        // Enough that even a root has more bits than a float.
        const EXTRA_BITS: i32 = 256;
        let (exponent, dividend) = (dividend.exponent - EXTRA_BITS, dividend.mantissa << EXTRA_BITS);
        let quotient = &dividend / divisor;
        let (power, result) = if self.is_root { (2, quotient.sqrt()) } else { (1, quotient) };
        // One more bit says that something was dropped, so that it is not taken for a tie.
        let is_inexact = result.pow(power) * divisor != dividend;
        Big { mantissa: result * 2 + u8::from(is_inexact), exponent: exponent / power as i32 - 1 }.to_float()
    }
}
