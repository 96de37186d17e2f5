//! Threads, and which of their failures the user hears of.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::{Error, Result, lock};

/// Runs `work` on so many threads, this one among them, and gathers what each returns.
pub fn in_parallel<T: Send>(threads: usize, work: impl Fn() -> T + Sync) -> Vec<T> {
    std::thread::scope(|scope| {
        // Workers take their work from a queue, so if the system refuses a thread, the others do its share.
        let spawn = |_| std::thread::Builder::new().stack_size(8 << 20).spawn_scoped(scope, &work).ok();
        let others: Vec<_> = (1..threads).map_while(spawn).collect();
        let mut results = vec![work()];
        results.extend(others.into_iter().map(|other| other.join().unwrap_or_else(|panic| resume_unwind(panic))));
        results
    })
}

/// The result for each of `items`, in order. None is begun after one has failed, and the error is the first in order.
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

/// Turns a panic into an error, so that the job fails cleanly and no other worker waits for this one.
pub fn catch<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_message(work).map_err(|panic| Error::failed(format_args!("the job's code stopped with a panic: {panic}")))?
}

/// The error is the message of a panic.
pub fn catch_message<T>(work: impl FnOnce() -> T) -> std::result::Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|panic| match panic.downcast::<String>() {
        Ok(message) => *message,
        Err(panic) => panic.downcast_ref::<&str>().copied().unwrap_or("no message").into(),
    })
}

/// Of the failures offered, the one with the least rank, so that it is the same whichever thread gets there first.
pub struct Earliest<R, T = Error>(Mutex<Option<(R, T)>>);

impl<R, T> Default for Earliest<R, T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<R: Ord, T: Clone> Earliest<R, T> {
    pub fn offer(&self, rank: R, failure: impl FnOnce() -> T) {
        let mut first = lock(&self.0);
        if first.as_ref().is_none_or(|(least, _)| rank < *least) {
            *first = Some((rank, failure()));
        }
    }

    pub fn get(&self) -> Option<T> {
        lock(&self.0).as_ref().map(|(_, failure)| failure.clone())
    }
}
