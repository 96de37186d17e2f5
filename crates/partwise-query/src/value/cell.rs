//! A cell: any value in 64 bits, so that a column of every kind is one plain array.
//!
//! | Cell | Bits, from the high end |
//! |---|---|
//! | null | 0 |
//! | fault | its index in the heap plus 1, `0` |
//! | text | start in the heap (32), length (31), `1` |
//! | short number, truth value | mantissa (56), scale (6), `01` |
//! | short time, date | seconds (40), milliseconds (10), offset (12), `01` |
//! | float, any other number or time | its index in the heap, `11` |
//!
//! A fault is a value like any other, which spreads to whatever is computed from it. So `case`, `and` and `or` guard
//! their branches merely by not choosing them, and a row is bad only if a fault reaches what the job uses.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::ops::Range;

use partwise_base::counters::Mark;

use super::decimal::QUOTIENT_PLACES;
use super::{Advice, Decimal, Problem, Time};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cell(pub u64);

/// What the cells of a column hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Text,
    Number,
    Float,
    Time,
    /// A time at midnight with no offset, which prints without its clock.
    Date,
    Bool,
}

/// What cells point into.
#[derive(Default)]
pub struct Heap {
    /// Text, which is always UTF-8.
    pub bytes: Vec<u8>,
    pub numbers: Vec<Decimal>,
    pub floats: Vec<f64>,
    pub times: Vec<Time>,
    pub faults: Vec<Fault>,
    /// Whether a quotient that is not zero has been rounded to zero.
    pub has_lost_quotient: bool,
    /// What kernels have seen, on its way to the job's counters.
    pub marks: BTreeSet<Mark>,
}

/// How full a heap was.
#[derive(Clone, Copy)]
pub struct HeapMark([usize; 4]);

/// A value that needs no heap.
#[derive(Clone, Debug)]
pub enum OwnedValue {
    /// Null, or a short number or time.
    Short(Cell),
    Text(Vec<u8>),
    Number(Decimal),
    Float(f64),
    Time(Time),
}

/// Cheap to make, since a guarded branch may make one for every row.
#[derive(Clone, Copy, Debug)]
pub struct Fault {
    pub problem: Problem,
    /// The text at fault, or null.
    pub text: Cell,
    /// The step of the program that made it.
    pub step: usize,
}

const OVERFLOW: Problem =
    Problem::new("gives a number of more than 38 digits", &[Advice::Say("float(x) computes with 64-bit floats")]);

const SHORT: u64 = 0b01;
const WIDE: u64 = 0b11;
const NO_OFFSET: u64 = 0;
const ZERO_OFFSET: i32 = 2048;

impl Cell {
    pub const NULL: Self = Self(0);
    pub const TRUE: Self = Self::integer(1);
    pub const FALSE: Self = Self::integer(0);

    /// `number` fits 56 bits.
    #[inline(always)]
    pub const fn integer(number: i64) -> Self {
        Self::short(number, 0)
    }

    #[inline(always)]
    pub const fn short(mantissa: i64, scale: u8) -> Self {
        Self((mantissa << 8) as u64 | (scale as u64) << 2 | SHORT)
    }

    #[inline(always)]
    pub fn truth(holds: bool) -> Self {
        Self::integer(holds.into())
    }

    #[inline(always)]
    pub fn text(range: Range<usize>) -> Self {
        Self((range.start as u64) << 32 | ((range.end - range.start) as u64) << 1 | 1)
    }

    /// Itself or null, without a branch.
    #[inline(always)]
    pub fn only_if(self, holds: bool) -> Self {
        Self(self.0 & u64::from(holds).wrapping_neg())
    }

    /// `millis` is below 1000, and `offset` whole minutes.
    #[inline(always)]
    pub fn short_time(wall: i64, millis: u32, offset: Option<i32>) -> Self {
        let offset = offset.map_or(NO_OFFSET, |offset| (offset / 60 + ZERO_OFFSET) as u64);
        Self((wall << 24) as u64 | u64::from(millis) << 14 | offset << 2 | SHORT)
    }

    /// Of a short time.
    #[inline(always)]
    pub fn time(self) -> Time {
        let (millis, offset) = (self.0 >> 14 & 0x3FF, self.0 >> 2 & 0xFFF);
        let offset = (offset != NO_OFFSET).then_some((offset as i32 - ZERO_OFFSET) * 60);
        Time { wall: self.0 as i64 >> 24, nanos: millis as u32 * 1_000_000, offset }
    }

    /// Whether both are short numbers of one scale.
    #[inline(always)]
    pub fn is_like(self, other: Self) -> bool {
        self.is_short() & (self.0 as u8 == other.0 as u8)
    }

    /// The sum or the difference of numbers that are alike, without a branch; otherwise null.
    #[inline(always)]
    pub fn plus_like<const SIGN: i64>(self, other: Self) -> Self {
        let sum = Self(self.0.wrapping_add((other.0 & !0xFF).wrapping_mul(SIGN as u64)));
        sum.only_if(self.is_like(other) & (sum.mantissa() == self.mantissa() + SIGN * other.mantissa()))
    }

    #[inline(always)]
    pub fn is_value(self) -> bool {
        self.0 & 1 == 1
    }

    #[inline(always)]
    pub fn is_fault(self) -> bool {
        !self.is_value() && self != Self::NULL
    }

    /// Of a text; empty for null.
    #[inline(always)]
    pub fn range(self) -> Range<usize> {
        let start = (self.0 >> 32) as usize;
        start..start + (self.0 as u32 >> 1) as usize
    }

    /// Of a number or a time: whether it is a value that needs no heap.
    #[inline(always)]
    pub fn is_short(self) -> bool {
        self.0 & 0b11 == SHORT
    }

    /// Of a number or a time: its place in the heap, if it has one.
    #[inline(always)]
    pub fn index(self) -> Option<usize> {
        (self.0 & 0b11 == WIDE).then_some(self.0 as usize >> 2)
    }

    pub fn at_index(index: usize) -> Self {
        Self((index as u64) << 2 | WIDE)
    }

    /// Of a short number.
    #[inline(always)]
    pub fn mantissa(self) -> i64 {
        self.0 as i64 >> 8
    }

    #[inline(always)]
    pub fn scale(self) -> u8 {
        self.0 as u8 >> 2
    }

    /// A number that is short and has no fraction.
    #[inline(always)]
    pub fn as_integer(self) -> Option<i64> {
        (self.0 as u8 == SHORT as u8).then(|| self.mantissa())
    }

    /// Two short numbers at their longer scale, if both still are short there.
    #[inline(always)]
    pub fn aligned(self, other: Self) -> Option<(Self, Self)> {
        if self.0 as u8 == other.0 as u8 {
            return self.is_short().then_some((self, other));
        }
        let scale = self.scale().max(other.scale());
        let rescaled = |cell: Self| {
            let power = POWERS_OF_TEN.get(usize::from(scale - cell.scale())).filter(|_| cell.is_short())?;
            Some(Self::short((cell.0 as i64 & !0xFF).checked_mul(*power)? >> 8, scale))
        };
        rescaled(self).zip(rescaled(other))
    }

    /// The sum of two numbers, if they and it are short.
    #[inline(always)]
    pub fn plus(self, other: Self) -> Option<Self> {
        let (a, b) = self.aligned(other)?;
        (a.0 as i64).checked_add(b.0 as i64 & !0xFF).map(|sum| Self(sum as u64))
    }

    #[inline(always)]
    pub fn minus(self, other: Self) -> Option<Self> {
        let (a, b) = self.aligned(other)?;
        (a.0 as i64).checked_sub(b.0 as i64 & !0xFF).map(|difference| Self(difference as u64))
    }

    #[inline(always)]
    pub fn times(self, other: Self) -> Option<Self> {
        let scale = self.scale() + other.scale();
        (self.is_short() && other.is_short() && scale <= Decimal::DIGITS).then_some(())?;
        Some(Self::short((self.0 as i64 & !0xFF).checked_mul(other.mantissa())? >> 8, scale))
    }

    /// As [`Decimal::over`], if both numbers and the quotient are short, and it is not lost by rounding.
    #[inline]
    pub fn over(self, other: Self) -> Option<Self> {
        (self.is_short() && other.is_short() && other.mantissa() != 0).then_some(())?;
        let power = POWERS_OF_TEN.get(usize::from((QUOTIENT_PLACES + other.scale()).checked_sub(self.scale())?))?;
        let dividend = u128::from(self.mantissa().unsigned_abs()) * *power as u128;
        let divisor = u128::from(other.mantissa().unsigned_abs());
        let (mut digits, mut scale) = (u64::try_from((dividend + divisor / 2) / divisor).ok()?, QUOTIENT_PLACES);
        for (places, power) in [(8, 100_000_000), (4, 10_000), (2, 100), (1, 10)] {
            if places <= scale && digits.is_multiple_of(power) {
                (digits, scale) = (digits / power, scale - places);
            }
        }
        let sign = if (self.mantissa() < 0) == (other.mantissa() < 0) { 1 } else { -1 };
        (digits < 1 << 55 && (digits != 0 || dividend == 0)).then(|| Self::short(sign * digits as i64, scale))
    }
}

pub const POWERS_OF_TEN: [i64; 18] = {
    let (mut powers, mut at) = ([1; 18], 1);
    while at < powers.len() {
        powers[at] = powers[at - 1] * 10;
        at += 1;
    }
    powers
};

impl Heap {
    #[inline]
    pub fn mark(&self) -> HeapMark {
        HeapMark([self.bytes.len(), self.numbers.len(), self.floats.len(), self.times.len()])
    }

    /// Frees the faults, and all that was added since `mark`.
    #[inline]
    pub fn rewind(&mut self, HeapMark([bytes, numbers, floats, times]): HeapMark) {
        self.bytes.truncate(bytes);
        self.numbers.truncate(numbers);
        self.floats.truncate(floats);
        self.times.truncate(times);
        self.faults.clear();
    }

    /// Frees all but the first `len` bytes.
    pub fn reset(&mut self, len: usize) {
        self.rewind(HeapMark([len, 0, 0, 0]));
    }

    #[inline(always)]
    pub fn text(&self, cell: Cell) -> &[u8] {
        &self.bytes[cell.range()]
    }

    #[inline]
    pub fn str(&self, cell: Cell) -> &str {
        str::from_utf8(self.text(cell)).unwrap_or_default()
    }

    #[inline]
    pub fn number(&self, cell: Cell) -> Decimal {
        cell.index().map_or_else(|| Decimal::new(cell.mantissa().into(), cell.scale()), |index| self.numbers[index])
    }

    #[inline(always)]
    pub fn float(&self, cell: Cell) -> f64 {
        self.floats[cell.0 as usize >> 2]
    }

    #[inline(always)]
    pub fn time(&self, cell: Cell) -> Time {
        cell.index().map_or_else(|| cell.time(), |index| self.times[index])
    }

    #[cold]
    pub fn fault(&mut self, problem: impl Into<Problem>, text: Cell) -> Cell {
        self.faults.push(Fault { problem: problem.into(), text, step: 0 });
        Cell((self.faults.len() as u64) << 1)
    }

    pub fn fault_in(&self, cell: Cell) -> Option<Fault> {
        cell.is_fault().then(|| self.faults[(cell.0 >> 1) as usize - 1])
    }

    /// The text that `write` appends. It may copy from the text that is already there.
    #[inline]
    pub fn write_text(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Cell {
        let start = self.bytes.len();
        write(&mut self.bytes);
        if self.has_room(0) {
            return Cell::text(start..self.bytes.len());
        }
        self.bytes.truncate(start);
        self.too_much_text()
    }

    /// Whether cells could still point at so many more bytes.
    pub fn has_room(&self, more: usize) -> bool {
        self.bytes.len().saturating_add(more) <= i32::MAX as usize
    }

    pub fn too_much_text(&mut self) -> Cell {
        self.fault("gives more than 2 GiB of text", Cell::NULL)
    }

    #[inline]
    pub fn put_text(&mut self, text: &[u8]) -> Cell {
        self.write_text(|bytes| bytes.extend_from_slice(text))
    }

    /// `None` stands for an overflow.
    pub fn put_number(&mut self, number: Option<Decimal>) -> Cell {
        match number.and_then(Decimal::checked) {
            Some(number) => self.put_unchecked(number),
            None => self.fault(OVERFLOW, Cell::NULL),
        }
    }

    /// For a sum on its way, which may have any number of digits.
    pub fn put_unchecked(&mut self, number: Decimal) -> Cell {
        if (-(1 << 55)..1 << 55).contains(&i64::try_from(number.mantissa).unwrap_or(i64::MAX)) {
            return Cell::short(number.mantissa.as_i64(), number.scale);
        }
        self.numbers.push(number);
        Cell::at_index(self.numbers.len() - 1)
    }

    /// A fault, unless it is finite.
    #[inline(always)]
    pub fn put_float(&mut self, float: f64) -> Cell {
        if !float.is_finite() {
            return self.fault("gives no finite number", Cell::NULL);
        }
        self.floats.push(float);
        Cell::at_index(self.floats.len() - 1)
    }

    #[inline(always)]
    pub fn put_time(&mut self, time: Time) -> Cell {
        if !time.nanos.is_multiple_of(1_000_000) || time.offset.is_some_and(|offset| offset % 60 != 0) {
            self.times.push(time);
            return Cell::at_index(self.times.len() - 1);
        }
        Cell::short_time(time.wall, time.nanos / 1_000_000, time.offset)
    }

    /// `cell` is no fault.
    pub fn value(&self, kind: Kind, cell: Cell) -> OwnedValue {
        match (kind, cell.index()) {
            (Kind::Text, _) if cell.is_value() => OwnedValue::Text(self.text(cell).into()),
            (Kind::Time, Some(index)) => OwnedValue::Time(self.times[index]),
            (Kind::Float, Some(index)) => OwnedValue::Float(self.floats[index]),
            (_, Some(index)) => OwnedValue::Number(self.numbers[index]),
            _ => OwnedValue::Short(cell),
        }
    }

    pub fn put(&mut self, value: &OwnedValue) -> Cell {
        match value {
            OwnedValue::Short(cell) => *cell,
            OwnedValue::Text(text) => self.put_text(text),
            OwnedValue::Number(number) => self.put_unchecked(*number),
            OwnedValue::Float(float) => self.put_float(*float),
            OwnedValue::Time(time) => self.put_time(*time),
        }
    }

    /// Says which step made the faults among `cells`.
    pub fn blame(&mut self, cells: &[Cell], step: usize) {
        for cell in cells.iter().filter(|cell| cell.is_fault()) {
            self.faults[(cell.0 >> 1) as usize - 1].step = step;
        }
    }

    /// Of two values.
    #[inline(always)]
    pub fn compare(&self, kind: Kind, a: Cell, b: Cell) -> Ordering {
        match kind {
            Kind::Text => self.text(a).cmp(self.text(b)),
            Kind::Float => self.float(a).partial_cmp(&self.float(b)).unwrap_or(Ordering::Equal),
            Kind::Time | Kind::Date => self.time(a).instant().cmp(&self.time(b).instant()),
            Kind::Number | Kind::Bool => match a.aligned(b) {
                Some((a, b)) => a.mantissa().cmp(&b.mantissa()),
                None => self.number(a).compare(self.number(b)),
            },
        }
    }

    /// Null prints as nothing.
    #[inline(always)]
    pub fn print(&self, kind: Kind, cell: Cell, out: &mut Vec<u8>) {
        match kind {
            _ if !cell.is_value() => {}
            Kind::Text => out.extend_from_slice(self.text(cell)),
            Kind::Number if cell.is_short() => super::number::print_short(cell, out),
            Kind::Number => self.number(cell).print(out),
            Kind::Float => super::float::print(self.float(cell), out),
            Kind::Time => self.time(cell).print(out),
            Kind::Date => self.time(cell).print_date(out),
            Kind::Bool => out.extend_from_slice(if cell == Cell::TRUE { b"true" } else { b"false" }),
        }
    }

    /// The value as it prints.
    pub fn put_printed(&mut self, kind: Kind, cell: Cell) -> Cell {
        let mut bytes = std::mem::take(&mut self.bytes);
        let start = bytes.len();
        self.print(kind, cell, &mut bytes);
        self.bytes = bytes;
        if self.has_room(0) { Cell::text(start..self.bytes.len()) } else { self.too_much_text() }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn number() -> impl Strategy<Value = Decimal> {
        (any::<i64>(), 0..64u32, prop_oneof![0..3u8, 0..=38u8])
            .prop_map(|(bits, shift, scale)| Decimal::new((bits >> shift).into(), scale))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(5000) })]

        #[test]
        fn short_numbers_agree_with_decimals(a in number(), b in number()) {
            let mut heap = Heap::default();
            let (x, y) = (heap.put_number(Some(a)), heap.put_number(Some(b)));
            let like = |cell: Cell| cell.is_value().then_some(cell);
            let pairs = [(Some(x), Some(a)), (x.plus(y), a.plus(b)), (x.minus(y), a.plus(b.negated())), (x.times(y), a.times(b)), (x.over(y), x.over(y).and_then(|_| a.over(b))), (like(x.plus_like::<1>(y)), a.plus(b)), (like(x.plus_like::<-1>(y)), a.plus(b.negated()))];
            for (short, plain) in pairs.into_iter().filter_map(|(short, plain)| Some((short?, plain.unwrap()))) {
                let (mut fast, mut slow) = (Vec::new(), Vec::new());
                heap.print(Kind::Number, short, &mut fast);
                plain.print(&mut slow);
                prop_assert_eq!(fast, slow);
            }
            prop_assert_eq!(heap.compare(Kind::Number, x, y), a.compare(b));
        }
    }
}
