//! Records: the rows that one stage of a job leaves for another. Each is its length in four bytes, and then bytes that
//! only its maker and its reader understand. They never outlive the job, so the layout is no promise.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;

use partwise_base::{Result, Watch};

use crate::Format;
use crate::format::{Cutting, FileFormat, Syntax};
use crate::input::{Block, Contents, Layout, Pace, ReadOptions, Row, Section, Source, Stream};

pub const LENGTH_BYTES: usize = 4;

/// Adds the record that `write` appends to `out`, and returns what `write` does.
#[inline]
pub fn put<T>(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    out.extend_from_slice(&[0; LENGTH_BYTES]);
    let start = out.len();
    let written = write(out);
    let len = (out.len() - start) as u32;
    out[start - LENGTH_BYTES..start].copy_from_slice(&len.to_le_bytes());
    written
}

pub(crate) struct RecordFormat;

impl FileFormat for RecordFormat {
    fn names(&self) -> &'static [&'static str] {
        &["records"]
    }

    /// No job prints its output for this format.
    fn syntax(&self) -> Syntax {
        Syntax::Delimited(b',')
    }

    fn is_binary(&self) -> bool {
        true
    }

    fn cutting(&self) -> Cutting {
        Cutting::Nowhere
    }

    fn open(&self, source: &Source, _: &ReadOptions, watch: &Arc<Watch>) -> Result<Contents> {
        let is_later_split = source.split.as_ref().is_some_and(|split| split.start > 0);
        let stream = if is_later_split { Box::new(io::empty()) } else { source.decompressed(watch)? };
        let file = RecordFile { stream: BufReader::new(stream), source: source.clone(), carry: Vec::new(), line: 1 };
        let layout = Box::new(Layout { format: Some(Format::RECORDS), ..Layout::default() });
        Ok(Contents::Sections { layout, sections: vec![Box::new(file)] })
    }
}

struct RecordFile {
    stream: BufReader<Stream>,
    source: Source,
    /// The start of a record that the last block did not finish.
    carry: Vec<u8>,
    line: u64,
}

impl Section for RecordFile {
    fn read(&mut self, block: &mut Block, pace: Pace) -> Result<bool> {
        block.first_line = self.line;
        block.bytes.append(&mut self.carry);
        let wanted = length_at(&block.bytes).unwrap_or(0).max(pace.chunk_bytes);
        let read = (&mut self.stream).take(wanted as u64).read_to_end(&mut block.bytes);
        let has_more = read.and_then(|_| Ok(!self.stream.fill_buf()?.is_empty()));
        let has_more = has_more.map_err(|cause| self.source.cannot_read(cause))?;

        let mut start = 0;
        while let Some(len) = length_at(&block.bytes[start..])
            && len <= block.bytes.len() - start - LENGTH_BYTES
        {
            let (end, line) = (start + LENGTH_BYTES + len, block.rows.len() as u32);
            block.rows.push(Row { start: start as u32, end: end as u32, line, ..Row::default() });
            start = end;
        }
        self.carry.extend(block.bytes.drain(start..));
        self.line += block.rows.len() as u64;
        if !has_more && !self.carry.is_empty() {
            return Err(self.source.cannot_read(io::ErrorKind::UnexpectedEof.into()));
        }
        Ok(has_more)
    }
}

#[inline]
pub(crate) fn length_at(bytes: &[u8]) -> Option<usize> {
    bytes.first_chunk().map(|length| u32::from_le_bytes(*length) as usize)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::input::{Origin, Reader};

    fn read(file: &[u8], chunk_bytes: usize) -> Result<Vec<(u64, Vec<u8>)>> {
        let options = ReadOptions { format: Some(Format::RECORDS), ..ReadOptions::default() };
        let pace = Pace { chunk_bytes, remote_chunk_bytes: chunk_bytes, in_order: true, memory: 1 << 20 };
        let reader = Reader::new(vec![Source::new("r", Origin::Memory(file.into()))], options, pace, Arc::default())?;
        let (mut block, mut records) = (Block::default(), Vec::new());
        while reader.next(&mut block) {
            if let Some(fault) = block.fault.take() {
                return Err(fault);
            }
            records.extend(block.rows.iter().map(|&row| (block.line(row), block.bytes[block.record(row)].to_vec())));
        }
        Ok(records)
    }

    #[test]
    fn records_come_back_whatever_the_size_of_a_block() {
        let records = [&b"a\n\xff"[..], b"", &[7; 300], b""].map(Vec::from);
        let mut file = Vec::new();
        for record in &records {
            put(&mut file, |out| out.extend(record));
        }
        for chunk_bytes in [1, 3, 4, 5, 64, 4096] {
            assert_eq!(read(&file, chunk_bytes).unwrap(), (1..).zip(records.clone()).collect::<Vec<_>>());
            assert!(read(&file[..file.len() - 1], chunk_bytes).is_err());
        }
    }
}
