//! The second stage of a shuffled join: puts the rows back in input order, each in one record with its matches.

use partwise_base::Result;
use partwise_engine::{Collector, Feed, Flow, Mapper, Merge, Pair, Parts, Plan, Reducer, RowWriter, Side, Stage};
use partwise_format::input::{Block, Reader};
use partwise_format::records;
use partwise_store::output::Part;

pub struct ByPosition {
    plan: Plan,
    /// The stage before it.
    by_key: usize,
}

/// A record's place: that of an input row, or after all of those, that of a table's row with no match.
pub enum Place {
    Input(u64),
    Table(u64),
}

const PLACE_BYTES: usize = 9;

/// Adds a record for this stage to read: the start of a joined record, or with `key`, that key's match.
pub fn put_piece(place: Place, key: Option<&[u8]>, out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let (is_table, position) = match place {
        Place::Input(position) => (0, position),
        Place::Table(position) => (1, position),
    };
    let key = key.unwrap_or_default();
    records::put(out, |out| {
        out.extend_from_slice(&((PLACE_BYTES + key.len()) as u32).to_le_bytes());
        out.push(is_table);
        out.extend_from_slice(&position.to_be_bytes());
        out.extend_from_slice(key);
        write(out);
    });
}

impl ByPosition {
    pub fn new(by_key: usize) -> Self {
        Self { plan: Plan { feeds: vec![Feed::Stage(by_key)], ..Plan::new(Parts::Ranges(64), Flow::Reduce) }, by_key }
    }
}

impl Stage for ByPosition {
    fn plan(&self) -> &Plan {
        &self.plan
    }

    fn is_needed(&self, side: &Side) -> Result<bool> {
        Ok(!side.was_passed_over(self.by_key))
    }

    fn mapper<'a>(&'a self, _: usize, _: &'a Reader) -> Box<dyn Mapper + 'a> {
        Box::new(RecordPieces)
    }

    fn reducer(&self) -> Box<dyn Reducer + '_> {
        Box::new(RecordPieces)
    }
}

struct RecordPieces;

impl Mapper for RecordPieces {
    fn map(&mut self, block: &mut Block, out: &mut Collector) -> Result {
        for &row in &block.rows {
            let (len, piece) = block.bytes[block.record(row)].split_first_chunk().expect("`put_piece` wrote it");
            let (key, value) = piece.split_at(u32::from_le_bytes(*len) as usize);
            out.push(Pair { key, group_len: PLACE_BYTES, value })?;
        }
        Ok(())
    }
}

impl Reducer for RecordPieces {
    fn reduce(&mut self, _: &Part, pairs: &mut Merge, out: &mut RowWriter) -> Result {
        let (mut place, mut pieces, mut record) = (Vec::new(), Vec::new(), Vec::new());
        while let Some(first) = pairs.peek() {
            // A row that turned out bad may have asked for keys, but was not sent on.
            let has_row = first.key.len() == PLACE_BYTES;
            first.group().clone_into(&mut place);
            pieces.clear();
            while let Some(pair) = pairs.peek().filter(|pair| pair.group() == place) {
                pieces.extend_from_slice(pair.value);
                pairs.advance()?;
            }
            if has_row {
                record.clear();
                records::put(&mut record, |out| out.extend_from_slice(&pieces));
                out.push(&record, 1)?;
            }
        }
        Ok(())
    }
}
