//! Tasks: the folder and environment in which each runs its commands, and what they all hand back.
//! The first task to fail stops the others.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex, OnceLock};

use partwise_base::counters::Counters;
use partwise_base::{Error, Result, Watch, lock};
use partwise_engine::Settings;
use partwise_platform::child::{TEMP_VARIABLES, UTF8_VARIABLES};
use partwise_platform::path::{has_drive, shown};
use partwise_store::Location;

use crate::job::{Rules, StreamJob, TaskCommand};
use crate::process::Process;
use crate::properties::variables;
use crate::splits::Split;
use crate::workspace::Workspace;

/// What the tasks of a job share.
pub struct Tasks<'a> {
    pub job: &'a StreamJob,
    pub settings: &'a Settings,
    pub maps: usize,
    workspace: Workspace,
    /// By role.
    programs: BTreeMap<&'static str, PathBuf>,
    id: String,
    properties: BTreeMap<String, String>,
    failure: Arc<OnceLock<Error>>,
    check: Box<dyn Fn() -> Result + Sync>,
    counters: Mutex<Counters>,
    /// The folders in which tasks left files for the output.
    filled: Mutex<Vec<PathBuf>>,
}

pub struct Task<'a> {
    pub tasks: &'a Tasks<'a>,
    pub number: u32,
    name: String,
    folder: Option<PathBuf>,
    properties: Vec<(&'static str, String)>,
}

/// Hadoop's name for the group of its own counters.
pub const FRAMEWORK: &str = "Map-Reduce Framework";

impl<'a> Tasks<'a> {
    pub fn new(job: &'a StreamJob, maps: usize, output: &Location, settings: &'a Settings) -> Result<Self> {
        let workspace = Workspace::new(job, &settings.temp_dir)?;
        let programs =
            job.commands().map(|command| Ok((command.role, workspace.program(command)?))).collect::<Result<_>>()?;
        let id = format!("local{}_0001", std::process::id());
        let defaults = [
            ("mapreduce.framework.name", "local"),
            ("mapreduce.job.name", "streamjob"),
            ("mapreduce.job.queuename", "default"),
            ("mapreduce.task.timeout", "600000"),
        ];
        let facts = [
            ("mapreduce.job.id", format!("job_{id}")),
            ("mapreduce.job.maps", maps.to_string()),
            ("mapreduce.job.reduces", job.reduces.to_string()),
            ("mapreduce.input.fileinputformat.inputdir", job.paths.inputs.join(",")),
            ("mapreduce.output.fileoutputformat.outputdir", uri(output)),
        ];
        let mut properties = BTreeMap::from(defaults.map(|(name, value)| (name.to_owned(), value.to_owned())));
        properties.extend(job.properties.clone());
        properties.extend(facts.map(|(name, value)| (name.to_owned(), value)));

        let failure = Arc::<OnceLock<Error>>::default();
        let (watch, first) = (settings.watch.clone(), failure.clone());
        let check = Box::new(move || watch.check().and_then(|()| first.get().cloned().map_or(Ok(()), Err)));
        let (counters, filled) = Default::default();
        Ok(Self { job, settings, maps, workspace, programs, id, properties, failure, check, counters, filled })
    }

    pub fn watch(&self) -> &Watch {
        &self.settings.watch
    }

    /// Fails once any task has, or the job is interrupted.
    pub fn check(&self) -> Result {
        (self.check)()
    }

    /// Stops all tasks, and returns the job's first failure.
    pub fn fail(&self, error: Error) -> Error {
        self.failure.get_or_init(|| error).clone()
    }

    /// Runs `work` as the map task of `split`, or else as a reduce task.
    pub fn run(&'a self, number: u32, split: Option<&Split>, work: impl FnOnce(&Task<'a>) -> Result) -> Result {
        let id = format!("{}_{}_{number:06}", self.id, if split.is_some() { 'm' } else { 'r' });
        let output = self.workspace.path(&format!("attempt_{id}_0"));
        let mut properties = vec![
            ("mapreduce.task.id", format!("task_{id}")),
            ("mapreduce.task.attempt.id", format!("attempt_{id}_0")),
            ("mapreduce.task.partition", number.to_string()),
            ("mapreduce.task.ismap", split.is_some().to_string()),
            ("mapreduce.task.output.dir", uri(&Location::local(&output))),
        ];
        let mut name = format!("part {number}");
        if let Some(Split { source, range, .. }) = split {
            name = if range.start > 0 {
                format!("{} from byte {}", source.name, range.start)
            } else {
                source.name.clone()
            };
            properties.extend([
                ("mapreduce.map.input.file", source.location().map_or_else(|| source.name.clone(), uri)),
                ("mapreduce.map.input.start", range.start.to_string()),
                ("mapreduce.map.input.length", (range.end - range.start).to_string()),
            ]);
        }
        let run = || {
            self.check()?;
            let folder = std::fs::create_dir(&output).and_then(|()| self.workspace.lend());
            let folder = folder.map_err(|cause| Error::io("make", "a task's folder", cause))?;
            let task = Task { tasks: self, number, name, folder, properties };
            work(&task)?;
            task.folder.into_iter().for_each(|folder| self.workspace.give_back(folder));
            if std::fs::remove_dir(&output).is_err_and(|cause| cause.kind() != ErrorKind::NotFound) {
                lock(&self.filled).push(output.clone());
            }
            Ok(())
        };
        run().map_err(|error| self.fail(error))
    }

    pub fn add(&self, counters: &Counters) {
        lock(&self.counters).add(counters);
    }

    pub fn count(&self, name: &str, amount: i64) {
        lock(&self.counters).count(FRAMEWORK, name, amount);
    }

    pub fn counters(&self) -> Counters {
        lock(&self.counters).clone()
    }

    pub fn filled_folders(&self) -> Vec<PathBuf> {
        lock(&self.filled).clone()
    }
}

impl<'a> Task<'a> {
    pub fn start(&self, command: &TaskCommand, rules: &Rules) -> Result<Process<'a>> {
        let (tasks, name) = (self.tasks, format!("the {} `{}` on {}", command.role, command.text, self.name));
        let prepare = |child: &mut Command| {
            child.args(&command.words[1..]).envs(self.environment());
            if let Some(folder) = &self.folder {
                child.current_dir(folder).env("PWD", folder);
            }
        };
        Process::start(&tasks.programs[command.role], &prepare, name.clone(), rules.clone(), &*tasks.check)
            .map_err(|cause| Error::io("start", &name, cause))
    }

    fn environment(&self) -> impl Iterator<Item = (String, OsString)> {
        let of_job = self.tasks.properties.iter().map(|(name, value)| (&name[..], value));
        let properties = of_job.chain(self.properties.iter().map(|(name, value)| (*name, value)));
        let unless_set = UTF8_VARIABLES.iter().filter(|(name, _)| std::env::var_os(name).is_none());
        properties
            .flat_map(|(name, value)| variables(name).map(move |name| (name, value.into())))
            .chain(TEMP_VARIABLES.iter().map(|&name| (name.into(), self.tasks.workspace.path("tmp").into())))
            .chain(unless_set.map(|&(name, value)| (name.into(), value.into())))
            .chain(self.tasks.job.variables.iter().map(|(name, value)| (name.clone(), value.into())))
    }
}

/// As Hadoop spells it.
fn uri(location: &Location) -> String {
    match std::path::absolute(&location.path) {
        Ok(path) if location.is_local() && has_drive(&path) => format!("file:/{}", shown(&path)),
        Ok(path) if location.is_local() => format!("file:{}", shown(&path)),
        _ => location.to_string(),
    }
}
