//! HDFS, without a JVM. An open file gives the bytes of the version that was opened, or an error.

mod cluster;
mod site;
mod write;

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use hdfs_native::client::FileStatus;
use hdfs_native::file::FileReader;
use partwise_base::lock;

use self::cluster::{Cluster, plain};
use super::network::{changed, check_range, joined, missing, wait};
use super::{Entry, ReadAt, Remote, Stamp, Store, Upload};

#[derive(Clone)]
pub struct Hdfs(Arc<Cluster>);

const READ_ATTEMPTS: u32 = 4;

impl Hdfs {
    pub fn connect(authority: &str) -> io::Result<Arc<dyn Store>> {
        Ok(Arc::new(Self(Arc::new(Cluster::connect(authority)?))))
    }

    fn status(&self, path: &str) -> io::Result<Option<FileStatus>> {
        match self.0.ask(async |client| client.get_file_info(path).await) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
            status => status.map(Some),
        }
    }

    /// The names in `folder`, each with its status.
    fn statuses(&self, folder: &Path) -> io::Result<impl Iterator<Item = (String, FileStatus)> + use<>> {
        let folder = absolute(folder)?;
        let statuses = self.0.ask(async |client| client.list_status(&folder, false).await)?;
        Ok(statuses.into_iter().map(|status| (status.path.rsplit('/').next().unwrap_or_default().into(), status)))
    }

    /// Where the blocks of a file lie, if it still has the length with which it was `opened`.
    fn blocks(&self, path: &str, opened: &FileStatus) -> io::Result<Arc<FileReader>> {
        let blocks = self.0.ask(async |client| client.read(path).await)?;
        if blocks.file_length() == opened.length { Ok(Arc::new(blocks)) } else { Err(changed()) }
    }
}

impl Store for Hdfs {
    fn prefix(&self) -> &str {
        &self.0.prefix
    }

    fn stat(&self, path: &Path) -> io::Result<Option<Entry>> {
        Ok(self.status(&absolute(path)?)?.as_ref().map(entry))
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<(OsString, Entry)>> {
        Ok(self.statuses(folder)?.map(|(name, status)| (name.into(), entry(&status))).collect())
    }

    fn list_stamps(&self, folder: &Path, _: &str) -> io::Result<Vec<(String, Stamp)>> {
        let files = self.statuses(folder)?.filter(|(_, status)| !status.isdir);
        Ok(files.map(|(name, file)| (name, Stamp::by_time(file.length as u64, written(&file)))).collect())
    }

    fn open(&self, path: &Path) -> io::Result<Arc<dyn ReadAt>> {
        let path = absolute(path)?;
        let opened = self.status(&path)?.filter(|status| !status.isdir).ok_or_else(missing)?;
        let blocks = Mutex::new(self.blocks(&path, &opened)?);
        Ok(Arc::new(OpenFile { store: self.clone(), path, opened, blocks }))
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn Upload>> {
        Ok(Box::new(write::NewFile::create(self.0.clone(), absolute(path)?)?))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let (source, target) = (absolute(from)?, absolute(to)?);
        let rename = || self.0.ask(async |client| client.rename(&source, &target, true).await);
        match (rename(), to.parent()) {
            (Err(error), Some(parent)) if error.kind() == ErrorKind::NotFound && self.status(&source)?.is_some() => {
                self.make_folder(parent, 0o777).and_then(|()| rename())
            }
            (result, _) => result,
        }
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let path = absolute(path)?;
        self.0.ask(async |client| client.delete(&path, true).await).map(drop)
    }

    fn remote(&self) -> Option<&dyn Remote> {
        Some(self)
    }
}

impl Remote for Hdfs {
    fn has_folders(&self) -> bool {
        true
    }

    fn make_folder(&self, path: &Path, mode: u32) -> io::Result<()> {
        let (path, mode) = (absolute(path)?, self.0.site.masked(mode)?);
        self.0.ask(async |client| client.mkdirs(&path, mode, true).await)
    }

    fn stamps(&self, folder: &Path, start: &str) -> io::Result<Vec<(String, Option<SystemTime>)>> {
        let statuses = self.statuses(folder)?.filter(|(name, _)| name.starts_with(start));
        Ok(statuses.map(|(name, status)| (name, (!status.isdir).then(|| written(&status)))).collect())
    }
}

struct OpenFile {
    store: Hdfs,
    path: String,
    opened: FileStatus,
    blocks: Mutex<Arc<FileReader>>,
}

impl OpenFile {
    fn check_unchanged(&self) -> io::Result<()> {
        let version = |status: &FileStatus| (status.length, status.modification_time);
        let now = self.store.status(&self.path)?;
        if now.as_ref().map(version) == Some(version(&self.opened)) { Ok(()) } else { Err(changed()) }
    }
}

impl ReadAt for OpenFile {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        check_range(offset, buffer.len(), self.opened.length as u64)?;
        if buffer.is_empty() {
            return Ok(());
        }
        let mut attempt = 1;
        loop {
            let blocks = lock(&self.blocks).clone();
            let read = wait(async { blocks.read_range_buf(buffer, offset as usize).await.map_err(plain) });
            self.check_unchanged()?;
            if read.is_ok() || attempt == READ_ATTEMPTS {
                return read;
            }
            // Every replica has been tried. Blocks move and their tokens expire, so ask again where they are.
            std::thread::sleep(Duration::from_millis(250 << attempt));
            let blocks = self.store.blocks(&self.path, &self.opened)?;
            *lock(&self.blocks) = blocks;
            attempt += 1;
        }
    }

    fn size(&self) -> Option<u64> {
        Some(self.opened.length as u64)
    }
}

fn absolute(path: &Path) -> io::Result<String> {
    Ok(format!("/{}", joined(path)?))
}

fn written(file: &FileStatus) -> SystemTime {
    UNIX_EPOCH + Duration::from_millis(file.modification_time)
}

fn entry(status: &FileStatus) -> Entry {
    if status.isdir { Entry::Folder } else { Entry::File { len: status.length as u64 } }
}
