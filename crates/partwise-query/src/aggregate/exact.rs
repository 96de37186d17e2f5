//! Sums that are never rounded, however many digits they need, and the one rounding at their end.
//!
//! A term is `mantissa * radix^exponent`, where the radix is 2 for floats and 10 for exact numbers. Nearly every sum
//! fits 256 bits, and only the terms that do not go to a number of any size.

use ethnum::I256;
use num_bigint::{BigInt, Sign};
use partwise_engine::key::first_16;

use crate::value::encode::{put_varint, take_array, take_varint};
use crate::value::{Cell, Heap, Kind, power_of_ten};

#[derive(Clone, Default)]
pub struct ExactSum {
    mantissa: I256,
    exponent: i32,
    /// What did not fit.
    overflow: Option<Box<Big>>,
}

#[derive(Clone, Default)]
pub struct Big {
    pub mantissa: BigInt,
    pub exponent: i32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Radix {
    Two,
    Ten,
}

/// An overflow is never longer than the span of the squares of all floats.
const OVERFLOW_BYTES: usize = 640;

impl Radix {
    pub fn of(kind: Kind) -> Self {
        if kind == Kind::Float { Self::Two } else { Self::Ten }
    }

    /// A value's mantissa, which is below 2^127, and its exponent.
    #[inline(always)]
    pub fn term(self, value: Cell, heap: &Heap) -> (I256, i32) {
        if self == Self::Ten {
            let number = heap.number(value);
            return (number.mantissa, -i32::from(number.scale));
        }
        let float = heap.float(value);
        let (biased, fraction) = ((float.to_bits() >> 52 & 0x7FF) as i32, (float.to_bits() & ((1 << 52) - 1)) as i64);
        let magnitude = if biased == 0 { fraction } else { fraction | 1 << 52 };
        ((if float < 0.0 { -magnitude } else { magnitude }).into(), biased.max(1) - 1075)
    }

    /// `mantissa * radix^places`, if it surely fits.
    #[inline(always)]
    fn scaled(self, mantissa: I256, places: i32) -> Option<I256> {
        let has_room = |bits: i32| mantissa.unsigned_abs().leading_zeros() as i32 > bits + 1;
        match self {
            _ if places == 0 => Some(mantissa),
            Self::Two => has_room(places).then(|| mantissa << places),
            Self::Ten => has_room(4 * places).then(|| mantissa.wrapping_mul(power_of_ten(places as u8))),
        }
    }

    pub fn scaled_big(self, mantissa: BigInt, places: i32) -> BigInt {
        match self {
            Self::Two => mantissa << places,
            Self::Ten => mantissa * BigInt::from(10).pow(places as u32),
        }
    }

    pub fn plus(self, a: Big, b: Big) -> Big {
        let exponent = a.exponent.min(b.exponent);
        let [a, b] = [a, b].map(|big| self.scaled_big(big.mantissa, big.exponent - exponent));
        Big { mantissa: a + b, exponent }
    }
}

impl ExactSum {
    /// Returns how many bytes it has newly allocated.
    #[inline(always)]
    pub fn add(&mut self, radix: Radix, (mantissa, exponent): (I256, i32)) -> usize {
        if mantissa == 0 {
            return 0;
        } else if self.mantissa == 0 {
            (self.mantissa, self.exponent) = (mantissa, exponent);
            return 0;
        }
        let least = self.exponent.min(exponent);
        let aligned = radix.scaled(self.mantissa, self.exponent - least).zip(radix.scaled(mantissa, exponent - least));
        if let Some(sum) = aligned.and_then(|(a, b)| a.checked_add(b)) {
            (self.mantissa, self.exponent) = (sum, least);
            return 0;
        }
        let allocated = self.add_big(radix, self.fitting());
        (self.mantissa, self.exponent) = (mantissa, exponent);
        allocated
    }

    #[inline(never)]
    fn add_big(&mut self, radix: Radix, term: Big) -> usize {
        let Some(overflow) = &mut self.overflow else {
            self.overflow = Some(Box::new(term));
            return OVERFLOW_BYTES;
        };
        **overflow = radix.plus(std::mem::take(overflow), term);
        0
    }

    fn fitting(&self) -> Big {
        Big { mantissa: BigInt::from_signed_bytes_le(&self.mantissa.to_le_bytes()), exponent: self.exponent }
    }

    pub fn total(&self, radix: Radix) -> Big {
        match &self.overflow {
            Some(overflow) => radix.plus(self.fitting(), Big::clone(overflow)),
            None => self.fitting(),
        }
    }

    /// As [`Big::to_float`] of the total, which most sums can do without.
    #[inline]
    pub fn to_float(&self) -> f64 {
        match (i128::try_from(self.mantissa), self.exponent, &self.overflow) {
            // The cast rounds, and within these exponents the product is exact.
            (Ok(mantissa), exponent @ -1022..=1023, None) => mantissa as f64 * power_of_two(exponent),
            _ => self.total(Radix::Two).to_float(),
        }
    }

    /// Its exponent (4 bytes), its mantissa's length as a varint, and its mantissa in two's complement; little-endian.
    pub fn write(&self, radix: Radix, out: &mut Vec<u8>) {
        let mut put = |exponent: i32, mantissa: &[u8]| {
            out.extend_from_slice(&exponent.to_le_bytes());
            put_varint(mantissa.len() as u64, out);
            out.extend_from_slice(mantissa);
        };
        if self.overflow.is_some() {
            let total = self.total(radix);
            put(total.exponent, &total.mantissa.to_signed_bytes_le());
        } else {
            let unused = (self.mantissa.unsigned_abs().leading_zeros() as usize).saturating_sub(1) / 8;
            put(self.exponent, &self.mantissa.to_le_bytes()[..32 - unused]);
        }
    }

    /// Adds the sum that starts `written`, which moves past it. Returns how many bytes it has newly allocated.
    pub fn merge(&mut self, radix: Radix, written: &mut &[u8]) -> usize {
        let (exponent, len) = (i32::from_le_bytes(take_array(written)), take_varint(written));
        let bytes = written.split_off(..len as usize).unwrap_or_default();
        match narrowed(bytes) {
            Some(mantissa) => self.add(radix, (mantissa, exponent)),
            None => self.add_big(radix, Big { mantissa: BigInt::from_signed_bytes_le(bytes), exponent }),
        }
    }
}

/// As [`ExactSum::write`] of one term, which is not the least `i128`.
#[inline(always)]
pub fn write_short((mantissa, exponent): (i128, i32), out: &mut Vec<u8>) {
    let unused = (mantissa.unsigned_abs().leading_zeros() as usize - 1) / 8;
    out.extend_from_slice(&if mantissa == 0 { 0 } else { exponent }.to_le_bytes());
    out.push(16 - unused as u8);
    out.extend_from_slice(&mantissa.to_le_bytes());
    out.truncate(out.len() - unused);
}

/// The mantissa and the exponent of the sum that starts `written`, if they fit. It then moves past them.
#[inline(always)]
pub fn take_short(written: &mut &[u8]) -> Option<(i128, i32)> {
    let &[ref exponent @ .., len @ 1..=16] = written.first_chunk::<5>()? else { return None };
    let unused = 128 - 8 * u32::from(len);
    let mantissa = (first_16(&written[5..]) << unused) as i128 >> unused;
    written.split_off(..5 + usize::from(len))?;
    Some((mantissa, i32::from_le_bytes(*exponent)))
}

/// A little-endian number in two's complement, if it fits.
pub fn narrowed(bytes: &[u8]) -> Option<I256> {
    let mut all = [if bytes.last().is_some_and(|&last| last >= 0x80) { 0xFF } else { 0 }; 32];
    all.get_mut(..bytes.len())?.copy_from_slice(bytes);
    Some(I256::from_le_bytes(all))
}

impl Big {
    /// Of radix two: the nearest float, or of two the even one. It may be infinite.
    pub fn to_float(&self) -> f64 {
        let magnitude = self.mantissa.magnitude();
        let last_place = (magnitude.bits() as i32 + self.exponent - 53).max(-1074).max(self.exponent);
        let dropped = (last_place - self.exponent) as u64;
        let mut digits = u64::try_from(magnitude >> dropped).unwrap_or(0);
        if dropped > 0 && magnitude.bit(dropped - 1) {
            let is_tie = magnitude.trailing_zeros() == Some(dropped - 1);
            digits += if is_tie { digits & 1 } else { 1 };
        }
        // In two steps, since the power itself may be no float.
        let float = digits as f64 * power_of_two(last_place / 2) * power_of_two(last_place - last_place / 2);
        if self.mantissa.sign() == Sign::Minus { -float } else { float }
    }
}

/// The nearest, if the exponent is out of a float's range.
fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent.clamp(-1022, 1023) + 1023) as u64) << 52)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn float() -> impl Strategy<Value = f64> {
        use prop::num::f64::{NEGATIVE, NORMAL, POSITIVE, SUBNORMAL, ZERO};
        prop_oneof![-100.0..100.0, POSITIVE | NEGATIVE | NORMAL | SUBNORMAL | ZERO, (-9..9).prop_map(f64::from)]
    }

    fn sum(floats: &[f64]) -> ExactSum {
        let (mut sum, mut heap) = (ExactSum::default(), Heap::default());
        for &float in floats {
            let cell = heap.put_float(float);
            sum.add(Radix::Two, Radix::Two.term(cell, &heap));
        }
        sum
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(1000) })]

        #[test]
        fn short_sums_are_written_as_any_other(bits: i128, shift in 1..128u32, exponent in -76..=0) {
            let (mantissa, mut sum, mut quick, mut plain) = (bits >> shift, ExactSum::default(), Vec::new(), Vec::new());
            sum.add(Radix::Ten, (mantissa.into(), exponent));
            sum.write(Radix::Ten, &mut plain);
            write_short((mantissa, exponent), &mut quick);
            prop_assert_eq!(&quick, &plain);
            let mut rest = &plain[..];
            prop_assert_eq!((take_short(&mut rest), rest.len()), (Some((mantissa, sum.exponent)), 0));
        }

        /// The processor rounds the sum of two floats exactly, and the others cancel.
        #[test]
        fn sums_are_rounded_once(a in float(), b in float(), others in prop::collection::vec(float(), 0..6)) {
            let mut total = sum(&[&others[..], &[a]].concat());
            let mut written = Vec::new();
            sum(&others.iter().map(|other| -other).chain([b]).collect::<Vec<_>>()).write(Radix::Two, &mut written);
            total.merge(Radix::Two, &mut &written[..]);
            prop_assert_eq!((total.to_float(), total.total(Radix::Two).to_float()), (a + b, a + b));
        }
    }
}
