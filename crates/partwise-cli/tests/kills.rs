//! The real binary is killed, interrupted, raced and starved. The old output or the new one must be whole.
//! On a disk that cannot exchange, there may be no `_SUCCESS` instead, until the next run puts the old output back.

mod folder;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use folder::{Snapshot, has_marker, leftovers, snapshot};

const SPLIT: &str = "split --route $1 --name {part}/rows.csv";
const GROUP: &str = "group --by $2 --agg sum($3) --route $1 --memory 1M";
/// The values of `PARTWISE_TEST_DISK`. The first leaves the disk as it is.
const DISKS: [&str; 4] = ["", "network", "overlay", "mounted"];

/// A folder for inputs, with one inside it for the output alone.
struct Bench {
    folder: tempfile::TempDir,
    output: PathBuf,
    disk: &'static str,
}

impl Bench {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("home")).unwrap();
        Self { output: folder.path().join("home/out"), folder, disk: "" }
    }

    /// Writes an input of `count` rows, shared between these parts.
    fn input(&self, name: &str, parts: std::ops::Range<usize>, count: usize) -> String {
        let rows = (0..count).zip(parts.cycle()).map(|(row, part)| format!("p{part},{name}{row},{row}\n"));
        let rows = rows.collect::<String>();
        fs::write(self.folder.path().join(name), &rows).unwrap();
        rows
    }

    /// The binary, in place of a shell that has run `limits`.
    fn limited(&self, limits: &str, line: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", &format!("{limits}\nexec \"$@\""), "sh", env!("CARGO_BIN_EXE_partwise")]);
        command.args(line.split(' ')).args(["--quiet", "-o", "home/out"]).current_dir(&self.folder);
        command.env("PARTWISE_TEST_DISK", self.disk).stdin(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn start(&self, line: &str) -> Child {
        self.limited("", line).spawn().unwrap()
    }

    fn run(&self, line: &str) -> Snapshot {
        let done = self.start(line).wait_with_output().unwrap();
        assert!(done.status.success(), "{done:?}");
        snapshot(&self.output)
    }

    /// A run that has begun its output and waits for the end of its input.
    fn start_waiting(&self, job: &str) -> Child {
        let mut child = self.start(&format!("{job} --overwrite -"));
        child.stdin.as_mut().unwrap().write_all(self.input("piped", 0..9, 40_000).as_bytes()).unwrap();
        while leftovers(&self.output).is_empty() {
            assert_eq!(child.try_wait().unwrap(), None);
            sleep(Duration::from_millis(2));
        }
        child
    }

    fn shows_commit(&self, hidden: &Path) -> bool {
        hidden.join(if self.disk.is_empty() { "new" } else { "renames.json" }).exists()
    }

    /// Stops runs at seeded moments, and gives `check` each one's status and whether its output is the new one.
    fn stop_at_random(&self, job: &str, replace: &str, stop: fn(&mut Child), check: impl Fn(Option<i32>, bool)) {
        self.input("old", 0..40, 100);
        self.input("new", 20..100, 8000);
        let (reset, line) = (format!("{job} old --overwrite --no-sync"), format!("{job} new {replace}"));
        let (old, started) = (self.run(&reset), Instant::now());
        let (new, length) = (self.run(&line), started.elapsed());
        let mut random = fastrand::Rng::with_seed(1);
        for round in 0..16 {
            assert!(self.run(&reset) == old && leftovers(&self.output).is_empty());
            let mut child = self.start(&line);
            // Every other moment is counted from the start of the commit, which is brief and matters most.
            let is_committing = || leftovers(&self.output).iter().any(|hidden| self.shows_commit(hidden));
            while round % 2 == 1 && !is_committing() && child.try_wait().unwrap().is_none() {
                std::thread::yield_now();
            }
            let length = if round % 2 == 1 && !self.disk.is_empty() { length / 20 } else { length };
            sleep(length.mul_f64(random.f64().powi(1 + round % 2 * 3)));
            stop(&mut child);
            let (status, mut found) = (child.wait().unwrap(), snapshot(&self.output));
            if !has_marker(&found) && !self.disk.is_empty() && status.code().is_none() {
                let refused = self.start(&format!("{job} new")).wait_with_output().unwrap();
                found = snapshot(&self.output);
                assert!(String::from_utf8_lossy(&refused.stderr).contains("already exists") && found == old);
            }
            assert!(found == old || found == new, "round {round} left {:?}", found.keys());
            check(status.code(), found == new);
        }
    }
}

fn kill(child: &mut Child) {
    child.kill().unwrap();
}

fn interrupt(child: &mut Child) {
    if child.try_wait().unwrap().is_none() {
        assert!(Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap().success());
    }
}

#[test]
fn a_kill_at_any_moment_leaves_one_whole_output() {
    for (job, replace) in [(SPLIT, "--overwrite"), (SPLIT, "--update"), (GROUP, "--overwrite"), (GROUP, "--update")] {
        Bench::new().stop_at_random(job, replace, kill, |status, is_new| {
            assert!(status.is_none() || status == Some(0) && is_new);
        });
    }
}

#[test]
fn a_kill_on_a_disk_that_cannot_exchange_loses_no_output() {
    for (disk, replace) in [("network", "--update"), ("overlay", "--overwrite"), ("mounted", "--update")] {
        Bench { disk, ..Bench::new() }.stop_at_random(SPLIT, replace, kill, |status, is_new| {
            assert!(status.is_none() || status == Some(0) && is_new);
        });
    }
}

#[test]
fn an_interrupt_at_any_moment_leaves_nothing_behind_and_a_true_status() {
    for (job, replace, disk) in [(SPLIT, "--overwrite", ""), (GROUP, "--update", ""), (SPLIT, "--update", "mounted")] {
        let bench = Bench { disk, ..Bench::new() };
        bench.stop_at_random(job, replace, interrupt, |status, is_new| {
            // Before the program has started, the signal simply ends it.
            assert_eq!(status.unwrap_or(130), if is_new { 0 } else { 130 });
            assert!(leftovers(&bench.output).is_empty());
        });
    }
}

#[test]
fn an_interrupt_ends_a_run_that_waits_for_input() {
    for job in [SPLIT, GROUP] {
        let bench = Bench::new();
        let mut child = bench.start_waiting(job);
        let _open = child.stdin.take();
        interrupt(&mut child);
        assert_eq!(child.wait().unwrap().code(), Some(130));
        assert!(!bench.output.exists() && leftovers(&bench.output).is_empty());
    }
}

#[test]
fn the_next_run_clears_what_a_killed_one_left_and_spares_a_live_one() {
    let bench = Bench::new();
    bench.input("in", 0..2, 10);
    let mut child = bench.start_waiting(SPLIT);
    let first = bench.run(&format!("{SPLIT} in"));
    assert_eq!(leftovers(&bench.output).len(), 1);
    kill(&mut child);
    child.wait().unwrap();
    assert_eq!((leftovers(&bench.output).len(), &snapshot(&bench.output)), (1, &first));
    assert_eq!(bench.run(&format!("{SPLIT} in --overwrite")), first);
    assert!(leftovers(&bench.output).is_empty());
}

#[test]
fn racing_runs_leave_one_whole_output_and_lose_no_update() {
    for disk in DISKS {
        race_on(Bench { disk, ..Bench::new() });
    }
}

fn race_on(bench: Bench) {
    let names = ["a", "b", "c", "d"];
    let mut alone = Vec::new();
    for (index, name) in names.iter().enumerate() {
        bench.input(name, index * 10..index * 10 + 10, 200);
        alone.push(bench.run(&format!("{SPLIT} {name} --overwrite")));
    }
    let race = |option: &str| {
        fs::remove_dir_all(&bench.output).unwrap();
        if bench.disk == "mounted" {
            fs::create_dir(&bench.output).unwrap();
        }
        let children = names.map(|name| bench.start(&format!("{SPLIT} {name} {option}")));
        let succeeded = children.map(|mut child| child.wait().unwrap().success());
        assert!(leftovers(&bench.output).is_empty());
        (succeeded, snapshot(&bench.output))
    };
    for _ in 0..if bench.disk.is_empty() { 8 } else { 4 } {
        // A mount point always exists.
        if bench.disk != "mounted" {
            let (succeeded, found) = race("--no-sync");
            assert!(succeeded.contains(&true) && (0..4).all(|run| succeeded[run] == (found == alone[run])));
        }
        let (succeeded, found) = race("--overwrite");
        assert!(succeeded == [true; 4] && alone.contains(&found));
        let (succeeded, found) = race("--update");
        let mut parts = alone.iter().flatten().filter(|(path, _)| path.ends_with("rows.csv"));
        assert!(succeeded == [true; 4] && parts.all(|(path, rows)| found.get(path) == Some(rows)));
    }
}

#[test]
fn a_disk_that_fills_under_a_spill_or_a_part_leaves_the_old_output() {
    let bench = Bench::new();
    bench.input("old", 0..2, 10);
    bench.input("new", 0..2, 30_000);
    fs::create_dir(bench.folder.path().join("spills")).unwrap();
    for (job, victim) in [(GROUP, "a spill"), ("sort --order-by $2 --route $1 --memory 1M", "a spill"), (SPLIT, "out")]
    {
        let line = format!("{job} new --overwrite --no-sync --temp-dir spills");
        let (new, old) = (bench.run(&line), bench.run(&format!("{job} old --overwrite")));
        let mut errors = String::new();
        // Past this many blocks, a write to any file is cut short and the next one fails.
        for blocks in (0..).map(|step| 5 * step * step * step) {
            let done = bench.limited(&format!("trap '' XFSZ; ulimit -f {blocks}"), &line).output().unwrap();
            assert!(leftovers(&bench.output).is_empty() && snapshot(&bench.folder.path().join("spills")).is_empty());
            if done.status.success() {
                break;
            }
            assert!(done.status.code() == Some(1) && snapshot(&bench.output) == old, "{done:?}");
            errors += &String::from_utf8_lossy(&done.stderr);
        }
        assert!(snapshot(&bench.output) == new && errors.contains(victim) && errors.contains("too large"), "{errors}");
    }
}

#[test]
fn thousands_of_parts_need_few_descriptors() {
    let bench = Bench::new();
    bench.input("in", 0..2000, 6000);
    let numbered = "group --by $2 --agg count(*) --parts 2000 --memory 1M";
    for job in [SPLIT, GROUP, numbered, "sort --order-by $2 --route $1 --compress gzip"] {
        for replace in ["--overwrite", "--update"] {
            let line = format!("{job} in {replace} --threads 8 --no-sync");
            let done = bench.limited("ulimit -n 64", &line).output().unwrap();
            assert!(done.status.success(), "{done:?}");
            assert_eq!(snapshot(&bench.output).len(), 2002);
        }
    }
}
