//! Keeps slabs of runs in memory while there is room, and writes the rest to temporary files.
//! The files have no names, so nothing is left of them however the process ends.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use partwise_base::{Error, Remedy, Result, lock};
use partwise_platform::disk::FileExt;

pub struct Spill {
    folder: PathBuf,
    room: AtomicUsize,
    /// Writes to one file take turns in the kernel, so there are several.
    files: Vec<Mutex<Option<FileAndLen>>>,
    writes: AtomicUsize,
    spilled: AtomicU64,
}

type FileAndLen = (Arc<File>, u64);

pub enum Slab {
    Kept(Vec<u8>),
    Spilled { file: Arc<File>, offset: u64 },
}

impl Spill {
    pub fn new(folder: PathBuf, room: usize, threads: usize) -> Self {
        let files = (0..threads.min(8)).map(|_| Mutex::default()).collect();
        Self { folder, room: room.into(), files, writes: 0.into(), spilled: 0.into() }
    }

    /// Whether so many more bytes may be kept in memory. If so, they count from now on.
    pub fn take_room(&self, bytes: usize) -> bool {
        self.room.fetch_update(Relaxed, Relaxed, |room| room.checked_sub(bytes)).is_ok()
    }

    /// Leaves `bytes` empty.
    pub fn store(&self, bytes: &mut Vec<u8>) -> Result<Slab> {
        let slab = self.write(bytes).map_err(|cause| self.cannot("write", cause))?;
        self.spilled.fetch_add(bytes.len() as u64, Relaxed);
        bytes.clear();
        Ok(slab)
    }

    fn write(&self, bytes: &[u8]) -> io::Result<Slab> {
        let free = self.files.iter().find_map(|file| file.try_lock().ok());
        let mut slot = free.unwrap_or_else(|| lock(&self.files[self.writes.fetch_add(1, Relaxed) % self.files.len()]));
        let (file, len) = match &mut *slot {
            Some(open) => open,
            none => none.insert((Arc::new(tempfile::tempfile_in(&self.folder)?), 0)),
        };
        file.write_all_at(bytes, *len)?;
        *len += bytes.len() as u64;
        Ok(Slab::Spilled { file: file.clone(), offset: *len - bytes.len() as u64 })
    }

    pub fn spilled_bytes(&self) -> u64 {
        self.spilled.load(Relaxed)
    }

    pub fn cannot(&self, action: &str, cause: io::Error) -> Error {
        cannot(action, &self.folder, cause)
    }
}

pub fn cannot(action: &str, folder: &Path, cause: io::Error) -> Error {
    Error::io(action, format_args!("a spill in {}", folder.display()), cause)
        .advising(Remedy::option("to use another folder", "temp-dir"))
}
