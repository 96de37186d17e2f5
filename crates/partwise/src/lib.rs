//! MapReduce with custom partitioners: Hadoop's model and output, on all the cores of one machine or on a cluster.
//!
//! A [`Job`] maps each [`Row`] to pairs, sends each pair to a part, and writes each part's groups in key order.
//! This one totals the sessions of each charging pile, in a file for each month:
//!
//! ```
//! use jiff::civil::DateTime;
//! use partwise::{Csv, Emit, Job};
//! use serde::{Deserialize, Serialize};
//!
//! #[derive(Clone, Copy, Serialize, Deserialize)]
//! struct Usage { month: i8, sessions: u64, kwh: i64, minutes: i64 }
//!
//! let job = Job::new(Csv::headless())
//!     .map(|row, out: &mut Emit<String, Usage>| {
//!         let (start, end): (DateTime, DateTime) = (row.parse(2)?, row.parse(3)?);
//!         let minutes = start.duration_until(end).as_mins();
//!         out.emit(row.str(0)?, Usage { month: start.month(), sessions: 1, kwh: row.parse(1)?, minutes })
//!     })
//!     .partition(12, |_pile, usage| usage.month as usize - 1)
//!     .combine(|sum, u| { sum.sessions += u.sessions; sum.kwh += u.kwh; sum.minutes += u.minutes })
//!     .finish(|pile, u, out| writeln!(out, "{pile}\t{pile},{},{},{}", u.sessions, u.kwh, u.minutes));
//!
//! let trial = job.try_on("7,100,2020-02-01 09:30:00,2020-02-01 09:40:00\n")?;
//! assert_eq!(trial.files["part-r-00001"], "7\t7,1,100,10\n");
//! # Ok::<(), partwise::Error>(())
//! ```
//!
//! [`Job::main`] makes a job a program, [`Job::run`] runs it from other code, and [`Job::try_on`] tests it.
//! The [`builder`] module has each step of a job. Every step takes a closure, or a type that is a [`Mapper`],
//! [`Partitioner`], [`Combiner`] or [`Reducer`].
//!
//! The features `hdfs` and `s3` add those addresses, and `parquet` and `xlsx` add those input formats.

// A module imports only those to its left:
// `error < key, value, parse, input < row, route < emit, output < combine < sink < map, reduce, chain < closure, job < builder`.

#![deny(missing_docs)]

mod advice;
pub mod builder;
mod chain;
mod closure;
mod combine;
mod config;
mod emit;
mod error;
mod input;
mod job;
mod key;
mod map;
#[cfg(test)]
mod model;
mod output;
mod parse;
mod reduce;
mod report;
mod route;
mod row;
mod sink;
mod value;

pub use chain::Next;
pub use combine::Combiner;
pub use config::Config;
pub use emit::Emit;
pub use error::{Error, ErrorKind, Result};
pub use input::{Csv, Input, Lines};
pub use job::{Compression, Job, side_file};
pub use key::{Key, hash};
pub use map::Mapper;
pub use output::Output;
pub use reduce::{Reducer, Values};
pub use report::{PartFile, Report, Trial};
pub use route::{Part, Partitioner};
pub use row::{Column, Row};
pub use value::Value;

#[cfg(doctest)]
#[doc = include_str!("../library.md")]
struct Manual;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
