//! Functions of times.

use partwise_base::Result;

use super::Call;
use crate::builder::{Type, Typed};
use crate::kernel::{strict, swift};
use crate::value::{Cell, Decimal, Kind, NumberStyle, Rounding, Time};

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
        return Err(call.args[1].span.mistake(format_args!("this format cannot be used\n{cause}")));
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
                    heap.fault(
                        if places == 0 {
                            "is out of range; if it counts milliseconds, say from_epoch_ms"
                        } else {
                            problem
                        },
                        text,
                    )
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
