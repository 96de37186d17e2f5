//! How a job is run. None of it changes the bytes of a part.

use std::path::PathBuf;
use std::sync::Arc;

use partwise_base::{Result, Watch};
use partwise_format::input::{Pace, ReadOptions, Reader, Source};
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
    /// Whether only the rows that the output has not counted are read.
    pub is_incremental: bool,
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
            chunk_bytes: 128 << 10,
            sync: true,
            replace: Replace::Never,
            is_incremental: false,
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

    pub fn pace(&self, in_order: bool) -> Pace {
        let (chunk_bytes, memory) = (self.chunk_bytes, self.memory);
        Pace { chunk_bytes, remote_chunk_bytes: self.budget().remote_chunk, in_order, memory }
    }

    pub fn reader(&self, sources: Vec<Source>, options: &ReadOptions, in_order: bool) -> Result<Reader> {
        Reader::new(sources, options.clone(), self.pace(in_order), self.watch.clone())
    }
}

/// Reads `4096`, `64K`, `256M` or `1.5G`. As in Java's and GNU's options, the letters are powers of 1024.
pub fn parse_size(text: &str) -> std::result::Result<usize, String> {
    let binary = if text.ends_with(|c| "kmgtKMGT".contains(c)) { "iB" } else { "" };
    let size =
        format!("{text}{binary}").parse::<bytesize::ByteSize>().ok().and_then(|size| size.as_u64().try_into().ok());
    size.filter(|&size| size > 0).ok_or_else(|| "give a size, such as 64K, 256M or 4G".into())
}
