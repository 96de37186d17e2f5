//! `--per` and `--order-by`: their keys, and the warning for numbers that were ordered as text.

use std::collections::BTreeSet;

use partwise_base::counters::Mark;
use partwise_base::{Result, Watch};
use partwise_engine::key::invert;

use crate::builder::{Type, Typed};
use crate::options::OrderArgs;
use crate::program::Frame;
use crate::syntax::{Expr, Span, parse_items, parse_order};
use crate::value::{Cell, Heap, Kind, NumberStyle, key};

#[derive(Default)]
pub struct Order {
    /// Each with whether it is reversed.
    pub terms: Vec<(Typed, bool)>,
    /// How many of the first terms are those of `--per`.
    pub per: usize,
    /// The number under which its first term is marked, apart from those of the stage's other orders.
    pub first_mark: usize,
}

impl Order {
    pub fn new(
        OrderArgs { per, order_by, .. }: &OrderArgs,
        mut bind: impl FnMut(&Expr) -> Result<Typed>,
    ) -> Result<Self> {
        let mut order = Self::default();
        if !per.is_empty() {
            for item in parse_items(&Span::new("--per", &per.join(", ")))? {
                order.terms.push((bind(&item.expr)?, false));
            }
        }
        order.per = order.terms.len();
        if !order_by.is_empty() {
            for term in parse_order(&Span::new("--order-by", &order_by.join(", ")))? {
                order.terms.push((bind(&term.expr)?, term.is_descending));
            }
        }
        Ok(order)
    }

    pub fn results(&self) -> impl Iterator<Item = &Typed> {
        self.terms.iter().map(|(typed, _)| typed)
    }

    /// Each term's kind, direction and column, given that [`Self::results`] start at `first` among the frame's.
    pub fn columns<'a>(&self, frame: &'a Frame, first: usize) -> Vec<(Kind, bool, &'a [Cell])> {
        (first..)
            .zip(&self.terms)
            .map(|(at, (typed, is_reversed))| (typed.kind(), *is_reversed, frame.result(at)))
            .collect()
    }

    /// The columns, if each is text in rising order. Their keys are then those of groups, and can be made as quickly.
    pub fn as_rising_texts<'a>(columns: &[(Kind, bool, &'a [Cell])]) -> Option<Vec<(Kind, &'a [Cell])>> {
        columns
            .iter()
            .map(|&(kind, is_reversed, cells)| (kind == Kind::Text && !is_reversed).then_some((kind, cells)))
            .collect()
    }

    #[inline(always)]
    pub fn put(columns: &[(Kind, bool, &[Cell])], row: usize, heap: &Heap, key: &mut Vec<u8>) {
        for &(kind, is_reversed, column) in columns {
            let start = key.len();
            key::put(kind, column[row], heap, key);
            if is_reversed {
                invert(&mut key[start..]);
            }
        }
    }

    /// As [`Self::put`]. Returns the key's length after the terms of `--per`.
    #[inline(always)]
    pub fn put_per(&self, columns: &[(Kind, bool, &[Cell])], row: usize, heap: &Heap, key: &mut Vec<u8>) -> usize {
        Self::put(&columns[..self.per], row, heap, key);
        let len = key.len();
        Self::put(&columns[self.per..], row, heap, key);
        len
    }

    /// Notes whether text reads as numbers. The first that does not ends the watch, so most jobs pay for one row.
    pub fn mark(
        &self,
        columns: &[(Kind, bool, &[Cell])],
        style: NumberStyle,
        heap: &mut Heap,
        marks: &mut BTreeSet<Mark>,
    ) {
        for (index, ((typed, _), (_, _, column))) in
            (self.first_mark..).zip(self.terms.iter().zip(columns)).skip(self.per)
        {
            if matches!(typed.of, Type::Field | Type::Text) && !marks.contains(&Mark::OrderedText(index)) {
                let mut texts = column.iter().filter(|cell| cell.is_value()).peekable();
                if texts.peek().is_some() {
                    let are_numbers = texts.all(|&text| !style.read(text, heap).is_fault());
                    marks.insert(if are_numbers { Mark::OrderedNumber(index) } else { Mark::OrderedText(index) });
                }
            }
        }
    }

    pub fn review(&self, marks: &BTreeSet<Mark>, watch: &Watch) {
        for (index, (typed, _)) in (self.first_mark..).zip(&self.terms) {
            if marks.contains(&Mark::OrderedNumber(index)) && !marks.contains(&Mark::OrderedText(index)) {
                let (term, clause) = (typed.span.text(), if self.first_mark == 0 { "--order-by" } else { "order by" });
                watch.warn(format!("{clause} {term} holds only numbers but was ordered as text, with 10 before 9; say number({term}), or text({term}) if that is meant"));
            }
        }
    }
}
