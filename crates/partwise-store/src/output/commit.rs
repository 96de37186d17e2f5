//! Decides whether an output may be written, and commits it: the old one stands until the new one is whole.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsStr;
use std::sync::Arc;

use partwise_base::counters::Counters;
use partwise_base::{Error, Remedy, Result, Watch};

use super::manifest::Manifest;
use super::staging::{self, NewFolder, Staging};
use super::update::{self, Outcome};
use super::{FileEntry, JobEntry, MANIFEST, Part, REJECTS, SUCCESS, Sink, Staged, Template};
use crate::{Entry, Location};

#[derive(Clone, Debug)]
pub struct Target {
    pub location: Location,
    /// The names of the parts, if the output is a folder. Otherwise it is the file of the only part.
    pub names: Option<Template>,
    pub replace: Replace,
    pub sync: bool,
    pub job: JobEntry,
    /// Set if the staged text is to become Parquet or xlsx.
    pub convert: Option<Arc<dyn Convert>>,
}

/// Turns staged parts into files of a format that cannot be written a few rows at a time.
pub trait Convert: std::fmt::Debug + Send + Sync {
    /// `parts` lie in `folder`. Afterwards they describe the converted files.
    fn convert(&self, folder: &Location, parts: &mut [Staged], watch: &Watch) -> Result;

    /// Gives converted `parts` and the old files that an update keeps one schema. It adds to `parts` each kept file that
    /// it writes again.
    fn unify(
        &self,
        folder: &Location,
        parts: &mut Vec<Staged>,
        kept: &[(Location, FileEntry)],
        watch: &Watch,
    ) -> Result;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Replace {
    #[default]
    Never,
    Overwrite,
    Update,
}

/// An output being written. Dropping it removes all that was staged.
pub struct NewOutput {
    target: Target,
    staging: Box<dyn Staging>,
}

/// What a finished job hands over.
pub struct Commit<'a> {
    pub parts: Vec<Staged>,
    /// Further staged files, each with its path in the folder.
    pub extras: Vec<(Location, String)>,
    pub counters: &'a Counters,
}

impl Target {
    /// Refuses an output that must not be replaced, and touches nothing but to undo a local commit that was cut short.
    pub fn check(&self, inputs: &[Location]) -> Result {
        staging::undo_if_cut_short(&self.location)?;
        if self.replace == Replace::Update && self.names.is_none() {
            let error = Error::usage("an update needs a folder of parts");
            return Err(error.advising(Remedy::option("to replace one file", "overwrite")));
        }
        if self.replace != Replace::Never {
            self.check_inputs(inputs)?;
        }
        if !staging::was_cut_short(&self.location)? {
            staging::between_commits(&self.location, || self.old_manifest())?;
        } else if self.replace == Replace::Never {
            return Err(self.refuse_existing("has a commit that was cut short"));
        }
        Ok(())
    }

    /// Refuses an output that is one of `inputs`, or holds one.
    pub fn check_inputs(&self, inputs: &[Location]) -> Result {
        let Some(input) = self.input_inside(inputs)? else { return Ok(()) };
        Err(Error::failed(format_args!("cannot replace {}: that would destroy the input {input}", self.location)))
    }

    /// The first of `inputs` that is the output, or lies inside it.
    pub fn input_inside<'a>(&self, inputs: &'a [Location]) -> Result<Option<&'a Location>> {
        if self.location.stat()?.is_some() {
            let output = self.location.resolved()?;
            for input in inputs {
                if input.resolved()?.within(&output).is_some() {
                    return Ok(Some(input));
                }
            }
        }
        Ok(None)
    }

    /// The rest of [`Self::check`], for a run that holds the lock.
    pub fn check_standing(&self) -> Result {
        self.old_manifest().map(drop)
    }

    /// Checks what stands in the output's place, and returns the manifest that an update builds on.
    fn old_manifest(&self) -> Result<Option<Manifest>> {
        let output = &self.location;
        let Some(entry) = output.stat()? else { return Ok(None) };
        let has = |name| output.join(name).stat().map(|entry| entry.is_some());
        let problem = match (entry, self.replace) {
            (Entry::Other, _) => "exists and is neither a file nor a folder",
            (_, Replace::Never) => return Err(self.refuse_existing("already exists")),
            (Entry::File { .. }, Replace::Overwrite) => return Ok(None),
            (Entry::File { .. }, Replace::Update) => "is a file, so it cannot be updated",
            (Entry::Folder, Replace::Overwrite) if has(SUCCESS)? => return Ok(None),
            (Entry::Folder, Replace::Update) if has(SUCCESS)? => return update::check(output, &self.job).map(Some),
            // On HDFS and S3, a commit that cannot be finished leaves a manifest and no marker.
            (Entry::Folder, Replace::Overwrite) if !output.is_local() && has(MANIFEST)? => return Ok(None),
            (Entry::Folder, _) if staging::contents(output)?.is_empty() => return Ok(None),
            (Entry::Folder, _) => {
                "is not empty and has no _SUCCESS, so it may not be a job's whole output; it is left alone"
            }
        };
        Err(Error::failed(format_args!("{output} {problem}")))
    }

    fn refuse_existing(&self, problem: &str) -> Error {
        let error = Error::failed(format_args!("{} {problem}", self.location));
        let error = error.advising(Remedy::option("to replace it", "overwrite"));
        if self.names.is_none() {
            return error;
        }
        error.advising(Remedy::option("to replace only the parts with new rows", "update"))
    }
}

impl NewOutput {
    /// Call [`Target::check`] first.
    pub fn begin(target: Target) -> Result<Self> {
        Ok(Self { staging: staging::begin(&target.location, target.names.is_some(), target.sync)?, target })
    }

    /// The hidden folder for staged files.
    pub fn folder(&self) -> &Location {
        self.staging.folder()
    }

    /// Stages parts under names that start with `stem`.
    pub fn sink(&self, stem: &str) -> Sink {
        Sink::Folder { folder: self.folder().clone(), stem: stem.into(), output: self.target.location.to_string() }
    }

    /// Keeps other runs from committing until this one has ended, which it then does with [`Self::publish`].
    pub fn lock(&mut self, watch: &Watch) -> Result {
        self.staging.lock(watch)
    }

    pub fn publish(mut self, new: &NewFolder, watch: &Watch) -> Result {
        self.staging.publish_folder(new, watch)
    }

    /// Returns the files of the output as it now stands.
    pub fn commit(mut self, commit: Commit, watch: &Watch) -> Result<Vec<FileEntry>> {
        let Commit { mut parts, mut extras, counters } = commit;
        if let Some(format) = &self.target.convert {
            self.check_staged(&parts)?;
            format.convert(self.folder(), &mut parts, watch)?;
        }
        watch.begin("committing", None);
        // Another run may have committed since the start, so look again, with such runs shut out.
        self.staging.lock(watch)?;
        self.check_staged(&parts)?;
        let old = self.target.old_manifest()?;
        let Some(names) = &self.target.names else {
            let [Staged { part, file, rows, bytes, .. }] = &parts[..] else {
                return Err(Error::failed("a file holds exactly one part"));
            };
            self.staging.publish_file(&self.folder().join(file), watch)?;
            return Ok(vec![FileEntry {
                path: self.target.location.to_string(),
                part: part.clone(),
                rows: *rows,
                bytes: *bytes,
            }]);
        };

        let (is_update, mut job) = (old.is_some(), self.target.job.clone());
        job.meaning.name = Some(names.as_str().into());
        let mut outcome = Outcome { replaced: Vec::new(), kept: 0, last: None };
        let mut files = BTreeMap::<Part, FileEntry>::new();
        if let Some(old) = old {
            job = job.completed_by(old.job);
            outcome.last = old.meaning;
            for file in old.files {
                // A part that was deleted by hand is no longer the folder's.
                if self.target.location.join(&file.path).stat()?.is_some() {
                    files.insert(file.part.clone(), file);
                }
            }
        }
        parts.retain(|staged| staged.rows > 0 || !files.contains_key(&staged.part));
        let renewed: HashSet<_> = parts.iter().map(|staged| staged.part.clone()).collect();
        let kept = files.values().filter(|file| !renewed.contains(&file.part));
        let kept: Vec<_> = kept.map(|file| (self.target.location.join(&file.path), file.clone())).collect();
        if let Some(format) = self.target.convert.as_ref().filter(|_| !kept.is_empty()) {
            format.unify(self.folder(), &mut parts, &kept, watch)?;
        }
        let taken = files.values().map(|file| (file.part.clone(), file.path.clone())).collect();
        let paths = names.assign(parts.iter().map(|staged| &staged.part), taken);
        for Staged { part, file, rows, bytes, .. } in parts {
            let path = paths[&part].clone();
            extras.push((self.folder().join(file), path.clone()));
            outcome.replaced.extend(files.insert(part.clone(), FileEntry { path, part, rows, bytes }));
        }
        outcome.replaced.retain(|file| renewed.contains(&file.part));
        outcome.kept = kept.len();
        let manifest = Manifest::new(job, counters.clone(), files.into_values().collect());
        self.staging.publish_folder(
            &NewFolder {
                files: extras,
                manifest: manifest.to_json()?,
                keeps_old_files: is_update,
                dropped: vec![REJECTS.into()],
            },
            watch,
        )?;
        outcome.tell(&self.target.location, &manifest.job, watch);
        Ok(manifest.files)
    }

    /// Whatever the locks promise, another host or a cleaner of old files may have taken some of what was staged.
    fn check_staged(&self, parts: &[Staged]) -> Result {
        let listed: HashMap<_, _> = self.folder().list()?.into_iter().collect();
        for Staged { file, bytes, .. } in parts {
            let staged = self.folder().join(file);
            let found = match listed.get(OsStr::new(file)) {
                Some(entry) => Some(*entry),
                None => staged.stat()?,
            };
            if found != Some(Entry::File { len: *bytes }) {
                let problem = format!("its staged file {staged} is gone or cut short; run the job again");
                return Err(self.target.location.cannot("write")(std::io::Error::other(problem)));
            }
        }
        Ok(())
    }
}
