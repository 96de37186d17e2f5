//! A streaming job for the engine's driver: one stage, on a back end whose tasks are child processes.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use partwise_base::{Error, Result};
use partwise_engine::{
    Backend, Destination, Mapped, Mapper, Parts, Plan, Reduced, Reducer, Reduction, Rejects, Report, Settings, Shape,
    Share, Shuffle, Stage, StageOutput, StageRun, drive, reduce_runs,
};
use partwise_format::input::{Layout, Reader, Source};
use partwise_platform::path::shown;
use partwise_store::output::{Encoder, JobEntry, Part, SUCCESS, Template};
use partwise_store::{Entry, Location};

use crate::job::StreamJob;
use crate::map::{INPUT_ROWS, map_splits};
use crate::reduce::{Reduce, flow};
use crate::sources::address;
use crate::splits::Split;
use crate::task::{FRAMEWORK, Tasks};

pub fn execute(job: &StreamJob, sources: &[Source], output: &Location, settings: &Settings) -> Result<Report> {
    let splits = job.splitting.splits(sources, &settings.watch)?;
    let count = if job.reduces == 0 { splits.len() as u32 } else { job.reduces };
    let tasks = Tasks::new(job, splits.len(), output, settings)?;
    let plan = Plan { feeds: Vec::new(), ..Plan::new(Parts::Numbered(count), flow(job)) };
    let processes = Processes { tasks: &tasks, splits: &splits, plan };

    // Hadoop's splits and lines are not those of the engine's reader, so the inputs are no feeds.
    let mut side_files = Vec::new();
    for text in job.files.iter().chain(&job.archives) {
        side_files.push(address(text.rsplit_once('#').map_or(text, |(path, _)| path))?);
    }
    for location in sources.iter().filter_map(Source::location) {
        side_files.push(if location.is_local() { location.path.clone() } else { PathBuf::from(location.to_string()) });
    }
    let recipe = partwise_engine::Recipe::refusal();
    let stages = partwise_engine::Job { inputs: Vec::new(), stages: vec![Box::new(&processes)], side_files, recipe };
    let report = drive(&stages, &processes, Destination::Path(output.clone()), settings)?;
    if !job.output.is_marked {
        output.join(SUCCESS).remove()?;
    }
    Ok(report)
}

struct Processes<'a> {
    tasks: &'a Tasks<'a>,
    splits: &'a [Split<'a>],
    plan: Plan,
}

impl Stage for Processes<'_> {
    fn plan(&self) -> &Plan {
        &self.plan
    }

    fn mapper<'a>(&'a self, _: usize, _: &'a Reader) -> Box<dyn Mapper + 'a> {
        unreachable!("the stage has no feeds")
    }

    fn reducer(&self) -> Box<dyn Reducer + '_> {
        Box::new(Reduce(self.tasks))
    }

    fn shape(&self, _: Option<(&Source, &Layout)>) -> Result<Shape> {
        let output = &self.tasks.job.output;
        let suffix = output.codec.map(|codec| format!(".{}", codec.extension())).unwrap_or_default();
        Ok(Shape {
            encoder: Encoder { codec: output.codec, ..Encoder::default() },
            names: Some(Template::new(&format!("part-{{part}}{suffix}"))?),
            job: JobEntry::new("streaming"),
            omits_empty_parts: output.is_lazy,
            ..Shape::default()
        })
    }
}

impl Backend for Processes<'_> {
    type Shuffled = Shuffle;

    fn map(&self, run: &StageRun, _: &Rejects) -> Result<(Mapped, Shuffle)> {
        let shuffle = Shuffle::new(Parts::Numbered(self.tasks.job.reduces), None, run.settings);
        map_splits(self.tasks, self.splits, &shuffle, &output(run).delivery.files)?;
        Ok((Mapped::default(), shuffle))
    }

    fn reduce(&self, run: &StageRun, shuffle: Shuffle) -> Result<Reduced> {
        let (job, StageOutput { delivery, shape, .. }) = (self.tasks.job, output(run));
        let files = &delivery.files;
        if job.reduces > 0 {
            let (stage, share) = (run.stage, Share::ALL);
            reduce_runs(&shuffle, Reduction { stage, files, lead: None, is_update: false, share, cuts: None })?;
            self.tasks.check()?;
        }
        for number in 0..self.plan.parts.count().unwrap_or(0) {
            files.part(&Part::Number(number));
        }
        let mut staged = files.finish()?;
        staged.retain(|part| part.rows > 0 || !shape.omits_empty_parts);

        let mut extras = Vec::new();
        if let (Some(staging), Some(names)) = (&delivery.output, &shape.names) {
            let paths = names.assign(staged.iter().map(|staged| &staged.part), Default::default());
            let mut taken = paths.into_values().collect();
            for folder in self.tasks.filled_folders() {
                stage(&Location::local(folder), Path::new(""), staging.folder(), &mut taken, &mut extras)?;
            }
        }
        let mut counters = self.tasks.counters();
        counters.count(FRAMEWORK, INPUT_ROWS, 0);
        counters.read = counters.user[FRAMEWORK][INPUT_ROWS] as u64;
        if job.reduces > 0 {
            counters.count(FRAMEWORK, "Reduce output records", staged.iter().map(|part| part.rows as i64).sum());
        }
        Ok(Reduced { counters, staged, extras, ..Reduced::default() })
    }
}

fn output<'a>(run: &StageRun<'a>) -> StageOutput<'a> {
    run.output.expect("the only stage is the last")
}

/// Copies the files below `inner` in a task's output folder to `staging`. `taken` holds the output's paths so far.
fn stage(
    folder: &Location,
    inner: &Path,
    staging: &Location,
    taken: &mut BTreeSet<String>,
    extras: &mut Vec<(Location, String)>,
) -> Result {
    for (name, entry) in folder.join(inner).list()? {
        let path = inner.join(name);
        if entry == Entry::Folder {
            stage(folder, &path, staging, taken, extras)?;
            continue;
        }
        let text = shown(&path).into_owned();
        if text == SUCCESS || text.starts_with(".partwise") || !taken.insert(text.clone()) {
            return Err(Error::failed(format_args!(
                "a task wrote {text} in mapreduce_task_output_dir, but the output already has a file of that name"
            )));
        }
        let (mut file, staged) = (folder.join(path).read()?.buffered(), staging.join(format!("made-{}", extras.len())));
        staged.write_with(|out| std::io::copy(&mut file, out).map(drop))?;
        extras.push((staged, text));
    }
    Ok(())
}
