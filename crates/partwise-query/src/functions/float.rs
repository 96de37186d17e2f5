//! Arithmetic on floats. A result that is infinite or no number is a fault.

use partwise_base::Result;

use super::Call;
use super::number::{DIVIDES_BY_ZERO, integer};
use crate::builder::{Type, Typed};
use crate::kernel::{Kernel, strict};
use crate::value::{Cell, Kind, Rounding};

/// `call.name` is `+`, `-`, `*`, `/`, `//` or `%`.
pub fn arithmetic(call: Call) -> Result<Typed> {
    let kernel = match call.name {
        "+" => operation(|a, b| a + b, false),
        "-" => operation(|a, b| a - b, false),
        "*" => operation(|a, b| a * b, false),
        "/" => operation(|a, b| a / b, true),
        "//" => operation(|a, b| (a / b).trunc(), true),
        _ => operation(|a, b| a % b, true),
    };
    call.taking(&[Type::Float])?.giving(Type::Float, kernel)
}

pub fn pow(call: Call) -> Result<Typed> {
    call.taking(&[Type::Float])?.giving(Type::Float, operation(f64::powf, false))
}

fn operation(compute: impl Fn(f64, f64) -> f64 + Send + Sync + 'static, divides: bool) -> Kernel {
    strict(move |[a, b], heap| {
        let (a, b) = (heap.float(a), heap.float(b));
        if divides && b == 0.0 { heap.fault(DIVIDES_BY_ZERO, Cell::NULL) } else { heap.put_float(compute(a, b)) }
    })
}

/// A function of one float.
pub fn mapping(call: Call, compute: fn(f64) -> f64) -> Result<Typed> {
    let kernel = strict(move |[x], heap| {
        let result = compute(heap.float(x));
        if result.is_finite() {
            return heap.put_float(result);
        }
        let text = heap.put_printed(Kind::Float, x);
        heap.fault("gives no finite number", text)
    });
    call.taking(&[Type::Float])?.giving(Type::Float, kernel)
}

pub fn round(call: Call, rounding: Rounding) -> Result<Typed> {
    let round = match rounding {
        Rounding::HalfAwayFromZero => f64::round,
        Rounding::Down => f64::floor,
        Rounding::Up => f64::ceil,
    };
    let kernel = strict(move |[x, places], heap| {
        let (float, places) = match integer(places, heap) {
            Ok(places) => (heap.float(x), places),
            Err(fault) => return fault,
        };
        let power = 10f64.powf(places.unsigned_abs() as f64);
        let rounded = if places < 0 { round(float / power) * power } else { round(float * power) / power };
        match rounded.is_finite() {
            true => heap.put_float(rounded),
            false if places < 0 && power.is_infinite() => heap.put_float(0.0),
            false if places < 0 => heap.put_float(rounded),
            false => x,
        }
    });
    call.or_integer(1, 0).taking(&[Type::Float, Type::Number])?.giving(Type::Float, kernel)
}
