//! Staging on a local disk, where one rename or exchange publishes a whole output, or else several (`renames`).
//!
//! A run holds a lock in its staging folder for as long as it lives, so a folder that can be locked is a dead run's.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use partwise_base::{Error, Remedy, Result, Watch};
use partwise_platform::disk::{HOLDS_OPEN_FILES, group, inherited_group, is_fixed, is_held, keep_mode, set_group};
use partwise_platform::path::is_reserved;

use super::lock::{FileLock, lock_output};
use super::{LOCK, NewFolder, PREFIX, Staging, lease, renames};
use crate::output::{MANIFEST, SUCCESS};
use crate::{Disk, Location};

pub struct LocalStaging {
    output: Location,
    /// The nearest folder above the output that existed at the start. A failed job creates no other. Nothing can be
    /// renamed into a mount point, so there it is the output itself.
    home: PathBuf,
    folder: Location,
    sync: bool,
    alive: Option<OutputClaim>,
    publishing: Option<FileLock>,
}

/// The locks on a staging folder.
struct OutputClaim {
    file: FileLock,
    /// 0.1.0 locks the folder itself, and clears any that it can lock. Not every system can open a folder.
    _folder: Option<File>,
}

const ALIVE: &str = ".alive";

impl LocalStaging {
    pub fn begin(named: &Location, is_folder: bool, sync: bool) -> Result<Self> {
        let output = named.resolved()?;
        let is_mounted = output.store.disk().is_some_and(|disk| disk.is_mount_point(&output.path));
        if is_mounted && !(is_folder && output.path.is_dir()) {
            let error = Error::failed(format_args!("cannot replace {named}, which is a mount point"));
            return Err(error.advising(Remedy::other(if output.path.is_dir() {
                "the output is one file, so name a file inside it"
            } else {
                "mount the folder above it"
            })));
        }
        let home = output.path.ancestors().skip(usize::from(!is_mounted)).find(|above| above.exists());
        let home = home.ok_or_else(|| Error::usage(format_args!("{named} cannot be an output")))?.to_owned();
        check_not_held(&output)?;
        clear_dead_runs(&home);
        if !is_mounted {
            // A run that had it mounted may have left them.
            clear_dead_runs(&output.path);
        }
        let (folder, alive) = claim_new_folder(&home).map_err(named.cannot("write"))?;
        Ok(Self { folder: output.with_path(folder), output, home, sync, alive: Some(alive), publishing: None })
    }

    fn is_mounted(&self) -> bool {
        self.home == self.output.path
    }

    fn disk(&self) -> io::Result<&dyn Disk> {
        self.output.store.disk().ok_or(io::ErrorKind::Unsupported.into())
    }

    /// Syncs `new` and what it holds, swaps it in, and syncs the swap.
    fn publish(&self, new: &Location, contents: &[&Path], watch: &Watch) -> Result {
        let cannot_write = self.output.cannot("write");
        self.prepare(&new.path, contents, watch).map_err(&cannot_write)?;
        let pending = self.swap_in(new)?;
        if self.sync {
            // Renames may have changed the output's own folder too.
            let changed = self.output.path.ancestors().skip(usize::from(pending.is_none()));
            let changed: Vec<_> = changed.take_while(|above| above.starts_with(&self.home)).collect();
            self.disk().and_then(|disk| disk.sync(&changed)).map_err(|cause| {
                let problem = format!("the new output is in place, but may not survive a power cut: {cause}");
                cannot_write(io::Error::other(problem))
            })?;
        }
        if let Some(pending) = pending {
            // What cannot be removed now is removed by the next run.
            _ = renames::discard(&pending);
        }
        Ok(())
    }

    fn prepare(&self, new: &Path, contents: &[&Path], watch: &Watch) -> io::Result<()> {
        if let Some(old) = fs::metadata(&self.output.path).ok().filter(|old| old.is_dir() == new.is_dir()) {
            self.keep_groups(new, contents, &old, watch)?;
            if !self.is_mounted() {
                keep_mode(new, &old)?;
            }
        }
        if self.sync {
            self.disk()?.sync(&[&[new], contents].concat())?;
        }
        watch.check().map_err(io::Error::other)?;
        if !self.alive.as_ref().is_some_and(|alive| alive.file.stands()) {
            return Err(io::Error::other("something cleared its staged files; run the job again"));
        }
        Ok(())
    }

    /// Returns the pending folder, if it took more than one step.
    fn swap_in(&self, new: &Location) -> Result<Option<Location>> {
        let output = &self.output;
        let by_renames = |is_fixed| renames::replace(output, new, &self.folder, is_fixed, self.sync).map(Some);
        if self.is_mounted() {
            return by_renames(true);
        }
        if !fs::metadata(&output.path).is_ok_and(|old| old.is_dir() || new.path.is_dir()) {
            return new.rename(output).map(|()| None);
        }
        match self.disk().and_then(|disk| disk.exchange(&new.path, &output.path)) {
            Ok(()) => Ok(None),
            Err(cause) if cause.kind() == io::ErrorKind::Unsupported => by_renames(false),
            Err(cause) if is_fixed(&cause) => by_renames(true),
            Err(cause) => Err(output.cannot("write")(cause)),
        }
    }

    /// Gives `new`, and its `contents`, the groups that they would have if the `old` output were rewritten in place.
    fn keep_groups(&self, new: &Path, contents: &[&Path], old: &fs::Metadata, watch: &Watch) -> io::Result<()> {
        let own = group(&fs::metadata(new)?);
        let inherited = inherited_group(old).or(own);
        let mut groups = if self.is_mounted() { Vec::new() } else { vec![(new, group(old))] };
        for &path in contents {
            let replaced = self.output.path.join(path.strip_prefix(new).map_err(io::Error::other)?);
            groups.push((path, fs::symlink_metadata(replaced).map_or(inherited, |replaced| group(&replaced))));
        }
        for (path, group) in groups {
            if let Some(group) = group.filter(|_| group != own)
                && let Err(cause) = set_group(path, group)
            {
                watch.warn(format!("{} could not keep its group, number {group}: {cause}", self.output));
                break;
            }
        }
        Ok(())
    }

    /// Links into `new` each file of the old output that is neither replaced nor dropped.
    fn keep_old_files(&self, new: &Location, dropped: &[String], folders: &mut BTreeSet<PathBuf>) -> Result {
        let dropped: BTreeSet<_> = dropped.iter().map(Path::new).collect();
        for path in renames::files(&self.output)? {
            let (old, kept) = (self.output.join(&path), new.join(&path));
            if !dropped.contains(&*path) && kept.stat()?.is_none() {
                self.disk().and_then(|disk| disk.link(&old.path, &kept.path)).map_err(old.cannot("keep"))?;
                folders.extend(path.ancestors().skip(1).map(|above| new.path.join(above)));
            }
        }
        Ok(())
    }
}

impl Staging for LocalStaging {
    fn folder(&self) -> &Location {
        &self.folder
    }

    fn lock(&mut self, watch: &Watch) -> Result {
        let parent = self.output.path.parent().unwrap_or(&self.home);
        fs::create_dir_all(parent).map_err(self.output.cannot("write"))?;
        self.publishing = Some(lock_output(&self.output, &|| watch.check())?);
        check_not_held(&self.output)
    }

    fn publish_file(&mut self, staged: &Location, watch: &Watch) -> Result {
        self.publish(staged, &[], watch)
    }

    fn publish_folder(&mut self, folder: &NewFolder, watch: &Watch) -> Result {
        let new = self.folder.join("new");
        let mut contents = BTreeSet::new();
        for (name, bytes) in [(MANIFEST, folder.manifest.as_bytes()), (SUCCESS, b"")] {
            new.join(name).write_all(bytes)?;
            contents.insert(new.path.join(name));
        }
        for (staged, path) in &folder.files {
            staged.rename(&new.join(path))?;
            contents.extend(Path::new(path).ancestors().map(|level| new.path.join(level)));
        }
        if folder.keeps_old_files {
            self.keep_old_files(&new, &folder.dropped, &mut contents)?;
        }
        contents.remove(&new.path);
        let contents: Vec<_> = contents.iter().map(PathBuf::as_path).collect();
        self.publish(&new, &contents, watch)?;
        if let Some((_, path)) = folder.files.iter().find(|(_, path)| Path::new(path).iter().any(is_reserved)) {
            watch.warn(format!(
                "{} has a name that Windows keeps for a device, so some programs cannot open it; to avoid that, start \
                 --name with other text than {{part}}",
                self.output.join(path)
            ));
        }
        Ok(())
    }
}

impl Drop for LocalStaging {
    fn drop(&mut self) {
        self.publishing = None;
        // NFS cannot remove a folder in which a file is open.
        self.alive = None;
        // What cannot be removed now is removed by the next run.
        _ = self.folder.remove();
    }
}

/// Refuses an output that has a file open in a program such as Excel, where that keeps it from being replaced.
fn check_not_held(output: &Location) -> Result {
    if !HOLDS_OPEN_FILES {
        return Ok(());
    }
    // Before the lock is taken, another run may be moving the files.
    let inner = renames::files(output).unwrap_or_default().into_iter().map(|path| output.join(path));
    match inner.chain([output.clone()]).find(|file| file.path.is_file() && is_held(&file.path)) {
        Some(file) => Err(Error::failed("it is open in another program, so the old output stays")
            .in_file(file)
            .advising(Remedy::other("close it, and run the job again"))),
        None => Ok(()),
    }
}

/// `None` if a live run has `folder`.
fn claim(folder: &Path) -> io::Result<Option<OutputClaim>> {
    let open = File::open(folder).ok();
    if let Some(Err(TryLockError::WouldBlock)) = open.as_ref().map(File::try_lock) {
        return Ok(None);
    }
    Ok(FileLock::try_take(&folder.join(ALIVE))?.map(|file| OutputClaim { file, _folder: open }))
}

fn claim_new_folder(home: &Path) -> io::Result<(PathBuf, OutputClaim)> {
    loop {
        let folder = home.join(format!("{PREFIX}{:016x}", lease::random()));
        fs::create_dir(&folder)?;
        // Until it is claimed, another run may take it for a dead one's and remove it.
        match claim(&folder) {
            Ok(Some(claim)) => return Ok((folder, claim)),
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                _ = fs::remove_dir(&folder);
                return Err(error);
            }
            _ => {}
        }
    }
}

fn clear_dead_runs(home: &Path) {
    for entry in fs::read_dir(home).into_iter().flatten().flatten() {
        let (Ok(name), Ok(kind)) = (entry.file_name().into_string(), entry.file_type()) else { continue };
        if name.starts_with(PREFIX) && kind.is_dir() {
            // Some may be another user's, which is no reason to leave the rest.
            _ = clear_if_dead(&entry.path());
        } else if name.starts_with(LOCK) && kind.is_file() {
            drop(FileLock::try_take(&entry.path()));
        }
    }
}

fn clear_if_dead(folder: &Path) -> io::Result<()> {
    let Some(claim) = claim(folder)? else { return Ok(()) };
    if !claim.file.is_exclusive {
        claim.file.release();
        return Ok(());
    }
    // Where locks do not reach other hosts, its run may be alive. Moving the folder first makes that run fail, where
    // emptying it in place could take files from an output that the run is just publishing.
    let moved = folder.with_file_name(format!("{PREFIX}{:016x}", lease::random()));
    let has_moved = fs::rename(folder, &moved).is_ok();
    drop(claim);
    if !has_moved {
        // Windows moves no folder in which a file is open.
        fs::rename(folder, &moved)?;
    }
    fs::remove_dir_all(moved)
}
