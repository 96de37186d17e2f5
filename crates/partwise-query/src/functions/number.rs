//! Arithmetic. Each operation tries short numbers first, and otherwise goes through [`Decimal`].

use partwise_base::Result;

use super::Call;
use crate::builder::{Type, Typed};
use crate::kernel::{Kernel, strict, swift};
use crate::value::{Cell, Decimal, Heap, Rounding};

/// `call.name` is `+`, `-`, `*`, `/`, `//` or `%`.
pub fn arithmetic(call: Call) -> Result<Typed> {
    let whole = |a: Cell, b: Cell| a.aligned(b).filter(|(a, b)| b.mantissa() != 0 && a.mantissa() != -1 << 55);
    let kernel = match call.name {
        "+" => addition::<1>(Cell::plus, Decimal::plus),
        "-" => addition::<-1>(Cell::minus, |a, b| a.plus(b.negated())),
        "*" => operation(Cell::times, Decimal::times, false),
        "/" => operation(Cell::over, Decimal::over, true),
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
        [_, b] if divides && b.mantissa == 0 => {
            heap.fault("divides by zero; dividing by nullif(x, 0) gives null instead", Cell::NULL)
        }
        [a, b] => heap.put_number(plain(a, b)),
    }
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
    mapping(call, |_| false, Decimal::negated)
}

pub fn abs(call: Call) -> Result<Typed> {
    mapping(call, |x| x.is_short() && x.mantissa() >= 0, |x| if x.mantissa < 0 { x.negated() } else { x })
}

/// Without trailing zeros, as a key prints.
pub fn trimmed(call: Call) -> Result<Typed> {
    mapping(call, |x| x.as_integer().is_some(), Decimal::trimmed)
}

/// A finished sum, which must be back within 38 digits.
pub fn checked(call: Call) -> Result<Typed> {
    mapping(call, Cell::is_short, |x| x)
}

pub fn round(call: Call, rounding: Rounding) -> Result<Typed> {
    let kernel = strict(move |[x, places], heap| match integer(places, heap) {
        Ok(places) if x.is_short() && i64::from(x.scale()) <= places => x,
        Ok(places) => heap.put_number(Some(heap.number(x).rounded(places, rounding))),
        Err(fault) => fault,
    });
    call.or_integer(1, 0).taking(&[Type::Number])?.giving(Type::Number, kernel)
}

/// A number that counts something, or the fault that it does not.
#[inline(always)]
pub fn integer(cell: Cell, heap: &mut Heap) -> std::result::Result<i64, Cell> {
    cell.as_integer()
        .or_else(|| heap.number(cell).to_integer().filter(|count| count.unsigned_abs() < 1 << 55))
        .ok_or_else(|| {
            let text = heap.put_printed(crate::value::Kind::Number, cell);
            heap.fault("is not a whole number that can count places", text)
        })
}
