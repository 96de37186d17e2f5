//! Fills a batch's columns from a block.
//!
//! Every field is text to a job. Where a format stores numbers or times and the job reads the field as one, the value
//! is taken as it is, which gives what spelling and reading it would.

use fearless_simd::{Level, dispatch};
use partwise_format::input::{Block, RowList, TypedColumn, WordType};

use crate::value::{Cell, Decimal, Heap, Kind, Time, TimeStyle};

const STRETCH: usize = 256;

/// Sets `column` to the job's column with this index in each of `rows`. The cells point into the block's bytes.
pub fn fill(index: usize, rows: RowList, block: &mut Block, nulls: &[String], column: &mut [Cell]) {
    let cell = |text: std::ops::Range<usize>| if text.is_empty() { Cell::NULL } else { Cell::text(text) };
    let Block { layout, bytes, columns, .. } = block;
    if let Some(value) = layout.folder_value(index) {
        bytes.extend_from_slice(value.as_bytes());
        column.fill(cell(bytes.len() - value.len()..bytes.len()));
    } else if !layout.is_typed {
        let slot = block.layout.slots[index];
        let mut bounds = [0; STRETCH];
        for (rows, column) in rows.chunks(STRETCH).zip(column.chunks_mut(STRETCH)) {
            if !block.column_bounds(rows, slot, &mut bounds[..column.len()]) {
                block.column(rows.rows, slot, column, cell);
                continue;
            }
            // A loop of its own can use vectors.
            dispatch!(Level::new(), _ => for (cell, &bounds) in column.iter_mut().zip(&bounds) {
                let (start, len) = (bounds as u32, ((bounds >> 32) as u32).wrapping_sub(bounds as u32 + 1));
                *cell = Cell(u64::from(start) << 32 | u64::from(len << 1 | 1)).only_if(len != 0);
            });
        }
    } else if columns[index].holds == WordType::Text {
        each_word(&columns[index], rows, column, |word| cell(TypedColumn::text_range(word)));
    } else {
        each_word(&columns[index], rows, column, |word| {
            let start = bytes.len();
            columns[index].holds.spell(word, bytes);
            Cell::text(start..bytes.len())
        });
    }
    for null in nulls {
        for cell in column.iter_mut() {
            if block.bytes[cell.range()].trim_ascii() == null.as_bytes() {
                *cell = Cell::NULL;
            }
        }
    }
}

/// Sets `out` to the values of `column` as `kind`. Returns false if only their text can tell what they are.
pub fn fill_typed(
    column: &TypedColumn,
    kind: Kind,
    rows: RowList,
    times: &TimeStyle,
    heap: &mut Heap,
    out: &mut [Cell],
) -> bool {
    let mut are_all_known = true;
    let mut known = |cell: Option<Cell>| {
        are_all_known &= cell.is_some();
        cell.unwrap_or_default()
    };
    match (column.holds, kind) {
        (WordType::Decimal { scale }, Kind::Number) => each_word(column, rows, out, |units| {
            let short = Cell::short(units, scale);
            if short.mantissa() == units { short } else { heap.put_unchecked(Decimal::new(units.into(), scale)) }
        }),
        (WordType::Decimal { scale: 0 }, Kind::Float) => {
            each_word(column, rows, out, |word| heap.put_float(word as f64))
        }
        (WordType::Double, Kind::Number) => each_word(column, rows, out, |bits| known(short_decimal(float(bits)))),
        (WordType::Double, Kind::Float) => {
            each_word(column, rows, out, |bits| known(float(bits).is_finite().then(|| heap.put_float(float(bits)))));
        }
        (WordType::Time { tick: 1000, is_utc }, Kind::Time) if times.is_plain() => {
            let (mut fractions, epoch) = (0, Cell::short_time(0, 0, is_utc.then_some(0)));
            each_word(column, rows, out, |micros| {
                // Counting from long before the calendar starts keeps the division unsigned.
                const LONG_AGO: u64 = 1 << 40;
                // A million is 64 * 15,625, and this times 15,625 is 1 in 64 bits. So it divides a multiple of a million
                // exactly, and turns any other number into one that is too large to be a quotient.
                const INVERSE: u64 = 0x790F_B656_68C2_6139;
                let since = (micros as u64).wrapping_add(LONG_AGO * 1_000_000).wrapping_mul(INVERSE).rotate_right(6);
                fractions |= since >> 44;
                Cell(Cell::short_time(since.wrapping_sub(LONG_AGO) as i64, 0, None).0 | epoch.0)
            });
            if fractions != 0 {
                each_word(column, rows, out, |micros| heap.put_time(time_of(micros, 1000, is_utc)));
            }
        }
        (WordType::Time { tick, is_utc }, Kind::Time) => each_word(column, rows, out, |ticks| {
            // With a constant tick, each division becomes a multiplication.
            let time = match tick {
                1 => time_of(ticks, 1, is_utc),
                1000 => time_of(ticks, 1000, is_utc),
                _ => time_of(ticks, 1_000_000, is_utc),
            };
            known(times.in_zone(time).ok().map(|time| heap.put_time(time)))
        }),
        (WordType::Date, Kind::Time) if times.is_plain() => {
            each_word(column, rows, out, |days| Cell::short_time(days * 86_400, 0, None));
        }
        _ => return false,
    }
    are_all_known
}

#[inline(always)]
fn each_word(column: &TypedColumn, rows: RowList, out: &mut [Cell], mut cell: impl FnMut(i64) -> Cell) {
    if let Some(indexes) = rows.indexes().filter(|_| column.is_null.is_empty()) {
        out.iter_mut().zip(&column.words[indexes]).for_each(|(out, &word)| *out = cell(word));
    } else if column.is_null.is_empty() {
        let words = &column.words[..];
        for (row, out) in rows.rows.iter().zip(out) {
            *out = cell(words[row.index()]);
        }
    } else {
        for (row, out) in rows.rows.iter().zip(out) {
            *out = if column.is_null[row.index()] { Cell::NULL } else { cell(column.words[row.index()]) };
        }
    }
}

#[inline(always)]
fn time_of(ticks: i64, tick: i64, is_utc: bool) -> Time {
    let in_a_second = 1_000_000_000 / tick;
    let nanos = (ticks.rem_euclid(in_a_second) * tick) as u32;
    Time { wall: ticks.div_euclid(in_a_second), nanos, offset: is_utc.then_some(0) }
}

fn float(bits: i64) -> f64 {
    f64::from_bits(bits as u64)
}

/// The shortest decimal that gives `float`, if it has at most 15 digits. No other of that length can give it too.
#[inline]
fn short_decimal(float: f64) -> Option<Cell> {
    let mut power = 1.0;
    for scale in 0..=15 {
        let units = (float * power + 0.5f64.copysign(float)) as i64;
        if units.unsigned_abs() >= 1_000_000_000_000_000 {
            break;
        } else if units as f64 / power == float {
            return Some(Cell::short(units, scale));
        }
        power *= 10.0;
    }
    None
}

#[cfg(test)]
mod tests {
    use partwise_format::input::Row;
    use proptest::prelude::*;

    use super::*;
    use crate::value::NumberStyle;

    /// The word as it prints when it is taken as it is, if it can be, and when it is spelled and read.
    fn both_ways(holds: WordType, word: i64, kind: Kind, times: &TimeStyle) -> (Option<Vec<u8>>, Vec<u8>) {
        let (column, mut heap) = (TypedColumn { holds, words: vec![word], is_null: Vec::new() }, Heap::default());
        let mut typed = [Cell::NULL];
        let is_known = fill_typed(&column, kind, RowList::in_order(&[Row::default()]), times, &mut heap, &mut typed);
        let text = heap.write_text(|bytes| holds.spell(word, bytes));
        let read = match kind {
            Kind::Number => NumberStyle::PLAIN.read(text, &mut heap),
            Kind::Float => NumberStyle::PLAIN.read_float(text, &mut heap),
            _ => times.read(text, &mut heap),
        };
        let [typed, read] = [typed[0], read].map(|cell| {
            let mut printed = Vec::new();
            heap.print(kind, cell, &mut printed);
            printed
        });
        (is_known.then_some(typed), read)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(500) })]

        #[test]
        fn typed_values_are_what_their_text_reads_as(bits: i64, shift in 0..64, scale in 0..19u8, is_utc: bool) {
            let word = bits >> shift;
            let double = (word as f64 / 10f64.powi(scale.into())).to_bits() as i64;
            let mut cases = vec![(WordType::Date, word % 700_000, Kind::Time)];
            for kind in [Kind::Number, Kind::Float] {
                cases.extend([(WordType::Decimal { scale }, word, kind), (WordType::Double, double, kind)]);
            }
            cases.extend([1, 1000, 1_000_000].map(|tick| (WordType::Time { tick, is_utc }, word / tick, Kind::Time)));
            cases.push((WordType::Time { tick: 1000, is_utc }, word / 1_000_000_000 * 1_000_000, Kind::Time));
            for times in [TimeStyle::default(), TimeStyle::new(&[], Some("Europe/Berlin")).unwrap()] {
                for &(holds, word, kind) in &cases {
                    if let (Some(typed), read) = both_ways(holds, word, kind, &times) {
                        prop_assert_eq!(typed, read, "{:?} {} as {:?}", holds, word, kind);
                    }
                }
            }
        }
    }
}
