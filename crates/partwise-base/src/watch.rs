//! What a running job shares with whoever started it: a stop flag, progress and notes.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::{Error, Result};

#[derive(Debug, Default)]
pub struct Watch {
    /// Set from outside to stop the job. Workers look once a block.
    pub interrupt: Arc<AtomicBool>,
    stage: Mutex<(&'static str, Option<u64>)>,
    done: AtomicU64,
    /// Each with whether it is a warning.
    notes: Mutex<Vec<(String, bool)>>,
}

impl Watch {
    pub fn new(interrupt: Arc<AtomicBool>) -> Self {
        Self { interrupt, ..Self::default() }
    }

    pub fn check(&self) -> Result {
        if self.interrupt.load(Relaxed) { Err(Error::interrupted()) } else { Ok(()) }
    }

    /// Starts a stage of `total` bytes, where that is known.
    pub fn begin(&self, stage: &'static str, total: Option<u64>) {
        *lock(&self.stage) = (stage, total);
        self.done.store(0, Relaxed);
    }

    pub fn advance(&self, bytes: u64) {
        self.done.fetch_add(bytes, Relaxed);
    }

    /// The stage, its bytes done and its total.
    pub fn progress(&self) -> (&'static str, u64, Option<u64>) {
        let (stage, total) = *lock(&self.stage);
        (stage, self.done.load(Relaxed), total)
    }

    pub fn note(&self, note: String) {
        lock(&self.notes).push((note, false));
    }

    /// A note that the result may not be what was meant, which even a quiet run shows.
    pub fn warn(&self, note: String) {
        lock(&self.notes).push((note, true));
    }

    /// Drops the notes that are no warnings.
    pub fn keep_warnings(&self) {
        lock(&self.notes).retain(|(_, is_warning)| *is_warning);
    }

    /// The notes made since the last call.
    pub fn take_notes(&self) -> Vec<String> {
        lock(&self.notes).drain(..).map(|(note, _)| note).collect()
    }
}

/// Locks despite poison: a worker's panic already fails the job, and the others must be able to wind down.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
