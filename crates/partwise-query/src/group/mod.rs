//! `group`: one row for each part and key.

mod fold;
mod map;
mod reduce;
mod scope;
mod shards;
mod totals;

use std::sync::{Mutex, Weak};

use partwise_base::counters::Counters;
use partwise_base::{Error, Result, Watch};
use partwise_engine::{Feed, Files, Flow, Job, Mapper, Parts, Plan, Reducer, Reorder, Shape, Stage};
use partwise_format::Format;
use partwise_format::input::{Layout, Reader, Source};
use partwise_format::table::{ColumnType, Schema, TableSpec};
use partwise_store::output::{Encoder, JobEntry, Meaning};

use self::fold::States;
use self::scope::{Aggregates, GroupScope, List};
use crate::bind::bind;
use crate::builder::{Builder, Type, Typed};
use crate::options::GroupArgs;
use crate::order::Order;
use crate::output::{Printer as Form, Style, Target};
use crate::program::{Input, Program};
use crate::route::Route;
use crate::rows::{RowBinder, Rows, in_words, refuse_constant};
use crate::syntax::{Item, Piece, Span, canonical, parse_items, parse_one, parse_template};
use crate::value::{Kind, NumberStyle, key};

pub struct Group {
    plan: Plan,
    /// The second stage, if the groups are ordered by anything but their keys.
    reorder: Option<Reorder>,
    /// Its results are the route's, the keys, and then what each fold and each list takes.
    rows: Rows,
    route: Route,
    keys: Vec<Kind>,
    aggregates: Aggregates,
    having: Option<Program>,
    /// Its results are the form's values, then the order's.
    output: Program,
    form: Form,
    order: Order,
    columns: Vec<(String, Kind)>,
    numbers: NumberStyle,
    target: Target,
    entry: JobEntry,
    /// Those of the map phase that is under way, if it has any.
    shards: Mutex<Weak<shards::Shards>>,
}

impl Group {
    pub fn new(args: &GroupArgs) -> Result<Self> {
        if args.by.is_empty() && args.agg.is_empty() {
            return Err(Error::usage("group needs --by, --agg or both, such as --by site --agg 'count(*)'"));
        }
        let (by, agg) = (items("--by", &args.by)?, items("--agg", &args.agg)?);
        let mut binder = RowBinder::new(&args.common)?;
        let keys = by.iter().map(|item| binder.bind_key(&item.expr)).collect::<Result<Vec<_>>>()?;
        let route = Route::new(&mut binder, &keys, args.order.ranges)?;
        let target = Target::new(&args.common, &route)?;
        let style = style(args, &route, &target)?;
        let mut entry = route.job_entry("group");
        entry.columns = Some(describe_columns(by.iter().chain(&agg))?);
        target.describe(&describe_style(style, args), &mut entry);

        let RowBinder { builder, columns, .. } = &mut binder;
        let mut scope =
            GroupScope { columns, aggregates: Aggregates::default(), outputs: Vec::new(), key_count: keys.len() };
        for (index, (item, key)) in by.into_iter().zip(&keys).enumerate() {
            scope.add_output(item, builder.input(Input::Key(index), key.of, &key.span))?;
        }
        for item in agg {
            let typed = bind(&item.expr, &mut scope, builder)?;
            scope.add_output(item, typed)?;
        }
        let columns: Vec<_> = scope.outputs.iter().map(|(item, typed)| (item.name.clone(), typed.kind())).collect();
        let (form, values) = match &args.line {
            Some(template) => bind_line(template, &mut scope, builder)?,
            None => {
                let values = scope.outputs.iter().map(|(_, typed)| typed.clone()).collect();
                (Form::table(style, &columns, route.is_routed && target.is_stdout), values)
            }
        };
        let having = args.having.as_ref().map(|having| {
            let condition = bind(&parse_one(&Span::new("--having", having))?, &mut scope, builder)?;
            let condition = builder.convert(&condition, Type::Bool)?;
            builder.program([&condition])
        });
        let having = having.transpose()?;
        let order =
            Order::new(&args.order.order_by, |expr| refuse_constant(bind(expr, &mut scope, builder)?, builder))?;
        let (output, numbers, aggregates) =
            (builder.program(values.iter().chain(order.results()))?, builder.numbers, scope.aggregates);

        let top = args.order.top.map(u64::from);
        let (plan, reorder) = if keys.is_empty() && !route.is_routed {
            (route.plan(Flow::ReduceWholeParts, None)?, None)
        } else if top.is_some() || !order.terms.is_empty() {
            let Plan { parts, top, expected, .. } = route.plan(Flow::Reduce, top)?;
            // Ranges are ranges of the order, which only the second stage sees.
            let first = Plan::new(if let Parts::Ranges(_) = parts { Parts::ONE } else { parts }, Flow::Reduce);
            (first, Some(Reorder::new(Feed::Stage(0), parts, top, expected)))
        } else {
            (route.plan(Flow::Reduce, None)?, None)
        };
        let taken =
            aggregates.folds.iter().map(|(_, typed)| typed).chain(aggregates.lists.iter().flat_map(List::results));
        let rows = binder.finish(route.results.iter().chain(&keys).chain(taken), false)?;
        let order_by = in_words("--order-by", &args.order.order_by)?;
        entry.meaning =
            Meaning { having: in_words("--having", args.having.as_slice())?, order_by, top, ..rows.meaning.clone() };
        let keys = keys.iter().map(Typed::kind).collect();
        Ok(Self {
            plan,
            reorder,
            rows,
            route,
            keys,
            aggregates,
            having,
            output,
            form,
            order,
            columns,
            numbers,
            target,
            entry,
            shards: Mutex::default(),
        })
    }

    fn states(&self) -> States {
        States::new(self.aggregates.folds.iter().map(|(fold, _)| *fold))
    }

    fn is_reordered(&self) -> bool {
        self.reorder.is_some()
    }

    pub fn job(&self, files: Files) -> Job<'_> {
        let mut stages: Vec<Box<dyn Stage>> = vec![Box::new(self)];
        if let Some(reorder) = &self.reorder {
            stages.push(Box::new(Ordered { group: self, reorder }));
        }
        self.rows.job(files, stages)
    }
}

/// The stage that orders the groups' rows.
struct Ordered<'a> {
    group: &'a Group,
    reorder: &'a Reorder,
}

impl Stage for Ordered<'_> {
    fn plan(&self) -> &Plan {
        self.reorder.plan()
    }

    fn mapper<'a>(&'a self, feed: usize, reader: &'a Reader) -> Box<dyn Mapper + 'a> {
        self.reorder.mapper(feed, reader)
    }

    fn reducer(&self) -> Box<dyn Reducer + '_> {
        self.reorder.reducer()
    }

    fn shape(&self, first: Option<(&Source, &Layout)>) -> Result<Shape> {
        self.group.shape(first)
    }
}

fn items(option: &'static str, typed: &[String]) -> Result<Vec<Item>> {
    if typed.is_empty() { Ok(Vec::new()) } else { parse_items(&Span::new(option, &typed.join(", "))) }
}

fn style(args: &GroupArgs, route: &Route, target: &Target) -> Result<Style> {
    let format = args.format.or(target.format);
    target.check(format)?;
    Ok(match format {
        Some(format) if args.line.is_some() && format.is_binary() => {
            return Err(Error::usage(format_args!("--line writes text, which cannot be a file of {}", format.name())));
        }
        _ if args.line.is_some() => Style::Free,
        Some(format) => Style::Format(format),
        None if target.is_stdout && args.common.has_terminal && target.codec.is_none() => Style::Aligned,
        None if !target.is_stdout && route.is_routed && route.parts != Parts::Named => Style::Hadoop,
        None => Style::Format(Format::CSV),
    })
}

fn bind_line(template: &str, scope: &mut GroupScope, builder: &mut Builder) -> Result<(Form, Vec<Typed>)> {
    let names: Vec<_> = scope.outputs.iter().map(|(item, _)| item.name.as_str()).collect();
    let (mut values, mut texts, mut text) = (Vec::new(), Vec::new(), Vec::new());
    for piece in parse_template(&Span::new("--line", template), &names)? {
        match piece {
            Piece::Text(more) => text.extend(more.bytes()),
            Piece::Hole(expr) => {
                values.push(bind(&expr, scope, builder)?);
                texts.push(std::mem::take(&mut text));
            }
        }
    }
    texts.push(text);
    Ok((Form::free(values.iter().map(Typed::kind).collect(), texts), values))
}

fn describe_columns<'a>(items: impl Iterator<Item = &'a Item>) -> Result<String> {
    let describe = |item: &Item| {
        let alias = item.has_alias.then(|| format!(" as {}", item.name.to_lowercase()));
        Ok(canonical(&item.expr.span)? + &alias.unwrap_or_default())
    };
    Ok(items.map(describe).collect::<Result<Vec<_>>>()?.join(" , "))
}

fn describe_style(style: Style, args: &GroupArgs) -> String {
    match (style, &args.line) {
        (_, Some(template)) => format!("lines of {template}"),
        (Style::Format(format), _) => format.name().into(),
        _ => "Hadoop's text".into(),
    }
}

impl Stage for Group {
    fn plan(&self) -> &Plan {
        &self.plan
    }

    fn shape(&self, first: Option<(&Source, &Layout)>) -> Result<Shape> {
        let (style, codec, job) = (self.form.style, self.target.codec, self.entry.clone());
        let lead = (self.route.is_routed && self.target.is_stdout).then(|| style.lead());
        let names = lead.map(|_| "part").into_iter().chain(self.columns.iter().map(|(name, _)| name.as_str()));
        let header =
            if self.rows.has_names(first.map(|(_, layout)| layout))? { style.header(names) } else { Vec::new() };
        let format = if let Style::Format(format) = style { Some(format) } else { None };
        let names = self.target.names(format, format.map_or("csv", Format::name))?;
        let Some(format) = format.filter(|format| format.is_binary()) else {
            let encoder = Encoder { header, codec, is_aligned: style == Style::Aligned, ..Encoder::default() };
            return Ok(Shape { encoder, names, table: None, job, lead, ..Shape::default() });
        };
        let column_type = |kind: &Kind| match kind {
            Kind::Text => ColumnType::Text,
            Kind::Number | Kind::Float => ColumnType::Number,
            Kind::Time | Kind::Date => ColumnType::Time,
            Kind::Bool => ColumnType::Bool,
        };
        let schema =
            Schema::Computed(self.columns.iter().map(|(name, kind)| (name.clone(), column_type(kind))).collect());
        let table = TableSpec::new(format, schema, header, codec);
        table.check()?;
        Ok(Shape { names, table: Some(table), job, ..Shape::default() })
    }

    fn mapper<'a>(&'a self, _: usize, _: &'a Reader) -> Box<dyn Mapper + 'a> {
        Box::new(map::GroupMapper::new(self))
    }

    fn reducer(&self) -> Box<dyn Reducer + '_> {
        Box::new(reduce::GroupReducer::new(self))
    }

    fn describe_key(&self, bytes: &[u8]) -> String {
        key::describe(self.keys.iter().copied(), bytes)
    }

    fn explain(&self, _: usize, error: Error) -> Error {
        self.rows.columns.explain(error)
    }

    fn review(&self, counters: &Counters, watch: &Watch) {
        self.order.review(&counters.marks, watch);
    }
}
