//! Turns one sheet of a workbook into text.
//!
//! Every line must have as many fields as the widest row, and the size that a sheet claims cannot be trusted. So the
//! rows go to a temporary file as they are, and get their missing fields on the way out of it.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};

use calamine::{DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx, XlsxFormulaMetadata};
use partwise_base::{Error, Remedy, Result, Watch, quoted};
use partwise_store::Sequential;

use super::{FALSE_LEAP_DAY, MAX_COLUMNS, MAX_ROWS, MILLISECOND, MILLISECONDS_A_DAY, SERIAL_1970, cell_name};
use crate::input::{Source, Stream, same_name};
use crate::table::guard::{Attempt, Guarded};
use crate::table::pieces::{PIECE_BYTES, Pieces};
use crate::table::spelling::{CALENDAR, push, push_clock, push_date, push_quoted, push_text};

type Workbook = Xlsx<BufReader<Guarded>>;

const BUFFER_BYTES: usize = 256 << 10;

#[derive(Clone, Copy)]
pub enum Choice<'a> {
    First,
    Named(&'a str),
    /// One of those that [`sheet_names`] gave, which has checked the file already.
    Listed(&'a str),
}

pub fn sheet_names(file: Sequential, watch: &Watch) -> Result<Vec<String>> {
    let guarded = Guarded::new(file, "an xlsx workbook");
    guarded.run(|| {
        verify(&guarded, watch)?;
        let names = visible_sheets(&Workbook::new(guarded.buffered(0, BUFFER_BYTES))?)?;
        if names.len() > Source::MOST_SHEETS {
            return Err(Error::failed(format_args!("it has more than {} sheets", Source::MOST_SHEETS)).into());
        }
        Ok(names)
    })
}

/// Each line of the text is the sheet's row with that number. Notes call the file `name`.
pub fn read(file: Sequential, choice: Choice, name: &str, watch: &Watch) -> Result<Stream> {
    let guarded = Guarded::new(file, "an xlsx workbook");
    guarded.run(|| {
        if !matches!(choice, Choice::Listed(_)) {
            verify(&guarded, watch)?;
        }
        let mut workbook = Workbook::new(guarded.buffered(0, BUFFER_BYTES))?;
        let sheet = match choice {
            Choice::First => first_sheet(&mut workbook, name, watch)?,
            Choice::Named(wanted) => named_sheet(&workbook, wanted)?,
            Choice::Listed(sheet) => sheet.into(),
        };
        let zeros =
            if awaits_calculation(&guarded)? { zeros(&mut workbook, &sheet, watch)? } else { Zeros::Calculated };
        Ok(spool_sheet(&mut workbook, &sheet, zeros, name, watch)?.into_text()?)
    })
}

fn visible_sheets(workbook: &Workbook) -> Result<Vec<String>> {
    let sheets = workbook.sheets_metadata().iter();
    let sheets = sheets.filter(|sheet| sheet.visible == SheetVisible::Visible && sheet.typ == SheetType::WorkSheet);
    let names: Vec<_> = sheets.map(|sheet| sheet.name.clone()).collect();
    if names.is_empty() { Err(Error::failed("it has no visible sheet")) } else { Ok(names) }
}

fn first_sheet(workbook: &mut Workbook, name: &str, watch: &Watch) -> Attempt<String> {
    let mut others = visible_sheets(workbook)?;
    let (first, mut unread) = (others.remove(0), Vec::new());
    for other in others {
        watch.check()?;
        if holds_data(workbook, &other)? {
            unread.push(quoted(other.as_bytes()));
        }
    }
    if !unread.is_empty() {
        let (first, unread) = (quoted(first.as_bytes()), unread.join(", "));
        watch.warn(format!(
            "{name}: read only the first sheet, {first}, and not the data in {unread}; to choose, pass --sheet NAME, or \
             --sheet '*' for all"
        ));
    }
    Ok(first)
}

/// It may be hidden.
fn named_sheet(workbook: &Workbook, wanted: &str) -> Result<String> {
    let mut names = workbook.sheet_names();
    let exact = names.iter().position(|name| name == wanted);
    if let Some(at) = exact.or_else(|| names.iter().position(|name| same_name(name, wanted))) {
        return Ok(names.swap_remove(at));
    }
    let names: Vec<_> = names.iter().map(|name| quoted(name.as_bytes())).collect();
    let error = Error::failed(format_args!("it has no sheet {}, only {}", quoted(wanted.as_bytes()), names.join(", ")));
    Err(error.advising(Remedy::option_with("to read them all", "sheet", "'*'")))
}

/// What it means that a formula's saved value is 0.
#[derive(Clone, Copy, PartialEq)]
enum Zeros {
    Calculated,
    /// The writer gave some formulas their values, and may have left others at 0.
    Unknown,
    Placeholders,
}

/// Libraries such as XlsxWriter calculate nothing. They save 0 for each formula, and ask the spreadsheet program to
/// calculate all of them when it opens the file.
fn awaits_calculation(file: &Guarded) -> Attempt<bool> {
    let mut archive = zip::ZipArchive::new(file.buffered(0, BUFFER_BYTES))?;
    let (Ok(settings), mut xml) = (archive.by_name("xl/workbook.xml"), Vec::new()) else { return Ok(false) };
    settings.take(16 << 20).read_to_end(&mut xml)?;
    let mut values = memchr::memmem::find_iter(&xml, "fullCalcOnLoad=").map(|at| xml.get(at + 16));
    Ok(values.any(|value| matches!(value, Some(b'1' | b't'))))
}

fn is_zero(value: &DataRef) -> bool {
    match value {
        DataRef::Int(number) => *number == 0,
        DataRef::Float(number) => *number == 0.0,
        DataRef::DateTime(time) => time.as_f64() == 0.0,
        _ => false,
    }
}

/// For a workbook that awaits calculation.
fn zeros(workbook: &mut Workbook, sheet: &str, watch: &Watch) -> Attempt<Zeros> {
    let mut cells = workbook.worksheet_cells_reader(sheet)?;
    while let Some(cell) = cells.next_cell_with_formula_metadata()? {
        watch.check()?;
        if cell.formula.is_some() && !is_zero(&cell.value) && !is_blank(&cell.value) {
            return Ok(Zeros::Unknown);
        }
    }
    Ok(Zeros::Placeholders)
}

/// Checks the archive's checksums. The library stops short of each member's end, where they would be looked at.
fn verify(file: &Guarded, watch: &Watch) -> Attempt {
    let mut start = [0; 4];
    file.starting_at(0).read_exact(&mut start)?;
    if start == [0xd0, 0xcf, 0x11, 0xe0] {
        return Err(Error::failed("it has a password or is an old Excel workbook; save it as plain xlsx").into());
    }
    let mut archive = zip::ZipArchive::new(file.buffered(0, BUFFER_BYTES))?;
    for index in 0..archive.len() {
        let mut member = archive.by_index(index)?;
        // No checksum covers a name, and a workbook that has lost its styles has numbers for dates.
        // But each name is stored twice, the second time 30 bytes into the member's own header.
        let mut name = vec![0; member.name_raw().len()];
        file.starting_at(member.header_start() + 30).read_exact(&mut name)?;
        let is_same = |(a, b): (&u8, &u8)| a == b || (b"/\\".contains(a) && b"/\\".contains(b));
        if name.is_ascii() && !name.iter().zip(member.name_raw()).all(is_same) {
            return Err("the names in the archive do not match its index".into());
        }
        while io::copy(&mut member.by_ref().take(1 << 20), &mut io::sink())? > 0 {
            watch.check()?;
        }
    }
    Ok(())
}

fn holds_data(workbook: &mut Workbook, sheet: &str) -> Attempt<bool> {
    let mut cells = workbook.worksheet_cells_reader(sheet)?;
    while let Some(cell) = cells.next_cell_with_formula_metadata()? {
        if !is_blank(&cell.value) || cell.formula.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

fn is_blank(value: &DataRef) -> bool {
    match value {
        DataRef::Empty => true,
        DataRef::String(text) => text.is_empty(),
        DataRef::SharedString(text) => text.is_empty(),
        _ => false,
    }
}

fn spool_sheet(workbook: &mut Workbook, sheet: &str, zeros: Zeros, name: &str, watch: &Watch) -> Attempt<Spool> {
    let is_1904 = workbook.has_1904_epoch();
    let mut cells = workbook.worksheet_cells_reader(sheet)?;
    let (mut spool, mut uncalculated, mut unsure) = (Spool::new()?, None, None);
    while let Some(cell) = cells.next_cell_with_formula_metadata()? {
        watch.check()?;
        let (row, column) = cell.pos;
        let is_zero_formula = cell.formula.is_some() && is_zero(&cell.value);
        if is_zero_formula && zeros == Zeros::Unknown {
            unsure.get_or_insert(cell.pos);
        }
        let has_no_value = matches!(cell.value, DataRef::Empty) || is_zero_formula && zeros == Zeros::Placeholders;
        if let Some(formula) = cell.formula.as_ref().filter(|_| has_no_value) {
            // Left empty, it would drop out of a sum unseen.
            let formula = match formula {
                XlsxFormulaMetadata::Normal { formula } | XlsxFormulaMetadata::Shared { formula, .. } => formula,
                _ => "",
            };
            push_quoted(spool.cell(row, column)?, format!("={formula}").as_bytes());
            uncalculated.get_or_insert(cell.pos);
        } else if !is_blank(&cell.value) {
            push_cell(spool.cell(row, column)?, &cell.value, is_1904);
        }
    }
    let advice = "to get their values, save the workbook from a spreadsheet program";
    if let Some((row, column)) = uncalculated {
        let cell = cell_name(row, column);
        watch.warn(format!("{name}: formulas with no saved value, the first in {cell}, are read as text; {advice}"));
    }
    if let Some((row, column)) = unsure {
        let cell = cell_name(row, column);
        watch.warn(format!(
            "{name}: formulas that are saved as 0, the first in {cell}, may never have been calculated; {advice}"
        ));
    }
    Ok(spool)
}

fn push_cell(out: &mut Vec<u8>, value: &DataRef, is_1904: bool) {
    match value {
        DataRef::Empty => {}
        DataRef::String(text) => push_quoted(out, text.as_bytes()),
        DataRef::SharedString(text) => push_quoted(out, text.as_bytes()),
        DataRef::Int(number) => push(out, number),
        DataRef::Float(number) => push_number(out, *number),
        DataRef::Bool(truth) => push(out, truth),
        DataRef::DateTime(time) => push_time(out, time, is_1904),
        DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => push_text(out, text.as_bytes()),
        DataRef::Error(error) => push_quoted(out, error.to_string().as_bytes()),
    }
}

/// Whole numbers keep every digit, or two long account numbers could become one.
fn push_number(out: &mut Vec<u8>, number: f64) {
    let start = out.len();
    // Adding zero takes the sign off a negative zero.
    push(out, number + 0.0);
    // Fifteen digits and a point need no rounding.
    if number.fract() != 0.0 && out.len() - start > 16 {
        out.truncate(start);
        push(out, format_args!("{number:.14e}"));
        let rounded = crate::table::spelling::parse(&out[start..]).unwrap_or(number);
        out.truncate(start);
        push(out, rounded);
    }
}

fn push_time(out: &mut Vec<u8>, time: &ExcelDateTime, is_1904: bool) {
    let millis = (time.as_f64() * MILLISECONDS_A_DAY as f64).round() as i64;
    let (serial, nanos) = (millis / MILLISECONDS_A_DAY, millis % MILLISECONDS_A_DAY * MILLISECOND);
    let days = serial - SERIAL_1970 + if is_1904 { 1462 } else { i64::from(serial < FALSE_LEAP_DAY) };
    match millis.checked_mul(MILLISECOND).filter(|_| time.is_duration()) {
        _ if !time.as_f64().is_finite() => push_number(out, time.as_f64()),
        Some(nanos) => push_clock(out, nanos, 1),
        None if time.is_duration() || millis < 0 || !CALENDAR.contains(&days) => push_number(out, time.as_f64()),
        None if serial == 0 => push_clock(out, nanos, 2),
        None => {
            if serial == FALSE_LEAP_DAY && !is_1904 {
                out.extend(b"1900-02-29")
            } else {
                push_date(out, days)
            }
            if nanos > 0 {
                out.push(b'T');
                push_clock(out, nanos, 2);
            }
        }
    }
}

/// The rows that have cells, each after its number, its fields and its bytes.
struct Spool {
    file: BufWriter<File>,
    line: Vec<u8>,
    /// The row and column of the last cell.
    last: Option<(u32, u32)>,
    /// Those of the first cell that is furthest right.
    widest: (u32, u32),
    cells: u64,
}

impl Spool {
    fn new() -> Result<Self> {
        let file = BufWriter::with_capacity(BUFFER_BYTES, tempfile::tempfile().map_err(cannot_spool)?);
        Ok(Self { file, line: Vec::new(), last: None, widest: (0, 0), cells: 0 })
    }

    /// Where the text of this cell goes.
    fn cell(&mut self, row: u32, column: u32) -> Attempt<&mut Vec<u8>> {
        if row >= MAX_ROWS || column >= MAX_COLUMNS {
            return Err("a cell lies outside the sheet".into());
        } else if self.last >= Some((row, column)) {
            return Err(format!("the cell {} is out of order", cell_name(row, column)).into());
        }
        let commas = match self.last {
            Some((last_row, last_column)) if last_row == row => column - last_column,
            _ => self.end_row().map(|()| column)?,
        };
        self.line.extend(std::iter::repeat_n(b',', commas as usize));
        (self.last, self.cells) = (Some((row, column)), self.cells + 1);
        if column > self.widest.1 {
            self.widest = (row, column);
        }
        self.check_fill(row)?;
        Ok(&mut self.line)
    }

    /// Two cells in opposite corners would otherwise become 17 GB of commas.
    fn check_fill(&self, row: u32) -> Result {
        let area = u64::from(row + 1) * u64::from(self.widest.1 + 1);
        if area <= (1 << 27).max(100 * self.cells) {
            return Ok(());
        }
        Err(Error::failed(format_args!(
            "its sheet is nearly empty but reaches row {} and the cell {}; delete the stray cells",
            row + 1,
            cell_name(self.widest.0, self.widest.1)
        )))
    }

    fn end_row(&mut self) -> Result {
        if let Some((row, column)) = self.last {
            let head = [row.into(), column.into(), self.line.len() as u64].map(u64::to_le_bytes);
            self.file
                .write_all(head.as_flattened())
                .and_then(|()| self.file.write_all(&self.line))
                .map_err(cannot_spool)?;
            self.line.clear();
        }
        Ok(())
    }

    fn into_text(mut self) -> Result<Box<dyn Read + Send>> {
        self.end_row()?;
        let mut file = self.file.into_inner().map_err(|error| cannot_spool(error.into_error()))?;
        file.rewind().map_err(cannot_spool)?;
        let mut file = BufReader::with_capacity(BUFFER_BYTES, file);
        let (rows, last_column) = (self.last.map_or(0, |(row, _)| u64::from(row) + 1), u64::from(self.widest.1));
        let (mut row, mut next) = (0, None);
        let mut push_piece = move |out: &mut Vec<u8>| {
            while row < rows && out.len() < PIECE_BYTES {
                if next.is_none() {
                    let mut head = [[0; 8]; 3];
                    file.read_exact(head.as_flattened_mut())?;
                    next = Some(head.map(u64::from_le_bytes));
                }
                let [_, column, len] = next.take_if(|[number, ..]| *number == row).unwrap_or_default();
                let start = out.len();
                out.resize(start + (len + last_column - column) as usize, b',');
                file.read_exact(&mut out[start..][..len as usize])?;
                out.push(b'\n');
                row += 1;
            }
            Ok(())
        };
        Ok(Box::new(Pieces::new(Vec::new(), move |out| push_piece(out).map_err(cannot_spool))))
    }
}

fn cannot_spool(cause: io::Error) -> Error {
    Error::io("use a temporary file in", std::env::temp_dir().display(), cause)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use rust_xlsxwriter::Formula;

    use super::*;
    use crate::input::{Block, Column, Header, Origin, Pace, ReadOptions};

    /// The values of the column `v`, each with its place, and the notes.
    fn values(mut workbook: rust_xlsxwriter::Workbook, sheet: Option<&str>) -> Result<(Vec<String>, Vec<String>)> {
        let source = Source::new("in.xlsx", Origin::Memory(workbook.save_to_buffer().unwrap().into()));
        let (columns, sheet) = (vec![Column::Named("v".into())], sheet.map(String::from));
        let options = ReadOptions { columns, sheet, header: Header::Present, ..ReadOptions::default() };
        let pace = Pace { chunk_bytes: 4096, remote_chunk_bytes: 4096, in_order: true, memory: 1 << 30 };
        let watch = Arc::new(Watch::default());
        let reader = crate::input::Reader::new(vec![source], options, pace, watch.clone())?;
        let (mut block, mut values) = (Block::default(), Vec::new());
        while reader.next(&mut block) {
            for &row in &block.rows {
                let value = &block.bytes[block.field(row, block.layout.slots[0]).unwrap()];
                values.push(format!("{}: {}", reader.place(block.source, block.line(row)), quoted(value)));
            }
        }
        Ok((values, watch.take_notes()))
    }

    fn two_months() -> rust_xlsxwriter::Workbook {
        let mut workbook = rust_xlsxwriter::Workbook::new();
        for (name, rows) in [("Jan", [["k", "v"], ["a", "1"]]), ("Feb", [["v", "k"], ["2", "a"]])] {
            workbook.add_worksheet().set_name(name).unwrap().write_row_matrix(0, 0, rows).unwrap();
        }
        workbook
    }

    #[test]
    fn each_sheet_has_its_own_header() {
        assert_eq!(values(two_months(), Some("feb")).unwrap(), (vec!["in.xlsx, line 2: '2'".into()], vec![]));
        assert_eq!(
            values(two_months(), Some("*")).unwrap().0,
            ["in.xlsx[Jan], line 2: '1'", "in.xlsx[Feb], line 2: '2'"]
        );
        assert!(values(two_months(), Some("Mar")).unwrap_err().cause.contains("only 'Jan', 'Feb'"));
    }

    #[test]
    fn a_formula_that_was_never_calculated_is_not_zero() {
        let with = |formulas: &[Formula]| {
            let mut workbook = rust_xlsxwriter::Workbook::new();
            workbook.add_worksheet().write(0, 0, "v").unwrap().write_column(1, 0, formulas.to_vec()).unwrap();
            values(workbook, None).unwrap()
        };
        assert_eq!(with(&[Formula::new("=1+1")]).0, ["in.xlsx, line 2: '=1+1'"]);
        let (values, notes) = with(&[Formula::new("=1+1").set_result("2"), Formula::new("=1-1")]);
        assert_eq!(values, ["in.xlsx, line 2: '2'", "in.xlsx, line 3: '0'"]);
        assert!(notes[0].contains("the first in A3, may never have been calculated"));
    }
}
