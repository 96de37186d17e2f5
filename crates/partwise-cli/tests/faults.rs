//! Fails each storage operation of a job in turn. The old output or the new one must be whole at every step.
//! On a disk that cannot exchange, there may be no `_SUCCESS` instead, until the next run puts the old output back.
//!
//! Spills are nameless files that pass through no store; `kills.rs` fills the disk under them.

mod folder;

use std::collections::HashSet;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fs, iter};

use clap::Parser;
use folder::{Snapshot, has_marker, is_of_run, leftovers, snapshot, tree};
use partwise_engine::{Destination, MaxBad, Settings, Threads, drive};
use partwise_format::input::{Origin, Source};
use partwise_platform::disk::FileId;
use partwise_query::{GroupArgs, Query, SortArgs, SplitArgs};
use partwise_store::output::Replace;
use partwise_store::{Disk, Entry, Local, Location, ReadAt, Store, Upload};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    /// One operation fails.
    Once,
    /// From one operation on, all fail that need room. A write leaves half its bytes.
    FullDisk,
    /// From one operation on, all fail.
    DeadDisk,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum DiskKind {
    #[default]
    Exchanging,
    /// It moves folders, but cannot exchange them.
    Network,
    /// It refuses to exchange, and then to move the output.
    Overlay,
    /// The output is a mount point.
    Mounted,
}

const CAUSE: &str = "the test broke the disk";

/// The local disk, with a fault. It also watches what a reader, or a power cut, would find.
#[derive(Clone)]
struct Faulty(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    disk: DiskKind,
    output: PathBuf,
    fault: Option<(Fault, usize)>,
    operations: Vec<&'static str>,
    /// Each state that the output has been in.
    seen: HashSet<Snapshot>,
    /// The inodes that have not changed since they were synced.
    synced: HashSet<Option<FileId>>,
    published_unsynced: Vec<PathBuf>,
}

fn inode(path: &Path) -> Option<FileId> {
    FileId::at(path).ok()
}

impl Faulty {
    /// Does an operation unless it is to fail. One at a time, so that each snapshot is of one moment.
    fn attempt<T>(&self, name: &'static str, changed: &[&Path], work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        let state = &mut *self.0.lock().unwrap();
        let (number, needs_room) = (state.operations.len(), !changed.is_empty() || name == "sync");
        state.operations.push(name);
        match state.fault {
            Some((Fault::Once, at)) if number == at => return Err(io::Error::other(CAUSE)),
            Some((Fault::DeadDisk, at)) if number >= at => return Err(io::Error::other(CAUSE)),
            Some((Fault::FullDisk, at)) if number >= at && needs_room => {
                return Err(io::Error::new(io::ErrorKind::StorageFull, CAUSE));
            }
            _ => {}
        }
        let done = work();
        changed.iter().for_each(|path| _ = state.synced.remove(&inode(path)));
        state.seen.insert(snapshot(&state.output));
        done
    }

    fn note_move(&self, from: &Path, to: &Path) {
        let state = &mut *self.0.lock().unwrap();
        if to.starts_with(&state.output) && !is_of_run(to) {
            state.published_unsynced.extend(tree(from).into_iter().filter(|path| !state.synced.contains(&inode(path))));
        }
        // The old output must not go before the new one is safe.
        let is_pending = from.file_name().unwrap().to_string_lossy().starts_with(".partwise-pending");
        if is_pending && parent(from) == parent(to) && !state.synced.contains(&inode(parent(from))) {
            state.published_unsynced.push(parent(from).into());
        }
    }

    fn is_output_on(&self, disk: DiskKind, path: &Path) -> bool {
        let state = self.0.lock().unwrap();
        state.disk == disk && state.output == path
    }
}

fn parent(path: &Path) -> &Path {
    path.parent().unwrap()
}

impl Store for Faulty {
    fn prefix(&self) -> &str {
        ""
    }

    fn stat(&self, path: &Path) -> io::Result<Option<Entry>> {
        self.attempt("stat", &[], || Local.stat(path))
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<(OsString, Entry)>> {
        self.attempt("list", &[], || Local.list(folder))
    }

    fn open(&self, path: &Path) -> io::Result<Arc<dyn ReadAt>> {
        self.attempt("open", &[], || fs::File::open(path))?;
        Ok(Arc::new(FaultyFile(self.clone(), path.into())))
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn Upload>> {
        self.attempt("create", &[path, parent(path)], || Local.create(path))?;
        Ok(Box::new(FaultyFile(self.clone(), path.into())))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        if self.is_output_on(DiskKind::Overlay, from) {
            return Err(io::ErrorKind::CrossesDevices.into());
        }
        self.note_move(from, to);
        self.attempt("rename", &[parent(to)], || Local.rename(from, to))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.attempt("remove", &[], || Local.remove(path))
    }

    fn disk(&self) -> Option<&dyn Disk> {
        Some(self)
    }
}

impl Disk for Faulty {
    fn append(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let (first, second) = bytes.split_at(bytes.len() / 2);
        [first, second].iter().try_for_each(|half| self.attempt("write", &[path], || Local.append(path, half)))
    }

    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.attempt("link", &[parent(to)], || Local.link(from, to))
    }

    fn exchange(&self, a: &Path, b: &Path) -> io::Result<()> {
        if !self.is_output_on(DiskKind::Exchanging, b) {
            return Err(io::ErrorKind::Unsupported.into());
        }
        self.note_move(a, b);
        self.attempt("exchange", &[parent(b)], || Local.exchange(a, b))
    }

    fn sync(&self, paths: &[&Path]) -> io::Result<()> {
        self.attempt("sync", &[], || paths.iter().try_for_each(|path| fs::metadata(path).map(drop)))?;
        self.0.lock().unwrap().synced.extend(paths.iter().map(|path| inode(path)));
        Ok(())
    }

    fn is_mount_point(&self, path: &Path) -> bool {
        self.is_output_on(DiskKind::Mounted, path) && path.is_dir()
    }
}

struct FaultyFile(Faulty, PathBuf);

impl ReadAt for FaultyFile {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.0.attempt("read", &[], || Local.open(&self.1)?.read_at(offset, buffer))
    }
}

impl Write for FaultyFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.append(&self.1, bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Upload for FaultyFile {
    fn finish(self: Box<Self>) -> io::Result<()> {
        self.0.attempt("finish", &[&self.1], || Ok(()))
    }
}

#[derive(Parser)]
enum Command {
    Group(GroupArgs),
    Split(SplitArgs),
    Sort(SortArgs),
}

const OLD: &str = "site,kwh\na,1\nb,2\nb,x\nc,3\n";
const NEW: &str = "site,kwh\nb,10\nd,20\nb,30\nd,y\ne,40\nd,50\n";

/// A job, with a folder for its input and one for its output.
struct Bench {
    query: Query,
    folder: tempfile::TempDir,
    output: PathBuf,
    is_folder: bool,
    disk: DiskKind,
    is_incremental: bool,
}

impl Bench {
    fn new(line: &str) -> Self {
        let mut query = match Command::parse_from(iter::once("partwise").chain(line.split(' '))) {
            Command::Group(args) => Query::Group(args),
            Command::Split(args) => Query::Split(args),
            Command::Sort(args) => Query::Sort(args),
        };
        let folder = tempfile::tempdir().unwrap();
        let output = folder.path().canonicalize().unwrap().join("home/out");
        query.common_mut().input = vec![folder.path().join("in.csv")];
        let is_folder = line.contains("--route") || line.contains("--parts");
        Self { query, folder, output, is_folder, disk: DiskKind::Exchanging, is_incremental: false }
    }

    /// Puts back the output that a run with `replace` starts from.
    fn reset(&self, replace: Replace) {
        Local.remove(parent(&self.output)).unwrap();
        fs::create_dir(parent(&self.output)).unwrap();
        if replace != Replace::Never {
            self.run(OLD, Replace::Never, None).0.unwrap();
        }
    }

    fn run(&self, rows: &str, replace: Replace, fault: Option<(Fault, usize)>) -> (Result<(), String>, State) {
        let synced = tree(&self.output).iter().filter(|path| path.is_file()).map(|file| inode(file)).collect();
        let state = State { disk: self.disk, output: self.output.clone(), fault, synced, ..State::default() };
        let faulty = Faulty(Arc::new(state.into()));
        let input = Location { store: Arc::new(faulty.clone()), path: self.folder.path().join("in.csv") };
        // A file has nowhere to keep bad rows.
        let rows = if self.is_folder { rows.into() } else { rows.replace(['x', 'y'], "0") };
        fs::write(&input.path, &rows).unwrap();
        let output = Destination::Path(input.with_path(&self.output));
        let source = Source::new("in.csv", Origin::File { location: input, len: rows.len() as u64 });
        let max_bad = self.is_folder.then_some(MaxBad::Rows(1));
        let is_incremental = self.is_incremental;
        let settings = Settings { replace, max_bad, is_incremental, chunk_bytes: 8, ..Settings::new(2, 400) };
        let mut query = self.query.clone();
        query.common_mut().is_incremental = is_incremental;
        let job = query.job().unwrap();
        let read_from_faulty_disk = |sources: &mut [Source]| {
            sources[0] = source;
            Ok(())
        };
        job.inputs[0].files.change(read_from_faulty_disk).unwrap();
        let result = drive(&job, &Threads, output, &settings).map(drop).map_err(|error| error.to_string());
        (result, std::mem::take(&mut *faulty.0.lock().unwrap()))
    }

    /// Lets each next run get a few operations further than the last before its disk dies, until the output is whole.
    fn recover_in_steps(&self, old: &Snapshot, mut at: usize) {
        while !has_marker(&snapshot(&self.output)) {
            let (result, state) = self.run(NEW, Replace::Never, Some((Fault::DeadDisk, at)));
            assert!(result.is_err() && state.seen.iter().all(|seen| seen == old || !has_marker(seen)), "{result:?}");
            at += 5;
            assert!(at < 100, "{result:?}");
        }
    }

    fn fail_each_operation(&self, replace: Replace) {
        self.reset(replace);
        let old = snapshot(&self.output);
        let (result, sound) = self.run(NEW, replace, None);
        let new = snapshot(&self.output);
        assert_eq!((result, &sound.published_unsynced), (Ok(()), &Vec::new()));
        let is_one_step = self.disk == DiskKind::Exchanging;
        assert!(old != new && (!is_one_step || sound.synced.contains(&inode(parent(&self.output)))));
        assert!(["read", "write", "sync"].iter().all(|name| sound.operations.contains(name)));

        // Until the new output is synced, all disks do the same.
        let first = if is_one_step { 0 } else { sound.operations.iter().position(|name| *name == "sync").unwrap() };
        for fault in [Fault::Once, Fault::FullDisk, Fault::DeadDisk] {
            for at in first..sound.operations.len() {
                self.reset(replace);
                let (result, state) = self.run(NEW, replace, Some((fault, at)));
                let story = format!("{replace:?}, {fault:?} at {at} of {:?}: {result:?}", state.operations);
                let may_be_seen = |seen: &Snapshot| *seen == old || *seen == new || !is_one_step && !has_marker(seen);
                assert!(state.seen.iter().all(may_be_seen), "{story}");
                if !is_one_step && fault != Fault::Once {
                    self.recover_in_steps(&old, at % 5);
                }
                let is_new = result.as_ref().err().is_none_or(|error| error.contains("the new output is in place"));
                assert_eq!(&snapshot(&self.output), if is_new { &new } else { &old }, "{story}");
                assert!(result.is_ok() || result.is_err_and(|error| error.contains(CAUSE)), "{story}");

                let could_remove = fault == Fault::FullDisk || fault == Fault::Once && state.operations.len() > at + 1;
                assert!(!(could_remove && is_one_step) || leftovers(&self.output).is_empty(), "{story}");
                self.run(NEW, if is_new { Replace::Overwrite } else { replace }, None).0.unwrap();
                assert!(leftovers(&self.output).is_empty() && (is_new || snapshot(&self.output) == new), "{story}");
            }
        }
    }
}

fn survives_every_fault(line: &str) {
    let bench = Bench::new(line);
    bench.fail_each_operation(Replace::Never);
    bench.fail_each_operation(Replace::Overwrite);
    if bench.is_folder {
        bench.fail_each_operation(Replace::Update);
    }
}

#[test]
fn a_group_in_numbered_parts() {
    survives_every_fault("group --by site --agg sum(kwh) --parts 4 -o out");
}

#[test]
fn a_split_into_subfolders() {
    survives_every_fault("split --route site --where kwh>0 --name site={part}/rows.csv -o out");
}

fn survives_every_fault_on(disk: DiskKind) {
    let bench = Bench { disk, ..Bench::new("split --route site --where kwh>0 --name site={part}/rows.csv -o out") };
    bench.fail_each_operation(Replace::Overwrite);
    bench.fail_each_operation(Replace::Update);
}

#[test]
fn a_split_on_a_network_disk() {
    survives_every_fault_on(DiskKind::Network);
}

#[test]
fn a_split_on_an_overlay() {
    survives_every_fault_on(DiskKind::Overlay);
}

#[test]
fn a_split_into_a_mount_point() {
    survives_every_fault_on(DiskKind::Mounted);
}

/// A night adds rows to a file that was counted. Whatever it leaves, the next must count each row once.
fn a_night_survives_every_fault(line: &str, disk: DiskKind) {
    let bench = Bench { disk, is_incremental: true, ..Bench::new(line) };
    let rows = format!("{OLD}{}", NEW.split_once('\n').unwrap().1);
    // The state holds the times of files.
    let visible = |found: &Snapshot| -> Snapshot {
        found.clone().into_iter().filter(|(path, _)| !path.to_string_lossy().starts_with('.')).collect()
    };
    bench.reset(Replace::Overwrite);
    let old = visible(&snapshot(&bench.output));
    let (result, sound) = bench.run(&rows, Replace::Never, None);
    let new = visible(&snapshot(&bench.output));
    assert!(result.is_ok() && old != new && sound.published_unsynced.is_empty(), "{result:?}");

    let is_one_step = disk == DiskKind::Exchanging;
    let first = if is_one_step { 0 } else { sound.operations.iter().position(|name| *name == "sync").unwrap() };
    for at in first..sound.operations.len() {
        let fault = [Fault::DeadDisk, Fault::Once, Fault::FullDisk][if is_one_step { at % 3 } else { 0 }];
        bench.reset(Replace::Overwrite);
        let (result, state) = bench.run(&rows, Replace::Never, Some((fault, at)));
        let story = format!("{fault:?} at {at} of {:?}: {result:?}", state.operations);
        let may_be_seen = |seen: Snapshot| seen == old || seen == new || !is_one_step && !has_marker(&seen);
        assert!(state.seen.iter().map(visible).all(may_be_seen), "{story}");
        assert!(result.is_ok() || result.is_err_and(|error| error.contains(CAUSE)), "{story}");
        assert_eq!(bench.run(&rows, Replace::Never, None).0, Ok(()), "{story}");
        assert!(visible(&snapshot(&bench.output)) == new && leftovers(&bench.output).is_empty(), "{story}");
    }
}

#[test]
fn a_night_of_groups() {
    a_night_survives_every_fault("group --agg sum(kwh),string_agg(kwh) --route site -o out", DiskKind::Exchanging);
}

#[test]
fn a_night_of_copied_rows_on_disks_that_cannot_exchange() {
    for disk in [DiskKind::Network, DiskKind::Overlay, DiskKind::Mounted] {
        a_night_survives_every_fault("split --route site --where kwh>0 -o out", disk);
    }
}

#[test]
fn a_sort_into_one_compressed_file() {
    survives_every_fault("sort --order-by number(kwh) -o out.csv.gz");
}

#[test]
#[cfg(feature = "parquet")]
fn a_group_in_parquet_parts() {
    survives_every_fault("group --agg sum(kwh) --route site --format parquet -o out");
}

#[test]
#[cfg(feature = "xlsx")]
fn a_failed_workbook_leaves_the_old_one() {
    let bench = Bench::new("group --by site --agg sum(kwh) -o out.xlsx");
    bench.reset(Replace::Overwrite);
    let operations = bench.run(OLD, Replace::Overwrite, None).1.operations;
    // A workbook holds the time that it was written, so no two are alike.
    let old = snapshot(&bench.output);
    for at in 0..=operations.iter().position(|name| *name == "rename").unwrap() {
        let (result, _) = bench.run(OLD, Replace::Overwrite, Some((Fault::DeadDisk, at)));
        assert!(result.as_ref().is_err_and(|error| error.contains(CAUSE)), "{at} of {operations:?}: {result:?}");
        assert_eq!(snapshot(&bench.output), old);
    }
}
