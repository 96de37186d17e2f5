//! What a folder remembers of the job that wrote it, so that `--update` never mixes parts that do not belong together.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// What decides which rows a part holds and how they look. An update by a job that differs in any of it is refused.
///
/// A field is `None` where the job cannot know it, such as the columns of an empty input, and then matches anything.
/// In format version 1 every value is a JSON string, and the keys are in alphabetical order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct JobEntry {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub columns: Option<String>,
    /// Such as `group`, `streaming` or `library`.
    pub command: String,
    /// In words, with the compression.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub format: Option<String>,
    /// The path of a part, for a job whose parts must all be named alike. Other jobs get a warning when it changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parts: Option<PartCount>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<Rule>,
    /// The manifest keeps this beside the job, where 0.1.0 passes over it.
    #[serde(skip)]
    pub meaning: Meaning,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum PartCount {
    /// A part for each name.
    Named,
    Numbered(u32),
}

/// What chooses a row's part. Only its words are stored and compared.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Rule {
    words: String,
    #[serde(skip)]
    pub(super) kind: RuleKind,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum RuleKind {
    #[default]
    Routed,
    Hashed,
    Ranges,
}

/// Options that change what a part's rows mean, but that an update may have reason to change. A change is a warning.
///
/// Each field is the option's value, and `None` if it was not given.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Meaning {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tz: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none", rename = "where")]
    pub filter: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub having: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub order_by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub per: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub top: Option<u64>,
    /// What gives the names that the job uses: each `--let`, `--each` and join, and each earlier step.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub definitions: Vec<String>,
    /// A checksum of each lookup table's rows, by the table's name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub lookups: BTreeMap<String, u32>,
    /// The commit fills this in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

impl JobEntry {
    pub fn new(command: &str) -> Self {
        Self { command: command.into(), ..Self::default() }
    }

    /// A line for each thing in which this job differs from the `stored` one.
    pub(super) fn differences(&self, stored: &Self) -> Vec<String> {
        let mut lines = Vec::new();
        for ((key, now), (_, then)) in self.in_words().into_iter().zip(stored.in_words()) {
            if let (Some(then), Some(now)) = (then, now)
                && then != now
            {
                lines.push(format!("  {key}: was '{then}', is now '{now}'"));
            }
        }
        lines
    }

    /// Takes over what only the `stored` job knew.
    pub(super) fn completed_by(self, stored: Self) -> Self {
        Self {
            columns: self.columns.or(stored.columns),
            format: self.format.or(stored.format),
            name: self.name.or(stored.name),
            parts: self.parts.or(stored.parts),
            rule: self.rule.or(stored.rule),
            ..self
        }
    }

    pub(super) fn rule_kind(&self) -> RuleKind {
        self.rule.as_ref().map(|rule| rule.kind).unwrap_or_default()
    }

    fn in_words(&self) -> [(&str, Option<String>); 6] {
        [
            ("columns", self.columns.clone()),
            ("command", Some(self.command.clone())),
            ("format", self.format.clone()),
            ("name", self.name.clone()),
            ("parts", self.parts.map(String::from)),
            ("rule", self.rule.as_ref().map(Rule::to_string)),
        ]
    }
}

impl PartCount {
    /// `None` stands for named parts.
    pub fn new(count: Option<u32>) -> Self {
        count.map_or(Self::Named, Self::Numbered)
    }
}

impl From<PartCount> for String {
    fn from(count: PartCount) -> Self {
        match count {
            PartCount::Named => "named".into(),
            PartCount::Numbered(count) => count.to_string(),
        }
    }
}

impl TryFrom<String> for PartCount {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if text == "named" { Ok(Self::Named) } else { text.parse().map(Self::Numbered) }
    }
}

impl Rule {
    /// The user's own rule.
    pub fn routed(words: impl Into<String>) -> Self {
        Self { words: words.into(), kind: RuleKind::Routed }
    }

    pub fn hashed(words: impl Into<String>) -> Self {
        Self { words: words.into(), kind: RuleKind::Hashed }
    }

    pub fn ranges() -> Self {
        Self { words: "ranges".into(), kind: RuleKind::Ranges }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.words)
    }
}

impl Meaning {
    /// Records a lookup table by its keys and values, which may come in any order.
    pub fn add_lookup<'a>(&mut self, name: &str, rows: impl Iterator<Item = (&'a [u8], &'a [u8])>) {
        let mut sum = 0u32;
        for (key, value) in rows {
            let mut row = crc32fast::Hasher::new_with_initial(key.len() as u32);
            row.update(key);
            row.update(value);
            sum = sum.wrapping_add(row.finalize());
        }
        self.lookups.insert(name.into(), sum);
    }

    /// What has changed since the `last` run, apart from the parts' names.
    pub(super) fn changes(&self, last: &Self) -> Vec<String> {
        let mut changes = Vec::new();
        for ((what, now), (_, then)) in self.in_words().into_iter().zip(last.in_words()) {
            if then != now {
                let [then, now] = [then, now].map(|value| value.map_or("not given".into(), |text| format!("'{text}'")));
                changes.push(format!("{what} was {then} and is now {now}"));
            }
        }
        for (name, checksum) in &self.lookups {
            if last.lookups.get(name).is_some_and(|then| then != checksum) {
                changes.push(format!("the lookup table {name} has changed"));
            }
        }
        changes
    }

    fn in_words(&self) -> [(&str, Option<String>); 7] {
        [
            ("--tz", self.tz.clone()),
            ("--where", self.filter.clone()),
            ("--having", self.having.clone()),
            ("--order-by", self.order_by.clone()),
            ("--per", self.per.clone()),
            ("--top", self.top.map(|top| top.to_string())),
            ("what defines its names", (!self.definitions.is_empty()).then(|| self.definitions.join("; "))),
        ]
    }
}
