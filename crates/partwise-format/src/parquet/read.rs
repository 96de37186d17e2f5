//! Turns a Parquet file into text, holding one batch of each column at a time.

use std::io::{BufReader, Read};

use bytes::Bytes;
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{ByteArray, DataType, FixedLenByteArray, Int96};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, FileReader, Length, SerializedFileReader};
use partwise_base::{Error, Result, quoted};
use partwise_store::Sequential;

use super::Columns;
use super::kind::{JULIAN_1970, Kind};
use crate::table::guard::{Attempt, Guarded};
use crate::table::pieces::{PIECE_BYTES, Pieces};
use crate::table::spelling::{DAY, push, push_text};
use crate::table::{Schema, TableText};

const BATCH_ROWS: u64 = 1024;
/// Long rows come in smaller batches, of about this size.
const BATCH_BYTES: u64 = 4 << 20;

pub fn read(file: Sequential) -> Result<TableText> {
    let guarded = Guarded::new(file, "Parquet");
    let mut rows = guarded.run(|| Rows::open(guarded.clone()))?;
    let mut header = Vec::new();
    for field in &rows.columns.fields {
        push_text(&mut header, field.name().as_bytes());
        header.push(b',');
    }
    end_row(&mut header);
    let schema = Schema::Parquet(rows.columns.clone());
    let text = Box::new(Pieces::new(header, move |out| guarded.run(|| rows.push_piece(out))));
    Ok(TableText { text, schema, notes: Vec::new() })
}

/// Makes the comma after the last field a line end.
fn end_row(out: &mut Vec<u8>) {
    out.pop();
    out.push(b'\n');
}

struct Rows {
    file: SerializedFileReader<Guarded>,
    columns: Columns,
    next_row_group: usize,
    /// One for each column of the open row group; `None` for a nested one.
    batches: Vec<Option<Box<dyn Batch>>>,
    batch_rows: u64,
    left_in_batch: u64,
    /// Not counting the batch.
    left_in_row_group: u64,
}

impl Rows {
    fn open(file: Guarded) -> Attempt<Self> {
        let file = SerializedFileReader::new(file)?;
        let about = file.metadata().file_metadata();
        let rows: i128 = file.metadata().row_groups().iter().map(|group| i128::from(group.num_rows())).sum();
        // Some old writers leave the total at zero.
        if about.num_rows() != 0 && rows != about.num_rows().into() {
            return Err("its row groups do not add up to its rows".into());
        }
        let arrow_schema = about.key_value_metadata().into_iter().flatten().find(|pair| pair.key == "ARROW:schema");
        let columns = Columns::new(about.schema().get_fields().to_vec(), arrow_schema.cloned());
        if columns.fields.is_empty() {
            return Err(Error::failed("it has no columns").into());
        }
        Ok(Self {
            file,
            columns,
            next_row_group: 0,
            batches: Vec::new(),
            batch_rows: 0,
            left_in_batch: 0,
            left_in_row_group: 0,
        })
    }

    fn push_piece(&mut self, out: &mut Vec<u8>) -> Attempt {
        while out.len() < PIECE_BYTES && (self.left_in_batch > 0 || self.next_batch()?) {
            for (batch, field) in self.batches.iter_mut().zip(&self.columns.fields) {
                match batch {
                    Some(batch) => batch.push_next(out).map_err(|problem| {
                        Error::failed(format_args!("the column {} holds {problem}", quoted(field.name().as_bytes())))
                    })?,
                    // Not empty, so that nothing can take it for null.
                    None => out.extend(b"<nested>"),
                }
                out.push(b',');
            }
            end_row(out);
            self.left_in_batch -= 1;
        }
        Ok(())
    }

    fn next_batch(&mut self) -> Attempt<bool> {
        while self.left_in_row_group == 0 {
            for mut batch in self.batches.drain(..).flatten() {
                if batch.load(1)? > 0 {
                    return Err("a column is longer than its row group".into());
                }
            }
            if self.next_row_group == self.file.num_row_groups() {
                return Ok(false);
            }
            self.open_row_group()?;
        }
        self.left_in_batch = self.batch_rows.min(self.left_in_row_group);
        self.left_in_row_group -= self.left_in_batch;
        for batch in self.batches.iter_mut().flatten() {
            if batch.load(self.left_in_batch as usize)? as u64 != self.left_in_batch {
                return Err("a column is shorter than its row group".into());
            }
        }
        Ok(true)
    }

    fn open_row_group(&mut self) -> Attempt {
        let group = self.file.get_row_group(self.next_row_group)?;
        let (about, leaves) = (group.metadata(), group.metadata().schema_descr());
        self.next_row_group += 1;
        self.left_in_row_group = about.num_rows().try_into()?;
        // The columns of an empty row group may point nowhere.
        if self.left_in_row_group == 0 && about.columns().iter().all(|column| column.num_values() == 0) {
            return Ok(());
        }
        let row_bytes = about.total_byte_size().unsigned_abs() / self.left_in_row_group.max(1);
        self.batch_rows = (BATCH_BYTES / row_bytes.max(1)).clamp(1, BATCH_ROWS);
        self.batches.resize_with(self.columns.kinds.len(), || None);
        for leaf in 0..leaves.num_columns() {
            let column = leaves.get_column_root_idx(leaf);
            let kind = self.columns.kinds[column];
            if kind != Kind::Nested {
                self.batches[column] = Some(match group.get_column_reader(leaf)? {
                    ColumnReader::BoolColumnReader(reader) => Values::boxed(reader, kind),
                    ColumnReader::Int32ColumnReader(reader) => Values::boxed(reader, kind),
                    ColumnReader::Int64ColumnReader(reader) => Values::boxed(reader, kind),
                    ColumnReader::Int96ColumnReader(reader) => Values::boxed(reader, kind),
                    ColumnReader::FloatColumnReader(reader) => Values::boxed(reader, kind),
                    ColumnReader::DoubleColumnReader(reader) => Values::boxed(reader, kind),
                    ColumnReader::ByteArrayColumnReader(reader) => Values::boxed(reader, kind),
                    ColumnReader::FixedLenByteArrayColumnReader(reader) => Values::boxed(reader, kind),
                });
            }
        }
        Ok(())
    }
}

/// The error says what is wrong with the value.
type Pushed = std::result::Result<(), &'static str>;

/// Some rows of one column.
trait Batch: Send {
    /// Moves on to the next `rows`, and returns how many there were.
    fn load(&mut self, rows: usize) -> Attempt<usize>;
    fn push_next(&mut self, out: &mut Vec<u8>) -> Pushed;
}

struct Values<T: DataType> {
    reader: ColumnReaderImpl<T>,
    kind: Kind,
    /// 0 for each null; empty if the column can have none.
    levels: Vec<i16>,
    values: Vec<T::T>,
    next_level: usize,
    next_value: usize,
}

impl<T: DataType<T: Stored>> Values<T> {
    fn boxed(reader: ColumnReaderImpl<T>, kind: Kind) -> Box<dyn Batch> {
        Box::new(Self { reader, kind, levels: Vec::new(), values: Vec::new(), next_level: 0, next_value: 0 })
    }
}

impl<T: DataType<T: Stored>> Batch for Values<T> {
    fn load(&mut self, rows: usize) -> Attempt<usize> {
        self.levels.clear();
        self.values.clear();
        (self.next_level, self.next_value) = (0, 0);
        Ok(self.reader.read_records(rows, Some(&mut self.levels), None, &mut self.values)?.0)
    }

    fn push_next(&mut self, out: &mut Vec<u8>) -> Pushed {
        self.next_level += 1;
        if self.levels.get(self.next_level - 1) == Some(&0) {
            return Ok(());
        }
        self.next_value += 1;
        self.values.get(self.next_value - 1).ok_or("fewer values than it says")?.push(self.kind, out)
    }
}

/// One of Parquet's physical types.
trait Stored {
    fn push(&self, kind: Kind, out: &mut Vec<u8>) -> Pushed;
}

macro_rules! stored {
    ($($type:ty),+ => |$value:ident, $kind:pat_param, $out:ident| $push:expr) => {$(
        impl Stored for $type {
            #[inline]
            fn push(&self, $kind: Kind, $out: &mut Vec<u8>) -> Pushed {
                let $value = self;
                $push;
                Ok(())
            }
        }
    )+};
}

stored!(bool, f32, f64 => |value, _, out| push(out, value));
stored!(i32, i64 => |value, kind, out| kind.push_integer(out, (*value).into()));
stored!(ByteArray, FixedLenByteArray => |value, kind, out| kind.push_bytes(out, value.data())?);
stored!(Int96 => |value, kind, out| kind.push_integer(out, nanos_since_1970(value.data())));

fn nanos_since_1970(int96: &[u32]) -> i128 {
    let nanos = (u64::from(int96[1]) << 32 | u64::from(int96[0])) as i64;
    (i128::from(int96[2] as i32) - JULIAN_1970) * i128::from(DAY) + i128::from(nanos)
}

impl Length for Guarded {
    fn len(&self) -> u64 {
        self.size()
    }
}

impl ChunkReader for Guarded {
    type T = BufReader<Self>;

    /// Only page headers are read this way.
    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        Ok(self.buffered(start, 4 << 10))
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        // Looked at first, so that a damaged length is never allocated.
        if length as u64 > self.size().saturating_sub(start) {
            return Err(ParquetError::EOF("a page runs past the end of the file".into()));
        }
        let mut bytes = vec![0; length];
        self.starting_at(start).read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}
