//! Turns the first visible sheet of a workbook into text.
//!
//! Every line must have as many fields as the widest row, and the size that a sheet claims cannot be trusted. So the
//! rows go to a temporary file as they are, and get their missing fields on the way out of it.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};

use calamine::{DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx, XlsxFormulaMetadata};
use partwise_base::{Error, Result, Watch, quoted};
use partwise_store::Sequential;

use super::{FALSE_LEAP_DAY, MAX_COLUMNS, MAX_ROWS, MILLISECOND, MILLISECONDS_A_DAY, SERIAL_1970, cell_name};
use crate::table::guard::{Attempt, Guarded};
use crate::table::pieces::{PIECE_BYTES, Pieces};
use crate::table::spelling::{CALENDAR, push, push_clock, push_date, push_quoted, push_text};
use crate::table::{Schema, TableText};

type Workbook = Xlsx<BufReader<Guarded>>;

const BUFFER_BYTES: usize = 256 << 10;

pub fn read(file: Sequential, watch: &Watch) -> Result<TableText> {
    let guarded = Guarded::new(file, "an xlsx workbook");
    guarded.run(|| {
        verify(&guarded, watch)?;
        let mut workbook = Workbook::new(guarded.buffered(0, BUFFER_BYTES))?;
        let sheets = workbook.sheets_metadata().iter();
        let sheets = sheets.filter(|sheet| sheet.visible == SheetVisible::Visible && sheet.typ == SheetType::WorkSheet);
        let names: Vec<_> = sheets.map(|sheet| sheet.name.clone()).collect();
        let (first, others) = names.split_first().ok_or_else(|| Error::failed("it has no visible sheet"))?;
        let (mut notes, mut unread) = (Vec::new(), Vec::new());
        for name in others {
            watch.check()?;
            if holds_data(&mut workbook, name)? {
                unread.push(quoted(name.as_bytes()));
            }
        }
        if !unread.is_empty() {
            let (first, unread) = (quoted(first.as_bytes()), unread.join(", "));
            notes.push(format!(
                "read only the first sheet, {first}, and not the data in {unread}; to read another, save it by itself"
            ));
        }
        let text = spool_sheet(&mut workbook, first, &mut notes, watch)?.into_text()?;
        Ok(TableText { text, schema: Schema::Workbook, notes })
    })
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

fn spool_sheet(workbook: &mut Workbook, sheet: &str, notes: &mut Vec<String>, watch: &Watch) -> Attempt<Spool> {
    let is_1904 = workbook.has_1904_epoch();
    let mut cells = workbook.worksheet_cells_reader(sheet)?;
    let (mut spool, mut uncalculated) = (Spool::new()?, None);
    while let Some(cell) = cells.next_cell_with_formula_metadata()? {
        watch.check()?;
        let (row, column) = cell.pos;
        if let (DataRef::Empty, Some(formula)) = (&cell.value, &cell.formula) {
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
    notes.extend(uncalculated.map(|(row, column)| {
        format!(
            "formulas with no saved value, the first in {}, are read as text; to get their values, save the workbook \
             from a spreadsheet program",
            cell_name(row, column)
        )
    }));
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
