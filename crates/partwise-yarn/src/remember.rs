//! What the client learned while it built the job, for tasks that must build the same job without looking.

use std::collections::VecDeque;
use std::sync::Mutex;

use partwise_base::{Error, Result, lock};
use partwise_store::Location;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::bundle::{MEMORIES, task_folder};
use crate::order::read_json;

/// In the client, the outcomes so far. In a task, those still to come, once they have been read.
static OUTCOMES: Mutex<Option<VecDeque<Value>>> = Mutex::new(None);

/// Calls `look`, unless this process is a cluster's task. There, the calls get the client's outcomes, in order.
pub fn remember<T: Serialize + DeserializeOwned>(look: impl FnOnce() -> Result<T>) -> Result<T> {
    let Some(folder) = task_folder() else {
        let outcome = look();
        let value = serde_json::to_value(&outcome).map_err(Error::failed)?;
        lock(&OUTCOMES).get_or_insert_default().push_back(value);
        return outcome;
    };
    let mut outcomes = lock(&OUTCOMES);
    let outcomes = match &mut *outcomes {
        Some(outcomes) => outcomes,
        none => none.insert(read_json(&Location::local(folder.join(MEMORIES)))?),
    };
    serde_json::from_value(outcomes.pop_front().unwrap_or_default()).map_err(|_| crate::order::another_job())?
}

pub fn memories() -> VecDeque<Value> {
    lock(&OUTCOMES).clone().unwrap_or_default()
}
