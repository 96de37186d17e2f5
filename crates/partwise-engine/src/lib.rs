//! The engine under every job. It knows rows only as pairs of bytes: a key that sorts in the right order, and a value.
//!
//! A key is its part's prefix, then what tells its group from others, then whatever orders the group's values.
//! A [`Job`] is a list of stages. [`drive`] runs them in order on a [`Backend`]. There, [`map_feed`] turns blocks into
//! sorted runs, and [`reduce_runs`] turns merged runs into parts.
//!
//! A module imports only those to its left:
//! `cache < key < parts, prefixes < sort < table < spill < run < merge < shuffle < direct < collect < write, rejects`
//! `< files < supply < job < reorder, map, reduce, delivery < backend < threads, driver < incremental`.

mod backend;
mod budget;
pub mod cache;
mod collect;
mod delivery;
mod direct;
mod driver;
mod files;
pub mod hash;
mod incremental;
mod job;
pub mod key;
mod map;
mod merge;
mod parts;
mod prefixes;
mod reduce;
mod rejects;
mod reorder;
mod run;
mod sample;
mod settings;
mod shuffle;
mod sort;
mod spill;
mod supply;
mod table;
mod tally;
mod text_keys;
mod threads;
mod turns;
mod write;

pub use backend::{Backend, Mapped, Reduced, StageOutput, StageRun};
pub use budget::Budget;
pub use collect::Collector;
pub use delivery::{Delivery, Destination, Report};
pub use files::{Files, temporary_file};
pub use incremental::{GroupKeeper, Increment, Recipe};
pub use job::{CopyRows, Feed, Flow, Input, Job, Mapper, Plan, Reducer, Shape, Stage};
pub use map::{MapPhase, MappedFeed, map_feed};
pub use merge::Merge;
pub use parts::Parts;
pub use partwise_base::workers::{Earliest, catch, each_in_parallel, in_parallel};
pub use prefixes::ShortPrefixes;
pub use reduce::{Reduction, Share, reduce_runs};
pub use rejects::{MaxBad, Reject, Rejects, refuse_bad_rows};
pub use reorder::Reorder;
pub use run::Pair;
pub use settings::{Settings, parse_size};
pub use shuffle::{RunWriter, Shuffle};
pub use supply::{Side, Supply};
pub use table::Table;
pub use tally::{Skew, SkewTally};
pub use text_keys::TextColumns;
pub use threads::Threads;
pub use write::RowWriter;

/// Runs `job` on `backend`, and commits its output.
pub fn drive(
    job: &Job,
    backend: &impl Backend,
    destination: Destination,
    settings: &Settings,
) -> partwise_base::Result<Report> {
    match settings.is_incremental {
        true => incremental::drive(job, backend, destination, settings),
        false => driver::drive(job, backend, destination, settings),
    }
}

/// The rows that are evaluated, keyed and looked up together: enough to hide memory latency, few enough for the L1 cache.
pub const BATCH: usize = 512;
