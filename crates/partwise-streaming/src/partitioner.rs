//! A partitioner that is a command: `key<TAB>value` lines in, a part number for each out.
//! It may answer as late as it likes, so rows wait in a queue and nothing waits for an answer.

use std::io;

use partwise_base::{Error, Result, quoted};

use crate::job::{Rules, TaskCommand};
use crate::lines::{Joiner, lines};
use crate::process::Process;
use crate::queue::PairQueue;
use crate::task::Task;

/// Takes a row with its part.
pub trait Routed: FnMut(u32, &[u8], &[u8]) -> Result {}
impl<T: FnMut(u32, &[u8], &[u8]) -> Result> Routed for T {}

pub struct Script<'a> {
    task: &'a Task<'a>,
    process: Process<'a>,
    join: Joiner,
    waiting: Waiting<'a>,
}

struct Waiting<'a> {
    rows: PairQueue<'a>,
    parts: u32,
    name: String,
}

impl<'a> Script<'a> {
    pub fn start(task: &'a Task<'a>, command: &TaskCommand, memory: usize) -> Result<Self> {
        let job = task.tasks.job;
        // If it stops reading, it will be short of answers, which is the better message.
        let process = task.start(command, &Rules { may_fail: false, may_stop_reading: true, ..job.rules.clone() })?;
        let rows = PairQueue::new((memory / 4).min(4 << 20), &task.tasks.settings.temp_dir);
        let waiting = Waiting { rows, parts: job.reduces, name: process.name().into() };
        Ok(Self { task, process, join: Joiner::With(b"\t".into()), waiting })
    }

    #[inline]
    pub fn push(&mut self, key: &[u8], value: &[u8], out: &mut impl Routed) -> Result {
        self.waiting.rows.push(key, value).map_err(cannot_spill)?;
        self.join.apply(key, value, &mut self.process.input);
        self.process.send_if_due(&mut |block| self.waiting.answer(block, out))
    }

    pub fn finish(mut self, out: &mut impl Routed) -> Result {
        self.task.tasks.add(&self.process.finish(&mut |block| self.waiting.answer(block, out))?);
        match self.waiting.rows.pop().map_err(cannot_spill)? {
            Some(row) => Err(self.process.failure(format_args!(
                "printed fewer lines than it was given: there is no part for the key {}",
                quoted(row.key)
            ))),
            None => Ok(()),
        }
    }
}

impl Waiting<'_> {
    fn answer(&mut self, block: &[u8], out: &mut impl Routed) -> Result {
        for line in lines(block) {
            let Some(row) = self.rows.pop().map_err(cannot_spill)? else {
                return Err(Error::failed(format_args!("{} printed more lines than it was given", self.name)));
            };
            let part = str::from_utf8(line.trim_ascii()).ok().and_then(|digits| digits.parse().ok());
            let Some(part) = part.filter(|&part| part < self.parts) else {
                return Err(Error::failed(format_args!(
                    "{} gave {} for the key {}, but a part is a number from 0 to {}; -numReduceTasks sets how many there are",
                    self.name,
                    quoted(line),
                    quoted(row.key),
                    self.parts - 1
                )));
            };
            out(part, row.key, row.value)?;
        }
        Ok(())
    }
}

fn cannot_spill(cause: io::Error) -> Error {
    Error::io("spill", "the rows that wait for the partitioner (--temp-dir sets the folder)", cause)
}
