//! The aggregates that a job uses, what each takes from a row, and how its values reach it.

use partwise_base::counters::Counters;
use partwise_base::{Result, Watch};
use partwise_engine::key::invert;

use super::state::{Aggregate, ReduceRoom};
use crate::builder::{Type, Typed};
use crate::functions::Call;
use crate::order::Order;
use crate::program::ProgramInput;
use crate::value::{Cell, Heap, Kind, NumberStyle, encode, key};

#[derive(Default)]
pub struct Aggregates {
    pub uses: Vec<Use>,
    /// The indexes of those whose values arrive sorted.
    pub sorted: Vec<usize>,
    /// Whether `--incremental` stores their states.
    pub are_stored: bool,
}

pub struct Use {
    /// Tells it from every other.
    identity: String,
    pub make: Box<MakeAggregate>,
    pub value: Typed,
    pub order: Order,
    pub arrival: Arrival,
    pub result: Kind,
    numbers: NumberStyle,
}

type MakeAggregate = dyn Fn(&ReduceRoom) -> Box<dyn Aggregate> + Send + Sync;

/// How values reach an aggregate. Sorted ones travel as pairs of their own, so they need not fit in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrival {
    /// In any order, on the map side.
    Combined,
    /// The same, each with its place.
    Placed,
    /// On the reduce side, sorted by place.
    Ordered,
    /// On the reduce side, sorted by value, and each value once.
    Distinct { is_reversed: bool },
}

/// A call of an aggregate that is being bound.
pub struct AggregateCall<'a> {
    pub call: Call<'a>,
    pub is_distinct: bool,
    pub order: Order,
    pub aggregates: &'a mut Aggregates,
}

/// A sorted aggregate's index is one byte of a key.
const MOST_SORTED: usize = 255;

impl AggregateCall<'_> {
    /// The first argument as a float if it is one, and otherwise as an exact number.
    pub fn numeric_value(&mut self) -> Result<Typed> {
        let value = &self.call.args[0];
        self.call.builder.convert(value, if value.of == Type::Float { Type::Float } else { Type::Number })
    }

    /// Has the job run an aggregate on `value`, and gives its result, of type `of`. `name` tells it from every other
    /// aggregate that could take the same value. It takes the call's order, unless values arrive in any order.
    pub fn using<A: Aggregate + 'static>(
        &mut self,
        name: &str,
        (value, arrival): (&Typed, Arrival),
        of: Type,
        make: impl Fn(&ReduceRoom) -> A + Send + Sync + 'static,
    ) -> Result<Typed> {
        let is_ordered = matches!(arrival, Arrival::Placed | Arrival::Ordered);
        let mut order = if is_ordered { std::mem::take(&mut self.order) } else { Order::default() };
        let terms: Vec<_> = order.terms.iter().map(|(term, is_reversed)| (term.step, *is_reversed)).collect();
        let identity = format!("{name} {} {:?} {arrival:?} {terms:?}", value.step, value.kind());
        let Aggregates { uses, sorted, .. } = &mut *self.aggregates;
        let index = uses.iter().position(|other| other.identity == identity).unwrap_or(uses.len());
        if index == uses.len() {
            order.first_mark = (index + 1) << 16;
            let make = Box::new(move |room: &ReduceRoom| Box::new(make(room)) as Box<dyn Aggregate>);
            let (value, result, numbers) = (value.clone(), of.kind(), self.call.builder.numbers);
            if uses.push_mut(Use { identity, make, value, order, arrival, result, numbers }).is_sorted() {
                sorted.push(index);
            }
        }
        if sorted.len() > MOST_SORTED {
            let problem =
                format_args!("a job can have {MOST_SORTED} of string_agg and, with --incremental, count(distinct)");
            return Err(self.call.span.mistake(problem));
        }
        Ok(self.call.builder.input(ProgramInput::Aggregate(index), of, &self.call.span))
    }
}

impl Aggregates {
    /// What they take from a row, one after another.
    pub fn results(&self) -> impl Iterator<Item = &Typed> {
        self.uses.iter().flat_map(Use::results)
    }

    /// Warns of numbers that an `order by` took for text.
    pub fn review(&self, counters: &Counters, watch: &Watch) {
        for used in &self.uses {
            used.order.review(&counters.marks, watch);
        }
    }
}

/// Gives each of `uses` its own among `columns`, which are those of [`Aggregates::results`].
pub fn with_columns<'a, C>(uses: &'a [Use], mut columns: &'a [C]) -> impl Iterator<Item = (&'a Use, &'a [C])> {
    uses.iter().map(move |used| (used, columns.split_off(..1 + used.order.terms.len()).unwrap_or_default()))
}

impl Use {
    /// Such as `sum`, which a count is too.
    pub fn name(&self) -> &str {
        self.identity.split(' ').next().unwrap_or_default()
    }

    /// What it takes from a row: the value, then what orders it.
    pub fn results(&self) -> impl Iterator<Item = &Typed> {
        std::iter::once(&self.value).chain(self.order.results())
    }

    pub fn is_sorted(&self) -> bool {
        matches!(self.arrival, Arrival::Ordered | Arrival::Distinct { .. })
    }

    /// Whether it is a count of distinct values that differ whenever their keys do, so that no key need be read.
    #[inline]
    pub fn only_counts_keys(&self) -> bool {
        self.identity.starts_with("count ") && self.value.kind() != Kind::Time
    }

    /// Whether a short value needs neither its row nor its heap.
    pub fn takes_bare_cells(&self) -> bool {
        self.arrival == Arrival::Combined && self.value.kind() != Kind::Text
    }

    /// Notes what [`Aggregates::review`] needs. Here and below, `columns` are those of [`Self::results`].
    pub fn mark(&self, columns: &[&[Cell]], heap: &mut Heap, counters: &mut Counters) {
        let terms = self.order.terms.iter().zip(&columns[1..]);
        let order: Vec<_> = terms.map(|((term, is_reversed), column)| (term.kind(), *is_reversed, *column)).collect();
        self.order.mark(&order, self.numbers, heap, &mut counters.marks);
    }

    /// Appends the key that the call's `order by` gives the row `at`.
    #[inline]
    pub fn put_order(&self, columns: &[&[Cell]], at: usize, heap: &Heap, key: &mut Vec<u8>) {
        for ((term, is_reversed), column) in self.order.terms.iter().zip(&columns[1..]) {
            Order::put(&[(term.kind(), *is_reversed, column)], at, heap, key);
        }
    }

    /// For sorted values: appends that of the row `at` to a pair's key and value. It is not null.
    #[inline(always)]
    pub fn put_pair(&self, columns: &[&[Cell]], (at, position): (usize, u64), heap: &Heap, pair: [&mut Vec<u8>; 2]) {
        let ([key, value], cell) = (pair, columns[0][at]);
        if let Arrival::Distinct { is_reversed } = self.arrival {
            let start = key.len();
            key::put_whole(self.value.kind(), cell, heap, key);
            if is_reversed {
                invert(&mut key[start..]);
            }
        } else {
            self.put_order(columns, at, heap, key);
            key.extend_from_slice(&position.to_be_bytes());
            encode::put(self.value.kind(), cell, heap, value);
        }
    }

    /// The value that [`Self::put_pair`] appended, unless it must be distinct and was the last one too. `last` is empty
    /// at the start of a group, and `scratch` is any buffer.
    #[inline]
    pub fn take_pair(
        &self,
        [key, mut value]: [&[u8]; 2],
        [last, scratch]: [&mut Vec<u8>; 2],
        heap: &mut Heap,
    ) -> Option<Cell> {
        let kind = self.value.kind();
        let Arrival::Distinct { is_reversed } = self.arrival else { return Some(encode::take(kind, &mut value, heap)) };
        key.clone_into(scratch);
        if is_reversed {
            invert(scratch);
        }
        let cell = key::take(kind, &mut &scratch[..], heap);
        // One instant is one value, whatever its offset.
        if kind == Kind::Time {
            scratch.clear();
            key::put(kind, cell, heap, scratch);
        }
        std::mem::swap(last, scratch);
        // A key does not tell empty text from null, but no null was sent.
        (last != scratch).then_some(if cell == Cell::NULL { Cell::text(0..0) } else { cell })
    }
}
