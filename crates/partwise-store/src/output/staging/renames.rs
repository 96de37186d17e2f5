//! The last step of a commit on a disk that cannot exchange two folders. It is a list of renames that can be undone.
//!
//! The new output and the list first arrive together in a *pending* folder. Then the old output moves into that folder,
//! `_SUCCESS` first, and the new one moves out of it, `_SUCCESS` last. Nothing is removed until the last rename, which
//! is the commit. A run that finds a pending folder short of that rename puts the old output back.
//!
//! A folder moves whole if it can, and the pending folder lies beside it. If it is fixed in its place, as a mount point
//! is, its files move one by one, and the pending folder lies inside it.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use partwise_base::{Error, Remedy, Result};
use partwise_platform::disk::is_fixed;
use serde::{Deserialize, Serialize};

use super::handover::PENDING;
use super::{LOCK, PREFIX, lease, local_name};
use crate::output::SUCCESS;
use crate::output::manifest::is_inside;
use crate::{Entry, Location};

/// The pending folder inside an output.
pub const PENDING_INSIDE: &str = ".partwise-pending";
const OLD: &str = "old";
const NEW: &str = "new";
const LIST: &str = "renames.json";

/// What belongs to a mounted volume itself, or to the system that it is mounted in.
const OF_VOLUME: [&str; 9] = [
    "lost+found",
    ".snapshot",
    ".zfs",
    "System Volume Information",
    "$RECYCLE.BIN",
    ".fseventsd",
    ".Spotlight-V100",
    ".TemporaryItems",
    ".Trashes",
];

/// Paths in the output, in the order in which they move. The empty path is the whole output.
#[derive(Serialize, Deserialize)]
struct RenameList {
    old: Vec<PathBuf>,
    new: Vec<PathBuf>,
}

struct Renames<'a> {
    output: &'a Location,
    pending: Location,
    list: RenameList,
    sync: bool,
}

pub fn pending_beside(output: &Location) -> Location {
    output.with_path(output.path.with_file_name(local_name(PENDING, output)))
}

/// Puts `new`, which lies in `staging`, in the place of `output`. The caller holds the lock. Returns the pending
/// folder, which it should [`discard`] once the commit is synced.
pub fn replace(output: &Location, new: &Location, staging: &Location, is_fixed: bool, sync: bool) -> Result<Location> {
    let prepared = staging.join(".pending");
    new.rename(&prepared.join(NEW))?;
    if !is_fixed {
        let list = RenameList { old: vec![PathBuf::new()], new: vec![PathBuf::new()] };
        let whole = Renames { output, pending: pending_beside(output), list, sync };
        if whole.run(&prepared)? {
            return Ok(whole.pending);
        }
    }
    if prepared.join(NEW).stat()? != Some(Entry::Folder) || output.stat()? != Some(Entry::Folder) {
        return Err(Error::failed(format_args!("cannot replace {output}, which cannot be moved from its place")));
    }
    let mut old = files(output)?;
    old.sort_by_key(|path| path != Path::new(SUCCESS));
    let mut new: Vec<PathBuf> = prepared.join(NEW).list()?.into_iter().map(|(name, _)| name.into()).collect();
    new.sort_by_key(|path| path == Path::new(SUCCESS));
    let in_place = Renames { output, pending: output.join(PENDING_INSIDE), list: RenameList { old, new }, sync };
    in_place.run(&prepared)?;
    Ok(in_place.pending)
}

/// Puts back the old output, unless the run that left `pending` had committed. The caller holds the lock.
pub fn recover(output: &Location, pending: Location) -> Result {
    let file = pending.join(LIST);
    let stays_inside = |path: &PathBuf| path.to_str().is_some_and(|path| path.is_empty() || is_inside(path));
    let undo = || match serde_json::from_slice::<RenameList>(&file.read_all()?) {
        Ok(list) if !list.new.is_empty() && list.old.iter().chain(&list.new).all(stays_inside) => {
            let renames = Renames { output, pending: pending.clone(), list, sync: true };
            if renames.has_committed()? { renames.sync_folders() } else { renames.undo() }
        }
        _ => Err(Error::failed("it is damaged, or a newer partwise wrote it").in_file(&file)),
    };
    undo().and_then(|()| discard(&pending)).map_err(|error| {
        let advice = format_args!("to give up what is in {}, remove {pending}", pending.join(OLD));
        error.within(format_args!("cannot undo an earlier run's commit to {output}")).advising(Remedy::other(advice))
    })
}

/// A pending folder must never be found half removed, so it first becomes what passes for a dead run's staging folder.
pub fn discard(pending: &Location) -> Result {
    let dead = pending.with_path(pending.path.with_file_name(format!("{PREFIX}{:016x}", lease::random())));
    pending.rename(&dead)?;
    // What cannot be removed now is removed by the next run.
    _ = dead.remove();
    Ok(())
}

/// The names in an output folder, but for those that belong to running commits or to the disk.
pub fn contents(output: &Location) -> Result<Vec<(OsString, Entry)>> {
    let mut names = output.list()?;
    let Some(disk) = output.store.disk() else { return Ok(names) };
    let is_mounted = disk.is_mount_point(&output.path);
    names.retain(|(name, _)| {
        let name = name.to_string_lossy();
        let is_of_run = name.starts_with(PREFIX) || name.starts_with(LOCK) || name == PENDING_INSIDE;
        // NFS gives such a name to a removed file that is still open.
        let is_removed = name.strip_prefix(".nfs").is_some_and(|id| u128::from_str_radix(id, 16).is_ok());
        !(is_of_run || is_removed || is_mounted && OF_VOLUME.contains(&&*name))
    });
    Ok(names)
}

/// The path of every file and link among the [`contents`] of an output folder, at any depth.
pub fn files(output: &Location) -> Result<Vec<PathBuf>> {
    let mut found: Vec<_> = contents(output)?.into_iter().map(|(name, entry)| (PathBuf::from(name), entry)).collect();
    let mut files = Vec::new();
    while let Some((path, entry)) = found.pop() {
        let inner = output.join(&path);
        if entry == Entry::Folder && !inner.path.is_symlink() {
            // `join` would give a `\` on Windows, and another system may come to undo the renames.
            let below = |name: OsString| [path.as_os_str(), &name].join(OsStr::new("/")).into();
            found.extend(inner.list()?.into_iter().map(|(name, entry)| (below(name), entry)));
        } else {
            files.push(path);
        }
    }
    Ok(files)
}

impl Renames<'_> {
    /// Returns false if the output was to move whole, and cannot. Unless it commits, all is then as it was.
    fn run(&self, prepared: &Location) -> Result<bool> {
        let list = serde_json::to_vec(&self.list).map_err(|cause| self.output.cannot("replace")(cause.into()))?;
        prepared.join(LIST).write_all(&list)?;
        self.sync(&[&prepared.join(LIST).path, &prepared.path])?;
        prepared.rename(&self.pending)?;
        let moved = self.move_all();
        // Over a network, a rename that reports failure may have taken effect.
        if matches!(moved, Ok(true)) || self.has_committed().is_ok_and(|has_committed| has_committed) {
            return Ok(true);
        }
        match self.undo().and_then(|()| self.pending.rename(prepared)) {
            Ok(()) => moved,
            Err(error) => Err(moved.err().unwrap_or(error).advising(Remedy::other(format_args!(
                "if {} is incomplete, the rest is kept in {}, and the next run puts it back",
                self.output, self.pending
            )))),
        }
    }

    fn move_all(&self) -> Result<bool> {
        let is_whole = self.pending.within(self.output).is_none();
        self.sync_folders()?;
        for (number, path) in self.list.old.iter().enumerate() {
            let old = at(self.output, path);
            match old.store.rename(&old.path, &self.aside(OLD, path).path) {
                Err(cause) if is_whole && is_fixed(&cause) => return Ok(false),
                moved => moved.map_err(old.cannot("replace"))?,
            }
            if number == 0 {
                self.sync_folders()?;
            }
        }
        if !is_whole {
            // Only emptied folders are left. An overlay could not have moved them.
            for (name, _) in contents(self.output)? {
                self.output.join(name).remove()?;
            }
        }
        for (number, path) in self.list.new.iter().enumerate() {
            if !is_whole && number + 1 == self.list.new.len() {
                self.sync_folders()?;
            }
            self.aside(NEW, path).rename(&at(self.output, path))?;
        }
        Ok(true)
    }

    fn has_committed(&self) -> Result<bool> {
        Ok(self.aside(NEW, &self.list.new[self.list.new.len() - 1]).stat()?.is_none())
    }

    /// Each step looks first, so this can be cut short and repeated.
    fn undo(&self) -> Result {
        for path in self.list.new.iter().rev() {
            let (moved, place) = (at(self.output, path), self.aside(NEW, path));
            if place.stat()?.is_none() && moved.stat()?.is_some() {
                moved.rename(&place)?;
            }
        }
        for (number, path) in self.list.old.iter().enumerate().rev() {
            let (moved, place) = (self.aside(OLD, path), at(self.output, path));
            if moved.stat()?.is_none() {
                continue;
            }
            if place.stat()?.is_some() {
                return Err(Error::failed(format_args!("another {place} is in the way")));
            }
            if number == 0 {
                self.check_all_but_first_are_back()?;
            }
            moved.rename(&place)?;
        }
        self.sync_folders()
    }

    /// `_SUCCESS` must not come back to a folder from which someone has removed a part in the meantime.
    fn check_all_but_first_are_back(&self) -> Result {
        let mut folders = Vec::new();
        for path in &self.list.old[1..] {
            let file = at(self.output, path);
            if file.stat()?.is_none() {
                return Err(Error::failed(format_args!("{file} is gone")));
            }
            folders.extend(path.ancestors().skip(1).map(|folder| at(self.output, folder).path));
        }
        folders.sort();
        folders.dedup();
        self.sync(&folders.iter().map(PathBuf::as_path).collect::<Vec<_>>())
    }

    fn aside(&self, side: &str, path: &Path) -> Location {
        at(&self.pending.join(side), path)
    }

    /// Keeps a power cut from changing the order of the renames so far and those to come.
    fn sync_folders(&self) -> Result {
        self.sync(&self.pending.path.ancestors().take(2).collect::<Vec<_>>())
    }

    fn sync(&self, paths: &[&Path]) -> Result {
        match self.output.store.disk() {
            Some(disk) if self.sync => disk.sync(paths).map_err(self.output.cannot("write")),
            _ => Ok(()),
        }
    }
}

fn at(folder: &Location, path: &Path) -> Location {
    if path.as_os_str().is_empty() { folder.clone() } else { folder.join(path) }
}
