//! How a computed row is staged for a format that stores typed values.

use fearless_simd::{Level, dispatch};
use partwise_engine::key::{Keys, window};
use partwise_format::records::{self, LENGTH_BYTES};
use partwise_format::table::StagedValue;

use crate::value::{Cell, Heap, Kind};

/// Appends one row's record.
pub fn stage(cells: impl Iterator<Item = (Kind, Cell)>, heap: &Heap, out: &mut Vec<u8>) {
    records::put(out, |out| {
        for (kind, cell) in cells {
            let mut printed = Vec::new();
            let value = staged(kind, cell, heap).unwrap_or_else(|| {
                heap.print(kind, cell, &mut printed);
                StagedValue::Spelled(&printed)
            });
            value.put(out);
        }
    });
}

/// As [`stage`] for each row, into room that is made once. It gives up, adding no rows, if a value must be printed.
#[inline(never)]
pub fn stage_all(columns: Vec<(Kind, &[Cell])>, heap: &Heap, out: &mut Keys) -> bool {
    const HEAD_BYTES: usize = 10;
    let Some(count) = columns.first().map(|(_, cells)| cells.len()) else { return false };
    let texts = columns.iter().filter(|(kind, _)| *kind == Kind::Text).flat_map(|(_, cells)| *cells);
    let most =
        count * (LENGTH_BYTES + HEAD_BYTES * columns.len()) + texts.map(|text| text.range().len()).sum::<usize>();
    // Heads are made a column at a time, so that each loop knows its kind, and are laid out a row at a time.
    let mut heads = vec![[0; 16]; count * columns.len()];
    for (column, &(kind, cells)) in columns.iter().enumerate() {
        let heads = heads.chunks_exact_mut(columns.len()).map(|row| &mut row[column]);
        let is_done = dispatch!(Level::new(), _ => match kind {
            Kind::Text => fill_heads(Kind::Text, cells, heap, heads),
            Kind::Number => fill_heads(Kind::Number, cells, heap, heads),
            Kind::Time => fill_heads(Kind::Time, cells, heap, heads),
            _ => fill_heads(kind, cells, heap, heads),
        });
        if !is_done {
            return false;
        }
    }
    out.fill_with(count, most + 16, |row, room| {
        let mut at = LENGTH_BYTES;
        for (head, (_, cells)) in heads[row * columns.len()..].iter().zip(&columns) {
            room[at..at + 16].copy_from_slice(head);
            at += usize::from(head[15] & !TEXT_FOLLOWS);
            if head[15] >= TEXT_FOLLOWS {
                let text = heap.text(cells[row]);
                room[at..at + text.len()].copy_from_slice(text);
                at += text.len();
            }
        }
        room[..LENGTH_BYTES].copy_from_slice(&((at - LENGTH_BYTES) as u32).to_le_bytes());
        Some(at)
    })
}

/// Marks the head of a text that is too long to lie in it.
const TEXT_FOLLOWS: u8 = 0x80;

/// Gives each of `heads` the first bytes of its value, and in the last byte how many they are.
#[inline(always)]
fn fill_heads<'a>(kind: Kind, cells: &[Cell], heap: &Heap, heads: impl Iterator<Item = &'a mut [u8; 16]>) -> bool {
    for (out, &cell) in heads.zip(cells) {
        // Most times are whole seconds with no offset, and need no arithmetic.
        if kind == Kind::Time && cell == Cell::short_time(cell.time().wall, 0, None) {
            let (head, len) = StagedValue::head_of_seconds(cell.time().wall);
            (*out, out[15]) = (head.to_le_bytes(), len as u8);
            continue;
        }
        let Some(value) = staged(kind, cell, heap) else { return false };
        let (head, len) = match (value, value.head()) {
            (StagedValue::Spelled(text), (head, _)) if text.len() <= 13 => {
                (head | window(&heap.bytes, cell.range().start) << 16, 2 + text.len() as u8)
            }
            (StagedValue::Spelled(_), (head, len)) => (head, TEXT_FOLLOWS | len as u8),
            (_, (head, len)) => (head, len as u8),
        };
        (*out, out[15]) = (head.to_le_bytes(), len);
    }
    true
}

/// `None` for a number or a time that is staged as it prints.
#[inline(always)]
fn staged(kind: Kind, cell: Cell, heap: &Heap) -> Option<StagedValue<'_>> {
    Some(match kind {
        _ if !cell.is_value() => StagedValue::Null,
        Kind::Text => StagedValue::Spelled(heap.text(cell)),
        Kind::Number if cell.is_short() => StagedValue::Number { units: cell.mantissa(), scale: cell.scale() },
        Kind::Time if cell.is_short() || heap.time(cell).nanos.is_multiple_of(1000) => {
            let time = heap.time(cell);
            let micros = time.instant().0 * 1_000_000 + i64::from(time.nanos / 1000);
            StagedValue::Time { micros, has_offset: time.offset.is_some() }
        }
        Kind::Float => StagedValue::Word(heap.float(cell).to_bits() as i64),
        Kind::Date => StagedValue::Word(heap.time(cell).days()),
        Kind::Bool => StagedValue::Word((cell == Cell::TRUE).into()),
        Kind::Number | Kind::Time => return None,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(200) })]

        #[test]
        fn a_batch_is_staged_as_its_rows_are(
            rows in prop::collection::vec(("[a桩]{0,20}", any::<i64>(), 8..64u32, 0..3u8, 0..2u32, any::<bool>()), 1..20),
        ) {
            let (mut heap, mut columns) = (Heap::default(), [const { Vec::new() }; 3]);
            for (text, bits, shift, scale, millis, is_null) in &rows {
                columns[0].push(Cell::short(bits >> shift, *scale).only_if(!is_null));
                columns[1].push(Cell::short_time(bits >> 30, *millis, is_null.then_some(60)));
                columns[2].push(heap.put_text(text.as_bytes()).only_if(*scale > 0));
            }
            let columns: Vec<_> = [Kind::Number, Kind::Time, Kind::Text].into_iter().zip(columns.iter().map(Vec::as_slice)).collect();
            let mut all = Keys::default();
            prop_assert!(stage_all(columns.clone(), &heap, &mut all));
            for row in 0..rows.len() {
                let mut plain = Vec::new();
                stage(columns.iter().map(|(kind, cells)| (*kind, cells[row])), &heap, &mut plain);
                prop_assert_eq!(all.get(row), plain);
            }
        }
    }
}
