//! Parquet.
//!
//! A column's `LeafKind` (`columns`, `kind`) decides how its values are spelled, and a list, map or struct is spelled as
//! JSON (`nested`). A value that is spelled and written again comes back as it was.
//!
//! Reading goes from a file (`read`) to its row groups (`row_group`), their columns of plain values (`leaf`) and the
//! pages of those (`pages`). Writing (`write`) first chooses the types (`choose`), and then encodes row groups
//! (`encode`, `flat`) on every core, from the rows that the job left (`staged`). `widen` keeps the files of one folder alike.

mod choose;
mod columns;
mod encode;
mod flat;
mod kind;
mod leaf;
mod nested;
mod pages;
mod read;
mod resume;
mod row_group;
mod staged;
mod widen;
mod write;

use std::sync::Arc;

pub use columns::ParquetColumns;
use partwise_base::{Result, Watch};
use partwise_store::Location;

use crate::format::{Cutting, FileFormat, Syntax};
use crate::input::{Contents, ReadOptions, Source};
use crate::table::{Needs, TableSpec};

pub struct Parquet;

impl FileFormat for Parquet {
    fn names(&self) -> &'static [&'static str] {
        &["parquet"]
    }

    fn syntax(&self) -> Syntax {
        Syntax::Values
    }

    fn is_binary(&self) -> bool {
        true
    }

    fn names_columns(&self) -> bool {
        true
    }

    fn cutting(&self) -> Cutting {
        Cutting::Sections
    }

    fn open(&self, source: &Source, options: &ReadOptions, watch: &Arc<Watch>) -> Result<Contents> {
        read::open(source, options, watch)
    }

    fn write(&self, spec: &TableSpec, files: &[(Location, Location)], watch: &Watch) -> Result {
        write::write(spec, files, watch)
    }

    fn needs(&self, spec: &TableSpec, staged: &Location, watch: &Watch) -> Result<Vec<Needs>> {
        Ok(write::cut(spec, staged, watch)?.1)
    }

    fn follow(&self, spec: &mut TableSpec, earlier: &Location) -> Result<bool> {
        resume::follow(spec, earlier)
    }

    fn unify(&self, spec: &TableSpec, files: &[(Location, Location)], watch: &Watch) -> Result<Vec<bool>> {
        widen::unify(spec, files, watch)
    }
}
