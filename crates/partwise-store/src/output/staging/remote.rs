//! Staging on HDFS and S3, which cannot exchange two folders. `_SUCCESS` is present only while an output is whole, and
//! nothing of the old output is touched until all of the new one is stored.
//!
//! A staging folder is live while the lease beside it is. The lock is a lease too: a run holds it if, having written
//! its own, it lists no other. Of two runs that try at once, the later to write must see the earlier.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use partwise_base::{Error, Result, Watch};

use super::lease::{self, Lease};
use super::{LOCK, NewFolder, PREFIX, Staging};
use crate::output::{MANIFEST, REJECTS, SUCCESS};
use crate::{Entry, Location, Remote};

pub struct RemoteStaging {
    output: Location,
    parent: Location,
    folder: Location,
    has_folders: bool,
    alive: Lease,
    publishing: Option<Lease>,
}

const LEASE: &str = ".lease";
/// Long, because taking a live run for dead costs it all its work.
const STAGING_EXPIRY: Duration = Duration::from_secs(600);
const LOCK_EXPIRY: Duration = Duration::from_secs(60);
/// A holder that cannot renew its lock stops well before another run may take it.
const LOCK_LAPSE: Duration = Duration::from_secs(30);
const REQUESTS_AT_ONCE: usize = 16;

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
            .map_err(|error| Error::new(error.kind(), format_args!("cannot stage {named}: {error}")))?;
        let folder = home.join(&name);
        let staging = Self { output, parent, folder, has_folders: remote.has_folders(), alive, publishing: None };
        remote.make_folder(&staging.folder.path, 0o755).map_err(named.cannot("write"))?;
        // What cannot be removed now is removed by the next run.
        _ = clear_dead_runs(&home, &name);
        Ok(staging)
    }

    /// Whether another run holds the lock or is trying for it. Removes the locks of dead runs.
    fn is_contested(&self, start: &str, own: &str) -> Result<bool> {
        let locks = Stamps::list(&self.parent, start, own)?;
        let mut is_contested = false;
        for (name, written) in locks.names.iter().filter(|(name, _)| name != own) {
            if locks.age(*written) > LOCK_EXPIRY { self.parent.join(name).remove()? } else { is_contested = true }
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

    /// The last chance to stop with the old output untouched. From here on, stopping would cost more than finishing.
    fn check_ready(&self, watch: &Watch) -> Result {
        self.check_alive()?;
        watch.check()?;
        self.check_lock()
    }

    fn cannot_write(&self, problem: &str) -> Error {
        self.output.cannot("write")(io::Error::other(problem))
    }

    /// Moves the old output aside and `new` into its place.
    fn swap(&self, new: &Location, has_old: bool) -> Result {
        if !has_old {
            return new.rename(&self.output);
        }
        let aside = self.folder.join(".old");
        self.output.store.rename(&self.output.path, &aside.path).map_err(self.output.cannot("replace"))?;
        new.rename(&self.output).inspect_err(|_| _ = aside.rename(&self.output))
    }

    /// Takes `_SUCCESS` away, leaving a manifest by which a later `--overwrite` knows the folder for a job's.
    fn mark_torn(&self) -> Result {
        let manifest = self.output.join(MANIFEST);
        if manifest.stat()?.is_none() {
            manifest.write_all(b"{}\n")?;
        }
        self.output.join(SUCCESS).remove()
    }

    fn publish_in_place(&self, new: &NewFolder, old: Option<Entry>, watch: &Watch) -> Result {
        // Asking for each target also shows up a key that S3 will not take.
        in_parallel(&new.files, |(staged, path)| match (staged.stat()?, self.output.join(path).stat()?) {
            (None, _) => Err(self.cannot_write(&format!("its staged file {staged} is gone"))),
            (_, Some(Entry::Folder)) if new.keeps_old_files => Err(self.cannot_write(&format!("{path} is a folder"))),
            _ => watch.check(),
        })?;
        if matches!(old, Some(Entry::File { .. })) && !self.output.list()?.is_empty() {
            return Err(self.cannot_write("it is both an object and a folder of others; it is left alone"));
        }
        let mut leftovers = Leftovers::new(new);
        if old == Some(Entry::Folder) && !new.keeps_old_files {
            leftovers.find(&self.output, Path::new(""))?;
        } else if new.keeps_old_files && !leftovers.files.contains(Path::new(REJECTS)) {
            leftovers.stale.push(self.output.join(REJECTS));
        }
        self.check_ready(watch)?;

        let remove = |old: &Location| self.check_lock().and_then(|()| old.remove());
        let publish = || {
            if let Some(Entry::File { .. }) = old {
                remove(&self.output)?;
            }
            self.mark_torn()?;
            in_parallel(&leftovers.in_the_way, remove)?;
            in_parallel(&new.files, |(staged, path)| {
                self.check_lock().and_then(|()| staged.rename(&self.output.join(path)))
            })?;
            in_parallel(&leftovers.stale, remove)?;
            for (name, bytes) in [(MANIFEST, &new.manifest[..]), (SUCCESS, b"")] {
                self.check_lock()?;
                self.output.join(name).write_all(bytes)?;
            }
            Ok(())
        };
        publish().map_err(|error: Error| {
            if old.is_none() && remove(&self.output.join(SUCCESS)).and_then(|()| remove(&self.output)).is_ok() {
                return error;
            }
            let output = &self.output;
            Error::new(error.kind(), format_args!("{error}\n{output} may be incomplete; --overwrite replaces it"))
        })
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
                return Ok(());
            }
            drop(lock);
            longest_pause = (longest_pause * 2).min(2000);
            std::thread::sleep(Duration::from_millis(lease::random() % longest_pause));
        }
    }

    fn publish_file(&self, staged: &Location, watch: &Watch) -> Result {
        let old = self.output.stat()?;
        staged.read()?;
        self.check_ready(watch)?;
        match old {
            Some(Entry::Folder) if self.has_folders => return self.swap(staged, true),
            Some(Entry::Folder) => self.mark_torn().and_then(|()| self.output.remove())?,
            _ => {}
        }
        staged.rename(&self.output)
    }

    fn publish_folder(&self, new: &NewFolder, watch: &Watch) -> Result {
        let old = self.output.stat()?;
        if !self.has_folders {
            return self.publish_in_place(new, old, watch);
        }
        // Gathering the files first shows up a name that HDFS will not take, while that still costs nothing.
        let whole = self.folder.join(".new");
        whole.join(MANIFEST).write_all(&new.manifest)?;
        in_parallel(&new.files, |(staged, path)| watch.check().and_then(|()| staged.rename(&whole.join(path))))?;
        if new.keeps_old_files {
            let files = new.files.iter().map(|(_, path)| (whole.join(path), path.clone())).collect();
            let gathered = NewFolder { files, manifest: new.manifest.clone(), keeps_old_files: true };
            return self.publish_in_place(&gathered, old, watch);
        }
        whole.join(SUCCESS).write_all(b"")?;
        self.check_ready(watch)?;
        self.swap(&whole, old.is_some())
    }
}

impl Drop for RemoteStaging {
    fn drop(&mut self) {
        self.publishing = None;
        // What cannot be removed now is removed by the next run.
        _ = self.folder.remove();
    }
}

/// What an old folder holds that the new one does not.
struct Leftovers<'a> {
    /// Those of the new folder.
    files: BTreeSet<&'a Path>,
    folders: BTreeSet<&'a Path>,
    /// Files where a folder is to go, and folders where a file is.
    in_the_way: Vec<Location>,
    stale: Vec<Location>,
}

impl<'a> Leftovers<'a> {
    fn new(new: &'a NewFolder) -> Self {
        let names = new.files.iter().map(|(_, path)| path.as_str()).chain([MANIFEST, SUCCESS]);
        let files: BTreeSet<_> = names.map(Path::new).collect();
        let folders = files.iter().flat_map(|file| file.ancestors().skip(1)).collect();
        Self { files, folders, in_the_way: Vec::new(), stale: Vec::new() }
    }

    fn find(&mut self, output: &Location, inner: &Path) -> Result {
        for (name, entry) in output.join(inner).list()? {
            let path = inner.join(name);
            match (entry == Entry::Folder, self.folders.contains(&*path), self.files.contains(&*path)) {
                (true, true, _) => self.find(output, &path)?,
                (false, _, true) => {}
                (_, false, false) => self.stale.push(output.join(path)),
                _ => self.in_the_way.push(output.join(path)),
            }
        }
        Ok(())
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
                home.join(name).remove().and_then(|()| home.join(folder).remove())
            }
            None if written.is_none() && home.join(format!("{name}{LEASE}")).stat()?.is_none() => {
                home.join(name).remove()
            }
            _ => Ok(()),
        };
    }
    Ok(())
}

fn remote(location: &Location) -> Result<&dyn Remote> {
    location.store.remote().ok_or_else(|| location.cannot("write")(io::ErrorKind::Unsupported.into()))
}

/// Stops at the first failure.
fn in_parallel<T: Sync>(items: &[T], request: impl Fn(&T) -> Result + Sync) -> Result {
    let next = AtomicUsize::new(0);
    let work = || {
        let mut own = std::iter::from_fn(|| items.get(next.fetch_add(1, Relaxed)));
        own.try_for_each(&request).inspect_err(|_| next.store(items.len(), Relaxed))
    };
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..items.len().min(REQUESTS_AT_ONCE)).map(|_| scope.spawn(work)).collect();
        workers
            .into_iter()
            .try_for_each(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}
