//! `--report FILE`: how a job ended, as one JSON object for a script or a scheduler.

use std::ffi::OsString;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use partwise_base::counters::Counters;
use partwise_base::{Error, ErrorKind, Note, Remedy, Result, Watch};
use partwise_engine::{Increment, Report};
use partwise_store::output::FileEntry;
use partwise_store::{Entry, Location};
use serde::Serialize;

/// Whether this process has come as far as a job, which then answers for the report.
static HAS_STARTED: AtomicBool = AtomicBool::new(false);

/// Runs `job`, and writes how it ended to `path`. `outputs` are the job's other files and folders.
pub fn with_report_file(
    path: Option<&Path>,
    outputs: &[&Path],
    watch: &Watch,
    job: impl FnOnce() -> Result<Report>,
) -> Result {
    HAS_STARTED.store(true, Relaxed);
    let Some(path) = path else { return job().map(drop) };
    let (started, file) = (Instant::now(), ReportFile::claim(path, outputs)?);
    let outcome = job();
    let written = file.write(outcome.as_ref(), &watch.notes(), started.elapsed());
    outcome.and(written)
}

/// Writes the report of a job that failed while it was being built, and so never came to [`with_report_file`].
pub fn report_early_failure(path: Option<&Path>, error: &Error) {
    if let Some(path) = path.filter(|_| !HAS_STARTED.load(Relaxed) && partwise_yarn::task_folder().is_none()) {
        // The job's own error is the one to show.
        _ = ReportFile::claim(path, &[]).and_then(|file| file.write(Err(error), &[], Duration::ZERO));
    }
}

struct ReportFile(Location);

#[derive(Serialize)]
struct ReportJson<'a> {
    status: &'static str,
    counters: &'a Counters,
    files: &'a [FileEntry],
    #[serde(skip_serializing_if = "Option::is_none")]
    incremental: Option<&'a Increment>,
    warnings: Vec<&'a str>,
    seconds: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<ErrorEntry<'a>>,
}

#[derive(Serialize)]
struct ErrorEntry<'a> {
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    column: Option<&'a str>,
}

/// How every report starts, and so how an earlier one is told from a file of the user's.
const START: &[u8] = b"{\"status\":";

impl ReportFile {
    /// Refuses a place that the report must not or cannot take, and removes an earlier run's report from it, so that
    /// a job that is killed leaves none.
    fn claim(path: &Path, outputs: &[&Path]) -> Result<Self> {
        let location = Location::parse(path)?;
        let elsewhere = || Remedy::option("to write it elsewhere", "report");
        for output in outputs {
            if location.resolved()?.within(&Location::parse(output)?.resolved()?).is_some() {
                let problem = format_args!("the report {location} cannot be, or be inside, {}", output.display());
                return Err(Error::usage(problem).advising(elsewhere()));
            }
        }
        let is_earlier_report = match location.stat()? {
            None => false,
            // A stream, such as /dev/stderr, may stand for a file that the shell has opened.
            Some(_) if path.starts_with("/dev") && !path.starts_with("/dev/shm") => return Ok(Self(location)),
            Some(Entry::Other) => return Ok(Self(location)),
            Some(Entry::File { .. }) if starts_as_report(&location)? => true,
            Some(_) => {
                let problem = format_args!("{location} exists and is not a report, so it is left alone");
                return Err(Error::failed(problem).advising(elsewhere()));
            }
        };
        // This shows now, and not after hours, that the file can be written.
        location.write_all(b"")?;
        if !is_earlier_report || !path.is_symlink() {
            location.remove()?;
        }
        Ok(Self(location))
    }

    fn write(&self, outcome: std::result::Result<&Report, &Error>, notes: &[Note], took: Duration) -> Result {
        let nothing = Report::default();
        let (status, report, error) = match outcome {
            Ok(report) => ("done", report, None),
            Err(error) if matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::ClosedPipe) => {
                ("interrupted", &nothing, Some(error))
            }
            Err(error) => ("failed", &nothing, Some(error)),
        };
        let contents = ReportJson {
            status,
            counters: &report.counters,
            files: &report.files,
            incremental: report.increment.as_ref(),
            warnings: notes.iter().filter(|note| note.is_warning).map(|note| note.text.as_str()).collect(),
            seconds: took.as_millis() as f64 / 1000.0,
            error: error.map(|error| ErrorEntry {
                message: error.to_string(),
                file: error.file.as_deref(),
                line: error.line,
                column: error.column.as_deref(),
            }),
        };
        let json = serde_json::to_string(&contents).map_err(Error::failed)? + "\n";
        if !self.0.is_local() {
            return self.0.write_all(json.as_bytes());
        }
        let file = std::fs::File::options().create(true).append(true).open(&self.0.path);
        file.and_then(|mut file| file.write_all(json.as_bytes())).map_err(self.0.cannot("write"))
    }
}

fn starts_as_report(location: &Location) -> Result<bool> {
    let mut start = Vec::new();
    location.read()?.take(START.len() as u64).read_to_end(&mut start).map_err(location.cannot("read"))?;
    let has_counters = || location.read_all().is_ok_and(|all| all.windows(11).any(|word| word == b"\"counters\":"));
    Ok(start.is_empty() || start == START && has_counters())
}

/// The value of `--report` among a command's words, even if they are wrong otherwise.
pub fn report_named_in(words: impl IntoIterator<Item = OsString>) -> Option<PathBuf> {
    let mut words = words.into_iter().take_while(|word| word != "--");
    while let Some(word) = words.next() {
        if word == "--report" {
            return words.next().filter(|value| !value.as_encoded_bytes().starts_with(b"-")).map(PathBuf::from);
        }
        if let Some(value) = word.to_str().and_then(|word| word.strip_prefix("--report=")) {
            return Some(value.into());
        }
    }
    None
}
