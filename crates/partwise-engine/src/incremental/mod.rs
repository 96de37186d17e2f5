//! `--incremental`: a run reads only the rows that its output has not counted, and merges them in. The parts are those
//! of one run over all rows ever counted, in the order in which they were counted.
//!
//! A run holds the output's lock from before it reads the `ledger` until it has committed, so racing runs take turns.
//! It checks the job (`recipe`) and the output's files, finds the new rows (`identify`, `intake`), and runs the job's
//! stages on them with the stored `groups`. Then it makes the next `parts`, and commits them with the ledger.

mod append;
mod digest;
mod groups;
mod identify;
mod intake;
mod ledger;
mod parts;
mod recipe;
mod stamps;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{self, Read};
use std::sync::Arc;

use partwise_base::counters::Counters;
use partwise_base::{Error, Remedy, Result, Watch};
use partwise_format::input::Source;
use partwise_format::table::TableSpec;
use partwise_store::Location;
use partwise_store::output::{
    FileEntry, JobEntry, Manifest, NewFolder, NewOutput, Part, REJECTS, Replace, Standing, Target, Template,
};

use self::digest::Digest;
use self::groups::Continuing;
pub use self::groups::GroupKeeper;
use self::identify::Examiner;
pub use self::intake::Increment;
use self::intake::Intake;
use self::ledger::{KeptPart, LEDGER, Ledger, Look, cannot_continue};
use self::parts::{NextParts, staged_at};
pub use self::recipe::Recipe;
use crate::delivery::Finished;
use crate::driver::{OpenJob, Ran};
use crate::{Backend, Delivery, Destination, Files, Job, Report, Settings, Shape, Skew};

pub fn drive(job: &Job, backend: &impl Backend, destination: Destination, settings: &Settings) -> Result<Report> {
    let recipe = job.recipe.as_ref().map_err(Error::clone)?;
    let Destination::Path(location) = destination else {
        let error = Error::usage("--incremental keeps its state in the output folder");
        return Err(error.advising(Remedy::option("to name one", "output")));
    };
    let mut unfinished = HashSet::new();
    loop {
        let (night, mut open_rows) = (Night { job, recipe, location: &location, settings }, Vec::new());
        let error = match night.run(backend, &unfinished, &mut open_rows) {
            Ok(report) => return Ok(report),
            Err(error) => error,
        };
        // A last row that has no line end and is bad may well be half written.
        match error.file.clone().zip(error.line).filter(|place| open_rows.contains(place)) {
            Some((file, _)) => unfinished.insert(file),
            None => return Err(error),
        };
    }
}

/// One attempt at a run.
struct Night<'a> {
    job: &'a Job<'a>,
    recipe: &'a Recipe,
    location: &'a Location,
    settings: &'a Settings,
}

/// The output as a run found it.
struct FoundState {
    /// The checksum of its ledger.
    checksum: Option<String>,
    is_marked: bool,
    paths: Vec<String>,
}

/// What a run's stages add to the output.
#[derive(Default)]
struct Changes {
    report: Report,
    /// Staged files, each with its path in the output.
    files: Vec<(Location, String)>,
    job: JobEntry,
}

impl Night<'_> {
    fn run(
        &self,
        backend: &impl Backend,
        unfinished: &HashSet<String>,
        open_rows: &mut Vec<(String, u64)>,
    ) -> Result<Report> {
        let Self { job, recipe, location, settings } = *self;
        let (watch, threads) = (&settings.watch, settings.threads);
        let mut output = None;
        if !settings.dry_run {
            watch.begin("waiting", None);
            output.insert(NewOutput::begin(self.target()?)?).lock(watch)?;
        }
        watch.begin("checking", None);
        // A listing from before the lock may be older than what another run has counted.
        let sources = job.inputs[0].files.list_again(watch)?;
        recipe::refuse_pipes(&sources)?;
        let files = identify::list(sources)?;
        let (found, mut ledger) = self.open(&files)?;
        let old_tables = found.checksum.as_ref().map(|_| &ledger.tables[..]);
        ledger.tables = recipe::tables(job, recipe, old_tables, watch)?;

        let here = location.resolved()?.to_string();
        identify::follow_move(&mut ledger.inputs, &files, [&ledger.output, &here]);
        ledger.output = here;
        let quiet = Arc::new(Watch::new(watch.interrupt.clone()));
        let examiner = Examiner { options: &job.inputs[0].options, threads, watch: &quiet };
        let files = examiner.without_refuted(files, &ledger.inputs)?;
        let (first_number, is_first) = (ledger.next_number, ledger.inputs.iter().all(|counted| counted.end() == 0));
        let mut intake = Intake::new(files, &mut ledger, unfinished, examiner, watch)?;
        open_rows.clone_from(&intake.open_rows);

        let has_rows = !intake.sources.is_empty() || found.checksum.is_none();
        let mut changes = Changes::default();
        if has_rows {
            if intake.is_recount || ledger.look.is_none() {
                ledger.parts.clear();
            }
            let first_number = if intake.is_recount { 0 } else { first_number };
            changes = self.count(backend, &intake, &mut ledger, &mut output, first_number, is_first)?;
            intake.check_unchanged(&ledger, examiner)?;
            recipe::tables(job, recipe, Some(&ledger.tables), watch)?;
        }
        let Changes { mut report, files, job } = changes;
        let Some(output) = output else {
            let skew = report.skew.or_else(|| Some(Skew::default()));
            return Ok(Report { skew, increment: Some(intake.increment), ..report });
        };

        report.files = entries(&ledger);
        let new_paths: HashSet<_> = files.iter().map(|(_, path)| path).collect();
        let paths = report.files.iter().map(|file| &file.path);
        intake.increment.changed_parts = paths.filter(|path| new_paths.contains(path)).cloned().collect();
        if has_rows {
            self.commit(output, &found, ledger, files, (job, report.counters.clone()), intake.is_recount)?;
        } else if intake.has_news || !found.is_marked {
            let last = Manifest::read(location)?.map_err(Error::failed)?;
            let job = JobEntry { meaning: last.meaning.unwrap_or_default(), ..last.job };
            self.commit(output, &found, ledger, files, (job, last.counters), false)?;
        }
        if found.checksum.is_none() && self.lists_own_output().unwrap_or(false) {
            watch.warn(format!(
                "the input now takes in {location}, so the next run will be refused; move that folder, or start its \
                 name with `_`"
            ));
        }
        Ok(Report { increment: Some(intake.increment), ..report })
    }

    /// Whether a glob reaches the output depends on the names of its parts, so only a listing after the commit can tell.
    fn lists_own_output(&self) -> Result<bool> {
        let sources = self.job.inputs[0].files.list_again(&Watch::default())?;
        let inputs: Vec<_> = sources.iter().filter_map(Source::stored_in).cloned().collect();
        Ok(self.target()?.input_inside(&inputs)?.is_some())
    }

    /// The names of the parts are settled later, and by no [`Target`].
    fn target(&self) -> Result<Target> {
        let Settings { replace, sync, .. } = *self.settings;
        let names = Some(Template::new("{part}")?);
        Ok(Target { location: self.location.clone(), names, replace, sync, job: JobEntry::default(), convert: None })
    }

    /// Reads the ledger, and refuses an output that this job must not continue or replace.
    fn open(&self, files: &[identify::InputFile]) -> Result<(FoundState, Ledger)> {
        let Self { job, recipe, location, settings } = *self;
        let mut options = recipe.options.clone();
        if let Some(keeper) = job.stages.iter().find_map(|stage| stage.keeper()) {
            options.insert("the state of a group".into(), keeper.describe());
        }
        let (target, inputs) = (self.target()?, self.inputs(files.iter().map(|file| &file.source))?);
        let nothing = FoundState { checksum: None, is_marked: false, paths: Vec::new() };
        target.check_inputs(&inputs)?;
        if settings.replace == Replace::Overwrite {
            target.check_standing()?;
            return Ok((nothing, Ledger::new(options)));
        }
        let Some(Standing { ledger: checksum, is_marked }) = Standing::read(location)? else {
            return Ok((nothing, Ledger::new(options)));
        };
        let mut ledger = Ledger::read(location, &checksum)?;
        recipe::check_options(location, &ledger.options, &options)?;
        parts::check_kept(ledger.files_mut().collect(), location, settings.threads, &settings.watch)?;
        let paths = ledger.files().map(|file| file.path.clone()).collect();
        Ok((FoundState { checksum: Some(checksum), is_marked, paths }, ledger))
    }

    /// The files that no output may replace.
    fn inputs<'s>(&self, counted: impl Iterator<Item = &'s Source>) -> Result<Vec<Location>> {
        let mut inputs: Vec<_> = counted.filter_map(Source::stored_in).cloned().collect();
        for table in &self.job.inputs[1..] {
            inputs.extend(table.files.sources()?.iter().filter_map(Source::stored_in).cloned());
        }
        for file in &self.job.side_files {
            inputs.push(Location::parse(file)?);
        }
        Ok(inputs)
    }

    /// Runs the stages on the new rows, and brings the ledger's parts up to date.
    fn count(
        &self,
        backend: &impl Backend,
        intake: &Intake,
        ledger: &mut Ledger,
        output: &mut Option<NewOutput>,
        first_number: usize,
        is_first: bool,
    ) -> Result<Changes> {
        let Self { job, location, settings, .. } = *self;
        let mut parts: BTreeMap<_, _> = ledger.parts.drain(..).map(|kept| (kept.part.clone(), kept)).collect();
        let backend = Continuing {
            backend,
            grouping: job.stages.iter().position(|stage| stage.keeper().is_some()),
            old: &parts,
            output: location,
            staging: output.as_ref().map(|output| output.folder().clone()),
            is_first,
            first_number,
            next_number: ledger.next_number.into(),
            kept: Default::default(),
        };
        let open = OpenJob::new(job, Some(Files::of(intake.sources.clone()).into()), &backend, settings)?;
        let (names, header, table) = self.settle_look(&open, ledger, &parts)?;
        let (target, inputs) = (self.target()?, self.inputs(intake.sources.iter())?);
        let mut delivery = Delivery::resume(open.plan, &open.shape, &target, output.take(), &inputs, settings)?;
        let Ran { staged, counters, skew, spilled_bytes, rejects } = open.run(&backend, &mut delivery)?;

        let Continuing { grouping, staging, next_number, kept, .. } = backend;
        ledger.next_number = next_number.get();
        let (old_needs, mut files) = (parts::all_needs(&parts), Vec::new());
        for (part, groups) in kept.into_inner() {
            files.extend(staging.iter().zip(&groups).map(|(at, file)| (staged_at(at, &file.path), file.path.clone())));
            parts.insert(part.clone(), KeptPart { groups, ..KeptPart::new(part) });
        }
        delivery.promised.retain(|part| parts.get(part).is_none_or(|kept| kept.file.is_none()));
        let Finished { output: finished, staged, extras, report } =
            delivery.finish(staged, counters, &mut |file| rejects.write(file))?;
        let report = Report { skew, spilled_bytes, ..report };
        *output = finished;
        let Some(staging) = staging else {
            return Ok(Changes { report: report.of_dry_run(staged), ..Changes::default() });
        };

        let Settings { threads, memory, max_parts, .. } = *settings;
        let next = NextParts {
            output: location,
            staging: &staging,
            names: &names,
            encoder: &open.shape.encoder,
            header: &header,
            table: table.map(|table| TableSpec { threads, memory, least_needs: old_needs, ..table }),
            is_appended: grouping.is_none(),
            threads: settings.budget().threads,
            watch: &settings.watch,
        };
        files.extend(next.build(&mut parts, staged)?);
        if parts.len() > max_parts {
            let error = Error::failed(format_args!("the route has given {} parts, more than {max_parts}", parts.len()));
            return Err(error.advising(Remedy::raise("max-parts")));
        }
        ledger.parts = parts.into_values().collect();
        let keeps_rejects = !intake.is_recount && settings.replace != Replace::Overwrite;
        for (rejects, path) in extras {
            let old = location.join(&path);
            files.push((if keeps_rejects { after_old_rejects(&old, rejects)? } else { rejects }, path));
        }
        let mut job = open.shape.job.clone();
        job.meaning.name = Some(names.as_str().into());
        Ok(Changes { report, files, job })
    }

    /// The parts' names, the header of their text, and their table, as the first file that was ever counted had them.
    fn settle_look(
        &self,
        open: &OpenJob,
        ledger: &mut Ledger,
        parts: &BTreeMap<Part, KeptPart>,
    ) -> Result<(Template, Vec<u8>, Option<TableSpec>)> {
        let Shape { encoder, names, table, job, .. } = &open.shape;
        let names = names.as_ref().ok_or_else(|| Error::usage("--incremental needs a folder of parts"))?;
        let header = table.as_ref().map_or(&encoder.header, |table| &table.header);
        let now = Look {
            format: job.format.clone(),
            columns: self.recipe.columns.clone().or(job.columns.clone()),
            names: names.as_str().into(),
            header: String::from_utf8_lossy(header).into(),
        };
        let Some(first) = open.first_name() else { return Ok((names.clone(), encoder.header.clone(), table.clone())) };
        let look = ledger.look.get_or_insert_with(|| now.clone());
        let pairs = [("format", [&look.format, &now.format]), ("columns", [&look.columns, &now.columns])];
        recipe::check_same(self.location, pairs.into_iter().map(|(what, pair)| (what, pair.map(Option::as_ref))))
            .map_err(|error| error.in_file(first))?;

        let names = match look.names.strip_prefix("{part}/") {
            Some(file) if self.recipe.is_partitioned => Template::hive(file)?,
            _ => Template::new(&look.names)?,
        };
        let header = look.header.clone().into_bytes();
        let Some(table) = table else { return Ok((names, header, None)) };
        let mut table = TableSpec { header, ..table.clone() };
        if let Some(earlier) = parts.values().find_map(|kept| kept.file.as_ref()) {
            let format = table.format;
            if !format.follow(&mut table, &self.location.join(&earlier.path))? {
                let problem = "its column types differ from those of the rows that were counted before";
                return Err(cannot_continue(problem).in_file(first));
            }
        }
        Ok((names, Vec::new(), Some(table)))
    }

    fn commit(
        &self,
        output: NewOutput,
        found: &FoundState,
        mut ledger: Ledger,
        mut files: Vec<(Location, String)>,
        (job, counters): (JobEntry, Counters),
        is_recount: bool,
    ) -> Result {
        let Self { location, settings, .. } = *self;
        settings.watch.begin("committing", None);
        let staged: Vec<_> = files.iter().map(|(file, _)| file.clone()).collect();
        let new: HashMap<_, _> = files.iter().map(|(_, path)| path).zip(stamps::stamps(&staged)?).collect();
        for file in ledger.files_mut() {
            if let Some(stamp) = new.get(&file.path) {
                let stamp = stamp.as_ref().filter(|stamp| stamp.len == file.bytes).ok_or_else(|| {
                    Error::failed("it is gone or cut short since it was staged; run the job again").in_file(&file.path)
                })?;
                file.stamp = stamps::of_output(stamp);
            }
        }
        let paths: HashSet<_> = ledger.files().map(|file| &file.path).collect();
        let dropped = found.paths.iter().filter(|path| !paths.contains(path)).cloned();
        let dropped = dropped.chain(is_recount.then(|| REJECTS.into())).collect();

        let (json, staged) = (serde_json::to_vec(&ledger).map_err(Error::failed)?, staged_at(output.folder(), LEDGER));
        staged.write_all(&json)?;
        files.push((staged, LEDGER.into()));
        let manifest = Manifest::new(job, counters, entries(&ledger)).with_ledger(Digest::of(&json).to_string());

        // Some file systems have no locks.
        if settings.replace != Replace::Overwrite && Standing::read(location)?.map(|now| now.ledger) != found.checksum {
            let error = Error::failed(format_args!("another run changed {location} meanwhile"));
            return Err(error.advising(Remedy::other("run the job again")));
        }
        let keeps_old_files = found.checksum.is_some();
        output.publish(&NewFolder { files, manifest: manifest.to_json()?, keeps_old_files, dropped }, &settings.watch)
    }
}

fn entries(ledger: &Ledger) -> Vec<FileEntry> {
    let entry = |KeptPart { part, rows, file, .. }: &KeptPart| {
        let file = file.as_ref()?;
        Some(FileEntry { path: file.path.clone(), part: part.clone(), rows: *rows, bytes: file.bytes })
    };
    ledger.parts.iter().filter_map(entry).collect()
}

/// A bad row is read only once, so the rejects of all runs stay in the folder. Returns a staged file that has both.
fn after_old_rejects(old: &Location, new: Location) -> Result<Location> {
    if old.stat()?.is_none() {
        return Ok(new);
    }
    let all = new.with_path(new.path.with_added_extension("all"));
    let mut rejects = old.read()?.buffered().chain(new.read()?.buffered());
    all.write_with(|out| io::copy(&mut rejects, out).map(drop))?;
    Ok(all)
}
