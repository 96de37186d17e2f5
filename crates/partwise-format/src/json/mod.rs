//! JSON, where each row is an object and the columns are its keys.
//!
//! A `.json` file is first laid out as JSON Lines (`array`). `objects` finds the job's keys in each line, and `nested`
//! reaches into the values.

mod array;
pub mod nested;
mod objects;

use std::sync::Arc;

pub(crate) use array::as_lines;
pub(crate) use objects::{keys, split_objects};
use partwise_base::{Result, Watch};

use crate::format::{Cutting, FileFormat, Syntax};
use crate::input::{Contents, ReadOptions, Source};

pub(crate) struct JsonLines;

impl FileFormat for JsonLines {
    fn names(&self) -> &'static [&'static str] {
        &["jsonl", "ndjson"]
    }

    fn syntax(&self) -> Syntax {
        Syntax::Json { is_array: false }
    }

    fn names_columns(&self) -> bool {
        true
    }
}

pub(crate) struct Json;

impl FileFormat for Json {
    fn names(&self) -> &'static [&'static str] {
        &["json"]
    }

    fn syntax(&self) -> Syntax {
        Syntax::Json { is_array: true }
    }

    fn names_columns(&self) -> bool {
        true
    }

    fn cutting(&self) -> Cutting {
        Cutting::Nowhere
    }

    fn open(&self, source: &Source, options: &ReadOptions, watch: &Arc<Watch>) -> Result<Contents> {
        let text = as_lines(source.decompressed(watch)?, options.encoding);
        Ok(Contents::Converted { text: text.map_err(|cause| source.cannot_read(cause))?, schema: None })
    }
}

#[cfg(test)]
use crate::input;
#[cfg(test)]
mod twin;

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    const VALUE: &str = r#"("[a中 ]{0,20}"|"a\\[n"\\]b"|"\\u00e9"|-?(0|[1-9][0-9]{0,3})(\.[0-9]{1,2})?(e-?2)?|null|true|\[1, "\]"\]|\{"a":1\})"#;
    const KEY: &str = r#""(a|A|b|\\u0062|c|a rather long name)""#;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(300) })]

        /// The lines share their keys, so that later ones follow the first's pattern, but for one byte in some.
        #[test]
        fn the_scanner_agrees_with_serde_json(
            keys in prop::collection::vec(KEY, 0..4),
            lines in prop::collection::vec((prop::collection::vec(VALUE, 4), 0..120usize, r#"[0.e,:"\\{} \t-]?"#), 1..12),
            blank in " ?",
        ) {
            let mut text = String::new();
            for (values, at, damage) in lines {
                let members: Vec<_> = keys.iter().zip(values).map(|(key, value)| format!("{key}:{blank}{value}")).collect();
                let mut line = format!("{{{}}}{blank}", members.join(","));
                if line.get(at..=at).is_some() {
                    line.replace_range(at..=at, &damage);
                }
                text += &(line + "\n");
            }
            super::twin::compare(&text);
        }
    }
}
