//! Gives new files the types of those that an earlier run wrote, as if one run had written all.

use partwise_base::Result;
use partwise_store::Location;

use super::read::ParquetFile;
use crate::table::{ColumnType, Schema, TableSpec};

/// The types that come from the input are those of its first file. That may be gone, but every `earlier` part has them.
pub fn follow(spec: &mut TableSpec, earlier: &Location) -> Result<bool> {
    let columns = ParquetFile::open(&earlier.to_string(), earlier.read()?, earlier.is_local(), false)?.columns;
    let earlier = Schema::Parquet(columns);
    match &mut spec.schema {
        Schema::Computed(computed) => {
            for (place, (_, of)) in computed.iter_mut().enumerate() {
                if let ColumnType::Field(slot) = of {
                    *slot = place;
                }
            }
            spec.input = Some(earlier);
        }
        copied if *copied == earlier => *copied = earlier,
        _ => return Ok(false),
    }
    Ok(true)
}
