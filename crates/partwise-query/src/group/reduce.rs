//! The reduce side of `group`: gathers a batch of whole groups, computes their output, and writes their rows.

use partwise_base::{Error, Result, quoted};
use partwise_engine::key::{Keys, append, first_16, same};
use partwise_engine::{BATCH, Merge, Parts, Reducer, Reorder, RowWriter};
use partwise_store::output::Part;

use super::Group;
use crate::aggregate::{ReduceRoom, States};
use crate::program::{Frame, ProgramInput, pass_on_findings};
use crate::value::{Cell, Heap, key};
use crate::window::put_with_value;

pub struct GroupReducer<'a> {
    job: &'a Group,
    groups: Keys,
    states: States,
    /// The size of the pairs that the groups came from.
    bytes: usize,
    /// For each key, its cell in each group.
    columns: Vec<Vec<Cell>>,
    heap: Heap,
    having: Option<Frame<'a>>,
    frame: Frame<'a>,
    /// The groups that `--having` keeps.
    kept: Vec<usize>,
    text: Vec<u8>,
    order_key: Vec<u8>,
    record: Vec<u8>,
}

/// A batch ends early once its groups have come from so many bytes.
const BATCH_BYTES: usize = 256 << 10;

impl Reducer for GroupReducer<'_> {
    fn reduce(&mut self, _: &Part, pairs: &mut Merge, out: &mut RowWriter) -> Result {
        // As in SQL, a total over no rows is still a row.
        if pairs.peek().is_none() && self.job.keys.is_empty() && !self.job.route.is_routed {
            self.begin_group(&[]);
        }
        while let Some(pair) = pairs.peek() {
            if self.groups.is_empty() || !same(self.groups.get(self.groups.len() - 1), pair.group()) {
                if self.groups.len() == BATCH || self.bytes > BATCH_BYTES {
                    self.write_groups(out)?;
                }
                self.begin_group(pair.group());
            }
            let (group, aggregates) = (self.groups.len() - 1, &self.job.aggregates);
            self.bytes += pair.key.len() + pair.value.len();
            if self.bytes > BATCH_BYTES {
                out.check_interrupt()?;
            }
            if let Some((&sorted, key)) = pair.key[pair.group_len..].split_first() {
                let index = aggregates.sorted[usize::from(sorted)];
                let added = self.states.add_sorted(&aggregates.uses, index, group, [key, pair.value]);
                added.map_err(|error| self.failure(group, error))?;
            } else {
                self.states.merge(group, pair.value)?;
            }
            pairs.advance()?;
        }
        self.write_groups(out)
    }
}

impl<'a> GroupReducer<'a> {
    pub fn new(job: &'a Group) -> Self {
        let (groups, bytes, heap, kept, text, order_key, record) = Default::default();
        let (uses, settings) = (&job.aggregates.uses, job.settings.get().expect("a stage is prepared first"));
        let states = States::new(uses, ReduceRoom::new(settings, uses.len()));
        let columns = vec![Vec::new(); job.keys.len()];
        let (having, frame) = (job.having.as_ref().map(|having| having.frame()), job.program.frame());
        Self { job, groups, states, bytes, columns, heap, having, frame, kept, text, order_key, record }
    }

    fn parts(&self) -> Parts {
        self.job.plan.parts
    }

    #[inline(always)]
    fn begin_group(&mut self, group: &[u8]) {
        append(&mut self.groups.bytes, group);
        self.groups.end();
        self.states.grow(self.groups.len());
        let mut rest = &group[self.parts().prefix(group).len()..];
        for (column, &kind) in self.columns.iter_mut().zip(&self.job.keys) {
            column.push(key::take(kind, &mut rest, &mut self.heap));
        }
    }

    /// Says which group `error` is about.
    fn failure(&self, group: usize, mut error: Error) -> Error {
        if !self.job.keys.is_empty() {
            let key = self.groups.get(group);
            let described = key::describe(self.job.keys.iter().copied(), &key[self.parts().prefix(key).len()..]);
            error.cause = format!("in the group {}, {}", quoted(described.as_bytes()), error.cause);
        }
        error
    }

    /// Runs a program on the groups in `kept`, and fails at the first that a fault reaches.
    fn run(&mut self, is_having: bool) -> Result {
        let Self { states, columns, heap, kept, .. } = self;
        let Some(frame) = (if is_having { self.having.as_mut() } else { Some(&mut self.frame) }) else { return Ok(()) };
        let mut loaded = Ok(());
        frame.load(kept.len(), |input, cells| match input {
            ProgramInput::Key(index) => {
                cells.iter_mut().zip(&*kept).for_each(|(cell, &group)| *cell = columns[index][group])
            }
            ProgramInput::Aggregate(index) if loaded.is_ok() => loaded = states.results(index, kept, cells, heap),
            _ => {}
        });
        loaded?;
        frame.run(heap);
        let rows = if heap.faults.is_empty() { 0 } else { kept.len() };
        match (0..rows).find_map(|at| Some((kept[at], frame.error(at, heap)?))) {
            Some((group, error)) => Err(self.failure(group, error)),
            None => Ok(()),
        }
    }

    fn write_groups(&mut self, out: &mut RowWriter) -> Result {
        for &index in &self.job.read_keys {
            for &key in &self.columns[index] {
                crate::padding::check(index, self.heap.text(key), &mut out.counters.warnings);
            }
        }
        self.states.finish_merging()?;
        self.kept.clear();
        self.kept.extend(0..self.groups.len());
        self.run(true)?;
        if let Some(having) = &self.having {
            self.kept.retain(|&group| having.result(0)[group] == Cell::TRUE);
        }
        self.run(false)?;

        let job = self.job;
        let position = |at: usize| (first_16(self.groups.get(self.kept[at])) as u64).swap_bytes();
        job.reading.rows.count_later_lookups((&job.program, &self.frame), &self.heap, position, &mut out.counters);
        let values: Vec<_> = (0..job.output.values().len()).map(|result| self.frame.result(result)).collect();
        let order = job.order.columns(&self.frame, values.len());
        job.order.mark(&order, job.numbers, &mut self.heap, &mut out.counters.marks);
        let (is_batched, mut rows) = (out.takes_batches() && !job.is_reordered, 0);
        for (at, &group) in self.kept.iter().enumerate() {
            job.output
                .put(&values, at, &self.heap, &mut self.text)
                .map_err(|problem| self.failure(group, Error::failed(problem)))?;
            rows += 1;
            if is_batched && self.text.len() < BATCH_BYTES && at + 1 < self.kept.len() {
                continue;
            } else if job.is_reordered {
                let key = self.groups.get(group);
                let (prefix, key) = key.split_at(self.parts().prefix(key).len());
                prefix.clone_into(&mut self.order_key);
                let value_len = job.order.put_per(&order, at, &self.heap, &mut self.order_key);
                self.order_key.extend_from_slice(key);
                self.record.clear();
                match job.order.per {
                    0 => Reorder::put(&mut self.record, &self.order_key, &self.text),
                    _ => put_with_value(&mut self.record, &mut self.order_key, value_len, &self.text),
                }
                out.push(&self.record, 1)?;
            } else {
                out.push(&self.text, rows)?;
            }
            self.text.clear();
            rows = 0;
        }
        self.groups.clear();
        self.states.clear(&job.aggregates.uses);
        self.bytes = 0;
        pass_on_findings(&mut self.heap, &mut out.counters);
        self.columns.iter_mut().for_each(Vec::clear);
        self.heap.reset(0);
        Ok(())
    }
}
