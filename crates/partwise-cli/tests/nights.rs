//! Plays seeded histories of a folder of logs against `--incremental`. After every night, the parts must be those of a
//! fresh run over the rows that a model has counted, in its order.
//!
//! `PARTWISE_HISTORIES=N` plays N histories of each job instead of one.

#[allow(dead_code, reason = "other tests use the rest")]
mod folder;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use fastrand::Rng;
use folder::{Snapshot, leftovers, snapshot};
use partwise_store::compress::Codec;

const HEADER: &str = "part,key,value,at,note\n";
const NIGHTS: usize = 10;

const AGGREGATES: &str = "count(*) as n, count(note), count(distinct value), sum(value), avg(value), min(value), \
    max(text(note)), min(time(at)), median(value), quantile(value, 0.9), stddev(value), variance(value), \
    stddev_pop(value), var_pop(value), first(note), last(value), first(value order by time(at)), \
    last(note order by number(value)), string_agg(value), string_agg(distinct note, '|'), \
    string_agg(key order by time(at) desc), sum(float(value) / 3), median(float(value)), stddev(float(value)), \
    sum(value * 1000000000000000000), sum(value) filter (where value > 0)";

/// A file of the input.
#[derive(Clone)]
struct Log {
    /// It stays the same when the file is renamed.
    id: usize,
    name: String,
    text: String,
    /// Where each row ends in the text. The last may lie beyond it, and then `unwritten` is the rest of that row.
    ends: Vec<usize>,
    unwritten: String,
    /// How many whole rows the model has counted, and what it has counted of the next.
    counted: usize,
    counted_open: Option<String>,
    has_copy: bool,
}

struct History<'a> {
    job: &'a [&'a str],
    folder: tempfile::TempDir,
    /// Which commit is used.
    disk: &'static str,
    random: Rng,
    logs: Vec<Log>,
    /// Each counted row, with the id of its log.
    counted: Vec<(usize, String)>,
    /// Makes rows, names and ids unique.
    serial: usize,
    has_lost_rows: bool,
    story: Vec<String>,
}

impl<'a> History<'a> {
    fn new(job: &'a [&'a str], seed: u64) -> Self {
        let folder = tempfile::tempdir().unwrap();
        for name in ["in", "home"] {
            fs::create_dir(folder.path().join(name)).unwrap();
        }
        fs::write(folder.path().join("keys.csv"), "id,label\nk0,zero\nk1,one\nk1,uno\nk2,two\nk4,four\n").unwrap();
        let (random, story) = (Rng::with_seed(seed), vec![format!("{job:?}, seed {seed}")]);
        let disk = ["", "", "", "network", "overlay", "mounted"][seed as usize % 6];
        let (logs, counted, serial, has_lost_rows) = Default::default();
        Self { job, folder, disk, random, logs, counted, serial, has_lost_rows, story }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn number(&mut self) -> usize {
        self.serial += 1;
        self.serial
    }

    fn row(&mut self) -> String {
        let (serial, random) = (self.number(), &mut self.random);
        let part = ["jan", "feb", "Feb", "", "mar", "apr"][random.usize(..6).min(random.usize(..6))];
        let value = match random.usize(..12) {
            0 => String::new(),
            1 => "bad".into(),
            2..=4 => format!("{}.{}", random.i32(-9..9), random.u32(..1000)),
            _ => random.i32(-3..6).to_string(),
        };
        let at =
            format!("2020-01-0{} {:02}:{:02}:{:02}", random.u32(1..4), serial / 3600, serial / 60 % 60, serial % 60);
        let note = ["", "桩 a", "b", "\"x,\n\"\"y\"\"\n\"", "longer"][random.usize(..5)];
        format!("{part},k{},{value},{at},{note}\n", random.usize(..5))
    }

    /// Finishes the log's last row, adds some more, and may leave the last of those unfinished.
    fn grow(&mut self, log: &mut Log) {
        log.text += &std::mem::take(&mut log.unwritten);
        let mut start = log.text.len();
        for _ in 0..self.random.usize(1..6) {
            start = log.text.len();
            log.text += &self.row();
            log.ends.push(log.text.len());
        }
        if self.random.usize(..3) == 0 {
            let anywhere = log.text.floor_char_boundary(self.random.usize(start + 1..log.text.len()));
            let cut = if self.random.bool() { anywhere } else { log.text.len() - 1 - self.random.usize(..2) };
            log.unwritten = log.text.split_off(log.text.floor_char_boundary(cut));
        }
        self.save(log);
    }

    fn save(&self, log: &Log) {
        let packed = Codec::of(Path::new(&log.name)).map(|codec| codec.compress(log.text.as_bytes()).unwrap());
        fs::write(self.path(&log.name), packed.unwrap_or(log.text.clone().into())).unwrap();
    }

    fn new_name(&mut self) -> String {
        format!("in/{}{}.csv", self.random.lowercase(), self.number())
    }

    fn add_log(&mut self, name: String) {
        let (id, text, (ends, unwritten, counted, counted_open, has_copy)) =
            (self.number(), HEADER.into(), Default::default());
        let mut log = Log { id, name, text, ends, unwritten, counted, counted_open, has_copy };
        self.grow(&mut log);
        self.story.push(format!("new {}", log.name));
        self.logs.push(log);
    }

    /// Something may happen to each log, and new ones may come.
    fn pass_day(&mut self) {
        for mut log in std::mem::take(&mut self.logs) {
            let (old_name, event) = (log.name.clone(), self.random.usize(..14));
            let is_settled = log.unwritten.is_empty() && log.counted == log.ends.len();
            match event {
                0..=2 => self.grow(&mut log),
                3 | 4 => {
                    log.name = self.new_name() + if event == 3 { "" } else { ".gz" };
                    if self.random.bool() {
                        self.grow(&mut log);
                    }
                    self.save(&log);
                    // A new log takes the name: in a new file, or in the truncated one.
                    if self.random.bool() {
                        fs::remove_file(self.path(&old_name)).unwrap();
                    }
                    self.add_log(old_name.clone());
                }
                5 if old_name.ends_with(".csv") => {
                    log.name += ".zst";
                    self.save(&log);
                    fs::remove_file(self.path(&old_name)).unwrap();
                }
                6 if is_settled && !log.has_copy => {
                    log.has_copy = true;
                    let copy = Log { id: self.number(), name: self.new_name(), counted: 0, ..log.clone() };
                    self.save(&copy);
                    self.story.push(format!("copy {old_name} to {}", copy.name));
                    self.logs.push(copy);
                }
                7 => {
                    fs::remove_file(self.path(&old_name)).unwrap();
                    self.has_lost_rows |= log.counted > 0 || log.counted_open.is_some();
                    self.story.push(format!("delete {old_name}"));
                    continue;
                }
                _ => {}
            }
            if event <= 5 {
                self.story.push(format!("{old_name} is now {}: {:?}", log.name, log.text));
            }
            self.logs.push(log);
        }
        for _ in 0..self.random.usize(..3) {
            let name = self.new_name();
            self.add_log(name);
        }
        self.logs.sort_by(|a, b| a.name.cmp(&b.name));
    }

    fn start(&mut self, words: &[&str]) -> Child {
        let threads = self.random.usize(1..4).to_string();
        let memory = if self.random.bool() { "1M" } else { "1G" };
        let mut command = Command::new(env!("CARGO_BIN_EXE_partwise"));
        command.args(self.job).args(words).args(["--max-bad", "999", "--no-sync", "--threads", &threads]);
        command.env("PARTWISE_TEST_DISK", self.disk);
        command.args(["--memory", memory]).current_dir(&self.folder).stderr(Stdio::piped()).spawn().unwrap()
    }

    /// Whether it succeeded, and what it said.
    fn end(&mut self, run: Child) -> (bool, String) {
        let done = run.wait_with_output().unwrap();
        let said = String::from_utf8_lossy(&done.stderr).into_owned();
        self.story.push(said.clone());
        self.check(matches!(done.status.code(), Some(0 | 1)), "the run crashed");
        (done.status.success(), said)
    }

    fn night(&mut self, more: &[&str]) -> Child {
        self.start(&[&["in", "-o", "home/out", "--incremental"], more].concat())
    }

    fn run_night(&mut self, more: &[&str]) -> (bool, String) {
        let run = self.night(more);
        self.end(run)
    }

    fn check(&self, holds: bool, problem: &str) {
        assert!(holds, "{problem}, after:\n{}", self.story.join("\n"));
    }

    fn play_night(&mut self) {
        let mut rivals = Vec::new();
        match self.random.usize(..4) {
            0 => {
                let mut doomed = self.night(&[]);
                std::thread::sleep(Duration::from_millis(self.random.u64(..60)));
                doomed.kill().unwrap();
                doomed.wait().unwrap();
            }
            1 => rivals.extend([self.night(&[]), self.night(&[])]),
            _ => {}
        }
        let (is_done, mut said) = self.run_night(&[]);
        for rival in rivals {
            let is_rival_done = self.end(rival).0;
            self.check(is_rival_done == is_done, "racing runs ended differently");
        }
        if !is_done {
            // Only a counted row that went on can stop a night, and only if other rows are gone.
            let is_excused = self.has_lost_rows && self.logs.iter().any(Log::has_changed_counted_row);
            self.check(is_excused && said.contains("taken back"), "the night failed");
            said = self.run_night(&["--overwrite"]).1;
            (self.counted, self.has_lost_rows) = (Vec::new(), false);
            for log in &mut self.logs {
                (log.counted, log.counted_open) = (0, None);
            }
        }
        self.count(&said);
        self.compare();
    }

    /// Whether an unfinished row waits is the run's to decide, but it must have `said` so.
    fn count(&mut self, said: &str) {
        for log in &mut self.logs {
            if log.has_changed_counted_row() {
                self.counted.remove(self.counted.iter().rposition(|(id, _)| *id == log.id).unwrap());
                log.counted_open = None;
            }
            while log.ends.get(log.counted).is_some_and(|&end| end <= log.text.len()) {
                if log.counted_open.take().is_none() {
                    self.counted.push((log.id, log.next_row().into()));
                }
                log.counted += 1;
            }
            let is_waiting = said.replace('\\', "/").contains(&format!("{} may still be being written", log.name));
            if !log.next_row().is_empty() && !is_waiting && log.counted_open.is_none() {
                self.counted.push((log.id, format!("{}\n", log.next_row())));
                log.counted_open = Some(log.next_row().into());
            }
        }
    }

    fn compare(&mut self) {
        // Until a file has come, nothing says what the header of a split is.
        let header = if self.serial == 0 { "" } else { HEADER };
        let rows: String = self.counted.iter().map(|(_, row)| row.as_str()).collect();
        fs::write(self.path("all.csv"), format!("{header}{rows}")).unwrap();
        let fresh = self.start(&["all.csv", "-o", "fresh", "--overwrite"]);
        let is_done = self.end(fresh).0;
        let [fresh, found] = ["fresh", "home/out"].map(|name| self.visible(name));
        let show = |files: &Snapshot| {
            Vec::from_iter(files.iter().map(|(path, bytes)| (path.clone(), String::from_utf8_lossy(bytes).to_string())))
        };
        self.check(is_done && fresh == found, &format!("{:#?} should be {:#?}", show(&found), show(&fresh)));
        self.check(leftovers(&self.path("home/out")).is_empty(), "something lies beside the output");
    }

    /// The parts, and the text of each reject. A run that counts all rows again lists those by file, so they are sorted.
    fn visible(&self, output: &str) -> Snapshot {
        let mut files = snapshot(&self.path(output));
        files.retain(|path, _| !path.to_string_lossy().starts_with('.'));
        for (path, bytes) in &mut files {
            if path.ends_with("_REJECTS") {
                let lines = String::from_utf8_lossy(bytes).into_owned();
                let mut rejects: Vec<_> = lines.lines().map(|line| line.split_once("\"reason\"").unwrap().1).collect();
                rejects.sort();
                *bytes = rejects.concat().into();
            }
        }
        files
    }

    /// An edit must be refused by name, and cost nothing.
    fn edit_and_restore(&mut self) {
        let Some(log) = self.random.choice(self.logs.iter()).filter(|log| log.counted > 0).cloned() else { return };
        let (before, mut edited) = (snapshot(&self.path("home/out")), log.clone());
        let at = log.text[..log.ends[self.random.usize(..log.counted)]].rfind(",2020-").unwrap();
        edited.text.replace_range(at..at + 5, ",2021");
        self.save(&edited);
        let (is_done, said) = self.run_night(&[]);
        self.check(!is_done && said.contains(&log.name["in/".len()..]) && said.contains("edited"), "an edit passed");
        self.save(&log);
        let is_done = self.run_night(&[]).0;
        self.check(is_done && snapshot(&self.path("home/out")) == before, "a night with nothing new changed something");
    }
}

impl Log {
    /// As much as is written of the first row that is not counted whole.
    fn next_row(&self) -> &str {
        let start = self.counted.checked_sub(1).map_or(HEADER.len(), |last| self.ends[last]);
        &self.text[start..self.ends.get(self.counted).map_or(start, |&end| end.min(self.text.len()))]
    }

    fn has_changed_counted_row(&self) -> bool {
        let row = self.next_row();
        self.counted_open.as_ref().is_some_and(|open| row.strip_suffix('\n').unwrap_or(row) != open)
    }
}

fn play(job: &[&str]) {
    let histories = std::env::var("PARTWISE_HISTORIES").map_or(1, |count| count.parse().unwrap());
    let own_seed = job.concat().bytes().fold(0u64, |seed, byte| seed.wrapping_mul(31).wrapping_add(byte.into()));
    for number in 0..histories {
        let mut history = History::new(job, own_seed.wrapping_add(number));
        for _ in 0..NIGHTS {
            history.pass_day();
            history.play_night();
            if history.random.usize(..4) == 0 {
                history.edit_and_restore();
            }
        }
    }
}

fn formats() -> impl Iterator<Item = &'static str> {
    let binary = [("parquet", cfg!(feature = "parquet")), ("xlsx", cfg!(feature = "xlsx"))];
    let binary = binary.into_iter().filter_map(|(name, is_built)| is_built.then_some(name));
    ["csv", "tsv", "jsonl", "json"].into_iter().chain(binary)
}

#[test]
fn every_aggregate_in_every_format() {
    for format in formats() {
        play(&["group", "--route", "part", "--by", "key", "--agg", AGGREGATES, "--format", format]);
    }
}

#[test]
fn groups_that_are_filtered_ordered_and_cut() {
    let job = ["group", "--by", "key", "--agg", "median(value) as m, count(*) as n", "--having", "n % 3 <> 0"];
    play(&[&job[..], &["--route", "part", "--order-by", "m desc", "--top", "2"]].concat());
    play(&[&job[..], &["--parts", "4", "--per", "n", "--top", "1", "--compress", "gzip"]].concat());
    play(&[&job[..], &["--partition-by", "part", "--format", formats().nth(4).unwrap_or("csv")]].concat());
}

#[test]
fn joins_and_lists() {
    let (join, each) = ("keys.csv as t on key = t.id", "series(1, length(note)) as place");
    let agg = "string_agg(place), last(value), sum(value)";
    play(&["group", "--left-join", join, "--each", each, "--by", "t.label", "--agg", agg, "--parts", "2"]);
    play(&["map", "--join", join, "--select", "t.label, value + 1", "--route", "part"]);
}

#[test]
fn mapped_rows_in_every_format() {
    for format in formats() {
        play(&["map", "--select", "key, value * 2, time(at), note", "--route", "part", "--format", format]);
    }
    play(&["map", "--select", "key, note", "--route", "part", "--name", "{part}.json.gz"]);
}

#[test]
fn copied_rows() {
    play(&["split", "--route", "part", "--where", "value > -2", "--expect", "never"]);
    play(&["split", "--parts", "3", "--by", "key", "--compress", "zstd"]);
    play(&["split", "--partition-by", "part, key", "--bom"]);
}
