//! The process that the user started. For each stage it prepares the tasks' work, waits for them, and takes what they
//! staged.

use std::cell::{Cell, RefCell};
use std::io::{self, Write};
use std::sync::Arc;

use partwise_base::{Error, ErrorKind, Remedy, Result, Watch};
use partwise_engine::{
    Backend, Destination, Files, Flow, Job, Mapped, Parts, Reduced, Rejects, Report, Settings, Shuffle, Side, StageRun,
    Supply, drive, each_in_parallel,
};
use partwise_format::input::{Origin, Source};
use partwise_store::Location;
use partwise_store::output::Staged;

use crate::application::Mapred;
use crate::bundle::{Bundle, FindExecutable};
use crate::gather::gather;
use crate::order::{Assignment, OutputOrder, SharedSource, SharedSupply, StageOrder, outline};
use crate::properties::ClusterProperties;
use crate::transfer::{TRANSFERS_AT_ONCE, copy, store};
use crate::wire::{receive, token};
use crate::work::{StageFolder, Work};
use crate::{sample, splits};

/// What the user said about the cluster.
pub struct ClusterOptions<'a> {
    /// The `-D` properties.
    pub properties: &'a [(String, String)],
    /// The memory of each task, if that is not left to its container.
    pub memory: Option<usize>,
    pub program: &'a FindExecutable<'a>,
}

/// Without an `output`, the rows go to `stdout`.
pub fn run_on_yarn(
    job: &Job,
    output: Option<Location>,
    stdout: &mut dyn Write,
    options: &ClusterOptions,
    settings: &Settings,
) -> Result<Report> {
    let properties = ClusterProperties::new(options.properties)?;
    let mapred = Mapred::find(&properties)?;
    for input in &job.inputs {
        input.files.sources()?;
    }
    let work = Work::begin(properties.work_folder.as_deref())?;
    let bundle = Bundle::new(options.program, &job.side_files, &work.folder);
    let run_tasks = |order: &StageOrder, folder: &StageFolder| {
        let files = bundle.ship(order, folder, &settings.watch)?;
        mapred.run(order, &files, folder, &settings.watch)
    };
    let task_memory = options.memory.unwrap_or(properties.map_memory());
    Client::new(job, &properties, &work, task_memory, stdout, &run_tasks).run(output, settings)
}

/// Turns a stage folder's assignments into its receipts.
type RunTasks<'a> = dyn Fn(&StageOrder, &StageFolder) -> Result + 'a;

pub struct Client<'a> {
    job: &'a Job<'a>,
    properties: &'a ClusterProperties,
    work: &'a Work,
    task_memory: usize,
    stdout: RefCell<&'a mut dyn Write>,
    run_tasks: &'a RunTasks<'a>,
    /// How many files have been uploaded.
    uploads: Cell<usize>,
}

/// Where the job gives no number of parts. Each reducer fetches from every map.
const MOST_REDUCERS_BY_DEFAULT: u32 = 256;

impl Backend for Client<'_> {
    /// One application both maps and reduces, so all that is left to do is to take its files.
    type Shuffled = Reduced;

    /// A pipe can be read only once. Files are uploaded later, when the job and its output have been checked.
    fn admit(&self, files: &Files, _: bool, settings: &Settings) -> Result {
        self.upload(files, |source| source.location().is_none(), &settings.watch)
    }

    fn task_memory(&self, _: &Settings) -> usize {
        self.task_memory
    }

    fn map(&self, run: &StageRun, rejects: &Rejects) -> Result<(Mapped, Reduced)> {
        self.run_application(run, false, rejects)
    }

    fn shuffle(&self, run: &StageRun, rejects: &Rejects) -> Result<(Mapped, Shuffle)> {
        let run = StageRun { output: None, supplies: run.supplies.clone(), side: run.side.clone(), ..*run };
        let (mapped, reduced) = self.run_application(&run, true, rejects)?;
        let (plan, folder, settings) = (run.stage.plan(), self.parts_folder(&run), run.settings);
        run.stage.prepare(&Side { settings: settings.clone(), ..run.side.clone() })?;
        let shuffle = Shuffle::new(plan.parts, plan.top, settings);
        settings.watch.begin("fetching", None);
        each_in_parallel(&reduced.staged, shuffle.budget.threads, |staged| {
            settings.watch.check()?;
            receive(folder.join(&staged.file).read()?.buffered(), token(0, 1), 1, &shuffle)
        })?;
        Ok((mapped, shuffle))
    }

    fn reduce(&self, run: &StageRun, mut reduced: Reduced) -> Result<Reduced> {
        let (watch, max_parts, folder) = (&run.settings.watch, run.settings.max_parts, self.parts_folder(run));
        if reduced.staged.len() > max_parts {
            let parts = reduced.staged.len();
            return Err(Error::failed(format_args!("the route gives {parts} parts, more than {max_parts}"))
                .advising(Remedy::other("route by something coarser, or raise --max-parts")));
        }
        let Some(output) = run.output else {
            for Staged { file, bytes, .. } in reduced.staged.drain(..).filter(|staged| staged.bytes > 0) {
                let origin = Origin::File { location: folder.join(file), len: bytes };
                let source = Source::new(format_args!("the rows of stage {}", run.number + 1), origin);
                reduced.records.push(Source { number: reduced.records.len(), ..source });
            }
            return Ok(reduced);
        };
        reduced.staged.sort_by(|a, b| a.part.cmp(&b.part));
        match staging(run) {
            Some(staging) if !self.is_shared(staging) => download(&reduced.staged, &folder, staging, watch)?,
            None if output.delivery.files.is_one_stream() => self.print(&reduced.staged, &folder, watch)?,
            _ => {}
        }
        Ok(reduced)
    }
}

impl<'a> Client<'a> {
    pub fn new(
        job: &'a Job<'a>,
        properties: &'a ClusterProperties,
        work: &'a Work,
        task_memory: usize,
        stdout: &'a mut dyn Write,
        run_tasks: &'a RunTasks<'a>,
    ) -> Self {
        Self { job, properties, work, task_memory, stdout: stdout.into(), run_tasks, uploads: 0.into() }
    }

    pub fn run(&self, output: Option<Location>, settings: &Settings) -> Result<Report> {
        // A task has already encoded the rows for stdout, header and all, so they go round the driver's stream.
        let destination = output.map_or_else(|| Destination::Stream(Box::new(io::sink())), Destination::Path);
        drive(self.job, self, destination, settings)
    }

    fn run_application(&self, run: &StageRun, hands_back: bool, rejects: &Rejects) -> Result<(Mapped, Reduced)> {
        let (plan, watch, folder) = (run.stage.plan(), &run.settings.watch, self.work.stage(run.number));
        let before_upload = run.supplies.iter().map(Supply::sources).collect::<Result<Vec<_>>>()?;
        let mut feeds = Vec::new();
        let mut assignments = Vec::new();
        for (feed, supply) in run.supplies.iter().enumerate() {
            let shared = self.share(supply, watch)?;
            let sources = supply.sources()?;
            let can_split = |index: usize| sources[index].can_split(&supply.options);
            for sources in splits::assign(&shared.sources, can_split, self.properties.split_bytes)? {
                assignments.push(Assignment { map: assignments.len() as u32, feed, sources });
            }
            feeds.push(shared.only_model(supply.first_source));
        }
        write_assignments(&assignments, &folder)?;

        let maps = assignments.len() as u32;
        let is_stream = run.output.is_some_and(|output| output.delivery.files.is_one_stream());
        let reducers = if is_stream { 1 } else { reducers(run, maps, self.properties.reducers) };
        let parts = if is_cut_freely(run) { Parts::Ranges(reducers) } else { plan.parts };
        let has_cuts = matches!(parts, Parts::Ranges(_)) && reducers > 1;
        let output = match run.output.and_then(|output| output.shaped_by) {
            Some(input) => {
                Some(OutputOrder { shaped_by: self.share(input, watch)?.only_model(input.first_source), is_stream })
            }
            None => None,
        };
        let order = StageOrder {
            outline: outline(self.job),
            stage: run.number,
            passed_over: run.side.passed_over.clone(),
            feeds,
            side_feeds: run.side.supplies.iter().map(|supply| self.share(supply, watch)).collect::<Result<_>>()?,
            output,
            hands_back,
            parts,
            maps,
            reducers,
            cuts: has_cuts.then(|| sample::cuts(run, parts, &before_upload)).transpose()?,
            parts_folder: self.parts_folder(run).to_string(),
            failures_folder: folder.failures().to_string(),
        };
        if self.job.stages.len() > 1 {
            watch.note(format!("stage {} of {}", run.number + 1, self.job.stages.len()));
        }
        (self.run_tasks)(&order, &folder)?;
        gather(&folder.receipts(), &order, &assignments, rejects, watch)
    }

    /// Whether tasks can reach it. This machine's keys to S3 are never sent to them.
    fn is_shared(&self, location: &Location) -> bool {
        let prefix = location.store.prefix();
        prefix.starts_with("hdfs://")
            || prefix.starts_with("s3://") && self.properties.is_s3_direct
            || location.within(&self.work.folder).is_some()
    }

    /// Where reducers write: in the output's own staging folder, if they can reach that.
    fn parts_folder(&self, run: &StageRun) -> Location {
        match staging(run) {
            Some(staging) if self.is_shared(staging) => staging.clone(),
            _ => self.work.stage(run.number).parts(),
        }
    }

    /// Uploads whatever of it tasks cannot reach.
    fn share(&self, supply: &Supply, watch: &Arc<Watch>) -> Result<SharedSupply> {
        self.upload(&supply.files, |source| !source.location().is_some_and(|at| self.is_shared(at)), watch)?;
        let sources = supply.sources()?.iter().filter_map(SharedSource::new).collect();
        Ok(SharedSupply { input: supply.input, is_counted: supply.is_counted, sources })
    }

    /// Points the chosen sources at copies in the work folder, under their old names.
    fn upload(&self, files: &Files, is_chosen: impl Fn(&Source) -> bool, watch: &Arc<Watch>) -> Result {
        files.change(|sources| {
            let mut chosen = Vec::new();
            for source in sources.iter_mut().filter(|source| is_chosen(source)) {
                chosen.push((source, self.work.input(self.uploads.replace(self.uploads.get() + 1))));
            }
            watch.begin("uploading", chosen.iter().map(|(source, _)| source.size()).sum());
            let lens = each_in_parallel(&chosen, TRANSFERS_AT_ONCE, |(source, location)| {
                store(source.stored(watch)?, &source.name, location, watch)
            })?;
            for ((source, location), len) in chosen.into_iter().zip(lens) {
                source.origin = Origin::File { location, len };
            }
            Ok(())
        })
    }

    fn print(&self, staged: &[Staged], folder: &Location, watch: &Watch) -> Result {
        watch.begin("fetching", Some(staged.iter().map(|staged| staged.bytes).sum()));
        let mut stdout = self.stdout.borrow_mut();
        let mut write = |bytes: &[u8]| {
            stdout.write_all(bytes).and_then(|()| stdout.flush()).map_err(|cause| match cause.kind() {
                io::ErrorKind::BrokenPipe => Error::new(ErrorKind::ClosedPipe, cause),
                _ => Error::io("write to", "stdout", cause),
            })
        };
        for staged in staged {
            let from = folder.join(&staged.file);
            copy(from.read()?, &from.to_string(), &mut write, watch)?;
        }
        Ok(())
    }
}

/// The output's staging folder, if the stage writes one.
fn staging<'a>(run: &StageRun<'a>) -> Option<&'a Location> {
    Some(run.output?.delivery.output.as_ref()?.folder())
}

fn write_assignments(assignments: &[Assignment], folder: &StageFolder) -> Result {
    folder.assignments().write_with(|file| {
        for assignment in assignments {
            serde_json::to_writer(&mut *file, assignment)?;
            file.write_all(b"\n")?;
        }
        Ok(())
    })
}

fn download(staged: &[Staged], folder: &Location, staging: &Location, watch: &Watch) -> Result {
    watch.begin("fetching", Some(staged.iter().map(|staged| staged.bytes).sum()));
    each_in_parallel(staged, TRANSFERS_AT_ONCE, |staged| {
        let from = folder.join(&staged.file);
        store(from.read()?, &from.to_string(), &staging.join(&staged.file), watch)
    })?;
    Ok(())
}

/// Whether the stage's one part can be cut into a range for each reducer. A later stage reads their records in order,
/// and cannot tell.
fn is_cut_freely(run: &StageRun) -> bool {
    let plan = run.stage.plan();
    run.output.is_none() && plan.parts == Parts::ONE && plan.top.is_none() && plan.flow != Flow::ReduceWholeParts
}

/// A part is never shared between reducers, so more of them than parts would stand idle.
fn reducers(run: &StageRun, maps: u32, asked: Option<u32>) -> u32 {
    match run.stage.plan().parts.count() {
        Some(parts) if !is_cut_freely(run) => asked.unwrap_or(maps).min(parts),
        _ => asked.unwrap_or(maps.min(MOST_REDUCERS_BY_DEFAULT)),
    }
}
