//! Where one thread's reduce output goes: to the files, in its turn.

use std::sync::{Arc, Mutex};

use partwise_base::counters::Counters;
use partwise_base::{Result, Watch, lock};
use partwise_store::output::{OpenPart, Part, PartFiles};

use crate::turns::Turns;

pub struct RowWriter<'a> {
    pub counters: Counters,
    shared: &'a SharedFiles<'a>,
    turn: u64,
    bytes: Vec<u8>,
    /// How long `bytes` may grow before the next look at whose turn it is.
    look_at: usize,
    pieces: Vec<PartRows>,
    rows: u64,
    /// What starts each of this part's rows.
    lead: Vec<u8>,
}

/// What all the writers of a reduce share.
pub struct SharedFiles<'a> {
    pub files: &'a PartFiles,
    /// Absent if each range is whole parts that have their own files.
    pub turns: Option<Turns>,
    /// The part that the last turn wrote to. It is whole once another follows.
    pub open: Mutex<Option<Arc<OpenPart>>>,
    pub lead: Option<fn(&Part, &mut Vec<u8>)>,
    pub waiting_rows: usize,
    pub watch: &'a Watch,
}

/// The rows of one part in a writer's bytes.
struct PartRows {
    file: Arc<OpenPart>,
    start: usize,
    rows_before: u64,
}

const WRITE_BYTES: usize = 256 << 10;

impl<'a> RowWriter<'a> {
    pub(crate) fn new(shared: &'a SharedFiles) -> Self {
        let (counters, bytes, pieces, lead) = Default::default();
        Self { counters, shared, turn: 0, bytes, look_at: 0, pieces, rows: 0, lead }
    }

    /// Adds whole rows, each with its line end; or whole records, if the stage is not the last.
    #[inline(always)]
    pub fn push(&mut self, text: &[u8], rows: u64) -> Result {
        if !self.lead.is_empty() {
            self.bytes.extend_from_slice(&self.lead);
        }
        self.bytes.extend_from_slice(text);
        self.rows += rows;
        if self.bytes.len() >= self.look_at { self.write_if_due() } else { Ok(()) }
    }

    /// Whether [`Self::push`] can take several rows at once, which it cannot if each is to start with its part.
    pub fn takes_batches(&self) -> bool {
        self.lead.is_empty()
    }

    /// For a reducer that may go on for long without a row.
    pub fn check_interrupt(&self) -> Result {
        self.shared.watch.check()
    }

    pub(crate) fn begin_range(&mut self, turn: u64) {
        (self.turn, self.look_at) = (turn, WRITE_BYTES.min(self.shared.waiting_rows));
    }

    pub(crate) fn begin_part(&mut self, part: &Part) {
        self.lead.clear();
        if let Some(lead) = self.shared.lead {
            lead(part, &mut self.lead);
        }
        let file = self.shared.files.part(part);
        self.pieces.push(PartRows { file, start: self.bytes.len(), rows_before: self.rows });
    }

    pub(crate) fn end_range(&mut self) -> Result {
        self.write(true)
    }

    fn write_if_due(&mut self) -> Result {
        let SharedFiles { files, turns, waiting_rows, watch, .. } = self.shared;
        watch.check()?;
        // Compressing in the middle of a range would hold its turn all the while.
        let can_write = |turns: &Turns| !files.packs_members() && turns.has_come(self.turn);
        if self.bytes.len() >= *waiting_rows || turns.as_ref().is_none_or(can_write) {
            self.write(false)?;
        }
        self.look_at = self.bytes.len() + WRITE_BYTES.min(*waiting_rows);
        Ok(())
    }

    /// Only copying the rows to the files' buffers takes the turn. The slow work follows, while others have theirs.
    fn write(&mut self, is_last: bool) -> Result {
        let SharedFiles { files, turns, open, .. } = self.shared;
        if let Some(turns) = turns {
            turns.wait(self.turn)?;
        }
        let (mut due, mut whole) = (Vec::new(), Vec::new());
        for (index, PartRows { file, start, rows_before }) in self.pieces.iter().enumerate() {
            let (end, rows) = match self.pieces.get(index + 1) {
                Some(next) => (next.start, next.rows_before),
                None => (self.bytes.len(), self.rows),
            };
            if files.append(file, &self.bytes[*start..end], rows - rows_before) {
                due.push(file);
            }
            if turns.is_some() {
                whole.extend(lock(open).replace(file.clone()).filter(|earlier| !Arc::ptr_eq(earlier, file)));
            } else if is_last {
                whole.push(file.clone());
            }
        }
        if let (Some(turns), true) = (turns, is_last) {
            turns.pass();
        }
        for file in due {
            files.flush(file)?;
        }
        for file in &whole {
            files.close(file)?;
        }
        let unfinished = self.pieces.pop().filter(|_| !is_last);
        self.pieces.clear();
        self.pieces.extend(unfinished.map(|piece| PartRows { start: 0, rows_before: 0, ..piece }));
        self.bytes.clear();
        self.rows = 0;
        Ok(())
    }
}
