//! Which file a row goes to.

use std::fmt;

use serde::{Deserialize, Serialize};

/// In JSON: a number, a string, or null.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Part {
    Null,
    Number(u32),
    Name(String),
}

impl Part {
    /// An empty name is null.
    pub fn named(name: &str) -> Self {
        if name.is_empty() { Self::Null } else { Self::Name(name.into()) }
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => Ok(()),
            Self::Number(number) => number.fmt(f),
            Self::Name(name) => name.fmt(f),
        }
    }
}
