//! Runs a whole job in this process.

use partwise_base::counters::{Counters, Mark};
use partwise_base::{Error, ErrorKind, Result};
use partwise_format::input::{Column, Layout, Pace, Reader, Source};

use crate::{
    Delivery, Destination, Flow, Job, Mapped, Reduction, Report, Settings, Share, Shuffle, map_input, reduce_runs,
};

pub fn execute(job: &dyn Job, sources: Vec<Source>, destination: Destination, settings: &Settings) -> Result<Report> {
    run(job, sources, destination, settings).map_err(|error| job.explain(error))
}

fn run(job: &dyn Job, sources: Vec<Source>, destination: Destination, settings: &Settings) -> Result<Report> {
    let plan = job.plan();
    // Copying directly needs a place where many parts can be unfinished at once, and reads one source at a time, which
    // would leave threads idle on several compressed files. Otherwise the shuffle puts the rows in order.
    let takes_interleaved = match &destination {
        Destination::Path(location) => location.is_local(),
        Destination::Stream(_) => plan.parts.count() == Some(1),
        Destination::Memory => true,
    };
    let streams = sources.iter().filter(|source| source.is_stream(job.read_options())).count();
    let is_direct = plan.flow == Flow::Copy && takes_interleaved && (streams <= 1 || settings.threads == 1);

    let reader = open_reader(job, sources, is_direct, settings)?;
    let shape = job.shape(reader.first())?;
    let delivery = Delivery::begin(plan, &shape, reader.sources(), destination, settings)?;
    let (parts, top) = plan.map_side();
    let shuffle = Shuffle::new(parts, top, settings);
    let Mapped { mut counters, rejects, skew } =
        map_input(job, &reader, &shuffle, is_direct.then_some(&delivery.files), settings)?;
    settings.max_bad.map_or(Ok(()), |limit| limit.check(&counters, || rejects.first()))?;
    check_json_keys(&reader, &counters)?;

    let reduction = Reduction {
        plan,
        reducer: &|| job.reducer(),
        files: &delivery.files,
        lead: shape.lead,
        share: Share::ALL,
        cuts: None,
    };
    counters.add(&reduce_runs(&shuffle, reduction)?);
    job.review(&counters.marks, &settings.watch);
    let report = delivery.commit(Vec::new(), counters, &mut |file| rejects.write(file))?;
    Ok(Report { skew, spilled_bytes: shuffle.spilled_bytes(), ..report })
}

pub fn open_reader(job: &dyn Job, sources: Vec<Source>, in_order: bool, settings: &Settings) -> Result<Reader> {
    let pace = Pace {
        chunk_bytes: settings.chunk_bytes,
        remote_chunk_bytes: settings.budget().remote_chunk,
        in_order,
        memory: settings.memory,
    };
    Reader::new(sources, job.read_options().clone(), pace, settings.watch.clone())
}

/// Any row of JSON Lines may lack a key, but a key that all of them lack is a mistake in the job.
pub fn check_json_keys(reader: &Reader, counters: &Counters) -> Result {
    for (index, column) in reader.options().columns.iter().enumerate() {
        let is_missing = counters.marks.contains(&Mark::JsonRow) && !counters.marks.contains(&Mark::JsonKey(index));
        if let (true, Column::Named(name), Some((source, layout))) = (is_missing, column, reader.first()) {
            return Err(Error::new(ErrorKind::NoColumn(index), Layout::no_column(&source.name, name, &layout.names)));
        }
    }
    Ok(())
}
