//! Python's values as bytes. The commonest types have a short form of their own, and any other value is pickled whole.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyFloat, PyInt, PyList, PyString, PyTuple};

use super::functions::{Object, Raised};
use crate::wire::{put_bytes, put_number, take, take_bytes, take_number, take_word};

const NONE: u8 = 0;
const FALSE: u8 = 1;
const TRUE: u8 = 2;
const INT: u8 = 3;
const FLOAT: u8 = 4;
const TEXT: u8 = 5;
const TUPLE: u8 = 6;
const LIST: u8 = 7;
const PICKLE: u8 = 8;

/// Anything deeper is left to pickle, which knows of lists that hold themselves.
const DEEPEST: usize = 4;

#[inline]
pub fn put(value: &Object, host: &Object, out: &mut Vec<u8>) -> Result<(), Raised> {
    let start = out.len();
    if put_plain(value, out, 0).is_none() {
        out.truncate(start);
        let pickled = host.call_method1(intern!(host.py(), "dumps"), (value,));
        let pickled = pickled.map_err(Raised::in_call("pickling a value"))?;
        out.push(PICKLE);
        out.extend_from_slice(pickled.extract::<&[u8]>().map_err(PyErr::from)?);
    }
    Ok(())
}

fn put_plain(value: &Object, out: &mut Vec<u8>, depth: usize) -> Option<()> {
    if value.is_exact_instance_of::<PyInt>() {
        let number: i64 = value.extract().ok()?;
        out.push(INT);
        put_number(out, (number << 1 ^ number >> 63) as u64);
    } else if let (Ok(fields), 0..DEEPEST) = (value.cast_exact::<PyTuple>(), depth) {
        out.push(TUPLE);
        put_number(out, fields.len() as u64);
        for field in fields.iter_borrowed() {
            put_plain(&field, out, depth + 1)?;
        }
    } else if let Ok(text) = value.cast_exact::<PyString>() {
        out.push(TEXT);
        put_bytes(out, text.to_str().ok()?.as_bytes());
    } else if let Ok(float) = value.cast_exact::<PyFloat>() {
        out.push(FLOAT);
        out.extend_from_slice(&float.value().to_le_bytes());
    } else if let (Ok(list), 0..DEEPEST) = (value.cast_exact::<PyList>(), depth) {
        out.push(LIST);
        put_number(out, list.len() as u64);
        for item in list {
            put_plain(&item, out, depth + 1)?;
        }
    } else if value.is_none() {
        out.push(NONE);
    } else {
        out.push(if value.cast_exact::<PyBool>().ok()?.is_true() { TRUE } else { FALSE });
    }
    Some(())
}

/// Takes the value that starts `bytes`. A pickle is all of them.
pub fn take_object<'py>(bytes: &mut &[u8], host: &Object<'py>) -> PyResult<Object<'py>> {
    let py = host.py();
    Ok(match take(bytes, 1)[0] {
        NONE => py.None().into_bound(py),
        tag @ (FALSE | TRUE) => PyBool::new(py, tag == TRUE).to_owned().into_any(),
        INT => {
            let folded = take_number(bytes);
            PyInt::new(py, (folded >> 1) as i64 ^ -((folded & 1) as i64)).into_any()
        }
        FLOAT => PyFloat::new(py, f64::from_bits(take_word(bytes))).into_any(),
        TEXT => PyString::from_bytes(py, take_bytes(bytes))?.into_any(),
        tag @ (TUPLE | LIST) => {
            let items = (0..take_number(bytes) as usize).map(|_| Decoded(take_object(bytes, host)));
            if tag == TUPLE { PyTuple::new(py, items)?.into_any() } else { PyList::new(py, items)?.into_any() }
        }
        _ => host.call_method1(intern!(py, "loads"), (PyBytes::new(py, bytes),))?,
    })
}

/// Lets a tuple or a list be filled straight from items that may fail.
pub struct Decoded<'py>(pub PyResult<Object<'py>>);

impl<'py> IntoPyObject<'py> for Decoded<'py> {
    type Target = PyAny;
    type Output = Object<'py>;
    type Error = PyErr;

    #[inline]
    fn into_pyobject(self, _: Python<'py>) -> PyResult<Object<'py>> {
        self.0
    }
}

/// Whether a value can be combined before its turn: nothing can change it, and sums of it are exact.
///
/// Sums of floats, and joins of texts and lists, depend on their order. And a mapper may change a list after yielding it.
#[inline]
pub fn is_exact(value: &Object, host: &Object) -> bool {
    value.is_exact_instance_of::<PyInt>() || is_exact_nested(value, host, 0)
}

fn is_exact_nested(value: &Object, host: &Object, depth: usize) -> bool {
    if let (Ok(fields), 0..DEEPEST) = (value.cast::<PyTuple>(), depth) {
        let is_exact =
            |field: &Object| field.is_exact_instance_of::<PyInt>() || is_exact_nested(field, host, depth + 1);
        return fields.iter_borrowed().all(|field| is_exact(&field));
    }
    if value.is_instance_of::<PyInt>() || value.is_none() {
        return true;
    }
    if value.is_exact_instance_of::<PyFloat>() || value.is_instance_of::<PyString>() || value.is_instance_of::<PyList>()
    {
        return false;
    }
    let answer = host.call_method1(intern!(host.py(), "is_exact_type"), (value.get_type(),));
    answer.is_ok_and(|answer| answer.is_truthy().unwrap_or(false))
}
