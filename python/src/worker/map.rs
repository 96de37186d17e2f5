//! Calls the mapper and the partitioner on rows, and combines the pairs that can be combined at once.
//!
//! Every key that is sent ends in its row's position, so a group's values reach the reducer in input order. A total
//! has the position of its first value.

use partwise_engine::key::Keys;
use partwise_engine::{BATCH, Pair, Parts, Table, cache, hash};
use pyo3::prelude::*;
use pyo3::types::{PyInt, PyList, PyString, PyTuple};

use super::functions::{Functions, Object, Raised, items, merge, shown, utf8};
use super::value::Decoded;
use super::{Channel, key, text, value};
use crate::wire::{FRAME_BYTES, MessageKind, take_bytes, take_number, take_word};

pub struct WorkerMapping<'a, 'py> {
    functions: &'a Functions<'py>,
    channel: &'a Channel,
    /// Pairs that are ready for the engine.
    pairs: Vec<u8>,
    /// The pairs that wait to be combined. A key is being written at the end of `keys`, whichever way its pair goes.
    keys: Keys,
    values: Vec<(Object<'py>, RowInBatch)>,
    numbers: Vec<u32>,
    table: Table,
    /// By their keys' numbers, each with its position.
    totals: Vec<(Object<'py>, u64)>,
    /// The bytes that the totals may take. With none, nothing is combined here.
    room: usize,
    batches: u64,
    order: OrderCheck,
    key: Vec<u8>,
    value: Vec<u8>,
}

#[derive(Clone, Copy)]
struct RowInBatch {
    /// In the request.
    index: usize,
    position: u64,
}

/// Looks out for a combiner that minds the order of its arguments, such as one that keeps the last value.
#[derive(Default)]
struct OrderCheck {
    merges: u64,
    /// The position of the first row of the block being mapped.
    block_start: u64,
    /// Whether values of two blocks have been merged, between which another worker may have had some.
    has_merged_across_blocks: bool,
    is_order_needed: bool,
}

const ORDER_WARNING: &str = "the combiner's result depends on the order of its arguments, so the output may differ \
    from run to run; do that work in the reducer, which gets values in input order";

impl<'a, 'py> WorkerMapping<'a, 'py> {
    pub fn new(functions: &'a Functions<'py>, channel: &'a Channel) -> Self {
        let (pairs, keys, values, numbers, table, totals, order, key, value) = Default::default();
        Self { functions, channel, pairs, keys, values, numbers, table, totals, room: 0, batches: 0, order, key, value }
    }

    /// Returns how many rows gave no pair.
    pub fn map(&mut self, mut request: &[u8]) -> Result<u64, Raised> {
        let (host, rows) = (&self.functions.host, &mut request);
        self.room = take_number(rows) as usize;
        let (stops_at_bad_row, width) = (take_number(rows) == 1, take_number(rows) as usize);
        self.order.block_start = take_word(&mut { *rows });
        let (mut index, mut filtered, mut has_bad_row) = (0, 0, false);
        while !rows.is_empty() {
            let place = RowInBatch { index, position: take_word(rows) };
            let fields =
                (0..width).map(|_| Decoded(PyString::from_bytes(host.py(), take_bytes(rows)).map(Bound::into_any)));
            let fields = PyTuple::new(host.py(), fields)?;
            let before = (self.pairs.len(), self.values.len());
            match self.map_row(&fields, place) {
                Ok(()) => filtered += u64::from(before == (self.pairs.len(), self.values.len())),
                Err(fault) if fault.is_fatal(host.py()) => return Err(fault.at_row(index)),
                Err(fault) => {
                    self.pairs.truncate(before.0);
                    self.keys.truncate(before.1);
                    self.values.truncate(before.1);
                    self.channel.reject(host.py(), &fault.at_row(index).describe(host, !has_bad_row)?)?;
                    has_bad_row = true;
                    if stops_at_bad_row {
                        break;
                    }
                }
            }
            if self.values.len() >= BATCH {
                self.combine()?;
            }
            self.send_if_full()?;
            index += 1;
        }
        self.combine()?;
        self.channel.drain(host.py(), MessageKind::Pairs, &mut self.pairs)?;
        Ok(filtered)
    }

    /// Sends the totals.
    pub fn finish(&mut self) -> Result<(), Raised> {
        for (number, (total, position)) in std::mem::take(&mut self.totals).into_iter().enumerate() {
            self.table.key(number).clone_into(&mut self.key);
            self.push_pair(&total, position)?;
            self.send_if_full()?;
        }
        self.table = Table::default();
        Ok(self.channel.drain(self.functions.host.py(), MessageKind::Pairs, &mut self.pairs)?)
    }

    #[inline]
    fn send_if_full(&mut self) -> PyResult<()> {
        if self.pairs.len() >= FRAME_BYTES {
            self.channel.drain(self.functions.host.py(), MessageKind::Pairs, &mut self.pairs)?;
        }
        Ok(())
    }

    fn map_row(&mut self, fields: &Bound<'py, PyTuple>, place: RowInBatch) -> Result<(), Raised> {
        let Functions { mapper, takes_tuple, is_map_only, .. } = self.functions;
        let given = if *takes_tuple { mapper.call1((fields,)) } else { mapper.call1(fields) };
        let Some(items) = items(&given.map_err(Raised::in_call("the mapper"))?, "the mapper")? else { return Ok(()) };
        for item in items {
            let mut item = item.map_err(Raised::in_call("the mapper"))?;
            if !item.is_exact_instance_of::<PyTuple>()
                && let Ok(list) = item.cast::<PyList>()
            {
                item = list.to_tuple().into_any();
            }
            match item.cast::<PyTuple>() {
                Ok(pair) if pair.len() == 2 => {
                    self.add(&*pair.get_borrowed_item(0)?, &*pair.get_borrowed_item(1)?, &item, place)?;
                }
                _ if *is_map_only => self.add(&item, item.py().None().bind(item.py()), &item, place)?,
                _ => return Err(Raised::new(format!("the mapper gave {}, which is no (key, value)", shown(&item)))),
            }
        }
        Ok(())
    }

    /// `item` is what the mapper yielded.
    #[inline(always)]
    fn add(
        &mut self,
        key: &Object<'py>,
        value: &Object<'py>,
        item: &Object<'py>,
        place: RowInBatch,
    ) -> Result<(), Raised> {
        let start = self.keys.bytes.len();
        self.put_part(key, value)?;
        if !self.functions.is_map_only {
            key::put(key, &mut self.keys.bytes)?;
        }
        if self.room > 0 && !self.order.is_order_needed && value::is_exact(value, &self.functions.host) {
            self.keys.end();
            self.values.push((value.clone(), place));
            return Ok(());
        }
        self.keys.bytes[start..].clone_into(&mut self.key);
        self.keys.bytes.truncate(start);
        self.push_pair(if self.functions.is_map_only { item } else { value }, place.position)
    }

    /// Writes the prefix that says which part the pair goes to.
    #[inline(always)]
    fn put_part(&mut self, key: &Object<'py>, value: &Object<'py>) -> Result<(), Raised> {
        let (parts, out) = (self.functions.parts, &mut self.keys.bytes);
        let Some(partitioner) = &self.functions.partitioner else {
            if let Parts::Numbered(count @ 2..) = parts {
                self.key.clear();
                key::put(key, &mut self.key)?;
                parts.put_number(out, hash::part(key::hash(&self.key, &mut self.value), count));
            }
            return Ok(());
        };
        let part = partitioner.call1((key, value)).map_err(Raised::in_call("the partitioner"))?;
        match parts.count() {
            Some(count) => match part.extract::<u32>() {
                Ok(number) if number < count => parts.put_number(out, number),
                _ => return Err(wrong_part(&part, &format!("the job's parts are 0 to {}", count - 1))),
            },
            None if part.is_none() => Parts::put_name(out, &[], ""),
            None if part.is_instance_of::<PyInt>() => Parts::put_name(out, &[], utf8(&part.str()?)?),
            None => match part.cast::<PyString>() {
                Ok(name) => Parts::put_name(out, &[], utf8(name)?),
                Err(_) => return Err(wrong_part(&part, "a part's name is a str")),
            },
        }
        Ok(())
    }

    /// Adds a pair whose part and key are in `self.key`. In a map-only job, `value` is written as a line.
    fn push_pair(&mut self, value: &Object<'py>, position: u64) -> Result<(), Raised> {
        let (Functions { host, sort_values_by, is_map_only, .. }, group_len) = (self.functions, self.key.len());
        self.value.clear();
        if *is_map_only {
            text::put_line(value, &mut self.value)?;
        } else {
            value::put(value, host, &mut self.value)?;
        }
        if let Some(sort_values_by) = sort_values_by {
            let order = sort_values_by.call1((value,)).map_err(Raised::in_call("sort_values_by"))?;
            key::put_order(&order, host, &mut self.key, 0)?;
        }
        self.key.extend_from_slice(&position.to_be_bytes());
        if self.key.len() + self.value.len() > 1 << 30 {
            return Err(Raised::new("a pair is larger than 1 GiB".into()));
        }
        Pair { key: &self.key, group_len, value: &self.value }.write(&mut self.pairs);
        Ok(())
    }

    /// Adds the waiting values to their totals.
    fn combine(&mut self) -> Result<(), Raised> {
        let (Some(combiner), false) = (&self.functions.combiner, self.values.is_empty()) else { return Ok(()) };
        self.table.number_early(&self.keys, &mut self.numbers, |number| cache::prefetch(&self.totals, number));
        // Reading each total now lets the waits for memory overlap.
        for &number in &self.numbers {
            if let Some((total, _)) = self.totals.get(number as usize) {
                std::hint::black_box(total.is_exact_instance_of::<PyInt>());
            }
        }
        let mut values = std::mem::take(&mut self.values);
        for (index, (value, place)) in values.drain(..).enumerate() {
            if !self.order.is_order_needed {
                let Some((total, position)) = self.totals.get_mut(self.numbers[index] as usize) else {
                    self.totals.push((value, place.position));
                    continue;
                };
                let merged = self.order.merge(combiner, total, &value, &self.functions.host);
                if let Some(merged) = merged.map_err(|fault| fault.at_row(place.index))? {
                    self.order.has_merged_across_blocks |= *position < self.order.block_start;
                    *total = merged;
                    continue;
                }
                if self.order.has_merged_across_blocks {
                    self.channel.send(value.py(), MessageKind::Warning, ORDER_WARNING.as_bytes())?;
                }
            }
            self.keys.get(index).clone_into(&mut self.key);
            self.push_pair(&value, place.position).map_err(|fault| fault.at_row(place.index))?;
        }
        self.values = values;
        self.keys.clear();
        self.batches += 1;
        if self.batches.is_multiple_of(8) && self.weigh()? > self.room {
            self.finish()?;
        }
        Ok(())
    }

    /// About how much memory the totals take, going by a few of them.
    fn weigh(&mut self) -> Result<usize, Raised> {
        // An integer takes 32 bytes as an object and three or so encoded, and a tuple is alike.
        const OBJECT_BYTES_FOR_A_BYTE: usize = 12;
        let (step, mut count) = (self.totals.len() / 16 + 1, 0);
        self.value.clear();
        for (total, _) in self.totals.iter().step_by(step) {
            value::put(total, &self.functions.host, &mut self.value)?;
            count += 1;
        }
        let each = OBJECT_BYTES_FOR_A_BYTE * self.value.len() / count.max(1);
        Ok(self.table.memory() + size_of_val(&self.totals[..]) + each * self.totals.len())
    }
}

impl OrderCheck {
    /// Now and then this merges both ways round. If the results differ it gives `None`, and no more may be merged.
    #[inline(always)]
    fn merge<'py>(
        &mut self,
        combiner: &Object<'py>,
        total: &Object<'py>,
        value: &Object<'py>,
        host: &Object<'py>,
    ) -> Result<Option<Object<'py>>, Raised> {
        self.merges += 1;
        let is_checked = (self.merges < 1024 || self.merges.is_multiple_of(1024)) && value::is_exact(total, host);
        let merged = merge(combiner, total, value)?;
        if is_checked && !combiner.call1((value, total)).and_then(|other| other.eq(&merged)).unwrap_or(false) {
            self.is_order_needed = true;
            return Ok(None);
        }
        Ok(Some(merged))
    }
}

#[cold]
fn wrong_part(part: &Object, rule: &str) -> Raised {
    Raised::new(format!("the partitioner gave {}, but {rule}", shown(part)))
}
