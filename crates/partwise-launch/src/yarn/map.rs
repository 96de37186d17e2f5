//! A map task: reads its own inputs, combines and sorts them, and sends each pair to the reducer that has its part.

use std::io::Write;

use partwise_base::Result;
use partwise_engine::{Job, Mapped, Settings, Share, Shuffle, map_input, open_reader};
use partwise_store::Location;
use partwise_store::output::Part;

use super::order::{Assignment, Input, Order, Receipt, Task, write_json};
use super::wire::Sender;

/// `folder` is the one that Hadoop commits if this attempt is the one that counts.
pub fn map(
    job: &dyn Job,
    order: &Order,
    assignment: &Assignment,
    out: impl Write,
    folder: &Location,
    settings: &Settings,
) -> Result {
    // With the model first, the reader holds this task's files to the same layout as every other task's.
    let own = &assignment.inputs;
    let model = order.model.iter().filter(|model| own.first().is_none_or(|first| first.number != model.number));
    let sources = model.chain(own).map(Input::source).collect::<Result<_>>()?;
    let reader = open_reader(job, sources, false, settings)?;
    job.shape(reader.first())?;
    let (parts, top) = job.plan().map_side();
    let shuffle = Shuffle::new(parts, top, settings);
    let Mapped { counters, rejects, skew } = map_input(job, &reader, &shuffle, None, settings)?;
    send(&shuffle, order, Sender::new(out, assignment.map, order.reducers))?;

    let task = Task::Map(assignment.map);
    if counters.rejected > 0 {
        task.rejects(folder).write_with(|file| rejects.write(file))?;
    }
    let receipt = Receipt {
        counters,
        notes: settings.watch.take_notes(),
        spilled_bytes: shuffle.spilled_bytes(),
        lines: reader.lines(),
        first_bad: rejects.first_bad(),
        skew,
        staged: Vec::new(),
    };
    write_json(&task.receipt(folder), &receipt)
}

fn send(shuffle: &Shuffle, order: &Order, mut sender: Sender<impl Write>) -> Result {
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
