//! Reads and prints numbers.

use std::borrow::Cow;

use partwise_engine::key::window;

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

/// Up to eight bytes of a number.
struct Digits {
    value: u64,
    scale: u64,
    has_point: bool,
    /// Whether all are digits, but for one point.
    are_sound: bool,
}

#[inline(always)]
fn signed(value: u64, sign: u64, scale: u64) -> Cell {
    Cell((value ^ sign.wrapping_neg()).wrapping_add(sign) << 8 | scale << 2 | Cell::integer(0).0)
}

impl NumberStyle {
    pub const PLAIN: Self = Self { point: b'.', thousands: None };

    /// Digits with perhaps a minus and a point, in the first `len` of eight bytes, without a branch; otherwise null.
    #[inline(always)]
    pub fn read_eight(self, word: u64, len: u64) -> Cell {
        let sign = u64::from(word as u8 == b'-');
        let digits = self.digits(word >> (8 * sign), len.wrapping_sub(sign));
        let fits = (len <= 8) & (len > sign + u64::from(digits.has_point));
        signed(digits.value, sign, digits.scale).only_if(digits.are_sound & fits)
    }

    /// The same for sixteen bytes: the last eight of a longer text, and then those before them.
    #[inline(always)]
    pub fn read_sixteen(self, [first, second]: [u64; 2], len: u64) -> Cell {
        let sign = u64::from(first as u8 == b'-');
        let (first, second, bare_len) = if sign == 1 {
            (first >> 8 | second << 56, second >> 8, len.wrapping_sub(1))
        } else {
            (first, second, len)
        };
        let high_len = (bare_len & 31).saturating_sub(8);
        let last = if high_len == 0 {
            first
        } else {
            first >> 8 >> ((8 * high_len - 8) & 63) | second << (64u64.wrapping_sub(8 * high_len) & 63)
        };
        let high = self.digits(if high_len == 0 { u64::from(b'0') * ONES } else { first }, high_len);
        let low = self.digits(last, bare_len.wrapping_sub(high_len));
        let shift = if low.has_point { 10_000_000 } else { 100_000_000 };
        let value = (high.value & 0xFFFF_FFFF) * shift + low.value;
        let scale = if high.has_point { high.scale + 8 } else { low.scale };
        let fits = (len <= 16) & (len > sign + u64::from(low.has_point)) & !(low.has_point & high.has_point);
        signed(value, sign, scale).only_if(low.are_sound & high.are_sound & fits)
    }

    /// Reads the first `len` bytes of `word`, or all eight if it is 0.
    #[inline(always)]
    fn digits(self, word: u64, len: u64) -> Digits {
        let digits = (word ^ (u64::from(b'0') * ONES)) << (len.wrapping_neg() % 8 * 8);
        // The lowest bit of each byte that is no digit.
        let point = ((digits | digits.wrapping_add(0x76 * ONES)) >> 7) & ONES;
        let (before, through) = (point.wrapping_sub(1), (point << 8).wrapping_sub(1));
        let are_sound =
            (point & before == 0) & ((digits ^ (u64::from(self.point ^ b'0') * ONES)) & (before ^ through) == 0);
        let digits = if point == 0 { digits } else { (digits & before) << 8 | digits & !through };
        let scale = (!through & ONES).wrapping_mul(ONES) >> 56;
        let pairs = digits.wrapping_mul(10).wrapping_add(digits >> 8) & 0x00FF_00FF_00FF_00FF;
        let fours = pairs.wrapping_mul(100).wrapping_add(pairs >> 16) & 0x0000_FFFF_0000_FFFF;
        Digits { value: (fours & 0xFFFF) * 10_000 + (fours >> 32), scale, has_point: point != 0, are_sound }
    }

    /// Text of only blanks is null.
    pub fn read(self, text: Cell, heap: &mut Heap) -> Cell {
        if let Some(number) = self.read_bare(heap.text(text)) {
            return heap.put_unchecked(number);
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
        let [first, second] = [0, 8].map(|at| window(&heap.bytes, text.range().start + at) as u64);
        let short = Some(self.read_sixteen([first, second], text.range().len() as u64)).filter(|cell| cell.is_value());
        if let Some(float) = short.and_then(float::from_short).filter(|&float| float != 0.0) {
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

    /// Digits with perhaps a minus and a point, as many as a float is printed with.
    #[inline]
    fn read_bare(self, text: &[u8]) -> Option<Decimal> {
        let (sign, text) = text.strip_prefix(b"-").map_or((1, text), |text| (-1, text));
        let (mut mantissa, mut point) = (0u64, None);
        for (at, &byte) in (text.len() <= 24).then_some(text)?.iter().enumerate() {
            match byte {
                b'0'..=b'9' if mantissa < 1 << 60 => mantissa = mantissa * 10 + u64::from(byte - b'0'),
                _ if byte == self.point && point.is_none() => point = Some(at),
                _ => return None,
            }
        }
        let scale = point.map_or(0, |at| text.len() - at - 1);
        (text.len() > usize::from(point.is_some())).then(|| Decimal::new(sign * i128::from(mantissa), scale as u8))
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

/// Prints up to sixteen digits without a loop, and leaves longer numbers to [`Decimal::print`].
#[inline(always)]
pub fn print_short(number: Cell, out: &mut Vec<u8>) {
    const EIGHT: u64 = 100_000_000;
    let (magnitude, scale) = (number.mantissa().unsigned_abs(), u32::from(number.scale()));
    if magnitude >= EIGHT * EIGHT || scale >= 16 {
        return Decimal::new(number.mantissa().into(), number.scale()).print(out);
    }
    let digits = match magnitude {
        0..EIGHT => u128::from(eight_digits(magnitude)) << 64,
        _ => u128::from(eight_digits(magnitude % EIGHT)) << 64 | u128::from(eight_digits(magnitude / EIGHT)),
    };
    let (text, zeros) = (digits | (u128::MAX / 255 * u128::from(b'0')), (digits.trailing_zeros() / 8).min(15 - scale));
    let mut put = |bytes: u128, len: u32| {
        let end = out.len() + len as usize;
        out.extend_from_slice(&bytes.to_le_bytes());
        out.truncate(end);
    };
    put(b'-'.into(), (number.mantissa() < 0).into());
    put(text >> (8 * zeros), 16 - scale - zeros);
    if scale > 0 {
        put(text >> (8 * (16 - scale)) << 8 | u128::from(b'.'), scale + 1);
    }
}

/// A byte for each digit, the first lowest. Each step halves the numbers in all lanes at once.
#[inline(always)]
fn eight_digits(number: u64) -> u64 {
    let fours = (number / 10_000) | (number % 10_000) << 32;
    let hundreds = (fours * 10_486) >> 20 & 0x0000_007F_0000_007F;
    let pairs = hundreds | (fours - 100 * hundreds) << 16;
    let tens = (pairs * 103) >> 10 & 0x000F_000F_000F_000F;
    tens | (pairs - 10 * tens) << 8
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
        let (words, len) = ([0, 8].map(|at| window(&heap.bytes, at) as u64), text.range().len() as u64);
        let is_bare = style.read_bare(heap.text(text)).is_some();
        let number = style.read(text, &mut heap);
        assert_eq!(style.read_eight(words[0], len), number.only_if(is_bare && len <= 8));
        assert_eq!(style.read_sixteen(words, len), number.only_if(is_bare && len <= 16));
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
        fn a_short_number_prints_as_a_decimal_does(bits: i64, shift in 8..64u32, scale in 0..18u8) {
            let (mut quick, mut plain) = (Vec::new(), Vec::new());
            print_short(Cell::short(bits >> shift, scale), &mut quick);
            Decimal::new((bits >> shift).into(), scale).print(&mut plain);
            prop_assert_eq!(quick, plain);
        }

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
