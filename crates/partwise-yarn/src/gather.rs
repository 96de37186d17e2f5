//! Makes one stage's counters, rejects and parts out of its tasks' receipts.

use std::collections::BTreeMap;
use std::io::BufRead;

use partwise_base::counters::Counters;
use partwise_base::{Result, Watch};
use partwise_engine::{Mapped, Reduced, Reject, Rejects, Skew, each_in_parallel};
use partwise_store::Location;

use crate::order::{Assignment, Receipt, StageOrder, TaskId, read_json};
use crate::transfer::TRANSFERS_AT_ONCE;

/// The parts come in the order of their keys. The tasks' bad rows go to `rejects`, and their notes to `watch`.
pub fn gather(
    folder: &Location,
    order: &StageOrder,
    assignments: &[Assignment],
    rejects: &Rejects,
    watch: &Watch,
) -> Result<(Mapped, Reduced)> {
    let tasks: Vec<_> = (0..order.maps).map(TaskId::Map).chain((0..order.reducers).map(TaskId::Reduce)).collect();
    watch.begin("gathering", None);
    let mut receipts: Vec<Receipt> = each_in_parallel(&tasks, TRANSFERS_AT_ONCE, |task| {
        watch.check()?;
        read_json(&task.receipt(folder))
    })?;
    let mut reduced = Reduced::default();
    for receipt in &mut receipts {
        reduced.spilled_bytes += receipt.spilled_bytes;
        receipt.notes.drain(..).for_each(|note| watch.add(note));
    }

    let mut parts = Vec::new();
    for receipt in receipts.drain(assignments.len()..) {
        reduced.counters.add(&receipt.counters);
        parts.extend(receipt.parts);
    }
    parts.sort_by(|(a_prefix, a), (b_prefix, b)| (a_prefix, &a.part).cmp(&(b_prefix, &b.part)));
    reduced.staged = parts.into_iter().map(|(_, staged)| staged).collect();

    let mut counters = vec![Counters::default(); order.feeds.len()];
    let (mut skews, mut lines, mut position, mut set_aside) = (Vec::new(), 0, 0, rejects.collector());
    for (assignment, receipt) in assignments.iter().zip(receipts) {
        counters[assignment.feed].add(&receipt.counters);
        skews.extend(receipt.skew);
        // A task counts lines from the start of its split.
        let split = assignment.sources.first().and_then(|source| source.split.as_ref());
        let before = if split.is_some_and(|split| split.start > 0) { lines } else { 0 };
        lines = before + receipt.lines;
        let Some(mut first) = receipt.first_bad else { continue };
        first.line = first.line.map(|line| before + line);
        rejects.offer_first(first, order.stage, position);
        let file = TaskId::Map(assignment.map).rejects(folder);
        for line in file.read()?.buffered().lines() {
            let line = line.map_err(file.cannot("read"))?;
            let reject: Reject = serde_json::from_str(&line).map_err(|cause| file.cannot("read")(cause.into()))?;
            rejects.add(&Reject { line: before + reject.line, ..reject }, order.stage, position, &mut set_aside)?;
            position += 1;
        }
    }
    set_aside.seal()?;
    let skew = if skews.len() > 1 { Some(add_skews(skews)) } else { skews.pop() };
    Ok((Mapped { counters, skew }, reduced))
}

/// A map tells only of its own heaviest keys, so their sums are lower bounds.
fn add_skews(skews: Vec<Skew>) -> Skew {
    let shown = skews.iter().map(|skew| skew.heaviest_keys.len()).max().unwrap_or(0);
    let (mut parts, mut keys) = (BTreeMap::new(), BTreeMap::new());
    for skew in skews {
        skew.parts.into_iter().for_each(|(part, rows)| *parts.entry(part).or_default() += rows);
        skew.heaviest_keys.into_iter().for_each(|(key, rows)| *keys.entry(key).or_default() += rows);
    }
    let mut heaviest_keys: Vec<(String, u64)> = keys.into_iter().collect();
    heaviest_keys.sort_by_key(|(_, rows)| std::cmp::Reverse(*rows));
    heaviest_keys.truncate(shown);
    Skew { parts: parts.into_iter().collect(), heaviest_keys, is_approximate: true }
}
