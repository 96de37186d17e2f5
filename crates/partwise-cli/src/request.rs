//! What the user asks for, whether by flags or by a job file.

use std::fmt::Display;
use std::path::PathBuf;

use partwise_base::{Error, Result};
use partwise_engine::Job;
use partwise_launch::{BadRowArgs, RunArgs};
use partwise_query::{JobStep, Query, job_of_steps};

/// A job, as a command line or a job file asks for it.
pub struct Request {
    pub steps: Vec<JobStep>,
    /// The input of a job file that has steps. Otherwise there is one command, which has its own.
    pub input: Option<Vec<PathBuf>>,
    pub bad: BadRowArgs,
    pub run: RunArgs,
}

impl Request {
    pub fn names_input(&self) -> bool {
        !self.steps[0].query.common().input.is_empty() || self.input.as_ref().is_some_and(|input| !input.is_empty())
    }

    /// The step that writes.
    pub fn last(&self) -> &Query {
        &self.steps[self.steps.len() - 1].query
    }

    pub fn job(&self) -> Result<Job<'static>> {
        let mut steps = self.steps.clone();
        for step in &mut steps {
            step.query.common_mut().is_incremental = self.run.incremental;
        }
        let job = match &self.input {
            Some(input) => job_of_steps(input.clone(), &steps)?,
            None => steps[steps.len() - 1].query.job()?,
        };
        if let Query::Split(split) = self.last()
            && split.common.is_routed()
            && split.common.output.is_none()
            && !self.run.dry_run
        {
            return Err(Error::usage("split writes a folder of parts; name it with -o"));
        }
        Ok(job)
    }
}

/// The first paragraph of what clap would print, for a user who did not type the flags.
pub fn mistake(error: impl Display) -> Error {
    Error::usage(error.to_string().trim_start_matches("error: ").split("\n\n").next().unwrap_or_default())
}
