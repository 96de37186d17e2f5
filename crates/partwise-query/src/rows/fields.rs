//! Fills a batch's columns from the fields of a block.

use partwise_format::input::{Block, Row};

use crate::value::Cell;

/// Sets `column` to the job's column with this index in each of `rows`. The cells point into the block's bytes.
pub fn fill(index: usize, rows: &[Row], block: &Block, nulls: &[String], column: &mut [Cell]) {
    block.column(rows, block.layout.slots[index], column, |field| {
        if field.is_empty() { Cell::NULL } else { Cell::text(field) }
    });
    for null in nulls {
        for cell in column.iter_mut() {
            if block.bytes[cell.range()].trim_ascii() == null.as_bytes() {
                *cell = Cell::NULL;
            }
        }
    }
}
