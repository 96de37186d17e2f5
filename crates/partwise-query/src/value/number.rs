//! Reads and prints numbers.

use std::borrow::Cow;

use partwise_engine::key::append;

use super::Advice::{Pass, PassWith, Say};
use super::{Advice, Cell, Decimal, Heap, Problem, float};

/// How the input spells its numbers.
#[derive(Clone, Copy, Debug)]
pub struct NumberStyle {
    pub point: u8,
    pub thousands: Option<char>,
}

const ONES: u64 = u64::MAX / 255;
const TOO_WIDE: Problem = Problem::new("has more than 38 digits", &[Say("float(x) reads it as a 64-bit float")]);

impl NumberStyle {
    pub const PLAIN: Self = Self { point: b'.', thousands: None };

    /// Up to eight digits with perhaps a point, in the first `len` bytes of `word`, without a branch; otherwise null.
    #[inline(always)]
    pub fn read_eight(self, word: u64, len: u64) -> Cell {
        let digits = (word ^ (u64::from(b'0') * ONES)) << (len.wrapping_neg() % 8 * 8);
        // The lowest bit of each byte that is no digit.
        let point = ((digits | digits.wrapping_add(0x76 * ONES)) >> 7) & ONES;
        let (before, through) = (point.wrapping_sub(1), (point << 8).wrapping_sub(1));
        let is_point =
            (point & before == 0) & ((digits ^ (u64::from(self.point ^ b'0') * ONES)) & (before ^ through) == 0);
        let digits = if point == 0 { digits } else { (digits & before) << 8 | digits & !through };
        let scale = (!through & ONES).wrapping_mul(ONES) >> 56;
        let pairs = digits.wrapping_mul(10).wrapping_add(digits >> 8) & 0x00FF_00FF_00FF_00FF;
        let fours = pairs.wrapping_mul(100).wrapping_add(pairs >> 16) & 0x0000_FFFF_0000_FFFF;
        let fits = (len <= 8) & (len > u64::from(point != 0));
        Cell::short(((fours & 0xFFFF) * 10_000 + (fours >> 32)) as i64, scale as u8).only_if(is_point & fits)
    }

    /// Text of only blanks is null.
    pub fn read(self, text: Cell, heap: &mut Heap) -> Cell {
        if let Some(number) = self.read_sixteen(heap.text(text)) {
            return number;
        }
        match &*narrowed(heap.str(text).trim()) {
            "" => Cell::NULL,
            trimmed => match self.parse(trimmed) {
                Some(number) if number.checked().is_some() => heap.put_number(Some(number)),
                Some(_) => heap.fault(TOO_WIDE, text),
                None => heap.fault(self.problem(trimmed), text),
            },
        }
    }

    /// The nearest float to any spelling of a number. Text of only blanks is null.
    pub fn read_float(self, text: Cell, heap: &mut Heap) -> Cell {
        // A zero goes the long way, which keeps its sign.
        let short = self.read_sixteen(heap.text(text)).and_then(float::from_short).filter(|&float| float != 0.0);
        if let Some(float) = short {
            return heap.put_float(float);
        }
        let trimmed = narrowed(heap.str(text).trim());
        if trimmed.is_empty() {
            return Cell::NULL;
        }
        let is_plain = self.point == b'.' && self.thousands.is_none() && trimmed.is_ascii();
        let float = if is_plain { trimmed.parse().ok() } else { self.parse_float(&trimmed) };
        match float {
            Some(float) if f64::is_finite(float) => heap.put_float(float),
            _ if self.parse(&trimmed).is_some() => heap.fault("is too large for a float", text),
            _ => heap.fault(self.problem(&trimmed), text),
        }
    }

    fn parse_float(self, text: &str) -> Option<f64> {
        self.parse(text)?;
        let plain = text.chars().filter_map(|c| match c {
            '−' => Some('-'),
            '0'..='9' | 'e' | 'E' | '+' | '-' => Some(c),
            _ => (c == char::from(self.point)).then_some('.'),
        });
        plain.collect::<String>().parse().ok()
    }

    /// Up to sixteen digits, with perhaps a minus and a point.
    #[inline]
    fn read_sixteen(self, text: &[u8]) -> Option<Cell> {
        let (sign, text) = text.strip_prefix(b"-").map_or((1, text), |text| (-1, text));
        let (mut mantissa, mut point) = (0, None);
        for (at, &byte) in (text.len() <= 16).then_some(text)?.iter().enumerate() {
            match byte {
                b'0'..=b'9' => mantissa = mantissa * 10 + i64::from(byte - b'0'),
                _ if byte == self.point && point.is_none() => point = Some(at),
                _ => return None,
            }
        }
        let scale = point.map_or(0, |at| text.len() - at - 1);
        (text.len() > usize::from(point.is_some())).then(|| Cell::short(sign * mantissa, scale as u8))
    }

    /// Any spelling. The result is not yet [`Decimal::checked`].
    pub fn parse(self, text: &str) -> Option<Decimal> {
        let (digits, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let is_negative = digits.starts_with(['-', '−']);
        let digits = digits.strip_prefix(['-', '−', '+']).unwrap_or(digits);
        let (whole, fraction) = digits.split_once(char::from(self.point)).unwrap_or((digits, ""));
        let is_mark =
            |c: char| self.thousands.is_some_and(|mark| c == mark || mark.is_whitespace() && c.is_whitespace());
        // Groups of three, or India's of two before the last: under `--thousands .`, `1.5` is not fifteen.
        if let Some((lead, last)) = whole.rsplit_once(is_mark) {
            let mut groups = lead.split(is_mark);
            let is_led = groups.next().is_some_and(|first| (1..=3).contains(&first.len()) && !first.starts_with('0'));
            (is_led && last.len() == 3 && groups.all(|group| matches!(group.len(), 2 | 3))).then_some(())?;
        }
        let mut mantissa = (whole.len() + fraction.len() > 0).then_some(0i128)?;
        let mut scale = (fraction.len() as i64).saturating_sub(exponent.parse().ok()?);
        // Zeros that pad a fraction past the limit say nothing.
        let padding = (fraction.len() - fraction.trim_end_matches('0').len()) as i64;
        let significant = whole.trim_start_matches('0').len() as i64 + fraction.len() as i64;
        let dropped = (scale.max(significant) - i64::from(Decimal::DIGITS)).clamp(0, padding);
        scale = scale.saturating_sub(dropped);
        for c in whole.chars().filter(|&c| !is_mark(c)).chain(fraction[..fraction.len() - dropped as usize].chars()) {
            mantissa = mantissa.saturating_mul(10).saturating_add(c.to_digit(10)?.into());
        }
        mantissa = mantissa.saturating_mul(10i128.saturating_pow(scale.clamp(-40, 0).unsigned_abs() as u32));
        let most = i64::from(Decimal::DIGITS) + i64::from(mantissa != 0);
        Some(Decimal::new(if is_negative { -mantissa } else { mantissa }, scale.clamp(0, most) as u8))
    }

    /// Why `text` is no number, with the advice that fits it.
    fn problem(self, text: &str) -> Problem {
        const THOUSANDS: &[Advice] = &[Pass("to allow a mark between thousands", "thousands")];
        const COMMA: Advice = Pass("if its comma is the point", "decimal-comma");
        let reads_with = |point, thousands| Self { point, thousands }.parse(text).is_some();
        if self.point == b',' && reads_with(b'.', None) && !reads_with(b',', Some('.')) {
            return "is not a number, since --decimal-comma makes the comma the point".into();
        }
        let reads_with_comma = reads_with(b',', Some('.')) || reads_with(b',', Some(' '));
        let has_marks =
            [',', '.', ' ', '\''].into_iter().any(|mark| reads_with(b'.', Some(mark)) || reads_with(b',', Some(mark)));
        let bare = text.trim_matches(|c: char| !c.is_ascii_digit());
        let has_sign = text.replacen(bare, "", 1).contains(|c: char| !c.is_ascii_alphabetic());
        let advice: &[Advice] = if reads_with_comma && self.point == b',' {
            THOUSANDS
        } else if reads_with_comma && reads_with(b'.', Some(',')) {
            &[COMMA, PassWith("if it marks thousands", "thousands", ",")]
        } else if reads_with_comma && text.contains(',') {
            &[COMMA]
        } else if has_marks {
            THOUSANDS
        } else if text.contains(':') && text.bytes().all(|byte| byte.is_ascii_digit() || b":.".contains(&byte)) {
            &[Say("duration(x) reads it as seconds")]
        } else if partwise_base::time::Written::parse(text.as_bytes()).is_ok() {
            &[Say("time(x) reads it as a time")]
        } else if bare.is_empty() {
            &[Pass("if it stands for no value", "null"), Say("if the column is text, say text(x)")]
        } else if text.starts_with('(') && text.ends_with(')') {
            &[Say("if brackets mark a negative amount, say replace(replace(x, '(', '-'), ')', '')")]
        } else if has_sign && bare.chars().all(|c| c.is_ascii_digit() || ".,' ".contains(c)) {
            &[Say("to drop a currency sign or a unit, say replace(x, '$', '') or its like")]
        } else {
            &[]
        };
        Problem::new("is not a number", advice)
    }
}

/// `text` with ASCII for the full-width digits and signs of East Asian keyboards.
fn narrowed(text: &str) -> Cow<'_, str> {
    let is_wide = |c: char| matches!(c, '０'..='９' | '＋' | '，' | '－' | '．');
    if text.is_ascii() || !text.contains(is_wide) {
        return text.into();
    }
    text.chars().map(|c| if is_wide(c) { char::from((c as u32 - 0xFEE0) as u8) } else { c }).collect()
}

#[inline(always)]
pub fn print_short(number: Cell, out: &mut Vec<u8>) {
    let (mantissa, scale) = (number.mantissa(), usize::from(number.scale()));
    if scale == 0 {
        return append(out, itoa::Buffer::new().format(mantissa).as_bytes());
    }
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(mantissa.unsigned_abs()).as_bytes();
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
    out.extend((mantissa < 0).then_some(b'-'));
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    out.push(b'.');
    out.resize(out.len() + scale - fraction.len(), b'0');
    out.extend_from_slice(fraction);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::value::Kind;

    fn read(style: NumberStyle, text: &str) -> Option<String> {
        let (mut heap, mut out) = (Heap::default(), Vec::new());
        let text = heap.put_text(text.as_bytes());
        heap.put_text(b"12345678");
        let word = partwise_engine::key::first_16(&heap.bytes) as u64;
        let quick = style.read_eight(word, text.range().len() as u64);
        let number = style.read(text, &mut heap);
        assert!(quick == number || quick == Cell::NULL);
        heap.print(Kind::Number, number, &mut out);
        number.is_value().then(|| String::from_utf8(out).unwrap())
    }

    #[test]
    fn spellings() {
        let long = "9".repeat(38);
        for (text, expected) in
            [("1.5e3", "1500"), (" +007.50 ", "7.50"), ("-.5", "-0.5"), ("1E-3", "0.001"), (&long, &long)]
        {
            assert_eq!(read(NumberStyle::PLAIN, text).as_deref(), Some(expected));
        }
        for text in [".", "-", "1e", "e5", "1e38", "1e-39", "NaN", "1,5", "--1", "1e99999999999", &format!("{long}0")] {
            assert_eq!(read(NumberStyle::PLAIN, text), None, "{text}");
        }
        assert_eq!(NumberStyle::PLAIN.read_eight(u64::from_le_bytes(*b"12.50,99"), 5), Cell::short(1250, 2));
        let german = NumberStyle { point: b',', thousands: Some('.') };
        assert_eq!(read(german, "-1.200.300,5").as_deref(), Some("-1200300.5"));
        assert_eq!(["1.5", "0.125", "1..200", "1,200.500"].map(|text| read(german, text)), [None, None, None, None]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(10_000) })]

        #[test]
        fn the_quick_readers_agree_with_the_plain_one(text in "-?[0-9]{0,9}[.,/:é]?[0-9]{0,9}[.]?|[-.0-9]{0,4}", comma: bool) {
            let style = NumberStyle { point: if comma { b',' } else { b'.' }, thousands: None };
            let plain = style.parse(&text).map(|number| {
                let mut out = Vec::new();
                number.print(&mut out);
                String::from_utf8(out).unwrap()
            });
            prop_assert_eq!(read(style, &text), plain);
        }
    }
}
