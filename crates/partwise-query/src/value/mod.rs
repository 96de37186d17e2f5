//! What expressions compute with: text, exact numbers, floats, times and truth values, and how each is read, held and
//! written.

pub mod calendar;
mod cell;
mod decimal;
pub mod encode;
pub mod float;
pub mod key;
mod number;
mod problem;
mod time;

pub use calendar::Unit;
pub use cell::{Cell, Fault, Heap, HeapMark, Kind, OwnedValue, POWERS_OF_TEN};
pub use decimal::{Decimal, QUOTIENT_PLACES, Rounding, power_of_ten};
pub use number::NumberStyle;
pub use problem::{Advice, Problem};
pub use time::{Time, TimeStyle};
