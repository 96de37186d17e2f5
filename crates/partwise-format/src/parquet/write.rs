//! Turns staged text into Parquet files, holding one row group at a time. No value is rounded or cut to fit its type.

use std::collections::HashSet;
use std::io::{self, Write};
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Compression, LogicalType as Logical, Repetition, TimeUnit, Type as Physical};
use parquet::column::writer::ColumnWriter;
use parquet::data_type::{ByteArray, Int96};
use parquet::errors::ParquetError;
use parquet::file::properties::{WriterProperties, WriterPropertiesPtr};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{Type, TypePtr};
use partwise_base::time::Written;
use partwise_base::{Error, ErrorKind, Result, Watch, quoted};
use partwise_store::Location;
use partwise_store::compress::Codec;

use super::Columns;
use super::kind::{JULIAN_1970, Kind};
use crate::table::spelling::{DAY, Decimal, parse, parse_bool};
use crate::table::staged::{Field, Row, each_row};
use crate::table::{ColumnType, Schema, TableSpec};

/// A row group ends when its values take this much memory.
const ROW_GROUP_BYTES: usize = 32 << 20;
/// What a value takes beyond its text, at most.
const VALUE_BYTES: usize = 24;

pub fn write(spec: &TableSpec, files: &[(Location, Location)], watch: &Watch) -> Result {
    let compression = match spec.codec {
        None => Compression::SNAPPY,
        Some(Codec::Gzip) => Compression::GZIP(Default::default()),
        Some(Codec::Zstd) => Compression::ZSTD(Default::default()),
        Some(_) => return Err(Error::usage("for Parquet, pass --compress gzip or zstd")),
    };
    let (columns, passes) = match &spec.schema {
        Schema::Computed(computed) => {
            let is_open = computed.iter().any(|(_, of)| matches!(of, ColumnType::Number | ColumnType::Time));
            (survey(computed, if is_open { files } else { &[] }, watch)?, 1 + u64::from(is_open))
        }
        Schema::Parquet(columns) => {
            columns.check_use(&[], true)?;
            let fields = columns.fields.iter().map(nullable).collect::<Result<_>>()?;
            (Columns::new(fields, columns.arrow_schema.clone()), 1)
        }
        Schema::Workbook => return Err(Error::usage("rows of a workbook can be copied only to a workbook")),
    };
    let properties = WriterProperties::builder()
        .set_compression(compression)
        .set_key_value_metadata(columns.arrow_schema.clone().map(|pair| vec![pair]));
    let properties = Arc::new(properties.build());
    for (text, table) in files {
        let mut refusal = None;
        let written = table.write_with(|out| {
            write_file(&columns, &properties, out, |each| each_row(text, watch, passes, each)).map_err(|error| {
                // The staged name would only hide a cause that lies in the rows.
                refusal = Some(error.clone()).filter(|error| error.kind() != ErrorKind::Io);
                io::Error::other(error)
            })
        });
        refusal.map_or(written, Err)?;
    }
    Ok(())
}

/// What the values of a computed column need from its type.
#[derive(Clone, Default)]
struct Needs {
    whole_digits: usize,
    scale: usize,
    passes_i64: bool,
    has_offset: bool,
    has_nanos: bool,
}

/// Chooses the types that hold every value in `files`.
fn survey(computed: &[(String, ColumnType)], files: &[(Location, Location)], watch: &Watch) -> Result<Columns> {
    let mut needs = vec![Needs::default(); computed.len()];
    for (text, _) in files {
        each_row(text, watch, 2, |row| {
            // A value that does not parse is refused when it is written.
            for ((field, needs), (_, of)) in row.fields().zip(&mut needs).zip(computed) {
                if *of == ColumnType::Number
                    && let Some(number) = Decimal::parse(field.text)
                {
                    needs.whole_digits = needs.whole_digits.max(number.whole.len());
                    needs.scale = needs.scale.max(number.fraction.len());
                    needs.passes_i64 |= number.whole.len() > 18 && parse::<i64>(field.text).is_none();
                } else if *of == ColumnType::Time
                    && let Ok(time) = Written::parse(field.text)
                {
                    needs.has_offset |= time.offset.is_some();
                    needs.has_nanos |= time.nanos % 1000 != 0;
                }
            }
            Ok(())
        })?;
    }
    let names = distinct(computed.iter().map(|(name, _)| name.as_str()));
    let fields = names.iter().zip(computed).zip(needs).map(|((name, (_, of)), needs)| field_for(name, *of, &needs));
    Ok(Columns::new(fields.collect::<Result<_>>()?, None))
}

/// Gives each repeat a number. Case does not tell names apart, as it does not for DuckDB and Spark.
fn distinct<'a>(names: impl Iterator<Item = &'a str> + Clone) -> Vec<String> {
    let mut taken: HashSet<_> = names.clone().map(str::to_lowercase).collect();
    let mut seen = HashSet::new();
    let mut choose = |name: &str| {
        let (mut chosen, mut number, mut is_free) = (name.to_owned(), 1, seen.insert(name.to_lowercase()));
        while !is_free {
            number += 1;
            chosen = format!("{name}_{number}");
            is_free = taken.insert(chosen.to_lowercase());
        }
        chosen
    };
    names.map(&mut choose).collect()
}

fn field_for(name: &str, of: ColumnType, needs: &Needs) -> Result<TypePtr> {
    let stored_as = |physical| Type::primitive_type_builder(name, physical).with_repetition(Repetition::OPTIONAL);
    let Needs { whole_digits, scale, .. } = *needs;
    let field = match of {
        ColumnType::Text => stored_as(Physical::BYTE_ARRAY).with_logical_type(Some(Logical::String)),
        ColumnType::Bool => stored_as(Physical::BOOLEAN),
        ColumnType::Time => {
            let unit = if needs.has_nanos { TimeUnit::NANOS } else { TimeUnit::MICROS };
            stored_as(Physical::INT64).with_logical_type(Some(Logical::timestamp(needs.has_offset, unit)))
        }
        ColumnType::Number if scale == 0 && !needs.passes_i64 => stored_as(Physical::INT64),
        ColumnType::Number if whole_digits + scale > 38 => {
            return Err(Error::failed(format_args!(
                "the column {} needs {whole_digits} digits before the point and {scale} after it, and a Parquet \
                 decimal has 38 in all; round() it, or write it as text()",
                quoted(name.as_bytes())
            )));
        }
        // Always 38, so that the type does not change with the size of a day's totals.
        ColumnType::Number => stored_as(Physical::FIXED_LEN_BYTE_ARRAY)
            .with_length(16)
            .with_logical_type(Some(Logical::decimal(scale as i32, 38)))
            .with_precision(38)
            .with_scale(scale as i32),
    };
    field.build().map(Arc::new).map_err(failed)
}

/// Another input with the same types may have nulls where this one allows none.
fn nullable(field: &TypePtr) -> Result<TypePtr> {
    let &Type::PrimitiveType { ref basic_info, physical_type, type_length, scale, precision } = &**field else {
        return Ok(field.clone());
    };
    let field = Type::primitive_type_builder(basic_info.name(), physical_type)
        .with_repetition(Repetition::OPTIONAL)
        .with_converted_type(basic_info.converted_type())
        .with_logical_type(basic_info.logical_type_ref().cloned())
        .with_length(type_length)
        .with_precision(precision)
        .with_scale(scale)
        .with_id(basic_info.has_id().then(|| basic_info.id()));
    field.build().map(Arc::new).map_err(failed)
}

fn write_file(
    columns: &Columns,
    properties: &WriterPropertiesPtr,
    out: &mut (dyn Write + Send),
    rows: impl FnOnce(&mut dyn FnMut(&Row) -> Result) -> Result,
) -> Result {
    let schema = Type::group_type_builder("schema").with_fields(columns.fields.clone()).build().map_err(failed)?;
    let mut file = SerializedFileWriter::new(out, Arc::new(schema), properties.clone()).map_err(failed)?;
    let mut held: Vec<_> = columns.fields.iter().map(|_| Held::default()).collect();
    let mut flush = |held: &mut [Held]| {
        let mut group = file.next_row_group()?;
        for held in held {
            let mut column = group.next_column()?.ok_or(ParquetError::General("a column is missing".into()))?;
            std::mem::take(held).write(column.untyped())?;
            column.close()?;
        }
        group.close().map(drop)
    };
    let mut bytes = 0;
    rows(&mut |row| {
        row.check_width(held.len())?;
        for ((value, held), (field, &kind)) in
            row.fields().zip(&mut held).zip(columns.fields.iter().zip(&columns.kinds))
        {
            held.push(value, field, kind).ok_or_else(|| {
                let (name, value) = (quoted(field.name().as_bytes()), quoted(value.text));
                Error::failed(format_args!("the Parquet column {name} cannot hold {value}; write it as text()"))
            })?;
        }
        bytes += row.bytes() + VALUE_BYTES * held.len();
        if bytes >= ROW_GROUP_BYTES {
            bytes = 0;
            flush(&mut held).map_err(failed)?;
        }
        Ok(())
    })?;
    if bytes > 0 {
        flush(&mut held).map_err(failed)?;
    }
    file.close().map(drop).map_err(failed)
}

fn failed(cause: ParquetError) -> Error {
    match cause {
        ParquetError::External(cause) => Error::new(ErrorKind::Io, cause),
        _ => Error::failed(cause),
    }
}

/// One column of a row group.
#[derive(Default)]
struct Held {
    /// 0 for each null, and 1 for each value.
    levels: Vec<i16>,
    /// Each value as an integer, the bits of a float, or its end in `bytes`. An INT96 takes two: day, nanoseconds.
    words: Vec<i64>,
    bytes: Vec<u8>,
}

impl Held {
    fn push(&mut self, value: Field, field: &Type, kind: Kind) -> Option<()> {
        let &Type::PrimitiveType { physical_type, type_length, .. } = field else { return None };
        let (text, is_null) = (value.text, value.is_null());
        self.levels.push((!is_null).into());
        let word = match physical_type {
            _ if is_null => return Some(()),
            Physical::BOOLEAN => parse_bool(text)?.into(),
            Physical::INT32 => i32::try_from(kind.parse_integer(text)?).ok()?.into(),
            Physical::INT64 => kind.parse_integer(text)?.try_into().ok()?,
            Physical::INT96 => {
                let nanos = kind.parse_integer(text)?;
                self.words.push(i32::try_from(nanos.div_euclid(DAY.into()) + JULIAN_1970).ok()?.into());
                nanos.rem_euclid(DAY.into()) as i64
            }
            Physical::FLOAT => parse::<f32>(text)?.to_bits().into(),
            Physical::DOUBLE => parse::<f64>(text)?.to_bits() as i64,
            Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY => {
                let len = (physical_type != Physical::BYTE_ARRAY).then_some(type_length as usize);
                kind.parse_bytes(text, len, &mut self.bytes)?;
                self.bytes.len() as i64
            }
        };
        self.words.push(word);
        Some(())
    }

    fn write(self, column: &mut ColumnWriter) -> parquet::errors::Result<usize> {
        fn each<T>(words: &[i64], value: impl FnMut(i64) -> T) -> Vec<T> {
            words.iter().copied().map(value).collect()
        }
        let (words, levels) = (&self.words[..], Some(&self.levels[..]));
        let (bytes, mut start) = (Bytes::from(self.bytes), 0);
        let mut slice = |end| ByteArray::from(bytes.slice(std::mem::replace(&mut start, end as usize)..end as usize));
        match column {
            ColumnWriter::BoolColumnWriter(to) => to.write_batch(&each(words, |word| word != 0), levels, None),
            ColumnWriter::Int32ColumnWriter(to) => to.write_batch(&each(words, |word| word as i32), levels, None),
            ColumnWriter::Int64ColumnWriter(to) => to.write_batch(words, levels, None),
            ColumnWriter::Int96ColumnWriter(to) => {
                let int96 = |&[day, nanos]: &[i64; 2]| {
                    let mut value = Int96::new();
                    value.set_data(nanos as u32, (nanos >> 32) as u32, day as u32);
                    value
                };
                to.write_batch(&words.as_chunks().0.iter().map(int96).collect::<Vec<_>>(), levels, None)
            }
            ColumnWriter::FloatColumnWriter(to) => {
                to.write_batch(&each(words, |word| f32::from_bits(word as u32)), levels, None)
            }
            ColumnWriter::DoubleColumnWriter(to) => {
                to.write_batch(&each(words, |word| f64::from_bits(word as u64)), levels, None)
            }
            ColumnWriter::ByteArrayColumnWriter(to) => to.write_batch(&each(words, slice), levels, None),
            ColumnWriter::FixedLenByteArrayColumnWriter(to) => {
                to.write_batch(&each(words, |end| slice(end).into()), levels, None)
            }
        }
    }
}
