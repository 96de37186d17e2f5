//! Where files live. Every byte of input and output passes through [`Store`], so one faulty store tests every failure.
//!
//! A new store implements [`Store`] and [`Remote`], and gets a line in the table in `address.rs`.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use crate::Stamp;

/// A local disk, an HDFS cluster or an S3 bucket. Calls block.
pub trait Store: Send + Sync {
    /// What stands before a path in an address: nothing, `hdfs://host:port` or `s3://bucket`.
    fn prefix(&self) -> &str;
    /// `None` if nothing is there. Links are followed.
    fn stat(&self, path: &Path) -> io::Result<Option<Entry>>;
    /// The names directly inside a folder, in any order.
    fn list(&self, folder: &Path) -> io::Result<Vec<(OsString, Entry)>>;
    /// Those of them that begin with `start`.
    fn list_starting(&self, folder: &Path, start: &str) -> io::Result<Vec<(OsString, Entry)>> {
        let mut names = self.list(folder)?;
        names.retain(|(name, _)| name.as_encoded_bytes().starts_with(start.as_bytes()));
        Ok(names)
    }
    /// Of a remote store: the stamps of at least those files in a folder whose names begin with `start`.
    fn list_stamps(&self, folder: &Path, start: &str) -> io::Result<Vec<(String, Stamp)>> {
        let stamp = |(name, entry): (OsString, Entry)| match entry {
            Entry::File { len } => Some((name.into_string().ok()?, Stamp { len, ..Stamp::default() })),
            _ => None,
        };
        Ok(self.list_starting(folder, start)?.into_iter().filter_map(stamp).collect())
    }
    fn open(&self, path: &Path) -> io::Result<Arc<dyn ReadAt>>;
    /// Creates or replaces a file, with the folders above it.
    fn create(&self, path: &Path) -> io::Result<Box<dyn Upload>>;
    /// Moves a file, replacing `to` and creating the folders above it.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Removes a file, or a folder with all in it. A missing one is no error.
    fn remove(&self, path: &Path) -> io::Result<()>;
    fn disk(&self) -> Option<&dyn Disk> {
        None
    }
    fn remote(&self) -> Option<&dyn Remote> {
        None
    }
}

/// What only a local disk can do.
pub trait Disk {
    /// Adds to a file, creating it at need, and holds no descriptor afterwards.
    fn append(&self, path: &Path, bytes: &[u8]) -> io::Result<()>;
    /// Gives a file a second name, or a copy where the disk has no links, creating the folders above it.
    fn link(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Swaps two files or folders in one step. The error is `Unsupported` if the disk cannot.
    fn exchange(&self, a: &Path, b: &Path) -> io::Result<()>;
    /// Makes these files and folders, all on one file system, survive a power cut.
    fn sync(&self, paths: &[&Path]) -> io::Result<()>;
    fn is_mount_point(&self, path: &Path) -> bool;
}

/// What a commit needs of HDFS and S3.
pub trait Remote {
    /// Whether folders exist in their own right, so that [`Store::rename`] moves one in a single step.
    fn has_folders(&self) -> bool;
    /// Creates a folder with those above it, where there are folders. The configured umask applies to `mode`.
    fn make_folder(&self, path: &Path, mode: u32) -> io::Result<()>;
    /// The names in `folder` that begin with `start`; for files, with when they were written, by the server's clock.
    fn stamps(&self, folder: &Path, start: &str) -> io::Result<Vec<(String, Option<SystemTime>)>>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    File {
        len: u64,
    },
    Folder,
    /// A pipe, a device or a broken link: at best it can be read once, from its start.
    Other,
}

pub trait ReadAt: Send + Sync {
    /// Fills all of `buffer`; a file that ends sooner is an error.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;
    /// The length of the version that was opened, in a store that holds a reader to that version.
    fn size(&self) -> Option<u64> {
        None
    }
}

/// A file being written. It is whole only once `finish` succeeds.
pub trait Upload: Write + Send {
    fn finish(self: Box<Self>) -> io::Result<()>;
}
