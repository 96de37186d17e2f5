//! Staging on HDFS and S3, which cannot exchange two folders. `_SUCCESS` is present only while an output is whole, and
//! nothing of the old output is touched until all of the new one is stored.
//!
//! A staging folder is live while the lease beside it is. The lock is a lease too: a run holds it if, having written
//! its own, it lists no other. Of two runs that try at once, the later to write must see the earlier.

use std::io;
use std::time::{Duration, SystemTime};

use partwise_base::workers::each_in_parallel;
use partwise_base::{Error, Remedy, Result, Watch};
use partwise_platform::path::shown;

use super::handover::{self, Handover, Move, PENDING, Places};
use super::lease::{self, Lease};
use super::{LOCK, NewFolder, PREFIX, Staging};
use crate::output::{MANIFEST, SUCCESS};
use crate::{Entry, Location, REQUESTS_AT_ONCE, Remote};

pub struct RemoteStaging {
    output: Location,
    parent: Location,
    folder: Location,
    has_folders: bool,
    alive: Lease,
    publishing: Option<Lease>,
    /// Set while the folder may hold what is missing from the output.
    is_needed: bool,
}

const LEASE: &str = ".lease";
/// Long, because taking a live run for dead costs it all its work.
const STAGING_EXPIRY: Duration = Duration::from_secs(600);
const LOCK_EXPIRY: Duration = Duration::from_secs(60);
/// A holder that cannot renew its lock stops well before another run may take it.
const LOCK_LAPSE: Duration = Duration::from_secs(30);

impl RemoteStaging {
    pub fn begin(named: &Location) -> Result<Self> {
        let output = named.resolved()?;
        let parent = output
            .path
            .parent()
            .ok_or_else(|| Error::usage(format_args!("{named} cannot be an output; name a folder inside it")))?;
        let (parent, remote) = (output.with_path(parent), remote(named)?);
        // A failed job must leave no new folders above its output.
        let mut home = parent.clone();
        while remote.has_folders() && home.stat()?.is_none() && home.path.pop() {}

        let name = format!("{PREFIX}{}", lease::run_name());
        let alive = Lease::take(home.join(format!("{name}{LEASE}")), Duration::MAX)
            .map_err(|error| error.within(format_args!("cannot stage {named}")))?;
        let folder = home.join(&name);
        let has_folders = remote.has_folders();
        let staging = Self { output, parent, folder, has_folders, alive, publishing: None, is_needed: false };
        remote.make_folder(&staging.folder.path, 0o777).map_err(named.cannot("write"))?;
        // What cannot be removed now is removed by the next run.
        _ = clear_dead_runs(&home, &name);
        Ok(staging)
    }

    /// Whether another run holds the lock or is trying for it. Removes the locks of dead runs.
    fn is_contested(&self, start: &str, own: &str) -> Result<bool> {
        let locks = Stamps::list(&self.parent, start, own)?;
        let mut is_contested = false;
        for (name, written) in locks.names.iter().filter(|(name, _)| name != own) {
            let is_dead = locks.age(*written) > LOCK_EXPIRY || lease::has_ended(&name[start.len()..]);
            if is_dead { self.parent.join(name).remove()? } else { is_contested = true }
        }
        Ok(is_contested)
    }

    /// Comes before each change to the output.
    fn check_lock(&self) -> Result {
        if self.publishing.as_ref().is_some_and(|lock| lock.was_renewed_within(LOCK_LAPSE)) {
            return Ok(());
        }
        Err(self.cannot_write("this run was out of touch for so long that its lock expired; run the job again"))
    }

    fn check_alive(&self) -> Result {
        if self.alive.stands()? {
            return Ok(());
        }
        Err(self.cannot_write(
            "this run was out of touch for so long that another cleared its staged files; run the job again",
        ))
    }

    fn cannot_write(&self, problem: &str) -> Error {
        self.output.cannot("write")(io::Error::other(problem))
    }

    /// The move of a staged file to `path` in the output.
    fn plan_move(&self, staged: &Location, path: &str) -> Result<Move> {
        match (staged.stat()?, staged.within(&self.folder)) {
            (Some(Entry::File { len }), Some(name)) => Ok(Move { staged: shown(name).into(), path: path.into(), len }),
            _ => Err(self.cannot_write(&format!("its staged file {staged} is gone"))),
        }
    }

    fn plan_in_place(&self, new: &NewFolder, old: Option<Entry>, watch: &Watch) -> Result<Handover> {
        if matches!(old, Some(Entry::File { .. })) && !self.output.list()?.is_empty() {
            return Err(self.cannot_write("it is both an object and a folder of others; it is left alone"));
        }
        let files = each_in_parallel(&new.files, REQUESTS_AT_ONCE, |(staged, path)| {
            watch.check()?;
            // Asking for each target also shows up a key that S3 will not take.
            if self.output.join(path).stat()? == Some(Entry::Folder) && new.keeps_old_files {
                return Err(self.cannot_write(&format!("{path} is a folder")));
            }
            self.plan_move(staged, path)
        })?;
        let (manifest, dropped) = (new.manifest.clone(), new.dropped.clone());
        Ok(Handover::InPlace { files, manifest, keeps_old_files: new.keeps_old_files, dropped })
    }

    fn hand_over(&mut self, handover: Handover, old: Option<Entry>, watch: &Watch) -> Result {
        // This is the last chance to stop. From here on, stopping would cost more than finishing.
        self.check_alive()?;
        watch.check()?;
        self.check_lock()?;
        let replaces_in_one_step = matches!((&handover, old), (Handover::File(_), Some(Entry::File { .. })));
        self.is_needed = old.is_some() && !replaces_in_one_step;

        let places = Places { staging: &self.folder, output: &self.output, check_lock: &|| self.check_lock() };
        if self.is_needed {
            handover.store(&places)?;
        }
        // The second attempt finds out what the failed request did, and goes on from there.
        let done = handover.run(&places).or_else(|_| self.check_alive().and_then(|()| handover.run(&places)));
        if let Err(error) = done {
            if self.is_needed {
                return Err(error.advising(Remedy::other(format_args!(
                    "the new output is kept in {}; if {} is incomplete, the next --overwrite or --update finishes it",
                    self.folder, self.output
                ))));
            }
            let is_partly_filled = old.is_none() && matches!(handover, Handover::InPlace { .. });
            if is_partly_filled && places.remove(&self.output.join(SUCCESS)).is_ok() {
                _ = places.remove(&self.output);
            }
            return Err(error);
        }
        if std::mem::take(&mut self.is_needed) {
            // What cannot be removed now is removed by the next run.
            _ = handover::pending_file(&self.output).remove();
        }
        Ok(())
    }
}

impl Staging for RemoteStaging {
    fn folder(&self) -> &Location {
        &self.folder
    }

    fn lock(&mut self, watch: &Watch) -> Result {
        // Otherwise the first sign would be a missing file, which does not tell the cause.
        self.check_alive()?;
        let name = self.output.path.file_name().unwrap_or_default();
        let start = format!("{LOCK}{:08x}-", crc32fast::hash(name.as_encoded_bytes()));
        let mut longest_pause = 50;
        loop {
            watch.check()?;
            let own = format!("{start}{}", lease::run_name());
            let lock = Lease::take(self.parent.join(&own), LOCK_LAPSE)?;
            if !self.is_contested(&start, &own)? {
                self.publishing = Some(lock);
                return handover::finish_pending(&self.output, &|| self.check_lock()).map_err(|error| {
                    let file = handover::pending_file(&self.output);
                    let error = error.within("cannot finish an earlier run's commit");
                    error.advising(Remedy::other(format_args!("to give that commit up, remove {file}")))
                });
            }
            drop(lock);
            longest_pause = (longest_pause * 2).min(2000);
            std::thread::sleep(Duration::from_millis(lease::random() % longest_pause));
        }
    }

    fn publish_file(&mut self, staged: &Location, watch: &Watch) -> Result {
        let (old, file) = (self.output.stat()?, self.plan_move(staged, "")?);
        let is_swap = self.has_folders && old == Some(Entry::Folder);
        self.hand_over(if is_swap { Handover::Swap(file.staged) } else { Handover::File(file) }, old, watch)
    }

    fn publish_folder(&mut self, new: &NewFolder, watch: &Watch) -> Result {
        const GATHERED: &str = ".new";
        let old = self.output.stat()?;
        if !self.has_folders {
            return self.hand_over(self.plan_in_place(new, old, watch)?, old, watch);
        }
        // Gathering the files first shows up a name that HDFS will not take, while that still costs nothing.
        let whole = self.folder.join(GATHERED);
        each_in_parallel(&new.files, REQUESTS_AT_ONCE, |(staged, path)| {
            watch.check().and_then(|()| staged.rename(&whole.join(path)))
        })?;
        if new.keeps_old_files {
            let files = new.files.iter().map(|(_, path)| (whole.join(path), path.clone())).collect();
            let gathered = NewFolder {
                files,
                manifest: new.manifest.clone(),
                keeps_old_files: true,
                dropped: new.dropped.clone(),
            };
            return self.hand_over(self.plan_in_place(&gathered, old, watch)?, old, watch);
        }
        whole.join(MANIFEST).write_all(new.manifest.as_bytes())?;
        whole.join(SUCCESS).write_all(b"")?;
        self.hand_over(Handover::Swap(GATHERED.into()), old, watch)
    }
}

impl Drop for RemoteStaging {
    fn drop(&mut self) {
        self.publishing = None;
        if !self.is_needed {
            // What cannot be removed now is removed by the next run.
            _ = self.folder.remove();
        }
    }
}

/// A listing of leases, in which this run's own, just written, tells the server's time.
struct Stamps {
    names: Vec<(String, Option<SystemTime>)>,
    now: SystemTime,
}

impl Stamps {
    fn list(folder: &Location, start: &str, own: &str) -> Result<Self> {
        let names = remote(folder)?.stamps(&folder.path, start).map_err(folder.cannot("list"))?;
        let now = names.iter().find(|(name, _)| name == own).and_then(|(_, written)| *written);
        let lagging = || folder.cannot("write in")(io::Error::other("its listing lacks a file that was just written"));
        Ok(Self { now: now.ok_or_else(lagging)?, names })
    }

    fn age(&self, written: Option<SystemTime>) -> Duration {
        written.and_then(|written| self.now.duration_since(written).ok()).unwrap_or_default()
    }
}

fn clear_dead_runs(home: &Location, own: &str) -> Result {
    let stamps = Stamps::list(home, PREFIX, &format!("{own}{LEASE}"))?;
    for (name, written) in &stamps.names {
        // Some may be another user's, which is no reason to leave the rest.
        _ = match name.strip_suffix(LEASE) {
            // The lease goes first: its absence tells a run that was only asleep not to commit.
            Some(folder) if stamps.age(*written) > STAGING_EXPIRY || lease::has_ended(&folder[PREFIX.len()..]) => {
                home.join(name).remove().and_then(|()| clear(home, folder))
            }
            None if written.is_none() && home.join(format!("{name}{LEASE}")).stat()?.is_none() => clear(home, name),
            _ => Ok(()),
        };
    }
    Ok(())
}

/// Removes a dead run's staging folder, unless an unfinished handover needs it.
fn clear(home: &Location, name: &str) -> Result {
    let folder = home.join(name);
    for (pending, _) in home.list_starting(PENDING)? {
        if handover::pending_folder(&home.join(pending))?.is_some_and(|needed| needed.path == folder.path) {
            return Ok(());
        }
    }
    folder.remove()
}

fn remote(location: &Location) -> Result<&dyn Remote> {
    location.store.remote().ok_or_else(|| location.cannot("write")(io::ErrorKind::Unsupported.into()))
}
