//! `--order-by`: its keys, and the warning for numbers that were ordered as text.

use std::collections::BTreeSet;

use partwise_base::counters::Mark;
use partwise_base::{Result, Watch};
use partwise_engine::key::invert;

use crate::builder::{Type, Typed};
use crate::program::Frame;
use crate::syntax::{Expr, Span, parse_order};
use crate::value::{Cell, Heap, Kind, NumberStyle, key};

#[derive(Default)]
pub struct Order {
    /// Each with whether it is reversed.
    pub terms: Vec<(Typed, bool)>,
}

impl Order {
    pub fn new(typed: &[String], mut bind: impl FnMut(&Expr) -> Result<Typed>) -> Result<Self> {
        let terms =
            if typed.is_empty() { Vec::new() } else { parse_order(&Span::new("--order-by", &typed.join(", ")))? };
        Ok(Self { terms: terms.iter().map(|term| Ok((bind(&term.expr)?, term.is_descending))).collect::<Result<_>>()? })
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

    /// Notes whether text reads as numbers. The first that does not ends the watch, so most jobs pay for one row.
    pub fn mark(
        &self,
        columns: &[(Kind, bool, &[Cell])],
        style: NumberStyle,
        heap: &mut Heap,
        marks: &mut BTreeSet<Mark>,
    ) {
        for (index, ((typed, _), (_, _, column))) in self.terms.iter().zip(columns).enumerate() {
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
        for (index, (typed, _)) in self.terms.iter().enumerate() {
            if marks.contains(&Mark::OrderedNumber(index)) && !marks.contains(&Mark::OrderedText(index)) {
                let term = typed.span.text();
                watch.warn(format!("--order-by {term} holds only numbers but was ordered as text, with 10 before 9; say number({term}), or text({term}) if that is meant"));
            }
        }
    }
}
