//! Calls the combiner and the reducer on groups. A group may be larger than memory, and then spans many requests.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use pyo3::prelude::*;
use pyo3::types::{PyCFunction, PyList, PyTuple};

use super::functions::{Functions, Object, Raised, items, merge};
use super::{Channel, key, text, value};
use crate::wire::{FRAME_BYTES, MessageKind, take_bytes, take_number};

pub fn reduce(functions: &Functions, channel: &Bound<Channel>, mut request: &[u8]) -> Result<(), Raised> {
    let (py, pairs) = (channel.py(), &mut request);
    let goes_on = take_number(pairs) == 1;
    let mut reduction = WorkerReduction { functions, channel, lines: Vec::new(), scratch: Vec::new() };
    while !pairs.is_empty() {
        let key = take_bytes(pairs);
        reduction.reduce_group(key, pairs, goes_on).map_err(|fault| fault.for_key(key))?;
    }
    Ok(channel.get().drain(py, MessageKind::Lines, &mut reduction.lines)?)
}

struct WorkerReduction<'a, 'py> {
    functions: &'a Functions<'py>,
    channel: &'a Bound<'py, Channel>,
    lines: Vec<u8>,
    scratch: Vec<u8>,
}

/// The values of a group from here to its end or to the request's, just after the first one's key.
fn take_values<'a, 'py>(pairs: &'a mut &[u8], host: &'a Object<'py>) -> impl Iterator<Item = PyResult<Object<'py>>> {
    let mut is_first = true;
    std::iter::from_fn(move || {
        if !std::mem::take(&mut is_first) {
            *pairs = pairs.strip_prefix(&[0])?;
        }
        Some(value::take_object(&mut take_bytes(pairs), host))
    })
}

fn list_of<'py>(py: Python<'py>, values: impl Iterator<Item = PyResult<Object<'py>>>) -> PyResult<Object<'py>> {
    let list = PyList::empty(py);
    for value in values {
        list.append(value?)?;
    }
    Ok(list.into_any())
}

impl<'py> WorkerReduction<'_, 'py> {
    fn reduce_group(&mut self, mut key: &[u8], pairs: &mut &[u8], goes_on: bool) -> Result<(), Raised> {
        let (py, Functions { host, combiner, .. }) = (self.channel.py(), self.functions);
        let key = key::take_object(py, &mut key, &mut self.scratch)?.expect("a key does not start with a tuple's end");
        let rest_after = |pairs: &[u8]| (goes_on && pairs.is_empty()).then(|| RestOfGroup::new(self.channel, host));
        if let Some(combiner) = combiner {
            let mut total = None;
            fold(combiner, &mut total, take_values(pairs, host))?;
            if let Some(rest) = rest_after(pairs) {
                while let Some(more) = rest.next_values(py)? {
                    fold(combiner, &mut total, more.try_iter()?)?;
                }
            }
            return self.write_group(&key, PyTuple::new(py, total)?.as_any());
        }
        let values = list_of(py, take_values(pairs, host))?;
        let Some(rest) = rest_after(pairs).map(Arc::new) else { return self.write_group(&key, &values) };
        let shared = rest.clone();
        let next_values = PyCFunction::new_closure(py, None, None, move |arguments, _| {
            shared.next_values(arguments.py()).map(|values| values.map(Bound::unbind))
        })?;
        self.write_group(&key, &host.call_method1("chain", (values, next_values))?)?;
        // The reducer need not read all its values.
        while rest.next_request(py)?.is_some() {}
        Ok(())
    }

    /// The reducer gets an iterator however small the group, so that it behaves the same on a large one.
    fn write_group(&mut self, key: &Object<'py>, values: &Object<'py>) -> Result<(), Raised> {
        let values = values.try_iter()?;
        let Some(reducer) = &self.functions.reducer else {
            for value in values {
                text::put_pair(key, &value?, &mut self.lines)?;
                self.send_if_full()?;
            }
            return Ok(());
        };
        let given = reducer.call1((key, values)).map_err(Raised::in_call("the reducer"))?;
        for item in items(&given, "the reducer")?.into_iter().flatten() {
            text::put_line(&item.map_err(Raised::in_call("the reducer"))?, &mut self.lines)?;
            self.send_if_full()?;
        }
        Ok(())
    }

    fn send_if_full(&mut self) -> Result<(), Raised> {
        if self.lines.len() >= FRAME_BYTES {
            self.channel.get().drain(self.channel.py(), MessageKind::Lines, &mut self.lines)?;
        }
        Ok(())
    }
}

fn fold<'py>(
    combiner: &Object<'py>,
    total: &mut Option<Object<'py>>,
    values: impl Iterator<Item = PyResult<Object<'py>>>,
) -> Result<(), Raised> {
    for value in values {
        *total = Some(match total.take() {
            Some(total) => merge(combiner, &total, &value?)?,
            None => value?,
        });
    }
    Ok(())
}

/// The requests that hold the rest of a group, which are asked for one at a time.
struct RestOfGroup {
    channel: Py<Channel>,
    host: Py<PyAny>,
    goes_on: AtomicBool,
}

impl RestOfGroup {
    fn new(channel: &Bound<Channel>, host: &Object) -> Self {
        Self { channel: channel.clone().unbind(), host: host.clone().unbind(), goes_on: true.into() }
    }

    /// Its pairs, from the first one's value on.
    fn next_request(&self, py: Python) -> PyResult<Option<Vec<u8>>> {
        if !self.goes_on.load(Relaxed) {
            return Ok(None);
        }
        self.channel.get().send(py, MessageKind::Done, &[])?;
        let mut request = self.channel.get().receive(py)?.bytes;
        self.goes_on.store(request[0] == 1, Relaxed);
        request.drain(..2);
        Ok(Some(request))
    }

    fn next_values<'py>(&self, py: Python<'py>) -> PyResult<Option<Object<'py>>> {
        let Some(pairs) = self.next_request(py)? else { return Ok(None) };
        list_of(py, take_values(&mut &pairs[..], self.host.bind(py))).map(Some)
    }
}
