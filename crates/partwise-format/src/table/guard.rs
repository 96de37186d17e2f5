//! Stands between a format's library and a file that may be damaged. Whatever the library makes of it, the caller
//! gets an error that tells a bad file from a failing store.

use std::cell::Cell;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::sync::{Arc, Mutex};

use partwise_base::workers::catch_message;
use partwise_base::{Error, ErrorKind, Result, lock, quoted};
use partwise_store::Sequential;

/// A library's error, or an [`Error`] that is already fit for the user.
pub type Attempt<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[derive(Clone)]
pub struct Guarded {
    file: Arc<Sequential>,
    /// What the file should be, with its article.
    expected: &'static str,
    store_failure: Arc<Mutex<Option<Error>>>,
    at: u64,
}

impl Guarded {
    pub fn new(file: Sequential, expected: &'static str) -> Self {
        Self { file: Arc::new(file), expected, store_failure: Arc::default(), at: 0 }
    }

    pub fn size(&self) -> u64 {
        self.file.range.end - self.file.range.start
    }

    /// Another reader of the same file.
    pub fn starting_at(&self, at: u64) -> Self {
        Self { at, ..self.clone() }
    }

    pub fn buffered(&self, at: u64, capacity: usize) -> BufReader<Self> {
        BufReader::with_capacity(capacity, self.starting_at(at))
    }

    /// Makes `error` the one that [`Self::run`] gives, whatever the library makes of the one that this returns.
    pub fn fail(&self, error: Error) -> io::Error {
        *lock(&self.store_failure) = Some(error.clone());
        io::Error::other(error)
    }

    pub fn run<T>(&self, work: impl FnOnce() -> Attempt<T>) -> Result<T> {
        let cause = match catch_quietly(work).unwrap_or_else(|panic| Err(panic.into())) {
            Ok(done) => return lock(&self.store_failure).take().map_or(Ok(done), Err),
            Err(cause) => cause,
        };
        Err(lock(&self.store_failure).take().or_else(|| cause.downcast_ref().cloned()).unwrap_or_else(|| {
            let cause = quoted(cause.to_string().as_bytes());
            Error::failed(format_args!("it is damaged, cut off or not {}: {cause}", self.expected))
        }))
    }
}

impl Read for Guarded {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.size().saturating_sub(self.at).min(buffer.len() as u64) as usize;
        if len > 0
            && let Err(cause) = self.file.file.read_at(self.file.range.start + self.at, &mut buffer[..len])
        {
            let known = cause.get_ref().and_then(|inner| inner.downcast_ref().cloned());
            *lock(&self.store_failure) = Some(known.unwrap_or_else(|| Error::new(ErrorKind::Io, &cause)));
            return Err(cause);
        }
        self.at += len as u64;
        Ok(len)
    }
}

impl Seek for Guarded {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let at = match to {
            SeekFrom::Start(at) => Some(at),
            SeekFrom::End(by) => self.size().checked_add_signed(by),
            SeekFrom::Current(by) => self.at.checked_add_signed(by),
        };
        self.at = at.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.at)
    }
}

thread_local! {
    static CATCHES: Cell<bool> = const { Cell::new(false) };
}

/// Whether a panic on this thread would now become an error, so that a program's panic hook need not print it.
pub fn catches_panic() -> bool {
    CATCHES.get()
}

/// Runs a library's code that writes `format`. The one for xlsx panics when its temporary file cannot be written.
pub fn writing<T>(format: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_quietly(work).map_err(|panic| Error::failed(format_args!("cannot write {format}: {panic}")))?
}

fn catch_quietly<T>(work: impl FnOnce() -> T) -> std::result::Result<T, String> {
    let before = CATCHES.replace(true);
    let done = catch_message(work);
    CATCHES.set(before);
    done
}
