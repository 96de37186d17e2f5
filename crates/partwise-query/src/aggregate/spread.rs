//! Variances and standard deviations, from the exact sums of the values and of their squares. Only the result is rounded.

use ethnum::U256;
use num_bigint::BigInt;
use partwise_base::Result;

use super::exact::{Big, ExactSum, Radix, narrowed, take_short, write_short};
use super::plan::{AggregateCall, Arrival};
use super::state::{Aggregate, HeldStates, RowPlace};
use crate::builder::Typed;
use crate::value::encode::{put_varint, take_varint};
use crate::value::{Cell, Decimal, Heap, POWERS_OF_TEN, QUOTIENT_PLACES};

/// The sum of squared deviations is divided by the count less `correction`. A standard deviation `is_root` of that.
pub fn bind(call: &mut AggregateCall, correction: u64, is_root: bool) -> Result<Typed> {
    let value = call.numeric_value()?;
    let radix = Radix::of(value.kind());
    let make = move |_: &_| Spread::new(radix, correction, is_root);
    call.using(call.call.name, (&value, Arrival::Combined), value.of, make)
}

pub struct Spread {
    radix: Radix,
    correction: u64,
    is_root: bool,
    moments: HeldStates<Moments>,
    /// The sum and the squares of the values that a group's short sums had no room for.
    wide: Vec<[ExactSum; 2]>,
    allocated: usize,
}

#[derive(Default)]
struct Moments {
    count: u64,
    /// In units of the last of `scale` places, and in the squares of those.
    sum: i64,
    squares: u128,
    scale: u8,
    wide: Option<u32>,
}

impl Moments {
    /// Adds a short number to the short sums, if they have room.
    #[inline(always)]
    fn add_short(&mut self, value: Cell) -> Option<()> {
        self.lengthen(value.scale())?;
        let units = value.mantissa().checked_mul(*POWERS_OF_TEN.get(usize::from(self.scale - value.scale()))?)?;
        let square = u128::from(units.unsigned_abs()).pow(2);
        (self.sum, self.squares) = (self.sum.checked_add(units)?, self.squares.checked_add(square)?);
        Some(())
    }

    /// The same for the written sum and squares of exact numbers.
    #[inline(always)]
    fn merge_short(&mut self, mut written: &[u8]) -> Option<()> {
        let ((sum, sum_exponent), (squares, exponent)) = (take_short(&mut written)?, take_short(&mut written)?);
        (exponent % 2 == 0 && (sum == 0 || 2 * sum_exponent == exponent)).then_some(())?;
        let scale = u8::try_from(-exponent / 2).ok()?;
        self.lengthen(scale)?;
        let power = *POWERS_OF_TEN.get(usize::from(self.scale - scale))?;
        let (sum, squares) =
            (i64::try_from(sum).ok()?.checked_mul(power)?, (squares as u128).checked_mul((power as u128).pow(2))?);
        (self.sum, self.squares) = (self.sum.checked_add(sum)?, self.squares.checked_add(squares)?);
        Some(())
    }

    /// Gives the short sums at least so many places, if they have room.
    #[inline(always)]
    fn lengthen(&mut self, scale: u8) -> Option<()> {
        if scale > self.scale {
            let power = *POWERS_OF_TEN.get(usize::from(scale - self.scale))?;
            (self.sum, self.squares) =
                (self.sum.checked_mul(power)?, self.squares.checked_mul((power as u128).pow(2))?);
            self.scale = scale;
        }
        Some(())
    }

    /// The mantissas and exponents of the sum and the squares, if the short sums hold all values.
    #[inline(always)]
    fn short_totals(&self) -> Option<[(i128, i32); 2]> {
        let (squares, exponent) = (self.squares.try_into().ok()?, -i32::from(self.scale));
        self.wide.is_none().then_some([(self.sum.into(), exponent), (squares, 2 * exponent)])
    }
}

impl Spread {
    pub fn new(radix: Radix, correction: u64, is_root: bool) -> Self {
        Self { radix, correction, is_root, moments: HeldStates::default(), wide: Vec::new(), allocated: 0 }
    }

    #[inline(always)]
    fn wide_of<'a>(wide: &'a mut Vec<[ExactSum; 2]>, moments: &mut Moments) -> &'a mut [ExactSum; 2] {
        let index = *moments.wide.get_or_insert_with(|| {
            wide.push(Default::default());
            wide.len() as u32 - 1
        });
        &mut wide[index as usize]
    }

    /// The sum and the squares of all a group's values.
    fn totals(&self, slot: Cell) -> [ExactSum; 2] {
        let Moments { sum, squares, scale, wide, .. } = *self.moments.get(slot);
        let mut totals = wide.map(|index| self.wide[index as usize].clone()).unwrap_or_default();
        totals[0].add(self.radix, (sum.into(), -i32::from(scale)));
        totals[1].add(self.radix, (squares.into(), -2 * i32::from(scale)));
        totals
    }
}

impl Aggregate for Spread {
    #[inline(always)]
    fn add(&mut self, slot: &mut Cell, value: Cell, _: RowPlace, heap: &mut Heap) -> Result {
        let moments = self.moments.get_or(slot, Moments::default);
        moments.count += 1;
        // No float is short.
        if !value.is_short() || moments.add_short(value).is_none() {
            let ([sum, squares], (mantissa, exponent)) =
                (Self::wide_of(&mut self.wide, moments), self.radix.term(value, heap));
            self.allocated += sum.add(self.radix, (mantissa, exponent));
            self.allocated += squares.add(self.radix, (mantissa.wrapping_mul(mantissa), 2 * exponent));
        }
        Ok(())
    }

    fn write(&mut self, slot: &mut Cell, out: &mut Vec<u8>) -> bool {
        let moments = self.moments.get(*slot);
        put_varint(moments.count, out);
        match moments.short_totals() {
            Some(totals) => totals.into_iter().for_each(|total| write_short(total, out)),
            None => self.totals(*slot).iter().for_each(|total| total.write(self.radix, out)),
        }
        false
    }

    fn merge(&mut self, slot: &mut Cell, mut written: &[u8], _: &mut Heap) -> Result {
        let moments = self.moments.get_or(slot, Moments::default);
        moments.count += take_varint(&mut written);
        if self.radix == Radix::Two || moments.merge_short(written).is_none() {
            for sum in Self::wide_of(&mut self.wide, moments) {
                self.allocated += sum.merge(self.radix, &mut written);
            }
        }
        Ok(())
    }

    fn result(&mut self, slot: Cell, heap: &mut Heap) -> Result<Cell> {
        let moments = self.moments.get(slot);
        if moments.count <= self.correction {
            return Ok(Cell::NULL);
        }
        Ok(match moments.short_totals().and_then(|totals| self.short_result(moments.count, totals)) {
            Some(result) => heap.put_number(Some(result)),
            None => self.plain_result(moments.count, &self.totals(slot), heap),
        })
    }

    fn memory(&self) -> usize {
        self.moments.memory() + size_of_val(&self.wide[..]) + self.allocated
    }

    fn prefetch(&self, slot: Cell) {
        self.moments.prefetch(slot);
    }
}

impl Spread {
    /// What [`Self::plain_result`] gives for short sums, unless rounding makes it zero or a step needs over 128 bits.
    fn short_result(&self, count: u64, [(sum, _), (squares, exponent)]: [(i128, i32); 2]) -> Option<Decimal> {
        let ten_to = |exponent: i32| 10u128.checked_pow(exponent.try_into().ok()?);
        let dividend = (squares as u128).checked_mul(count.into())?.checked_sub(sum.unsigned_abs().pow(2))?;
        let power = if self.is_root { 2 } else { 1 };
        let places = power * i32::from(QUOTIENT_PLACES) + exponent;
        let divisor = (u128::from(count) * u128::from(count - self.correction)).checked_mul(ten_to(-places.min(0))?)?;
        let scaled = U256::from(dividend) * U256::from(ten_to(places.max(0))?.checked_mul(1 << power)?);
        let quotient = u128::try_from(scaled / divisor).ok()?;
        let rounded = if self.is_root { quotient.isqrt() } else { quotient }.div_ceil(2);
        let mantissa = i128::try_from(rounded).ok().filter(|_| rounded > 0 || dividend == 0)?;
        Some(Decimal::new(mantissa, QUOTIENT_PLACES).trimmed())
    }

    fn plain_result(&self, count: u64, [sum, squares]: &[ExactSum; 2], heap: &mut Heap) -> Cell {
        // The variance is (count * squares - sum^2) / (count * (count - correction)).
        let (sum, squares) = (sum.total(self.radix), squares.total(self.radix));
        let dividend = self.radix.plus(
            Big { mantissa: squares.mantissa * count, ..squares },
            Big { mantissa: -sum.mantissa.pow(2), exponent: 2 * sum.exponent },
        );
        let divisor = BigInt::from(count) * (count - self.correction);
        match self.radix {
            Radix::Two => heap.put_float(self.float(dividend, &divisor)),
            Radix::Ten => self.number(dividend, divisor, heap),
        }
    }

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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::value::Kind;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(1000) })]

        #[test]
        fn short_sums_give_what_exact_ones_do(
            values in prop::collection::vec((any::<i64>(), prop_oneof![0..64u32, 40..64u32], prop_oneof![0..3u8, 0..20u8]), 2..6),
            correction in 0..2u64,
            is_root: bool,
        ) {
            let [mut mapper, mut spread] = [(); 2].map(|()| Spread::new(Radix::Ten, correction, is_root));
            let (mut heap, mut slot, mut totals) = (Heap::default(), Cell::NULL, <[ExactSum; 2]>::default());
            for pair in values.chunks(2) {
                let (mut partial, mut written) = (Cell::NULL, Vec::new());
                for &(bits, shift, scale) in pair {
                    let number = Decimal::new((bits >> shift).into(), scale);
                    let value = heap.put_unchecked(number);
                    mapper.add(&mut partial, value, RowPlace::default(), &mut heap).unwrap();
                    totals[0].add(Radix::Ten, (number.mantissa, -i32::from(scale)));
                    totals[1].add(Radix::Ten, (number.mantissa * number.mantissa, -2 * i32::from(scale)));
                }
                mapper.write(&mut partial, &mut written);
                spread.merge(&mut slot, &written, &mut heap).unwrap();
            }
            let results = [spread.result(slot, &mut heap).unwrap(), spread.plain_result(values.len() as u64, &totals, &mut heap)];
            let [quick, plain] = results.map(|result| {
                let mut printed = Vec::new();
                heap.print(Kind::Number, result, &mut printed);
                printed
            });
            prop_assert_eq!(quick, plain);
        }
    }
}
