//! A joined table: reads its rows as keys and bytes, and loads them into memory if there is room.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use partwise_base::Result;
use partwise_engine::key::Keys;
use partwise_engine::{Feed, Side, refuse_bad_rows};
use partwise_format::input::{Block, Reader};

use crate::index::{Index, IndexBuilder};
use crate::rows::level::Level;
use crate::rows::{Batch, Evaluator, RowPipeline, can_match, make_keys};
use crate::value::{Kind, encode};

pub struct JoinedTable {
    pub rows: Arc<RowPipeline>,
    pub feed: Feed,
    pub key_kinds: Vec<Kind>,
    kinds: Vec<Kind>,
    room: Arc<Room>,
    /// `None` once it is known not to fit.
    index: OnceLock<Option<Arc<Index>>>,
}

/// The bytes that a job's tables hold. Together they may have a quarter of its memory.
#[derive(Default)]
pub struct Room(AtomicUsize);

/// A batch of a table's rows.
#[derive(Default)]
pub struct TableRows {
    /// Empty for a row that can match nothing.
    pub keys: Keys,
    pub rows: Keys,
    pub positions: Vec<u64>,
    whole_keys: Keys,
}

/// Keeps an index within its 32-bit offsets.
const MOST_BYTES: usize = 3 << 30;

impl JoinedTable {
    pub fn new(rows: Arc<RowPipeline>, feed: Feed, level: &Level, room: Arc<Room>) -> Self {
        Self { rows, feed, key_kinds: level.takes.clone(), kinds: level.gives.clone(), room, index: OnceLock::new() }
    }

    pub fn text_keys(&self) -> usize {
        self.key_kinds.iter().filter(|&&kind| kind == Kind::Text).count()
    }

    /// Finds out by loading it. `feed` is its place among the stage's side feeds.
    pub fn fits(&self, side: &Side, feed: usize) -> Result<bool> {
        let room = (side.settings().memory / 4).saturating_sub(self.room.0.load(Relaxed));
        Ok(self.load_within(room.min(MOST_BYTES), side, feed)?.is_some())
    }

    /// For a table that is known to fit, though perhaps only to another process.
    pub fn load(&self, side: &Side, feed: usize) -> Result<Arc<Index>> {
        Ok(self.load_within(usize::MAX, side, feed)?.expect("a table that did not fit is shuffled"))
    }

    fn load_within(&self, room: usize, side: &Side, feed: usize) -> Result<Option<Arc<Index>>> {
        if let Some(known) = self.index.get() {
            return Ok(known.clone());
        }
        let mut index = IndexBuilder::default();
        self.read_while(&side.reader(feed)?, |batch| {
            index.add(&batch.keys, &batch.rows)?;
            Ok(index.memory() <= room)
        })?;
        let memory = index.memory();
        let index = (memory <= room).then(|| {
            self.room.0.fetch_add(memory, Relaxed);
            Arc::new(index.finish(self.text_keys()))
        });
        Ok(self.index.get_or_init(|| index).clone())
    }

    /// Reads it on this thread, to its end or to the end of the block in which `take` returns false.
    pub fn read_while(&self, reader: &Reader, mut take: impl FnMut(&TableRows) -> Result<bool>) -> Result {
        let (mut evaluator, mut block, mut rows) =
            (self.rows.evaluator(reader), Block::default(), TableRows::default());
        let mut goes_on = true;
        while goes_on && reader.next(&mut block) {
            reader.watch().check()?;
            self.read_block(&mut evaluator, &mut block, &mut rows, |rows| {
                goes_on &= take(rows)?;
                Ok(())
            })?;
            refuse_bad_rows(&block, reader)?;
            if let Some(fault) = block.fault.take() {
                return Err(self.rows.explain(fault));
            }
        }
        if goes_on {
            reader.counters().warnings.tell(reader.watch());
        }
        Ok(())
    }

    pub fn read_block(
        &self,
        evaluator: &mut Evaluator,
        block: &mut Block,
        out: &mut TableRows,
        mut take: impl FnMut(&TableRows) -> Result,
    ) -> Result {
        evaluator.run(block, &mut |Batch { rows, frame, heap, block }| {
            let columns: Vec<_> = (0..self.key_kinds.len() + self.kinds.len()).map(|at| frame.result(at)).collect();
            let (keys, values) = columns.split_at(self.key_kinds.len());
            make_keys(&self.key_kinds, keys, heap, &mut out.whole_keys);
            out.keys.clear();
            out.rows.clear();
            for (at, key) in out.whole_keys.iter().enumerate() {
                if can_match(&self.key_kinds, keys, at) {
                    partwise_engine::key::append(&mut out.keys.bytes, key);
                }
                out.keys.end();
                out.rows.bytes.push(0);
                for (&kind, column) in self.kinds.iter().zip(values) {
                    encode::put(kind, column[at], heap, &mut out.rows.bytes);
                }
                out.rows.end();
            }
            out.positions.clear();
            out.positions.extend((0..rows.len()).map(|at| block.position(rows[at])));
            take(out)
        })
    }
}
