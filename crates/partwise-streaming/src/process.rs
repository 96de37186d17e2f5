//! A running command. One thread serves all three of its pipes, so none can block another, whatever it buffers.
//! It leads a process group of its own, which is killed when it is dropped: nothing that it started outlives it.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use partwise_base::counters::Counters;
use partwise_base::{Error, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, WaitIdStatus, kill_process_group, waitid};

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
    child: Child,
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
        command: &mut Command,
        name: String,
        rules: Rules,
        check: &'a (dyn Fn() -> Result + Sync),
    ) -> io::Result<Self> {
        let child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0).spawn()?;
        let [stdout, stderr] =
            [BLOCK_BYTES, 16 << 10].map(|bytes| Cutter::new(LineEnd::Any, bytes, rules.max_row_bytes));
        let process =
            Self { input: Vec::new(), name, child, stdout, stderr, said: Said::default(), offered: 0, rules, check };
        let pipes = process.pipes();
        pipes.iter().flatten().try_for_each(|pipe| rustix::io::ioctl_fionbio(pipe, true))?;
        #[cfg(target_os = "linux")]
        pipes[..2].iter().flatten().for_each(|pipe| _ = rustix::pipe::fcntl_setpipe_size(pipe, PIPE_BYTES));
        Ok(process)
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
            let is_silent = self.pipes().iter().all(Option::is_none);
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
        let poll = || self.poll().map_err(|cause| Error::io("wait for", &self.name, cause));
        let ready = poll()?;
        // It may have spoken between the poll and its exit, so look once more.
        let has_exited = ready == [false; 3] && self.status()?.is_some();
        let [can_write, has_output, has_said] = if has_exited { poll()? } else { ready };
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

    fn pipes(&self) -> [Option<BorrowedFd<'_>>; 3] {
        let Child { stdin, stdout, stderr, .. } = &self.child;
        [stdin.as_ref().map(AsFd::as_fd), stdout.as_ref().map(AsFd::as_fd), stderr.as_ref().map(AsFd::as_fd)]
    }

    fn poll(&self) -> io::Result<[bool; 3]> {
        let pipes = self.pipes();
        let wishes = pipes.iter().zip([PollFlags::OUT, PollFlags::IN, PollFlags::IN]);
        let mut open: Vec<_> = wishes.filter_map(|(pipe, wish)| Some(PollFd::new(pipe.as_ref()?, wish))).collect();
        let tick = Timespec { tv_sec: 0, tv_nsec: TICK.subsec_nanos().into() };
        rustix::io::retry_on_intr(|| poll(&mut open, Some(&tick)))?;
        let mut ready = open.iter().map(|pipe| !pipe.revents().is_empty());
        Ok(pipes.map(|pipe| pipe.is_some() && ready.next() == Some(true)))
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

    /// It is not reaped, so its group's id cannot go to a stranger.
    fn status(&self) -> Result<Option<WaitIdStatus>> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let status = waitid(WaitId::Pid(Pid::from_child(&self.child)), options);
        status.map_err(|cause| Error::io("wait for", &self.name, cause.into()))
    }

    /// False while it runs, and an error if it failed.
    fn has_succeeded(&self) -> Result<bool> {
        let Some(status) = self.status()? else { return Ok(false) };
        match (status.exit_status(), status.terminating_signal()) {
            (Some(code @ 1..), _) if !self.rules.may_fail => {
                Err(self.failure(format_args!("exited with status {code}")))
            }
            (_, Some(signal)) if !self.rules.may_fail => {
                Err(self.failure(format_args!("was killed by signal {signal}")))
            }
            _ => Ok(true),
        }
    }
}

impl Drop for Process<'_> {
    fn drop(&mut self) {
        _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        // It may have left its group.
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
