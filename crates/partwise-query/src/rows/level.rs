//! A level turns each row into any number of rows with more columns: a list's elements, or a table's matches.

use std::sync::{Arc, OnceLock};

use partwise_base::Result;

use crate::functions::Expand;
use crate::index::Index;
use crate::program::Program;
use crate::syntax::Span;
use crate::value::Kind;

pub struct Level {
    /// Its results are the list's arguments, or the row's side of the join's keys.
    pub program: Program,
    /// The kinds of those results, and of the columns that the level adds.
    pub takes: Vec<Kind>,
    pub gives: Vec<Kind>,
    pub action: Action,
}

pub enum Action {
    /// With `has_place`, the last column is the element's place.
    Each {
        expand: Expand,
        has_place: bool,
        span: Span,
    },
    Join(Join),
}

pub struct Join {
    pub kind: JoinKind,
    /// What the summary calls it.
    pub label: String,
    /// Known once the job has found out whether the table fits in memory.
    pub matches: OnceLock<Matches>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    Inner,
    Left,
    Full,
}

/// Where a row finds its matches. A table's row is one byte, so that none is empty, and then each value encoded.
pub enum Matches {
    InMemory(Arc<Index>),
    /// Earlier stages have put them in the row's record, but for those of keys that have too many.
    InRecord(Arc<dyn HotKeys>),
}

/// The rows of the keys that have too many to travel with every row that matches them.
pub trait HotKeys: Send + Sync {
    /// Calls `take` with some whole rows at a time, in the table's order.
    fn read(&self, key: &[u8], take: &mut dyn FnMut(&[u8]) -> Result) -> Result;
}

impl Level {
    /// How many of a join's keys are text.
    pub fn text_keys(&self) -> usize {
        self.takes.iter().filter(|&&kind| kind == Kind::Text).count()
    }

    pub fn join(&self) -> Option<&Join> {
        if let Action::Join(join) = &self.action { Some(join) } else { None }
    }

    pub fn is_shuffled(&self) -> bool {
        matches!(self.join().and_then(|join| join.matches.get()), Some(Matches::InRecord(_)))
    }
}
