//! The engine under every job. It knows rows only as pairs of bytes: a key that sorts in the right order, and a value.
//!
//! A key is its part's prefix, then what tells its group from others, then whatever orders the group's values.
//! [`map_input`] turns blocks into sorted runs, [`reduce_runs`] turns merged runs into parts, and [`execute`] joins the
//! two on one machine.
//!
//! A module imports only those to its left:
//! `cache < key < parts, prefixes < sort < table < spill < run < merge < shuffle < direct < collect < lane < job < map, reduce < delivery < execute`.

mod budget;
pub mod cache;
mod collect;
mod delivery;
mod direct;
mod execute;
pub mod hash;
mod job;
pub mod key;
mod lane;
mod map;
mod merge;
mod parts;
mod prefixes;
mod reduce;
mod rejects;
mod run;
mod sample;
mod settings;
mod shuffle;
mod sort;
mod spill;
mod table;
mod tally;
mod turns;
mod workers;

pub use budget::Budget;
pub use collect::Collector;
pub use delivery::{Delivery, Destination, Report};
pub use execute::{check_json_keys, execute, open_reader};
pub use job::{CopyRows, Flow, Job, Mapper, Plan, Reducer, Shape};
pub use lane::RowWriter;
pub use map::{Mapped, map_input};
pub use merge::Merge;
pub use parts::Parts;
pub use prefixes::ShortPrefixes;
pub use reduce::{Reduction, Share, reduce_runs};
pub use rejects::{FirstBad, MaxBad, Reject, Rejects};
pub use run::Pair;
pub use settings::Settings;
pub use shuffle::{RunWriter, Shuffle};
pub use table::Table;
pub use tally::Skew;
pub use workers::{First, catch, in_parallel};

/// The rows that are evaluated, keyed and looked up together: enough to hide memory latency, few enough for the L1 cache.
pub const BATCH: usize = 512;
