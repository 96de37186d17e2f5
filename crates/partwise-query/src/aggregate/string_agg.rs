//! `string_agg`: values that arrive sorted are joined into one text.

use std::ops::Range;

use partwise_base::{Error, Remedy, Result};

use super::plan::{AggregateCall, Arrival};
use super::state::{Aggregate, HeldStates, ReduceRoom, RowPlace};
use crate::builder::{Type, Typed};
use crate::value::{Cell, Heap, Kind};

pub fn bind(call: &mut AggregateCall) -> Result<Typed> {
    let separator = if call.call.args.len() > 1 { call.call.constant_text(1)? } else { ",".into() };
    let value = call.call.args[0].clone();
    let arrival = if std::mem::take(&mut call.is_distinct) {
        match &std::mem::take(&mut call.order.terms)[..] {
            [] => Arrival::Distinct { is_reversed: false },
            [(term, is_reversed)] if term.step == value.step => Arrival::Distinct { is_reversed: *is_reversed },
            [.., (term, _)] => return Err(term.span.mistake("distinct values can be ordered only by themselves")),
        }
    } else {
        Arrival::Ordered
    };
    let (name, kind) = (format!("string_agg {separator:?}"), value.kind());
    call.using(&name, (&value, arrival), Type::Text, move |room: &ReduceRoom| Joined {
        kind,
        separator: separator.clone(),
        longest: room.longest_text,
        texts: Vec::new(),
        ranges: HeldStates::default(),
    })
}

struct Joined {
    kind: Kind,
    separator: String,
    longest: usize,
    /// Groups come one after another, so the one that grows is always the last.
    texts: Vec<u8>,
    ranges: HeldStates<Range<usize>>,
}

impl Aggregate for Joined {
    fn add(&mut self, slot: &mut Cell, value: Cell, _: RowPlace, heap: &mut Heap) -> Result {
        if *slot != Cell::NULL {
            self.texts.extend_from_slice(self.separator.as_bytes());
        }
        let range = self.ranges.get_or(slot, || self.texts.len()..self.texts.len());
        heap.print(self.kind, value, &mut self.texts);
        range.end = self.texts.len();
        if range.len() <= self.longest {
            return Ok(());
        }
        let error = Error::failed(format_args!("string_agg gives more than {} MiB of text", self.longest >> 20));
        Err(if self.longest < ReduceRoom::LONGEST_TEXT { error.advising(Remedy::raise("memory")) } else { error })
    }

    fn result(&mut self, slot: Cell, heap: &mut Heap) -> Result<Cell> {
        Ok(heap.put_text(&self.texts[self.ranges.get(slot).clone()]))
    }

    fn memory(&self) -> usize {
        self.texts.len() + self.ranges.memory()
    }
}
