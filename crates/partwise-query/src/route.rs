//! The rule that sends each row to a part, and the start that it gives the row's key.

use partwise_base::{Error, Result};
use partwise_engine::key::Keys;
use partwise_engine::{Flow, Parts, Plan, TextColumns};
use partwise_store::output::{JobEntry, Part, PartCount, Rule};

use crate::builder::{Type, Typed};
use crate::functions::{self, Call};
use crate::options::CommonArgs;
use crate::partition::Partitioning;
use crate::rows::RowBinder;
use crate::syntax::{Span, canonical, parse_one};
use crate::value::{Cell, Heap, Kind, key};

pub struct Route {
    pub parts: Parts,
    /// Whether the output is a folder of parts.
    pub is_routed: bool,
    /// What [`Self::put`] needs for each row: the part's number or name, then what orders named parts.
    pub results: [Typed; 2],
    pub partitioning: Option<Partitioning>,
    rule: Rule,
    expected: Vec<Part>,
}

impl Route {
    /// With neither `--route` nor ranges, numbered parts go by the hash of `keys`.
    pub fn new(binder: &mut RowBinder, keys: &[Typed], has_ranges: bool) -> Result<Self> {
        let CommonArgs { parts, route, name, expect, partition_by, .. } = binder.args;
        let count = parts.map(u32::from);
        if has_ranges && count.is_none() {
            return Err(Error::usage("--ranges needs --parts N, the number of ranges"));
        } else if name.is_some() && count.is_none() && route.is_none() {
            return Err(Error::usage("--name needs parts to name; pass --route or --parts, or name one file with -o"));
        } else if !expect.is_empty() && (count.is_some() || route.is_none()) {
            return Err(Error::usage("--expect lists named parts, so it needs --route, and no --parts"));
        }
        if !partition_by.is_empty() {
            let partitioning = Partitioning::new(partition_by, binder)?;
            return Ok(Self {
                parts: Parts::Named,
                is_routed: true,
                results: [partitioning.path.clone(), partitioning.path.clone()],
                rule: Rule::routed(format!("folders {}", partitioning.in_words)),
                partitioning: Some(partitioning),
                expected: Vec::new(),
            });
        }
        let span = Span::new("--route", route.as_deref().unwrap_or_default());
        let routed = route.as_ref().map(|_| binder.bind(&parse_one(&span)?)).transpose()?;
        let builder = &mut binder.builder;
        let zero = builder.integer(0, &span);
        let call = |builder, name, args| Call { builder, name, args, span: span.clone() };
        let (parts, results, rule) = match (count, routed) {
            (None, None) => (Parts::ONE, [zero.clone(), zero], Rule::routed("")),
            (Some(count), None) if has_ranges => (Parts::Ranges(count), [zero.clone(), zero], Rule::ranges()),
            (Some(count), None) => {
                let hashed = if count == 1 { Vec::new() } else { keys.to_vec() };
                let number = functions::hashed_part(call(builder, "hashed part", hashed), count)?;
                let keys = keys.iter().map(|key| canonical(&key.span)).collect::<Result<Vec<_>>>()?;
                (Parts::Numbered(count), [number, zero], Rule::hashed(format!("hash of {}", keys.join(" , "))))
            }
            (Some(count), Some(routed)) => {
                let number = functions::numbered_part(call(builder, "numbered part", vec![routed]), count)?;
                (Parts::Numbered(count), [number, zero], Rule::routed(canonical(&span)?))
            }
            (None, Some(mut routed)) => {
                if routed.of == Type::Number {
                    routed = functions::trimmed(call(&mut *builder, "trimmed", vec![routed]))?;
                }
                (Parts::Named, [binder.builder.convert(&routed, Type::Text)?, routed], Rule::routed(canonical(&span)?))
            }
        };
        let expected = expect.iter().map(|name| Part::named(name.trim())).collect();
        Ok(Self { parts, is_routed: count.is_some() || route.is_some(), results, partitioning: None, rule, expected })
    }

    /// As [`Self::plan`], where `top` counts within each value of `--per` if there is one. No range cuts through those.
    pub fn plan_per(&self, flow: Flow, top: Option<u64>, has_per: bool) -> Result<Plan> {
        Ok(Plan { top, ..self.plan(flow, top.filter(|_| !has_per))? })
    }

    pub fn plan(&self, flow: Flow, top: Option<u64>) -> Result<Plan> {
        if top.is_some() && matches!(self.parts, Parts::Ranges(_)) {
            return Err(Error::usage(
                "--top cannot go with ranges, whose cuts are arbitrary; leave out --parts, or pass --route",
            ));
        }
        Ok(Plan { top, expected: self.expected.clone(), ..Plan::new(self.parts, flow) })
    }

    pub fn job_entry(&self, command: &str) -> JobEntry {
        let parts = Some(PartCount::new(self.parts.count()));
        JobEntry { rule: Some(self.rule.clone()), parts, ..JobEntry::new(command) }
    }

    /// Makes each row's key, from its cells of [`Self::results`] and of `columns`.
    pub fn make_keys(&self, [parts, orders]: [&[Cell]; 2], columns: &[(Kind, &[Cell])], heap: &Heap, keys: &mut Keys) {
        // A part that is named by text has an empty order, and then its name like any other text.
        let is_named = self.parts == Parts::Named;
        let named = is_named.then_some((self.results[1].kind(), parts));
        let texts: Option<Vec<_>> =
            named.iter().chain(columns).map(|&(kind, cells)| (kind == Kind::Text).then_some(cells)).collect();
        let is_done = texts.is_some_and(|texts| self.make_text_keys(parts, &texts, heap, keys));
        if !is_done {
            keys.clear();
            let mut scratch = Vec::new();
            for (at, (&part, &order)) in parts.iter().zip(orders).enumerate() {
                self.put([part, order], heap, &mut keys.bytes, &mut scratch);
                columns.iter().for_each(|&(kind, column)| key::put_whole(kind, column[at], heap, &mut keys.bytes));
                keys.end();
            }
        }
    }

    #[inline(never)]
    fn make_text_keys(&self, parts: &[Cell], columns: &[&[Cell]], heap: &Heap, keys: &mut Keys) -> bool {
        let (lead_len, mask) = if self.parts == Parts::Named { (1, 0) } else { (self.parts.width(), u32::MAX) };
        let lead = move |at: usize| {
            let number = parts.get(at).map_or(0, |part| part.mantissa() as u32) & mask;
            if lead_len == 1 { number } else { number.swap_bytes() }
        };
        let (count, bytes) = (parts.len(), &heap.bytes[..]);
        keys.fill_with_texts(&TextColumns { count, lead_len, lead, bytes, columns, range: Cell::range })
    }

    /// Starts a key, from a row's cells of [`Self::results`]. `scratch` is any buffer.
    #[inline(always)]
    pub fn put(&self, [part, order]: [Cell; 2], heap: &Heap, key: &mut Vec<u8>, scratch: &mut Vec<u8>) {
        if self.parts != Parts::Named {
            return self.parts.put_number(key, part.mantissa() as u32);
        }
        scratch.clear();
        // Part 9 comes before part 10.
        if self.results[1].kind() != Kind::Text {
            key::put(self.results[1].kind(), order, heap, scratch);
        }
        Parts::put_name_bytes(key, scratch, heap.text(part));
    }
}
