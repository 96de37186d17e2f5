//! A map task: reads its own inputs, combines and sorts them, and sends each pair to the reducer that has its part.

use std::io::Write;

use partwise_base::Result;
use partwise_engine::{Job, MapPhase, MappedFeed, Rejects, Settings, Share, Shuffle, map_feed};
use partwise_store::Location;
use partwise_store::output::Part;

use crate::order::{Assignment, Receipt, StageOrder, TaskId, write_json};
use crate::wire::Sender;

/// `folder` is the one that Hadoop commits if this attempt is the one that counts.
pub fn map(
    job: &Job,
    order: &StageOrder,
    assignment: &Assignment,
    out: impl Write,
    folder: &Location,
    settings: &Settings,
) -> Result {
    // With the model first, the reader holds this task's files to the same layout as every other task's.
    let (own, mut shared) = (&assignment.sources, order.feeds[assignment.feed].clone());
    shared.sources.retain(|model| own.first().is_none_or(|first| first.number != model.number));
    shared.sources.extend_from_slice(own);
    let supply = shared.supply(job)?;

    let stage = &*job.stages[order.stage];
    stage.prepare(&order.side(job, settings)?)?;
    let shuffle = Shuffle::new(order.parts, stage.plan().top, settings);
    let rejects = Rejects::new(own.iter().map(|source| source.name.clone()), settings);
    let (number, feed) = (order.stage, assignment.feed);
    let phase = MapPhase { stage, number, feed, supply: &supply, shuffle: &shuffle, direct: None, rejects: &rejects };
    let MappedFeed { counters, tally, lines } = map_feed(&phase, settings)?;
    send(&shuffle, order, Sender::new(out, assignment.map, order.reducers))?;

    let task = TaskId::Map(assignment.map);
    if counters.rejected > 0 {
        task.rejects(folder).write_with(|file| rejects.write(file))?;
    }
    let receipt = Receipt {
        counters,
        notes: settings.watch.notes(),
        spilled_bytes: shuffle.spilled_bytes(),
        lines,
        first_bad: rejects.first(),
        skew: settings.dry_run.then(|| tally.skew(shuffle.parts, |key| stage.describe_key(key))),
        parts: Vec::new(),
    };
    write_json(&task.receipt(folder), &receipt)
}

fn send(shuffle: &Shuffle, order: &StageOrder, mut sender: Sender<impl Write>) -> Result {
    let (mut prefix, mut range, mut reducer) = (Vec::new(), 0, 0);
    shuffle.drain(|pair| {
        if let Some(cuts) = &order.cuts {
            while cuts.get(range).is_some_and(|cut| &cut[..] <= pair.key) {
                range += 1;
                reducer = Share::of(&Part::Number(range as u32), order.reducers);
            }
        } else if order.reducers > 1 && (prefix.is_empty() || !pair.key.starts_with(&prefix)) {
            shuffle.parts.prefix(pair.key).clone_into(&mut prefix);
            reducer = Share::of(&shuffle.parts.part(pair.key), order.reducers);
        }
        sender.push(reducer, pair)
    })?;
    sender.finish()
}
