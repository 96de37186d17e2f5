//! Turns staged rows into Parquet files.
//!
//! A first pass over each part finds where its row groups end and what its values need. Then threads encode row groups
//! side by side, and add them to their files in order. Only the rows decide the cuts, so the bytes are always the same.

use std::io::{BufReader, Read};
use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use parquet::basic::Compression;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesPtr};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{ColumnPath, SchemaDescriptor, Type};
use partwise_base::workers::each_in_parallel;
use partwise_base::{Error, Remedy, Result, Watch, lock};
use partwise_store::compress::Codec;
use partwise_store::{Location, Sequential, Upload};

use super::choose::columns_for;
use super::columns::{Columns, nullable};
use super::encode::{Encoded, RowEncoder, encode, failed};
use super::kind::Kind;
use crate::records::{LENGTH_BYTES, length_at};
use crate::table::staged::Row;
use crate::table::{Needs, Schema, StagedValue, TableSpec, guard};

/// A row group ends after so many rows, or so many staged bytes.
const ROW_GROUP_ROWS: usize = 256 << 10;
const ROW_GROUP_BYTES: u64 = 16 << 20;
/// A column with more distinct values than this holds is stored plainly.
const DICTIONARY_BYTES: usize = 256 << 10;
/// What the library takes for each leaf that it encodes, apart from its values.
const LEAF_BYTES: u64 = 64 << 10;

pub fn write(spec: &TableSpec, files: &[(Location, Location)], watch: &Watch) -> Result {
    let computed = match &spec.schema {
        Schema::Computed(computed) => &computed[..],
        Schema::Parquet(_) => &[],
        Schema::Workbook => return Err(Error::usage("rows of a workbook can be copied only to a workbook")),
    };
    let mut needs = spec.least_needs.clone();
    needs.resize(computed.len(), Needs::default());
    let threads = spec.threads.min(spec.memory / (8 << 20));
    let mut cuts = Vec::new();
    for (groups, own) in
        each_in_parallel(files, threads, |(staged, _)| watch.check().and_then(|()| cut(spec, staged, watch)))?
    {
        cuts.push(groups);
        needs.iter_mut().zip(own).for_each(|(needs, own)| needs.add(own));
    }
    let columns = match &spec.schema {
        Schema::Parquet(columns) => {
            let fields = columns.fields.iter().map(|field| nullable(field, field.name())).collect::<Result<_>>()?;
            Columns::new(fields, columns.arrow_schema.clone())
        }
        _ => columns_for(computed, &needs, spec.input.as_ref())?,
    };
    let root = Type::group_type_builder("schema").with_fields(columns.fields.clone()).build().map_err(failed)?;
    let (schema, properties) = (SchemaDescriptor::new(Arc::new(root)), properties(spec.codec, &columns)?);
    let open = files.iter().map(|_| PartState::default()).collect::<Vec<_>>().into();
    let writing = Writing { spec, files, watch, columns, schema, properties, open, appended: Condvar::new() };
    writing.write_all(&cuts)
}

fn properties(codec: Option<Codec>, columns: &Columns) -> Result<WriterPropertiesPtr> {
    let compression = match codec {
        None => Compression::SNAPPY,
        Some(Codec::Gzip) => Compression::GZIP(Default::default()),
        Some(Codec::Zstd) => Compression::ZSTD(Default::default()),
        Some(_) => {
            let remedy = Remedy::option_with("", "compress", "gzip or zstd");
            return Err(Error::usage("Parquet cannot be compressed that way").advising(remedy));
        }
    };
    let mut properties = WriterProperties::builder()
        .set_compression(compression)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
        .set_dictionary_page_size_limit(DICTIONARY_BYTES)
        .set_key_value_metadata(columns.arrow_schema.clone().map(|pair| vec![pair]));
    for (field, kind) in columns.fields.iter().zip(&columns.kinds) {
        // Times seldom repeat.
        if matches!(kind, Kind::Timestamp { .. }) {
            properties = properties.set_column_dictionary_enabled(ColumnPath::from(field.name()), false);
        }
    }
    Ok(Arc::new(properties.build()))
}

/// The staged bytes of each row group of a part, and what its computed columns need. A part with no rows has one empty
/// range.
pub fn cut(spec: &TableSpec, staged: &Location, watch: &Watch) -> Result<(Vec<Range<u64>>, Vec<Needs>)> {
    let computed = if let Schema::Computed(computed) = &spec.schema { &computed[..] } else { &[] };
    let mut needs = vec![Needs::default(); computed.len()];
    let (mut groups, mut group, mut rows) = (Vec::new(), 0..0, 0);
    let mut reader = StagedRows::new(spec, staged, staged.read()?, watch);
    while let Some(len) = reader.next(
        #[inline(always)]
        |column, value| {
            if let Some((_, of)) = computed.get(column) {
                needs[column].note(value, *of);
            }
            Ok(())
        },
    )? {
        (group.end, rows) = (group.end + len as u64, rows + 1);
        if rows == ROW_GROUP_ROWS || group.end - group.start >= ROW_GROUP_BYTES {
            groups.push(group.clone());
            (group.start, rows) = (group.end, 0);
        }
    }
    if rows > 0 || groups.is_empty() {
        groups.push(group);
    }
    Ok((groups, needs))
}

struct Writing<'a> {
    spec: &'a TableSpec,
    files: &'a [(Location, Location)],
    watch: &'a Watch,
    columns: Columns,
    schema: SchemaDescriptor,
    properties: WriterPropertiesPtr,
    open: Mutex<Vec<PartState>>,
    appended: Condvar,
}

#[derive(Default)]
struct PartState {
    /// The row groups that have had their turn.
    turns: usize,
    /// `None` after the first turn if a row group failed.
    file: Option<Box<ParquetUpload>>,
}

type ParquetUpload = SerializedFileWriter<Box<dyn Upload>>;

impl Writing<'_> {
    fn write_all(&self, cuts: &[Vec<Range<u64>>]) -> Result {
        let tasks = cuts.iter().enumerate().flat_map(|(part, groups)| (0..groups.len()).map(move |at| (part, at)));
        let tasks: Vec<_> = tasks.collect();
        let largest = cuts.iter().flatten().map(|group| group.end - group.start).max().unwrap_or(0);
        let for_a_thread = 2 * largest + LEAF_BYTES * self.schema.num_columns() as u64 + (4 << 20);
        let threads = self.spec.threads.min((self.spec.memory as u64 / 4 * 3 / for_a_thread) as usize);
        each_in_parallel(&tasks, threads, |&(part, at)| {
            let encoded = guard::writing("parquet", || self.encode(part, cuts[part][at].clone()));
            let waited = self.appended.wait_while(lock(&self.open), |open| open[part].turns != at);
            let file = waited.unwrap_or_else(PoisonError::into_inner)[part].file.take();
            let appended = match file {
                // The row group that failed reports it.
                None if at > 0 => Ok(None),
                file => guard::writing("parquet", || self.append(part, file, encoded?, at + 1 == cuts[part].len())),
            };
            let state = &mut lock(&self.open)[part];
            state.turns += 1;
            self.appended.notify_all();
            state.file = appended?;
            Ok(())
        })?;
        Ok(())
    }

    fn encode(&self, part: usize, range: Range<u64>) -> Result<Encoded> {
        if range.is_empty() {
            return Ok(Vec::new());
        }
        let staged = &self.files[part].0;
        let mut rows = StagedRows::new(self.spec, staged, Sequential::new(staged.read()?.file, range), self.watch);
        encode(&self.columns, &self.schema, &self.properties, |encoder: &mut RowEncoder| {
            while rows
                .next(
                    #[inline(always)]
                    |column, value| encoder.push(column, value),
                )?
                .is_some()
            {
                encoder.end_row()?;
            }
            Ok(())
        })
    }

    /// Returns the file, unless it is finished.
    fn append(
        &self,
        part: usize,
        file: Option<Box<ParquetUpload>>,
        encoded: Encoded,
        is_last: bool,
    ) -> Result<Option<Box<ParquetUpload>>> {
        let location = &self.files[part].1;
        let cannot_write = |cause| failed(cause).within(format_args!("cannot write {location}"));
        let mut file = match file {
            Some(file) => file,
            None => {
                let upload = location.store.create(&location.path).map_err(location.cannot("write"))?;
                let (root, properties) = (self.schema.root_schema_ptr(), self.properties.clone());
                Box::new(SerializedFileWriter::new(upload, root, properties).map_err(cannot_write)?)
            }
        };
        if !encoded.is_empty() {
            let mut group = file.next_row_group().map_err(cannot_write)?;
            for (bytes, closed) in encoded {
                group.append_column(&bytes, closed).map_err(cannot_write)?;
            }
            group.close().map_err(cannot_write)?;
        }
        if !is_last {
            return Ok(Some(file));
        }
        file.into_inner().map_err(cannot_write)?.finish().map_err(location.cannot("write"))?;
        Ok(None)
    }
}

/// Reads staged rows: records of values if a job computed them, and otherwise CSV.
struct StagedRows<'a> {
    location: &'a Location,
    input: BufReader<Sequential>,
    watch: &'a Watch,
    width: usize,
    /// `None` for records.
    text: Option<Row>,
    /// Records that have been read, of which those from `at` on are yet to be handed out.
    records: Vec<u8>,
    at: usize,
    unreported: usize,
}

impl<'a> StagedRows<'a> {
    fn new(spec: &TableSpec, location: &'a Location, bytes: Sequential, watch: &'a Watch) -> Self {
        let (width, text) = match &spec.schema {
            Schema::Computed(columns) => (columns.len(), None),
            Schema::Parquet(columns) => (columns.fields.len(), Some(Row::default())),
            Schema::Workbook => (0, None),
        };
        let input = if location.is_local() { BufReader::with_capacity(64 << 10, bytes) } else { bytes.buffered() };
        Self { location, input, watch, width, text, records: Vec::new(), at: 0, unreported: 0 }
    }

    /// Gives `take` each value of the next row with its column, and returns the row's staged bytes.
    #[inline(always)]
    fn next(&mut self, mut take: impl FnMut(usize, StagedValue) -> Result) -> Result<Option<usize>> {
        if self.unreported >= 64 << 10 {
            // Every byte is read twice.
            self.watch.advance(std::mem::take(&mut self.unreported) as u64 / 2);
            self.watch.check()?;
        }
        if let Some(row) = &mut self.text {
            if !row.read(&mut self.input).map_err(self.location.cannot("read"))? {
                return Ok(None);
            }
            row.check_width(self.width)?;
            for (column, field) in row.fields().enumerate() {
                take(column, if field.is_null() { StagedValue::Null } else { StagedValue::Spelled(field.text) })?;
            }
            self.unreported += row.bytes();
            return Ok(Some(row.bytes()));
        }
        let len = loop {
            let rest = &self.records[self.at..];
            if let Some(len) = length_at(rest).map(|len| LENGTH_BYTES + len).filter(|&len| len <= rest.len()) {
                break len;
            }
            if !self.read_more()? {
                return Ok(None);
            }
        };
        // The bytes of later rows stay in view, so that a value can be loaded as one word.
        let mut values = &self.records[self.at + LENGTH_BYTES..];
        for column in 0..self.width {
            take(column, StagedValue::take(&mut values).ok_or_else(|| self.damaged())?)?;
        }
        (self.at, self.unreported) = (self.at + len, self.unreported + len);
        if self.records.len() - values.len() == self.at { Ok(Some(len)) } else { Err(self.damaged()) }
    }

    fn read_more(&mut self) -> Result<bool> {
        self.records.drain(..std::mem::take(&mut self.at));
        let (kept, left) = (self.records.len(), &self.input.get_ref().range);
        let more = ((left.end - left.start) as usize + self.input.buffer().len()).min(128 << 10);
        self.records.resize(kept + more, 0);
        self.input.read_exact(&mut self.records[kept..]).map_err(self.location.cannot("read"))?;
        if more == 0 && kept > 0 { Err(self.damaged()) } else { Ok(more > 0) }
    }

    #[cold]
    fn damaged(&self) -> Error {
        Error::failed("its staged rows are damaged").in_file(self.location)
    }
}
