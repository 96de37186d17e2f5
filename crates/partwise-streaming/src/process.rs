//! A running command. One thread serves all three of its pipes, so none can block another, whatever it buffers.
//! It is killed when it is dropped, and nothing that it started outlives it.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use partwise_base::counters::Counters;
use partwise_base::{Error, Result};
use partwise_platform::Exit;
use partwise_platform::child::Piped;

use crate::job::{MAY_STOP_READING, Rules};
use crate::lines::{Cutter, LineEnd};
use crate::splits::BLOCK_BYTES;
use crate::stderr::Said;

/// Takes a block of whole lines that a command printed.
pub type Listener<'a> = dyn FnMut(&[u8]) -> Result + 'a;

pub struct Process<'a> {
    /// Lines on their way to the command. Add to it, then call [`Self::send_if_due`].
    pub input: Vec<u8>,
    /// Who it is, in a message.
    name: String,
    child: Piped,
    stdout: Cutter<'static>,
    stderr: Cutter<'static>,
    said: Said,
    offered: u64,
    rules: Rules,
    /// Fails once the job has, or is interrupted.
    check: &'a (dyn Fn() -> Result + Sync),
}

/// Room for two blocks, so that the command and its thread seldom wait for each other.
const PIPE_BYTES: usize = 2 * BLOCK_BYTES;
/// As in Hadoop, a command may leave a small input unread. This is well above what a pipe holds, so that the verdict on
/// `head` does not depend on timing.
const SMALL_INPUT: u64 = 2 * PIPE_BYTES as u64;
/// How long a silent command is left before the next look at the job and the clock.
const TICK: Duration = Duration::from_millis(50);

impl<'a> Process<'a> {
    pub fn start(
        program: &Path,
        prepare: &dyn Fn(&mut Command),
        name: String,
        rules: Rules,
        check: &'a (dyn Fn() -> Result + Sync),
    ) -> io::Result<Self> {
        let child = Piped::start(program, prepare, PIPE_BYTES)?;
        let [stdout, stderr] =
            [BLOCK_BYTES, 16 << 10].map(|bytes| Cutter::new(LineEnd::Any, bytes, rules.max_row_bytes));
        Ok(Self { input: Vec::new(), name, child, stdout, stderr, said: Said::default(), offered: 0, rules, check })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    #[inline(always)]
    pub fn send_if_due(&mut self, listener: &mut Listener) -> Result {
        if self.input.len() < BLOCK_BYTES { Ok(()) } else { self.send(&[], listener) }
    }

    /// Sends what is in [`Self::input`], then `more`.
    pub fn send(&mut self, more: &[u8], listener: &mut Listener) -> Result {
        let mut input = std::mem::take(&mut self.input);
        for mut bytes in [&input[..], more] {
            self.offered += bytes.len() as u64;
            let mut heard = Instant::now();
            while !bytes.is_empty() && self.child.stdin.is_some() {
                self.serve(&mut bytes, &mut heard, listener)?;
            }
            if !bytes.is_empty() {
                // Its own reason for stopping is the better message.
                self.wait(listener)?;
                if self.offered > SMALL_INPUT && !self.rules.may_stop_reading {
                    return Err(self.failure(format_args!(
                        "stopped reading its input (broken pipe); if it is meant to, pass -D {MAY_STOP_READING}=0"
                    )));
                }
            }
        }
        input.clear();
        self.input = input;
        Ok(())
    }

    /// Ends its input, hears it out, and returns its counters.
    pub fn finish(&mut self, listener: &mut Listener) -> Result<Counters> {
        self.send(&[], listener)?;
        self.wait(listener)?;
        Ok(std::mem::take(&mut self.said.counters))
    }

    pub fn failure(&self, problem: impl Display) -> Error {
        Error::failed(format_args!("{} {problem}{}", self.name, self.said.last_words()))
    }

    fn wait(&mut self, listener: &mut Listener) -> Result {
        self.child.stdin = None;
        let (mut heard, mut pause) = (Instant::now(), Duration::from_micros(50));
        loop {
            let is_silent = self.child.stdout.is_none() && self.child.stderr.is_none();
            let is_over =
                if is_silent { self.has_succeeded()? } else { self.serve(&mut &[][..], &mut heard, listener)? };
            // What it left running may hold stderr open for ever, but may still have rows to print.
            if is_over && self.child.stdout.is_none() {
                return Ok(());
            }
            if is_silent {
                self.check_patience(heard)?;
                std::thread::sleep(pause);
                pause = TICK.min(2 * pause);
            }
        }
    }

    /// Moves what can be moved through each pipe. Returns whether the command has ended and left nothing in them.
    fn serve(&mut self, bytes: &mut &[u8], heard: &mut Instant, listener: &mut Listener) -> Result<bool> {
        let ready = self.poll()?;
        // It may have spoken between the poll and its exit, so look once more.
        let has_exited = ready == [false; 3] && self.exit()?.is_some();
        let [can_write, has_output, has_said] = if has_exited { self.poll()? } else { ready };
        let name = &self.name;
        let is_passing = |cause: &io::Error| matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted);
        let cannot_read = |cause| if is_passing(&cause) { Ok(()) } else { Err(Error::io("read from", name, cause)) };
        if let Some(pipe) = self.child.stdin.as_mut().filter(|_| can_write) {
            match pipe.write(bytes) {
                Ok(len) => *bytes = &bytes[len..],
                Err(cause) if cause.kind() == ErrorKind::BrokenPipe => self.child.stdin = None,
                Err(cause) if is_passing(&cause) => {}
                Err(cause) => return Err(Error::io("write to", name, cause)),
            }
        }
        if let Some(pipe) = self.child.stderr.as_mut().filter(|_| has_said) {
            self.stderr.read(pipe).map(|block| self.said.hear(block, &self.rules)).or_else(cannot_read)?;
            self.child.stderr.take_if(|_| self.stderr.has_ended());
        }
        if let Some(pipe) = self.child.stdout.as_mut().filter(|_| has_output) {
            self.stdout.read(pipe).map_or_else(cannot_read, listener)?;
            self.child.stdout.take_if(|_| self.stdout.has_ended());
        }
        let has_moved = can_write || has_output || has_said;
        if has_moved {
            *heard = Instant::now();
        }
        let is_over = has_exited && !has_moved && self.has_succeeded()?;
        self.check_patience(*heard)?;
        Ok(is_over)
    }

    fn poll(&mut self) -> Result<[bool; 3]> {
        self.child.poll(TICK).map_err(|cause| Error::io("wait for", &self.name, cause))
    }

    fn check_patience(&self, heard: Instant) -> Result {
        (self.check)()?;
        match self.rules.timeout.filter(|&timeout| heard.elapsed() > timeout) {
            Some(timeout) => Err(self.failure(format_args!(
                "neither read nor wrote for {} ms; mapreduce.task.timeout sets that limit",
                timeout.as_millis()
            ))),
            None => Ok(()),
        }
    }

    fn exit(&mut self) -> Result<Option<Exit>> {
        self.child.exit().map_err(|cause| Error::io("wait for", &self.name, cause))
    }

    /// False while it runs, and an error if it failed.
    fn has_succeeded(&mut self) -> Result<bool> {
        match self.exit()? {
            None => Ok(false),
            Some(Exit::Status(0)) => Ok(true),
            Some(_) if self.rules.may_fail => Ok(true),
            Some(Exit::Status(code)) => Err(self.failure(format_args!("exited with status {code}"))),
            Some(Exit::Signal(signal)) => Err(self.failure(format_args!("was killed by signal {signal}"))),
        }
    }
}
