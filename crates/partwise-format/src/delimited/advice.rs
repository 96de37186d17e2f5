//! Finds the option that mends a file which a job refused, mostly by trying each on the row at fault.

use partwise_base::{Error, Remedy};

use super::dialect::{Delimiter, Dialect, trim};
use super::guess::{guess, looks_like_comment};
use super::header::FileHead;
use super::lines::lines;
use super::split::{Fields, sample_rows};
use super::total::{LAST_ROWS, find_total};
use crate::input::{Block, ReadOptions, Row, same_name};

pub fn no_quote() -> Remedy {
    Remedy::option("if quotes are plain text here", "no-quote")
}

pub fn escape() -> Remedy {
    Remedy::option_with("if a backslash escapes what follows it", "escape", r"'\'")
}

pub fn single_quote() -> Remedy {
    Remedy::option_with("if fields stand in single quotes", "quote", "\"'\"")
}

pub fn outer_blanks() -> Remedy {
    Remedy::option("to drop the blanks around fields", "trim")
}

pub fn comment() -> Remedy {
    Remedy::option_with("if lines that start with # are comments", "comment", "'#'")
}

pub fn footer(lines: u64) -> Remedy {
    Remedy::option_with("if that is a footer", "skip-footer", lines)
}

/// Gives the error of a bad row the remedy for its likeliest cause. `starts_file` says whether the block's lines count
/// from the start of its file.
pub fn advise(block: &Block, row: Row, mut error: Error, options: &ReadOptions, starts_file: bool) -> Error {
    let (layout, text) = (&*block.layout, block.text(row));
    let may_be_comment = options.comment.is_none() && !layout.format.is_some_and(|format| format.is_binary());
    if may_be_comment && looks_like_comment(text) {
        error.remedies = vec![comment()];
        return error;
    } else if may_be_comment && text.starts_with(b"// ") {
        error.remedies = vec![Remedy::option_with("if such lines are comments", "comment", "'//'")];
        return error;
    } else if layout.names_columns() || layout.is_records() || options.plain_lines {
        return error;
    }
    let fields = Fields::of(text, &layout.dialect);
    let is_misshapen = fields.flaw.is_some() || !layout.widths.contains(&fields.width());
    // With names to look for, the job has found its header below any titles.
    let is_near_top = starts_file && block.line(row) <= layout.skipped_lines + 100 && !options.has_named_columns();
    let given = (layout.width > 1 && layout.format.is_some()).then_some(layout.delimiter()).or(options.delimiter);
    let mut cause = None;
    if is_near_top {
        cause = for_titles(&layout.sample, layout.skipped_lines, given, options);
    }
    if cause.is_none() && layout.format.is_none() {
        cause = for_syntax(text, &layout.dialect, Some(layout.width)).filter(|_| is_misshapen);
        cause = cause.or_else(|| has_single_quotes(&fields, &layout.dialect).then(single_quote));
        let is_padded_quote = |field: &[u8]| field.starts_with(b" ") && trim(field).starts_with(b"\"");
        cause = cause.or_else(|| (!options.trim && fields.iter().any(is_padded_quote)).then(outer_blanks));
        if cause.is_none() && is_near_top && is_misshapen {
            let guessed = guess(&layout.sample, &layout.dialect, None).delimiter;
            cause = (![layout.delimiter(), Delimiter::None].contains(&guessed)).then(|| delimiter(guessed));
        }
    }
    if let Some(cause) = cause {
        // What looks like a title may be a short row, so the remedy for that stays too.
        if cause.option_name() != Some("skip") {
            error.remedies.clear();
        }
        error.remedies.insert(0, cause);
    } else if let Some(lines) = footer_lines(block, row, &fields) {
        error.remedies.insert(0, footer(options.skip_footer + lines));
    } else if starts_file && layout.first_row_line == Some(block.line(row)) && may_be_header(block, row) {
        error.remedies.retain(|remedy| remedy.option_name() != Some("header"));
        error.remedies.insert(0, Remedy::option("if this row is a header", "header"));
    }
    error
}

fn delimiter(delimiter: Delimiter) -> Remedy {
    Remedy::option_with("if it is split wrongly", "delimiter", delimiter.as_argument())
}

/// For a file that starts with lines which are no part of its table. `text` starts after `skipped_lines`.
pub fn for_titles(text: &[u8], skipped_lines: u64, given: Option<Delimiter>, options: &ReadOptions) -> Option<Remedy> {
    let guess = guess(text, &options.dialect(Delimiter::None), given);
    if guess.titles == 0 {
        None
    } else if guess.are_titles_comments && options.comment.is_none() {
        Some(comment())
    } else {
        Some(Remedy::option_with("to pass over the lines above the table", "skip", skipped_lines + guess.titles as u64))
    }
}

/// The one change of syntax under which `row` is sound, and has `width` fields if that is known.
pub fn for_syntax(row: &[u8], dialect: &Dialect, width: Option<usize>) -> Option<Remedy> {
    let changes = [
        (Dialect { escape: Some(b'\\'), ..*dialect }, escape()),
        (Dialect { trim: true, ..*dialect }, outer_blanks()),
        (Dialect { quote: Some(b'\''), ..*dialect }, single_quote()),
    ];
    let mends = |(changed, _): &(Dialect, Remedy)| {
        let fields = Fields::of(row, changed);
        let is_quoted = changed.quote == dialect.quote || row.contains(&b'\'');
        is_quoted && changed != dialect && fields.flaw.is_none() && width.is_none_or(|width| width == fields.width())
    };
    changes.into_iter().find(mends).map(|(_, remedy)| remedy)
}

/// For a header that seems to lack `name`. `nearest` are the names of the line that came closest.
pub fn for_missing_name(head: &FileHead, name: &str, nearest: &[String]) -> Option<Remedy> {
    let dialect = head.dialect(Delimiter::None);
    let dialect = Dialect { delimiter: guess(head.text, &dialect, None).delimiter, ..dialect };
    let has_all_names = |dialect: &Dialect| {
        sample_rows(head.text, dialect).take(100).any(|(_, row)| {
            head.names().all(|(_, name)| row.values().any(|field| same_name(&String::from_utf8_lossy(field), name)))
        })
    };
    let changes = [
        (dialect, delimiter(dialect.delimiter)),
        (Dialect { trim: true, ..dialect }, outer_blanks()),
        (Dialect { quote: Some(b'\''), ..dialect }, single_quote()),
        (Dialect { escape: Some(b'\\'), ..dialect }, escape()),
    ];
    if let Some((_, remedy)) = changes.into_iter().find(|(changed, _)| head.format.is_none() && has_all_names(changed))
    {
        return Some(remedy);
    }
    // Such as `# site`, or `site` with a star that marks a required column.
    let letters = |name: &str| name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    let written = nearest.iter().find(|written| letters(written) == letters(name) && !written.contains(['\'', '=']))?;
    Some(Remedy::option_with("to call it so", "rename", format_args!("'{written}={name}'")))
}

pub fn has_single_quotes(fields: &Fields, dialect: &Dialect) -> bool {
    dialect.quote != Some(b'\'') && fields.values().any(|field| matches!(field, [b'\'', .., b'\'']))
}

/// A header has a name in each field that the job reads, and a name is seldom a number or a time.
fn may_be_header(block: &Block, row: Row) -> bool {
    let fields = block.layout.slots.iter().filter_map(|&slot| block.field(row, slot));
    fields.map(|field| trim(&block.bytes[field])).all(|field| {
        let starts_with_letter = field.first().is_some_and(|&first| first.is_ascii_alphabetic() || !first.is_ascii());
        starts_with_letter || !field.iter().any(u8::is_ascii_digit)
    })
}

/// How many lines to skip, if `row` and the few after it end the file, and look less like rows than like a footer.
fn footer_lines(block: &Block, row: Row, fields: &Fields) -> Option<u64> {
    let (layout, text) = (&*block.layout, block.last_text.clone()?);
    let rest = &block.bytes[row.span().start..text.end];
    let below =
        lines(rest).filter(|line| sample_rows(line, &layout.dialect).next().is_some()).take(LAST_ROWS + 1).count();
    if below > LAST_ROWS || row.span().start == text.start {
        return None;
    }
    let total = find_total(&block.bytes[text.start.max(text.end.saturating_sub(4096))..text.end], &layout.dialect);
    let is_sparse = |fields: &Fields| fields.values().count() * 2 <= layout.width;
    match total {
        Some(total) if total.lines >= below as u64 => Some(total.lines),
        _ if is_sparse(fields) && sample_rows(rest, &layout.dialect).all(|(_, row)| is_sparse(&row)) => {
            Some(below as u64)
        }
        _ => None,
    }
}
