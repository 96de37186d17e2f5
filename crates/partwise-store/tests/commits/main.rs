//! Fails every request of a commit in turn, before it takes effect and after. An output with `_SUCCESS` must be whole,
//! and the old one and the new one must never both be gone.
//!
//! The local disk stands in for both kinds of store in the quick tests. `scripts/test-cluster` runs the real ones,
//! with only some of the requests failing, or all of them if `PARTWISE_EVERY_FAULT` is set.

mod nights;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;
use std::{fs, thread};

use partwise_base::counters::Counters;
use partwise_base::{Result, Watch};
use partwise_store::output::{
    Commit, Encoder, JobEntry, NewOutput, Part, PartFiles, Replace, Staged, Target, Template,
};
use partwise_store::{Entry, Local, Location, ReadAt, Remote, Store, Upload};

#[derive(Clone, Copy, Debug)]
struct Fault {
    /// The number of the request that fails.
    at: usize,
    /// It takes effect, and only its reply is lost.
    takes_effect: bool,
    /// All later requests fail too, as if the run had died.
    is_lasting: bool,
}

/// A remote store that numbers its requests once it has a fault.
#[derive(Clone)]
struct Faulty {
    inner: Arc<dyn Store>,
    fault: Arc<OnceLock<Fault>>,
    requests: Arc<AtomicUsize>,
}

impl Faulty {
    fn request<T>(&self, send: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        let Some(fault) = self.fault.get() else { return send() };
        let number = self.requests.fetch_add(1, SeqCst);
        if number < fault.at || number > fault.at && !fault.is_lasting {
            return send();
        }
        if number == fault.at && fault.takes_effect {
            _ = send();
        }
        Err(io::Error::other("the test lost it"))
    }

    /// A request that changes nothing is the same whether it takes effect or not, so it is tried only one way.
    fn question<T>(&self, send: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        match self.fault.get() {
            Some(fault) if fault.takes_effect && self.requests.load(SeqCst) <= fault.at => send(),
            _ => self.request(send),
        }
    }
}

impl Store for Faulty {
    fn prefix(&self) -> &str {
        self.inner.prefix()
    }

    fn stat(&self, path: &Path) -> io::Result<Option<Entry>> {
        self.question(|| self.inner.stat(path))
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<(OsString, Entry)>> {
        self.question(|| self.inner.list(folder))
    }

    fn open(&self, path: &Path) -> io::Result<Arc<dyn ReadAt>> {
        self.question(|| self.inner.open(path))
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn Upload>> {
        let upload = self.request(|| self.inner.create(path))?;
        Ok(Box::new(FaultyUpload { store: self.clone(), upload, bytes: Vec::new() }))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        if self.has_folders() {
            return self.request(|| self.inner.rename(from, to));
        }
        // Without folders, a move is a copy and a delete.
        let at = |path: &Path| Location { store: self.inner.clone(), path: path.into() };
        self.request(|| at(from).read_all().and_then(|bytes| at(to).write_all(&bytes)).map_err(io::Error::other))?;
        self.remove(from)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.request(|| self.inner.remove(path))
    }

    fn remote(&self) -> Option<&dyn Remote> {
        Some(self)
    }
}

impl Remote for Faulty {
    fn has_folders(&self) -> bool {
        self.inner.remote().unwrap().has_folders()
    }

    fn make_folder(&self, path: &Path, mode: u32) -> io::Result<()> {
        self.request(|| self.inner.remote().unwrap().make_folder(path, mode))
    }

    fn stamps(&self, folder: &Path, start: &str) -> io::Result<Vec<(String, Option<SystemTime>)>> {
        self.question(|| self.inner.remote().unwrap().stamps(folder, start))
    }
}

struct FaultyUpload {
    store: Faulty,
    upload: Box<dyn Upload>,
    bytes: Vec<u8>,
}

impl Write for FaultyUpload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Upload for FaultyUpload {
    fn finish(self: Box<Self>) -> io::Result<()> {
        let Self { store, mut upload, bytes } = *self;
        store.request(|| upload.write_all(&bytes).and_then(|()| upload.finish()))
    }
}

/// The local disk, with no more than a remote store can do.
struct StandIn {
    has_folders: bool,
}

impl Store for StandIn {
    fn prefix(&self) -> &str {
        ""
    }

    fn stat(&self, path: &Path) -> io::Result<Option<Entry>> {
        Local.stat(path)
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<(OsString, Entry)>> {
        if folder.is_dir() { Local.list(folder) } else { Ok(Vec::new()) }
    }

    fn open(&self, path: &Path) -> io::Result<Arc<dyn ReadAt>> {
        Local.open(path)
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn Upload>> {
        Local.create(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        Local.rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        Local.remove(path)
    }

    fn remote(&self) -> Option<&dyn Remote> {
        Some(self)
    }
}

impl Remote for StandIn {
    fn has_folders(&self) -> bool {
        self.has_folders
    }

    fn make_folder(&self, path: &Path, _: u32) -> io::Result<()> {
        fs::create_dir_all(path)
    }

    fn stamps(&self, folder: &Path, start: &str) -> io::Result<Vec<(String, Option<SystemTime>)>> {
        let names = self.list_starting(folder, start)?.into_iter();
        Ok(names
            .map(|(name, entry)| (name.into_string().unwrap(), (entry != Entry::Folder).then(SystemTime::now)))
            .collect())
    }
}

/// The text of each part. An output of one part is a file.
type Parts = &'static [(&'static str, &'static str)];

const OLD: Parts = &[("a", "old"), ("b", "old")];
const NEW: Parts = &[("b", "new"), ("c", "new")];
const OLD_FILE: Parts = &[("", "old")];
const NEW_FILE: Parts = &[("", "new")];

/// The old output, the run that replaces it, and what that run leaves.
const CHANGES: [(Parts, Replace, Parts, Parts); 6] = [
    (OLD, Replace::Overwrite, NEW, NEW),
    (OLD, Replace::Update, NEW, &[("a", "old"), ("b", "new"), ("c", "new")]),
    (&[], Replace::Never, NEW, NEW),
    (OLD_FILE, Replace::Overwrite, NEW_FILE, NEW_FILE),
    (OLD_FILE, Replace::Overwrite, NEW, NEW),
    (OLD, Replace::Overwrite, NEW_FILE, NEW_FILE),
];

fn target(output: &Location, replace: Replace, parts: Parts) -> Target {
    let names = (parts.len() != 1).then(|| Template::new("{part}").unwrap());
    Target { location: output.clone(), names, replace, sync: false, job: JobEntry::new("test"), convert: None }
}

fn stage(output: &Location, replace: Replace, parts: Parts) -> Result<(NewOutput, Vec<Staged>)> {
    stage_for(target(output, replace, parts), parts)
}

fn stage_for(target: Target, parts: Parts) -> Result<(NewOutput, Vec<Staged>)> {
    target.check(&[])?;
    let output = NewOutput::begin(target)?;
    let files = PartFiles::new(output.sink("part"), Encoder::default(), 1 << 20);
    for (name, text) in parts {
        files.append(&files.part(&Part::named(name)), text.as_bytes(), 1);
    }
    Ok((output, files.finish()?))
}

fn commit((output, parts): (NewOutput, Vec<Staged>), watch: &Watch) -> Result {
    output.commit(Commit { parts, extras: Vec::new(), counters: &Counters::default() }, watch).map(drop)
}

fn run(output: &Location, replace: Replace, parts: Parts) -> Result {
    commit(stage(output, replace, parts)?, &Watch::default())
}

fn text(file: &Location) -> String {
    String::from_utf8(file.read_all().unwrap()).unwrap()
}

/// The parts that a reader would find, or `None` if the output does not claim to be whole.
fn read(output: &Location) -> Option<BTreeMap<String, String>> {
    if output.stat().unwrap()? != Entry::Folder {
        return Some([(String::new(), text(output))].into());
    }
    output.join("_SUCCESS").stat().unwrap()?;
    let names = output.list().unwrap().into_iter().map(|(name, _)| name.into_string().unwrap());
    let parts: BTreeMap<_, _> = names
        .filter(|name| !name.starts_with(['.', '_']))
        .map(|name| (name.clone(), text(&output.join(name))))
        .collect();
    let manifest: serde_json::Value = serde_json::from_str(&text(&output.join(".partwise.json"))).unwrap();
    assert!(manifest["files"].as_array().unwrap().iter().map(|file| file["path"].as_str().unwrap()).eq(parts.keys()));
    Some(parts)
}

fn whole(parts: Parts) -> Option<BTreeMap<String, String>> {
    (!parts.is_empty()).then(|| parts.iter().map(|&(name, text)| (name.into(), text.into())).collect())
}

fn hidden_names(home: &Location) -> Vec<String> {
    home.list_starting(".").unwrap().into_iter().map(|(name, _)| name.into_string().unwrap()).collect()
}

/// This saves waiting for a dead run's lease and its lock to expire.
fn free_leases(home: &Location) {
    for name in hidden_names(home).iter().filter(|name| name.ends_with(".lease") || name.contains("-lock-")) {
        home.join(name).remove().unwrap();
    }
}

/// Commits `parts` to `home/out` with a fault. Returns the result, or `None` if the commit made too few requests.
fn commit_with(fault: Fault, home: &Location, replace: Replace, parts: Parts) -> Option<Result> {
    let faulty = Faulty { inner: home.store.clone(), fault: Arc::default(), requests: Arc::default() };
    let staged = stage(&Location { store: Arc::new(faulty.clone()), path: home.path.join("out") }, replace, parts);
    faulty.fault.set(fault).unwrap();
    let result = commit(staged.unwrap(), &Watch::default());
    free_leases(home);
    (faulty.requests.load(SeqCst) > fault.at).then_some(result)
}

/// Lets a next run get as far as it can without replacing the output.
fn begin_next_commit(output: &Location) {
    let watch = Watch::default();
    let (next, mut parts) = stage(output, Replace::Overwrite, NEW).unwrap();
    parts[0].file = "missing".into();
    let error = commit((next, parts), &watch).unwrap_err();
    assert!(error.cause.contains("missing is gone"), "{error}");
}

/// Returns the number of faults that it tried.
fn fail_each_request(folder: &Location, change: usize, step: usize, takes_effect: bool, is_lasting: bool) -> usize {
    let (old, replace, parts, new) = CHANGES[change];
    let mut tried = 0;
    loop {
        let at = tried * step + change % step;
        let home = &folder.join(format!("{change}-{takes_effect}-{is_lasting}-{at}"));
        let output = home.join("out");
        home.join("neighbour").write_all(b"").unwrap();
        if !old.is_empty() {
            run(&output, Replace::Never, old).unwrap();
        }
        let fault = Fault { at, takes_effect, is_lasting };
        let Some(result) = commit_with(fault, home, replace, parts) else { return tried };
        let (story, found) = (format!("change {change}, {fault:?}: {result:?}"), read(&output));
        assert!(found == whole(new) || result.is_err() && (found.is_none() || found == whole(old)), "{story}");

        // Nothing is lost if a first commit fails.
        if !old.is_empty() {
            assert!(found.is_some() || is_lasting, "{story}");
            // A run that writes beside the output clears away what it can.
            drop(stage(&home.join("other"), Replace::Never, &[]).unwrap());
            begin_next_commit(&output);
            assert_eq!(read(&output), found.or(whole(new)), "{story}");
            drop(stage(&home.join("other"), Replace::Never, &[]).unwrap());
            assert_eq!(hidden_names(home), [""; 0], "{story}");
        }
        tried += 1;
    }
}

/// Tries these of [`CHANGES`], with a fault at every `step`th request.
fn fail_requests(home: &Location, changes: Range<usize>, step: usize) {
    let mut faults = 0;
    for change in changes {
        faults += thread::scope(|scope| {
            let trials =
                [(false, false), (true, false), (false, true), (true, true)].map(|(takes_effect, is_lasting)| {
                    scope.spawn(move || fail_each_request(home, change, step, takes_effect, is_lasting))
                });
            trials.into_iter().map(|trial| trial.join().unwrap()).sum::<usize>()
        });
    }
    home.remove().unwrap();
    assert!(faults * step > 50);
    println!("{home}: {faults} faults");
}

fn stand_in(folder: &tempfile::TempDir, has_folders: bool) -> Location {
    Location { store: Arc::new(StandIn { has_folders }), path: folder.path().join("home") }
}

#[test]
fn every_request_fails_in_a_store_with_folders() {
    fail_requests(&stand_in(&tempfile::tempdir().unwrap(), true), 0..CHANGES.len(), 1);
}

#[test]
fn every_request_fails_in_a_store_without_folders() {
    fail_requests(&stand_in(&tempfile::tempdir().unwrap(), false), 0..CHANGES.len(), 1);
}

#[cfg(all(feature = "hdfs", feature = "s3"))]
mod on_real_servers {
    use std::env;

    use super::*;

    /// Refuses any servers but the test cluster's, before it contacts one.
    fn home(root: &str, test: impl std::fmt::Display) -> Location {
        assert_eq!(env::var("AWS_ENDPOINT_URL").as_deref(), Ok("http://127.0.0.1:19030"));
        assert!(env::var_os("AWS_ENDPOINT_URL_S3").is_none());
        Location::parse(format!("{root}/commits-{}-{test}", std::process::id())).unwrap()
    }

    fn step(usual: usize) -> usize {
        if env::var_os("PARTWISE_EVERY_FAULT").is_some() { 1 } else { usual }
    }

    fn fail_requests_in(root: &str, changes: Range<usize>) {
        fail_requests(&home(root, changes.start), changes, step(5));
    }

    #[test]
    #[ignore = "needs scripts/test-cluster"]
    fn nights_on_hdfs() {
        nights::fail_requests(&home("hdfs://127.0.0.1:19000/tmp", "nights"), step(17));
    }

    #[test]
    #[ignore = "needs scripts/test-cluster"]
    fn nights_on_s3() {
        nights::fail_requests(&home("s3://partwise", "nights"), step(17));
    }

    #[test]
    #[ignore = "needs scripts/test-cluster"]
    fn hdfs() {
        fail_requests_in("hdfs://127.0.0.1:19000/tmp", 0..CHANGES.len());
    }

    #[test]
    #[ignore = "needs scripts/test-cluster"]
    fn s3_with_folders() {
        fail_requests_in("s3://partwise", 0..3);
    }

    #[test]
    #[ignore = "needs scripts/test-cluster"]
    fn s3_with_files() {
        fail_requests_in("s3://partwise", 3..CHANGES.len());
    }
}

/// An update that died with one of its parts moved in.
fn cut_short(home: &Location) -> Location {
    let output = home.join("out");
    for at in 0.. {
        home.remove().unwrap();
        run(&output, Replace::Never, OLD).unwrap();
        commit_with(Fault { at, takes_effect: true, is_lasting: true }, home, Replace::Update, NEW)
            .unwrap()
            .unwrap_err();
        if output.join("c").stat().unwrap().is_some() {
            break;
        }
    }
    assert_eq!(read(&output), None);
    output
}

#[test]
fn an_update_builds_on_a_commit_that_was_cut_short() {
    let folder = tempfile::tempdir().unwrap();
    let output = cut_short(&stand_in(&folder, true));
    assert!(run(&output, Replace::Never, NEW).unwrap_err().cause.contains("cut short"));
    run(&output, Replace::Update, &[("c", "last"), ("d", "last")]).unwrap();
    assert_eq!(read(&output), whole(&[("a", "old"), ("b", "new"), ("c", "last"), ("d", "last")]));
}

#[test]
fn a_commit_that_was_cut_short_is_not_finished_over_something_else() {
    let folder = tempfile::tempdir().unwrap();
    let home = stand_in(&folder, true);
    let output = cut_short(&home);
    output.remove().unwrap();
    output.join("b").write_all(b"someone's").unwrap();
    assert!(run(&output, Replace::Overwrite, NEW).unwrap_err().cause.contains("left alone"));
    assert_eq!(text(&output.join("b")), "someone's");

    output.remove().unwrap();
    run(&output, Replace::Update, &[("x", "1"), ("y", "2")]).unwrap();
    assert_eq!((read(&output), hidden_names(&home)), (whole(&[("x", "1"), ("y", "2")]), Vec::new()));
}

#[test]
fn a_local_run_whose_staged_files_were_touched_does_not_commit() {
    let folder = tempfile::tempdir().unwrap();
    let output = Location::local(folder.path().join("out"));
    run(&output, Replace::Never, OLD).unwrap();
    let harms: [fn(&Location) -> Result; 3] = [
        |staging| staging.join("part0").remove(),
        |staging| staging.join("part1").write_all(b"ne"),
        |staging| staging.join(".alive").remove(),
    ];
    for harm in harms {
        let staged = stage(&output, Replace::Overwrite, NEW).unwrap();
        harm(staged.0.folder()).unwrap();
        assert!(commit(staged, &Watch::default()).unwrap_err().cause.contains("run the job again"));
        assert_eq!(read(&output), whole(OLD));
    }
}

#[test]
fn only_a_whole_output_that_holds_no_input_is_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let output = Location::local(folder.path().join("out"));
    run(&output, Replace::Never, OLD).unwrap();
    let refusal = |replace, inputs: &[Location]| target(&output, replace, NEW).check(inputs).unwrap_err().to_string();
    assert!(refusal(Replace::Overwrite, &[output.join("a")]).contains("destroy the input"));
    assert!(refusal(Replace::Never, &[output.join("a")]).contains("already exists"));

    // Only a remote commit can leave a folder with a manifest and no `_SUCCESS`.
    output.join("_SUCCESS").remove().unwrap();
    assert!(refusal(Replace::Overwrite, &[]).contains("left alone"));
    run(&stand_in(&folder, true).with_path(&output.path), Replace::Overwrite, NEW).unwrap();
}

#[test]
fn an_update_with_other_options_warns_only_if_it_keeps_a_part() {
    for (parts, warnings) in [(OLD, 0), (NEW, 1)] {
        let folder = tempfile::tempdir().unwrap();
        let (output, watch) = (Location::local(folder.path().join("out")), Watch::default());
        run(&output, Replace::Never, OLD).unwrap();
        let mut update = target(&output, Replace::Update, parts);
        update.job.meaning.tz = Some("UTC".into());
        commit(stage_for(update, parts).unwrap(), &watch).unwrap();
        assert_eq!(watch.take_notes().iter().filter(|note| note.contains("--tz")).count(), warnings);
    }
}
