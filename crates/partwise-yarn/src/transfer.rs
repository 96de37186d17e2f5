//! Moves bytes between this machine and the cluster.

use std::io::{self, Read, Write};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use partwise_base::{Error, Result, Watch};
use partwise_engine::in_parallel;
use partwise_store::Location;

/// These threads mostly wait for servers.
pub const TRANSFERS_AT_ONCE: usize = 8;

/// Stores what `from` holds, which errors call `name`, and returns its length.
pub fn store(from: impl Read, name: &str, to: &Location, watch: &Watch) -> Result<u64> {
    let mut file = to.store.create(&to.path).map_err(to.cannot("write"))?;
    let len = copy(from, name, |bytes| file.write_all(bytes).map_err(to.cannot("write")), watch)?;
    file.finish().map_err(to.cannot("write"))?;
    Ok(len)
}

pub fn copy(mut from: impl Read, name: &str, mut write: impl FnMut(&[u8]) -> Result, watch: &Watch) -> Result<u64> {
    let (mut buffer, mut len) = (vec![0; 2 << 20], 0);
    loop {
        watch.check()?;
        match from.read(&mut buffer) {
            Ok(0) => return Ok(len),
            Ok(read) => {
                write(&buffer[..read])?;
                watch.advance(read as u64);
                len += read as u64;
            }
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            Err(cause) => return Err(Error::io("read", name, cause)),
        }
    }
}

/// The results in the order of `items`, or the first failure among them. No item is begun after a failure.
pub fn each_in_parallel<T: Sync, R: Send>(
    items: &[T],
    threads: usize,
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let next = AtomicUsize::new(0);
    let take = || {
        let index = next.fetch_add(1, Relaxed);
        Some((index, work(items.get(index)?).inspect_err(|_| next.store(items.len(), Relaxed))))
    };
    let results = in_parallel(threads.min(items.len()), || std::iter::from_fn(take).collect::<Vec<_>>());
    let mut results: Vec<_> = results.into_iter().flatten().collect();
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
