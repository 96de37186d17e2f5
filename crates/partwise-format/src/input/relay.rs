//! The one serial step in reading text: in chunk order, each thread takes the unfinished row that the chunk before
//! left, and leaves its own.

use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use partwise_base::{Error, Result, lock};

use super::{Block, Layout, ReadOptions};
use crate::delimited::{Carry, ChunkSummary, too_long};

/// Room before a chunk for the carry, so that joining them seldom moves the chunk.
const HEADROOM: usize = 4096;

/// Makes `bytes` end with room for a chunk that lies at `offset` in its file, and returns where that room starts.
///
/// It starts whole cache lines from the chunk's place in a page, since AMD's Zen 3 and 4 copy four times slower to an
/// address that is a few bytes past the source's, as that of a large allocation is (`join` benchmark).
pub fn make_room(bytes: &mut Vec<u8>, offset: u64, len: usize) -> usize {
    bytes.reserve((2 * HEADROOM + len).saturating_sub(bytes.len()));
    let start = HEADROOM + (offset as usize).wrapping_add(64).wrapping_sub(bytes.as_ptr().addr()) % 128;
    bytes.resize(start + len, 0);
    start
}

/// One for each source.
pub struct Relay {
    /// The position of the source's line 0.
    pub base: u64,
    pub layout: Arc<Layout>,
    baton: Mutex<Baton>,
    passed: Condvar,
}

#[derive(Default)]
struct Baton {
    chunk: u64,
    carry: Carry,
    /// The carry's.
    line: u64,
    /// An earlier chunk failed, so later ones have no known start.
    dropped: bool,
}

/// Whole rows in a block's bytes.
#[derive(Default)]
pub struct Text {
    pub range: Range<usize>,
    pub lines: u64,
    pub is_ascii: bool,
}

pub enum Dropped {
    Unread(Error),
    /// The error is about the row on the block's first line.
    TooLong(Error),
}

impl Relay {
    pub fn new(base: u64, layout: Arc<Layout>, first_line: u64) -> Self {
        Self { base, layout, baton: Mutex::new(Baton { line: first_line, ..Baton::default() }), passed: Condvar::new() }
    }

    /// The block holds the chunk with this index from `chunk_start` on, unless `is_last` is the error from reading it.
    /// This joins the carry to the chunk, and keeps the chunk's unfinished row as the next carry.
    pub fn pass(
        &self,
        block: &mut Block,
        (index, chunk_start): (u64, usize),
        is_last: Result<bool>,
        options: &ReadOptions,
    ) -> std::result::Result<Text, Dropped> {
        let (dialect, chunk) = (&self.layout.dialect, &block.bytes[chunk_start..]);
        let summary = ChunkSummary::new(chunk, dialect);
        let waited = self.passed.wait_while(lock(&self.baton), |baton| baton.chunk != index);
        let mut baton = waited.unwrap_or_else(PoisonError::into_inner);
        baton.chunk += 1;
        self.passed.notify_all();
        block.first_line = baton.line;
        if baton.dropped {
            return Ok(Text::default());
        }
        baton.dropped = is_last.is_err();
        let cut = match is_last.map_err(Dropped::Unread)? {
            true => Some((std::mem::take(&mut baton.carry).bytes, chunk.len())),
            false => baton.carry.cut(chunk, &summary, dialect),
        };
        let Some((carry, end)) = cut else {
            if baton.carry.bytes.len() > options.max_row_bytes + 1 {
                baton.dropped = true;
                return Err(Dropped::TooLong(too_long(options, baton.carry.is_in_quotes(dialect))));
            }
            return Ok(Text::default());
        };
        let lines = summary.lines_before(end, &carry, chunk);
        baton.line += lines;
        drop(baton);

        block.quoted = summary.has_quote || dialect.quote.is_some_and(|quote| carry.contains(&quote));
        block.quote = dialect.quote.unwrap_or(block.quote);
        block.bytes.truncate(chunk_start + end);
        let (start, is_ascii) = (chunk_start.saturating_sub(carry.len()), summary.is_ascii && carry.is_ascii());
        block.bytes.splice(start..chunk_start, carry);
        if block.bytes.len() > start && !matches!(block.bytes.last(), Some(b'\n' | b'\r')) {
            block.bytes.extend_from_slice(self.layout.line_end);
        }
        Ok(Text { range: start..block.bytes.len(), lines, is_ascii })
    }
}
