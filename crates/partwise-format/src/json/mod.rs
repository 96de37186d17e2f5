//! JSON, where each row is an object and the columns are its keys.

mod objects;

pub use objects::{keys, split_objects};

use crate::format::{FileFormat, Syntax};

pub struct JsonLines;

impl FileFormat for JsonLines {
    fn names(&self) -> &'static [&'static str] {
        &["jsonl", "ndjson"]
    }

    fn syntax(&self) -> Syntax {
        Syntax::Json
    }

    fn names_columns(&self) -> bool {
        true
    }
}
