//! Floats: how they print, and their way to and from exact numbers. A float is always finite.

use std::io::Write;

use super::{Cell, Heap, Kind, NumberStyle};

/// Those that a float holds exactly.
const POWERS_OF_TEN: [f64; 23] = {
    let (mut powers, mut at) = ([1.0; 23], 1);
    while at < powers.len() {
        powers[at] = powers[at - 1] * 10.0;
        at += 1;
    }
    powers
};

/// The float nearest to a short number, where one division finds it.
#[inline(always)]
pub fn from_short(number: Cell) -> Option<f64> {
    let power = POWERS_OF_TEN.get(usize::from(number.scale()))?;
    (number.is_short() && number.mantissa().unsigned_abs() < 1 << 53).then(|| number.mantissa() as f64 / power)
}

/// The float nearest to an exact number.
#[inline]
pub fn from_number(number: Cell, heap: &mut Heap) -> Cell {
    let float = from_short(number).unwrap_or_else(|| {
        let printed = heap.put_printed(Kind::Number, number);
        heap.str(printed).parse().unwrap_or(f64::NAN)
    });
    heap.put_float(float)
}

/// The exact number that a float prints as.
pub fn to_number(float: Cell, heap: &mut Heap) -> Cell {
    let printed = heap.put_printed(Kind::Float, float);
    match NumberStyle::PLAIN.parse(heap.str(printed)).and_then(|number| number.trimmed().checked()) {
        Some(number) => heap.put_unchecked(number),
        None => heap.fault("has more than 38 digits as an exact number", printed),
    }
}

/// As Java's `Double.toString`: the fewest digits that tell it from its neighbours, but at least two.
pub fn print(float: f64, out: &mut Vec<u8>) {
    let start = out.len();
    if float == 0.0 || (1e-3..1e7).contains(&float.abs()) {
        _ = write!(out, "{float:?}");
        return;
    }
    _ = write!(out, "{float:E}");
    if !out[start..].contains(&b'.') {
        out.truncate(start);
        _ = write!(out, "{float:.1E}");
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn floats_print_as_in_java() {
        let floats = [82.0, -0.0, 0.001, 0.000_99, 9_999_999.5, 1e7, -1.25e300, 5e-324, 2e23];
        let java = ["82.0", "-0.0", "0.001", "9.9E-4", "9999999.5", "1.0E7", "-1.25E300", "4.9E-324", "2.0E23"];
        for (float, expected) in floats.into_iter().zip(java) {
            let mut out = Vec::new();
            print(float, &mut out);
            assert_eq!(String::from_utf8(out).unwrap(), expected);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(2000) })]

        #[test]
        fn one_division_agrees_with_parsing(bits: i64, shift in 8..64u32, scale in 0..30u8) {
            if let Some(float) = from_short(Cell::short(bits >> shift, scale)) {
                prop_assert_eq!(Ok(float), format!("{}e-{scale}", bits >> shift).parse());
            }
        }
    }
}
