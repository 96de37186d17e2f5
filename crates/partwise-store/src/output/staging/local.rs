//! Staging on a local disk, where one rename or exchange publishes a whole output.
//!
//! A run holds a lock on its staging folder for as long as it lives, so a folder that can be locked is a dead run's.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use partwise_base::{Error, Result, Watch};

use super::{NewFolder, PREFIX, Staging};
use crate::output::{MANIFEST, REJECTS, SUCCESS};
use crate::{Disk, Entry, Location};

pub struct LocalStaging {
    output: Location,
    /// The nearest folder above the output that existed at the start. A failed job creates no other.
    home: PathBuf,
    folder: Location,
    sync: bool,
    _alive: File,
    publishing: Option<File>,
}

impl LocalStaging {
    pub fn begin(named: &Location, sync: bool) -> Result<Self> {
        let output = named.resolved()?;
        let home = output.path.ancestors().skip(1).find(|above| above.exists());
        let home = home.ok_or_else(|| Error::usage(format_args!("{named} cannot be an output")))?.to_owned();
        clear_dead_runs(&home);
        let (folder, _alive) = claim_folder(&home).map_err(named.cannot("write"))?;
        Ok(Self { folder: output.with_path(folder), output, home, sync, _alive, publishing: None })
    }

    fn disk(&self) -> io::Result<&dyn Disk> {
        self.output.store.disk().ok_or(io::ErrorKind::Unsupported.into())
    }

    /// Syncs `new` and what it holds, swaps it in, and syncs the swap.
    fn publish(&self, new: &Path, contents: &[&Path], watch: &Watch) -> io::Result<()> {
        let (disk, output) = (self.disk()?, &self.output.path);
        let old = fs::metadata(output).ok();
        if let Some(old) = old.as_ref().filter(|old| old.is_dir() == new.is_dir()) {
            fs::set_permissions(new, old.permissions())?;
        }
        if self.sync {
            disk.sync(&[&[new], contents].concat())?;
        }
        watch.check().map_err(io::Error::other)?;
        match old {
            Some(old) if old.is_dir() || new.is_dir() => {
                disk.exchange(new, output).map_err(|cause| match cause.kind() {
                    io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported => io::Error::other(
                        "its file system cannot exchange two folders in one step; write to a new folder",
                    ),
                    _ => cause,
                })?
            }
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
        let parent =
            fs::create_dir_all(parent).and_then(|()| File::open(parent)).map_err(self.output.cannot("write"))?;
        // Where a file system has no locks, a race can lose an update, but each exchange is still whole.
        while let Err(TryLockError::WouldBlock) = parent.try_lock() {
            watch.check()?;
            std::thread::sleep(Duration::from_millis(5));
        }
        self.publishing = Some(parent);
        Ok(())
    }

    fn publish_file(&self, staged: &Location, watch: &Watch) -> Result {
        self.publish(&staged.path, &[], watch).map_err(self.output.cannot("write"))
    }

    fn publish_folder(&self, folder: &NewFolder, watch: &Watch) -> Result {
        let new = self.folder.join("new");
        let mut contents = BTreeSet::new();
        for (name, bytes) in [(MANIFEST, &folder.manifest[..]), (SUCCESS, b"")] {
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
        // What cannot be removed now is removed by the next run.
        _ = self.folder.remove();
    }
}

fn claim_folder(home: &Path) -> io::Result<(PathBuf, File)> {
    loop {
        let folder = tempfile::Builder::new()
            .prefix(PREFIX)
            .permissions(fs::Permissions::from_mode(0o777))
            .tempdir_in(home)?
            .keep();
        // Until it is locked, another run may take it for a dead one's and remove it.
        match File::open(&folder) {
            Ok(alive) if !matches!(alive.try_lock(), Err(TryLockError::WouldBlock)) && folder.exists() => {
                return Ok((folder, alive));
            }
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
}

fn clear_dead_runs(home: &Path) {
    for entry in fs::read_dir(home).into_iter().flatten().flatten() {
        let is_staging = entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes());
        if is_staging
            && entry.file_type().is_ok_and(|kind| kind.is_dir())
            && let Ok(folder) = File::open(entry.path())
            && folder.try_lock().is_ok()
        {
            _ = fs::remove_dir_all(entry.path());
        }
    }
}
