//! What a running job shares with whoever started it: a stop flag, progress and notes.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

#[derive(Debug, Default)]
pub struct Watch {
    /// Set from outside to stop the job. Workers look once a block.
    pub interrupt: Arc<AtomicBool>,
    stage: Mutex<(&'static str, Option<u64>)>,
    done: AtomicU64,
    notes: Mutex<Notes>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Note {
    pub text: String,
    /// Whether the result may not be what was meant. Even a quiet run shows it then.
    pub is_warning: bool,
}

#[derive(Debug, Default)]
struct Notes {
    all: Vec<Note>,
    known: HashSet<Note>,
    /// How many of them have been taken.
    taken: usize,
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

    pub fn note(&self, text: String) {
        self.add(Note { text, is_warning: false });
    }

    /// A note that the result may not be what was meant, which even a quiet run shows.
    pub fn warn(&self, text: String) {
        self.add(Note { text, is_warning: true });
    }

    /// Each note is kept once, however many stages or tasks make it.
    pub fn add(&self, note: Note) {
        let mut notes = lock(&self.notes);
        if notes.known.insert(note.clone()) {
            notes.all.push(note);
        }
    }

    /// Every note so far, taken or not.
    pub fn notes(&self) -> Vec<Note> {
        lock(&self.notes).all.clone()
    }

    /// The notes made since the last call.
    pub fn take_notes(&self) -> Vec<String> {
        let Notes { all, taken, .. } = &mut *lock(&self.notes);
        all[std::mem::replace(taken, all.len())..].iter().map(|note| note.text.clone()).collect()
    }
}

/// Locks despite poison: a worker's panic already fails the job, and the others must be able to wind down.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
