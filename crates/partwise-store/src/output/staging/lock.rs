//! Locks on files of our own, which the system releases when a run dies.
//!
//! A lock on a folder would not do: NFS keeps it to one client, and users lock folders for purposes of their own.

use std::cell::Cell;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use partwise_base::{Error, Result};
use partwise_platform::disk::{FileId, patiently, share_with_all};

use super::renames::{self, PENDING_INSIDE, pending_beside};
use super::{LOCK, local_name};
use crate::Location;

/// Waits until no other run is publishing the resolved `output`, and undoes a commit to it that was cut short.
/// It waits only while `check` succeeds.
pub fn lock_output(output: &Location, check: &dyn Fn() -> Result) -> Result<FileLock> {
    let is_mounted = output.store.disk().is_some_and(|disk| disk.is_mount_point(&output.path));
    // A volume has other names in other containers, and nothing beside it in common.
    let inside = output.path.join(format!("{LOCK}inside"));
    let beside = output.path.with_file_name(local_name(LOCK, output));
    let lock = wait_for(if is_mounted { &inside } else { &beside }, output, check)?;
    recover(output, pending_beside(output), &lock, check)?;
    let pending = output.join(PENDING_INSIDE);
    if is_mounted {
        recover(output, pending, &lock, check)?;
    } else if pending.stat()?.is_some() {
        // It may be that of a live run, in a container that has this folder mounted.
        recover(output, pending, &wait_for(&inside, output, check)?, check)?;
    }
    Ok(lock)
}

/// Waits for the renames of a live run, and undoes those of a dead one.
pub fn undo_if_cut_short(output: &Location) -> Result {
    if !output.is_local() {
        return Ok(());
    }
    let output = output.resolved()?;
    // Whatever keeps this from looking is for the checks of the output itself to report.
    let is_there = |pending: Location| matches!(pending.stat(), Ok(Some(_)));
    let is_pending = || is_there(pending_beside(&output)) || is_there(output.join(PENDING_INSIDE));
    if !is_pending() {
        return Ok(());
    }
    // The next run to take the lock may hold it for hours.
    let gave_up = Cell::new(false);
    let while_pending = || {
        gave_up.set(!is_pending());
        if gave_up.get() { Err(Error::failed("there is nothing left to undo")) } else { Ok(()) }
    };
    match lock_output(&output, &while_pending) {
        Err(error) if !gave_up.get() => Err(error),
        _ => Ok(()),
    }
}

/// Returns what `look` finds in `output`. A look that fails may have met another run's renames, so it is repeated.
pub fn between_commits<T>(output: &Location, look: impl Fn() -> Result<T>) -> Result<T> {
    const REPEATS: usize = 4;
    for _ in 0..if output.is_local() { REPEATS } else { 0 } {
        match look() {
            Ok(found) => return Ok(found),
            Err(_) => undo_if_cut_short(output)?,
        }
    }
    look()
}

fn wait_for(file: &Path, output: &Location, check: &dyn Fn() -> Result) -> Result<FileLock> {
    loop {
        if let Some(lock) = FileLock::try_take(file).map_err(output.cannot("lock"))? {
            return Ok(lock);
        }
        check()?;
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn recover(output: &Location, pending: Location, lock: &FileLock, check: &dyn Fn() -> Result) -> Result {
    /// Where a file system has no locks, only time tells a dead run's renames from a live one's.
    const LONGEST_COMMIT: Duration = Duration::from_secs(60);
    let started = Instant::now();
    while pending.stat()?.is_some() {
        if lock.is_exclusive || started.elapsed() > LONGEST_COMMIT {
            return renames::recover(output, pending);
        }
        check()?;
        std::thread::sleep(Duration::from_millis(100));
    }
    Ok(())
}

/// Dropping it removes the file.
pub struct FileLock {
    path: PathBuf,
    file: File,
    /// False on a file system that has no locks, where every attempt succeeds.
    pub is_exclusive: bool,
}

impl FileLock {
    /// `None` if another run holds it.
    pub fn try_take(path: &Path) -> io::Result<Option<Self>> {
        let Some(file) = patiently(|| open(path))? else { return Ok(None) };
        let is_exclusive = match file.try_lock() {
            Ok(()) => true,
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(_)) => false,
        };
        // The last holder may have removed the file between the two steps above.
        Ok(is_at(&file, path).then(|| Self { path: path.into(), file, is_exclusive }))
    }

    /// Whether nobody has removed or moved the file.
    pub fn stands(&self) -> bool {
        is_at(&self.file, &self.path)
    }

    /// Lets go, and leaves the file.
    pub fn release(mut self) {
        self.path.clear();
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        if self.stands() {
            _ = fs::remove_file(&self.path);
        }
    }
}

/// `None` if the file was there and has just been removed.
fn open(path: &Path) -> io::Result<Option<File>> {
    let opened = match File::create_new(path) {
        Ok(file) => {
            // NFS locks only a file that is open for writing, and the next run may be another user's.
            _ = share_with_all(&file);
            return Ok(Some(file));
        }
        Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
        Err(error) if path.is_symlink() => return Err(error),
        Err(_) => File::options().read(true).write(true).open(path).or_else(|_| File::open(path)),
    };
    match opened {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        opened => opened.map(Some),
    }
}

fn is_at(file: &File, path: &Path) -> bool {
    matches!((FileId::of(file), FileId::at(path)), (Ok(open), Ok(named)) if open == named)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_holds_the_lock_at_a_time_and_none_leaves_the_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("lock");
        let first = FileLock::try_take(&path).unwrap().unwrap();
        assert!(first.is_exclusive && first.stands() && FileLock::try_take(&path).unwrap().is_none());
        first.release();
        assert!(path.exists());

        let second = FileLock::try_take(&path).unwrap().unwrap();
        fs::remove_file(&path).unwrap();
        let third = FileLock::try_take(&path).unwrap().unwrap();
        assert!(!second.stands());
        drop(second);
        assert!(third.stands());
        drop(third);
        assert!(!path.exists());
    }
}
