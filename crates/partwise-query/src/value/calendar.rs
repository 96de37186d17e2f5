//! Units of the calendar: where one starts and ends, and moving a time by some of them.

use partwise_base::time::days_from_date;

use super::time::OUT_OF_RANGE;
use super::{Problem, Time, TimeStyle};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unit {
    Second,
    Minute,
    Hour,
    Day,
    /// From Monday.
    Week,
    Month,
    Quarter,
    Year,
}

enum Length {
    Seconds(i64),
    Months(i64),
}

impl Unit {
    /// The name may be in any case, and plural.
    pub fn named(name: &str) -> Option<Self> {
        let name = name.to_ascii_lowercase();
        Some(match name.strip_suffix('s').unwrap_or(&name) {
            "second" => Self::Second,
            "minute" => Self::Minute,
            "hour" => Self::Hour,
            "day" => Self::Day,
            "week" => Self::Week,
            "month" => Self::Month,
            "quarter" => Self::Quarter,
            "year" => Self::Year,
            _ => return None,
        })
    }

    fn length(self) -> Length {
        match self {
            Self::Second => Length::Seconds(1),
            Self::Minute => Length::Seconds(60),
            Self::Hour => Length::Seconds(3600),
            Self::Day => Length::Seconds(86_400),
            Self::Week => Length::Seconds(7 * 86_400),
            Self::Month => Length::Months(1),
            Self::Quarter => Length::Months(3),
            Self::Year => Length::Months(12),
        }
    }

    /// The calendar fields, as seconds from 1970, at the start of the unit that is `ahead` after the one of `time`.
    fn start(self, time: Time, ahead: i64) -> i64 {
        const A_MONDAY: i64 = 4 * 86_400;
        match self.length() {
            Length::Seconds(length) => time.wall - (time.wall - A_MONDAY).rem_euclid(length) + ahead * length,
            Length::Months(length) => first_day((months(time) / length + ahead) * length) * 86_400,
        }
    }
}

/// Months since the start of the year 0.
fn months(time: Time) -> i64 {
    let (year, month, _) = time.date();
    i64::from(year) * 12 + i64::from(month) - 1
}

fn first_day(months: i64) -> i64 {
    days_from_date((months / 12) as u16, (months % 12) as u8 + 1, 1)
}

/// The start of the unit that `time` is in.
pub fn truncate(unit: Unit, time: Time, style: &TimeStyle) -> Result<Time, Problem> {
    let start = Time { wall: unit.start(time, 0), nanos: 0, ..time };
    // An hour that a clock change repeats is two hours, each with its own offset.
    if unit < Unit::Day && style.in_zone(start) == Ok(start) { Ok(start) } else { style.at_wall(start) }
}

/// The start of the unit after the one that `time` is in.
pub fn next(unit: Unit, time: Time, style: &TimeStyle) -> Result<Time, Problem> {
    let end = Time { wall: unit.start(time, 1), nanos: 0, ..time };
    let moved = if unit < Unit::Day { style.in_zone(end)? } else { style.at_wall(end)? };
    // A clock that goes back may return into the same unit.
    let is_start = moved == end || truncate(unit, moved, style)? == moved;
    if !is_start && moved.instant() > time.instant() {
        next(unit, moved, style)
    } else if moved.instant() <= time.instant() {
        style.in_zone(end)
    } else {
        Ok(moved)
    }
}

/// Hours and shorter units elapse. Days and longer ones keep the time of day, and a day past a month's end is its last.
pub fn add(unit: Unit, count: i64, time: Time, style: &TimeStyle) -> Result<Time, Problem> {
    let wall = match unit.length() {
        Length::Seconds(length) => time.wall.saturating_add(count.saturating_mul(length)),
        Length::Months(length) => {
            let months = months(time).saturating_add(count.saturating_mul(length));
            if !(0..10_000 * 12).contains(&months) {
                return Err(OUT_OF_RANGE);
            }
            let day = (first_day(months) + i64::from(time.date().2)).min(first_day(months + 1)) - 1;
            day * 86_400 + i64::from(time.clock())
        }
    };
    let moved = Time { wall, ..time };
    if unit < Unit::Day || count == 0 { style.in_zone(moved) } else { style.at_wall(moved) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_tile_the_days_around_clock_changes() {
        let changes = [
            ("America/Sao_Paulo", 1_541_300_400),
            ("America/Sao_Paulo", 1_550_368_800),
            ("America/Havana", 1_604_206_800),
            ("Australia/Lord_Howe", 1_586_012_400),
            ("Australia/Lord_Howe", 1_601_739_000),
            ("Pacific/Apia", 1_325_239_200),
        ];
        for (zone, change) in changes {
            let style = TimeStyle::new(&[], Some(zone)).unwrap();
            for unit in [Unit::Minute, Unit::Hour, Unit::Day, Unit::Week, Unit::Month] {
                for wall in (change - 90_000..change + 90_000).step_by(900) {
                    let time = style.in_zone(Time { wall, nanos: 0, offset: Some(0) }).unwrap();
                    let (start, end) = (truncate(unit, time, &style).unwrap(), next(unit, time, &style).unwrap());
                    assert!(start.instant() <= time.instant() && time.instant() < end.instant(), "{zone} {unit:?}");
                    assert_eq!(next(unit, start, &style), Ok(end), "{zone} {unit:?} {wall}");
                    assert_eq!(truncate(unit, end, &style), Ok(end), "{zone} {unit:?} {wall}");
                }
            }
        }
    }
}
