//! Runs each stage of a job as one application on a Hadoop cluster. Hadoop Streaming schedules the tasks, shuffles
//! between them and retries them.
//!
//! The `client` is the driver's back end. It cuts the feeds into `splits`, ships this executable and an `order` in a
//! `bundle`, and follows the `application`. Each `task` is this program, started again with the same arguments. A `map`
//! task reads its own splits and sends sorted pairs over the `wire`; a `reduce` task stages whole parts. Every task ends
//! with a receipt, and Hadoop commits one attempt's. From the receipts the client can `gather` the parts.

mod application;
mod bundle;
mod client;
mod gather;
mod map;
mod order;
mod properties;
mod reduce;
mod remember;
mod sample;
mod splits;
mod task;
#[cfg(test)]
mod tests;
mod transfer;
mod wire;
mod work;

pub use bundle::{Executable, FindExecutable, has_terminal, side_file, task_folder};
pub use client::{ClusterOptions, run_on_yarn};
pub use remember::remember;
pub use task::{Container, run_task};
