//! What `--update` refuses, and what it tells the user of the parts that it replaces and keeps.

use partwise_base::{Error, Remedy, Result, Watch};

use super::job::RuleKind;
use super::manifest::Manifest;
use super::{FileEntry, JobEntry, Meaning};
use crate::Location;

/// The manifest of `folder`, if `job` may update it.
pub fn check(folder: &Location, job: &JobEntry) -> Result<Manifest> {
    let refuse = |error: Error| {
        error
            .within(format_args!("cannot update {folder}"))
            .advising(Remedy::option("to replace it whole", "overwrite"))
    };
    let manifest = Manifest::read(folder)?.map_err(|problem| refuse(Error::failed(problem)))?;
    if manifest.ledger.is_some() {
        let error = Error::failed("it was written with --incremental, whose totals an update would spoil");
        return Err(refuse(error.advising(Remedy::option("to add the new rows", "incremental"))));
    }
    let differences = job.differences(&manifest.job);
    if !differences.is_empty() {
        let mut error = Error::failed("another job wrote it");
        error.excerpt = Some(differences.join("\n"));
        return Err(refuse(error));
    }
    if job.rule_kind() == RuleKind::Ranges {
        return Err(refuse(Error::failed("its parts are ranges, which each run cuts in other places")));
    }
    Ok(manifest)
}

/// The old files of an updated folder.
pub struct Outcome {
    pub replaced: Vec<FileEntry>,
    pub kept: usize,
    /// Of the run before. 0.1.0 did not store it.
    pub last: Option<Meaning>,
}

impl Outcome {
    pub fn tell(&self, folder: &Location, job: &JobEntry, watch: &Watch) {
        let erased: Vec<_> = self.replaced.iter().filter(|file| file.rows > 0).map(|file| &file.path[..]).collect();
        if !erased.is_empty() && job.rule_kind() == RuleKind::Hashed {
            watch.warn(format!(
                "the update replaced {} in {folder}. Keys share these parts by their hash, so every key in them that \
                 this run's input lacks is gone",
                some_of(&erased)
            ));
        } else if !erased.is_empty() {
            watch.note(format!("the update replaced {} in {folder}", some_of(&erased)));
        }

        let Some(last) = &self.last else { return };
        let changes = job.meaning.changes(last);
        if self.kept > 0 && !changes.is_empty() {
            watch.warn(format!(
                "the parts that the update kept in {folder} may not fit the new ones: {}",
                changes.join("; ")
            ));
        }
        if let (Some(then), Some(now)) = (&last.name, &job.meaning.name)
            && then != now
        {
            watch.warn(format!(
                "the parts that {folder} already had keep their paths, although --name was '{then}' and is now '{now}'"
            ));
        }
    }
}

/// For a message: the first few, and how many more there are.
pub fn some_of<S: std::borrow::Borrow<str>>(paths: &[S]) -> String {
    const SHOWN: usize = 12;
    if paths.len() <= SHOWN {
        return paths.join(", ");
    }
    format!("{} and {} more", paths[..SHOWN].join(", "), paths.len() - SHOWN)
}
