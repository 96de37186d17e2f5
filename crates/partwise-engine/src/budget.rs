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
    /// For the records that one stage leaves for the next.
    pub kept_records: usize,
    pub file_buffers: usize,
    /// The unit in which runs are checked, indexed and read.
    pub page: usize,
    /// The unit in which runs are kept, spilled and freed: at most a huge page.
    pub slab: usize,
    pub remote_chunk: usize,
}

impl Budget {
    pub fn new(memory: usize, threads: usize, chunk_bytes: usize) -> Self {
        // A block's text, field offsets, rows and columns, and a slab, come to at most about sixteen chunks.
        let threads = threads.min(memory / 4 / (16 * chunk_bytes)).max(1);
        let work = (memory / 2 / threads).min(MOST_WORK);
        Self {
            threads,
            work,
            kept_runs: memory / 4,
            kept_records: (memory / 32).min(64 << 20),
            file_buffers: (memory / 8).min(256 << 20),
            page: (work / 256).clamp(16, 32 << 10),
            slab: (work / 32).clamp(64, (2 << 20) - 4096),
            remote_chunk: (work / 16).clamp(chunk_bytes, chunk_bytes * 32),
        }
    }

    /// The budget of a lesser shuffle beside the job's own, with so many times less memory.
    pub(crate) fn share(self, times: usize) -> Self {
        Self { work: self.work / times, kept_runs: self.kept_runs / times, ..self }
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

#[cfg(test)]
mod tests {
    use super::*;

    const K: usize = 1 << 10;
    const M: usize = 1 << 20;
    const CHUNK: usize = 128 * K;

    fn shares(budget: Budget) -> [usize; 8] {
        let Budget { threads, work, kept_runs, kept_records, file_buffers, page, slab, remote_chunk } = budget;
        [threads, work, kept_runs, kept_records, file_buffers, page, slab, remote_chunk]
    }

    #[test]
    fn memory_is_shared_out_by_fixed_fractions() {
        assert_eq!(shares(Budget::new(64 * M, 8, CHUNK)), [8, 4 * M, 16 * M, 2 * M, 8 * M, 16 * K, 128 * K, 256 * K]);
        assert_eq!(Budget::new(64 * M, 2, CHUNK).remote_chunk, M);
    }

    #[test]
    fn shares_have_a_floor_and_a_ceiling() {
        assert_eq!(shares(Budget::new(400, 4, 50)), [1, 200, 100, 12, 50, 16, 64, 50]);
        let ample = [2, 2048 * M, 16384 * M, 64 * M, 256 * M, 32 * K, 2 * M - 4 * K, 4 * M];
        assert_eq!(shares(Budget::new(65536 * M, 2, CHUNK)), ample);
    }

    #[test]
    fn a_thread_needs_room_for_its_blocks() {
        let threads = [M, 16 * M - 1, 16 * M, 64 * M, 1024 * M].map(|memory| Budget::new(memory, 32, CHUNK).threads);
        assert_eq!(threads, [1, 1, 2, 8, 32]);
    }

    #[test]
    fn the_shares_never_add_up_to_more_than_the_limit() {
        for memory in [M, 7 * M, 64 * M, 1000 * M, 65536 * M] {
            for threads in [1, 2, 7, 64] {
                let budget = Budget::new(memory, threads, CHUNK);
                let held = budget.kept_runs + budget.share(8).kept_runs + budget.kept_records + budget.file_buffers;
                assert!(budget.threads * budget.work + held <= memory, "{budget:?}");
            }
        }
    }

    #[test]
    fn a_merge_holds_a_page_of_each_run_in_a_quarter_of_its_memory() {
        let budget = Budget::new(64 * M, 8, CHUNK);
        assert_eq!([0, 16 * K, 64 * K, 4 * M].map(|page| budget.fan_in(page)), [64, 64, 16, 2]);
        assert_eq!(Budget::new(4096 * M, 1, CHUNK).fan_in(0), 256);
    }

    #[test]
    fn waiting_rows_and_lesser_shuffles_take_from_a_threads_share() {
        let budget = Budget::new(64 * M, 8, CHUNK);
        assert_eq!((budget.waiting_rows(), Budget::new(4096 * M, 1, CHUNK).waiting_rows()), (2 * M, 64 * M));
        assert_eq!((budget.share(8).work, budget.share(8).kept_runs), (512 * K, 2 * M));
    }
}
