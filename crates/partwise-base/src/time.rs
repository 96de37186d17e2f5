//! Times as people write them year first, and the calendar arithmetic that every row needs.

/// A time as written: calendar fields that exist, and perhaps an offset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Written {
    pub year: u16,
    pub month: u8,
    pub day: u8,
    /// Seconds since midnight; 86,400 for `24:00:00`.
    pub clock: u32,
    pub nanos: u32,
    /// Seconds east of UTC.
    pub offset: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeProblem {
    NotYearFirst,
    Impossible,
}

impl Written {
    #[inline]
    pub fn parse(text: &[u8]) -> Result<Self, TimeProblem> {
        Self::parse_fixed(text).map_or_else(|| Self::parse_any(text), Ok)
    }

    /// Seconds from 1970 to its calendar fields, leaving the offset aside.
    #[inline(always)]
    pub fn wall_seconds(self) -> i64 {
        days_from_date(self.year, self.month, self.day) * 86_400 + i64::from(self.clock)
    }

    /// Only `2020-01-03 14:30:50`, with a space or a `T`.
    #[inline(always)]
    pub fn parse_fixed(text: &[u8]) -> Option<Self> {
        let text: &[u8; 19] = text.try_into().ok()?;
        let word = |at: usize| u64::from_le_bytes(std::array::from_fn(|i| text[at + i]));
        let (fits, time) = Self::from_words([word(0), word(8), word(11) >> 40], 19);
        fits.then_some(time)
    }

    /// Reads the first `len` bytes of little-endian words, without a branch, and says whether they are a real time
    /// laid out as `2020-01-03T14:30:50.250Z`: with a space or a `T`, and perhaps without the `Z`, the milliseconds, the
    /// seconds or the whole clock.
    #[inline(always)]
    pub fn from_words([date, middle, end]: [u64; 3], len: u64) -> (bool, Self) {
        let bits = |word: u64, byte: u32| (word >> (8 * byte)) as u32 & 0xFF;
        let is_utc = (len == 20) & (bits(end, 3) == u32::from(b'Z')) | (len == 24) & (bits(end, 7) == u32::from(b'Z'));
        let len = len - u64::from(is_utc);
        // XOR with the pattern leaves each digit's value, and zero for each right separator.
        let without = |word: u64, pattern: &[u8; 8], keep: u64| (word ^ u64::from_le_bytes(*pattern)) & keep;
        let mark = if bits(middle, 2) == u32::from(b'T') { u64::from(b'T' ^ b' ') << 16 } else { 0 };
        let date = without(date, b"0000-00-", u64::MAX);
        let middle = without(middle ^ mark, b"00 00:00", if len == 10 { 0xFFFF } else { u64::MAX });
        let end = without(
            end,
            b":00.000Z",
            if len == 19 { 0xFF_FFFF } else { 0 } | if len == 23 { u64::MAX >> 8 } else { 0 },
        );
        let excess =
            |word: u64, limits: [u8; 8]| word | word.wrapping_add(u64::from_le_bytes(limits.map(|limit| 0x7f - limit)));
        let wrong = excess(date, [9, 9, 9, 9, 0, 1, 9, 0])
            | excess(middle, [3, 9, 0, 2, 9, 0, 5, 9])
            | excess(end, [0, 5, 9, 0, 9, 9, 9, 0]);
        // Each byte becomes ten times itself plus the next.
        let pairs = |word: u64| word.wrapping_mul(10).wrapping_add(word >> 8);
        let (last_digit, date, middle, end) = (bits(end, 6), pairs(date), pairs(middle), pairs(end));
        let time = Self {
            year: (bits(date, 0) * 100 + bits(date, 2)) as u16,
            month: bits(date, 5) as u8 & 31,
            day: bits(middle, 0) as u8,
            clock: bits(middle, 3) * 3600 + bits(middle, 6) * 60 + bits(end, 1),
            nanos: (bits(end, 4) * 10 + last_digit) * 1_000_000,
            offset: is_utc.then_some(0),
        };
        let is_laid_out = (len == 10) | (len == 16) | (len == 19) | (len == 23);
        (is_laid_out & (wrong & 0x8080_8080_8080_8080 == 0) & (time.clock < 86_400) & time.has_real_date(), time)
    }

    #[inline(always)]
    fn has_real_date(self) -> bool {
        /// Two bits for each month: its days past 28.
        const LONGER: u32 = 0b11_10_11_10_11_11_10_11_10_11_00_11_00;
        let is_leap = self.year & if self.year.is_multiple_of(25) { 15 } else { 3 } == 0;
        let days = 28 + (LONGER >> (2 * (self.month & 15)) & 3) as u8 + u8::from((self.month == 2) & is_leap);
        (self.month.wrapping_sub(1) < 12) & (self.day.wrapping_sub(1) < days)
    }

    fn parse_any(text: &[u8]) -> Result<Self, TimeProblem> {
        let mut rest = TimeRest(text.trim_ascii());
        let (mut time, [hour, minute, second]) =
            rest.time().filter(|_| rest.0.is_empty()).ok_or(TimeProblem::NotYearFirst)?;
        time.clock = hour * 3600 + minute * 60 + second;
        let is_midnight = time.clock == 86_400 && time.nanos == 0 && time.year < 9999;
        let is_real = time.has_real_date() && (hour < 24 || is_midnight) && minute < 60 && second < 60;
        if is_real { Ok(time) } else { Err(TimeProblem::Impossible) }
    }
}

/// What is left of the text being read.
struct TimeRest<'a>(&'a [u8]);

impl TimeRest<'_> {
    fn eat(&mut self, word: &str) -> bool {
        let found = self.0.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word.as_bytes()));
        self.0 = &self.0[if found { word.len() } else { 0 }..];
        found
    }

    fn eat_blanks(&mut self) -> bool {
        let len = self.0.len();
        while self.eat(" ") || self.eat("\u{a0}") || self.eat("\u{202f}") {}
        self.0.len() < len
    }

    fn digits_ahead(&self) -> usize {
        self.0.iter().take_while(|byte| byte.is_ascii_digit()).count()
    }

    fn number(&mut self, fewest: usize, most: usize) -> Option<u32> {
        let (digits, rest) = self.0.split_at(self.digits_ahead().min(most));
        self.0 = rest;
        (digits.len() >= fewest).then(|| digits.iter().fold(0, |number, digit| number * 10 + u32::from(digit - b'0')))
    }

    fn time(&mut self) -> Option<(Written, [u32; 3])> {
        let is_compact = matches!(self.digits_ahead(), 8 | 14);
        let year = self.number(4, 4)? as u16;
        let [after_year, after_month] = [["-", "-"], ["/", "/"], [".", "."], ["年", "月"], ["", ""]]
            .into_iter()
            .find(|[mark, _]| self.eat(mark))?;
        (after_year.is_empty() == is_compact).then_some(())?;
        let month = self.number(1, 2)? as u8;
        self.eat(after_month).then_some(())?;
        let mut time = Written { year, month, day: self.number(1, 2)? as u8, ..Written::default() };
        let is_parted = (after_year == "年" && self.eat("日")) | (self.eat("T") || self.eat_blanks());
        let has_clock = (is_parted || is_compact) && !self.0.is_empty() && !matches!(self.0[0], b'+' | b'-' | b'Z');
        let clock = if has_clock { self.clock(&mut time.nanos)? } else { [0; 3] };
        self.eat_blanks();
        if !self.0.is_empty() {
            // After a bare date, `-05` is more likely an hour than an offset.
            (has_clock || self.0[0] != b'-').then_some(())?;
            time.offset = Some(self.offset()?);
        }
        Some((time, clock))
    }

    fn clock(&mut self, nanos: &mut u32) -> Option<[u32; 3]> {
        let mut is_afternoon =
            [("上午", false), ("下午", true)].into_iter().find(|(word, _)| self.eat(word)).map(|(_, late)| late);
        self.eat_blanks();
        let is_compact = matches!(self.digits_ahead(), 4 | 6);
        let hour = self.number(1, 2)?;
        let minute = (is_compact || self.eat(":") || self.eat("时")).then(|| self.number(1, 2))??;
        let has_seconds = (is_compact || self.eat(":") || self.eat("分")) && self.digits_ahead() > 0;
        let second = if has_seconds { self.number(1, 2)? } else { 0 };
        if has_seconds && (self.eat(".") || self.eat(",")) {
            let places = self.digits_ahead();
            *nanos = self.number(1, 9)? * 10u32.pow(9 - places.min(9) as u32);
            self.0 = &self.0[places.saturating_sub(9)..];
        }
        self.eat("秒");
        self.eat_blanks();
        is_afternoon = is_afternoon.or_else(|| {
            [("am", false), ("pm", true)].into_iter().find(|(word, _)| self.eat(word)).map(|(_, late)| late)
        });
        match is_afternoon {
            Some(late) => (hour <= 12).then_some([hour % 12 + 12 * u32::from(late), minute, second]),
            None => Some([hour, minute, second]),
        }
    }

    fn offset(&mut self) -> Option<i32> {
        if self.eat("Z") || ((self.eat("UTC") || self.eat("GMT")) && self.0.is_empty()) {
            return Some(0);
        }
        let sign = [("+", 1), ("-", -1)].into_iter().find(|(sign, _)| self.eat(sign))?.1;
        let hours = self.number(if self.digits_ahead() == 3 { 3 } else { 1 }, 2)?;
        let mut sixtieths = || {
            if self.eat(":") || self.digits_ahead() > 0 {
                self.number(2, 2).filter(|&count| count < 60)
            } else {
                Some(0)
            }
        };
        let (minutes, seconds) = (sixtieths()?, sixtieths()?);
        (hours < 24).then_some(sign * (hours * 3600 + minutes * 60 + seconds) as i32)
    }
}

/// Days from 1 March of the year -400 to 1970. Years that start in March have their leap day last.
const EPOCH: u32 = 146_097 + 719_468;

/// Days since 1970.
#[inline(always)]
pub fn days_from_date(year: u16, month: u8, day: u8) -> i64 {
    let early = u32::from(month <= 2);
    let (year, month) = (u32::from(year) + 400 - early, u32::from(month) + 12 * early - 3);
    let days = year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + u32::from(day);
    i64::from(days) - i64::from(EPOCH + 1)
}

/// The year, month and day of a day in the years 0 to 9999.
#[inline(always)]
pub fn date_from_days(days: i64) -> (u16, u8, u8) {
    let quarters = ((days + i64::from(EPOCH)) as u32) << 2 | 3;
    let (century, quarters) = (quarters / 146_097, (quarters % 146_097) | 3);
    let (year, day_of_year) = (100 * century + quarters / 1461, quarters % 1461 / 4);
    let month = (5 * day_of_year + 2) / 153;
    let next_year = u32::from(month >= 10);
    (
        (year + next_year - 400) as u16,
        (month + 3 - 12 * next_year) as u8,
        (day_of_year - (153 * month + 2) / 5 + 1) as u8,
    )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn year_first_spellings() {
        let at = |clock, nanos, offset| Ok(Written { year: 2020, month: 1, day: 3, clock, nanos, offset });
        for (text, expected) in [
            ("2020-01-03", at(0, 0, None)),
            ("20200103", at(0, 0, None)),
            ("2020/1/3 14:30", at(52_200, 0, None)),
            (" 2020.01.03  2:30 PM ", at(52_200, 0, None)),
            ("2020年1月3日 14:30:00", at(52_200, 0, None)),
            ("2020年1月3日14时30分", at(52_200, 0, None)),
            ("2020/1/3 上午12:00:05", at(5, 0, None)),
            ("20200103T143000Z", at(52_200, 0, Some(0))),
            ("20200103143000", at(52_200, 0, None)),
            ("2020-01-03 14:30:00+00", at(52_200, 0, Some(0))),
            ("2020-01-03T14:30:00.25-07:30", at(52_200, 250_000_000, Some(-27_000))),
            ("2020-01-03 14:30:00 +0800", at(52_200, 0, Some(28_800))),
            ("2020-01-03 24:00:00", at(86_400, 0, None)),
            ("2021-02-29", Err(TimeProblem::Impossible)),
            ("2020-01-03 14:60:00", Err(TimeProblem::Impossible)),
            ("03/01/2020", Err(TimeProblem::NotYearFirst)),
            ("20-01-03", Err(TimeProblem::NotYearFirst)),
            ("2020-01-031", Err(TimeProblem::NotYearFirst)),
            ("2020-01-03-05", Err(TimeProblem::NotYearFirst)),
            ("1578061800", Err(TimeProblem::NotYearFirst)),
            ("2020-01-03 14:30:00 CST", Err(TimeProblem::NotYearFirst)),
        ] {
            assert_eq!(Written::parse(text.as_bytes()), expected, "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(5000) })]

        #[test]
        fn the_fixed_layout_agrees_with_the_general_parser(
            text in "[0-9]{4}-[01][0-9]-[0-3][0-9][ T][0-2][0-9]:[0-6][0-9]:[0-6][0-9]",
            damage in prop::option::of((0..19usize, any::<u8>())),
        ) {
            let mut text = text.into_bytes();
            damage.inspect(|&(at, byte)| text[at] = byte);
            let general = Written::parse_any(&text);
            prop_assert_eq!(Written::parse(&text), general);
            if damage.is_none() && general.is_ok_and(|time| time.clock < 86_400) {
                prop_assert!(Written::parse_fixed(&text).is_some());
            }
        }

        #[test]
        fn words_agree_with_the_general_parser(
            text in "[0-9]{2}(00|[0-9]{2})-[01][0-9]-[0-3][0-9]([ T][0-2][0-9]:[0-6][0-9](:[0-6][0-9]([.][0-9]{3})?Z?)?)?",
            after: [u8; 24],
            damage in prop::option::of((0..24usize, any::<u8>(), 0..26usize)),
        ) {
            let mut bytes = [text.as_bytes(), &after].concat();
            let len = damage.map_or(text.len(), |(at, byte, len)| {
                bytes[at] = byte;
                if len % 2 == 0 { text.len() } else { len }
            });
            let words = std::array::from_fn(|word| u64::from_le_bytes(bytes.as_chunks().0[word]));
            let ((fits, time), general) = (Written::from_words(words, len as u64), Written::parse_any(&bytes[..len]));
            if fits || damage.is_none() && general.is_ok_and(|time| time.clock < 86_400) {
                prop_assert_eq!((fits, Ok(time)), (true, general));
            }
        }

        #[test]
        fn real_dates_are_those_of_jiff(century in 0..100u16, year in prop_oneof![Just(0), 0..100u16], month in 0..20u8, day in 26..34u8) {
            let year = century * 100 + year;
            let is_real = jiff::civil::Date::new(year as i16, month as i8, day as i8).is_ok();
            prop_assert_eq!(Written { year, month, day, ..Written::default() }.has_real_date(), is_real);
        }

        #[test]
        fn the_calendar_agrees_with_jiff(days in -719_528..=2_932_896i64) {
            let date = jiff::civil::date(1970, 1, 1).checked_add(jiff::SignedDuration::from_hours(24 * days)).unwrap();
            let (year, month, day) = (date.year() as u16, date.month() as u8, date.day() as u8);
            prop_assert_eq!(date_from_days(days), (year, month, day));
            prop_assert_eq!(days_from_date(year, month, day), days);
        }
    }
}
