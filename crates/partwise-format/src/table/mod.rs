//! What the binary formats share. A job stages its rows for them, and [`write`] turns the staged rows into files.
//!
//! Computed rows are staged for Parquet as values (`values`). All others are staged as text (`staged`, `spelling`):
//! RFC 4180 in UTF-8 with LF line ends. Null is an empty field and empty text is `""`. Numbers are plain decimals,
//! times are ISO 8601, and truth values are `true` and `false`.

// The two formats share their plumbing, and each uses only some of it.
#![cfg_attr(not(all(feature = "parquet", feature = "xlsx")), allow(dead_code, unused_variables))]

pub(crate) mod guard;
pub(crate) mod pieces;
pub(crate) mod spelling;
pub(crate) mod staged;
mod values;

use std::sync::Arc;

pub use guard::catches_panic;
pub use values::StagedValue;
#[cfg(feature = "parquet")]
pub(crate) use values::{StagedHeads, StagedSurvey};

use partwise_base::{Error, Result, Watch};
use partwise_store::Location;
use partwise_store::compress::Codec;
use partwise_store::output::{Convert, FileEntry, Staged};

use crate::Format;
use crate::format::{Cutting, FileFormat, Syntax};
use crate::input::{Contents, ReadOptions, Source};

/// The columns of a table, for writing. The rows of two tables can share a file if their schemas are equal.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Schema {
    /// Columns that a job computed.
    Computed(Vec<(String, ColumnType)>),
    /// The columns of a Parquet file.
    #[cfg(feature = "parquet")]
    Parquet(crate::parquet::ParquetColumns),
    /// Rows of a workbook, where each cell has its own type: text is in quotes, and nothing else is.
    Workbook,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColumnType {
    Text,
    Number,
    Float,
    Time,
    Date,
    Bool,
    /// The text of the column at this place in [`TableSpec::input`], which keeps its type where the format can.
    Field(usize),
}

/// What the values of a column need from its type.
#[derive(Clone, Copy, Debug, Default)]
pub struct Needs {
    pub whole_digits: usize,
    pub scale: usize,
    pub passes_i64: bool,
    pub has_offset: bool,
    pub has_nanos: bool,
}

impl Needs {
    pub fn add(&mut self, other: Self) {
        self.whole_digits = self.whole_digits.max(other.whole_digits);
        self.scale = self.scale.max(other.scale);
        self.passes_i64 |= other.passes_i64;
        self.has_offset |= other.has_offset;
        self.has_nanos |= other.has_nanos;
    }
}

/// How to write a table.
#[derive(Clone, Debug)]
pub struct TableSpec {
    pub format: Format,
    pub schema: Schema,
    /// The header row as text, where the columns have names.
    pub header: Vec<u8>,
    pub codec: Option<Codec>,
    /// The columns of the job's first input file.
    pub input: Option<Schema>,
    /// What each computed column's type must hold besides the values that are written.
    pub least_needs: Vec<Needs>,
    /// What writing may use.
    pub threads: usize,
    pub memory: usize,
}

impl TableSpec {
    /// It is written on one thread, until whoever runs the job allows more.
    pub fn new(format: Format, schema: Schema, header: Vec<u8>, codec: Option<Codec>) -> Self {
        Self { format, schema, header, codec, input: None, least_needs: Vec::new(), threads: 1, memory: 0 }
    }

    /// Refuses what [`write`] would refuse whatever the rows are, so that a job can fail before it starts.
    pub fn check(&self) -> Result {
        write(self, &[], &Watch::default())
    }
}

impl Convert for TableSpec {
    fn convert(&self, folder: &Location, parts: &mut [Staged], watch: &Watch) -> Result {
        let mut files = Vec::new();
        for staged in parts.iter_mut() {
            let text = folder.join(&staged.file);
            staged.file += ".table";
            files.push((text, folder.join(&staged.file)));
        }
        watch.begin("converting", Some(parts.iter().map(|staged| staged.bytes).sum()));
        write(self, &files, watch)?;
        for (staged, (_, table)) in parts.iter_mut().zip(files) {
            staged.bytes = table.read()?.range.end;
        }
        Ok(())
    }

    fn unify(
        &self,
        folder: &Location,
        parts: &mut Vec<Staged>,
        kept: &[(Location, FileEntry)],
        watch: &Watch,
    ) -> Result {
        let all = parts.iter().map(|staged| folder.join(&staged.file)).chain(kept.iter().map(|(file, _)| file.clone()));
        let name = |at: usize| format!("{at}.unified");
        let files: Vec<_> = all.enumerate().map(|(at, file)| (file, folder.join(name(at)))).collect();
        let (new_count, are_rewritten) = (parts.len(), self.format.unify(self, &files, watch)?);
        for (at, _) in are_rewritten.into_iter().enumerate().filter(|(_, is_rewritten)| *is_rewritten) {
            let (file, bytes) = (name(at), files[at].1.read()?.range.end);
            if at < new_count {
                files[at].0.remove()?;
                (parts[at].file, parts[at].bytes) = (file, bytes);
            } else {
                let FileEntry { part, rows, .. } = kept[at - new_count].1.clone();
                parts.push(Staged { part, file, rows, bytes, kept: Vec::new() });
            }
        }
        Ok(())
    }
}

/// Writes each pair's staged text, which has no header, as a table at the pair's second place, and removes the text.
/// All get one schema.
pub fn write(spec: &TableSpec, files: &[(Location, Location)], watch: &Watch) -> Result {
    guard::writing(spec.format.name(), || spec.format.write(spec, files, watch))
}

/// Stands in the table of formats for one whose feature is off.
#[cfg_attr(all(feature = "parquet", feature = "xlsx"), allow(dead_code))]
pub(crate) struct NotBuilt(pub &'static [&'static str]);

impl FileFormat for NotBuilt {
    fn names(&self) -> &'static [&'static str] {
        self.0
    }

    fn syntax(&self) -> Syntax {
        Syntax::Delimited(b',')
    }

    fn is_binary(&self) -> bool {
        true
    }

    fn cutting(&self) -> Cutting {
        Cutting::Nowhere
    }

    fn open(&self, _: &Source, _: &ReadOptions, _: &Arc<Watch>) -> Result<Contents> {
        let name = self.0[0];
        Err(Error::usage(format_args!(
            "{name} needs the `{name}` feature of the partwise crate, which this program was built without"
        )))
    }
}
