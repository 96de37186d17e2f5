//! The map phase: every thread takes blocks from the reader and gives them to a mapper of its own.

use partwise_base::counters::{Counters, Mark};
use partwise_base::{Error, ErrorKind, Result};
use partwise_format::input::{Block, Reader};
use partwise_store::output::PartFiles;

use crate::direct::{Bypass, Direct};
use crate::tally::Tally;
use crate::{Collector, First, Job, Mapper, Rejects, Settings, Shuffle, Skew, catch, in_parallel};

pub struct Mapped {
    pub counters: Counters,
    pub rejects: Rejects,
    /// Only of a dry run.
    pub skew: Option<Skew>,
}

/// Fills `shuffle` with runs; or, given `direct` and a reader that keeps order, copies rows straight to their files.
pub fn map_input(
    job: &dyn Job,
    reader: &Reader,
    shuffle: &Shuffle,
    direct: Option<&PartFiles>,
    settings: &Settings,
) -> Result<Mapped> {
    let rejects = Rejects::new(settings.max_bad, shuffle);
    let (turns, end, failure) = Default::default();
    let bypass = direct.map(|files| Bypass { files, budget: shuffle.budget, turns, end });
    let phase = Phase { job, reader, shuffle, bypass: bypass.as_ref(), settings, rejects: &rejects, failure };
    let results = in_parallel(shuffle.budget.threads, || phase.work());
    settings.watch.check()?;
    if let Some(failure) = phase.failure.get() {
        return Err(failure.unwrap_or_else(|| rejects.failure(reader)));
    }

    let (mut counters, mut tally) = (Counters::default(), Tally::default());
    for (more, more_tally) in &results {
        counters.add(more);
        more_tally.iter().for_each(|more| tally.add(more));
    }
    counters.used = counters.read - counters.skipped - counters.rejected - counters.filtered;
    let skew = settings.dry_run.then(|| tally.skew(job.plan().parts, |key| job.describe_key(key)));
    Ok(Mapped { counters, rejects, skew })
}

struct Phase<'a> {
    job: &'a dyn Job,
    reader: &'a Reader,
    shuffle: &'a Shuffle,
    bypass: Option<&'a Bypass<'a>>,
    settings: &'a Settings,
    rejects: &'a Rejects,
    /// Ranked by source and line. `None` stands for too many bad rows, of which the first may be yet to be found.
    failure: First<(usize, u64), Option<Error>>,
}

impl Phase<'_> {
    fn work(&self) -> (Counters, Option<Tally>) {
        let mut out = Collector::new(self.shuffle, self.shuffle.budget.work);
        out.direct = self.bypass.map(Direct::new);
        out.tally = self.settings.dry_run.then(Tally::default);
        let (mut mapper, mut rejects, mut block) =
            (self.job.mapper(self.reader), self.rejects.collector(), Block::default());
        // After a failure the loop goes on, because an earlier source may hold an earlier one.
        while self.reader.next(&mut block) {
            if let Err(failure) = self.map_block(&mut *mapper, &mut block, &mut out, &mut rejects) {
                // A block that only lost its turn must not outrank the failure that it waited for.
                let is_cause = failure.as_ref().is_none_or(|error| error.kind() != ErrorKind::Interrupted);
                self.failure
                    .offer(if is_cause { (block.source, block.first_line) } else { (usize::MAX, 1) }, || failure);
                self.reader.stop_at(block.source);
                self.bypass.inspect(|bypass| bypass.turns.abandon(block.sequence));
            }
        }
        out.counters
            .marks
            .extend((0..).zip(&block.json_keys).filter(|(_, seen)| **seen).map(|(column, _)| Mark::JsonKey(column)));
        drop(block);
        if self.failure.get().is_none()
            && let Err(error) =
                catch(|| mapper.finish(&mut out)).and_then(|()| out.seal()).and_then(|()| rejects.seal())
        {
            self.failure.offer((usize::MAX, 0), || Some(error));
        }
        (out.counters, out.tally)
    }

    fn map_block(
        &self,
        mapper: &mut dyn Mapper,
        block: &mut Block,
        out: &mut Collector,
        rejects: &mut Collector,
    ) -> std::result::Result<(), Option<Error>> {
        self.settings.watch.check()?;
        out.direct.take_if(|direct| !direct.takes(block.sequence));
        out.counters.read += (block.rows.len() + block.bad.len()) as u64 + block.skipped;
        out.counters.skipped += block.skipped;
        if block.layout.has_keys() && !block.rows.is_empty() {
            out.counters.marks.insert(Mark::JsonRow);
        }
        let mapped = if block.rows.is_empty() { Ok(()) } else { catch(|| mapper.map(block, out)) };
        out.counters.rejected += block.bad.len() as u64;
        if !self.rejects.take(block, self.reader, rejects)? {
            return Err(None);
        }
        mapped.and(block.fault.take().map_or(Ok(()), Err))?;
        Ok(out.direct.as_mut().map_or(Ok(()), |direct| direct.end_block(block.sequence))?)
    }
}
