//! Turns staged text into workbooks of one sheet, holding one row at a time. A value that no number or date cell can
//! hold exactly becomes text, and text never becomes anything else.

use std::io;

use partwise_base::time::Written;
use partwise_base::{Error, Result, Watch, quoted};
use partwise_store::Location;
use rust_xlsxwriter::{DocProperties, ExcelDateTime, Format, Workbook, Worksheet, XlsxError};

use super::{FALSE_LEAP_DAY, MAX_COLUMNS, MAX_ROWS, MILLISECOND, MILLISECONDS_A_DAY, SERIAL_1970, cell_name};
use crate::table::spelling::{DAY, SpelledDecimal, parse, parse_bool, parse_clock};
use crate::table::staged::{Field, StagedRow, each_row};
use crate::table::{ColumnType, Schema, TableSpec};

pub fn write(spec: &TableSpec, files: &[(Location, Location)], watch: &Watch) -> Result {
    if spec.codec.is_some() {
        return Err(Error::usage("xlsx is compressed already; leave out --compress"));
    }
    let types: Option<Vec<_>> = match &spec.schema {
        Schema::Computed(columns) => Some(columns.iter().map(|(_, of)| *of).collect()),
        Schema::Workbook => None,
        #[cfg(feature = "parquet")]
        Schema::Parquet(_) => return Err(Error::usage("rows of a Parquet file can be copied only to Parquet")),
    };
    let (header, formats) = (StagedRow::first(&spec.header), LOOKS.map(|(code, _)| Format::new().set_num_format(code)));
    // A fixed date gives the same rows the same bytes.
    let properties = DocProperties::new().set_creation_datetime(&ExcelDateTime::from_ymd(2000, 1, 1).map_err(failed)?);
    for (text, table) in files {
        let mut workbook = Workbook::new();
        workbook.set_properties(&properties);
        let cells = workbook.add_worksheet_with_constant_memory().map_err(failed)?;
        let mut sheet = Sheet { cells, formats: &formats, row: 0, widths: Vec::new() };
        match (&header, &types) {
            (Some(header), Some(_)) => sheet.push(header, |_, _| None)?,
            (Some(header), None) => sheet.push(header, |_, field| copied(field))?,
            (None, _) => {}
        }
        each_row(text, watch, |row| match &types {
            Some(types) => {
                row.check_width(types.len())?;
                sheet.push(row, |column, field| computed(field.text, types[column]))
            }
            None => sheet.push(row, |_, field| copied(field)),
        })?;
        table.write_with(|out| workbook.save_to_writer(out).map_err(io::Error::other))?;
        text.remove()?;
    }
    Ok(())
}

/// A cell that is not text.
enum SheetCell {
    Bool(bool),
    Number(f64, Option<CellStyle>),
}

/// A place in [`LOOKS`].
#[derive(Clone, Copy)]
enum CellStyle {
    LongWhole,
    Date,
    Time,
    TimeMillis,
    Clock,
    ClockMillis,
    Duration,
    DurationMillis,
}

/// Each number format, and the width of column that shows it rather than `####`.
const LOOKS: [(&str, u8); 8] = [
    ("0", 17),
    ("yyyy-mm-dd", 11),
    ("yyyy-mm-dd hh:mm:ss", 20),
    ("yyyy-mm-dd hh:mm:ss.000", 24),
    ("hh:mm:ss", 9),
    ("hh:mm:ss.000", 13),
    ("[h]:mm:ss", 12),
    ("[h]:mm:ss.000", 16),
];

fn computed(text: &[u8], of: ColumnType) -> Option<SheetCell> {
    match of {
        ColumnType::Text | ColumnType::Field(_) => None,
        ColumnType::Number => {
            number(text).filter(|_| SpelledDecimal::parse(text).is_some_and(|n| n.significant_digits() <= 15))
        }
        ColumnType::Float => number(text),
        ColumnType::Time | ColumnType::Date => time(text),
        ColumnType::Bool => parse_bool(text).map(SheetCell::Bool),
    }
}

fn copied(Field { text, is_quoted }: Field) -> Option<SheetCell> {
    if is_quoted {
        return None;
    }
    number(text).or_else(|| parse_bool(text).map(SheetCell::Bool)).or_else(|| time(text)).or_else(|| clock(text))
}

fn number(text: &[u8]) -> Option<SheetCell> {
    let number = parse::<f64>(text).filter(|number| number.is_finite())?;
    // Without a format, Excel shows a phone number as 1.38E+10.
    Some(SheetCell::Number(
        number,
        (number.fract() == 0.0 && (1e8..1e16).contains(&number.abs())).then_some(CellStyle::LongWhole),
    ))
}

fn time(text: &[u8]) -> Option<SheetCell> {
    let time = Written::parse(text).ok()?;
    let (seconds, nanos) = (time.wall_seconds(), i64::from(time.nanos));
    if time.offset.is_some() || time.year < 1900 || nanos % MILLISECOND != 0 {
        return None;
    }
    let mut millis = seconds * 1000 + nanos / MILLISECOND + SERIAL_1970 * MILLISECONDS_A_DAY;
    if millis / MILLISECONDS_A_DAY <= FALSE_LEAP_DAY {
        millis -= MILLISECONDS_A_DAY;
    }
    let look = match nanos {
        0 if !text.contains(&b':') => CellStyle::Date,
        0 => CellStyle::Time,
        _ => CellStyle::TimeMillis,
    };
    Some(SheetCell::Number(millis as f64 / MILLISECONDS_A_DAY as f64, Some(look)))
}

fn clock(text: &[u8]) -> Option<SheetCell> {
    let nanos = parse_clock(text)?;
    let is_time_of_day = (0..DAY).contains(&nanos) && text.get(2) == Some(&b':');
    let look = match (is_time_of_day, text.contains(&b'.')) {
        (true, false) => CellStyle::Clock,
        (true, true) => CellStyle::ClockMillis,
        (false, false) => CellStyle::Duration,
        (false, true) => CellStyle::DurationMillis,
    };
    Some(SheetCell::Number(nanos as f64 / DAY as f64, Some(look)))
}

struct Sheet<'a> {
    cells: &'a mut Worksheet,
    formats: &'a [Format],
    row: u32,
    /// The widths that columns have been given so far.
    widths: Vec<u8>,
}

impl Sheet<'_> {
    /// Fields for which `cell_of` has no cell are text.
    fn push(&mut self, row: &StagedRow, cell_of: impl Fn(usize, Field) -> Option<SheetCell>) -> Result {
        if self.row == MAX_ROWS {
            return Err(Error::failed(
                "a part has more than the 1,048,576 rows that an Excel sheet holds, counting the header; \
                 make more parts, or write CSV or Parquet",
            ));
        } else if row.width() > MAX_COLUMNS as usize {
            return Err(Error::failed(format_args!(
                "a row has {} columns and an Excel sheet holds 16,384; write CSV or Parquet",
                row.width()
            )));
        }
        self.widths.resize(self.widths.len().max(row.width()), 0);
        for (column, field) in (0..).zip(row.fields()).filter(|(_, field)| !field.text.is_empty()) {
            self.write(column, field.text, cell_of(column.into(), field)).map_err(|cause| match cause {
                XlsxError::MaxStringLengthExceeded => Error::failed(format_args!(
                    "the text for the cell {} is longer than the 32,767 characters that Excel holds; \
                     shorten it with left(), or write CSV or Parquet\n  text: {}",
                    cell_name(self.row, column.into()),
                    quoted(field.text)
                )),
                _ => failed(cause),
            })?;
        }
        self.row += 1;
        Ok(())
    }

    fn write(&mut self, column: u16, text: &[u8], cell: Option<SheetCell>) -> std::result::Result<(), XlsxError> {
        match cell {
            None => {
                let text = str::from_utf8(text).map_err(|cause| XlsxError::ParameterError(cause.to_string()))?;
                self.cells.write_string(self.row, column, text)
            }
            Some(SheetCell::Bool(truth)) => self.cells.write_boolean(self.row, column, truth),
            Some(SheetCell::Number(number, None)) => self.cells.write_number(self.row, column, number),
            Some(SheetCell::Number(number, Some(look))) => {
                let (needed, width) = (LOOKS[look as usize].1, &mut self.widths[usize::from(column)]);
                if needed > *width {
                    *width = needed;
                    self.cells.set_column_width(column, needed)?;
                }
                self.cells.write_number_with_format(self.row, column, number, &self.formats[look as usize])
            }
        }
        .map(drop)
    }
}

fn failed(cause: XlsxError) -> Error {
    Error::failed(format_args!("cannot write xlsx: {cause}"))
}
