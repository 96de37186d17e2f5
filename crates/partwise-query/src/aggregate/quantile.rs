//! `median` and `quantile`. A group's state is all its values, in no order, so nothing is ever sorted.
//!
//! The map side chains each group's values in blocks. The reduce side spools the pieces that it is sent, and
//! selects the two values around the wanted rank: at once if the group fits in memory, or else in a few passes.

use ethnum::I256;
use partwise_base::Result;

use super::chains::{Chains, Link};
use super::plan::{AggregateCall, Arrival};
use super::state::{Aggregate, HeldStates, ReduceRoom, RowPlace, ValueBatch};
use crate::builder::{Type, Typed};
use crate::spool::{Bookmark, RecordSpool};
use crate::value::encode::{self, take_array};
use crate::value::{Cell, Decimal, Heap, Kind, POWERS_OF_TEN, QUOTIENT_PLACES, Rounding, power_of_ten};

pub fn bind(call: &mut AggregateCall) -> Result<Typed> {
    let (value, share) = (call.numeric_value()?, share(call)?);
    let is_float = value.of == Type::Float;
    call.using(&format!("quantile {share:?}"), (&value, Arrival::Combined), value.of, move |room: &ReduceRoom| {
        Quantile::new(share, is_float, room)
    })
}

fn share(AggregateCall { call, .. }: &mut AggregateCall) -> Result<Decimal> {
    let Some(arg) = call.args.get(1) else { return Ok(Decimal::new(5, 1)) };
    let (typed, mut heap) = (call.builder.convert(arg, Type::Number)?, Heap::default());
    let cell = call.builder.as_constant(&typed).map(|share| heap.put(share)).filter(|cell| cell.is_value());
    match cell.map(|cell| heap.number(cell).trimmed()) {
        Some(share) if share.scale <= 18 && share.mantissa >= 0 && share.mantissa <= power_of_ten(share.scale) => {
            Ok(share)
        }
        _ => Err(arg.span.mistake("the share is a fixed number from 0 to 1, such as 0.95")),
    }
}

pub struct Quantile {
    share: Decimal,
    is_float: bool,
    /// On the map side: a float's bits, or a number's cell. A slot holds its group's link.
    values: Chains,
    /// What those cells point into.
    wide: Heap,
    /// On the reduce side.
    spool: RecordSpool,
    spooled: HeldStates<SpooledGroup>,
    selection: Vec<i64>,
    /// The bytes that a selection may take.
    room: usize,
}

/// A group's values in the spool.
#[derive(Clone, Copy, Default)]
struct SpooledGroup {
    start: Bookmark,
    count: u64,
    /// The longest.
    scale: u8,
    has_wide: bool,
}

/// A pair ends with the block that gives it so many values.
const PIECE: u16 = 1024;

impl Aggregate for Quantile {
    #[inline(always)]
    fn add(&mut self, slot: &mut Cell, value: Cell, _: RowPlace, heap: &mut Heap) -> Result {
        self.values.push(slot, word_of(value, self.is_float, heap, &mut self.wide));
        Ok(())
    }

    fn add_all(&mut self, slots: &mut [Cell], stride: usize, rows: ValueBatch, heap: &mut Heap) -> Result {
        let Self { values, wide, is_float, .. } = self;
        let word = |at: usize| (rows.values[at] != Cell::NULL).then(|| word_of(rows.values[at], *is_float, heap, wide));
        values.push_all(slots, stride, rows.groups, word);
        Ok(())
    }

    /// Encoded numbers or the bits of floats; then their count (2 bytes), their longest scale, and whether any is wide.
    fn write(&mut self, slot: &mut Cell, out: &mut Vec<u8>) -> bool {
        let (mut list, mut count, mut scale, mut has_wide) = (Link::of(*slot), 0, 0, false);
        while list != Link::EMPTY && count < PIECE {
            let words;
            (words, list) = self.values.split_last(list);
            count += words.len() as u16;
            if self.is_float {
                out.extend(words.iter().flat_map(|word| word.to_le_bytes()));
            } else if words.iter().fold(true, |all, &word| all & Cell(word).is_short()) {
                scale = scale.max(put_short_numbers(words, out));
            } else {
                has_wide = true;
                for &word in words {
                    scale = scale.max(self.wide.number(Cell(word)).scale);
                    encode::put(Kind::Number, Cell(word), &self.wide, out);
                }
            }
        }
        out.extend_from_slice(&count.to_le_bytes());
        out.extend_from_slice(&[scale, has_wide.into()]);
        *slot = Cell::at_index(list.0);
        list != Link::EMPTY
    }

    fn merge(&mut self, slot: &mut Cell, written: &[u8], _: &mut Heap) -> Result {
        let (values, count, [scale, has_wide]) = split_piece(written);
        let group = self.spooled.get_or(slot, || SpooledGroup { start: self.spool.end(), ..SpooledGroup::default() });
        group.count += u64::from(count);
        group.scale = group.scale.max(scale);
        group.has_wide |= has_wide != 0;
        self.spool.push(|out| out.extend_from_slice(values))
    }

    fn join_pieces(&self, joined: &mut Vec<u8>, piece: &[u8]) -> Option<bool> {
        let ((old, old_count, old_marks), (values, count, marks)) = (split_piece(joined), split_piece(piece));
        if old_count > 0 && old_count + count > PIECE {
            return Some(false);
        }
        joined.truncate(old.len());
        joined.extend_from_slice(values);
        joined.extend_from_slice(&(old_count + count).to_le_bytes());
        joined.extend_from_slice(&[old_marks[0].max(marks[0]), old_marks[1] | marks[1]]);
        Some(true)
    }

    fn result(&mut self, slot: Cell, heap: &mut Heap) -> Result<Cell> {
        let group = *self.spooled.get(slot);
        if let Some(result) = self.short_result(group)? {
            return Ok(result);
        }
        let (rank, fraction) =
            Decimal { mantissa: self.share.mantissa * I256::from(group.count - 1), ..self.share }.split();
        let (rank, is_between) = (rank as u64, fraction != 0);
        if self.is_float {
            // With this change, and it is its own inverse, floats' bits compare as integers.
            let ordered = |bits: i64| bits ^ ((bits >> 63) as u64 >> 1) as i64;
            let pair =
                self.neighbours(group, rank, is_between, |bytes| ordered(i64::from_le_bytes(take_array(bytes))))?;
            let [low, high] = pair.map(|bits| f64::from_bits(ordered(bits) as u64));
            let fraction = fraction as f64 / 10f64.powi(self.share.scale.into());
            return Ok(heap.put_float((low * (1.0 - fraction) + high * fraction).clamp(low, high)));
        }
        let mut passing = Heap::default();
        let [low, high] = if group.has_wide || group.scale > 18 {
            self.neighbours(group, rank, is_between, |bytes| {
                passing.reset(0);
                let cell = encode::take(Kind::Number, bytes, &mut passing);
                let number = passing.number(cell);
                number.mantissa.wrapping_mul(power_of_ten(group.scale - number.scale))
            })?
        } else {
            let pair = self.neighbours(group, rank, is_between, |bytes| {
                let cell = encode::take(Kind::Number, bytes, &mut passing);
                i128::from(cell.mantissa()) * i128::from(10i64.pow((group.scale - cell.scale()).into()))
            })?;
            pair.map(I256::from)
        };
        let step = (high - low).checked_mul(fraction.into());
        let step = step.map(|mantissa| Decimal { mantissa, scale: group.scale + self.share.scale });
        let exact = step.and_then(|step| step.plus(Decimal { mantissa: low, scale: group.scale }));
        let rounded = exact.map(|exact| exact.rounded(QUOTIENT_PLACES.into(), Rounding::HalfAwayFromZero).trimmed());
        heap.has_lost_quotient |=
            exact.zip(rounded).is_some_and(|(exact, rounded)| exact.mantissa != 0 && rounded.mantissa == 0);
        Ok(heap.put_number(rounded))
    }

    fn memory(&self) -> usize {
        self.values.memory() + size_of_val(&self.wide.numbers[..])
    }

    fn prefetch(&self, slot: Cell) {
        self.values.prefetch_last(Link::of(slot));
    }
}

#[inline(always)]
fn word_of(value: Cell, is_float: bool, heap: &Heap, wide: &mut Heap) -> u64 {
    match value.index() {
        None => value.0,
        Some(_) if is_float => heap.float(value).to_bits(),
        Some(_) => wide.put_unchecked(heap.number(value)).0,
    }
}

/// Returns their longest scale.
#[inline(always)]
fn put_short_numbers(cells: &[u64], out: &mut Vec<u8>) -> u8 {
    let (mut at, mut scale) = (out.len(), 0);
    out.resize(at + encode::SHORT_NUMBER_BYTES * cells.len(), 0);
    let room = &mut out[..];
    for &cell in cells {
        let (bytes, len) = encode::short_number(Cell(cell));
        room[at..at + bytes.len()].copy_from_slice(&bytes);
        (at, scale) = (at + len, scale.max(Cell(cell).scale()));
    }
    out.truncate(at);
    scale
}

/// A piece's values, their count, and then their longest scale and whether any is wide.
#[inline(always)]
fn split_piece(piece: &[u8]) -> (&[u8], u16, [u8; 2]) {
    let (values, &[low, high, scale, has_wide]) = piece.split_last_chunk().unwrap_or((&[], &[0; 4]));
    (values, u16::from_le_bytes([low, high]), [scale, has_wide])
}

impl Quantile {
    pub fn new(share: Decimal, is_float: bool, room: &ReduceRoom) -> Self {
        let (values, wide, spooled, selection) = Default::default();
        let spool = RecordSpool::new(room.bytes / 2, &room.temp_dir);
        Self { share, is_float, values, wide, spool, spooled, selection, room: room.bytes / 2 }
    }

    /// The result in plain integers, for a group of short numbers that fits in memory, if it needs no rounding.
    fn short_result(&mut self, group: SpooledGroup) -> Result<Option<Cell>> {
        let mut scale = group.scale + self.share.scale;
        if self.is_float || group.has_wide || scale > QUOTIENT_PLACES || group.count > (self.room / 8) as u64 {
            return Ok(None);
        }
        let (mut replay, mut has_overflowed) = (self.spool.replay(group.start)?, false);
        self.selection.resize(group.count as usize, 0);
        let mut left = &mut self.selection[..];
        while !left.is_empty() {
            replay.next(|page| {
                let (mut bytes, mut count) = (*page, 0);
                while count < left.len() && !bytes.is_empty() {
                    let cell = encode::take_short_number(&mut bytes);
                    let power = POWERS_OF_TEN[usize::from(group.scale - cell.scale())];
                    let (units, overflows) = cell.mantissa().overflowing_mul(power);
                    (left[count], count, has_overflowed) = (units, count + 1, has_overflowed | overflows);
                }
                (*page, left) = (bytes, &mut std::mem::take(&mut left)[count..]);
            })?;
        }
        let whole = POWERS_OF_TEN[usize::from(self.share.scale)];
        let Some(place) = self.share.mantissa.as_i64().checked_mul(group.count as i64 - 1) else { return Ok(None) };
        let (_, &mut low, above) = self.selection.select_nth_unstable((place / whole) as usize);
        let high = above.iter().copied().min().unwrap_or(low);
        let exact =
            i128::from(low) * i128::from(whole) + (i128::from(high) - i128::from(low)) * i128::from(place % whole);
        if has_overflowed || exact.unsigned_abs() >= 1 << 55 {
            return Ok(None);
        }
        let mut units = exact as i64;
        while scale > 0 && units % 10 == 0 {
            (units, scale) = (units / 10, scale - 1);
        }
        Ok(Some(Cell::short(units, scale)))
    }

    /// The value with this rank from 0; and the next if `is_between`, or else the same again.
    fn neighbours<T: Copy + Ord>(
        &self,
        group: SpooledGroup,
        rank: u64,
        is_between: bool,
        mut read: impl FnMut(&mut &[u8]) -> T,
    ) -> Result<[T; 2]> {
        let most = (self.room / size_of::<T>()).max(1024);
        let mut scan = |visit: &mut dyn FnMut(&[T])| {
            let (mut replay, mut left) = (self.spool.replay(group.start)?, group.count);
            let mut batch = Vec::with_capacity(left.min(PIECE.into()) as usize);
            while left > 0 {
                batch.clear();
                for _ in 0..left.min(PIECE.into()) {
                    batch.push(replay.next(&mut read)?);
                }
                left -= batch.len() as u64;
                visit(&batch);
            }
            Ok(())
        };
        match select(&mut scan, rank, group.count, most)? {
            (value, _) if !is_between => Ok([value; 2]),
            (value, Some(next)) => Ok([value, next]),
            (value, None) => Ok([value, select(&mut scan, rank + 1, group.count, most)?.0]),
        }
    }
}

/// The value with this rank among the `count` that `scan` visits, and the next if that came to light too. It holds at
/// most `most` values. While there are more candidates, it cuts them into ranges by a sample, and keeps one range.
fn select<T: Copy + Ord>(
    scan: &mut impl FnMut(&mut dyn FnMut(&[T])) -> Result,
    mut rank: u64,
    mut count: u64,
    most: usize,
) -> Result<(T, Option<T>)> {
    const RANGES: usize = 64;
    // The candidates lie strictly between these.
    let (mut low, mut high) = (None, None);
    loop {
        let is_candidate =
            move |value: &&T| low.is_none_or(|low| low < **value) && high.is_none_or(|high| **value < high);
        let stride = count.div_ceil(most as u64);
        let (mut sample, mut to_skip) = (Vec::with_capacity(count.div_ceil(stride) as usize), 0);
        scan(&mut |values| {
            for &value in values.iter().filter(is_candidate) {
                if to_skip == 0 {
                    sample.push(value);
                    to_skip = stride;
                }
                to_skip -= 1;
            }
        })?;
        if stride == 1 {
            let (_, value, above) = sample.select_nth_unstable(rank as usize);
            return Ok((*value, above.iter().min().copied()));
        }
        sample.sort_unstable();
        let mut cuts: Vec<_> = sample.iter().copied().step_by(sample.len().div_ceil(RANGES)).collect();
        cuts.dedup();
        // Those below the first cut, those equal to it, those below the second, and so on.
        let mut counts = vec![0; 2 * cuts.len() + 1];
        scan(&mut |values| {
            for value in values.iter().filter(is_candidate) {
                counts[cuts.binary_search(value).map_or_else(|above| 2 * above, |equal| 2 * equal + 1)] += 1;
            }
        })?;
        let mut at = 0;
        while rank >= counts[at] {
            rank -= counts[at];
            at += 1;
        }
        if at % 2 == 1 {
            return Ok((cuts[at / 2], (rank + 1 < counts[at]).then_some(cuts[at / 2])));
        }
        (low, high) = (cuts[..at / 2].last().copied().or(low), cuts.get(at / 2).copied().or(high));
        count = counts[at];
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// With no room, no group takes the short way.
    fn quantile_of(values: &[Cell], share: Decimal, room: usize) -> String {
        let room = ReduceRoom { bytes: room, temp_dir: std::env::temp_dir(), longest_text: 0 };
        let (mut quantile, mut heap) = (Quantile::new(share, false, &room), Heap::default());
        let (mut added, mut merged, mut has_more) = (Cell::NULL, Cell::NULL, true);
        for &value in values {
            quantile.add(&mut added, value, RowPlace::default(), &mut heap).unwrap();
        }
        while has_more {
            let mut piece = Vec::new();
            has_more = quantile.write(&mut added, &mut piece);
            quantile.merge(&mut merged, &piece, &mut heap).unwrap();
        }
        assert_eq!(quantile.spooled.get(merged).count, values.len() as u64);
        let (result, mut printed) = (quantile.result(merged, &mut heap).unwrap(), Vec::new());
        heap.print(Kind::Number, result, &mut printed);
        String::from_utf8(printed).unwrap()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(300) })]

        #[test]
        fn the_short_result_is_the_plain_one(
            values in prop::collection::vec((any::<i64>(), 0..5u8), 1..150),
            shift in 8..64u32,
            percent in 0..=100i128,
        ) {
            let values: Vec<_> = values.iter().map(|&(bits, scale)| Cell::short(bits >> shift, scale)).collect();
            let share = Decimal::new(percent, 2).trimmed();
            prop_assert_eq!(quantile_of(&values, share, 1 << 20), quantile_of(&values, share, 0));
        }

        #[test]
        fn selecting_agrees_with_sorting(
            values in prop::collection::vec(prop_oneof![0..3, 0..1000], 1..300),
            rank: prop::sample::Index,
            most in 1..400usize,
        ) {
            let (rank, mut sorted) = (rank.index(values.len()), values.clone());
            sorted.sort();
            let mut scan = |visit: &mut dyn FnMut(&[i32])| {
                values.chunks(7).for_each(visit);
                Ok(())
            };
            let (value, next) = super::select(&mut scan, rank as u64, values.len() as u64, most).unwrap();
            prop_assert_eq!(value, sorted[rank]);
            prop_assert!(next.is_none() || next.as_ref() == sorted.get(rank + 1));
        }
    }
}
