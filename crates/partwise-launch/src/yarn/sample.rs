//! Settles where ranges start before any task runs, by mapping small windows of the input here.
//!
//! Any cuts give the right output, and better ones only even it out. So faults are left for the tasks to report.

use std::sync::Arc;

use partwise_base::{Result, Watch};
use partwise_engine::{Collector, Job, Settings, Shuffle, catch};
use partwise_format::input::{Block, Pace, ReadOptions, Reader, Source};

use super::transfer::each_in_parallel;

/// In sorted input a cut can fall only in a window, so there must be many windows for each range.
const WINDOWS_FOR_A_RANGE: u64 = 16;
const WINDOW_BYTES: u64 = 64 << 10;
/// To prove where a window starts may take reading as far as the longest row that is allowed.
const LONGEST_ROW: usize = 256 << 10;
/// Windows share a mapper, whose set-up may be slow; but each holds its file open until the reader is done.
const WINDOWS_FOR_A_READER: usize = 64;
const READERS_AT_ONCE: usize = 4;

pub fn cuts(job: &dyn Job, sources: &[Source], settings: &Settings) -> Result<Vec<Vec<u8>>> {
    let (parts, options) = (job.plan().parts, job.read_options());
    let count = (WINDOWS_FOR_A_RANGE * u64::from(parts.count().unwrap_or(1))).clamp(128, 4096);
    let stride = sources.iter().filter_map(Source::size).sum::<u64>().div_ceil(count).max(1);
    let window = stride.min(WINDOW_BYTES);
    // What each reader is given: its sources, how many blocks to map, and the longest row.
    let (mut readings, mut windows, mut next) = (Vec::new(), Vec::new(), 0);
    for source in sources {
        let len = source.size().unwrap_or(0);
        let starts: Vec<_> = (next..len).step_by(stride as usize).collect();
        next = next + starts.len() as u64 * stride - len;
        if !source.is_stream(options) {
            windows.extend(starts.iter().map(|&start| Source { split: Some(start..start + window), ..source.clone() }));
        } else if !starts.is_empty() {
            // Only its start can be reached quickly, so its windows lie end to end there.
            readings.push((vec![source.clone()], starts.len(), options.max_row_bytes));
        }
    }
    let longest_row = options.max_row_bytes.min(LONGEST_ROW);
    readings.extend(windows.chunks(WINDOWS_FOR_A_READER).map(|some| (some.to_vec(), usize::MAX, longest_row)));

    let (shuffle, bytes) = (Shuffle::new(parts, None, settings), window.max(256) as usize);
    let pace = Pace { chunk_bytes: bytes, remote_chunk_bytes: bytes, in_order: true, memory: settings.memory };
    settings.watch.begin("sampling", Some(readings.len() as u64));
    each_in_parallel(&readings, shuffle.budget.threads.min(READERS_AT_ONCE), |(sources, blocks, longest_row)| {
        let options = ReadOptions { max_row_bytes: *longest_row, ..options.clone() };
        let unheard = Arc::new(Watch::new(settings.watch.interrupt.clone()));
        _ = catch(|| map_blocks(job, &Reader::new(sources.clone(), options, pace, unheard)?, *blocks, &shuffle));
        settings.watch.advance(1);
        settings.watch.check()
    })?;
    Ok(shuffle.cuts())
}

fn map_blocks(job: &dyn Job, reader: &Reader, mut blocks: usize, shuffle: &Shuffle) -> Result {
    let (mut mapper, mut block) = (job.mapper(reader), Block::default());
    let mut out = Collector::new(shuffle, shuffle.budget.work);
    while blocks > 0 && reader.next(&mut block) {
        if !block.rows.is_empty() {
            mapper.map(&mut block, &mut out)?;
        }
        // A block in the middle of a long row has nothing to show, and does not count.
        blocks -= usize::from(!block.rows.is_empty() || !block.bad.is_empty() || block.fault.is_some());
    }
    mapper.finish(&mut out)?;
    out.seal()
}
