//! How a reader asks a job whether rows can be left unread.

use std::fmt;

/// A job's condition on rows. Columns are the job's, by index. To say no is always safe.
pub trait Pruner: fmt::Debug + Send + Sync {
    /// Whether it holds for no row that has these values, whatever its other columns hold. Empty text is null.
    fn refutes_values(&self, values: &[Option<&str>]) -> bool;

    /// Whether it holds for no row whose values are null or within these bounds.
    fn refutes_bounds(&self, bounds: &[Option<Bounds>]) -> bool;
}

/// Spelled as the column's values are.
pub struct Bounds {
    pub order: BoundsOrder,
    pub least: Vec<u8>,
    pub greatest: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BoundsOrder {
    Bytes,
    Numbers,
    Times,
}
