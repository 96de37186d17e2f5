//! The folder in HDFS where a job keeps what is neither its input nor its output.

use std::process::Command;

use partwise_base::{Error, Remedy, Result};
use partwise_store::Location;
use partwise_store::output::{NewOutput, Replace, Target};

use crate::properties::WORK_FOLDER;

pub struct Work {
    pub folder: Location,
    /// It is an output's staging, never committed: so it goes when this is dropped, or at the next run after a kill.
    _staging: NewOutput,
}

impl Work {
    /// Makes a hidden folder inside `above`, or inside the user's home.
    pub fn begin(above: Option<&str>) -> Result<Self> {
        let above = match above {
            Some(above) => above.into(),
            None => format!("hdfs:///user/{}", user().unwrap_or_default()),
        };
        let advise = |error: Error| {
            let advice = format!("--on yarn keeps its files in {above}; -D {WORK_FOLDER}=hdfs://... moves them");
            error.advising(Remedy::other(advice))
        };
        // Hadoop reads this address as a URI, as a list and as a glob.
        if !above.starts_with("hdfs://")
            || above.contains(|c: char| !c.is_ascii_alphanumeric() && !"/:._-@".contains(c))
        {
            return Err(advise(Error::usage("the work folder needs an hdfs:// address of letters, digits and `._-@`")));
        }
        let location = Location::parse(&above).map_err(|error| error.within("--on yarn needs HDFS"))?;
        Self::inside(&location).map_err(advise)
    }

    pub fn inside(above: &Location) -> Result<Self> {
        let (location, job) = (above.join("partwise"), Default::default());
        let staging = NewOutput::begin(Target {
            location,
            names: None,
            replace: Replace::Never,
            sync: false,
            job,
            convert: None,
        })?;
        let folder = staging.folder().join("work");
        // It gets copies of files that others may not be allowed to read.
        if let Some(remote) = folder.store.remote() {
            remote.make_folder(&folder.path, 0o700).map_err(folder.cannot("write"))?;
        }
        Ok(Self { folder, _staging: staging })
    }

    /// The place for the upload with this number.
    pub fn input(&self, number: usize) -> Location {
        self.folder.join(format!("input-{number}"))
    }

    pub fn stage(&self, number: usize) -> StageFolder {
        StageFolder(self.folder.join(format!("stage-{number}")))
    }
}

/// The files of one stage's application.
pub struct StageFolder(pub Location);

impl StageFolder {
    /// Hadoop's input: a line for each map task.
    pub fn assignments(&self) -> Location {
        self.0.join("assignments")
    }

    /// Hadoop's output.
    pub fn receipts(&self) -> Location {
        self.0.join("receipts")
    }

    pub fn failures(&self) -> Location {
        self.0.join("failures")
    }

    /// The stage's records, or parts whose output the tasks cannot reach.
    pub fn parts(&self) -> Location {
        self.0.join("parts")
    }
}

fn user() -> Option<String> {
    let login = || String::from_utf8(Command::new("id").arg("-un").output().ok()?.stdout).ok();
    Some(std::env::var("HADOOP_USER_NAME").ok().or_else(login)?.trim_end().into())
}
