//! Takes a block's rows through the filter and the levels, depth first, so that no level holds more than a batch.

use std::sync::atomic::Ordering::Relaxed;

use partwise_base::counters::{Counters, Matching};
use partwise_base::{Error, Remedy, Result};
use partwise_engine::{BATCH, Collector};
use partwise_format::input::{Block, Reader, Row, RowOrigin};

use super::expand::Expansion;
use super::level::Level;
use super::record::Records;
use super::walk::{Batch, Take, Tuples, Walk, without_line_end};
use super::{RowPipeline, RowSource};
use crate::program::{Frame, Program, pass_on_findings};
use crate::value::{Cell, Heap};

/// One thread's state.
pub struct Evaluator<'a> {
    walk: Walk<'a>,
    /// One for each level that it runs, then one for the results.
    layers: Vec<Layer<'a>>,
    /// Whether it runs every level, and so is the one that counts.
    is_whole: bool,
    filtered: u64,
}

/// The rows that have passed so many levels, and what runs on them next.
struct Layer<'a> {
    tuples: Tuples,
    filter: Option<Pass<'a>>,
    next: Pass<'a>,
    expansion: Option<Expansion<'a>>,
}

struct Pass<'a> {
    frame: Frame<'a>,
    /// The lookups that no earlier program has, and that are therefore counted here.
    lookups: Vec<usize>,
}

impl RowPipeline {
    pub fn evaluator<'a>(&'a self, reader: &'a Reader) -> Evaluator<'a> {
        self.evaluator_before(self.levels.len(), reader)
    }

    /// Its batches have the results that the level `depth` takes.
    pub fn evaluator_before<'a>(&'a self, depth: usize, reader: &'a Reader) -> Evaluator<'a> {
        let mut uncounted: Vec<_> = (0..self.lookups.len()).collect();
        let mut pass = |program: &'a Program| Pass {
            frame: program.frame(),
            lookups: uncounted.extract_if(.., |&mut lookup| self.lookups[lookup].is_in(program)).collect(),
        };
        let mut layers = Vec::new();
        for at in 0..=depth {
            layers.push(Layer {
                tuples: Tuples::default(),
                filter: self.filter.as_ref().filter(|(before, _)| *before == at).map(|(_, filter)| pass(filter)),
                next: pass(self.levels.get(at).map_or(&self.program, |level| &level.program)),
                expansion: (at < depth).then(|| Expansion::new(at, &self.levels[at])),
            });
        }
        let are_joined = self.levels[..depth].iter().any(Level::is_shuffled);
        let are_records = are_joined || matches!(self.columns.source, RowSource::Step(_));
        let walk = Walk {
            rows: self,
            reader,
            heap: Heap::default(),
            input: Vec::new(),
            gathered: Vec::new(),
            records: are_records.then(Records::default),
            are_joined,
            errors: vec![None; BATCH],
            has_errors: false,
            has_given: Vec::new(),
            is_trial: false,
            matchings: vec![Matching::default(); self.levels.len() + self.lookups.len()],
        };
        Evaluator { walk, layers, is_whole: depth == self.levels.len(), filtered: 0 }
    }
}

impl Evaluator<'_> {
    /// For a mapper: [`Self::run`], and then adds what it counted to the collector's counters.
    pub fn each_batch(
        &mut self,
        block: &mut Block,
        out: &mut Collector,
        mut take: impl FnMut(Batch, &mut Collector) -> Result,
    ) -> Result {
        self.run(block, &mut |batch| take(batch, out))?;
        if self.is_whole {
            self.count_into(&mut out.counters);
            pass_on_findings(&mut self.walk.heap, &mut out.counters);
        }
        Ok(())
    }

    /// Gives `take` all that the block's good rows give, and rejects its bad ones.
    pub fn run(&mut self, block: &mut Block, take: &mut Take) -> Result {
        self.check_columns(block)?;
        let (rows, len) = (std::mem::take(&mut block.rows), block.bytes.len());
        let mut result = Ok(());
        for input in rows.chunks(BATCH) {
            if let Some(records) = &mut self.walk.records {
                records.copy(block, input);
            }
            std::mem::swap(&mut self.walk.heap.bytes, &mut block.bytes);
            result = self.run_batch(input, block, take);
            self.walk.heap.reset(len);
            std::mem::swap(&mut self.walk.heap.bytes, &mut block.bytes);
            if result.is_err() {
                break;
            }
        }
        block.rows = rows;
        result
    }

    /// `*` stands for the first file's columns, so it would drop any others in silence.
    fn check_columns(&self, block: &Block) -> Result {
        let Some(all) = self.walk.rows.columns.all.filter(|_| self.walk.records.is_none()) else { return Ok(()) };
        let is_wider = |row: &&Row| row.width() > all && self.walk.rows.options.ragged;
        let row = if block.layout.width() > all { block.rows.first() } else { block.rows.iter().find(is_wider) };
        let Some(&row) = row else { return Ok(()) };
        Err(Error::failed(format_args!("the row has more than the {all} columns that `*` found at the start"))
            .at_line(&self.walk.reader.sources()[block.source].name, block.line(row))
            .advising(Remedy::option("to name the ones to keep", "select")))
    }

    fn run_batch(&mut self, input: &[Row], block: &mut Block, take: &mut Take) -> Result {
        let Self { walk, layers, .. } = self;
        if let Some(records) = &mut walk.records {
            records.decode(&walk.rows.kinds, walk.are_joined, &mut walk.heap);
        }
        input.clone_into(&mut walk.input);
        // What a row has given cannot be taken back, so where it may give several, it is tried first.
        let needs_trial = layers.len() > 1 && walk.rows.sets_bad_rows_aside.load(Relaxed);
        for is_trial in needs_trial.then_some(true).into_iter().chain([false]) {
            walk.is_trial = is_trial;
            walk.has_given.clear();
            walk.has_given.resize(input.len(), false);
            for expansion in layers.iter_mut().filter_map(|layer| layer.expansion.as_mut()) {
                expansion.begin_input(input.len());
            }
            let tuples = &mut layers[0].tuples;
            tuples.are_all = true;
            tuples.origins.clear();
            tuples.origins.extend(0..input.len() as u16);
            descend(walk, layers, block, take)?;
        }
        self.settle(input, block)
    }

    /// Rejects the bad rows of a batch of input, and counts the others that gave nothing.
    fn settle(&mut self, input: &[Row], block: &mut Block) -> Result {
        let walk = &mut self.walk;
        if !walk.has_errors && !walk.are_joined {
            self.filtered += walk.has_given.iter().filter(|&&has_given| !has_given).count() as u64;
            return Ok(());
        }
        walk.has_errors = false;
        for (origin, &row) in input.iter().enumerate() {
            match (walk.errors[origin].take(), walk.unmatched_at(origin as u16)) {
                (None, None) => self.filtered += u64::from(!walk.has_given[origin]),
                (None, Some(_)) => {}
                (Some(error), None) => match origin_of(walk, origin, block.line(row)) {
                    Some(origin) => block.reject_as(row, error, origin),
                    None => block.reject(row, error),
                },
                (Some(error), Some(level)) => {
                    let label = walk.rows.levels[level].join().map_or("", |join| &join.label);
                    return Err(error.within(format_args!("in a row that {label} found no match for")));
                }
            }
        }
        Ok(())
    }

    fn count_into(&mut self, counters: &mut Counters) {
        counters.filtered += std::mem::take(&mut self.filtered);
        let Walk { rows, matchings, .. } = &mut self.walk;
        let joins = rows.levels.iter().map(|level| level.join().map(|join| &join.label));
        for (label, matching) in joins.chain(rows.lookups.iter().map(|lookup| Some(&lookup.label))).zip(matchings) {
            if let Some(label) = label {
                counters.joins.entry(label.clone()).or_default().add(&std::mem::take(matching));
            }
        }
    }
}

/// Takes the first layer's tuples through that layer and all after it.
fn descend(walk: &mut Walk, layers: &mut [Layer], block: &mut Block, take: &mut Take) -> Result {
    let [Layer { tuples, filter, next, expansion }, deeper @ ..] = layers else { return Ok(()) };
    let mark = walk.heap.mark();
    walk.drop_bad(tuples);
    if let Some(filter) = filter {
        filter.run(walk, tuples, block);
        let holds = filter.frame.result(0);
        tuples.retain(|at| holds[at] == Cell::TRUE);
        walk.heap.rewind(mark);
    }
    next.run(walk, tuples, block);
    match expansion {
        Some(expansion) => expansion.run(walk, tuples, &next.frame, block, &mut |walk, more, block| {
            std::mem::swap(&mut deeper[0].tuples, more);
            descend(walk, deeper, block, take)
        })?,
        None if walk.is_trial || tuples.origins.is_empty() => {}
        None => {
            if tuples.are_all {
                walk.has_given.fill(true);
            } else {
                let has_given = &mut walk.has_given[..];
                tuples.origins.iter().for_each(|&origin| has_given[usize::from(origin)] = true);
            }
            take(Batch { rows: tuples.rows(&walk.input), frame: &next.frame, heap: &mut walk.heap, block })?;
        }
    }
    walk.heap.rewind(mark);
    Ok(())
}

impl Pass<'_> {
    fn run(&mut self, walk: &mut Walk, tuples: &mut Tuples, block: &mut Block) {
        walk.evaluate(&mut self.frame, tuples, block);
        for &lookup in self.lookups.iter().filter(|_| !walk.is_trial) {
            let matching = &mut walk.matchings[walk.rows.levels.len() + lookup];
            let position = |at: usize| block.position(tuples.rows(&walk.input)[at]);
            walk.rows.lookups[lookup].count(&self.frame, &walk.heap, position, matching);
        }
    }
}

/// What the user knows a record as. `number` is its place among its stage's records.
fn origin_of(walk: &Walk, origin: usize, number: u64) -> Option<RowOrigin> {
    let (records, heap) = (walk.records.as_ref()?, &walk.heap);
    let line = if walk.are_joined { records.lines[origin].mantissa() as u64 } else { number };
    Some(match &walk.rows.columns.source {
        RowSource::Step(step) => {
            let text = records.describe(origin, &walk.rows.kinds, heap);
            RowOrigin { file: format!("the rows of the step {}", step.name), line, text }
        }
        RowSource::Files(_) => {
            let text = heap.text(without_line_end(records.texts[origin], &heap.bytes)).into();
            RowOrigin { file: heap.str(records.files[origin]).into(), line, text }
        }
    })
}
