//! The reduce side of `sort --select` with windows: gathers a chunk, makes one pass over it for each call, and one more
//! that writes its rows.

use partwise_base::{Error, Result};
use partwise_engine::{BATCH, Collector, Merge, Pair, Parts, Reducer, RowWriter, Settings, Shuffle};
use partwise_store::output::Part;

use super::chunk::{Results, Scanned, WindowChunk};
use super::plan::Windows;
use super::scope::WindowCall;
use crate::aggregate::{ReduceRoom, RowPlace, States, Use, summing};
use crate::builder::Typed;
use crate::program::{Program, fault_error, pass_on_findings};
use crate::spool::RecordSpool;
use crate::step::StepOutput;
use crate::value::{Cell, Heap, encode};

pub struct WindowReducer<'a> {
    windows: &'a Windows,
    output: &'a StepOutput,
    settings: &'a Settings,
    /// For each spool and each aggregate.
    room: ReduceRoom,
    heap: Heap,
}

/// A chunk ends with the window that brings it to this size.
const CHUNK_BYTES: usize = 60 << 10;

impl Reducer for WindowReducer<'_> {
    fn reduce(&mut self, _: &Part, pairs: &mut Merge, out: &mut RowWriter) -> Result {
        // The last row's key without its position, and how much of that is its window.
        let (mut last, mut window_len) = (Vec::new(), 0);
        let mut chunk = self.new_chunk();
        while let Some(pair) = pairs.peek() {
            let key = &pair.key[..pair.key.len() - size_of::<u64>()];
            let starts_window = chunk.lens.is_empty() || last[..window_len] != *pair.group();
            if starts_window {
                if chunk.lens.len() == BATCH || chunk.bytes >= CHUNK_BYTES {
                    self.finish(std::mem::replace(&mut chunk, self.new_chunk()), out)?;
                }
                chunk.lens.push(0);
            }
            chunk.push(!starts_window && last == key, pair.value)?;
            key.clone_into(&mut last);
            window_len = pair.group_len;
            out.check_interrupt()?;
            pairs.advance()?;
        }
        self.finish(chunk, out)
    }
}

impl<'a> WindowReducer<'a> {
    pub fn new(windows: &'a Windows, output: &'a StepOutput, settings: &'a Settings) -> Self {
        // The rows and each call's results are kept, and the aggregate at work has states for both sides.
        let room = ReduceRoom::new(settings, windows.calls.len() + 2);
        Self { windows, output, settings, room, heap: Heap::default() }
    }

    fn new_chunk(&self) -> WindowChunk<'a> {
        WindowChunk::new(self.windows, &self.room, &self.settings.watch)
    }

    fn finish(&mut self, mut chunk: WindowChunk, out: &mut RowWriter) -> Result {
        let Windows { calls, aggregates, program, top, .. } = self.windows;
        for (call, arguments) in calls {
            let results = match call {
                WindowCall::RowNumber | WindowCall::Rank | WindowCall::DenseRank => Results::Counted,
                WindowCall::Shift(value, _) => self.values(&chunk, arguments, value)?,
                WindowCall::RunningSum(value) => self.running_sums(&chunk, arguments, value)?,
                WindowCall::Aggregate(index) => self.aggregate(&chunk, arguments, &aggregates.uses[*index], out)?,
            };
            chunk.results.push(results);
        }
        let (output, mut text) = (self.output, Vec::new());
        chunk.scan(program, *top, &mut self.heap, &mut |Scanned { frame, windows, heap, .. }| {
            let values: Vec<_> = (0..output.values().len()).map(|result| frame.result(result)).collect();
            for at in 0..windows.len() {
                text.clear();
                output.put(&values, at, heap, &mut text).map_err(Error::failed)?;
                out.push(&text, 1)?;
            }
            Ok(())
        })?;
        pass_on_findings(&mut self.heap, &mut out.counters);
        Ok(())
    }

    fn values(&mut self, chunk: &WindowChunk, arguments: &Program, value: &Typed) -> Result<Results> {
        let mut spool = RecordSpool::new(self.room.bytes, &self.room.temp_dir);
        chunk.scan(arguments, u64::MAX, &mut self.heap, &mut |Scanned { frame, heap, .. }| {
            for &cell in frame.result(0) {
                spool.push(|out| encode::put(value.kind(), cell, heap, out))?;
            }
            Ok(())
        })?;
        Ok(Results::PerRow(spool))
    }

    fn running_sums(&mut self, chunk: &WindowChunk, arguments: &Program, value: &Typed) -> Result<Results> {
        let mut spool = RecordSpool::new(self.room.bytes, &self.room.temp_dir);
        let (mut summing, mut slots) = (summing(value.kind()), vec![Cell::NULL; chunk.lens.len()]);
        chunk.scan(arguments, u64::MAX, &mut self.heap, &mut |Scanned { frame, windows, heap, .. }| {
            for (&cell, &window) in frame.result(0).iter().zip(windows) {
                let slot = &mut slots[window as usize];
                if cell != Cell::NULL {
                    summing.add(slot, cell, RowPlace::default(), heap)?;
                }
                let sum = if slot.index().is_some() { summing.result(*slot, heap)? } else { *slot };
                refuse_fault(sum, value, heap)?;
                spool.push(|out| encode::put(value.kind(), sum, heap, out))?;
            }
            Ok(())
        })?;
        Ok(Results::PerRow(spool))
    }

    fn aggregate(
        &mut self,
        chunk: &WindowChunk,
        arguments: &Program,
        used: &Use,
        out: &mut RowWriter,
    ) -> Result<Results> {
        let mut totals = States::new(std::slice::from_ref(used), self.room.clone());
        totals.grow(chunk.lens.len());
        if used.is_sorted() {
            self.add_sorted(chunk, arguments, used, &mut totals, out)?;
        } else {
            self.add_combined(chunk, arguments, used, &mut totals, out)?;
        }
        let mut values = Vec::new();
        for window in 0..chunk.lens.len() {
            self.heap.reset(0);
            let result = totals.result(0, window, &mut self.heap)?;
            refuse_fault(result, &used.value, &self.heap)?;
            values.push(self.heap.value(used.result, result));
        }
        Ok(Results::PerWindow(values))
    }

    /// A small map and reduce: rows are added to partial states, which are merged into `totals` whenever they are large.
    fn add_combined(
        &mut self,
        chunk: &WindowChunk,
        arguments: &Program,
        used: &Use,
        totals: &mut States,
        out: &mut RowWriter,
    ) -> Result {
        let (uses, count) = (std::slice::from_ref(used), chunk.lens.len());
        let (mut partial, mut written) = (States::new(uses, ReduceRoom::default()), Vec::new());
        let mut merge = |partial: &mut States| -> Result {
            for window in 0..count {
                let mut has_more = true;
                while has_more {
                    written.clear();
                    has_more = partial.write(window, &mut written);
                    totals.merge(window, &written)?;
                }
            }
            partial.clear(uses);
            partial.grow(count);
            totals.finish_merging()
        };
        partial.grow(count);
        chunk.scan(arguments, u64::MAX, &mut self.heap, &mut |Scanned { frame, windows, before, heap }| {
            let columns: Vec<_> = (0..used.results().count()).map(|result| frame.result(result)).collect();
            used.mark(&columns, heap, &mut out.counters);
            partial.add(uses, windows, &columns, |at| before + at as u64, heap)?;
            if partial.memory() > self.room.bytes.max(CHUNK_BYTES) { merge(&mut partial) } else { Ok(()) }
        })?;
        merge(&mut partial)
    }

    /// Sorts the values in a shuffle of their own, which spills if it must.
    fn add_sorted(
        &mut self,
        chunk: &WindowChunk,
        arguments: &Program,
        used: &Use,
        totals: &mut States,
        out: &mut RowWriter,
    ) -> Result {
        let settings = Settings { threads: 1, memory: (2 * self.room.bytes).max(1 << 20), ..self.settings.clone() };
        let shuffle = Shuffle::new(Parts::ONE, None, &settings);
        let (mut collector, mut key, mut value) =
            (Collector::new(&shuffle, shuffle.budget.work), Vec::new(), Vec::new());
        chunk.scan(arguments, u64::MAX, &mut self.heap, &mut |Scanned { frame, windows, before, heap }| {
            let columns: Vec<_> = (0..used.results().count()).map(|result| frame.result(result)).collect();
            used.mark(&columns, heap, &mut out.counters);
            for (at, window) in windows.iter().enumerate().filter(|(at, _)| columns[0][*at] != Cell::NULL) {
                window.to_be_bytes()[..].clone_into(&mut key);
                value.clear();
                used.put_pair(&columns, (at, before + at as u64), heap, [&mut key, &mut value]);
                collector.push(Pair { key: &key, group_len: size_of_val(window), value: &value })?;
            }
            Ok(())
        })?;
        collector.seal()?;
        drop(collector);
        shuffle.drain(|Pair { mut key, value, .. }| {
            let window = u32::from_be_bytes(encode::take_array(&mut key));
            totals.add_sorted(std::slice::from_ref(used), 0, window as usize, [key, value])
        })
    }
}

/// `result` was computed from all of a window's `values`.
fn refuse_fault(result: Cell, values: &Typed, heap: &Heap) -> Result {
    match heap.fault_in(result) {
        Some(fault) => Err(fault_error(&format!("a window of `{}`", values.span.text()), fault, heap)),
        None => Ok(()),
    }
}
