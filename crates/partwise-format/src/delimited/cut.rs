//! Finds where rows end without splitting them all, so that threads and cluster tasks can share a file.
//!
//! A row end is never guessed. After a line end that is not escaped, the reader is either between rows or inside
//! quotes. Where both readings agree on a later row end, that end is proven, whatever came before.

use std::io::{self, Read};

use memchr::{memchr, memchr2_iter, memrchr};
use partwise_store::Sequential;

use super::census::Census;
use super::dialect::Dialect;
use super::lines::{count_lines, without_line_end};
use super::split::{Fields, Flaw};

/// What a thread can learn of a chunk by itself, before it knows how the chunk before it ended.
pub struct ChunkSummary {
    pub lines: u64,
    pub has_quote: bool,
    pub is_ascii: bool,
    /// The end of its last whole row, if that is proven.
    proven_end: Option<usize>,
}

impl ChunkSummary {
    pub fn new(chunk: &[u8], dialect: &Dialect) -> Self {
        /// How far before the last quote to start the two readings.
        const WINDOWS: [usize; 2] = [64, 1024];
        let census = Census::of(chunk, dialect.quote.unwrap_or_default());
        let last_quote = dialect.quote.filter(|_| census.has_quote).and_then(|quote| memrchr(quote, chunk));
        let prove_from = |from: usize| {
            let start = last_line_end(&chunk[..from], 0, dialect)?;
            let lines = &chunk[start..last_line_end(chunk, 0, dialect)?];
            let (end, other_end) = (walk(lines, false, dialect).0?, walk(lines, true, dialect).0?);
            (end == other_end).then_some(start + end)
        };
        let prove = |quote: usize| WINDOWS.into_iter().find_map(|window| prove_from(quote.saturating_sub(window)));
        let proven_end = last_quote.filter(|_| dialect.multiline).and_then(prove);
        let lines = if census.has_return { count_lines(chunk) } else { census.line_feeds };
        Self { lines, has_quote: last_quote.is_some(), is_ascii: census.is_ascii, proven_end }
    }

    /// The lines in the bytes that were `carried` and in its `chunk` up to `end`.
    pub fn lines_before(&self, end: usize, carried: &[u8], chunk: &[u8]) -> u64 {
        let split_crlf = u64::from(carried.ends_with(b"\r") && chunk.starts_with(b"\n"));
        count_lines(carried) + self.lines - count_lines(&chunk[end..]) - split_crlf
    }
}

/// The start of a row that the chunks so far do not finish.
#[derive(Default)]
pub struct Carry {
    pub bytes: Vec<u8>,
    /// So many of them are known to be whole lines that end inside quotes.
    walked: usize,
}

impl Carry {
    /// If a row ends in `chunk`, returns the bytes carried so far and the end of the chunk's last whole row. Either
    /// way, what is unfinished is carried on.
    pub fn cut(&mut self, chunk: &[u8], summary: &ChunkSummary, dialect: &Dialect) -> Option<(Vec<u8>, usize)> {
        let are_rows_lines = || match dialect.multiline_quote() {
            Some(quote) => !summary.has_quote && self.walked == 0 && memchr(quote, &self.bytes).is_none(),
            None => true,
        };
        let known_end = summary.proven_end.or_else(|| last_line_end(chunk, 0, dialect).filter(|_| are_rows_lines()));
        let end = known_end.or_else(|| self.walk_on(chunk, dialect))?;
        let carried = std::mem::replace(self, Self { bytes: chunk[end..].to_vec(), walked: 0 });
        Some((carried.bytes, end))
    }

    /// The slow way, which reads the chunk as the sequel to the carry. It keeps the chunk if no row ends in it.
    fn walk_on(&mut self, chunk: &[u8], dialect: &Dialect) -> Option<usize> {
        let (old_len, start) = (self.bytes.len(), self.walked);
        self.bytes.extend_from_slice(chunk);
        let lines_end = last_line_end_of_rows(&self.bytes, old_len.saturating_sub(1), dialect)?;
        match walk(&self.bytes[start..lines_end], start > 0, dialect).0 {
            Some(end) if start + end >= old_len => {
                self.bytes.truncate(old_len);
                Some(start + end - old_len)
            }
            _ => {
                self.walked = lines_end;
                None
            }
        }
    }

    /// Whether a quote is what keeps the row from ending.
    pub fn is_in_quotes(&self, dialect: &Dialect) -> bool {
        let is_open = || matches!(Fields::of(&self.bytes, dialect).flaw, Some(Flaw::Unclosed(_)));
        self.walked > 0 || dialect.multiline && is_open()
    }
}

/// The place after the last line end at or after `from` that is surely not escaped, whatever comes before `text`.
/// A CR at the very end does not count, since an LF may follow.
fn last_line_end(text: &[u8], from: usize, dialect: &Dialect) -> Option<usize> {
    line_ends(text, from, dialect, false).next_back()
}

/// The same, where `text` starts a row.
fn last_line_end_of_rows(text: &[u8], from: usize, dialect: &Dialect) -> Option<usize> {
    line_ends(text, from, dialect, true).next_back()
}

fn line_ends(text: &[u8], from: usize, dialect: &Dialect, starts_row: bool) -> impl DoubleEndedIterator<Item = usize> {
    let escape = dialect.escape;
    let ends = memchr2_iter(b'\n', b'\r', &text[from..]).map(move |at| from + at + 1);
    ends.filter(move |&end| {
        let is_whole = text[end - 1] == b'\n' || text.get(end).is_some_and(|&next| next != b'\n');
        let Some(escape) = escape else { return is_whole };
        let before = without_line_end(&text[..end]);
        let escapes = before.iter().rev().take_while(|&&byte| byte == escape).count();
        is_whole && escapes % 2 == 0 && (starts_row || escapes < before.len())
    })
}

/// The end of the last whole row in `lines`, and whether they end inside quotes. They start and end at line ends that
/// are not escaped. Only the rows that hold a quote are split.
fn walk(lines: &[u8], mut in_quotes: bool, dialect: &Dialect) -> (Option<usize>, bool) {
    let (mut fields, mut at) = (Fields::default(), 0);
    while at < lines.len() {
        let rest = &lines[at..];
        let quote = dialect.multiline_quote().and_then(|quote| memchr(quote, rest));
        match quote {
            None if in_quotes => return (None, true),
            None => return (Some(lines.len()), false),
            Some(_) if in_quotes => {}
            Some(quote) => at += last_line_end_of_rows(&rest[..=quote], 0, dialect).unwrap_or(0),
        }
        fields.split_from(&lines[at..], std::mem::take(&mut in_quotes), dialect);
        if matches!(fields.flaw, Some(Flaw::Unclosed(_))) {
            return ((at > 0).then_some(at), true);
        }
        at += fields.row_len;
    }
    ((at > 0).then_some(at), in_quotes)
}

/// A proven row start at or after the start of `rest`, which runs to the end of its file. A later start never gives an
/// earlier answer, since both readings are compared at the same file offsets.
pub fn row_start(rest: Sequential, dialect: &Dialect, max_row_bytes: usize) -> io::Result<u64> {
    const STEP: u64 = 4096;
    #[derive(Clone, Copy)]
    struct QuoteReading {
        in_quotes: bool,
        first_end: Option<u64>,
        last_end: u64,
    }
    let (mut at, len) = (rest.range.start, rest.range.end);
    let mut input = io::BufReader::with_capacity(max_row_bytes.clamp(STEP as usize, 2 << 20), rest);
    let mut readings: Option<[QuoteReading; 2]> = None;
    // The bytes before `at` that have not been walked.
    let mut pending = Vec::new();
    while at < len {
        if pending.len() > max_row_bytes.max(1 << 20) + 1 {
            // Whoever reads this row will refuse it, so it need not be understood.
            pending.clear();
        }
        let (old_len, step) = (pending.len(), (STEP - at % STEP).min(len - at));
        pending.resize(old_len + step as usize, 0);
        input.read_exact(&mut pending[old_len..])?;
        at += step;
        if at == len && !pending.ends_with(b"\n") {
            // The last row may lack its line end.
            pending.push(b'\n');
            at += 1;
        }
        let mut from = old_len.saturating_sub(1);
        if readings.is_none() {
            let Some(start) = line_ends(&pending, from, dialect, false).next() else { continue };
            pending.drain(..start);
            let last_end = at - pending.len() as u64;
            let states = [false, dialect.multiline_quote().is_some()];
            (readings, from) = (Some(states.map(|in_quotes| QuoteReading { in_quotes, first_end: None, last_end })), 0);
        }
        let Some(readings) = &mut readings else { continue };

        let offset = at - pending.len() as u64;
        let lines = last_line_end_of_rows(&pending, from, dialect).unwrap_or(0);
        let cuts = readings.map(|reading| walk(&pending[..lines], reading.in_quotes, dialect));
        pending.drain(..lines);
        for (reading, (end, in_quotes)) in readings.iter_mut().zip(cuts) {
            reading.in_quotes = in_quotes;
            if let Some(end) = end {
                reading.last_end = len.min(offset + end as u64);
                reading.first_end.get_or_insert(reading.last_end);
            }
        }
        if cuts[0].0.is_some() && cuts[0] == cuts[1] {
            return Ok(readings[0].last_end);
        }
        // A reading in which the job fails cannot be that of a job that succeeds. If it is the true one, the reader
        // of the bytes before finds their last quote open, and fails.
        let fails = |reading: &QuoteReading| {
            let is_open_at_end = at >= len && pending.is_empty();
            reading.in_quotes && (is_open_at_end || at - reading.last_end > max_row_bytes as u64 + STEP)
        };
        for (failing, surviving) in [(1, 0), (0, 1)] {
            if let (true, Some(end)) = (fails(&readings[failing]), readings[surviving].first_end) {
                return Ok(end);
            }
        }
    }
    Ok(len)
}
