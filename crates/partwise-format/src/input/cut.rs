//! Finds where rows end without splitting them, so that threads and cluster tasks can share a file.
//!
//! A row end is never guessed. After any line break the reader is either between rows or inside quotes; where both
//! readings agree on a row end, that end is proven, whatever came before.

use std::io::{self, BufRead};

use memchr::{memchr, memchr_iter, memchr2, memrchr, memrchr2};
use partwise_store::Sequential;

use super::split::Dialect;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    /// A quote here would open quoted text.
    #[default]
    FieldStart,
    /// A quote here would be text.
    InField,
    Quoted,
}

/// The end of the last whole row in a chunk, and the state at the chunk's end.
pub type Cut = (Option<usize>, State);

/// What a thread can learn of a chunk before it knows the state at its start.
pub struct Survey {
    pub lines: u64,
    pub has_quote: bool,
    proven: Option<Cut>,
}

impl Survey {
    pub fn new(chunk: &[u8], dialect: Dialect) -> Self {
        /// How far before the last quote to start the two readings.
        const WINDOW: usize = 1024;
        let special = memchr2(b'"', b'\r', chunk).is_some();
        let last_quote = if special && dialect.quote { memrchr(b'"', chunk) } else { None };
        let proven = last_quote.filter(|_| dialect.multiline).and_then(|quote| {
            let start = memrchr2(b'\n', b'\r', &chunk[..quote.saturating_sub(WINDOW)])? + 1;
            let reading = |state| walk(&chunk[start..], state, dialect, true);
            let (end, state) = reading(State::FieldStart);
            (reading(State::Quoted) == (end, state)).then_some((Some(start + end?), state))
        });
        let lines = if special { count_lines(chunk) } else { memchr_iter(b'\n', chunk).count() as u64 };
        Self { lines, has_quote: last_quote.is_some(), proven }
    }

    pub fn cut(&self, chunk: &[u8], state: State, dialect: Dialect) -> Cut {
        self.proven.unwrap_or_else(|| walk(chunk, state, dialect, self.has_quote && dialect.multiline))
    }
}

/// Goes from quote to quote. A CR at the very end ends no row yet, since an LF may follow.
fn walk(chunk: &[u8], mut state: State, dialect: Dialect, quotes: bool) -> Cut {
    let (mut end, mut at) = (None, 0);
    let mut pass = |from: usize, to: usize, state: State| {
        if state == State::Quoted || from == to {
            return state;
        }
        let last = chunk[to - 1];
        let undecided = usize::from(to == chunk.len() && last == b'\r');
        end = memrchr2(b'\n', b'\r', &chunk[from..to - undecided]).map(|found| from + found + 1).or(end);
        if last == b'\n' || last == b'\r' || dialect.delimiter.matches(last) {
            State::FieldStart
        } else {
            State::InField
        }
    };
    for quote in memchr_iter(b'"', if quotes { chunk } else { &[] }) {
        state = match pass(at, quote, state) {
            State::FieldStart => State::Quoted,
            State::InField => State::InField,
            // A quote straight after a closing one is an escaped quote, which opens the text again.
            State::Quoted => State::FieldStart,
        };
        at = quote + 1;
    }
    state = pass(at, chunk.len(), state);
    (end, state)
}

/// How many line ends there are: LF, CRLF and lone CR.
pub fn count_lines(bytes: &[u8]) -> u64 {
    let line_feeds = memchr_iter(b'\n', bytes).count();
    if memchr(b'\r', bytes).is_none() {
        return line_feeds as u64;
    }
    // Summed in bytes, 128 at a time, so that the compiler makes vector code of it.
    let lone = |(here, next): (&[u8], &[u8])| {
        here.iter().zip(next).map(|(&a, &b)| u8::from((a == b'\r') & (b != b'\n'))).sum::<u8>()
    };
    let returns: usize = bytes.chunks(128).zip(bytes[1..].chunks(128)).map(|pair| usize::from(lone(pair))).sum();
    (line_feeds + returns + usize::from(bytes.ends_with(b"\r"))) as u64
}

/// A proven row start at or after the start of `rest`, which runs to the end of its file. A later start never gives an
/// earlier answer, since both readings are compared at the same file offsets.
pub fn row_start(rest: Sequential, dialect: Dialect, max_row_bytes: usize) -> io::Result<u64> {
    const STEP: u64 = 4096;
    #[derive(Clone, Copy)]
    struct Reading {
        state: State,
        first_end: Option<u64>,
        last_end: u64,
    }
    let (mut at, len) = (rest.range.start, rest.range.end);
    let mut input = io::BufReader::with_capacity(max_row_bytes.clamp(STEP as usize, 2 << 20), rest);
    loop {
        let bytes = input.fill_buf()?;
        let found = memchr2(b'\n', b'\r', bytes);
        let passed = found.map_or(bytes.len(), |found| found + 1);
        input.consume(passed);
        at += passed as u64;
        if found.is_some() || passed == 0 {
            break;
        }
    }
    let other = if dialect.quote && dialect.multiline { State::Quoted } else { State::FieldStart };
    let mut readings = [State::FieldStart, other].map(|state| Reading { state, first_end: None, last_end: at });
    let mut buffer = [0; STEP as usize];
    while at < len {
        let step = &mut buffer[..(STEP - at % STEP).min(len - at) as usize];
        io::Read::read_exact(&mut input, step)?;
        let cuts = readings.map(|reading| walk(step, reading.state, dialect, other == State::Quoted));
        for (reading, (end, state)) in readings.iter_mut().zip(cuts) {
            reading.state = state;
            if let Some(end) = end {
                reading.last_end = at + end as u64;
                reading.first_end.get_or_insert(reading.last_end);
            }
        }
        if cuts[0].0.is_some() && cuts[0] == cuts[1] {
            return Ok(readings[0].last_end);
        }
        at += step.len() as u64;
        // A reading in which the job fails cannot be that of a job that succeeds. If it is the true one, the reader
        // of the bytes before finds their last quote open, and fails.
        let fails = |reading: &Reading| {
            reading.state == State::Quoted && (at == len || at - reading.last_end > max_row_bytes as u64 + STEP)
        };
        for (failing, surviving) in [(1, 0), (0, 1)] {
            if let (true, Some(end)) = (fails(&readings[failing]), readings[surviving].first_end) {
                return Ok(end);
            }
        }
    }
    Ok(len)
}
