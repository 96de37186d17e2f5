//! What every command does with its input before it makes pairs: names, lists, joins, `--where` and bad rows.
//!
//! A [`RowBinder`] binds the job's expressions in the `scope` of a row, and becomes a [`RowPipeline`]. Each thread then
//! has an [`Evaluator`], which takes a block's rows through each `level` and hands them over a batch at a time.

mod binder;
mod columns;
mod evaluate;
mod expand;
pub mod fields;
pub mod level;
mod prune;
pub mod record;
mod scope;
mod walk;

use std::sync::atomic::AtomicBool;

use partwise_base::counters::{Counters, Matching};
use partwise_base::{Error, Watch};
use partwise_format::input::ReadOptions;

pub use self::binder::{BoundRows, NamedRows, RowBinder, find_step, in_words, refuse_constant};
pub use self::columns::{Columns, Naming, RowSource, StepRows};
pub use self::evaluate::Evaluator;
pub use self::expand::{can_match, make_keys};
use self::level::Level;
use self::scope::Carried;
pub use self::scope::RowScope;
pub use self::walk::Batch;
use crate::functions::warn_of_empty_members;
use crate::lookup::Lookup;
use crate::program::{Frame, Program};
use crate::value::{Heap, Kind, TimeStyle};

pub struct RowPipeline {
    pub columns: Columns,
    pub options: ReadOptions,
    pub levels: Vec<Level>,
    /// Whether bad rows are set aside, so that one must give nothing before it is known to be good.
    pub sets_bad_rows_aside: AtomicBool,
    /// What each of the input's columns holds.
    pub kinds: Vec<Kind>,
    pub nulls: Vec<String>,
    times: TimeStyle,
    carried: Vec<Carried>,
    /// With the number of levels that come before it.
    filter: Option<(usize, Program)>,
    /// Its results are the columns of a [`Batch`].
    program: Program,
    lookups: Vec<Lookup>,
    max_each: u64,
}

impl RowPipeline {
    /// Adds to an error where the job names what it is about.
    pub fn explain(&self, error: Error) -> Error {
        self.columns.explain(error)
    }

    /// Counts the misses of the lookups that only a later `program`, which has just run in `frame`, has. `position`
    /// orders its rows.
    pub fn count_later_lookups(
        &self,
        (program, frame): (&Program, &Frame),
        heap: &Heap,
        position: impl Fn(usize) -> u64,
        counters: &mut Counters,
    ) {
        for lookup in self.lookups.iter().filter(|lookup| lookup.is_in(program) && !lookup.is_in(&self.program)) {
            let mut matching = Matching::default();
            lookup.count(frame, heap, &position, &mut matching);
            counters.joins.entry(lookup.label.clone()).or_default().add(&matching);
        }
    }

    /// Says how each join and lookup fared, and what looks like a mistake now that all rows are known.
    pub fn review(&self, counters: &Counters, watch: &Watch) {
        warn_of_empty_members(&counters.marks, watch);
        if let Some(name) = self.columns.suspect_name() {
            watch.warn(format!(
                "`*` took the first row for a header, though it holds '{name}'; pass --header if it is one, or --no-header"
            ));
        }
        let joins = self.levels.iter().filter_map(Level::join).map(|join| &join.label);
        let mut labels: Vec<_> = joins.chain(self.lookups.iter().map(|lookup| &lookup.label)).collect();
        labels.dedup();
        for label in labels {
            if let Some(matching) = counters.joins.get(label) {
                matching.tell(label, watch);
            }
        }
    }
}
