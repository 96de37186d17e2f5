//! The reduce side of `group`: gathers a batch of whole groups, computes their output, and writes their rows.

use partwise_base::{Error, Result, quoted};
use partwise_engine::key::{Keys, append, same};
use partwise_engine::{BATCH, Merge, Pair, Parts, Reducer, Reorder, RowWriter};
use partwise_store::output::Part;

use super::Group;
use super::fold::States;
use super::scope::List;
use crate::order::Order;
use crate::program::{Frame, Input};
use crate::value::{Cell, Heap, key};

pub struct GroupReducer<'a> {
    job: &'a Group,
    groups: Keys,
    states: States,
    /// For each key, then each list: its cell in each group.
    columns: Vec<Vec<Cell>>,
    /// The key of the last value of a list.
    last: Vec<u8>,
    heap: Heap,
    /// For states on their way from a pair.
    passing: Heap,
    having: Option<Frame<'a>>,
    frame: Frame<'a>,
    /// The groups that `--having` keeps.
    kept: Vec<usize>,
    text: Vec<u8>,
    order_key: Vec<u8>,
    record: Vec<u8>,
}

/// A batch ends early once its groups hold this much text.
const BATCH_BYTES: usize = 256 << 10;

impl Reducer for GroupReducer<'_> {
    fn reduce(&mut self, _: &Part, pairs: &mut Merge, out: &mut RowWriter) -> Result {
        // As in SQL, a total over no rows is still a row.
        if pairs.peek().is_none() && self.job.keys.is_empty() && !self.job.route.is_routed {
            self.begin_group(&[]);
        }
        while let Some(pair) = pairs.peek() {
            if self.groups.is_empty() || !same(self.groups.get(self.groups.len() - 1), pair.group()) {
                if self.groups.len() == BATCH || self.heap.bytes.len() + self.states.memory() > BATCH_BYTES {
                    self.write_groups(out)?;
                }
                self.begin_group(pair.group());
            }
            if pair.key.len() == pair.group_len {
                self.states.merge(self.groups.len() - 1, pair.value, &mut self.passing)?;
                self.passing.reset(0);
            } else {
                out.check_interrupt()?;
                self.add_to_list(pair)?;
            }
            pairs.advance()?;
        }
        self.write_groups(out)
    }
}

impl<'a> GroupReducer<'a> {
    pub fn new(job: &'a Group) -> Self {
        let (groups, last, heap, passing, kept, text, order_key, record) = Default::default();
        let columns = vec![Vec::new(); job.keys.len() + job.aggregates.lists.len()];
        let (having, frame) = (job.having.as_ref().map(|having| having.frame()), job.program.frame());
        Self {
            job,
            groups,
            states: job.states(),
            columns,
            last,
            heap,
            passing,
            having,
            frame,
            kept,
            text,
            order_key,
            record,
        }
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
        let (keys, lists) = self.columns.split_at_mut(self.job.keys.len());
        for (column, &kind) in keys.iter_mut().zip(&self.job.keys) {
            column.push(key::take(kind, &mut rest, &mut self.heap));
        }
        for (column, list) in lists.iter_mut().zip(&self.job.aggregates.lists) {
            column.push(if matches!(list, List::Distinct(_)) { Cell::integer(0) } else { Cell::NULL });
        }
    }

    /// A list's values come one after another, so its text is always the last in the heap.
    fn add_to_list(&mut self, pair: Pair) -> Result {
        let index = usize::from(pair.key[pair.group_len]);
        let cell = &mut self.columns[self.job.keys.len() + index][self.groups.len() - 1];
        match &self.job.aggregates.lists[index] {
            List::Distinct(_) if self.last == pair.key && *cell != Cell::integer(0) => {}
            List::Distinct(_) => {
                *cell = Cell::integer(cell.mantissa() + 1);
                pair.key.clone_into(&mut self.last);
            }
            List::Joined { separator, .. } => {
                let (start, separator) =
                    if cell.is_value() { (cell.range().start, &separator[..]) } else { (self.heap.bytes.len(), "") };
                if !self.heap.has_room(separator.len() + pair.value.len()) {
                    return Err(self.failure(self.groups.len() - 1, "string_agg gives more than 2 GiB of text"));
                }
                self.heap.bytes.extend_from_slice(separator.as_bytes());
                self.heap.bytes.extend_from_slice(pair.value);
                *cell = Cell::text(start..self.heap.bytes.len());
            }
        }
        Ok(())
    }

    fn failure(&self, group: usize, problem: &str) -> Error {
        let key = self.groups.get(group);
        let described = key::describe(self.job.keys.iter().copied(), &key[self.parts().prefix(key).len()..]);
        match self.job.keys.is_empty() {
            true => Error::failed(problem),
            false => Error::failed(format_args!("in the group {}, {problem}", quoted(described.as_bytes()))),
        }
    }

    /// Runs a program on the groups in `kept`, and returns the first that a fault reaches.
    fn run(&mut self, is_having: bool) -> Result {
        let Self { job, states, columns, heap, kept, .. } = self;
        let Some(frame) = (if is_having { self.having.as_mut() } else { Some(&mut self.frame) }) else { return Ok(()) };
        frame.load(kept.len(), |input, cells| {
            let cells = cells.iter_mut().zip(kept.iter());
            match input {
                Input::Fold(index) => cells.for_each(|(cell, &group)| *cell = states.result(index, group, heap)),
                Input::Key(index) => cells.for_each(|(cell, &group)| *cell = columns[index][group]),
                Input::List(index) => cells.for_each(|(cell, &group)| *cell = columns[job.keys.len() + index][group]),
                Input::Field(_) | Input::Carried(_) => {}
            }
        });
        frame.run(heap);
        let rows = if heap.faults.is_empty() { 0 } else { kept.len() };
        match (0..rows).find_map(|at| Some((kept[at], frame.fault(at, heap)?))) {
            Some((group, problem)) => Err(self.failure(group, &problem)),
            None => Ok(()),
        }
    }

    fn write_groups(&mut self, out: &mut RowWriter) -> Result {
        for &index in &self.job.read_keys {
            for &key in &self.columns[index] {
                crate::padding::check(index, self.heap.text(key), &mut out.counters.warnings);
            }
        }
        self.kept.clear();
        self.kept.extend(0..self.groups.len());
        self.run(true)?;
        if let Some(having) = &self.having {
            self.kept.retain(|&group| having.result(0)[group] == Cell::TRUE);
        }
        self.run(false)?;

        let job = self.job;
        let values: Vec<_> = (0..job.output.values().len()).map(|result| self.frame.result(result)).collect();
        let order = job.order.columns(&self.frame, values.len());
        job.order.mark(&order, job.numbers, &mut self.heap, &mut out.counters.marks);
        for (at, &group) in self.kept.iter().enumerate() {
            self.text.clear();
            job.output.put(&values, at, &self.heap, &mut self.text).map_err(|problem| self.failure(group, &problem))?;
            if job.is_reordered {
                let key = self.groups.get(group);
                let (prefix, key) = key.split_at(self.parts().prefix(key).len());
                prefix.clone_into(&mut self.order_key);
                Order::put(&order, at, &self.heap, &mut self.order_key);
                self.order_key.extend_from_slice(key);
                self.record.clear();
                Reorder::put(&mut self.record, &self.order_key, &self.text);
                out.push(&self.record, 1)?;
            } else {
                out.push(&self.text, 1)?;
            }
        }
        self.groups.clear();
        self.states.clear();
        self.columns.iter_mut().for_each(Vec::clear);
        self.heap.reset(0);
        Ok(())
    }
}
