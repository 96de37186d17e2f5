//! A ready stage that puts an earlier stage's finished rows in a new order.

use partwise_base::{Error, Result};
use partwise_format::input::{Block, Reader};
use partwise_format::records;
use partwise_store::output::Part;

use crate::{Collector, CopyRows, Feed, Flow, Mapper, Parts, Plan, Reducer, Stage};

pub struct Reorder {
    plan: Plan,
}

impl Reorder {
    /// `feed` has the records that [`Self::put`] makes.
    pub fn new(feed: Feed, parts: Parts, top: Option<u64>, expected: Vec<Part>) -> Self {
        Self { plan: Plan { feeds: vec![feed], top, expected, ..Plan::new(parts, Flow::Reduce) } }
    }

    /// Appends one record. `key` starts with its part's prefix, and no two keys may be equal. `row` is written as it
    /// is: a row with its line end, or a whole record for a further stage.
    #[inline]
    pub fn put(out: &mut Vec<u8>, key: &[u8], row: &[u8]) {
        records::put(out, |out| {
            out.extend_from_slice(&(key.len() as u32).to_le_bytes());
            out.extend_from_slice(key);
            out.extend_from_slice(row);
        });
    }

    /// The key and the row of a record that [`Self::put`] made.
    #[inline]
    pub fn take(record: &[u8]) -> Result<(&[u8], &[u8])> {
        let split =
            record.split_first_chunk().and_then(|(len, rest)| rest.split_at_checked(u32::from_le_bytes(*len) as usize));
        split.ok_or_else(|| Error::failed("a record between two stages is damaged"))
    }
}

impl Stage for Reorder {
    fn plan(&self) -> &Plan {
        &self.plan
    }

    fn mapper<'a>(&'a self, _: usize, _: &'a Reader) -> Box<dyn Mapper + 'a> {
        Box::new(ReorderMapper)
    }

    fn reducer(&self) -> Box<dyn Reducer + '_> {
        Box::new(CopyRows { top: self.plan.top })
    }
}

struct ReorderMapper;

impl Mapper for ReorderMapper {
    fn map(&mut self, block: &mut Block, out: &mut Collector) -> Result {
        for &row in &block.rows {
            let (key, row) = Reorder::take(&block.bytes[block.record(row)])?;
            out.push_row(key, row)?;
        }
        Ok(())
    }
}
