//! Exact decimal arithmetic. This is the plain path; `cell` holds short numbers without it.
//!
//! A result has at most 38 digits, but the work is done in 256 bits, so that a sum may pass the limit on its way and
//! its success does not depend on the order of the rows.

use std::cmp::Ordering;
use std::io::Write;
use std::sync::LazyLock;

use ethnum::I256;

/// `mantissa / 10^scale`. The scale is part of how it prints, and no part of how it compares.
#[derive(Clone, Copy, Debug, Default)]
pub struct Decimal {
    pub mantissa: I256,
    pub scale: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    HalfAwayFromZero,
    Down,
    Up,
}

/// The places that a quotient is rounded to.
pub const QUOTIENT_PLACES: u8 = 12;

pub fn power_of_ten(exponent: u8) -> I256 {
    static POWERS: LazyLock<[I256; 77]> = LazyLock::new(|| std::array::from_fn(|at| I256::new(10).pow(at as u32)));
    POWERS[usize::from(exponent)]
}

fn divide(dividend: I256, divisor: I256, rounding: Rounding) -> I256 {
    let (quotient, remainder) = dividend.div_rem(divisor);
    let sign = remainder.signum() * divisor.signum();
    let goes_away = match rounding {
        Rounding::HalfAwayFromZero => remainder.abs() >= divisor.abs() - remainder.abs(),
        Rounding::Down => sign < 0,
        Rounding::Up => sign > 0,
    };
    if goes_away { quotient + sign } else { quotient }
}

impl Decimal {
    pub const DIGITS: u8 = 38;

    pub fn new(mantissa: i128, scale: u8) -> Self {
        Self { mantissa: mantissa.into(), scale }
    }

    /// `None` if it has too many digits.
    pub fn checked(self) -> Option<Self> {
        (self.scale <= Self::DIGITS && self.mantissa.abs() < power_of_ten(Self::DIGITS)).then_some(self)
    }

    fn at_scale(self, scale: u8) -> Option<I256> {
        if scale == self.scale {
            Some(self.mantissa)
        } else {
            self.mantissa.checked_mul(power_of_ten(scale - self.scale))
        }
    }

    fn aligned(self, other: Self) -> Option<(I256, I256, u8)> {
        let scale = self.scale.max(other.scale);
        Some((self.at_scale(scale)?, other.at_scale(scale)?, scale))
    }

    /// Not yet [`Self::checked`].
    pub fn plus(self, other: Self) -> Option<Self> {
        let (a, b, scale) = self.aligned(other)?;
        Some(Self { mantissa: a.checked_add(b)?, scale })
    }

    pub fn negated(self) -> Self {
        Self { mantissa: -self.mantissa, ..self }
    }

    pub fn times(self, other: Self) -> Option<Self> {
        let product = Self { mantissa: self.mantissa.checked_mul(other.mantissa)?, scale: self.scale + other.scale };
        product.checked().or_else(|| product.trimmed().checked())
    }

    /// Rounded to twelve places, without trailing zeros. `other` is not zero, here or in the next two.
    pub fn over(self, other: Self) -> Option<Self> {
        let shift = i16::from(QUOTIENT_PLACES) + i16::from(other.scale) - i16::from(self.scale);
        let dividend = self.mantissa.checked_mul(power_of_ten(shift.max(0) as u8))?;
        let divisor = other.mantissa * power_of_ten((-shift).max(0) as u8);
        Self { mantissa: divide(dividend, divisor, Rounding::HalfAwayFromZero), scale: QUOTIENT_PLACES }
            .trimmed()
            .checked()
    }

    pub fn whole_times(self, other: Self) -> Option<Self> {
        self.aligned(other).and_then(|(a, b, _)| Self { mantissa: a / b, scale: 0 }.checked())
    }

    pub fn remainder(self, other: Self) -> Option<Self> {
        self.aligned(other).and_then(|(a, b, scale)| Self { mantissa: a % b, scale }.checked())
    }

    /// With no more than so many places; fewer than none rounds to tens, hundreds and so on.
    pub fn rounded(self, places: i64, rounding: Rounding) -> Self {
        let places = places.clamp(-i64::from(Self::DIGITS) - 1, self.scale.into());
        let dropped = (i64::from(self.scale) - places).min(76) as u8;
        let mantissa = divide(self.mantissa, power_of_ten(dropped), rounding) * power_of_ten((-places).max(0) as u8);
        Self { mantissa, scale: places.max(0) as u8 }
    }

    /// Without zeros at the end of its fraction.
    pub fn trimmed(mut self) -> Self {
        if let Ok(mut mantissa) = i64::try_from(self.mantissa) {
            while self.scale > 0 && mantissa % 10 == 0 {
                (mantissa, self.scale) = (mantissa / 10, self.scale - 1);
            }
            return Self::new(mantissa.into(), self.scale);
        }
        while self.scale > 0 && self.mantissa % 10 == 0 {
            self = Self { mantissa: self.mantissa / 10, scale: self.scale - 1 };
        }
        self
    }

    /// `None` if it has a fraction or is huge.
    pub fn to_integer(self) -> Option<i64> {
        Some(self.trimmed()).filter(|whole| whole.scale == 0)?.mantissa.try_into().ok()
    }

    /// The greatest integer not above it, and the rest in units of its last place.
    pub fn split(self) -> (i128, u128) {
        let (whole, fraction) = self.mantissa.div_rem_euclid(power_of_ten(self.scale));
        (whole.as_i128(), fraction.as_u128())
    }

    pub fn compare(self, other: Self) -> Ordering {
        // Two numbers of 38 digits always align within 256 bits.
        self.aligned(other).map_or(Ordering::Equal, |(a, b, _)| a.cmp(&b))
    }

    pub fn print(self, out: &mut Vec<u8>) {
        out.extend((self.mantissa < 0).then_some(b'-'));
        let start = out.len();
        match u128::try_from(self.mantissa.unsigned_abs()) {
            Ok(magnitude) => out.extend_from_slice(itoa::Buffer::new().format(magnitude).as_bytes()),
            Err(_) => _ = write!(out, "{}", self.mantissa.unsigned_abs()),
        }
        while out.len() - start <= usize::from(self.scale) {
            out.insert(start, b'0');
        }
        if self.scale > 0 {
            out.insert(out.len() - usize::from(self.scale), b'.');
        }
    }
}
