//! A path in a store, with operations whose errors name it.

use std::ffi::OsString;
use std::fmt;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use partwise_base::{Error, Result};
use partwise_platform::path::{absolute, literal, shown};
use partwise_platform::process::{stdin_path, stdout_path};

use super::{Entry, Local, ReadAt, Store, address};

#[derive(Clone)]
pub struct Location {
    pub store: Arc<dyn Store>,
    pub path: PathBuf,
}

impl Location {
    /// Reads a local path, or an address such as `s3://bucket/key`. An address that no store serves is an error.
    pub fn parse(address: impl AsRef<Path>) -> Result<Self> {
        let (store, path) = address::parse(address.as_ref())?;
        Ok(Self { store, path })
    }

    pub fn local(path: impl Into<PathBuf>) -> Self {
        Self { store: Arc::new(Local), path: path.into() }
    }

    /// The file that stdin is redirected from, where the system tells.
    pub fn stdin_file() -> Option<Self> {
        stdin_path().map(Self::local)
    }

    /// The file that stdout is redirected to, where the system tells.
    pub fn stdout_file() -> Option<Self> {
        stdout_path().map(Self::local)
    }

    pub fn is_local(&self) -> bool {
        self.store.disk().is_some()
    }

    /// Another path in the same store.
    pub fn with_path(&self, path: impl Into<PathBuf>) -> Self {
        Self { store: self.store.clone(), path: path.into() }
    }

    pub fn join(&self, name: impl AsRef<Path>) -> Self {
        self.with_path(self.path.join(name))
    }

    /// The same place, with links and `..` resolved as far as the path exists.
    pub fn resolved(&self) -> Result<Self> {
        if !self.is_local() {
            return Ok(self.with_path(self.path.components().collect::<PathBuf>()));
        }
        let absolute = absolute(&literal(&self.path)).map_err(self.cannot("find"))?;
        let existing = absolute.ancestors().find_map(|above| Some((above, above.canonicalize().ok()?)));
        let Some((above, mut real)) = existing else { return Ok(self.with_path(&absolute)) };
        for name in absolute.iter().skip(above.iter().count()) {
            if name == ".." { _ = real.pop() } else { real.push(name) }
        }
        Ok(self.with_path(real))
    }

    /// The path from `folder` down to here, if this is `folder` or lies in it. Both must be resolved.
    pub fn within(&self, folder: &Self) -> Option<&Path> {
        self.path.strip_prefix(&folder.path).ok().filter(|_| self.store.prefix() == folder.store.prefix())
    }

    pub fn stat(&self) -> Result<Option<Entry>> {
        self.store.stat(&self.path).map_err(self.cannot("read"))
    }

    pub fn list(&self) -> Result<Vec<(OsString, Entry)>> {
        self.store.list(&self.path).map_err(self.cannot("list"))
    }

    /// Only the names that begin with `start`. S3 is asked for no others.
    pub fn list_starting(&self, start: &str) -> Result<Vec<(OsString, Entry)>> {
        self.store.list_starting(&self.path, start).map_err(self.cannot("list"))
    }

    /// The whole file, from its start.
    pub fn read(&self) -> Result<Sequential> {
        // A length that was asked for separately might be another version's.
        if self.store.remote().is_some() {
            let file = self.store.open(&self.path).map_err(self.cannot("read"))?;
            if let Some(len) = file.size() {
                return Ok(Sequential::new(file, 0..len));
            }
        }
        let Some(Entry::File { len }) = self.stat()? else {
            return Err(self.cannot("read")(io::Error::other("there is no such file")));
        };
        Ok(Sequential::new(self.store.open(&self.path).map_err(self.cannot("read"))?, 0..len))
    }

    pub fn read_all(&self) -> Result<Vec<u8>> {
        let mut file = self.read()?;
        let mut bytes = vec![0; file.range.end as usize];
        file.read_exact(&mut bytes).map_err(self.cannot("read"))?;
        Ok(bytes)
    }

    /// Creates the file with whatever `fill` writes.
    pub fn write_with(&self, fill: impl FnOnce(&mut (dyn Write + Send)) -> io::Result<()>) -> Result {
        let write = || {
            let mut upload = self.store.create(&self.path)?;
            let mut buffered = io::BufWriter::with_capacity(256 << 10, &mut upload);
            fill(&mut buffered)?;
            buffered.into_inner().map_err(io::IntoInnerError::into_error)?;
            upload.finish()
        };
        write().map_err(self.cannot("write"))
    }

    pub fn write_all(&self, bytes: &[u8]) -> Result {
        self.write_with(|file| file.write_all(bytes))
    }

    /// Moves a file within its store.
    pub fn rename(&self, to: &Self) -> Result {
        self.store.rename(&self.path, &to.path).map_err(to.cannot("write"))
    }

    pub fn remove(&self) -> Result {
        self.store.remove(&self.path).map_err(self.cannot("remove"))
    }

    pub fn cannot(&self, action: &'static str) -> impl Fn(io::Error) -> Error + '_ {
        move |cause| Error::io(action, self, cause)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.store.prefix(), shown(&self.path))
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Reads a range of a file from front to back. Each read is one request to the store: ask for much at a time.
pub struct Sequential {
    pub file: Arc<dyn ReadAt>,
    pub range: Range<u64>,
}

impl Sequential {
    pub fn new(file: Arc<dyn ReadAt>, range: Range<u64>) -> Self {
        Self { file, range }
    }

    pub fn buffered(self) -> io::BufReader<Self> {
        let capacity = (self.range.end - self.range.start).min(2 << 20);
        io::BufReader::with_capacity(capacity as usize, self)
    }
}

impl Read for Sequential {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = (self.range.end - self.range.start).min(buffer.len() as u64) as usize;
        if len > 0 {
            self.file.read_at(self.range.start, &mut buffer[..len])?;
        }
        self.range.start += len as u64;
        Ok(len)
    }
}
