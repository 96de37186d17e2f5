//! Functions of times.

use partwise_base::Result;

use super::Call;
use super::number::integer;
use crate::builder::{Type, Typed};
use crate::kernel::{strict, swift};
use crate::syntax::Span;
pub use crate::value::calendar::{Unit, next, truncate};
use crate::value::{Advice, Cell, Decimal, Heap, Kind, NumberStyle, Problem, Rounding, Time, calendar};

const LIKELY_MILLISECONDS: Problem =
    Problem::new("is out of range", &[Advice::Say("if it counts milliseconds, say from_epoch_ms")]);

pub fn field(call: Call, field: impl Fn(Time) -> i64 + Copy + Send + Sync + 'static) -> Result<Typed> {
    let kernel = swift(
        #[inline(always)]
        move |[time]| Cell::integer(field(time.only_if(time.is_short()).time())).only_if(time.is_short()),
        move |[time], heap| Cell::integer(field(heap.time(time))),
    );
    call.taking(&[Type::Time])?.giving(Type::Number, kernel)
}

pub fn year_month(call: Call) -> Result<Typed> {
    call.taking(&[Type::Time])?.giving(
        Type::StatedText,
        strict(|[time], heap| {
            let (year, month, _) = heap.time(time).date();
            let digit = |number: u16| b'0' + (number % 10) as u8;
            let month = u16::from(month);
            heap.put_text(&[
                digit(year / 1000),
                digit(year / 100),
                digit(year / 10),
                digit(year),
                b'-',
                digit(month / 10),
                digit(month),
            ])
        }),
    )
}

pub fn strftime(call: Call) -> Result<Typed> {
    let (format, style) = (call.constant_text(1)?, call.builder.times.clone());
    if let Err(cause) = style.broken_down(Time::default()).to_string(&format) {
        return Err(call.args[1].span.mistake(format_args!("this format cannot be used: {cause}")));
    }
    call.taking(&[Type::Time, Type::Text])?.reading(
        0..1,
        Type::Text,
        strict(move |[time], heap| {
            let (fields, mut written) = (style.broken_down(heap.time(time)), Ok(()));
            let text = heap.write_text(|bytes| written = fields.format(&format, bytes));
            if written.is_ok() { text } else { heap.fault("cannot write this time in its format", Cell::NULL) }
        }),
    )
}

pub fn date_trunc(call: Call) -> Result<Typed> {
    let (unit, style) = (unit(&call.constant_text(0)?, &call.args[0].span)?, call.builder.times.clone());
    let kernel = strict(move |[time], heap| outcome(truncate(unit, heap.time(time), &style), time, heap));
    call.taking(&[Type::Text, Type::Time])?.reading(1..2, Type::Time, kernel)
}

fn unit(name: &str, span: &Span) -> Result<Unit> {
    Unit::named(name)
        .ok_or_else(|| span.mistake("the units are second, minute, hour, day, week, month, quarter and year"))
}

/// `interval N unit`, where `call.name` is the unit.
pub fn interval(call: Call) -> Result<Typed> {
    let count = call.builder.convert(&call.args[0], Type::Number)?;
    Ok(Typed { of: Type::Interval(unit(call.name, &call.span)?), span: call.span, ..count })
}

/// A time plus or minus an interval.
pub fn shift(mut call: Call) -> Result<Typed> {
    if call.name == "+" && matches!(call.args[0].of, Type::Interval(_)) {
        call.args.swap(0, 1);
    }
    let time = call.builder.convert(&call.args[0], Type::Time)?;
    let Type::Interval(unit) = call.args[1].of else {
        unreachable!("the first is a time, so the second is the interval")
    };
    let (sign, style) = (if call.name == "+" { 1 } else { -1 }, call.builder.times.clone());
    let kernel = strict(move |[time, count], heap| match integer(count, heap) {
        Ok(count) => outcome(calendar::add(unit, sign * count, heap.time(time), &style), time, heap),
        Err(fault) => fault,
    });
    call.builder.apply(&format!("{} {unit:?}", call.name), &[&time, &call.args[1]], Type::Time, &call.span, kernel)
}

/// The time that was computed from `source`, or the fault.
fn outcome(time: std::result::Result<Time, Problem>, source: Cell, heap: &mut Heap) -> Cell {
    match time {
        Ok(time) => heap.put_time(time),
        Err(_) => {
            let text = heap.put_printed(Kind::Time, source);
            heap.fault("gives a time outside the years 0 to 9999", text)
        }
    }
}

pub fn epoch(call: Call) -> Result<Typed> {
    let kernel = strict(|[time], heap| match heap.time(time).instant() {
        (seconds, 0) => Cell::integer(seconds),
        (seconds, nanos) => {
            heap.put_unchecked(Decimal::new(i128::from(seconds) * 1_000_000_000 + i128::from(nanos), 9).trimmed())
        }
    });
    call.taking(&[Type::Time])?.giving(Type::Number, kernel)
}

/// The argument counts units of `10^-places` seconds.
pub fn from_epoch(call: Call, places: u8) -> Result<Typed> {
    let style = call.builder.times.clone();
    call.taking(&[Type::Number])?.giving(
        Type::Time,
        strict(move |[count], heap| {
            let unit = 10i64.pow(places.into());
            let (wall, nanos) = match count.as_integer() {
                Some(count) => (count.div_euclid(unit), (count.rem_euclid(unit) * (1_000_000_000 / unit)) as u32),
                None => {
                    let count = heap.number(count).rounded((9 - places).into(), Rounding::Down);
                    let seconds = Decimal { scale: count.scale + places, ..count };
                    let (whole, fraction) = seconds.split();
                    (whole.try_into().unwrap_or(i64::MAX), fraction as u32 * 10u32.pow(9 - u32::from(seconds.scale)))
                }
            };
            match style.in_zone(Time { wall, nanos, offset: Some(0) }) {
                Ok(time) => heap.put_time(time),
                Err(problem) => {
                    let text = heap.put_printed(Kind::Number, count);
                    heap.fault(if places == 0 { LIKELY_MILLISECONDS } else { problem }, text)
                }
            }
        }),
    )
}

pub fn duration(call: Call) -> Result<Typed> {
    let style = NumberStyle { thousands: None, ..call.builder.numbers };
    call.taking(&[Type::Text])?.giving(
        Type::Number,
        strict(move |[text], heap| match heap.str(text).trim() {
            "" => Cell::NULL,
            trimmed => match seconds_in(trimmed, style) {
                Some(seconds) => heap.put_number(Some(seconds)),
                // With two numbers, nothing says whether the first is hours or minutes.
                None => heap.fault("is not a length of time written as hours:minutes:seconds", text),
            },
        }),
    )
}

fn seconds_in(text: &str, style: NumberStyle) -> Option<Decimal> {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (clock, fraction) = unsigned.split_at(unsigned.find(['.', char::from(style.point)]).unwrap_or(unsigned.len()));
    let digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit()).then(|| text.parse::<u64>().ok())?;
    let mut pieces = clock.split(':').map(digits);
    let (hours, minutes @ ..60, seconds @ ..60, None) =
        (pieces.next()??, pieces.next()??, pieces.next()??, pieces.next())
    else {
        return None;
    };
    let whole = Decimal::new(i128::from(hours) * 3600 + i128::from(minutes * 60 + seconds), 0);
    let length = match fraction.get(1..) {
        Some(places) if places.len() <= 18 => whole.plus(Decimal::new(digits(places)?.into(), places.len() as u8))?,
        Some(_) => return None,
        None => whole,
    };
    Some(if unsigned.len() < text.len() { length.negated() } else { length })
}

/// Whole units of so many seconds, truncated.
pub fn between<const UNIT: i64>(call: Call) -> Result<Typed> {
    let kernel = swift(
        #[inline(always)]
        |[from, to]| {
            // Only a division in 32 bits has a vector form.
            let seconds = seconds_between(from.time(), to.time());
            let fits = from.is_short() & to.is_short() & (i64::from(seconds as i32) == seconds);
            Cell::integer((seconds as i32 / UNIT as i32).into()).only_if(fits)
        },
        |[from, to], heap| Cell::integer(seconds_between(heap.time(from), heap.time(to)) / UNIT),
    );
    call.taking(&[Type::Time])?.giving(Type::Number, kernel)
}

#[inline(always)]
fn seconds_between(from: Time, to: Time) -> i64 {
    let (from, to) = (from.instant(), to.instant());
    let seconds = to.0 - from.0;
    seconds - i64::from((seconds > 0) & (to.1 < from.1)) + i64::from((seconds < 0) & (to.1 > from.1))
}
