//! The rows of a shuffled table's hot keys, which are too many to travel with each row that matches them.
//!
//! They are rare, so nothing is done until one is asked for. Then the process sorts the table once more, and keeps the
//! hot keys' rows in a temporary file.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use partwise_base::{Error, Result};
use partwise_engine::{Collector, Pair, Parts, Settings, Shuffle, Side};
use partwise_store::ReadAt;

use super::table::JoinedTable;
use crate::rows::level::HotKeys;

/// A key is hot if more rows follow after so many bytes of them.
pub const HOT_BYTES: usize = 32 << 10;

pub struct HotRows {
    table: Arc<JoinedTable>,
    side: Side,
    feed: usize,
    stored: OnceLock<Result<StoredKey>>,
}

struct StoredKey {
    file: File,
    len: u64,
    /// Each key's pieces of the file, which hold whole rows.
    pieces: foldhash::HashMap<Vec<u8>, Vec<Range<u64>>>,
}

impl HotRows {
    /// `feed` is the table's place among the side feeds.
    pub fn new(table: Arc<JoinedTable>, side: Side, feed: usize) -> Self {
        Self { table, side, feed, stored: OnceLock::new() }
    }

    fn store(&self) -> Result<StoredKey> {
        // The table takes none of its share of memory, so sorting it can.
        let settings = Settings { memory: self.side.settings().memory / 4, threads: 1, ..self.side.settings().clone() };
        let shuffle = Shuffle::new(Parts::ONE, None, &settings);
        let mut out = Collector::new(&shuffle, shuffle.budget.work);
        self.table.read_while(&self.side.reader(self.feed)?, |batch| {
            for (key, value) in batch.keys.iter().zip(batch.rows.iter()) {
                out.push(Pair { key, group_len: key.len(), value })?;
            }
            Ok(true)
        })?;
        out.seal()?;
        drop(out);

        let file = tempfile::tempfile_in(&settings.temp_dir).map_err(|cause| self.cannot("write", cause))?;
        let (mut stored, mut key, mut rows) =
            (StoredKey { file, len: 0, pieces: Default::default() }, Vec::new(), Vec::new());
        shuffle.drain(|pair| {
            if pair.key != key || rows.len() > HOT_BYTES {
                stored.add(&key, &mut rows).map_err(|cause| self.cannot("write", cause))?;
                pair.key.clone_into(&mut key);
            }
            rows.extend_from_slice(pair.value);
            Ok(())
        })?;
        stored.add(&key, &mut rows).map_err(|cause| self.cannot("write", cause))?;
        Ok(stored)
    }

    fn cannot(&self, action: &str, cause: std::io::Error) -> Error {
        Error::io(action, format_args!("a temporary file in {}", self.side.settings().temp_dir.display()), cause)
    }
}

impl StoredKey {
    /// Keeps `rows` if their key is hot, and empties them.
    fn add(&mut self, key: &[u8], rows: &mut Vec<u8>) -> std::io::Result<()> {
        if rows.len() > HOT_BYTES || self.pieces.contains_key(key) {
            self.file.write_all(rows)?;
            self.pieces.entry(key.into()).or_default().push(self.len..self.len + rows.len() as u64);
            self.len += rows.len() as u64;
        }
        rows.clear();
        Ok(())
    }
}

impl HotKeys for HotRows {
    fn read(&self, key: &[u8], take: &mut dyn FnMut(&[u8]) -> Result) -> Result {
        let stored = self.stored.get_or_init(|| self.store()).as_ref().map_err(Error::clone)?;
        let pieces = stored.pieces.get(key).ok_or_else(|| Error::failed("a joined table changed while the job ran"))?;
        let mut rows = Vec::new();
        for piece in pieces {
            rows.resize((piece.end - piece.start) as usize, 0);
            stored.file.read_at(piece.start, &mut rows).map_err(|cause| self.cannot("read", cause))?;
            take(&rows)?;
        }
        Ok(())
    }
}
