//! The runs that stand between a job's map and its reduce.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use partwise_base::{Error, Remedy, Result, Watch, lock, quoted};

use crate::merge::{KeyRange, Merge};
use crate::run::{PageWriter, Pair, Run};
use crate::sample::KeySample;
use crate::spill::Spill;
use crate::{Budget, Parts, Settings, in_parallel};

pub struct Shuffle {
    pub parts: Parts,
    /// Only the first so many pairs of each part are wanted.
    pub top: Option<u64>,
    pub budget: Budget,
    pub(crate) max_parts: usize,
    pub(crate) watch: Arc<Watch>,
    pub(crate) spill: Spill,
    runs: Mutex<Vec<Run>>,
    bytes: AtomicUsize,
    /// The prefixes of the named parts.
    names: Mutex<BTreeSet<Vec<u8>>>,
    sample: Option<Mutex<KeySample>>,
}

/// Adds one run to a shuffle. Pairs must come in key order.
pub struct RunWriter<'a> {
    shuffle: &'a Shuffle,
    pages: PageWriter<'a>,
    prefix: Vec<u8>,
    sample: Option<KeySample>,
}

impl Shuffle {
    pub fn new(parts: Parts, top: Option<u64>, settings: &Settings) -> Self {
        Self::within(settings.budget(), parts, top, settings)
    }

    pub(crate) fn within(budget: Budget, parts: Parts, top: Option<u64>, settings: &Settings) -> Self {
        let spill = Spill::new(settings.temp_dir.clone(), budget.kept_runs, budget.threads);
        let sample = if let Parts::Ranges(count @ 2..) = parts { Some(KeySample::new(count).into()) } else { None };
        let (max_parts, watch) = (settings.max_parts, settings.watch.clone());
        let (runs, bytes, names) = Default::default();
        Self { parts, top, budget, max_parts, watch, spill, runs, bytes, names, sample }
    }

    pub fn run(&self) -> RunWriter<'_> {
        let sample = self.sample.as_ref().map(|sample| lock(sample).for_run(lock(&self.runs).len()));
        RunWriter { shuffle: self, pages: self.pages(), prefix: Vec::new(), sample }
    }

    fn pages(&self) -> PageWriter<'_> {
        PageWriter::new(&self.spill, self.budget.page, self.budget.slab)
    }

    /// The size of its runs so far.
    pub fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    pub fn spilled_bytes(&self) -> u64 {
        self.spill.spilled_bytes()
    }

    /// Notes the part of `key`, and refuses one too many.
    pub(crate) fn add_name(&self, key: &[u8]) -> Result {
        let (mut names, prefix) = (lock(&self.names), self.parts.prefix(key));
        if !names.contains(prefix) && names.insert(prefix.into()) && names.len() > self.max_parts {
            let example = quoted(self.parts.part(key).to_string().as_bytes());
            return Err(Error::failed(format_args!(
                "the route gives more than {} parts, such as {example}",
                self.max_parts
            ))
            .advising(Remedy::other("route by something coarser, or raise --max-parts")));
        }
        Ok(())
    }

    /// The prefixes of the named parts, in order.
    pub fn name_prefixes(&self) -> Vec<Vec<u8>> {
        lock(&self.names).iter().cloned().collect()
    }

    /// Where each range after the first starts.
    pub fn cuts(&self) -> Vec<Vec<u8>> {
        self.sample.as_ref().zip(self.parts.count()).map(|(sample, count)| lock(sample).cuts(count)).unwrap_or_default()
    }

    /// Gives `visit` every pair, in order, on this thread, and empties the shuffle.
    pub fn drain(&self, mut visit: impl FnMut(Pair) -> Result) -> Result {
        self.visit(&self.take_runs()?, &mut visit)
    }

    fn visit(&self, runs: &[Run], visit: &mut impl FnMut(Pair) -> Result) -> Result {
        let all = KeyRange::default();
        let mut merge = Merge::new(runs, &all, &self.spill)?;
        while let Some(pair) = merge.peek() {
            self.watch.check()?;
            visit(pair)?;
            merge.advance()?;
        }
        Ok(())
    }

    /// Shows `look` the runs, and keeps them.
    pub(crate) fn with_runs<T>(&self, look: impl FnOnce(&[Run]) -> Result<T>) -> Result<T> {
        let runs = self.take_runs()?;
        let seen = look(&runs);
        *lock(&self.runs) = runs;
        seen
    }

    /// Takes the runs, first merging neighbours until one thread can merge all that remain.
    pub(crate) fn take_runs(&self) -> Result<Vec<Run>> {
        let mut runs = std::mem::take(&mut *lock(&self.runs));
        let fan_in = self.budget.fan_in(runs.iter().flat_map(Run::page_lens).max().unwrap_or(0));
        while runs.len() > fan_in {
            // Merge no more than it takes, in sets small enough that every thread has one.
            let excess = runs.len() - fan_in;
            let width = (excess.div_ceil(self.budget.threads) + 1).min(fan_in);
            let later = runs.split_off((excess.div_ceil(width - 1) * width).min(runs.len()));
            self.watch.begin("merging", None);
            let sets = Mutex::new(runs.chunks(width).enumerate());
            let merge_sets = || {
                std::iter::from_fn(|| lock(&sets).next()).map(|(at, set)| (at, self.merge_set(set))).collect::<Vec<_>>()
            };
            let mut merged: Vec<_> = in_parallel(self.budget.threads, merge_sets).into_iter().flatten().collect();
            merged.sort_by_key(|(at, _)| *at);
            runs = merged.into_iter().map(|(_, run)| run).chain(later.into_iter().map(Ok)).collect::<Result<_>>()?;
        }
        Ok(runs)
    }

    fn merge_set(&self, runs: &[Run]) -> Result<Run> {
        let mut pages = self.pages();
        self.visit(runs, &mut |pair| pages.push(pair))?;
        pages.finish()
    }
}

impl RunWriter<'_> {
    #[inline(always)]
    pub fn push(&mut self, pair: Pair) -> Result {
        self.note(pair)?;
        self.pages.push(pair)
    }

    /// The same for a pair that lies `written` as [`Pair::write`] lays it out.
    #[inline(always)]
    pub(crate) fn push_written(&mut self, pair: Pair, written: &[u8]) -> Result {
        self.note(pair)?;
        self.pages.push_written(pair, written)
    }

    /// The same for a pair whose value is what `write` appends.
    #[inline(always)]
    pub fn push_with(&mut self, key: &[u8], group_len: usize, write: impl FnOnce(&mut Vec<u8>)) -> Result {
        self.note_part(key)?;
        let value = self.pages.push_with(key, group_len, write)?;
        if let Some(sample) = &mut self.sample {
            sample.offer(Pair { key, group_len, value });
        }
        Ok(())
    }

    #[inline(always)]
    fn note(&mut self, pair: Pair) -> Result {
        if let Some(sample) = &mut self.sample {
            sample.offer(pair);
        }
        self.note_part(pair.key)
    }

    #[inline(always)]
    fn note_part(&mut self, key: &[u8]) -> Result {
        if self.shuffle.parts == Parts::Named && (self.prefix.is_empty() || !key.starts_with(&self.prefix)) {
            Parts::Named.prefix(key).clone_into(&mut self.prefix);
            self.shuffle.add_name(key)?;
        }
        Ok(())
    }

    pub fn finish(self) -> Result {
        let run = self.pages.finish()?;
        if let Some((all, sample)) = self.shuffle.sample.as_ref().zip(self.sample) {
            lock(all).add(sample);
        }
        if !run.fences.is_empty() {
            self.shuffle.bytes.fetch_add(run.page_lens().sum(), Relaxed);
            lock(&self.shuffle.runs).push(run);
        }
        Ok(())
    }
}
