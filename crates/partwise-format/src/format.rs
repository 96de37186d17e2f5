//! The trait that every file format implements, and the table of formats.

use std::fmt;
use std::ops::Deref;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use partwise_base::{Result, Watch};
use partwise_store::Location;
use partwise_store::compress::Codec;

use crate::input::{Contents, ReadOptions, Source};
use crate::table::{Needs, TableSpec};

/// The formats that a user can name.
const FORMATS: &[Format] = &[
    Format::CSV,
    Format(&crate::delimited::Tsv),
    Format(&crate::json::JsonLines),
    Format(&crate::json::Json),
    #[cfg(feature = "parquet")]
    Format(&crate::parquet::Parquet),
    #[cfg(not(feature = "parquet"))]
    Format(&crate::table::NotBuilt(&["parquet"])),
    #[cfg(feature = "xlsx")]
    Format(&crate::xlsx::Xlsx),
    #[cfg(not(feature = "xlsx"))]
    Format(&crate::table::NotBuilt(&["xlsx"])),
];

/// The defaults describe a file of text with a row on each line.
pub trait FileFormat: Sync {
    /// Its name, which is also its extension, and then any other extensions.
    fn names(&self) -> &'static [&'static str];

    /// How a job prints a row for it.
    fn syntax(&self) -> Syntax;

    /// Whether the printed rows are only staged, and [`Self::write`] makes the files from them.
    fn is_binary(&self) -> bool {
        false
    }

    /// Whether its columns always have names, so that nobody need say if there is a header.
    fn names_columns(&self) -> bool {
        false
    }

    fn cutting(&self) -> Cutting {
        Cutting::Lines
    }

    /// The sources that a file holds, each with a header of its own, such as the sheets of a workbook.
    fn sources(&self, file: Source, _options: &ReadOptions, _watch: &Arc<Watch>) -> Result<Vec<Source>> {
        Ok(vec![file])
    }

    fn open(&self, _source: &Source, _options: &ReadOptions, _watch: &Arc<Watch>) -> Result<Contents> {
        Ok(Contents::Text)
    }

    /// Makes a file at each pair's second place from the rows that are staged at its first. All get one schema.
    /// It removes a pair's staged rows as soon as their file is whole, so that the disk need not hold all of both.
    fn write(&self, _spec: &TableSpec, _files: &[(Location, Location)], _watch: &Watch) -> Result {
        Ok(())
    }

    /// What the values in one file of staged rows need of their columns' types, where values decide those.
    fn needs(&self, _spec: &TableSpec, _staged: &Location, _watch: &Watch) -> Result<Vec<Needs>> {
        Ok(Vec::new())
    }

    /// Gives `spec` the types that an `earlier` file of the same job took from its input. Returns whether copied rows
    /// fit them.
    fn follow(&self, _spec: &mut TableSpec, _earlier: &Location) -> Result<bool> {
        Ok(true)
    }

    /// Gives the files at the pairs' first places one schema, by writing some of them again at their second places.
    /// Says which it wrote.
    fn unify(&self, _spec: &TableSpec, _files: &[(Location, Location)], _watch: &Watch) -> Result<Vec<bool>> {
        Ok(Vec::new())
    }
}

/// How one row is spelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    /// Fields with this byte between them, in quotes where they must be.
    Delimited(u8),
    /// One JSON object on one line. A file may hold them as an array.
    Json { is_array: bool },
    /// A record of [`crate::table::StagedValue`]s.
    Values,
}

/// Where a file can be cut, so that threads and cluster tasks can share it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cutting {
    Lines,
    /// Between the sections that [`FileFormat::open`] gives.
    Sections,
    Nowhere,
}

#[derive(Clone, Copy)]
pub struct Format(&'static dyn FileFormat);

impl Format {
    pub const CSV: Self = Self(&crate::delimited::Csv);
    /// What one stage of a job leaves for another.
    pub const RECORDS: Self = Self(&crate::records::RecordFormat);

    /// The format that a file's name promises, looking past a compression suffix.
    pub fn of(path: &Path) -> Option<Self> {
        Codec::strip(path).extension()?.to_str()?.parse().ok()
    }

    pub fn all_names() -> impl Iterator<Item = &'static str> {
        FORMATS.iter().map(|format| format.name())
    }

    /// It is also the extension.
    pub fn name(self) -> &'static str {
        self.names()[0]
    }

    /// The delimiter that its name promises, if it is delimited text.
    pub fn delimiter(self) -> Option<u8> {
        match self.syntax() {
            Syntax::Delimited(delimiter) if !self.is_binary() => Some(delimiter),
            _ => None,
        }
    }

    /// Whether each row names its own columns.
    pub fn has_keys(self) -> bool {
        matches!(self.syntax(), Syntax::Json { .. })
    }
}

impl Deref for Format {
    type Target = dyn FileFormat;

    fn deref(&self) -> &Self::Target {
        self.0
    }
}

impl PartialEq for Format {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl Eq for Format {}

impl fmt::Debug for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Format {
    type Err = String;

    fn from_str(name: &str) -> std::result::Result<Self, String> {
        let is_named = |format: &&Self| format.names().iter().any(|own| own.eq_ignore_ascii_case(name));
        let known = || format!("the formats are {}", Self::all_names().collect::<Vec<_>>().join(", "));
        FORMATS.iter().find(is_named).copied().ok_or_else(known)
    }
}
