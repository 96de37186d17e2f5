//! Staging on a local disk, where one rename or exchange publishes a whole output.
//!
//! A run holds a lock in its staging folder for as long as it lives, so a folder that can be locked is a dead run's.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};
use std::path::{Path, PathBuf};
use std::time::Duration;

use partwise_base::{Error, Remedy, Result, Watch};

use super::lock::FileLock;
use super::{LOCK, NewFolder, PREFIX, Staging};
use crate::output::{MANIFEST, REJECTS, SUCCESS};
use crate::{Disk, Entry, Local, Location};

pub struct LocalStaging {
    output: Location,
    /// The nearest folder above the output that existed at the start. A failed job creates no other.
    home: PathBuf,
    folder: Location,
    sync: bool,
    alive: Option<Claim>,
    publishing: Option<FileLock>,
}

/// The locks on a staging folder.
struct Claim {
    file: FileLock,
    /// 0.1.0 locks the folder itself, and clears any that it can lock.
    _folder: File,
}

const ALIVE: &str = ".alive";

impl LocalStaging {
    pub fn begin(named: &Location, sync: bool) -> Result<Self> {
        let output = named.resolved()?;
        let home = output.path.ancestors().skip(1).find(|above| above.exists());
        let home = home.ok_or_else(|| Error::usage(format_args!("{named} cannot be an output")))?.to_owned();
        if is_mount_point(&output.path) {
            let error = Error::failed(format_args!("cannot replace {named}, which is a mount point"));
            return Err(error.advising(Remedy::other("mount the folder above the output, or write inside this one")));
        }
        clear_dead_runs(&home);
        let (folder, alive) = claim_new_folder(&home).map_err(named.cannot("write"))?;
        let staging =
            Self { folder: output.with_path(folder), output, home, sync, alive: Some(alive), publishing: None };
        if staging.output.path.is_dir() {
            staging.try_exchange().map_err(named.cannot("write"))?;
        }
        Ok(staging)
    }

    /// Finds out before the job, rather than after it, that the file system cannot replace a folder.
    fn try_exchange(&self) -> io::Result<()> {
        let [a, b] = [".a", ".b"].map(|name| self.folder.path.join(name));
        fs::create_dir(&a)?;
        fs::create_dir(&b)?;
        Local.exchange(&a, &b).map_err(explain_exchange)
    }

    fn disk(&self) -> io::Result<&dyn Disk> {
        self.output.store.disk().ok_or(io::ErrorKind::Unsupported.into())
    }

    /// Syncs `new` and what it holds, swaps it in, and syncs the swap.
    fn publish(&self, new: &Path, contents: &[&Path], watch: &Watch) -> io::Result<()> {
        let (disk, output) = (self.disk()?, &self.output.path);
        let old = fs::metadata(output).ok();
        if let Some(old) = old.as_ref().filter(|old| old.is_dir() == new.is_dir()) {
            self.keep_groups(new, contents, old, watch)?;
            fs::set_permissions(new, old.permissions())?;
        }
        if self.sync {
            disk.sync(&[&[new], contents].concat())?;
        }
        watch.check().map_err(io::Error::other)?;
        if !self.alive.as_ref().is_some_and(|alive| alive.file.stands()) {
            return Err(io::Error::other("something cleared its staged files; run the job again"));
        }
        match old {
            Some(old) if old.is_dir() || new.is_dir() => disk.exchange(new, output).map_err(explain_exchange)?,
            _ => self.output.store.rename(new, output)?,
        }
        if self.sync {
            let above: Vec<_> = output.ancestors().skip(1).take_while(|above| above.starts_with(&self.home)).collect();
            disk.sync(&above).map_err(|cause| {
                io::Error::other(format!("the new output is in place, but may not survive a power cut: {cause}"))
            })?;
        }
        Ok(())
    }

    /// Gives `new`, and its `contents`, the groups that they would have if the `old` output were rewritten in place.
    fn keep_groups(&self, new: &Path, contents: &[&Path], old: &fs::Metadata, watch: &Watch) -> io::Result<()> {
        const SET_GROUP_ID: u32 = 0o2000;
        let own = fs::metadata(new)?.gid();
        let inherited = if old.mode() & SET_GROUP_ID == 0 { own } else { old.gid() };
        let mut groups = vec![(new, old.gid())];
        for &path in contents {
            let replaced = self.output.path.join(path.strip_prefix(new).map_err(io::Error::other)?);
            groups.push((path, fs::symlink_metadata(replaced).map_or(inherited, |replaced| replaced.gid())));
        }
        for (path, group) in groups {
            if group != own
                && let Err(cause) = lchown(path, None, Some(group))
            {
                watch.warn(format!("{} could not keep its group, number {group}: {cause}", self.output));
                break;
            }
        }
        Ok(())
    }

    /// Links into `new` each file below `inner` in the old output that `new` does not replace.
    fn keep_old_files(&self, inner: &Path, new: &Location, folders: &mut BTreeSet<PathBuf>) -> Result {
        for (name, entry) in self.output.join(inner).list()? {
            let path = inner.join(name);
            let (old, kept) = (self.output.join(&path), new.join(&path));
            if entry == Entry::Folder && !old.path.is_symlink() {
                self.keep_old_files(&path, new, folders)?;
            } else if path != Path::new(REJECTS) && kept.stat()?.is_none() {
                self.disk().and_then(|disk| disk.link(&old.path, &kept.path)).map_err(old.cannot("keep"))?;
                folders.extend(inner.ancestors().map(|above| new.path.join(above)));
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
        // On some disks, names that differ in case are one output.
        let name = self.output.path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let file = parent.join(format!("{LOCK}{:08x}", crc32fast::hash(name.as_bytes())));
        // Where a file system has no locks, a race can lose an update, but each exchange is still whole.
        loop {
            self.publishing = FileLock::try_take(&file).map_err(self.output.cannot("lock"))?;
            if self.publishing.is_some() {
                return Ok(());
            }
            watch.check()?;
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    fn publish_file(&mut self, staged: &Location, watch: &Watch) -> Result {
        self.publish(&staged.path, &[], watch).map_err(self.output.cannot("write"))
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
            self.keep_old_files(Path::new(""), &new, &mut contents)?;
        }
        contents.remove(&new.path);
        let contents: Vec<_> = contents.iter().map(PathBuf::as_path).collect();
        self.publish(&new.path, &contents, watch).map_err(self.output.cannot("write"))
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

fn explain_exchange(cause: io::Error) -> io::Error {
    match cause.kind() {
        io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported => {
            io::Error::other("its file system cannot exchange two folders in one step; write to a new folder")
        }
        _ => cause,
    }
}

/// A mount point cannot be renamed, so nothing can take its place.
#[cfg(target_os = "linux")]
fn is_mount_point(path: &Path) -> bool {
    use rustix::fs::{AtFlags, CWD, StatxAttributes, StatxFlags, statx};
    statx(CWD, path, AtFlags::empty(), StatxFlags::empty())
        .is_ok_and(|found| found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
}

#[cfg(not(target_os = "linux"))]
fn is_mount_point(path: &Path) -> bool {
    match (fs::metadata(path), fs::metadata(path.join(".."))) {
        (Ok(own), Ok(above)) => own.dev() != above.dev(),
        _ => false,
    }
}

/// `None` if a live run has `folder`.
fn claim(folder: &Path) -> io::Result<Option<Claim>> {
    let open = File::open(folder)?;
    if let Err(TryLockError::WouldBlock) = open.try_lock() {
        return Ok(None);
    }
    Ok(FileLock::try_take(&folder.join(ALIVE))?.map(|file| Claim { file, _folder: open }))
}

fn claim_new_folder(home: &Path) -> io::Result<(PathBuf, Claim)> {
    loop {
        let folder = tempfile::Builder::new()
            .prefix(PREFIX)
            .permissions(fs::Permissions::from_mode(0o777))
            .tempdir_in(home)?
            .keep();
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
    let moved = folder.with_file_name(format!("{PREFIX}{:016x}", super::lease::random()));
    fs::rename(folder, &moved)?;
    drop(claim);
    fs::remove_dir_all(moved)
}
