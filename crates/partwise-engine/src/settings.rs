//! How a job is run. None of it changes the bytes of a part.

use std::path::PathBuf;
use std::sync::Arc;

use partwise_base::Watch;
use partwise_store::Location;
use partwise_store::output::Replace;

use crate::{Budget, MaxBad};

#[derive(Clone, Debug)]
pub struct Settings {
    pub threads: usize,
    pub memory: usize,
    pub temp_dir: PathBuf,
    /// The bytes read at a time. The default keeps a block and its field offsets in the L2 cache (`charging` benchmark).
    pub chunk_bytes: usize,
    pub sync: bool,
    pub replace: Replace,
    pub dry_run: bool,
    pub max_parts: usize,
    /// Without it, the first bad row fails the job.
    pub max_bad: Option<MaxBad>,
    pub rejects: Option<Location>,
    pub watch: Arc<Watch>,
}

impl Settings {
    pub fn new(threads: usize, memory: usize) -> Self {
        Self {
            threads,
            memory,
            temp_dir: std::env::temp_dir(),
            chunk_bytes: 256 << 10,
            sync: true,
            replace: Replace::Never,
            dry_run: false,
            max_parts: 100_000,
            max_bad: None,
            rejects: None,
            watch: Arc::default(),
        }
    }

    pub fn budget(&self) -> Budget {
        Budget::new(self.memory, self.threads, self.chunk_bytes)
    }
}
