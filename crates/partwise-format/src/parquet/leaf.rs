//! Reads one column of plain values, which Parquet calls a leaf, a batch of rows at a time.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use parquet::basic::Type as Physical;
use parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use parquet::data_type::{ByteArray, DataType, FixedLenByteArray, Int64Type, Int96};
use parquet::file::metadata::ColumnChunkMetaData;

use super::kind::{JULIAN_1970, LeafKind, NOT_UTF8, decimal_units};
use super::pages::{Dictionary, DictionaryRanges, Fetcher, page_reader, uses_only_dictionary};
use crate::input::{TypedColumn, WordType};
use crate::table::guard::Attempt;
use crate::table::spelling::{CALENDAR, DAY, push};

/// The error says what is wrong with a value.
pub type Spelled = Result<(), &'static str>;

const TOO_FEW: &str = "fewer values than it says";

pub struct Leaf {
    pub kind: LeafKind,
    values: Box<dyn LeafSource>,
    /// For each entry of the batch: how many of the fields above and at it are there, and which list it continues.
    /// Each is empty where it would be all zeros.
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
    /// The definition of an entry that has a value.
    defined: i16,
    entries: usize,
    has_nulls: bool,
    next_entry: usize,
    next_value: usize,
}

impl Leaf {
    pub fn open(fetcher: &Arc<Fetcher>, about: &ColumnChunkMetaData, rows: usize, kind: LeafKind) -> Attempt<Self> {
        let (pages, column) = (page_reader(fetcher, about, rows)?, about.column_descr_ptr());
        let defined = column.max_def_level();
        let values: Box<dyn LeafSource> =
            if kind == LeafKind::Text && about.column_type() == Physical::BYTE_ARRAY && uses_only_dictionary(about) {
                let dictionary = Arc::<OnceLock<_>>::default();
                let pages = Box::new(DictionaryRanges { pages, dictionary: dictionary.clone() });
                let ranges = LeafBatch { reader: ColumnReaderImpl::new(column, pages), values: Vec::new() };
                Box::new(DictionaryTexts { ranges, dictionary })
            } else {
                match get_column_reader(column, pages) {
                    ColumnReader::BoolColumnReader(reader) => LeafBatch::boxed(reader),
                    ColumnReader::Int32ColumnReader(reader) => LeafBatch::boxed(reader),
                    ColumnReader::Int64ColumnReader(reader) => LeafBatch::boxed(reader),
                    ColumnReader::Int96ColumnReader(reader) => LeafBatch::boxed(reader),
                    ColumnReader::FloatColumnReader(reader) => LeafBatch::boxed(reader),
                    ColumnReader::DoubleColumnReader(reader) => LeafBatch::boxed(reader),
                    ColumnReader::ByteArrayColumnReader(reader) => LeafBatch::boxed(reader),
                    ColumnReader::FixedLenByteArrayColumnReader(reader) => LeafBatch::boxed(reader),
                }
            };
        let (definitions, repetitions, entries, has_nulls, next_entry, next_value) = Default::default();
        Ok(Self { kind, values, definitions, repetitions, defined, entries, has_nulls, next_entry, next_value })
    }

    /// Moves on to the next `rows`, and returns how many there were.
    pub fn load(&mut self, rows: usize) -> Attempt<usize> {
        if self.next_entry != self.entries {
            return Err("the columns of a list do not fit together".into());
        }
        self.definitions.clear();
        self.repetitions.clear();
        let (rows, values, entries) = self.values.load(rows, &mut self.definitions, &mut self.repetitions)?;
        (self.entries, self.has_nulls, self.next_entry, self.next_value) = (entries, values < entries, 0, 0);
        Ok(rows)
    }

    /// Passes over rows between two batches.
    pub fn skip_rows(&mut self, rows: usize) -> Attempt {
        self.values.skip(rows)
    }

    /// The bytes of the batch's longest value.
    pub fn longest(&self) -> usize {
        self.values.longest()
    }

    #[inline]
    pub fn definition(&self) -> i16 {
        self.definitions.get(self.next_entry).copied().unwrap_or(0)
    }

    #[inline]
    pub fn repetition(&self) -> i16 {
        self.repetitions.get(self.next_entry).copied().unwrap_or(0)
    }

    /// Passes the next entry, and spells its value. Returns whether it has one.
    #[inline]
    pub fn spell_next(&mut self, out: &mut Vec<u8>) -> Result<bool, &'static str> {
        let has_value = self.definition() == self.defined;
        self.next_entry += 1;
        if has_value {
            self.next_value += 1;
            self.values.spell(self.next_value - 1, self.kind, out)?;
        }
        Ok(has_value)
    }

    /// Passes the next `rows` of a leaf that is a whole column. Their text goes to the end of `bytes`.
    pub fn take(&mut self, rows: usize, column: &mut TypedColumn, bytes: &mut Vec<u8>) -> Spelled {
        let definitions = if self.has_nulls { &self.definitions[self.next_entry..][..rows] } else { &[] };
        let count = rows - definitions.iter().filter(|&&definition| definition != self.defined).count();
        let values = self.next_value..self.next_value + count;
        (self.next_entry, self.next_value) = (self.next_entry + rows, values.end);

        column.reset(self.kind.word_type());
        let is_typed = column.holds != WordType::Text
            && self.values.words(values.clone(), self.kind, &mut column.words)
            && are_in_calendar(column);
        if !is_typed {
            column.reset(WordType::Text);
            self.values.texts(values, self.kind, &mut column.words, bytes)?;
        }
        if count < rows {
            column.is_null.extend(definitions.iter().map(|&definition| definition != self.defined));
            column.words.resize(rows, 0);
            let mut left = count;
            for row in (0..rows).rev() {
                left -= usize::from(!column.is_null[row]);
                column.words[row] = if column.is_null[row] { 0 } else { column.words[left] };
            }
        }
        Ok(())
    }
}

fn are_in_calendar(column: &TypedColumn) -> bool {
    let words_a_day = match column.holds {
        WordType::Date => 1,
        WordType::Time { tick, .. } => DAY / tick,
        _ => return true,
    };
    // All the times that nanoseconds can count lie in the calendar.
    let Some(end) = (CALENDAR.end() + 1).checked_mul(words_a_day) else { return true };
    let first = CALENDAR.start() * words_a_day;
    // A word outside makes one of the differences negative.
    column.words.iter().fold(0, |any, word| any | word.wrapping_sub(first) | (end - 1).wrapping_sub(*word)) >= 0
}

/// The values of a batch, without its nulls.
trait LeafSource: Send {
    /// Returns how many rows, values and entries there were.
    fn load(&mut self, rows: usize, definitions: &mut Vec<i16>, repetitions: &mut Vec<i16>) -> Attempt<Counts>;
    fn skip(&mut self, rows: usize) -> Attempt;
    fn longest(&self) -> usize;
    fn spell(&self, value: usize, kind: LeafKind, out: &mut Vec<u8>) -> Spelled;

    /// Adds a word of [`LeafKind::word_type`] for each value. Returns false if one does not fit a word.
    fn words(&self, _values: Range<usize>, _kind: LeafKind, _words: &mut Vec<i64>) -> bool {
        false
    }

    /// Adds each value's spelling to `bytes`, and its range to `words`.
    fn texts(&self, values: Range<usize>, kind: LeafKind, words: &mut Vec<i64>, bytes: &mut Vec<u8>) -> Spelled {
        for value in values {
            let start = bytes.len();
            self.spell(value, kind, bytes)?;
            words.push(TypedColumn::text_word(start..bytes.len()));
        }
        Ok(())
    }
}

type Counts = (usize, usize, usize);

struct LeafBatch<T: DataType> {
    reader: ColumnReaderImpl<T>,
    values: Vec<T::T>,
}

impl<T: DataType<T: Stored>> LeafBatch<T> {
    fn boxed(reader: ColumnReaderImpl<T>) -> Box<dyn LeafSource> {
        Box::new(Self { reader, values: Vec::new() })
    }
}

impl<T: DataType<T: Stored>> LeafSource for LeafBatch<T> {
    fn load(&mut self, rows: usize, definitions: &mut Vec<i16>, repetitions: &mut Vec<i16>) -> Attempt<Counts> {
        self.values.clear();
        Ok(self.reader.read_records(rows, Some(definitions), Some(repetitions), &mut self.values)?)
    }

    fn skip(&mut self, rows: usize) -> Attempt {
        self.reader.skip_records(rows)?;
        Ok(())
    }

    fn longest(&self) -> usize {
        self.values.iter().map(Stored::byte_count).max().unwrap_or(0)
    }

    #[inline]
    fn spell(&self, value: usize, kind: LeafKind, out: &mut Vec<u8>) -> Spelled {
        self.values.get(value).ok_or(TOO_FEW)?.spell(kind, out)
    }

    fn words(&self, values: Range<usize>, kind: LeafKind, words: &mut Vec<i64>) -> bool {
        Stored::words(&self.values[values], kind, words)
    }
}

struct DictionaryTexts {
    ranges: LeafBatch<Int64Type>,
    dictionary: Arc<OnceLock<Dictionary>>,
}

impl LeafSource for DictionaryTexts {
    fn load(&mut self, rows: usize, definitions: &mut Vec<i16>, repetitions: &mut Vec<i16>) -> Attempt<Counts> {
        self.ranges.load(rows, definitions, repetitions)
    }

    fn skip(&mut self, rows: usize) -> Attempt {
        self.ranges.skip(rows)
    }

    fn longest(&self) -> usize {
        self.dictionary.get().map_or(0, |dictionary| dictionary.longest)
    }

    fn spell(&self, value: usize, kind: LeafKind, out: &mut Vec<u8>) -> Spelled {
        let (word, dictionary) = self.ranges.values.get(value).zip(self.dictionary.get()).ok_or(TOO_FEW)?;
        kind.push_bytes(out, &dictionary.bytes[TypedColumn::text_range(*word)])
    }

    fn texts(&self, values: Range<usize>, _: LeafKind, words: &mut Vec<i64>, bytes: &mut Vec<u8>) -> Spelled {
        const SHORT: usize = 16;
        let Some(dictionary) = self.dictionary.get() else { return Ok(()) };
        let (ranges, texts) = (&self.ranges.values[values], &dictionary.bytes[..]);
        let text_of = |word: &i64| &texts[TypedColumn::text_range(*word)];
        if !dictionary.is_utf8 && ranges.iter().any(|word| str::from_utf8(text_of(word)).is_err()) {
            return Err(NOT_UTF8);
        }
        let mut at = bytes.len();
        let end = at + ranges.iter().map(|word| TypedColumn::text_range(*word).len()).sum::<usize>();
        bytes.resize(end + SHORT, 0);
        let (first, out) = (words.len(), &mut bytes[..]);
        words.resize(first + ranges.len(), 0);
        for (range, word) in ranges.iter().zip(&mut words[first..]) {
            let (text, start) = (TypedColumn::text_range(*range), at);
            at += text.len();
            // A copy of a fixed length needs no call. As two arms of one choice, the compiler would merge the copies.
            let short = texts[text.start..].first_chunk::<SHORT>();
            out[start..][..SHORT].copy_from_slice(short.unwrap_or(&[0; SHORT]));
            if text.len() > SHORT || short.is_none() {
                out[start..at].copy_from_slice(&texts[text]);
            }
            *word = TypedColumn::text_word(start..at);
        }
        bytes.truncate(end);
        Ok(())
    }
}

/// One of Parquet's physical types.
pub trait Stored: Sized {
    fn spell(&self, kind: LeafKind, out: &mut Vec<u8>) -> Spelled;

    fn word(&self, _kind: LeafKind) -> Option<i64> {
        None
    }

    /// Adds the word of each value. Returns false if one has none.
    fn words(values: &[Self], kind: LeafKind, words: &mut Vec<i64>) -> bool {
        let mut all_fit = true;
        words.extend(values.iter().map(|value| {
            let word = value.word(kind);
            all_fit &= word.is_some();
            word.unwrap_or(0)
        }));
        all_fit
    }

    fn byte_count(&self) -> usize {
        8
    }
}

impl Stored for bool {
    fn spell(&self, _: LeafKind, out: &mut Vec<u8>) -> Spelled {
        out.extend_from_slice(if *self { b"true" } else { b"false" });
        Ok(())
    }
}

impl Stored for f32 {
    fn spell(&self, _: LeafKind, out: &mut Vec<u8>) -> Spelled {
        push(out, self);
        Ok(())
    }
}

impl Stored for f64 {
    fn spell(&self, _: LeafKind, out: &mut Vec<u8>) -> Spelled {
        push(out, self);
        Ok(())
    }

    #[inline]
    fn word(&self, _: LeafKind) -> Option<i64> {
        Some(self.to_bits() as i64)
    }
}

impl Stored for i32 {
    fn spell(&self, kind: LeafKind, out: &mut Vec<u8>) -> Spelled {
        i64::from(*self).spell(kind, out)
    }

    #[inline]
    fn word(&self, kind: LeafKind) -> Option<i64> {
        i64::from(*self).word(kind)
    }
}

impl Stored for i64 {
    fn spell(&self, kind: LeafKind, out: &mut Vec<u8>) -> Spelled {
        kind.push_integer(out, (*self).into());
        Ok(())
    }

    #[inline]
    fn word(&self, kind: LeafKind) -> Option<i64> {
        (*self >= 0 || !matches!(kind, LeafKind::Whole { is_signed: false, .. })).then_some(*self)
    }

    fn words(values: &[Self], kind: LeafKind, words: &mut Vec<i64>) -> bool {
        words.extend_from_slice(values);
        !matches!(kind, LeafKind::Whole { is_signed: false, .. }) || values.iter().all(|&value| value >= 0)
    }
}

impl Stored for Int96 {
    fn spell(&self, kind: LeafKind, out: &mut Vec<u8>) -> Spelled {
        kind.push_integer(out, nanos_since_1970(self.data()));
        Ok(())
    }

    fn word(&self, _: LeafKind) -> Option<i64> {
        nanos_since_1970(self.data()).try_into().ok()
    }
}

fn nanos_since_1970(int96: &[u32]) -> i128 {
    let nanos = (u64::from(int96[1]) << 32 | u64::from(int96[0])) as i64;
    (i128::from(int96[2] as i32) - JULIAN_1970) * i128::from(DAY) + i128::from(nanos)
}

impl Stored for ByteArray {
    #[inline]
    fn spell(&self, kind: LeafKind, out: &mut Vec<u8>) -> Spelled {
        kind.push_bytes(out, self.data())
    }

    /// Only decimals are stored as bytes and handed over as words.
    fn word(&self, _: LeafKind) -> Option<i64> {
        decimal_units(self.data())?.try_into().ok()
    }

    fn byte_count(&self) -> usize {
        self.len()
    }
}

impl Stored for FixedLenByteArray {
    fn spell(&self, kind: LeafKind, out: &mut Vec<u8>) -> Spelled {
        ByteArray::spell(self, kind, out)
    }

    fn word(&self, kind: LeafKind) -> Option<i64> {
        ByteArray::word(self, kind)
    }

    fn byte_count(&self) -> usize {
        self.len()
    }
}
