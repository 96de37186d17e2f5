//! Hands out blocks to any number of threads.
//!
//! A thread claims the next chunk of a source, reads it, waits for its turn in the source's relay, and then splits it
//! alone. A format with sections needs no relay: each section fills blocks by itself.

use std::collections::BTreeMap;
use std::io::BufRead;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};

use partwise_base::counters::Counters;
use partwise_base::{Error, Result, Watch, lock};
use partwise_store::Sequential;

use super::bytes::fill;
use super::open::{Access, Opened};
use super::relay::{Dropped, Relay, make_room};
use super::{BadRow, Block, Layout, ReadOptions, Source};
use crate::delimited::{self, count_lines};

pub struct Reader {
    sources: Vec<Source>,
    /// For each source, whether its folders show that it need not be opened.
    is_refuted: Vec<bool>,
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
    /// What no block holds: the lines above and below the rows, and warnings.
    counters: Arc<Mutex<Counters>>,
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

impl Pace {
    /// For one thread that reads a whole input.
    pub fn in_order(memory: usize) -> Self {
        Self { chunk_bytes: 256 << 10, remote_chunk_bytes: 4 << 20, in_order: true, memory }
    }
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
    feed: Access,
    chunks: u64,
    relay: Arc<Relay>,
    /// Once begun it is read to its end, since a fault in a later section must not hide one in this.
    outlasts_stop: bool,
}

enum Claim {
    Nothing,
    Chunk(Chunk),
    /// A section has filled the block.
    Rows,
}

/// A chunk at the end of a block's bytes.
struct Chunk {
    start: usize,
    relay: Arc<Relay>,
    index: u64,
    /// Whether it is its source's last.
    is_last: Result<bool>,
}

impl Reader {
    /// Opens the first source at once, so that a mistake in the job shows before any work is done.
    pub fn new(files: Vec<Source>, mut options: ReadOptions, pace: Pace, watch: Arc<Watch>) -> Result<Self> {
        options.check()?;
        options.fit_rows_to(pace.memory);
        let mut sources = Vec::new();
        for file in files {
            sources.extend(file.into_sheets(&options, &watch)?);
        }
        let is_refuted = super::folders::refuted(&sources, &options, &watch)?;
        let needed = sources.iter().zip(&is_refuted).filter(|(_, is_refuted)| !**is_refuted);
        watch.begin("reading", needed.map(|(source, _)| source.size()).sum());
        let side_by_side = if pace.in_order { 1 } else { usize::MAX };
        let queue =
            Mutex::new(Queue { unopened: 0..sources.len(), side_by_side, limit: usize::MAX, ..Queue::default() });
        let (first, changed, before, lines, counters) = Default::default();
        let reader = Self { sources, is_refuted, options, pace, watch, first, queue, changed, before, lines, counters };
        while reader.first.get().is_none() {
            let Some(source) = lock(&reader.queue).unopened.next() else { break };
            reader.open(source)?;
        }
        Ok(reader)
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

    /// Once the input is used up: the rows that were skipped outside any block, and the warnings.
    pub fn counters(&self) -> Counters {
        lock(&self.counters).clone()
    }

    /// A bad row's error, with the remedy for its likeliest cause first.
    pub fn advise(&self, block: &Block, bad: &BadRow) -> Error {
        let starts_file = self.sources[block.source].split.as_ref().is_none_or(|split| split.start == 0);
        delimited::advise(block, bad.row, bad.error.clone(), &self.options, starts_file)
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
        (block.skipped, block.filtered, block.fault, block.first_line, block.row_texts) = (0, 0, None, 0, None);
        (block.quote, block.trims, block.last_text, block.step) = (b'"', self.options.trim, None, None);
        let filled = match self.claim(block) {
            Ok(Claim::Nothing) => return false,
            Ok(Claim::Rows) => Ok(()),
            Ok(Claim::Chunk(chunk)) => self.split(chunk, block),
            Err(error) => Err(error),
        };
        if let Err(error) = filled {
            block.rows.clear();
            block.fault = Some(error);
        }
        true
    }

    fn open(&self, source: usize) -> Result {
        if self.is_refuted[source] {
            self.put_back((source, 0), None);
            return Ok(());
        }
        let name = &self.sources[source].name;
        let Opened { layout, feeds, mut first_line, before } =
            self.sources[source].open_in_folders(&self.options, &self.watch, &self.counters)?;
        if !layout.is_empty() {
            let (first, model) = self.first.get_or_init(|| (source, layout.clone()));
            if let Some(what) = model.difference(&layout).filter(|_| self.options.copied) {
                let first = &self.sources[*first].name;
                return Err(Error::failed(format_args!(
                    "{first} and {name} have different {what}, so their rows cannot share a file"
                )));
            }
        }
        if layout.preamble.titles > 0 && before.is_none() {
            self.watch
                .note(format!("{name}: passed over {} line(s) of titles above the header", layout.preamble.titles));
        }
        // A split does not know its first line, but has fewer lines before it than bytes.
        let base = self.sources[source].first_position() + before.as_ref().map_or(0, |before| before.range.end);
        lock(&self.before).extend(before.map(|before| (source, before)));
        if self.options.needs_lines {
            first_line = self.whole_line(source, first_line);
            lock(&self.before).remove(&source);
        }
        self.count_lines(first_line - 1);
        let (relay, count) = (Arc::new(Relay::new(base, layout, first_line)), feeds.len());

        let mut queue = lock(&self.queue);
        queue.begun.remove(&(source, 0));
        let feeds = if source < queue.limit { feeds } else { Vec::new() };
        for (index, feed) in feeds.into_iter().enumerate() {
            if let Access::Section(section) = &feed {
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
        let start;
        let is_last = match &mut active.feed {
            Access::Ranges(Sequential { file, range }) => {
                let is_local = source.location().is_some_and(|location| location.is_local());
                let wanted = if is_local { self.pace.chunk_bytes } else { self.pace.remote_chunk_bytes };
                let (file, offset, len) = (file.clone(), range.start, (range.end - range.start).min(wanted as u64));
                range.start += len;
                let is_last = range.is_empty();
                match is_last {
                    true => _ = queue.begun.remove(&key),
                    false => _ = queue.begun.insert(key, Some(active)),
                }
                drop(queue);
                start = make_room(&mut block.bytes, offset, len as usize);
                self.watch.advance(len);
                if len == 0 { Ok(()) } else { file.read_at(offset, &mut block.bytes[start..]) }.map(|()| is_last)
            }
            Access::Stream(stream) => {
                drop(queue);
                start = make_room(&mut block.bytes, 0, self.pace.chunk_bytes);
                let read = fill(stream, &mut block.bytes[start..]).inspect(|read| block.bytes.truncate(start + read));
                let is_last = read.map(|read| read < self.pace.chunk_bytes);
                self.put_back(key, matches!(is_last, Ok(false)).then_some(active));
                is_last
            }
            Access::Section(section) => {
                drop(queue);
                (block.layout, block.base) = (relay.layout.clone(), relay.base);
                block.bytes.clear();
                block.rows.clear();
                let has_more = self.watch.check().and_then(|()| section.read(block, self.pace));
                self.put_back(key, matches!(has_more, Ok(true)).then_some(active));
                return has_more.map(|_| Claim::Rows);
            }
        };
        Ok(Claim::Chunk(Chunk { start, relay, index, is_last: is_last.map_err(|cause| source.cannot_read(cause)) }))
    }

    fn put_back(&self, key: (usize, usize), active: Option<Active>) {
        let mut queue = lock(&self.queue);
        match active.filter(|active| key.0 < queue.limit || key.0 == queue.limit && active.outlasts_stop) {
            Some(active) => _ = queue.begun.insert(key, Some(active)),
            None => _ = queue.begun.remove(&key),
        }
        self.changed.notify_all();
    }

    /// Makes rows of a chunk of text.
    fn split(&self, Chunk { start, relay, index, is_last }: Chunk, block: &mut Block) -> Result {
        let (number, source) = (block.source, &self.sources[block.source]);
        let at_line = |error: Error, line: u64| error.at_line(&source.name, self.whole_line(number, line));
        let is_last_split = match (&source.split, &source.origin) {
            (Some(split), super::Origin::File { len, .. }) => split.end >= *len,
            _ => true,
        };
        let ends_file = is_last_split && matches!(is_last, Ok(true));
        (block.layout, block.base) = (relay.layout.clone(), relay.base);
        let text = match relay.pass(block, (index, start), is_last, &self.options) {
            Ok(text) => text,
            Err(Dropped::Unread(error)) => return Err(error),
            Err(Dropped::TooLong(error)) => return Err(at_line(error, block.first_line)),
        };
        self.count_lines(text.lines);
        block.last_text = ends_file.then(|| text.range.clone());
        let (fault, warnings) =
            delimited::make_rows(block, text.range, (text.lines, text.is_ascii), &source.name, &self.options);
        block.fault = fault.map(|fault| at_line(fault.error, block.first_line + u64::from(fault.lines)));
        for (row, warning) in warnings {
            lock(&self.counters).warnings.add(block.position(row), warning);
        }
        Ok(())
    }
}
