//! What the client learned while it built the job, for tasks that must build the same job without looking.

use std::cell::RefCell;
use std::collections::VecDeque;

use partwise_base::{Error, Result};
use partwise_store::Location;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::bundle::{MEMORIES, task_folder};
use crate::order::read_json;

thread_local! {
    /// In the client, the outcomes so far. In a task, those still to come, once they have been read. One thread builds
    /// a job and ships it, so a process can run many jobs by giving each a thread.
    static OUTCOMES: RefCell<Option<VecDeque<Value>>> = const { RefCell::new(None) };
}

/// Calls `look`, unless this process is a cluster's task. There, the calls get the client's outcomes, in order.
pub fn remember<T: Serialize + DeserializeOwned>(look: impl FnOnce() -> Result<T>) -> Result<T> {
    let Some(folder) = task_folder() else {
        let outcome = look();
        let value = serde_json::to_value(&outcome).map_err(Error::failed)?;
        OUTCOMES.with_borrow_mut(|outcomes| outcomes.get_or_insert_default().push_back(value));
        return outcome;
    };
    let mut outcomes = match OUTCOMES.take() {
        Some(outcomes) => outcomes,
        None => read_json(&Location::local(folder.join(MEMORIES)))?,
    };
    let next = outcomes.pop_front().unwrap_or_default();
    OUTCOMES.set(Some(outcomes));
    serde_json::from_value(next).map_err(|_| crate::order::another_job())?
}

pub fn memories() -> VecDeque<Value> {
    OUTCOMES.with_borrow(Clone::clone).unwrap_or_default()
}
