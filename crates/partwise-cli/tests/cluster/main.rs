//! Jobs on real HDFS, YARN and S3 servers. `scripts/test-cluster` starts them, builds the examples and runs these tests.
//!
//! A job on the cluster takes half a minute, so each test checks all that its one job can show.

mod inputs;
mod nights;
mod program;
mod scene;
mod stages;

use std::io::{BufRead, BufReader, Read};
use std::process::{ExitCode, Stdio};

use libtest_mimic::{Arguments, Trial};
use partwise_platform::child::in_own_group;

use crate::nights::{nights_on_both_stores, nights_on_the_cluster};
use crate::scene::{Scene, application_report, assert_says, contents, example, names, run};
use crate::stages::{
    a_chain_of_two_inputs_on_the_library, a_job_of_three_steps, a_shuffled_join, a_window,
    ordered_groups_with_the_same_warning,
};

const PARTWISE: &str = env!("CARGO_BIN_EXE_partwise");
const CHARGING_JOB: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/jobs/charging.toml");

macro_rules! trials {
    ($($test:ident),* $(,)?) => {
        vec![$(Trial::test(stringify!($test), || {
            $test(&Scene::new(stringify!($test)));
            Ok(())
        })
        .with_ignored_flag(true)),*]
    };
}

fn main() -> ExitCode {
    if std::env::args().nth(1).as_deref() == Some(program::FLAG) {
        return program::job().main_with_args(std::env::args_os().skip(1));
    }
    if std::env::args().nth(1).as_deref() == Some(program::CHAIN_FLAG) {
        return program::chain().main_with_args(std::env::args_os().skip(1));
    }
    let trials = trials![
        the_embedded_engine_reads_and_writes_both_stores,
        streaming_reads_and_writes_both_stores,
        charging_from_a_job_file,
        phone_from_s3_to_s3,
        charging_on_the_library_with_tasks_that_reach_s3,
        phone_on_the_library,
        a_split_into_parts_that_a_lookup_table_names,
        a_ranged_sort,
        row_groups_in_and_hives_folders_out,
        ordered_groups_with_the_same_warning,
        a_chain_of_two_inputs_on_the_library,
        a_shuffled_join,
        a_window,
        a_job_of_three_steps,
        nights_on_both_stores,
        nights_on_the_cluster,
        quoted_line_breaks_and_rejects,
        a_terminal_gets_an_aligned_table_and_no_bar_over_it,
        killed_attempts_change_nothing,
        a_bad_row_is_shown_and_the_old_output_stays,
        a_reducers_own_error_is_shown,
        a_task_that_always_dies_fails_the_job,
        ctrl_c_kills_the_application,
        an_unknown_queue_is_refused,
    ];
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

fn streaming_reads_and_writes_both_stores(scene: &Scene) {
    let count = |input: String, output: String| {
        let job = [PARTWISE, "streaming", "-mapper", "cut -d, -f1", "-reducer", "uniq -c", "-numReduceTasks", "3"];
        let paths = ["-input", &scene.put(input, &inputs::charges()), "-output", &output];
        run(scene.command(&[&job[..], &paths].concat()), 0);
        contents(&output)
    };
    let local = count(scene.local("in.csv"), scene.local("out"));
    assert!(local["part-00002"].lines().count() > 0);
    assert!(count(scene.hdfs("in.csv"), scene.s3("out")) == local);
    assert!(count(scene.s3("in.csv"), scene.hdfs("out")) == local);
}

fn the_embedded_engine_reads_and_writes_both_stores(scene: &Scene) {
    let (charges, local) = (inputs::charges(), scene.local("out"));
    run(scene.command(&[PARTWISE, "run", CHARGING_JOB, &scene.put(scene.local("in.csv"), &charges), "-o", &local]), 0);
    for (input, output) in [(scene.hdfs("in.csv"), scene.s3("out")), (scene.s3("in.csv"), scene.hdfs("out"))] {
        run(scene.command(&[PARTWISE, "run", CHARGING_JOB, &scene.put(input, &charges), "-o", &output]), 0);
        assert!(contents(&output) == contents(&local), "{output} differs");
    }
}

fn charging_from_a_job_file(scene: &Scene) {
    let input = scene.put(scene.hdfs("charges.csv"), &inputs::charges());
    let job = [PARTWISE, "run", CHARGING_JOB, &input, "-o"];
    let said = scene.same_on_yarn(&job, &scene.hdfs("by month"), &["-D", "mapreduce.job.name=it's \"monthly\""]);
    assert_says(&said, &["track it at http://", "map 100%", "read 20,000 rows", "(12 files"]);
    assert_says(&application_report(&said), &["Application-Name : it's \"monthly\"", "Final-State : SUCCEEDED"]);
}

fn row_groups_in_and_hives_folders_out(scene: &Scene) {
    let (text, input) = (scene.put(scene.local("in.csv"), &inputs::readings()), scene.hdfs("in.parquet"));
    run(scene.command(&[PARTWISE, "map", &text, "-o", &input]), 0);
    let totals = |input: &str, output: &str, is_on_yarn: bool| {
        let group = [PARTWISE, "group", input, "--by=pile", "--agg=sum(kwh) as kwh, count(distinct kwh) as sizes"];
        let job = [&group[..], &["--partition-by=pile % 3 as lane", "--format=parquet", "-o", output]].concat();
        let (_, said) = run(if is_on_yarn { scene.on_yarn(&job) } else { scene.command(&job) }, 0);
        (run(scene.command(&[PARTWISE, "map", output]), 0).0, said)
    };
    let ((expected, _), (got, said)) = (totals(&text, "out", false), totals(&input, &scene.hdfs("out"), true));
    assert_says(&said, &["2 map and 2 reduce tasks", "read 320,000 rows"]);
    assert!(expected.starts_with("pile,kwh,sizes,lane\n") && expected.lines().count() == 501);
    assert_eq!(got, expected);
}

fn phone_from_s3_to_s3(scene: &Scene) {
    let input = scene.put(scene.s3("HTTP.dat"), &inputs::traffic());
    let (sums, route) = ("--agg=sum(up), sum(down), sum(up + down)", "--route=which_prefix(phone, '13', '15', '18')");
    let job =
        [PARTWISE, "group", &input, "--columns=phone=2,up=-3,down=-2", "--by=phone", sums, "--parts=4", route, "-o"];
    scene.same_on_yarn(&job, &scene.s3("out"), &[]);
}

fn charging_on_the_library_with_tasks_that_reach_s3(scene: &Scene) {
    let input = scene.put(scene.s3("charges.csv"), &inputs::charges());
    let access = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_ENDPOINT_URL"]
        .map(|name| format!("{name}={}", std::env::var(name).unwrap()))
        .join(",");
    let [map, reduce] = ["map", "reduce"].map(|kind| format!("-Dmapreduce.{kind}.env={access}"));
    scene.same_on_yarn(
        &[&example("charging"), &input],
        &scene.s3("out"),
        &["-Dpartwise.s3.direct=true", &map, &reduce],
    );
}

fn phone_on_the_library(scene: &Scene) {
    scene.put(scene.local("HTTP.dat"), &inputs::traffic());
    scene.same_on_yarn(&[&example("phone"), "HTTP.dat"], &scene.local("out"), &[]);
}

fn a_split_into_parts_that_a_lookup_table_names(scene: &Scene) {
    let input = scene.put(scene.hdfs("notes.csv"), &inputs::notes());
    scene.put(scene.local("the sites, #1.csv"), "1,North Gate\n12,a/b\n2,北门\n3,north gate\n");
    let route = "lookup_prefix('the sites, #1.csv', pile)";
    let job = [PARTWISE, "split", &input, "--route", route, "--name", "site={part}/rows.csv", "--expect=idle", "-o"];
    assert_says(&scene.same_on_yarn(&job, &scene.hdfs("out"), &[]), &["(6 files"]);
}

fn a_ranged_sort(scene: &Scene) {
    let (input, output) = (scene.put(scene.hdfs("charges.csv"), &inputs::charges()), scene.hdfs("out"));
    let job = [PARTWISE, "sort", &input, "--columns=pile,kwh", "--order-by", "number(kwh) desc"];
    let (whole, _) = run(scene.command(&job), 0);
    let (_, said) = run(scene.on_yarn(&[&job[..], &["--parts=5", "-o", &output]].concat()), 0);
    assert_says(&said, &["2 map and 2 reduce tasks"]);
    let parts: Vec<_> = contents(&output).into_iter().filter(|(name, _)| name.starts_with("part-r-")).collect();
    assert!(parts.iter().all(|(_, rows)| (3000..5000).contains(&rows.lines().count())), "the ranges are uneven");
    assert!(parts.into_iter().map(|(_, rows)| rows).collect::<String>() == whole, "the whole differs");
}

fn quoted_line_breaks_and_rejects(scene: &Scene) {
    let rows = inputs::notes().replacen("\r\n7,", "\r\n7,x", 1) + "8,many,\"last\nrow\"\r\n";
    let (input, output) = (scene.put(scene.hdfs("notes.csv"), &rows), scene.hdfs("out"));
    let aggregates = "sum(kwh), count(distinct note), first(note), last(note)";
    let job =
        [PARTWISE, "group", &input, "--by=pile", "--agg", aggregates, "--route=length(pile)", "--max-bad=2", "-o"];
    assert_says(&scene.same_on_yarn(&job, &output, &[]), &["2 rejected"]);
    assert_says(&contents(&output)["_REJECTS"], &[&format!("\"line\":{}", rows.lines().count() - 1)]);
}

fn a_terminal_gets_an_aligned_table_and_no_bar_over_it(scene: &Scene) {
    scene.put(scene.local("in.csv"), "site,kwh\nNorth Gate,1\nPier,2\nPier,3\n");
    // util-linux's `script` gives it a terminal.
    let mut command =
        scene.command(&["script", "-qec", "\"$PROGRAM\" group --by site --agg 'sum(kwh)' --on yarn <in.csv"]);
    command.arg("/dev/null").env("PROGRAM", PARTWISE).env("TERM", "xterm");
    let (shown, _) = run(command, 0);
    let (before, after) = shown.split_once("site        sum(kwh)\r\nNorth Gate  1\r\nPier        5\r\n").expect(&shown);
    let has_clean_line = before.ends_with("\x1b[2K") || before.ends_with('\n');
    assert!(before.contains("mapping") && has_clean_line && !after.contains('\x1b'), "{shown:?}");
}

fn killed_attempts_change_nothing(scene: &Scene) {
    let input =
        scene.put(scene.hdfs("words"), &inputs::words(&[program::KILLS_FIRST_MAP, program::KILLS_FIRST_REDUCE]));
    scene.put(scene.local(program::TABLE), "from a table");
    let said = scene.same_on_yarn(&[&program::path(), program::FLAG, &input], &scene.hdfs("out"), &[]);
    assert!(contents(&scene.hdfs("out"))["part-r-00000"].contains("from a table"));
    for kind in ["_m_", "_r_"] {
        assert!(said.lines().any(|line| line.contains(kind) && line.contains("_0 failed")), "{said}");
    }
    assert_says(&said, &["counter words: mapped=20002"]);
}

fn a_bad_row_is_shown_and_the_old_output_stays(scene: &Scene) {
    let (good, output) = (scene.put(scene.local("good.csv"), &inputs::charges()), scene.hdfs("out"));
    run(scene.command(&[PARTWISE, "run", CHARGING_JOB, &good, "-o", &output]), 0);
    let old = contents(&output);
    let input =
        scene.put(scene.hdfs("bad.csv"), &(inputs::charges() + "7,1,2020-02-30 10:00:00,2020-03-01 10:00:00\n"));
    let job = [PARTWISE, "run", CHARGING_JOB, &input, "-o", &output, "--overwrite"];
    let ((_, here), (_, said)) = (run(scene.command(&job), 1), run(scene.on_yarn(&job), 1));
    assert_says(&said, &[&here, "bad.csv", "20001", "2020-02-30"]);
    assert!(contents(&output) == old, "the old output has changed");
    assert_eq!(names(&scene.hdfs("")), ["bad.csv", "out"]);
}

fn a_reducers_own_error_is_shown(scene: &Scene) {
    let input = scene.put(scene.hdfs("words"), &inputs::words(&[program::FAILS_REDUCE]));
    let (_, said) = run(scene.on_yarn(&[&program::path(), program::FLAG, &input, &scene.hdfs("out")]), 1);
    assert_says(&said, &["error: ", "this word cannot be counted"]);
    assert_eq!(names(&scene.hdfs("")), ["words"]);
}

fn a_task_that_always_dies_fails_the_job(scene: &Scene) {
    let (input, output) = (scene.put(scene.hdfs("words"), program::KILLS_FIRST_MAP), scene.hdfs("out"));
    let job = [&program::path(), program::FLAG, &input, &output, "-D", "mapreduce.map.maxattempts=1"];
    let (_, said) = run(scene.on_yarn(&job), 1);
    assert_says(&said, &["error: application_", "yarn logs -applicationId"]);
    assert_eq!(names(&scene.hdfs("")), ["words"]);
}

fn ctrl_c_kills_the_application(scene: &Scene) {
    let input = scene.put(scene.hdfs("words"), program::STALLS_MAP);
    let mut command = scene.on_yarn(&[&program::path(), program::FLAG, &input, &scene.hdfs("out")]);
    let mut client = in_own_group(&mut command).stderr(Stdio::piped()).spawn().unwrap();
    let (mut stderr, mut said) = (BufReader::new(client.stderr.take().unwrap()), String::new());
    while !said.contains("map 0%") {
        assert!(stderr.read_line(&mut said).unwrap() > 0, "{said}");
    }
    // A terminal signals the whole group.
    program::kill(&format!("-INT -{}", client.id()));
    stderr.read_to_string(&mut said).unwrap();
    assert_eq!(client.wait().unwrap().code(), Some(130), "{said}");
    assert_says(&application_report(&said), &["Final-State : KILLED"]);
    assert_eq!(names(&scene.hdfs("")), ["words"]);
}

fn an_unknown_queue_is_refused(scene: &Scene) {
    let job = [PARTWISE, "run", CHARGING_JOB, "-o", &scene.hdfs("out"), "-D", "mapreduce.job.queuename=nowhere"];
    let (_, said) = run(scene.on_yarn(&job), 1);
    assert_says(&said, &["unknown queue: nowhere"]);
    assert_eq!(names(&scene.hdfs("")), [""; 0]);
}
