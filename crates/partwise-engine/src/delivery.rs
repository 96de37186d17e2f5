//! A job's way out: checks the destination before any work, takes the parts and the rejects, and commits them.

use std::collections::HashSet;
use std::io::{self, Write};
use std::sync::Arc;

use partwise_base::counters::Counters;
use partwise_base::{Error, Remedy, Result};
use partwise_format::table::TableSpec;
use partwise_store::Location;
use partwise_store::output::{
    Commit, Encoder, FileEntry, NewOutput, Part, PartFiles, REJECTS, RejectsFile, Replace, Sink, Staged, Target,
};

use crate::{Increment, Plan, Settings, Shape, Skew};

pub enum Destination {
    /// A file or a folder, as the job's shape says.
    Path(Location),
    Stream(Box<dyn Write + Send>),
    /// The parts come back in [`Report::kept`].
    Memory,
}

#[derive(Clone, Debug, Default)]
pub struct Report {
    pub counters: Counters,
    /// The files of the output as it now stands, or that a dry run would write. A stream has none.
    pub files: Vec<FileEntry>,
    pub kept: Vec<(Part, Vec<u8>)>,
    pub skew: Option<Skew>,
    pub spilled_bytes: u64,
    /// Where the rejects were written.
    pub rejects: Option<String>,
    /// Only an incremental run has one. Its counters are those of the new rows.
    pub increment: Option<Increment>,
}

impl Report {
    /// With the files that a dry run would write.
    pub(crate) fn of_dry_run(self, staged: Vec<Staged>) -> Self {
        let entry = |Staged { part, rows, bytes, .. }| FileEntry { path: String::new(), part, rows, bytes };
        Self { files: staged.into_iter().map(entry).collect(), ..self }
    }
}

/// All that a job has staged.
pub(crate) struct Finished {
    pub output: Option<NewOutput>,
    pub staged: Vec<Staged>,
    pub extras: Vec<(Location, String)>,
    pub report: Report,
}

/// Dropping it without a commit leaves nothing behind.
pub struct Delivery<'a> {
    pub files: PartFiles,
    pub output: Option<NewOutput>,
    /// Staged files that are no part, each with its path in the output folder.
    pub extras: Vec<(Location, String)>,
    /// The parts that get a file even with no rows.
    pub(crate) promised: Vec<Part>,
    settings: &'a Settings,
    /// `None` if the job keeps no rejects.
    rejects: Option<RejectsFile>,
}

impl<'a> Delivery<'a> {
    pub fn begin(
        plan: &Plan,
        shape: &Shape,
        inputs: &[Location],
        destination: Destination,
        settings: &'a Settings,
    ) -> Result<Self> {
        check_part_count(plan, settings)?;
        let target = match &destination {
            Destination::Path(location) => {
                let Shape { names, job, table, .. } = shape.clone();
                let Settings { threads, memory, .. } = *settings;
                let (replace, sync, convert) = (
                    settings.replace,
                    settings.sync,
                    table.map(|table| Arc::new(TableSpec { threads, memory, ..table }) as _),
                );
                Some(Target { location: location.clone(), names, replace, sync, job, convert })
            }
            _ => None,
        };
        let with_stdin: Vec<_> = inputs.iter().cloned().chain(Location::stdin_file()).collect();
        if let Some(target) = &target {
            // An update keeps the files that are not its parts.
            target.check(if target.replace == Replace::Update { inputs } else { &with_stdin })?;
        }
        let rejects = begin_rejects(target.as_ref(), &with_stdin, settings)?;
        let output = target.filter(|_| !settings.dry_run).map(NewOutput::begin).transpose()?;
        Ok(Self::new(plan, shape, destination, output, rejects, settings))
    }

    /// For a run that has checked its `target` and begun its `output`.
    pub(crate) fn resume(
        plan: &Plan,
        shape: &Shape,
        target: &Target,
        output: Option<NewOutput>,
        inputs: &[Location],
        settings: &'a Settings,
    ) -> Result<Self> {
        check_part_count(plan, settings)?;
        let rejects = begin_rejects(Some(target), inputs, settings)?;
        Ok(Self::new(plan, shape, Destination::Path(target.location.clone()), output, rejects, settings))
    }

    fn new(
        plan: &Plan,
        shape: &Shape,
        destination: Destination,
        output: Option<NewOutput>,
        rejects: Option<RejectsFile>,
        settings: &'a Settings,
    ) -> Self {
        let sink = match (destination, &output) {
            _ if settings.dry_run => Sink::Nowhere,
            (_, Some(output)) => output.sink(""),
            (Destination::Stream(stream), None) => Sink::Stream(stream.into()),
            (_, None) => Sink::Memory,
        };
        let encoder =
            if settings.dry_run { Encoder { codec: None, ..shape.encoder.clone() } } else { shape.encoder.clone() };
        let numbered = (0..plan.parts.count().unwrap_or(0)).map(Part::Number);
        let promised = numbered.chain(plan.expected.iter().cloned()).filter(|_| !shape.omits_empty_parts).collect();
        Self {
            files: PartFiles::new(sink, encoder, settings.budget().file_buffers),
            output,
            extras: Vec::new(),
            promised,
            settings,
            rejects,
        }
    }

    pub fn commit(
        self,
        staged: Vec<Staged>,
        counters: Counters,
        write_rejects: &mut dyn FnMut(&mut dyn Write) -> io::Result<()>,
    ) -> Result<Report> {
        let settings = self.settings;
        let Finished { output, staged, extras, mut report } = self.finish(staged, counters, write_rejects)?;
        match output {
            Some(output) => {
                report.files =
                    output.commit(Commit { parts: staged, extras, counters: &report.counters }, &settings.watch)?
            }
            None if settings.dry_run => return Ok(report.of_dry_run(staged)),
            None => report.kept = staged.into_iter().map(|staged| (staged.part, staged.kept)).collect(),
        }
        Ok(report)
    }

    /// Gathers the parts in [`Self::files`], those that others have `staged` in the output's folder, and an empty one
    /// for each further part that the plan promises.
    pub(crate) fn finish(
        self,
        mut staged: Vec<Staged>,
        mut counters: Counters,
        write_rejects: &mut dyn FnMut(&mut dyn Write) -> io::Result<()>,
    ) -> Result<Finished> {
        let Self { files, output, mut extras, promised, settings, rejects } = self;
        let present: HashSet<_> = staged.iter().map(|staged| &staged.part).collect();
        for part in promised.iter().filter(|part| !present.contains(part)) {
            files.part(part);
        }
        staged.extend(files.finish()?);
        counters.written = staged.iter().map(|staged| staged.rows).sum();
        counters.settle();

        let mut report = Report { counters, ..Report::default() };
        if let Some(rejects) = rejects.filter(|_| report.counters.rejected > 0 || settings.rejects.is_some()) {
            report.rejects = Some(rejects.location.to_string());
            extras.extend(rejects.write(output.as_ref(), write_rejects, &settings.watch)?);
        }
        Ok(Finished { output, staged, extras, report })
    }
}

fn check_part_count(plan: &Plan, settings: &Settings) -> Result {
    let parts = plan.parts.count().map_or(plan.expected.len(), |count| count as usize);
    if parts > settings.max_parts {
        let error = Error::usage(format_args!("{parts} parts are more than {}", settings.max_parts));
        return Err(error.advising(Remedy::raise("max-parts")));
    }
    Ok(())
}

fn begin_rejects(output: Option<&Target>, inputs: &[Location], settings: &Settings) -> Result<Option<RejectsFile>> {
    if settings.max_bad.is_none() || settings.dry_run {
        return Ok(None);
    }
    let in_folder = output.filter(|output| output.names.is_some()).map(|folder| folder.location.join(REJECTS));
    let Some(location) = settings.rejects.clone().or(in_folder) else {
        let error = Error::usage("there is no output folder to keep the bad rows in");
        return Err(error.advising(Remedy::option("to name a file for them", "rejects")));
    };
    RejectsFile::begin(location, output, inputs, settings.sync).map(Some)
}
