//! Delimited text. `input` reads it, and finds each file's delimiter whatever the file is called.

use crate::format::{FileFormat, Syntax};

pub struct Csv;

impl FileFormat for Csv {
    fn names(&self) -> &'static [&'static str] {
        &["csv"]
    }

    fn syntax(&self) -> Syntax {
        Syntax::Delimited(b',')
    }
}

pub struct Tsv;

impl FileFormat for Tsv {
    fn names(&self) -> &'static [&'static str] {
        &["tsv"]
    }

    fn syntax(&self) -> Syntax {
        Syntax::Delimited(b'\t')
    }
}
