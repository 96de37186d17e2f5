//! Runs a job on a Hadoop cluster. Hadoop Streaming schedules the tasks, shuffles between them and retries them.
//!
//! The `client` cuts the input into `splits`, ships this executable and an `order` in a `bundle`, and follows the
//! `application`. Each `task` is this program, started again with the same arguments. A `map` task reads its own splits
//! and sends sorted pairs over the `wire`; a `reduce` task stages whole parts. Every task ends with a receipt, and
//! Hadoop commits one attempt's. From the receipts the client can `gather` the parts, and it alone commits the output.

mod application;
mod bundle;
mod client;
mod gather;
mod map;
mod order;
mod properties;
mod reduce;
mod sample;
mod splits;
mod task;
#[cfg(test)]
mod tests;
mod transfer;
mod wire;
mod work;

pub use bundle::{has_terminal, side_file, task_folder};
pub use client::run_on_yarn;
pub use task::run_task;
