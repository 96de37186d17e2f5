//! Settles where ranges start before any task runs, by mapping small windows of the input here.

use std::sync::Arc;

use partwise_engine::{Collector, Job, Settings, Shuffle, catch};
use partwise_io::input::{Block, Pace, Reader, Source};
use partwise_io::{Result, Watch};

use super::transfer::each_in_parallel;

/// In sorted input a cut can fall only in a window, so there must be many windows for each range.
const WINDOWS_FOR_A_RANGE: u64 = 16;
const WINDOW_BYTES: u64 = 64 << 10;

/// Any cuts give the right output, and better ones only even it out. So faults are left for the tasks to report.
pub fn cuts(job: &dyn Job, sources: &[Source], settings: &Settings) -> Result<Vec<Vec<u8>>> {
    let parts = job.plan().parts;
    let count = (WINDOWS_FOR_A_RANGE * u64::from(parts.count().unwrap_or(1))).clamp(128, 4096);
    let stride = sources.iter().filter_map(Source::size).sum::<u64>().div_ceil(count).max(1);
    let (mut windows, mut next) = (Vec::new(), 0);
    for source in sources {
        let len = source.size().unwrap_or(0);
        let starts: Vec<_> = (next..len).step_by(stride as usize).collect();
        next = next + starts.len() as u64 * stride - len;
        if !source.is_stream(job.read_options()) {
            windows.extend(starts.iter().map(|&start| (Source { split: Some(start..len), ..source.clone() }, 1)));
        } else if !starts.is_empty() {
            // Only its start can be reached quickly, so its windows lie end to end there.
            windows.push((source.clone(), starts.len()));
        }
    }

    let shuffle = Shuffle::new(parts, None, settings);
    let bytes = stride.clamp(256, WINDOW_BYTES) as usize;
    let pace = Pace { chunk_bytes: bytes, remote_chunk_bytes: bytes, in_order: true };
    settings.watch.begin("sampling", Some(windows.len() as u64));
    each_in_parallel(&windows, shuffle.budget.threads, |(source, blocks)| {
        let unheard = Arc::new(Watch::new(settings.watch.interrupt.clone()));
        _ = catch(|| {
            let reader = Reader::new(vec![source.clone()], job.read_options().clone(), pace, unheard)?;
            map_blocks(job, &reader, *blocks, &shuffle)
        });
        settings.watch.advance(1);
        settings.watch.check()
    })?;
    Ok(shuffle.cuts())
}

fn map_blocks(job: &dyn Job, reader: &Reader, mut blocks: usize, shuffle: &Shuffle) -> Result {
    let (mut mapper, mut block) = (job.mapper(reader), Block::default());
    let mut out = Collector::new(shuffle, shuffle.budget.work);
    let mut is_in_row = true;
    // A row that is longer than a window comes only with a later block.
    while (blocks > 0 || is_in_row) && reader.next(&mut block) && block.fault.is_none() {
        if !block.rows.is_empty() {
            mapper.map(&mut block, &mut out)?;
        }
        is_in_row &= block.rows.is_empty() && block.bad.is_empty() && block.skipped == 0;
        blocks = blocks.saturating_sub(1);
    }
    mapper.finish(&mut out)?;
    out.seal()
}
