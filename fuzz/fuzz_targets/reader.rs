//! Any bytes, under any options: the reader does not panic, reads them alike in chunks of any size, and agrees with
//! csv-core wherever it accepts them.

#![no_main]

use partwise_format::Format;
use partwise_format::input::{Block, Column, Delimiter, Header, Origin, Pace, ReadOptions, Reader, Source};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [switches, more, chunk_bytes, text @ ..] = data else { return };
    let is_on = |bit: u8| switches >> bit & 1 == 1;
    let delimiters = [None, Some(Delimiter::Byte(b',')), Some(Delimiter::Byte(b'\t')), Some(Delimiter::Blanks)];
    let options = ReadOptions {
        delimiter: delimiters[usize::from(more % 4)],
        quote: (!is_on(0)).then_some(b'"'),
        multiline: is_on(1),
        ragged: !is_on(2),
        header: if is_on(3) { Header::Present } else { Header::Absent },
        columns: if is_on(3) { vec![Column::Named("a".into())] } else { Vec::new() },
        format: (is_on(4) && is_on(3)).then(|| "jsonl".parse::<Format>().unwrap()),
        plain_lines: is_on(5) && !is_on(3),
        max_row_bytes: if is_on(6) { usize::from(more / 4) + 1 } else { 1 << 20 },
        ..ReadOptions::default()
    };
    let whole = read(text, &options, text.len() + 1);
    let in_chunks = read(text, &options, usize::from(*chunk_bytes) + 1);
    assert_eq!(whole, in_chunks);

    let is_plain_csv = *switches == 0 && more % 4 == 1 && text.is_ascii();
    if let Some(rows) = whole.filter(|rows| is_plain_csv && rows.iter().all(|(_, fields)| !fields.is_empty())) {
        assert_eq!(rows.into_iter().map(|(_, fields)| fields).collect::<Vec<_>>(), csv_core_rows(text));
    }
});

/// Each row's line and fields, of which a bad row has none; `None` if there is a fault.
fn read(text: &[u8], options: &ReadOptions, chunk_bytes: usize) -> Option<Vec<(u64, Vec<Vec<u8>>)>> {
    let pace = Pace { chunk_bytes, remote_chunk_bytes: chunk_bytes, in_order: true, memory: usize::MAX };
    let source = Source::new("input", Origin::Memory(text.into()));
    let reader = Reader::new(vec![source], options.clone(), pace, Default::default()).ok()?;
    let (mut rows, mut block) = (Vec::new(), Block::default());
    while reader.next(&mut block) {
        block.fault.is_none().then_some(())?;
        rows.extend(block.rows.iter().map(|&row| (block.line(row), block.fields(row).map(Vec::from).collect())));
        rows.extend(block.bad.iter().map(|bad| (block.line(bad.row), Vec::new())));
    }
    rows.sort();
    Some(rows)
}

fn csv_core_rows(text: &[u8]) -> Vec<Vec<Vec<u8>>> {
    let (mut reader, mut rows, mut row) = (csv_core::Reader::new(), Vec::new(), Vec::new());
    let (mut rest, mut field) = (&[text, b"\n"].concat()[..], vec![0; text.len() + 1]);
    while let (csv_core::ReadFieldResult::Field { record_end }, read, written) = reader.read_field(rest, &mut field) {
        rest = &rest[read..];
        row.push(field[..written].to_vec());
        rows.extend(record_end.then(|| std::mem::take(&mut row)));
    }
    rows.retain(|row| row.iter().any(|field| !field.trim_ascii().is_empty()));
    rows
}
