//! The reduce phase: each part's merged rows go through a command, through `aggregate`, or straight to its file.

use partwise_base::{Error, Result, quoted};
use partwise_engine::{Flow, Merge, RowWriter};
use partwise_store::output::Part;

use crate::aggregate::ValueAggregator;
use crate::job::{ReducerChoice, StreamJob, TaskCommand};
use crate::lines::lines;
use crate::pairs::PairUnpacker;
use crate::splits::BLOCK_BYTES;
use crate::task::{Task, Tasks};

pub struct Reduce<'a>(pub &'a Tasks<'a>);

/// A command sees its whole part; without one, many threads can share a part.
pub fn flow(job: &StreamJob) -> Flow {
    if let ReducerChoice::Command(_) = job.reducer { Flow::ReduceWholeParts } else { Flow::Reduce }
}

impl partwise_engine::Reducer for Reduce<'_> {
    fn reduce(&mut self, part: &Part, pairs: &mut Merge, out: &mut RowWriter) -> Result {
        let (tasks, mut unpacker) = (self.0, PairUnpacker::new(self.0.job));
        let number = if let Part::Number(number) = part { *number } else { 0 };
        match &tasks.job.reducer {
            ReducerChoice::Identity => copy(tasks.job, &mut unpacker, pairs, out)?,
            ReducerChoice::Aggregate => aggregate(tasks.job, &mut unpacker, pairs, out)?,
            ReducerChoice::Command(command) => {
                tasks.run(number, None, |task| pipe(task, command, &mut unpacker, pairs, out))?
            }
        }
        tasks.count("Reduce input groups", unpacker.groups);
        tasks.count("Reduce input records", unpacker.rows);
        Ok(())
    }
}

fn copy(job: &StreamJob, unpacker: &mut PairUnpacker, pairs: &mut Merge, out: &mut RowWriter) -> Result {
    let (mut text, mut rows) = (Vec::new(), 0);
    while let Some(pair) = pairs.peek() {
        let row = unpacker.row(pair);
        job.output.join.apply(row.key, row.value, &mut text);
        rows += 1;
        if text.len() >= BLOCK_BYTES {
            out.push(&text, std::mem::take(&mut rows))?;
            text.clear();
        }
        pairs.advance()?;
    }
    out.push(&text, rows)
}

fn aggregate(job: &StreamJob, unpacker: &mut PairUnpacker, pairs: &mut Merge, out: &mut RowWriter) -> Result {
    let (mut open, mut id, mut text) = (None, Vec::new(), Vec::new());
    let mut write = |id: &[u8], whole: ValueAggregator, out: &mut RowWriter| {
        text.clear();
        job.output.join.apply(id, whole.result().as_bytes(), &mut text);
        out.push(&text, 1)
    };
    while let Some(pair) = pairs.peek() {
        let row = unpacker.row(pair);
        open.take_if(|_| row.starts_group).map_or(Ok(()), |whole| write(&id, whole, out))?;
        let aggregate = match &mut open {
            Some(aggregate) => aggregate,
            none => {
                let (aggregate, new_id) = ValueAggregator::of(row.key)?;
                new_id.clone_into(&mut id);
                none.insert(aggregate)
            }
        };
        aggregate.add(row.value).map_err(|problem| {
            Error::failed(format_args!("aggregate: the value {} of {} {problem}", quoted(row.value), quoted(row.key)))
        })?;
        out.check_interrupt()?;
        pairs.advance()?;
    }
    open.map_or(Ok(()), |whole| write(&id, whole, out))
}

/// As in Hadoop, a reducer without rows is run and must succeed, but what it prints and counts is dropped.
fn pipe(
    task: &Task,
    command: &TaskCommand,
    unpacker: &mut PairUnpacker,
    pairs: &mut Merge,
    out: &mut RowWriter,
) -> Result {
    let job = task.tasks.job;
    let mut reducer = task.start(command, &job.rules)?;
    if pairs.peek().is_none() {
        return reducer.finish(&mut |_| Ok(())).map(drop);
    }
    let mut text = Vec::new();
    let mut take = |block: &[u8]| {
        text.clear();
        let rows = lines(block).map(|line| job.protocol.reduce_output.apply(line));
        let count =
            rows.map(|(key, value)| job.output.join.apply(key, value, &mut text)).fold(0, |count, ()| count + 1);
        out.push(&text, count)
    };
    while let Some(pair) = pairs.peek() {
        let row = unpacker.row(pair);
        job.protocol.reduce_input.apply(row.key, row.value, &mut reducer.input);
        reducer.send_if_due(&mut take)?;
        pairs.advance()?;
    }
    task.tasks.add(&reducer.finish(&mut take)?);
    Ok(())
}
