//! Python's keys as bytes that sort in their order: integers, then texts by code point, then tuples.
//!
//! Two keys have the same bytes exactly if Python calls them equal. That is why `True` and `1.0`, which equal `1` but
//! are written otherwise, are refused.

use std::io::Write;

use partwise_engine::hash;
use partwise_engine::key::{invert, put_text, take_text};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyFloat, PyInt, PyList, PyString, PyTuple};

use super::functions::{Object, Raised, shown, utf8};
use crate::wire::take;

const END: u8 = 0;
/// This and the next two occur only in what orders values.
const NONE: u8 = 1;
const NUMBER: u8 = 2;
const BYTES: u8 = 3;
/// An integer of 64 bits has this tag plus its length in bytes, or if it is negative, this less one and its length.
const ZERO: u8 = 0x20;
/// Any larger is its count of digits and then its digits.
const BIG_NEGATIVE: u8 = ZERO - 10;
const BIG_POSITIVE: u8 = ZERO + 9;
const TEXT: u8 = 0x30;
const TUPLE: u8 = 0x31;

const DEEPEST: usize = 32;

#[inline]
pub fn put(key: &Object, out: &mut Vec<u8>) -> Result<(), Raised> {
    put_nested(key, out, 0)
}

fn put_nested(key: &Object, out: &mut Vec<u8>, depth: usize) -> Result<(), Raised> {
    if let Ok(text) = key.cast::<PyString>() {
        out.push(TEXT);
        put_text(out, utf8(text)?.as_bytes());
    } else if key.is_exact_instance_of::<PyInt>() {
        put_int(key, out)?;
    } else if let (Ok(fields), 0..DEEPEST) = (key.cast::<PyTuple>(), depth) {
        out.push(TUPLE);
        for field in fields.iter_borrowed() {
            put_nested(&field, out, depth + 1)?;
        }
        out.push(END);
    } else if let (false, Ok(number)) = (key.is_instance_of::<PyBool>(), key.call_method0("__index__")) {
        put_int(&number, out)?;
    } else {
        let advice = "convert it with str() or int()";
        return Err(Raised::new(format!("a key is a str, an int or a tuple of those, not {}; {advice}", shown(key))));
    }
    Ok(())
}

fn put_int(number: &Object, out: &mut Vec<u8>) -> PyResult<()> {
    if let Ok(number) = number.extract::<i64>() {
        let len = 8 - (number ^ number >> 63).leading_zeros() as u8 / 8;
        out.push(if number < 0 { ZERO - 1 - len } else { ZERO + len });
        out.extend_from_slice(&number.to_be_bytes()[usize::from(8 - len)..]);
        return Ok(());
    }
    let text = number.str()?;
    let digits = text.to_str()?.trim_start_matches('-');
    let is_negative = number.lt(0)?;
    out.push(if is_negative { BIG_NEGATIVE } else { BIG_POSITIVE });
    let start = out.len();
    out.extend_from_slice(&(digits.len() as u32).to_be_bytes());
    out.extend_from_slice(digits.as_bytes());
    if is_negative {
        invert(&mut out[start..]);
    }
    Ok(())
}

/// Appends what `sort_values_by` gave. It is never read back, so more types are allowed, and `1`, `1.0` and `True` tie.
///
/// A number is its nearest float and then an integer for the rest, so that numbers of all types sort together.
pub fn put_order(order: &Object, host: &Object, out: &mut Vec<u8>, depth: usize) -> Result<(), Raised> {
    let is_sequence = order.is_instance_of::<PyTuple>() || order.is_instance_of::<PyList>();
    if let Some(float) = exact_float(order) {
        put_float(float, out);
        out.push(ZERO);
    } else if order.is_instance_of::<PyString>() {
        put(order, out)?;
    } else if is_sequence && depth < DEEPEST {
        out.push(TUPLE);
        for field in order.try_iter()? {
            put_order(&field?, host, out, depth + 1)?;
        }
        out.push(END);
    } else if order.is_none() {
        out.push(NONE);
    } else if let Ok(bytes) = order.cast::<PyBytes>() {
        out.push(BYTES);
        put_text(out, bytes.as_bytes());
    } else {
        let split: Option<(f64, Object)> = host.call_method1("split_number", (order,))?.extract()?;
        let Some((float, rest)) = split else {
            return Err(Raised::new(format!("sort_values_by gave {}, which cannot be put in order", shown(order))));
        };
        put_float(float, out);
        put_int(&rest, out)?;
    }
    Ok(())
}

fn exact_float(number: &Object) -> Option<f64> {
    if number.is_instance_of::<PyInt>() {
        return number.extract::<i64>().ok().filter(|whole| whole.unsigned_abs() <= 1 << 53).map(|whole| whole as f64);
    }
    Some(number.cast::<PyFloat>().ok()?.value()).filter(|float| !float.is_nan())
}

fn put_float(float: f64, out: &mut Vec<u8>) {
    // Adding zero turns -0.0 into 0.0.
    let bits = (float + 0.0).to_bits();
    out.push(NUMBER);
    out.extend_from_slice(&(if float < 0.0 { !bits } else { bits | 1 << 63 }).to_be_bytes());
}

enum KeyToken {
    Int(i64),
    /// Its sign and digits are in the reader's text.
    Big,
    Text,
    Tuple,
    End,
}

/// Takes the token that starts `key`, and appends its text, if it has any, to `text`.
fn take_token(key: &mut &[u8], text: &mut Vec<u8>) -> KeyToken {
    match take(key, 1)[0] {
        END => KeyToken::End,
        TUPLE => KeyToken::Tuple,
        TEXT => {
            take_text(key, text);
            KeyToken::Text
        }
        tag @ (BIG_NEGATIVE | BIG_POSITIVE) => {
            let flip = if tag == BIG_NEGATIVE { 0xff } else { 0 };
            let len = take(key, 4).iter().fold(0, |len, byte| len << 8 | usize::from(byte ^ flip));
            text.extend((tag == BIG_NEGATIVE).then_some(b'-'));
            text.extend(take(key, len).iter().map(|digit| digit ^ flip));
            KeyToken::Big
        }
        tag => {
            let (len, sign) = if tag < ZERO { (ZERO - 1 - tag, -1) } else { (tag - ZERO, 0) };
            KeyToken::Int(take(key, len.into()).iter().fold(sign, |number, &byte| number << 8 | i64::from(byte)))
        }
    }
}

/// The key that starts `key`; `None` at the end of a tuple.
pub fn take_object<'py>(py: Python<'py>, key: &mut &[u8], scratch: &mut Vec<u8>) -> PyResult<Option<Object<'py>>> {
    scratch.clear();
    Ok(Some(match take_token(key, scratch) {
        KeyToken::End => return Ok(None),
        KeyToken::Int(number) => PyInt::new(py, number).into_any(),
        KeyToken::Text => PyString::from_bytes(py, scratch)?.into_any(),
        KeyToken::Big => py.get_type::<PyInt>().call1((PyBytes::new(py, scratch),))?,
        KeyToken::Tuple => {
            let mut fields = Vec::new();
            while let Some(field) = take_object(py, key, scratch)? {
                fields.push(field);
            }
            PyTuple::new(py, fields)?.into_any()
        }
    }))
}

/// Appends the key as it is written in a part, with tabs between a tuple's fields.
fn print(mut key: &[u8], out: &mut Vec<u8>) {
    let mut is_first = true;
    while let Some(&tag) = key.first() {
        if tag != END && !is_first {
            out.push(b'\t');
        }
        is_first = tag == TUPLE;
        if let KeyToken::Int(number) = take_token(&mut key, out) {
            _ = write!(out, "{number}");
        }
    }
}

pub fn describe(key: &[u8]) -> String {
    let mut text = Vec::new();
    print(key, &mut text);
    String::from_utf8_lossy(&text).into()
}

/// Hadoop's hash: of a `LongWritable` for an integer, which is its low 32 bits, and otherwise of a `Text`.
pub fn hash(key: &[u8], scratch: &mut Vec<u8>) -> i32 {
    scratch.clear();
    match take_token(&mut { key }, scratch) {
        KeyToken::Int(number) => number as i32,
        KeyToken::Big => {
            let digits = scratch.iter().filter(|byte| byte.is_ascii_digit());
            let low = digits.fold(0i32, |low, digit| low.wrapping_mul(10).wrapping_add((digit - b'0').into()));
            if key[0] == BIG_NEGATIVE { low.wrapping_neg() } else { low }
        }
        KeyToken::Text => hash::text(scratch),
        KeyToken::Tuple | KeyToken::End => {
            print(key, scratch);
            hash::text(scratch)
        }
    }
}
