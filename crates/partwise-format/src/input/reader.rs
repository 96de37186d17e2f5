//! Hands out blocks to any number of threads.
//!
//! A thread claims the next chunk of a source, then reads and surveys it alone. The one serial step is the relay: in
//! chunk order, each thread takes the unfinished row that the chunk before left, and leaves its own. A format
//! with sections needs no relay: each section fills blocks by itself.

use std::collections::BTreeMap;
use std::io::BufRead;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};

use fearless_simd::Level;
use partwise_base::{Error, Result, Watch, lock};
use partwise_store::Sequential;

use super::cut::{State, Survey, count_lines};
use super::doubt::Doubts;
use super::open::{Feed, Opened, fill, too_long, undecodable};
use super::{Block, LINE_BITS, Layout, ReadOptions, Source, scan, sift};

pub struct Reader {
    sources: Vec<Source>,
    options: ReadOptions,
    pace: Pace,
    watch: Arc<Watch>,
    /// The first source that has rows or a header.
    first: OnceLock<(usize, Arc<Layout>)>,
    queue: Mutex<Queue>,
    changed: Condvar,
    /// For each split, the bytes before it.
    before: Mutex<BTreeMap<usize, Sequential>>,
    lines: AtomicU64,
    doubts: Doubts,
}

#[derive(Clone, Copy, Debug)]
pub struct Pace {
    /// The bytes in a chunk of a local source, and of a remote one, where each request is dear.
    pub chunk_bytes: usize,
    pub remote_chunk_bytes: usize,
    /// Hand out blocks strictly in input order, even where that leaves threads idle.
    pub in_order: bool,
    /// The job's memory limit. Sections are read side by side only while they fit a quarter of it.
    pub memory: usize,
}

#[derive(Default)]
struct Queue {
    unopened: Range<usize>,
    /// The feeds that are not yet all claimed, by source and section. `None` while a thread is opening or reading one.
    begun: BTreeMap<(usize, usize), Option<Active>>,
    /// How many of those may be read side by side.
    side_by_side: usize,
    sequence: u64,
    /// Sources from here on are no longer read.
    limit: usize,
}

struct Active {
    feed: Feed,
    chunks: u64,
    relay: Arc<Relay>,
    /// Once begun it is read to its end, since a fault in a later section must not hide one in this.
    outlasts_stop: bool,
}

struct Relay {
    base: u64,
    layout: Arc<Layout>,
    baton: Mutex<Baton>,
    passed: Condvar,
}

#[derive(Default)]
struct Baton {
    chunk: u64,
    /// The start of a row that the chunks so far do not finish, and its line.
    carry: Vec<u8>,
    line: u64,
    state: State,
    /// An earlier chunk failed, so later ones have no known start.
    dropped: bool,
}

enum Claim {
    Nothing,
    Chunk(Chunk),
    /// A section has filled the block.
    Rows,
}

/// A chunk in a block's bytes, after the headroom.
struct Chunk {
    relay: Arc<Relay>,
    index: u64,
    /// Whether it is its source's last.
    is_last: Result<bool>,
}

/// Room before a chunk for the carry, so that joining them seldom moves the chunk.
const HEADROOM: usize = 4096;

impl Reader {
    /// Opens the first source at once, so that a mistake in the job shows before any work is done.
    pub fn new(sources: Vec<Source>, options: ReadOptions, pace: Pace, watch: Arc<Watch>) -> Result<Self> {
        watch.begin("reading", sources.iter().map(Source::size).sum());
        let side_by_side = if pace.in_order { 1 } else { usize::MAX };
        let queue =
            Mutex::new(Queue { unopened: 0..sources.len(), side_by_side, limit: usize::MAX, ..Queue::default() });
        let (first, changed, before, lines, doubts) = Default::default();
        let reader = Self { sources, options, pace, watch, first, queue, changed, before, lines, doubts };
        while reader.first.get().is_none() {
            let Some(source) = lock(&reader.queue).unopened.next() else { break };
            reader.open(source)?;
            if lock(&reader.queue).begun.len() > 16 {
                reader.forget_empty_files();
            }
        }
        Ok(reader)
    }

    /// A folder may start with thousands of empty parts, which must not all stay open.
    fn forget_empty_files(&self) {
        let is_spent = |active: &Active| matches!(&active.feed, Feed::Ranges(file) if file.range.is_empty());
        lock(&self.queue).begun.retain(|_, active| !active.as_ref().is_some_and(is_spent));
    }

    /// Turns [`Pace::in_order`] on, before the first block has been handed out.
    pub fn keep_order(&mut self) {
        self.pace.in_order = true;
        let mut queue = lock(&self.queue);
        queue.side_by_side = 1;
        queue.begun.values_mut().flatten().for_each(|active| active.outlasts_stop = false);
    }

    pub fn sources(&self) -> &[Source] {
        &self.sources
    }

    pub fn watch(&self) -> &Watch {
        &self.watch
    }

    pub fn options(&self) -> &ReadOptions {
        &self.options
    }

    /// The first source that has rows or a header, with its layout.
    pub fn first(&self) -> Option<(&Source, &Layout)> {
        self.first.get().map(|(source, layout)| (&self.sources[*source], &**layout))
    }

    /// The lines passed so far, headers included, in sources whose splits do not know their first line.
    pub fn lines(&self) -> u64 {
        self.lines.load(Relaxed)
    }

    /// "FILE, line N". For a split this counts the lines before it, so it is for errors only.
    pub fn place(&self, source: usize, line: u64) -> String {
        format!("{}, line {}", self.sources[source].name, self.whole_line(source, line))
    }

    /// A line of a split, counted from the start of its file. It reads all that lies before the split.
    pub fn whole_line(&self, source: usize, line: u64) -> u64 {
        let before =
            lock(&self.before).get(&source).map(|before| Sequential::new(before.file.clone(), before.range.clone()));
        let Some(mut before) = before.map(Sequential::buffered) else { return line };
        let (mut lines, mut after_return) = (line, false);
        while let Ok(bytes @ [first, ..]) = before.fill_buf() {
            lines += count_lines(bytes) - u64::from(after_return && *first == b'\n');
            let len = bytes.len();
            after_return = bytes[len - 1] == b'\r';
            before.consume(len);
        }
        lines
    }

    /// Hands out nothing more of `source` or later ones. Earlier ones go on, as they may hold an earlier fault.
    pub fn stop_at(&self, source: usize) {
        let mut queue = lock(&self.queue);
        queue.limit = queue.limit.min(source);
        queue.unopened.end = queue.unopened.end.min(source);
        let goes_on = |active: &Active| active.outlasts_stop && active.chunks > 0;
        queue.begun.retain(|&(at, _), active| at < source || at == source && active.as_ref().is_some_and(goes_on));
        self.changed.notify_all();
    }

    /// Fills `block` with the next rows, of which there may be none, and with any fault that follows them.
    /// Returns false at the end of the input.
    pub fn next(&self, block: &mut Block) -> bool {
        block.bad.clear();
        (block.skipped, block.fault, block.first_line) = (0, None, 0);
        let (mut is_first, mut is_last) = (false, false);
        let text = match self.claim(block) {
            Ok(Claim::Nothing) => return false,
            Ok(Claim::Rows) => return true,
            Ok(Claim::Chunk(chunk)) => {
                (is_first, is_last) = (chunk.index == 0, matches!(chunk.is_last, Ok(true)));
                self.relay(chunk, block)
            }
            Err(error) => Err(error),
        };
        match text {
            Ok(text) => self.split(block, text),
            Err(error) => {
                block.rows.clear();
                block.fault = Some(error);
            }
        }
        // A split's ends need not be its file's.
        if (is_first || is_last) && self.sources[block.source].split.is_none() {
            for (row, doubt) in self.doubts.about(block, &self.options, is_first, is_last) {
                self.watch.warn(format!("{}: {doubt}", self.place(block.source, block.line(row))));
            }
        }
        true
    }

    fn open(&self, source: usize) -> Result {
        let name = &self.sources[source].name;
        let Opened { layout, feeds, mut first_line, before } = self.sources[source].open(&self.options, &self.watch)?;
        let layout = Arc::new(layout);
        if !layout.is_empty() {
            let (first, model) = self.first.get_or_init(|| (source, layout.clone()));
            if let Some(what) = model.difference(&layout).filter(|_| self.options.copied) {
                let first = &self.sources[*first].name;
                return Err(Error::failed(format_args!(
                    "{first} and {name} have different {what}, so their rows cannot share a file"
                )));
            }
        }
        if layout.titles > 0 && before.is_none() {
            self.watch.note(format!("{name}: passed over {} line(s) of titles above the header", layout.titles));
        }
        // A split does not know its first line, but has fewer lines before it than bytes.
        let base =
            ((self.sources[source].number as u64) << LINE_BITS) + before.as_ref().map_or(0, |before| before.range.end);
        lock(&self.before).extend(before.map(|before| (source, before)));
        if self.options.needs_lines {
            first_line = self.whole_line(source, first_line);
            lock(&self.before).remove(&source);
        }
        self.count_lines(first_line - 1);
        let baton = Mutex::new(Baton { line: first_line, ..Baton::default() });
        let (relay, count) = (Arc::new(Relay { base, layout, baton, passed: Condvar::new() }), feeds.len());

        let mut queue = lock(&self.queue);
        queue.begun.remove(&(source, 0));
        let feeds = if source < queue.limit { feeds } else { Vec::new() };
        for (index, feed) in feeds.into_iter().enumerate() {
            if let Feed::Section(section) = &feed {
                let fitting = self.pace.memory / 4 / section.memory().max(1);
                queue.side_by_side = queue.side_by_side.min(fitting.max(1));
            }
            let outlasts_stop = !self.pace.in_order && index + 1 < count;
            queue.begun.insert((source, index), Some(Active { feed, chunks: 0, relay: relay.clone(), outlasts_stop }));
        }
        self.changed.notify_all();
        Ok(())
    }

    fn count_lines(&self, lines: u64) {
        if !self.options.needs_lines {
            self.lines.fetch_add(lines, Relaxed);
        }
    }

    /// Takes the earliest source that no other thread holds, and reads its next chunk into the block.
    fn claim(&self, block: &mut Block) -> Result<Claim> {
        let mut queue = lock(&self.queue);
        let (key, mut active) = loop {
            let looked_at = queue.side_by_side;
            if let Some((key, active)) =
                queue.begun.iter_mut().take(looked_at).find_map(|(at, slot)| Some((*at, slot.take()?)))
            {
                block.source = key.0;
                break (key, active);
            }
            let may_open = queue.begun.len() < looked_at;
            if let Some(source) = may_open.then(|| queue.unopened.next()).flatten() {
                queue.begun.insert((source, 0), None);
                drop(queue);
                block.source = source;
                self.open(source).inspect_err(|_| self.stop_at(source))?;
                queue = lock(&self.queue);
            } else if queue.begun.is_empty() {
                return Ok(Claim::Nothing);
            } else {
                queue = self.changed.wait(queue).unwrap_or_else(PoisonError::into_inner);
            }
        };
        block.sequence = queue.sequence;
        queue.sequence += 1;
        let (relay, index) = (active.relay.clone(), active.chunks);
        active.chunks += 1;
        let source = &self.sources[block.source];
        let is_last = match &mut active.feed {
            Feed::Ranges(Sequential { file, range }) => {
                let is_local = source.location().is_some_and(|location| location.is_local());
                let wanted = if is_local { self.pace.chunk_bytes } else { self.pace.remote_chunk_bytes };
                let (file, start, len) = (file.clone(), range.start, (range.end - range.start).min(wanted as u64));
                range.start += len;
                let is_last = range.is_empty();
                match is_last {
                    true => _ = queue.begun.remove(&key),
                    false => _ = queue.begun.insert(key, Some(active)),
                }
                drop(queue);
                block.bytes.resize(HEADROOM + len as usize, 0);
                self.watch.advance(len);
                if len == 0 { Ok(()) } else { file.read_at(start, &mut block.bytes[HEADROOM..]) }.map(|()| is_last)
            }
            Feed::Stream(stream) => {
                drop(queue);
                block.bytes.resize(HEADROOM + self.pace.chunk_bytes, 0);
                let read =
                    fill(stream, &mut block.bytes[HEADROOM..]).inspect(|read| block.bytes.truncate(HEADROOM + read));
                let is_last = read.map(|read| read < self.pace.chunk_bytes);
                self.put_back(key, matches!(is_last, Ok(false)).then_some(active));
                is_last
            }
            Feed::Section(section) => {
                drop(queue);
                (block.layout, block.base) = (relay.layout.clone(), relay.base);
                block.bytes.clear();
                block.rows.clear();
                let has_more = self.watch.check().and_then(|()| section.read(block, self.pace.chunk_bytes));
                self.put_back(key, matches!(has_more, Ok(true)).then_some(active));
                return has_more.map(|_| Claim::Rows);
            }
        };
        Ok(Claim::Chunk(Chunk { relay, index, is_last: is_last.map_err(|cause| source.cannot_read(cause)) }))
    }

    fn put_back(&self, key: (usize, usize), active: Option<Active>) {
        let mut queue = lock(&self.queue);
        match active.filter(|active| key.0 < queue.limit || key.0 == queue.limit && active.outlasts_stop) {
            Some(active) => _ = queue.begun.insert(key, Some(active)),
            None => _ = queue.begun.remove(&key),
        }
        self.changed.notify_all();
    }

    /// Joins the carry to the chunk, keeps the chunk's unfinished row as the next carry, and returns the whole rows.
    fn relay(&self, chunk: Chunk, block: &mut Block) -> Result<Range<usize>> {
        let Chunk { relay, index, is_last } = chunk;
        let dialect = relay.layout.dialect;
        (block.layout, block.base) = (relay.layout.clone(), relay.base);
        let survey = Survey::new(&block.bytes[HEADROOM..], dialect);
        let mut baton = relay
            .passed
            .wait_while(lock(&relay.baton), |baton| baton.chunk != index)
            .unwrap_or_else(PoisonError::into_inner);
        baton.chunk += 1;
        relay.passed.notify_all();
        block.first_line = baton.line;
        if baton.dropped {
            return Ok(0..0);
        }
        let is_last = is_last.inspect_err(|_| baton.dropped = true)?;

        let fresh = &block.bytes[HEADROOM..];
        let (end, state) = survey.cut(fresh, baton.state, dialect);
        // A CR that ended the last chunk has ended its row, if no LF follows here.
        let end = end.or((baton.state != State::Quoted && baton.carry.ends_with(b"\r")).then_some(0));
        baton.state = state;
        let Some(end) = (if is_last { Some(fresh.len()) } else { end }) else {
            baton.carry.extend_from_slice(fresh);
            if baton.carry.len() > self.options.max_row_bytes + 1 {
                baton.dropped = true;
                let (name, line) = (&self.sources[block.source].name, self.whole_line(block.source, baton.line));
                return Err(too_long(name, line, &self.options, state == State::Quoted));
            }
            return Ok(0..0);
        };
        let carry = std::mem::replace(&mut baton.carry, fresh[end..].to_vec());
        let split_crlf = u64::from(carry.ends_with(b"\r") && fresh.starts_with(b"\n"));
        let lines = count_lines(&carry) + survey.lines - count_lines(&fresh[end..]) - split_crlf;
        baton.line += lines;
        drop(baton);

        self.count_lines(lines);
        block.quoted = survey.has_quote || dialect.quote && carry.contains(&b'"');
        block.bytes.truncate(HEADROOM + end);
        let start = HEADROOM.saturating_sub(carry.len());
        block.bytes.splice(start..HEADROOM, carry);
        if block.bytes.len() > start && !matches!(block.bytes.last(), Some(b'\n' | b'\r')) {
            block.bytes.extend_from_slice(relay.layout.line_end);
        }
        Ok(start..block.bytes.len())
    }

    fn split(&self, block: &mut Block, text: Range<usize>) {
        let layout = block.layout.clone();
        let undecoded =
            simdutf8::compat::from_utf8(&block.bytes[text.clone()]).err().map(|bad| text.start + bad.valid_up_to());
        let may_be_long = text.len() > self.options.max_row_bytes;
        let unclosed = scan::scan(block, text.clone(), layout.dialect, Level::new());

        // The earliest fault stands, and the rows from there on are dropped.
        let name = &self.sources[block.source].name;
        let line = |lines: u32| self.whole_line(block.source, block.first_line + u64::from(lines));
        let is_long = |row: &&super::Row| block.text(**row).len() > self.options.max_row_bytes;
        let rows = block.rows.iter().chain(block.bad.iter().map(|bad| &bad.row));
        let faults = [
            undecoded.map(|at| {
                let lines = count_lines(&block.bytes[text.start..at]) as u32;
                let row = block.rows.iter().find(|row| row.span().contains(&at));
                (row.map_or(lines, |row| row.line), undecodable(name, line(lines), layout.encoding))
            }),
            unclosed.map(|lines| (lines, unclosed_quote(name, line(lines), layout.dialect.multiline))),
            may_be_long
                .then(|| rows.filter(is_long).min_by_key(|row| row.line))
                .flatten()
                .map(|row| (row.line, too_long(name, line(row.line), &self.options, false))),
        ];
        if let Some((lines, fault)) = faults.into_iter().flatten().min_by_key(|(lines, _)| *lines) {
            block.rows.retain(|row| row.line < lines);
            block.bad.retain(|bad| bad.row.line < lines);
            block.fault = Some(fault);
        }
        if layout.has_keys() && !self.options.plain_lines {
            crate::json::split_objects(block, &self.options.columns);
        } else if !self.options.plain_lines {
            sift::sift(block, &self.options);
        }
    }
}

fn unclosed_quote(name: &str, line: u64, multiline: bool) -> Error {
    let (problem, remedy) = match multiline {
        true => ("a quote opens here and is never closed", ""),
        false => ("a quoted field runs past the end of its line", "; if fields do hold line breaks, pass --multiline"),
    };
    Error::failed(format_args!(
        "{name}, line {line}: {problem}; if quotes are plain text here, pass --no-quote{remedy}"
    ))
}
