//! From commands to a job: each command is a step, which adds its stages.

use std::path::PathBuf;

use partwise_base::{Error, Result};
use partwise_engine::{Files, Job};
use partwise_format::input::same_name;

use crate::join::Assembly;
use crate::options::{CommonArgs, GroupArgs, MapArgs, SortArgs, SplitArgs};
use crate::recipe::recipe;
use crate::rows::{NamedRows, RowSource, StepRows, find_step};
use crate::step::{StepColumns, StepPlace};
use crate::syntax::{Span, parse_join};
use crate::{group, rowwise};

#[derive(Clone, Debug)]
pub enum Query {
    Group(GroupArgs),
    Map(MapArgs),
    Split(SplitArgs),
    Sort(SortArgs),
}

/// A `[[step]]` of a job file. Its input is files, `@input`, `@NAME`, or nothing for the step before it.
#[derive(Clone)]
pub struct JobStep {
    pub name: Option<String>,
    pub query: Query,
}

impl Query {
    pub fn common(&self) -> &CommonArgs {
        match self {
            Self::Group(GroupArgs { common, .. })
            | Self::Map(MapArgs { common, .. })
            | Self::Split(SplitArgs { common, .. })
            | Self::Sort(SortArgs { common, .. }) => common,
        }
    }

    pub fn common_mut(&mut self) -> &mut CommonArgs {
        match self {
            Self::Group(GroupArgs { common, .. })
            | Self::Map(MapArgs { common, .. })
            | Self::Split(SplitArgs { common, .. })
            | Self::Sort(SortArgs { common, .. }) => common,
        }
    }

    /// The job of this command alone.
    pub fn job(&self) -> Result<Job<'static>> {
        self.job_on(Files::new(self.common().input.clone()))
    }

    /// The same, on other input than it names.
    pub fn job_on(&self, input: Files) -> Result<Job<'static>> {
        check_tables(self.common(), [self].into_iter())?;
        let (mut assembly, source) = (Assembly::new(), RowSource::Files(input.into()));
        let given = self.add(&StepPlace { source, earlier: &[], is_last: true }, &mut assembly)?;
        Ok(Job { recipe: recipe(&[self], &given, &assembly.lookups), ..assembly.job })
    }

    fn add(&self, place: &StepPlace, assembly: &mut Assembly) -> Result<StepColumns> {
        match self {
            Self::Group(args) => group::add(args, place, assembly),
            Self::Map(args) => rowwise::add_map(args, place, assembly),
            Self::Split(args) => rowwise::add_split(args, place, assembly),
            Self::Sort(args) => rowwise::add_sort(args, place, assembly),
        }
    }
}

/// The job of some steps, of which only the last writes. `input` is the job's own.
pub fn job_of_steps(input: Vec<PathBuf>, steps: &[JobStep]) -> Result<Job<'static>> {
    let mut assembly = Assembly::new();
    let mut earlier: Vec<NamedRows> = vec![("input".into(), files(input))];
    let mut before = earlier[0].1.clone();
    for (number, JobStep { name, query }) in (1..).zip(steps) {
        let label = name.clone().unwrap_or_else(|| number.to_string());
        let within = |error: Error| error.within(format_args!("in the step {label}"));
        check_tables(query.common(), steps.iter().map(|step| &step.query))?;
        let source = source(&query.common().input, before, &earlier).map_err(within)?;
        let place = StepPlace { source, earlier: &earlier, is_last: number == steps.len() };
        let given = query.add(&place, &mut assembly).map_err(within)?;
        if number == steps.len() {
            let queries: Vec<_> = steps.iter().map(|step| &step.query).collect();
            assembly.job.recipe = recipe(&queries, &given, &assembly.lookups);
        }
        let stage = assembly.job.stages.len() - 1;
        before = RowSource::Step(StepRows { name: label.clone(), stage, columns: given.columns, naming: given.naming });
        if let Some(name) = name {
            if earlier.iter().any(|(other, _)| other == name) {
                return Err(Error::usage(format_args!("a step cannot be called {name}, since @{name} is taken")));
            }
            earlier.push((name.clone(), before.clone()));
        }
    }
    Ok(assembly.job)
}

fn files(addresses: Vec<PathBuf>) -> RowSource {
    RowSource::Files(Files::new(addresses).into())
}

fn source(input: &[PathBuf], before: RowSource, earlier: &[NamedRows]) -> Result<RowSource> {
    match input.iter().find_map(|address| address.to_str()?.strip_prefix('@')) {
        None if input.is_empty() => Ok(before),
        None => Ok(files(input.into())),
        Some(name) if input.len() == 1 => find_step(name, earlier),
        Some(name) => Err(Error::usage(format_args!("@{name} must be the only input; join it to read more"))),
    }
}

/// Refuses options for a table that none of `queries` joins, which would otherwise do nothing.
fn check_tables<'a>(common: &CommonArgs, queries: impl Iterator<Item = &'a Query>) -> Result {
    let mut joined = Vec::new();
    for CommonArgs { join, left_join, full_join, .. } in queries.map(Query::common) {
        for (option, texts) in [("--join", join), ("--left-join", left_join), ("--full-join", full_join)] {
            for text in texts {
                joined.push(parse_join(&Span::new(option, text))?.name);
            }
        }
    }
    let is_unused = |name: &str| !name.starts_with('@') && !joined.iter().any(|other| same_name(other, name));
    match common.tables.iter().find(|(name, _)| is_unused(name)) {
        Some((name, _)) => Err(Error::usage(format_args!("there is a [tables.{name}], but no join says `as {name}`"))),
        None => Ok(()),
    }
}
