//! Jobs that fail: each names its cause and its row or key, and leaves the output as it was.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use partwise::builder::Pairs;
use partwise::{
    Combiner, Config, Csv, Emit, ErrorKind, Job, Lines, Mapper, Output, Reducer, Result, Row, Value, Values,
};
use serde::{Deserialize, Serialize};

/// Reads rows of `key,number`.
fn pairs() -> Pairs<String, i64> {
    Job::new(Csv::headless()).map(|row, out: &mut Emit<String, i64>| out.emit(row.str(0)?, row.parse(1)?))
}

fn counted<V: Value>(pairs: Pairs<String, V>) -> Job {
    pairs.reduce(|key, values, out| writeln!(out, "{key} {}", values.count()))
}

/// The job fails alike with one thread and several, and the old output is all that is left.
#[track_caller]
fn fails_with(job: &Job, input: &str, adjust: impl Fn(Config) -> Config, kind: ErrorKind, words: &[&str]) {
    let folder = tempfile::tempdir().unwrap();
    let [path, output] = ["in.csv", "out"].map(|name| folder.path().join(name));
    fs::write(&path, "old,1\n").unwrap();
    let config = Config::new([&path], &output).no_sync().overwrite();
    counted(pairs()).run(&config).unwrap();
    fs::write(&path, input).unwrap();
    for threads in [1, 4] {
        let error = job.run(&adjust(config.clone().threads(threads))).unwrap_err();
        assert!(error.kind() == kind && words.iter().all(|word| error.to_string().contains(word)), "{error:?}");
        assert_eq!(fs::read_to_string(output.join("part-r-00000")).unwrap(), "old 1\n");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
    }
}

#[track_caller]
fn fails(job: &Job, input: &str, words: &[&str]) {
    fails_with(job, input, |config| config, ErrorKind::Failed, words);
}

#[track_caller]
fn is_refused(job: &Job, words: &[&str]) {
    fails_with(job, "a,1\n", |config| config.max_bad(9), ErrorKind::Usage, words);
}

/// Several blocks of good rows, with 13 on line 30001 and in every later block.
fn unlucky() -> String {
    let good = "a-key-long-enough,1\n";
    good.repeat(30_000) + "a-key-long-enough,13\n" + &(good.repeat(5000) + "b,13\n").repeat(6)
}

const ROW: [&str; 2] = ["in.csv, line 30001: ", "row: 'a-key-long-enough,13'"];

#[test]
fn a_bad_field_is_named_with_its_file_line_column_and_text() {
    let words = ["in.csv, line 2", "column 2 (index 1): cannot read '1.5' as i64", "row: 'b,1.5'", "--max-bad"];
    fails(&counted(pairs()), "a,1\nb,1.5\nc,x\n", &words);
    fails(&counted(pairs()), "a,\n", &["line 1", "it is empty", "Row::optional"]);
    fails(&counted(pairs()), "a\n", &["line 1", "there is no column 2"]);
    fails(&counted(pairs()), "key,number\na,1\n", &["line 1", "Csv::with_header"]);
    fails(&counted(pairs()), "a,1\nb,2,3\n", &["line 2", "Csv::ragged"]);
}

#[test]
fn a_mappers_error_names_the_first_bad_row() {
    let job = Job::new(Csv::headless()).map(|row, out: &mut Emit<String, ()>| match row.parse(1)? {
        13 => Err("it is unlucky")?,
        _ => out.emit(row.str(0)?, ()),
    });
    fails(&counted(job), &unlucky(), &[ROW[0], ROW[1], "it is unlucky"]);
}

#[test]
fn a_panic_on_the_map_side_names_its_row_and_is_never_set_aside() {
    fn check(number: i64) -> i64 {
        assert!(number != 13, "it is unlucky");
        number
    }
    let mapper = Job::new(Csv::headless()).map(|row, out: &mut Emit<String, i64>| out.emit("a", check(row.parse(1)?)));
    for job in [
        counted(mapper),
        counted(pairs().partition(2, |_, &number| check(number) as usize)),
        counted(pairs().partition_by_name("{part}", |_, &number, name| write!(name, "{}", check(number)))),
        pairs().sort_values_by(|&number| check(number)).reduce(|_, _, _| Ok(())),
        pairs().map_only(|_, number, out| writeln!(out, "{}", check(number))),
    ] {
        let words = [ROW[0], ROW[1], "panic: it is unlucky"];
        fails_with(&job, &unlucky(), |config| config.max_bad(100), ErrorKind::Failed, &words);
    }
}

#[test]
fn a_bad_row_before_a_panic_is_the_one_reported() {
    let job = counted(pairs().partition(1, |_, &number| (1 / number) as usize));
    fails(&job, "a,2\na,x\na,0\n", &["line 2", "cannot read 'x'"]);
    fails(&job, "a,2\na,0\na,x\n", &["line 2", "divide by zero"]);
}

#[test]
fn a_combiners_error_or_panic_names_the_row() {
    struct Checked;
    impl Combiner<i64> for Checked {
        fn combine(&self, sum: &mut i64, number: i64) -> Result {
            *sum = sum.checked_add(number).ok_or("the sum is too large")?;
            Ok(())
        }
    }
    let input = format!("a,{}\nb,1\na,1\n", i64::MAX);
    fails(&pairs().combiner(Checked).finish(|_, _, _| Ok(())), &input, &["line 3", "too large", "row: 'a,1'"]);
    let strict = pairs().combine(|sum, number| *sum = sum.strict_add(number));
    fails(&strict.finish(|_, _, _| Ok(())), &input, &["line 3", "overflow"]);
}

#[test]
fn a_part_out_of_range_is_bad_even_with_one_part_and_even_if_the_mapper_drops_the_error() {
    fails(&counted(pairs().partition(1, |_, &number| number as usize)), "a,0\na,1\n", &["line 2", "part 1", "0 to 0"]);
    let careless = Job::new(Csv::headless()).map(|row, out: &mut Emit<String, i64>| {
        _ = out.emit("a", row.parse(1)?);
        Ok(())
    });
    fails(&counted(careless.partition(12, |_, &number| number as usize)), "a,-1\n", &["part -1", "0 to 11"]);
}

#[test]
fn a_reducers_error_or_panic_names_the_first_key() {
    let input: String = (0..20_000).map(|number| format!("k{number:05},{number}\n")).collect();
    let job = pairs().reduce(|_, mut numbers, _| if numbers.next() < Some(7000) { Ok(()) } else { Err("too many")? });
    fails(&job, &input, &["part 0, key 'k07000': too many"]);
    let job = pairs().partition_by_name("{part}", |_, _, name| name.write_str("all")).combine(|_, _| {});
    let job = job.finish(|_, number, out| writeln!(out, "{}", 1 / (number % 5000 - 4999)));
    fails(&job, &input, &["part 'all', key 'k04999'", "divide by zero"]);
}

/// Fails in the step that it is named after.
#[derive(Clone)]
struct FailsIn(&'static str);

impl FailsIn {
    fn step(&self, step: &str) -> Result {
        if step == self.0 { Err("no luck".into()) } else { Ok(()) }
    }
}

impl Mapper<String, i64> for FailsIn {
    fn setup(&mut self) -> Result {
        self.step("mapper's setup")
    }

    fn map(&mut self, _: &Row, _: &mut Emit<String, i64>) -> Result {
        Ok(())
    }

    fn cleanup(&mut self, out: &mut Emit<String, i64>) -> Result {
        self.step("mapper's cleanup").and_then(|()| out.emit("last", 1))
    }
}

impl Reducer<String, i64> for FailsIn {
    fn setup(&mut self, _: &partwise::Part, _: &mut Output) -> Result {
        self.step("reducer's setup")
    }

    fn reduce(&mut self, _: &str, _: Values<i64>, _: &mut Output) -> Result {
        Ok(())
    }

    fn cleanup(&mut self, _: &mut Output) -> Result {
        self.step("reducer's cleanup")
    }
}

#[test]
fn set_up_and_clean_up_can_fail_the_job() {
    for step in ["mapper's setup", "mapper's cleanup", "reducer's setup", "reducer's cleanup"] {
        fails(&Job::new(Lines::new()).mapper(FailsIn(step)).reducer(FailsIn(step)), "a\n", &[step, "no luck"]);
    }
    is_refused(&Job::new(Lines::new()).mapper(FailsIn("")).map_only(|_, _, _| Ok(())), &["only rows can emit"]);
}

#[test]
fn a_value_that_would_not_come_back_is_refused() {
    #[derive(Clone, Serialize, Deserialize)]
    struct Skips {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        first: Option<u8>,
        second: u8,
    }
    #[derive(Clone, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Untagged {
        Number(u8),
    }
    fn emitting<V: Value + Clone + Send + Sync>(value: V) -> Job {
        counted(Job::new(Lines::new()).map(move |_, out: &mut Emit<String, V>| out.emit("a", value.clone())))
    }
    is_refused(&emitting(Skips { first: None, second: 0 }), &["Skips", "field `first`"]);
    is_refused(&emitting(Untagged::Number(1)), &["Untagged", "untagged"]);
}

#[test]
fn mistakes_in_a_job_are_refused_and_not_set_aside() {
    let reading = |csv: Csv| counted(Job::new(csv).map(|row, out: &mut Emit<String, ()>| out.emit(row.str("b")?, ())));
    is_refused(&reading(Csv::headless()), &["column 'b'", "Csv::with_header"]);
    is_refused(&reading(Csv::with_header(["b"])), &["no column 'b'"]);
    is_refused(&reading(Csv::headless().delimiter('，')), &["ASCII"]);
    is_refused(&reading(Csv::headless().encoding("klingon")), &["klingon"]);
    is_refused(&counted(pairs().partition_by_hash(0)), &["at least one part"]);
    is_refused(&counted(pairs().partition_by_hash(usize::MAX)), &["--max-parts"]);
    is_refused(&counted(pairs()).expect_parts(["a"]), &["partition_by_name"]);
    is_refused(&counted(pairs().partition_by_name("../{part}", |_, _, _| Ok(()))), &["inside", "partition_by_name"]);
    is_refused(&pairs().partition_by_range(2).map_only(|_, _, _| Ok(())), &["map-only"]);
}

#[test]
fn limits_and_wrong_settings_are_refused() {
    let job = counted(pairs());
    fails_with(&job, "", |config| config.threads(0), ErrorKind::Usage, &["thread"]);
    fails_with(&job, "", |config| config.memory(64), ErrorKind::Usage, &["memory"]);
    fails_with(&job, "", |config| config.max_bad_percent(f64::NAN), ErrorKind::Usage, &["0 to 100"]);
    fails_with(&job, "a,1\nb,x\n", |config| config.max_bad_percent(49.0), ErrorKind::Failed, &["1 of 2", "line 2"]);
    let by_key = counted(pairs().partition_by_name("{part}", |key, _, name| name.write_str(key)));
    fails_with(&by_key, "a,1\nb,1\n", |config| config.max_parts(1), ErrorKind::Failed, &["more than 1 parts"]);
    let short = Job::new(Lines::new().max_row_bytes(3)).map(|_, _: &mut Emit<String, ()>| Ok(()));
    fails(&counted(short), "abc\nabcd\n", &["line 2", "Lines::max_row_bytes"]);
}

#[test]
fn a_job_stops_when_it_is_told_to() {
    let flag = Arc::new(AtomicBool::new(false));
    let raised = flag.clone();
    let job = pairs().reduce(move |_, numbers, out| {
        raised.store(true, Relaxed);
        writeln!(out, "{}", numbers.count())
    });
    fails_with(&job, &unlucky(), |config| config.interrupt(flag.clone()), ErrorKind::Interrupted, &["interrupted"]);
}
