//! The last step of a commit on HDFS and S3, which takes several requests and can be cut short after any of them.
//!
//! Before it touches an old output, a run stores the handover in its staging folder, and names that folder in a
//! `.partwise-pending-*` file beside the output. From then on nobody clears the folder, and the next commit to the
//! output finishes the handover first. So the old output and the new one are never both gone.
//!
//! A request that failed may still have taken effect, so every step looks first and can be repeated.

use std::collections::BTreeSet;
use std::path::Path;

use partwise_base::workers::each_in_parallel;
use partwise_base::{Error, Result};
use partwise_platform::path::shown;
use serde::{Deserialize, Serialize};

use super::PREFIX;
use crate::output::manifest::is_inside;
use crate::output::{MANIFEST, REJECTS, SUCCESS};
use crate::{Entry, Location, REQUESTS_AT_ONCE};

/// Staged paths start from the staging folder.
#[derive(Serialize, Deserialize)]
pub enum Handover {
    /// A file takes the output's place. A folder that is there is removed first.
    File(Move),
    /// Where a folder moves in one step: the old output moves aside, and this staged file or folder moves in.
    Swap(String),
    /// Files move into the output folder one by one, while it has no `_SUCCESS`.
    InPlace {
        files: Vec<Move>,
        manifest: String,
        keeps_old_files: bool,
        #[serde(default = "dropped_by_0_1_0")]
        dropped: Vec<String>,
    },
}

fn dropped_by_0_1_0() -> Vec<String> {
    vec![REJECTS.into()]
}

#[derive(Serialize, Deserialize)]
pub struct Move {
    pub staged: String,
    /// In the output folder. It is empty if the file is the output.
    pub path: String,
    pub len: u64,
}

/// Where a handover takes place.
pub struct Places<'a> {
    pub staging: &'a Location,
    pub output: &'a Location,
    /// Comes before each change to the output.
    pub check_lock: &'a (dyn Fn() -> Result + Sync),
}

pub const PENDING: &str = ".partwise-pending-";
const STORED: &str = ".handover.json";
const ASIDE: &str = ".old";

/// The file that names the staging folder of an unfinished handover to `output`.
pub fn pending_file(output: &Location) -> Location {
    let name = output.path.file_name().unwrap_or_default();
    output.with_path(output.path.with_file_name(format!("{PENDING}{:08x}", crc32fast::hash(name.as_encoded_bytes()))))
}

/// The staging folder that a pending file names. A run that died while it wrote the file had not begun.
pub fn pending_folder(file: &Location) -> Result<Option<Location>> {
    let folder = file.with_path(String::from_utf8_lossy(&file.read_all()?).into_owned());
    let is_staging = folder.path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(PREFIX.as_bytes()));
    Ok(is_staging.then_some(folder))
}

/// Whether `output` is missing or incomplete because a handover to it has not been finished.
pub fn is_pending(output: &Location) -> Result<bool> {
    Ok(pending_file(output).stat()?.is_some() && !is_whole(output)?)
}

fn is_whole(output: &Location) -> Result<bool> {
    match output.stat()? {
        Some(Entry::Folder) => Ok(output.join(SUCCESS).stat()?.is_some()),
        entry => Ok(entry.is_some()),
    }
}

/// Finishes the handover that an earlier run left, if there is one. The caller holds the lock.
pub fn finish_pending(output: &Location, check_lock: &(dyn Fn() -> Result + Sync)) -> Result {
    let file = pending_file(output);
    if file.stat()?.is_none() {
        return Ok(());
    }
    let Some(staging) = pending_folder(&file)? else { return file.remove() };
    let places = Places { staging: &staging, output, check_lock };
    // A whole output is the old one untouched, the new one, or a later one.
    if !is_whole(output)?
        && let Some(handover) = Handover::read(&staging)?
    {
        let has_manifest = output.join(MANIFEST).stat()?.is_some();
        if output.stat()?.is_some() && (!has_manifest || matches!(handover, Handover::Swap(_))) {
            // This is not what the handover left, so it may be someone's own.
            return Ok(());
        }
        if handover.has_all_it_needs(&places, has_manifest)? {
            handover.run(&places)?;
        }
    }
    file.remove()?;
    staging.remove()
}

impl Handover {
    /// From now on, the next commit finishes it if this run cannot.
    pub fn store(&self, places: &Places) -> Result {
        places.staging.join(STORED).write_all(&serde_json::to_vec(self).map_err(Error::failed)?)?;
        pending_file(places.output).write_all(shown(&places.staging.path).as_bytes())
    }

    fn read(staging: &Location) -> Result<Option<Self>> {
        let file = staging.join(STORED);
        if file.stat()?.is_none() {
            return Ok(None);
        }
        let damaged = || Error::failed("it is damaged, or a newer partwise wrote it").in_file(&file);
        let handover = serde_json::from_slice(&file.read_all()?).map_err(|_| damaged())?;
        let stays_inside = match &handover {
            Self::File(file) => is_inside(&file.staged) && file.path.is_empty(),
            Self::Swap(staged) => is_inside(staged),
            Self::InPlace { files, dropped, .. } => {
                files.iter().flat_map(|file| [&file.staged, &file.path]).chain(dropped).all(|path| is_inside(path))
            }
        };
        if stays_inside { Ok(Some(handover)) } else { Err(damaged()) }
    }

    /// It has not if someone has since removed the incomplete output, with what had been moved there or was to be kept.
    fn has_all_it_needs(&self, places: &Places, has_manifest: bool) -> Result<bool> {
        let files = match self {
            Self::Swap(staged) => return Ok(places.staging.join(staged).stat()?.is_some()),
            Self::InPlace { keeps_old_files: true, .. } if !has_manifest => return Ok(false),
            Self::InPlace { files, .. } => files,
            Self::File(file) => std::slice::from_ref(file),
        };
        for file in files {
            if places.staging.join(&file.staged).stat()?.is_none() && !places.has_arrived(file)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Does whatever is still to be done.
    pub fn run(&self, places: &Places) -> Result {
        match self {
            Self::File(file) => {
                if places.output.stat()? == Some(Entry::Folder) {
                    places.mark_incomplete()?;
                    places.remove(places.output)?;
                }
                places.move_in(file)
            }
            Self::Swap(staged) => places.swap(&places.staging.join(staged)),
            Self::InPlace { files, manifest, keeps_old_files, dropped } => {
                places.fill(files, manifest, *keeps_old_files, dropped)
            }
        }
    }
}

impl Places<'_> {
    pub fn remove(&self, old: &Location) -> Result {
        (self.check_lock)()?;
        old.remove()
    }

    fn swap(&self, new: &Location) -> Result {
        match (new.stat()?, self.output.stat()?) {
            (None, Some(_)) => return Ok(()),
            (_, Some(_)) => {
                (self.check_lock)()?;
                let aside = self.staging.join(ASIDE);
                self.output.store.rename(&self.output.path, &aside.path).map_err(self.output.cannot("replace"))?;
            }
            (_, None) => {}
        }
        (self.check_lock)()?;
        new.rename(self.output)
    }

    fn fill(&self, files: &[Move], manifest: &str, keeps_old_files: bool, dropped: &[String]) -> Result {
        let mut leftovers = Leftovers::new(files);
        match self.output.stat()? {
            Some(Entry::Folder) if !keeps_old_files => leftovers.find(self.output, Path::new(""))?,
            Some(Entry::Folder) => {
                let stale = dropped.iter().filter(|path| !leftovers.files.contains(Path::new(path)));
                leftovers.stale.extend(stale.map(|path| self.output.join(path)));
            }
            Some(Entry::File { .. }) => self.remove(self.output)?,
            _ => {}
        }
        self.mark_incomplete()?;
        each_in_parallel(&leftovers.in_the_way, REQUESTS_AT_ONCE, |old| self.remove(old))?;
        each_in_parallel(files, REQUESTS_AT_ONCE, |file| self.move_in(file))?;
        each_in_parallel(&leftovers.stale, REQUESTS_AT_ONCE, |old| self.remove(old))?;
        for (name, text) in [(MANIFEST, manifest), (SUCCESS, "")] {
            (self.check_lock)()?;
            self.output.join(name).write_all(text.as_bytes())?;
        }
        Ok(())
    }

    /// Takes `_SUCCESS` away, leaving a manifest by which later runs know the folder for a job's.
    fn mark_incomplete(&self) -> Result {
        let manifest = self.output.join(MANIFEST);
        if manifest.stat()?.is_none() {
            (self.check_lock)()?;
            manifest.write_all(b"{}\n")?;
        }
        self.remove(&self.output.join(SUCCESS))
    }

    fn move_in(&self, file: &Move) -> Result {
        (self.check_lock)()?;
        let staged = self.staging.join(&file.staged);
        match staged.rename(&self.target(file)) {
            Err(error) if staged.stat()?.is_some() || !self.has_arrived(file)? => Err(error),
            _ => Ok(()),
        }
    }

    fn has_arrived(&self, file: &Move) -> Result<bool> {
        Ok(self.target(file).stat()? == Some(Entry::File { len: file.len }))
    }

    fn target(&self, file: &Move) -> Location {
        if file.path.is_empty() { self.output.clone() } else { self.output.join(&file.path) }
    }
}

/// What an old folder holds that the new one does not.
struct Leftovers<'a> {
    /// Those of the new folder.
    files: BTreeSet<&'a Path>,
    folders: BTreeSet<&'a Path>,
    /// Files where a folder is to go, and folders where a file is.
    in_the_way: Vec<Location>,
    stale: Vec<Location>,
}

impl<'a> Leftovers<'a> {
    fn new(new: &'a [Move]) -> Self {
        let names = new.iter().map(|file| file.path.as_str()).chain([MANIFEST, SUCCESS]);
        let files: BTreeSet<_> = names.map(Path::new).collect();
        let folders = files.iter().flat_map(|file| file.ancestors().skip(1)).collect();
        Self { files, folders, in_the_way: Vec::new(), stale: Vec::new() }
    }

    fn find(&mut self, output: &Location, inner: &Path) -> Result {
        for (name, entry) in output.join(inner).list()? {
            let path = inner.join(name);
            match (entry == Entry::Folder, self.folders.contains(&*path), self.files.contains(&*path)) {
                (true, true, _) => self.find(output, &path)?,
                (false, _, true) => {}
                (_, false, false) => self.stale.push(output.join(path)),
                _ => self.in_the_way.push(output.join(path)),
            }
        }
        Ok(())
    }
}
