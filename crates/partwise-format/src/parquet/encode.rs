//! Encodes one row group in memory, a batch of rows at a time.

use std::ops::Range;

use bytes::Bytes;
use parquet::basic::Type as Physical;
use parquet::column::writer::{ColumnCloseResult, ColumnWriter, get_column_writer};
use parquet::data_type::{ByteArray, Int96};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterPropertiesPtr;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::{ColumnDescriptor, SchemaDescriptor};
use partwise_base::{Error, ErrorKind, Remedy, Result, quoted};

use super::ParquetColumns;
use super::flat::FlatWriter;
use super::kind::{JULIAN_1970, LeafKind};
use super::nested::{FieldNode, tree};
use super::staged::RecordBatch;
use crate::table::StagedValue;
use crate::table::spelling::{DAY, SpelledDecimal, parse, parse_bool};

/// A batch ends after so many values, in all columns together, or so many bytes of them.
const BATCH_VALUES: usize = 16 << 10;
const BATCH_BYTES: usize = 1 << 20;

/// The bytes of each leaf, with what the footer must say of them.
pub type Encoded = Vec<(Bytes, ColumnCloseResult)>;

/// Takes a row group's values, a row or a batch of records at a time.
pub struct RowEncoder<'a> {
    columns: &'a ParquetColumns,
    /// Each column's tree, and its place among the leaves.
    trees: Vec<(FieldNode, Range<usize>)>,
    leaves: Vec<LeafValues>,
    writers: Vec<LeafWriter<'a>>,
    values: usize,
    bytes: usize,
}

enum LeafWriter<'a> {
    Flat(Box<FlatWriter>),
    Library(Box<ColumnWriter<'a>>),
}

pub fn encode(
    columns: &ParquetColumns,
    schema: &SchemaDescriptor,
    properties: &WriterPropertiesPtr,
    fill: impl FnOnce(&mut RowEncoder) -> Result,
) -> Result<Encoded> {
    let (mut trees, mut kinds) = (Vec::new(), Vec::new());
    for (root, more) in columns.fields.iter().map(|field| tree(field)) {
        trees.push((root, kinds.len()..kinds.len() + more.len()));
        kinds.extend(more);
    }
    let leaves = schema.columns().iter().zip(&kinds).map(|(leaf, &kind)| LeafValues::new(leaf, kind)).collect();
    let mut sinks: Vec<_> = schema.columns().iter().map(|_| TrackedWrite::new(Vec::new())).collect();
    let mut writers = Vec::new();
    for ((leaf, kind), sink) in schema.columns().iter().zip(kinds).zip(&mut sinks) {
        writers.push(match FlatWriter::new(leaf, kind, properties) {
            Some(flat) => LeafWriter::Flat(flat.into()),
            None => {
                let pages = Box::new(SerializedPageWriter::new(sink));
                LeafWriter::Library(get_column_writer(leaf.clone(), properties.clone(), pages).into())
            }
        });
    }
    let mut encoder = RowEncoder { columns, trees, leaves, writers, values: 0, bytes: 0 };
    fill(&mut encoder)?;
    encoder.write_batch()?;
    let mut encoded = encoder.close().map_err(failed)?;
    for ((bytes, _), sink) in encoded.iter_mut().zip(sinks).filter(|(_, sink)| sink.bytes_written() > 0) {
        *bytes = sink.into_inner().map_err(failed)?.into();
    }
    Ok(encoded)
}

pub fn failed(cause: ParquetError) -> Error {
    match cause {
        ParquetError::External(cause) => Error::new(ErrorKind::Io, cause),
        _ => Error::failed(cause),
    }
}

impl RowEncoder<'_> {
    pub fn push_records(&mut self, batch: &mut RecordBatch) -> Result {
        for column in 0..self.trees.len() {
            let (root, leaves) = &self.trees[column];
            if !root.is_leaf() || !self.leaves[leaves.start].push_column(batch) {
                batch.each_value(|value| self.push(column, value))?;
            }
        }
        self.write_batch()
    }

    #[inline(always)]
    pub fn push(&mut self, column: usize, value: StagedValue) -> Result {
        let (root, leaves) = &self.trees[column];
        let pushed = match value {
            StagedValue::Spelled(text) if root.is_leaf() => {
                self.bytes += text.len();
                self.leaves[leaves.start].push_spelled(text, 0)
            }
            StagedValue::Null => root.shred_column(None, &mut self.leaves[leaves.clone()]),
            StagedValue::Spelled(text) => {
                self.bytes += text.len();
                root.shred_column(Some(text), &mut self.leaves[leaves.clone()])
            }
            _ => self.leaves[leaves.start].push_typed(value),
        };
        pushed.ok_or_else(|| self.cannot_hold(column, value))
    }

    #[cold]
    fn cannot_hold(&self, column: usize, value: StagedValue) -> Error {
        let name = self.columns.fields[column].name();
        let value = match value {
            StagedValue::Spelled(text) => quoted(text),
            StagedValue::Time { .. } => "both nanoseconds and a time outside the years 1678 to 2261".into(),
            _ => "one of its values".into(),
        };
        let error = Error::failed(format_args!("the Parquet column {} cannot hold {value}", quoted(name.as_bytes())));
        error.in_column(name).advising(Remedy::other("write it as text()"))
    }

    #[inline(always)]
    pub fn end_row(&mut self) -> Result {
        self.values += self.trees.len();
        if self.values >= BATCH_VALUES || self.bytes >= BATCH_BYTES { self.write_batch() } else { Ok(()) }
    }

    fn write_batch(&mut self) -> Result {
        (self.values, self.bytes) = (0, 0);
        for (leaf, writer) in self.leaves.iter_mut().zip(&mut self.writers) {
            match writer {
                LeafWriter::Flat(flat) => flat.write(&leaf.definitions, &leaf.words, &leaf.bytes),
                LeafWriter::Library(writer) => leaf.write(writer),
            }
            .map_err(failed)?;
            leaf.clear();
        }
        Ok(())
    }

    /// The bytes of a leaf that the library wrote are still in its sink.
    fn close(self) -> parquet::errors::Result<Encoded> {
        let close = |writer| match writer {
            LeafWriter::Flat(flat) => flat.close(),
            LeafWriter::Library(writer) => Ok((Bytes::new(), writer.close()?)),
        };
        self.writers.into_iter().map(close).collect()
    }
}

/// One leaf's share of a batch.
pub struct LeafValues {
    kind: LeafKind,
    physical: Physical,
    fixed_len: Option<usize>,
    /// The definition of an entry that has a value.
    defined: i16,
    is_repeated: bool,
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
    /// Each value as an integer, the bits of a float, or its end in `bytes`. An INT96 takes two: day, nanoseconds.
    words: Vec<i64>,
    bytes: Vec<u8>,
}

impl LeafValues {
    fn new(leaf: &ColumnDescriptor, kind: LeafKind) -> Self {
        let (physical, defined, is_repeated) = (leaf.physical_type(), leaf.max_def_level(), leaf.max_rep_level() > 0);
        let fixed_len = (physical == Physical::FIXED_LEN_BYTE_ARRAY).then(|| leaf.type_length() as usize);
        let (definitions, repetitions, words, bytes) = Default::default();
        Self { kind, physical, fixed_len, defined, is_repeated, definitions, repetitions, words, bytes }
    }

    #[inline(always)]
    pub fn push_entry(&mut self, definition: i16, repetition: i16) {
        self.definitions.push(definition);
        if self.is_repeated {
            self.repetitions.push(repetition);
        }
    }

    /// Fills an empty leaf from the batch's next column, if all its values are stored as they were staged.
    fn push_column(&mut self, batch: &mut RecordBatch) -> bool {
        let is_done = match (self.physical, self.kind) {
            (Physical::BYTE_ARRAY, LeafKind::Text) => {
                batch.take_texts(&mut self.definitions, &mut self.words, &mut self.bytes)
            }
            (_, LeafKind::Decimal { .. } | LeafKind::Timestamp { tick: 1, .. }) => false,
            _ => batch.take_words(&mut self.definitions, &mut self.words),
        };
        if !is_done {
            self.clear();
        }
        is_done
    }

    /// For a column whose type was chosen from its values.
    #[inline(always)]
    fn push_typed(&mut self, value: StagedValue) -> Option<()> {
        let word = match (value, self.kind) {
            (StagedValue::Number { units, scale }, LeafKind::Decimal { scale: longest, .. }) => {
                let factor = 10i128.checked_pow(longest.checked_sub(scale.into())? as u32)?;
                self.bytes.extend_from_slice(&factor.checked_mul(units.into())?.to_be_bytes());
                self.bytes.len() as i64
            }
            (StagedValue::Time { micros, .. }, LeafKind::Timestamp { tick: 1, .. }) => micros.checked_mul(1000)?,
            (StagedValue::Time { micros: word, .. } | StagedValue::Number { units: word, scale: 0 }, _) => word,
            (StagedValue::Word(word), _) => word,
            _ => return None,
        };
        self.definitions.push(self.defined);
        self.words.push(word);
        Some(())
    }

    #[inline]
    pub fn push_spelled(&mut self, text: &[u8], repetition: i16) -> Option<()> {
        let word = match self.physical {
            // A job's text is UTF-8 already.
            Physical::BYTE_ARRAY if self.kind == LeafKind::Text => {
                self.bytes.extend_from_slice(text);
                self.bytes.len() as i64
            }
            _ => self.parse(text)?,
        };
        self.push_entry(self.defined, repetition);
        self.words.push(word);
        Some(())
    }

    fn parse(&mut self, text: &[u8]) -> Option<i64> {
        // More digits come from a file with a wider type, and would be rounded away.
        let has_at_most =
            |digits| SpelledDecimal::parse(text).is_none_or(|number| number.significant_digits() <= digits);
        Some(match self.physical {
            Physical::BOOLEAN => parse_bool(text)?.into(),
            Physical::INT32 => i32::try_from(self.kind.parse_integer(text)?).ok()?.into(),
            Physical::INT64 => self.kind.parse_integer(text)?.try_into().ok()?,
            Physical::INT96 => {
                let nanos = self.kind.parse_integer(text)?;
                self.words.push(i32::try_from(nanos.div_euclid(DAY.into()) + JULIAN_1970).ok()?.into());
                nanos.rem_euclid(DAY.into()) as i64
            }
            Physical::FLOAT => parse::<f32>(text).filter(|_| has_at_most(9))?.to_bits().into(),
            Physical::DOUBLE => parse::<f64>(text).filter(|_| has_at_most(17))?.to_bits() as i64,
            Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY => {
                self.kind.parse_bytes(text, self.fixed_len, &mut self.bytes)?;
                self.bytes.len() as i64
            }
        })
    }

    fn write(&mut self, column: &mut ColumnWriter) -> parquet::errors::Result<()> {
        fn each<T>(words: &[i64], value: impl FnMut(i64) -> T) -> Vec<T> {
            words.iter().copied().map(value).collect()
        }
        let (words, defs) = (&self.words[..], Some(&self.definitions[..]));
        let reps = self.is_repeated.then_some(&self.repetitions[..]);
        let (bytes, mut start) = (Bytes::copy_from_slice(&self.bytes), 0);
        let mut slice = |end| ByteArray::from(bytes.slice(std::mem::replace(&mut start, end as usize)..end as usize));
        match column {
            ColumnWriter::BoolColumnWriter(to) => to.write_batch(&each(words, |word| word != 0), defs, reps),
            ColumnWriter::Int32ColumnWriter(to) => to.write_batch(&each(words, |word| word as i32), defs, reps),
            ColumnWriter::Int64ColumnWriter(to) => to.write_batch(words, defs, reps),
            ColumnWriter::Int96ColumnWriter(to) => {
                let int96 =
                    |&[day, nanos]: &[i64; 2]| Int96::from(vec![nanos as u32, (nanos >> 32) as u32, day as u32]);
                to.write_batch(&words.as_chunks().0.iter().map(int96).collect::<Vec<_>>(), defs, reps)
            }
            ColumnWriter::FloatColumnWriter(to) => {
                to.write_batch(&each(words, |word| f32::from_bits(word as u32)), defs, reps)
            }
            ColumnWriter::DoubleColumnWriter(to) => {
                to.write_batch(&each(words, |word| f64::from_bits(word as u64)), defs, reps)
            }
            ColumnWriter::ByteArrayColumnWriter(to) => to.write_batch(&each(words, slice), defs, reps),
            ColumnWriter::FixedLenByteArrayColumnWriter(to) => {
                to.write_batch(&each(words, |end| slice(end).into()), defs, reps)
            }
        }?;
        Ok(())
    }

    fn clear(&mut self) {
        self.definitions.clear();
        self.repetitions.clear();
        self.words.clear();
        self.bytes.clear();
    }
}
