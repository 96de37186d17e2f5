//! The one driver. It orders every job, on every back end: open the inputs, check the job and its output, stage the
//! output, then map, shuffle and reduce each stage in turn, review what was counted, and commit.

use std::collections::BTreeSet;
use std::sync::Arc;

use partwise_base::counters::{Counters, Mark};
use partwise_base::{Error, ErrorKind, Result};
use partwise_format::input::{Column, Layout, Source};
use partwise_store::Location;
use partwise_store::output::Staged;

use crate::{
    Backend, Delivery, Destination, Feed, Files, Job, Plan, Rejects, Report, Settings, Shape, Side, Skew, StageOutput,
    StageRun, Supply,
};

pub fn drive(job: &Job, backend: &impl Backend, destination: Destination, settings: &Settings) -> Result<Report> {
    let open = OpenJob::new(job, None, backend, settings)?;
    let sources = open.inputs.iter().flat_map(|input| &input.sources);
    let mut read: Vec<_> = sources.filter_map(|source| source.stored_in()).cloned().collect();
    for file in &job.side_files {
        read.push(Location::parse(file)?);
    }
    let mut delivery = Delivery::begin(open.plan, &open.shape, &read, destination, settings)?;
    let Ran { staged, counters, skew, spilled_bytes, rejects } = open.run(backend, &mut delivery)?;
    let report = delivery.commit(staged, counters, &mut |file| rejects.write(file))?;
    Ok(Report { skew, spilled_bytes, ..report })
}

/// A job whose inputs have been checked, and whose output's shape is known.
pub struct OpenJob<'a> {
    /// The last stage's.
    pub plan: &'a Plan,
    pub shape: Shape,
    job: &'a Job<'a>,
    inputs: Vec<OpenInput>,
    settings: &'a Settings,
}

/// What all of a job's stages did.
pub struct Ran {
    /// The parts that were put in the staging folder other than through [`Delivery::files`].
    pub staged: Vec<Staged>,
    pub counters: Counters,
    pub skew: Option<Skew>,
    pub spilled_bytes: u64,
    pub rejects: Rejects,
}

impl<'a> OpenJob<'a> {
    /// `first_files` take the place of those of the job's first input.
    pub fn new(
        job: &'a Job,
        mut first_files: Option<Arc<Files>>,
        backend: &impl Backend,
        settings: &'a Settings,
    ) -> Result<Self> {
        let Some(last) = job.stages.last() else { return Err(Error::usage("a job needs at least one stage")) };
        let mut inputs = Vec::new();
        for (index, input) in job.inputs.iter().enumerate() {
            let files = first_files.take().unwrap_or_else(|| input.files.clone());
            inputs.push(open_input(job, index, files, backend, settings).map_err(|error| explain(job, index, error))?);
        }
        let first = inputs.first().and_then(|input| input.first.as_ref());
        let shape = last.shape(first.map(|(source, layout)| (source, layout)))?;
        Ok(Self { plan: last.plan(), shape, job, inputs, settings })
    }

    /// That of the source whose layout gave the shape.
    pub fn first_name(&self) -> Option<&str> {
        Some(&self.inputs.first()?.first.as_ref()?.0.name)
    }

    /// Runs each stage, and reviews what they counted.
    pub fn run(&self, backend: &impl Backend, delivery: &mut Delivery) -> Result<Ran> {
        let Self { job, inputs, settings, shape, .. } = self;
        let rejects = Rejects::new(inputs.iter().flat_map(|input| input.names.clone()), settings);
        let output = StageOutput { delivery, shape, shaped_by: inputs.first().map(|input| &input.supply) };
        let mut driver =
            Driver { job, inputs, rejects: &rejects, settings, done: Vec::new(), total: JobTotals::default() };
        for number in 0..job.stages.len() {
            driver.run_stage(backend, (number + 1 == job.stages.len()).then_some(output))?;
        }

        let Driver { done, total: JobTotals { mut counters, skew, spilled_bytes, staged, extras }, .. } = driver;
        counters.used = counters.read.saturating_sub(counters.skipped + counters.rejected + counters.filtered);
        counters.warnings.tell(&settings.watch);
        for (stage, done) in job.stages.iter().zip(done) {
            if let Done::Ran { marks, .. } = done {
                counters.marks = marks;
                stage.review(&counters, &settings.watch);
            }
        }
        delivery.extras = extras;
        Ok(Ran { staged, counters, skew, spilled_bytes, rejects })
    }
}

struct OpenInput {
    supply: Supply,
    /// As they were listed, before the back end copied any.
    sources: Vec<Source>,
    /// What the reader calls its sources, which may be more: each sheet of a workbook is one.
    names: Vec<String>,
    /// The first source that has rows or a header.
    first: Option<(Source, Layout)>,
}

fn open_input(
    job: &Job,
    index: usize,
    files: Arc<Files>,
    backend: &impl Backend,
    settings: &Settings,
) -> Result<OpenInput> {
    let input = &job.inputs[index];
    let is_same =
        |feed: &&Feed| matches!(feed, Feed::Input(other) if Arc::ptr_eq(&job.inputs[*other].files, &input.files));
    let plans = || job.stages.iter().map(|stage| stage.plan());
    let is_read_again = plans().flat_map(|plan| &plan.feeds).filter(is_same).count() > 1
        || plans().flat_map(|plan| &plan.side_feeds).any(|feed| is_same(&feed))
        || job.inputs.iter().filter(|other| Arc::ptr_eq(&other.files, &input.files)).count() > 1;
    let sources = files.sources()?;
    for warning in files.warnings() {
        settings.watch.add(warning);
    }
    backend.admit(&files, is_read_again, settings)?;

    let supply = Supply::new(Some(index), files, input.options.clone(), input.is_counted);
    let reader = supply.open(false, settings)?;
    let first = reader.first().map(|(source, layout)| (source.clone(), layout.clone()));
    let names = reader.sources().iter().map(|source| source.name.clone()).collect();
    Ok(OpenInput { supply: supply.checked_by(reader), sources, names, first })
}

/// Lets the first stage that reads an input explain an error in it.
fn explain(job: &Job, input: usize, error: Error) -> Error {
    match job.stages.iter().find(|stage| reads(stage.plan(), Feed::Input(input))) {
        Some(stage) => stage.explain(input, error),
        None => error,
    }
}

fn reads(plan: &Plan, feed: Feed) -> bool {
    plan.feeds.contains(&feed) || plan.side_feeds.contains(&feed)
}

/// A job between two stages.
struct Driver<'a> {
    job: &'a Job<'a>,
    inputs: &'a [OpenInput],
    rejects: &'a Rejects,
    settings: &'a Settings,
    done: Vec<Done>,
    total: JobTotals,
}

enum Done {
    Ran { records: Vec<Source>, marks: BTreeSet<Mark> },
    PassedOver,
}

#[derive(Default)]
struct JobTotals {
    counters: Counters,
    skew: Option<Skew>,
    spilled_bytes: u64,
    staged: Vec<Staged>,
    extras: Vec<(Location, String)>,
}

impl Driver<'_> {
    fn run_stage(&mut self, backend: &impl Backend, output: Option<StageOutput>) -> Result {
        let (number, settings) = (self.done.len(), self.settings);
        let stage = &*self.job.stages[number];
        let plan = stage.plan();
        let side = Side {
            supplies: plan.side_feeds.iter().map(|&feed| self.supply(feed, plan)).collect(),
            passed_over: (0..number).filter(|&earlier| matches!(self.done[earlier], Done::PassedOver)).collect(),
            settings: Settings { memory: backend.task_memory(settings), ..settings.clone() },
        };
        if output.is_none() && !stage.is_needed(&side)? {
            self.done.push(Done::PassedOver);
            return Ok(());
        }
        let supplies = plan.feeds.iter().map(|&feed| self.supply(feed, plan)).collect();
        let run = StageRun { number, stage, supplies, side, output, settings };

        let (mapped, shuffled) = backend.map(&run, self.rejects)?;
        let mut counters = Counters::default();
        for (supply, fed) in run.supplies.iter().zip(&mapped.counters) {
            if let Some(input) = supply.input {
                check_json_keys(&self.inputs[input], fed).map_err(|error| stage.explain(input, error))?;
            }
            counters.add(fed);
        }
        self.total.counters.add(&counters);
        self.rejects.check(&self.total.counters, output.is_some())?;
        if let Some(skew) = mapped.skew {
            self.keep_skew(skew, plan);
        }

        let reduced = backend.reduce(&run, shuffled)?;
        self.total.counters.add(&reduced.counters);
        self.total.spilled_bytes += reduced.spilled_bytes;
        (self.total.staged, self.total.extras) = (reduced.staged, reduced.extras);
        self.done.push(Done::Ran { records: reduced.records, marks: &counters.marks | &reduced.counters.marks });
        self.free_records();
        Ok(())
    }

    /// What `feed` comes to for the stage that has this plan.
    fn supply(&self, feed: Feed, plan: &Plan) -> Supply {
        match feed {
            Feed::Input(index) => self.inputs[index].supply.clone(),
            Feed::Stage(earlier) => match &self.done[earlier] {
                Done::Ran { records, .. } => Supply::records(records.clone(), plan.counts_stage_rows),
                Done::PassedOver => {
                    let plan = self.job.stages[earlier].plan();
                    self.supply(plan.feeds[0], plan)
                }
            },
        }
    }

    /// Drops the records that no later stage can read, whether directly or through a stage that was passed over.
    fn free_records(&mut self) {
        let mut readers: Vec<_> = self.job.stages[self.done.len()..].iter().map(|stage| stage.plan()).collect();
        for (number, done) in self.done.iter_mut().enumerate().rev() {
            let is_wanted = readers.iter().any(|plan| reads(plan, Feed::Stage(number)));
            match done {
                Done::PassedOver if is_wanted => readers.push(self.job.stages[number].plan()),
                Done::Ran { records, .. } if !is_wanted => records.clear(),
                _ => {}
            }
        }
    }

    /// A dry run shows the last stage that tallied its pairs, and that stage's parts only if they are the output's.
    fn keep_skew(&mut self, mut skew: Skew, plan: &Plan) {
        if self.total.skew.is_none() || !skew.parts.is_empty() || !skew.heaviest_keys.is_empty() {
            if self.job.stages.last().is_some_and(|last| last.plan().parts != plan.parts) {
                skew.parts.clear();
            }
            self.total.skew = Some(skew);
        }
    }
}

/// Any row of JSON may lack a key, but a key that all of them lack is a mistake in the job.
fn check_json_keys(input: &OpenInput, counters: &Counters) -> Result {
    let Some((source, layout)) = &input.first else { return Ok(()) };
    for (index, column) in input.supply.options.columns.iter().enumerate() {
        let is_missing = counters.marks.contains(&Mark::JsonRow) && !counters.marks.contains(&Mark::JsonKey(index));
        if let (true, Column::Named(name)) = (is_missing, column) {
            return Err(Error::new(ErrorKind::NoColumn(index), Layout::no_column(&source.name, name, &layout.names)));
        }
    }
    Ok(())
}
