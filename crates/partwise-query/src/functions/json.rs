//! Reaches into nested values, which are their JSON text whatever format they came from.

use std::collections::BTreeSet;
use std::sync::Arc;

use partwise_base::counters::Mark;
use partwise_base::{Result, Watch};
use partwise_engine::BATCH;
use partwise_format::json::nested::{self, JsonText, Misfit};

use super::Call;
use crate::builder::{Type, Typed};
use crate::kernel::{Kernel, first_fault, lenient, strict};
use crate::value::{Cell, Heap};

const NO_ARRAY: &str = "is not a JSON array or a list";

/// `a.b`, and `a['b']`.
pub fn member(call: Call) -> Result<Typed> {
    let call = call.taking(&[Type::Text])?;
    let mut kernel = strict(|[object, key], heap| member_of(object, key, heap));
    if call.builder.as_constant_text(&call.args[1]).is_some() {
        kernel = marking(kernel, call.span.text());
    }
    call.giving(Type::Field, kernel)
}

/// Runs `member`, and notes whether it finds anything. Once it has, the rows are no longer looked at.
fn marking(member: Kernel, written: &str) -> Kernel {
    let (found, missed) = (Mark::MemberFound(written.into()), Mark::MemberMissed(written.into()));
    Arc::new(move |args, heap, out| {
        member(args, heap, out);
        if heap.marks.contains(&found) {
            return;
        }
        if out.iter().any(|cell| cell.is_value()) {
            heap.marks.insert(found.clone());
        } else if args.column(0).iter().zip(out).any(|(object, cell)| object.is_value() && *cell == Cell::NULL) {
            heap.marks.insert(missed.clone());
        }
    })
}

/// Any object may lack a key, but a key that all of them lack is likely mistyped.
pub fn warn_of_empty_members(marks: &BTreeSet<Mark>, watch: &Watch) {
    for mark in marks {
        if let Mark::MemberMissed(written) = mark
            && !marks.contains(&Mark::MemberFound(written.clone()))
        {
            watch.warn(format!("`{written}` is null in every row; check how its last key is spelled"));
        }
    }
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
