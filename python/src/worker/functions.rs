//! The job's Python functions, and what can go wrong in calling them.

use partwise_base::quoted;
use partwise_engine::Parts;
use pyo3::exceptions::{PyException, PyMemoryError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyIterator, PyString, PyTuple};

use crate::wire::Failure;

pub type Object<'py> = Bound<'py, PyAny>;

pub struct Functions<'py> {
    /// A `partwise._worker.Host`, which does what is rare and easier in Python.
    pub host: Object<'py>,
    pub mapper: Object<'py>,
    pub partitioner: Option<Object<'py>>,
    pub sort_values_by: Option<Object<'py>>,
    pub combiner: Option<Object<'py>>,
    pub reducer: Option<Object<'py>>,
    pub parts: Parts,
    /// Whether the mapper takes all its fields as one tuple.
    pub takes_tuple: bool,
    pub is_map_only: bool,
}

impl<'py> Functions<'py> {
    pub fn new(host: &Object<'py>) -> PyResult<Self> {
        let job = host.getattr("functions")?;
        let optional = |name: &str| job.getattr(name).map(|function| Some(function).filter(|given| !given.is_none()));
        Ok(Self {
            host: host.clone(),
            mapper: job.getattr("mapper")?,
            partitioner: optional("partitioner")?,
            sort_values_by: optional("sort_values_by")?,
            combiner: optional("combiner")?,
            reducer: optional("reducer")?,
            parts: job.getattr("parts")?.extract::<Option<u32>>()?.map_or(Parts::Named, Parts::Numbered),
            takes_tuple: job.getattr("takes_tuple")?.extract()?,
            is_map_only: job.getattr("is_map_only")?.extract()?,
        })
    }
}

/// What a mapper or a reducer gave, one by one. `None` is nothing.
///
/// A function that returns a line or a pair, where it should yield it, would otherwise be taken apart in silence.
#[inline]
pub fn items<'py>(given: &Object<'py>, function: &'static str) -> Result<Option<Bound<'py, PyIterator>>, Raised> {
    if given.is_none() {
        return Ok(None);
    }
    let is_one_item = if given.is_instance_of::<PyTuple>() {
        given.try_iter()?.any(|item| !item.is_ok_and(|item| item.is_instance_of::<PyTuple>()))
    } else {
        given.is_instance_of::<PyString>() || given.is_instance_of::<PyBytes>() || given.is_instance_of::<PyDict>()
    };
    match given.try_iter() {
        Ok(items) if !is_one_item => Ok(Some(items)),
        _ => Err(Raised::new(format!("{function} returned {}; it must yield, or return a list", shown(given)))),
    }
}

/// Calls the combiner. One that changes its first argument in place easily forgets to return it.
#[inline]
pub fn merge<'py>(combiner: &Object<'py>, total: &Object<'py>, value: &Object<'py>) -> Result<Object<'py>, Raised> {
    let merged = combiner.call1((total, value)).map_err(Raised::in_call("the combiner"))?;
    if merged.is_none() && !total.is_none() && !value.is_none() {
        return Err(Raised::new("the combiner returned None; it must return the merged value".into()));
    }
    Ok(merged)
}

/// An object for a message.
#[cold]
pub fn shown(object: &Object) -> String {
    let text = object.repr().map_or_else(|_| "an object".into(), |text| text.to_string_lossy().into_owned());
    match text.char_indices().nth(80) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text,
    }
}

/// Why a row or the job failed.
pub struct Raised(Box<FaultDetails>);

struct FaultDetails {
    /// What is wrong, or what raised the exception.
    text: String,
    exception: Option<PyErr>,
    row: Option<usize>,
}

impl Raised {
    #[cold]
    pub fn new(text: String) -> Self {
        Self(Box::new(FaultDetails { text, exception: None, row: None }))
    }

    #[inline]
    pub fn in_call(function: &'static str) -> impl Fn(PyErr) -> Self {
        move |exception| Self(Box::new(FaultDetails { text: function.into(), exception: Some(exception), row: None }))
    }

    pub fn at_row(mut self, row: usize) -> Self {
        self.0.row = Some(row);
        self
    }

    pub fn for_key(mut self, key: &[u8]) -> Self {
        self.0.text = format!("key {}: {}", quoted(super::key::describe(key).as_bytes()), self.0.text);
        self
    }

    /// Whether it is more than a bad row, as `sys.exit()` and a lack of memory are.
    pub fn is_fatal(&self, py: Python) -> bool {
        let is_fatal =
            |error: &PyErr| !error.is_instance_of::<PyException>(py) || error.is_instance_of::<PyMemoryError>(py);
        self.0.exception.as_ref().is_some_and(is_fatal)
    }

    /// Packing the exception is slow, and only the first of many bad rows needs it.
    pub fn describe(self, host: &Object, packs_exception: bool) -> PyResult<Failure> {
        let FaultDetails { text, exception, row } = *self.0;
        let Some(exception) = exception else { return Ok(Failure { row, cause: text, exception: Vec::new() }) };
        let described = host.call_method1("describe", (exception.into_value(host.py()), packs_exception))?;
        let (summary, exception): (String, Vec<u8>) = described.extract()?;
        Ok(Failure { row, cause: format!("{text} raised {summary}"), exception })
    }
}

impl From<PyErr> for Raised {
    #[cold]
    fn from(exception: PyErr) -> Self {
        Self::in_call("the job")(exception)
    }
}

/// Text with a lone surrogate has no UTF-8.
#[inline]
pub fn utf8<'a>(text: &'a Bound<PyString>) -> Result<&'a str, Raised> {
    text.to_str().map_err(|_| Raised::new(format!("{} has a lone surrogate, which UTF-8 cannot hold", shown(text))))
}
