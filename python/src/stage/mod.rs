//! A job of Python functions as the engine sees it: one stage, whose mappers and reducers hand their work to workers.

mod map;
mod pool;
mod reduce;

use std::path::Path;
use std::sync::{Arc, OnceLock};

use partwise_base::{Error, Result};
use partwise_engine::{CopyRows, Flow, Mapper, Parts, Plan, Reducer, Settings, Shape, Side, Stage};
use partwise_format::input::{Layout, Reader, Source};
use partwise_store::compress::Codec;
use partwise_store::output::{Encoder, JobEntry, PartCount, Rule, Template};
use pyo3::FromPyObject;

pub use self::pool::Pool;

/// What the engine must know of a job's functions. It is a `partwise._job.Outline`.
#[derive(FromPyObject)]
pub struct Outline {
    /// `None` for named parts.
    parts: Option<u32>,
    name: Option<String>,
    has_partitioner: bool,
    combines_early: bool,
    is_map_only: bool,
}

pub struct PythonStage {
    outline: Outline,
    plan: Plan,
    pub names: Template,
    pool: Arc<Pool>,
    settings: OnceLock<Settings>,
}

impl PythonStage {
    /// Threads take turns to copy lines straight to their files, and so wait for each other's slow rows. If the input
    /// `is_small`, the lines of a map-only job go through the shuffle instead.
    pub fn new(outline: Outline, is_small: bool, pool: Arc<Pool>) -> Result<Self> {
        let parts = outline.parts.map_or(Parts::Named, Parts::Numbered);
        let flow = if outline.is_map_only && !is_small { Flow::Copy } else { Flow::Reduce };
        let numbered = if outline.is_map_only { "part-m-{part}" } else { "part-r-{part}" };
        let default_name = if parts == Parts::Named { "{part}" } else { numbered };
        let names = Template::new(outline.name.as_deref().unwrap_or(default_name))?;
        Ok(Self { outline, plan: Plan::new(parts, flow), names, pool, settings: OnceLock::new() })
    }

    fn settings(&self) -> &Settings {
        self.settings.get().expect("a stage is prepared before it runs")
    }
}

impl Stage for PythonStage {
    fn plan(&self) -> &Plan {
        &self.plan
    }

    fn prepare(&self, side: &Side) -> Result {
        self.settings.get_or_init(|| side.settings().clone());
        Ok(())
    }

    fn mapper<'a>(&'a self, _: usize, reader: &'a Reader) -> Box<dyn Mapper + 'a> {
        Box::new(map::WorkerMapper::new(self, reader))
    }

    fn reducer(&self) -> Box<dyn Reducer + '_> {
        if self.outline.is_map_only {
            Box::new(CopyRows { top: None })
        } else {
            Box::new(reduce::ReduceTask::new(self))
        }
    }

    fn shape(&self, first: Option<(&Source, &Layout)>) -> Result<Shape> {
        if let Some((source, _)) = first.filter(|(_, layout)| layout.has_keys() && layout.slots.is_empty()) {
            return Err(Error::usage("it is JSON, so the job must name its keys in `columns`").in_file(&source.name));
        }
        let rule = if self.outline.has_partitioner { Rule::routed("partitioner") } else { Rule::hashed("hash") };
        Ok(Shape {
            job: JobEntry {
                rule: Some(rule),
                parts: Some(PartCount::new(self.outline.parts)),
                name: Some(self.names.as_str().into()),
                ..JobEntry::new("python")
            },
            encoder: Encoder { codec: Codec::of(Path::new(self.names.as_str())), ..Encoder::default() },
            names: Some(self.names.clone()),
            ..Shape::default()
        })
    }

    fn describe_key(&self, key: &[u8]) -> String {
        crate::worker::key::describe(key)
    }
}
