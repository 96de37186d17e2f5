//! The map phase of one feed: every thread takes blocks from the reader and gives them to a mapper of its own.

use partwise_base::counters::{Counters, Mark};
use partwise_base::{Error, ErrorKind, Result};
use partwise_format::input::{Block, Reader};
use partwise_store::output::PartFiles;

use crate::direct::{Bypass, Direct};
use crate::{Collector, Earliest, Mapper, Rejects, Settings, Shuffle, SkewTally, Stage, Supply, catch, in_parallel};

pub struct MapPhase<'a> {
    pub stage: &'a dyn Stage,
    /// The stage's index in its job, and the feed's in the stage.
    pub number: usize,
    pub feed: usize,
    pub supply: &'a Supply,
    pub shuffle: &'a Shuffle,
    /// If given, copied rows go straight to these files, and not through the shuffle.
    pub direct: Option<&'a PartFiles>,
    pub rejects: &'a Rejects,
}

#[derive(Default)]
pub struct MappedFeed {
    pub counters: Counters,
    /// Empty unless this is a dry run.
    pub tally: SkewTally,
    /// The lines that the reader passed.
    pub lines: u64,
}

/// Fills the shuffle with runs.
pub fn map_feed(phase: &MapPhase, settings: &Settings) -> Result<MappedFeed> {
    map_all(phase, settings).map_err(|error| match phase.supply.input {
        Some(input) => phase.stage.explain(input, error),
        None => error,
    })
}

fn map_all(phase: &MapPhase, settings: &Settings) -> Result<MappedFeed> {
    let reader = phase.supply.open(phase.direct.is_some(), settings)?;
    let budget = phase.shuffle.budget;
    let bypass = phase.direct.map(|files| Bypass { files, budget, turns: Default::default(), end: Default::default() });
    let workers = Workers { phase, reader: &reader, bypass: bypass.as_ref(), settings, failure: Earliest::default() };
    let results = in_parallel(budget.threads, || workers.work());
    settings.watch.check()?;
    match workers.failure.get() {
        Some(Stop::Failed(error)) => return Err(error),
        Some(Stop::TooManyBadRows) => return Err(phase.rejects.failure(&reader)),
        None => {}
    }

    let mut mapped = MappedFeed { lines: reader.lines(), counters: reader.counters(), ..MappedFeed::default() };
    if !phase.supply.is_counted {
        (mapped.counters.read, mapped.counters.skipped) = (0, 0);
    }
    for (counters, tally) in &results {
        mapped.counters.add(counters);
        if let Some(tally) = tally {
            mapped.tally.add(tally);
        }
    }
    Ok(mapped)
}

/// What the threads share.
struct Workers<'a> {
    phase: &'a MapPhase<'a>,
    reader: &'a Reader,
    bypass: Option<&'a Bypass<'a>>,
    settings: &'a Settings,
    /// Ranked by source and line.
    failure: Earliest<(usize, u64), Stop>,
}

#[derive(Clone)]
enum Stop {
    Failed(Error),
    /// Another thread may yet find an earlier one, so the error is made when all have stopped.
    TooManyBadRows,
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl Workers<'_> {
    fn work(&self) -> (Counters, Option<SkewTally>) {
        let MapPhase { stage, feed, shuffle, rejects, .. } = *self.phase;
        let mut out = Collector::new(shuffle, shuffle.budget.work);
        out.feed = (stage.plan().feeds.len() > 1).then_some(feed as u16);
        out.direct = self.bypass.map(Direct::new);
        out.tally = self.settings.dry_run.then(SkewTally::default);
        let (mut mapper, mut set_aside) = (stage.mapper(feed, self.reader), rejects.collector());
        let mut block = Block::default();
        // After a failure the loop goes on, because an earlier source may hold an earlier one.
        while self.reader.next(&mut block) {
            if let Err(stop) = self.map_block(&mut *mapper, &mut block, &mut out, &mut set_aside) {
                // A block that only lost its turn must not outrank the failure that it waited for.
                let lost_turn = matches!(&stop, Stop::Failed(error) if error.kind() == ErrorKind::Interrupted);
                self.failure.offer(if lost_turn { (usize::MAX, 1) } else { (block.source, block.first_line) }, || stop);
                self.reader.stop_at(block.source);
                if let Some(bypass) = self.bypass {
                    bypass.turns.abandon(block.sequence);
                }
            }
        }
        for (column, _) in block.json_keys.iter().enumerate().filter(|(_, seen)| **seen) {
            out.counters.marks.insert(Mark::JsonKey(column));
        }
        drop(block);
        if self.failure.get().is_none()
            && let Err(error) =
                catch(|| mapper.finish(&mut out)).and_then(|()| out.seal()).and_then(|()| set_aside.seal())
        {
            self.failure.offer((usize::MAX, 0), || error.into());
        }
        (out.counters, out.tally)
    }

    fn map_block(
        &self,
        mapper: &mut dyn Mapper,
        block: &mut Block,
        out: &mut Collector,
        set_aside: &mut Collector,
    ) -> std::result::Result<(), Stop> {
        let MapPhase { number, supply, rejects, .. } = *self.phase;
        self.settings.watch.check()?;
        out.direct.take_if(|direct| !direct.begin_block(block.sequence));
        if supply.is_counted {
            out.counters.read += (block.rows.len() + block.bad.len()) as u64 + block.skipped + block.filtered;
            out.counters.filtered += block.filtered;
            out.counters.skipped += block.skipped;
        }
        if block.layout.has_keys() && !block.rows.is_empty() {
            out.counters.marks.insert(Mark::JsonRow);
        }
        let mapped = if block.rows.is_empty() { Ok(()) } else { catch(|| mapper.map(block, out)) };
        if !supply.may_have_bad_rows() {
            crate::rejects::refuse_bad_rows(block, self.reader)?;
        }
        out.counters.rejected += block.bad.len() as u64;
        if !rejects.take(block, self.reader, number, set_aside)? {
            return Err(Stop::TooManyBadRows);
        }
        mapped?;
        if let Some(fault) = block.fault.take() {
            return Err(fault.into());
        }
        if let Some(direct) = &mut out.direct {
            direct.end_block()?;
        }
        Ok(())
    }
}
