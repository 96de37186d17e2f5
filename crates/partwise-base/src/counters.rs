//! What a job counted. Nothing here depends on threads, memory or the back end.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::Warnings;
pub use crate::matching::Matching;

/// `read` is always `used + filtered + skipped + rejected`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counters {
    pub read: u64,
    pub used: u64,
    pub filtered: u64,
    pub skipped: u64,
    pub rejected: u64,
    pub written: u64,
    /// The user's own counters, by group and name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub user: BTreeMap<String, BTreeMap<String, i64>>,
    /// How the rows fared at each join and lookup, by its label.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub joins: BTreeMap<String, Matching>,
    /// Facts that some row showed, for checks that need the whole input. They are spent before the commit.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub marks: BTreeSet<Mark>,
    /// They are spent before the commit too.
    #[serde(skip_serializing_if = "Warnings::is_empty")]
    pub warnings: Warnings,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Mark {
    /// A row of JSON Lines was read.
    JsonRow,
    /// A row of JSON Lines had the job's column with this index.
    JsonKey(usize),
    /// An expression such as `a.b`, given as it was written, found a value in some row.
    MemberFound(String),
    /// It found none in some row that has the object.
    MemberMissed(String),
    /// The ordering expression with this index gave text that reads as a number.
    OrderedNumber(usize),
    /// It gave text that does not.
    OrderedText(usize),
}

impl Counters {
    /// Allocates only at a counter's first use.
    pub fn count(&mut self, group: &str, name: &str, amount: i64) {
        match self.user.get_mut(group).and_then(|names| names.get_mut(name)) {
            Some(count) => *count = count.saturating_add(amount),
            None => _ = self.user.entry(group.into()).or_default().insert(name.into(), amount),
        }
    }

    /// Drops what only the running job needed.
    pub fn settle(&mut self) {
        self.marks.clear();
        self.joins.values_mut().for_each(Matching::forget_positions);
    }

    pub fn add(&mut self, other: &Self) {
        self.read += other.read;
        self.used += other.used;
        self.filtered += other.filtered;
        self.skipped += other.skipped;
        self.rejected += other.rejected;
        self.written += other.written;
        self.marks.extend(other.marks.iter().cloned());
        for (label, matching) in &other.joins {
            self.joins.entry(label.clone()).or_default().add(matching);
        }
        self.warnings.merge(&other.warnings);
        for (group, names) in &other.user {
            names.iter().for_each(|(name, &amount)| self.count(group, name, amount));
        }
    }
}
