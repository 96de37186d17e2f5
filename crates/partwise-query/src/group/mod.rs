//! `group`: one row for each part and key.

mod distinct;
mod map;
mod reduce;
mod scope;
mod shards;
mod totals;

use std::sync::{Arc, Mutex, OnceLock, Weak};

use partwise_base::counters::Counters;
use partwise_base::{Error, Result, Watch};
use partwise_engine::{Feed, Flow, GroupKeeper, Mapper, Parts, Plan, Reducer, Reorder, Settings, Shape, Side, Stage};
use partwise_format::input::{Layout, Reader, Source};
use partwise_store::output::{JobEntry, Meaning};

use self::scope::GroupScope;
use crate::aggregate::{Aggregates, KeptGroups};
use crate::bind::bind;
use crate::builder::{Type, Typed};
use crate::join::{Assembly, Reading};
use crate::options::GroupArgs;
use crate::order::Order;
use crate::output::OutputOptions;
use crate::program::{Program, ProgramInput};
use crate::route::Route;
use crate::rows::{Naming, RowBinder, in_words, refuse_constant};
use crate::step::{StepColumns, StepOutput, StepPlace};
use crate::syntax::{Item, Span, canonical, parse_items, parse_one};
use crate::value::{Kind, NumberStyle, key};
use crate::window::{TopRows, ValueMapper};

pub struct Group {
    plan: Plan,
    /// Whether a second stage orders the groups' rows, by something other than their keys.
    is_reordered: bool,
    /// Its results are the route's, the keys, and then what the aggregates take.
    reading: Reading,
    route: Route,
    keys: Vec<Kind>,
    /// The indices of the keys that are columns as they were read.
    read_keys: Vec<usize>,
    aggregates: Aggregates,
    having: Option<Program>,
    /// Its results are the output's values, then the order's.
    program: Program,
    output: Arc<StepOutput>,
    order: Order,
    numbers: NumberStyle,
    entry: JobEntry,
    /// Known once it is prepared.
    settings: OnceLock<Settings>,
    /// Those of the map phase that is under way, if it has any.
    shards: Mutex<Weak<shards::Shards>>,
}

pub fn add(args: &GroupArgs, place: &StepPlace, assembly: &mut Assembly) -> Result<StepColumns> {
    if args.by.is_empty() && args.agg.is_empty() {
        return Err(Error::usage("group needs --by, --agg or both, such as --by site --agg 'count(*)'"));
    }
    let (by, agg) = (items("--by", &args.by)?, items("--agg", &args.agg)?);
    let mut binder = place.binder(&args.common)?;
    let keys = by.iter().map(|item| binder.bind_key(&item.expr)).collect::<Result<Vec<_>>>()?;
    let route = Route::new(&mut binder, &keys, args.order.ranges)?;
    let mut entry = route.job_entry("group");
    entry.columns = Some(describe_columns(by.iter().chain(&agg))?);

    let RowBinder { builder, scope: row, .. } = &mut binder;
    let mut scope = GroupScope {
        row,
        aggregates: Aggregates { are_stored: args.common.is_incremental, ..Aggregates::default() },
        outputs: Vec::new(),
        key_count: keys.len(),
        expanding: Vec::new(),
    };
    for (index, (item, key)) in by.into_iter().zip(&keys).enumerate() {
        scope.add_output(item, builder.input(ProgramInput::Key(index), key.of, &key.span))?;
    }
    for item in agg {
        let typed = bind(&item.expr, &mut scope, builder)?;
        scope.add_output(item, typed)?;
    }
    let columns: Vec<_> = scope.outputs.iter().map(|(item, typed)| (item.name.clone(), typed.clone())).collect();
    let (format, line) = (args.layout.format, args.layout.line.as_deref());
    let options = OutputOptions { common: &args.common, format, line, stem: "part-r-" };
    let output = Arc::new(place.output(options, &route, &columns, |expr| bind(expr, &mut scope, builder))?);
    let mut having = None;
    if let Some(typed) = &args.having {
        let condition = bind(&parse_one(&Span::new("--having", typed))?, &mut scope, builder)?;
        let condition = builder.convert(&condition, Type::Bool)?;
        having = Some(builder.program([&condition])?);
    }
    let order = Order::new(&args.order, |expr| refuse_constant(bind(expr, &mut scope, builder)?, builder))?;
    let (program, numbers, aggregates) =
        (builder.program(output.values().iter().chain(order.results()))?, builder.numbers, scope.aggregates);

    let top = args.order.top.map(u64::from);
    let (plan, second) = if keys.is_empty() && !route.is_routed {
        (route.plan(Flow::ReduceWholeParts, None)?, None)
    } else if top.is_some() || !order.terms.is_empty() {
        let second = route.plan_per(Flow::Reduce, top, order.per > 0)?;
        // Ranges are ranges of the order, which only the second stage sees.
        let parts = if let Parts::Ranges(_) = second.parts { Parts::ONE } else { second.parts };
        (Plan::new(parts, Flow::Reduce), Some(second))
    } else {
        (route.plan(Flow::Reduce, None)?, None)
    };
    let bound = binder.finish(route.results.iter().chain(&keys).chain(aggregates.results()))?;
    let (per, order_by) = (in_words("--per", &args.order.per)?, in_words("--order-by", &args.order.order_by)?);
    entry.meaning =
        Meaning { having: in_words("--having", args.having.as_slice())?, order_by, per, top, ..bound.meaning.clone() };
    let reading = assembly.read(bound);
    let naming = reading.rows.columns.naming();
    let stages = &mut assembly.job.stages;
    stages.push(Box::new(Group {
        plan: reading.feed_into(plan),
        is_reordered: second.is_some(),
        reading,
        route,
        keys: keys.iter().map(Typed::kind).collect(),
        read_keys: (0..keys.len()).filter(|&index| keys[index].of == Type::Field).collect(),
        aggregates,
        having,
        program,
        output: output.clone(),
        order,
        numbers,
        entry: entry.clone(),
        settings: OnceLock::new(),
        shards: Mutex::default(),
    }));
    if let Some(Plan { parts, top, expected, .. }) = second {
        let reorder = Reorder::new(Feed::Stage(stages.len() - 1), parts, top, expected);
        stages.push(Box::new(Ordered { reorder, has_per: !args.order.per.is_empty(), output, naming, entry }));
    }
    Ok(StepColumns::new(&columns, naming))
}

/// The stage that orders the groups' rows.
struct Ordered {
    reorder: Reorder,
    has_per: bool,
    output: Arc<StepOutput>,
    naming: Naming,
    entry: JobEntry,
}

impl Stage for Ordered {
    fn plan(&self) -> &Plan {
        self.reorder.plan()
    }

    fn mapper<'a>(&'a self, feed: usize, reader: &'a Reader) -> Box<dyn Mapper + 'a> {
        if self.has_per { Box::new(ValueMapper) } else { self.reorder.mapper(feed, reader) }
    }

    fn reducer(&self) -> Box<dyn Reducer + '_> {
        match self.plan().top {
            Some(top) if self.has_per => Box::new(TopRows(top)),
            _ => self.reorder.reducer(),
        }
    }

    fn shape(&self, first: Option<(&Source, &Layout)>) -> Result<Shape> {
        self.output.shape(self.naming, first, &self.entry)
    }
}

fn items(option: &'static str, typed: &[String]) -> Result<Vec<Item>> {
    if typed.is_empty() { Ok(Vec::new()) } else { parse_items(&Span::new(option, &typed.join(", "))) }
}

fn describe_columns<'a>(items: impl Iterator<Item = &'a Item>) -> Result<String> {
    let describe = |item: &Item| {
        let alias = item.has_alias.then(|| format!(" as {}", item.name.to_lowercase()));
        Ok(canonical(&item.expr.span)? + &alias.unwrap_or_default())
    };
    Ok(items.map(describe).collect::<Result<Vec<_>>>()?.join(" , "))
}

impl Stage for Group {
    fn plan(&self) -> &Plan {
        &self.plan
    }

    fn prepare(&self, side: &Side) -> Result {
        self.settings.get_or_init(|| side.settings().clone());
        self.reading.prepare(side)
    }

    fn shape(&self, first: Option<(&Source, &Layout)>) -> Result<Shape> {
        self.output.shape(self.reading.rows.columns.naming(), first, &self.entry)
    }

    fn mapper<'a>(&'a self, _: usize, reader: &'a Reader) -> Box<dyn Mapper + 'a> {
        Box::new(map::GroupMapper::new(self, reader))
    }

    fn reducer(&self) -> Box<dyn Reducer + '_> {
        Box::new(reduce::GroupReducer::new(self))
    }

    fn keeper(&self) -> Option<Box<dyn GroupKeeper + '_>> {
        assert!(self.aggregates.are_stored, "an incremental job says so before it is bound");
        Some(Box::new(KeptGroups::new(&self.aggregates.uses)))
    }

    fn describe_key(&self, bytes: &[u8]) -> String {
        key::describe(self.keys.iter().copied(), bytes)
    }

    fn explain(&self, input: usize, error: Error) -> Error {
        self.reading.explain(input, error)
    }

    fn review(&self, counters: &Counters, watch: &Watch) {
        self.reading.rows.review(counters, watch);
        self.order.review(&counters.marks, watch);
        self.aggregates.review(counters, watch);
    }
}
