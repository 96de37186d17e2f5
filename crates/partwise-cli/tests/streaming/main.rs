//! `partwise streaming` against Hadoop's own output, against a model, and against `partwise group`.
//!
//! Each folder in `recorded` holds a job's `args` (one a line), its `input`, and the `expected` parts that Hadoop's
//! local runner wrote. How jobs fail is in `cases/streaming.cases`.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

fn partwise(folder: &Path, args: &[&str]) -> String {
    let done = Command::new(env!("CARGO_BIN_EXE_partwise")).args(args).current_dir(folder).output().unwrap();
    let stderr = String::from_utf8_lossy(&done.stderr).into_owned();
    assert!(done.status.success(), "{args:?} in {}: {stderr}", folder.display());
    stderr
}

/// Each part's bytes, by its number.
fn parts(folder: &Path) -> BTreeMap<String, String> {
    let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let part = |path: &Path| {
        let number = path.file_name()?.to_str()?.strip_prefix("part-")?.replace("r-", "");
        Some((number, fs::read(path).unwrap().escape_ascii().to_string()))
    };
    files.filter_map(|path| part(&path)).collect()
}

#[test]
fn recorded_jobs_give_the_bytes_that_hadoop_wrote() {
    let recorded = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/streaming/recorded");
    let jobs: Vec<_> = fs::read_dir(recorded).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!jobs.is_empty());
    for job in &jobs {
        let (args, scratch) = (fs::read_to_string(job.join("args")).unwrap(), tempfile::tempdir().unwrap());
        for running in [["--threads=1", "--memory=1M"], ["--threads=3", "--memory=1G"]] {
            let output = scratch.path().join(running[0]);
            let paths = ["-input", "input", "-output", output.to_str().unwrap(), "--no-sync"];
            partwise(job, &[&["streaming"][..], &args.lines().collect::<Vec<_>>(), &paths, &running].concat());
            assert_eq!(parts(&output), parts(&job.join("expected")), "{}", job.display());
        }
    }
}

#[test]
fn values_come_in_input_order_for_any_threads_memory_and_splits() {
    let folder = tempfile::tempdir().unwrap();
    let rows: Vec<_> = (0..60_000u64).map(|at| ((at * at + at / 7) % 101, at * 7919 % 60_000)).collect();
    let text = |rows: &[(u64, u64)]| rows.iter().map(|(key, value)| format!("{key}\t{value}\n")).collect::<String>();
    // The later file is the longer, so its tasks come first.
    fs::write(folder.path().join("a"), text(&rows[..10_000])).unwrap();
    fs::write(folder.path().join("b"), text(&rows[10_000..])).unwrap();
    let mut sorted = rows;
    sorted.sort_by_key(|(key, _)| key.to_string());
    let part = |number| {
        let rows: Vec<_> = sorted.iter().copied().filter(|(_, value)| value % 3 == number).collect();
        (format!("{number:05}"), text(&rows).as_bytes().escape_ascii().to_string())
    };
    let expected: BTreeMap<_, _> = (0..3).map(part).collect();

    let prompt = "awk '{ print $2 % 3 }'";
    let buffering = "awk '{ part[NR] = $2 % 3 } END { for (i = 1; i <= NR; i++) print part[i] }'";
    for (partitioner, flags) in [
        (prompt, "--threads 1"),
        (prompt, "-D fs.local.block.size=2000 --threads 4 -reducer cat"),
        (buffering, "--memory 1M -reducer cat"),
        (buffering, "-D fs.local.block.size=100000 --memory 1M -combiner cat"),
        (prompt, "-D fs.local.block.size=50000 --threads 3 -combiner cat -reducer cat"),
    ] {
        let command = format!("streaming {flags} -input a,b -output out --overwrite --no-sync -mapper cat");
        let routing = vec!["-numReduceTasks", "3", "-partitioner", partitioner];
        partwise(folder.path(), &[command.split(' ').collect(), routing].concat());
        assert!(parts(&folder.path().join("out")) == expected, "{flags}");
    }
}

#[test]
fn memory_stays_bounded_with_one_huge_key_and_a_partitioner_that_answers_last() {
    use std::io::Write;

    let folder = tempfile::tempdir().unwrap();
    let mut input = fs::File::create(folder.path().join("in")).unwrap();
    let rows = format!("key\t{}\n", "v".repeat(995)).repeat(1000);
    (0..120).for_each(|_| input.write_all(rows.as_bytes()).unwrap());
    let partitioner = "awk 'END { for (i = 0; i < NR; i++) print 0 }'";
    let reducer = "sh -c 'wc -c; grep VmHWM /proc/$PPID/status >&2'";
    let command = "streaming -D mapred.min.split.size=1000000000 -input in -output out --memory 16M -mapper cat";
    let scripts = vec!["-partitioner", partitioner, "-combiner", "cat", "-reducer", reducer];
    let said = partwise(folder.path(), &[command.split(' ').collect(), scripts].concat());

    assert_eq!(fs::read_to_string(folder.path().join("out/part-00000")).unwrap().trim(), "120000000");
    let peak_kib: u64 = said.split_whitespace().skip_while(|word| *word != "VmHWM:").nth(1).unwrap().parse().unwrap();
    assert!(peak_kib < 56 << 10, "{peak_kib} KiB");
}

#[test]
#[ignore = "needs Python 3"]
fn the_python_examples_agree_with_group() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    for (job, input, count) in [("phone", "HTTP.dat", 4), ("charging", "charges.csv", 12)] {
        let scratch = tempfile::tempdir().unwrap();
        let [scripted, grouped] = ["scripted", "grouped"].map(|name| scratch.path().join(name));
        let command = format!(
            "streaming -files map.py,route.py,reduce.py -input ../../../samples/{input} -numReduceTasks {count} \
             -mapper map.py -partitioner route.py -reducer reduce.py -output"
        );
        let args: Vec<_> = command.split(' ').chain(scripted.to_str()).collect();
        partwise(&root.join("examples/streaming").join(job), &args);
        partwise(&root, &["run", &format!("examples/jobs/{job}.toml"), "-o", grouped.to_str().unwrap()]);
        assert_eq!(parts(&scripted).len(), count);
        assert_eq!(parts(&scripted), parts(&grouped));
    }
}
