//! A whole job, and the three ways to run it: as a program, from code, and on rows in memory.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};
use partwise_base::Remedy;
use partwise_engine::{CopyRows, Destination, Files, Flow, Input, Parts, Plan, Settings, Shape, Stage, Threads, drive};
use partwise_format::input::{Layout, Origin, Reader, Source};
use partwise_launch::{BadRowArgs, Executable, Launch, RunArgs, exit_code, report_early_failure, report_named_in};
use partwise_store::Location;
use partwise_store::compress::Codec;
use partwise_store::output::{Encoder, JobEntry, Part, PartCount, Rule, Template};

use crate::input::InputSpec;
use crate::map::MapSide;
use crate::reduce::ReduceSide;
use crate::{Config, Error, Report, Trial, advice};

/// A job that is ready to run, any number of times. [`Job::new`] starts building one.
///
/// Its output is a folder with a file for each part and an empty `_SUCCESS`. It appears whole or not at all.
#[must_use = "a job does nothing until it is run"]
pub struct Job(pub(crate) JobDefinition);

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
        let last = self.0.stages.len() - 1;
        self.0.stages[last].plan.expected.extend(names.into_iter().map(|name| Part::named(name.as_ref())));
        self
    }

    /// Names the local files besides the input that the job's code reads, such as a lookup table. They are shipped to
    /// a cluster's tasks, and an output that holds one is never replaced. Open each through [`side_file`].
    pub fn side_files(mut self, paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        self.0.side_files.extend(paths.into_iter().map(Into::into));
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
        let words: Vec<OsString> = args.into_iter().map(Into::into).collect();
        let command = ProgramArgs::command().mut_arg("named_inputs", |arg| arg.hide(self.0.inputs.len() == 1));
        let ProgramArgs { inputs, output, named_inputs, run, bad_rows } =
            match command.try_get_matches_from(&words).and_then(|matches| ProgramArgs::from_arg_matches(&matches)) {
                Ok(args) => args,
                Err(error) => {
                    if error.use_stderr() {
                        let mistake = partwise_base::Error::usage(error.to_string().trim_end());
                        report_early_failure(report_named_in(words).as_deref(), &mistake);
                    }
                    _ = error.print();
                    return ExitCode::from(error.exit_code() as u8);
                }
            };
        exit_code(match self.0.job(Files::new(inputs), &named_inputs, |paths| Files::new(paths.to_vec())) {
            Ok(job) => Launch {
                job: &job,
                output: Some(&output),
                run: &run,
                bad: &bad_rows,
                program: &Executable::this_process,
            }
            .at_command_line(advice::for_program),
            Err(error) => {
                let error = advice::for_program(error);
                report_early_failure(run.report.as_deref(), &error);
                Err(error)
            }
        })
    }

    /// Runs the job on this machine. It prints nothing and handles no signal, and several jobs may run at once.
    ///
    /// A panic in the job's code becomes an error, after the process's panic hook has seen it.
    pub fn run(&self, config: &Config) -> Result<Report, Error> {
        self.run_with(config).map_err(|error| Error(advice::for_caller(error)))
    }

    /// Runs the job on `input`, the contents of one file, and returns its parts as text. This is for unit tests: it
    /// uses the same engine, on the calling thread, and writes no output.
    pub fn try_on(&self, input: impl AsRef<[u8]>) -> Result<Trial, Error> {
        self.try_on_inputs(input, &[])
    }

    /// The same, with the name and the contents of each input that [`and_map`](crate::builder::Pairs::and_map) added.
    pub fn try_on_inputs(&self, input: impl AsRef<[u8]>, named: &[(&str, &str)]) -> Result<Trial, Error> {
        self.trial(input.as_ref(), named).map_err(|error| Error(advice::for_caller(error)))
    }

    fn run_with(&self, config: &Config) -> partwise_base::Result<Report> {
        let files = |paths: &[PathBuf]| Files::new(paths.to_vec());
        let job = self.0.job(files(&config.inputs), &config.named_inputs, files)?;
        let (settings, output) = (config.checked()?, Destination::Path(Location::parse(&config.output)?));
        let report = drive(&job, &Threads, output, &settings)?;
        Ok(Report::new(report, settings.watch.take_notes()))
    }

    fn trial(&self, input: &[u8], named: &[(&str, &str)]) -> partwise_base::Result<Trial> {
        let source = |name: &str, text: &[u8]| Source::new(name, Origin::Memory(text.into()));
        let named: Vec<_> =
            named.iter().map(|&(name, text)| (name.to_owned(), source(name, text.as_bytes()))).collect();
        let files = |sources: &[Source]| {
            Files::of(sources.iter().enumerate().map(|(number, source)| Source { number, ..source.clone() }).collect())
        };
        let (job, settings) = (self.0.job(files(&[source("input", input)]), &named, files)?, Settings::new(1, 1 << 30));
        let mut report = drive(&job, &Threads, Destination::Memory, &settings)?;
        let paths = self.0.names()?.assign(report.kept.iter().map(|(part, _)| part), BTreeMap::new());
        let file = |(part, text): (Part, Vec<u8>)| (paths[&part].clone(), String::from_utf8_lossy(&text).into());
        let files = report.kept.drain(..).map(file).collect();
        Ok(Trial { files, report: Report::new(report, settings.watch.take_notes()) })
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
struct ProgramArgs {
    /// Files, folders or globs; `-` is stdin
    #[arg(value_name = "INPUT", required = true)]
    inputs: Vec<PathBuf>,
    /// The folder for the parts
    output: PathBuf,
    /// A file, folder or glob for the job's further input of that name; may be repeated
    #[arg(long = "input", value_name = "NAME=PATH", value_parser = parse_named_input)]
    named_inputs: Vec<(String, PathBuf)>,
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    bad_rows: BadRowArgs,
}

fn parse_named_input(text: &str) -> Result<(String, PathBuf), &'static str> {
    let (name, path) = text.split_once('=').ok_or("write it as NAME=PATH")?;
    Ok((name.into(), path.into()))
}

/// A job without the types of its pairs.
pub(crate) struct JobDefinition {
    pub inputs: Vec<NamedInput>,
    /// One for each job of a chain. The fields below are the last one's.
    pub stages: Vec<StageDefinition>,
    pub side_files: Vec<PathBuf>,
    /// What chooses the parts, in words. An update must have the same.
    pub rule: Rule,
    /// The path of a named part.
    pub template: Option<String>,
    pub codec: Option<Codec>,
}

pub(crate) struct NamedInput {
    /// The first input has none.
    pub name: Option<String>,
    pub reading: InputSpec,
}

pub(crate) struct StageDefinition {
    pub plan: Plan,
    pub map: Box<dyn MapSide>,
    /// `None` for a map-only job.
    pub reduce: Option<Box<dyn ReduceSide>>,
}

impl JobDefinition {
    /// The job as the engine sees it. `named` has what was given for the further inputs, and `files` makes an input's
    /// files of that.
    pub fn job<T: Clone>(
        &self,
        first: Files,
        named: &[(String, T)],
        files: impl Fn(&[T]) -> Files,
    ) -> partwise_base::Result<partwise_engine::Job<'_>> {
        self.check()?;
        let is_known = |name: &String| self.inputs.iter().any(|input| input.name.as_ref() == Some(name));
        if let Some((name, _)) = named.iter().find(|(name, _)| !is_known(name)) {
            return Err(partwise_base::Error::usage(format_args!("the job has no input called '{name}'")));
        }
        let mut inputs = vec![Input::counted(first.into(), self.inputs[0].reading.options.clone())];
        for NamedInput { name, reading } in &self.inputs[1..] {
            let name = name.as_deref().unwrap_or_default();
            let given: Vec<_> = named.iter().filter(|(own, _)| own == name).map(|(_, given)| given.clone()).collect();
            if given.is_empty() {
                let advice = format!("name them with Config::input, or pass --input {name}=PATH to a program");
                let error = partwise_base::Error::usage(format_args!("the job's input '{name}' has no files"));
                return Err(error.advising(Remedy::other(advice)));
            }
            inputs.push(Input::counted(files(&given).into(), reading.options.clone()));
        }
        let stages = self.stages.iter().map(|stage| Box::new(TypedStage { job: self, stage }) as _).collect();
        Ok(partwise_engine::Job {
            inputs,
            stages,
            side_files: self.side_files.clone(),
            recipe: partwise_engine::Recipe::refusal(),
        })
    }

    /// Finds what the builder's types cannot rule out.
    fn check(&self) -> partwise_base::Result {
        for Plan { parts, flow, expected, .. } in self.stages.iter().map(|stage| &stage.plan) {
            let problem = match (parts, flow) {
                _ if parts.count() == Some(0) => "a job needs at least one part; for no reducers, call map_only",
                (Parts::Ranges(_), Flow::Copy) => "a map-only job does not sort, so it cannot be partitioned by range",
                _ if *parts != Parts::Named && !expected.is_empty() => "expect_parts needs partition_by_name",
                _ => continue,
            };
            return Err(partwise_base::Error::usage(problem));
        }
        match self.inputs.iter().find_map(|input| input.reading.mistake.clone()) {
            Some(mistake) => Err(mistake),
            None => self.names().map(drop),
        }
    }

    fn last(&self) -> &StageDefinition {
        &self.stages[self.stages.len() - 1]
    }

    fn names(&self) -> partwise_base::Result<Template> {
        let numbered = if self.last().reduce.is_some() { "part-r-{part}" } else { "part-m-{part}" };
        let name = self.template.as_deref().unwrap_or(numbered);
        match self.codec.map(|codec| format!(".{}", codec.extension())) {
            Some(suffix) if !name.ends_with(&suffix) => Template::new(&format!("{name}{suffix}")),
            _ => Template::new(name),
        }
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
                parts: Some(PartCount::new(self.last().plan.parts.count())),
                name: Some(names.as_str().into()),
                ..JobEntry::new("library")
            },
            encoder: Encoder { codec: self.codec, ..Encoder::default() },
            names: Some(names),
            ..Shape::default()
        })
    }
}

struct TypedStage<'a> {
    job: &'a JobDefinition,
    stage: &'a StageDefinition,
}

impl Stage for TypedStage<'_> {
    fn plan(&self) -> &Plan {
        &self.stage.plan
    }

    fn mapper<'a>(&'a self, feed: usize, reader: &'a Reader) -> Box<dyn partwise_engine::Mapper + 'a> {
        self.stage.map.task(feed, reader)
    }

    fn reducer(&self) -> Box<dyn partwise_engine::Reducer + '_> {
        match &self.stage.reduce {
            Some(reduce) => reduce.task(),
            None => Box::new(CopyRows { top: None }),
        }
    }

    fn shape(&self, first: Option<(&Source, &Layout)>) -> partwise_base::Result<Shape> {
        self.job.shape(first)
    }

    fn describe_key(&self, key: &[u8]) -> String {
        self.stage.map.describe_key(key)
    }
}
