//! How values are spelled in a table's text. Each `parse_` reads back exactly what its `push_` wrote.

use std::fmt::Display;
use std::io::Write;

use partwise_base::time::date_from_days;

pub const SECOND: i64 = 1_000_000_000;
pub const DAY: i64 = 86_400 * SECOND;
/// The years 0 to 9999, in days since 1970.
pub const CALENDAR: std::ops::RangeInclusive<i64> = -719_528..=2_932_896;

pub fn push(out: &mut Vec<u8>, value: impl Display) {
    // Writing to a vector cannot fail.
    _ = write!(out, "{value}");
}

/// In quotes only where it must be.
pub fn push_text(out: &mut Vec<u8>, text: &[u8]) {
    if text.is_empty() || text.iter().any(|byte| matches!(byte, b',' | b'"' | b'\n' | b'\r')) {
        push_quoted(out, text);
    } else {
        out.extend_from_slice(text);
    }
}

pub fn push_quoted(out: &mut Vec<u8>, text: &[u8]) {
    out.push(b'"');
    for piece in text.split_inclusive(|&byte| byte == b'"') {
        out.extend_from_slice(piece);
        out.extend(piece.last().filter(|&&byte| byte == b'"'));
    }
    out.push(b'"');
}

/// At least `width` digits, which is at most 40.
fn push_digits(out: &mut Vec<u8>, mut value: u128, width: usize) {
    let (mut digits, mut at) = ([b'0'; 40], 40);
    // Dividing 128 bits is a call, and dividing 64 by a constant is a multiplication.
    while value > u128::from(u64::MAX) {
        at -= 1;
        digits[at] += (value % 10) as u8;
        value /= 10;
    }
    let mut value = value as u64;
    while value > 0 {
        at -= 1;
        digits[at] += (value % 10) as u8;
        value /= 10;
    }
    out.extend_from_slice(&digits[at.min(40 - width)..]);
}

/// `units` of the last of `scale` places, which are at most 38.
pub fn push_decimal(out: &mut Vec<u8>, units: i128, scale: usize) {
    if units < 0 {
        out.push(b'-');
    }
    push_digits(out, units.unsigned_abs(), scale + 1);
    if scale > 0 {
        out.insert(out.len() - scale, b'.');
    }
}

/// A plain decimal, taken apart.
pub struct SpelledDecimal<'a> {
    is_negative: bool,
    /// Without leading zeros.
    pub whole: &'a [u8],
    pub fraction: &'a [u8],
}

impl<'a> SpelledDecimal<'a> {
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let digits = text.strip_prefix(b"-").unwrap_or(text);
        let (whole, rest) = digits.split_at(digits.iter().take_while(|byte| byte.is_ascii_digit()).count());
        let fraction = if rest.is_empty() { rest } else { rest.strip_prefix(b".")? };
        let zeros = whole.iter().take_while(|&&digit| digit == b'0').count();
        (!whole.is_empty() && fraction.iter().all(u8::is_ascii_digit)).then(|| Self {
            is_negative: digits.len() < text.len(),
            whole: &whole[zeros..],
            fraction,
        })
    }

    /// In units of the last of `scale` places; `None` if that would round or overflow.
    pub fn units(&self, scale: usize) -> Option<i128> {
        let padding = std::iter::repeat_n(&b'0', scale.checked_sub(self.fraction.len())?);
        let mut digits = self.whole.iter().chain(self.fraction).chain(padding);
        let units = digits.try_fold(0i128, |units, digit| units.checked_mul(10)?.checked_add((digit - b'0').into()))?;
        Some(if self.is_negative { -units } else { units })
    }

    /// From the first digit that is not zero to the last.
    pub fn significant_digits(&self) -> usize {
        let digits = self.whole.iter().chain(self.fraction).skip_while(|&&digit| digit == b'0');
        digits.enumerate().filter(|&(_, &digit)| digit != b'0').last().map_or(0, |(at, _)| at + 1)
    }
}

/// `days` must be in [`CALENDAR`].
pub fn push_date(out: &mut Vec<u8>, days: i64) {
    let (year, month, day) = date_from_days(days);
    push_digits(out, year.into(), 4);
    for number in [month, day] {
        out.extend([b'-', b'0' + number / 10, b'0' + number % 10]);
    }
}

/// `H:MM:SS`, with a sign and a fraction if it has them.
pub fn push_clock(out: &mut Vec<u8>, nanos: i64, hour_digits: usize) {
    if nanos < 0 {
        out.push(b'-');
    }
    let (seconds, fraction) = ((nanos / SECOND).unsigned_abs(), (nanos % SECOND).unsigned_abs());
    push_digits(out, (seconds / 3600).into(), hour_digits);
    for number in [(seconds / 60 % 60) as u8, (seconds % 60) as u8] {
        out.extend([b':', b'0' + number / 10, b'0' + number % 10]);
    }
    if fraction > 0 {
        out.push(b'.');
        push_digits(out, fraction.into(), 9);
        while out.pop_if(|digit| *digit == b'0').is_some() {}
    }
}

pub fn parse_clock(text: &[u8]) -> Option<i64> {
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    let mut fields = unsigned.splitn(3, |&byte| byte == b':');
    let mut next = |scale| i64::try_from(SpelledDecimal::parse(fields.next()?)?.units(scale)?).ok().map(i128::from);
    let nanos = (next(0)? * 60 + next(0)?) * 60 * i128::from(SECOND) + next(9)?;
    (if unsigned.len() < text.len() { -nanos } else { nanos }).try_into().ok()
}

pub fn parse_bool(text: &[u8]) -> Option<bool> {
    matches!(text, b"true" | b"false").then_some(text == b"true")
}

pub fn parse<T: std::str::FromStr>(text: &[u8]) -> Option<T> {
    str::from_utf8(text).ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(2000) })]

        #[test]
        fn decimals_agree_with_the_standard_library(units in i128::MIN + 1.., shift in 0..128, scale in 0..=38usize) {
            let (units, mut text) = (units >> shift, Vec::new());
            push_decimal(&mut text, units, scale);
            let (sign, size, one) = (if units < 0 { "-" } else { "" }, units.unsigned_abs(), 10u128.pow(scale as u32));
            let expected = if scale == 0 { units.to_string() } else { format!("{sign}{}.{:0scale$}", size / one, size % one) };
            prop_assert_eq!(&text, expected.as_bytes());
            prop_assert_eq!(SpelledDecimal::parse(&text).unwrap().units(scale), Some(units));
        }

        #[test]
        fn clocks_come_back(nanos: i64, shift in 0..64) {
            let mut text = Vec::new();
            push_clock(&mut text, nanos >> shift, 1);
            prop_assert_eq!(parse_clock(&text), Some(nanos >> shift));
        }
    }
}
