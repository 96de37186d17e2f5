//! Takes aggregates through a map, a shuffle and a reduce, beside the plainest way to the same result.

use std::cmp::Ordering::{Greater, Less};

use partwise_engine::key::Keys;
use proptest::collection::vec;
use proptest::prelude::*;

use super::exact::Radix;
use super::extreme::Extreme;
use super::first::FirstOrLast;
use super::float_sum::FloatSum;
use super::quantile::Quantile;
use super::spread::Spread;
use super::state::{Aggregate, ReduceRoom, RowPlace, ValueBatch};
use super::sum::Sum;
use crate::value::{Cell, Decimal, Heap, Kind};

/// The values are one group's, and two mappers share them.
fn aggregated<A: Aggregate>(make: impl Fn() -> A, kind: Kind, values: &[Cell], heap: &mut Heap) -> String {
    let (mut reducer, mut total) = (make(), Cell::NULL);
    let positions: Vec<_> = (0..values.len() as u64).collect();
    let half = values.len().div_ceil(2);
    for (values, positions) in values.chunks(half).zip(positions.chunks(half)) {
        let (mut mapper, mut slots) = (make(), [Cell::NULL; 4]);
        let batch = ValueBatch { groups: &vec![1; values.len()], values, orders: &Keys::default(), positions };
        mapper.add_all(&mut slots, 3, batch, heap).unwrap();
        let (mut slot, mut written) = (slots[3], Vec::new());
        if slot.index().is_some() {
            assert!(!mapper.write(&mut slot, &mut written));
            reducer.merge(&mut total, &written, heap).unwrap();
        } else if slot != Cell::NULL {
            reducer.add(&mut total, slot, RowPlace::default(), heap).unwrap();
        }
    }
    let result = if total.index().is_some() { reducer.result(total, heap).unwrap() } else { total };
    printed(kind, Some(result), heap)
}

fn printed(kind: Kind, cell: Option<Cell>, heap: &Heap) -> String {
    let mut text = Vec::new();
    heap.print(kind, cell.unwrap_or_default(), &mut text);
    String::from_utf8(text).unwrap()
}

/// Of equal values, the one with the greatest `rank` wins.
fn check_extremes(kind: Kind, values: &[Cell], rank: impl Fn(Cell, &Heap) -> i32, heap: &mut Heap) {
    for wanted in [Less, Greater] {
        let best = values.iter().copied().filter(|value| value.is_value()).max_by(|&a, &b| {
            let order = if wanted == Greater { heap.compare(kind, a, b) } else { heap.compare(kind, b, a) };
            order.then(rank(a, heap).cmp(&rank(b, heap)))
        });
        assert_eq!(printed(kind, best, heap), aggregated(|| Extreme::new(kind, wanted), kind, values, heap));
    }
}

fn numbers() -> impl Strategy<Value = Vec<Option<Decimal>>> {
    let list = |mantissa: BoxedStrategy<i128>, scales, nulls| {
        let number = (mantissa, 0..scales).prop_map(|(mantissa, scale)| Decimal::new(mantissa, scale));
        vec(prop::option::weighted(1.0 - nulls, number), 1..12)
    };
    let small = || prop::sample::select(&[-100, -10, -3, -1, 0, 1, 2, 10, 25, 100][..]).boxed();
    let large = || prop_oneof![small(), -(1i128 << 55)..1 << 55, -(1i128 << 70)..1 << 70].boxed();
    prop_oneof![list(small(), 3u8, 0.1), list(small(), 1, 0.001), list(large(), 3, 0.1), list(large(), 1, 0.001)]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(600) })]

    #[test]
    fn sums_and_extremes_of_numbers(numbers in numbers()) {
        let mut heap = Heap::default();
        let values: Vec<_> = numbers.iter().map(|number| number.map_or(Cell::NULL, |number| heap.put_unchecked(number))).collect();
        let sum = numbers.into_iter().flatten().reduce(|a, b| a.plus(b).unwrap()).map(|sum| heap.put_unchecked(sum));
        prop_assert_eq!(printed(Kind::Number, sum, &heap), aggregated(Sum::default, Kind::Number, &values, &mut heap));
        check_extremes(Kind::Number, &values, |number, heap| heap.number(number).scale.into(), &mut heap);
    }

    #[test]
    fn extremes_of_times_and_floats(
        times in vec((-2..3i64, 0..2u32, prop::option::of(-1..2i32)), 1..9),
        floats in vec(prop::sample::select(&[-1.5, -0.0, 0.0, 2.0][..]), 1..6),
    ) {
        let mut heap = Heap::default();
        let time = |(hour, millis, offset): (i64, u32, Option<i32>)| Cell::short_time(3600 * hour, millis, offset.map(|hours| 3600 * hours));
        let times: Vec<_> = times.into_iter().map(time).collect();
        check_extremes(Kind::Time, &times, |time, heap| heap.time(time).offset.unwrap_or(i32::MIN), &mut heap);
        let floats: Vec<_> = floats.into_iter().map(|float| heap.put_float(float)).collect();
        check_extremes(Kind::Float, &floats, |float, heap| heap.float(float).is_sign_positive().into(), &mut heap);
    }

    #[test]
    fn ends_and_extremes_of_texts(texts in vec("[ab]{1,20}", 1..7)) {
        let mut heap = Heap::default();
        let values: Vec<_> = texts.iter().map(|text| heap.put_text(text.as_bytes())).collect();
        for (wanted, text) in [(Less, &texts[0]), (Greater, &texts[texts.len() - 1])] {
            prop_assert_eq!(text, &aggregated(|| FirstOrLast::new(Kind::Text, wanted), Kind::Text, &values, &mut heap));
        }
        check_extremes(Kind::Text, &values, |_, _| 0, &mut heap);
    }

    /// Whatever else is added, the large terms cancel, and must leave the small one whole.
    #[test]
    fn sums_of_floats_lose_nothing(large in vec((1..1i64 << 53, -140..260i32), 1..9), small in 1..1i64 << 53) {
        let mut heap = Heap::default();
        let large: Vec<_> = large.into_iter().map(|(mantissa, exponent)| mantissa as f64 * 2f64.powi(exponent)).collect();
        let terms = [small as f64].into_iter().chain(large.iter().copied()).chain(large.iter().map(|term| -term));
        let values: Vec<_> = terms.map(|term| heap.put_float(term)).collect();
        prop_assert_eq!(printed(Kind::Float, Some(values[0]), &heap), aggregated(FloatSum::default, Kind::Float, &values, &mut heap));
    }
}

/// A count that is too low lets a job pass its memory, and one that is too high makes it spill for nothing.
#[test]
fn each_aggregate_counts_the_memory_of_its_states() {
    const GROUPS: usize = 100;
    let mut heap = Heap::default();
    let texts = [heap.put_text(&[b'a'; 300]), heap.put_text(&[b'b'; 1000])];
    let floats = [heap.put_float(1e-200), heap.put_float(1e200)];
    let wide = [heap.put_unchecked(Decimal::new(1 << 70, 0)); 2];
    let cases: [(Box<dyn Aggregate>, _, _); 6] = [
        (Box::new(Sum::default()), wide, 33..80),
        (Box::new(Extreme::new(Kind::Text, Greater)), texts, 1000..1200),
        (Box::new(FirstOrLast::new(Kind::Text, Greater)), texts, 1000..1200),
        (Box::new(FloatSum::default()), floats, 600..800),
        (Box::new(Spread::new(Radix::Two, 1, false)), floats, 1300..1600),
        (Box::new(Quantile::new(Decimal::new(5, 1), false, &ReduceRoom::default())), wide, 90..160),
    ];
    for (index, (mut aggregate, values, bytes)) in cases.into_iter().enumerate() {
        for _ in 0..GROUPS {
            let mut slot = Cell::NULL;
            for value in values {
                aggregate.add(&mut slot, value, RowPlace::default(), &mut heap).unwrap();
            }
        }
        assert!(bytes.contains(&(aggregate.memory() / GROUPS)), "case {index}: {}", aggregate.memory());
    }
}
