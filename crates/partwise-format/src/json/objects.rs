//! JSON Lines: each line is an object, and the job's columns are its keys.

use std::ops::Range;

use jiter::{Jiter, JiterError, Peek};
use partwise_base::Error;
use partwise_store::encoding::BOM;

use crate::input::{Block, Column, same_name};

/// Gives each row, which is one whole line so far, a field for each of `columns`. A missing key is an empty field.
pub fn split_objects(block: &mut Block, columns: &[Column]) {
    let mut object = Object { columns, text: Vec::new(), values: Vec::new() };
    block.json_keys.resize(columns.len(), false);
    let mut rows = std::mem::take(&mut block.rows);
    rows.retain_mut(|row| {
        let line = block.text(*row);
        let line = line.strip_prefix(BOM).unwrap_or(line);
        if line.trim_ascii().is_empty() {
            block.skipped += 1;
            return false;
        }
        if let Err(Problem(reason)) = object.read(line) {
            block.reject(*row, Error::failed(reason));
            return false;
        }
        (row.first, row.width) = (block.starts.len() as u32, columns.len() as u32);
        for (column, value) in object.values.iter().enumerate() {
            block.json_keys[column] |= value.is_some();
            block.push_field(&object.text[value.clone().unwrap_or_default()]);
        }
        block.end_fields();
        true
    });
    block.rows = rows;
}

/// The keys of the first objects, for suggestions.
pub fn keys(head: &[u8]) -> Vec<String> {
    let objects = head.split(|&byte| byte == b'\n').take(10).filter_map(|line| serde_json::from_slice(line).ok());
    let mut keys: Vec<_> =
        objects.flat_map(|object: serde_json::Map<_, _>| object.into_iter().map(|(key, _)| key)).collect();
    keys.sort();
    keys.dedup();
    keys
}

struct Object<'a> {
    columns: &'a [Column],
    text: Vec<u8>,
    values: Vec<Option<Range<usize>>>,
}

struct Problem(String);

impl From<JiterError> for Problem {
    fn from(error: JiterError) -> Self {
        Self(format!("the line is not one JSON object: {error}"))
    }
}

impl Object<'_> {
    fn read(&mut self, line: &[u8]) -> Result<(), Problem> {
        self.text.clear();
        self.values.clear();
        self.values.resize(self.columns.len(), None);
        let columns = self.columns;
        let find =
            |key: &str| columns.iter().position(|column| matches!(column, Column::Named(name) if same_name(name, key)));
        let mut json = Jiter::new(line);
        let mut key = json.next_object()?.map(find);
        while let Some(column) = key {
            match column {
                Some(column) => self.read_value(&mut json, column)?,
                None => json.next_skip()?,
            }
            key = json.next_key()?.map(find);
        }
        Ok(json.finish()?)
    }

    /// Numbers keep their digits as written; arrays and objects are their JSON text.
    fn read_value(&mut self, json: &mut Jiter, column: usize) -> Result<(), Problem> {
        let (kind, start) = (json.peek()?, self.text.len());
        if kind == Peek::String {
            self.text.extend_from_slice(json.known_str()?.as_bytes());
        } else {
            let from = json.current_index();
            json.known_skip(kind)?;
            self.text.extend_from_slice(if kind == Peek::Null { b"" } else { json.slice_to_current(from) });
        }
        match (self.values[column].replace(start..self.text.len()), &self.columns[column]) {
            (Some(_), Column::Named(name)) => Err(Problem(format!("the key '{name}' appears twice"))),
            _ => Ok(()),
        }
    }
}
