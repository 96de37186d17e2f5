//! The order of keys. The engine sorts bytes, so each of Hadoop's comparators is an encoding.

use partwise_engine::key::{invert, put_text};

use crate::fields::KeyFields;

#[derive(Clone, Debug)]
pub enum KeyOrder {
    Bytes,
    /// The keys are the offsets of lines.
    Offsets,
    Fields(KeyFields),
}

impl KeyOrder {
    /// Appends bytes that sort as `key` does, and that are the same for keys that Hadoop finds equal.
    #[inline(always)]
    pub fn put(&self, out: &mut Vec<u8>, key: &[u8]) {
        match self {
            Self::Bytes => put_text(out, key),
            Self::Offsets => {
                out.push(key.len() as u8);
                out.extend_from_slice(key);
            }
            Self::Fields(fields) => put_fields(out, fields, key),
        }
    }
}

fn put_fields(out: &mut Vec<u8>, fields: &KeyFields, key: &[u8]) {
    let mut lacks_field = false;
    for spec in &fields.specs {
        let (start, field) = (out.len(), fields.select(spec, key));
        out.push(field.is_some().into());
        match field {
            Some(field) if spec.is_numeric => put_number(out, field),
            Some(field) => put_text(out, field),
            None => lacks_field = true,
        }
        if spec.is_reversed {
            invert(&mut out[start..]);
        }
    }
    // Hadoop leaves the order of such keys undefined, so identical ones may as well be neighbours.
    if lacks_field {
        put_text(out, key);
    }
}

/// Exact decimal order, read as far as the text is a number. Between equal integers Hadoop decides by the signed byte
/// at which each stopped, or by its first byte if it ran out; so `007` < `7` and `12` < `12a`.
fn put_number(out: &mut Vec<u8>, field: &[u8]) {
    let count = |text: &[u8], fits: fn(&u8) -> bool| text.iter().take_while(|byte| fits(byte)).count();
    let unsigned = field.strip_prefix(b"-").unwrap_or(field);
    let significant = &unsigned[count(unsigned, |&byte| byte == b'0')..];
    let (integer, rest) = significant.split_at(count(significant, u8::is_ascii_digit));
    let mut fraction = rest.strip_prefix(b".").map_or(&[][..], |after| &after[..count(after, u8::is_ascii_digit)]);
    while let [before @ .., b'0'] = fraction {
        fraction = before;
    }
    let (has_sign, is_zero) = (unsigned.len() < field.len(), integer.is_empty() && fraction.is_empty());
    let is_negative = has_sign && !is_zero;
    let last_resort = match rest.first() {
        _ if has_sign && is_zero => b'0',
        Some(b'.') if is_negative => b'-',
        Some(b'.') => integer.first().copied().unwrap_or(b'0'),
        stop => stop.or(field.first()).copied().unwrap_or(0),
    };

    out.push((!is_negative).into());
    let start = out.len();
    match u8::try_from(integer.len()) {
        Ok(len @ ..=254) => out.push(len),
        _ => out.extend([u8::MAX].into_iter().chain((integer.len() as u32).to_be_bytes())),
    }
    out.extend_from_slice(integer);
    out.extend_from_slice(fraction);
    out.extend([0, last_resort ^ 0x80]);
    if is_negative {
        invert(&mut out[start..]);
    }
}

#[cfg(test)]
mod tests {
    use partwise_base::Watch;
    use proptest::prelude::*;

    use super::*;

    fn encode(options: &str, key: &str) -> Vec<u8> {
        let mut out = Vec::new();
        KeyOrder::Fields(KeyFields::parse(options, b"\t", &Watch::default()).unwrap()).put(&mut out, key.as_bytes());
        out
    }

    #[test]
    fn numbers_compare_as_in_hadoop() {
        let rising: [&[&str]; 6] = [
            &["+5", "1", "1e3", "2"],
            &[" 5", "1"],
            &["1,000", "2"],
            &["0", "abc", "1"],
            &["12", "12a", "12b"],
            &["007", "7"],
        ];
        for keys in rising {
            assert!(keys.is_sorted_by(|a, b| encode("-n", a) < encode("-n", b)), "{keys:?}");
        }
        for (a, b) in [("-0", "0"), ("1.50", "1.5"), ("abc", "abd"), (".5", "0.5"), ("5.0", "5"), ("-07", "-7.0")] {
            assert_eq!(encode("-n", a), encode("-n", b), "{a} {b}");
        }
    }

    #[test]
    fn specs_are_tried_in_order_and_a_missing_field_comes_first() {
        let is_rising = |options, keys: &[&str]| keys.is_sorted_by(|a, b| encode(options, a) < encode(options, b));
        assert!(is_rising("-k2,2nr -k1,1", &["z\t10", "a\t9", "b\t9", "a"]));
        assert!(is_rising("-k2,2", &["y", "z", "a\t0"]));
        assert!(is_rising("-r -k1,1 -k2,2n", &["b\t9", "b\t10", "a\t1"]));
        assert!(is_rising("-rn", &["10", "9"]));
        assert_eq!(encode("-k1,1", "a\tx"), encode("-k1,1", "a\ty"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(3000) })]

        #[test]
        fn decimals_sort_by_value(keys in prop::array::uniform2("-?(0|[19][019]{0,2})(\\.[015]{1,3})?")) {
            let [a, b] = keys.each_ref().map(|key| key.parse::<f64>().unwrap());
            prop_assert_eq!(Some(encode("-n", &keys[0]).cmp(&encode("-n", &keys[1]))), a.partial_cmp(&b));
            prop_assert_eq!(Some(encode("-nr", &keys[0]).cmp(&encode("-nr", &keys[1]))), b.partial_cmp(&a));
        }
    }
}
