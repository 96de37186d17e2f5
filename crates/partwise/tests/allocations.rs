//! A job allocates for its blocks, runs and parts, and not for its rows. The allocator is global, so this is one test.

use std::alloc::{GlobalAlloc, Layout, System};
use std::fmt::Write;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use partwise::{Config, Csv, Emit, Job};

#[expect(dead_code, reason = "their `main`s")]
#[path = "../examples"]
mod examples {
    pub mod charging;
    pub mod phone;
    pub mod secondary_sort;
    pub mod wordcount;
}

struct Counting;

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to the system's allocator unchanged.
#[expect(unsafe_code, reason = "an allocator cannot be written without it")]
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Relaxed);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}

/// Every row has a key of its own, so an allocation for each group would show too.
fn allocations(job: &Job, rows: usize) -> usize {
    let mut text = String::new();
    for row in 0..rows {
        let month = row % 12 + 1;
        writeln!(text, "\"p{row}\",13{row},2020-{month:02}-01 09:30:00,2020/{month}/2 10:30,{row},7,200").unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("in"), text).unwrap();
    let config = Config::new([folder.path().join("in")], folder.path().join("out")).threads(1).no_sync();
    let before = ALLOCATIONS.load(Relaxed);
    assert_eq!(job.run(&config).unwrap().used, rows as u64);
    ALLOCATIONS.load(Relaxed) - before
}

#[test]
fn rows_allocate_nothing() {
    const ROWS: usize = 20_000;
    let named_map_only = Job::new(Csv::headless())
        .map(|row, out: &mut Emit<(String, u32), u8>| {
            out.count("rows", "seen", 1);
            out.emit((row.str(0)?, row.parse(4)?), row.parse(5)?)
        })
        .partition_by_name("{part}.csv", |(_, number), _, name| write!(name, "{}", number % 5))
        .map_only(|(pile, number), value, out| writeln!(out, "{pile},{number},{value}"));
    for (name, job) in [
        ("charging", examples::charging::job()),
        ("phone", examples::phone::job()),
        ("secondary_sort", examples::secondary_sort::job()),
        ("wordcount", examples::wordcount::job()),
        ("named parts, map-only", named_map_only),
    ] {
        let more = allocations(&job, 2 * ROWS).saturating_sub(allocations(&job, ROWS));
        assert!(more < ROWS / 50, "{name}: {ROWS} more rows took {more} more allocations");
    }
}
