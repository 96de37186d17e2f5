//! Lookup tables: files of keys and values, which are read whole while the job is being built.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use partwise_base::counters::Matching;
use partwise_base::{Error, Remedy, Result, lock, quoted};
use partwise_engine::Settings;
use partwise_engine::key::{Keys, put_text};
use partwise_format::input::{self, Block, Column, Delimiter, ReadOptions};
use partwise_store::encoding::Encoding;

use crate::index::{Index, IndexBuilder, Loose, describe_texts};
use crate::program::{Frame, Program};
use crate::value::{Cell, Heap};

/// A call of `lookup`, whose misses the job counts.
#[derive(Clone)]
pub struct Lookup {
    /// What the summary calls it.
    pub label: String,
    pub table: Arc<LookupTable>,
    pub by_prefix: bool,
    /// The steps of its key and its result.
    pub steps: [usize; 2],
}

/// Each row of its index is a byte, so that none is empty, and then the value.
pub struct LookupTable {
    pub index: Index,
    /// The lengths of its keys, the longest first.
    pub lengths: Vec<usize>,
}

impl LookupTable {
    /// Reads the file, unless the job already holds it. `encoding` is that of the job's input.
    pub fn load(path: &Path, encoding: Option<&'static Encoding>) -> Result<Arc<Self>> {
        type Identity = (PathBuf, Option<&'static str>);
        static HELD: Mutex<BTreeMap<Identity, Weak<LookupTable>>> = Mutex::new(BTreeMap::new());
        let (mut held, identity) = (lock(&HELD), (path.to_owned(), encoding.map(Encoding::name)));
        if let Some(table) = held.get(&identity).and_then(Weak::upgrade) {
            return Ok(table);
        }
        // A table was often made elsewhere than the input, and text in another encoding is rarely valid UTF-8.
        let table = match read(path, None) {
            Err(_) if encoding.is_some() => read(path, encoding),
            table => table,
        };
        let table = Arc::new(table.map_err(explain)?);
        held.insert(identity, Arc::downgrade(&table));
        Ok(table)
    }

    /// The value for `text`, or for the longest key that starts it. `key` is any buffer.
    pub fn find(&self, text: &[u8], by_prefix: bool, key: &mut Vec<u8>) -> Option<&[u8]> {
        let whole = [text.len()];
        let lengths = if by_prefix { &self.lengths[..] } else { &whole };
        lengths.iter().find_map(|&len| {
            key.clear();
            put_text(key, text.get(..len)?);
            self.index.rows_of(key).get(1..)
        })
    }
}

impl Lookup {
    pub fn is_in(&self, program: &Program) -> bool {
        program.has_step(self.steps[1])
    }

    /// Counts the misses in a frame that has just run. `position` gives that of a row.
    pub fn count(&self, frame: &Frame, heap: &Heap, position: impl Fn(usize) -> u64, matching: &mut Matching) {
        let [texts, results] = self.steps.map(|step| frame.step(step));
        let (mut key, mut loose) = (Vec::new(), Loose::default());
        for at in (0..results.len()).filter(|&at| results[at] == Cell::NULL) {
            let text = heap.text(texts[at]);
            // A key that is listed with an empty value gives null too.
            if self.table.find(text, self.by_prefix, &mut key).is_none() {
                let is_wanted = !self.by_prefix && matching.near_miss.is_none();
                let near = if is_wanted { self.table.index.near(&key, &mut loose) } else { None };
                matching.miss(
                    position(at),
                    || String::from_utf8_lossy(text).into(),
                    near.map(|key| describe_texts(key, 1)),
                );
            }
        }
    }
}

fn read(path: &Path, encoding: Option<&'static Encoding>) -> Result<LookupTable> {
    let options = ReadOptions { columns: vec![Column::At(0), Column::At(1)], encoding, ..ReadOptions::default() };
    let sources = input::list(&[partwise_launch::side_file(path)])?;
    let reader = Settings::new(1, 1 << 30).reader(sources, &options, true)?;
    let (mut index, mut lengths, mut block) = (IndexBuilder::default(), BTreeSet::new(), Block::default());
    let (mut keys, mut values) = (Keys::default(), Keys::default());
    while reader.next(&mut block) {
        let refuse = |row, problem: String| {
            Error::failed(problem).at_line(&reader.sources()[block.source].name, block.line(row))
        };
        if let Some(bad) = block.bad.first() {
            let mut problem = String::from("every row needs a key, a value, and as many fields as the first");
            if let Delimiter::Byte(delimiter) = block.layout.delimiter() {
                problem += &format!(", which is split at {}", quoted(&[delimiter]));
            }
            return Err(refuse(bad.row, problem).showing_row(block.text(bad.row)));
        }
        let field = |row, slot| &block.bytes[block.field(row, slot).unwrap_or_default()];
        keys.clear();
        values.clear();
        for &row in &block.rows {
            lengths.insert(field(row, 0).len());
            put_text(&mut keys.bytes, field(row, 0));
            keys.end();
            values.bytes.push(0);
            values.bytes.extend_from_slice(field(row, 1));
            values.end();
        }
        if let Some((at, earlier)) = index.add_unique(&keys, &values)? {
            let row = block.rows[at];
            let (key, earlier, value) = (quoted(field(row, 0)), quoted(&earlier[1..]), quoted(field(row, 1)));
            return Err(refuse(row, format!("the key {key} is listed twice, with {earlier} and with {value}")));
        }
        if let Some(fault) = block.fault.take() {
            return Err(fault);
        }
    }
    if lengths.is_empty() {
        return Err(Error::failed(format_args!("the lookup table {} has no rows", path.display())));
    }
    Ok(LookupTable { index: index.finish(1), lengths: lengths.into_iter().rev().collect() })
}

/// The input options do not reach a lookup table, so advice to pass one would mislead.
fn explain(mut error: Error) -> Error {
    let is_about_delimiter = |remedy: &Remedy| remedy.option_name() == Some("delimiter");
    if error.remedies.iter().any(is_about_delimiter) {
        error.remedies = vec![Remedy::other("save it with tabs, or join it with --left-join")];
    }
    error.role = Some("the lookup table".into());
    error
}
