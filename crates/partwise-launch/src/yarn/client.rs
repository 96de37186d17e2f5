//! The process that the user started: it prepares the tasks' work, waits for them, and commits what they staged.

use std::io::{self, Write};
use std::sync::Arc;

use partwise_base::{Error, ErrorKind, Result, Watch};
use partwise_engine::{Delivery, Destination, Flow, Job, Parts, Plan, Report, Settings, check_json_keys, open_reader};
use partwise_format::input::{Origin, Source};
use partwise_store::Location;
use partwise_store::output::{Output, Staged};

use super::application::Mapred;
use super::gather::Gathered;
use super::order::{Assignment, Input, Order, outline};
use super::properties::Properties;
use super::transfer::{TRANSFERS_AT_ONCE, copy, each_in_parallel, store};
use super::work::Work;
use super::{bundle, sample, splits};
use crate::supervise::Rows;

/// Without an `output`, the rows go to stdout. `given` are the `-D` properties.
pub fn run_on_yarn(
    job: &dyn Job,
    sources: Vec<Source>,
    output: Option<Location>,
    given: &[(String, String)],
    settings: &Settings,
) -> Result<Report> {
    let properties = Properties::new(given)?;
    let mapred = Mapred::find(&properties)?;
    let work = Work::begin(properties.work_folder.as_deref())?;
    let client = Client { job, properties: &properties, work: &work, settings };
    let run_tasks = |order: &Order| {
        let files = bundle::ship(order, &job.plan().side_files, &work.folder, &settings.watch)?;
        mapred.run(order, &files, &work, &settings.watch)
    };
    client.run(sources, output, &mut Rows, run_tasks).map_err(|error| job.explain(error))
}

pub struct Client<'a> {
    pub job: &'a dyn Job,
    pub properties: &'a Properties,
    pub work: &'a Work,
    pub settings: &'a Settings,
}

/// How many parts will have names is not known beforehand, and each reducer fetches from every map.
const MOST_REDUCERS_FOR_NAMES: u32 = 256;

impl Client<'_> {
    /// `run_tasks` turns the work folder's assignments into its receipts.
    pub fn run(
        &self,
        sources: Vec<Source>,
        output: Option<Location>,
        stdout: &mut dyn Write,
        run_tasks: impl FnOnce(&Order) -> Result,
    ) -> Result<Report> {
        let Self { job, properties, work, settings } = *self;
        let (plan, watch) = (job.plan(), &settings.watch);
        // A pipe can be read only once. Files are uploaded later, when the job and its output have been checked.
        let sources = self.upload(sources, |source| source.location().is_none())?;
        // The tasks will make the same notes.
        let unheard = Settings { watch: Arc::new(Watch::new(watch.interrupt.clone())), ..settings.clone() };
        let reader = open_reader(job, sources.clone(), false, &unheard)?;
        let shape = job.shape(reader.first())?;
        let is_stream = output.is_none() && !settings.dry_run;
        let destination = output.map_or_else(|| Destination::Stream(Box::new(io::sink())), Destination::Path);
        let delivery = Delivery::begin(plan, &shape, &sources, destination, settings)?;

        let uploaded =
            self.upload(sources.clone(), |source| !source.location().is_some_and(|at| self.is_shared(at)))?;
        let inputs: Vec<_> = uploaded.iter().filter_map(input).collect();
        let can_split = |input: &Input| sources[input.number].can_split(job.read_options());
        let assignments = splits::assign(&inputs, can_split, properties.split_bytes)?;
        self.write_assignments(&assignments)?;
        let maps = assignments.len() as u32;
        let reducers = if is_stream { 1 } else { reducers(plan, maps, properties.reducers) };
        let has_cuts = matches!(plan.parts, Parts::Ranges(_)) && reducers > 1;
        let staging = delivery.output.as_ref().map(Output::folder);
        let parts_folder = staging.filter(|staging| self.is_shared(staging)).unwrap_or(&work.folder);
        run_tasks(&Order {
            outline: outline(plan),
            model: reader.first().map(|(source, _)| inputs[source.number].without_rows()),
            maps,
            reducers,
            cuts: has_cuts.then(|| sample::cuts(job, &sources, settings)).transpose()?,
            is_stream,
            parts_folder: parts_folder.to_string(),
            failures_folder: work.failures().to_string(),
        })?;

        let mut gathered = Gathered::new(&work.receipts(), &assignments, reducers, watch)?;
        let (staged, counters) = (std::mem::take(&mut gathered.staged), gathered.counters.clone());
        let first_bad = || gathered.first_bad.as_ref().map(ToString::to_string).unwrap_or_default();
        settings.max_bad.map_or(Ok(()), |limit| limit.check(&counters, first_bad))?;
        check_json_keys(&reader, &counters)?;
        if staged.len() > settings.max_parts {
            return Err(Error::failed(format_args!(
                "the route gives {} parts, more than {}; route by something coarser, or raise --max-parts",
                staged.len(),
                settings.max_parts
            )));
        }
        job.review(&counters.marks, watch);
        match staging {
            Some(staging) if !self.is_shared(staging) => self.download(&staged, staging)?,
            None if is_stream => self.print(&staged, stdout)?,
            _ => {}
        }
        let report = delivery.commit(staged, counters, &mut |file| gathered.write_rejects(file))?;
        Ok(Report { skew: gathered.skew, spilled_bytes: gathered.spilled_bytes, ..report })
    }

    /// Whether tasks can reach it. This machine's keys to S3 are never sent to them.
    fn is_shared(&self, location: &Location) -> bool {
        let prefix = location.store.prefix();
        prefix.starts_with("hdfs://")
            || prefix.starts_with("s3://") && self.properties.is_s3_direct
            || location.within(&self.work.folder).is_some()
    }

    /// Replaces the chosen sources with copies in the work folder, under their old names.
    fn upload(&self, mut sources: Vec<Source>, is_chosen: impl Fn(&Source) -> bool) -> Result<Vec<Source>> {
        let (watch, chosen): (_, Vec<_>) =
            (&self.settings.watch, sources.iter().filter(|one| is_chosen(one)).collect());
        watch.begin("uploading", chosen.iter().map(|source| source.size()).sum());
        let copies = each_in_parallel(&chosen, TRANSFERS_AT_ONCE, |source| {
            let location = self.work.input(source.number);
            let len = store(source.stored(watch)?, &source.name, &location, watch)?;
            Ok((source.number, Origin::File { location, len }))
        })?;
        copies.into_iter().for_each(|(number, origin)| sources[number].origin = origin);
        Ok(sources)
    }

    fn write_assignments(&self, assignments: &[Assignment]) -> Result {
        self.work.assignments().write_with(|file| {
            assignments.iter().try_for_each(|assignment| {
                serde_json::to_writer(&mut *file, assignment)?;
                file.write_all(b"\n")
            })
        })
    }

    fn download(&self, staged: &[Staged], staging: &Location) -> Result {
        let watch = &self.settings.watch;
        watch.begin("fetching", Some(staged.iter().map(|staged| staged.bytes).sum()));
        each_in_parallel(staged, TRANSFERS_AT_ONCE, |staged| {
            let from = self.work.folder.join(&staged.file);
            store(from.read()?, &from.to_string(), &staging.join(&staged.file), watch)
        })
        .map(drop)
    }

    fn print(&self, staged: &[Staged], stdout: &mut dyn Write) -> Result {
        self.settings.watch.begin("fetching", Some(staged.iter().map(|staged| staged.bytes).sum()));
        let mut write = |bytes: &[u8]| {
            stdout.write_all(bytes).and_then(|()| stdout.flush()).map_err(|cause| match cause.kind() {
                io::ErrorKind::BrokenPipe => Error::new(ErrorKind::ClosedPipe, cause),
                _ => Error::io("write to", "stdout", cause),
            })
        };
        staged
            .iter()
            .map(|staged| self.work.folder.join(&staged.file))
            .try_for_each(|from| copy(from.read()?, &from.to_string(), &mut write, &self.settings.watch).map(drop))
    }
}

fn input(source: &Source) -> Option<Input> {
    let (address, len) = (source.location()?.to_string(), source.size()?);
    Some(Input { name: source.name.clone(), address, len, number: source.number, split: None })
}

/// A part is never shared between reducers, so more of them than parts would stand idle.
fn reducers(plan: &Plan, maps: u32, asked: Option<u32>) -> u32 {
    match (plan.flow, plan.parts) {
        // These ranges are of the reduced rows, which no map has seen.
        (Flow::Reorder, Parts::Ranges(_)) => 1,
        (_, Parts::Numbered(parts) | Parts::Ranges(parts)) => asked.unwrap_or(maps).min(parts),
        (_, Parts::Named) => asked.unwrap_or(maps.min(MOST_REDUCERS_FOR_NAMES)),
    }
}
