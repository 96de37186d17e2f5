//! `.partwise.json`: what a folder holds and which job wrote it. Every later release must read every version.

use std::path::{Component, Path};

use partwise_base::counters::Counters;
use partwise_base::{Error, Result};
use serde::{Deserialize, Serialize};

use super::{JobEntry, MANIFEST, Meaning, Part};
use crate::Location;

const FORMAT_VERSION: u32 = 1;
/// Only an incremental output has this version, so that 0.1.0 updates every other and leaves this one alone.
const INCREMENTAL_VERSION: u32 = 2;

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    format_version: u32,
    /// The checksum of an incremental output's ledger.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ledger: Option<String>,
    pub job: JobEntry,
    /// Of the last run, as are the counters.
    pub meaning: Option<Meaning>,
    pub counters: Counters,
    pub files: Vec<FileEntry>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileEntry {
    pub path: String,
    pub part: Part,
    pub rows: u64,
    pub bytes: u64,
}

impl Manifest {
    pub fn new(job: JobEntry, counters: Counters, files: Vec<FileEntry>) -> Self {
        Self { format_version: FORMAT_VERSION, ledger: None, meaning: Some(job.meaning.clone()), job, counters, files }
    }

    pub fn with_ledger(self, checksum: String) -> Self {
        Self { format_version: INCREMENTAL_VERSION, ledger: Some(checksum), ..self }
    }

    /// The inner error says why the folder has no manifest that can be used.
    pub fn read(folder: &Location) -> Result<std::result::Result<Self, String>> {
        let file = folder.join(MANIFEST);
        if file.stat()?.is_none() {
            return Ok(Err(format!("it has no {MANIFEST}")));
        }
        Ok(Self::parse(&file.read_all()?))
    }

    fn parse(json: &[u8]) -> std::result::Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            format_version: u32,
        }
        let damaged = |error: serde_json::Error| format!("its {MANIFEST} is damaged ({error})");
        let version = serde_json::from_slice::<Versioned>(json).map_err(damaged)?.format_version;
        if ![FORMAT_VERSION, INCREMENTAL_VERSION].contains(&version) {
            return Err(format!("a newer partwise wrote it, in format version {version}"));
        }
        let manifest: Self = serde_json::from_slice(json).map_err(damaged)?;
        if manifest.ledger.is_some() != (version == INCREMENTAL_VERSION) {
            return Err(format!("its {MANIFEST} is damaged (only format version {INCREMENTAL_VERSION} has a ledger)"));
        }
        match manifest.files.iter().find(|file| !is_inside(&file.path)) {
            Some(file) => Err(format!("its {MANIFEST} names '{}', which is outside it", file.path)),
            None => Ok(manifest),
        }
    }

    pub fn to_json(&self) -> Result<String> {
        let json = serde_json::to_string_pretty(self).map_err(Error::failed)?;
        Ok(json + "\n")
    }
}

/// Whether a stored path leads to something inside the folder that it starts from.
pub fn is_inside(path: &str) -> bool {
    !path.is_empty() && Path::new(path).components().all(|level| matches!(level, Component::Normal(_)))
}
