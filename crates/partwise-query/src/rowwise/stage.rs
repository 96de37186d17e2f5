//! The stage of `map`, `split` and `sort`. Each row is finished in the map, and then only routed or sorted,
//! unless it needs its window.

use std::sync::OnceLock;

use partwise_base::counters::Counters;
use partwise_base::{Error, Result, Watch};
use partwise_engine::key::Keys;
use partwise_engine::{Collector, CopyRows, Mapper, Pair, Plan, Reducer, Settings, Shape, Side, Stage};
use partwise_format::input::{Block, Layout, Reader, Source};
use partwise_store::output::JobEntry;

use super::copy::CopiedOutput;
use crate::join::Reading;
use crate::order::Order;
use crate::route::Route;
use crate::rows::{Batch, Evaluator};
use crate::step::StepOutput;
use crate::value::{Cell, Heap, Kind, NumberStyle, encode, key};
use crate::window::{TopRows, WindowReducer, Windows};

pub struct RowStage {
    pub plan: Plan,
    /// Its results are the route's, the order's, the keys, and then `width` values.
    pub reading: Reading,
    pub route: Route,
    pub order: Order,
    /// What is hashed, for a dry run to show.
    pub keys: Vec<Kind>,
    pub width: usize,
    pub numbers: NumberStyle,
    pub writing: Writing,
    /// With these, the values are what the windows need, and the reduce finishes the rows.
    pub windows: Option<Windows>,
    /// Known once it is prepared.
    pub settings: OnceLock<Settings>,
    pub entry: JobEntry,
}

pub enum Writing {
    /// The one value is the row as it was read.
    Copied(CopiedOutput),
    Computed(StepOutput),
}

const FIRST_ORDER: usize = 2;

impl Stage for RowStage {
    fn plan(&self) -> &Plan {
        &self.plan
    }

    fn prepare(&self, side: &Side) -> Result {
        self.settings.get_or_init(|| side.settings().clone());
        self.reading.prepare(side)
    }

    fn mapper<'a>(&'a self, _: usize, reader: &'a Reader) -> Box<dyn Mapper + 'a> {
        let (evaluator, buffers) = (self.reading.rows.evaluator(reader), Buffers::default());
        Box::new(RowMapper { stage: self, evaluator, buffers })
    }

    fn reducer(&self) -> Box<dyn Reducer + '_> {
        match (&self.windows, &self.writing, self.plan.top) {
            (Some(windows), Writing::Computed(output), _) => {
                Box::new(WindowReducer::new(windows, output, self.settings.get().expect("a stage is prepared first")))
            }
            (_, _, Some(top)) if self.order.per > 0 => Box::new(TopRows(top)),
            (_, _, top) => Box::new(CopyRows { top }),
        }
    }

    fn shape(&self, first: Option<(&Source, &Layout)>) -> Result<Shape> {
        let naming = self.reading.rows.columns.naming();
        match &self.writing {
            Writing::Copied(output) => {
                naming.has_names(first.map(|(_, layout)| layout))?;
                output.shape(first, self.entry.clone())
            }
            Writing::Computed(output) => output.shape(naming, first, &self.entry),
        }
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
        if let Some(windows) = &self.windows {
            windows.aggregates.review(counters, watch);
        }
    }
}

struct RowMapper<'a> {
    stage: &'a RowStage,
    evaluator: Evaluator<'a>,
    buffers: Buffers,
}

#[derive(Default)]
struct Buffers {
    keys: Keys,
    printed: Keys,
    group_lens: Vec<usize>,
    scratch: Vec<u8>,
}

/// A batch's rows as they are to be written: those that were read, or else those that were printed.
struct FinishedRows<'a> {
    copied: Option<&'a [Cell]>,
    heap: &'a Heap,
    printed: &'a Keys,
}

impl<'a> FinishedRows<'a> {
    #[inline(always)]
    fn get(&self, at: usize) -> &'a [u8] {
        match self.copied {
            Some(copied) => self.heap.text(copied[at]),
            None => self.printed.get(at),
        }
    }
}

impl Mapper for RowMapper<'_> {
    fn map(&mut self, block: &mut Block, out: &mut Collector) -> Result {
        let Self { stage, evaluator, buffers } = self;
        evaluator.each_batch(block, out, |batch, out| stage.map_batch(batch, buffers, out))
    }
}

impl RowStage {
    fn map_batch(&self, batch: Batch, buffers: &mut Buffers, out: &mut Collector) -> Result {
        let (Batch { rows, frame, heap, block }, Buffers { keys, printed, group_lens, scratch }) = (batch, buffers);
        let (route, order) = ([frame.result(0), frame.result(1)], self.order.columns(frame, FIRST_ORDER));
        let first_key = FIRST_ORDER + order.len();
        if out.is_tallying() {
            let hashed: Vec<_> = (first_key..).zip(&self.keys).map(|(at, &kind)| (kind, frame.result(at))).collect();
            self.route.make_keys(route, &hashed, heap, keys);
            keys.iter().for_each(|key| out.tally(key));
        }
        self.order.mark(&order, self.numbers, heap, &mut out.counters.marks);

        let values: Vec<_> = (0..self.width).map(|at| frame.result(first_key + self.keys.len() + at)).collect();
        printed.clear();
        if let Some(windows) = &self.windows {
            for at in 0..rows.len() {
                for (typed, column) in windows.sent.iter().zip(&values) {
                    encode::put(typed.kind(), column[at], heap, &mut printed.bytes);
                }
                printed.end();
            }
        } else if let Writing::Computed(StepOutput::Printed(output)) = &self.writing {
            output.print_all(&values, rows.len(), heap, printed)?;
        } else if let Writing::Computed(output) = &self.writing {
            for at in 0..rows.len() {
                output.put(&values, at, heap, &mut printed.bytes).map_err(Error::failed)?;
                printed.end();
            }
        }
        let copied = matches!(self.writing, Writing::Copied(_)).then(|| values[0]);
        let finished = FinishedRows { copied, heap, printed };

        if order.is_empty() {
            self.route.make_keys(route, &[], heap, keys);
            return out.copy_rows(
                keys,
                #[inline(always)]
                |at| (block.position(rows[at]), finished.get(at)),
            );
        }
        let has_groups = self.order.per > 0 || self.windows.is_some();
        if let Some(texts) = Order::as_rising_texts(&order).filter(|_| !has_groups) {
            self.route.make_keys(route, &texts, heap, keys);
            for (at, key) in keys.iter().enumerate() {
                out.push_row_ending(key, block.position(rows[at]).to_be_bytes(), finished.get(at))?;
            }
            return Ok(());
        }
        // All keys are made before any is copied, since a load that spans several recent stores must wait for them.
        keys.clear();
        group_lens.clear();
        for at in 0..rows.len() {
            let (start, key) = (keys.bytes.len(), &mut keys.bytes);
            self.route.put(route.map(|column| column[at]), heap, key, scratch);
            group_lens.push(self.order.put_per(&order, at, heap, key) - start);
            key.extend_from_slice(&block.position(rows[at]).to_be_bytes());
            keys.end();
        }
        for (at, (key, &group_len)) in keys.iter().zip(&*group_lens).enumerate() {
            let row = finished.get(at);
            if has_groups { out.push(Pair { key, group_len, value: row })? } else { out.push_row(key, row)? }
        }
        Ok(())
    }
}
