//! How the rows fared at one join or lookup, so that none is lost or doubled in silence.

use serde::{Deserialize, Serialize};

use crate::{Watch, quoted};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Matching {
    /// The rows with no match, and those with several.
    pub unmatched: u64,
    pub several: u64,
    /// The key of the first row with no match.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_unmatched: Option<Miss>,
    /// The first that would have matched but for blanks, case or leading zeros.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub near_miss: Option<Miss>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Miss {
    /// Of its row. It tells which of two misses came first, and is dropped once they are all in.
    #[serde(default, skip_serializing_if = "is_zero")]
    position: u64,
    key: String,
    /// The table's key that is nearly the same.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    near: Option<String>,
}

fn is_zero(position: &u64) -> bool {
    *position == 0
}

impl Matching {
    /// Counts a row with no match. Rows must come in order.
    #[inline]
    pub fn miss(&mut self, position: u64, key: impl Fn() -> String, near: Option<String>) {
        self.unmatched += 1;
        self.first_unmatched.get_or_insert_with(|| Miss { position, key: key(), near: None });
        if near.is_some() {
            self.near_miss.get_or_insert_with(|| Miss { position, key: key(), near });
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.unmatched += other.unmatched;
        self.several += other.several;
        for (own, other) in
            [(&mut self.first_unmatched, &other.first_unmatched), (&mut self.near_miss, &other.near_miss)]
        {
            *own = own.take().into_iter().chain(other.clone()).min_by_key(|miss| miss.position);
        }
    }

    /// Drops what depends on how the job was run.
    pub fn forget_positions(&mut self) {
        for miss in self.first_unmatched.iter_mut().chain(&mut self.near_miss) {
            miss.position = 0;
        }
    }

    /// `label` names the join or the lookup.
    pub fn tell(&self, label: &str, watch: &Watch) {
        let rows = |count: u64| if count == 1 { "1 row has".into() } else { format!("{count} rows have") };
        let mut facts = Vec::new();
        if let Some(Miss { key, .. }) = &self.first_unmatched {
            let key = if key.is_empty() { "null".into() } else { quoted(key.as_bytes()) };
            facts.push(format!("{} no match (the first key is {key})", rows(self.unmatched)));
        }
        if self.several > 0 {
            facts.push(format!("{} several matches", rows(self.several)));
        }
        if !facts.is_empty() {
            watch.note(format!("in {label}, {}", facts.join(", and ")));
        }
        if let Some(Miss { key, near: Some(near), .. }) = &self.near_miss {
            let (key, near) = (quoted(key.as_bytes()), quoted(near.as_bytes()));
            watch.warn(format!(
                "in {label}, the key {key} has no match, but the table has {near}, which differs only in blanks, case \
                 or leading zeros; trim(x), lower(x) or number(x) would make them equal"
            ));
        }
    }
}
