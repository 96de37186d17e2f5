//! The ways from a batch of pairs to the engine: to be sorted, or to be written at once. `combine` has the third.

use std::sync::Arc;

use partwise_base::Error;
use partwise_engine::key::Keys;
use partwise_engine::{Collector, Pair};
use partwise_format::input::Block;

use crate::emit::PairBatch;
use crate::{Key, Output, Result, Value, value};

pub(crate) trait PairSink<V> {
    /// Takes a batch that is not empty. It may move the values out.
    fn take(&mut self, batch: &mut PairBatch<V>, place: &mut BatchPlace, out: &mut Collector) -> Result;

    fn finish(&mut self, _out: &mut Collector) -> Result {
        Ok(())
    }
}

/// Where a batch came from, and how far a sink has got with it.
pub(crate) struct BatchPlace<'a> {
    /// `None` for what a mapper emits as it cleans up.
    pub block: Option<&'a Block>,
    /// The pair that the job's code is working on, for an error to name its row.
    pub pair: Option<usize>,
}

impl BatchPlace<'_> {
    #[inline]
    fn position(&self, row: u32) -> u64 {
        self.block.map_or(u64::MAX, |block| block.position(block.rows[row as usize]))
    }
}

/// Appends a value's secondary key.
pub(crate) type PutOrder<V> = dyn Fn(&V, &mut Vec<u8>) + Send + Sync;

type MeasureKey = dyn FnMut(&mut [u8]) -> usize;

/// Extends each key with the secondary key and the row's position, so that a group's values reach the reducer in order.
pub(crate) struct Sorting<V> {
    order: Option<Arc<PutOrder<V>>>,
    /// If a group shares only the start of its keys, this measures that start.
    group_len: Option<Box<MeasureKey>>,
    key: Vec<u8>,
    value: Vec<u8>,
    is_checked: bool,
}

impl<V> Sorting<V> {
    pub fn new(order: Option<Arc<PutOrder<V>>>) -> Self {
        Self { order, group_len: None, key: Vec::new(), value: Vec::new(), is_checked: false }
    }

    /// For keys that start with a `G`, which is all that a group shares.
    pub fn grouped_by<G: Key>() -> Self {
        let mut first = G::default();
        Self { group_len: Some(Box::new(move |key| first.take(key))), ..Self::new(None) }
    }
}

impl<V: Value> PairSink<V> for Sorting<V> {
    fn take(&mut self, batch: &mut PairBatch<V>, place: &mut BatchPlace, out: &mut Collector) -> Result {
        if !std::mem::replace(&mut self.is_checked, true) {
            batch.values.first().map_or(Ok(()), value::check)?;
        }
        for (index, (group, value)) in batch.keys.iter().zip(&batch.values).enumerate() {
            place.pair = Some(index);
            group.clone_into(&mut self.key);
            let mut group_len = group.len();
            if let Some(measure) = &mut self.group_len {
                let prefix_len = out.shuffle.parts.prefix(group).len();
                group_len = prefix_len + measure(&mut self.key[prefix_len..]);
            }
            if let Some(order) = &self.order {
                order(value, &mut self.key);
            }
            out.put_position(&mut self.key, place.position(batch.rows[index]));
            self.value.clear();
            value::encode(value, &mut self.value)?;
            place.pair = None;
            out.push(Pair { key: &self.key, group_len, value: &self.value })?;
        }
        Ok(())
    }
}

/// Has each pair written as lines, which go to the pair's part in input order.
pub(crate) struct LineWriting<K, F> {
    write: Arc<F>,
    key: K,
    key_bytes: Vec<u8>,
    output: Output<'static>,
    prefixes: Keys,
    /// Each line's position, and where it starts and ends in the output's text.
    lines: Vec<(u64, usize, usize)>,
}

impl<K: Key, F> LineWriting<K, F> {
    pub fn new(write: Arc<F>) -> Self {
        let (key, key_bytes, prefixes, lines) = Default::default();
        Self { write, key, key_bytes, output: Output::new(None), prefixes, lines }
    }
}

impl<K: Key, V, F: Fn(K::Ref<'_>, V, &mut Output) -> Result> PairSink<V> for LineWriting<K, F> {
    fn take(&mut self, batch: &mut PairBatch<V>, place: &mut BatchPlace, out: &mut Collector) -> Result {
        if place.block.is_none() {
            return Err(Error::usage("a map-only job keeps its input's order, so only rows can emit pairs").into());
        }
        self.output.text.clear();
        self.prefixes.clear();
        self.lines.clear();
        for (index, (key, value)) in batch.keys.iter().zip(batch.values.drain(..)).enumerate() {
            place.pair = Some(index);
            let (prefix, mut start) = (out.shuffle.parts.prefix(key), self.output.text.len());
            key[prefix.len()..].clone_into(&mut self.key_bytes);
            self.key.take(&mut self.key_bytes);
            (self.write)(self.key.lend(), value, &mut self.output)?;
            self.output.end_call()?;
            for line in self.output.text[start..].split_inclusive('\n') {
                self.prefixes.bytes.extend_from_slice(prefix);
                self.prefixes.end();
                self.lines.push((place.position(batch.rows[index]), start, start + line.len()));
                start += line.len();
            }
        }
        place.pair = None;
        Ok(out.copy_rows(&self.prefixes, |index| {
            let (position, start, end) = self.lines[index];
            (position, &self.output.text.as_bytes()[start..end])
        })?)
    }

    fn finish(&mut self, out: &mut Collector) -> Result {
        out.counters.add(&self.output.counters);
        Ok(())
    }
}
