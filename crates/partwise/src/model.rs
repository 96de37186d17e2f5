//! Whole jobs against a model that holds everything in memory: any threads, tiny memory, and blocks of a few bytes.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use partwise_engine::{Destination, Files, MaxBad, Settings, Threads, drive};
use partwise_format::input::{Origin, Source};
use partwise_store::Location;
use proptest::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{Csv, Emit, Job, Output, Part, Reducer, Result, Values};

/// A row, which gives `copies` pairs and then, if it is bad, an error.
#[derive(Clone, Debug)]
struct Entry {
    key: String,
    amount: i64,
    tag: u8,
    copies: u8,
    is_bad: bool,
    line_end: &'static str,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Item {
    amount: i64,
    tag: u8,
    /// Which row and which copy, so that any change of order shows.
    origin: String,
}

#[derive(Clone, Copy, Debug)]
enum Rule {
    One,
    Hash(usize),
    Tag(usize),
    Prefix,
    Range(usize),
    Name,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Steps {
    Combine,
    Reduce,
    SortValues,
    MapOnly,
}

#[derive(Clone, Debug)]
struct Case {
    /// The rows of each source, and whether it is a stream.
    sources: Vec<(Vec<Entry>, bool)>,
    rule: Rule,
    steps: Steps,
    /// Reduce with a [`Reducer`], rather than a closure.
    whole_parts: bool,
    /// How many of a group's values are read.
    wanted: usize,
}

const PREFIXES: [&str; 3] = ["a", "ab", "中"];

fn add(total: &mut Item, item: Item) {
    (total.amount, total.tag) = (total.amount + item.amount, total.tag.max(item.tag));
    total.origin = item.origin.max(std::mem::take(&mut total.origin));
}

fn line(key: &str, items: impl Iterator<Item = Item>) -> String {
    let items: Vec<_> = items.map(|item| format!("{}/{}/{}", item.amount, item.tag, item.origin)).collect();
    format!("{key:?} {}\n", items.join(" "))
}

/// Frames each part with its name and its count of groups.
#[derive(Clone)]
struct Framing {
    wanted: usize,
    groups: usize,
}

impl Reducer<String, Item> for Framing {
    fn setup(&mut self, part: &Part, out: &mut Output) -> Result {
        writeln!(out, "# part {part}")
    }

    fn reduce(&mut self, key: &str, items: Values<Item>, out: &mut Output) -> Result {
        self.groups += 1;
        out.write_str(&line(key, items.take(self.wanted)))
    }

    fn cleanup(&mut self, out: &mut Output) -> Result {
        writeln!(out, "# {} groups", self.groups)
    }
}

impl Case {
    fn job(&self) -> Job {
        let pairs = Job::new(Csv::headless().delimiter(',')).map(|row, out: &mut Emit<String, Item>| {
            for copy in 0..row.parse::<u8>(3)? {
                let origin = format!("{}.{copy}", row.str(4)?);
                out.emit(row.str(0)?, Item { amount: row.parse(1)?, tag: row.parse(2)?, origin })?;
            }
            if row.parse(5)? { Err("it is marked as bad".into()) } else { Ok(()) }
        });
        let pairs = match self.rule {
            Rule::One => pairs,
            Rule::Hash(parts) => pairs.partition_by_hash(parts),
            Rule::Tag(parts) => pairs.partition(parts, move |_, item| usize::from(item.tag) * 97 % parts),
            Rule::Prefix => pairs.partition_by_prefix(PREFIXES),
            Rule::Range(parts) => pairs.partition_by_range(parts),
            Rule::Name => pairs.partition_by_name("{part}", |_, item, name| write!(name, "tag{}", item.tag)),
        };
        let (wanted, framing) = (self.wanted, Framing { wanted: self.wanted, groups: 0 });
        let one = |key: &str, item, out: &mut Output| out.write_str(&line(key, [item].into_iter()));
        let many =
            move |key: &str, items: Values<Item>, out: &mut Output| out.write_str(&line(key, items.take(wanted)));
        match (self.steps, self.whole_parts) {
            (Steps::Combine, false) => pairs.combine(add).finish(one),
            (Steps::Combine, true) => pairs.combine(add).reducer(framing),
            (Steps::Reduce, false) => pairs.reduce(many),
            (Steps::Reduce, true) => pairs.reducer(framing),
            (Steps::SortValues, false) => pairs.sort_values_by(|item| Reverse(item.amount)).reduce(many),
            (Steps::SortValues, true) => pairs.sort_values_by(|item| Reverse(item.amount)).reducer(framing),
            (Steps::MapOnly, _) => pairs.map_only(one),
        }
    }

    fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.sources.iter().flat_map(|(entries, _)| entries)
    }

    fn write_sources(&self, folder: &Path) -> Vec<Source> {
        let mut index = 0..;
        let source = |(number, (entries, is_stream)): (usize, &(Vec<Entry>, bool))| {
            let mut text = String::new();
            for (Entry { key, amount, tag, copies, is_bad, line_end }, index) in entries.iter().zip(&mut index) {
                let quote = if key.contains([',', '"', '\n', '\r']) { "\"" } else { "" };
                let key = key.replace('"', "\"\"");
                write!(text, "{quote}{key}{quote},{amount},{tag},{copies},{index},{is_bad}{line_end}").unwrap();
            }
            let path = folder.join(format!("{number}.csv"));
            std::fs::write(&path, &text).unwrap();
            let file = Origin::File { location: Location::local(&path), len: text.len() as u64 };
            let origin = if *is_stream { Origin::Memory(text.as_bytes().into()) } else { file };
            Source { number, ..Source::new(path.display(), origin) }
        };
        self.sources.iter().enumerate().map(source).collect()
    }

    /// The text of each part, in order. All ranges are one part here.
    fn model(&self) -> Vec<String> {
        let count = match self.rule {
            Rule::One | Rule::Range(_) => 1,
            Rule::Hash(parts) | Rule::Tag(parts) => parts,
            Rule::Prefix => PREFIXES.len() + 1,
            Rule::Name => 0,
        };
        let mut parts: BTreeMap<_, _> = (0..count).map(|number| (Part::Number(number), Vec::new())).collect();
        for (index, entry) in self.entries().enumerate().filter(|(_, entry)| !entry.is_bad) {
            for copy in 0..entry.copies {
                let item = Item { amount: entry.amount, tag: entry.tag, origin: format!("{index}.{copy}") };
                parts.entry(self.part_of(entry)).or_default().push((entry.key.as_str(), item));
            }
        }
        parts.into_iter().map(|(part, pairs)| self.text_of(&part, pairs)).collect()
    }

    fn part_of(&self, Entry { key, tag, .. }: &Entry) -> Part {
        let java_hash = key.bytes().fold(1i32, |hash, byte| hash.wrapping_mul(31).wrapping_add((byte as i8).into()));
        Part::Number(match self.rule {
            Rule::One | Rule::Range(_) => 0,
            Rule::Hash(parts) => (java_hash & i32::MAX) as usize % parts,
            Rule::Tag(parts) => usize::from(*tag) * 97 % parts,
            Rule::Prefix => PREFIXES.iter().rposition(|prefix| key.starts_with(prefix)).map_or(0, |at| at + 1),
            Rule::Name => return Part::Name(format!("tag{tag}")),
        })
    }

    fn text_of(&self, part: &Part, pairs: Vec<(&str, Item)>) -> String {
        if self.steps == Steps::MapOnly {
            return pairs.into_iter().map(|(key, item)| line(key, [item].into_iter())).collect();
        }
        let mut groups = BTreeMap::<_, Vec<Item>>::new();
        for (key, item) in pairs {
            match (self.steps, groups.entry(key).or_default()) {
                (Steps::Combine, items) if !items.is_empty() => add(&mut items[0], item),
                (_, items) => items.push(item),
            }
        }
        if self.steps == Steps::SortValues {
            groups.values_mut().for_each(|items| items.sort_by_key(|item| -item.amount));
        }
        let lines: String =
            groups.iter().map(|(key, items)| line(key, items.iter().take(self.wanted).cloned())).collect();
        match self.rule {
            Rule::Range(_) => lines,
            _ if self.whole_parts => format!("# part {part}\n{lines}# {} groups\n", groups.len()),
            _ => lines,
        }
    }
}

fn case() -> impl Strategy<Value = Case> {
    let key =
        prop_oneof![4 => "[ab中]{0,2}", 4 => "[ab,\"\r\n]{0,3}\0?", 2 => "a{14,18}[ab]{2}", 1 => "b{254,258}[ab]?"];
    let line_end = prop::sample::select(&["\n", "\r\n", "\r"][..]);
    let entry =
        (key, -3..300i64, 0..5u8, prop_oneof![8 => Just(1u8), 2 => 0..4u8], prop::bool::weighted(0.03), line_end)
            .prop_map(|(key, amount, tag, copies, is_bad, line_end)| Entry {
                key,
                amount,
                tag,
                copies,
                is_bad,
                line_end,
            });
    let sources = prop::collection::vec((prop::collection::vec(entry, 0..90), any::<bool>()), 1..4);
    let count = prop_oneof![10 => 1..6usize, 1 => 255..259usize];
    let rule = count.prop_flat_map(|parts| {
        let counted = [Rule::Hash, Rule::Tag, Rule::Range].map(|rule| rule(parts));
        prop::sample::select([counted, [Rule::One, Rule::Prefix, Rule::Name]].concat())
    });
    let steps = prop::sample::select(&[Steps::Combine, Steps::Reduce, Steps::SortValues, Steps::MapOnly][..]);
    (sources, rule, steps, any::<bool>(), prop_oneof![1..4usize, Just(usize::MAX)])
        .prop_map(|(sources, rule, steps, whole_parts, wanted)| Case { sources, rule, steps, whole_parts, wanted })
        .prop_filter("ranges need a sort", |case| !matches!((case.rule, case.steps), (Rule::Range(_), Steps::MapOnly)))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(400) })]

    #[test]
    fn jobs_agree_with_the_model(
        case in case(),
        threads in 1..5usize,
        memory in prop_oneof![3 => 500..8000usize, 1 => Just(1 << 24)],
        chunk_bytes in prop_oneof![3 => 1..12usize, 1 => 12..3000usize],
    ) {
        let folder = tempfile::tempdir()?;
        let (output, max_bad) = (folder.path().join("out"), Some(MaxBad::Percent(100.0)));
        let settings = Settings { chunk_bytes, max_bad, sync: false, ..Settings::new(threads, memory) };
        let destination = Destination::Path(Location::local(&output));
        let report = drive(&case.job().0.job(Files::of(case.write_sources(folder.path())), &[], |none| Files::of(none.to_vec()))?, &Threads, destination, &settings)?;

        let read = |path: &str| std::fs::read_to_string(output.join(path)).unwrap();
        let mut parts: Vec<_> = report.files.iter().map(|file| read(&file.path)).collect();
        let counters = &report.counters;
        prop_assert_eq!(counters.written as usize, parts.concat().lines().count());
        if let Rule::Range(count) = case.rule {
            prop_assert_eq!(parts.len(), count);
            parts = vec![parts.concat().split_inclusive('\n').filter(|line| !line.starts_with('#')).collect()];
        }
        prop_assert_eq!(parts, case.model());

        let count = |is_one: fn(&&Entry) -> bool| case.entries().filter(is_one).count() as u64;
        let expected = [count(|_| true), count(|row| row.is_bad), count(|row| !row.is_bad && row.copies == 0)];
        prop_assert_eq!([counters.read, counters.rejected, counters.filtered], expected);
        if counters.rejected > 0 {
            prop_assert_eq!(read("_REJECTS").lines().count() as u64, counters.rejected);
        }
    }
}
