//! `partwise peek`: shows what a job would see at the start of its input, and the options that it seems to need.
//!
//! It reads the start as any job does, takes the advice of the first error or warning, and reads again, until no advice
//! is left (`sample`). Then it tries the values as numbers and as times (`columns`).

mod columns;
mod sample;

use std::fmt::Write;
use std::io::IsTerminal;
use std::path::PathBuf;

use clap::Args;
use partwise_base::{Error, Result, quoted};
use partwise_format::input::{self, Delimiter, Header, Layout, Source};

use self::columns::PeekedColumns;
use self::sample::Sample;
use crate::options::InputArgs;

#[derive(Args, Clone, Debug)]
#[command(about = None, long_about = None)]
pub struct PeekArgs {
    /// Files, folders, globs, hdfs:// or s3:// addresses [default: stdin]
    #[arg(value_name = "INPUT")]
    pub input: Vec<PathBuf>,
    #[command(flatten)]
    pub reading: InputArgs,
}

/// An option that the input seems to need.
struct Need {
    /// As a shell takes it, with its value.
    option: String,
    reason: String,
}

/// How many files are tried for one with rows, and how many more have their headers compared with its.
const FILES: usize = 8;
const SHOWN_VALUES: usize = 3;

/// `words` are the arguments as they were typed, with which the closing command line starts.
pub fn peek(args: &PeekArgs, words: &[String]) -> Result<String> {
    if args.input.is_empty() && std::io::stdin().is_terminal() {
        return Err(Error::usage("there is no input; name a file, or pipe rows in"));
    }
    let sources = input::list(&args.input)?;
    let (mut reading, mut needs) = (args.reading.clone(), Vec::new());
    let mut others = sources.iter().take(2 * FILES);
    let mut found = None;
    for source in others.by_ref().take(FILES) {
        let source = sample::rereadable(source, &reading)?;
        let sample = Sample::taking_advice(&source, &mut reading, &mut needs)?;
        if !sample.rows.is_empty() || !sample.layout.names.is_empty() || !sample.problems.is_empty() {
            found = Some((source, sample));
            break;
        }
    }
    let Some((source, mut sample)) = found else {
        return Err(Error::failed(if sources.len() > FILES {
            "the first files have no rows"
        } else {
            "the input has no rows"
        }));
    };
    let is_header_open =
        !sample.layout.names_columns() && !reading.header && !reading.no_header && reading.columns.is_empty();
    if is_header_open && !PeekedColumns::new(&sample, &reading)?.have_header(&sample.layout.names) {
        sample = Sample::read(&source, &reading, Header::Absent)?;
    }
    let columns = PeekedColumns::new(&sample, &reading)?;

    let mut out = format!("{}\n", source.name);
    describe_file(&sample.layout, &mut out);
    if let Some(count) = sources.len().checked_sub(1).filter(|&count| count > 0) {
        _ = writeln!(out, "  others     {count} more file(s)");
    }
    for other in others.take(FILES) {
        compare_header(other, &sample.layout, &reading, &mut out);
    }
    describe_columns(&sample, &columns, &reading, &mut out);
    needs.extend(columns.needs);
    write_table("It seems to need", needs.iter().map(|need| vec![need.option.clone(), need.reason.clone()]), &mut out);
    write_table(
        "Take care",
        sample.problems.iter().chain(&columns.ambiguities).map(|text| vec![text.clone()]),
        &mut out,
    );

    let mut added: Vec<_> = needs.into_iter().map(|need| need.option).collect();
    if is_header_open {
        added.push(if sample.layout.names.is_empty() { "--no-header" } else { "--header" }.into());
    }
    added.push("--agg 'count(*) as rows'".into());
    let mut line: Vec<_> = words.iter().map(|word| shell_word(word)).collect();
    let end_of_options = words.iter().position(|word| word == "--").unwrap_or(words.len());
    line.splice(end_of_options..end_of_options, added);
    _ = writeln!(out, "\nThis reads it:\npartwise group {}", line.join(" "));
    Ok(out)
}

fn describe_file(layout: &Layout, out: &mut String) {
    _ = writeln!(out, "  format     {}", layout.format.map_or("text", |format| format.name()));
    if !layout.format.is_some_and(|format| format.is_binary()) {
        _ = writeln!(
            out,
            "  encoding   {}{}",
            layout.encoding.name(),
            if layout.has_bom { ", with a BOM" } else { "" }
        );
    }
    if layout.format.is_none() && layout.delimiter() != Delimiter::None {
        _ = writeln!(out, "  delimiter  {}", layout.delimiter().as_argument());
    }
    if layout.lines_above() > 0 {
        _ = writeln!(out, "  skipped    {} line(s) at the start", layout.lines_above());
    }
    if !layout.names_columns() {
        let line = if layout.names.is_empty() { "none".into() } else { format!("line {}", layout.lines_above() + 1) };
        _ = writeln!(out, "  header     {line}");
    }
}

fn compare_header(other: &Source, first: &Layout, reading: &InputArgs, out: &mut String) {
    if first.names.is_empty() || other.is_pipe() {
        return;
    }
    match Sample::read(other, reading, Header::Present).map(|sample| sample.layout.names) {
        Ok(names) if names.is_empty() || names == first.names => {}
        Ok(names) => {
            _ = writeln!(out, "             {} has the columns {}", other.name, quoted(names.join(", ").as_bytes()))
        }
        Err(error) => _ = writeln!(out, "             {error}"),
    }
}

fn describe_columns(sample: &Sample, columns: &PeekedColumns, reading: &InputArgs, out: &mut String) {
    let given = input::parse_columns(&reading.columns.join(",")).unwrap_or_default();
    let width = columns.kinds.len() as isize;
    let rows = columns.kinds.iter().enumerate().map(|(slot, kind)| {
        let place = if sample.layout.has_keys() { String::new() } else { format!("${}", slot + 1) };
        let given = given.iter().find(|(_, own)| *own == slot as isize || *own + width == slot as isize);
        let name = given.map(|(name, _)| name).or(sample.layout.names.get(slot));
        let values: Vec<_> = sample.column(slot).take(SHOWN_VALUES).map(shorten).collect();
        vec![
            place,
            name.map_or(String::new(), |name| name.replace(char::is_control, " ")),
            (*kind).into(),
            values.join(", "),
        ]
    });
    let heading = ["place", "name", "reads as", "first values"].map(String::from).to_vec();
    write_table(&format!("In its first {} row(s)", sample.rows.len()), [heading].into_iter().chain(rows), out);
}

fn shorten(value: &str) -> String {
    match value.char_indices().nth(24) {
        Some((end, _)) => quoted(format!("{}...", &value[..end]).as_bytes()),
        None => quoted(value.as_bytes()),
    }
}

fn write_table(title: &str, rows: impl Iterator<Item = Vec<String>>, out: &mut String) {
    let mut table = tabwriter::TabWriter::new(Vec::new());
    for row in rows {
        _ = std::io::Write::write_all(&mut table, format!("  {}\n", row.join("\t")).as_bytes());
    }
    if let Some(table) = table.into_inner().ok().filter(|table| !table.is_empty()) {
        _ = write!(out, "\n{title}:\n{}", String::from_utf8_lossy(&table));
    }
}

fn shell_word(word: &str) -> String {
    if !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_./:,=@%+".contains(c)) {
        return word.into();
    }
    partwise_platform::process::shell_quoted(word)
}
