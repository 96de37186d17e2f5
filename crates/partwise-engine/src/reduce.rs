//! The reduce phase: the keys are cut into ranges, and every thread merges and reduces one range after another.
//! Ranges are cut inside parts too, so one huge part still uses every thread.

use std::sync::Mutex;

use partwise_base::counters::Counters;
use partwise_base::{Result, lock};
use partwise_store::output::{Part, PartFiles};

use crate::merge::KeyRange;
use crate::run::Run;
use crate::turns::Turns;
use crate::write::SharedFiles;
use crate::{Earliest, Flow, Merge, Parts, Reducer, RowWriter, Shuffle, Stage, catch, hash, in_parallel};

pub struct Reduction<'a> {
    pub stage: &'a dyn Stage,
    pub files: &'a PartFiles,
    pub lead: Option<fn(&Part, &mut Vec<u8>)>,
    /// Whether the job replaces only the parts that it has pairs for.
    pub is_update: bool,
    pub share: Share,
    /// Where ranges start, if that was settled before the map.
    pub cuts: Option<Vec<Vec<u8>>>,
}

/// Which parts this process reduces, where a cluster shares them out.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    pub index: u32,
    pub count: u32,
}

impl Share {
    pub const ALL: Self = Self { index: 0, count: 1 };

    /// The index of the share that has `part`.
    pub fn of(part: &Part, count: u32) -> u32 {
        match part {
            Part::Number(number) => number % count,
            _ => hash::part(hash::text(part.to_string().as_bytes()), count),
        }
    }

    fn has(self, part: &Part) -> bool {
        Self::of(part, self.count) == self.index
    }
}

/// A range of keys; with its part, where the keys themselves do not say or there may be none.
struct RangeTask {
    range: KeyRange,
    part: Option<Part>,
}

/// Empties `shuffle` into the files. Parts with no rows may be left without one.
pub fn reduce_runs(shuffle: &Shuffle, reduction: Reduction) -> Result<Counters> {
    let Reduction { stage, files, lead, is_update, share, cuts } = reduction;
    let runs = shuffle.take_runs()?;
    let cuts = cuts.unwrap_or_else(|| shuffle.cuts());
    let is_by_part = stage.plan().flow == Flow::ReduceWholeParts;
    let mut tasks = if is_by_part {
        for part in &stage.plan().expected {
            let mut prefix = Vec::new();
            Parts::put_name(&mut prefix, &[], &part.to_string());
            shuffle.add_name(&prefix)?;
        }
        part_tasks(shuffle, cuts)
    } else {
        even_tasks(shuffle, &runs, cuts)
    };
    tasks.retain(|task| task.part.as_ref().is_none_or(|part| share.has(part)));
    let turns = (!is_by_part || files.is_one_stream()).then(Turns::default);
    let waiting_rows = shuffle.budget.waiting_rows();
    let shared = SharedFiles { files, turns, open: Mutex::default(), lead, waiting_rows, watch: &shuffle.watch };

    shuffle.watch.begin("reducing", Some(shuffle.bytes() as u64));
    let (queue, failure) = (Mutex::new(with_own_runs(&tasks, runs)), Earliest::default());
    let results = in_parallel(shuffle.budget.threads.min(tasks.len()), || {
        let (mut reducer, mut out) = (stage.reducer(), RowWriter::new(&shared));
        while failure.get().is_none() {
            let Some((turn, task, runs)) = lock(&queue).next() else { break };
            out.begin_range(turn);
            if let Err(error) = catch(|| reduce_task(task, &runs, shuffle, is_update, &mut *reducer, &mut out)) {
                failure.offer(turn, || error);
                if let Some(turns) = &shared.turns {
                    turns.abandon(turn);
                }
            }
            shuffle.watch.advance((shuffle.bytes() / tasks.len()) as u64);
        }
        out.counters
    });
    if let Some(error) = failure.get() {
        return Err(error);
    }
    let mut counters = Counters::default();
    for more in &results {
        counters.add(more);
    }
    Ok(counters)
}

/// Numbers the tasks, which are in key order, and gives each the pages that it needs. What the merge has passed is thus
/// freed while it goes on, and that memory can hold the output on its way to the disk (`sort` benchmark).
fn with_own_runs(tasks: &[RangeTask], mut runs: Vec<Run>) -> impl Iterator<Item = (u64, &RangeTask, Vec<Run>)> {
    (0..).zip(tasks).map(move |(turn, task)| {
        let KeyRange { low, high } = &task.range;
        (turn, task, runs.iter_mut().map(|run| run.take_pages(run.pages_between(low, high.as_deref()))).collect())
    })
}

fn reduce_task(
    task: &RangeTask,
    runs: &[Run],
    shuffle: &Shuffle,
    is_update: bool,
    reducer: &mut dyn Reducer,
    out: &mut RowWriter,
) -> Result {
    shuffle.watch.check()?;
    let mut pairs = Merge::new(runs, &task.range, &shuffle.spill)?;
    if let Some(part) = &task.part {
        out.begin_part(part);
        // A reducer may write a header for an empty part, which would then replace the stored one.
        if pairs.peek().is_some() || !is_update {
            reducer.reduce(part, &mut pairs, out)?;
        }
        return out.end_range();
    }
    while let Some(pair) = pairs.peek() {
        let (part, prefix) = (shuffle.parts.part(pair.key), shuffle.parts.prefix(pair.key).to_vec());
        out.begin_part(&part);
        pairs.hold_to(&prefix);
        reducer.reduce(&part, &mut pairs, out)?;
        while pairs.peek().is_some() {
            pairs.advance()?;
        }
        pairs.hold_to(&[]);
    }
    out.end_range()
}

fn ranges(cuts: Vec<Vec<u8>>) -> impl Iterator<Item = KeyRange> {
    let highs = cuts.clone().into_iter().map(Some).chain([None]);
    std::iter::once(Vec::new()).chain(cuts).zip(highs).map(|(low, high)| KeyRange { low, high })
}

/// A task for each part.
fn part_tasks(shuffle: &Shuffle, mut cuts: Vec<Vec<u8>>) -> Vec<RangeTask> {
    let parts: Vec<_> = match shuffle.parts {
        Parts::Named => {
            let prefixes = shuffle.name_prefixes();
            cuts = prefixes.iter().skip(1).cloned().collect();
            prefixes.iter().map(|prefix| Parts::Named.part(prefix)).collect()
        }
        Parts::Numbered(count) | Parts::Ranges(count) => {
            for number in (1..count).filter(|_| shuffle.parts == Parts::Numbered(count)) {
                shuffle.parts.put_number(cuts.push_mut(Vec::new()), number);
            }
            (0..count).map(Part::Number).collect()
        }
    };
    let nothing = std::iter::repeat(KeyRange { low: Vec::new(), high: Some(Vec::new()) });
    parts
        .into_iter()
        .zip(ranges(cuts).chain(nothing))
        .map(|(part, range)| RangeTask { range, part: Some(part) })
        .collect()
}

/// Tasks of about equal size, cut at the first groups of pages, and wherever a range of the output starts.
fn even_tasks(shuffle: &Shuffle, runs: &[Run], output_cuts: Vec<Vec<u8>>) -> Vec<RangeTask> {
    let mut fences: Vec<_> = runs.iter().flat_map(|run| run.fences.iter()).collect();
    fences.sort();
    // A task reads up to a page in vain at each end of each run, so it should span several pages of each.
    let affordable = (shuffle.budget.waiting_rows() / shuffle.budget.page).max(1);
    let pages = (4 * runs.len()).max(16).min(affordable).min(fences.len() / (4 * shuffle.budget.threads) + 1);
    let mut cuts: Vec<_> =
        fences.into_iter().step_by(pages).skip(1).map(Vec::from).chain(output_cuts.iter().cloned()).collect();
    cuts.sort();
    cuts.dedup();
    let part = |low: &[u8]| Part::Number(output_cuts.partition_point(|cut| &cut[..] <= low) as u32);
    ranges(cuts)
        .map(|range| RangeTask { part: matches!(shuffle.parts, Parts::Ranges(_)).then(|| part(&range.low)), range })
        .collect()
}
