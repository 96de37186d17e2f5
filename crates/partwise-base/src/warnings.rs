//! Warnings about a job's data. Threads and tasks each collect their own, and merging them in any order gives the same.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde::{Deserialize, Serialize};

use crate::{Remedy, Watch, quoted};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Warning {
    /// Only one warning of each topic is shown, since a thousand files are usually saved alike.
    topic: String,
    /// What was seen, and where.
    pub sign: String,
    pub remedy: Option<Remedy>,
}

impl Warning {
    pub fn new(topic: &str, sign: String, remedy: impl Into<Option<Remedy>>) -> Self {
        Self { topic: topic.into(), sign, remedy: remedy.into() }
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.remedy {
            Some(remedy) => write!(f, "{}; {remedy}", self.sign),
            None => f.write_str(&self.sign),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Warnings {
    /// For each topic, the warning of the lowest rank.
    first: BTreeMap<String, (u64, Warning)>,
    spaced: SpacedKeys,
}

impl Warnings {
    /// A `rank` is usually a position in the input.
    pub fn add(&mut self, rank: u64, warning: Warning) {
        let is_first = |(old_rank, old): &(u64, Warning)| (rank, &warning.sign) < (*old_rank, &old.sign);
        if self.first.get(&warning.topic).is_none_or(is_first) {
            self.first.insert(warning.topic.clone(), (rank, warning));
        }
    }

    /// Whether a warning is worth wording.
    pub fn would_keep(&self, topic: &str, rank: u64) -> bool {
        self.first.get(topic).is_none_or(|(first, _)| rank <= *first)
    }

    /// Notes a value of the key with this index that has spaces in it. In `plain`, all of them are ordinary spaces.
    pub fn add_spaced_key(&mut self, index: usize, value: &[u8], plain: &[u8]) {
        let mut hasher = DefaultHasher::new();
        (index, plain).hash(&mut hasher);
        if value == plain {
            self.spaced.add_plain(hasher.finish());
        } else {
            self.spaced.add_odd(hasher.finish(), &String::from_utf8_lossy(value));
        }
    }

    /// Whether keys with only ordinary spaces are still worth adding.
    #[inline]
    pub fn takes_plain_keys(&self) -> bool {
        self.spaced.plain.len() <= MOST_KEYS
    }

    pub fn merge(&mut self, other: &Self) {
        for (rank, warning) in other.first.values() {
            self.add(*rank, warning.clone());
        }
        for &hash in &other.spaced.plain {
            self.spaced.add_plain(hash);
        }
        for (hash, value) in &other.spaced.odd {
            self.spaced.add_odd(*hash, value);
        }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Leaves none behind.
    pub fn take(&mut self) -> Vec<Warning> {
        let Self { first, spaced } = std::mem::take(self);
        first.into_values().map(|(_, warning)| warning).chain(spaced.warning()).collect()
    }

    /// Shows them to the user, once the whole job's are merged.
    pub fn tell(&mut self, watch: &Watch) {
        for warning in self.take() {
            watch.warn(warning.to_string());
        }
    }
}

/// Two keys that differ only by a no-break space look alike, but sort apart and may land in different parts. So each
/// side is remembered by the hash of its plain spelling, until all the groups are known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct SpacedKeys {
    plain: BTreeSet<u64>,
    odd: BTreeSet<(u64, String)>,
}

/// With more plain keys than this, any odd key is warned of, since its twin may be among those not remembered.
const MOST_KEYS: usize = 4096;

impl SpacedKeys {
    fn add_plain(&mut self, hash: u64) {
        if self.plain.len() <= MOST_KEYS {
            self.plain.insert(hash);
        }
    }

    fn add_odd(&mut self, hash: u64, value: &str) {
        self.odd.insert((hash, value.chars().take(100).collect()));
        if self.odd.len() > MOST_KEYS + 1 {
            self.odd.pop_last();
        }
    }

    fn warning(&self) -> Option<Warning> {
        let are_many = self.plain.len() > MOST_KEYS || self.odd.len() > MOST_KEYS && !self.plain.is_empty();
        let (_, value) = self.odd.iter().find(|(hash, _)| are_many || self.plain.contains(hash))?;
        let twin = if are_many { "any key that has" } else { "the key that has" };
        let sign = format!(
            "the key {} has a no-break or other odd space, which keeps it apart from {twin} a plain one there",
            quoted(value.as_bytes())
        );
        let remedy = Remedy::other(r"to join them, group by regexp_replace(x, '\p{Zs}', ' ', 'g')");
        Some(Warning::new("spaces", sign, remedy))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_order_of_merging_does_not_matter() {
        let mut parts = [(); 3].map(|()| Warnings::default());
        parts[0].add(7, Warning::new("total", "later".into(), None));
        parts[1].add(2, Warning::new("total", "earlier".into(), None));
        parts[0].add_spaced_key(0, b"a b", b"a b");
        parts[1].add_spaced_key(0, "c\u{a0}d".as_bytes(), b"c d");
        parts[2].add_spaced_key(0, "a\u{a0}b".as_bytes(), b"a b");
        for order in [[0, 1, 2], [2, 1, 0]] {
            let mut all = Warnings::default();
            order.iter().for_each(|&at| all.merge(&parts[at]));
            let shown = all.take();
            assert_eq!((shown.len(), &shown[0].sign[..]), (2, "earlier"));
            assert!(shown[1].sign.contains("a\u{a0}b"));
        }
    }
}
