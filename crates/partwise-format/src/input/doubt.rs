//! Notes the ways of saving a file that leave every row sound and the result other than what was meant.
//!
//! Each may also be just what it seems, so the rows are read as they stand. Only a source's two ends are looked at.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use partwise_base::quoted;

use super::{Block, ReadOptions, Row, same_name};

/// Whether each kind has been noted, since a thousand files are usually saved alike.
#[derive(Default)]
pub struct Doubts([AtomicBool; 4]);

const FIRST_ROWS: usize = 1000;

impl Doubts {
    /// What is new to say about a block that starts or ends its source, and of which rows.
    pub fn about(&self, block: &Block, options: &ReadOptions, is_first: bool, is_last: bool) -> Vec<(Row, String)> {
        if options.plain_lines || block.layout.names_columns() {
            return Vec::new();
        }
        let first = if is_first { &block.rows[..block.rows.len().min(FIRST_ROWS)] } else { &[] };
        let last = block.rows.last().filter(|_| is_last);
        let found = [
            title(block, first),
            padded_end(block, first, options),
            padded_fields(block, first),
            last.and_then(|&row| total(block, row)),
        ];
        found.into_iter().zip(&self.0).filter_map(|(doubt, said)| doubt.filter(|_| !said.swap(true, Relaxed))).collect()
    }
}

/// A spreadsheet pads a title to the table's width.
fn title(block: &Block, rows: &[Row]) -> Option<(Row, String)> {
    let filled = |row: Row| block.fields(row).filter(|field| !field.is_empty()).count();
    let &[first, .., last] = rows else { return None };
    (block.layout.names.is_empty() && filled(first) == 1 && filled(last) > 2)
        .then(|| (first, "this row has only one value and may be a title, but it is read as data".into()))
}

/// A spreadsheet pads short rows, and some programs end every row with a delimiter.
fn padded_end(block: &Block, rows: &[Row], options: &ReadOptions) -> Option<(Row, String)> {
    // A program's code does not say which fields it reads.
    let may_count_back = options.ragged && options.columns.is_empty() && !options.copied;
    let counts_back = may_count_back || block.layout.slots.iter().any(|&slot| slot < 0);
    let row = rows.iter().find(|&&row| counts_back && block.field(row, -1).is_some_and(|field| field.is_empty()))?;
    Some((*row, "this row ends with a delimiter, so counted from the end, -1 is the empty field after it".into()))
}

fn padded_fields(block: &Block, rows: &[Row]) -> Option<(Row, String)> {
    let is_padded = |&row: &Row| row.width() > 1 && block.fields(row).skip(1).all(|field| field.starts_with(b" "));
    let row = rows.first().filter(|_| rows.iter().all(is_padded))?;
    Some((*row, "a space follows each delimiter, and is part of the field's text; trim(x) takes it off".into()))
}

fn total(block: &Block, row: Row) -> Option<(Row, String)> {
    let label = block.fields(row).find(|field| !field.trim_ascii().is_empty())?;
    let word = str::from_utf8(label).ok()?.trim().trim_end_matches([':', '：']);
    let is_total = ["total", "totals", "grand total", "sum", "合计", "总计"].iter().any(|total| same_name(total, word));
    is_total.then(|| (row, format!("the last row, {}, may be a total, but it is read as data", quoted(label))))
}
