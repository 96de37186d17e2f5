//! Excel workbooks: one sheet becomes text (`read`), and text becomes one sheet (`write`).

mod read;
mod write;

use std::io;
use std::sync::Arc;

use partwise_base::{Error, Remedy, Result, Watch};
use partwise_store::Location;

use self::read::Choice;
use crate::format::{Cutting, FileFormat, Syntax};
use crate::input::{Contents, Origin, ReadOptions, Source};
use crate::table::{Schema, TableSpec};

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

    fn sources(&self, file: Source, options: &ReadOptions, watch: &Arc<Watch>) -> Result<Vec<Source>> {
        if options.sheet.as_deref() != Some("*") || matches!(file.origin, Origin::Sheet { .. }) {
            return Ok(vec![file]);
        } else if file.is_pipe() {
            let error = Error::usage(format_args!("{} can be read only once, and so for only one sheet", file.name));
            return Err(error.advising(Remedy::other("save it as a file")));
        }
        let names = read::sheet_names(file.seekable(watch)?, watch);
        let names = names.map_err(|error| file.cannot_read(io::Error::other(error)))?;
        let sheet = |(index, name): (usize, String)| {
            let mut sheet = file.clone();
            sheet.name = format!("{}[{name}]", file.name);
            sheet.origin = Origin::Sheet { workbook: Box::new(file.clone()), name, index };
            sheet
        };
        Ok(names.into_iter().enumerate().map(sheet).collect())
    }

    fn open(&self, source: &Source, options: &ReadOptions, watch: &Arc<Watch>) -> Result<Contents> {
        let (file, choice) = match (&source.origin, &options.sheet) {
            (Origin::Sheet { workbook, name, .. }, _) => (&**workbook, Choice::Listed(name)),
            (_, Some(name)) => (source, Choice::Named(name)),
            (_, None) => (source, Choice::First),
        };
        let text = read::read(file.seekable(watch)?, choice, &source.name, watch);
        let text = text.map_err(|error| source.cannot_read(io::Error::other(error)))?;
        Ok(Contents::Converted { text, schema: Some(Schema::Workbook) })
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
