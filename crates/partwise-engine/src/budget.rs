//! Shares a memory limit out, once, before any work starts.
//!
//! Half is for the threads' tables and sort buffers, and later for their merges. A quarter holds runs that need not be
//! spilled, and an eighth holds rows on their way to files. The rest is for blocks and for the allocator's slack.

#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// As many as were asked for, or as the memory has room for.
    pub threads: usize,
    /// For each thread.
    pub work: usize,
    pub kept_runs: usize,
    pub file_buffers: usize,
    /// The unit in which runs are checked, indexed and read.
    pub page: usize,
    /// The unit in which runs are kept or spilled.
    pub slab: usize,
    pub remote_chunk: usize,
}

impl Budget {
    pub fn new(memory: usize, threads: usize, chunk_bytes: usize) -> Self {
        // A block's text, field offsets, rows and columns, and a slab, come to at most about eight chunks.
        let threads = threads.min(memory / 4 / (8 * chunk_bytes)).max(1);
        let work = (memory / 2 / threads).min(MOST_WORK);
        Self {
            threads,
            work,
            kept_runs: memory / 4,
            file_buffers: (memory / 8).min(256 << 20),
            page: (work / 256).clamp(16, 32 << 10),
            slab: (work / 32).clamp(64, (4 << 20) - 4096),
            remote_chunk: (work / 16).clamp(chunk_bytes, chunk_bytes * 16),
        }
    }

    /// How many runs a thread can merge at once, if their pages are this large.
    pub fn fan_in(&self, largest_page: usize) -> usize {
        (self.work / 4 / largest_page.max(self.page)).clamp(2, 256)
    }

    /// The rows that a thread may hold while it waits for its turn to write.
    pub fn waiting_rows(&self) -> usize {
        (self.work / 2).min(64 << 20)
    }
}

/// Keeps offsets and key numbers within 32 bits.
const MOST_WORK: usize = 2 << 30;
