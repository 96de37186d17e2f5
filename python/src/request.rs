//! From the words that the package made of its arguments to a job, and from that to its outcome.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use clap::FromArgMatches;
use clap::parser::ValueSource;
use partwise_base::{Error, Remedy, Result, Watch};
use partwise_cli::{Cli, Request, load_job_file, mistake};
use partwise_engine::{Destination, Files, Input, Job, Recipe, Settings, Threads, drive};
use partwise_format::input::{self, Header, Origin, ReadOptions, Source};
use partwise_launch::{BackEnd, FindExecutable, Launch, RunArgs, show_report, with_report_file};
use partwise_query::{InputArgs, MapArgs, Query};
use pyo3::FromPyObject;
use serde_json::{Value, json};

use crate::options::{JobArgs, command_grammar, is_never_for_functions, job_grammar};
use crate::stage::{Outline, Pool, PythonStage};

/// A job of Python functions. It is a `partwise._job.Call`.
#[derive(FromPyObject)]
pub struct FunctionCall {
    outline: Outline,
    /// Without any, the mapper gets lines.
    pub columns: Vec<ColumnArgument>,
    /// The text that `try_on` runs on, in place of the input and the output.
    trial: Option<Vec<u8>>,
    /// Whether the words are a command line, whose user expects help and a summary.
    pub is_main: bool,
}

#[derive(FromPyObject)]
pub enum ColumnArgument {
    Index(isize),
    Name(String),
}

/// The temporary files of a job. It is a `partwise._running.Scratch`.
#[derive(FromPyObject)]
pub struct Scratch {
    /// Where the rows go if the job names no output.
    holder: PathBuf,
    /// Whether some inputs stand for tables.
    has_tables: bool,
}

/// What every job needs from its [`crate::run::RunningJob`].
pub struct JobContext<'a> {
    pub words: &'a [OsString],
    pub watch: &'a Arc<Watch>,
    pub program: &'a FindExecutable<'a>,
    /// Whether the job has come far enough to write its own report.
    pub has_launched: bool,
}

/// What an interpreter takes before it has seen a row.
const WORKER_BYTES: usize = 16 << 20;
const SMALL_BYTES: u64 = 8 << 20;

impl JobContext<'_> {
    /// Runs `group`, `map`, `split`, `sort` or `run`.
    pub fn run_command(&mut self, scratch: &Scratch) -> Result<Value> {
        let words = std::iter::once(OsString::from("partwise")).chain(self.words.iter().cloned());
        let matches = command_grammar().try_get_matches_from(words).map_err(mistake)?;
        let mut request = match matches.subcommand() {
            Some(("run", flags)) => load_job_file(flags)?,
            _ => Cli::from_arg_matches(&matches).map_err(mistake)?.command.into_request().expect("it is a job"),
        };
        if !request.names_input() {
            return Err(Error::usage("there is no input; name a file, or \"-\" for stdin"));
        }
        if request.run.incremental && scratch.has_tables {
            return Err(Error::usage("`incremental` needs files, since the next run cannot tell what a table held"));
        }
        let RunArgs { dry_run, incremental, .. } = request.run;
        let is_held = request.last().common().output.is_none() && !dry_run && !incremental;
        let format = if is_held { Some(hold(&mut request, &scratch.holder)?) } else { None };
        let (job, Request { run, bad, .. }) = (request.job()?, &request);
        let launch = Launch { job: &job, output: request.last().common().output(), run, bad, program: self.program };
        let mut outcome = self.launch(&launch, false, |_| {})?;
        outcome["held"] = json!(format);
        Ok(outcome)
    }

    pub fn run_functions(&mut self, call: FunctionCall, pool: &Arc<Pool>) -> Result<Value> {
        let mut grammar = job_grammar(!call.columns.is_empty());
        let matches = match grammar.try_get_matches_from_mut(self.words) {
            Err(help) if !help.use_stderr() => return Ok(json!({ "help": help.to_string() })),
            Err(error) if call.is_main => return Err(Error::usage(error.to_string().trim_start_matches("error: "))),
            matches => matches.map_err(mistake)?,
        };
        for arg in grammar.get_arguments().filter(|arg| arg.is_hide_set()) {
            if matches.value_source(arg.get_id().as_str()) == Some(ValueSource::CommandLine) {
                let which =
                    if is_never_for_functions(arg) { "a job of Python functions" } else { "a job without columns" };
                return Err(Error::usage(format_args!("`{}` does not apply to {which}", arg.get_id())));
            }
        }
        let JobArgs { inputs, output, reading, bad, run } = JobArgs::from_arg_matches(&matches).map_err(mistake)?;
        let files = Arc::new(match call.trial.as_deref() {
            Some(text) => Files::of(vec![Source::new("input", Origin::Memory(text.into()))]),
            None => Files::new(inputs),
        });
        // A cluster's tasks must build the same job without listing the input.
        let size = match run.on {
            Some(BackEnd::Yarn) => None,
            _ => files.sources()?.iter().map(Source::size).sum::<Option<u64>>(),
        };
        let stage = PythonStage::new(call.outline, size.is_some_and(|size| size < SMALL_BYTES), pool.clone())?;
        let names = stage.names.clone();
        let inputs = vec![Input::counted(files, read_options(&reading, call.columns)?)];
        let job = Job { inputs, stages: vec![Box::new(stage)], side_files: Vec::new(), recipe: Recipe::refusal() };
        if call.trial.is_none() {
            let launch = Launch { job: &job, output: Some(&output), run: &run, bad: &bad, program: self.program };
            return self.launch(&launch, call.is_main, |settings| make_room_for_workers(settings, size));
        }
        let settings = Settings { watch: self.watch.clone(), ..Settings::new(1, 1 << 30) };
        let report = drive(&job, &Threads, Destination::Memory, &settings)?;
        let paths = names.assign(report.kept.iter().map(|(part, _)| part), BTreeMap::new());
        let texts: BTreeMap<_, _> = report.kept.iter().map(|(part, bytes)| (&paths[part], bytes)).collect();
        Ok(json!({ "kept": texts }))
    }

    fn launch(&mut self, launch: &Launch, is_main: bool, adjust: impl Fn(&mut Settings)) -> Result<Value> {
        let Launch { output, run, bad, .. } = *launch;
        launch.exit_after_task();
        self.has_launched = true;
        let outputs: Vec<_> = output.into_iter().chain(bad.rejects.as_deref()).collect();
        let (started, mut outcome) = (Instant::now(), Value::Null);
        with_report_file(run.report.as_deref(), &outputs, self.watch, || {
            let mut settings = Settings { watch: self.watch.clone(), ..run.settings(bad)? };
            adjust(&mut settings);
            // An interrupt also kills the workers, and the job may notice that first.
            let report = launch.drive(&settings).map_err(|error| self.watch.check().err().unwrap_or(error))?;
            if is_main || run.dry_run && !run.quiet {
                show_report(&report, output.map(Path::to_string_lossy).as_deref(), started.elapsed(), run.quiet);
            }
            outcome = json!({ "counters": report.counters, "files": report.files });
            Ok(report)
        })?;
        Ok(outcome)
    }
}

/// Has the job write its rows at `holder`, typed unless it lays out lines itself. Returns their format.
fn hold(request: &mut Request, holder: &Path) -> Result<&'static str> {
    if request.bad.max_bad.is_some() && request.bad.rejects.is_none() {
        let error = Error::usage("there is no output folder to keep the bad rows in");
        return Err(error.advising(Remedy::option("to name a file for them", "rejects")));
    }
    if !request.last().common().partition_by.is_empty() {
        let error = Error::usage("`partition_by` makes folders, and there is no output for them");
        return Err(error.advising(Remedy::option("to name one", "output")));
    }
    request.run.no_sync = true;
    // Rows that are only copied have no columns to be typed, so these are selected. For plain lines, `*` would take the
    // first for a header.
    let is_copying = match request.last() {
        Query::Sort(sort) => sort.select.is_empty(),
        query => matches!(query, Query::Split(_)),
    };
    let reads_lines = || request.last().job().is_ok_and(|job| job.inputs[0].options.plain_lines);
    let select = if is_copying && request.steps.len() == 1 && reads_lines() { "$0 as line" } else { "*" };
    let query = &mut request.steps.last_mut().expect("a job has a step").query;
    if let Query::Split(split) = query {
        let (by, common) = (split.by.clone(), split.common.clone());
        *query = Query::Map(MapArgs { select: vec![select.into()], by, common, ..MapArgs::default() });
    }
    let layout = match query {
        Query::Group(group) => &mut group.layout,
        Query::Map(map) => &mut map.layout,
        Query::Sort(sort) => {
            if is_copying {
                sort.select.push(select.into());
            }
            &mut sort.layout
        }
        Query::Split(_) => unreachable!("it has become a map"),
    };
    let format = if layout.line.is_some() { "lines" } else { "parquet" };
    layout.format = format.parse().ok();
    let common = query.common_mut();
    (common.output, common.name, common.compress, common.bom) = (Some(PathBuf::from(holder)), None, None, false);
    Ok(format)
}

fn read_options(reading: &InputArgs, columns: Vec<ColumnArgument>) -> Result<ReadOptions> {
    let mut options = ReadOptions { plain_lines: columns.is_empty(), ..reading.read_options() };
    let has_names = columns.iter().any(|column| matches!(column, ColumnArgument::Name(_)));
    if reading.no_header && has_names && columns.iter().any(|column| matches!(column, ColumnArgument::Index(_))) {
        return Err(Error::usage("without a header, `columns` has either names for the first fields, or indices"));
    }
    for (place, column) in (0..).zip(columns) {
        options.columns.push(match column {
            ColumnArgument::Index(index) => input::Column::At(index),
            ColumnArgument::Name(name) if reading.no_header => {
                options.given_names.push((name, place));
                input::Column::At(place)
            }
            ColumnArgument::Name(name) => input::Column::Named(name),
        });
    }
    if reading.header || options.has_named_columns() && reading.pattern.is_none() {
        options.header = Header::Present;
    }
    Ok(options)
}

/// Takes the workers' own memory out of the engine's, and cuts a small input finely enough for all of them.
fn make_room_for_workers(settings: &mut Settings, input_size: Option<u64>) {
    settings.threads = settings.threads.min(settings.memory / 2 / WORKER_BYTES).max(1);
    settings.memory -= (settings.threads * WORKER_BYTES).min(settings.memory / 2);
    if let Some(size) = input_size {
        settings.chunk_bytes = (size as usize / (16 * settings.threads)).clamp(16, settings.chunk_bytes);
    }
}
