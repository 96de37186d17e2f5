//! Cuts the input into map tasks as Hadoop's local runner does, and reads each. Every line belongs to exactly one split.

use std::cmp::Reverse;
use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use partwise_base::{Error, Result, Watch};
use partwise_format::input::{Origin, Source};
use partwise_store::compress::Codec;
use partwise_store::{Location, Sequential};

use crate::lines::{Cutter, LineEnd};

pub struct Splitting {
    pub size: Size,
    /// What ends a line, in place of LF, CRLF and CR.
    pub delimiter: Option<Vec<u8>>,
    pub max_row_bytes: usize,
}

#[derive(Clone, Copy)]
pub enum Size {
    Bytes(u64),
    Lines(u64),
}

pub struct Split<'a> {
    pub source: &'a Source,
    /// It owns the lines that start after `range.start`, up to and including `range.end`.
    pub range: Range<u64>,
    /// It owns the file's first line too.
    is_first: bool,
    /// Its place in the input, from 0.
    pub place: u32,
}

/// With the pipes that a block passes through, this stays in the L2 cache.
pub const BLOCK_BYTES: usize = 128 << 10;

impl Splitting {
    pub fn ending(&self) -> LineEnd<'_> {
        self.delimiter.as_deref().map_or(LineEnd::Any, LineEnd::Literal)
    }

    /// In the order of their tasks' numbers: the longest first.
    pub fn splits<'a>(&self, sources: &'a [Source], watch: &Arc<Watch>) -> Result<Vec<Split<'a>>> {
        let mut splits = Vec::new();
        for source in sources {
            for (index, range) in self.ranges(source, watch)?.into_iter().enumerate() {
                splits.push(Split { source, range, is_first: index == 0, place: splits.len() as u32 });
            }
        }
        splits.sort_by_key(|split| Reverse(split.range.end - split.range.start));
        Ok(splits)
    }

    fn ranges(&self, source: &Source, watch: &Arc<Watch>) -> Result<Vec<Range<u64>>> {
        let (len, mut ranges, mut start) = (source.size().unwrap_or(0), Vec::new(), 0);
        match self.size {
            Size::Bytes(size) => {
                // Only a reader that began at the start can tell where a delimiter such as `aa` stands in `aaa`.
                let overlaps = |text: &Vec<u8>| (1..text.len()).any(|cut| text.ends_with(&text[..cut]));
                let can_split = is_plain_file(source) && !self.delimiter.as_ref().is_some_and(overlaps);
                while can_split && (len - start) as f64 / size as f64 > 1.1 {
                    ranges.push(start..start + size);
                    start += size;
                }
                ranges.push(start..len);
            }
            Size::Lines(_) if !is_plain_file(source) => {
                return Err(Error::usage(format_args!(
                    "NLineInputFormat needs plain files, and {} is not",
                    source.name
                )));
            }
            Size::Lines(size) => {
                let mut count = 0;
                self.read(&Split { source, range: 0..len, is_first: true, place: 0 }, watch, |offset, block| {
                    for (at, _) in self.ending().lines(block) {
                        if count > 0 && count % size == 0 {
                            let end = offset + at as u64 - 1;
                            ranges.push(std::mem::replace(&mut start, end)..end);
                        }
                        count += 1;
                    }
                    watch.check()
                })?;
                ranges.extend((count > 0).then(|| start..len - 1));
            }
        }
        Ok(ranges)
    }

    /// Gives `visit` the split's lines in blocks, each with its offset in the unpacked file.
    pub fn read(&self, split: &Split, watch: &Arc<Watch>, mut visit: impl FnMut(u64, &[u8]) -> Result) -> Result {
        let cannot = |cause| Error::io("read", &split.source.name, cause);
        let (mut offset, mut stream) = match &split.source.origin {
            Origin::File { location, len } => self.open(split, location, *len).map_err(cannot)?,
            _ => (0, split.source.stored(watch)?),
        };
        if let Some(codec) = Codec::of(Path::new(&split.source.name)) {
            stream = codec.decompress(stream).map_err(cannot)?;
        }
        let mut cutter = Cutter::new(self.ending(), BLOCK_BYTES, self.max_row_bytes);
        while !cutter.has_ended() {
            let block = cutter.read(&mut stream).map_err(cannot)?;
            visit(offset, block)?;
            offset += block.len() as u64;
        }
        Ok(())
    }

    /// The split's lines in its file, and their offset.
    fn open(&self, split: &Split, location: &Location, len: u64) -> io::Result<(u64, Box<dyn Read + Send>)> {
        let file = location.store.open(&location.path)?;
        let line_after = |place| self.line_after(Sequential::new(file.clone(), place..len));
        let start = if split.is_first { 0 } else { line_after(split.range.start)? };
        let range = Sequential::new(file.clone(), start..line_after(split.range.end)?);
        // Each read of a remote file is a request.
        let ahead = if location.is_local() { 0 } else { 2 << 20 };
        Ok((start, Box::new(BufReader::with_capacity(ahead, range))))
    }

    /// Where the line after the first ending in `rest` starts.
    fn line_after(&self, mut rest: Sequential) -> io::Result<u64> {
        let (start, mut cutter) = (rest.range.start, Cutter::new(self.ending(), 8 << 10, self.max_row_bytes));
        while !cutter.has_ended() {
            if let block @ [_, ..] = cutter.read(&mut rest)? {
                return Ok(start + self.ending().first(block).1 as u64);
            }
        }
        Ok(start)
    }
}

pub fn is_plain_file(source: &Source) -> bool {
    source.location().is_some() && Codec::of(Path::new(&source.name)).is_none()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The offsets of each split's lines, in input order.
    fn offsets(text: &str, splitting: &Splitting) -> Vec<Vec<u64>> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        let sources = partwise_format::input::list(&[file.path().into()]).unwrap();
        let mut splits = splitting.splits(&sources, &Arc::default()).unwrap();
        splits.sort_by_key(|split| split.place);
        let read = |split| {
            let mut offsets = Vec::new();
            let visit = |offset, block: &[u8]| {
                offsets.extend(splitting.ending().lines(block).map(|(at, _)| offset + at as u64));
                Ok(())
            };
            splitting.read(split, &Arc::default(), visit).unwrap();
            offsets
        };
        splits.iter().map(read).collect()
    }

    #[test]
    fn a_line_that_starts_on_a_boundary_belongs_to_the_earlier_split() {
        let splitting = Splitting { size: Size::Bytes(4), delimiter: None, max_row_bytes: 99 };
        assert_eq!(offsets("abc\ndef\nghi\n", &splitting), [vec![0, 4], vec![8], vec![]]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(500) })]

        #[test]
        fn splits_share_out_the_lines(text in "[ab\r\n]{0,40}", delimiter in prop::option::of("[ab]{1,3}"), size in 1..9u64) {
            let splitting = Splitting { size: Size::Bytes(size), delimiter: delimiter.map(Vec::from), max_row_bytes: 99 };
            let whole = |ending: LineEnd| ending.lines(text.as_bytes()).map(|(at, _)| at as u64).collect::<Vec<_>>();
            prop_assert_eq!(offsets(&text, &splitting).concat(), whole(splitting.ending()));

            let by_lines = Splitting { size: Size::Lines(size), delimiter: None, max_row_bytes: 99 };
            prop_assert_eq!(offsets(&text, &by_lines), whole(LineEnd::Any).chunks(size as usize).map(Vec::from).collect::<Vec<_>>());
        }
    }
}
