//! The rule that sends each row to a part, and the start that it gives the row's key.

use partwise_engine::{Flow, Parts, Plan};
use partwise_io::output::{JobEntry, Part};
use partwise_io::{Error, Result};

use crate::builder::{Type, Typed};
use crate::functions::{self, Call};
use crate::options::CommonArgs;
use crate::rows::RowBinder;
use crate::syntax::{Span, canonical, parse_one};
use crate::value::{Cell, Heap, Kind, key};

pub struct Route {
    pub parts: Parts,
    /// Whether the output is a folder of parts.
    pub is_routed: bool,
    /// What [`Self::put`] needs for each row: the part's number or name, then what orders named parts.
    pub results: [Typed; 2],
    /// The rule in words, as an output folder stores it.
    rule: String,
    expected: Vec<Part>,
}

impl Route {
    /// With neither `--route` nor ranges, numbered parts go by the hash of `keys`.
    pub fn new(binder: &mut RowBinder, keys: &[Typed], has_ranges: bool) -> Result<Self> {
        let CommonArgs { parts, route, name, expect, .. } = binder.args;
        let count = parts.map(u32::from);
        match () {
            _ if has_ranges && count.is_none() => {
                return Err(Error::usage("--ranges needs --parts N, the number of ranges"));
            }
            _ if name.is_some() && count.is_none() && route.is_none() => {
                return Err(Error::usage(
                    "--name needs parts to name; pass --route or --parts, or name one file with -o",
                ));
            }
            _ if !expect.is_empty() && (count.is_some() || route.is_none()) => {
                return Err(Error::usage("--expect lists named parts, so it needs --route, and no --parts"));
            }
            _ => {}
        }
        let span = Span::new("--route", route.as_deref().unwrap_or_default());
        let routed = route.as_ref().map(|_| binder.bind(&parse_one(&span)?)).transpose()?;
        let builder = &mut binder.builder;
        let zero = builder.integer(0, &span);
        let call = |builder, name, args| Call { builder, name, args, span: span.clone() };
        let (parts, results, rule) = match (count, routed) {
            (None, None) => (Parts::ONE, [zero.clone(), zero], String::new()),
            (Some(count), None) if has_ranges => (Parts::Ranges(count), [zero.clone(), zero], "ranges".into()),
            (Some(count), None) => {
                let number = functions::hashed_part(call(builder, "hashed part", keys.to_vec()), count)?;
                let keys = keys.iter().map(|key| canonical(&key.span)).collect::<Result<Vec<_>>>()?;
                (Parts::Numbered(count), [number, zero], format!("hash of {}", keys.join(" , ")))
            }
            (Some(count), Some(routed)) => {
                let number = functions::numbered_part(call(builder, "numbered part", vec![routed]), count)?;
                (Parts::Numbered(count), [number, zero], canonical(&span)?)
            }
            (None, Some(mut routed)) => {
                if routed.of == Type::Number {
                    routed = functions::trimmed(call(&mut *builder, "trimmed", vec![routed]))?;
                }
                (Parts::Named, [binder.builder.convert(&routed, Type::Text)?, routed], canonical(&span)?)
            }
        };
        let expected = expect.iter().map(|name| Part::named(name.trim())).collect();
        Ok(Self { parts, is_routed: count.is_some() || route.is_some(), results, rule, expected })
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
        let parts = self.parts.count().map_or("named".into(), |count| count.to_string());
        [("command", command.into()), ("rule", self.rule.clone()), ("parts", parts)]
            .map(|(key, value)| (key.into(), value))
            .into()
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
