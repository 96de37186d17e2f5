//! The local disk.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::sync::{Arc, LazyLock};

use partwise_platform::disk::{self, FileExt, patiently};
use partwise_platform::path::{is_missing, literal};

use super::{Disk, Entry, ReadAt, Stamp, Store, Upload};

pub struct Local;

/// Lets tests of the whole program reach the commits for other disks: `network` has neither exchanges nor links, the
/// folders of `overlay` cannot be moved, and every folder of `mounted` is a mount point.
static TEST_DISK: LazyLock<String> = LazyLock::new(|| std::env::var("PARTWISE_TEST_DISK").unwrap_or_default());

impl Store for Local {
    fn prefix(&self) -> &str {
        ""
    }

    fn stat(&self, path: &Path) -> io::Result<Option<Entry>> {
        match fs::metadata(literal(path)) {
            Ok(found) if found.is_dir() => Ok(Some(Entry::Folder)),
            Ok(found) if found.is_file() => Ok(Some(Entry::File { len: found.len() })),
            Ok(_) => Ok(Some(Entry::Other)),
            Err(error) if is_missing(&error) => Ok(path.is_symlink().then_some(Entry::Other)),
            Err(error) => Err(error),
        }
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<(OsString, Entry)>> {
        let mut names = Vec::new();
        for found in fs::read_dir(Path::new(".").join(literal(folder)))? {
            let name = found?.file_name();
            names.extend(self.stat(&folder.join(&name))?.map(|entry| (name, entry)));
        }
        Ok(names)
    }

    fn open(&self, path: &Path) -> io::Result<Arc<dyn ReadAt>> {
        Ok(Arc::new(File::open(literal(path))?))
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn Upload>> {
        Ok(Box::new(with_parents(path, || File::create(literal(path)))?))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        with_parents(to, || patiently(|| fs::rename(from, to)))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let path = &literal(path);
        match patiently(|| if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            result => result,
        }
    }

    fn disk(&self) -> Option<&dyn Disk> {
        Some(self)
    }
}

/// `None` if no file is there.
pub fn local_stamp(path: &Path) -> io::Result<Option<Stamp>> {
    match fs::metadata(literal(path)) {
        Ok(found) => {
            let stamp = Stamp::by_time(found.len(), found.modified()?);
            Ok(found.is_file().then(|| Stamp { change_mark: disk::change_mark(&found), ..stamp }))
        }
        Err(error) if is_missing(&error) => Ok(None),
        Err(error) => Err(error),
    }
}

impl Disk for Local {
    fn append(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        patiently(|| File::options().create(true).append(true).open(path))?.write_all(bytes)
    }

    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        let link =
            || if *TEST_DISK == "network" { Err(ErrorKind::Unsupported.into()) } else { fs::hard_link(from, to) };
        with_parents(to, || match link() {
            Err(error) if error.kind() != ErrorKind::NotFound && from.is_file() => copy(from, to),
            linked => linked,
        })
    }

    fn exchange(&self, a: &Path, b: &Path) -> io::Result<()> {
        match TEST_DISK.as_str() {
            "network" => Err(ErrorKind::Unsupported.into()),
            "overlay" => Err(ErrorKind::CrossesDevices.into()),
            _ => disk::exchange(a, b),
        }
    }

    fn sync(&self, paths: &[&Path]) -> io::Result<()> {
        disk::sync(paths)
    }

    fn is_mount_point(&self, path: &Path) -> bool {
        disk::is_mount_point(path) || *TEST_DISK == "mounted" && path.is_dir()
    }
}

/// Stands in for a link, so the copy is as old as the original, and as safe from a power cut.
fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let (mut original, mut copy) = (File::open(from)?, File::create_new(to)?);
    io::copy(&mut original, &mut copy)?;
    let old = original.metadata()?;
    // Not every disk lets the time be set.
    _ = old.modified().and_then(|time| copy.set_modified(time));
    copy.sync_all()?;
    disk::keep_mode(to, &old)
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
