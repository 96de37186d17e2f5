//! The declarative jobs `group`, `map`, `split` and `sort`, and the expressions that they are written in.
//!
//! Text is parsed (`syntax`) and bound to programs (`bind`, `builder`, `functions`) once. Each thread then runs them on
//! a batch of rows at a time (`rows`), and a command's stage turns the results into the engine's pairs.
//!
//! A module imports only those to its left: `options, value, syntax < kernel < program < index < lookup < builder <
//! functions, order, spool < aggregate < bind < rows < partition < join, route < output < step < window <
//! rowwise, group < steps`.

mod aggregate;
mod bind;
mod builder;
mod functions;
mod group;
mod index;
mod join;
mod kernel;
mod lookup;
mod options;
mod order;
mod output;
mod padding;
mod partition;
mod peek;
mod program;
mod recipe;
mod route;
mod rows;
mod rowwise;
mod spool;
mod step;
mod steps;
mod syntax;
mod value;
mod window;

pub use aggregate::function_help;
pub use options::{CommonArgs, GroupArgs, InputArgs, MapArgs, SortArgs, SplitArgs};
pub use peek::{PeekArgs, peek};
pub use steps::{JobStep, Query, job_of_steps};
