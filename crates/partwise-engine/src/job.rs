//! What a job tells the engine. Declarative, typed and streaming jobs all come down to this.

use std::collections::BTreeSet;
use std::path::PathBuf;

use partwise_base::counters::Mark;
use partwise_base::{Error, Result, Watch};
use partwise_format::input::{Block, Layout, ReadOptions, Reader, Source};
use partwise_format::table::TableSpec;
use partwise_store::output::{Encoder, JobEntry, Part, Template};

use crate::{Collector, Merge, Parts, RowWriter};

pub trait Job: Sync {
    fn plan(&self) -> &Plan;
    fn read_options(&self) -> &ReadOptions;
    /// How the output looks. `first` is the first source that has rows or a header.
    fn shape(&self, first: Option<(&Source, &Layout)>) -> Result<Shape>;
    /// One for each thread.
    fn mapper<'a>(&'a self, reader: &'a Reader) -> Box<dyn Mapper + 'a>;
    /// One for each thread.
    fn reducer(&self) -> Box<dyn Reducer + '_>;
    /// A key that was given to [`Collector::tally`], as the user would write it.
    fn describe_key(&self, key: &[u8]) -> String;
    /// Adds to an error what only the job knows, such as where a missing column is named.
    fn explain(&self, error: Error) -> Error {
        error
    }
    /// Makes notes from what the whole input showed.
    fn review(&self, _marks: &BTreeSet<Mark>, _watch: &Watch) {}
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

#[derive(Clone, Debug)]
pub struct Plan {
    pub parts: Parts,
    pub flow: Flow,
    /// Only the first so many rows of each part are written. It needs rows that reach [`CopyRows`].
    pub top: Option<u64>,
    /// Named parts that get a file even with no rows.
    pub expected: Vec<Part>,
    /// The local files besides the input that the job reads, as the user named them.
    pub side_files: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// Rows go to their parts in input order, through [`Collector::copy_rows`].
    Copy,
    /// Pairs are sorted and reduced, each part by many threads.
    Reduce,
    /// The same, but a reducer sees a whole part, and is called even for an empty one.
    ReduceWholeParts,
    /// The reduced rows are sorted again, through [`RowWriter::push_ordered`].
    Reorder,
}

impl Plan {
    pub fn new(parts: Parts, flow: Flow) -> Self {
        Self { parts, flow, top: None, expected: Vec::new(), side_files: Vec::new() }
    }

    /// The parts and the top of the shuffle that the map fills.
    pub fn map_side(&self) -> (Parts, Option<u64>) {
        match (self.flow, self.parts) {
            (Flow::Reorder, Parts::Ranges(_)) => (Parts::ONE, None),
            (Flow::Reorder, parts) => (parts, None),
            (_, parts) => (parts, self.top),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Shape {
    pub encoder: Encoder,
    /// The names of the parts, if the output is a folder.
    pub names: Option<Template>,
    pub table: Option<TableSpec>,
    pub job: JobEntry,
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
