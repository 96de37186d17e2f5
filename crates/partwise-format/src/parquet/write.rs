//! Turns staged rows into Parquet files.
//!
//! A first pass over each part finds where its row groups end and what its values need. Then threads encode row groups
//! side by side, and add them to their files in order. Only the rows decide the cuts, so the bytes are always the same.

use std::io::{BufWriter, IntoInnerError};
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
use super::columns::{ParquetColumns, nullable};
use super::encode::{Encoded, RowEncoder, encode, failed};
use super::kind::LeafKind;
use super::staged::StagedRows;
use crate::table::{Needs, Schema, TableSpec, guard};

/// A row group ends after so many rows, or so many staged bytes. With more rows, the allocator would map and clear new
/// memory for each column of words (`convert` benchmark).
const ROW_GROUP_ROWS: usize = 128 << 10;
const ROW_GROUP_BYTES: u64 = 16 << 20;
/// A column with more distinct values than this holds is stored plainly.
const DICTIONARY_BYTES: usize = 256 << 10;
/// What the library takes for each leaf that it encodes, apart from its values.
const LEAF_BYTES: u64 = 64 << 10;
/// The library would write 8 KiB at a time, and the next row group waits meanwhile (`convert` benchmark).
const WRITE_BYTES: usize = 256 << 10;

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
            ParquetColumns::new(fields, columns.arrow_schema.clone())
        }
        _ => columns_for(computed, &needs, spec.input.as_ref())?,
    };
    let root = Type::group_type_builder("schema").with_fields(columns.fields.clone()).build().map_err(failed)?;
    let (schema, properties) = (SchemaDescriptor::new(Arc::new(root)), properties(spec.codec, &columns)?);
    let open = files.iter().map(|_| PartState::default()).collect::<Vec<_>>().into();
    let writing = ParquetWriting { spec, files, watch, columns, schema, properties, open, appended: Condvar::new() };
    writing.write_all(&cuts)
}

fn properties(codec: Option<Codec>, columns: &ParquetColumns) -> Result<WriterPropertiesPtr> {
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
        if matches!(kind, LeafKind::Timestamp { .. }) {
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
    let mut reader = StagedRows::new(staged, staged.read()?, watch);
    loop {
        let read = match &spec.schema {
            Schema::Parquet(columns) => reader.next_row(columns.fields.len(), |_, _| Ok(()))?.map(|len| (1, len)),
            _ => match reader.next_records(ROW_GROUP_ROWS - rows)? {
                Some(mut batch) => {
                    for ((_, of), needs) in computed.iter().zip(&mut needs) {
                        batch.note(*of, needs)?;
                    }
                    batch.check_ends()?;
                    Some((batch.rows(), batch.staged_bytes))
                }
                None => None,
            },
        };
        let Some((count, len)) = read else { break };
        (group.end, rows) = (group.end + len as u64, rows + count);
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

struct ParquetWriting<'a> {
    spec: &'a TableSpec,
    files: &'a [(Location, Location)],
    watch: &'a Watch,
    columns: ParquetColumns,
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

type ParquetUpload = SerializedFileWriter<BufWriter<Box<dyn Upload>>>;

impl ParquetWriting<'_> {
    fn write_all(&self, cuts: &[Vec<Range<u64>>]) -> Result {
        let tasks = cuts.iter().enumerate().flat_map(|(part, groups)| (0..groups.len()).map(move |at| (part, at)));
        let tasks: Vec<_> = tasks.collect();
        let largest = cuts.iter().flatten().map(|group| group.end - group.start).max().unwrap_or(0);
        let for_a_thread = 2 * largest + LEAF_BYTES * self.schema.num_columns() as u64 + (4 << 20);
        let threads = self.spec.threads.min((self.spec.memory as u64 / 4 * 3 / for_a_thread) as usize);
        each_in_parallel(&tasks, threads, |&(part, at)| {
            let is_last = at + 1 == cuts[part].len();
            let encoded = guard::writing("parquet", || self.encode(part, cuts[part][at].clone()));
            let waited = self.appended.wait_while(lock(&self.open), |open| open[part].turns != at);
            let file = waited.unwrap_or_else(PoisonError::into_inner)[part].file.take();
            let appended = match file {
                // The row group that failed reports it.
                None if at > 0 => Ok(None),
                file => guard::writing("parquet", || self.append(part, file, encoded?, is_last)),
            };
            self.pass_turn(part, appended)?;
            if is_last { self.files[part].0.remove() } else { Ok(()) }
        })?;
        Ok(())
    }

    /// Lets the part's next row group go on, also if this one has failed.
    fn pass_turn(&self, part: usize, appended: Result<Option<Box<ParquetUpload>>>) -> Result {
        let state = &mut lock(&self.open)[part];
        state.turns += 1;
        self.appended.notify_all();
        state.file = appended?;
        Ok(())
    }

    fn encode(&self, part: usize, range: Range<u64>) -> Result<Encoded> {
        if range.is_empty() {
            return Ok(Vec::new());
        }
        let staged = &self.files[part].0;
        let mut rows = StagedRows::new(staged, Sequential::new(staged.read()?.file, range), self.watch);
        encode(&self.columns, &self.schema, &self.properties, |encoder: &mut RowEncoder| {
            if let Schema::Parquet(columns) = &self.spec.schema {
                while rows.next_row(columns.fields.len(), |column, value| encoder.push(column, value))?.is_some() {
                    encoder.end_row()?;
                }
            } else {
                while let Some(mut batch) = rows.next_records(usize::MAX)? {
                    encoder.push_records(&mut batch)?;
                }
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
                let upload = BufWriter::with_capacity(WRITE_BYTES, upload);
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
        let upload = file.into_inner().map_err(cannot_write)?.into_inner().map_err(IntoInnerError::into_error);
        upload.and_then(Upload::finish).map_err(location.cannot("write"))?;
        Ok(None)
    }
}
