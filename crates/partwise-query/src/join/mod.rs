//! Puts a command's input and its joined tables into a job.
//!
//! Each join adds two stages, which are passed over if its `table` fits in memory. Otherwise the first brings rows and
//! table together by key (`by_key`), and the second puts each row back in its place with its matches (`by_position`).
//! Either way the command's own stage does the joining, from memory or from the row's record, so the result is one.

mod by_key;
mod by_position;
mod hot;
mod table;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use partwise_base::{Error, Result};
use partwise_engine::{Feed, Input, Job, Plan, Recipe, Side};

use self::by_key::ByKey;
use self::by_position::ByPosition;
use self::hot::HotRows;
use self::table::{JoinedTable, Room};
use crate::rows::level::Matches;
use crate::rows::{BoundRows, RowPipeline, RowSource};

/// A job being put together.
pub struct Assembly {
    pub job: Job<'static>,
    /// The addresses of its lookup tables, as it has them.
    pub lookups: BTreeSet<String>,
    room: Arc<Room>,
}

/// What a stage reads: rows, and the tables that are joined to them.
#[derive(Clone)]
pub struct Reading {
    pub rows: Arc<RowPipeline>,
    joins: Vec<Joining>,
    feed: Feed,
    /// Whether `feed` is an earlier step, whose rows count as read.
    is_step: bool,
}

#[derive(Clone)]
struct Joining {
    level: usize,
    table: Arc<JoinedTable>,
    /// The stage that shuffles it, unless it is passed over.
    stage: usize,
}

impl Assembly {
    pub fn new() -> Self {
        let job = Job { inputs: Vec::new(), stages: Vec::new(), side_files: Vec::new(), recipe: Recipe::refusal() };
        Self { job, lookups: BTreeSet::new(), room: Arc::default() }
    }

    /// Adds the inputs and the stages that must come before a command's own.
    pub fn read(&mut self, bound: BoundRows) -> Reading {
        self.job.side_files.extend(bound.side_files);
        self.lookups.extend(bound.meaning.lookups.into_keys());
        let rows = Arc::new(bound.rows);
        let is_step = matches!(rows.columns.source, RowSource::Step(_));
        let mut reading = Reading { feed: self.feed(&rows, true), rows, joins: Vec::new(), is_step };
        for bound in bound.tables {
            let table = match reading.joins.iter().find(|join| Arc::ptr_eq(&join.table.rows, &bound.rows)) {
                Some(earlier) => earlier.table.clone(),
                None => {
                    let (feed, level) = (self.feed(&bound.rows, false), &reading.rows.levels[bound.level]);
                    Arc::new(JoinedTable::new(bound.rows, feed, level, self.room.clone()))
                }
            };
            let join = Joining { level: bound.level, table, stage: self.job.stages.len() };
            self.job.stages.push(Box::new(ByKey::new(reading.clone(), join.clone())));
            self.job.stages.push(Box::new(ByPosition::new(join.stage)));
            (reading.feed, reading.is_step) = (Feed::Stage(join.stage + 1), false);
            reading.joins.push(join);
        }
        reading
    }

    fn feed(&mut self, rows: &RowPipeline, is_counted: bool) -> Feed {
        match &rows.columns.source {
            RowSource::Step(step) => Feed::Stage(step.stage),
            RowSource::Files(files) => {
                self.job.inputs.push(Input { files: files.clone(), options: rows.options.clone(), is_counted });
                Feed::Input(self.job.inputs.len() - 1)
            }
        }
    }
}

impl Reading {
    /// `plan`, fed with these rows and tables.
    pub fn feed_into(&self, plan: Plan) -> Plan {
        let side_feeds = self.joins.iter().map(|join| join.table.feed).collect();
        Plan { feeds: vec![self.feed], side_feeds, counts_stage_rows: self.is_step, ..plan }
    }

    /// Tells each join where its matches are, and loads the tables that are held in memory.
    pub fn prepare(&self, side: &Side) -> Result {
        self.rows.sets_bad_rows_aside.store(side.settings().max_bad.is_some(), Relaxed);
        for (index, Joining { level, table, stage }) in self.joins.iter().enumerate() {
            let matches = if side.was_passed_over(*stage) {
                Matches::InMemory(table.load(side, index)?)
            } else {
                Matches::InRecord(Arc::new(HotRows::new(table.clone(), side.clone(), index)))
            };
            if let Some(join) = self.rows.levels[*level].join() {
                join.matches.get_or_init(|| matches);
            }
        }
        Ok(())
    }

    /// Points out where a column is named that the job's input with this index lacks.
    pub fn explain(&self, input: usize, error: Error) -> Error {
        match self.joins.iter().find(|join| join.table.feed == Feed::Input(input)) {
            Some(join) => join.table.rows.explain(error),
            None => self.rows.explain(error),
        }
    }
}
