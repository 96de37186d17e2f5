//! Opens a source: decompresses and decodes it, reads its layout, and leaves it ready to give chunks of rows.

use std::io::{self, Cursor, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex};

use partwise_base::counters::Counters;
use partwise_base::{Error, Remedy, Result, Watch, lock};
use partwise_store::compress::Codec;
use partwise_store::encoding::{BOM, Decoder, Encoding, UTF_8};
use partwise_store::{ReadAt, Sequential};

use super::bytes::{Stream, fill};
use super::{Contents, Layout, Origin, ReadOptions, Section, Source, TextRange};
use crate::Format;
use crate::delimited::{self, Delimiter, Ending, FileHead, Footer, line_len, whole_lines};
use crate::format::Cutting;

pub struct Opened {
    pub layout: Arc<Layout>,
    /// Text has one, and a format with sections has one for each.
    pub feeds: Vec<Access>,
    pub first_line: u64,
    /// For a split, the bytes before it, whose lines `first_line` leaves out.
    pub before: Option<Sequential>,
}

pub enum Access {
    /// Plain UTF-8 in a file, which many threads can read at once.
    Ranges(Sequential),
    Stream(Stream),
    Section(Box<dyn Section>),
}

/// How much of a file's start is kept, in which to look for the cause of a bad row.
const SAMPLE_BYTES: usize = 8 << 10;

impl Source {
    /// The format to read it as; `None` for delimited text.
    pub fn format(&self, options: &ReadOptions) -> Option<Format> {
        if let Origin::Sheet { workbook, .. } = &self.origin {
            return workbook.format(options);
        }
        let is_lines = options.plain_lines || options.pattern.is_some();
        let format = options.format.or_else(|| Format::of(Path::new(&self.name)).filter(|_| !is_lines));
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

    /// `counters` get the lines that no block will hold, and the warnings about the source's two ends. Of a file that is
    /// read in splits, the first split counts these.
    pub(super) fn open(
        &self,
        options: &ReadOptions,
        watch: &Arc<Watch>,
        counters: &Arc<Mutex<Counters>>,
    ) -> Result<Opened> {
        let contents = match self.format(options) {
            Some(format) => format.open(self, options, watch)?,
            None => Contents::Text,
        };
        let (mut start, schema) = match contents {
            Contents::Text => (Start::of_text(self, options, watch)?, None),
            Contents::Converted { text, schema } => (Start::new(self, text, None)?, schema),
            Contents::Sections { layout, sections } => {
                let feeds = sections.into_iter().map(Access::Section).collect();
                return Ok(Opened { layout: layout.into(), feeds, first_line: 1, before: None });
            }
        };
        // A format that names its columns and is converted has no lines of the user's.
        let has_lines = start.is_text || self.format(options).is_some_and(|format| !format.names_columns());
        let (skip, skip_footer) = if has_lines { (options.skip, options.skip_footer) } else { (0, 0) };
        let has_bom = start.bytes.starts_with(BOM);
        start.pass(if has_bom { BOM.len() } else { 0 });
        let is_delimited = self.format(options).is_none() && !options.plain_lines && options.pattern.is_none();
        let announced = delimited::announced_delimiter(&start.bytes).filter(|_| is_delimited);
        start.pass_lines(skip.max(announced.is_some().into()), options, watch)?;

        let delimiter = options.delimiter.or(announced);
        let (mut layout, head_len) = start.layout(options, delimiter)?;
        let head = start.head(head_len, options, delimiter);
        let sample = if head_len > SAMPLE_BYTES { whole_lines(&head.text[..SAMPLE_BYTES]) } else { head.text };
        (layout.sample, layout.skipped_lines) = (sample.into(), start.passed_lines);
        let rows_start = start.passed_bytes + layout.preamble.bytes as u64;
        let layout = Arc::new(Layout { has_bom, schema, rows_start, ..layout });

        let is_first_split = self.split.as_ref().is_none_or(|split| split.start == 0);
        let rank = self.first_position();
        let only = self.only.unwrap_or(TextRange::ALL);
        if is_first_split && only.start == 0 {
            let mut counters = lock(counters);
            count_skipped(&mut counters, start.passed_lines.min(skip) + layout.preamble.comments);
            for warning in delimited::warnings::about_start(&head, &layout) {
                counters.warnings.add(rank, warning);
            }
        }
        let (name, counters, seen, is_lines) =
            (self.name.clone(), counters.clone(), layout.clone(), options.plain_lines);
        let ended = move |Ending { footer_lines, tail }| {
            let warning = delimited::warnings::about_end(&name, &tail, &seen, skip_footer).filter(|_| !is_lines);
            let mut counters = lock(&counters);
            count_skipped(&mut counters, footer_lines + only.footer_lines);
            if let Some(warning) = warning {
                counters.warnings.add(rank, warning);
            }
        };

        let first_line = only.first_line.max(start.passed_lines + layout.preamble.lines + 1);
        let first_line = if is_first_split { first_line } else { 1 };
        // A range that has an end has left the footer out already.
        let lines = if only.end == u64::MAX { skip_footer } else { 0 };
        let footer = Footer { lines, dialect: layout.dialect, max_bytes: options.max_row_bytes };
        let first_row = rows_start.max(only.start);
        let (feed, before) = match start.into_rest(layout.preamble.bytes) {
            Rest::File(Sequential { file, range }) => {
                let mut rows = first_row..range.end.min(only.end).max(first_row);
                if is_first_split || skip_footer > 0 {
                    let (end, ending) = footer.find(&*file, rows.clone()).map_err(|cause| self.cannot_read(cause))?;
                    rows.end = end;
                    if is_first_split {
                        ended(ending);
                    }
                }
                let own = self.own_rows(&file, rows, &layout, options).map_err(|cause| self.cannot_read(cause))?;
                let before = (!is_first_split).then(|| Sequential::new(file.clone(), 0..own.start));
                (Access::Ranges(Sequential::new(file, own)), before)
            }
            // A stream cannot be shared out, so its first split has it all.
            Rest::Stream(_) if !is_first_split => (Access::Stream(Box::new(io::empty())), None),
            Rest::Stream(stream) => {
                let rows = self.skip(stream, first_row - rows_start)?.take(only.end.saturating_sub(first_row));
                (Access::Stream(Box::new(footer.take_off(rows, ended))), None)
            }
        };
        Ok(Opened { layout, feeds: vec![feed], first_line, before })
    }

    /// Its text from `offset` on, for a source that is text as it is stored.
    pub(super) fn text_from(&self, offset: u64, options: &ReadOptions, watch: &Arc<Watch>) -> Result<Stream> {
        match Start::of_text(self, options, watch)?.into_rest(0) {
            Rest::File(Sequential { file, range }) => {
                Ok(Box::new(Sequential::new(file, offset.min(range.end)..range.end)))
            }
            Rest::Stream(stream) => self.skip(stream, offset),
        }
    }

    /// The part of the file's `rows` that belongs to this split.
    fn own_rows(
        &self,
        file: &Arc<dyn ReadAt>,
        rows: Range<u64>,
        layout: &Layout,
        options: &ReadOptions,
    ) -> io::Result<Range<u64>> {
        let Some(split) = &self.split else { return Ok(rows) };
        let cut = |at: u64| {
            if at <= rows.start || at >= rows.end {
                return Ok(at.clamp(rows.start, rows.end));
            }
            delimited::row_start(Sequential::new(file.clone(), at..rows.end), &layout.dialect, options.max_row_bytes)
        };
        // A range of rows may end beyond the length that the file had when it was shared out.
        let is_last = matches!(self.origin, Origin::File { len, .. } if split.end >= len && split.start < len);
        let own = cut(split.start)?..if is_last { rows.end } else { cut(split.end)? };
        if own.start > own.end {
            let error = Error::failed("its quotes do not pair up, so it cannot be shared between tasks");
            return Err(io::Error::other(error));
        }
        Ok(own)
    }
}

fn count_skipped(counters: &mut Counters, lines: u64) {
    counters.read += lines;
    counters.skipped += lines;
}

/// The first bytes of a source's text, which grow until they show its layout.
pub(super) struct Start<'a> {
    source: &'a Source,
    pub bytes: Vec<u8>,
    pub is_all: bool,
    /// What follows the bytes.
    stream: Stream,
    /// The same text, if any part of it can be read directly.
    file: Option<Sequential>,
    encoding: &'static Encoding,
    /// Whether the source is text as it is stored, and not converted to it.
    is_text: bool,
    /// What came before the bytes.
    passed_bytes: u64,
    passed_lines: u64,
}

enum Rest {
    File(Sequential),
    Stream(Stream),
}

impl<'a> Start<'a> {
    pub fn new(source: &'a Source, stream: Stream, file: Option<Sequential>) -> Result<Self> {
        let (bytes, is_all, is_text, passed_bytes, passed_lines) = Default::default();
        let mut start =
            Self { source, bytes, is_all, stream, file, encoding: UTF_8, is_text, passed_bytes, passed_lines };
        start.grow()?;
        Ok(start)
    }

    fn of_text(source: &'a Source, options: &ReadOptions, watch: &Arc<Watch>) -> Result<Self> {
        let mut start = match source.location().filter(|_| !source.is_stream(options)) {
            Some(location) => {
                let file = location.read()?;
                Self::new(source, Box::new(Sequential::new(file.file.clone(), file.range.clone())), Some(file))?
            }
            None => Self::new(source, source.decompressed(watch)?, None)?,
        };
        let marked = Encoding::for_bom(&start.bytes).map(|(encoding, _)| encoding);
        if let Some(encoding) = marked.or(options.encoding).filter(|&encoding| encoding != UTF_8) {
            let decoder = Decoder::new(Cursor::new(start.bytes).chain(start.stream), encoding, options.copied);
            start = Self { encoding, ..Self::new(source, Box::new(decoder), None)? };
        }
        if let Some((what, remedy)) = binary_kind(&start.bytes) {
            return Err(Error::failed(format_args!("{} {what}", source.name)).advising(remedy));
        }
        if start.is_all && start.file.is_some() {
            // This saves a request, and a descriptor: a folder may start with thousands of empty parts.
            start.file = Some(Sequential::new(Arc::new(InMemory(start.bytes.clone())), 0..start.bytes.len() as u64));
        }
        Ok(Self { is_text: true, ..start })
    }

    /// Doubles the bytes.
    fn grow(&mut self) -> Result {
        let old = self.bytes.len();
        self.bytes.resize(old + old.max(32 << 10), 0);
        let read = fill(&mut self.stream, &mut self.bytes[old..]).map_err(|cause| self.source.cannot_read(cause))?;
        self.is_all = old + read < self.bytes.len();
        self.bytes.truncate(old + read);
        if self.is_all {
            self.stream = Box::new(io::empty());
        }
        Ok(())
    }

    fn pass(&mut self, len: usize) {
        self.bytes.drain(..len);
        self.passed_bytes += len as u64;
    }

    fn whole_lines(&self) -> &[u8] {
        if self.is_all { &self.bytes } else { whole_lines(&self.bytes) }
    }

    fn pass_lines(&mut self, count: u64, options: &ReadOptions, watch: &Watch) -> Result {
        while self.passed_lines < count {
            let (text, mut len, mut lines) = (self.whole_lines(), 0, self.passed_lines);
            while lines < count && len < text.len() {
                (len, lines) = (len + line_len(&text[len..]), lines + 1);
            }
            self.passed_lines = lines;
            self.pass(len);
            if self.is_all {
                break;
            } else if len == 0 && self.bytes.len() > options.max_row_bytes {
                return Err(delimited::too_long(options, false).at_line(&self.source.name, lines + 1));
            }
            watch.check()?;
            self.grow()?;
        }
        Ok(())
    }

    fn head<'b>(&'b self, len: usize, options: &'b ReadOptions, delimiter: Option<Delimiter>) -> FileHead<'b> {
        let (name, text, format) = (&self.source.name, &self.bytes[..len], self.source.format(options));
        let is_all = self.is_all || self.bytes.len() > options.max_row_bytes;
        FileHead {
            name,
            text,
            skipped_lines: self.passed_lines,
            is_all,
            format,
            encoding: self.encoding,
            delimiter,
            options,
        }
    }

    /// Also returns how many bytes it was found in.
    fn layout(&mut self, options: &ReadOptions, delimiter: Option<Delimiter>) -> Result<(Layout, usize)> {
        loop {
            let head = self.head(self.whole_lines().len(), options, delimiter);
            if head.text.is_empty() && head.is_all && !self.is_all {
                return Err(delimited::too_long(options, false).at_line(head.name, head.line(0)));
            }
            match head.layout() {
                Ok(None) => self.grow()?,
                Ok(Some(layout)) if !layout.written_names.iter().any(|name| name.contains('\u{fffd}')) => {
                    return Ok((layout, head.text.len()));
                }
                // Names that do not decode cannot be found, and then the encoding is the cause to report.
                found => {
                    if let Err(bad) = str::from_utf8(head.text) {
                        return Err(
                            delimited::undecodable(self.encoding).at_line(head.name, head.line(bad.valid_up_to()))
                        );
                    }
                    return Ok((found?.unwrap_or_default(), head.text.len()));
                }
            }
        }
    }

    /// A stream starts after so many more bytes. A file is whole.
    fn into_rest(mut self, preamble: usize) -> Rest {
        match self.file {
            Some(file) => Rest::File(file),
            None => Rest::Stream(Box::new(Cursor::new(self.bytes.split_off(preamble)).chain(self.stream))),
        }
    }
}

/// Names the cause where a file that is not text would otherwise give a puzzling error, or none.
fn binary_kind(start: &[u8]) -> Option<(&'static str, Remedy)> {
    let compressed =
        |extension| ("is compressed", Remedy::other(format_args!("end its name in .{extension}, or decompress it")));
    Some(match start {
        [0x1f, 0x8b, ..] => compressed("gz"),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => compressed("zst"),
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => compressed("xz"),
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', b'&', ..] => compressed("bz2"),
        [b'P', b'K', 3, 4, ..] => {
            let purpose = "keep it in a file whose name ends in .zip, or if it is a workbook";
            ("is a zip archive", Remedy::option_with(purpose, "input-format", "xlsx"))
        }
        [b'P', b'A', b'R', b'1', 0x15, ..] => ("is Parquet", Remedy::option_with("", "input-format", "parquet")),
        [0xd0, 0xcf, 0x11, 0xe0, ..] => ("is an old Excel workbook", Remedy::other("save it as xlsx")),
        [1..=255, 0, 1..=255, 0, ..] => ("seems to be UTF-16", Remedy::option_with("", "encoding", "utf-16le")),
        [0, 1..=255, 0, 1..=255, ..] => ("seems to be UTF-16", Remedy::option_with("", "encoding", "utf-16be")),
        _ => return None,
    })
}

struct InMemory(Vec<u8>);

impl ReadAt for InMemory {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.0.get(offset as usize..).unwrap_or_default().read_exact(buffer)
    }
}
