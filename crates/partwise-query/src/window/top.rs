//! `--top` within each value of `--per`, for rows that are already written.

use partwise_base::Result;
use partwise_engine::{Collector, Mapper, Merge, Pair, Reducer, Reorder, RowWriter};
use partwise_format::input::Block;
use partwise_store::output::Part;

/// Copies the first so many rows of each group.
pub struct TopRows(pub u64);

impl Reducer for TopRows {
    fn reduce(&mut self, _: &Part, pairs: &mut Merge, out: &mut RowWriter) -> Result {
        let (mut group, mut count) = (Vec::new(), 0);
        while let Some(pair) = pairs.peek() {
            if group != pair.group() {
                pair.group().clone_into(&mut group);
                count = 0;
            }
            if count < self.0 {
                out.push(pair.value, 1)?
            } else {
                out.check_interrupt()?
            }
            count += 1;
            pairs.advance()?;
        }
        Ok(())
    }
}

/// Appends a record for [`ValueMapper`]. The first `value_len` bytes of `key` are its part and its value of `--per`.
#[inline]
pub fn put_with_value(out: &mut Vec<u8>, key: &mut Vec<u8>, value_len: usize, row: &[u8]) {
    key.extend_from_slice(&(value_len as u32).to_le_bytes());
    Reorder::put(out, key, row);
}

/// As [`Reorder`]'s mapper, but each value of `--per` is a group.
pub struct ValueMapper;

impl Mapper for ValueMapper {
    fn map(&mut self, block: &mut Block, out: &mut Collector) -> Result {
        for &row in &block.rows {
            let (key, row) = Reorder::take(&block.bytes[block.record(row)])?;
            let (key, value_len) = key.split_last_chunk().unwrap_or((key, &[0; 4]));
            out.push(Pair { key, group_len: u32::from_le_bytes(*value_len) as usize, value: row })?;
        }
        Ok(())
    }
}
