//! The local disk.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use rustix::fs::{CWD, RenameFlags};

use super::{Disk, Entry, ReadAt, Store, Upload};

pub struct Local;

impl Store for Local {
    fn prefix(&self) -> &str {
        ""
    }

    fn stat(&self, path: &Path) -> io::Result<Option<Entry>> {
        match fs::metadata(path) {
            Ok(found) if found.is_dir() => Ok(Some(Entry::Folder)),
            Ok(found) if found.is_file() => Ok(Some(Entry::File { len: found.len() })),
            Ok(_) => Ok(Some(Entry::Other)),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                Ok(path.is_symlink().then_some(Entry::Other))
            }
            Err(error) => Err(error),
        }
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<(OsString, Entry)>> {
        let mut names = Vec::new();
        for found in fs::read_dir(Path::new(".").join(folder))? {
            let name = found?.file_name();
            names.extend(self.stat(&folder.join(&name))?.map(|entry| (name, entry)));
        }
        Ok(names)
    }

    fn open(&self, path: &Path) -> io::Result<Arc<dyn ReadAt>> {
        Ok(Arc::new(File::open(path)?))
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn Upload>> {
        Ok(Box::new(with_parents(path, || File::create(path))?))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        with_parents(to, || fs::rename(from, to))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        match if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) } {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            result => result,
        }
    }

    fn disk(&self) -> Option<&dyn Disk> {
        Some(self)
    }
}

impl Disk for Local {
    fn append(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        File::options().create(true).append(true).open(path)?.write_all(bytes)
    }

    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        with_parents(to, || fs::hard_link(from, to))
    }

    fn exchange(&self, a: &Path, b: &Path) -> io::Result<()> {
        Ok(rustix::fs::renameat_with(CWD, a, CWD, b, RenameFlags::EXCHANGE)?)
    }

    fn sync(&self, paths: &[&Path]) -> io::Result<()> {
        // Each fsync waits for the journal; for thousands of parts, one sync of the file system is far quicker.
        #[cfg(target_os = "linux")]
        if paths.len() > 256 {
            return Ok(rustix::fs::syncfs(File::open(paths[0])?)?);
        }
        paths.iter().try_for_each(|path| File::open(path)?.sync_all())
    }
}

fn with_parents<T>(path: &Path, make: impl Fn() -> io::Result<T>) -> io::Result<T> {
    match (make(), path.parent()) {
        (Err(error), Some(parent)) if error.kind() == ErrorKind::NotFound => {
            fs::create_dir_all(parent).and_then(|()| make())
        }
        (result, _) => result,
    }
}

impl ReadAt for File {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.read_exact_at(buffer, offset)
    }
}

impl Upload for File {
    fn finish(self: Box<Self>) -> io::Result<()> {
        Ok(())
    }
}
