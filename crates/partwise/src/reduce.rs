//! Drives a reducer over merged pairs, a group at a time, and ties each failure to its key.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::sync::Arc;

use partwise_base::{Error, ErrorKind, quoted};
use partwise_engine::{Merge, Pair, Parts, RowWriter};

use crate::combine::Fold;
use crate::error::guard;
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

impl<V: 'static> Values<'_, V> {
    #[inline]
    pub(crate) fn total(mut self, combiner: &dyn Fold<V>) -> Result<Option<V>> {
        let Some(mut total) = self.next() else { return Ok(None) };
        for value in self {
            combiner.combine(&mut total, value)?;
        }
        Ok(Some(total))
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
    fn reduce(&mut self, key: K::Ref<'_>, values: Values<V>, out: &mut Output) -> Result {
        let Some(total) = values.total(&*self.combiner)? else { return Ok(()) };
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

/// How a stored pair becomes one of a group's values.
pub(crate) trait Unpack: Default + 'static {
    type Value;
    fn unpack(&mut self, pair: Pair) -> partwise_base::Result<Self::Value>;
}

/// The value as it was emitted.
pub(crate) struct ValueOnly<V>(PhantomData<V>);

/// The part of the key that its group does not share, and then the value.
pub(crate) struct WithRestOfKey<S, V>(Vec<u8>, PhantomData<(S, V)>);

impl<V> Default for ValueOnly<V> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<S, V> Default for WithRestOfKey<S, V> {
    fn default() -> Self {
        Self(Vec::new(), PhantomData)
    }
}

impl<V: Value> Unpack for ValueOnly<V> {
    type Value = V;

    #[inline(always)]
    fn unpack(&mut self, pair: Pair) -> partwise_base::Result<V> {
        value::decode(pair.value)
    }
}

impl<S: Key, V: Value> Unpack for WithRestOfKey<S, V> {
    type Value = (S, V);

    #[inline]
    fn unpack(&mut self, pair: Pair) -> partwise_base::Result<(S, V)> {
        let mut rest = S::default();
        pair.key[pair.group_len..].clone_into(&mut self.0);
        rest.take(&mut self.0);
        Ok((rest, value::decode(pair.value)?))
    }
}

/// A job's side of the reduce. Every thread borrows it.
pub(crate) struct Reducing<K, U, R> {
    pub reducer: R,
    pub parts: Parts,
    pub types: PhantomData<fn(K, U)>,
}

/// The same, without its types.
pub(crate) trait ReduceSide: Send + Sync {
    fn task(&self) -> Box<dyn partwise_engine::Reducer + '_>;
}

/// A group's values and the job's code both use the writer, in turn.
pub(crate) type SharedRows<'a, 'w> = RefCell<&'a mut RowWriter<'w>>;

impl<K: Key, U: Unpack, R: Reducer<K, U::Value> + Clone> ReduceSide for Reducing<K, U, R> {
    fn task(&self) -> Box<dyn partwise_engine::Reducer + '_> {
        Box::new(self)
    }
}

impl<K: Key, U: Unpack, R: Reducer<K, U::Value> + Clone> partwise_engine::Reducer for &Reducing<K, U, R> {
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
        let set_up = guard(|| {
            let mut reducer = self.reducer.clone();
            reducer.setup(&part, &mut out)?;
            out.end_call()?;
            Ok(reducer)
        });
        let mut reducer = set_up.map_err(|error| in_part(&part, "in the reducer's setup", error))?;
        each_group::<K, U>(&part, self.parts, pairs, &rows, |key, values| {
            reducer.reduce(key, values, &mut out)?;
            Ok(out.end_call()?)
        })?;
        guard(|| reducer.cleanup(&mut out)).map_err(|error| in_part(&part, "in the reducer's cleanup", error))?;
        out.end_call()?;
        out.drain_to(out.text.len())?;
        rows.borrow_mut().counters.add(&out.counters);
        Ok(())
    }
}

/// Calls `reduce` for each group of a part, and names the part and the key if that fails.
#[inline]
pub(crate) fn each_group<K: Key, U: Unpack>(
    part: &Part,
    parts: Parts,
    pairs: &mut Merge,
    rows: &SharedRows,
    mut reduce: impl FnMut(K::Ref<'_>, Values<U::Value>) -> Result,
) -> partwise_base::Result {
    let mut group =
        GroupValues { pairs, rows, key: Vec::new(), has_next: false, read: 0, failure: None, unpack: U::default() };
    let reduced = guard(|| {
        let mut key = K::default();
        while let Some(pair) = group.pairs.peek() {
            pair.group().clone_into(&mut group.key);
            group.has_next = true;
            let prefix_len = parts.prefix(&group.key).len();
            key.take(&mut group.key[prefix_len..]);
            reduce(key.lend(), Values(&mut group))?;
            group.skip_rest()?;
        }
        Ok(())
    });
    reduced.map_err(|error| {
        let key = key::describe::<K>(&group.key[parts.prefix(&group.key).len()..]);
        // If the values were cut short, that is the cause of whatever the reducer made of it.
        in_part(part, &format!("key {}", quoted(key.as_bytes())), group.failure.take().unwrap_or(error))
    })
}

fn in_part(part: &Part, step: &str, error: Error) -> Error {
    match error.kind() {
        ErrorKind::Failed => error.within(format_args!("part {}, {step}", quoted_if_named(part))),
        _ => error,
    }
}

fn quoted_if_named(part: &Part) -> String {
    match part {
        Part::Number(number) => number.to_string(),
        Part::Name(name) => quoted(name.as_bytes()),
    }
}

/// The pairs that have one part and key.
struct GroupValues<'a, 'm, 'r, 'w, U> {
    pairs: &'a mut Merge<'m>,
    rows: &'a SharedRows<'r, 'w>,
    key: Vec<u8>,
    /// Whether the merge's next pair is of this group.
    has_next: bool,
    read: u32,
    /// What ended the values early. It fails the job as soon as the reducer returns.
    failure: Option<Error>,
    unpack: U,
}

impl<U> GroupValues<'_, '_, '_, '_, U> {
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
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        while self.has_next {
            self.advance()?;
        }
        Ok(())
    }
}

impl<U: Unpack> Iterator for GroupValues<'_, '_, '_, '_, U> {
    type Item = U::Value;

    #[inline]
    fn next(&mut self) -> Option<U::Value> {
        if !self.has_next || self.failure.is_some() {
            return None;
        }
        let value = self.unpack.unpack(self.pairs.peek()?);
        value.and_then(|value| self.advance().map(|()| value)).map_err(|error| self.failure = Some(error)).ok()
    }
}
