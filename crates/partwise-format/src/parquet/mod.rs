//! Parquet. A column's `Kind` (`columns`) decides how its values are spelled (`kind`), both when a file becomes text
//! (`read`) and when text becomes a file (`write`), so a value that is copied comes back as it was.

mod columns;
mod kind;
mod read;
mod write;

pub use columns::Columns;
use std::sync::Arc;

use partwise_base::{Result, Watch};
use partwise_store::Location;

use crate::format::{Cutting, FileFormat, Syntax};
use crate::input::{Contents, ReadOptions, Source};
use crate::table::TableSpec;

pub struct Parquet;

impl FileFormat for Parquet {
    fn names(&self) -> &'static [&'static str] {
        &["parquet"]
    }

    fn syntax(&self) -> Syntax {
        Syntax::Delimited(b',')
    }

    fn is_binary(&self) -> bool {
        true
    }

    fn names_columns(&self) -> bool {
        true
    }

    fn cutting(&self) -> Cutting {
        Cutting::Nowhere
    }

    fn open(&self, source: &Source, _: &ReadOptions, watch: &Arc<Watch>) -> Result<Contents> {
        let table = read::read(source.seekable(watch)?);
        let table = table.map_err(|error| source.cannot_read(std::io::Error::other(error)))?;
        for note in &table.notes {
            watch.note(format!("{}: {note}", source.name));
        }
        Ok(Contents::Converted { text: table.text, schema: Some(table.schema) })
    }

    fn write(&self, spec: &TableSpec, files: &[(Location, Location)], watch: &Watch) -> Result {
        write::write(spec, files, watch)
    }
}
