//! File formats: from a source's bytes to blocks of rows, and from staged rows to Parquet and xlsx.
//!
//! A module imports only those to its left: `format < table < input`.

mod format;
pub mod input;
pub mod table;

pub use format::Format;
