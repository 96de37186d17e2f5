//! Gathers a mapper's pairs into a batch. A row's pairs stay here until the row has ended, so a bad row leaves none.

use partwise_base::counters::Counters;
use partwise_engine::key::Keys;

use crate::error::Boxed;
use crate::route::Router;
use crate::{Key, Result};

/// Takes a mapper's pairs.
pub struct Emit<K: Key, V> {
    pub(crate) batch: PairBatch<V>,
    pub(crate) counters: Counters,
    /// The index in its block of the row being mapped.
    pub(crate) row: u32,
    /// Why a pair of this row was refused. The row is bad even if the mapper drops the error.
    pub(crate) refusal: Option<String>,
    route: Router<K, V>,
    name: String,
}

/// Pairs on their way to a sink, as three lists of one length.
pub(crate) struct PairBatch<V> {
    /// Each is a part's prefix, then the user's key.
    pub keys: Keys,
    pub values: Vec<V>,
    pub rows: Vec<u32>,
}

impl<K: Key, V: 'static> Emit<K, V> {
    pub(crate) fn new(route: Router<K, V>) -> Self {
        let (keys, values, rows, counters, name) = Default::default();
        Self { batch: PairBatch { keys, values, rows }, counters, row: 0, refusal: None, route, name }
    }

    /// Adds a pair. It fails if the partitioner chooses a part that the job does not have.
    ///
    /// The key is borrowed: pass a `&str` for a `String`, and `(&str, 7)` for a `(String, i32)`.
    #[inline(always)]
    pub fn emit(&mut self, key: K::Ref<'_>, value: V) -> Result {
        let PairBatch { keys, values, rows } = &mut self.batch;
        if let Err(reason) = self.route.put(key, &value, &mut keys.bytes, &mut self.name) {
            return Err(self.refuse(reason));
        }
        K::put(key, &mut keys.bytes);
        keys.end();
        values.push(value);
        rows.push(self.row);
        Ok(())
    }

    /// Adds to one of the job's own counters. The count stands even if the row turns out bad.
    pub fn count(&mut self, group: &str, name: &str, amount: i64) {
        self.counters.count(group, name, amount);
    }

    #[cold]
    fn refuse(&mut self, reason: String) -> Boxed {
        self.refusal.get_or_insert_with(|| reason.clone());
        reason.into()
    }
}

impl<V> PairBatch<V> {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn truncate(&mut self, len: usize) {
        self.keys.truncate(len);
        self.values.truncate(len);
        self.rows.truncate(len);
    }
}
