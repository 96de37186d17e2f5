//! Parquet and xlsx. Inside partwise their rows are comma-separated text, so every job treats them like any other
//! input and output: [`read`] turns a file into that text, and [`write`] turns staged text into files.
//!
//! The text is RFC 4180 in UTF-8 with LF line ends. Null is an empty field and empty text is `""`. Numbers are plain
//! decimals, times are ISO 8601, and truth values are `true` and `false`.

use std::io::Read;

use crate::compress::Codec;
use crate::store::{Location, Sequential};
use crate::{Error, Format, Result};

/// The columns of a table, for writing.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Schema {
    /// Columns that a job computed.
    Computed(Vec<(String, ColumnType)>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColumnType {
    Text,
    Number,
    Time,
    Bool,
}

pub struct TableText {
    /// The header row, then the rows. For a sheet, each line is the row with that number.
    pub text: Box<dyn Read + Send>,
    /// What `split` and `sort` need to write these rows again as they were.
    pub schema: Schema,
}

pub fn read(format: Format, _file: Sequential) -> Result<TableText> {
    Err(not_built(format))
}

/// How to write a table.
#[derive(Clone, Debug)]
pub struct TableSpec {
    pub format: Format,
    pub schema: Schema,
    /// The header row as text, where the columns have names.
    pub header: Vec<u8>,
    pub codec: Option<Codec>,
}

/// Writes each pair's staged text, which has no header, as a table at the pair's second place.
/// All get one schema.
pub fn write(spec: &TableSpec, _files: &[(Location, Location)], _watch: &crate::Watch) -> Result {
    Err(not_built(spec.format))
}

fn not_built(format: Format) -> Error {
    let name = format.extension();
    Error::usage(format_args!(
        "{name} needs the `{name}` feature of the partwise crate, which this program was built without"
    ))
}
