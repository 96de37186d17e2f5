//! A mapper's rows as the engine's pairs, and back.
//!
//! A pair's key is the part, the key in its order, and the place of its split in the input. The engine keeps equal keys
//! from one thread in order, so values reach a reducer in input order. Where the order loses some of the key, the key
//! itself leads the value.

use partwise_base::Result;
use partwise_engine::key::{put_text, take_text, text_len};
use partwise_engine::{Collector, Pair, Parts};

use crate::aggregate::ValueAggregator;
use crate::job::{ReducerChoice, StreamJob};
use crate::order::KeyOrder;

pub struct PairPacker<'a> {
    job: &'a StreamJob,
    /// In as few bytes as the number of splits needs.
    place: Vec<u8>,
    key: Vec<u8>,
    value: Vec<u8>,
}

impl<'a> PairPacker<'a> {
    pub fn new(job: &'a StreamJob, place: u32, splits: usize) -> Self {
        let unused = (splits as u32).saturating_sub(1).leading_zeros() as usize / 8;
        Self { job, place: place.to_be_bytes()[unused..].into(), key: Vec::new(), value: Vec::new() }
    }

    #[inline(always)]
    pub fn push(&mut self, out: &mut Collector, part: u32, key: &[u8], value: &[u8]) -> Result {
        let (mut value, keeps_key) = (value, !matches!(self.job.order, KeyOrder::Bytes));
        self.key.clear();
        Parts::Numbered(self.job.reduces).put_number(&mut self.key, part);
        self.job.order.put(&mut self.key, key);
        let mut group_len = self.key.len();
        if let ReducerChoice::Aggregate = self.job.reducer {
            if keeps_key {
                // Keys that the order finds equal are still added up apart.
                put_text(&mut self.key, key);
                group_len = self.key.len();
            }
            put_text(&mut self.key, ValueAggregator::of(key)?.0.item(value));
        }
        self.place.iter().for_each(|&byte| self.key.push(byte));
        if keeps_key {
            self.value.clear();
            put_text(&mut self.value, key);
            self.value.extend_from_slice(value);
            value = &self.value;
        }
        out.push(Pair { key: &self.key, group_len, value })
    }
}

/// Unpacks pairs that come in order. As in Hadoop Streaming, a group is a stretch of identical keys, whatever the order.
pub struct PairUnpacker<'a> {
    job: &'a StreamJob,
    packed_key: Vec<u8>,
    /// Used only for a key that is more than `packed_key` without its end mark.
    key: Option<Vec<u8>>,
    pub rows: i64,
    pub groups: i64,
}

pub struct UnpackedPair<'a> {
    pub key: &'a [u8],
    pub value: &'a [u8],
    pub starts_group: bool,
}

impl<'a> PairUnpacker<'a> {
    pub fn new(job: &'a StreamJob) -> Self {
        Self { job, packed_key: Vec::new(), key: None, rows: 0, groups: 0 }
    }

    #[inline(always)]
    pub fn row<'p>(&'p mut self, pair: Pair<'p>) -> UnpackedPair<'p> {
        let (packed_key, value) = match self.job.order {
            KeyOrder::Bytes => (&pair.group()[Parts::Numbered(self.job.reduces).prefix(pair.key).len()..], pair.value),
            _ => pair.value.split_at(text_len(pair.value)),
        };
        let (plain, starts_group) = (&packed_key[..packed_key.len() - 1], packed_key != self.packed_key);
        self.rows += 1;
        if starts_group {
            self.groups += 1;
            packed_key.clone_into(&mut self.packed_key);
            let mut spare = self.key.take().unwrap_or_default();
            if has_escapes(plain) {
                spare.clear();
                take_text(&mut { packed_key }, &mut spare);
                self.key = Some(spare);
            }
        }
        UnpackedPair { key: self.key.as_deref().unwrap_or(plain), value, starts_group }
    }
}

/// Only the bytes 0 and 1 are escaped, each behind a 1.
#[inline(always)]
fn has_escapes(packed: &[u8]) -> bool {
    memchr::memchr(1, packed).is_some()
}
