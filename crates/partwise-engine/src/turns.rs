//! Lets threads that finish their work in any order hand it over in order.

use std::sync::{Condvar, Mutex, PoisonError};

use partwise_base::{Error, Result, lock};

#[derive(Default)]
pub struct Turns {
    /// Whose turn it is, and the first that will never be passed on.
    state: Mutex<(u64, Option<u64>)>,
    changed: Condvar,
}

impl Turns {
    /// Fails if an earlier turn was abandoned; that turn's own failure is the one to report.
    pub fn wait(&self, turn: u64) -> Result {
        let is_lost = |abandoned: Option<u64>| abandoned.is_some_and(|abandoned| abandoned < turn);
        let waiting = |(now, abandoned): &mut (u64, Option<u64>)| *now != turn && !is_lost(*abandoned);
        let state = self.changed.wait_while(lock(&self.state), waiting).unwrap_or_else(PoisonError::into_inner);
        if is_lost(state.1) { Err(Error::interrupted()) } else { Ok(()) }
    }

    pub fn has_come(&self, turn: u64) -> bool {
        lock(&self.state).0 == turn
    }

    pub fn pass(&self) {
        lock(&self.state).0 += 1;
        self.changed.notify_all();
    }

    pub fn abandon(&self, turn: u64) {
        let mut state = lock(&self.state);
        state.1 = Some(state.1.map_or(turn, |earlier| earlier.min(turn)));
        self.changed.notify_all();
    }
}
