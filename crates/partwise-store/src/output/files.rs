//! Buffers each part's rows and writes them out.
//!
//! [`PartFiles::append`] fixes the order of rows and only copies them; [`PartFiles::flush`] does the slow work, and
//! any thread may call it at any time. On a local disk no file stays open between flushes.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use partwise_base::{Error, ErrorKind, Result, lock};
use serde::{Deserialize, Serialize};

use super::Part;
use crate::compress::{Codec, Packer};
use crate::encoding::{self, Encoding, UTF_8};
use crate::{Location, Upload};

pub struct PartFiles {
    sink: Sink,
    encoder: Encoder,
    parts: Mutex<HashMap<Part, Arc<OpenPart>>>,
    buffered: AtomicUsize,
    buffer_limit: usize,
}

pub enum Sink {
    /// A file for each part in `folder`, numbered after `stem`. Errors speak of `output`.
    Folder { folder: Location, stem: String, output: String },
    /// All parts, one after another.
    Stream(Mutex<Box<dyn Write + Send>>),
    /// Rows stay in [`Staged::kept`].
    Memory,
    /// Rows are only counted.
    Nowhere,
}

/// How rows, which are UTF-8, become a file's bytes.
#[derive(Clone, Debug)]
pub struct Encoder {
    pub header: Vec<u8>,
    pub encoding: &'static Encoding,
    pub codec: Option<Codec>,
    /// Tabs become padded columns, for a terminal. Each flush is aligned by itself.
    pub is_aligned: bool,
    /// The lines become the elements of one JSON array.
    pub is_json_array: bool,
}

impl Default for Encoder {
    fn default() -> Self {
        Self { header: Vec::new(), encoding: UTF_8, codec: None, is_aligned: false, is_json_array: false }
    }
}

pub struct OpenPart {
    part: Part,
    name: String,
    buffer: Mutex<Buffer>,
    /// Held for the whole of a flush, so that flushes keep their order, but not while a member is compressed.
    file: Mutex<FileState>,
    member_stored: Condvar,
}

impl OpenPart {
    /// Waits until no member is on its way.
    fn settled(&self) -> MutexGuard<'_, FileState> {
        self.when(|state| state.members_stored == state.members_begun)
    }

    fn when(&self, holds: impl Fn(&FileState) -> bool) -> MutexGuard<'_, FileState> {
        self.member_stored.wait_while(lock(&self.file), |state| !holds(state)).unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Default)]
struct Buffer {
    bytes: Vec<u8>,
    rows: u64,
}

#[derive(Default)]
struct FileState {
    upload: Option<Box<dyn Upload>>,
    /// The emptied buffer, which takes the full one's place at the next flush.
    spare: Vec<u8>,
    packer: Packer,
    is_begun: bool,
    array: JsonArray,
    /// Whether any bytes have been encoded, of which the header's come first.
    is_past_header: bool,
    members_begun: u64,
    members_stored: u64,
    bytes: u64,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum JsonArray {
    #[default]
    Empty,
    InRow,
    AfterRow,
    Ended,
}

impl JsonArray {
    /// Puts a bracket or a comma before each line, and keeps back its line end.
    fn punctuate(&mut self, lines: &[u8]) -> Vec<u8> {
        let mut out = Vec::with_capacity(lines.len());
        for line in lines.split_inclusive(|&byte| byte == b'\n') {
            match self {
                Self::Empty => out.extend_from_slice(b"[\n"),
                Self::AfterRow => out.extend_from_slice(b",\n"),
                Self::InRow | Self::Ended => {}
            }
            let row = line.strip_suffix(b"\n");
            out.extend_from_slice(row.unwrap_or(line));
            *self = if row.is_some() { Self::AfterRow } else { Self::InRow };
        }
        out
    }
}

/// A whole part that has no name yet.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Staged {
    pub part: Part,
    /// Its name in the sink's folder.
    pub file: String,
    pub rows: u64,
    pub bytes: u64,
    #[serde(skip)]
    pub kept: Vec<u8>,
}

/// Small enough that a dozen parts' buffers stay in the cache (`split` benchmark).
const FLUSH_BYTES: usize = 128 << 10;
/// Each flush is a member of its own, and small members pack badly.
pub const COMPRESSED_FLUSH_BYTES: usize = 1 << 20;

impl PartFiles {
    pub fn new(sink: Sink, encoder: Encoder, buffer_limit: usize) -> Self {
        Self { sink, encoder, parts: Mutex::default(), buffered: AtomicUsize::new(0), buffer_limit }
    }

    /// Whether parts may be written in any order and side by side, at no cost for each that is unfinished.
    pub fn takes_interleaved_parts(&self) -> bool {
        match &self.sink {
            Sink::Folder { folder, .. } => folder.is_local(),
            Sink::Stream(_) => false,
            Sink::Memory | Sink::Nowhere => true,
        }
    }

    pub fn is_one_stream(&self) -> bool {
        matches!(self.sink, Sink::Stream(_))
    }

    /// Makes `part` exist, with rows or without.
    pub fn part(&self, part: &Part) -> Arc<OpenPart> {
        let part = if self.is_one_stream() { &Part::Null } else { part };
        let mut parts = lock(&self.parts);
        if let Some(file) = parts.get(part) {
            return file.clone();
        }
        let stem = if let Sink::Folder { stem, .. } = &self.sink { stem } else { "" };
        let name = format!("{stem}{}", parts.len());
        let (buffer, file, member_stored) = Default::default();
        let file = Arc::new(OpenPart { part: part.clone(), name, buffer, file, member_stored });
        parts.insert(part.clone(), file.clone());
        file
    }

    pub fn count(&self) -> usize {
        lock(&self.parts).len()
    }

    /// Adds whole rows, and returns whether the part is due a flush.
    pub fn append(&self, file: &OpenPart, bytes: &[u8], rows: u64) -> bool {
        let mut buffer = lock(&file.buffer);
        let capacity = buffer.bytes.capacity();
        buffer.bytes.extend_from_slice(bytes);
        buffer.rows += rows;
        self.buffered.fetch_add(buffer.bytes.capacity() - capacity, Relaxed);
        buffer.bytes.len() >= if self.encoder.codec.is_some() { COMPRESSED_FLUSH_BYTES } else { FLUSH_BYTES }
    }

    /// Whether a flush is slow, and several threads can flush one part at once.
    pub fn packs_members(&self) -> bool {
        self.encoder.codec.is_some_and(|codec| codec != Codec::Deflate) && !matches!(self.sink, Sink::Memory)
    }

    pub fn flush(&self, file: &OpenPart) -> Result {
        match self.encoder.codec.filter(|_| self.packs_members()) {
            Some(codec) => self.flush_member(file, codec).map_err(|cause| self.cannot_write(cause)),
            None => self.write_out(file, &mut file.settled()),
        }
    }

    fn flush_member(&self, file: &OpenPart, codec: Codec) -> io::Result<()> {
        let mut state = lock(&file.file);
        let mut rows = std::mem::take(&mut lock(&file.buffer).bytes);
        self.buffered.fetch_sub(rows.capacity(), Relaxed);
        if rows.is_empty() {
            return Ok(());
        } else if !std::mem::replace(&mut state.is_begun, true) {
            rows.splice(0..0, self.encoder.header.iter().copied());
        }
        let (plain, member) = (self.encode(&mut state, &rows)?, state.members_begun);
        state.members_begun += 1;
        drop(state);
        let packed = codec.compress(&plain);
        let mut state = file.when(|state| state.members_stored == member);
        state.members_stored += 1;
        file.member_stored.notify_all();
        self.store(file, &mut state, &packed?)
    }

    /// Flushes and frees every buffer if together they have passed the limit.
    pub fn keep_within_limit(&self) -> Result {
        if self.buffered.load(Relaxed) > self.buffer_limit {
            let files: Vec<_> = lock(&self.parts).values().cloned().collect();
            for file in files {
                self.release(&file, &mut file.settled())?;
            }
        }
        Ok(())
    }

    /// Ends a part that will get no more rows.
    pub fn close(&self, file: &OpenPart) -> Result {
        let mut state = file.settled();
        self.release(file, &mut state)?;
        self.end(file, &mut state).map_err(|cause| self.cannot_write(cause))
    }

    /// Closes every part, and lists them in order.
    pub fn finish(&self) -> Result<Vec<Staged>> {
        if self.is_one_stream() {
            self.part(&Part::Null);
        }
        let mut staged = Vec::new();
        for file in std::mem::take(&mut *lock(&self.parts)).into_values() {
            self.close(&file)?;
            let Buffer { bytes: kept, rows } = std::mem::take(&mut *lock(&file.buffer));
            staged.push(Staged {
                part: file.part.clone(),
                file: file.name.clone(),
                rows,
                bytes: lock(&file.file).bytes,
                kept,
            });
        }
        staged.sort_by(|a, b| a.part.cmp(&b.part));
        Ok(staged)
    }

    fn end(&self, file: &OpenPart, state: &mut FileState) -> io::Result<()> {
        if self.encoder.is_json_array && state.array != JsonArray::Ended {
            let is_empty = std::mem::replace(&mut state.array, JsonArray::Ended) == JsonArray::Empty;
            self.write(file, state, if is_empty { b"[]\n" } else { b"\n]\n" })?;
        }
        if let Some(end) = state.packer.end()? {
            self.store(file, state, &end)?;
        }
        match state.upload.take() {
            Some(upload) => upload.finish(),
            None => Ok(()),
        }
    }

    fn release(&self, file: &OpenPart, state: &mut FileState) -> Result {
        self.write_out(file, state)?;
        let mut freed = std::mem::take(&mut state.spare).capacity();
        let mut buffer = lock(&file.buffer);
        if buffer.bytes.is_empty() {
            freed += std::mem::take(&mut buffer.bytes).capacity();
        }
        self.buffered.fetch_sub(freed, Relaxed);
        Ok(())
    }

    fn write_out(&self, file: &OpenPart, state: &mut FileState) -> Result {
        if matches!(self.sink, Sink::Memory) {
            return Ok(());
        }
        let mut rows = std::mem::take(&mut state.spare);
        std::mem::swap(&mut rows, &mut lock(&file.buffer).bytes);
        let is_first = !std::mem::replace(&mut state.is_begun, true);
        let written = if is_first && !self.encoder.header.is_empty() {
            self.write(file, state, &[&self.encoder.header, &rows[..]].concat())
        } else if is_first || !rows.is_empty() {
            self.write(file, state, &rows)
        } else {
            Ok(())
        };
        rows.clear();
        state.spare = rows;
        written.map_err(|cause| self.cannot_write(cause))
    }

    fn write(&self, file: &OpenPart, state: &mut FileState, rows: &[u8]) -> io::Result<()> {
        let mut bytes = self.encode(state, rows)?;
        if let Some(codec) = self.encoder.codec {
            bytes = state.packer.pack(codec, &bytes)?.into();
        }
        self.store(file, state, &bytes)
    }

    /// Does all that comes before compression.
    fn encode<'a>(&self, state: &mut FileState, rows: &'a [u8]) -> io::Result<Cow<'a, [u8]>> {
        let header_len = if std::mem::replace(&mut state.is_past_header, true) { 0 } else { self.encoder.header.len() };
        let mut bytes = if self.encoder.is_json_array && state.array != JsonArray::Ended {
            let (header, lines) = rows.split_at(header_len);
            encoding::encode(&[header, &state.array.punctuate(lines)].concat(), self.encoder.encoding)
                .into_owned()
                .into()
        } else {
            encoding::encode(rows, self.encoder.encoding)
        };
        if self.encoder.is_aligned {
            let mut table = tabwriter::TabWriter::new(Vec::new());
            table.write_all(&bytes)?;
            bytes = table.into_inner().map_err(|error| io::Error::from(error.error().kind()))?.into();
        }
        Ok(bytes)
    }

    fn store(&self, file: &OpenPart, state: &mut FileState, bytes: &[u8]) -> io::Result<()> {
        state.bytes += bytes.len() as u64;
        match &self.sink {
            Sink::Folder { folder, .. } => match (folder.store.disk(), &mut state.upload) {
                (Some(disk), _) => disk.append(&folder.path.join(&file.name), bytes),
                (None, Some(upload)) => upload.write_all(bytes),
                (None, none) => none.insert(folder.store.create(&folder.path.join(&file.name))?).write_all(bytes),
            },
            Sink::Stream(stream) => {
                let mut stream = lock(stream);
                stream.write_all(bytes).and_then(|()| stream.flush())
            }
            Sink::Memory | Sink::Nowhere => Ok(()),
        }
    }

    fn cannot_write(&self, cause: io::Error) -> Error {
        match &self.sink {
            Sink::Folder { output, .. } => Error::io("write", output, cause),
            _ if cause.kind() == io::ErrorKind::BrokenPipe => Error::new(ErrorKind::ClosedPipe, cause),
            _ => Error::io("write to", "stdout", cause),
        }
    }
}
