//! Makes one job's counters, rejects and parts out of its tasks' receipts.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, BufRead, Write};

use partwise_base::counters::Counters;
use partwise_base::{Result, Watch};
use partwise_engine::{FirstBad, Reject, Skew};
use partwise_store::Location;
use partwise_store::output::Staged;

use super::order::{Assignment, Receipt, Task, read_json};
use super::transfer::{TRANSFERS_AT_ONCE, each_in_parallel};

#[derive(Default)]
pub struct Gathered {
    pub counters: Counters,
    pub spilled_bytes: u64,
    /// In the order of their parts.
    pub staged: Vec<Staged>,
    pub first_bad: Option<FirstBad>,
    pub skew: Option<Skew>,
    /// Each file of rejects, with the lines that come before its split.
    rejects: Vec<(Location, u64)>,
}

impl Gathered {
    /// Also passes the tasks' notes on to `watch`, each once.
    pub fn new(folder: &Location, assignments: &[Assignment], reducers: u32, watch: &Watch) -> Result<Self> {
        let maps = assignments.iter().map(|assignment| Task::Map(assignment.map));
        let tasks: Vec<_> = maps.chain((0..reducers).map(Task::Reduce)).collect();
        watch.begin("gathering", None);
        let receipts: Vec<Receipt> = each_in_parallel(&tasks, TRANSFERS_AT_ONCE, |task| {
            watch.check().and_then(|()| read_json(&task.receipt(folder)))
        })?;

        let (mut all, mut noted, mut skews, mut lines) = (Self::default(), HashSet::new(), Vec::new(), 0);
        for (index, (task, receipt)) in tasks.into_iter().zip(receipts).enumerate() {
            let split = assignments.get(index).and_then(|assignment| assignment.inputs.first()?.split.as_ref());
            let before = if split.is_some_and(|split| split.start > 0) { lines } else { 0 };
            lines = before + receipt.lines;
            if let Some(mut first) = receipt.first_bad {
                first.line += before;
                all.first_bad.get_or_insert(first);
                all.rejects.push((task.rejects(folder), before));
            }
            all.counters.add(&receipt.counters);
            all.spilled_bytes += receipt.spilled_bytes;
            all.staged.extend(receipt.staged);
            skews.extend(receipt.skew);
            receipt.notes.into_iter().filter(|note| noted.insert(note.clone())).for_each(|note| watch.note(note));
        }
        all.staged.sort_by(|a, b| a.part.cmp(&b.part));
        all.skew = if skews.len() > 1 { Some(add_skews(skews)) } else { skews.pop() };
        Ok(all)
    }

    /// Writes them in input order, with their lines counted from the start of their files.
    pub fn write_rejects(&self, out: &mut dyn Write) -> io::Result<()> {
        for (file, before) in &self.rejects {
            for line in file.read().map_err(io::Error::other)?.buffered().lines() {
                let reject: Reject = serde_json::from_str(&line?)?;
                serde_json::to_writer(&mut *out, &Reject { line: before + reject.line, ..reject })?;
                out.write_all(b"\n")?;
            }
        }
        Ok(())
    }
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
