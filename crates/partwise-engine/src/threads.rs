//! The back end that runs each stage on the threads of this process.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use partwise_base::{Result, lock};
use partwise_format::input::{Origin, Source};
use partwise_store::output::{Encoder, PartFiles, Replace, Sink};

use crate::map::{MapPhase, map_feed};
use crate::tally::SkewTally;
use crate::{
    Backend, Flow, Mapped, Reduced, Reduction, Rejects, Settings, Share, Shuffle, StageRun, Supply, reduce_runs, spill,
};

pub struct Threads;

pub struct LocalShuffle {
    shuffle: Shuffle,
    /// Where a stage that is not the last writes.
    records: StageSpool,
    record_files: PartFiles,
}

impl LocalShuffle {
    pub(crate) fn around(shuffle: Shuffle, settings: &Settings) -> Self {
        let records = StageSpool::new(settings);
        let sink = Sink::Stream(Mutex::new(Box::new(records.clone())));
        Self {
            shuffle,
            records,
            record_files: PartFiles::new(sink, Encoder::default(), settings.budget().file_buffers),
        }
    }
}

impl Backend for Threads {
    type Shuffled = LocalShuffle;

    fn map(&self, run: &StageRun, rejects: &Rejects) -> Result<(Mapped, LocalShuffle)> {
        let (stage, settings, plan) = (run.stage, run.settings, run.stage.plan());
        stage.prepare(&run.side)?;
        let local = LocalShuffle::around(Shuffle::new(plan.parts, plan.top, settings), settings);
        let (shuffle, files) =
            (&local.shuffle, run.output.map_or(&local.record_files, |output| &output.delivery.files));
        let (mut counters, mut tally) = (Vec::new(), SkewTally::default());
        for (feed, supply) in run.supplies.iter().enumerate() {
            // Rows that an earlier feed left in the shuffle must be written before this feed's.
            let is_direct = shuffle.bytes() == 0 && can_copy_directly(run, supply, files)?;
            let direct = is_direct.then_some(files);
            let phase = MapPhase { stage, number: run.number, feed, supply, shuffle, direct, rejects };
            let fed = map_feed(&phase, settings)?;
            counters.push(fed.counters);
            tally.add(&fed.tally);
        }
        let skew = settings.dry_run.then(|| tally.skew(plan.parts, |key| stage.describe_key(key)));
        Ok((Mapped { counters, skew }, local))
    }

    fn shuffle(&self, run: &StageRun, rejects: &Rejects) -> Result<(Mapped, Shuffle)> {
        self.map(run, rejects).map(|(mapped, local)| (mapped, local.shuffle))
    }

    fn reduce(&self, run: &StageRun, shuffled: LocalShuffle) -> Result<Reduced> {
        let LocalShuffle { shuffle, records, record_files } = shuffled;
        let reduction = Reduction {
            stage: run.stage,
            files: run.output.map_or(&record_files, |output| &output.delivery.files),
            lead: run.output.and_then(|output| output.shape.lead),
            is_update: run.output.is_some() && run.settings.replace == Replace::Update,
            share: Share::ALL,
            cuts: None,
        };
        let counters = reduce_runs(&shuffle, reduction)?;
        let spilled_bytes = shuffle.spilled_bytes();
        drop(shuffle);
        record_files.finish()?;
        let (source, spooled_bytes) = records.finish(run.number);
        Ok(Reduced {
            counters,
            spilled_bytes: spilled_bytes + spooled_bytes,
            records: vec![source],
            ..Reduced::default()
        })
    }
}

/// Copying rows straight to their files needs a place where many parts can be unfinished at once. It also reads one
/// source at a time, which would leave threads idle on several compressed files. Otherwise the shuffle orders them.
fn can_copy_directly(run: &StageRun, supply: &Supply, files: &PartFiles) -> Result<bool> {
    let plan = run.stage.plan();
    let takes_interleaved = files.takes_interleaved_parts() || files.is_one_stream() && plan.parts.count() == Some(1);
    if plan.flow != Flow::Copy || !takes_interleaved {
        return Ok(false);
    }
    let streams = supply.files.sources()?.iter().filter(|source| source.is_stream(&supply.options)).count();
    Ok(streams <= 1 || run.settings.threads == 1)
}

/// Keeps a stage's records in memory while they are few, and then in a temporary file.
#[derive(Clone)]
struct StageSpool {
    state: Arc<Mutex<SpooledRecords>>,
    limit: usize,
    folder: PathBuf,
}

#[derive(Default)]
struct SpooledRecords {
    kept: Vec<u8>,
    file: Option<File>,
    len: u64,
}

impl StageSpool {
    fn new(settings: &Settings) -> Self {
        Self { state: Arc::default(), limit: settings.budget().kept_records, folder: settings.temp_dir.clone() }
    }

    /// The records, and how many bytes of them went to the disk.
    fn finish(self, stage: usize) -> (Source, u64) {
        let SpooledRecords { kept, file, len } = std::mem::take(&mut *lock(&self.state));
        let name = format!("the rows of stage {}", stage + 1);
        match file {
            Some(file) => (Source::new(name, Origin::Temporary { file: file.into(), len }), len),
            None => (Source::new(name, Origin::Memory(kept.into())), 0),
        }
    }

    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        let SpooledRecords { kept, file, len } = &mut *lock(&self.state);
        *len += bytes.len() as u64;
        if file.is_none() && *len > self.limit as u64 {
            file.insert(tempfile::tempfile_in(&self.folder)?).write_all(&std::mem::take(kept))?;
        }
        match file {
            Some(file) => file.write_all(bytes),
            None => kept.write_all(bytes),
        }
    }
}

impl Write for StageSpool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.append(bytes).map_err(|cause| io::Error::other(spill::cannot("write", &self.folder, cause)))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
