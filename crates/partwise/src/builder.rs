//! The steps from [`Job::new`] to a [`Job`]. Each step's type has the methods that may come next.
//!
//! ```text
//! Job::new -> Rows --map--> Pairs --combine--> Totals --finish---------> Job
//!                           Pairs --sort_values_by--> Sorted --reduce--> Job
//!                           Pairs --reduce, or map_only----------------> Job
//! ```
//!
//! A verb, such as `map`, takes a closure. The noun beside it, `mapper`, takes a type that implements the trait.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use partwise_engine::{Flow, Parts, Plan, ShortPrefixes};
use partwise_store::output::Rule;

use crate::closure::{Closure, Finish};
use crate::combine::{Combining, Fold};
use crate::input::Reading;
use crate::job::Definition;
use crate::map::{Mapping, NewMapper, NewSink};
use crate::reduce::{Combined, ReduceSide, Reducing};
use crate::route::{ByHash, ByPrefix, ByShortPrefix, Route};
use crate::sink::{Order, Sorting, Writing};
use crate::{Combiner, Emit, Input, Job, Key, Mapper, Output, Partitioner, Reducer, Result, Row, Value, Values};

impl Job {
    /// Starts building a job that reads [`Csv`](crate::Csv) or [`Lines`](crate::Lines).
    #[expect(clippy::new_ret_no_self, reason = "it is a job once it has all its steps")]
    pub fn new(input: impl Input) -> Rows {
        Rows(input.into_reading())
    }
}

/// A job that needs its mapper.
#[must_use]
pub struct Rows(Reading);

impl Rows {
    /// Turns each row into any number of pairs, as [`Mapper::map`] does. Name the types of key and value on the
    /// closure: `|row, out: &mut Emit<String, u64>|`.
    pub fn map<K: Key, V: Value>(
        self,
        map: impl Fn(&Row, &mut Emit<K, V>) -> Result + Send + Sync + 'static,
    ) -> Pairs<K, V> {
        self.mapper(Closure::new(map))
    }

    /// The same, with state for each thread, set-up and clean-up.
    pub fn mapper<K: Key, V: Value>(self, mapper: impl Mapper<K, V> + Clone) -> Pairs<K, V> {
        Pairs {
            reading: self.0,
            mapper: Box::new(move || Box::new(mapper.clone())),
            partition: Partition {
                parts: Parts::ONE,
                route: Route::Nowhere,
                rule: Rule::hashed("hash"),
                template: None,
            },
        }
    }
}

/// A job that has its mapper. It has one part, unless a partitioner is chosen here.
///
/// Numbered parts are the files `part-r-00000` and so on, and each exists even if it is empty.
#[must_use]
pub struct Pairs<K: Key, V> {
    reading: Reading,
    mapper: Box<NewMapper<K, V>>,
    partition: Partition<K, V>,
}

struct Partition<K: Key, V> {
    parts: Parts,
    route: Route<K, V>,
    rule: Rule,
    template: Option<String>,
}

impl<K: Key, V: Value> Pairs<K, V> {
    /// Sends each pair to the part, below `parts`, that the closure chooses. See [`Partitioner`].
    pub fn partition(self, parts: usize, choose: impl Fn(K::Ref<'_>, &V) -> usize + Send + Sync + 'static) -> Self {
        self.partitioner(parts, Closure::new(choose))
    }

    /// The same, with a type of your own.
    pub fn partitioner(self, parts: usize, partitioner: impl Partitioner<K, V>) -> Self {
        self.numbered(parts, Rule::routed("partitioner"), partitioner)
    }

    /// Sends each key to the part that Hadoop's `HashPartitioner` would. [`Key`] says how each type is hashed.
    pub fn partition_by_hash(self, parts: usize) -> Self {
        self.numbered(parts, Rule::hashed("hash"), ByHash)
    }

    /// Cuts the keys into ranges of about equal size, found by sampling, so that the files in order are one sorted
    /// whole. Where the cuts fall may vary from run to run, so such an output cannot be updated.
    pub fn partition_by_range(self, parts: usize) -> Self {
        let parts = Parts::Ranges(part_count(parts));
        Self { partition: Partition { parts, route: Route::Nowhere, rule: Rule::ranges(), template: None }, ..self }
    }

    /// Makes a part for each name that the closure writes: `|key, value, name| write!(name, "{}", value.city)`.
    ///
    /// `path` is the file's path in the output folder, with `{part}` for the name, such as `city={part}/data.csv`.
    /// Any name is safe: what a disk would refuse, hide or confuse is escaped. The empty name becomes `%NULL`.
    pub fn partition_by_name(
        self,
        path: &str,
        name: impl Fn(K::Ref<'_>, &V, &mut fmt::Formatter) -> fmt::Result + Send + Sync + 'static,
    ) -> Self {
        let (route, template) = (Route::Named(Arc::new(name)), Some(path.into()));
        Self {
            partition: Partition { parts: Parts::Named, route, rule: Rule::routed("partitioner"), template },
            ..self
        }
    }

    /// Folds each group's values into one: `|total, value| *total += value`. [`Combiner`] says what it must satisfy.
    ///
    /// This is the quick way to aggregate, since only a total for each group is kept.
    pub fn combine(self, combine: impl Fn(&mut V, V) + Send + Sync + 'static) -> Totals<K, V> {
        self.combiner(Closure::new(combine))
    }

    /// The same, with a type of your own, which may fail.
    pub fn combiner(self, combiner: impl Combiner<V>) -> Totals<K, V> {
        Totals { pairs: self, combiner: Arc::new(combiner) }
    }

    /// Orders each group's values by a secondary key. Values with equal keys stay in input order.
    pub fn sort_values_by<S: Key>(self, key: impl Fn(&V) -> S + Send + Sync + 'static) -> Sorted<K, V> {
        Sorted { pairs: self, order: Some(Arc::new(move |value, bytes| S::put(key(value).lend(), bytes))) }
    }

    /// Writes the lines of each group, from its values in input order: `|key, values, out| writeln!(out, ...)`.
    ///
    /// Groups are in key order in their files, but many threads reduce them at once, even within one part.
    pub fn reduce(self, reduce: impl Fn(K::Ref<'_>, Values<V>, &mut Output) -> Result + Send + Sync + 'static) -> Job {
        Sorted { pairs: self, order: None }.reduce(reduce)
    }

    /// The same, with state for each part, set-up and clean-up. One thread reduces each part.
    pub fn reducer(self, reducer: impl Reducer<K, V> + Clone) -> Job {
        Sorted { pairs: self, order: None }.reducer(reducer)
    }

    /// Writes the lines of each pair in input order, with no sort and no groups. Numbered parts are the files
    /// `part-m-00000` and so on. An error from the closure fails the job.
    pub fn map_only(self, write: impl Fn(K::Ref<'_>, V, &mut Output) -> Result + Send + Sync + 'static) -> Job {
        let write = Arc::new(write);
        self.into_job(Flow::Copy, Box::new(move || Box::new(Writing::<K, _>::new(write.clone()))), None)
    }

    fn numbered(self, parts: usize, rule: Rule, partitioner: impl Partitioner<K, V>) -> Self {
        let count = part_count(parts);
        let (parts, route) = (Parts::Numbered(count), Route::Numbered(count, Arc::new(partitioner)));
        Self { partition: Partition { parts, route, rule, template: None }, ..self }
    }

    fn reduced(self, flow: Flow, sink: Box<NewSink<V>>, reducer: impl Reducer<K, V> + Clone) -> Job {
        let reducing = Reducing { reducer, parts: self.partition.parts, types: PhantomData };
        self.into_job(flow, sink, Some(Box::new(reducing)))
    }

    fn into_job(self, flow: Flow, sink: Box<NewSink<V>>, reduce: Option<Box<dyn ReduceSide>>) -> Job {
        let Self { reading, mapper, partition: Partition { parts, route, rule, template } } = self;
        let (plan, map) = (Plan::new(parts, flow), Box::new(Mapping { mapper, route, sink }));
        Job(Definition { reading, plan, rule, template, codec: None, map, reduce })
    }
}

impl<V: Value> Pairs<String, V> {
    /// Makes a part for each prefix, numbered from 1, and part 0 for the keys that have none. The longest prefix wins.
    pub fn partition_by_prefix(self, prefixes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let prefixes: Vec<String> = prefixes.into_iter().map(Into::into).collect();
        let (parts, rule) = (prefixes.len() + 1, Rule::routed(format!("prefixes {prefixes:?}")));
        if prefixes.iter().any(|prefix| prefix.len() >= 8) {
            return self.numbered(parts, rule, ByPrefix(prefixes));
        }
        let prefixes: Vec<_> = prefixes.iter().map(String::as_bytes).collect();
        self.numbered(parts, rule, ByShortPrefix(ShortPrefixes::new(&prefixes)))
    }
}

/// A count too large to hold is still large enough to be refused.
fn part_count(parts: usize) -> u32 {
    parts.try_into().unwrap_or(u32::MAX)
}

/// A job whose values have an order, and that needs its reducer.
#[must_use]
pub struct Sorted<K: Key, V> {
    pairs: Pairs<K, V>,
    order: Option<Arc<Order<V>>>,
}

impl<K: Key, V: Value> Sorted<K, V> {
    /// As [`Pairs::reduce`], with the values in their order.
    pub fn reduce(self, reduce: impl Fn(K::Ref<'_>, Values<V>, &mut Output) -> Result + Send + Sync + 'static) -> Job {
        self.reduced(Flow::Reduce, Closure::new(reduce))
    }

    /// As [`Pairs::reducer`], with the values in their order.
    pub fn reducer(self, reducer: impl Reducer<K, V> + Clone) -> Job {
        self.reduced(Flow::ReduceWholeParts, reducer)
    }

    fn reduced(self, flow: Flow, reducer: impl Reducer<K, V> + Clone) -> Job {
        let Self { pairs, order } = self;
        pairs.reduced(flow, Box::new(move || Box::new(Sorting::new(order.clone()))), reducer)
    }
}

/// A job that has one total for each group, and needs to know how to write it.
#[must_use]
pub struct Totals<K: Key, V> {
    pairs: Pairs<K, V>,
    combiner: Arc<dyn Fold<V>>,
}

impl<K: Key, V: Value> Totals<K, V> {
    /// Writes the lines of each group, in key order: `|key, total, out| writeln!(out, ...)`.
    pub fn finish(self, finish: impl Fn(K::Ref<'_>, V, &mut Output) -> Result + Send + Sync + 'static) -> Job {
        self.reduced(Flow::Reduce, Finish(Closure::new(finish)))
    }

    /// As [`Pairs::reducer`]. Each group has exactly one value, its total.
    pub fn reducer(self, reducer: impl Reducer<K, V> + Clone) -> Job {
        self.reduced(Flow::ReduceWholeParts, reducer)
    }

    fn reduced(self, flow: Flow, reducer: impl Reducer<K, V> + Clone) -> Job {
        let Self { pairs, combiner } = self;
        let reducer = Combined { combiner: combiner.clone(), reducer };
        pairs.reduced(flow, Box::new(move || Box::new(Combining::new(combiner.clone()))), reducer)
    }
}
