//! The examples, and jobs with several inputs, coarser groups and chains. `release_0_1_0` has the tests of all that is older.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs;
use std::process::ExitCode;

use partwise::builder::Pairs;
use partwise::{Config, Csv, Emit, ErrorKind, Job, Lines, Next, Report};

#[expect(dead_code, reason = "their `main`s")]
#[path = "../examples"]
mod examples {
    pub mod charging;
    pub mod phone;
    pub mod secondary_sort;
    pub mod wordcount;
}

#[test]
fn todays_examples_give_their_results() {
    let sample = |name| fs::read_to_string(format!("{}/../../samples/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let part = |job: Job, input: &str, name: &str| job.try_on(input).unwrap().files[name].clone();
    let february = part(examples::charging::job(), &sample("charges.csv"), "part-r-00001");
    assert_eq!(february, "1\t1,1,50,5\n2\t2,1,500,110\n3\t3,2,300,24\n");
    assert_eq!(part(examples::phone::job(), &sample("HTTP.dat"), "part-r-00002"), "15900000002\t264\t0\t264\n");
    assert_eq!(part(examples::wordcount::job(), "b a b", "part-r-00000"), "a\t1\nb\t2\n");
    let sessions = "a,1,2020-01-03 00:00,2020-01-04 00:00\na,1,2020-01-01 00:00,2020-01-02 00:00\n";
    let idle = part(examples::secondary_sort::job(), sessions, "part-r-00000");
    assert_eq!(idle, "a\t24 hours\t2020-01-02T00:00:00\n");
}

/// The files of the output, which must be the same with ample memory on one thread and with little on several.
fn run(job: &Job, input: &str, piles: Option<&str>) -> (Vec<String>, Report) {
    let folder = tempfile::tempdir().unwrap();
    let [path, further, output] = ["in.csv", "piles.csv", "out"].map(|name| folder.path().join(name));
    fs::write(&path, input).unwrap();
    let mut config = Config::new([&path], &output).no_sync().overwrite();
    if let Some(piles) = piles {
        fs::write(&further, piles).unwrap();
        config = config.input("piles", &further);
    }
    let [(ample, _), (tight, report)] = [(1, 1 << 30), (4, 1 << 20)].map(|(threads, memory)| {
        let report = job.run(&config.clone().threads(threads).memory(memory)).unwrap();
        let files: Vec<_> =
            report.files.iter().map(|file| fs::read_to_string(output.join(&file.path)).unwrap()).collect();
        (files, report)
    });
    assert!(ample == tight);
    (tight, report)
}

fn sessions_and_piles() -> Pairs<String, String> {
    Job::new(Csv::headless())
        .map(|row, out: &mut Emit<String, String>| out.emit(row.str(0)?, format!("{} kWh", row.parse::<u32>(1)?)))
        .and_map("piles", Csv::with_header(["city", "id"]), |row, out| {
            out.emit(row.str("id")?, row.str("city")?.into())
        })
}

fn listed(pairs: Pairs<String, String>) -> Job {
    pairs.reduce(|pile, values, out| writeln!(out, "{pile}: {}", values.collect::<Vec<_>>().join(", ")))
}

#[test]
fn each_input_has_its_own_mapper_and_they_keep_their_order() {
    let (sessions, piles) = ("a,1\nb,2\nb,3\nb,4\na,5\n", Some("city;id\nOslo;a\nRome;c\n"));
    let (files, report) = run(&listed(sessions_and_piles()), sessions, piles);
    assert_eq!(files, ["a: 1 kWh, 5 kWh, Oslo\nb: 2 kWh, 3 kWh, 4 kWh\nc: Rome\n"]);
    assert_eq!((report.read, report.used), (7, 7));

    let copied = sessions_and_piles().map_only(|pile, _, out| out.write_str(pile));
    assert_eq!(run(&copied, sessions, piles).0, ["a\nb\nb\nb\na\na\nc\n"]);
}

#[test]
fn a_further_input_is_checked_before_any_row_is_mapped() {
    let job = listed(sessions_and_piles());
    for (named, words) in [
        (&[][..], "'piles' has no files"),
        (&[("pile", "")], "no input called 'pile'"),
        (&[("piles", "town,id\n")], "no column 'city'"),
    ] {
        let error = job.try_on_inputs("a,not a number\n", named).unwrap_err();
        assert!(error.kind() == ErrorKind::Usage && error.to_string().contains(words), "{error:?}");
    }
    let error = job.try_on_inputs("a,1\n", &[("piles", "city,id\nOslo,a\nRome,b,c\n")]).unwrap_err();
    assert_eq!((error.file(), error.line()), (Some("piles"), Some(3)));
}

#[test]
fn a_program_takes_further_inputs_by_name_and_writes_a_report() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).display().to_string();
    fs::write(path("in.csv"), "a,1\n").unwrap();
    fs::write(path("piles.csv"), "city,id\nOslo,a\n").unwrap();
    let words = ["program", &path("in.csv"), &path("out"), "--quiet", "--report", &path("report.json")];
    let job = listed(sessions_and_piles());

    assert_eq!(job.main_with_args(words), ExitCode::from(2));
    assert!(fs::read_to_string(path("report.json")).unwrap().starts_with(r#"{"status":"failed""#));
    let piles = format!("--input=piles={}", path("piles.csv"));
    assert_eq!(job.main_with_args([&words[..], &[&piles]].concat()), ExitCode::SUCCESS);
    assert_eq!(fs::read_to_string(path("out/part-r-00000")).unwrap(), "a: 1 kWh, Oslo\n");
    assert!(fs::read_to_string(path("report.json")).unwrap().starts_with(r#"{"status":"done""#));
}

#[test]
fn a_row_knows_its_file_and_line() {
    let job = Job::new(Csv::with_header(["note"]))
        .map(|row, out: &mut Emit<String, u64>| out.emit(row.file(), row.line()))
        .map_only(|file, line, out| write!(out, "{file}:{line}"));
    let trial = job.try_on("id,note\n1,\"two\nlines\"\n\n2,x\n").unwrap();
    assert_eq!(trial.files["part-m-00000"], "input:2\ninput:5\n");
}

#[test]
fn groups_may_be_coarser_than_the_sort_key() {
    type Sessions = Pairs<(String, Reverse<u32>), u32>;
    let rows: Vec<_> = (0..30_000u32).map(|row| ((row % 7).to_string(), row * 31 % 1000, row)).collect();
    let mut expected = BTreeMap::<_, Vec<_>>::new();
    for (pile, kwh, row) in &rows {
        expected.entry(pile).or_default().push((Reverse(*kwh), *row));
    }
    let input: String = rows.iter().map(|(pile, kwh, row)| format!("{pile},{kwh},{row}\n")).collect();
    let expected = expected.into_iter().map(|(pile, mut values)| {
        values.sort();
        format!("{pile} {values:?}")
    });
    let expected: Vec<_> = expected.collect();

    let rules: [fn(Sessions) -> Sessions; 3] =
        [|pairs| pairs, |pairs| pairs.partition_by_hash(3), |pairs| pairs.partition_by_range(3)];
    for rule in rules {
        let pairs = Job::new(Csv::headless())
            .map(|row, out: &mut Emit<_, _>| out.emit((row.str(0)?, Reverse(row.parse(1)?)), row.parse(2)?));
        let job = rule(pairs)
            .group_by_first()
            .reduce(|pile, values, out| write!(out, "{pile} {:?}", values.collect::<Vec<_>>()));
        let whole: String = job.try_on(&input).unwrap().files.into_values().collect();
        let mut lines: Vec<_> = whole.lines().collect();
        lines.sort_unstable();
        assert!(lines == expected);
    }
}

#[test]
fn a_chain_hands_on_typed_pairs_and_commits_once() {
    // Word n occurs n % 3 + 1 times.
    let input: String = (0..30_000).map(|word| format!("w{word:05}\n").repeat(word % 3 + 1)).collect();
    let job = Job::new(Lines::new())
        .map(|line, out: &mut Emit<String, u64>| out.emit(line.text(), 1))
        .combine(|sum, count| *sum += count)
        .then(|word, count, out: &mut Next<u64, String>| out.emit(count, word.into()))
        .partition_by_hash(2)
        .then(|count, mut words, out: &mut Next<Reverse<u64>, (String, usize)>| {
            out.count("chain", "counts", 1);
            out.emit(Reverse(count), (words.next().unwrap_or_default(), words.count() + 1))
        })
        .reduce(|Reverse(count), values, out| write!(out, "{count} {:?}", values.collect::<Vec<_>>()));
    let (files, report) = run(&job, &input, None);
    assert_eq!(files, ["3 [(\"w00002\", 10000)]\n2 [(\"w00001\", 10000)]\n1 [(\"w00000\", 10000)]\n"]);
    assert_eq!((report.read, report.used, report.written), (60_000, 60_000, 3));
    assert_eq!(report.counter("chain", "counts"), 3);
}

#[test]
fn a_failure_in_a_chain_names_its_key_and_writes_nothing() {
    let handed_on = || {
        Job::new(Lines::new()).map(|line, out: &mut Emit<String, ()>| out.emit(line.text(), ())).then(
            |word, _, out: &mut Next<String, ()>| if word == "bad" { Err("no".into()) } else { out.emit(word, ()) },
        )
    };
    let folder = tempfile::tempdir().unwrap();
    let (input, output) = (folder.path().join("in"), folder.path().join("out"));
    for (text, parts, message) in
        [("a\nbad\n", 2, "part 0, key 'bad': no"), ("a\n", 1, "key 'a': the partitioner chose part 1")]
    {
        fs::write(&input, text).unwrap();
        let job = handed_on().partition(parts, |_, ()| 1).map_only(|word, (), out| out.write_str(word));
        let error = job.run(&Config::new([&input], &output).max_bad(9)).unwrap_err();
        assert!(error.to_string().starts_with(message), "{error}");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}

#[test]
fn the_options_for_files_as_people_save_them_are_methods() {
    let values = |csv: Csv, input: &str| {
        let job = Job::new(csv).map(|row, out: &mut Emit<String, u64>| out.emit(row.str("v")?, 1));
        let job = job.combine(|sum, count| *sum += count).finish(|key, _, out| writeln!(out, "[{key}]"));
        job.try_on(input).unwrap().files["part-r-00000"].clone()
    };
    let csv = Csv::with_header(["v"]).rename("w", "v").delimiter_text("::").quote('\'').escape('\\');
    let csv = csv.trim().skip(1).skip_footer(1).comment("#");
    assert_eq!(values(csv, "w\nk::w\n# c\n1:: 'a::\\'' \nend\n"), "[a::']\n");
    assert_eq!(values(Csv::with_pattern(r"=(?<v>\d+)"), "a=12;\n"), "[12]\n");
}

#[test]
fn inputs_may_be_used_inside_catch_unwind() {
    let (csv, lines) = (Csv::headless(), Lines::new());
    for rows in std::panic::catch_unwind(|| [Job::new(csv.clone()), Job::new(lines)]).unwrap() {
        let trial = std::panic::catch_unwind(|| {
            let pairs = rows.map(|row, out: &mut Emit<String, u64>| out.emit(row.text(), 1));
            pairs.combine(|sum, n| *sum += n).finish(|key, n, out| writeln!(out, "{key} {n}")).try_on("a\na\n").unwrap()
        });
        assert_eq!(trial.unwrap().files["part-r-00000"], "a 2\n");
    }
}
