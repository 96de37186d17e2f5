//! Settles where ranges start before any task runs, by mapping small windows of the input here.
//!
//! Any cuts give the right output, and better ones only even it out. So faults are left for the tasks to report.

use std::sync::Arc;

use partwise_base::{Result, Watch};
use partwise_engine::{Collector, Parts, Shuffle, Stage, StageRun, catch, each_in_parallel};
use partwise_format::input::{Block, Pace, ReadOptions, Reader, Source};

/// In sorted input a cut can fall only in a window, so there must be many windows for each range.
const WINDOWS_FOR_A_RANGE: u64 = 16;
const WINDOW_BYTES: u64 = 64 << 10;
/// To prove where a window starts may take reading as far as the longest row that is allowed.
const LONGEST_ROW: usize = 256 << 10;
/// Windows share a mapper, whose set-up may be slow; but each holds its file open until the reader is done.
const WINDOWS_FOR_A_READER: usize = 64;
const READERS_AT_ONCE: usize = 4;

/// What one reader is given.
struct SampleReading {
    feed: usize,
    sources: Vec<Source>,
    most_blocks: usize,
    longest_row: usize,
}

/// `feeds` has the sources of each feed, where they are quickest to read from here.
pub fn cuts(run: &StageRun, parts: Parts, feeds: &[Vec<Source>]) -> Result<Vec<Vec<u8>>> {
    let settings = run.settings;
    let count = (WINDOWS_FOR_A_RANGE * u64::from(parts.count().unwrap_or(1))).clamp(128, 4096);
    let stride = feeds.iter().flatten().filter_map(Source::size).sum::<u64>().div_ceil(count).max(1);
    let window = stride.min(WINDOW_BYTES);
    let (mut readings, mut next) = (Vec::new(), 0);
    for (feed, sources) in feeds.iter().enumerate() {
        let (options, mut windows) = (&run.supplies[feed].options, Vec::new());
        for source in sources {
            let len = source.size().unwrap_or(0);
            let starts: Vec<_> = (next..len).step_by(stride as usize).collect();
            next = next + starts.len() as u64 * stride - len;
            if !source.is_stream(options) && source.can_split(options) {
                let split = |&start: &u64| Source { split: Some(start..start + window), ..source.clone() };
                windows.extend(starts.iter().map(split));
            } else if !starts.is_empty() {
                // Only its start can be reached quickly, so its windows lie end to end there.
                let sources = vec![source.clone()];
                readings.push(SampleReading {
                    feed,
                    sources,
                    most_blocks: starts.len(),
                    longest_row: options.max_row_bytes,
                });
            }
        }
        let longest_row = options.max_row_bytes.min(LONGEST_ROW);
        for sources in windows.chunks(WINDOWS_FOR_A_READER) {
            readings.push(SampleReading { feed, sources: sources.to_vec(), most_blocks: usize::MAX, longest_row });
        }
    }

    run.stage.prepare(&run.side)?;
    let (shuffle, chunk_bytes) = (Shuffle::new(parts, None, settings), window.max(256) as usize);
    settings.watch.begin("sampling", Some(readings.len() as u64));
    each_in_parallel(&readings, shuffle.budget.threads.min(READERS_AT_ONCE), |reading| {
        let options = ReadOptions { max_row_bytes: reading.longest_row, ..run.supplies[reading.feed].options.clone() };
        let pace = Pace { chunk_bytes, remote_chunk_bytes: chunk_bytes, ..settings.pace(true) };
        let unheard = Arc::new(Watch::new(settings.watch.interrupt.clone()));
        _ = catch(|| {
            let reader = Reader::new(reading.sources.clone(), options, pace, unheard)?;
            map_blocks(run.stage, reading, &reader, &shuffle)
        });
        settings.watch.advance(1);
        settings.watch.check()
    })?;
    Ok(shuffle.cuts())
}

fn map_blocks(stage: &dyn Stage, reading: &SampleReading, reader: &Reader, shuffle: &Shuffle) -> Result {
    let (mut mapper, mut block) = (stage.mapper(reading.feed, reader), Block::default());
    let mut blocks = reading.most_blocks;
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
