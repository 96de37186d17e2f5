//! One batch of input rows on its way through the levels: runs programs on it, and keeps track of each row's fate.

use std::ops::Index;

use partwise_base::counters::Matching;
use partwise_base::{Error, Result};
use partwise_format::input::{Block, Reader, Row, RowList};

use super::record::Records;
use super::scope::Carried;
use super::{RowPipeline, fields};
use crate::program::{Frame, ProgramInput};
use crate::value::{Cell, Heap};

/// Good rows, in order, and the results for each. Those that came from one input row share that row's position.
pub struct Batch<'a, 'p> {
    /// The input row of each.
    pub rows: TupleRows<'a>,
    pub frame: &'a Frame<'p>,
    /// It has the block's bytes for now.
    pub heap: &'a mut Heap,
    pub block: &'a Block,
}

/// The input row of each tuple, by the tuple's index.
#[derive(Clone, Copy)]
pub struct TupleRows<'a> {
    input: &'a [Row],
    origins: &'a [u16],
}

impl TupleRows<'_> {
    #[inline]
    pub fn len(self) -> usize {
        self.origins.len()
    }
}

impl Index<usize> for TupleRows<'_> {
    type Output = Row;

    #[inline]
    fn index(&self, at: usize) -> &Row {
        &self.input[usize::from(self.origins[at])]
    }
}

pub type Take<'t> = dyn FnMut(Batch) -> Result + 't;

/// Up to a batch of rows that have passed some levels.
#[derive(Default)]
pub struct Tuples {
    /// The index of each one's row in the batch of input.
    pub origins: Vec<u16>,
    /// Whether those are all its rows, each once.
    pub are_all: bool,
    /// What those levels added, level after level.
    pub columns: Vec<Vec<Cell>>,
}

pub struct Walk<'a> {
    pub rows: &'a RowPipeline,
    pub reader: &'a Reader,
    /// It holds the block's bytes, except while columns are filled from the block.
    pub heap: Heap,
    /// The batch of input; and the row of each tuple, for a program that reads fields when they are not all.
    pub input: Vec<Row>,
    pub gathered: Vec<Row>,
    /// The batch of input, if it is records.
    pub records: Option<Records>,
    pub are_joined: bool,
    /// For each input row: why it is bad, and whether it has given a row.
    pub errors: Vec<Option<Error>>,
    pub has_errors: bool,
    pub has_given: Vec<bool>,
    /// On a trial, rows go to nobody and nothing is counted.
    pub is_trial: bool,
    /// For each level, then each lookup.
    pub matchings: Vec<Matching>,
}

impl Tuples {
    pub fn rows<'a>(&'a self, input: &'a [Row]) -> TupleRows<'a> {
        TupleRows { input, origins: &self.origins }
    }

    /// Keeps those for whose index `keeps` holds.
    #[inline]
    pub fn retain(&mut self, keeps: impl Fn(usize) -> bool) {
        let count = self.origins.len();
        retain(&mut self.origins, &keeps);
        self.are_all &= self.origins.len() == count;
        for column in &mut self.columns {
            retain(column, &keeps);
        }
    }
}

/// Without a branch, since what a filter keeps is too random to predict.
#[inline]
fn retain<T: Copy>(items: &mut Vec<T>, keeps: &impl Fn(usize) -> bool) {
    let mut kept = 0;
    for at in 0..items.len() {
        items[kept] = items[at];
        kept += usize::from(keeps(at));
    }
    items.truncate(kept);
}

impl Walk<'_> {
    /// Leaves the results for `tuples` in `frame`. A fault makes its input row bad, and drops all tuples of that row.
    pub fn evaluate(&mut self, frame: &mut Frame, tuples: &mut Tuples, block: &mut Block) {
        let mark = self.heap.mark();
        loop {
            self.load(frame, tuples, block);
            frame.run(&mut self.heap);
            let mut are_all_good = true;
            if !self.heap.faults.is_empty() {
                for (at, &origin) in tuples.origins.iter().enumerate() {
                    if !self.is_bad(origin)
                        && let Some(error) = frame.error(at, &self.heap)
                    {
                        self.spoil(origin, error);
                        are_all_good = false;
                    }
                }
                self.heap.faults.clear();
            }
            if are_all_good {
                return;
            }
            // Bad rows are rare, so running again without them is simpler than closing the gaps in every column.
            self.drop_bad(tuples);
            self.heap.rewind(mark);
        }
    }

    #[inline]
    pub fn is_bad(&self, origin: u16) -> bool {
        self.has_errors && self.errors[usize::from(origin)].is_some()
    }

    #[cold]
    pub fn spoil(&mut self, origin: u16, error: Error) {
        self.errors[usize::from(origin)].get_or_insert(error);
        self.has_errors = true;
    }

    pub fn drop_bad(&self, tuples: &mut Tuples) {
        if self.has_errors {
            let are_good: Vec<_> = tuples.origins.iter().map(|&origin| !self.is_bad(origin)).collect();
            tuples.retain(|at| are_good[at]);
        }
    }

    /// For a table's row that a full join found no match for: that join's level.
    #[inline]
    pub fn unmatched_at(&self, origin: u16) -> Option<usize> {
        *self.records.as_ref()?.unmatched_at.get(usize::from(origin))?
    }

    fn load(&mut self, frame: &mut Frame, tuples: &Tuples, block: &mut Block) {
        let carried = &self.rows.carried;
        let is_of_level =
            |input| matches!(input, ProgramInput::Carried(at) if matches!(carried[at], Carried::Level { .. }));
        if !tuples.are_all && !frame.inputs().all(is_of_level) {
            self.gathered.resize(tuples.origins.len(), Row::default());
            gather(&self.input, &tuples.origins, &mut self.gathered);
        }
        let rows = if tuples.are_all { RowList::in_order(&self.input) } else { RowList::any(&self.gathered) };
        if block.layout.is_typed && self.rows.nulls.is_empty() {
            frame.load_typed(tuples.origins.len(), |index, kind, out| {
                fields::fill_typed(&block.columns[index], kind, rows, &self.rows.times, &mut self.heap, out)
            });
        }
        std::mem::swap(&mut self.heap.bytes, &mut block.bytes);
        frame.load(tuples.origins.len(), |input, column| match (input, &self.records) {
            (ProgramInput::Field(index), None) => fields::fill(index, rows, block, &self.rows.nulls, column),
            (ProgramInput::Field(index), Some(records)) => gather(&records.values[index], &tuples.origins, column),
            (ProgramInput::Carried(index), _) => self.fill_carried(carried[index], (tuples, rows), block, column),
            _ => unreachable!("a row's program reads only rows"),
        });
        std::mem::swap(&mut self.heap.bytes, &mut block.bytes);
    }

    fn fill_carried(&self, carried: Carried, (tuples, rows): (&Tuples, RowList), block: &mut Block, out: &mut [Cell]) {
        let rows = out.iter_mut().zip(rows.rows);
        match (carried, &self.records) {
            (Carried::Level { level, column }, _) => {
                let earlier: usize = self.rows.levels[..level].iter().map(|level| level.gives.len()).sum();
                out.copy_from_slice(&tuples.columns[earlier + column]);
            }
            (Carried::Row | Carried::Line, Some(records)) => gather(&records.texts, &tuples.origins, out),
            (Carried::FileName, Some(records)) => gather(&records.files, &tuples.origins, out),
            (Carried::LineNumber, Some(records)) => gather(&records.lines, &tuples.origins, out),
            (Carried::Row | Carried::Line, None) => rows.for_each(|(cell, row)| *cell = Cell::text(row.span())),
            (Carried::LineNumber, None) => rows.for_each(|(cell, &row)| *cell = Cell::integer(block.line(row) as i64)),
            (Carried::FileName, None) => {
                let start = block.bytes.len();
                block.bytes.extend_from_slice(self.reader.sources()[block.source].name.as_bytes());
                out.fill(Cell::text(start..block.bytes.len()));
            }
        }
        match carried {
            Carried::Line => out.iter_mut().for_each(|cell| *cell = without_line_end(*cell, &block.bytes)),
            Carried::FileName => out.iter_mut().for_each(|cell| *cell = last_component(*cell, &block.bytes)),
            _ => {}
        }
    }
}

/// Sets each of `out` to the item whose index stands at its place in `indexes`.
#[inline]
pub fn gather<T: Copy>(items: &[T], indexes: &[u16], out: &mut [T]) {
    for (out, &index) in out.iter_mut().zip(indexes) {
        *out = items[usize::from(index)];
    }
}

/// An empty line is null.
#[inline]
pub fn without_line_end(row: Cell, bytes: &[u8]) -> Cell {
    let (start, text) = (row.range().start, &bytes[row.range()]);
    let text = text.strip_suffix(b"\n").unwrap_or(text);
    let text = text.strip_suffix(b"\r").unwrap_or(text);
    Cell::text(start..start + text.len()).only_if(!text.is_empty())
}

fn last_component(path: Cell, bytes: &[u8]) -> Cell {
    let (end, path) = (path.range().end, &bytes[path.range()]);
    let len = path.iter().rev().take_while(|&&byte| !std::path::is_separator(byte.into())).count();
    Cell::text(end - len..end).only_if(len > 0)
}
