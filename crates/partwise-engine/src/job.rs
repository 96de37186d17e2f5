//! What a front end tells the engine: a job is a list of stages, and each stage maps, shuffles and reduces.
//!
//! The last stage writes the output's rows. Every other writes records ([`partwise_format::records`]), which only
//! later stages read.

use std::path::PathBuf;
use std::sync::Arc;

use partwise_base::counters::Counters;
use partwise_base::{Error, Result, Watch};
use partwise_format::input::{Block, Layout, ReadOptions, Reader, Source};
use partwise_format::table::TableSpec;
use partwise_store::output::{Encoder, JobEntry, Part, Template};

use crate::{Collector, Files, GroupKeeper, Merge, Parts, Recipe, RowWriter, Side};

pub struct Job<'a> {
    /// The first gives [`Stage::shape`] its layout. All are opened and checked before any row is mapped.
    pub inputs: Vec<Input>,
    pub stages: Vec<Box<dyn Stage + 'a>>,
    /// The files besides the inputs that the job reads, as the user named them. No output may replace one.
    pub side_files: Vec<PathBuf>,
    /// What an incremental run needs to know of it, or why there can be none.
    pub recipe: Result<Recipe>,
}

/// Some files, and how to read them.
#[derive(Clone)]
pub struct Input {
    pub files: Arc<Files>,
    pub options: ReadOptions,
    /// Rows that are not counted add nothing to `read` or `skipped`, and a bad one always fails the job.
    pub is_counted: bool,
}

impl Input {
    pub fn counted(files: Arc<Files>, options: ReadOptions) -> Self {
        Self { files, options, is_counted: true }
    }
}

/// Where a stage gets rows: one of the job's inputs, or the records of an earlier stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feed {
    Input(usize),
    Stage(usize),
}

#[derive(Clone, Debug)]
pub struct Plan {
    /// They are mapped one after another, into one shuffle.
    pub feeds: Vec<Feed>,
    /// The stage reads these itself, through its [`Side`].
    pub side_feeds: Vec<Feed>,
    /// Whether the records of a [`Feed::Stage`] add to `read`.
    pub counts_stage_rows: bool,
    pub parts: Parts,
    pub flow: Flow,
    /// Only the first so many rows of each part are written. It needs rows that reach [`CopyRows`].
    pub top: Option<u64>,
    /// Named parts that get a file even with no rows.
    pub expected: Vec<Part>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// Rows go to their parts in input order, through [`Collector::copy_rows`].
    Copy,
    /// Pairs are sorted and reduced, each part by many threads.
    Reduce,
    /// The same, but a reducer sees a whole part, and is called even for an empty one.
    ReduceWholeParts,
}

impl Plan {
    /// The plan of a stage that reads the job's first input.
    pub fn new(parts: Parts, flow: Flow) -> Self {
        let (feeds, side_feeds) = (vec![Feed::Input(0)], Vec::new());
        Self { feeds, side_feeds, counts_stage_rows: false, parts, flow, top: None, expected: Vec::new() }
    }
}

pub trait Stage: Sync {
    fn plan(&self) -> &Plan;

    /// Asked just before the stage would run, in the process that the user started. A stage that says no is passed
    /// over: whoever reads it reads its first feed instead. The last stage is not asked.
    fn is_needed(&self, _side: &Side) -> Result<bool> {
        Ok(true)
    }

    /// Called once in each process, before its mappers or reducers are made.
    fn prepare(&self, _side: &Side) -> Result {
        Ok(())
    }

    /// One for each thread and each index in [`Plan::feeds`].
    fn mapper<'a>(&'a self, feed: usize, reader: &'a Reader) -> Box<dyn Mapper + 'a>;

    /// One for each thread.
    fn reducer(&self) -> Box<dyn Reducer + '_>;

    /// For a stage whose groups an incremental run can store. One for each thread.
    fn keeper(&self) -> Option<Box<dyn GroupKeeper + '_>> {
        None
    }

    /// How the output looks. Only the last stage is asked. `first` is the first source of the job's first input that
    /// has rows or a header.
    fn shape(&self, _first: Option<(&Source, &Layout)>) -> Result<Shape> {
        Ok(Shape::default())
    }

    /// A key that was given to [`Collector::tally`], as the user would write it.
    fn describe_key(&self, key: &[u8]) -> String {
        String::from_utf8_lossy(key).into()
    }

    /// Adds what only the stage knows, such as where a missing column is named, to an error that came of reading
    /// the job's input with this index.
    fn explain(&self, _input: usize, error: Error) -> Error {
        error
    }

    /// Makes notes from what the whole job counted. The marks in `counters` are this stage's own.
    fn review(&self, _counters: &Counters, _watch: &Watch) {}
}

impl<S: Stage + ?Sized> Stage for &S {
    fn plan(&self) -> &Plan {
        S::plan(self)
    }

    fn is_needed(&self, side: &Side) -> Result<bool> {
        S::is_needed(self, side)
    }

    fn prepare(&self, side: &Side) -> Result {
        S::prepare(self, side)
    }

    fn mapper<'a>(&'a self, feed: usize, reader: &'a Reader) -> Box<dyn Mapper + 'a> {
        S::mapper(self, feed, reader)
    }

    fn reducer(&self) -> Box<dyn Reducer + '_> {
        S::reducer(self)
    }

    fn keeper(&self) -> Option<Box<dyn GroupKeeper + '_>> {
        S::keeper(self)
    }

    fn shape(&self, first: Option<(&Source, &Layout)>) -> Result<Shape> {
        S::shape(self, first)
    }

    fn describe_key(&self, key: &[u8]) -> String {
        S::describe_key(self, key)
    }

    fn explain(&self, input: usize, error: Error) -> Error {
        S::explain(self, input, error)
    }

    fn review(&self, counters: &Counters, watch: &Watch) {
        S::review(self, counters, watch);
    }
}

pub trait Mapper {
    /// Maps `block.rows`. It rejects bad rows in the block, and counts those it filters in `out`.
    fn map(&mut self, block: &mut Block, out: &mut Collector) -> Result;
    fn finish(&mut self, _out: &mut Collector) -> Result {
        Ok(())
    }
}

pub trait Reducer {
    /// Reduces some whole groups of one part: all of them, if the plan asks for whole parts.
    fn reduce(&mut self, part: &Part, pairs: &mut Merge, out: &mut RowWriter) -> Result;
}

#[derive(Clone, Debug, Default)]
pub struct Shape {
    pub encoder: Encoder,
    /// The names of the parts, if the output is a folder.
    pub names: Option<Template>,
    pub table: Option<TableSpec>,
    pub job: JobEntry,
    /// Whether a part with no rows gets no file, as in Hadoop's `-lazyOutput`.
    pub omits_empty_parts: bool,
    /// Writes what starts each row of a part, where all parts share one stream.
    pub lead: Option<fn(&Part, &mut Vec<u8>)>,
}

/// The reducer for pairs whose values are finished rows.
pub struct CopyRows {
    pub top: Option<u64>,
}

impl Reducer for CopyRows {
    fn reduce(&mut self, _: &Part, pairs: &mut Merge, out: &mut RowWriter) -> Result {
        for _ in 0..self.top.unwrap_or(u64::MAX) {
            let Some(pair) = pairs.peek() else { break };
            out.push(pair.value, 1)?;
            pairs.advance()?;
        }
        Ok(())
    }
}
