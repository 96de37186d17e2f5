//! `lookup` and `lookup_prefix`.

use std::sync::Arc;

use partwise_base::Result;
use partwise_engine::key::{Keys, put_text};
use partwise_store::Location;

use super::Call;
use crate::builder::{Type, Typed};
use crate::kernel::{Kernel, each_value};
use crate::lookup::{Lookup, LookupTable};
use crate::value::{Cell, Heap};

pub fn lookup(call: Call, by_prefix: bool) -> Result<Typed> {
    let address = call.constant_text(0)?;
    let is_local = Location::parse(&address)?.is_local();
    let path = if is_local { call.builder.folder.join(&address) } else { address.clone().into() };
    let table = LookupTable::load(&path, call.builder.encoding)?;
    if !call.builder.lookups.iter().any(|other| Arc::ptr_eq(&other.table, &table)) {
        call.builder.meaning.add_lookup(&address, table.index.iter());
        call.builder.side_files.extend(is_local.then_some(path));
    }
    let mut call = call.taking(&[Type::Text])?;
    let (name, args) = (call.name, call.args.clone());
    let kernel = if by_prefix { by_longest_prefix(table.clone()) } else { by_key(table.clone()) };
    let result = call.inner(name, &[&args[0], &args[1]]).reading(1..2, Type::Field, kernel)?;
    let steps = [args[1].step, result.step];
    if call.builder.as_constant(&result).is_none() && call.builder.lookups.iter().all(|other| other.steps != steps) {
        call.builder.lookups.push(Lookup { label: call.span.text().into(), table, by_prefix, steps });
    }
    Ok(result)
}

fn by_key(table: Arc<LookupTable>) -> Kernel {
    Arc::new(move |args, heap, out| {
        let (texts, mut keys, mut numbers) = (args.column(0), Keys::default(), Vec::new());
        for &text in texts {
            put_text(&mut keys.bytes, if text.is_value() { heap.text(text) } else { b"" });
            keys.end();
        }
        table.index.find(&keys, &mut numbers);
        for ((out, &text), number) in out.iter_mut().zip(texts).zip(numbers) {
            *out = if text.is_value() { put_value(table.index.rows(number).get(1..), heap) } else { text };
        }
    })
}

fn by_longest_prefix(table: Arc<LookupTable>) -> Kernel {
    Arc::new(move |args, heap, out| {
        let mut key = Vec::new();
        each_value(args, out, |[text]| put_value(table.find(heap.text(text), true, &mut key), heap));
    })
}

fn put_value(value: Option<&[u8]>, heap: &mut Heap) -> Cell {
    value.filter(|value| !value.is_empty()).map_or(Cell::NULL, |value| heap.put_text(value))
}
