//! Runs a whole job: maps, reduces, and commits the parts with whatever files its tasks made themselves.

use std::collections::BTreeSet;
use std::path::Path;

use partwise_base::{Error, Result};
use partwise_engine::{
    Delivery, Destination, Parts, Plan, Reduction, Report, Settings, Shape, Share, Shuffle, reduce_runs,
};
use partwise_format::input::Source;
use partwise_store::output::{Encoder, JobEntry, Part, SUCCESS, Template};
use partwise_store::{Entry, Location};

use crate::job::Job;
use crate::map::{INPUT_ROWS, map_splits};
use crate::reduce::{Reduce, flow};
use crate::sources::address;
use crate::task::{FRAMEWORK, Tasks};

pub fn execute(job: &Job, sources: &[Source], output: &Location, settings: &Settings) -> Result<Report> {
    let splits = job.splitting.splits(sources, &settings.watch)?;
    let count = if job.reduces == 0 { splits.len() as u32 } else { job.reduces };
    if count as usize > settings.max_parts {
        return Err(Error::usage(format_args!(
            "{count} parts are more than {}; raise --max-parts",
            settings.max_parts
        )));
    }
    let tasks = Tasks::new(job, splits.len(), output, settings)?;

    let suffix = job.output.codec.map(|codec| format!(".{}", codec.extension())).unwrap_or_default();
    let names = Template::new(&format!("part-{{part}}{suffix}"))?;
    let shape = Shape {
        encoder: Encoder { codec: job.output.codec, ..Encoder::default() },
        names: Some(names.clone()),
        job: JobEntry::new("streaming"),
        ..Shape::default()
    };
    // Which empty parts get a file is settled here, so the commit is told of none.
    let mut promise = Plan::new(Parts::Numbered(0), flow(job));
    let shipped =
        job.files.iter().chain(&job.archives).map(|text| text.rsplit_once('#').map_or(&text[..], |(path, _)| path));
    promise.side_files = shipped.map(address).collect::<Result<_>>()?;
    let mut delivery = Delivery::begin(&promise, &shape, sources, Destination::Path(output.clone()), settings)?;

    let plan = Plan::new(Parts::Numbered(job.reduces), flow(job));
    let shuffle = Shuffle::new(plan.parts, None, settings);
    map_splits(&tasks, &splits, &shuffle, &delivery.files)?;
    if job.reduces > 0 {
        let (reducer, files) = (&|| Box::new(Reduce(&tasks)) as _, &delivery.files);
        reduce_runs(&shuffle, Reduction { plan: &plan, reducer, files, lead: None, share: Share::ALL, cuts: None })?;
        tasks.check()?;
    }

    (0..count).for_each(|number| drop(delivery.files.part(&Part::Number(number))));
    let mut parts = delivery.files.finish()?;
    parts.retain(|part| part.rows > 0 || !job.output.is_lazy);
    if let Some(staging) = &delivery.output {
        let mut taken =
            names.assign(parts.iter().map(|staged| &staged.part), Default::default()).into_values().collect();
        for folder in tasks.filled_folders() {
            stage(&Location::local(folder), Path::new(""), staging.folder(), &mut taken, &mut delivery.extras)?;
        }
    }
    let mut counters = tasks.counters();
    counters.count(FRAMEWORK, INPUT_ROWS, 0);
    counters.read = counters.user[FRAMEWORK][INPUT_ROWS] as u64;
    counters.used = counters.read;
    if job.reduces > 0 {
        counters.count(FRAMEWORK, "Reduce output records", parts.iter().map(|part| part.rows as i64).sum());
    }
    let report = delivery.commit(parts, counters, &mut |_| Ok(()))?;
    if !job.output.is_marked {
        output.join(SUCCESS).remove()?;
    }
    Ok(report)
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
        let text = path.to_string_lossy().into_owned();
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
