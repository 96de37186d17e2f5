//! Turns a block's text into its rows, and finds the fault that ends them, if there is one.

use std::ops::Range;

use fearless_simd::Level;
use partwise_base::{Error, Remedy, Warning};
use partwise_store::encoding::{self, Encoding};

use super::lines::count_lines;
use super::{advice, filter, scan, warnings};
use crate::input::{Block, ReadOptions, Row};

/// An error without its place, and the lines in the block before that place.
pub struct TextFault {
    pub lines: u32,
    pub error: Error,
}

/// `text` is whole rows, of so many `lines`, in the source called `name`.
pub fn make_rows(
    block: &mut Block,
    text: Range<usize>,
    (lines, is_ascii): (u64, bool),
    name: &str,
    options: &ReadOptions,
) -> (Option<TextFault>, Vec<(Row, Warning)>) {
    let layout = block.layout.clone();
    let unchecked = if is_ascii { &[] } else { &block.bytes[text.clone()] };
    let undecoded = simdutf8::compat::from_utf8(unchecked).err().map(|bad| text.start + bad.valid_up_to());
    let unclosed = scan::scan(block, text.clone(), &layout.dialect, Level::new());
    let has_line_breaks = block.quoted && (block.rows.len() as u64) < lines + u64::from(block.last_text.is_some());

    // Each with the first line whose rows are dropped.
    let mut faults = Vec::new();
    if let Some(at) = undecoded {
        let lines = count_lines(&block.bytes[text.start..at]) as u32;
        let row = block.rows.iter().find(|row| row.span().contains(&at));
        faults.push((row.map_or(lines, |row| row.line), TextFault { lines, error: undecodable(layout.encoding) }));
    }
    if let Some(lines) = unclosed {
        let rest = &block.bytes[block.rows.last().map_or(text.start, |row| row.span().end)..text.end];
        faults.push((lines, TextFault { lines, error: unclosed_quote(rest, layout.dialect.multiline, options) }));
    }
    if text.len() > options.max_row_bytes {
        let rows = block.rows.iter().chain(block.bad.iter().map(|bad| &bad.row));
        let lines = rows.filter(|row| block.text(**row).len() > options.max_row_bytes).map(|row| row.line).min();
        faults.extend(lines.map(|lines| (lines, TextFault { lines, error: too_long(options, false) })));
    }
    if let Some(marker) = layout.dialect.comment.or(options.comment)
        && let Some(row) = filter::drop_comments(block, marker)
    {
        let error = Error::failed("the columns change here").showing_row(block.text(row));
        let error = error.advising(Remedy::other("cut the file in two at this line"));
        faults.push((row.line, TextFault { lines: row.line, error }));
    }
    let fault = faults.into_iter().min_by_key(|(lines, _)| *lines).map(|(lines, fault)| {
        block.rows.retain(|row| row.line < lines);
        block.bad.retain(|bad| bad.row.line < lines);
        fault
    });

    let mut found = Vec::new();
    if options.plain_lines {
    } else if let Some(pattern) = &options.pattern {
        block.step = None;
        pattern.split_lines(block);
    } else if layout.has_keys() {
        block.step = None;
        crate::json::split_objects(block, options);
    } else {
        let sightings = filter::filter(block, options);
        found = warnings::about_block(name, block, sightings, has_line_breaks, options);
    }
    if options.copied && encoding::can_lose_bytes(layout.encoding) {
        filter::decode_kept_bytes(block);
    }
    (fault, found)
}

/// `rest` starts with the row.
fn unclosed_quote(rest: &[u8], multiline: bool, options: &ReadOptions) -> Error {
    let cause = if multiline {
        "a quote opens here and is never closed"
    } else {
        "a quoted field runs past the end of its line"
    };
    let mut error = Error::failed(cause);
    if options.escape.is_none() && memchr::memmem::find(rest, b"\\\"").is_some() {
        error = error.advising(advice::escape());
    }
    error = error.advising(advice::no_quote());
    if multiline { error } else { error.advising(Remedy::option("if fields do hold line breaks", "multiline")) }
}

pub fn too_long(options: &ReadOptions, in_quotes: bool) -> Error {
    let mut error = Error::failed(format_args!("the row is longer than {} bytes", options.max_row_bytes));
    if in_quotes {
        error.cause += ", and a quote in it is not closed";
        error = error.advising(advice::no_quote());
    }
    if options.is_row_limit_by_memory {
        error.cause += "; that is the most that the job's memory has room for";
        error = error.advising(Remedy::raise("memory"));
        return error.advising(Remedy::option("to let rows take more than that memory", "max-row-bytes"));
    }
    error.advising(Remedy::raise("max-row-bytes"))
}

pub fn undecodable(encoding: &'static Encoding) -> Error {
    Error::failed(format_args!("the text is not {}", encoding.name()))
        .advising(Remedy::option("to say what it is, such as gbk or latin1", "encoding"))
}
