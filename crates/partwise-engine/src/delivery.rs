//! A job's way out: checks the destination before any work, takes the parts and the rejects, and commits them.

use std::collections::HashSet;
use std::io::{self, Read, Write};
use std::sync::Arc;

use partwise_base::counters::Counters;
use partwise_base::{Error, Result};
use partwise_store::Location;
use partwise_store::output::{
    Commit, Encoder, FileEntry, Output, Part, PartFiles, REJECTS, Replace, Sink, Staged, Target,
};

use crate::{Plan, Settings, Shape, Skew};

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
}

/// Dropping it without a commit leaves nothing behind.
pub struct Delivery<'a> {
    pub files: PartFiles,
    pub output: Option<Output>,
    /// Staged files that are no part, each with its path in the output folder.
    pub extras: Vec<(Location, String)>,
    /// The parts that get a file even with no rows.
    promised: Vec<Part>,
    settings: &'a Settings,
    /// Where the rejects go; `None` if the job keeps none.
    rejects: Option<(Location, RejectsPlace)>,
}

enum RejectsPlace {
    /// At this path in the output folder.
    Inside(String),
    Apart(Box<Output>),
}

impl<'a> Delivery<'a> {
    pub fn begin(
        plan: &Plan,
        shape: &Shape,
        inputs: &[Location],
        destination: Destination,
        settings: &'a Settings,
    ) -> Result<Self> {
        let parts = plan.parts.count().map_or(plan.expected.len(), |count| count as usize);
        if parts > settings.max_parts {
            return Err(Error::usage(format_args!(
                "{parts} parts are more than {}; raise --max-parts",
                settings.max_parts
            )));
        }
        let target = |location: &Location| {
            let Shape { names, job, table, .. } = shape.clone();
            let convert = table.map(|table| Arc::new(table) as _);
            Target { location: location.clone(), names, replace: settings.replace, sync: settings.sync, job, convert }
        };
        let mut folder = None;
        if let Destination::Path(location) = &destination {
            target(location).check(inputs)?;
            folder = shape.names.as_ref().map(|_| location);
        }
        let rejects = if settings.dry_run { None } else { place_rejects(folder, inputs, settings)? };
        let (sink, output) = match destination {
            _ if settings.dry_run => (Sink::Nowhere, None),
            Destination::Path(location) => {
                Output::begin(target(&location)).map(|output| (output.sink(""), Some(output)))?
            }
            Destination::Stream(stream) => (Sink::Stream(stream.into()), None),
            Destination::Memory => (Sink::Memory, None),
        };
        let encoder =
            if settings.dry_run { Encoder { codec: None, ..shape.encoder.clone() } } else { shape.encoder.clone() };
        let numbered = (0..plan.parts.count().unwrap_or(0)).map(Part::Number);
        let promised = numbered.chain(plan.expected.iter().cloned()).filter(|_| !shape.omits_empty_parts).collect();
        Ok(Self {
            files: PartFiles::new(sink, encoder, settings.budget().file_buffers),
            output,
            extras: Vec::new(),
            promised,
            settings,
            rejects,
        })
    }

    /// Commits the parts in [`Self::files`], those that others have `staged` in the output's folder, and an empty one
    /// for each further part that the plan promises.
    pub fn commit(
        self,
        mut staged: Vec<Staged>,
        mut counters: Counters,
        write_rejects: &mut dyn FnMut(&mut dyn Write) -> io::Result<()>,
    ) -> Result<Report> {
        let Self { files, output, mut extras, promised, settings, rejects } = self;
        let present: HashSet<_> = staged.iter().map(|staged| &staged.part).collect();
        for part in promised.iter().filter(|part| !present.contains(part)) {
            files.part(part);
        }
        staged.extend(files.finish()?);
        counters.written = staged.iter().map(|staged| staged.rows).sum();
        counters.marks.clear();

        let mut report = Report { counters, ..Report::default() };
        if let Some((location, place)) = rejects.filter(|_| report.counters.rejected > 0 || settings.rejects.is_some())
        {
            report.rejects = Some(location.to_string());
            match (place, &output) {
                (RejectsPlace::Inside(path), Some(output)) => {
                    let file = output.folder().join("rejects");
                    file.write_with(|file| write_rejects(file))?;
                    extras.push((file, path));
                }
                (RejectsPlace::Inside(_), None) => {}
                (RejectsPlace::Apart(apart), _) => {
                    let file = Staged { part: Part::Null, file: "rejects".into(), rows: 0, bytes: 0, kept: Vec::new() };
                    apart.folder().join(&file.file).write_with(|file| write_rejects(file))?;
                    apart.commit(
                        Commit { parts: vec![file], extras: Vec::new(), counters: &report.counters },
                        &settings.watch,
                    )?;
                }
            }
        }
        match output {
            Some(output) => {
                report.files =
                    output.commit(Commit { parts: staged, extras, counters: &report.counters }, &settings.watch)?
            }
            None if settings.dry_run => {
                report.files = staged
                    .into_iter()
                    .map(|Staged { part, rows, bytes, .. }| FileEntry { path: String::new(), part, rows, bytes })
                    .collect();
            }
            None => report.kept = staged.into_iter().map(|staged| (staged.part, staged.kept)).collect(),
        }
        Ok(report)
    }
}

fn place_rejects(
    folder: Option<&Location>,
    inputs: &[Location],
    settings: &Settings,
) -> Result<Option<(Location, RejectsPlace)>> {
    let location = match (&settings.rejects, folder) {
        _ if settings.max_bad.is_none() => return Ok(None),
        (Some(file), _) => file.clone(),
        (None, Some(folder)) => folder.join(REJECTS),
        (None, None) => {
            return Err(Error::usage(
                "--max-bad needs --rejects FILE, since there is no output folder to keep the bad rows in",
            ));
        }
    };
    if let Some(folder) = folder
        && let Some(inner) = location.resolved()?.within(&folder.resolved()?)
    {
        let inner = inner.to_str().filter(|inner| inner.starts_with('_') && *inner != partwise_store::output::SUCCESS);
        let problem = "inside the output folder, --rejects needs a name that starts with `_`, or readers would take it for a part";
        return Ok(Some((location.clone(), RejectsPlace::Inside(inner.ok_or_else(|| Error::usage(problem))?.into()))));
    }
    // An earlier run's rejects make way; any other file is kept unless the output is being replaced too.
    let mut start = Vec::new();
    let is_rejects = location
        .read()
        .is_ok_and(|file| file.take(8).read_to_end(&mut start).is_ok() && br#"{"file":"#.starts_with(&start));
    let replace = if is_rejects || settings.replace != Replace::Never { Replace::Overwrite } else { Replace::Never };
    let target = Target {
        location: location.clone(),
        names: None,
        replace,
        sync: settings.sync,
        job: Default::default(),
        convert: None,
    };
    target.check(inputs)?;
    Ok(Some((location, RejectsPlace::Apart(Output::begin(target)?.into()))))
}
