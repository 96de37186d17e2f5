//! The steps from [`Job::new`] to a [`Job`]. Each step's type has the methods that may come next.
//!
//! ```text
//! Job::new -> Rows --map--> Pairs --combine--> Totals --finish---------> Job
//!                           Pairs --sort_values_by--> Sorted --reduce--> Job
//!                           Pairs --group_by_first--> Grouped --reduce-> Job
//!                           Pairs --reduce, or map_only----------------> Job
//!                           Pairs --and_map, for a further input-------> Pairs
//! ```
//!
//! Wherever `reduce` or `finish` would end the job, `then` hands its pairs to another, and leads to `Pairs` again.
//!
//! A verb, such as `map`, takes a closure. The noun beside it, `mapper`, takes a type that implements the trait.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use partwise_engine::{Feed, Flow, Parts, Plan, ShortPrefixes};
use partwise_store::output::Rule;

use crate::chain::{HandOn, HandingOn};
use crate::closure::{Closure, Finish};
use crate::combine::{Combining, Fold};
use crate::input::InputSpec;
use crate::job::{JobDefinition, NamedInput, StageDefinition};
use crate::map::{Mapping, NewSink, Producer};
use crate::reduce::{Combined, ReduceSide, Reducing, Unpack, ValueOnly, WithRestOfKey};
use crate::route::{ByHash, ByHashOfFirst, ByPrefix, ByShortPrefix, Router};
use crate::sink::{LineWriting, PutOrder, Sorting};
use crate::{Combiner, Emit, Input, Job, Key, Mapper, Next, Output, Partitioner, Reducer, Result, Row, Value, Values};

impl Job {
    /// Starts building a job that reads [`Csv`](crate::Csv) or [`Lines`](crate::Lines).
    #[expect(clippy::new_ret_no_self, reason = "it is a job once it has all its steps")]
    pub fn new(input: impl Input) -> Rows {
        Rows(input.into_reading())
    }
}

/// A job that needs its mapper.
#[must_use]
pub struct Rows(InputSpec);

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
        Pairs::new(Vec::new(), Vec::new(), Vec::new()).with_input(None, self.0, mapper)
    }
}

/// A job that has its mapper. It has one part, unless a partitioner is chosen here.
///
/// Numbered parts are the files `part-r-00000` and so on, and each exists even if it is empty.
#[must_use]
pub struct Pairs<K: Key, V> {
    inputs: Vec<NamedInput>,
    /// The jobs that feed this one.
    earlier: Vec<StageDefinition>,
    feeds: Vec<(Feed, Producer<K, V>)>,
    partition: Partition<K, V>,
}

struct Partition<K: Key, V> {
    parts: Parts,
    route: Router<K, V>,
    rule: Rule,
    template: Option<String>,
}

impl<K: Key, V: Value> Pairs<K, V> {
    /// Adds the pairs of a further input, which has its own format and mapper, as Hadoop's `MultipleInputs` does.
    ///
    /// Its files are given under `name`: to a program as `--input NAME=PATH`, or through
    /// [`Config::input`](crate::Config::input). Its rows follow those of the inputs that were added before it.
    pub fn and_map(
        self,
        name: &str,
        input: impl Input,
        map: impl Fn(&Row, &mut Emit<K, V>) -> Result + Send + Sync + 'static,
    ) -> Self {
        self.and_mapper(name, input, Closure::new(map))
    }

    /// The same, with a type of your own.
    pub fn and_mapper(self, name: &str, input: impl Input, mapper: impl Mapper<K, V> + Clone) -> Self {
        self.with_input(Some(name.into()), input.into_reading(), mapper)
    }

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
        self.numbered(parts, Rule::hashed(BY_HASH), ByHash)
    }

    /// Cuts the keys into ranges of about equal size, found by sampling, so that the files in order are one sorted
    /// whole. Where the cuts fall may vary from run to run, so such an output cannot be updated.
    pub fn partition_by_range(self, parts: usize) -> Self {
        let parts = Parts::Ranges(part_count(parts));
        Self { partition: Partition { parts, route: Router::Nowhere, rule: Rule::ranges(), template: None }, ..self }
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
        let (route, template) = (Router::Named(Arc::new(name)), Some(path.into()));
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

    /// Turns each group into the pairs of a next job: `|key, values, out: &mut Next<String, u64>| out.emit(...)`.
    ///
    /// That job gets them part by part and in key order, and has one part until it chooses its own partitioner. Only
    /// the last job of a chain writes files, and they are committed once.
    pub fn then<L: Key, W: Value>(
        self,
        reduce: impl Fn(K::Ref<'_>, Values<V>, &mut Next<L, W>) -> Result + Send + Sync + 'static,
    ) -> Pairs<L, W> {
        Sorted { pairs: self, order: None }.then(reduce)
    }

    /// Writes the lines of each pair in input order, with no sort and no groups. Numbered parts are the files
    /// `part-m-00000` and so on. An error from the closure fails the job.
    pub fn map_only(self, write: impl Fn(K::Ref<'_>, V, &mut Output) -> Result + Send + Sync + 'static) -> Job {
        let write = Arc::new(write);
        self.into_job(Flow::Copy, Box::new(move || Box::new(LineWriting::<K, _>::new(write.clone()))), None)
    }

    fn numbered(self, parts: usize, rule: Rule, partitioner: impl Partitioner<K, V>) -> Self {
        let count = part_count(parts);
        let (parts, route) = (Parts::Numbered(count), Router::Numbered(count, Arc::new(partitioner)));
        Self { partition: Partition { parts, route, rule, template: None }, ..self }
    }

    fn new(inputs: Vec<NamedInput>, earlier: Vec<StageDefinition>, feeds: Vec<(Feed, Producer<K, V>)>) -> Self {
        let partition =
            Partition { parts: Parts::ONE, route: Router::Nowhere, rule: Rule::hashed(BY_HASH), template: None };
        Self { inputs, earlier, feeds, partition }
    }

    fn with_input(mut self, name: Option<String>, reading: InputSpec, mapper: impl Mapper<K, V> + Clone) -> Self {
        let producer = Producer::Mapper(Box::new(move || Box::new(mapper.clone())));
        self.feeds.push((Feed::Input(self.inputs.len()), producer));
        self.inputs.push(NamedInput { name, reading });
        self
    }

    /// Ends the job with a reducer of groups whose key is a `G`.
    fn reduced<G: Key, U: Unpack>(
        self,
        flow: Flow,
        sink: Box<NewSink<V>>,
        reducer: impl Reducer<G, U::Value> + Clone,
    ) -> Job {
        let reducing = Reducing::<G, U, _> { reducer, parts: self.partition.parts, types: PhantomData };
        self.into_job(flow, sink, Some(Box::new(reducing)))
    }

    /// The same, but the job goes on to another.
    fn chained<G: Key, U: Unpack, L: Key, W: Value>(
        self,
        sink: Box<NewSink<V>>,
        hand_on: Box<HandOn<G, U::Value, L, W>>,
    ) -> Pairs<L, W> {
        let handing_on = HandingOn::<G, U, L, W> { hand_on, parts: self.partition.parts };
        let Job(JobDefinition { inputs, stages, .. }) = self.into_job(Flow::Reduce, sink, Some(Box::new(handing_on)));
        let feed = Feed::Stage(stages.len() - 1);
        Pairs::new(inputs, stages, vec![(feed, Producer::EarlierJob)])
    }

    fn into_job(self, flow: Flow, sink: Box<NewSink<V>>, reduce: Option<Box<dyn ReduceSide>>) -> Job {
        let Self { inputs, earlier: mut stages, feeds, partition: Partition { parts, route, rule, template } } = self;
        let (feeds, producers) = feeds.into_iter().unzip();
        let (plan, map) = (Plan { feeds, ..Plan::new(parts, flow) }, Box::new(Mapping { producers, route, sink }));
        stages.push(StageDefinition { plan, map, reduce });
        Job(JobDefinition { inputs, stages, side_files: Vec::new(), rule, template, codec: None })
    }
}

const BY_HASH: &str = "hash";

impl<G: Key, S: Key, V: Value> Pairs<(G, S), V> {
    /// Sorts by the whole key, but groups by its first field alone, as Hadoop's grouping comparator does. Either field
    /// may itself be a tuple.
    ///
    /// [`partition_by_hash`](Self::partition_by_hash) then hashes only that field, and a range never cuts a group.
    /// A partitioner of your own should look only at that field too, since a group is (part, first field).
    pub fn group_by_first(self) -> Grouped<G, S, V> {
        match self.partition.parts {
            Parts::Numbered(parts @ 2..) if self.partition.rule.to_string() == BY_HASH => {
                Grouped(self.numbered(parts as usize, Rule::hashed("hash of the first field"), ByHashOfFirst))
            }
            _ => Grouped(self),
        }
    }
}

/// A job whose groups share the first field of their keys, and that needs its reducer.
#[must_use]
pub struct Grouped<G: Key, S: Key, V>(Pairs<(G, S), V>);

impl<G: Key, S: Key, V: Value> Grouped<G, S, V> {
    /// As [`Pairs::reduce`]. Each value comes with its key's second field, in the order of that field.
    pub fn reduce(
        self,
        reduce: impl Fn(G::Ref<'_>, Values<(S, V)>, &mut Output) -> Result + Send + Sync + 'static,
    ) -> Job {
        self.0.reduced::<G, WithRestOfKey<S, V>>(Flow::Reduce, Self::sink(), Closure::new(reduce))
    }

    /// As [`Pairs::reducer`], with the same values.
    pub fn reducer(self, reducer: impl Reducer<G, (S, V)> + Clone) -> Job {
        self.0.reduced::<G, WithRestOfKey<S, V>>(Flow::ReduceWholeParts, Self::sink(), reducer)
    }

    /// As [`Pairs::then`], with the same values.
    pub fn then<L: Key, W: Value>(
        self,
        reduce: impl Fn(G::Ref<'_>, Values<(S, V)>, &mut Next<L, W>) -> Result + Send + Sync + 'static,
    ) -> Pairs<L, W> {
        self.0.chained::<G, WithRestOfKey<S, V>, L, W>(Self::sink(), Box::new(reduce))
    }

    fn sink() -> Box<NewSink<V>> {
        Box::new(|| Box::new(Sorting::grouped_by::<G>()))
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
    order: Option<Arc<PutOrder<V>>>,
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

    /// As [`Pairs::then`], with the values in their order.
    pub fn then<L: Key, W: Value>(
        self,
        reduce: impl Fn(K::Ref<'_>, Values<V>, &mut Next<L, W>) -> Result + Send + Sync + 'static,
    ) -> Pairs<L, W> {
        let sink = self.sink();
        self.pairs.chained::<K, ValueOnly<V>, L, W>(sink, Box::new(reduce))
    }

    fn reduced(self, flow: Flow, reducer: impl Reducer<K, V> + Clone) -> Job {
        let sink = self.sink();
        self.pairs.reduced::<K, ValueOnly<V>>(flow, sink, reducer)
    }

    fn sink(&self) -> Box<NewSink<V>> {
        let order = self.order.clone();
        Box::new(move || Box::new(Sorting::new(order.clone())))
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

    /// As [`Pairs::then`], with each group's total: `|key, total, out: &mut Next<u64, String>| out.emit(...)`.
    pub fn then<L: Key, W: Value>(
        self,
        finish: impl Fn(K::Ref<'_>, V, &mut Next<L, W>) -> Result + Send + Sync + 'static,
    ) -> Pairs<L, W> {
        let (sink, Self { pairs, combiner }) = (self.sink(), self);
        pairs.chained::<K, ValueOnly<V>, L, W>(
            sink,
            Box::new(move |key, values, out| match values.total(&*combiner)? {
                Some(total) => finish(key, total, out),
                None => Ok(()),
            }),
        )
    }

    fn reduced(self, flow: Flow, reducer: impl Reducer<K, V> + Clone) -> Job {
        let (sink, Self { pairs, combiner }) = (self.sink(), self);
        pairs.reduced::<K, ValueOnly<V>>(flow, sink, Combined { combiner, reducer })
    }

    fn sink(&self) -> Box<NewSink<V>> {
        let combiner = self.combiner.clone();
        Box::new(move || Box::new(Combining::new(combiner.clone())))
    }
}
