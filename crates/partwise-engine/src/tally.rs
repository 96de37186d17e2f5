//! For a dry run: how many pairs each part gets, and which keys get the most.

use foldhash::HashMap;
use partwise_store::output::Part;
use serde::{Deserialize, Serialize};

use crate::Parts;

#[derive(Default)]
pub struct SkewTally {
    parts: HashMap<Vec<u8>, u64>,
    keys: HashMap<Vec<u8>, u64>,
    key_bytes: usize,
    /// Whether rare keys were forgotten, so that counts may be low.
    is_pruned: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Skew {
    /// The pairs that the map sent to each part. Ranges are cut later, so they have none.
    pub parts: Vec<(Part, u64)>,
    pub heaviest_keys: Vec<(String, u64)>,
    /// Whether the keys' counts are only lower bounds.
    pub is_approximate: bool,
}

const KEY_BYTES: usize = 4 << 20;
const BYTES_BESIDE_A_KEY: usize = 64;

impl SkewTally {
    /// `key` is a part's prefix, then the key that the user knows, if there is one.
    pub fn count(&mut self, parts: Parts, key: &[u8]) {
        let (prefix, key) = key.split_at(parts.prefix(key).len());
        add(&mut self.parts, prefix, 1);
        if !key.is_empty() && add(&mut self.keys, key, 1) {
            self.key_bytes += key.len() + BYTES_BESIDE_A_KEY;
            if self.key_bytes > KEY_BYTES {
                self.prune();
            }
        }
    }

    /// Misra and Gries: taking the same amount from every key forgets the rare ones and keeps the heavy ones.
    fn prune(&mut self) {
        let mut counts: Vec<_> = self.keys.values().copied().collect();
        let middle = counts.len() / 2;
        let median = *counts.select_nth_unstable(middle).1;
        self.keys.retain(|_, count| {
            *count = count.saturating_sub(median);
            *count > 0
        });
        self.key_bytes = self.keys.keys().map(|key| key.len() + BYTES_BESIDE_A_KEY).sum();
        self.is_pruned = true;
    }

    pub fn add(&mut self, other: &Self) {
        other.parts.iter().for_each(|(prefix, &count)| _ = add(&mut self.parts, prefix, count));
        other.keys.iter().for_each(|(key, &count)| _ = add(&mut self.keys, key, count));
        self.is_pruned |= other.is_pruned;
    }

    pub fn skew(&self, parts: Parts, describe: impl Fn(&[u8]) -> String) -> Skew {
        let mut keys: Vec<_> = self.keys.iter().collect();
        keys.sort_by_key(|&(key, count)| (std::cmp::Reverse(count), key));
        let is_routed = !matches!(parts, Parts::Ranges(_));
        Skew {
            parts: self
                .parts
                .iter()
                .filter(|_| is_routed)
                .map(|(prefix, &count)| (parts.part(prefix), count))
                .collect(),
            heaviest_keys: keys.into_iter().take(10).map(|(key, &count)| (describe(key), count)).collect(),
            is_approximate: self.is_pruned,
        }
    }
}

/// Returns whether the key is new.
fn add(counts: &mut HashMap<Vec<u8>, u64>, key: &[u8], amount: u64) -> bool {
    counts.get_mut(key).map(|count| *count += amount).is_none() && counts.insert(key.into(), amount).is_none()
}
