//! The aggregates that keep a small state for each group, which rows and partial states change in the same way.
//! No result depends on the order of the changes.

use std::cmp::Ordering;

use ethnum::I256;
use partwise_base::{Error, Result};
use partwise_engine::cache;

use crate::value::{Cell, Decimal, Heap, Kind, Time, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fold {
    Sum,
    /// The value that compares so with all others.
    Extreme(Kind, Ordering),
    /// The value whose position in the input does.
    Placed(Kind, Ordering),
}

impl Fold {
    fn kind(self) -> Kind {
        match self {
            Self::Sum => Kind::Number,
            Self::Extreme(kind, _) | Self::Placed(kind, _) => kind,
        }
    }

    /// Whether a short value needs neither its row nor its heap.
    pub fn takes_bare_cells(self) -> bool {
        self.kind() != Kind::Text && !matches!(self, Self::Placed(..))
    }

    /// The value, then perhaps its position.
    fn cells(self) -> usize {
        1 + usize::from(matches!(self, Self::Placed(..)))
    }
}

/// The states of numbered groups, side by side at a fixed stride. A state is null, a short value, or an index in `held`.
pub struct States {
    /// Each with its place in the stride.
    folds: Vec<(Fold, usize)>,
    stride: usize,
    cells: Vec<Cell>,
    held: Vec<Value>,
    text_bytes: usize,
}

/// In a pair's value, these stand for a cell whose value follows. No short cell ends in these bits.
const TEXT: u64 = 0b010;
const NUMBER: u64 = 0b011;
const FLOAT: u64 = 0b110;
const TIME: u64 = 0b111;

impl States {
    pub fn new(folds: impl Iterator<Item = Fold>) -> Self {
        let mut stride = 0;
        let folds = folds.map(|fold| {
            stride += fold.cells();
            (fold, stride - fold.cells())
        });
        Self { folds: folds.collect(), stride, cells: Vec::new(), held: Vec::new(), text_bytes: 0 }
    }

    /// Gives new groups null states.
    #[inline]
    pub fn grow(&mut self, groups: usize) {
        cache::reserve(&mut self.cells, groups * self.stride);
        self.cells.resize(groups * self.stride, Cell::NULL);
    }

    #[inline(always)]
    pub fn prefetch(&self, group: usize) {
        // A group's states may straddle two cache lines.
        cache::prefetch(&self.cells, group * self.stride);
        cache::prefetch(&self.cells, (group * self.stride + self.stride).wrapping_sub(1));
    }

    pub fn memory(&self) -> usize {
        size_of_val(&self.cells[..]) + size_of_val(&self.held[..]) + self.text_bytes
    }

    pub fn clear(&mut self) {
        self.cells.clear();
        self.held.clear();
        self.text_bytes = 0;
    }

    /// Adds each of `values` to the group at the same index, in the fold with this index.
    pub fn add_column(
        &mut self,
        index: usize,
        groups: &[u32],
        values: &[Cell],
        position: impl Fn(usize) -> u64,
        heap: &mut Heap,
    ) -> Result {
        let ((fold, offset), stride) = (self.folds[index], self.stride);
        let place = |at: usize| groups[at] as usize * stride + offset;
        if fold != Fold::Sum {
            (0..).zip(values).for_each(|(at, &value)| self.offer(fold, place(at), value, position(at), heap));
            return Ok(());
        }
        let mut at = 0;
        while at < values.len() {
            at +=
                add_while_short(self.cells.get_mut(offset..).unwrap_or_default(), stride, &groups[at..], &values[at..]);
            if let Some(&value) = values.get(at) {
                self.add_to_sum(place(at), value, heap)?;
                at += 1;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn add_to_sum(&mut self, place: usize, value: Cell, heap: &mut Heap) -> Result {
        let state = &mut self.cells[place];
        match short_sum(*state, value) {
            Some(sum) => *state = sum,
            None if value == Cell::NULL => {}
            None => return self.add_to_sum_plainly(place, heap.number(value)),
        }
        Ok(())
    }

    #[inline(never)]
    fn add_to_sum_plainly(&mut self, place: usize, value: Decimal) -> Result {
        let state = self.cells[place];
        let sum = match state.index().map(|index| &self.held[index]) {
            Some(Value::Number(sum)) => *sum,
            _ => Decimal::new(state.mantissa().into(), state.scale()),
        };
        *self.hold(place) =
            Value::Number(sum.plus(value).ok_or_else(|| Error::failed("a sum has more than 38 digits"))?);
        Ok(())
    }

    fn hold(&mut self, place: usize) -> &mut Value {
        let index = self.cells[place].index().unwrap_or_else(|| {
            self.held.push(Value::Short(Cell::NULL));
            self.held.len() - 1
        });
        self.cells[place] = Cell::at_index(index);
        &mut self.held[index]
    }

    #[inline(always)]
    fn offer(&mut self, fold: Fold, place: usize, value: Cell, position: u64, heap: &mut Heap) {
        let (state, kind) = (self.cells[place], fold.kind());
        let wins = match fold {
            _ if value == Cell::NULL => false,
            _ if state == Cell::NULL => true,
            Fold::Placed(_, wanted) => position.cmp(&self.cells[place + 1].0) == wanted,
            Fold::Extreme(_, wanted) => self.beats(kind, wanted, value, state, heap),
            Fold::Sum => false,
        };
        if wins {
            self.set(kind, place, value, heap);
            if let Fold::Placed(..) = fold {
                self.cells[place + 1] = Cell(position);
            }
        }
    }

    /// Of equal values that print differently, the same one always wins.
    #[inline(always)]
    fn beats(&self, kind: Kind, wanted: Ordering, value: Cell, state: Cell, heap: &mut Heap) -> bool {
        let state = match state.index().map(|index| &self.held[index]) {
            Some(Value::Text(text)) => return heap.text(value).cmp(text) == wanted,
            Some(held) => heap.put(held),
            None => state,
        };
        match heap.compare(kind, value, state) {
            Ordering::Equal if kind == Kind::Float => heap.float(value).is_sign_positive(),
            Ordering::Equal if kind == Kind::Time => heap.time(value).offset > heap.time(state).offset,
            Ordering::Equal => value != state && heap.number(value).scale > heap.number(state).scale,
            ordering => ordering == wanted,
        }
    }

    #[inline]
    fn set(&mut self, kind: Kind, place: usize, value: Cell, heap: &Heap) {
        if kind != Kind::Text && value.is_short() && self.cells[place].index().is_none() {
            return self.cells[place] = value;
        }
        self.text_bytes += match self.hold(place) {
            Value::Text(text) => {
                let before = text.capacity();
                heap.text(value).clone_into(text);
                text.capacity() - before
            }
            held => {
                *held = heap.value(kind, value);
                if kind == Kind::Text { value.range().len() + ALLOCATION_BYTES } else { 0 }
            }
        };
    }

    /// A group's result in the fold with this index. A sum is not yet checked for its digits.
    #[inline(always)]
    pub fn result(&self, index: usize, group: usize, heap: &mut Heap) -> Cell {
        let state = self.cells[group * self.stride + self.folds[index].1];
        state.index().map_or(state, |index| heap.put(&self.held[index]))
    }

    /// Writes a group's states as a pair's value.
    #[inline(always)]
    pub fn write(&self, group: usize, out: &mut Vec<u8>) {
        let cells = &self.cells[group * self.stride..][..self.stride];
        let word = |out: &mut Vec<u8>, word: u64| out.extend_from_slice(&word.to_le_bytes());
        if self.held.is_empty() {
            return cells.iter().for_each(|cell| word(out, cell.0));
        }
        for &(fold, offset) in &self.folds {
            match cells[offset].index().map_or(&Value::Short(cells[offset]), |index| &self.held[index]) {
                Value::Short(cell) => word(out, cell.0),
                Value::Text(text) => {
                    word(out, (text.len() as u64) << 8 | TEXT);
                    out.extend_from_slice(text);
                }
                Value::Number(number) => {
                    word(out, u64::from(number.scale) << 8 | NUMBER);
                    out.extend_from_slice(&number.mantissa.to_le_bytes());
                }
                Value::Float(float) => [FLOAT, float.to_bits()].into_iter().for_each(|bits| word(out, bits)),
                Value::Time(Time { wall, nanos, offset }) => {
                    word(out, u64::from(*nanos) << 8 | TIME);
                    [*wall, offset.map_or(i64::MIN, i64::from)].into_iter().for_each(|number| word(out, number as u64));
                }
            }
            cells[offset + 1..offset + fold.cells()].iter().for_each(|position| word(out, position.0));
        }
    }

    /// Adds what [`Self::write`] wrote to a group. It leaves values in `heap`, which may be reset afterwards.
    #[inline(always)]
    pub fn merge(&mut self, group: usize, mut written: &[u8], heap: &mut Heap) -> Result {
        for index in 0..self.folds.len() {
            let (fold, offset) = self.folds[index];
            let (place, word) = (group * self.stride + offset, take_word(&mut written));
            let value = if word & 0b10 == 0 { Cell(word) } else { take_held(word, &mut written, heap) };
            match fold {
                Fold::Sum => self.add_to_sum(place, value, heap)?,
                Fold::Extreme(..) => self.offer(fold, place, value, 0, heap),
                Fold::Placed(..) => self.offer(fold, place, value, take_word(&mut written), heap),
            }
        }
        Ok(())
    }
}

/// Returns how many values it added. It is a function of its own so that its few variables stay in registers.
#[inline(never)]
fn add_while_short(sums: &mut [Cell], stride: usize, groups: &[u32], values: &[Cell]) -> usize {
    for (at, (&group, &value)) in groups.iter().zip(values).enumerate() {
        let state = &mut sums[group as usize * stride];
        match short_sum(*state, value) {
            Some(sum) => *state = sum,
            None if value == Cell::NULL => {}
            None => return at,
        }
    }
    values.len()
}

#[inline(always)]
fn short_sum(state: Cell, value: Cell) -> Option<Cell> {
    // A new group starts from a zero like the value, since whether a group is new may be too random to branch on.
    std::hint::select_unpredictable(state == Cell::NULL, Cell(value.0 & 0xFF), state).plus(value)
}

/// What the allocator adds to a short text.
const ALLOCATION_BYTES: usize = 32;

#[inline(always)]
fn take<const N: usize>(bytes: &mut &[u8]) -> [u8; N] {
    let (taken, rest) = bytes.split_first_chunk().unwrap_or((&[0; N], &[]));
    *bytes = rest;
    *taken
}

#[inline(always)]
fn take_word(bytes: &mut &[u8]) -> u64 {
    u64::from_le_bytes(take(bytes))
}

fn take_held(word: u64, written: &mut &[u8], heap: &mut Heap) -> Cell {
    match word & 0b111 {
        TEXT => heap.put_text(written.split_off(..word as usize >> 8).unwrap_or_default()),
        FLOAT => heap.put_float(f64::from_bits(take_word(written))),
        NUMBER => {
            heap.put_unchecked(Decimal { mantissa: I256::from_le_bytes(take(written)), scale: (word >> 8) as u8 })
        }
        _ => {
            let [wall, offset] = [(); 2].map(|()| take_word(written) as i64);
            heap.put_time(Time { wall, nanos: (word >> 8) as u32, offset: offset.try_into().ok() })
        }
    }
}
