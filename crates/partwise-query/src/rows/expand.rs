//! Runs one level: gives each tuple's elements or matches to the next layer, a batch at a time.

use partwise_base::counters::Matching;
use partwise_base::{Error, Remedy, Result, quoted};
use partwise_engine::key::Keys;
use partwise_engine::{BATCH, TextColumns};
use partwise_format::input::Block;

use super::level::{Action, Join, JoinKind, Level, Matches};
use super::record::Found;
use super::walk::{Tuples, Walk, gather};
use crate::functions::{Expand, ListProgress};
use crate::index::{Index, Loose, describe_texts};
use crate::program::Frame;
use crate::syntax::Span;
use crate::value::{Cell, Heap, HeapMark, Kind, encode, key};

/// One thread's state for a level.
pub struct Expansion<'a> {
    depth: usize,
    level: &'a Level,
    pending: Pending,
    /// How many elements each input row has given.
    counts: Vec<u64>,
    keys: Keys,
    numbers: Vec<u32>,
    loose: Loose,
}

/// The rows that the level has made and not yet passed on.
#[derive(Default)]
struct Pending {
    /// The tuple that each came from.
    parents: Vec<u16>,
    columns: Vec<Vec<Cell>>,
    tuples: Tuples,
}

/// Takes a batch of tuples on, and may leave other buffers in their place.
type Deeper<'d> = dyn FnMut(&mut Walk, &mut Tuples, &mut Block) -> Result + 'd;

/// One batch of tuples at a level.
struct LevelRun<'r, 'a> {
    walk: &'r mut Walk<'a>,
    tuples: &'r Tuples,
    block: &'r mut Block,
    pending: &'r mut Pending,
    deeper: &'r mut Deeper<'r>,
    /// What is on the heap after this belongs to pending rows.
    mark: HeapMark,
}

impl<'a> Expansion<'a> {
    pub fn new(depth: usize, level: &'a Level) -> Self {
        let pending = Pending { columns: vec![Vec::new(); level.gives.len()], ..Pending::default() };
        let (counts, keys, numbers, loose) = Default::default();
        Self { depth, level, pending, counts, keys, numbers, loose }
    }

    pub fn begin_input(&mut self, rows: usize) {
        self.counts.clear();
        self.counts.resize(rows, 0);
    }

    /// `frame` has what the level takes from each of `tuples`.
    pub fn run<'r>(
        &'r mut self,
        walk: &'r mut Walk,
        tuples: &'r Tuples,
        frame: &Frame,
        block: &'r mut Block,
        deeper: &'r mut Deeper<'r>,
    ) -> Result {
        let Self { depth, level, pending, counts, keys, numbers, loose } = self;
        let args: Vec<_> = (0..level.takes.len()).map(|result| frame.result(result)).collect();
        let mut run = LevelRun { mark: walk.heap.mark(), walk, tuples, block, pending, deeper };
        match &level.action {
            Action::Each { expand, has_place, span } => run.each(expand, *has_place, span, &args, counts)?,
            Action::Join(join) => {
                make_keys(&level.takes, &args, &run.walk.heap, keys);
                let mut probe = Probe { depth: *depth, level, join, args: &args, keys, loose };
                match join.matches.get().expect("a stage loads its tables before it maps") {
                    Matches::InMemory(index) => probe.in_memory(index, numbers, &mut run)?,
                    Matches::InRecord(_) => probe.in_records(&mut run)?,
                }
            }
        }
        run.pass_on()
    }
}

/// Makes a join's key for each row of `columns`.
pub fn make_keys(kinds: &[Kind], columns: &[&[Cell]], heap: &Heap, keys: &mut Keys) {
    let count = columns[0].len();
    let texts = TextColumns { count, lead_len: 0, lead: |_| 0, bytes: &heap.bytes, columns, range: Cell::range };
    if kinds.iter().all(|&kind| kind == Kind::Text) && keys.fill_with_texts(&texts) {
        return;
    }
    keys.clear();
    for at in 0..count {
        for (&kind, column) in kinds.iter().zip(columns) {
            key::put(kind, column[at], heap, &mut keys.bytes);
        }
        keys.end();
    }
}

/// Null matches nothing, and nor does empty text, which is null once it is written.
#[inline]
pub fn can_match(kinds: &[Kind], columns: &[&[Cell]], at: usize) -> bool {
    let is_value = |(&kind, column): (&Kind, &&[Cell])| match kind {
        Kind::Text => !column[at].range().is_empty(),
        _ => column[at].is_value(),
    };
    kinds.iter().zip(columns).all(is_value)
}

impl LevelRun<'_, '_> {
    fn each(&mut self, expand: &Expand, has_place: bool, span: &Span, args: &[&[Cell]], counts: &mut [u64]) -> Result {
        let (mut cells, most) = (vec![Cell::NULL; args.len()], self.walk.rows.max_each);
        for (at, &origin) in self.tuples.origins.iter().enumerate() {
            if self.walk.unmatched_at(origin).is_some() {
                self.add_nulls(at)?;
                continue;
            }
            for (cell, column) in cells.iter_mut().zip(args) {
                *cell = column[at];
            }
            let (mut progress, mut places, mut has_ended) = (ListProgress::default(), 0, false);
            while !has_ended && !self.walk.is_bad(origin) {
                let Pending { parents, columns, .. } = &mut *self.pending;
                let expanded = expand(&cells, &mut progress, &mut self.walk.heap, columns);
                let added = (columns[0].len() - parents.len()) as i64;
                // Most lists are short, and a loop of exactly their length would be mispredicted.
                parents.extend_from_slice(&[at as u16; 16]);
                parents.resize(columns[0].len(), at as u16);
                if let (true, Some(column)) = (has_place, columns.last_mut()) {
                    column.extend((places + 1..=places + added).map(Cell::integer));
                    places += added;
                }
                let count = &mut counts[usize::from(origin)];
                *count += added as u64;
                match expanded {
                    Ok(_) if progress.least_len.max(*count) > most => self.walk.spoil(origin, too_many(span, most)),
                    Ok(is_end) => has_ended = is_end,
                    Err(fault) => self.walk.spoil(origin, list_error(span, fault, &self.walk.heap)),
                }
                if has_ended { self.pass_on_if_full()? } else { self.pass_on()? }
            }
        }
        Ok(())
    }

    /// Adds the table's rows in `rows` for the tuple `at`, and returns how many there are.
    #[inline(always)]
    fn add_matches(&mut self, at: usize, mut rows: &[u8], kinds: &[Kind]) -> Result<u64> {
        let mut count = 0;
        while rows.split_off_first().is_some() {
            self.pending.parents.push(at as u16);
            for (column, &kind) in self.pending.columns.iter_mut().zip(kinds) {
                column.push(encode::take(kind, &mut rows, &mut self.walk.heap));
            }
            count += 1;
            self.pass_on_if_full()?;
        }
        Ok(count)
    }

    fn add_nulls(&mut self, at: usize) -> Result {
        self.pending.parents.push(at as u16);
        for column in &mut self.pending.columns {
            column.push(Cell::NULL);
        }
        self.pass_on_if_full()
    }

    #[inline(always)]
    fn pass_on_if_full(&mut self) -> Result {
        if self.pending.parents.len() >= BATCH { self.pass_on() } else { Ok(()) }
    }

    #[inline(never)]
    fn pass_on(&mut self) -> Result {
        let Pending { parents, columns, tuples: next } = &mut *self.pending;
        self.walk.reader.watch().check()?;
        // A list may run a little past a batch. Two halves are quicker than a full batch and a sliver.
        let step = parents.len().div_ceil(parents.len().div_ceil(BATCH).max(1)).max(1);
        for (start, parents) in (0..).step_by(step).zip(parents.chunks(step)) {
            let are_all = parents.len() == self.tuples.origins.len()
                && (0..).zip(parents).fold(true, |all, (at, &parent)| all & (at == parent));
            next.are_all = are_all && self.tuples.are_all;
            inherit(&self.tuples.origins, (parents, are_all), &mut next.origins);
            next.columns.resize(self.tuples.columns.len() + columns.len(), Vec::new());
            let (inherited, own) = next.columns.split_at_mut(self.tuples.columns.len());
            for (column, out) in self.tuples.columns.iter().zip(inherited) {
                inherit(column, (parents, are_all), out);
            }
            for (column, out) in columns.iter().zip(own) {
                column[start..][..parents.len()].clone_into(out);
            }
            (self.deeper)(self.walk, next, self.block)?;
        }
        parents.clear();
        columns.iter_mut().for_each(Vec::clear);
        self.walk.heap.rewind(self.mark);
        Ok(())
    }
}

/// `are_all` says that the parents are all the items, each once.
fn inherit<T: Copy + Default>(items: &[T], (parents, are_all): (&[u16], bool), out: &mut Vec<T>) {
    out.resize(parents.len(), T::default());
    if are_all { out.copy_from_slice(items) } else { gather(items, parents, out) }
}

fn too_many(span: &Span, most: u64) -> Error {
    let error = Error::failed(format_args!("`{}` in --each gives more than {most} rows for one row", span.text()));
    error.advising(Remedy::raise("max-each"))
}

fn list_error(span: &Span, fault: Cell, heap: &Heap) -> Error {
    let fault = heap.fault_in(fault).expect("a list fails with a fault");
    let subject = if fault.text == Cell::NULL { String::new() } else { format!(": {}", quoted(heap.text(fault.text))) };
    fault.problem.advise(Error::failed(format_args!("`{}` in --each{subject} {}", span.text(), fault.problem.cause)))
}

/// The keys of a batch of tuples at a join.
struct Probe<'p> {
    depth: usize,
    level: &'p Level,
    join: &'p Join,
    args: &'p [&'p [Cell]],
    keys: &'p Keys,
    loose: &'p mut Loose,
}

impl Probe<'_> {
    fn in_memory(&mut self, index: &Index, numbers: &mut Vec<u32>, run: &mut LevelRun) -> Result {
        index.find(self.keys, numbers);
        let may_be_unmatched = run.walk.are_joined;
        if index.has_unique_keys() && !may_be_unmatched {
            return self.one_to_one(index, numbers, run);
        }
        for (at, &number) in numbers.iter().enumerate() {
            if may_be_unmatched && self.is_from_later_table(at, run) {
                run.add_nulls(at)?;
                continue;
            }
            let count = run.add_matches(at, index.rows(number), &self.level.gives)?;
            if count != 1 {
                let near = if count == 0 { self.near(index, at, run) } else { None };
                self.settle(at, count, near, run)?;
            }
        }
        Ok(())
    }

    /// Where no tuple has several matches, the table's columns can be filled one at a time.
    fn one_to_one(&mut self, index: &Index, numbers: &mut Vec<u32>, run: &mut LevelRun) -> Result {
        let mut parents = std::mem::take(&mut run.pending.parents);
        parents.extend(0..numbers.len() as u16);
        if numbers.contains(&u32::MAX) {
            let (keeps_all, mut kept) = (self.join.kind != JoinKind::Inner, 0);
            for at in 0..numbers.len() {
                let number = numbers[at];
                if number == u32::MAX {
                    let near = self.near(index, at, run);
                    self.count(at, 0, near, run);
                }
                (parents[kept], numbers[kept]) = (at as u16, number);
                kept += usize::from(keeps_all | (number != u32::MAX));
            }
            parents.truncate(kept);
            numbers.truncate(kept);
        }
        run.pending.parents = parents;
        let bytes = index.locate_values(numbers);
        for (column, &kind) in run.pending.columns.iter_mut().zip(&self.level.gives) {
            encode::take_column(kind, bytes, numbers, &mut run.walk.heap, column);
        }
        Ok(())
    }

    /// A key that the tuple nearly matches, unless one has been found already.
    fn near<'i>(&mut self, index: &'i Index, at: usize, run: &LevelRun) -> Option<&'i [u8]> {
        let is_wanted = run.walk.matchings[self.depth].near_miss.is_none();
        if is_wanted { index.near(self.keys.get(at), self.loose) } else { None }
    }

    fn in_records(&mut self, run: &mut LevelRun) -> Result {
        let (mut bytes, gives) = (Vec::new(), &self.level.gives);
        for (at, &origin) in run.tuples.origins.iter().enumerate() {
            if self.is_from_later_table(at, run) {
                run.add_nulls(at)?;
                continue;
            }
            // An unmatched row of this table carries itself, under an empty key.
            let key = if run.walk.unmatched_at(origin) == Some(self.depth) { b"" } else { self.keys.get(at) };
            let found = run.walk.records.as_ref().and_then(|records| records.find(origin.into(), self.depth, key));
            bytes.clear();
            bytes.extend_from_slice(found.map_or(b"", |(_, bytes)| bytes));
            let (found, mut count) = (found.map(|(found, _)| found), 0);
            match (found, self.join.matches.get()) {
                (Some(Found::Rows), _) => count = run.add_matches(at, &bytes, gives)?,
                (Some(Found::Hot), Some(Matches::InRecord(hot))) => hot.read(key, &mut |rows| {
                    count += run.add_matches(at, rows, gives)?;
                    Ok(())
                })?,
                _ => {}
            }
            if count != 1 {
                self.settle(at, count, (found == Some(Found::Near)).then_some(&bytes), run)?;
            }
        }
        Ok(())
    }

    /// Whether the tuple stands for a row of a later full join's table, which no earlier level may drop or multiply.
    fn is_from_later_table(&self, at: usize, run: &LevelRun) -> bool {
        run.walk.unmatched_at(run.tuples.origins[at]).is_some_and(|level| level > self.depth)
    }

    /// Counts a tuple that has several matches or none, and keeps one with none unless the join is inner.
    fn settle(&self, at: usize, matches: u64, near: Option<&[u8]>, run: &mut LevelRun) -> Result {
        self.count(at, matches, near, run);
        if matches == 0 && self.join.kind != JoinKind::Inner { run.add_nulls(at) } else { Ok(()) }
    }

    fn count(&self, at: usize, matches: u64, near: Option<&[u8]>, run: &mut LevelRun) {
        if !run.walk.is_trial {
            let Walk { matchings, heap, input, .. } = &mut *run.walk;
            let matching: &mut Matching = &mut matchings[self.depth];
            if matches > 1 {
                matching.several += 1;
            } else {
                let near = near.map(|key| describe_texts(key, self.level.text_keys()));
                matching.miss(run.block.position(run.tuples.rows(input)[at]), || self.describe(at, heap), near);
            }
        }
    }

    fn describe(&self, at: usize, heap: &Heap) -> String {
        let mut text = Vec::new();
        for (index, (&kind, column)) in self.level.takes.iter().zip(self.args).enumerate() {
            text.extend_from_slice(if index == 0 { b"" } else { b", " });
            heap.print(kind, column[at], &mut text);
        }
        String::from_utf8_lossy(&text).into()
    }
}
