//! The declarative jobs `group`, `split` and `sort`, and the expressions that they are written in.
//!
//! Text is parsed (`syntax`) and bound to steps (`bind`, `builder`, `functions`) once. Each thread then runs the steps
//! (`program`) on a batch of rows at a time (`rows`), and a job turns the results into the engine's pairs.
//!
//! A module imports only those to its left:
//! `value, syntax < kernel < program < builder < functions < bind < rows < route, order < output < copy, group`.

mod bind;
mod builder;
mod copy;
mod functions;
mod group;
mod kernel;
mod options;
mod order;
mod output;
mod program;
mod route;
mod rows;
mod syntax;
mod value;

pub use copy::Copy;
pub use functions::function_help;
pub use group::Group;
pub use options::{CommonArgs, GroupArgs, SortArgs, SplitArgs};
