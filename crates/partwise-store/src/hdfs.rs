//! HDFS, without a JVM. An open file gives the bytes of the version that was opened, or an error.

use std::ffi::OsString;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{env, fs};

use bytes::Bytes;
use hdfs_native::client::FileStatus;
use hdfs_native::file::{FileReader, FileWriter};
use hdfs_native::{Client, ClientBuilder, HdfsError, WriteOptions};
use partwise_base::lock;

use super::network::{FIRST_ANSWER, changed, check_range, joined, missing, misuse, runtime, wait, within};
use super::{Entry, ReadAt, Remote, Store, Upload};

#[derive(Clone)]
pub struct Hdfs {
    prefix: String,
    client: Client,
}

/// The client retries and fails over by itself, but would wait for ever on a name node that has gone silent.
const NAME_NODE_LIMIT: Duration = Duration::from_secs(180);
const DEFAULT_PORT: u16 = 8020;
const READ_ATTEMPTS: u32 = 4;

impl Hdfs {
    /// `authority` is a name node, a name service, or empty for `fs.defaultFS`.
    pub fn connect(authority: &str) -> io::Result<Arc<dyn Store>> {
        let mut prefix = if authority.is_empty() { default_prefix()? } else { format!("hdfs://{authority}") };
        let handle = runtime()?.handle();
        let build = |url: &str| ClientBuilder::new().with_url(url).with_io_runtime(handle.clone()).build();
        let client = match build(&prefix) {
            // Without a port it is taken for a name service, and the configuration has none of that name.
            Err(HdfsError::InvalidArgument(_)) if !prefix["hdfs:".len()..].contains(':') => {
                prefix = format!("{prefix}:{DEFAULT_PORT}");
                build(&prefix)
            }
            built => built,
        };
        let client = client.map_err(misuse)?;
        wait(within(FIRST_ANSWER, &prefix, client.get_file_info("/")))?.map_err(plain)?;
        Ok(Arc::new(Self { prefix, client }))
    }

    fn ask<T>(&self, request: impl Future<Output = Result<T, HdfsError>>) -> io::Result<T> {
        wait(within(NAME_NODE_LIMIT, &self.prefix, request))?.map_err(plain)
    }

    fn status(&self, path: &str) -> io::Result<Option<FileStatus>> {
        match self.ask(self.client.get_file_info(path)) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
            status => status.map(Some),
        }
    }

    fn each_in(&self, folder: &Path, mut take: impl FnMut(&str, &FileStatus)) -> io::Result<()> {
        let pages = self.client.list_status_iter(&absolute(folder)?, false);
        while let Some(status) = self.ask(async { pages.next().await.transpose() })? {
            take(status.path.rsplit('/').next().unwrap_or_default(), &status);
        }
        Ok(())
    }
}

impl Store for Hdfs {
    fn prefix(&self) -> &str {
        &self.prefix
    }

    fn stat(&self, path: &Path) -> io::Result<Option<Entry>> {
        Ok(self.status(&absolute(path)?)?.as_ref().map(entry))
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<(OsString, Entry)>> {
        let mut names = Vec::new();
        self.each_in(folder, |name, status| names.push((name.into(), entry(status))))?;
        Ok(names)
    }

    fn open(&self, path: &Path) -> io::Result<Arc<dyn ReadAt>> {
        let path = absolute(path)?;
        let opened = self.status(&path)?.filter(|status| !status.isdir).ok_or_else(missing)?;
        let blocks = self.ask(self.client.read(&path))?;
        if blocks.file_length() != opened.length {
            return Err(changed());
        }
        Ok(Arc::new(OpenFile { store: self.clone(), path, opened, blocks: Mutex::new(Arc::new(blocks)) }))
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn Upload>> {
        let writer = self.ask(self.client.create(&absolute(path)?, WriteOptions::default().overwrite(true)))?;
        Ok(Box::new(NewFile(Some(writer))))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let (source, target) = (absolute(from)?, absolute(to)?);
        let rename = || self.ask(self.client.rename(&source, &target, true));
        match (rename(), to.parent()) {
            (Err(error), Some(parent)) if error.kind() == ErrorKind::NotFound && self.status(&source)?.is_some() => {
                self.make_folder(parent, 0o755).and_then(|()| rename())
            }
            (result, _) => result,
        }
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.ask(self.client.delete(&absolute(path)?, true)).map(drop)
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
        self.ask(self.client.mkdirs(&absolute(path)?, mode, true))
    }

    fn stamps(&self, folder: &Path, start: &str) -> io::Result<Vec<(String, Option<SystemTime>)>> {
        let mut stamps = Vec::new();
        self.each_in(folder, |name, status| {
            if name.starts_with(start) {
                let written = UNIX_EPOCH + Duration::from_millis(status.modification_time);
                stamps.push((name.into(), (!status.isdir).then_some(written)));
            }
        })?;
        Ok(stamps)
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
            let blocks = self.store.ask(self.store.client.read(&self.path))?;
            if blocks.file_length() != self.opened.length {
                return Err(changed());
            }
            *lock(&self.blocks) = Arc::new(blocks);
            attempt += 1;
        }
    }

    fn size(&self) -> Option<u64> {
        Some(self.opened.length as u64)
    }
}

/// Empty once a write has failed, so that a file with a gap cannot be finished.
struct NewFile(Option<FileWriter>);

impl NewFile {
    fn take(&mut self) -> io::Result<FileWriter> {
        self.0.take().ok_or_else(|| io::Error::other("an earlier write to it failed"))
    }
}

impl Write for NewFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut writer = self.take()?;
        let written = wait(async { writer.write_bytes(Bytes::copy_from_slice(bytes)).await.map_err(plain) })?;
        self.0 = Some(writer);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Upload for NewFile {
    fn finish(mut self: Box<Self>) -> io::Result<()> {
        let mut writer = self.take()?;
        wait(async { writer.close().await.map_err(plain) })
    }
}

fn absolute(path: &Path) -> io::Result<String> {
    Ok(format!("/{}", joined(path)?))
}

fn entry(status: &FileStatus) -> Entry {
    if status.isdir { Entry::Folder } else { Entry::File { len: status.length as u64 } }
}

/// Leaves out the Java stack trace that follows a name node's message.
fn plain(error: HdfsError) -> io::Error {
    let (kind, message) = match error {
        HdfsError::IOError(cause) => return cause,
        HdfsError::FileNotFound(_) => return io::Error::new(ErrorKind::NotFound, "there is no such file or folder"),
        HdfsError::AlreadyExists(message) => (ErrorKind::AlreadyExists, message),
        HdfsError::RPCError(class, message) | HdfsError::FatalRPCError(class, message) => {
            let kind = match class.rsplit('.').next() {
                Some("FileNotFoundException") => ErrorKind::NotFound,
                Some("ParentNotDirectoryException") => ErrorKind::NotADirectory,
                Some("AccessControlException") if message.contains("is not a directory") => ErrorKind::NotADirectory,
                Some("AccessControlException") => ErrorKind::PermissionDenied,
                _ => ErrorKind::Other,
            };
            (kind, message)
        }
        other => (ErrorKind::Other, other.to_string()),
    };
    io::Error::new(kind, message.split("\n\tat ").next().unwrap_or_default().trim_end())
}

/// `fs.defaultFS`. The client reads it too, but does not tell what it found.
fn default_prefix() -> io::Result<String> {
    let refuse = |problem: String| misuse(format_args!("{problem}; name the cluster, as in hdfs://HOST:PORT/PATH"));
    let folder = env::var_os("HADOOP_CONF_DIR").map(PathBuf::from);
    let folder = folder.or_else(|| Some(Path::new(&env::var_os("HADOOP_HOME")?).join("etc/hadoop")));
    let file = folder.ok_or_else(|| refuse("HADOOP_CONF_DIR is not set".into()))?.join("core-site.xml");
    let unreadable = |cause: &dyn std::fmt::Display| refuse(format!("cannot read {} ({cause})", file.display()));
    let text = fs::read_to_string(&file).map_err(|cause| unreadable(&cause))?;
    let options = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
    let site = roxmltree::Document::parse_with_options(&text, options).map_err(|cause| unreadable(&cause))?;
    let mut values = site.descendants().filter_map(|property| {
        let field = |tag| property.children().find(|field| field.has_tag_name(tag))?.text().map(str::trim);
        field("value").filter(|_| matches!(field("name"), Some("fs.defaultFS" | "fs.default.name")))
    });
    match values.next_back().and_then(|value| value.strip_prefix("hdfs://")?.split('/').next()) {
        Some(authority) if !authority.is_empty() => Ok(format!("hdfs://{authority}")),
        _ => Err(refuse(format!("fs.defaultFS in {} is not an hdfs:// address", file.display()))),
    }
}
