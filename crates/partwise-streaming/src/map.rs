//! The map phase: each thread runs one split's task after another, into the shuffle or straight into a part.

use std::io::Write;
use std::sync::Mutex;

use partwise_base::{Result, lock};
use partwise_engine::{Collector, Settings, Shuffle, catch, in_parallel};
use partwise_store::output::{Part, PartFiles};

use crate::job::{PartitionerChoice, StreamJob, TaskCommand};
use crate::lines::{Joiner, LineEnd, lines};
use crate::pairs::{PairPacker, PairUnpacker};
use crate::partitioner::Script;
use crate::process::Process;
use crate::splits::{BLOCK_BYTES, Split, is_plain_file};
use crate::task::{Task, Tasks};

pub const INPUT_ROWS: &str = "Map input records";
const BOM: &[u8] = b"\xEF\xBB\xBF";

/// Takes a key and a value.
trait TakePair: FnMut(&[u8], &[u8]) -> Result {}
impl<T: FnMut(&[u8], &[u8]) -> Result> TakePair for T {}

pub fn map_splits<'a>(tasks: &'a Tasks<'a>, splits: &[Split], shuffle: &Shuffle, files: &PartFiles) -> Result {
    let job = tasks.job;
    tasks.watch().begin("mapping", splits.iter().map(|split| split.source.size().and(Some(len(split)))).sum());
    // A thread's memory is shared evenly by its collector, a combiner's shuffle and a partitioner's queue.
    let shares =
        1 + usize::from(job.combiner.is_some()) + usize::from(matches!(job.partitioner, PartitionerChoice::Command(_)));
    let (memory, queue) = (shuffle.budget.work / shares, Mutex::new((0..).zip(splits)));
    let work = || {
        let mut out = Collector::new(shuffle, memory);
        for (number, split) in std::iter::from_fn(|| lock(&queue).next()) {
            tasks.run(number, Some(split), |task| match &job.combiner {
                _ if job.reduces == 0 => map_to_part(task, split, files),
                Some(combiner) => map_and_combine(task, split, combiner, &mut out, memory),
                None => map_and_route(task, split, &mut out, memory),
            })?;
        }
        out.seal()
    };
    in_parallel(shuffle.budget.threads.min(splits.len()), || catch(work).map_err(|error| tasks.fail(error)))
        .into_iter()
        .collect()
}

fn len(split: &Split) -> u64 {
    split.range.end - split.range.start
}

fn map_to_part(task: &Task, split: &Split, files: &PartFiles) -> Result {
    let (file, mut text, mut rows) = (files.part(&Part::Number(task.number)), Vec::new(), 0);
    map(task, split, &mut |key: &[u8], value: &[u8]| {
        task.tasks.job.output.join.apply(key, value, &mut text);
        rows += 1;
        if text.len() >= BLOCK_BYTES {
            if files.append(&file, &text, std::mem::take(&mut rows)) {
                files.flush(&file)?;
            }
            text.clear();
        }
        Ok(())
    })?;
    files.append(&file, &text, rows);
    files.close(&file)
}

fn map_and_route(task: &Task, split: &Split, out: &mut Collector, memory: usize) -> Result {
    let job = task.tasks.job;
    let mut packer = PairPacker::new(job, split.place, task.tasks.maps);
    let mut routed = |part: u32, key: &[u8], value: &[u8]| packer.push(out, part, key, value);
    match &job.partitioner {
        PartitionerChoice::Hash(hash) => {
            map(task, split, &mut |key: &[u8], value: &[u8]| routed(hash.part(key, job.reduces), key, value))
        }
        PartitionerChoice::Command(command) => {
            let mut script = Script::start(task, command, memory)?;
            map(task, split, &mut |key: &[u8], value: &[u8]| script.push(key, value, &mut routed))?;
            script.finish(&mut routed)
        }
    }
}

/// The combiner runs exactly once for each of the task's parts that has rows, so that memory cannot change its input.
fn map_and_combine(task: &Task, split: &Split, combiner: &TaskCommand, out: &mut Collector, memory: usize) -> Result {
    let (tasks, job, parts) = (task.tasks, task.tasks.job, out.shuffle.parts);
    let sorted = Shuffle::new(parts, None, &Settings { threads: 1, memory, ..tasks.settings.clone() });
    let mut unsorted = Collector::new(&sorted, sorted.budget.work);
    map_and_route(task, split, &mut unsorted, memory)?;
    unsorted.seal()?;
    drop(unsorted);

    let (mut packer, mut unpacker, mut printed) =
        (PairPacker::new(job, split.place, tasks.maps), PairUnpacker::new(job), 0);
    let mut take = |part: u32, block: &[u8]| {
        lines(block).map(|line| job.protocol.reduce_output.apply(line)).try_for_each(|(key, value)| {
            printed += 1;
            packer.push(out, part, key, value)
        })
    };
    let mut running: Option<(u32, Process)> = None;
    sorted.drain(|pair| {
        let part = if let Part::Number(part) = parts.part(pair.key) { part } else { 0 };
        if let Some((earlier, mut process)) = running.take_if(|(earlier, _)| *earlier != part) {
            tasks.add(&process.finish(&mut |block| take(earlier, block))?);
        }
        let (_, process) = match &mut running {
            Some(running) => running,
            none => none.insert((part, task.start(combiner, &job.rules)?)),
        };
        let row = unpacker.row(pair);
        job.protocol.reduce_input.apply(row.key, row.value, &mut process.input);
        process.send_if_due(&mut |block| take(part, block))
    })?;
    if let Some((part, mut process)) = running {
        tasks.add(&process.finish(&mut |block| take(part, block))?);
    }
    tasks.count("Combine input records", unpacker.rows);
    tasks.count("Combine output records", printed);
    Ok(())
}

/// Passes the split's rows through the mapper, if there is one.
fn map<E: TakePair>(task: &Task, split: &Split, emit: &mut E) -> Result {
    let (tasks, job) = (task.tasks, task.tasks.job);
    let mut mapper = job.mapper.as_ref().map(|command| task.start(command, &job.rules)).transpose()?;
    let (mut read, mut emitted, is_plain) = (0, 0, is_plain_file(split.source));
    let mut take = |block: &[u8], emit: &mut E| {
        lines(block).map(|line| job.protocol.map_output.apply(line)).try_for_each(|(key, value)| {
            emitted += 1;
            emit(key, value)
        })
    };
    job.splitting.read(split, &tasks.settings.watch, |offset, block| {
        tasks.watch().advance(if is_plain { block.len() as u64 } else { 0 });
        match &mut mapper {
            Some(mapper) if passes_unchanged(job, offset, block) => {
                read += memchr::memchr_iter(b'\n', block).count() as i64;
                mapper.send(block, &mut |block| take(block, emit))?;
            }
            Some(mapper) => {
                read += each_row(job, offset, block, &mut |key: &[u8], value: &[u8]| {
                    job.protocol.map_input.apply(key, value, &mut mapper.input);
                    mapper.send_if_due(&mut |block| take(block, emit))
                })?;
            }
            None => read += each_row(job, offset, block, emit)?,
        }
        tasks.check()
    })?;
    if let Some(mapper) = &mut mapper {
        tasks.add(&mapper.finish(&mut |block| take(block, emit))?);
    }
    tasks.watch().advance(if is_plain { 0 } else { len(split) });
    tasks.count(INPUT_ROWS, read);
    tasks.count("Map output records", if mapper.is_some() { emitted } else { read });
    Ok(())
}

/// Whether [`each_row`] would give a mapper the very bytes of the block.
fn passes_unchanged(job: &StreamJob, offset: u64, block: &[u8]) -> bool {
    (job.input.is_none() && job.protocol.map_input == Joiner::ValueOnly && job.splitting.ending() == LineEnd::Any)
        && !(offset == 0 && block.starts_with(BOM))
        && block.ends_with(b"\n")
        && memchr::memchr(b'\r', block).is_none()
}

/// Emits the rows of a block that stands at `offset` in its file, and counts them.
fn each_row(job: &StreamJob, offset: u64, block: &[u8], emit: &mut impl TakePair) -> Result<i64> {
    if offset == 0 && block == BOM {
        return Ok(0);
    }
    let needs_offsets = job.mapper.is_none() || job.protocol.map_input != Joiner::ValueOnly;
    let (mut rows, mut digits) = (0, Vec::new());
    for (at, line) in job.splitting.ending().lines(block) {
        let offset = offset + at as u64;
        let line = line.strip_prefix(BOM).filter(|_| offset == 0).unwrap_or(line);
        if needs_offsets && job.input.is_none() {
            digits.clear();
            _ = write!(digits, "{offset}");
        }
        let (key, value) = job.input.as_ref().map_or((&digits[..], line), |cut| cut.apply(line));
        emit(key, value)?;
        rows += 1;
    }
    Ok(rows)
}
