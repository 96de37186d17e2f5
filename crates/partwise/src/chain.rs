//! One job feeding the next: its reducer hands on typed pairs, as records, and the next stage routes them.

use std::marker::PhantomData;

use partwise_base::Error;
use partwise_base::counters::Counters;
use partwise_engine::{BATCH, Collector, Merge, Parts, Reorder, RowWriter};
use partwise_format::input::Block;

use crate::error::guard;
use crate::map::{Mapping, Outlet};
use crate::reduce::{ReduceSide, SharedRows, Unpack, each_group};
use crate::{Key, Part, Result, Value, Values, value};

/// Takes the pairs that one job hands to the next, in [`then`](crate::builder::Pairs::then).
pub struct Next<'a, K, V> {
    write: &'a dyn Fn(&[u8]) -> partwise_base::Result,
    key: Vec<u8>,
    value: Vec<u8>,
    record: Vec<u8>,
    counters: Counters,
    /// Why a pair was lost. It fails the job even if the job's code drops the error.
    failure: Option<Error>,
    types: PhantomData<fn(K, V)>,
}

impl<K: Key, V: Value> Next<'_, K, V> {
    /// Adds a pair. The key is borrowed, as in [`Emit::emit`](crate::Emit::emit).
    #[inline]
    pub fn emit(&mut self, key: K::Ref<'_>, value: V) -> Result {
        self.key.clear();
        self.value.clear();
        self.record.clear();
        K::put(key, &mut self.key);
        let written = value::encode(&value, &mut self.value).and_then(|()| {
            Reorder::put(&mut self.record, &self.key, &self.value);
            (self.write)(&self.record)
        });
        written.map_err(|error| self.failure.get_or_insert(error).clone().into())
    }

    /// Adds to one of the job's own counters.
    pub fn count(&mut self, group: &str, name: &str, amount: i64) {
        self.counters.count(group, name, amount);
    }
}

/// The closure that turns a group into the next job's pairs.
pub(crate) type HandOn<K, V, L, W> = dyn Fn(<K as Key>::Ref<'_>, Values<V>, &mut Next<L, W>) -> Result + Send + Sync;

/// The reduce side of a job that feeds another.
pub(crate) struct HandingOn<K: Key, U: Unpack, L, W> {
    pub hand_on: Box<HandOn<K, U::Value, L, W>>,
    pub parts: Parts,
}

impl<K: Key, U: Unpack, L: Key, W: Value> ReduceSide for HandingOn<K, U, L, W> {
    fn task(&self) -> Box<dyn partwise_engine::Reducer + '_> {
        Box::new(self)
    }
}

impl<K: Key, U: Unpack, L: Key, W: Value> partwise_engine::Reducer for &HandingOn<K, U, L, W> {
    fn reduce(
        &mut self,
        part: &partwise_store::output::Part,
        pairs: &mut Merge,
        rows: &mut RowWriter,
    ) -> partwise_base::Result {
        let rows = SharedRows::new(rows);
        let write = |record: &[u8]| rows.borrow_mut().push(record, 1);
        let (key, value, record, counters) = Default::default();
        let mut next = Next { write: &write, key, value, record, counters, failure: None, types: PhantomData };
        each_group::<K, U>(&Part::new(part), self.parts, pairs, &rows, |key, values| {
            (self.hand_on)(key, values, &mut next)?;
            match next.failure.take() {
                Some(error) => Err(error.into()),
                None => Ok(()),
            }
        })?;
        rows.borrow_mut().counters.add(&next.counters);
        Ok(())
    }
}

/// One thread's share of the next job's map, which only routes the pairs that it was handed.
pub(crate) struct Routing<'a, K: Key, V> {
    mapping: &'a Mapping<K, V>,
    /// Dropped after a failure, which may leave it half changed.
    outlet: Option<Outlet<K, V>>,
}

impl<'a, K: Key, V> Routing<'a, K, V> {
    pub fn new(mapping: &'a Mapping<K, V>) -> Self {
        Self { mapping, outlet: None }
    }
}

impl<K: Key, V: Value> partwise_engine::Mapper for Routing<'_, K, V> {
    fn map(&mut self, block: &mut Block, out: &mut Collector) -> partwise_base::Result {
        let mut outlet = self.outlet.take().unwrap_or_else(|| Outlet::new(self.mapping));
        let (mut key, mut key_bytes) = (K::default(), Vec::new());
        for (index, &row) in (0..).zip(&block.rows) {
            let (stored_key, value) = Reorder::take(&block.bytes[block.record(row)])?;
            stored_key.clone_into(&mut key_bytes);
            key.take(&mut key_bytes);
            outlet.emit.row = index;
            guard(|| outlet.emit.emit(key.lend(), value::decode(value)?))
                .map_err(|error| in_pair::<K>(block, index, error))?;
            if outlet.emit.batch.len() == BATCH || index as usize + 1 == block.rows.len() {
                outlet.flush(Some(block), out).map_err(|(error, row)| match row {
                    Some(row) => in_pair::<K>(block, row, error),
                    None => error,
                })?;
            }
        }
        self.outlet = Some(outlet);
        Ok(())
    }

    fn finish(&mut self, out: &mut Collector) -> partwise_base::Result {
        match self.outlet.take() {
            Some(outlet) => outlet.finish(out),
            None => Ok(()),
        }
    }
}

/// Names the key of the pair with this index in its block.
#[cold]
fn in_pair<K: Key>(block: &Block, index: u32, error: Error) -> Error {
    let Ok((key, _)) = Reorder::take(&block.bytes[block.record(block.rows[index as usize])]) else { return error };
    error.within(format_args!("key {}", partwise_base::quoted(crate::key::describe::<K>(key).as_bytes())))
}
