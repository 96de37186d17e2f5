//! What expressions compute with: text, exact numbers, times and truth values, and how each is read, held and written.

mod cell;
mod decimal;
pub mod key;
mod number;
mod time;

pub use cell::{Cell, Heap, Kind, Value};
pub use decimal::{Decimal, Rounding};
pub use number::NumberStyle;
pub use time::{Time, TimeStyle};
