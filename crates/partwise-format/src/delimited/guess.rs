//! Guesses a table's shape from its first lines. A guess only ever becomes advice: no job is read by it.

use std::collections::BTreeMap;

use super::dialect::{Delimiter, Dialect};
use super::lines::lines;
use super::split::Fields;

pub struct Guess {
    pub delimiter: Delimiter,
    /// The lines above the table, blank ones among them included.
    pub titles: usize,
    /// Whether there are such lines, and all of them start with `#`.
    pub are_titles_comments: bool,
}

/// In order of preference. A comma comes late because it also stands in numbers and in prose.
const DELIMITERS: [&str; 12] = [r"\x01", "tab", "||", "::", ";", "|", ",", "，", r"\x1f", "~", "^", "blanks"];

const LINES: usize = 60;

/// A spreadsheet's errors start with `#` too.
pub fn looks_like_comment(line: &[u8]) -> bool {
    let errors = ["#N/A", "#REF!", "#DIV/0!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!"];
    line.starts_with(b"#") && !errors.iter().any(|error| line.starts_with(error.as_bytes()))
}

/// `dialect` has all but the delimiter, which is guessed too unless it is `given`.
pub fn guess(text: &[u8], dialect: &Dialect, given: Option<Delimiter>) -> Guess {
    let all: Vec<_> = lines(text).take(LINES).collect();
    let is_hashed = |line: &[u8]| looks_like_comment(line) && !all.iter().all(|line| line.starts_with(b"#"));
    let candidates = match given {
        Some(given) => vec![given],
        None => DELIMITERS.iter().filter_map(|spelling| spelling.parse().ok()).collect(),
    };
    let mut best = (0, Guess { delimiter: Delimiter::None, titles: 0, are_titles_comments: false });
    for delimiter in candidates {
        // Nearly any text has blanks, so they are the last resort.
        if delimiter == Delimiter::Blanks && best.0 > 0 {
            break;
        }
        let dialect = Dialect { delimiter, ..*dialect };
        let rows = all.iter().enumerate().map(|(at, line)| (at, Fields::of(line, &dialect)));
        let rows: Vec<_> = rows.filter(|(at, row)| !row.is_blank() && !dialect.is_comment(all[*at])).collect();
        let mut counts = BTreeMap::new();
        for (_, row) in rows.iter().filter(|(at, _)| !is_hashed(all[*at])) {
            *counts.entry(row.width()).or_insert(0) += 1;
        }
        let total: usize = counts.values().sum();
        counts.remove(&1);
        let Some((&width, &count)) = counts.iter().max_by_key(|(_, count)| **count) else { continue };
        if count <= best.0 || count * 2 < total {
            continue;
        }
        // A spreadsheet pads a title to the table's width.
        let is_full = rows.iter().rev().take(5).any(|(_, row)| row.values().count() > 2);
        let is_title = |(at, row): &&(usize, Fields)| {
            is_hashed(all[*at])
                || row.width() != width && row.width() * 2 <= width + 1
                || is_full && row.values().count() == 1
        };
        let titles: Vec<_> = rows.iter().take_while(is_title).map(|(at, _)| *at).collect();
        let are_titles_comments = !titles.is_empty() && titles.iter().all(|&at| is_hashed(all[at]));
        best = (count, Guess { delimiter, titles: titles.last().map_or(0, |at| at + 1), are_titles_comments });
    }
    best.1
}
