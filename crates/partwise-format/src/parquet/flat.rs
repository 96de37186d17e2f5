//! Writes a column of single integers, decimals or texts, in pages packed with Snappy. The library writes every other
//! column, and is this one's plain twin. It takes three times as long, since it handles each value by itself.

use std::cmp::Ordering;

use bytes::Bytes;
use parquet::basic::{Compression, Encoding, EncodingMask, PageType, Type as Physical};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::data_type::ByteArray;
use parquet::errors::Result;
use parquet::file::metadata::{ColumnChunkMetaData, PageEncodingStats};
use parquet::file::properties::WriterProperties;
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use partwise_base::varint::put_varint;

use super::kind::LeafKind;

/// A page ends with the batch that takes it past so many entries or bytes.
const PAGE_ENTRIES: usize = 20_000;
const PAGE_BYTES: usize = 1 << 20;
/// Longer texts are cut in the statistics.
const BOUND_BYTES: usize = 64;

#[derive(Clone, Copy, PartialEq)]
enum Storage {
    Int32,
    Int64,
    /// Sixteen bytes, the highest first.
    Decimal,
    Text,
}

pub struct FlatWriter {
    leaf: ColumnDescPtr,
    storage: Storage,
    dictionary: DictionaryBuilder,
    /// The dictionary takes no more values once it has so many bytes, and later pages hold the values themselves.
    dictionary_limit: usize,
    /// The open page. It has either numbers in the dictionary or plain values.
    definitions: Vec<u32>,
    numbers: Vec<u32>,
    plain: Vec<u8>,
    pages: Vec<CompressedPage>,
    /// How many more pages are stored as they are, since Snappy saved less than an eighth of the last that it packed.
    unpacked: usize,
    entries: usize,
    nulls: usize,
    /// The least and the greatest value.
    integers: Option<(i64, i64)>,
    texts: Option<(Vec<u8>, Vec<u8>)>,
}

#[derive(Default)]
struct DictionaryBuilder {
    /// An integer, or up to 15 bytes and their count.
    short: foldhash::HashMap<(u64, u64), u32>,
    long: foldhash::HashMap<Box<[u8]>, u32>,
    plain: Vec<u8>,
    len: u32,
}

impl FlatWriter {
    /// `None` for a column that is left to the library.
    pub fn new(leaf: &ColumnDescPtr, kind: LeafKind, properties: &WriterProperties) -> Option<Self> {
        let storage = match (leaf.physical_type(), kind) {
            (_, LeafKind::Whole { is_signed: false, .. } | LeafKind::Null) => return None,
            (Physical::INT32, _) => Storage::Int32,
            (Physical::INT64, _) => Storage::Int64,
            (Physical::FIXED_LEN_BYTE_ARRAY, LeafKind::Decimal { .. }) if leaf.type_length() == 16 => Storage::Decimal,
            (Physical::BYTE_ARRAY, LeafKind::Text) => Storage::Text,
            _ => return None,
        };
        let is_single = leaf.max_def_level() == 1 && leaf.max_rep_level() == 0;
        let has_dictionary = properties.dictionary_enabled(leaf.path()) && storage != Storage::Decimal;
        let (dictionary, definitions, numbers, plain, pages, entries, nulls, integers, texts) = Default::default();
        (is_single && properties.compression(leaf.path()) == Compression::SNAPPY).then(|| Self {
            leaf: leaf.clone(),
            storage,
            dictionary,
            dictionary_limit: if has_dictionary { properties.dictionary_page_size_limit() } else { 0 },
            definitions,
            numbers,
            plain,
            pages,
            unpacked: 0,
            entries,
            nulls,
            integers,
            texts,
        })
    }

    /// A definition is 0 for null and 1 for a value. Each of `words` is an integer, or where a value ends in `bytes`.
    pub fn write(&mut self, definitions: &[i16], words: &[i64], bytes: &[u8]) -> Result<()> {
        self.definitions.extend(definitions.iter().map(|&definition| definition as u32));
        self.nulls += definitions.len() - words.len();
        let uses_dictionary = self.dictionary.plain.len() < self.dictionary_limit;
        match self.storage {
            Storage::Int32 => self.write_integers::<4>(words, uses_dictionary),
            Storage::Int64 => self.write_integers::<8>(words, uses_dictionary),
            Storage::Decimal | Storage::Text => self.write_bytes(words, bytes, uses_dictionary),
        }
        let has_filled_dictionary = uses_dictionary && self.dictionary.plain.len() >= self.dictionary_limit;
        if self.definitions.len() >= PAGE_ENTRIES || self.plain.len() >= PAGE_BYTES || has_filled_dictionary {
            self.end_page()?;
        }
        Ok(())
    }

    fn write_integers<const LEN: usize>(&mut self, words: &[i64], uses_dictionary: bool) {
        let Some(&first) = words.first() else { return };
        let bounds = self.integers.unwrap_or((first, first));
        self.integers = Some(words.iter().fold(bounds, |(least, most), &word| (least.min(word), most.max(word))));
        if !uses_dictionary {
            let start = self.plain.len();
            self.plain.resize(start + LEN * words.len(), 0);
            for (out, word) in self.plain[start..].as_chunks_mut::<LEN>().0.iter_mut().zip(words) {
                out.copy_from_slice(&word.to_le_bytes()[..LEN]);
            }
            return;
        }
        let DictionaryBuilder { short, plain, len, .. } = &mut self.dictionary;
        self.numbers.extend(words.iter().map(|&word| {
            *short.entry((word as u64, 0)).or_insert_with(|| {
                plain.extend_from_slice(&word.to_le_bytes()[..LEN]);
                *len += 1;
                *len - 1
            })
        }));
    }

    fn write_bytes(&mut self, ends: &[i64], bytes: &[u8], uses_dictionary: bool) {
        let mut start = 0;
        for &end in ends {
            let (value, rest) = (&bytes[start..end as usize], &bytes[start..]);
            start = end as usize;
            if !uses_dictionary {
                put_plainly(self.storage, value, &mut self.plain);
                self.widen_bounds(value);
                continue;
            }
            let next = self.dictionary.len;
            let number = if value.len() < 16 {
                *self.dictionary.short.entry(short_key(rest, value.len())).or_insert(next)
            } else if let Some(&number) = self.dictionary.long.get(value) {
                number
            } else {
                self.dictionary.long.insert(value.into(), next);
                next
            };
            self.numbers.push(number);
            if number == next {
                self.dictionary.len += 1;
                put_plainly(self.storage, value, &mut self.dictionary.plain);
                self.widen_bounds(value);
            }
        }
    }

    #[inline]
    fn widen_bounds(&mut self, value: &[u8]) {
        let compare = |a: &[u8], b: &[u8]| match (self.storage, a.first_chunk(), b.first_chunk()) {
            (Storage::Decimal, Some(a), Some(b)) => i128::from_be_bytes(*a).cmp(&i128::from_be_bytes(*b)),
            _ => a.cmp(b),
        };
        let (least, most) = self.texts.get_or_insert_with(|| (value.into(), value.into()));
        if compare(value, least) == Ordering::Less {
            value.clone_into(least);
        } else if compare(value, most) == Ordering::Greater {
            value.clone_into(most);
        }
    }

    fn end_page(&mut self) -> Result<()> {
        if self.definitions.is_empty() {
            return Ok(());
        }
        let mut body = Vec::with_capacity(self.plain.len() + 2 * self.numbers.len() + 1024);
        body.extend_from_slice(&[0; 4]);
        put_hybrid(&self.definitions, 1, &mut body);
        let definitions_len = body.len() as u32 - 4;
        body[..4].copy_from_slice(&definitions_len.to_le_bytes());
        // A page of nulls has no values to encode, so it need not say that the column uses two encodings.
        let has_numbers = !self.numbers.is_empty() || self.plain.is_empty() && self.dictionary.len > 0;
        if has_numbers {
            let width = (self.dictionary.len - 1).max(1).ilog2() + 1;
            body.push(width as u8);
            put_hybrid(&self.numbers, width, &mut body);
        }
        body.extend_from_slice(&self.plain);
        let buf = if self.unpacked > 0 { as_one_literal(&body) } else { packed(&body)? };
        self.unpacked = self.unpacked.checked_sub(1).unwrap_or(if buf.len() > body.len() / 8 * 7 { 7 } else { 0 });
        let page = Page::DataPage {
            buf,
            num_values: self.definitions.len() as u32,
            encoding: if has_numbers { Encoding::RLE_DICTIONARY } else { Encoding::PLAIN },
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        self.pages.push(CompressedPage::new(page, body.len()));
        self.entries += self.definitions.len();
        self.definitions.clear();
        self.numbers.clear();
        self.plain.clear();
        Ok(())
    }

    pub fn close(mut self) -> Result<(Bytes, ColumnCloseResult)> {
        self.end_page()?;
        let (statistics, DictionaryBuilder { plain, len, .. }) = (self.statistics(), self.dictionary);
        if len > 0 {
            let (buf, encoding) = (packed(&plain)?, Encoding::PLAIN);
            let page = Page::DictionaryPage { buf, num_values: len, encoding, is_sorted: false };
            self.pages.insert(0, CompressedPage::new(page, plain.len()));
        }
        let mut counts = Vec::<PageEncodingStats>::new();
        let room = self.pages.iter().map(|page| page.compressed_size() + 64).sum();
        let (mut sink, mut plain_len, mut data_start) = (TrackedWrite::new(Vec::with_capacity(room)), 0, None);
        for page in self.pages {
            let (page_type, encoding) = (page.page_type(), page.encoding());
            match counts.iter_mut().find(|count| (count.page_type, count.encoding) == (page_type, encoding)) {
                Some(count) => count.count += 1,
                None => counts.push(PageEncodingStats { page_type, encoding, count: 1 }),
            }
            let written = SerializedPageWriter::new(&mut sink).write_page(page)?;
            plain_len += written.uncompressed_size as i64;
            if page_type == PageType::DATA_PAGE {
                data_start.get_or_insert(written.offset as i64);
            }
        }
        let bytes = Bytes::from(sink.into_inner()?);
        let encodings = counts.iter().map(|count| &count.encoding).chain([&Encoding::RLE]);
        let metadata = ColumnChunkMetaData::builder(self.leaf)
            .set_compression(Compression::SNAPPY)
            .set_encodings_mask(EncodingMask::new_from_encodings(encodings))
            .set_page_encoding_stats(counts)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(plain_len)
            .set_num_values(self.entries as i64)
            .set_data_page_offset(data_start.unwrap_or(0))
            .set_dictionary_page_offset((len > 0).then_some(0))
            .set_statistics(statistics)
            .build()?;
        let (bytes_written, rows_written) = (bytes.len() as u64, self.entries as u64);
        let (bloom_filter, column_index, offset_index) = (None, None, None);
        Ok((
            bytes,
            ColumnCloseResult { bytes_written, rows_written, metadata, bloom_filter, column_index, offset_index },
        ))
    }

    fn statistics(&self) -> Statistics {
        fn of<T>(bounds: Option<(T, T)>, nulls: usize, is_signed: bool) -> ValueStatistics<T> {
            let (least, most) = bounds.unzip();
            ValueStatistics::new(least, most, None, Some(nulls as u64), false)
                .with_backwards_compatible_min_max(is_signed)
        }
        let (texts, nulls) = (self.texts.as_ref(), self.nulls);
        match self.storage {
            Storage::Int32 => Statistics::Int32(of(self.integers.map(|(a, b)| (a as i32, b as i32)), nulls, true)),
            Storage::Int64 => Statistics::Int64(of(self.integers, nulls, true)),
            Storage::Decimal => {
                Statistics::FixedLenByteArray(of(texts.map(|(a, b)| (a.clone().into(), b.clone().into())), nulls, true))
            }
            Storage::Text => {
                let bounds = texts.and_then(|(least, most)| Some((bound_below(least), bound_above(most)?)));
                let is_exact =
                    |text: Option<&Vec<u8>>| bounds.is_some() && text.is_some_and(|t| t.len() <= BOUND_BYTES);
                let (is_min_exact, is_max_exact) = (is_exact(texts.map(|t| &t.0)), is_exact(texts.map(|t| &t.1)));
                let statistics = of(bounds, nulls, false).with_min_is_exact(is_min_exact);
                Statistics::ByteArray(statistics.with_max_is_exact(is_max_exact))
            }
        }
    }
}

fn bound_below(text: &[u8]) -> ByteArray {
    whole_characters(text).as_bytes().to_vec().into()
}

/// A long text is cut, and its last character that can be raised is.
fn bound_above(text: &[u8]) -> Option<ByteArray> {
    if text.len() <= BOUND_BYTES {
        return Some(text.to_vec().into());
    }
    let start = whole_characters(text);
    let (at, raised) = start.char_indices().rev().find_map(|(at, c)| Some((at, char::from_u32(c as u32 + 1)?)))?;
    Some(format!("{}{raised}", &start[..at]).into_bytes().into())
}

fn whole_characters(text: &[u8]) -> &str {
    text[..text.len().min(BOUND_BYTES)].utf8_chunks().next().map_or("", |chunk| chunk.valid())
}

/// Of the first `len` bytes of `rest`, which are fewer than 16.
#[inline(always)]
fn short_key(rest: &[u8], len: usize) -> (u64, u64) {
    let window = rest.first_chunk().copied().unwrap_or_else(|| std::array::from_fn(|at| *rest.get(at).unwrap_or(&0)));
    let word = u128::from_le_bytes(window) & ((1 << (8 * len)) - 1);
    (word as u64, (word >> 64) as u64 | (len as u64) << 56)
}

#[inline(always)]
fn put_plainly(storage: Storage, value: &[u8], out: &mut Vec<u8>) {
    if storage == Storage::Text {
        out.extend_from_slice(&(value.len() as u32).to_le_bytes());
    }
    out.extend_from_slice(value);
}

fn packed(body: &[u8]) -> Result<Bytes> {
    let mut packed = snap::raw::Encoder::new().compress_vec(body)?;
    packed.shrink_to_fit();
    Ok(packed.into())
}

/// Valid Snappy that saves nothing. `body` is not empty.
fn as_one_literal(body: &[u8]) -> Bytes {
    const LITERAL_WITH_FOUR_BYTES_OF_LENGTH: u8 = 63 << 2;
    let mut out = Vec::with_capacity(body.len() + 10);
    put_varint(body.len() as u64, &mut out);
    out.push(LITERAL_WITH_FOUR_BYTES_OF_LENGTH);
    out.extend_from_slice(&(body.len() as u32 - 1).to_le_bytes());
    out.extend_from_slice(body);
    out.into()
}

/// Parquet's mixture of repeats and packed bits, for numbers of `width` bits.
fn put_hybrid(mut numbers: &[u32], width: u32, out: &mut Vec<u8>) {
    /// The most whole groups of eight that a header of one byte can count.
    const STRETCH: usize = 63 * 8;
    while let Some(&first) = numbers.first() {
        let is_repeat = |stretch: &&[u32]| stretch.iter().fold(0, |any, number| any | number ^ first) == 0;
        let repeats: usize = numbers.chunks(STRETCH).take_while(is_repeat).map(<[u32]>::len).sum();
        if repeats > 0 {
            put_varint((repeats as u64) << 1, out);
            out.extend_from_slice(&first.to_le_bytes()[..width.div_ceil(8) as usize]);
            numbers = &numbers[repeats..];
            continue;
        }
        let stretch;
        (stretch, numbers) = numbers.split_at(numbers.len().min(STRETCH));
        let groups = stretch.len().div_ceil(8);
        out.push((groups << 1 | 1) as u8);
        let (mut at, end) = (out.len(), out.len() + groups * width as usize);
        out.resize(end + 8, 0);
        let (mut bits, mut count, room) = (0u64, 0, &mut out[..]);
        for &number in stretch {
            bits |= u64::from(number) << count;
            room[at..at + 8].copy_from_slice(&bits.to_le_bytes());
            count += width;
            (at, bits, count) = (at + count as usize / 8, bits >> (count / 8 * 8), count % 8);
        }
        out.truncate(end);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use parquet::column::reader::{get_column_reader, get_typed_column_reader};
    use parquet::column::writer::{get_column_writer, get_typed_column_writer};
    use parquet::data_type::{ByteArrayType, DataType, FixedLenByteArrayType, Int32Type, Int64Type};
    use parquet::file::serialized_reader::SerializedPageReader;
    use parquet::schema::parser::parse_message_type;
    use parquet::schema::types::SchemaDescriptor;
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    /// Each value is repeated so many times.
    fn column<T: Clone + std::fmt::Debug>(value: impl Strategy<Value = T>) -> impl Strategy<Value = Vec<Option<T>>> {
        let repeats = prop_oneof![30 => Just(1), 3 => 1..20usize, 1 => 500..9000usize];
        vec((proptest::option::weighted(0.9, value), repeats), 1..200)
            .prop_map(|runs| runs.into_iter().flat_map(|(value, count)| vec![value; count]).collect())
    }

    /// The library must read the values back, and must find the same bounds, or closer ones if it cuts them.
    fn check<T: DataType>(field: &str, values: &[Option<T::T>], word: impl Fn(&T::T, &mut Vec<u8>) -> i64) {
        let root = parse_message_type(&format!("message m {{ optional {field}; }}")).unwrap();
        let kind = super::super::nested::tree(&root.get_fields()[0]).1[0];
        let leaf = SchemaDescriptor::new(root.into()).column(0);
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
        let properties = Arc::new(properties.set_dictionary_page_size_limit(400).build());
        let definitions = |values: &[Option<_>]| Vec::from_iter(values.iter().map(|value| value.is_some().into()));
        let mut flat = FlatWriter::new(&leaf, kind, &properties).unwrap();
        for batch in values.chunks(700) {
            let mut bytes = Vec::new();
            let words: Vec<_> = batch.iter().flatten().map(|value| word(value, &mut bytes)).collect();
            flat.write(&definitions(batch), &words, &bytes).unwrap();
        }
        let (bytes, closed) = flat.close().unwrap();

        let present: Vec<_> = values.iter().flatten().cloned().collect();
        let pages = SerializedPageReader::new(Arc::new(bytes), &closed.metadata, values.len(), None).unwrap();
        let (mut levels, mut read) = (Vec::new(), Vec::new());
        let mut reader = get_typed_column_reader::<T>(get_column_reader(leaf.clone(), Box::new(pages)));
        reader.read_records(values.len() + 1, Some(&mut levels), None, &mut read).unwrap();
        assert!(levels == definitions(values) && read == present);

        let mut sink = TrackedWrite::new(Vec::new());
        let twin = get_column_writer(leaf, properties, Box::new(SerializedPageWriter::new(&mut sink)));
        let mut twin = get_typed_column_writer::<T>(twin);
        twin.write_batch(&present, Some(&levels), None).unwrap();
        let twin = twin.close().unwrap();
        let (ours, theirs) = (closed.metadata.statistics().unwrap(), twin.metadata.statistics().unwrap());
        assert_eq!(ours.null_count_opt(), theirs.null_count_opt());
        assert_eq!((ours.min_bytes_opt(), ours.min_is_exact()), (theirs.min_bytes_opt(), theirs.min_is_exact()));
        assert_eq!(ours.max_is_exact(), theirs.max_is_exact());
        if ours.max_is_exact() {
            assert_eq!(ours.max_bytes_opt(), theirs.max_bytes_opt());
        } else {
            use parquet::data_type::AsBytes;
            assert!(present.iter().all(|value| Some(value.as_bytes()) < ours.max_bytes_opt()));
        }
    }

    fn append(value: &[u8], bytes: &mut Vec<u8>) -> i64 {
        bytes.extend_from_slice(value);
        bytes.len() as i64
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(40) })]

        #[test]
        fn integers_agree_with_the_library(values in column(prop_oneof![-9..9i64, any::<i64>()])) {
            check::<Int64Type>("int64 a", &values, |&value, _| value);
            let narrow: Vec<_> = values.iter().map(|value| value.map(|value| value as i32)).collect();
            check::<Int32Type>("int32 a", &narrow, |&value, _| value.into());
            let wide = values.iter().map(|value| value.map(|value| i128::from(value).to_be_bytes().to_vec().into()));
            let field = "fixed_len_byte_array(16) a (DECIMAL(38, 2))";
            check::<FixedLenByteArrayType>(field, &Vec::from_iter(wide), |value, bytes| append(value.data(), bytes));
        }

        #[test]
        fn texts_agree_with_the_library(values in column(prop_oneof!["[ab\\x00]{0,3}", "[a\\x00桩]{10,40}"])) {
            let values: Vec<_> = values.iter().map(|value| value.as_deref().map(ByteArray::from)).collect();
            check::<ByteArrayType>("binary a (STRING)", &values, |value, bytes| append(value.data(), bytes));
        }
    }
}
