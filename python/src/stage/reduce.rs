//! One thread's share of the reduce: it sends groups to workers, and writes their lines in the groups' order.
//!
//! The engine shares out keys by their bytes, so a few groups that take long to reduce would all fall to one thread.
//! A thread whose requests prove slow therefore borrows the workers that are idle.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use partwise_base::Result;
use partwise_engine::{Merge, Reducer, RowWriter};
use partwise_store::output::Part;

use super::PythonStage;
use super::pool::Worker;
use crate::wire::{FRAME_BYTES, Failure, Message, MessageKind, put_bytes};

pub struct ReduceTask<'a> {
    stage: &'a PythonStage,
    idle: Vec<Worker>,
    /// The workers that have a request, the oldest first, and since when.
    busy: VecDeque<(Worker, Instant)>,
    /// The most groups in a request. It doubles while requests are quick.
    groups: usize,
    is_slow: bool,
    request: Vec<u8>,
    /// The part and key of the last pair in the request.
    group: Vec<u8>,
}

const SLOW: Duration = Duration::from_millis(50);

impl Reducer for ReduceTask<'_> {
    fn reduce(&mut self, _: &Part, pairs: &mut Merge, out: &mut RowWriter) -> Result {
        self.group.clear();
        let mut goes_on = false;
        while pairs.peek().is_some() {
            let is_rest_of_group = goes_on;
            goes_on = self.write_request(pairs, is_rest_of_group)?;
            // The rest of a group goes to the worker that has its start, which is the last.
            while is_rest_of_group && !self.busy.is_empty() {
                self.await_oldest(out)?;
            }
            let mut worker = self.next_worker(out)?;
            worker.send(MessageKind::Reduce, &self.request);
            self.busy.push_back((worker, Instant::now()));
        }
        while !self.busy.is_empty() {
            self.await_oldest(out)?;
        }
        Ok(())
    }
}

impl Drop for ReduceTask<'_> {
    fn drop(&mut self) {
        for worker in self.idle.drain(..) {
            self.stage.pool.give_back(worker);
        }
    }
}

impl<'a> ReduceTask<'a> {
    pub fn new(stage: &'a PythonStage) -> Self {
        let (idle, busy, request, group) = Default::default();
        Self { stage, idle, busy, groups: 1, is_slow: false, request, group }
    }

    /// The one that finished last, if any is idle.
    fn next_worker(&mut self, out: &mut RowWriter) -> Result<Worker> {
        if self.idle.is_empty() && self.is_slow {
            self.idle.extend(self.stage.pool.take_spare(self.stage.settings().budget().threads)?);
        }
        if self.idle.is_empty() && !self.busy.is_empty() {
            self.await_oldest(out)?;
        }
        self.idle.pop().map_or_else(|| self.stage.pool.take(), Ok)
    }

    /// Returns whether its last group goes on in the next. The rest of a group has a request to itself.
    fn write_request(&mut self, pairs: &mut Merge, is_rest_of_group: bool) -> Result<bool> {
        let mut groups_left = if is_rest_of_group { 0 } else { self.groups };
        self.request.clear();
        self.request.push(0);
        while let Some(pair) = pairs.peek() {
            let starts_group = pair.group() != self.group;
            if self.request.len() >= FRAME_BYTES || starts_group && groups_left == 0 {
                self.request[0] = (!starts_group).into();
                break;
            }
            let mut key = &[][..];
            if starts_group {
                groups_left -= 1;
                pair.group().clone_into(&mut self.group);
                key = &self.group[self.stage.plan.parts.prefix(&self.group).len()..];
            }
            put_bytes(&mut self.request, key);
            put_bytes(&mut self.request, pair.value);
            pairs.advance()?;
        }
        Ok(self.request[0] == 1)
    }

    fn await_oldest(&mut self, out: &mut RowWriter) -> Result {
        let (mut worker, since) = self.busy.pop_front().expect("a worker is busy");
        loop {
            let Message { kind, bytes } = self.stage.pool.receive(&mut worker)?;
            match kind {
                MessageKind::Lines => out.push(&bytes, memchr::memchr_iter(b'\n', &bytes).count() as u64)?,
                MessageKind::Failed => return Err(Failure::from_bytes(&bytes).into()),
                _ => break,
            }
        }
        if since.elapsed() >= SLOW {
            (self.is_slow, self.groups) = (true, self.groups.div_ceil(2));
        } else {
            self.groups = (2 * self.groups).min(FRAME_BYTES);
        }
        self.idle.push(worker);
        Ok(())
    }
}
