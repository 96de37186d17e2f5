//! Fields as typed values: any type through `FromStr`, with quick ways ahead of it for integers and times.
//!
//! The way is chosen by comparing types, which the compiler settles, so users need no trait of ours for their own.

use std::any::Any;
use std::fmt::Display;
use std::ops::Range;
use std::str::FromStr;

use jiff::civil::{Date, DateTime};
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use partwise_base::time::{TimeProblem, Written};

/// The value of `bytes[field]`, if it is spelled in the commonest way for its type. Its plain twin is [`plainly`].
#[inline(always)]
pub fn quickly<T: 'static>(bytes: &[u8], field: Range<usize>) -> Option<T> {
    macro_rules! integers {
        ($($integer:ty),*) => {
            $(if let Some(parsed) = if_same(#[inline(always)] || <$integer>::try_from(digits(bytes, field.clone())?).ok()) {
                return parsed;
            })*
        };
    }
    integers!(i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize);
    if_same(
        #[inline(always)]
        || fixed_time(&bytes[field]),
    )?
}

/// The value of `text`, or what is wrong with it.
pub fn plainly<T: FromStr<Err: Display> + 'static>(text: &str) -> Result<T, String> {
    let text = text.trim_ascii();
    if_same(|| date_time(text))
        .or_else(|| if_same(|| date(text)))
        .or_else(|| if_same(|| timestamp(text)))
        .unwrap_or_else(|| text.parse().map_err(|problem: T::Err| problem.to_string()))
}

/// What `make` gives, if that is a `T`. Otherwise it is not called.
#[inline(always)]
fn if_same<T: 'static, Made: 'static>(make: impl FnOnce() -> Made) -> Option<T> {
    let mut slot = None::<T>;
    *(&mut slot as &mut dyn Any).downcast_mut()? = Some(make());
    slot
}

/// One to eight digits, read as one word, since a loop over them would be mispredicted at nearly every field.
#[inline(always)]
fn digits(bytes: &[u8], field: Range<usize>) -> Option<u64> {
    const ONES: u64 = u64::MAX / 255;
    let spare = 8usize.checked_sub(field.end - field.start).filter(|&spare| spare < 8)?;
    // The shift drops what follows the field, and leads it with zeros.
    let word =
        (u64::from_le_bytes(*bytes.get(field.start..)?.first_chunk()?) ^ (u64::from(b'0') * ONES)) << (8 * spare);
    if (word | word.wrapping_add((0x7f - 9) * ONES)) & (0x80 * ONES) != 0 {
        return None;
    }
    let pairs = (word.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    Some(fours.wrapping_mul(10_000 << 32 | 1) >> 32)
}

/// Reading the clock's digits again is quicker than dividing its seconds.
#[inline(always)]
fn fixed_time(text: &[u8]) -> Option<DateTime> {
    let Written { year, month, day, .. } = Written::parse_fixed(text)?;
    let pair = |at: usize| ((text[at] & 15) * 10 + (text[at + 1] & 15)) as i8;
    DateTime::new(year as i16, month as i8, day as i8, pair(11), pair(14), pair(17), 0).ok()
}

/// `None` for `24:00:00`.
fn civil(time: Written) -> Option<DateTime> {
    let (hour, minute, second) = (time.clock / 3600, time.clock / 60 % 60, time.clock % 60);
    let (year, month, day) = (time.year as i16, time.month as i8, time.day as i8);
    DateTime::new(year, month, day, hour as i8, minute as i8, second as i8, time.nanos as i32).ok()
}

fn year_first(text: &str) -> Result<(DateTime, Option<i32>), String> {
    const IMPOSSIBLE: &str = "there is no such date or time";
    let time = Written::parse(text.as_bytes()).map_err(|problem| match problem {
        TimeProblem::NotYearFirst => "write the year first, as in 2020-01-03 14:30:00, or use jiff's `strptime`",
        TimeProblem::Impossible => IMPOSSIBLE,
    })?;
    let midnight = || civil(Written { clock: 0, ..time })?.checked_add(SignedDuration::from_hours(24)).ok();
    Ok((civil(time).or_else(midnight).ok_or(IMPOSSIBLE)?, time.offset))
}

/// Dropping an offset would make the time between two fields silently wrong.
fn date_time(text: &str) -> Result<DateTime, String> {
    match year_first(text)? {
        (time, None) => Ok(time),
        (_, Some(_)) => Err("it has an offset, so read it as a `Timestamp`".into()),
    }
}

fn date(text: &str) -> Result<Date, String> {
    year_first(text).map(|(time, _)| time.date())
}

fn timestamp(text: &str) -> Result<Timestamp, String> {
    let (time, offset) = year_first(text)?;
    let offset = offset.ok_or("it has no offset, so read it as a `DateTime`")?;
    Offset::from_seconds(offset).and_then(|offset| offset.to_timestamp(time)).map_err(|problem| problem.to_string())
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn times_are_read_year_first_and_never_lose_an_offset() {
        assert_eq!(plainly("2020年1月3日 14:30"), Ok(date(2020, 1, 3).at(14, 30, 0, 0)));
        assert_eq!(plainly("2020-01-31 24:00:00"), Ok(date(2020, 2, 1).at(0, 0, 0, 0)));
        assert_eq!(plainly("2020/1/3"), Ok(date(2020, 1, 3)));
        assert_eq!(plainly("1970-01-01 08:00:05+08"), Ok(Timestamp::constant(5, 0)));
        for (text, problem) in
            [("2020-01-03 14:30+08", "offset"), ("03/01/2020", "year first"), ("2021-02-29", "no such")]
        {
            assert!(plainly::<DateTime>(text).unwrap_err().contains(problem), "{text}");
        }
        assert!(plainly::<Timestamp>("2020-01-03 14:30").unwrap_err().contains("no offset"));
    }

    fn quick<T: 'static>(text: &str) -> Option<T> {
        quickly(format!("1{text}23456789").as_bytes(), 1..text.len() + 1)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(3000) })]

        #[test]
        fn quick_integers_agree_with_plain_ones(text in "[0-9]{0,5}[-+ /:.é\0]?[0-9]{0,5}") {
            let is_common = text.len() <= 8 && text.bytes().all(|byte| byte.is_ascii_digit());
            prop_assert_eq!(quick::<i64>(&text), plainly(&text).ok().filter(|_| is_common));
            prop_assert_eq!(quick::<u8>(&text), plainly(&text).ok().filter(|_| is_common));
        }

        #[test]
        fn quick_times_agree_with_plain_ones_and_with_jiff(
            text in "[0-9]{4}-[01][0-9]-[0-3][0-9][ T][0-2][0-35-9]:[0-6][0-9]:[0-5][0-9]",
        ) {
            prop_assert_eq!(quick::<DateTime>(&text), plainly(&text).ok());
            prop_assert_eq!(quick::<DateTime>(&text), text.parse().ok());
        }
    }
}
