//! A mapper's rows as the engine's pairs, and back.
//!
//! A pair's key is the part, the key in its order, and the place of its split in the input. The engine keeps equal keys
//! from one thread in order, so values reach a reducer in input order. Where the order loses some of the key, the key
//! itself leads the value.

use partwise_engine::key::{put_text, take_text, text_len};
use partwise_engine::{Collector, Pair, Parts};
use partwise_io::Result;

use crate::aggregate::Aggregate;
use crate::job::{Job, Reducer};
use crate::order::Order;

pub struct Packer<'a> {
    job: &'a Job,
    /// In as few bytes as the number of splits needs.
    place: Vec<u8>,
    key: Vec<u8>,
    value: Vec<u8>,
}

impl<'a> Packer<'a> {
    pub fn new(job: &'a Job, place: u32, splits: usize) -> Self {
        let unused = (splits as u32).saturating_sub(1).leading_zeros() as usize / 8;
        Self { job, place: place.to_be_bytes()[unused..].into(), key: Vec::new(), value: Vec::new() }
    }

    #[inline(always)]
    pub fn push(&mut self, out: &mut Collector, part: u32, key: &[u8], value: &[u8]) -> Result {
        let mut value = value;
        self.key.clear();
        Parts::Numbered(self.job.reduces).put_number(&mut self.key, part);
        self.job.order.put(&mut self.key, key);
        let group_len = self.key.len();
        if let Reducer::Aggregate = self.job.reducer {
            put_text(&mut self.key, Aggregate::of(key)?.0.item(value));
        }
        self.place.iter().for_each(|&byte| self.key.push(byte));
        if !matches!(self.job.order, Order::Bytes) {
            self.value.clear();
            put_text(&mut self.value, key);
            self.value.extend_from_slice(value);
            value = &self.value;
        }
        out.push(Pair { key: &self.key, group_len, value })
    }
}

/// Unpacks pairs that come in order. As in Hadoop, every value of a group is given the group's first key.
pub struct Unpacker<'a> {
    job: &'a Job,
    group: Vec<u8>,
    packed_key: Vec<u8>,
    key: Vec<u8>,
    pub rows: i64,
    pub groups: i64,
    /// The first key that gave way to another, and that other.
    pub replaced: Option<[Vec<u8>; 2]>,
}

pub struct Row<'a> {
    pub key: &'a [u8],
    pub value: &'a [u8],
    pub starts_group: bool,
}

impl<'a> Unpacker<'a> {
    pub fn new(job: &'a Job) -> Self {
        let (group, packed_key, key) = Default::default();
        Self { job, group, packed_key, key, rows: 0, groups: 0, replaced: None }
    }

    #[inline(always)]
    pub fn row<'p>(&'p mut self, pair: Pair<'p>) -> Row<'p> {
        let starts_group = pair.group() != self.group;
        self.rows += 1;
        if starts_group {
            self.groups += 1;
            pair.group().clone_into(&mut self.group);
        }
        if let Order::Bytes = self.job.order {
            if starts_group {
                let prefix = Parts::Numbered(self.job.reduces).prefix(pair.key);
                unpack(&pair.group()[prefix.len()..], &mut self.key);
            }
            return Row { key: &self.key, value: pair.value, starts_group };
        }
        let (packed_key, value) = pair.value.split_at(text_len(pair.value));
        if starts_group {
            packed_key.clone_into(&mut self.packed_key);
            unpack(packed_key, &mut self.key);
        } else if self.replaced.is_none() && packed_key != self.packed_key {
            unpack(packed_key, &mut self.replaced.insert([Vec::new(), self.key.clone()])[0]);
        }
        Row { key: &self.key, value, starts_group }
    }
}

#[inline(always)]
fn unpack(mut packed: &[u8], key: &mut Vec<u8>) {
    key.clear();
    take_text(&mut packed, key);
}
