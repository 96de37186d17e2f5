//! Submits a job through `mapred streaming`, follows what that prints, and kills the application if it must not go on.

use std::collections::{BTreeMap, VecDeque};
use std::env;
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use partwise_base::{Error, Result, Watch};
use partwise_platform::child::{in_own_group, kill_group};
use partwise_platform::process::RUNS_ON_CLUSTER_NODES;
use partwise_store::Location;

use crate::bundle::SCRIPT;
use crate::order::{FailedAttempt, StageOrder, read_json};
use crate::properties::ClusterProperties;
use crate::work::StageFolder;

pub struct Mapred<'a> {
    program: PathBuf,
    properties: &'a ClusterProperties,
}

const LOOK_FOR_FAILURES: Duration = Duration::from_secs(1);

impl<'a> Mapred<'a> {
    pub fn find(properties: &'a ClusterProperties) -> Result<Self> {
        if !RUNS_ON_CLUSTER_NODES {
            return Err(Error::usage("a cluster's nodes run a copy of this program, so submit the job from Linux"));
        }
        let (path, home) = (env::var_os("PATH").unwrap_or_default(), env::var_os("HADOOP_HOME"));
        let folders = env::split_paths(&path).chain(home.map(|home| Path::new(&home).join("bin")));
        let program = folders.map(|folder| folder.join("mapred")).find(|program| program.is_file());
        let problem = "--on yarn needs Hadoop's `mapred` command; put it on the PATH, or set HADOOP_HOME";
        Ok(Self { program: program.ok_or_else(|| Error::failed(problem))?, properties })
    }

    /// Returns when every task has succeeded, or when the application has ended without.
    pub fn run(&self, order: &StageOrder, bundle: &[Location], work: &StageFolder, watch: &Watch) -> Result {
        watch.begin("submitting", None);
        let cannot_run = |cause| Error::io("run", self.program.display(), cause);
        let (mut child, lines) = spawn(self.streaming(order, bundle, work)).map_err(cannot_run)?;
        let (mut log, mut failures) = (Log::default(), Failures { folder: work.failures(), seen: BTreeMap::new() });
        let followed = follow(&lines, &mut log, &mut failures, watch);
        if followed.is_err() {
            // It dies first, so that it cannot submit the job after the kill. What it has printed says if it did.
            kill_group(&mut child);
            lines.iter().for_each(|line| log.read(&line, watch));
        }
        let status = child.wait();
        if followed.is_ok() && status.as_ref().is_ok_and(|status| status.success()) {
            let (maps, reducers, seconds) = (order.maps, order.reducers, log.task_millis as f64 / 1000.0);
            watch.note(format!("{maps} map and {reducers} reduce tasks took {seconds:.1} s of task time"));
            return Ok(());
        }
        if let Some(job) = log.job.as_ref().filter(|_| !log.has_ended) {
            self.kill(job, log.is_submitted, watch);
        }
        watch.check()?;
        failures.look(watch);
        Err(failures.cause().unwrap_or_else(|| log.error()))
    }

    fn streaming(&self, order: &StageOrder, bundle: &[Location], work: &StageFolder) -> Command {
        let files: Vec<_> = bundle.iter().map(Location::to_string).collect();
        let task = format!("/bin/sh {SCRIPT}");
        let mut command = self.command("streaming");
        command.args(["-files", &files.join(",")]);
        command.args(["-input", &work.assignments().to_string(), "-output", &work.receipts().to_string()]);
        command.args(["-inputformat", "org.apache.hadoop.mapred.lib.NLineInputFormat", "-lazyOutput"]);
        command.args(["-partitioner", "org.apache.hadoop.mapred.lib.BinaryPartitioner"]);
        command.args(["-mapper", &task, "-reducer", &task, "-numReduceTasks", &order.reducers.to_string()]);
        command
    }

    fn command(&self, name: &str) -> Command {
        let program = env::args_os().next().map(PathBuf::from).unwrap_or_default();
        let mut command = Command::new(&self.program);
        let job_name = program.file_name().unwrap_or_default().to_string_lossy();
        command.args([name, "-D", &format!("mapreduce.job.name={job_name}")]);
        for (key, value) in &self.properties.for_hadoop {
            command.args(["-D", &format!("{key}={value}")]);
        }
        // In a group of its own it is out of Ctrl-C's reach, which would end it and leave the application running.
        in_own_group(&mut command).env("HADOOP_ROOT_LOGGER", "INFO,console").stdin(Stdio::null());
        command
    }

    fn kill(&self, job: &str, is_submitted: bool, watch: &Watch) {
        watch.begin("killing", None);
        let status = self.command("job").args(["-kill", job]).stdout(Stdio::null()).stderr(Stdio::null()).status();
        if status.is_ok_and(|status| status.success()) {
            watch.note(format!("killed {}", application(job)));
        } else if is_submitted {
            watch.note(format!(
                "the job may still be running; stop it with `yarn application -kill {}`",
                application(job)
            ));
        }
    }
}

fn application(job: &str) -> String {
    job.replacen("job", "application", 1)
}

/// Starts `command`, and passes on the lines of its stdout and stderr.
fn spawn(mut command: Command) -> io::Result<(Child, Receiver<String>)> {
    let ((output, pipe), (sender, lines)) = (io::pipe()?, channel());
    std::thread::Builder::new().spawn(move || {
        let mut lines = BufReader::new(output).split(b'\n').map_while(io::Result::ok);
        lines.try_for_each(|line| sender.send(String::from_utf8_lossy(&line).into_owned()))
    })?;
    Ok((command.stdout(pipe.try_clone()?).stderr(pipe).spawn()?, lines))
}

/// Reads `lines` to their end, unless the user or a task says that the job must stop.
fn follow(lines: &Receiver<String>, log: &mut Log, failures: &mut Failures, watch: &Watch) -> Result {
    let mut looked = Instant::now();
    loop {
        match lines.recv_timeout(Duration::from_millis(100)) {
            Ok(line) => log.read(&line, watch),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        }
        watch.check()?;
        if looked.elapsed() > LOOK_FOR_FAILURES {
            failures.look(watch);
            if let Some(failure) = failures.seen.values().find(|failure| !failure.may_pass()) {
                return Err(failure.error.clone());
            }
            looked = Instant::now();
        }
    }
}

/// What failed attempts have left, by attempt.
struct Failures {
    folder: Location,
    seen: BTreeMap<OsString, FailedAttempt>,
}

impl Failures {
    /// A file that cannot be read may be half written, and is read next time.
    fn look(&mut self, watch: &Watch) {
        for (attempt, _) in self.folder.list().unwrap_or_default() {
            if !self.seen.contains_key(&attempt)
                && let Ok(failure) = read_json::<FailedAttempt>(&self.folder.join(&attempt))
            {
                if failure.may_pass() {
                    watch.note(format!("{}: {}", attempt.display(), failure.error));
                }
                self.seen.insert(attempt, failure);
            }
        }
    }

    /// Of those that no retry can mend, the first in input order. The others may have been mended, and were noted.
    fn cause(&self) -> Option<Error> {
        let lasting = self.seen.values().filter(|failure| !failure.may_pass());
        lasting.min_by_key(|failure| failure.task).map(|failure| failure.error.clone())
    }
}

/// What `mapred streaming` has said so far.
#[derive(Default)]
struct Log {
    /// Known from just before the job is submitted.
    job: Option<String>,
    is_submitted: bool,
    has_ended: bool,
    task_millis: u64,
    /// The attempt whose reason for failing is on the next line.
    failed: Option<String>,
    /// The last few lines that tell of trouble.
    troubles: VecDeque<String>,
}

impl Log {
    fn read(&mut self, line: &str, watch: &Watch) {
        let after = |marker: &str| line.split_once(marker).map(|(_, rest)| rest.trim());
        let is_logged = line.contains(" INFO ") || line.contains(" WARN ");
        let is_detail = line.is_empty() || line.starts_with(char::is_whitespace) || line.starts_with("packageJobJar:");
        if let Some(attempt) = self.failed.take().filter(|_| !is_logged) {
            watch.note(format!("{attempt} failed: {}", line.trim()));
            self.add_trouble(line);
        } else if let Some(job) = after("Submitting tokens for job: ") {
            self.job = Some(job.into());
        } else if let Some(application) = after("Submitted application ") {
            (self.job, self.is_submitted) = (Some(application.replacen("application", "job", 1)), true);
            watch.note(format!("submitted {application}"));
            watch.begin("waiting", None);
        } else if let Some(address) = after("The url to track the job: ") {
            watch.note(format!("track it at {address}"));
        } else if let Some((map, reduce)) = after(":  map ").and_then(percentages) {
            // Hadoop calls a failed job complete too.
            if reduce < 100 {
                show_progress(self.job.as_deref().unwrap_or_default(), map, reduce, watch);
            }
        } else if let Some(attempt) = after("Task Id : ").and_then(|rest| rest.strip_suffix(", Status : FAILED")) {
            self.failed = Some(attempt.into());
        } else if let Some(millis) = after("by all map tasks (ms)=").or(after("by all reduce tasks (ms)=")) {
            self.task_millis += millis.parse().unwrap_or(0);
        } else if let Some(state) = after(" failed with state ") {
            self.has_ended = true;
            self.add_trouble(state.trim_end_matches(" due to: NA"));
        } else if line.ends_with(" completed successfully") {
            self.has_ended = true;
        } else if !is_logged && !is_detail && !self.has_ended {
            self.add_trouble(line);
        }
    }

    fn add_trouble(&mut self, line: &str) {
        let line = format!("\n  {}", line.trim());
        self.troubles.retain(|earlier| *earlier != line);
        self.troubles.push_back(line);
        if self.troubles.len() > 6 {
            self.troubles.pop_front();
        }
    }

    fn error(&self) -> Error {
        let troubles: String = self.troubles.iter().map(String::as_str).collect();
        match self.job.as_deref().filter(|_| self.is_submitted).map(application) {
            Some(application) => Error::failed(format_args!(
                "{application} failed:{troubles}\n`yarn logs -applicationId {application}` shows what its tasks printed"
            )),
            None => Error::failed(format_args!("Hadoop did not take the job:{troubles}")),
        }
    }
}

/// Reads `33% reduce 0%`.
fn percentages(text: &str) -> Option<(u64, u64)> {
    let (map, reduce) = text.strip_suffix('%')?.split_once("% reduce ")?;
    map.parse().ok().zip(reduce.parse().ok())
}

/// A terminal gets a bar. A log gets lines, since a cluster's job may run for hours.
fn show_progress(job: &str, map: u64, reduce: u64, watch: &Watch) {
    let (stage, done) = if map < 100 { ("mapping", map) } else { ("reducing", reduce) };
    watch.begin(stage, Some(100));
    watch.advance(done);
    if !io::stderr().is_terminal() {
        watch.note(format!("{}: map {map}%, reduce {reduce}%", application(job)));
    }
}
