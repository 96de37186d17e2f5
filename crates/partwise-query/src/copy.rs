//! `split` and `sort`: the jobs that write rows as they were read.

use std::path::Path;

use partwise_base::counters::Counters;
use partwise_base::{Error, Result, Watch, quoted};
use partwise_engine::key::Keys;
use partwise_engine::{Collector, CopyRows, Files, Flow, Job, Mapper, Plan, Reducer, Shape, Stage};
use partwise_format::Format;
use partwise_format::input::{Block, Delimiter, Layout, Reader, Source};
use partwise_format::table::TableSpec;
use partwise_store::compress::Codec;
use partwise_store::encoding::BOM;
use partwise_store::output::{Encoder, JobEntry, Meaning};

use crate::builder::Typed;
use crate::options::{SortArgs, SplitArgs};
use crate::order::Order;
use crate::output::Target;
use crate::route::Route;
use crate::rows::{Batch, Evaluator, RowBinder, Rows, in_words};
use crate::syntax::{Span, parse_items};
use crate::value::{NumberStyle, key};

pub struct Copy {
    plan: Plan,
    /// Its results are the route's, then the order's, then the keys.
    rows: Rows,
    route: Route,
    order: Order,
    /// What is hashed, for a dry run to show.
    keys: Vec<Typed>,
    numbers: NumberStyle,
    target: Target,
    entry: JobEntry,
}

const FIRST_ORDER: usize = 2;

impl Copy {
    pub fn split(SplitArgs { by, common }: &SplitArgs) -> Result<Self> {
        match (common.parts, &common.route, by.is_empty()) {
            (None, _, false) => {
                return Err(Error::usage(
                    "--by splits by hash, which needs --parts N; for a file for each value, pass --route",
                ));
            }
            (Some(_), None, true) => {
                return Err(Error::usage("--parts needs a rule: --route EXPR, or --by EXPRS to split by hash"));
            }
            (None, None, _) if common.filter.is_none() => {
                return Err(Error::usage("split needs a rule: --route EXPR, or --parts N --by EXPRS"));
            }
            _ => {}
        }
        let mut binder = RowBinder::new(common)?;
        let items = if by.is_empty() { Vec::new() } else { parse_items(&Span::new("--by", &by.join(", ")))? };
        let keys = items.iter().map(|item| binder.bind_key(&item.expr)).collect::<Result<Vec<_>>>()?;
        let route = Route::new(&mut binder, &keys, false)?;
        Self::new(binder, route, Order::default(), keys, None)
    }

    pub fn sort(SortArgs { order: args, common }: &SortArgs) -> Result<Self> {
        if args.order_by.is_empty() {
            return Err(Error::usage("sort needs --order-by, such as --order-by 'site, number(kwh) desc'"));
        }
        let mut binder = RowBinder::new(common)?;
        binder.builder.meaning.order_by = in_words("--order-by", &args.order_by)?;
        let order = Order::new(&args.order_by, |expr| binder.bind_key(expr))?;
        let route = Route::new(&mut binder, &[], args.ranges || common.parts.is_some() && common.route.is_none())?;
        Self::new(binder, route, order, Vec::new(), args.top.map(u64::from))
    }

    fn new(binder: RowBinder, route: Route, order: Order, keys: Vec<Typed>, top: Option<u64>) -> Result<Self> {
        let (command, flow) = if order.terms.is_empty() { ("split", Flow::Copy) } else { ("sort", Flow::Reduce) };
        let (target, numbers) = (Target::new(binder.args, &route)?, binder.builder.numbers);
        let plan = route.plan(flow, top)?;
        let rows = binder.finish(route.results.iter().chain(order.results()).chain(&keys), true)?;
        let entry = JobEntry { meaning: Meaning { top, ..rows.meaning.clone() }, ..route.job_entry(command) };
        Ok(Self { plan, rows, entry, route, order, keys, numbers, target })
    }

    pub fn job(&self, files: Files) -> Job<'_> {
        self.rows.job(files, vec![Box::new(self)])
    }

    /// Whether the output is a folder of parts.
    pub fn is_routed(&self) -> bool {
        self.route.is_routed
    }
}

impl Stage for Copy {
    fn plan(&self) -> &Plan {
        &self.plan
    }

    fn shape(&self, first: Option<(&Source, &Layout)>) -> Result<Shape> {
        self.rows.has_names(first.map(|(_, layout)| layout))?;
        let (mut job, nothing) = (self.entry.clone(), Layout::default());
        let (name, layout) = first.map_or(("", &nothing), |(source, layout)| (&source.name[..], layout));
        let kind = |format: Option<Format>| format.filter(|format| format.delimiter().is_none());
        if let Some(asked) = self.target.format.filter(|&asked| first.is_some() && kind(Some(asked)) != layout.format) {
            return Err(Error::usage(format_args!(
                "split and sort keep the input's own format, so they cannot write {name} as {}",
                asked.name()
            )));
        }
        self.target.check(layout.format)?;
        if first.is_some() {
            let delimiter = match layout.delimiter() {
                Delimiter::Byte(byte) => quoted(&[byte]),
                Delimiter::Blanks => "blanks".into(),
                Delimiter::None => "nothing".into(),
            };
            let text = format!("{} split at {delimiter}", layout.encoding.name());
            self.target.describe(layout.format.map_or(&text, |format| format.name()), &mut job);
            if !layout.has_keys() {
                job.columns = Some(layout.names.join(", ").to_lowercase());
            }
        }
        let own = Codec::strip(Path::new(name))
            .extension()
            .and_then(|extension| extension.to_str())
            .filter(|own| own.len() <= 16);
        let extension = layout
            .format
            .map(Format::name)
            .filter(|_| Format::of(Path::new(name)) != layout.format)
            .or(own)
            .unwrap_or("csv");
        let (names, codec) = (self.target.names(layout.format, extension)?, self.target.codec);
        let Some((format, schema)) = layout.format.zip(layout.schema.clone()) else {
            let header = [if layout.has_bom { BOM } else { b"" }, &layout.header].concat();
            return Ok(Shape {
                encoder: Encoder { header, encoding: layout.encoding, codec, ..Encoder::default() },
                names,
                job,
                ..Shape::default()
            });
        };
        let table = TableSpec::new(format, schema, layout.header.clone(), codec);
        table.check()?;
        Ok(Shape { names, table: Some(table), job, ..Shape::default() })
    }

    fn mapper<'a>(&'a self, _: usize, _: &'a Reader) -> Box<dyn Mapper + 'a> {
        Box::new(CopyMapper { job: self, evaluator: self.rows.evaluator(), keys: Keys::default(), scratch: Vec::new() })
    }

    fn reducer(&self) -> Box<dyn Reducer + '_> {
        Box::new(CopyRows { top: self.plan.top })
    }

    fn describe_key(&self, bytes: &[u8]) -> String {
        key::describe(self.keys.iter().map(Typed::kind), bytes)
    }

    fn explain(&self, _: usize, error: Error) -> Error {
        self.rows.columns.explain(error)
    }

    fn review(&self, counters: &Counters, watch: &Watch) {
        self.order.review(&counters.marks, watch);
    }
}

struct CopyMapper<'a> {
    job: &'a Copy,
    evaluator: Evaluator<'a>,
    keys: Keys,
    scratch: Vec<u8>,
}

impl Mapper for CopyMapper<'_> {
    fn map(&mut self, block: &mut Block, out: &mut Collector) -> Result {
        let Self { job, evaluator, keys, scratch } = self;
        evaluator.each_batch(block, out, |Batch { rows, frame, heap, block }, out| {
            let (parts, part_orders, order) = (frame.result(0), frame.result(1), job.order.columns(frame, FIRST_ORDER));
            if out.is_tallying() {
                let hashed: Vec<_> =
                    (FIRST_ORDER..).zip(&job.keys).map(|(result, key)| (key.kind(), frame.result(result))).collect();
                job.route.make_keys([parts, part_orders], &hashed, heap, keys);
                keys.iter().for_each(|key| out.tally(key));
            }
            if order.is_empty() {
                job.route.make_keys([parts, part_orders], &[], heap, keys);
                return out.copy_rows(keys, |at| (block.position(rows[at]), &heap.bytes[rows[at].span()]));
            }
            job.order.mark(&order, job.numbers, heap, &mut out.counters.marks);
            for (at, &row) in rows.iter().enumerate() {
                let key = &mut keys.bytes;
                key.clear();
                job.route.put([parts[at], part_orders[at]], heap, key, scratch);
                Order::put(&order, at, heap, key);
                key.extend_from_slice(&block.position(row).to_be_bytes());
                out.push_row(key, &heap.bytes[row.span()])?;
            }
            Ok(())
        })
    }
}
