//! Gives the files of one folder one schema. Other tools take the first file's types for all, and round or fail.

use std::io;
use std::sync::Arc;

use parquet::schema::types::TypePtr;
use partwise_base::workers::each_in_parallel;
use partwise_base::{Error, Remedy, Result, Watch, quoted};
use partwise_store::Location;

use super::ParquetColumns;
use super::choose::field_for;
use super::columns::same_type;
use super::kind::LeafKind;
use super::read::ParquetFile;
use super::row_group::RowGroup;
use super::write::write;
use crate::input::{Block, Pace, Section, same_name};
use crate::table::{ColumnType, Needs, Schema, TableSpec, guard};

/// Writes each file whose types are narrower than another's again, at its pair's second place. Says which it wrote.
pub fn unify(spec: &TableSpec, files: &[(Location, Location)], watch: &Watch) -> Result<Vec<bool>> {
    // A folder has thousands of files, but few schemas.
    let (mut schemas, mut schema_of) = (Vec::<ParquetColumns>::new(), Vec::new());
    let mut widest = None::<ParquetColumns>;
    for (file, _) in files {
        watch.check()?;
        let columns = open(file)?.columns;
        widest = Some(widen(widest.as_ref().unwrap_or(&columns), &columns).map_err(|error| error.in_file(file))?);
        schema_of.push(schemas.iter().position(|known| *known == columns).unwrap_or(schemas.len()));
        if schema_of.last() == Some(&schemas.len()) {
            schemas.push(columns);
        }
    }
    let Some(widest) = widest else { return Ok(Vec::new()) };
    let is_narrow: Vec<_> = schema_of.iter().map(|&schema| schemas[schema] != widest).collect();
    let narrow: Vec<_> = files.iter().zip(&is_narrow).filter(|(_, is_narrow)| **is_narrow).map(|(f, _)| f).collect();

    let staged = each_in_parallel(&narrow, spec.threads.min(spec.memory / (64 << 20)), |(from, to)| {
        let text = to.with_path(to.path.with_added_extension("csv"));
        guard::writing("parquet", || spell(from, &text, spec.memory, watch))?;
        Ok((text, to.clone()))
    })?;
    write(&TableSpec { schema: Schema::Parquet(widest), ..spec.clone() }, &staged, watch)?;
    Ok(is_narrow)
}

fn open(file: &Location) -> Result<ParquetFile> {
    ParquetFile::open(&file.to_string(), file.read()?, file.is_local(), false)
}

fn spell(from: &Location, to: &Location, memory: usize, watch: &Watch) -> Result {
    let (file, pace) = (Arc::new(open(from)?), Pace::in_order(memory));
    to.write_with(|out| {
        for index in 0..file.metadata.num_row_groups() {
            let (mut group, mut has_more) = (RowGroup::new(file.clone(), index, 0, None, Arc::default()), true);
            while has_more {
                let mut block = Block::default();
                has_more = watch.check().and_then(|()| group.read(&mut block, pace)).map_err(io::Error::other)?;
                for row in &block.rows {
                    out.write_all(&block.bytes[row.span()])?;
                }
            }
        }
        Ok(())
    })
}

/// The columns that hold the values of both.
fn widen(a: &ParquetColumns, b: &ParquetColumns) -> Result<ParquetColumns> {
    let refuse = |cause: String| {
        Error::failed(format_args!("{cause}, and all Parquet files of a folder must have one schema"))
            .advising(Remedy::option("to replace the folder whole", "overwrite"))
    };
    let pairs = a.fields.iter().zip(&b.fields);
    if a.fields.len() != b.fields.len() || pairs.clone().any(|(a, b)| !same_name(a.name(), b.name())) {
        return Err(refuse("it has other columns than the new rows".into()));
    }
    let mut fields = Vec::new();
    for (at, (field, other)) in pairs.enumerate() {
        let name = quoted(field.name().as_bytes());
        let wider = wider_field((field, a.kinds[at]), (other, b.kinds[at]));
        fields.push(wider.ok_or_else(|| refuse(format!("its column {name} has another type than in the new rows")))??);
    }
    let is_unchanged = fields == a.fields;
    Ok(ParquetColumns::new(fields, a.arrow_schema.clone().filter(|_| is_unchanged)))
}

fn wider_field((a, a_kind): (&TypePtr, LeafKind), (b, b_kind): (&TypePtr, LeafKind)) -> Option<Result<TypePtr>> {
    if same_type(a, b) || b_kind == LeafKind::Null {
        return Some(Ok(a.clone()));
    } else if a_kind == LeafKind::Null {
        return Some(Ok(b.clone()));
    }
    let ((of, mut needs), (other_of, other_needs)) = (needs_of(a_kind)?, needs_of(b_kind)?);
    needs.add(other_needs);
    (of == other_of).then(|| field_for(a.name(), of, needs))
}

/// A value with too many digits for the wider type is refused when it is written.
fn needs_of(kind: LeafKind) -> Option<(ColumnType, Needs)> {
    let none = Needs::default();
    match kind {
        LeafKind::Whole { bits, is_signed } => {
            Some((ColumnType::Number, Needs { passes_i64: bits == 64 && !is_signed, ..none }))
        }
        LeafKind::Decimal { scale, .. } => Some((ColumnType::Number, Needs { scale, passes_i64: true, ..none })),
        LeafKind::Timestamp { tick, is_utc } => {
            Some((ColumnType::Time, Needs { has_offset: is_utc, has_nanos: tick == 1, ..none }))
        }
        _ => None,
    }
}
