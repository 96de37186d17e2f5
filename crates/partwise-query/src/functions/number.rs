//! Arithmetic. Each operation tries short numbers first, and otherwise goes through [`Decimal`].

use std::io::Write;
use std::sync::Arc;

use partwise_base::Result;

use super::{Call, float, time};
use crate::builder::{Type, Typed};
use crate::kernel::{Kernel, each_value, strict, swift};
use crate::value::{Advice, Cell, Decimal, Heap, Kind, Problem, Rounding};

pub const DIVIDES_BY_ZERO: Problem =
    Problem::new("divides by zero", &[Advice::Say("dividing by nullif(x, 0) gives null instead")]);

/// `call.name` is `+`, `-`, `*`, `/`, `//` or `%`.
pub fn arithmetic(call: Call) -> Result<Typed> {
    if call.args.iter().any(|arg| matches!(arg.of, Type::Interval(_))) && matches!(call.name, "+" | "-") {
        return time::shift(call);
    } else if call.has_float() {
        return float::arithmetic(call);
    }
    let whole = |a: Cell, b: Cell| a.aligned(b).filter(|(a, b)| b.mantissa() != 0 && a.mantissa() != -1 << 55);
    let kernel = match call.name {
        "+" => addition::<1>(Cell::plus, Decimal::plus),
        "-" => addition::<-1>(Cell::minus, |a, b| a.plus(b.negated())),
        "*" => operation(Cell::times, Decimal::times, false),
        "/" => strict(
            #[inline(always)]
            |[a, b], heap| a.over(b).unwrap_or_else(|| divide_plainly([a, b], heap)),
        ),
        "//" => operation(
            move |a, b| whole(a, b).map(|(a, b)| Cell::integer(a.mantissa() / b.mantissa())),
            Decimal::whole_times,
            true,
        ),
        _ => operation(
            move |a, b| whole(a, b).map(|(a, b)| Cell::short(a.mantissa() % b.mantissa(), a.scale())),
            Decimal::remainder,
            true,
        ),
    };
    call.taking(&[Type::Number])?.giving(Type::Number, kernel)
}

fn addition<const SIGN: i64>(
    short: impl Fn(Cell, Cell) -> Option<Cell> + Send + Sync + 'static,
    plain: fn(Decimal, Decimal) -> Option<Decimal>,
) -> Kernel {
    swift(
        #[inline(always)]
        |[a, b]| a.plus_like::<SIGN>(b),
        move |[a, b], heap| short(a, b).unwrap_or_else(|| operate_plainly([a, b], heap, plain, false)),
    )
}

fn operation(
    short: impl Fn(Cell, Cell) -> Option<Cell> + Send + Sync + 'static,
    plain: fn(Decimal, Decimal) -> Option<Decimal>,
    divides: bool,
) -> Kernel {
    strict(
        #[inline(always)]
        move |[a, b], heap| short(a, b).unwrap_or_else(|| operate_plainly([a, b], heap, plain, divides)),
    )
}

#[inline(never)]
fn operate_plainly(
    cells: [Cell; 2],
    heap: &mut Heap,
    plain: fn(Decimal, Decimal) -> Option<Decimal>,
    divides: bool,
) -> Cell {
    match cells.map(|cell| heap.number(cell)) {
        [_, b] if divides && b.mantissa == 0 => heap.fault(DIVIDES_BY_ZERO, Cell::NULL),
        [a, b] => heap.put_number(plain(a, b)),
    }
}

#[inline(never)]
fn divide_plainly([a, b]: [Cell; 2], heap: &mut Heap) -> Cell {
    let quotient = operate_plainly([a, b], heap, Decimal::over, true);
    heap.has_lost_quotient |= quotient == Cell::integer(0) && heap.number(a).mantissa != 0;
    quotient
}

fn mapping(
    call: Call,
    keeps: impl Fn(Cell) -> bool + Send + Sync + 'static,
    change: fn(Decimal) -> Decimal,
) -> Result<Typed> {
    let kernel = strict(move |[x], heap| if keeps(x) { x } else { heap.put_number(Some(change(heap.number(x)))) });
    call.taking(&[Type::Number])?.giving(Type::Number, kernel)
}

pub fn negate(call: Call) -> Result<Typed> {
    if call.has_float() {
        return float::mapping(call, |x| -x);
    }
    mapping(call, |_| false, Decimal::negated)
}

pub fn abs(call: Call) -> Result<Typed> {
    if call.has_float() {
        return float::mapping(call, f64::abs);
    }
    mapping(call, |x| x.is_short() && x.mantissa() >= 0, |x| if x.mantissa < 0 { x.negated() } else { x })
}

/// Without trailing zeros, as a key prints.
pub fn trimmed(call: Call) -> Result<Typed> {
    mapping(call, |x| x.as_integer().is_some(), Decimal::trimmed)
}

pub fn round(call: Call, rounding: Rounding) -> Result<Typed> {
    if call.args[0].of == Type::Float {
        return float::round(call, rounding);
    }
    let kernel = strict(move |[x, places], heap| match integer(places, heap) {
        Ok(places) if x.is_short() && i64::from(x.scale()) <= places => x,
        Ok(places) => heap.put_number(Some(heap.number(x).rounded(places, rounding))),
        Err(fault) => fault,
    });
    call.or_integer(1, 0).taking(&[Type::Number])?.giving(Type::Number, kernel)
}

/// Text with exactly so many places. A float is rounded from the digits that it prints with, as Java's `%.2f` does.
pub fn fixed(call: Call) -> Result<Typed> {
    const MOST_PLACES: i64 = 400;
    let of = if call.args[0].of == Type::Float { Type::Float } else { Type::Number };
    call.taking(&[of, Type::Number])?.giving(
        Type::Text,
        Arc::new(move |args, heap, out| {
            let mut digits = Vec::new();
            each_value(args, out, |[x, places]| match integer(places, heap) {
                Ok(places @ 0..=MOST_PLACES) => {
                    digits.clear();
                    match of {
                        Type::Float => _ = write!(digits, "{}", heap.float(x)),
                        _ => heap.print(Kind::Number, x, &mut digits),
                    }
                    round_digits(&mut digits, places as usize);
                    heap.put_text(&digits)
                }
                Ok(_) => heap.fault("takes 0 to 400 places", Cell::NULL),
                Err(fault) => fault,
            });
        }),
    )
}

/// Rounds a number that is written without an exponent half away from zero, or pads it, to so many places.
fn round_digits(text: &mut Vec<u8>, places: usize) {
    if !text.contains(&b'.') {
        text.push(b'.');
    }
    let end = text.iter().position(|&byte| byte == b'.').unwrap_or(0) + 1 + places;
    let mut carries = text.get(end).is_some_and(|&digit| digit >= b'5');
    text.resize(end - usize::from(places == 0), b'0');
    for digit in text.iter_mut().rev().filter(|byte| byte.is_ascii_digit()) {
        if carries {
            carries = *digit == b'9';
            *digit = if carries { b'0' } else { *digit + 1 };
        }
    }
    let is_negative = text[0] == b'-';
    if carries {
        text.insert(usize::from(is_negative), b'1');
    } else if is_negative && text.iter().all(|&byte| byte <= b'0') {
        text.remove(0);
    }
}

/// A number that counts something, or the fault that it does not.
#[inline(always)]
pub fn integer(cell: Cell, heap: &mut Heap) -> std::result::Result<i64, Cell> {
    cell.as_integer()
        .or_else(|| heap.number(cell).to_integer().filter(|count| count.unsigned_abs() < 1 << 55))
        .ok_or_else(|| {
            let text = heap.put_printed(Kind::Number, cell);
            heap.fault("is not a whole number, or is too large to count with", text)
        })
}
