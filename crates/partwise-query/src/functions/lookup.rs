//! Lookup tables: small files of keys and values, read whole before the job starts.

use std::collections::BTreeSet;
use std::collections::hash_map::Entry;
use std::path::Path;

use partwise_base::{Error, Result, quoted};
use partwise_format::input::{self, Block, Column, Delimiter, Pace, ReadOptions, Reader};
use partwise_store::Location;
use partwise_store::encoding::Encoding;

use super::Call;
use crate::builder::{Type, Typed};
use crate::kernel::strict;
use crate::value::Cell;

type Table = foldhash::HashMap<Box<[u8]>, Box<[u8]>>;

pub fn lookup(call: Call, by_prefix: bool) -> Result<Typed> {
    let address = call.constant_text(0)?;
    let is_local = Location::parse(&address)?.is_local();
    let path = if is_local { call.builder.folder.join(&address) } else { address.clone().into() };
    // `--encoding` speaks of the input. A table was often made elsewhere, and text in another encoding is rarely valid UTF-8.
    let table = read(&path, None)
        .or_else(|error| call.builder.encoding.map_or(Err(error), |other| read(&path, Some(other))))?;
    call.builder.meaning.add_lookup(&address, table.iter().map(|(key, value)| (&key[..], &value[..])));
    if is_local && !call.builder.side_files.contains(&path) {
        call.builder.side_files.push(path);
    }
    let lengths: BTreeSet<_> = table.keys().map(|key| key.len()).collect();
    let lengths: Vec<_> = lengths.into_iter().rev().collect();
    call.taking(&[Type::Text])?.reading(
        1..2,
        Type::Field,
        strict(move |[key], heap| {
            let key = heap.text(key);
            let value =
                if by_prefix { lengths.iter().find_map(|&len| table.get(key.get(..len)?)) } else { table.get(key) };
            value.filter(|value| !value.is_empty()).map_or(Cell::NULL, |value| heap.put_text(value))
        }),
    )
}

fn read(path: &Path, encoding: Option<&'static Encoding>) -> Result<Table> {
    let options = ReadOptions { columns: vec![Column::At(0), Column::At(1)], encoding, ..ReadOptions::default() };
    let pace = Pace { chunk_bytes: 256 << 10, remote_chunk_bytes: 4 << 20, in_order: true, memory: usize::MAX };
    // `-d` speaks of the input too.
    let advise = |error: Error| match error.to_string().split_once("; pass -d ") {
        Some((problem, _)) => Error::failed(format_args!("the lookup table {problem}; save it with tabs")),
        None => error,
    };
    let sources = input::list(&[partwise_launch::side_file(path)])?;
    let reader = Reader::new(sources, options, pace, Default::default()).map_err(advise)?;
    let (mut table, mut block) = (Table::default(), Block::default());
    while reader.next(&mut block) {
        let refuse = |line, problem: &str| {
            Error::failed(format_args!("the lookup table {}: {problem}", reader.place(block.source, line)))
        };
        if let Some(bad) = block.bad.first() {
            let mut problem = String::from("every row needs a key, a value, and as many fields as the first");
            if let Delimiter::Byte(delimiter) = block.layout.delimiter() {
                problem += &format!(", which is split at {}", quoted(&[delimiter]));
            }
            return Err(refuse(block.line(bad.row), &format!("{problem}\n  row: {}", quoted(block.text(bad.row)))));
        }
        for &row in &block.rows {
            let [key, value] = [0, 1].map(|slot| &block.bytes[block.field(row, slot).unwrap_or_default()]);
            match table.entry(key.into()) {
                Entry::Occupied(earlier) if **earlier.get() != *value => {
                    let (key, earlier, value) = (quoted(key), quoted(earlier.get()), quoted(value));
                    return Err(refuse(
                        block.line(row),
                        &format!("the key {key} is listed twice, with {earlier} and with {value}"),
                    ));
                }
                entry => _ = entry.or_insert_with(|| value.into()),
            }
        }
        block.fault.take().map_or(Ok(()), |fault| Err(advise(fault)))?;
    }
    if table.is_empty() {
        return Err(Error::failed(format_args!("the lookup table {} has no rows", path.display())));
    }
    Ok(table)
}
