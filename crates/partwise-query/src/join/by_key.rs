//! The first stage of a shuffled join: brings each key's rows of the table together with the input rows that ask for it.
//!
//! Only the keys of input rows meet the table; the rows themselves pass through beside them. Keys are grouped by their
//! loose form, so that a key with no match is next to any that it nearly matches.

use std::collections::HashSet;

use partwise_base::{Error, Result};
use partwise_engine::key::Keys;
use partwise_engine::{
    BATCH, Collector, Feed, Flow, Mapper, Merge, Pair, Parts, Plan, Reducer, RowWriter, Side, Stage, hash,
};
use partwise_format::input::{Block, Reader, Row, RowList};
use partwise_store::output::Part;

use super::by_position::{Place, put_piece};
use super::hot::HOT_BYTES;
use super::table::TableRows;
use super::{Joining, Reading};
use crate::index::Loose;
use crate::rows::level::{JoinKind, Level};
use crate::rows::record::{Found, Head, put_match};
use crate::rows::{Batch, Evaluator, RowSource, can_match, fields, make_keys};
use crate::value::{Cell, Heap, Kind, encode};

pub struct ByKey {
    plan: Plan,
    /// With the joins before this one.
    reading: Reading,
    join: Joining,
    is_full: bool,
}

/// As many reducers as a cluster can use for it.
const PARTS: Parts = Parts::Numbered(256);

/// What a pair stands for. It comes just before the position that ends its key, so a key's pairs come in this order.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Tag {
    /// The table has a key with this loose form, which is the value.
    Near,
    /// For a full join: some input row asks for this key.
    Asked,
    TableRow,
    Probe,
    InputRow,
}

/// What follows the loose form: nothing for [`Tag::Near`], a mark that the key is the same, or a mark and the key.
const ANY: u8 = 0;
const SAME: u8 = 1;
const OTHER: u8 = 2;

/// After the part: whether the pair has a key.
const KEYED: u8 = 0;
const KEYLESS: u8 = 1;

impl ByKey {
    pub fn new(reading: Reading, join: Joining) -> Self {
        let mut plan = reading.feed_into(Plan::new(PARTS, Flow::Reduce));
        plan.feeds.push(join.table.feed);
        plan.side_feeds.push(join.table.feed);
        let is_full = reading.rows.levels[join.level].join().is_some_and(|join| join.kind == JoinKind::Full);
        Self { plan, reading, join, is_full }
    }

    fn level(&self) -> &Level {
        &self.reading.rows.levels[self.join.level]
    }
}

impl Stage for ByKey {
    fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Only a shuffle shows which of the table's rows no task has matched, so a full join always has one.
    fn is_needed(&self, side: &Side) -> Result<bool> {
        Ok(self.is_full || !self.join.table.fits(side, self.reading.joins.len())?)
    }

    fn prepare(&self, side: &Side) -> Result {
        self.reading.prepare(side)
    }

    fn mapper<'a>(&'a self, feed: usize, reader: &'a Reader) -> Box<dyn Mapper + 'a> {
        let pairs = JoinPairs { texts: self.join.table.text_keys(), ..JoinPairs::default() };
        if feed > 0 {
            let evaluator = self.join.table.rows.evaluator(reader);
            return Box::new(TableMapper { stage: self, evaluator, rows: TableRows::default(), pairs });
        }
        let evaluator = self.reading.rows.evaluator_before(self.join.level, reader);
        Box::new(InputMapper { stage: self, reader, evaluator, keys: Keys::default(), pairs })
    }

    fn reducer(&self) -> Box<dyn Reducer + '_> {
        Box::new(KeyReducer(self))
    }

    fn explain(&self, input: usize, error: Error) -> Error {
        let table = &self.join.table;
        if table.feed == Feed::Input(input) { table.rows.explain(error) } else { self.reading.explain(input, error) }
    }
}

/// Makes pairs.
#[derive(Default)]
struct JoinPairs {
    texts: usize,
    loose: Loose,
    key: Vec<u8>,
}

impl JoinPairs {
    fn push(&mut self, key: &[u8], tag: Tag, position: u64, value: &[u8], out: &mut Collector) -> Result {
        let loose = self.loose.form(key, self.texts);
        self.key.clear();
        self.key.extend([hash::text(loose) as u8, KEYED]);
        self.key.extend_from_slice(loose);
        let group_len = self.key.len();
        if loose == key {
            self.key.push(SAME);
        } else {
            if tag == Tag::TableRow {
                self.key.extend([ANY, Tag::Near as u8]);
                self.key.extend_from_slice(&position.to_be_bytes());
                out.push(Pair { key: &self.key, group_len, value: key })?;
                self.key.truncate(group_len);
            }
            self.key.push(OTHER);
            self.key.extend_from_slice(key);
        }
        self.key.push(tag as u8);
        self.key.extend_from_slice(&position.to_be_bytes());
        out.push(Pair { key: &self.key, group_len, value })
    }

    /// Neighbours stay in one part, and so in order, which makes them quick to sort.
    fn push_keyless(&mut self, tag: Tag, position: u64, value: &[u8], out: &mut Collector) -> Result {
        self.key.clear();
        self.key.extend([hash::text(&(position >> 12).to_le_bytes()) as u8, KEYLESS, tag as u8]);
        self.key.extend_from_slice(&position.to_be_bytes());
        out.push(Pair { key: &self.key, group_len: self.key.len(), value })
    }
}

struct TableMapper<'a> {
    stage: &'a ByKey,
    evaluator: Evaluator<'a>,
    rows: TableRows,
    pairs: JoinPairs,
}

impl Mapper for TableMapper<'_> {
    fn map(&mut self, block: &mut Block, out: &mut Collector) -> Result {
        let Self { stage, evaluator, rows, pairs } = self;
        stage.join.table.read_block(evaluator, block, rows, |batch| {
            for ((key, row), &position) in batch.keys.iter().zip(batch.rows.iter()).zip(&batch.positions) {
                if !key.is_empty() {
                    pairs.push(key, Tag::TableRow, position, row, out)?;
                } else if stage.is_full {
                    pairs.push_keyless(Tag::TableRow, position, row, out)?;
                }
            }
            Ok(())
        })
    }
}

struct InputMapper<'a> {
    stage: &'a ByKey,
    reader: &'a Reader,
    evaluator: Evaluator<'a>,
    keys: Keys,
    pairs: JoinPairs,
}

impl Mapper for InputMapper<'_> {
    fn map(&mut self, block: &mut Block, out: &mut Collector) -> Result {
        let Self { stage, evaluator, keys, pairs, .. } = self;
        let kinds = &stage.level().takes;
        evaluator.each_batch(block, out, |Batch { rows, frame, heap, block }, out| {
            let columns: Vec<_> = (0..kinds.len()).map(|result| frame.result(result)).collect();
            make_keys(kinds, &columns, heap, keys);
            for (at, key) in keys.iter().enumerate().filter(|&(at, _)| can_match(kinds, &columns, at)) {
                let position = block.position(rows[at]);
                pairs.push(key, Tag::Probe, position, b"", out)?;
                if stage.is_full {
                    pairs.push(key, Tag::Asked, 0, b"", out)?;
                }
            }
            Ok(())
        })?;
        let bad: HashSet<_> = block.bad.iter().map(|bad| block.position(bad.row)).collect();
        let good: Vec<_> = block.rows.iter().copied().filter(|&row| !bad.contains(&block.position(row))).collect();
        for rows in good.chunks(BATCH) {
            self.pass_through(rows, block, out)?;
        }
        Ok(())
    }
}

impl InputMapper<'_> {
    /// Sends each row on as the start of a joined record.
    fn pass_through(&mut self, input: &[Row], block: &mut Block, out: &mut Collector) -> Result {
        let rows = &self.stage.reading.rows;
        let is_joined = rows.levels[..self.stage.join.level].iter().any(Level::is_shuffled);
        let is_file = !is_joined && matches!(rows.columns.source, RowSource::Files(_));
        let mut columns = vec![vec![Cell::NULL; input.len()]; if is_file { rows.kinds.len() } else { 0 }];
        for (index, column) in columns.iter_mut().enumerate() {
            fields::fill(index, RowList::in_order(input), block, &rows.nulls, column);
        }
        let (file, mut record) = (&self.reader.sources()[block.source].name, Vec::new());
        for (at, &row) in input.iter().enumerate() {
            record.clear();
            let head = Head { unmatched_at: None, file: "", line: block.line(row), text: b"" };
            if is_file {
                let text = block.text(row);
                let text = if rows.options.copied { &block.bytes[row.span()] } else { text };
                Head { file, text, ..head }.put(&mut record);
                for column in &columns {
                    encode::put_text(column[at], &block.bytes, &mut record);
                }
            } else {
                if !is_joined {
                    head.put(&mut record);
                }
                record.extend_from_slice(&block.bytes[block.record(row)]);
            }
            self.pairs.push_keyless(Tag::InputRow, block.position(row), &record, out)?;
        }
        Ok(())
    }
}

struct KeyReducer<'a>(&'a ByKey);

/// What the table has for the key that is passing.
#[derive(Default)]
struct Held {
    /// The pairs' common start: up to the loose form, and up to the key.
    group: Vec<u8>,
    start: Vec<u8>,
    /// A key of the table with this loose form.
    near: Vec<u8>,
    rows: Vec<u8>,
    is_hot: bool,
    is_asked: bool,
    /// Of the last probe, since a row with a list may ask for one key many times.
    position: Option<u64>,
}

impl Reducer for KeyReducer<'_> {
    fn reduce(&mut self, _: &Part, pairs: &mut Merge, out: &mut RowWriter) -> Result {
        let (stage, mut held, mut record) = (self.0, Held::default(), Vec::new());
        let level = stage.join.level;
        while let Some(pair) = pairs.peek() {
            let (rest, position) = pair.key.split_last_chunk().expect("every key ends with a position");
            let (position, tag, start) = (u64::from_be_bytes(*position), rest[rest.len() - 1], &rest[..rest.len() - 1]);
            if held.start != start {
                held.begin(start, pair.group());
            }
            record.clear();
            if tag == Tag::InputRow as u8 {
                put_piece(Place::Input(position), None, &mut record, |out| out.extend_from_slice(pair.value));
            } else if tag == Tag::Probe as u8 {
                if held.position.replace(position) != Some(position)
                    && let Some((found, bytes)) = held.found()
                {
                    let key = key_in(start, pair.group_len);
                    put_piece(Place::Input(position), Some(key), &mut record, |out| {
                        put_match(level, found, key, bytes, out)
                    });
                }
            } else if tag == Tag::Asked as u8 {
                held.is_asked = true;
            } else if tag == Tag::Near as u8 {
                pair.value.clone_into(&mut held.near);
            } else if stage.is_full && !held.is_asked {
                put_piece(Place::Table(position), None, &mut record, |out| stage.put_unmatched(pair.value, out));
            } else if held.rows.len() > HOT_BYTES {
                held.is_hot = true;
            } else {
                held.rows.extend_from_slice(pair.value);
            }
            if tag == Tag::TableRow as u8 && held.near.is_empty() && start[1] == KEYED {
                key_in(start, pair.group_len).clone_into(&mut held.near);
            }
            if record.is_empty() {
                out.check_interrupt()?
            } else {
                out.push(&record, 1)?
            }
            pairs.advance()?;
        }
        Ok(())
    }
}

/// The join's key, from the start of a keyed pair's.
fn key_in(start: &[u8], group_len: usize) -> &[u8] {
    if start[group_len] == SAME { &start[2..group_len] } else { &start[group_len + 1..] }
}

impl Held {
    fn begin(&mut self, start: &[u8], group: &[u8]) {
        if self.group != group {
            group.clone_into(&mut self.group);
            self.near.clear();
        }
        start.clone_into(&mut self.start);
        self.rows.clear();
        (self.is_hot, self.is_asked, self.position) = (false, false, None);
    }

    fn found(&self) -> Option<(Found, &[u8])> {
        if self.is_hot {
            Some((Found::Hot, b""))
        } else if !self.rows.is_empty() {
            Some((Found::Rows, &self.rows))
        } else {
            (!self.near.is_empty()).then_some((Found::Near, &self.near))
        }
    }
}

impl ByKey {
    /// A whole record for a row of the table that nothing matched: a row of nulls, with that row as its match.
    fn put_unmatched(&self, row: &[u8], out: &mut Vec<u8>) {
        Head { unmatched_at: Some(self.join.level), file: "", line: 0, text: b"" }.put(out);
        for _ in &self.reading.rows.kinds {
            encode::put(Kind::Text, Cell::NULL, &Heap::default(), out);
        }
        put_match(self.join.level, Found::Rows, b"", row, out);
    }
}
