//! A whole job, and the three ways to run it: as a program, from code, and on rows in memory.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use partwise_engine::{CopyRows, Destination, Flow, Parts, Plan, Settings, Shape, execute};
use partwise_format::input::{self, Layout, Origin, ReadOptions, Reader, Source};
use partwise_launch::{BadRowArgs, RunArgs, exit_code, launch};
use partwise_store::Location;
use partwise_store::compress::Codec;
use partwise_store::output::{Encoder, JobEntry, Part, PartCount, Rule, Template};

use crate::input::{Reading, translate_advice};
use crate::map::MapSide;
use crate::reduce::ReduceSide;
use crate::{Config, Error, Report, Trial};

/// A job that is ready to run, any number of times. [`Job::new`] starts building one.
///
/// Its output is a folder with a file for each part and an empty `_SUCCESS`. It appears whole or not at all.
#[must_use = "a job does nothing until it is run"]
pub struct Job(pub(crate) Definition);

/// How the files of an output are compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Compression {
    /// Their names end in `.gz`.
    Gzip,
    /// Their names end in `.zst`.
    Zstd,
}

impl Job {
    /// Compresses each part.
    pub fn compress(mut self, compression: Compression) -> Self {
        self.0.codec = Some(match compression {
            Compression::Gzip => Codec::Gzip,
            Compression::Zstd => Codec::Zstd,
        });
        self
    }

    /// Gives each of these named parts a file, even if no pair goes to it.
    pub fn expect_parts(mut self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.0.plan.expected.extend(names.into_iter().map(|name| Part::named(name.as_ref())));
        self
    }

    /// Names the local files besides the input that the job's code reads, such as a lookup table. They are shipped to
    /// a cluster's tasks, and an output that holds one is never replaced. Open each through [`side_file`].
    pub fn side_files(mut self, paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        self.0.plan.side_files.extend(paths.into_iter().map(Into::into));
        self
    }

    /// Runs the job as a program: `PROGRAM [OPTIONS] INPUT... OUTPUT`. Its `--help` lists the options.
    ///
    /// This reads the process's arguments, takes over Ctrl-C and prints progress and errors, so it belongs in `main`.
    /// The status is 0 when done, 1 if the job failed, 2 if it or an option is wrong, and 130 if interrupted.
    pub fn main(&self) -> ExitCode {
        self.main_with_args(std::env::args_os())
    }

    /// As [`main`](Self::main), for a program that has taken out arguments of its own. The first is the program's name.
    pub fn main_with_args(&self, args: impl IntoIterator<Item = impl Into<OsString>>) -> ExitCode {
        match Args::try_parse_from(args.into_iter().map(Into::<OsString>::into)) {
            Ok(Args { inputs, output, run, bad_rows }) => {
                exit_code(self.0.check().and_then(|()| launch(&self.0, &inputs, Some(&output), &run, &bad_rows)))
            }
            Err(error) => {
                _ = error.print();
                ExitCode::from(error.exit_code() as u8)
            }
        }
    }

    /// Runs the job on this machine. It prints nothing and handles no signal, and several jobs may run at once.
    ///
    /// A panic in the job's code becomes an error, after the process's panic hook has seen it.
    pub fn run(&self, config: &Config) -> Result<Report, Error> {
        let run = || {
            self.0.check()?;
            let (settings, output) = (config.checked()?, Destination::Path(Location::parse(&config.output)?));
            let report = execute(&self.0, input::list(&config.inputs)?, output, &settings)?;
            Ok(Report::new(report, settings.watch.take_notes()))
        };
        run().map_err(Error)
    }

    /// Runs the job on `input`, the contents of one file, and returns its parts as text. This is for unit tests: it
    /// uses the same engine, on the calling thread, and writes no output.
    pub fn try_on(&self, input: impl AsRef<[u8]>) -> Result<Trial, Error> {
        let run = || {
            self.0.check()?;
            let (source, settings) =
                (Source::new("input", Origin::Memory(input.as_ref().into())), Settings::new(1, 1 << 30));
            let mut report = execute(&self.0, vec![source], Destination::Memory, &settings)?;
            let paths = self.0.names()?.assign(report.kept.iter().map(|(part, _)| part), BTreeMap::new());
            let file = |(part, text): (Part, Vec<u8>)| (paths[&part].clone(), String::from_utf8_lossy(&text).into());
            let files = report.kept.drain(..).map(file).collect();
            Ok(Trial { files, report: Report::new(report, settings.watch.take_notes()) })
        };
        run().map_err(Error)
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job").field("rule", &self.0.rule.to_string()).finish_non_exhaustive()
    }
}

/// Where to open one of [`Job::side_files`]: at `path`, or in a cluster's task, at its shipped copy.
pub fn side_file(path: impl AsRef<Path>) -> PathBuf {
    partwise_launch::side_file(path)
}

/// Runs a MapReduce job, and writes a file for each part
#[derive(Parser)]
struct Args {
    /// Files, folders or globs; `-` is stdin
    #[arg(value_name = "INPUT", required = true)]
    inputs: Vec<PathBuf>,
    /// The folder for the parts
    output: PathBuf,
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    bad_rows: BadRowArgs,
}

/// A job as the engine sees it.
pub(crate) struct Definition {
    pub reading: Reading,
    pub plan: Plan,
    /// What chooses the parts, in words. An update must have the same.
    pub rule: Rule,
    /// The path of a named part.
    pub template: Option<String>,
    pub codec: Option<Codec>,
    pub map: Box<dyn MapSide>,
    /// `None` for a map-only job.
    pub reduce: Option<Box<dyn ReduceSide>>,
}

impl Definition {
    /// Finds what the builder's types cannot rule out.
    fn check(&self) -> partwise_base::Result {
        let Plan { parts, flow, expected, .. } = &self.plan;
        let problem = match (parts, flow) {
            _ if parts.count() == Some(0) => "a job needs at least one part; for no reducers, call map_only",
            (Parts::Ranges(_), Flow::Copy) => "a map-only job does not sort, so it cannot be partitioned by range",
            _ if *parts != Parts::Named && !expected.is_empty() => "expect_parts needs partition_by_name",
            _ => {
                return self
                    .reading
                    .mistake
                    .clone()
                    .map_or_else(|| self.names().map(drop).map_err(translate_advice), Err);
            }
        };
        Err(partwise_base::Error::usage(problem))
    }

    fn names(&self) -> partwise_base::Result<Template> {
        let numbered = if self.reduce.is_some() { "part-r-{part}" } else { "part-m-{part}" };
        let name = self.template.as_deref().unwrap_or(numbered);
        match self.codec.map(|codec| format!(".{}", codec.extension())) {
            Some(suffix) if !name.ends_with(&suffix) => Template::new(&format!("{name}{suffix}")),
            _ => Template::new(name),
        }
    }
}

impl partwise_engine::Job for Definition {
    fn plan(&self) -> &Plan {
        &self.plan
    }

    fn read_options(&self) -> &ReadOptions {
        &self.reading.options
    }

    fn shape(&self, first: Option<(&Source, &Layout)>) -> partwise_base::Result<Shape> {
        if let Some((source, _)) = first.filter(|(_, layout)| layout.has_keys() && layout.slots.is_empty()) {
            let problem = "is JSON Lines, so the job must name its keys in Csv::with_header";
            return Err(partwise_base::Error::usage(format_args!("{} {problem}", source.name)));
        }
        let names = self.names()?;
        Ok(Shape {
            job: JobEntry {
                rule: Some(self.rule.clone()),
                parts: Some(PartCount::new(self.plan.parts.count())),
                name: Some(names.as_str().into()),
                ..JobEntry::new("library")
            },
            encoder: Encoder { codec: self.codec, ..Encoder::default() },
            names: Some(names),
            ..Shape::default()
        })
    }

    fn mapper<'a>(&'a self, reader: &'a Reader) -> Box<dyn partwise_engine::Mapper + 'a> {
        self.map.task(reader)
    }

    fn reducer(&self) -> Box<dyn partwise_engine::Reducer + '_> {
        self.reduce.as_ref().map_or_else(|| Box::new(CopyRows { top: None }) as _, |reduce| reduce.task())
    }

    fn describe_key(&self, key: &[u8]) -> String {
        self.map.describe_key(key)
    }

    fn explain(&self, error: partwise_base::Error) -> partwise_base::Error {
        translate_advice(error)
    }
}
