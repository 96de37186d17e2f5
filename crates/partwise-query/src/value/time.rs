//! Times: reading them in the user's formats and zone, and printing them.

use std::io::Write;

use jiff::civil::DateTime;
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};
use partwise_base::time::{TimeProblem, Written, date_from_days};
use partwise_base::{Error, Remedy, Result, closest};

use super::Advice::{Pass, PassWith, Say};
use super::{Cell, Heap, Problem};

/// A time in the years 0 to 9999.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Time {
    /// Seconds from 1970 to its calendar fields.
    pub wall: i64,
    pub nanos: u32,
    /// Seconds east of UTC.
    pub offset: Option<i32>,
}

const FIRST: i64 = -62_167_219_200;
const LAST: i64 = 253_402_300_799;
pub const OUT_OF_RANGE: Problem = Problem::new("is a time outside the years 0 to 9999", &[]);
const NOT_YEAR_FIRST: Problem = Problem::new(
    "is not a time with its year first",
    &[PassWith("to say how it is written, such as with the day first", "date-format", "'%d/%m/%Y %H:%M'")],
);
const WORD: Problem = Problem::new("is not a time", &[Pass("if it stands for no value", "null")]);
const BARE_NUMBER: Problem = Problem::new(
    "is a number, not a time",
    &[
        Say("if it counts from 1970, say from_epoch(x) or from_epoch_ms(x)"),
        Say("if it is a spreadsheet's count of days, save it as a date"),
        Pass("if its digits spell a date", "date-format"),
    ],
);
const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

impl Time {
    /// Seconds and nanoseconds since the epoch. With no offset it counts as UTC.
    #[inline(always)]
    pub fn instant(self) -> (i64, u32) {
        (self.wall - i64::from(self.offset.unwrap_or(0)), self.nanos)
    }

    #[inline(always)]
    pub fn days(self) -> i64 {
        // Counting from the first day keeps the division unsigned, and in 32 bits it has a vector form.
        i64::from(((self.wall - FIRST) >> 7) as u32 / (86_400 >> 7)) + FIRST / 86_400
    }

    #[inline(always)]
    pub fn date(self) -> (u16, u8, u8) {
        date_from_days(self.days())
    }

    /// Seconds since midnight.
    #[inline(always)]
    pub fn clock(self) -> u32 {
        (self.wall - self.days() * 86_400) as u32
    }

    pub fn civil(self) -> DateTime {
        EPOCH.saturating_add(SignedDuration::new(self.wall, self.nanos as i32))
    }

    #[inline]
    pub fn print_date(self, out: &mut Vec<u8>) {
        let (year, month, day) = self.date();
        let ([a, b], [c, d]) = (two_digits((year / 100).into()), two_digits((year % 100).into()));
        let (month, day) = (two_digits(month.into()), two_digits(day.into()));
        out.extend_from_slice(&[a, b, c, d, b'-', month[0], month[1], b'-', day[0], day[1]]);
    }

    pub fn print(self, out: &mut Vec<u8>) {
        if self.nanos == 0 {
            let [hour, minute, second] =
                [self.clock() / 3600, self.clock() / 60 % 60, self.clock() % 60].map(two_digits);
            self.print_date(out);
            out.extend_from_slice(&[b'T', hour[0], hour[1], b':', minute[0], minute[1], b':', second[0], second[1]]);
        } else {
            _ = write!(out, "{}", self.civil());
        }
        match self.offset.map(|offset| (if offset < 0 { '-' } else { '+' }, offset.unsigned_abs())) {
            None => {}
            Some((_, 0)) => out.push(b'Z'),
            Some((sign, seconds)) => {
                _ = write!(out, "{sign}{:02}:{:02}", seconds / 3600, seconds / 60 % 60);
                if seconds % 60 != 0 {
                    _ = write!(out, ":{:02}", seconds % 60);
                }
            }
        }
    }
}

#[inline(always)]
fn two_digits(number: u32) -> [u8; 2] {
    [b'0' + (number / 10) as u8, b'0' + (number % 10) as u8]
}

/// How the input spells its times, and the zone that they are in.
#[derive(Clone, Debug, Default)]
pub struct TimeStyle {
    /// Each with the offset of a time that it reads without one.
    formats: Vec<(String, Option<i32>)>,
    zone: Option<TimeZone>,
}

impl TimeStyle {
    pub fn new(formats: &[String], zone: Option<&str>) -> Result<Self> {
        // A format that cannot read back what it wrote can read nothing.
        let example = Timestamp::constant(1_600_000_000, 0).to_zoned_datetime(TimeZone::UTC);
        for format in formats {
            let written = jiff::fmt::strtime::format(format, &example);
            if let Err(cause) = written.and_then(|text| parse(format, text.as_bytes())) {
                return Err(Error::usage(format_args!("--date-format '{format}' cannot be used: {cause}"))
                    .advising(Remedy::other("it is written as for strptime, such as '%d/%m/%Y %H:%M'")));
            }
        }
        // Without a zone, a time keeps its written fields, so a fixed offset in its format is only text.
        let fixed = |format: &String| (format.clone(), zone.and_then(|_| fixed_offset(format)));
        let formats =
            formats.iter().map(fixed).chain(formats.iter().flat_map(|format| other_offsets(format))).collect();
        Ok(Self { formats, zone: zone.map(find_zone).transpose()? })
    }

    /// Whether [`Self::read_fixed`] can stand in for [`Self::read`].
    pub fn is_plain(&self) -> bool {
        self.formats.is_empty() && self.zone.is_none()
    }

    pub fn fits_a_format(&self, text: &str) -> bool {
        self.formats.iter().any(|(format, _)| parse(format, text.as_bytes()).is_ok())
    }

    /// Without a branch; null for any other layout than those of [`Written::from_words`].
    #[inline(always)]
    pub fn read_fixed(words: [u64; 3], len: u64) -> Cell {
        let (fits, written) = Written::from_words(words, len);
        Cell::short_time(written.wall_seconds(), written.nanos / 1_000_000, written.offset).only_if(fits)
    }

    /// Text of only blanks is null.
    pub fn read(&self, text: Cell, heap: &mut Heap) -> Cell {
        match heap.text(text).trim_ascii() {
            [] => Cell::NULL,
            trimmed => match self.parse(trimmed).and_then(|time| self.in_zone(time)) {
                Ok(time) => heap.put_time(time),
                Err(problem) => heap.fault(problem, text),
            },
        }
    }

    fn parse(&self, text: &[u8]) -> std::result::Result<Time, Problem> {
        let mut has_short_year = false;
        for (format, offset) in &self.formats {
            let Ok(time) = parse(format, text) else { continue };
            // `%Y` takes `03/01/20` for the year 20.
            if time.wall >= FIRST && time.date().0 >= 100 {
                return Ok(Time { offset: time.offset.or(*offset), ..time });
            }
            has_short_year = true;
        }
        match Written::parse(text) {
            Ok(written) => Ok(Time { wall: written.wall_seconds(), nanos: written.nanos, offset: written.offset }),
            Err(_) if has_short_year => Err("has a year of two digits; in --date-format that is %y".into()),
            Err(TimeProblem::Impossible) => Err("is a date or a time of day that does not exist".into()),
            Err(_) if !self.formats.is_empty() => Err("fits no --date-format, or is a date that does not exist".into()),
            Err(_) if text.splitn(2, |&byte| byte == b'.').flatten().all(u8::is_ascii_digit) => Err(BARE_NUMBER),
            Err(_) if text.iter().filter(|byte| byte.is_ascii_digit()).count() < 3 => Err(WORD),
            Err(_) => Err(NOT_YEAR_FIRST),
        }
    }

    /// The same instant with the zone's calendar fields.
    pub fn in_zone(&self, time: Time) -> std::result::Result<Time, Problem> {
        let is_in_range = |time: &Time| (FIRST..=LAST).contains(&time.wall);
        let time = Some(time).filter(is_in_range).ok_or(OUT_OF_RANGE)?;
        let Some(zone) = &self.zone else { return Ok(time) };
        if time.offset.is_some() {
            let (seconds, nanos) = time.instant();
            let offset = zone.to_offset(nearest_timestamp(seconds)).seconds();
            let moved = Time { wall: seconds + i64::from(offset), nanos, offset: Some(offset) };
            return Some(moved).filter(is_in_range).ok_or(OUT_OF_RANGE);
        }
        match zone.to_ambiguous_timestamp(time.civil()).offset() {
            AmbiguousOffset::Unambiguous { offset } | AmbiguousOffset::Fold { before: offset, .. } => {
                Ok(Time { offset: Some(offset.seconds()), ..time })
            }
            // A date stands for the start of its day, even where the clocks skip that day's midnight.
            AmbiguousOffset::Gap { .. } => match self.at_wall(time) {
                Ok(start) if (time.clock(), time.nanos) == (0, 0) && start.days() == time.days() => Ok(start),
                _ => Err("is a local time that a clock change in --tz skips".into()),
            },
        }
    }

    /// The time with these calendar fields in the zone. One that a clock change skips moves on by the length of the gap.
    pub fn at_wall(&self, time: Time) -> std::result::Result<Time, Problem> {
        let Some(zone) = self.zone.as_ref().filter(|_| (FIRST..=LAST).contains(&time.wall)) else {
            return self.in_zone(time);
        };
        let (AmbiguousOffset::Unambiguous { offset }
        | AmbiguousOffset::Fold { before: offset, .. }
        | AmbiguousOffset::Gap { before: offset, .. }) = zone.to_ambiguous_timestamp(time.civil()).offset();
        self.in_zone(Time { offset: Some(offset.seconds()), ..time })
    }

    /// For `strftime`. A time with no offset counts as UTC.
    pub fn broken_down(&self, time: Time) -> BrokenDownTime {
        let offset = Offset::from_seconds(time.offset.unwrap_or(0)).unwrap_or(Offset::UTC);
        let zone = self.zone.clone().unwrap_or(TimeZone::fixed(offset));
        match Timestamp::new(time.instant().0, time.nanos as i32) {
            Ok(instant) => (&instant.to_zoned_datetime(zone)).into(),
            Err(_) => time.civil().into(),
        }
    }
}

/// Timestamps stop a day short of the year 10000, and exports often use its last second for "never".
fn nearest_timestamp(seconds: i64) -> Timestamp {
    Timestamp::from_second(seconds).unwrap_or(Timestamp::MAX)
}

/// `format` for each other way in which people write the offset that its `%z` stands for.
fn other_offsets(format: &str) -> Vec<(String, Option<i32>)> {
    let Some(code) = ["%z", "%:z"].into_iter().find(|code| format.contains(code)) else { return Vec::new() };
    let others = ["%z", "%:z", "%:::z", "Z", "UTC", "GMT"].into_iter().filter(|&other| other != code);
    others.map(|other| (format.replace(code, other), Some(0))).collect()
}

/// The offset that `format` has as fixed text, such as `Z`, `GMT` or `+0800`.
fn fixed_offset(format: &str) -> Option<i32> {
    // A code ends with its first letter.
    let after_code = |piece: &'_ str| piece.find(|c: char| c.is_ascii_alphabetic()).map_or(0, |letter| letter + 1);
    let texts = format.split('%').enumerate().map(|(at, piece)| &piece[if at == 0 { 0 } else { after_code(piece) }..]);
    texts.flat_map(|text| text.split([' ', '(', ')', '[', ']', ','])).find_map(|word| {
        let word = word.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.' || c == ':');
        // The `-01` of `%Y-%m-01` is a day.
        let is_offset = !word.starts_with('-') || word.len() >= "-0800".len() && word.rfind('-') == Some(0);
        Written::parse(format!("2000-01-01 00:00 {word}").as_bytes()).ok().filter(|_| is_offset)?.offset
    })
}

fn parse(format: &str, text: &[u8]) -> std::result::Result<Time, jiff::Error> {
    let mut fields = BrokenDownTime::parse(format, text)?;
    if let Some(instant) = fields.timestamp() {
        return Ok(Time {
            wall: instant.as_second(),
            nanos: instant.subsec_nanosecond().unsigned_abs(),
            offset: Some(0),
        });
    }
    if fields.month().is_some() && fields.day().is_none() {
        fields.set_day(Some(1))?;
    }
    let civil = if fields.iana_time_zone().is_some() {
        let zoned = fields.to_zoned_datetime()?;
        fields.set_offset(Some(zoned.offset()));
        zoned.datetime()
    } else {
        fields.to_datetime()?
    };
    let nanos = civil.subsec_nanosecond();
    let wall = (civil.duration_since(EPOCH) - SignedDuration::from_nanos(nanos.into())).as_secs();
    Ok(Time { wall, nanos: nanos as u32, offset: fields.offset().map(Offset::seconds) })
}

fn find_zone(name: &str) -> Result<TimeZone> {
    let zones = jiff::tz::TimeZoneDatabase::bundled();
    let fixed = || {
        jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(name).ok().filter(|_| name.starts_with(['+', '-']))
    };
    zones.get(name).ok().filter(|zone| !zone.is_unknown()).or_else(fixed).ok_or_else(|| {
        let names: Vec<_> = zones.available().map(|name| name.to_string()).collect();
        let city = names
            .iter()
            .map(String::as_str)
            .find(|known| known.rsplit('/').next().is_some_and(|city| city.eq_ignore_ascii_case(name)));
        let example = city.or_else(|| closest(name, names.iter().map(String::as_str))).unwrap_or("Asia/Shanghai");
        Error::usage(format_args!("--tz '{name}' is not a time zone"))
            .advising(Remedy::other(format_args!("give a name such as {example}, or an offset such as +08:00")))
    })
}
