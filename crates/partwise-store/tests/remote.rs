//! Reading and committing on real HDFS and S3 servers. `scripts/test-cluster` starts them and runs these tests.
#![cfg(all(feature = "hdfs", feature = "s3"))]

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Barrier};
use std::{env, fs, thread};

use partwise_base::counters::Counters;
use partwise_base::{ErrorKind, Result, Watch};
use partwise_format::input::{self, Block, Pace, ReadOptions, Reader};
use partwise_store::output::{Commit, Encoder, NewOutput, Part, PartFiles, Replace, Staged, Target, Template};
use partwise_store::{Entry, Location};

macro_rules! on_both_stores {
    ($($test:ident),* $(,)?) => {
        on_both_stores!(hdfs, "hdfs:///tmp": $($test)*);
        on_both_stores!(s3, "s3a://partwise": $($test)*);
    };
    ($store:ident, $root:literal: $($test:ident)*) => {
        mod $store {$(
            #[test]
            #[ignore = "needs scripts/test-cluster"]
            fn $test() {
                let home = super::fresh_folder($root, stringify!($test));
                super::$test(&home);
                home.remove().unwrap();
                assert_eq!(home.stat().unwrap(), None);
            }
        )*}
    };
}

on_both_stores!(
    names_stay_text,
    threads_read_every_row_of_a_glob_once,
    listings_go_past_a_page,
    a_large_file_is_uploaded_and_moved,
    a_replaced_file_is_an_error,
    outputs_are_created_overwritten_and_updated,
    files_and_folders_replace_each_other,
    a_failed_job_leaves_nothing,
    racing_runs_leave_one_whole_output,
    racing_updates_lose_no_part,
    the_next_run_clears_a_killed_one_and_spares_a_live_one,
    a_run_taken_for_dead_does_not_commit,
    a_commit_that_died_is_overwritten_once_its_lock_expires,
);

const ODD: &str = "50% a+b #1 ?x=&y %2F 华东";

fn names_stay_text(home: &Location) {
    let file = Location::parse(format!("{home}/{ODD}/{ODD}.csv")).unwrap();
    assert!(Arc::ptr_eq(&file.store, &home.store));
    file.write_all(b"text").unwrap();
    file.rename(&home.join(ODD).join("new").join(ODD)).unwrap();
    assert_eq!(contents(home), files(&[(&format!("{ODD}/new/{ODD}"), "text")]));
    assert_eq!(file.stat().unwrap(), None);
    assert_eq!(home.join(ODD).join("new").join(ODD).join("below").stat().unwrap(), None);
    assert!(file.read_all().unwrap_err().to_string().ends_with("there is no such file"));
    assert_eq!(home.join("../other").stat().unwrap_err().kind(), ErrorKind::Usage);
}

fn threads_read_every_row_of_a_glob_once(home: &Location) {
    for (index, name) in ["a/1.csv", "a/2.csv", "b/c/3.csv", "b/_4.csv", "b/5.txt"].iter().enumerate() {
        let rows: String = (index * 50_000..(index + 1) * 50_000).map(|row| format!("{row},\"x\ny\"\n")).collect();
        home.join(name).write_all(rows.as_bytes()).unwrap();
    }
    home.join("a/empty.csv").write_all(b"").unwrap();
    assert_eq!(read_numbers(&format!("{home}/**/*.csv")), (0..150_000).collect::<Vec<_>>());
    assert_eq!(read_numbers(&format!("{home}/a/")), (0..100_000).collect::<Vec<_>>());
}

fn listings_go_past_a_page(home: &Location) {
    let names: Vec<_> = (0..1100).map(|number| format!("{number:04}")).collect();
    thread::scope(|scope| {
        for share in names.chunks(100) {
            scope.spawn(move || share.iter().for_each(|name| home.join(name).write_all(b"").unwrap()));
        }
    });
    let listed: Vec<_> = input::list(&[home.to_string().into()]).unwrap().into_iter().map(|file| file.name).collect();
    assert_eq!(listed, names.iter().map(|name| format!("{home}/{name}")).collect::<Vec<_>>());
}

/// Larger than an HDFS block, and than what S3 is asked to copy in one request.
fn a_large_file_is_uploaded_and_moved(home: &Location) {
    const CHUNK: usize = 1_000_003;
    let chunk = |number: u8| vec![number; CHUNK];
    let (first, second) = (home.join(ODD), home.join("moved").join(ODD));
    first.write_with(|file| (0..140).try_for_each(|number| file.write_all(&chunk(number)))).unwrap();
    first.rename(&second).unwrap();
    assert_eq!(first.stat().unwrap(), None);
    let file = second.read().unwrap();
    assert_eq!(file.range.end, 140 * CHUNK as u64);
    thread::scope(|scope| {
        for start in 0..4 {
            let file = &file.file;
            scope.spawn(move || {
                for number in (start..140).step_by(4) {
                    let mut bytes = vec![0; CHUNK];
                    file.read_at(u64::from(number) * CHUNK as u64, &mut bytes).unwrap();
                    assert!(bytes == chunk(number));
                }
            });
        }
    });
    assert!(file.file.read_at(file.range.end - 1, &mut [0; 2]).is_err());
}

fn a_replaced_file_is_an_error(home: &Location) {
    let location = home.join("file");
    location.write_all(b"old old").unwrap();
    let mut file = location.read().unwrap();
    file.read_exact(&mut [0; 4]).unwrap();
    location.write_all(b"new new").unwrap();
    assert!(file.read_exact(&mut [0; 3]).unwrap_err().to_string().contains("changed"));
}

fn outputs_are_created_overwritten_and_updated(home: &Location) {
    let output = home.join("above/out");
    run(target(&output, Replace::Never), &[("a", "1"), ("b", "1")]).unwrap();
    assert!(run(target(&output, Replace::Never), &[("a", "2")]).unwrap_err().to_string().contains("already exists"));
    assert_whole(&output, &[("a", "1"), ("b", "1")]);
    output.join("_REJECTS").write_all(b"of the old run").unwrap();
    run(target(&output, Replace::Update), &[("b", "2"), ("c", "2")]).unwrap();
    assert_whole(&output, &[("a", "1"), ("b", "2"), ("c", "2")]);
    run(target(&output, Replace::Overwrite), &[("c", "3"), ("d", "3")]).unwrap();
    assert_whole(&output, &[("c", "3"), ("d", "3")]);
    assert!(contents(home).keys().all(|path| path.starts_with("above/out/")));
}

fn files_and_folders_replace_each_other(home: &Location) {
    let output = home.join("out");
    for text in ["1", "2"] {
        run(Target { names: None, ..target(&output, Replace::Overwrite) }, &[("a", text)]).unwrap();
        assert_eq!(contents(home), files(&[("out", text)]));
    }
    run(target(&output, Replace::Overwrite), &[("a", "3")]).unwrap();
    assert_whole(&output, &[("a", "3")]);
    let flat = Target { names: Some(Template::new("{part}").unwrap()), ..target(&output, Replace::Overwrite) };
    run(flat, &[("a", "4")]).unwrap();
    assert_eq!(output.join("a").read_all().unwrap(), b"4");
    run(Target { names: None, ..target(&output, Replace::Overwrite) }, &[("a", "5")]).unwrap();
    assert_eq!(contents(home), files(&[("out", "5")]));
}

fn a_failed_job_leaves_nothing(home: &Location) {
    let output = home.join("above/out");
    let (scratch, _) = stage(target(&output, Replace::Never), &[("a", "1")]).unwrap();
    scratch.folder().join("task/attempt/file").write_all(b"from another process").unwrap();
    let mut unfinished = home.store.create(&scratch.folder().join("unfinished").path).unwrap();
    unfinished.write_all(&vec![0; 11 << 20]).unwrap();
    drop((unfinished, scratch));
    assert_eq!(home.stat().unwrap(), None);

    run(target(&output, Replace::Never), &[("a", "1")]).unwrap();
    let before = contents(home);
    for replace in [Replace::Overwrite, Replace::Update] {
        let staged = stage(target(&output, replace), &[("a", "2")]).unwrap();
        let error = commit(staged, &Watch::new(Arc::new(AtomicBool::new(true)))).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Interrupted);
        let staged = stage(target(&output, replace), &[("a", "2"), ("b", "2")]).unwrap();
        staged.0.folder().join(&staged.1[1].file).remove().unwrap();
        assert!(commit(staged, &Watch::default()).is_err());
        // HDFS takes no colon in a name, and S3's client no tab.
        let names = Some(Template::new("{part}:\t").unwrap());
        assert!(run(Target { names, ..target(&output, replace) }, &[("new", "2")]).is_err());
        assert_eq!(contents(home), before);
    }
}

fn racing_runs_leave_one_whole_output(home: &Location) {
    let output = home.join("out");
    for (replace, winners) in [(Replace::Never, 1), (Replace::Overwrite, 4)] {
        let outcomes = race(|run| stage(target(&output, replace), &[("all", run), (run, run)]));
        assert_eq!(outcomes.iter().filter(|outcome| outcome.is_ok()).count(), winners, "{outcomes:?}");
        let last = &contents(&output)["all/rows"];
        assert_whole(&output, &[("all", last), (last, last)]);
    }
}

fn racing_updates_lose_no_part(home: &Location) {
    let output = home.join("out");
    race(|run| stage(target(&output, Replace::Update), &[(run, run)])).into_iter().for_each(Result::unwrap);
    assert_whole(&output, &RUNS.map(|run| (run, run)));
}

fn the_next_run_clears_a_killed_one_and_spares_a_live_one(home: &Location) {
    if let Some(output) = env::var_os("DOOMED_OUTPUT") {
        let _staged = stage(target(&Location::parse(output).unwrap(), Replace::Never), &[("a", "doomed")]).unwrap();
        println!("staged");
        _ = std::io::stdin().read(&mut [0]);
        return;
    }
    home.join("other").write_all(b"").unwrap();
    let live = stage(target(&home.join("live"), Replace::Never), &[("a", "live")]).unwrap();
    let mut doomed = this_test().env("DOOMED_OUTPUT", home.join("out").to_string()).spawn().unwrap();
    let mut lines = BufReader::new(doomed.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().ends_with("staged")));
    doomed.kill().unwrap();
    doomed.wait().unwrap();
    assert!(contents(home).values().any(|text| text == "doomed"));
    // A task that outlives its client brings back a folder with no lease.
    home.join(".partwise-staging-orphan/file").write_all(b"").unwrap();

    run(target(&home.join("out"), Replace::Never), &[("a", "next")]).unwrap();
    commit(live, &Watch::default()).unwrap();
    assert_whole(&home.join("live"), &[("a", "live")]);
    assert_eq!(contents(home).keys().find(|path| path.starts_with('.')), None);
}

fn a_run_taken_for_dead_does_not_commit(home: &Location) {
    for cleared in [&[".lease"][..], &[".lease", ""]] {
        let staged = stage(target(&home.join("out"), Replace::Never), &[("a", "1")]).unwrap();
        for end in cleared {
            Location::parse(format!("{}{end}", staged.0.folder())).unwrap().remove().unwrap();
        }
        let error = commit(staged, &Watch::default()).unwrap_err().to_string();
        assert!(error.contains("out of touch"), "{error}");
        assert_eq!(contents(home), files(&[]));
    }
}

/// Takes a minute, which is how long a lock lasts.
fn a_commit_that_died_is_overwritten_once_its_lock_expires(home: &Location) {
    let output = home.join("out");
    run(target(&output, Replace::Never), &[("a", "1")]).unwrap();
    output.join("_SUCCESS").remove().unwrap();
    let lock = home.join(format!(".partwise-lock-{:08x}-elsewhere", crc32fast::hash(b"out")));
    lock.write_all(b"").unwrap();
    assert!(run(target(&output, Replace::Update), &[("b", "2")]).unwrap_err().to_string().contains("no _SUCCESS"));

    let (staged, watch) = (stage(target(&output, Replace::Overwrite), &[("b", "2")]).unwrap(), Watch::default());
    thread::scope(|scope| {
        let waiting = scope.spawn(|| commit(staged, &watch));
        thread::sleep(std::time::Duration::from_secs(2));
        watch.interrupt.store(true, Relaxed);
        assert_eq!(waiting.join().unwrap().unwrap_err().kind(), ErrorKind::Interrupted);
    });
    run(target(&output, Replace::Overwrite), &[("b", "2")]).unwrap();
    assert_whole(&output, &[("b", "2")]);
    assert_eq!(lock.stat().unwrap(), None);
}

#[test]
#[ignore = "waits for two time limits"]
fn a_silent_server_is_an_error_that_names_it() {
    if let Ok(server) = env::var("SILENT_SERVER") {
        for address in [format!("hdfs://{server}/file"), "s3://partwise/file".into()] {
            let error = Location::parse(address).and_then(|file| file.stat()).unwrap_err().to_string();
            assert!(error.contains("no answer from") && error.contains(&format!("{server} in")), "{error}");
        }
        return;
    }
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = listener.local_addr().unwrap().to_string();
    let mut child = this_test();
    child.env_clear().envs([("AWS_ACCESS_KEY_ID", "a"), ("AWS_SECRET_ACCESS_KEY", "b"), ("SILENT_SERVER", &server)]);
    let ended = child.env("AWS_ENDPOINT_URL", format!("http://{server}")).output().unwrap();
    assert!(String::from_utf8_lossy(&ended.stdout).contains("1 passed"), "{ended:?}");
}

/// Refuses any servers but the test cluster's, before it contacts one.
fn fresh_folder(root: &str, test: &str) -> Location {
    let variable = |name| env::var(name).expect("run this through scripts/test-cluster");
    assert!(variable("AWS_ENDPOINT_URL").starts_with("http://127.0.0.1:"));
    assert!(env::var_os("AWS_ENDPOINT_URL_S3").is_none());
    assert!(fs::read_to_string(variable("HADOOP_CONF_DIR") + "/core-site.xml").unwrap().contains("hdfs://127.0.0.1:"));
    let home = Location::parse(format!("{root}/{test}-{}", std::process::id())).unwrap();
    assert!(["hdfs://127.0.0.1:", "s3://partwise/"].iter().any(|start| home.to_string().starts_with(start)));
    home.remove().unwrap();
    home
}

/// The running test, as a process of its own.
fn this_test() -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args([thread::current().name().unwrap(), "--exact", "--ignored", "--nocapture"]);
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    command
}

/// The first field of every row, sorted.
fn read_numbers(address: &str) -> Vec<usize> {
    let pace = Pace { chunk_bytes: 32 << 10, remote_chunk_bytes: 64 << 10, in_order: false, memory: usize::MAX };
    let sources = input::list(&[address.into()]).unwrap();
    let reader = Reader::new(sources, ReadOptions::default(), pace, Arc::default()).unwrap();
    let read = || {
        let (mut block, mut numbers) = (Block::default(), Vec::new());
        while reader.next(&mut block) {
            assert!(block.fault.is_none() && block.bad.is_empty(), "{:?}", block.fault);
            for &row in &block.rows {
                numbers.push(str::from_utf8(block.fields(row).next().unwrap()).unwrap().parse().unwrap());
            }
        }
        numbers
    };
    let mut numbers =
        thread::scope(|scope| [(); 4].map(|()| scope.spawn(read)).map(|one| one.join().unwrap()).concat());
    numbers.sort();
    numbers
}

fn target(output: &Location, replace: Replace) -> Target {
    let names = Some(Template::new("{part}/rows").unwrap());
    Target { location: output.clone(), names, replace, sync: true, job: Default::default(), convert: None }
}

type StagedRun = (NewOutput, Vec<Staged>);

fn stage(target: Target, parts: &[(&str, &str)]) -> Result<StagedRun> {
    target.check(&[])?;
    let output = NewOutput::begin(target)?;
    let files = PartFiles::new(output.sink("part"), Encoder::default(), 1 << 20);
    for (name, text) in parts {
        files.append(&files.part(&Part::named(name)), text.as_bytes(), 1);
    }
    Ok((output, files.finish()?))
}

fn commit((output, parts): StagedRun, watch: &Watch) -> Result {
    output.commit(Commit { parts, extras: Vec::new(), counters: &Counters::default() }, watch).map(drop)
}

fn run(target: Target, parts: &[(&str, &str)]) -> Result {
    commit(stage(target, parts)?, &Watch::default())
}

const RUNS: [&str; 4] = ["w", "x", "y", "z"];

/// Stages four runs, then commits them all at once.
fn race(stage: impl Fn(&str) -> Result<StagedRun>) -> [Result; 4] {
    let (staged, start) = (RUNS.map(|run| stage(run).unwrap()), &Barrier::new(RUNS.len()));
    let racer = |staged| {
        start.wait();
        commit(staged, &Watch::default())
    };
    thread::scope(|scope| staged.map(|staged| scope.spawn(move || racer(staged))).map(|one| one.join().unwrap()))
}

fn assert_whole(output: &Location, parts: &[(&str, &str)]) {
    let mut found = contents(output);
    assert_eq!(found.remove("_SUCCESS").as_deref(), Some(""));
    let manifest: serde_json::Value = serde_json::from_str(&found.remove(".partwise.json").unwrap()).unwrap();
    assert_eq!(found, parts.iter().map(|(name, text)| (format!("{name}/rows"), text.to_string())).collect());
    let listed = manifest["files"].as_array().unwrap().iter().map(|file| file["path"].as_str().unwrap());
    assert!(listed.eq(found.keys()));
}

fn files(files: &[(&str, &str)]) -> BTreeMap<String, String> {
    files.iter().map(|&(path, text)| (path.into(), text.into())).collect()
}

/// Every file below `folder`, hidden or not, with its text.
fn contents(folder: &Location) -> BTreeMap<String, String> {
    let mut found = BTreeMap::new();
    for (name, entry) in folder.stat().unwrap().map_or(Vec::new(), |_| folder.list().unwrap()) {
        let (inner, name) = (folder.join(&name), name.into_string().unwrap());
        match entry {
            Entry::Folder => {
                found.extend(contents(&inner).into_iter().map(|(path, text)| (format!("{name}/{path}"), text)))
            }
            Entry::File { len: 0 } => _ = found.insert(name, String::new()),
            _ => _ = found.insert(name, String::from_utf8(inner.read_all().unwrap()).unwrap()),
        }
    }
    found
}
