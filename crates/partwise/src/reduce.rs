//! Drives a reducer over merged pairs, a group at a time, and ties each failure to its key.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::sync::Arc;

use partwise_base::{Error, ErrorKind, quoted};
use partwise_engine::{Merge, Parts, RowWriter};

use crate::combine::Fold;
use crate::error::{at, guard};
use crate::{Key, Output, Part, Result, Value, key, value};

/// Turns each group into lines, as Hadoop's `Reducer` does.
///
/// Each part gets a fresh clone, which sees all the part's groups in key order. An error from any method fails the job.
#[diagnostic::on_unimplemented(note = "for a closure, call `reduce` or `finish` rather than `reducer`")]
pub trait Reducer<K: Key, V>: Send + Sync + 'static {
    /// Called before the part's first group, even if it has none. An update passes over a part that has none.
    fn setup(&mut self, _part: &Part, _out: &mut Output) -> Result {
        Ok(())
    }

    /// Called once for each group. It need not read all the values.
    fn reduce(&mut self, key: K::Ref<'_>, values: Values<V>, out: &mut Output) -> Result;

    /// Called after the part's last group.
    fn cleanup(&mut self, _out: &mut Output) -> Result {
        Ok(())
    }
}

/// The values of one group, of which there is at least one. They are read as they are asked for, so a group may be
/// larger than memory.
///
/// They come in input order, or as [`sort_values_by`](crate::builder::Pairs::sort_values_by) says.
pub struct Values<'a, V>(pub(crate) &'a mut dyn Iterator<Item = V>);

impl<V> Iterator for Values<'_, V> {
    type Item = V;

    #[inline]
    fn next(&mut self) -> Option<V> {
        self.0.next()
    }
}

/// A reducer behind a combiner. It gets one total, however many runs the group was in.
pub(crate) struct Combined<V, R> {
    pub combiner: Arc<dyn Fold<V>>,
    pub reducer: R,
}

impl<K: Key, V: 'static, R: Reducer<K, V>> Reducer<K, V> for Combined<V, R> {
    fn setup(&mut self, part: &Part, out: &mut Output) -> Result {
        self.reducer.setup(part, out)
    }

    #[inline]
    fn reduce(&mut self, key: K::Ref<'_>, mut values: Values<V>, out: &mut Output) -> Result {
        let Some(mut total) = values.next() else { return Ok(()) };
        values.try_for_each(|value| self.combiner.combine(&mut total, value))?;
        self.reducer.reduce(key, Values(&mut std::iter::once(total)), out)
    }

    fn cleanup(&mut self, out: &mut Output) -> Result {
        self.reducer.cleanup(out)
    }
}

impl<V, R: Clone> Clone for Combined<V, R> {
    fn clone(&self) -> Self {
        Self { combiner: self.combiner.clone(), reducer: self.reducer.clone() }
    }
}

/// A job's side of the reduce. Every thread borrows it.
pub(crate) struct Reducing<K, V, R> {
    pub reducer: R,
    pub parts: Parts,
    pub types: PhantomData<fn(K, V)>,
}

/// The same, without its types.
pub(crate) trait ReduceSide: Send + Sync {
    fn task(&self) -> Box<dyn partwise_engine::Reducer + '_>;
}

impl<K: Key, V: Value, R: Reducer<K, V> + Clone> ReduceSide for Reducing<K, V, R> {
    fn task(&self) -> Box<dyn partwise_engine::Reducer + '_> {
        Box::new(self)
    }
}

impl<K: Key, V: Value, R: Reducer<K, V> + Clone> partwise_engine::Reducer for &Reducing<K, V, R> {
    fn reduce(
        &mut self,
        part: &partwise_store::output::Part,
        pairs: &mut Merge,
        rows: &mut RowWriter,
    ) -> partwise_base::Result {
        let (part, rows) = (Part::new(part), RefCell::new(rows));
        let drain = |text: &str| {
            rows.borrow_mut().push(text.as_bytes(), memchr::memchr_iter(b'\n', text.as_bytes()).count() as u64)
        };
        let mut out = Output::new(Some(&drain));
        let mut group =
            Group { pairs, rows: &rows, key: Vec::new(), has_next: false, read: 0, failure: None, values: PhantomData };
        let name = |step: &str, error: Error| match error.kind() {
            ErrorKind::Failed => at(format_args!("part {}, {step}", quoted_if_named(&part)), &error),
            _ => error,
        };

        let set_up = guard(|| {
            let mut reducer = self.reducer.clone();
            reducer.setup(&part, &mut out)?;
            out.end_call()?;
            Ok(reducer)
        });
        let mut reducer = set_up.map_err(|error| name("in the reducer's setup", error))?;
        guard(|| self.reduce_groups(&mut reducer, &mut group, &mut out)).map_err(|error| {
            // If the values were cut short, that is the cause of whatever the reducer made of it.
            let key = key::describe::<K>(&group.key[self.parts.prefix(&group.key).len()..]);
            name(&format!("key {}", quoted(key.as_bytes())), group.failure.take().unwrap_or(error))
        })?;
        guard(|| reducer.cleanup(&mut out)).map_err(|error| name("in the reducer's cleanup", error))?;
        out.end_call()?;
        out.drain_to(out.text.len())?;
        rows.borrow_mut().counters.add(&out.counters);
        Ok(())
    }
}

impl<K: Key, V: Value, R: Reducer<K, V>> Reducing<K, V, R> {
    fn reduce_groups(&self, reducer: &mut R, group: &mut Group<V>, out: &mut Output) -> Result {
        let mut key = K::default();
        while let Some(pair) = group.pairs.peek() {
            pair.group().clone_into(&mut group.key);
            group.has_next = true;
            let prefix_len = self.parts.prefix(&group.key).len();
            key.take(&mut group.key[prefix_len..]);
            reducer.reduce(key.lend(), Values(group), out)?;
            group.skip_rest()?;
            out.end_call()?;
        }
        Ok(())
    }
}

fn quoted_if_named(part: &Part) -> String {
    match part {
        Part::Number(number) => number.to_string(),
        Part::Name(name) => quoted(name.as_bytes()),
    }
}

/// The pairs that have one part and key.
struct Group<'a, 'm, 'w, V> {
    pairs: &'a mut Merge<'m>,
    rows: &'a RefCell<&'a mut RowWriter<'w>>,
    key: Vec<u8>,
    /// Whether the merge's next pair is of this group.
    has_next: bool,
    read: u32,
    /// What ended the values early. It fails the job as soon as the reducer returns.
    failure: Option<Error>,
    values: PhantomData<V>,
}

impl<V: Value> Group<'_, '_, '_, V> {
    /// A reducer may read for long and write nothing, so this is where it learns of an interrupt.
    #[inline(always)]
    fn advance(&mut self) -> partwise_base::Result {
        self.read = self.read.wrapping_add(1);
        if self.read.is_multiple_of(4096) {
            self.rows.borrow().check_interrupt()?;
        }
        self.pairs.advance()?;
        self.has_next = self.pairs.peek().is_some_and(|pair| pair.group() == self.key);
        Ok(())
    }

    #[inline]
    fn skip_rest(&mut self) -> partwise_base::Result {
        self.failure.clone().map_or(Ok(()), Err)?;
        while self.has_next {
            self.advance()?;
        }
        Ok(())
    }
}

impl<V: Value> Iterator for Group<'_, '_, '_, V> {
    type Item = V;

    #[inline]
    fn next(&mut self) -> Option<V> {
        if !self.has_next || self.failure.is_some() {
            return None;
        }
        let value = value::decode(self.pairs.peek()?.value);
        value.and_then(|value| self.advance().map(|()| value)).map_err(|error| self.failure = Some(error)).ok()
    }
}
