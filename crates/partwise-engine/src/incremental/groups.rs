//! The stored state of a part's groups is one more sorted run of the stage that groups. Only the parts that have new
//! pairs get theirs.
//!
//! A file of groups is a line that names its version, and then blocks. A block is its length and its CRC-32, each in
//! four little-endian bytes, and then the bytes that a [`GroupKeeper`] made.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::sync::Mutex;

use partwise_base::counters::Mark;
use partwise_base::{Error, Result, lock};
use partwise_store::Location;
use partwise_store::output::Part;

use super::digest::Hashing;
use super::ledger::{KeptFile, KeptPart, state_path};
use super::parts::staged_at;
use crate::merge::KeyRange;
use crate::run::{LONGEST_FENCE, Run};
use crate::threads::LocalShuffle;
use crate::{
    Backend, Files, Mapped, Merge, Parts, Reduced, Rejects, RunWriter, Settings, Shuffle, Stage, StageRun, Threads,
    catch, each_in_parallel, in_parallel,
};

/// Turns one part's pairs into the bytes that are stored, and back. The stored keys lack the part's prefix.
pub trait GroupKeeper {
    /// What each group's state holds, in words. A state is continued only by a job that says the same.
    fn describe(&self) -> String;

    /// Combines the pairs of each group, and gives `store` one block after another.
    fn write(&mut self, prefix_len: usize, pairs: &mut Merge, store: &mut dyn FnMut(&[u8]) -> Result) -> Result;

    fn read(&mut self, prefix: &[u8], block: &[u8], run: &mut RunWriter) -> Result;
}

const FIRST_LINE: &[u8] = b"partwise groups 1\n";

/// The back end of an incremental run. The user's own does all up to the shuffle of the stage that groups, and this
/// process does the rest, since the state is its alone.
pub struct Continuing<'a, B> {
    pub backend: &'a B,
    /// The index of the stage that groups.
    pub grouping: Option<usize>,
    pub old: &'a BTreeMap<Part, KeptPart>,
    pub output: &'a Location,
    /// A dry run has none.
    pub staging: Option<Location>,
    /// Whether no rows were counted before.
    pub is_first: bool,
    /// Records are numbered from here, so that their positions follow those of all earlier runs.
    pub first_number: usize,
    pub next_number: Cell<usize>,
    /// The new state of each part that got rows.
    pub kept: RefCell<Vec<(Part, Option<KeptFile>)>>,
}

pub enum Shuffled<T> {
    There(T),
    Grouped(Box<Shuffle>),
    Here(Box<LocalShuffle>),
}

impl<B: Backend> Backend for Continuing<'_, B> {
    type Shuffled = Shuffled<B::Shuffled>;

    fn admit(&self, files: &Files, is_read_again: bool, settings: &Settings) -> Result {
        self.backend.admit(files, is_read_again, settings)
    }

    fn task_memory(&self, settings: &Settings) -> usize {
        self.backend.task_memory(settings)
    }

    fn map(&self, run: &StageRun, rejects: &Rejects) -> Result<(Mapped, Self::Shuffled)> {
        let (mut mapped, shuffled) = match self.grouping {
            Some(grouping) if run.number == grouping => {
                let (mapped, shuffle) = self.backend.shuffle(run, rejects)?;
                (mapped, Shuffled::Grouped(shuffle.into()))
            }
            Some(grouping) if run.number > grouping => {
                let (mapped, shuffle) = Threads.map(run, rejects)?;
                (mapped, Shuffled::Here(shuffle.into()))
            }
            _ => {
                let (mapped, shuffled) = self.backend.map(run, rejects)?;
                (mapped, Shuffled::There(shuffled))
            }
        };
        // A key of JSON that all of a night's rows lack is no mistake in the job, since earlier rows had it.
        for counters in mapped.counters.iter_mut().filter(|_| !self.is_first) {
            counters.marks.remove(&Mark::JsonRow);
        }
        Ok((mapped, shuffled))
    }

    fn reduce(&self, run: &StageRun, shuffled: Self::Shuffled) -> Result<Reduced> {
        let mut reduced = match shuffled {
            Shuffled::There(shuffled) => self.backend.reduce(run, shuffled)?,
            Shuffled::Here(shuffle) => Threads.reduce(run, *shuffle)?,
            Shuffled::Grouped(shuffle) => {
                let merging = Merging { stage: run.stage, shuffle: &shuffle, output: self.output };
                *self.kept.borrow_mut() = merging.merge(self.old, self.staging.as_ref())?;
                Threads.reduce(run, LocalShuffle::around(*shuffle, run.settings))?
            }
        };
        for source in &mut reduced.records {
            source.number += self.first_number;
            self.next_number.set(self.next_number.get().max(source.number + 1));
        }
        Ok(reduced)
    }
}

struct Merging<'a> {
    stage: &'a dyn Stage,
    shuffle: &'a Shuffle,
    output: &'a Location,
}

impl Merging<'_> {
    /// Adds the old state of the shuffle's parts to it, and stages their new state.
    fn merge(
        &self,
        old: &BTreeMap<Part, KeptPart>,
        staging: Option<&Location>,
    ) -> Result<Vec<(Part, Option<KeptFile>)>> {
        let (shuffle, threads) = (self.shuffle, self.shuffle.budget.threads);
        let prefixes = self.prefixes()?;
        let stored = |prefix: &[u8]| old.get(&shuffle.parts.part(prefix))?.groups.as_ref();
        let states: Vec<_> = prefixes.iter().filter_map(|prefix| Some((prefix, stored(prefix)?))).collect();
        shuffle.watch.begin("merging", Some(states.iter().map(|(_, file)| file.bytes).sum()));

        // Each thread takes parts in order, so all that it reads is one run.
        let queue = Mutex::new(states.iter());
        let load = || {
            let (mut keeper, mut run) = (self.keeper()?, shuffle.run());
            for (prefix, file) in std::iter::from_fn(|| lock(&queue).next()) {
                self.read(file, |block| keeper.read(prefix, block, &mut run))?;
            }
            run.finish()
        };
        in_parallel(threads.min(states.len()), || catch(load)).into_iter().collect::<Result>()?;

        shuffle.with_runs(|runs| {
            each_in_parallel(&prefixes, threads, |prefix| {
                let file = staging.map(|staging| catch(|| self.write(prefix, runs, staging)));
                Ok((shuffle.parts.part(prefix), file.transpose()?))
            })
        })
    }

    fn keeper(&self) -> Result<Box<dyn GroupKeeper + '_>> {
        self.stage.keeper().ok_or_else(|| Error::failed("the stage keeps no groups"))
    }

    /// Those of the parts that have pairs, in order.
    fn prefixes(&self) -> Result<Vec<Vec<u8>>> {
        if self.shuffle.parts == Parts::Named {
            return Ok(self.shuffle.name_prefixes());
        }
        self.shuffle.with_runs(|runs| {
            let (mut prefixes, mut low) = (Vec::new(), Some(Vec::new()));
            while let Some(range) = low.take().map(|low| KeyRange { low, high: None }) {
                if let Some(pair) = Merge::new(runs, &range, &self.shuffle.spill)?.peek() {
                    low = after(prefixes.push_mut(self.shuffle.parts.prefix(pair.key).to_vec()));
                }
            }
            Ok(prefixes)
        })
    }

    fn read(&self, kept: &KeptFile, mut take: impl FnMut(&[u8]) -> Result) -> Result {
        let (mut file, mut block) = (kept.open(self.output)?, Vec::new());
        let mut read = |len: u64, into: &mut Vec<u8>| {
            into.clear();
            file.by_ref().take(len).read_to_end(into).map_err(|cause| kept.blame(self.output, cause))
        };
        read(FIRST_LINE.len() as u64, &mut block)?;
        if block != FIRST_LINE {
            return Err(kept.changed(self.output));
        }
        while read(8, &mut block)? > 0 {
            let &[len, checksum] = block.as_chunks().0 else { return Err(kept.changed(self.output)) };
            read(u32::from_le_bytes(len).into(), &mut block)?;
            if crc32fast::hash(&block) != u32::from_le_bytes(checksum) {
                return Err(kept.changed(self.output));
            }
            self.shuffle.watch.check()?;
            self.shuffle.watch.advance(block.len() as u64);
            take(&block)?;
        }
        Ok(())
    }

    fn write(&self, prefix: &[u8], runs: &[Run], staging: &Location) -> Result<KeptFile> {
        // Runs can be cut only at fences, so parts with very long names share a range.
        let low = &prefix[..prefix.len().min(LONGEST_FENCE)];
        let range = KeyRange { low: low.into(), high: after(low) };
        let mut pairs = Merge::new(runs, &range, &self.shuffle.spill)?;
        while pairs.peek().is_some_and(|pair| !pair.key.starts_with(prefix)) {
            pairs.advance()?;
        }
        pairs.hold_to(prefix);

        let path = state_path(&self.shuffle.parts.part(prefix), "groups");
        let staged = staged_at(staging, &path);
        let upload = staged.store.create(&staged.path).map_err(staged.cannot("write"))?;
        let mut out = io::BufWriter::new(upload);
        let mut file = Hashing::new(&mut out);
        file.write_all(FIRST_LINE).map_err(staged.cannot("write"))?;
        self.keeper()?.write(prefix.len(), &mut pairs, &mut |block| {
            self.shuffle.watch.check()?;
            let len =
                u32::try_from(block.len()).map_err(|_| Error::failed("a group's state has 4 GiB in one piece"))?;
            let head = [len, crc32fast::hash(block)].map(u32::to_le_bytes);
            file.write_all(head.as_flattened()).and_then(|()| file.write_all(block)).map_err(staged.cannot("write"))
        })?;
        let kept = KeptFile::new(path, file.len_and_digest());
        let upload = out.into_inner().map_err(io::IntoInnerError::into_error);
        upload.and_then(|upload| upload.finish()).map_err(staged.cannot("write"))?;
        Ok(kept)
    }
}

/// The least key after all that start with `prefix`, if there is one.
fn after(prefix: &[u8]) -> Option<Vec<u8>> {
    let last = prefix.iter().rposition(|&byte| byte < u8::MAX)?;
    Some([&prefix[..last], &[prefix[last] + 1]].concat())
}
