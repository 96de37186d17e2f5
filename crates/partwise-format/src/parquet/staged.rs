//! Reads the rows that a job has staged for Parquet: records of values if it computed them, and otherwise CSV.

use std::io::{BufReader, Read};

use fearless_simd::{Level, dispatch};
use partwise_base::{Error, Result, Watch};
use partwise_store::{Location, Sequential};

use crate::records::{LENGTH_BYTES, length_at};
use crate::table::staged::StagedRow;
use crate::table::{ColumnType, Needs, StagedHeads, StagedSurvey, StagedValue};

/// Records are read in pieces of this size, which stay in the cache while one column after another is taken from them.
const PIECE_BYTES: usize = 128 << 10;
/// Zeros that follow the records, so that any value can be loaded with a copy of a fixed size.
const PADDING: usize = 32;

pub struct StagedRows<'a> {
    location: &'a Location,
    input: BufReader<Sequential>,
    watch: &'a Watch,
    unreported: usize,
    row: StagedRow,
    /// What has been read, and padding. The records from `at` on are yet to be handed out.
    records: Vec<u8>,
    at: usize,
    offsets: [Vec<u32>; 3],
}

/// Whole records, whose values are taken a column at a time.
pub struct RecordBatch<'a> {
    location: &'a Location,
    bytes: &'a [u8],
    /// Where each record's next value is.
    offsets: &'a mut Vec<u32>,
    /// Where the values after those are, while it is not known whether a quick way can take the whole column.
    later: &'a mut Vec<u32>,
    /// Where each record's first value is.
    firsts: &'a [u32],
    pub staged_bytes: usize,
}

impl<'a> StagedRows<'a> {
    pub fn new(location: &'a Location, bytes: Sequential, watch: &'a Watch) -> Self {
        let input = if location.is_local() { BufReader::with_capacity(64 << 10, bytes) } else { bytes.buffered() };
        let (unreported, row, at, offsets) = Default::default();
        Self { location, input, watch, unreported, row, records: vec![0; PADDING], at, offsets }
    }

    /// For CSV: gives `take` each value of the next row with its column, and returns the row's staged bytes.
    pub fn next_row(
        &mut self,
        width: usize,
        mut take: impl FnMut(usize, StagedValue) -> Result,
    ) -> Result<Option<usize>> {
        if !self.row.read(&mut self.input).map_err(self.location.cannot("read"))? {
            return Ok(None);
        }
        self.row.check_width(width)?;
        for (column, field) in self.row.fields().enumerate() {
            take(column, if field.is_null() { StagedValue::Null } else { StagedValue::Spelled(field.text) })?;
        }
        self.report(self.row.bytes())?;
        Ok(Some(self.row.bytes()))
    }

    /// For records: at least one, and at most so many.
    pub fn next_records(&mut self, most: usize) -> Result<Option<RecordBatch<'_>>> {
        self.offsets[0].clear();
        let start = loop {
            let (records, start) = (&self.records[..self.records.len() - PADDING], self.at);
            let (offsets, mut at) = (&mut self.offsets[0], start);
            while offsets.len() < most
                && let Some(end) = length_at(&records[at..]).map(|len| at + LENGTH_BYTES + len)
                && end <= records.len()
            {
                offsets.push((at + LENGTH_BYTES) as u32);
                at = end;
            }
            self.at = at;
            if at > start {
                break start;
            } else if !self.read_more()? {
                return Ok(None);
            }
        };
        self.report(self.at - start)?;
        let (location, [offsets, later, firsts]) = (self.location, &mut self.offsets);
        firsts.clone_from(offsets);
        later.resize(offsets.len(), 0);
        Ok(Some(RecordBatch { location, bytes: &self.records, offsets, later, firsts, staged_bytes: self.at - start }))
    }

    fn read_more(&mut self) -> Result<bool> {
        let (kept, left) = (self.records.len() - PADDING - self.at, &self.input.get_ref().range);
        self.records.copy_within(self.at..self.at + kept, 0);
        self.at = 0;
        let more = ((left.end - left.start) as usize + self.input.buffer().len()).min(PIECE_BYTES);
        self.records.resize(kept + more + PADDING, 0);
        self.input.read_exact(&mut self.records[kept..kept + more]).map_err(self.location.cannot("read"))?;
        if more == 0 && kept > 0 { Err(damaged(self.location)) } else { Ok(more > 0) }
    }

    fn report(&mut self, bytes: usize) -> Result {
        self.unreported += bytes;
        if self.unreported < 64 << 10 {
            return Ok(());
        }
        // Every byte is read twice.
        self.watch.advance(std::mem::take(&mut self.unreported) as u64 / 2);
        self.watch.check()
    }
}

impl RecordBatch<'_> {
    pub fn rows(&self) -> usize {
        self.offsets.len()
    }

    /// Once all columns are passed: fails unless each record has ended with its last value.
    pub fn check_ends(&self) -> Result {
        let last_end = self.firsts[0] + (self.staged_bytes - LENGTH_BYTES) as u32;
        let touches = |(end, next): (&u32, &u32)| *end == next - LENGTH_BYTES as u32;
        let are_whole = self.offsets.iter().zip(&self.firsts[1..]).fold(true, |all, pair| all & touches(pair));
        if are_whole && self.offsets.last() == Some(&last_end) { Ok(()) } else { Err(damaged(self.location)) }
    }

    /// Passes the next column.
    #[inline(always)]
    pub fn each_value(&mut self, mut take: impl FnMut(StagedValue) -> Result) -> Result {
        for offset in self.offsets.iter_mut() {
            let mut rest = self.bytes.get(*offset as usize..).unwrap_or_default();
            take(StagedValue::take(&mut rest).ok_or_else(|| damaged(self.location))?)?;
            *offset = (self.bytes.len() - rest.len()) as u32;
        }
        Ok(())
    }

    /// Passes the next column, and notes what its values need.
    pub fn note(&mut self, of: ColumnType, needs: &mut Needs) -> Result {
        let mut survey = StagedSurvey::default();
        let is_sound = self.each_stretch(
            #[inline(always)]
            |heads, _, lens| {
                survey.pass(heads, lens);
                true
            },
        );
        if !is_sound {
            return Err(damaged(self.location));
        }
        match survey.stand_ins(matches!(of, ColumnType::Number | ColumnType::Time)) {
            Some(values) => values.into_iter().for_each(|value| needs.note(value, of)),
            None => {
                return self.each_value(|value| {
                    needs.note(value, of);
                    Ok(())
                });
            }
        }
        std::mem::swap(self.offsets, self.later);
        Ok(())
    }

    /// Passes the next column if it has only nulls, whole numbers, times and words. Sets a definition for each row,
    /// which is 0 for null, and a word for each value.
    pub fn take_words(&mut self, definitions: &mut Vec<i16>, words: &mut Vec<i64>) -> bool {
        definitions.resize(self.rows(), 0);
        words.resize(self.rows(), 0);
        let are_words = self.each_stretch(
            #[inline(always)]
            |heads, first, lens| {
                let are_words = heads.take_words(&mut words[first..], lens);
                // Only null takes one byte.
                definitions[first..].iter_mut().zip(lens).for_each(|(definition, len)| *definition = (*len > 1).into());
                are_words
            },
        );
        if are_words {
            self.end_column(definitions, words);
        }
        are_words
    }

    /// The same for nulls and texts. These are laid end to end in `texts`, and a word says where one ends.
    pub fn take_texts(&mut self, definitions: &mut Vec<i16>, words: &mut Vec<i64>, texts: &mut Vec<u8>) -> bool {
        const SHORT: usize = 16;
        definitions.resize(self.rows(), 0);
        words.resize(self.rows(), 0);
        let bytes = self.bytes;
        let places = self.offsets.iter().zip(self.later.iter_mut());
        for ((&offset, later), (definition, word)) in places.zip(definitions.iter_mut().zip(words.iter_mut())) {
            let rest = bytes.get(offset as usize..).unwrap_or_default();
            let Some(text) = rest.first_chunk().and_then(StagedValue::peek_text) else { return false };
            let end = texts.len() + text.len();
            match (rest.get(text.start..text.start + SHORT), rest.get(text.clone())) {
                (Some(short), _) if text.len() <= SHORT => texts.extend_from_slice(short),
                (_, Some(long)) => texts.extend_from_slice(long),
                _ => return false,
            }
            texts.truncate(end);
            (*word, *later, *definition) = (end as i64, offset + text.end as u32, (text.end > 1).into());
        }
        self.end_column(definitions, words);
        true
    }

    /// Shows `measure` the heads of the next column, some rows at a time, with the index of the first. It sets the
    /// values' lengths, from which this finds the `later` offsets, or gives up.
    #[inline(always)]
    fn each_stretch(&mut self, mut measure: impl FnMut(&StagedHeads, usize, &mut [u32]) -> bool) -> bool {
        const MOST: usize = StagedHeads::MOST;
        let (mut heads, stretches) = (StagedHeads::EMPTY, self.offsets.chunks(MOST).zip(self.later.chunks_mut(MOST)));
        dispatch!(Level::new(), _ => {
            for (first, (offsets, later)) in (0..).step_by(MOST).zip(stretches) {
                if heads.gather(self.bytes, offsets).is_none() || !measure(&heads, first, later) {
                    return false;
                }
                later.iter_mut().zip(offsets).for_each(|(later, offset)| *later = later.wrapping_add(*offset));
            }
            true
        })
    }

    /// Drops the words of nulls, and moves on to the next column.
    fn end_column(&mut self, definitions: &[i16], words: &mut Vec<i64>) {
        if definitions.contains(&0) {
            let mut count = 0;
            for (at, &definition) in definitions.iter().enumerate() {
                words[count] = words[at];
                count += definition as usize;
            }
            words.truncate(count);
        }
        std::mem::swap(self.offsets, self.later);
    }
}

#[cold]
fn damaged(location: &Location) -> Error {
    Error::failed("its staged rows are damaged").in_file(location)
}
