//! Parquet. A column's `Kind` (`columns`) decides how its values are spelled (`kind`), both when a file becomes text
//! (`read`) and when text becomes a file (`write`), so a value that is copied comes back as it was.

mod columns;
mod kind;
mod read;
mod write;

pub use columns::Columns;
pub use read::read;
pub use write::write;
