//! Where a stage's tasks run. The driver decides what is done and in which order; a back end only does it.

use partwise_base::counters::Counters;
use partwise_base::{Error, Result};
use partwise_format::input::Source;
use partwise_store::Location;
use partwise_store::output::Staged;

use crate::{Delivery, Files, Rejects, Settings, Shape, Shuffle, Side, Skew, Stage, Supply};

pub trait Backend {
    /// What a stage's map leaves for its reduce.
    type Shuffled;

    /// Readies an input before it is first opened. Its pipes must be copied if it `is_read_again`.
    fn admit(&self, files: &Files, is_read_again: bool, settings: &Settings) -> Result {
        if is_read_again { files.spool_pipes(settings) } else { Ok(()) }
    }

    /// The memory that one process of a stage has.
    fn task_memory(&self, settings: &Settings) -> usize {
        settings.memory
    }

    /// Maps every feed, and sets bad rows aside in `rejects`.
    fn map(&self, run: &StageRun, rejects: &Rejects) -> Result<(Mapped, Self::Shuffled)>;

    /// Maps every feed of a stage that sorts, and brings its pairs to this process, ready to be reduced here.
    fn shuffle(&self, _run: &StageRun, _rejects: &Rejects) -> Result<(Mapped, Shuffle)> {
        Err(Error::usage("a job that runs this way cannot be incremental"))
    }

    /// Writes the last stage's parts, or another stage's records.
    fn reduce(&self, run: &StageRun, shuffled: Self::Shuffled) -> Result<Reduced>;
}

/// A stage that is about to run, with all that it reads and writes.
pub struct StageRun<'a> {
    /// Its index among the job's stages.
    pub number: usize,
    pub stage: &'a dyn Stage,
    /// One for each feed.
    pub supplies: Vec<Supply>,
    pub side: Side,
    /// Only the last stage has one.
    pub output: Option<StageOutput<'a>>,
    pub settings: &'a Settings,
}

#[derive(Clone, Copy)]
pub struct StageOutput<'a> {
    pub delivery: &'a Delivery<'a>,
    pub shape: &'a Shape,
    /// The input whose layout gave the shape.
    pub shaped_by: Option<&'a Supply>,
}

#[derive(Default)]
pub struct Mapped {
    /// What was counted while each feed was mapped.
    pub counters: Vec<Counters>,
    /// Only of a dry run.
    pub skew: Option<Skew>,
}

#[derive(Default)]
pub struct Reduced {
    pub counters: Counters,
    /// Of both the map and the reduce.
    pub spilled_bytes: u64,
    /// The parts that were put in the output's staging folder, other than through [`Delivery::files`].
    pub staged: Vec<Staged>,
    /// Further staged files, each with its path in the output folder.
    pub extras: Vec<(Location, String)>,
    /// The records of a stage that is not the last, in order.
    pub records: Vec<Source>,
}
