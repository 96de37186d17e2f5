//! The aggregates. Each is a file that implements [`state::Aggregate`], and a line of [`AGGREGATES`].
//!
//! `plan` lists those that a job uses, and `states` runs them for a table of groups.

mod chains;
mod count;
mod distinct;
mod exact;
mod extreme;
mod first;
mod float_sum;
mod kept;
mod plan;
mod quantile;
mod seen;
mod spread;
mod state;
mod states;
mod string_agg;
mod sum;
#[cfg(test)]
mod tests;

use std::cmp::Ordering::{Greater, Less};

pub use kept::KeptGroups;
use partwise_base::Result;
pub use plan::{AggregateCall, Aggregates, Arrival, Use, with_columns};
pub use state::{ReduceRoom, RowPlace};
pub use states::States;
pub use sum::summing;

use crate::builder::Typed;
use crate::functions::{self, Function, help_section};

pub struct AggregateEntry {
    pub function: Function,
    bind: fn(&mut AggregateCall) -> Result<Typed>,
}

const fn entry(
    usage: &'static str,
    help: &'static str,
    bind: fn(&mut AggregateCall) -> Result<Typed>,
) -> AggregateEntry {
    AggregateEntry { function: Function { usage, help, bind: None, bind_list: None }, bind }
}

#[rustfmt::skip]
pub static AGGREGATES: &[AggregateEntry] = &[
    entry("count(x)", "Values that are not null; also count(*) and count(distinct x)", count::count),
    entry("sum(x)", "The exact total", sum::sum),
    entry("avg(x)", "The mean, to 12 places", sum::avg),
    entry("min(x)", "The least: a number, unless x is a time or text(x)", |call| extreme::bind(call, Less)),
    entry("max(x)", "The greatest, likewise", |call| extreme::bind(call, Greater)),
    entry("median(x)", "The middle value, or the mean of the middle two", quantile::bind),
    entry("quantile(x, share)", "The value with that share, 0 to 1, below it; interpolated", quantile::bind),
    entry("stddev(x)", "The standard deviation of a sample", |call| spread::bind(call, 1, true)),
    entry("variance(x)", "The variance of a sample", |call| spread::bind(call, 1, false)),
    entry("stddev_pop(x)", "The standard deviation of a whole population", |call| spread::bind(call, 0, true)),
    entry("var_pop(x)", "The variance of a whole population", |call| spread::bind(call, 0, false)),
    entry("first(x)", "The first value that is not null; also first(x order by ...)", |call| first::bind(call, Less)),
    entry("last(x)", "The last, likewise", |call| first::bind(call, Greater)),
    entry("string_agg(x, [separator])", "Values joined; also with `distinct`, or `order by ...` at the end", string_agg::bind),
];

/// Every function with its help, under headings.
pub fn function_help() -> String {
    let aggregates: Vec<_> = AGGREGATES.iter().map(|entry| entry.function).collect();
    help_section("Aggregates", &aggregates) + &functions::help()
}

impl AggregateEntry {
    pub fn named(name: &str) -> Option<&'static Self> {
        AGGREGATES.iter().find(|entry| entry.function.name() == name)
    }

    /// An aggregate takes `distinct` or `order by` out of the call if it has a use for them.
    pub fn bind(&self, mut call: AggregateCall) -> Result<Typed> {
        let result = (self.bind)(&mut call)?;
        if call.is_distinct {
            return Err(call.call.span.mistake("only count and string_agg take `distinct`"));
        } else if !call.order.terms.is_empty() {
            return Err(call.call.span.mistake("only first, last and string_agg take `order by`"));
        }
        Ok(result)
    }
}
