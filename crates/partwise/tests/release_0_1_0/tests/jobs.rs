//! Jobs that succeed, through the public API alone.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use jiff::civil::Date;
use partwise::builder::Pairs;
use partwise::{Compression, Config, Csv, Emit, Job, Lines, Mapper, Output, Part, Reducer, Result, Row, Values};
use tempfile::TempDir;

#[expect(dead_code, reason = "their `main`s")]
#[path = "../examples"]
mod examples {
    pub mod charging;
    pub mod phone;
    pub mod secondary_sort;
    pub mod wordcount;
}

fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../samples").join(name)
}

/// Each file's path and text.
fn shown(job: &Job, input: impl AsRef<[u8]>) -> String {
    job.try_on(input).unwrap().files.iter().map(|(path, text)| format!("[{path}]\n{text}")).collect()
}

/// Reads rows of `key,number`.
fn pairs() -> Pairs<String, i64> {
    Job::new(Csv::headless()).map(|row, out: &mut Emit<String, i64>| out.emit(row.str(0)?, row.parse(1)?))
}

fn summed(pairs: Pairs<String, i64>) -> Job {
    pairs.combine(|sum, number| *sum += number).finish(|key, sum, out| writeln!(out, "{key} {sum}"))
}

struct Scratch(TempDir);

impl Scratch {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn config(&self, input: impl AsRef<[u8]>) -> Config {
        fs::write(self.0.path().join("in"), input).unwrap();
        Config::new([self.0.path().join("in")], self.output()).no_sync()
    }

    fn output(&self) -> PathBuf {
        self.0.path().join("out")
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.output().join(path)).unwrap()
    }
}

#[test]
fn the_charging_example_writes_a_file_for_every_month() {
    let scratch = Scratch::new();
    let report = examples::charging::job().run(&Config::new([sample("charges.csv")], scratch.output())).unwrap();
    assert_eq!(scratch.read("part-r-00000"), "1\t1,2,400,59\n2\t2,1,200,25\n3\t3,1,150,12\n");
    assert_eq!(scratch.read("part-r-00001"), "1\t1,1,50,5\n2\t2,1,500,110\n3\t3,2,300,24\n");
    assert_eq!((scratch.read("part-r-00011"), scratch.read("_SUCCESS")), ("".into(), "".into()));
    assert_eq!((report.read, report.used, report.written, report.files.len()), (17, 17, 12, 12));
    let file = &report.files[1];
    assert_eq!((&file.part, file.path.as_str(), file.rows, file.bytes), (&Part::Number(1), "part-r-00001", 3, 38));
}

#[test]
fn the_phone_example_routes_by_carrier() {
    assert_eq!(
        shown(&examples::phone::job(), fs::read(sample("HTTP.dat")).unwrap()),
        "[part-r-00000]\n84000004\t4116\t1432\t5548\n\
         [part-r-00001]\n13500000006\t1116\t954\t2070\n13700000001\t2601\t24801\t27402\n\
         [part-r-00002]\n15900000002\t264\t0\t264\n\
         [part-r-00003]\n18200000003\t1527\t2106\t3633\n"
    );
}

#[test]
fn the_wordcount_example_reads_plain_lines() {
    assert_eq!(shown(&examples::wordcount::job(), "b \"a,\r\n\nb 中"), "[part-r-00000]\n\"a,\t1\nb\t2\n中\t1\n");
}

#[test]
fn the_secondary_sort_example_sees_sessions_by_their_start() {
    let sessions = "a,1,2020-01-09 00:00,2020-01-09 01:00\na,1,2020-01-01 00:00,2020-01-01 01:00\n\
                    a,1,2020-01-02 00:00,2020-01-08 00:00\n";
    let files = examples::secondary_sort::job().try_on(sessions).unwrap().files;
    assert_eq!(files["part-r-00000"], "a\t24 hours\t2020-01-08T00:00:00\n");
}

#[test]
fn one_key_goes_to_several_parts_when_the_value_chooses() {
    let job = summed(pairs().partition(3, |_, number| usize::from(*number > 9)));
    assert_eq!(shown(&job, "a,1\na,10\na,2\n"), "[part-r-00000]\na 3\n[part-r-00001]\na 10\n[part-r-00002]\n");
}

#[test]
fn the_longest_prefix_wins() {
    let job = summed(pairs().partition_by_prefix(["1", "13", ""]));
    let expected = "[part-r-00000]\n[part-r-00001]\n1 1\n[part-r-00002]\n139 2\n[part-r-00003]\n2 3\n";
    assert_eq!(shown(&job, "1,1\n139,2\n2,3\n"), expected);
    let long = summed(pairs().partition_by_prefix(["137000001", "1370000"]));
    let expected = "[part-r-00000]\n13 3\n[part-r-00001]\n1370000019 1\n[part-r-00002]\n137000002 2\n";
    assert_eq!(shown(&long, "1370000019,1\n137000002,2\n13,3\n"), expected);
}

#[test]
fn ranges_are_balanced_and_make_one_sorted_whole() {
    let input: String = (0..8000).map(|number| format!("{:04},1\n", number * 7919 % 8000)).collect();
    let files = summed(pairs().partition_by_range(4)).try_on(input).unwrap().files;
    assert!(files.values().all(|text| (1500..2500).contains(&text.lines().count())));
    assert_eq!(
        files.into_values().collect::<String>(),
        (0..8000).map(|key| format!("{key:04} 1\n")).collect::<String>()
    );
}

#[test]
fn typed_keys_sort_as_their_types_do() {
    let job = Job::new(Csv::headless())
        .map(|row, out: &mut Emit<(Reverse<Date>, i32), ()>| out.emit((Reverse(row.parse(0)?), row.parse(1)?), ()))
        .reduce(|(Reverse(day), number), rows, out| writeln!(out, "{day} {number} {}", rows.count()));
    assert_eq!(
        shown(&job, "2020/1/2,10\n2020-01-02,9\n2020/1/10,0\n2020/1/2,-1\n2020/1/2,010\n"),
        "[part-r-00000]\n2020-01-10 0 1\n2020-01-02 -1 1\n2020-01-02 9 1\n2020-01-02 10 2\n"
    );
}

#[test]
fn values_come_in_input_order_or_stably_by_a_secondary_key() {
    let list = |_: &str, numbers: Values<i64>, out: &mut Output| writeln!(out, "{:?}", numbers.collect::<Vec<_>>());
    let input = "a,21\na,12\na,20\na,11\n";
    assert_eq!(shown(&pairs().reduce(list), input), "[part-r-00000]\n[21, 12, 20, 11]\n");
    let by_tens = pairs().sort_values_by(|number| number / 10).reduce(list);
    assert_eq!(shown(&by_tens, input), "[part-r-00000]\n[12, 11, 21, 20]\n");
}

#[test]
fn a_group_may_be_larger_than_memory() {
    let job = pairs()
        .sort_values_by(|&number| Reverse(number))
        .reduce(|_, numbers, out| writeln!(out, "{}", numbers.eq((0..100_000).rev())));
    let (scratch, input) = (Scratch::new(), (0..100_000).map(|number| format!("a,{number}\n")).collect::<String>());
    assert!(job.run(&scratch.config(input).memory(1_000_000)).unwrap().spilled_bytes > 1_000_000);
    assert_eq!(scratch.read("part-r-00000"), "true\n");
}

#[test]
fn totals_that_own_memory_are_weighed() {
    let job = Job::new(Csv::headless())
        .map(|row, out: &mut Emit<u8, Vec<String>>| out.emit(row.parse(0)?, vec![row.str(1)?.into()]))
        .combine(|all, more| all.extend(more))
        .finish(|key, all, out| writeln!(out, "{key} {}", all.len()));
    let (scratch, input) = (Scratch::new(), (0..20_000).map(|row| format!("{},{row:040}\n", row % 2)));
    assert!(job.run(&scratch.config(input.collect::<String>()).memory(1_000_000)).unwrap().spilled_bytes > 0);
    assert_eq!(scratch.read("part-r-00000"), "0 10000\n1 10000\n");
}

fn by_key() -> Pairs<String, i64> {
    pairs().partition_by_name("key={part}/data.txt", |key, _, name| name.write_str(key))
}

#[test]
fn named_parts_stay_inside_the_folder() {
    assert_eq!(
        shown(&summed(by_key()).expect_parts(["none", "北门"]), "北门,1\n../up,2\n,3\n北门,4\n"),
        "[key=%2E.%2Fup/data.txt]\n../up 2\n[key=%NULL/data.txt]\n 3\n[key=none/data.txt]\n[key=北门/data.txt]\n北门 5\n"
    );
}

#[test]
fn a_map_only_job_keeps_the_input_order_and_ends_its_lines() {
    let job = pairs()
        .partition(2, |_, number| *number as usize % 2)
        .map_only(|key, number, out| write!(out, "{key}{number}"));
    assert_eq!(shown(&job, "z,1\nb,2\na,3\nz,1\n"), "[part-m-00000]\nb2\n[part-m-00001]\nz1\na3\nz1\n");
}

/// Writes a header, then each key's share of a running total, then the total.
#[derive(Clone, Default)]
struct Running(i64);

impl Reducer<String, i64> for Running {
    fn setup(&mut self, part: &Part, out: &mut Output) -> Result {
        writeln!(out, "part {part}")
    }

    fn reduce(&mut self, key: &str, numbers: Values<i64>, out: &mut Output) -> Result {
        self.0 += numbers.sum::<i64>();
        out.count("reduce", "groups", 1);
        writeln!(out, "{key} {}", self.0)
    }

    fn cleanup(&mut self, out: &mut Output) -> Result {
        writeln!(out, "total {}", self.0)
    }
}

#[test]
fn a_reducer_starts_afresh_for_every_part_even_an_empty_one() {
    assert_eq!(
        shown(&pairs().partition_by_prefix(["a", "b"]).reducer(Running::default()), "a2,2\nb,5\na1,1\n"),
        "[part-r-00000]\npart 0\ntotal 0\n[part-r-00001]\npart 1\na1 1\na2 3\ntotal 3\n[part-r-00002]\npart 2\nb 5\ntotal 5\n"
    );
    assert_eq!(
        shown(&by_key().reducer(Running::default()).expect_parts(["a", "b"]), "b,5\n"),
        "[key=a/data.txt]\npart a\ntotal 0\n[key=b/data.txt]\npart b\nb 5\ntotal 5\n"
    );
}

#[test]
fn an_update_keeps_the_parts_that_get_no_pairs_whatever_the_reducer_would_write() {
    let (job, scratch) = (pairs().partition_by_prefix(["a", "b"]).reducer(Running::default()), Scratch::new());
    job.run(&scratch.config("a,1\nb,2\n")).unwrap();
    job.run(&scratch.config("b,7\n").update()).unwrap();
    assert_eq!(scratch.read("part-r-00001"), "part 1\na 1\ntotal 1\n");
    assert_eq!(scratch.read("part-r-00002"), "part 2\nb 7\ntotal 7\n");
    job.run(&scratch.config("b,8\n").overwrite()).unwrap();
    assert_eq!(scratch.read("part-r-00001"), "part 1\ntotal 0\n");
}

/// Counts words in a table of its own, scaled by a factor that it reads from a file.
#[derive(Clone, Default)]
struct Tally {
    factor_file: PathBuf,
    factor: i64,
    counts: BTreeMap<String, i64>,
}

impl Mapper<String, i64> for Tally {
    fn setup(&mut self) -> Result {
        self.factor = fs::read_to_string(partwise::side_file(&self.factor_file))?.parse()?;
        Ok(())
    }

    fn map(&mut self, row: &Row, out: &mut Emit<String, i64>) -> Result {
        *self.counts.entry(row.text().into()).or_default() += self.factor;
        out.count("map", "lines", 1);
        Ok(())
    }

    fn cleanup(&mut self, out: &mut Emit<String, i64>) -> Result {
        self.counts.iter().try_for_each(|(word, &count)| out.emit(word, count))
    }
}

#[test]
fn a_mapper_is_set_up_and_cleaned_up_and_counters_add_over_threads() {
    let scratch = Scratch::new();
    let factor_file = scratch.0.path().join("factor");
    fs::write(&factor_file, "2").unwrap();
    let mapper = Tally { factor_file: factor_file.clone(), ..Tally::default() };
    let job = Job::new(Lines::new()).mapper(mapper).reducer(Running::default()).side_files([factor_file]);
    let report = job.run(&scratch.config("first word\nsecond word\n".repeat(40_000)).threads(3)).unwrap();
    assert_eq!(scratch.read("part-r-00000"), "part 0\nfirst word 80000\nsecond word 160000\ntotal 160000\n");
    assert_eq!(report.counters().collect::<Vec<_>>(), [("map", "lines", 80_000), ("reduce", "groups", 2)]);
    assert_eq!((report.counter("reduce", "groups"), report.counter("reduce", "other")), (2, 0));
}

#[test]
fn columns_are_found_by_name_and_every_row_is_counted_once() {
    let job = summed(Job::new(Csv::with_header(["site", "kwh"])).map(|row, out: &mut Emit<String, i64>| {
        row.optional("KWH")?.map_or(Ok(()), |kwh| out.emit(row.str("site")?, kwh))
    }));
    let scratch = Scratch::new();
    let input = "\u{feff}Report\r\n KWH ;Site\r\n1;\"a;b\"\r\n\r\n;c\r\nkwh;site\r\nx;d\r\n 2 ;\"a;b\"";
    let report = job.run(&scratch.config(input).max_bad(1)).unwrap();
    assert_eq!(scratch.read("part-r-00000"), "a;b 3\n");
    assert_eq!([report.read, report.used, report.filtered, report.skipped, report.rejected], [6, 2, 1, 2, 1]);
    assert!(report.notes[0].contains("titles"), "{:?}", report.notes);
    assert!(scratch.read("_REJECTS").contains(r#""line":7,"reason":"column 'kwh': cannot read 'x' as i64"#));
}

#[test]
fn each_input_option_changes_the_fields() {
    let fields = |csv: Csv, input: &[u8]| {
        let job = Job::new(csv).map(|row, out: &mut Emit<String, ()>| out.emit(&format!("{row:?}"), ()));
        job.map_only(|fields, (), out| out.write_str(fields)).try_on(input).unwrap().files["part-m-00000"]
            .replace('"', "")
    };
    assert_eq!(fields(Csv::headless().delimiter(':'), b"a,b:c"), "[a,b, c]\n");
    assert_eq!(fields(Csv::headless().blanks(), b" a \t b"), "[a, b]\n");
    assert_eq!(fields(Csv::headless().ragged(), b"a,b\nc"), "[a, b]\n[c]\n");
    assert_eq!(fields(Csv::headless().no_quote(), b"\"a,b"), "[\\a, b]\n");
    assert_eq!(fields(Csv::headless().multiline(), b"\"a\nb\"\tc"), "[a\\nb, c]\n");
    assert_eq!(fields(Csv::headless().encoding("gbk"), b"\xd6\xd0,b"), "[中, b]\n");
    assert_eq!(fields(Csv::with_header(["b", "a"]).format("jsonl"), br#"{"a":1.50,"b":"x"}"#), "[x, 1.50]\n");
}

#[test]
fn one_job_reads_the_compressed_output_of_another() {
    let copy = Job::new(Lines::new()).map(|line, out: &mut Emit<String, ()>| out.emit(line.text(), ()));
    let copy = copy.map_only(|line, (), out| out.write_str(line));
    for (compression, path) in [(Compression::Gzip, "part-r-00000.gz"), (Compression::Zstd, "part-r-00000.zst")] {
        let (first, second) = (Scratch::new(), Scratch::new());
        assert_eq!(summed(pairs()).compress(compression).run(&first.config("a,1\na,2\n")).unwrap().files[0].path, path);
        copy.run(&Config::new([first.output()], second.output())).unwrap();
        assert_eq!(second.read("part-m-00000"), "a 3\n");
    }
}

#[test]
fn one_job_runs_several_times_at_once() {
    let job = summed(pairs());
    std::thread::scope(|scope| {
        for (number, job) in (0..4).zip(std::iter::repeat(&job)) {
            scope.spawn(move || {
                let scratch = Scratch::new();
                job.run(&scratch.config(format!("a,{number}\n").repeat(1000))).unwrap();
                assert_eq!(scratch.read("part-r-00000"), format!("a {}\n", number * 1000));
            });
        }
    });
}

#[test]
fn a_program_tells_its_outcome_by_its_status() {
    let (job, scratch) = (examples::phone::job(), Scratch::new());
    let main = |option: &str| job.main_with_args(["phone".into(), sample("HTTP.dat"), scratch.output(), option.into()]);
    assert_eq!(main("--quiet"), ExitCode::SUCCESS);
    assert_eq!(scratch.read("part-r-00002"), "15900000002\t264\t0\t264\n");
    assert_eq!([main("--quiet"), main("--threads=0"), main("--overwrite")], [1, 2, 0].map(ExitCode::from));
}
