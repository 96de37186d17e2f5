//! What a reducer yields, as a line of Hadoop's text.

use std::io::Write;

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyInt, PyList, PyString, PyTuple};

use super::functions::{Object, Raised, utf8};

const DEEPEST: usize = 32;

/// Appends a pair, a longer row or a finished line.
pub fn put_line(item: &Object, out: &mut Vec<u8>) -> Result<(), Raised> {
    if let Ok(list) = item.cast::<PyList>() {
        return put_line(list.to_tuple().as_any(), out);
    }
    if let Ok(pair) = item.cast::<PyTuple>()
        && pair.len() == 2
    {
        return put_pair(&*pair.get_borrowed_item(0)?, &*pair.get_borrowed_item(1)?, out);
    }
    let start = out.len();
    put_field(item, out, 0)?;
    if !out[start..].ends_with(b"\n") {
        out.push(b'\n');
    }
    Ok(())
}

/// As with Hadoop's `NullWritable`, a side that is `None` is left out, and so is the tab.
pub fn put_pair(key: &Object, value: &Object, out: &mut Vec<u8>) -> Result<(), Raised> {
    put_field(key, out, 0)?;
    if !key.is_none() && !value.is_none() {
        out.push(b'\t');
    }
    put_field(value, out, 0)?;
    out.push(b'\n');
    Ok(())
}

fn put_field(field: &Object, out: &mut Vec<u8>, depth: usize) -> Result<(), Raised> {
    if let Ok(text) = field.cast::<PyString>() {
        out.extend_from_slice(utf8(text)?.as_bytes());
    } else if field.is_exact_instance_of::<PyInt>()
        && let Ok(number) = field.extract::<i64>()
    {
        _ = write!(out, "{number}");
    } else if let (Ok(fields), 0..DEEPEST) = (field.cast::<PyTuple>(), depth) {
        for (index, field) in fields.iter_borrowed().enumerate() {
            out.extend((index > 0).then_some(b'\t'));
            put_field(&field, out, depth + 1)?;
        }
    } else if let Ok(bytes) = field.cast::<PyBytes>() {
        out.extend_from_slice(bytes.as_bytes());
    } else if !field.is_none() {
        let text = field.str().map_err(Raised::in_call("writing a value"))?;
        out.extend_from_slice(utf8(&text)?.as_bytes());
    }
    Ok(())
}
