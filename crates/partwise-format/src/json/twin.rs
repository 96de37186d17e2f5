//! Compares the reader of JSON Lines with serde_json. The property test and the fuzz target both include this file.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::input::{Block, Column, Origin, Pace, ReadOptions, Reader, Source, TypedColumn, same_name};

const KEYS: [&str; 2] = ["a", "b"];

/// Panics where the two differ about a line of `text`.
pub fn compare(text: &str) {
    let columns = KEYS.map(|key| Column::Named(key.into())).into();
    let options = ReadOptions { columns, takes_columns: true, ..ReadOptions::default() };
    let source = Source::new("in.jsonl", Origin::Memory(text.as_bytes().into()));
    // The start of a file may look like that of a binary one.
    let Ok(reader) = Reader::new(vec![source], options, Pace::in_order(1 << 30), Arc::default()) else { return };
    let mut block = Block::default();
    while reader.next(&mut block) {
        assert!(block.fault.is_none());
        for &row in &block.rows {
            let object = match parse(block.text(row)) {
                Err(error) if is_beyond_serde(&error) => continue,
                object => object.unwrap(),
            };
            for (key, column) in KEYS.iter().zip(&block.columns) {
                let found = &block.bytes[TypedColumn::text_range(column.words[row.index()])];
                let alike = object.iter().find(|(other, _)| same_name(key, other)).map(|(_, value)| value);
                match object.get(*key).or(alike).unwrap_or(&Value::Null) {
                    Value::Null => assert_eq!(found, b""),
                    Value::String(text) => assert_eq!(found, text.as_bytes()),
                    value => assert_eq!(serde_json::from_slice::<Value>(found).unwrap(), *value),
                }
            }
        }
        // A map does not show that a key was there twice, which is the one error that names a column.
        for bad in block.bad.iter().filter(|bad| bad.error.column.is_none()) {
            assert!(parse(block.text(bad.row)).is_err(), "{}", bad.error);
        }
    }
}

fn parse(line: &[u8]) -> serde_json::Result<Map<String, Value>> {
    serde_json::from_slice(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line))
}

/// Sound JSON that serde_json cannot hold.
fn is_beyond_serde(error: &serde_json::Error) -> bool {
    let message = error.to_string();
    ["out of range", "recursion limit", "surrogate", "hex escape"].iter().any(|words| message.contains(words))
}
