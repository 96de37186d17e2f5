//! `-reducer aggregate`: keys are `FUNCTION:id`, and each yields `id` and the function's result.

use std::collections::BTreeMap;

use partwise_base::{Error, Result, quoted};

/// One key's result so far. It takes no more memory for more values.
pub enum ValueAggregator {
    LongSum(i64),
    LongMax(i64),
    LongMin(i64),
    DoubleSum(f64),
    StringMax(Option<String>),
    StringMin(Option<String>),
    /// The last item, and how many there were.
    Unique(Option<Vec<u8>>, u64),
    /// The last item with its count, and how many earlier items had each count.
    Histogram(Option<(Vec<u8>, i64)>, BTreeMap<i64, u64>),
}

type NewAggregator = fn() -> ValueAggregator;

const FUNCTIONS: [(&str, NewAggregator); 8] = [
    ("LongValueSum", || ValueAggregator::LongSum(0)),
    ("LongValueMax", || ValueAggregator::LongMax(i64::MIN)),
    ("LongValueMin", || ValueAggregator::LongMin(i64::MAX)),
    ("DoubleValueSum", || ValueAggregator::DoubleSum(0.0)),
    ("StringValueMax", || ValueAggregator::StringMax(None)),
    ("StringValueMin", || ValueAggregator::StringMin(None)),
    ("UniqValueCount", || ValueAggregator::Unique(None, 0)),
    ("ValueHistogram", || ValueAggregator::Histogram(None, BTreeMap::new())),
];

impl ValueAggregator {
    /// The function that `key` names, and the id after it.
    pub fn of(key: &[u8]) -> Result<(Self, &[u8])> {
        let found = memchr::memchr(b':', key).and_then(|colon| {
            let (_, new) = FUNCTIONS.iter().find(|(name, _)| name.as_bytes().eq_ignore_ascii_case(&key[..colon]))?;
            Some((new(), &key[colon + 1..]))
        });
        found.ok_or_else(|| {
            let names = FUNCTIONS.map(|(name, _)| name).join(", ");
            Error::failed(format_args!("aggregate: the key {} must be FUNCTION:id, with one of {names}", quoted(key)))
        })
    }

    /// The part of `value` by which this function needs its values sorted, so that it need not remember them.
    pub fn item<'v>(&self, value: &'v [u8]) -> &'v [u8] {
        match self {
            Self::Unique(..) => value,
            Self::Histogram(..) => &value[..memchr::memrchr(b'\t', value).unwrap_or(value.len())],
            _ => &[],
        }
    }

    /// An error says what is wrong with `value`.
    pub fn add(&mut self, value: &[u8]) -> std::result::Result<(), &'static str> {
        const OVERFLOW: &str = "takes the sum beyond 64 bits";
        let long = |text| str::from_utf8(text).ok().and_then(|text| text.parse().ok()).ok_or("is not a whole number");
        let item = self.item(value);
        let is_max = matches!(self, Self::StringMax(_));
        match self {
            Self::LongSum(sum) => *sum = sum.checked_add(long(value)?).ok_or(OVERFLOW)?,
            Self::LongMax(most) => *most = long(value)?.max(*most),
            Self::LongMin(least) => *least = long(value)?.min(*least),
            Self::DoubleSum(sum) => *sum += parse_double(value).ok_or("is not a number")?,
            Self::StringMax(best) | Self::StringMin(best) => {
                let text = String::from_utf8_lossy(value);
                if best.as_ref().is_none_or(|best| text.encode_utf16().gt(best.encode_utf16()) == is_max) {
                    *best = Some(text.into());
                }
            }
            Self::Unique(last, count) => {
                if last.as_deref() != Some(item) {
                    item.clone_into(last.get_or_insert_default());
                    *count += 1;
                }
            }
            Self::Histogram(last, counts) => {
                let more = value.get(item.len() + 1..).map_or(Ok(1), long)?;
                match last {
                    Some((last, count)) if last == item => *count = count.checked_add(more).ok_or(OVERFLOW)?,
                    _ => _ = last.replace((item.into(), more)).map(|(_, count)| *counts.entry(count).or_default() += 1),
                }
            }
        }
        Ok(())
    }

    pub fn result(self) -> String {
        match self {
            Self::LongSum(number) | Self::LongMax(number) | Self::LongMin(number) => number.to_string(),
            Self::DoubleSum(sum) => java_double(sum),
            Self::StringMax(best) | Self::StringMin(best) => best.unwrap_or_default(),
            Self::Unique(_, count) => count.to_string(),
            Self::Histogram(last, mut counts) => {
                last.inspect(|(_, count)| *counts.entry(*count).or_default() += 1);
                describe(&counts)
            }
        }
    }
}

/// The number of items, then the least, upper median, greatest, mean and standard deviation of their counts.
fn describe(counts: &BTreeMap<i64, u64>) -> String {
    let sorted = || counts.iter().flat_map(|(&count, &items)| std::iter::repeat_n(count, items as usize));
    let items = sorted().count();
    let [least, median, most] =
        [sorted().next(), sorted().nth(items / 2), sorted().last()].map(|count| count.unwrap_or(0));
    let mean = sorted().map(i128::from).sum::<i128>() as f64 / items as f64;
    let deviation = (sorted().map(|count| (count as f64 - mean).powi(2)).sum::<f64>() / items as f64).sqrt();
    format!("{items}\t{least}\t{median}\t{most}\t{}\t{}", java_double(mean), java_double(deviation))
}

fn parse_double(text: &[u8]) -> Option<f64> {
    let text = str::from_utf8(text).ok()?.trim_matches(|c| c <= ' ');
    if let "NaN" | "Infinity" = text.trim_start_matches(['+', '-']) {
        return text.parse().ok();
    }
    let digits = text.strip_suffix(['d', 'D', 'f', 'F']).unwrap_or(text);
    digits.parse().ok().filter(|_| digits.contains(|c: char| c.is_ascii_digit()))
}

fn java_double(number: f64) -> String {
    if number.is_infinite() {
        return if number < 0.0 { "-Infinity" } else { "Infinity" }.into();
    }
    if number.is_nan() || number == 0.0 || (1e-3..1e7).contains(&number.abs()) {
        return format!("{number:?}");
    }
    let text = format!("{number:E}");
    if text.contains('.') { text } else { text.replace('E', ".0E") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles_are_read_and_printed_as_in_java() {
        for text in ["1.0", "9999999.0", "1.0E7", "0.001", "1.0E-4", "-0.0", "-Infinity", "NaN", "1.25E10"] {
            assert_eq!(java_double(parse_double(text.as_bytes()).unwrap()), text);
        }
        assert_eq!([" 2d ", "inf", "nan", ""].map(|text| parse_double(text.as_bytes())), [Some(2.0), None, None, None]);
    }
}
