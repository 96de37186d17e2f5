//! The worker processes of one job. Each is started when a thread first needs one, and none outlives the pool.
//!
//! A worker is a fresh interpreter and never a fork, so it is safe beside threads and does not import the user's script.

use std::ffi::OsString;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use partwise_base::{Error, Result, Watch, lock};
use partwise_platform::child::{in_own_group, kill_group};

use crate::wire::{Failure, GREETING, Message, MessageKind};

pub struct Pool {
    command: Vec<OsString>,
    /// The job's functions.
    pickled: Vec<u8>,
    watch: Arc<Watch>,
    idle: Mutex<Vec<Worker>>,
    /// The processes that have not been waited for, each at its worker's number.
    children: Mutex<Vec<Option<Child>>>,
    /// The first death, which is the cause of all later ones.
    death: OnceLock<Error>,
}

pub struct Worker {
    number: usize,
    requests: ChildStdin,
    replies: BufReader<ChildStdout>,
    has_greeted: bool,
}

/// How long workers get to flush their files and exit after a job that succeeded.
const PATIENCE: Duration = Duration::from_secs(2);

impl Pool {
    pub fn new(command: Vec<OsString>, pickled: Vec<u8>, watch: Arc<Watch>) -> Self {
        Self { command, pickled, watch, idle: Mutex::default(), children: Mutex::default(), death: OnceLock::new() }
    }

    /// It never waits for another thread, which may be waiting for this one's turn to write.
    pub fn take(&self) -> Result<Worker> {
        let idle = lock(&self.idle).pop();
        idle.map_or_else(|| self.start(), Ok)
    }

    /// One that no thread needs, unless `most` are at work.
    pub fn take_spare(&self, most: usize) -> Result<Option<Worker>> {
        let idle = lock(&self.idle).pop();
        if idle.is_none() && lock(&self.children).len() < most {
            return self.start().map(Some);
        }
        Ok(idle)
    }

    pub fn give_back(&self, worker: Worker) {
        lock(&self.idle).push(worker);
    }

    fn start(&self) -> Result<Worker> {
        let mut children = lock(&self.children);
        // Whoever stops the job says so before it takes this lock to kill the workers.
        self.check()?;
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).stdin(Stdio::piped()).stdout(Stdio::piped());
        // `hash()` of a text, and so the order of a set, must be the same in every worker.
        if std::env::var("PYTHONHASHSEED").map_or(true, |seed| seed.parse::<u32>().is_err()) {
            command.env("PYTHONHASHSEED", "0");
        }
        let spawned = in_own_group(&mut command).spawn();
        let mut child = spawned.map_err(|cause| Error::io("start", self.command[0].display(), cause))?;
        let (requests, replies) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        let mut worker =
            Worker { number: children.len(), requests, replies: BufReader::new(replies), has_greeted: false };
        children.push(Some(child));
        drop(children);
        worker.send(MessageKind::Job, &self.pickled);
        Ok(worker)
    }

    fn check(&self) -> Result {
        self.watch.check()?;
        self.death.get().map_or(Ok(()), |death| Err(death.clone()))
    }

    /// The worker's next reply that is no warning.
    pub fn receive(&self, worker: &mut Worker) -> Result<Message> {
        loop {
            let Ok(frame) = worker.read() else { return Err(self.lose(worker)) };
            if frame.kind != MessageKind::Warning {
                return Ok(frame);
            }
            self.watch.warn(String::from_utf8_lossy(&frame.bytes).into());
        }
    }

    /// Ends the job, since a worker has died.
    fn lose(&self, worker: &Worker) -> Error {
        let child = lock(&self.children)[worker.number].take();
        if let Err(error) = self.check() {
            child.and_then(end);
            return error;
        }
        let status = child.and_then(end).map(|status| format!(" ({status})")).unwrap_or_default();
        let death = self.death.get_or_init(|| Error::failed(format_args!("a worker process died{status}")));
        self.kill();
        death.clone()
    }

    /// Ends every worker at once, and whatever they have started.
    pub fn kill(&self) {
        for child in lock(&self.children).iter_mut() {
            child.take().and_then(end);
        }
    }

    /// Lets the workers exit as Python does, so that they run `atexit` and flush the files that they have opened.
    pub fn close(&self) {
        let (mut idle, started) = (lock(&self.idle), Instant::now());
        for worker in idle.iter_mut() {
            worker.send(MessageKind::Stop, &[]);
        }
        while self.watch.check().is_ok() && started.elapsed() < PATIENCE {
            let mut children = lock(&self.children);
            for child in children.iter_mut() {
                child.take_if(|child| child.try_wait().is_ok_and(|status| status.is_some()));
            }
            if children.iter().all(Option::is_none) {
                break;
            }
            drop(children);
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

fn end(mut child: Child) -> Option<std::process::ExitStatus> {
    kill_group(&mut child);
    child.wait().ok()
}

impl Worker {
    /// If the worker has died, reading its reply shows that.
    pub fn send(&mut self, kind: MessageKind, bytes: &[u8]) {
        _ = self.requests.write_all(&Message::head(kind, bytes.len())).and_then(|()| self.requests.write_all(bytes));
    }

    fn read(&mut self) -> std::io::Result<Message> {
        let mut line = Vec::new();
        while !self.has_greeted && self.replies.read_until(b'\n', &mut line)? > 0 {
            self.has_greeted = line.ends_with(GREETING);
            line.clear();
        }
        Message::read(&mut self.replies)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let mut error = Self::failed(failure.cause);
        error.exception = Some(failure.exception).filter(|exception| !exception.is_empty());
        error
    }
}
