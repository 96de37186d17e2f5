//! `map`, `split` and `sort`: the commands that write one row for each row, either computed or as it was read.

mod copy;
mod select;
mod stage;

use std::sync::OnceLock;

use partwise_base::{Error, Remedy, Result};
use partwise_engine::{Flow, Parts};
use partwise_store::output::{JobEntry, Meaning};

use self::copy::CopiedOutput;
use self::select::{SelectScope, bind_select};
use self::stage::{RowStage, Writing};
use crate::bind::bind;
use crate::builder::Typed;
use crate::join::Assembly;
use crate::options::{CommonArgs, LayoutArgs, MapArgs, SortArgs, SplitArgs};
use crate::order::Order;
use crate::output::OutputOptions;
use crate::route::Route;
use crate::rows::{RowBinder, RowSource, in_words};
use crate::step::{StepColumns, StepOutput, StepPlace};
use crate::syntax::{Span, parse_items};
use crate::window::{WindowCalls, WindowScope, Windows};

/// What the three commands differ in.
struct RowCommand<'a> {
    name: &'static str,
    binder: RowBinder<'a>,
    route: Route,
    order: Order,
    /// What is hashed, for a dry run to show.
    keys: Vec<Typed>,
    top: Option<u64>,
    /// `None` to copy rows, where they can be copied.
    select: Option<&'a [String]>,
    layout: &'a LayoutArgs,
}

pub fn add_map(args: &MapArgs, place: &StepPlace, assembly: &mut Assembly) -> Result<StepColumns> {
    let command = RowCommand::unordered("map", &args.by, &args.common, &args.layout, place)?;
    RowCommand { select: Some(&args.select), ..command }.add(place, assembly)
}

pub fn add_split(args: &SplitArgs, place: &StepPlace, assembly: &mut Assembly) -> Result<StepColumns> {
    let layout = LayoutArgs::default();
    let command = RowCommand::unordered("split", &args.by, &args.common, &layout, place)?;
    if !command.route.is_routed && args.common.filter.is_none() && args.common.join.is_empty() {
        return Err(Error::usage("split needs a rule: --route EXPR, or --parts N --by EXPRS"));
    }
    command.add(place, assembly)
}

pub fn add_sort(args: &SortArgs, place: &StepPlace, assembly: &mut Assembly) -> Result<StepColumns> {
    let SortArgs { order: ordering, select, layout, common } = args;
    if ordering.order_by.is_empty() && ordering.per.is_empty() {
        return Err(Error::usage("sort needs --order-by, such as --order-by 'site, number(kwh) desc'"));
    }
    if select.is_empty() && (layout.format.is_some() || layout.line.is_some()) {
        let error = Error::usage("sort copies rows as they are, so it cannot lay them out");
        return Err(error.advising(Remedy::option_with("to write every column anew", "select", "'*'")));
    }
    let mut binder = place.binder(common)?;
    binder.builder.meaning.order_by = in_words("--order-by", &ordering.order_by)?;
    binder.builder.meaning.per = in_words("--per", &ordering.per)?;
    let order = Order::new(ordering, |expr| binder.bind_key(expr))?;
    let route = Route::new(&mut binder, &[], ordering.ranges || common.parts.is_some() && common.route.is_none())?;
    let (top, select) = (ordering.top.map(u64::from), Some(&select[..]).filter(|select| !select.is_empty()));
    RowCommand { name: "sort", binder, route, order, keys: Vec::new(), top, select, layout }.add(place, assembly)
}

impl<'a> RowCommand<'a> {
    fn unordered(
        name: &'static str,
        by: &[String],
        common: &'a CommonArgs,
        layout: &'a LayoutArgs,
        place: &StepPlace,
    ) -> Result<Self> {
        if common.parts.is_none() && !by.is_empty() {
            let error = Error::usage("--by splits by hash, which needs --parts N");
            return Err(error.advising(Remedy::option("for a file for each value", "route")));
        }
        if common.parts.is_some_and(|parts| parts.get() > 1 || name == "split")
            && common.route.is_none()
            && by.is_empty()
        {
            return Err(Error::usage("--parts needs a rule: --route EXPR, or --by EXPRS to split by hash"));
        }
        let mut binder = place.binder(common)?;
        let items = if by.is_empty() { Vec::new() } else { parse_items(&Span::new("--by", &by.join(", ")))? };
        let keys = items.iter().map(|item| binder.bind_key(&item.expr)).collect::<Result<Vec<_>>>()?;
        let route = Route::new(&mut binder, &keys, false)?;
        Ok(Self { name, binder, route, order: Order::default(), keys, top: None, select: None, layout })
    }

    fn add(self, place: &StepPlace, assembly: &mut Assembly) -> Result<StepColumns> {
        let Self { name, mut binder, route, order, keys, top, select, layout } = self;
        let (common, mut entry) = (binder.args, route.job_entry(name));
        // Rows between steps are values, so there are no bytes to copy.
        let can_copy = place.is_last && matches!(place.source, RowSource::Files(_));
        let mut calls = (name == "sort").then(WindowCalls::default);
        let (writing, mut values, columns) = if select.is_none() && can_copy {
            (Writing::Copied(CopiedOutput::new(common, &route)?), vec![binder.bind_whole_row()?], Vec::new())
        } else {
            let columns = bind_select(select.unwrap_or_default(), &mut binder, calls.as_mut())?;
            entry.columns = Some(select::describe(select.unwrap_or_default(), &columns)?);
            let stem = if name == "map" { "part-m-" } else { "part-r-" };
            let options = OutputOptions { common, format: layout.format, line: layout.line.as_deref(), stem };
            let mut scope = SelectScope { columns: &columns, row: WindowScope::new(&mut binder.scope, calls.as_mut()) };
            let mut output =
                place.output(options, &route, &columns, |expr| bind(expr, &mut scope, &mut binder.builder))?;
            if let (StepOutput::Printed(output), true) = (&mut output, can_copy) {
                output.keep_types(&binder.builder);
            }
            let values = output.values().to_vec();
            (Writing::Computed(output), values, columns)
        };

        let flow = if order.terms.is_empty() { Flow::Copy } else { Flow::Reduce };
        let mut plan = route.plan_per(flow, top, order.per > 0)?;
        let mut windows = None;
        if let Some(calls) = calls.filter(|calls| !calls.calls.is_empty()) {
            if order.per == 0 && matches!(route.parts, Parts::Ranges(2..)) {
                let error = Error::usage("a range cannot be a window, since its cuts are arbitrary");
                return Err(error.advising(Remedy::option("to say what a window is", "per")));
            }
            // Windows see the rows before they are cut.
            let planned = Windows::new(calls, &values, order.results(), plan.top.take(), &binder.builder)?;
            values.clone_from(&planned.sent);
            windows = Some(planned);
        }
        let numbers = binder.builder.numbers;
        let bound = binder.finish(route.results.iter().chain(order.results()).chain(&keys).chain(&values))?;
        let entry = JobEntry { meaning: Meaning { top, ..bound.meaning.clone() }, ..entry };
        let reading = assembly.read(bound);
        let (plan, naming) = (reading.feed_into(plan), reading.rows.columns.naming());
        let (keys, width) = (keys.iter().map(Typed::kind).collect(), values.len());
        assembly.job.stages.push(Box::new(RowStage {
            plan,
            reading,
            route,
            order,
            keys,
            width,
            numbers,
            writing,
            windows,
            settings: OnceLock::new(),
            entry,
        }));
        Ok(StepColumns::new(&columns, naming))
    }
}
