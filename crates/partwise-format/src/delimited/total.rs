//! Looks for a row of totals among a file's last rows.

use super::dialect::{Dialect, trim};
use super::lines::{last_line_start, lines, without_line_end};
use super::split::{Fields, sample_rows};

/// How many may be the total. It is compared with some twenty lines above them.
pub const LAST_ROWS: usize = 5;

/// A label is one of these words, perhaps with others, as in `Grand total:`.
const WORDS: [&str; 18] = [
    "total",
    "totals",
    "subtotal",
    "sum",
    "overall",
    "summe",
    "gesamt",
    "gesamtsumme",
    "gesamtergebnis",
    "totale",
    "totaal",
    "totalt",
    "totaux",
    "summa",
    "suma",
    "razem",
    "итого",
    "всего",
];
/// These scripts have no blanks between words.
const PARTS_OF_WORDS: [&str; 10] = ["合计", "总计", "小计", "共计", "汇总", "合計", "總計", "総計", "합계", "총계"];

pub struct Total {
    /// Without its line end.
    pub row: Vec<u8>,
    /// It and the lines after it, without the blank ones.
    pub lines: u64,
}

pub fn find_total(tail: &[u8], dialect: &Dialect) -> Option<Total> {
    let start = (0..5 * LAST_ROWS).fold(tail.len(), |end, _| last_line_start(&tail[..end]));
    let rows: Vec<_> = lines(&tail[start..]).filter_map(|line| sample_rows(line, dialect).next()).collect();
    let at = (rows.len().saturating_sub(LAST_ROWS).max(1)..rows.len()).find(|&at| {
        let (row, above) = (&rows[at].1, &rows[..at]);
        row.width() > 1 && (has_label(row, above) || adds_up(row, above))
    })?;
    Some(Total { row: without_line_end(rows[at].0).into(), lines: (rows.len() - at) as u64 })
}

/// A company called Total is no label, and shows that by having more than one row.
fn has_label(row: &Fields, above: &[(&[u8], Fields)]) -> bool {
    let Some(label) = row.values().find(|field| number(field).is_none()) else { return false };
    let text = String::from_utf8_lossy(label).to_lowercase();
    let words: Vec<_> = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let is_named = words.iter().any(|word| WORDS.contains(word))
        || PARTS_OF_WORDS.iter().any(|part| words.concat().contains(part));
    is_named && words.len() <= 4 && !above.iter().any(|(_, row)| row.values().any(|field| field == label))
}

/// Whatever its label, a total leaves a column empty that the rows above fill, and has numbers as large as their sums.
/// One in four must be, since among the many numbers of a wide row, one often is by chance.
fn adds_up(row: &Fields, above: &[(&[u8], Fields)]) -> bool {
    let column = |slot: usize| above.iter().map(move |(_, row)| trim(row.iter().nth(slot).unwrap_or_default()));
    let mut fields = row.iter().map(trim).enumerate();
    let has_gap = fields.any(|(slot, field)| field.is_empty() && column(slot).all(|field| !field.is_empty()));
    let totals: Vec<_> =
        row.iter().enumerate().filter_map(|(slot, field)| Some((slot, number(trim(field))?))).collect();
    let is_sum = |&&(slot, total): &&(usize, f64)| {
        let numbers: Vec<_> = column(slot).filter_map(number).filter(|&number| number > 0.0).collect();
        numbers.len() > 2 && total >= numbers.iter().sum::<f64>() * 0.999
    };
    has_gap && totals.iter().filter(is_sum).count() >= totals.len().div_ceil(4).max(1)
}

fn number(field: &[u8]) -> Option<f64> {
    str::from_utf8(field).ok()?.replace(',', ".").parse().ok().filter(|number: &f64| number.is_finite())
}
