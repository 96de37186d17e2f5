//! Opens a Parquet file: finds the job's columns in it, and the row groups that must be read.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use parquet::file::metadata::{
    ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader, ParquetStatisticsPolicy,
    RowGroupMetaData,
};
use parquet::file::statistics::{Statistics, ValueStatistics};
use partwise_base::{Error, ErrorKind, Remedy, Result, Watch};
use partwise_store::Sequential;
use partwise_store::compress::Codec;

use super::ParquetColumns;
use super::kind::LeafKind;
use super::leaf::Stored;
use super::nested::{FieldNode, tree};
use super::row_group::{RowGroup, UnreadRowGroup};
use crate::input::{Bounds, BoundsOrder, Column, Contents, Layout, ReadOptions, Section, Source, same_name};
use crate::table::Schema;
use crate::table::guard::{Attempt, Guarded};
use crate::table::spelling::push_text;

/// What the readers of a file's row groups share.
pub struct ParquetFile {
    pub name: String,
    pub is_local: bool,
    stored: Sequential,
    pub metadata: ParquetMetaData,
    pub columns: ParquetColumns,
    pub trees: Vec<ColumnTree>,
}

pub struct ColumnTree {
    pub root: FieldNode,
    pub kinds: Vec<LeafKind>,
    /// Among those of the file.
    pub leaves: Range<usize>,
}

pub fn open(source: &Source, options: &ReadOptions, watch: &Arc<Watch>) -> Result<Contents> {
    let is_local = source.location().is_none_or(|location| location.is_local());
    let file = ParquetFile::open(&source.name, stored(source, watch)?, is_local, options.pruner.is_some())?;
    let names: Vec<_> =
        file.columns.fields.iter().map(|field| options.renamed(field.name().trim()).to_owned()).collect();
    let mut slots = Vec::new();
    for index in 0..options.columns.len() {
        slots.push(find_column(source, &names, options, index)?);
    }
    file.columns.check_use(&slots).map_err(|error| error.in_file(&source.name))?;

    let is_typed = options.takes_columns && !options.needs_text && !options.trim;
    let (file, wanted) = (Arc::new(file), is_typed.then(|| Arc::<[usize]>::from(&slots[..])));
    let (mut sections, mut first_line, mut start) = (Vec::<Box<dyn Section>>::new(), 2, 0);
    let total: u128 = file.metadata.row_groups().iter().map(weight).sum();
    for (index, group) in file.metadata.row_groups().iter().enumerate() {
        // Splits share out the file's length. Where a row group really lies is a claim that may be damaged.
        let offset = (start * u128::from(file.stored.range.end) / total) as u64;
        start += weight(group);
        let rows = group.num_rows() as u64;
        if source.split.as_ref().is_none_or(|split| split.contains(&offset)) {
            let bounds = || slots.iter().map(|&slot| file.bounds(group, slot)).collect::<Vec<_>>();
            if options.pruner.as_ref().is_some_and(|pruner| !options.trim && pruner.refutes_bounds(&bounds())) {
                sections.push(Box::new(UnreadRowGroup { rows }));
            } else {
                sections.push(Box::new(RowGroup::new(file.clone(), index, first_line, wanted.clone(), watch.clone())));
            }
        }
        first_line += rows;
    }
    let layout = Layout {
        format: source.format(options),
        header: header(&file.columns),
        slots: slots.iter().map(|&slot| slot as isize).collect(),
        schema: Some(Schema::Parquet(file.columns.clone())),
        is_typed,
        width: names.len(),
        names,
        ..Layout::default()
    };
    Ok(Contents::Sections { layout: Box::new(layout), sections })
}

fn weight(group: &RowGroupMetaData) -> u128 {
    1 + group.columns().iter().map(|column| u128::from(column.compressed_size() as u32)).sum::<u128>()
}

/// A name such as `a.parquet.gz` often says only how the pages are compressed.
fn stored(source: &Source, watch: &Arc<Watch>) -> Result<Sequential> {
    if let Some(location) = source.location() {
        let (file, mut magic) = (location.read()?, [0; 4]);
        let is_packed = Codec::of(Path::new(&source.name)).is_some();
        if !is_packed || file.file.read_at(0, &mut magic).is_ok() && magic == *b"PAR1" {
            return Ok(file);
        }
    }
    source.seekable(watch)
}

/// The place of one of the job's columns. One that the file lacks, and that is null or a folder's, lies past the last.
fn find_column(source: &Source, names: &[String], options: &ReadOptions, index: usize) -> Result<usize> {
    let file = &source.name;
    let missing = match &options.columns[index] {
        Column::At(place) => {
            let slot = if *place < 0 { names.len().checked_add_signed(*place) } else { Some(*place as usize) };
            match slot.filter(|&slot| slot < names.len()) {
                Some(slot) => return Ok(slot),
                None => Error::failed(format_args!("it has only {} column(s)", names.len())).in_file(file),
            }
        }
        Column::Named(name) => {
            let mut slots: Vec<_> = (0..names.len()).filter(|&slot| same_name(name, &names[slot])).collect();
            if slots.iter().any(|&slot| names[slot] == *name) {
                slots.retain(|&slot| names[slot] == *name);
            }
            match slots[..] {
                [slot] => return Ok(slot),
                [] => Error::new(ErrorKind::NoColumn(index), Layout::no_column(file, name, names)),
                [first, second, ..] => {
                    let error = Error::failed(format_args!("more than one column is called '{name}'")).in_file(file);
                    return Err(error.advising(Remedy::other(format_args!("say ${} or ${}", first + 1, second + 1))));
                }
            }
        }
    };
    if options.ragged || options.takes_columns && source.folder_value(&options.columns[index]).is_some() {
        return Ok(names.len());
    }
    Err(missing.advising(Remedy::option("if only some files have the column, and it is null in the others", "ragged")))
}

fn header(columns: &ParquetColumns) -> Vec<u8> {
    let mut header = Vec::new();
    for field in &columns.fields {
        push_text(&mut header, field.name().as_bytes());
        header.push(b',');
    }
    header.pop();
    header.push(b'\n');
    header
}

impl ParquetFile {
    pub fn open(name: &str, stored: Sequential, is_local: bool, needs_statistics: bool) -> Result<Self> {
        let guarded = Guarded::new(Sequential::new(stored.file.clone(), stored.range.clone()), "Parquet");
        let file = guarded.run(|| {
            let metadata = read_footer(&guarded, needs_statistics)?;
            let about = metadata.file_metadata();
            let arrow_schema = about.key_value_metadata().into_iter().flatten().find(|pair| pair.key == "ARROW:schema");
            let columns = ParquetColumns::new(about.schema().get_fields().to_vec(), arrow_schema.cloned());
            if columns.fields.is_empty() {
                return Err(Error::failed("it has no columns").into());
            }
            let (mut trees, mut first) = (Vec::new(), 0);
            for (root, kinds) in columns.fields.iter().map(|field| tree(field)) {
                let leaves = first..first + kinds.len();
                first = leaves.end;
                trees.push(ColumnTree { root, kinds, leaves });
            }
            if metadata.row_groups().iter().any(|group| group.num_columns() != first) {
                return Err("a row group has other columns than the file".into());
            }
            Ok(Self { name: name.into(), is_local, stored, metadata, columns, trees })
        });
        file.map_err(|error| error.in_file(name))
    }

    /// A reader whose failures are its own.
    pub fn guarded(&self) -> Guarded {
        Guarded::new(Sequential::new(self.stored.file.clone(), self.stored.range.clone()), "Parquet")
    }

    fn bounds(&self, group: &RowGroupMetaData, slot: usize) -> Option<Bounds> {
        let kind = *self.columns.kinds.get(slot)?;
        let order = match kind {
            LeafKind::Text => BoundsOrder::Bytes,
            LeafKind::Whole { .. } | LeafKind::Decimal { .. } | LeafKind::Float | LeafKind::Double => {
                BoundsOrder::Numbers
            }
            LeafKind::Date | LeafKind::Timestamp { .. } => BoundsOrder::Times,
            _ => return None,
        };
        let statistics = group.column(self.trees[slot].leaves.start).statistics()?;
        // The old fields compare everything as signed, bytes too.
        let is_old = statistics.is_min_max_deprecated();
        let [least, greatest] = match statistics {
            _ if is_old && matches!(kind, LeafKind::Whole { is_signed: false, .. }) => None,
            Statistics::Int32(values) => spell_bounds(values, kind),
            Statistics::Int64(values) => spell_bounds(values, kind),
            Statistics::Float(values) => spell_bounds(values, kind),
            Statistics::Double(values) => spell_bounds(values, kind),
            Statistics::ByteArray(values) if !is_old && kind == LeafKind::Text => spell_bounds(values, kind),
            Statistics::FixedLenByteArray(values) if !is_old => spell_bounds(values, kind),
            _ => None,
        }?;
        Some(Bounds { order, least, greatest })
    }
}

fn spell_bounds<T: Stored>(values: &ValueStatistics<T>, kind: LeafKind) -> Option<[Vec<u8>; 2]> {
    let (mut least, mut greatest) = (Vec::new(), Vec::new());
    values.min_opt()?.spell(kind, &mut least).ok()?;
    values.max_opt()?.spell(kind, &mut greatest).ok()?;
    Some([least, greatest])
}

fn read_footer(file: &Guarded, needs_statistics: bool) -> Attempt<ParquetMetaData> {
    let kept = if needs_statistics { ParquetStatisticsPolicy::KeepAll } else { ParquetStatisticsPolicy::SkipAll };
    let options = ParquetMetaDataOptions::new()
        .with_column_stats_policy(kept)
        .with_size_stats_policy(ParquetStatisticsPolicy::SkipAll)
        .with_encoding_stats_as_mask(true);
    let metadata = ParquetMetaDataReader::new().with_metadata_options(Some(options)).parse_and_finish(file)?;
    let rows: i128 = metadata.row_groups().iter().map(|group| i128::from(group.num_rows())).sum();
    let total = metadata.file_metadata().num_rows();
    // Some old writers leave the total at zero.
    if total != 0 && rows != total.into() || rows >= 1 << 41 {
        return Err("its row groups do not add up to its rows".into());
    }
    for group in metadata.row_groups() {
        // A job that reads no column counts rows by this number alone.
        let is_flat = |column: &&ColumnChunkMetaData| column.column_descr().max_rep_level() == 0;
        if group.num_rows() < 0 || group.columns().iter().filter(is_flat).any(|c| c.num_values() != group.num_rows()) {
            return Err("a column is not as long as its row group".into());
        }
    }
    Ok(metadata)
}
