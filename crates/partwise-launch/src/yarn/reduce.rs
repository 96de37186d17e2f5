//! A reduce task: merges what the maps sent, and stages its share of the parts.

use std::io::{Read, Seek};

use partwise_base::{Error, Result};
use partwise_engine::{Job, Reduction, Settings, Share, Shuffle, open_reader, reduce_runs};
use partwise_store::Location;
use partwise_store::output::{Encoder, PartFiles, Sink};

use super::order::{Input, Order, Receipt, Task, write_json};
use super::transfer::store;
use super::wire::{receive, token};

/// Parts are staged under names that start with `attempt`, so that two attempts never meet. The receipt in `folder`
/// says which files count.
pub fn reduce(
    job: &dyn Job,
    order: &Order,
    (index, attempt): (u32, &str),
    records: impl Read,
    folder: &Location,
    settings: &Settings,
) -> Result {
    let (plan, (parts, top)) = (job.plan(), job.plan().map_side());
    let shuffle = Shuffle::new(parts, top, settings);
    receive(records, token(index, order.reducers), order.maps, &shuffle)?;

    let reader = open_reader(job, order.model.iter().map(Input::source).collect::<Result<_>>()?, false, settings)?;
    let shape = job.shape(reader.first())?;
    let parts_folder = Location::parse(&order.parts_folder)?;
    let cannot_spool = |cause| Error::io("write in", settings.temp_dir.display(), cause);
    let spool = order.is_stream.then(|| tempfile::tempfile_in(&settings.temp_dir)).transpose().map_err(cannot_spool)?;
    let sink = match &spool {
        _ if settings.dry_run => Sink::Nowhere,
        Some(spool) => Sink::Stream(std::sync::Mutex::new(Box::new(spool.try_clone().map_err(cannot_spool)?))),
        None => {
            Sink::Folder { folder: parts_folder.clone(), stem: format!("{attempt}-"), output: parts_folder.to_string() }
        }
    };
    let encoder = Encoder { codec: shape.encoder.codec.filter(|_| !settings.dry_run), ..shape.encoder };
    let files = PartFiles::new(sink, encoder, shuffle.budget.file_buffers);
    let reduction = Reduction {
        plan,
        reducer: &|| job.reducer(),
        files: &files,
        lead: shape.lead,
        share: Share { index, count: order.reducers },
        cuts: order.cuts.clone(),
    };
    let counters = reduce_runs(&shuffle, reduction)?;
    let mut staged = files.finish()?;
    if let (Some(mut spool), [stream]) = (spool, &mut staged[..]) {
        stream.file = attempt.into();
        spool.rewind().map_err(cannot_spool)?;
        store(spool, "the rows for stdout", &parts_folder.join(attempt), &settings.watch)?;
    }
    let (notes, spilled_bytes) = (settings.watch.take_notes(), shuffle.spilled_bytes());
    let receipt = Receipt { counters, notes, spilled_bytes, staged, ..Receipt::default() };
    write_json(&Task::Reduce(index).receipt(folder), &receipt)
}
