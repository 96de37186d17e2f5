//! What a store says of a file without opening it, by which a later run can tell that the file has not changed.

use std::time::{SystemTime, UNIX_EPOCH};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stamp {
    pub len: u64,
    pub modified: Option<SystemTime>,
    /// It changes when the file is written, and not when it is moved. `None` if the store cannot tell.
    pub version: Option<String>,
    /// On a local disk, this also changes when the file is moved or replaced, or its time is set back.
    pub change_mark: String,
}

impl Stamp {
    /// For a store whose times are fine enough to tell two versions apart.
    pub fn by_time(len: u64, modified: SystemTime) -> Self {
        let version = modified.duration_since(UNIX_EPOCH).ok().map(|since| since.as_nanos().to_string());
        Self { len, modified: Some(modified), version, change_mark: String::new() }
    }
}
