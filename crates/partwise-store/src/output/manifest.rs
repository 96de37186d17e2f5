//! `.partwise.json`: what a folder holds and which job wrote it. Every later release must read every version.

use std::collections::BTreeMap;
use std::path::{Component, Path};

use partwise_base::counters::Counters;
use partwise_base::{Error, Result};
use serde::{Deserialize, Serialize};

use super::{MANIFEST, Part};
use crate::Location;

const FORMAT_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    format_version: u32,
    pub job: JobEntry,
    /// Of the last run.
    pub counters: Counters,
    pub files: Vec<FileEntry>,
}

/// What decides which rows a part holds and how they look. `--update` needs all of it unchanged.
pub type JobEntry = BTreeMap<String, String>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileEntry {
    pub path: String,
    pub part: Part,
    pub rows: u64,
    pub bytes: u64,
}

impl Manifest {
    pub fn new(job: JobEntry, counters: Counters, files: Vec<FileEntry>) -> Self {
        Self { format_version: FORMAT_VERSION, job, counters, files }
    }

    pub fn read(folder: &Location) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            format_version: u32,
        }
        let file = folder.join(MANIFEST);
        let refuse = |problem: &dyn std::fmt::Display| {
            Error::failed(format_args!("cannot update {folder}: {problem}; --overwrite replaces it whole"))
        };
        if file.stat()?.is_none() {
            return Err(refuse(&format_args!("it has no {MANIFEST}")));
        }
        let bytes = file.read_all()?;
        let damaged = |error: serde_json::Error| refuse(&format_args!("its {MANIFEST} is damaged ({error})"));
        let version = serde_json::from_slice::<Versioned>(&bytes).map_err(damaged)?.format_version;
        if version != FORMAT_VERSION {
            return Err(refuse(&format_args!("a newer partwise wrote it, in format version {version}")));
        }
        let manifest: Self = serde_json::from_slice(&bytes).map_err(damaged)?;
        let is_inside = |path: &str| {
            !path.is_empty() && Path::new(path).components().all(|level| matches!(level, Component::Normal(_)))
        };
        match manifest.files.iter().find(|file| !is_inside(&file.path)) {
            Some(file) => Err(refuse(&format_args!("its {MANIFEST} names '{}', which is outside it", file.path))),
            None => Ok(manifest),
        }
    }

    /// Refuses an update by another job. What only one of them knows, such as the header of an empty input, may differ.
    pub fn check_job(&self, job: &JobEntry, folder: &Location) -> Result {
        let differing =
            job.iter().filter_map(|(key, now)| Some((key, self.job.get(key).filter(|then| *then != now)?, now)));
        let differences: Vec<_> =
            differing.map(|(key, then, now)| format!("\n  {key}: was '{then}', is now '{now}'")).collect();
        if differences.is_empty() {
            return Ok(());
        }
        Err(Error::failed(format_args!(
            "cannot update {folder}, which another job wrote; --overwrite replaces it whole{}",
            differences.concat()
        )))
    }

    pub fn to_json(&self) -> Result<Vec<u8>> {
        let json = serde_json::to_string_pretty(self).map_err(Error::failed)?;
        Ok((json + "\n").into_bytes())
    }
}
