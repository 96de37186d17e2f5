//! File formats: from a source's bytes to blocks of rows, and from staged rows to files.
//!
//! Each format is a folder that implements the trait in `format`, and one line in that file's table. They stand on
//! `input`, which hands out blocks, and on `table`, which the binary formats share.

mod delimited;
mod format;
pub mod input;
pub mod json;
#[cfg(feature = "parquet")]
mod parquet;
pub mod records;
pub mod table;
#[cfg(feature = "xlsx")]
mod xlsx;

pub use format::{Format, Syntax};
