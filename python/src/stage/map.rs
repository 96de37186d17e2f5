//! One thread's share of the map: it sends each block to its worker, and the worker's pairs to the shuffle.

use partwise_base::{Error, Result};
use partwise_engine::key::Keys;
use partwise_engine::{Collector, Mapper, Pair};
use partwise_format::input::{Block, Reader, Row};

use super::PythonStage;
use super::pool::Worker;
use crate::wire::{Failure, Message, MessageKind, put_bytes, put_number, take_number};

pub struct WorkerMapper<'a> {
    stage: &'a PythonStage,
    reader: &'a Reader,
    /// It is dropped after a failure, and another is started should the engine look for one in an earlier file.
    worker: Option<Worker>,
    /// The memory for the worker's totals.
    room: Option<usize>,
    request: Vec<u8>,
    /// The rows in the request.
    rows: Vec<Row>,
}

impl Mapper for WorkerMapper<'_> {
    fn map(&mut self, block: &mut Block, out: &mut Collector) -> Result {
        // A dry run counts each pair.
        let combines = self.stage.outline.combines_early && !out.is_tallying();
        let room = *self.room.get_or_insert_with(|| if combines { out.share_memory() } else { 0 });
        self.write_request(block, room);
        if self.rows.is_empty() {
            return Ok(());
        }
        let mut worker = self.worker.take().map_or_else(|| self.stage.pool.take(), Ok)?;
        worker.send(MessageKind::Map, &self.request);
        loop {
            let Message { kind, bytes } = self.stage.pool.receive(&mut worker)?;
            match kind {
                MessageKind::Pairs => self.collect(&bytes, out)?,
                MessageKind::BadRow => {
                    let failure = Failure::from_bytes(&bytes);
                    block.reject(self.rows[failure.row.unwrap_or(0)], failure.into());
                }
                MessageKind::Failed => return Err(self.place(Failure::from_bytes(&bytes), block)),
                _ => {
                    out.counters.filtered += take_number(&mut &bytes[..]);
                    self.worker = Some(worker);
                    return Ok(());
                }
            }
        }
    }

    fn finish(&mut self, out: &mut Collector) -> Result {
        let Some(mut worker) = self.worker.take() else { return Ok(()) };
        worker.send(MessageKind::Finish, &[]);
        loop {
            let Message { kind, bytes } = self.stage.pool.receive(&mut worker)?;
            match kind {
                MessageKind::Pairs => self.collect(&bytes, out)?,
                MessageKind::Failed => return Err(Failure::from_bytes(&bytes).into()),
                _ => break,
            }
        }
        self.stage.pool.give_back(worker);
        Ok(())
    }
}

impl<'a> WorkerMapper<'a> {
    pub fn new(stage: &'a PythonStage, reader: &'a Reader) -> Self {
        Self { stage, reader, worker: None, room: None, request: Vec::new(), rows: Vec::new() }
    }

    /// A row that lacks one of the job's columns is rejected here.
    fn write_request(&mut self, block: &mut Block, room: usize) {
        let (options, layout, request) = (self.reader.options(), block.layout.clone(), &mut self.request);
        request.clear();
        put_number(request, room as u64);
        put_number(request, self.stage.settings().max_bad.is_none().into());
        put_number(request, if options.plain_lines { 1 } else { layout.slots.len() as u64 });
        self.rows.clear();
        'rows: for index in 0..block.rows.len() {
            let (row, start) = (block.rows[index], request.len());
            request.extend_from_slice(&block.position(row).to_le_bytes());
            if options.plain_lines {
                put_bytes(request, block.text(row));
            }
            for &slot in &layout.slots {
                match block.field(row, slot) {
                    Some(field) => put_bytes(request, &block.bytes[field]),
                    None if options.ragged => put_bytes(request, b""),
                    None => {
                        request.truncate(start);
                        let width = row.width();
                        block.reject(row, Error::failed(format_args!("there is no column {slot} in {width} field(s)")));
                        continue 'rows;
                    }
                }
            }
            self.rows.push(row);
        }
    }

    fn collect(&self, mut bytes: &[u8], out: &mut Collector) -> Result {
        let (mut prefixes, mut lines) = (Keys::default(), Vec::new());
        while let Some((pair, len)) = Pair::read(bytes) {
            bytes = &bytes[len..];
            out.tally(pair.group());
            if !self.stage.outline.is_map_only {
                out.push(pair)?;
                continue;
            }
            let position = u64::from_be_bytes(std::array::from_fn(|at| pair.key[pair.group_len + at]));
            for line in pair.value.split_inclusive(|&byte| byte == b'\n') {
                prefixes.bytes.extend_from_slice(pair.group());
                prefixes.end();
                lines.push((position, line));
            }
        }
        if lines.is_empty() { Ok(()) } else { out.copy_rows(&prefixes, |index| lines[index]) }
    }

    /// Names the row at fault. Later bad rows are forgotten, since the job reports whichever comes first.
    fn place(&self, failure: Failure, block: &mut Block) -> Error {
        let Some(row) = failure.row.map(|index| self.rows[index]) else { return failure.into() };
        let line = block.line(row);
        let mut bad = std::mem::take(&mut block.bad);
        bad.retain(|bad| block.line(bad.row) < line);
        block.bad = bad;
        let file = &self.reader.sources()[block.source].name;
        Error::from(failure).at_line(file, self.reader.whole_line(block.source, line)).showing_row(block.text(row))
    }
}
