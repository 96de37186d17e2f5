//! What a finished job tells its user: a short summary on stderr, or a dry run's picture of the parts on stdout.

use std::collections::HashMap;
use std::io::{self, Write};
use std::time::Duration;

use indicatif::{BinaryBytes, HumanCount};
use partwise_base::quoted;
use partwise_engine::{Increment, Report, Skew};
use partwise_store::output::{FileEntry, Part, some_of};
use unicode_width::UnicodeWidthStr;

/// `output` is the file or folder, as the user named it; a job that wrote to stdout has none.
pub fn show_report(report: &Report, output: Option<&str>, took: Duration, quiet: bool) {
    // A closed stdout or stderr is no reason to call a finished job failed.
    if let Some(skew) = &report.skew {
        _ = dry_run(&mut io::BufWriter::new(io::stdout().lock()), report, skew);
    } else if !quiet && (output.is_some() || report.counters.rejected > 0 || !report.counters.user.is_empty()) {
        _ = summary(&mut io::stderr().lock(), report, output, took);
    }
}

fn summary(out: &mut impl Write, report: &Report, output: Option<&str>, took: Duration) -> io::Result<()> {
    if let Some(increment) = &report.increment {
        write_files_found(out, increment)?;
    }
    write_rows_read(out, report)?;
    let spilled = match report.spilled_bytes {
        0 => String::new(),
        bytes => format!(", spilling {}", BinaryBytes(bytes)),
    };
    if let (Some(output), Some(Increment { changed_parts, .. })) = (output, &report.increment) {
        let (all, seconds) = (counted(report.files.len() as u64, "file"), took.as_secs_f64());
        let changed = if changed_parts.is_empty() { String::new() } else { format!(": {}", some_of(changed_parts)) };
        writeln!(out, "changed {} of {all} in {output} in {seconds:.2} s{spilled}{changed}", changed_parts.len())?;
    } else if let Some(output) = output {
        let bytes = BinaryBytes(report.files.iter().map(|file| file.bytes).sum());
        let (rows, files) = (counted(report.counters.written, "row"), counted(report.files.len() as u64, "file"));
        writeln!(out, "wrote {rows} to {output} ({files}, {bytes}) in {:.2} s{spilled}", took.as_secs_f64())?;
    }
    if let Some(rejects) = report.rejects.as_ref().filter(|_| report.counters.rejected > 0) {
        writeln!(out, "the rejected rows are in {rejects}")?;
    }
    if let Some((largest, share)) = skewed(&report.files) {
        writeln!(
            out,
            "skew: {} holds {share:.0}% of the rows; --dry-run shows each part and the heaviest keys",
            largest.path
        )?;
    }
    for (group, counters) in &report.counters.user {
        counters.iter().try_for_each(|(name, count)| writeln!(out, "counter {group}: {name}={count}"))?;
    }
    Ok(())
}

fn write_files_found(out: &mut impl Write, increment: &Increment) -> io::Result<()> {
    let Increment { new, grown, renamed, unchanged, gone, .. } = increment;
    let named = |what: &str, names: &[String]| match names.len() {
        0 => format!("0 {what}"),
        count => format!("{} {what} ({})", HumanCount(count as u64), some_of(names)),
    };
    let renamed = if renamed.is_empty() { String::new() } else { named("renamed", renamed) + ", " };
    let (new, grown, unchanged, gone) =
        (named("new", new), named("grown", grown), HumanCount(*unchanged), HumanCount(*gone));
    writeln!(out, "input files: {new}, {grown}, {renamed}{unchanged} unchanged, {gone} gone")
}

fn write_rows_read(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let counters = &report.counters;
    let fates = [
        ("used", counters.used),
        ("filtered", counters.filtered),
        ("skipped", counters.skipped),
        ("rejected", counters.rejected),
    ];
    let fates: Vec<_> = fates
        .iter()
        .filter(|(_, rows)| *rows > 0)
        .map(|(fate, rows)| format!("{} {fate}", HumanCount(*rows)))
        .collect();
    let fates = if counters.used == counters.read { String::new() } else { format!(": {}", fates.join(", ")) };
    writeln!(out, "read {}{fates}", counted(counters.read, "row"))
}

/// The largest file and its percentage of the rows, if it has several times the mean of the others.
fn skewed(files: &[FileEntry]) -> Option<(&FileEntry, f64)> {
    let largest = files.iter().max_by_key(|file| file.rows).filter(|_| files.len() > 1)?;
    let rows: u64 = files.iter().map(|file| file.rows).sum();
    let others_mean = (rows - largest.rows) as f64 / (files.len() - 1) as f64;
    (largest.rows >= 100 && largest.rows as f64 > 4.0 * others_mean)
        .then(|| (largest, 100.0 * largest.rows as f64 / rows as f64))
}

fn dry_run(out: &mut impl Write, report: &Report, skew: &Skew) -> io::Result<()> {
    const BAR: f64 = 40.0;
    if let Some(increment) = &report.increment {
        write_files_found(out, increment)?;
        if report.counters.read == 0 {
            writeln!(out, "there is nothing to count")?;
            return out.flush();
        }
        writeln!(out)?;
    }
    let routed: HashMap<_, _> = skew.parts.iter().map(|(part, rows)| (part, *rows)).collect();
    let rows_in =
        |file: &FileEntry| if routed.is_empty() { file.rows } else { routed.get(&file.part).copied().unwrap_or(0) };
    let (all, most) = report.files.iter().map(rows_in).fold((0, 1), |(all, most), rows| (all + rows, most.max(rows)));
    let share = |rows: u64| format!("{:.1}%", 100.0 * rows as f64 / all.max(1) as f64);
    let is_reduced = report.files.iter().any(|file| file.rows != rows_in(file));

    let mut table = vec![(["part", "rows", "share", "written"].map(String::from), 0)];
    for file in &report.files {
        let name = if file.part == Part::Null { "(null)".into() } else { printable(&file.part.to_string()) };
        let cells =
            [name, HumanCount(rows_in(file)).to_string(), share(rows_in(file)), HumanCount(file.rows).to_string()];
        table.push((cells, (BAR * rows_in(file) as f64 / most as f64).ceil() as usize));
    }
    let widths: [_; 4] =
        std::array::from_fn(|column| table.iter().map(|(cells, _)| cells[column].width()).max().unwrap_or(0));
    for ([name, numbers @ ..], bar) in &table {
        let mut line = format!("{name}{}", " ".repeat(widths[0] - name.width()));
        for (number, width) in numbers.iter().zip(&widths[1..]).take(if is_reduced { 3 } else { 2 }) {
            line += &format!("  {number:>width$}");
        }
        writeln!(out, "{}", format!("{line}  {}", "█".repeat(*bar)).trim_end())?;
    }
    if !skew.heaviest_keys.is_empty() {
        writeln!(out, "\nheaviest keys{}", if skew.is_approximate { " (at least so many rows each)" } else { "" })?;
    }
    for (key, rows) in &skew.heaviest_keys {
        writeln!(
            out,
            "{:>width$}  {:>6}  {}",
            HumanCount(*rows).to_string(),
            share(*rows),
            printable(key),
            width = widths[1]
        )?;
    }
    writeln!(out)?;
    write_rows_read(out, report)?;
    out.flush()
}

fn printable(text: &str) -> String {
    let shown = quoted(text.as_bytes());
    shown[1..shown.len() - 1].into()
}

fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}
