//! `--per`: the top rows within each value, and the windows of `sort --select`.
//!
//! A value of `--per` is a group of the shuffle, so its rows reach one reducer, in order. `scope` finds the functions
//! that need a window, `plan` says what the map must send for them, and `reduce` computes them on a `chunk` of whole
//! windows at a time.

mod chunk;
mod plan;
mod reduce;
mod scope;
mod top;

pub use plan::Windows;
pub use reduce::WindowReducer;
pub use scope::{WindowCalls, WindowScope};
pub use top::{TopRows, ValueMapper, put_with_value};
