//! Lookup tables: small files of keys and values, read whole before the job starts.

use std::collections::BTreeSet;
use std::collections::hash_map::Entry;
use std::path::Path;

use partwise_io::encoding::Encoding;
use partwise_io::input::{self, Block, Column, Pace, ReadOptions, Reader};
use partwise_io::store::Location;
use partwise_io::{Error, Result, quoted};

use super::Call;
use crate::builder::{Type, Typed};
use crate::kernel::strict;
use crate::value::Cell;

type Table = foldhash::HashMap<Box<[u8]>, Box<[u8]>>;

pub fn lookup(call: Call, by_prefix: bool) -> Result<Typed> {
    let address = call.constant_text(0)?;
    let is_local = Location::parse(&address)?.is_local();
    let path = if is_local { call.builder.folder.join(address) } else { address.into() };
    // `--encoding` speaks of the input. A table was often made elsewhere, and text in another encoding is rarely valid UTF-8.
    let table = read(&path, None)
        .or_else(|error| call.builder.encoding.map_or(Err(error), |other| read(&path, Some(other))))?;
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
    let pace = Pace { chunk_bytes: 256 << 10, remote_chunk_bytes: 4 << 20, in_order: true };
    let reader = Reader::new(input::list(&[partwise_launch::side_file(path)])?, options, pace, Default::default())?;
    let (mut table, mut block) = (Table::default(), Block::default());
    while reader.next(&mut block) {
        let refuse = |line, problem: &str| {
            Error::failed(format_args!("the lookup table {}: {problem}", reader.place(block.source, line)))
        };
        if let Some(bad) = block.bad.first() {
            let text = quoted(block.text(bad.row));
            return Err(refuse(
                block.line(bad.row),
                &format!("every row needs a key, a value, and as many fields as the first\n  row: {text}"),
            ));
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
        block.fault.take().map_or(Ok(()), Err)?;
    }
    Ok(table)
}
