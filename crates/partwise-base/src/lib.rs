//! What every other crate shares: the error type, a job's counters and progress, threads, and the calendar.

pub mod counters;
mod error;
mod matching;
mod remedy;
pub mod time;
pub mod varint;
mod warnings;
mod watch;
pub mod workers;

pub use error::{Error, ErrorKind, Result, closest, quoted};
pub use remedy::Remedy;
pub use warnings::{Warning, Warnings};
pub use watch::{Note, Watch, lock};
