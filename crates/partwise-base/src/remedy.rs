//! What a user can do about an error. Each front end spells the options in it as its own users write them.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Remedy {
    /// Give the option `name`, which is the command's long flag without its dashes.
    Option {
        /// When or why, such as "if quotes are plain text here". It may be empty.
        purpose: String,
        name: String,
        value: Option<String>,
    },
    /// Give the limit with this name a higher value.
    Raise(String),
    /// Advice that names no option.
    Other(String),
}

impl Remedy {
    /// "`purpose`, pass --`name`".
    pub fn option(purpose: &str, name: &str) -> Self {
        Self::Option { purpose: purpose.into(), name: name.into(), value: None }
    }

    /// "`purpose`, pass --`name` `value`". The value is as a shell would take it.
    pub fn option_with(purpose: &str, name: &str, value: impl fmt::Display) -> Self {
        Self::Option { purpose: purpose.into(), name: name.into(), value: Some(value.to_string()) }
    }

    pub fn raise(limit: &str) -> Self {
        Self::Raise(limit.into())
    }

    pub fn other(advice: impl fmt::Display) -> Self {
        Self::Other(advice.to_string())
    }

    /// The option that it speaks of.
    pub fn option_name(&self) -> Option<&str> {
        match self {
            Self::Option { name, .. } | Self::Raise(name) => Some(name),
            Self::Other(_) => None,
        }
    }
}

/// In the words of the command line.
impl fmt::Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Option { purpose, name, value } => {
                if !purpose.is_empty() {
                    write!(f, "{purpose}, ")?;
                }
                if name == "delimiter" {
                    write!(f, "pass -d")?
                } else {
                    write!(f, "pass --{name}")?
                }
                match value {
                    Some(value) => write!(f, " {value}"),
                    None => Ok(()),
                }
            }
            Self::Raise(limit) => write!(f, "raise --{limit}"),
            Self::Other(advice) => f.write_str(advice),
        }
    }
}
