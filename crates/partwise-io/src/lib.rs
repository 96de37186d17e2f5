//! Everything that touches storage: reading rows from files, and committing parts to an output.
//!
//! A module imports only those to its left: `error < store < compress, encoding < table < input < output`.

pub mod compress;
pub mod counters;
pub mod encoding;
mod error;
mod format;
pub mod input;
pub mod output;
pub mod store;
pub mod table;
pub mod time;
mod watch;

pub use error::{Error, ErrorKind, Result, closest, quoted};
pub use format::Format;
pub use watch::{Watch, lock};
