//! Locks on files of our own, which the system releases when a run dies.
//!
//! A lock on a folder would not do: NFS keeps it to one client, and users lock folders for purposes of their own.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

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
        let Some(file) = open(path)? else { return Ok(None) };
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
            _ = file.set_permissions(Permissions::from_mode(0o666));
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
    match (file.metadata(), fs::metadata(path)) {
        (Ok(open), Ok(named)) => (open.dev(), open.ino()) == (named.dev(), named.ino()),
        _ => false,
    }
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
