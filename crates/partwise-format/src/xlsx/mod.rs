//! Excel workbooks: one sheet becomes text (`read`), and text becomes one sheet (`write`).

mod read;
mod write;

use std::sync::Arc;

use partwise_base::{Result, Watch};
use partwise_store::Location;

use crate::format::{Cutting, FileFormat, Syntax};
use crate::input::{Contents, ReadOptions, Source};
use crate::table::TableSpec;

pub struct Xlsx;

impl FileFormat for Xlsx {
    fn names(&self) -> &'static [&'static str] {
        &["xlsx"]
    }

    fn syntax(&self) -> Syntax {
        Syntax::Delimited(b',')
    }

    fn is_binary(&self) -> bool {
        true
    }

    fn cutting(&self) -> Cutting {
        Cutting::Nowhere
    }

    fn open(&self, source: &Source, _: &ReadOptions, watch: &Arc<Watch>) -> Result<Contents> {
        let table = read::read(source.seekable(watch)?, watch);
        let table = table.map_err(|error| source.cannot_read(std::io::Error::other(error)))?;
        for note in &table.notes {
            watch.note(format!("{}: {note}", source.name));
        }
        Ok(Contents::Converted { text: table.text, schema: Some(table.schema) })
    }

    fn write(&self, spec: &TableSpec, files: &[(Location, Location)], watch: &Watch) -> Result {
        write::write(spec, files, watch)
    }
}

const MAX_ROWS: u32 = 1 << 20;
const MAX_COLUMNS: u32 = 1 << 14;

/// Excel keeps times to the millisecond, in nanoseconds here.
const MILLISECOND: i64 = 1_000_000;
const MILLISECONDS_A_DAY: i64 = 86_400_000;

/// The day 1970-01-01 in the 1900 date system.
const SERIAL_1970: i64 = 25_569;
/// The 1900 system counts 1900-02-29, which never was, so the days before it are off by one.
const FALSE_LEAP_DAY: i64 = 60;

/// `C7`, from a row and a column that count from 0.
fn cell_name(row: u32, column: u32) -> String {
    rust_xlsxwriter::utility::row_col_to_cell(row, column as u16)
}
