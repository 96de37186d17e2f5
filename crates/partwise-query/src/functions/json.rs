//! Reaches into nested values, which are their JSON text whatever format they came from.

use partwise_base::Result;
use partwise_engine::BATCH;
use partwise_format::json::nested::{self, JsonText, Misfit};

use super::Call;
use crate::builder::{Type, Typed};
use crate::kernel::{first_fault, lenient, strict};
use crate::value::{Cell, Heap};

const NO_ARRAY: &str = "is not a JSON array or a list";

/// `a.b`, and `a['b']`.
pub fn member(call: Call) -> Result<Typed> {
    call.taking(&[Type::Text])?.giving(Type::Field, strict(|[object, key], heap| member_of(object, key, heap)))
}

fn member_of(object: Cell, key: Cell, heap: &mut Heap) -> Cell {
    match nested::member(heap.text(object), heap.str(key)) {
        Ok(found) => cell_of(found, object, heap),
        Err(Misfit::Unlike) => heap.fault("is not a JSON object, a struct or a map", object),
        Err(Misfit::RepeatedKey) => heap.fault("has that key twice", object),
    }
}

/// `a[1]`, counted from 1 or from -1 at the end. In an object or a map, what stands in the brackets is a key.
pub fn index(mut call: Call) -> Result<Typed> {
    if matches!(call.args[1].of, Type::Text | Type::StatedText) {
        return member(call);
    }
    let number = call.builder.convert(&call.args[1], Type::Number)?;
    call = call.taking(&[Type::Text])?;
    call.args.push(number);
    // Only an array needs the number, so a key that is none must not make the row bad.
    let kernel = lenient(|[whole, key, place], heap| {
        if !whole.is_value() || !key.is_value() {
            first_fault(&[whole, key]).unwrap_or(Cell::NULL)
        } else if heap.text(whole).trim_ascii_start().starts_with(b"{") {
            member_of(whole, key, heap)
        } else if let Some(place) = place.as_integer() {
            element_of(whole, place, heap)
        } else {
            heap.fault("is not a whole number, so it is no place in a list", key)
        }
    });
    call.giving(Type::Field, kernel)
}

fn element_of(array: Cell, place: i64, heap: &mut Heap) -> Cell {
    match nested::element(heap.text(array), place) {
        Ok(found) => cell_of(found, array, heap),
        Err(_) => heap.fault(NO_ARRAY, array),
    }
}

/// Adds the elements from `done` on to `out`, until it holds a batch. Returns whether the array has ended.
pub fn elements(
    array: Cell,
    done: &mut usize,
    heap: &mut Heap,
    out: &mut Vec<Cell>,
) -> std::result::Result<bool, Cell> {
    while out.len() < BATCH {
        match nested::next_element(heap.text(array), done) {
            Ok(Some(element)) => out.push(cell_of(element, array, heap)),
            Ok(None) => return Ok(true),
            Err(_) => return Err(heap.fault(NO_ARRAY, array)),
        }
    }
    Ok(false)
}

/// Empty text is null, as an empty field is.
fn cell_of(found: JsonText, whole: Cell, heap: &mut Heap) -> Cell {
    let start = whole.range().start;
    match found {
        JsonText::Within(range) => Cell::text(start + range.start..start + range.end).only_if(!range.is_empty()),
        JsonText::Decoded(text) => heap.put_text(text.as_bytes()),
    }
}
