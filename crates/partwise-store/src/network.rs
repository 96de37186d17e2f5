//! What HDFS and S3 share: the runtime their clients run on, which starts at its first use, and the form of a path.

use std::io::{self, ErrorKind};
use std::path::{Component, Path};
use std::sync::OnceLock;
use std::time::Duration;

use partwise_base::Error;
use tokio::runtime::{Builder, Runtime};

/// How long a server that has never answered is waited for. One that has gets its client's full retries.
pub const FIRST_ANSWER: Duration = Duration::from_secs(8);

pub fn runtime() -> io::Result<&'static Runtime> {
    static RUNTIME: OnceLock<io::Result<Runtime>> = OnceLock::new();
    let runtime = RUNTIME.get_or_init(|| Builder::new_multi_thread().thread_name("network").enable_all().build());
    runtime.as_ref().map_err(|cause| io::Error::other(format!("cannot start network threads: {cause}")))
}

/// Runs `request` on the calling thread, so that requests from many threads run side by side.
pub fn wait<T>(request: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    runtime()?.block_on(request)
}

pub async fn within<T>(limit: Duration, server: &str, request: impl Future<Output = T>) -> io::Result<T> {
    tokio::time::timeout(limit, request).await.map_err(|_| {
        let seconds = limit.as_secs();
        io::Error::new(
            ErrorKind::TimedOut,
            format!("no answer from {server} in {seconds} seconds; check its address, and that it is running"),
        )
    })
}

/// The names in `path`, as they stand, with one `/` between them and none around them.
pub fn joined(path: &Path) -> io::Result<String> {
    let mut names = Vec::new();
    for level in path.components() {
        match level {
            Component::Normal(name) => names.push(name.to_str().ok_or_else(|| misuse("its name is not UTF-8"))?),
            Component::ParentDir => return Err(misuse("an address cannot hold `..`; write the path out")),
            _ => {}
        }
    }
    Ok(names.join("/"))
}

pub fn misuse(problem: impl std::fmt::Display) -> io::Error {
    io::Error::other(Error::usage(problem))
}

pub fn missing() -> io::Error {
    io::Error::new(ErrorKind::NotFound, "there is no such file")
}

pub fn changed() -> io::Error {
    io::Error::other(Error::failed("it was changed or removed while it was being read; run the job again"))
}

pub fn check_range(offset: u64, len: usize, size: u64) -> io::Result<()> {
    match offset.checked_add(len as u64) {
        Some(end) if end <= size => Ok(()),
        _ => Err(io::Error::new(ErrorKind::UnexpectedEof, format!("it has only {size} bytes"))),
    }
}
