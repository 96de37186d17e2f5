//! Functions that choose a part.

use partwise_base::Result;
use partwise_engine::{ShortPrefixes, hash};

use super::Call;
use crate::builder::{Type, Typed};
use crate::kernel::{first_fault, lenient, variadic};
use crate::value::{Cell, Kind};

pub fn which_prefix(call: Call) -> Result<Typed> {
    let call = call.taking(&[Type::Text])?;
    let short = |arg| call.builder.as_constant_text(arg).map(str::as_bytes).filter(|prefix| prefix.len() < 8);
    let Some(prefixes) = call.args[1..].iter().map(short).collect::<Option<Vec<_>>>() else {
        return call.giving(
            Type::Number,
            variadic(|cells, heap| {
                let prefixes = cells[1..].iter().map(|prefix| prefix.is_value().then(|| heap.text(*prefix)));
                first_fault(cells).unwrap_or_else(|| Cell::integer(longest_prefix(heap.text(cells[0]), prefixes)))
            }),
        );
    };
    let prefixes = ShortPrefixes::new(&prefixes);
    let kernel = lenient(
        #[inline(always)]
        move |[text], heap| if text.is_fault() { text } else { Cell::integer(prefixes.longest(heap.text(text))) },
    );
    call.reading(0..1, Type::Number, kernel)
}

fn longest_prefix<'a>(text: &[u8], prefixes: impl Iterator<Item = Option<&'a [u8]>>) -> i64 {
    let matches = (1..)
        .zip(prefixes)
        .filter_map(|(place, prefix)| Some((place, prefix.filter(|prefix| text.starts_with(prefix))?)));
    matches.min_by_key(|(_, prefix)| std::cmp::Reverse(prefix.len())).map_or(0, |(place, _)| place)
}

pub fn bucket(call: Call) -> Result<Typed> {
    let common = match call.builder.ordering_type(&call.args)? {
        Type::Null | Type::Field => Type::Number,
        common => common,
    };
    call.taking(&[common])?.giving(
        Type::Number,
        variadic(move |cells, heap| {
            if !cells.iter().all(|cell| cell.is_value()) {
                return first_fault(cells).unwrap_or(Cell::NULL);
            }
            Cell::integer(
                cells[1..].iter().map(|&limit| i64::from(heap.compare(common.kind(), limit, cells[0]).is_le())).sum(),
            )
        }),
    )
}

pub fn hash(call: Call) -> Result<Typed> {
    hashing(call, hash::masked)
}

/// The part that Hadoop gives the arguments, printed as a key.
pub fn hashed_part(call: Call, parts: u32) -> Result<Typed> {
    hashing(call, move |hash| hash::part(hash, parts))
}

fn hashing(mut call: Call, finish: impl Fn(i32) -> u32 + Send + Sync + 'static) -> Result<Typed> {
    for at in 0..call.args.len() {
        let arg = call.args[at].clone();
        if arg.kind() == Kind::Number {
            call.args[at] = super::trimmed(call.inner("trimmed", &[&arg]))?;
        }
    }
    let result = move |hash| Cell::integer(finish(hash).into());
    let kernel = match call.args.len() {
        1 => lenient(
            #[inline(always)]
            move |[field], heap| if field.is_fault() { field } else { result(hash::text(heap.text(field))) },
        ),
        _ => variadic(move |fields, heap| {
            let add = |hash, (at, field): (usize, &Cell)| {
                hash::extend(hash::extend(hash, &b"\t"[..at.min(1)]), heap.text(*field))
            };
            first_fault(fields).unwrap_or_else(|| result(fields.iter().enumerate().fold(hash::text(b""), add)))
        }),
    };
    call.taking(&[Type::Text])?.giving(Type::Number, kernel)
}

/// The argument as a short integer from 0 to below `parts`.
pub fn numbered_part(call: Call, parts: u32) -> Result<Typed> {
    let is_part = move |number: &i64| (0..i64::from(parts)).contains(number);
    call.taking(&[Type::Number])?.giving(
        Type::Number,
        lenient(
            #[inline(always)]
            move |[route], heap| match route {
                _ if route.as_integer().is_some_and(|number| is_part(&number)) || route.is_fault() => route,
                Cell::NULL => {
                    heap.fault("gives null, which is none of the parts; coalesce(..., 0) would give it one", route)
                }
                _ => heap.number(route).to_integer().filter(is_part).map(Cell::integer).unwrap_or_else(|| {
                    let text = heap.put_printed(Kind::Number, route);
                    heap.fault("is none of the parts, which count from 0 and stay below --parts", text)
                }),
            },
        ),
    )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(2000) })]

        #[test]
        fn short_prefixes_agree_with_comparing_each(text in "[\0a]{0,9}", prefixes in prop::collection::vec("[\0a]{0,7}", 0..8)) {
            let prefixes: Vec<_> = prefixes.iter().map(String::as_bytes).collect();
            let plain = longest_prefix(text.as_bytes(), prefixes.iter().copied().map(Some));
            prop_assert_eq!(ShortPrefixes::new(&prefixes).longest(text.as_bytes()), plain);
        }
    }
}
