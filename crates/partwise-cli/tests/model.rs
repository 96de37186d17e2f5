//! Whole jobs of the three commands beside a naive model in memory, with any threads, little memory and tiny blocks.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use clap::{Args, Command, FromArgMatches};
use partwise_engine::{Destination, Settings, Threads, drive};
use partwise_query::Query;
use proptest::prelude::*;

#[derive(Clone, Debug)]
struct Row {
    key: String,
    /// In hundredths, and how many of those places are written.
    amount: Option<(i64, u32)>,
    start: jiff::civil::DateTime,
    seconds: i64,
    line_end: &'static str,
}

/// Each part's name and text.
type Parts = BTreeMap<String, String>;

fn rows() -> impl Strategy<Value = Vec<Row>> {
    let key = prop_oneof![6 => "[a-c桩]{1,2}", 2 => "(0123456789abcdef){1,5}[ab]", 1 => "[a,\"\n\u{1}]{1,3}a"];
    let amount = prop::option::weighted(0.9, (prop_oneof![9 => -999..999i64, 1 => -1i64 << 56..1 << 56], 0..3u32));
    let seconds = prop_oneof![9 => -200..20_000i64, 1 => 0..1i64 << 33];
    let row = (key, amount, 0..100_000_000i64, seconds, prop::sample::select(&["\n", "\r\n"][..]));
    let row = row.prop_map(|(key, amount, start, seconds, line_end)| Row {
        key,
        amount: amount.map(|(digits, places)| (digits * 10i64.pow(2 - places), places)),
        start: jiff::civil::date(2019, 1, 1).at(0, 0, 0, 0) + jiff::SignedDuration::from_secs(start),
        seconds,
        line_end,
    });
    prop::collection::vec(row, 1..700)
}

fn settings() -> impl Strategy<Value = Settings> {
    (1..5usize, prop_oneof![4..60usize, Just(1 << 16)], prop_oneof![16..64usize, Just(1 << 26)]).prop_map(
        |(threads, chunk_bytes, kilobytes)| Settings { chunk_bytes, ..Settings::new(threads, kilobytes << 10) },
    )
}

fn decimal(hundredths: i128, places: u32) -> String {
    let (sign, size) = (if hundredths < 0 { "-" } else { "" }, hundredths.abs());
    let text = format!("{sign}{}.{:02}", size / 100, size % 100);
    text[..text.len() - 2 + places as usize].trim_end_matches('.').into()
}

fn field(text: &str) -> String {
    if text.contains([',', '"', '\n']) { format!("\"{}\"", text.replace('"', "\"\"")) } else { text.into() }
}

impl Row {
    fn text(&self) -> String {
        let amount = self.amount.map(|(amount, places)| decimal(amount.into(), places)).unwrap_or_default();
        let end = self.start + jiff::SignedDuration::from_secs(self.seconds);
        format!("{},{amount},{},{end}{}", field(&self.key), self.start, self.line_end)
    }

    fn hashed_part(&self, parts: i32) -> i32 {
        let hash = self.key.bytes().fold(1i32, |hash, byte| hash.wrapping_mul(31).wrapping_add((byte as i8).into()));
        (hash & i32::MAX) % parts
    }
}

const HEADER: &str = "key,amount,start,end\n";

fn run<A: Args + FromArgMatches>(query: fn(A) -> Query, options: &[&str], rows: &[Row], settings: &Settings) -> Parts {
    let folder = tempfile::tempdir().unwrap();
    for (index, rows) in rows.chunks(300).enumerate() {
        let text: String = rows.iter().map(Row::text).collect();
        std::fs::write(folder.path().join(format!("{index}.csv")), format!("{HEADER}{text}")).unwrap();
    }
    let line = [&["partwise", folder.path().to_str().unwrap(), "-o", "unused"], options].concat();
    let args = A::from_arg_matches(&A::augment_args(Command::new("partwise")).get_matches_from(line)).unwrap();
    let report = drive(&query(args).job().unwrap(), &Threads, Destination::Memory, settings).unwrap();
    assert_eq!(report.counters.read, rows.len() as u64);
    let parts = report.kept.into_iter().filter(|(_, bytes)| !bytes.is_empty());
    parts.map(|(part, bytes)| (part.to_string(), String::from_utf8(bytes).unwrap())).collect()
}

fn copied<'a>(rows: impl IntoIterator<Item = &'a Row>, part: impl Fn(&Row) -> String) -> Parts {
    let mut parts = Parts::new();
    rows.into_iter().for_each(|row| *parts.entry(part(row)).or_default() += &row.text());
    parts
}

const AGGREGATES: &str = "count(*), sum(amount), sum(minutes_between(start, end)), max(time(start)), last(hour(start)), \
    count(distinct weekday(start)), string_agg(day(start), ' ' order by time(start) desc)";

fn aggregated(key: &str, mut rows: Vec<&Row>) -> String {
    let amounts = || rows.iter().filter_map(|row| row.amount);
    let total = amounts().map(|(amount, _)| i128::from(amount)).sum();
    let sum = amounts().map(|(_, places)| places).max().map(|places| decimal(total, places)).unwrap_or_default();
    let minutes: i64 = rows.iter().map(|row| row.seconds / 60).sum();
    let weekdays: BTreeSet<_> = rows.iter().map(|row| row.start.weekday().to_monday_one_offset()).collect();
    let hour = rows[rows.len() - 1].start.hour();
    rows.sort_by_key(|row| std::cmp::Reverse(row.start));
    let days = rows.iter().map(|row| row.start.day().to_string()).collect::<Vec<_>>().join(" ");
    format!("{},{},{sum},{minutes},{},{hour},{},{days}", field(key), rows.len(), rows[0].start, weekdays.len())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(60) })]

    #[test]
    fn group(rows in rows(), settings in settings(), rule in 0..4usize) {
        let (options, part): (&[&str], fn(&Row) -> String) = match rule {
            0 => (&["--parts", "12", "--route", "month(start) - 1"], |row| (row.start.month() - 1).to_string()),
            1 => (&["--parts", "300"], |row| row.hashed_part(300).to_string()),
            2 => (&["--route", "left(start, 4)"], |row| row.start.year().to_string()),
            _ => (&["--route", "hour(start) // 2"], |row| (row.start.hour() / 2).to_string()),
        };
        let (mut groups, mut expected) = (BTreeMap::<_, Vec<_>>::new(), Parts::new());
        for row in rows.iter().filter(|row| row.start.day() != 3) {
            groups.entry((part(row), &row.key)).or_default().push(row);
        }
        for ((part, key), rows) in groups {
            writeln!(expected.entry(part).or_default(), "{}", aggregated(key, rows))?;
        }
        let job = ["--by", "key", "--agg", AGGREGATES, "--where", "day(start) != 3", "--format", "csv"];
        prop_assert_eq!(run(Query::Group, &[&job, options].concat(), &rows, &settings), expected);
    }

    #[test]
    fn split(rows in rows(), settings in settings()) {
        prop_assert_eq!(run(Query::Split, &["--route", "key"], &rows, &settings), copied(&rows, |row| row.key.clone()));
        let by_hash = copied(&rows, |row| row.hashed_part(3).to_string());
        prop_assert_eq!(run(Query::Split, &["--parts", "3", "--by", "key"], &rows, &settings), by_hash);
    }

    #[test]
    fn sort(rows in rows(), settings in settings()) {
        let mut sorted: Vec<_> = rows.iter().collect();
        sorted.sort_by_key(|row| (std::cmp::Reverse(&row.key), row.amount.map(|(amount, _)| amount)));
        let order = ["--order-by", "key desc, number(amount)"];
        let by_year = run(Query::Sort, &[&order[..], &["--route", "year(start)"]].concat(), &rows, &settings);
        prop_assert_eq!(by_year, copied(sorted.clone(), |row| row.start.year().to_string()));
        let ranges = run(Query::Sort, &[&order[..], &["--parts", "5"]].concat(), &rows, &settings);
        prop_assert_eq!(ranges.into_values().collect::<String>(), sorted.iter().map(|row| row.text()).collect::<String>());
    }
}
