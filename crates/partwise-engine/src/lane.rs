//! Where one thread's reduce output goes: to the files, in its turn, or into a second shuffle to be ordered again.

use std::sync::{Arc, Mutex};

use partwise_base::counters::Counters;
use partwise_base::{Result, Watch, lock};
use partwise_store::output::{Part, PartFile, PartFiles};

use crate::Collector;
use crate::turns::Turns;

pub struct RowWriter<'a> {
    pub counters: Counters,
    pub(crate) reorder: Option<Collector<'a>>,
    lane: &'a Lane<'a>,
    turn: u64,
    bytes: Vec<u8>,
    /// How long `bytes` may grow before the next look at whose turn it is.
    look_at: usize,
    pieces: Vec<Piece>,
    rows: u64,
    /// What starts each of this part's rows, and its keys.
    lead: Vec<u8>,
    key: Vec<u8>,
    prefix_len: usize,
}

/// What all the writers of a reduce share.
pub struct Lane<'a> {
    pub files: &'a PartFiles,
    /// Absent if each range is whole parts that have their own files.
    pub turns: Option<Turns>,
    /// The part that the last turn wrote to. It is whole once another follows.
    pub open: Mutex<Option<Arc<PartFile>>>,
    pub lead: Option<fn(&Part, &mut Vec<u8>)>,
    pub waiting_rows: usize,
    pub watch: &'a Watch,
}

/// The rows of one part in a writer's bytes.
struct Piece {
    file: Arc<PartFile>,
    start: usize,
    rows_before: u64,
}

const WRITE_BYTES: usize = 256 << 10;

impl<'a> RowWriter<'a> {
    pub(crate) fn new(lane: &'a Lane, reorder: Option<Collector<'a>>) -> Self {
        let (counters, bytes, pieces, lead, key) = Default::default();
        Self { counters, reorder, lane, turn: 0, bytes, look_at: 0, pieces, rows: 0, lead, key, prefix_len: 0 }
    }

    /// Adds whole rows, each with its line end.
    #[inline(always)]
    pub fn push(&mut self, text: &[u8], rows: u64) -> Result {
        if !self.lead.is_empty() {
            self.bytes.extend_from_slice(&self.lead);
        }
        self.bytes.extend_from_slice(text);
        self.rows += rows;
        if self.bytes.len() >= self.look_at { self.write_if_due() } else { Ok(()) }
    }

    /// For [`crate::Flow::Reorder`]: adds a row that takes its place in its part by `order`.
    #[inline]
    pub fn push_ordered(&mut self, order: &[u8], row: &[u8]) -> Result {
        let Some(collector) = &mut self.reorder else { return self.push(row, 1) };
        self.key.truncate(self.prefix_len);
        self.key.extend_from_slice(order);
        self.lane.watch.check()?;
        collector.push_row(&self.key, row)
    }

    /// For a reducer that may go on for long without a row.
    pub fn check_interrupt(&self) -> Result {
        self.lane.watch.check()
    }

    pub(crate) fn begin_range(&mut self, turn: u64) {
        (self.turn, self.look_at) = (turn, WRITE_BYTES.min(self.lane.waiting_rows));
    }

    pub(crate) fn begin_part(&mut self, part: &Part, prefix: &[u8]) {
        if self.reorder.is_some() {
            prefix.clone_into(&mut self.key);
            self.prefix_len = prefix.len();
            return;
        }
        self.lead.clear();
        self.lane.lead.inspect(|lead| lead(part, &mut self.lead));
        self.pieces.push(Piece { file: self.lane.files.part(part), start: self.bytes.len(), rows_before: self.rows });
    }

    pub(crate) fn end_range(&mut self) -> Result {
        if self.reorder.is_none() {
            self.write(true)?;
        }
        Ok(())
    }

    fn write_if_due(&mut self) -> Result {
        self.lane.watch.check()?;
        if self.bytes.len() >= self.lane.waiting_rows
            || self.lane.turns.as_ref().is_none_or(|turns| turns.has_come(self.turn))
        {
            self.write(false)?;
        }
        self.look_at = self.bytes.len() + WRITE_BYTES.min(self.lane.waiting_rows);
        Ok(())
    }

    fn write(&mut self, is_last: bool) -> Result {
        let Lane { files, turns, open, .. } = self.lane;
        turns.as_ref().map_or(Ok(()), |turns| turns.wait(self.turn))?;
        let (mut due, mut whole) = (Vec::new(), Vec::new());
        let ends = self
            .pieces
            .iter()
            .skip(1)
            .map(|next| (next.start, next.rows_before))
            .chain([(self.bytes.len(), self.rows)]);
        for (Piece { file, start, rows_before }, (end, rows)) in self.pieces.iter().zip(ends) {
            due.extend(files.append(file, &self.bytes[*start..end], rows - rows_before).then_some(file));
            match turns {
                Some(_) => whole.extend(lock(open).replace(file.clone()).filter(|earlier| !Arc::ptr_eq(earlier, file))),
                None => whole.extend(is_last.then(|| file.clone())),
            }
        }
        if is_last {
            turns.as_ref().inspect(|turns| turns.pass());
        }
        due.into_iter().try_for_each(|file| files.flush(file))?;
        whole.iter().try_for_each(|file| files.close(file))?;
        let unfinished = self.pieces.pop().filter(|_| !is_last);
        self.pieces.clear();
        self.pieces.extend(unfinished.map(|piece| Piece { start: 0, rows_before: 0, ..piece }));
        self.bytes.clear();
        self.rows = 0;
        Ok(())
    }
}
