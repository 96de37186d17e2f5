//! Which part a pair goes to. The part is written as the start of the pair's key, so a group is (part, key).

use std::fmt::{self, Write};
use std::sync::Arc;

use partwise_engine::{Parts, ShortPrefixes};

use crate::Key;

/// Chooses each pair's part, as Hadoop's `Partitioner` does.
///
/// It sees the value too, so one key may go to several parts: **a group is (part, key)**.
#[diagnostic::on_unimplemented(note = "for a closure, call `partition` rather than `partitioner`")]
pub trait Partitioner<K: Key, V>: Send + Sync + 'static {
    /// A number below `parts`. Any other makes the row bad, even when there is only one part.
    fn partition(&self, key: K::Ref<'_>, value: &V, parts: usize) -> usize;
}

/// One of the files of an output.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Part {
    /// A numbered part, from 0.
    Number(usize),
    /// A named part, with its name as the job wrote it. The file's name may differ, to be safe on any disk.
    Name(String),
}

impl Part {
    pub(crate) fn new(part: &partwise_store::output::Part) -> Self {
        match part {
            partwise_store::output::Part::Number(number) => Self::Number(*number as usize),
            named => Self::Name(named.to_string()),
        }
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Name(name) => name.fmt(f),
        }
    }
}

pub(crate) enum Router<K: Key, V> {
    /// There is one part, or the keys are cut into ranges later.
    Nowhere,
    Numbered(u32, Arc<dyn Partitioner<K, V>>),
    Named(Arc<Namer<K, V>>),
}

pub(crate) type Namer<K, V> = dyn Fn(<K as Key>::Ref<'_>, &V, &mut fmt::Formatter) -> fmt::Result + Send + Sync;

impl<K: Key, V: 'static> Router<K, V> {
    /// Writes the pair's part to `bytes`, or says why it has none. `name` is scratch space.
    #[inline(always)]
    pub fn put(&self, key: K::Ref<'_>, value: &V, bytes: &mut Vec<u8>, name: &mut String) -> Result<(), String> {
        match self {
            Self::Nowhere => {}
            Self::Numbered(count, partitioner) => match partitioner.partition(key, value, *count as usize) {
                part if part < *count as usize => Parts::Numbered(*count).put_number(bytes, part as u32),
                part => return Err(out_of_range(part, *count)),
            },
            Self::Named(namer) => return put_name(&fmt::from_fn(|f| namer(key, value, f)), bytes, name),
        }
        Ok(())
    }
}

fn put_name(part: &dyn fmt::Display, bytes: &mut Vec<u8>, name: &mut String) -> Result<(), String> {
    name.clear();
    write!(name, "{part}").or(Err("the partitioner could not write the part's name"))?;
    Parts::put_name(bytes, &[], name);
    Ok(())
}

#[cold]
fn out_of_range(part: usize, count: u32) -> String {
    format!("the partitioner chose part {}, but the job's parts are 0 to {}", part.cast_signed(), count - 1)
}

impl<K: Key, V> Clone for Router<K, V> {
    fn clone(&self) -> Self {
        match self {
            Self::Nowhere => Self::Nowhere,
            Self::Numbered(count, partitioner) => Self::Numbered(*count, partitioner.clone()),
            Self::Named(namer) => Self::Named(namer.clone()),
        }
    }
}

pub(crate) struct ByHash;

impl<K: Key, V> Partitioner<K, V> for ByHash {
    fn partition(&self, key: K::Ref<'_>, _: &V, parts: usize) -> usize {
        partwise_engine::hash::part(K::hash_code(key), parts as u32) as usize
    }
}

/// The hash of a key's first field alone.
pub(crate) struct ByHashOfFirst;

impl<G: Key, S: Key, V> Partitioner<(G, S), V> for ByHashOfFirst {
    fn partition(&self, (first, _): <(G, S) as Key>::Ref<'_>, value: &V, parts: usize) -> usize {
        Partitioner::<G, V>::partition(&ByHash, first, value, parts)
    }
}

/// The place, from 1, of the longest prefix that the key has; else 0.
pub(crate) struct ByPrefix(pub Vec<String>);

impl<V> Partitioner<String, V> for ByPrefix {
    fn partition(&self, key: &str, _: &V, _: usize) -> usize {
        let matches = (1..).zip(&self.0).filter(|(_, prefix)| key.starts_with(*prefix));
        matches.min_by_key(|(_, prefix)| std::cmp::Reverse(prefix.len())).map_or(0, |(part, _)| part)
    }
}

/// The same without branches, for short prefixes (`phone` benchmark).
pub(crate) struct ByShortPrefix(pub ShortPrefixes);

impl<V> Partitioner<String, V> for ByShortPrefix {
    fn partition(&self, key: &str, _: &V, _: usize) -> usize {
        self.0.longest(key.as_bytes()) as usize
    }
}
