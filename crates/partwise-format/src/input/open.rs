//! Opens a source: decompresses and decodes it, reads its layout, and leaves it ready to give chunks of rows.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;

use partwise_base::{Error, Result, Watch};
use partwise_store::Sequential;
use partwise_store::compress::Codec;
use partwise_store::encoding::{BOM, Decoder, Encoding, UTF_8};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::cut::{count_lines, row_start};
use super::layout::Head;
use super::{Contents, Layout, Origin, ReadOptions, Section, Source};
use crate::Format;
use crate::format::Cutting;

pub type Stream = Box<dyn Read + Send>;

pub struct Opened {
    pub layout: Layout,
    /// Text has one, and a format with sections has one for each.
    pub feeds: Vec<Feed>,
    pub first_line: u64,
    /// For a split, the bytes before it, whose lines `first_line` leaves out.
    pub before: Option<Sequential>,
}

pub enum Feed {
    /// Plain UTF-8 in a file, which many threads can read at once.
    Ranges(Sequential),
    Stream(Stream),
    Section(Box<dyn Section>),
}

impl Source {
    /// The format to read it as; `None` for delimited text.
    pub fn format(&self, options: &ReadOptions) -> Option<Format> {
        let format = options.format.or_else(|| Format::of(Path::new(&self.name)).filter(|_| !options.plain_lines));
        format.filter(|format| format.delimiter().is_none())
    }

    /// Whether it must be read from its start, by one thread at a time, going by its name and the options.
    pub fn is_stream(&self, options: &ReadOptions) -> bool {
        !matches!(self.origin, Origin::File { .. })
            || Codec::of(Path::new(&self.name)).is_some()
            || self.format(options).is_some_and(|format| format.cutting() != Cutting::Lines)
            || options.encoding.is_some_and(|encoding| encoding != UTF_8)
    }

    /// Whether cluster tasks can share it.
    pub fn can_split(&self, options: &ReadOptions) -> bool {
        let has_sections = self.format(options).is_some_and(|format| format.cutting() == Cutting::Sections);
        !self.is_stream(options) || has_sections && Codec::of(Path::new(&self.name)).is_none()
    }

    /// Its bytes as they are stored.
    pub fn stored(&self, watch: &Arc<Watch>) -> Result<Stream> {
        let pipe = |file: io::Result<File>| file.map(|file| Box::new(Pipe { file, watch: watch.clone() }) as Stream);
        match &self.origin {
            Origin::File { location, .. } => Ok(Box::new(location.read()?.buffered()) as Stream),
            Origin::Temporary { file, len } => Ok(Box::new(Sequential::new(file.clone(), 0..*len)) as Stream),
            Origin::Pipe(path) => pipe(File::open(path)),
            Origin::Stdin => pipe(io::stdin().as_fd().try_clone_to_owned().map(File::from)),
            Origin::Peeked { head, rest } => {
                pipe(rest.try_clone()).map(|rest| Box::new(Cursor::new(head.clone()).chain(rest)) as Stream)
            }
            Origin::Memory(bytes) => Ok(Box::new(Cursor::new(bytes.clone())) as Stream),
        }
        .map_err(|cause| self.cannot_read(cause))
    }

    pub(crate) fn cannot_read(&self, cause: io::Error) -> Error {
        match cause.kind() {
            io::ErrorKind::UnexpectedEof => {
                Error::failed(format_args!("cannot read {}: it is cut off ({cause})", self.name))
            }
            _ => Error::io("read", &self.name, cause),
        }
    }

    pub(super) fn open(&self, options: &ReadOptions, watch: &Arc<Watch>) -> Result<Opened> {
        let cannot_read = |cause| self.cannot_read(cause);
        let format = self.format(options);
        let mut file = self.location().filter(|_| !self.is_stream(options)).map(|file| file.read()).transpose()?;
        let contents = match format {
            Some(format) => format.open(self, options, watch)?,
            None => Contents::Text,
        };
        let is_converted = matches!(contents, Contents::Converted { .. });
        let (mut stream, schema): (Stream, _) = match (contents, &file) {
            (Contents::Text, Some(file)) => (Box::new(Sequential::new(file.file.clone(), file.range.clone())), None),
            (Contents::Text, None) => (self.decompressed(watch)?, None),
            (Contents::Converted { text, schema }, _) => (text, schema),
            (Contents::Sections { layout, sections }, _) => {
                let feeds = sections.into_iter().map(Feed::Section).collect();
                return Ok(Opened { layout: *layout, feeds, first_line: 1, before: None });
            }
        };

        let mut head = Vec::new();
        let mut is_all = read_more(&mut stream, &mut head).map_err(cannot_read)?;
        let marked = Encoding::for_bom(&head).map(|(encoding, _)| encoding);
        let encoding = marked.or(options.encoding).filter(|_| !is_converted).unwrap_or(UTF_8);
        if encoding != UTF_8 {
            stream = Box::new(Decoder::new(Cursor::new(std::mem::take(&mut head)).chain(stream), encoding));
            is_all = read_more(&mut stream, &mut head).map_err(cannot_read)?;
            file = None;
        }
        self.refuse_binary(&head)?;

        let bom = if head.starts_with(BOM) { BOM.len() } else { 0 };
        let layout = loop {
            // The last byte is left out of the search, because it may be the CR of a CRLF.
            let lines = memchr::memrchr2(b'\n', b'\r', &head[..head.len().saturating_sub(1)])
                .map(|at| at + 1 + usize::from(head[at..].starts_with(b"\r\n")));
            let is_long = head.len() > options.max_row_bytes;
            let text = &head[bom..if is_all { head.len() } else { lines.unwrap_or(bom) }];
            if text.is_empty() && is_long && !is_all {
                return Err(too_long(&self.name, 1, options, false));
            }
            let found = Head { name: &self.name, text, is_all: is_all || is_long, format, options }.layout();
            match found {
                Ok(Some(layout)) if simdutf8::basic::from_utf8(&layout.header).is_ok() => break layout,
                Ok(None) => is_all = read_more(&mut stream, &mut head).map_err(cannot_read)?,
                // Names that do not decode cannot be found, and then the encoding is the cause to report.
                Ok(Some(_)) | Err(_) => match simdutf8::compat::from_utf8(text) {
                    Err(bad) => {
                        return Err(undecodable(&self.name, count_lines(&text[..bad.valid_up_to()]) + 1, encoding));
                    }
                    Ok(_) => _ = found?,
                },
            }
        };
        if let Some(schema) = &schema {
            schema.check_use(&layout.slots, options.copied).map_err(|error| cannot_read(io::Error::other(error)))?;
        }
        let layout = Layout { encoding, has_bom: bom > 0, schema, ..layout };
        let (skip, lines) = (bom + layout.preamble.0, layout.preamble.1);
        let is_later_split = self.split.as_ref().is_some_and(|split| split.start > 0);
        let (feed, before) = match file {
            Some(file) => self.ranges(file, skip as u64, &layout, options).map_err(cannot_read)?,
            // A stream cannot be shared out, so its first split has it all.
            None if is_later_split => (Feed::Stream(Box::new(io::empty())), None),
            None => (Feed::Stream(Box::new(Cursor::new(head.split_off(skip)).chain(stream))), None),
        };
        Ok(Opened { layout, feeds: vec![feed], first_line: if is_later_split { 1 } else { lines + 1 }, before })
    }

    fn ranges(
        &self,
        file: Sequential,
        first_row: u64,
        layout: &Layout,
        options: &ReadOptions,
    ) -> io::Result<(Feed, Option<Sequential>)> {
        let (len, range) = (file.range.end, |range| Sequential::new(file.file.clone(), range));
        let cut = |at: u64| match at {
            _ if at <= first_row => Ok(first_row),
            _ if at >= len => Ok(len),
            _ => row_start(range(at..len), layout.dialect, options.max_row_bytes),
        };
        let split = self.split.clone().unwrap_or(0..len);
        let rows = cut(split.start)?..cut(split.end)?;
        if rows.start > rows.end {
            return Err(io::Error::other(Error::failed(
                "its quotes do not pair up, so it cannot be shared between tasks",
            )));
        }
        let before = (split.start > 0).then(|| range(0..rows.start));
        Ok((Feed::Ranges(range(rows)), before))
    }

    pub(crate) fn decompressed(&self, watch: &Arc<Watch>) -> Result<Stream> {
        let stored = Counted { stored: self.stored(watch)?, watch: watch.clone() };
        match Codec::of(Path::new(&self.name)) {
            Some(codec) => codec.decompress(stored).map_err(|cause| self.cannot_read(cause)),
            None => Ok(Box::new(stored)),
        }
    }

    /// Tables are read from their end first, so one that arrives as a stream goes to a temporary file.
    #[cfg(any(feature = "parquet", feature = "xlsx"))]
    pub(crate) fn seekable(&self, watch: &Arc<Watch>) -> Result<Sequential> {
        if let (Some(location), None) = (self.location(), Codec::of(Path::new(&self.name))) {
            watch.advance(self.size().unwrap_or(0));
            return location.read();
        }
        let mut stream = self.decompressed(watch)?;
        let mut spool = || {
            let mut file = tempfile::tempfile()?;
            let len = io::copy(&mut stream, &mut file)?;
            Ok(Sequential::new(Arc::new(file) as Arc<dyn partwise_store::ReadAt>, 0..len))
        };
        spool().map_err(|cause| self.cannot_read(cause))
    }

    /// Names the cause where a file that is not text would otherwise give a puzzling error, or none.
    fn refuse_binary(&self, head: &[u8]) -> Result {
        let problem = match head {
            [0x1f, 0x8b, ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] => {
                "is compressed; end its name in .gz or .zst, or decompress it"
            }
            [b'P', b'K', 3, 4, ..] => "is a zip archive; if it is a workbook, pass --input-format xlsx",
            [b'P', b'A', b'R', b'1', 0x15, ..] => "is Parquet; pass --input-format parquet",
            [0xd0, 0xcf, 0x11, 0xe0, ..] => "is an old Excel workbook; save it as xlsx",
            [1..=255, 0, 1..=255, 0, ..] | [0, 1..=255, 0, 1..=255, ..] => {
                "seems to be UTF-16; pass --encoding utf-16le or --encoding utf-16be"
            }
            _ => return Ok(()),
        };
        Err(Error::failed(format_args!("{} {problem}", self.name)))
    }
}

/// Doubles `head`, and returns whether the stream has ended.
fn read_more(stream: &mut Stream, head: &mut Vec<u8>) -> io::Result<bool> {
    let old = head.len();
    head.resize(old + old.max(32 << 10), 0);
    let read = fill(stream, &mut head[old..])?;
    let ended = old + read < head.len();
    head.truncate(old + read);
    Ok(ended)
}

/// Reads until `buffer` is full or the stream ends.
pub fn fill(stream: &mut Stream, buffer: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match stream.read(&mut buffer[filled..]) {
            Ok(0) => break,
            Ok(read) => filled += read,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(filled)
}

pub fn too_long(name: &str, line: u64, options: &ReadOptions, in_quotes: bool) -> Error {
    let cause = if in_quotes {
        "a quote in it is not closed; if quotes are plain text here, pass --no-quote, or else "
    } else {
        ""
    };
    Error::failed(format_args!(
        "{name}, line {line}: the row is longer than {} bytes; {cause}raise --max-row-bytes",
        options.max_row_bytes
    ))
}

pub fn undecodable(name: &str, line: u64, encoding: &'static Encoding) -> Error {
    Error::failed(format_args!(
        "{name}, line {line}: the text is not {}; say what it is with --encoding, such as gbk or latin1",
        encoding.name()
    ))
}

/// A pipe whose writer may be silent for long, read so that Ctrl-C still ends the job.
struct Pipe {
    file: File,
    watch: Arc<Watch>,
}

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let pause = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };
        while let Ok(0) | Err(rustix::io::Errno::INTR) =
            poll(&mut [PollFd::new(&self.file, PollFlags::IN)], Some(&pause))
        {
            self.watch.check().map_err(io::Error::other)?;
        }
        self.file.read(buffer)
    }
}

/// Reports progress in stored bytes, the only total that is known for a compressed file.
struct Counted {
    stored: Stream,
    watch: Arc<Watch>,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stored.read(buffer).inspect(|&read| self.watch.advance(read as u64))
    }
}
