//! A reduce task: merges what the maps sent, and stages its share of the parts.

use std::collections::HashMap;
use std::io::{Read, Seek};

use partwise_base::{Error, Result};
use partwise_engine::{Job, Reduction, Settings, Shape, Share, Shuffle, reduce_runs, temporary_file};
use partwise_store::Location;
use partwise_store::output::{Encoder, Part, PartFiles, Replace, Sink, Staged};

use crate::order::{Receipt, StageOrder, TaskId, write_json};
use crate::transfer::store;
use crate::wire::{Sender, receive, token};

/// Parts are staged under names that start with `attempt`, so that two attempts never meet. The receipt in `folder`
/// says which files count.
pub fn reduce(
    job: &Job,
    order: &StageOrder,
    (index, attempt): (u32, &str),
    records: impl Read,
    folder: &Location,
    settings: &Settings,
) -> Result {
    let stage = &*job.stages[order.stage];
    let shuffle = Shuffle::new(order.parts, stage.plan().top, settings);
    receive(records, token(index, order.reducers), order.maps, &shuffle)?;
    if order.hands_back {
        return hand_back(&shuffle, order, (index, attempt), folder);
    }
    stage.prepare(&order.side(job, settings)?)?;

    let shape = match &order.output {
        Some(output) => stage.shape(output.shaped_by.supply(job)?.open(false, settings)?.first())?,
        None => Shape::default(),
    };
    let is_dry = order.output.is_some() && settings.dry_run;
    let is_stream = order.output.as_ref().is_some_and(|output| output.is_stream);
    let parts_folder = Location::parse(&order.parts_folder)?;
    let cannot_spool = |cause| Error::io("write in", settings.temp_dir.display(), cause);
    let spool = is_stream.then(|| temporary_file(&settings.temp_dir)).transpose()?;
    let sink = match &spool {
        _ if is_dry => Sink::Nowhere,
        Some(spool) => Sink::Stream(std::sync::Mutex::new(Box::new(spool.try_clone().map_err(cannot_spool)?))),
        None => {
            Sink::Folder { folder: parts_folder.clone(), stem: format!("{attempt}-"), output: parts_folder.to_string() }
        }
    };
    let encoder = Encoder { codec: shape.encoder.codec.filter(|_| !is_dry), ..shape.encoder };
    let files = PartFiles::new(sink, encoder, shuffle.budget.file_buffers);
    let reduction = Reduction {
        stage,
        files: &files,
        lead: shape.lead,
        is_update: order.output.is_some() && settings.replace == Replace::Update,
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

    let prefixes = shuffle.name_prefixes().into_iter();
    let mut prefixes: HashMap<_, _> = prefixes.map(|prefix| (shuffle.parts.part(&prefix), prefix)).collect();
    let parts = staged.into_iter().map(|staged| (prefixes.remove(&staged.part).unwrap_or_default(), staged)).collect();
    let (notes, spilled_bytes) = (settings.watch.notes(), shuffle.spilled_bytes());
    let receipt = Receipt { counters, notes, spilled_bytes, parts, ..Receipt::default() };
    write_json(&TaskId::Reduce(index).receipt(folder), &receipt)
}

/// Writes all the pairs in order, as one map would send them to one reducer.
fn hand_back(shuffle: &Shuffle, order: &StageOrder, (index, attempt): (u32, &str), folder: &Location) -> Result {
    Location::parse(&order.parts_folder)?.join(attempt).write_with(|file| {
        let mut sender = Sender::new(file, 0, 1);
        shuffle.drain(|pair| sender.push(0, pair)).and_then(|()| sender.finish()).map_err(std::io::Error::other)
    })?;
    let pairs = Staged { part: Part::Number(index), file: attempt.into(), rows: 0, bytes: 0, kept: Vec::new() };
    write_json(
        &TaskId::Reduce(index).receipt(folder),
        &Receipt { parts: vec![(Vec::new(), pairs)], ..Receipt::default() },
    )
}
