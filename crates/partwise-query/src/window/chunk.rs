//! Some whole windows, and what has been computed for them so far. All that grows with a window is in a spool.

use partwise_base::{Result, Watch};
use partwise_engine::BATCH;

use super::plan::Windows;
use super::scope::WindowCall;
use crate::aggregate::ReduceRoom;
use crate::program::{Frame, Program, ProgramInput};
use crate::spool::{Bookmark, RecordSpool, Replay};
use crate::value::encode::{self, take_array};
use crate::value::{Cell, Heap, Kind, OwnedValue};

pub struct WindowChunk<'a> {
    windows: &'a Windows,
    watch: &'a Watch,
    /// For each row, a byte that says whether it ties with the row before, and then the values that were sent.
    rows: RecordSpool,
    pub bytes: usize,
    /// How many rows each window has.
    pub lens: Vec<u64>,
    /// For each call so far.
    pub results: Vec<Results>,
}

pub enum Results {
    /// They follow from the rows' order.
    Counted,
    /// An encoded value for each row.
    PerRow(RecordSpool),
    PerWindow(Vec<OwnedValue>),
}

/// A batch of rows, and a program's results for them.
pub struct Scanned<'a, 'p> {
    pub frame: &'a Frame<'p>,
    /// Each row's window.
    pub windows: &'a [u32],
    /// How many rows the earlier batches had.
    pub before: u64,
    pub heap: &'a mut Heap,
}

/// Where a row stands.
#[derive(Clone, Copy, Default)]
struct RowStanding {
    window: usize,
    /// The rows of the chunk before its window.
    start: u64,
    /// From 1, as are the ranks.
    number: u64,
    rank: u64,
    dense_rank: u64,
}

/// Reads one call's result for row after row.
enum ResultReader<'a> {
    Counted(fn(&RowStanding) -> u64),
    /// The value `by` rows later. The replay is at the row of the chunk with the index `next`.
    Shifted {
        replay: Replay<'a>,
        kind: Kind,
        by: i64,
        next: u64,
    },
    /// `current` is a window and its value, which is in the heap already.
    PerWindow {
        values: &'a [OwnedValue],
        current: Option<(usize, Cell)>,
    },
}

/// A batch ends early once its rows hold this much text.
const BATCH_BYTES: usize = 256 << 10;

impl<'a> WindowChunk<'a> {
    pub fn new(windows: &'a Windows, room: &ReduceRoom, watch: &'a Watch) -> Self {
        let rows = RecordSpool::new(room.bytes, &room.temp_dir);
        Self { windows, watch, rows, bytes: 0, lens: Vec::new(), results: Vec::new() }
    }

    /// Adds a row to the last window.
    #[inline]
    pub fn push(&mut self, is_tie: bool, sent: &[u8]) -> Result {
        self.bytes += 1 + sent.len();
        if let Some(len) = self.lens.last_mut() {
            *len += 1;
        }
        self.rows.push(|out| {
            out.push(is_tie.into());
            out.extend_from_slice(sent);
        })
    }

    /// Runs `program` on the first `top` rows of each window, and gives `visit` a batch at a time.
    pub fn scan(
        &self,
        program: &Program,
        top: u64,
        heap: &mut Heap,
        visit: &mut dyn FnMut(Scanned) -> Result,
    ) -> Result {
        let mut readers = Vec::new();
        for input in program.inputs().filter(|input| !matches!(input, ProgramInput::Sent(_))) {
            readers.push((input, self.reader(input)?, Vec::new()));
        }
        let mut sent: Vec<_> = self.windows.sent.iter().map(|typed| (typed.kind(), Vec::new())).collect();
        let (mut rows, mut frame, mut windows) = (self.rows.replay(Bookmark::default())?, program.frame(), Vec::new());
        let (mut row, mut left, mut before) = (RowStanding::default(), self.lens.iter().sum::<u64>(), 0);
        while left > 0 {
            self.watch.check()?;
            heap.reset(0);
            let mut full = BATCH_BYTES;
            while left > 0 && windows.len() < BATCH && heap.bytes.len() < full {
                let mark = heap.mark();
                let is_tie = rows.next(|record| {
                    let [is_tie] = take_array(record);
                    for (kind, column) in &mut sent {
                        column.push(encode::take(*kind, record, heap));
                    }
                    is_tie != 0
                })?;
                row.advance(is_tie, &self.lens);
                left -= 1;
                if row.number > top {
                    heap.rewind(mark);
                    sent.iter_mut().for_each(|(_, column)| column.truncate(windows.len()));
                    continue;
                }
                for (_, reader, column) in &mut readers {
                    column.push(reader.read(&row, self.lens[row.window], windows.is_empty(), heap)?);
                }
                // A window's long text is put in the heap once for each batch, so it must not end the batch.
                if windows.is_empty() {
                    full += heap.bytes.len();
                }
                windows.push(row.window as u32);
            }

            frame.load(windows.len(), |input, cells| match input {
                ProgramInput::Sent(index) => cells.copy_from_slice(&sent[index].1),
                _ => readers
                    .iter()
                    .filter(|(own, ..)| *own == input)
                    .for_each(|(.., column)| cells.copy_from_slice(column)),
            });
            frame.run(heap);
            for at in (0..windows.len()).take_while(|_| !heap.faults.is_empty()) {
                if let Some(error) = frame.error(at, heap) {
                    return Err(error.showing_row(&describe(&sent, at, heap)));
                }
            }
            visit(Scanned { frame: &frame, windows: &windows, before, heap })?;
            before += windows.len() as u64;
            windows.clear();
            sent.iter_mut().for_each(|(_, column)| column.clear());
            readers.iter_mut().for_each(|(.., column)| column.clear());
        }
        Ok(())
    }

    fn reader(&self, input: ProgramInput) -> Result<ResultReader<'_>> {
        let is_wanted = |at: usize| match self.windows.calls[at].0 {
            WindowCall::Aggregate(index) => input == ProgramInput::Aggregate(index),
            _ => input == ProgramInput::Window(at),
        };
        let at = (0..self.results.len()).find(|&at| is_wanted(at)).expect("a call comes after those that it uses");
        Ok(match (&self.windows.calls[at].0, &self.results[at]) {
            (_, Results::PerWindow(values)) => ResultReader::PerWindow { values, current: None },
            (WindowCall::Shift(value, by), Results::PerRow(spool)) => ResultReader::shifted(spool, value.kind(), *by)?,
            (WindowCall::RunningSum(value), Results::PerRow(spool)) => ResultReader::shifted(spool, value.kind(), 0)?,
            (WindowCall::Rank, _) => ResultReader::Counted(|row| row.rank),
            (WindowCall::DenseRank, _) => ResultReader::Counted(|row| row.dense_rank),
            _ => ResultReader::Counted(|row| row.number),
        })
    }
}

/// The values that were sent for a row, which are all that is left to know it by.
fn describe(sent: &[(Kind, Vec<Cell>)], at: usize, heap: &Heap) -> Vec<u8> {
    let mut text = Vec::new();
    for (kind, column) in sent {
        heap.print(*kind, column[at], &mut text);
        text.push(b',');
    }
    text.pop();
    text
}

impl RowStanding {
    #[inline]
    fn advance(&mut self, is_tie: bool, lens: &[u64]) {
        if self.number == lens[self.window] {
            *self = Self { window: self.window + 1, start: self.start + self.number, ..Self::default() };
        }
        self.number += 1;
        if !is_tie {
            (self.rank, self.dense_rank) = (self.number, self.dense_rank + 1);
        }
    }
}

impl<'a> ResultReader<'a> {
    fn shifted(spool: &'a RecordSpool, kind: Kind, by: i64) -> Result<Self> {
        Ok(Self::Shifted { replay: spool.replay(Bookmark::default())?, kind, by, next: 0 })
    }

    /// `len` is that of the row's window. The heap is empty of earlier results if the row `starts_batch`.
    #[inline]
    fn read(&mut self, row: &RowStanding, len: u64, starts_batch: bool, heap: &mut Heap) -> Result<Cell> {
        match self {
            Self::Counted(count) => Ok(Cell::integer(count(row) as i64)),
            Self::Shifted { replay, kind, by, next } => {
                let Some(within) = (row.number - 1).checked_add_signed(*by).filter(|&within| within < len) else {
                    return Ok(Cell::NULL);
                };
                let mark = heap.mark();
                for _ in std::mem::replace(next, row.start + within + 1)..row.start + within {
                    replay.next(|record| encode::take(*kind, record, heap))?;
                    heap.rewind(mark);
                }
                replay.next(|record| encode::take(*kind, record, heap))
            }
            Self::PerWindow { values, current } => match *current {
                Some((window, value)) if window == row.window && !starts_batch => Ok(value),
                _ => Ok(current.insert((row.window, heap.put(&values[row.window]))).1),
            },
        }
    }
}
