//! Fetches the pages of one column of one row group, and refuses those that do not fit the job's memory.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;
use partwise_base::{Error, Remedy, lock};

use crate::input::TypedColumn;
use crate::table::guard::Guarded;

/// What the columns of one row group share.
pub struct Fetcher {
    pub file: Guarded,
    /// The bytes that one request fetches at least, if the column has so many left.
    pub read_ahead: usize,
    /// The bytes that the open pages of all columns may take, and those that they do.
    pub limit: usize,
    pub held: AtomicUsize,
}

pub fn page_reader(fetcher: &Arc<Fetcher>, about: &ColumnChunkMetaData, rows: usize) -> Result<Box<dyn PageReader>> {
    let (start, len) = about.byte_range();
    let end = start.saturating_add(len).min(fetcher.file.size());
    let chunk = ColumnChunk { fetcher: fetcher.clone(), end, state: Arc::default() };
    Ok(Box::new(SerializedPageReader::new(Arc::new(chunk), about, rows, None)?))
}

#[derive(Clone)]
struct ColumnChunk {
    fetcher: Arc<Fetcher>,
    end: u64,
    state: Arc<Mutex<ChunkState>>,
}

#[derive(Default)]
struct ChunkState {
    /// What was last fetched, and from where.
    fetched: Bytes,
    start: u64,
    data_page_bytes: usize,
}

impl ColumnChunk {
    fn fetch(&self, start: u64, len: usize) -> io::Result<Bytes> {
        let mut state = lock(&self.state);
        let skip = start.wrapping_sub(state.start) as usize;
        if state.fetched.len().checked_sub(skip).is_some_and(|left| left >= len) {
            return Ok(state.fetched.slice(skip..skip + len));
        }
        let left = self.end.saturating_sub(start) as usize;
        if len > left {
            return Err(io::Error::other("a page runs past the end of its column"));
        }
        let bytes = self.fetcher.file.get_bytes(start, len.max(self.fetcher.read_ahead).min(left))?;
        if bytes.len() > len {
            (state.fetched, state.start) = (bytes.clone(), start);
        }
        Ok(bytes.slice(..len))
    }

    /// Counts the page whose header starts at `start`, before the library allocates anything for it.
    fn admit(&self, start: u64) -> io::Result<()> {
        const DICTIONARY: usize = 2;
        let header = self.fetch(start, self.end.saturating_sub(start).min(18) as usize)?;
        let Some([page_type, plain, stored]) = leading_numbers(&header) else { return Ok(()) };
        let replaced = match page_type {
            DICTIONARY => 0,
            _ => std::mem::replace(&mut lock(&self.state).data_page_bytes, plain),
        };
        self.fetcher.held.fetch_sub(replaced, Relaxed);
        let needed = self.fetcher.held.fetch_add(plain, Relaxed) + plain + stored;
        if needed > self.fetcher.limit {
            let cause = format!("the pages that one row group needs at once take {} MiB or more", needed >> 20);
            return Err(self.fetcher.file.fail(Error::failed(cause).advising(Remedy::raise("memory"))));
        }
        Ok(())
    }
}

/// A page's type, plain size and stored size, which are the first three fields of its header in Thrift's compact form.
fn leading_numbers(header: &[u8]) -> Option<[usize; 3]> {
    const NEXT_FIELD_IS_I32: u8 = 0x15;
    let (mut bytes, mut numbers) = (header.iter().copied(), [0; 3]);
    for number in &mut numbers {
        bytes.next().filter(|&field| field == NEXT_FIELD_IS_I32)?;
        for shift in (0..35).step_by(7) {
            let byte = bytes.next()?;
            *number |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                break;
            }
        }
        // The lowest bit is the sign.
        *number >>= 1;
    }
    Some(numbers)
}

/// The library reads only page headers this way. It also asks for readers that it never uses.
struct HeaderReader {
    chunk: ColumnChunk,
    at: u64,
    is_begun: bool,
}

impl Read for HeaderReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !std::mem::replace(&mut self.is_begun, true) {
            self.chunk.admit(self.at)?;
        }
        let len = self.chunk.end.saturating_sub(self.at).min(buffer.len() as u64) as usize;
        buffer[..len].copy_from_slice(&self.chunk.fetch(self.at, len)?);
        self.at += len as u64;
        Ok(len)
    }
}

impl Length for ColumnChunk {
    fn len(&self) -> u64 {
        self.end
    }
}

impl ChunkReader for ColumnChunk {
    type T = HeaderReader;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        Ok(HeaderReader { chunk: self.clone(), at: start, is_begun: false })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        Ok(self.fetch(start, length)?)
    }
}

impl Length for Guarded {
    fn len(&self) -> u64 {
        self.size()
    }
}

impl ChunkReader for Guarded {
    type T = Self;

    fn get_read(&self, start: u64) -> Result<Self> {
        Ok(self.starting_at(start))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        // Looked at first, so that a damaged length is never allocated.
        if length as u64 > self.size().saturating_sub(start) {
            return Err(ParquetError::EOF("a length runs past the end of the file".into()));
        }
        let mut bytes = vec![0; length];
        self.starting_at(start).read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}

/// The texts of a column whose pages all refer to a dictionary.
pub struct Dictionary {
    pub bytes: Bytes,
    pub longest: usize,
    pub is_utf8: bool,
}

/// Lets such a column be read as one of 64-bit words, each a range of its dictionary. The library would otherwise count
/// a reference for every value.
pub struct DictionaryRanges {
    pub pages: Box<dyn PageReader>,
    pub dictionary: Arc<OnceLock<Dictionary>>,
}

pub fn uses_only_dictionary(about: &ColumnChunkMetaData) -> bool {
    let is_dictionary = |encoding| matches!(encoding, Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY);
    match about.page_encoding_stats_mask() {
        Some(of_data_pages) => of_data_pages.encodings().all(is_dictionary),
        None => {
            about.encodings().any(is_dictionary) && about.encodings().all(|e| is_dictionary(e) || e == Encoding::RLE)
        }
    }
}

impl PageReader for DictionaryRanges {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        match self.pages.get_next_page()? {
            Some(Page::DictionaryPage { buf, num_values, encoding, is_sorted }) => {
                let (mut words, mut at, mut longest, mut is_utf8) = (Vec::new(), 0, 0, true);
                for _ in 0..num_values {
                    let text = text_at(&buf, at).ok_or_else(|| ParquetError::EOF("a dictionary is cut off".into()))?;
                    is_utf8 &= buf[text.clone()].is_ascii() || str::from_utf8(&buf[text.clone()]).is_ok();
                    (at, longest) = (text.end, longest.max(text.len()));
                    words.extend_from_slice(&TypedColumn::text_word(text).to_le_bytes());
                }
                _ = self.dictionary.set(Dictionary { bytes: buf, longest, is_utf8 });
                Ok(Some(Page::DictionaryPage { buf: words.into(), num_values, encoding, is_sorted }))
            }
            Some(page) if !matches!(page.encoding(), Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY) => {
                Err(ParquetError::General("a page has an encoding that its column does not list".into()))
            }
            page => Ok(page),
        }
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.pages.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.pages.skip_next_page()
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        self.pages.at_record_boundary()
    }
}

impl Iterator for DictionaryRanges {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

/// The text whose length stands at `at`.
fn text_at(bytes: &[u8], at: usize) -> Option<Range<usize>> {
    let len = u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize;
    Some(at + 4..at + 4 + len).filter(|text| text.end <= bytes.len())
}
