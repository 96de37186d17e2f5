//! Parquet and xlsx. Inside partwise their rows are comma-separated text, so every job treats them like any other
//! input and output: [`read`] turns a file into that text, and [`write`] turns staged text into files.
//!
//! The text is RFC 4180 in UTF-8 with LF line ends. Null is an empty field and empty text is `""`. Numbers are plain
//! decimals, times are ISO 8601, and truth values are `true` and `false`.

// The two formats share their plumbing, and each uses only some of it.
#![cfg_attr(not(all(feature = "parquet", feature = "xlsx")), allow(dead_code, unused_variables))]

mod guard;
#[cfg(feature = "parquet")]
mod parquet;
mod pieces;
mod spelling;
mod staged;
#[cfg(feature = "xlsx")]
mod xlsx;

use std::io::Read;

pub use guard::catches_panic;

use crate::Format;
use partwise_base::{Error, Result, Watch};
use partwise_store::compress::Codec;
use partwise_store::output::{Convert, Staged};
use partwise_store::{Location, Sequential};

/// The columns of a table, for writing. The rows of two tables can share a file if their schemas are equal.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Schema {
    /// Columns that a job computed.
    Computed(Vec<(String, ColumnType)>),
    /// The columns of a Parquet file.
    #[cfg(feature = "parquet")]
    Parquet(parquet::Columns),
    /// Rows of a workbook, where each cell has its own type: text is in quotes, and nothing else is.
    Workbook,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColumnType {
    Text,
    Number,
    Time,
    Bool,
}

impl Schema {
    /// Refuses a job that reads a column whose text is not its value, or copies rows that cannot be written back.
    /// `slots` count from 0 at the start, or from -1 at the end.
    pub fn check_use(&self, slots: &[isize], copied: bool) -> Result {
        match self {
            #[cfg(feature = "parquet")]
            Self::Parquet(columns) => columns.check_use(slots, copied),
            _ => Ok(()),
        }
    }
}

pub struct TableText {
    /// The header row, then the rows. For a sheet, each line is the row with that number.
    pub text: Box<dyn Read + Send>,
    /// What `split` and `sort` need to write these rows again as they were.
    pub schema: Schema,
    /// What the file holds and the text does not, for the user.
    pub notes: Vec<String>,
}

/// Errors do not name the file, which the caller knows.
pub fn read(format: Format, file: Sequential, watch: &Watch) -> Result<TableText> {
    match format {
        #[cfg(feature = "parquet")]
        Format::Parquet => parquet::read(file),
        #[cfg(feature = "xlsx")]
        Format::Xlsx => xlsx::read(file, watch),
        _ => Err(not_built(format)),
    }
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

impl TableSpec {
    /// Refuses what [`write`] would refuse whatever the rows are, so that a job can fail before it starts.
    pub fn check(&self) -> Result {
        write(self, &[], &Watch::default())
    }
}

impl Convert for TableSpec {
    fn convert(&self, folder: &Location, parts: &mut [Staged], watch: &Watch) -> Result {
        let mut files = Vec::new();
        for staged in parts.iter_mut() {
            let text = folder.join(&staged.file);
            staged.file += ".table";
            files.push((text, folder.join(&staged.file)));
        }
        watch.begin("converting", Some(parts.iter().map(|staged| staged.bytes).sum()));
        write(self, &files, watch)?;
        for (staged, (text, table)) in parts.iter_mut().zip(files) {
            text.remove()?;
            staged.bytes = table.read()?.range.end;
        }
        Ok(())
    }
}

/// Writes each pair's staged text, which has no header, as a table at the pair's second place.
/// All get one schema.
pub fn write(spec: &TableSpec, files: &[(Location, Location)], watch: &Watch) -> Result {
    let written = guard::catch(|| match spec.format {
        #[cfg(feature = "parquet")]
        Format::Parquet => parquet::write(spec, files, watch),
        #[cfg(feature = "xlsx")]
        Format::Xlsx => xlsx::write(spec, files, watch),
        _ => Err(not_built(spec.format)),
    });
    // The xlsx library panics when its temporary file cannot be written.
    written
        .unwrap_or_else(|panic| Err(Error::failed(format_args!("cannot write {}: {panic}", spec.format.extension()))))
}

fn not_built(format: Format) -> Error {
    let name = format.extension();
    Error::usage(format_args!(
        "{name} needs the `{name}` feature of the partwise crate, which this program was built without"
    ))
}
