//! Files and folders on a disk: reading at an offset, exchanging, syncing, identity and ownership.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind};
pub use std::os::unix::fs::FileExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use rustix::fs::{CWD, RenameFlags};
use rustix::io::Errno;

/// Swaps two files or folders in one step. The error is `Unsupported` if their file system cannot.
pub fn exchange(a: &Path, b: &Path) -> io::Result<()> {
    // A file system that ignores the flag tries a plain rename, which a folder with files in it refuses.
    const REFUSALS: [Errno; 5] = [Errno::INVAL, Errno::NOSYS, Errno::NOTSUP, Errno::OPNOTSUPP, Errno::NOTEMPTY];
    match rustix::fs::renameat_with(CWD, a, CWD, b, RenameFlags::EXCHANGE) {
        Err(errno) if REFUSALS.contains(&errno) => Err(ErrorKind::Unsupported.into()),
        result => Ok(result?),
    }
}

/// Whether a folder whose rename gave this error is fixed in its place, although what it holds may still move.
/// A folder in a lower layer of an overlay is.
pub fn is_fixed(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::CrossesDevices | ErrorKind::ResourceBusy)
}

pub fn is_mount_point(path: &Path) -> bool {
    // A bind mount may have the same device as the folder above it.
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{AtFlags, StatxAttributes, StatxFlags, statx};
        if let Ok(found) = statx(CWD, path, AtFlags::empty(), StatxFlags::empty())
            && found.stx_attributes_mask.contains(StatxAttributes::MOUNT_ROOT)
        {
            return found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT);
        }
    }
    match (fs::metadata(path), fs::metadata(path.join(".."))) {
        (Ok(own), Ok(above)) => own.dev() != above.dev(),
        _ => false,
    }
}

/// Makes these files and folders, all on one file system, survive a power cut.
pub fn sync(paths: &[&Path]) -> io::Result<()> {
    // Each fsync waits for the journal; for thousands of parts, one sync of the file system is far quicker.
    #[cfg(target_os = "linux")]
    if paths.len() > 256 {
        return Ok(rustix::fs::syncfs(File::open(paths[0])?)?);
    }
    for path in paths {
        let file = File::open(path)?;
        match rustix::io::retry_on_intr(|| rustix::fs::fsync(&file)) {
            // SMB and the shared folders of virtual machines cannot sync a folder.
            Err(Errno::INVAL | Errno::NOTSUP) if path.is_dir() => {}
            result => result?,
        }
    }
    // There, fsync stops at the drive's cache. One flush empties it, and network disks refuse that.
    #[cfg(target_os = "macos")]
    if let Some(path) = paths.first() {
        _ = File::open(path)?.sync_all();
    }
    Ok(())
}

/// Repeats `change` for a moment while it fails because another program, such as a virus scanner, has the file open.
pub fn patiently<T>(change: impl Fn() -> io::Result<T>) -> io::Result<T> {
    change()
}

/// Whether a file that another program has open may be impossible to move or remove.
pub const HOLDS_OPEN_FILES: bool = false;

/// Whether another program has this file open, in a way that keeps it from being moved or removed.
pub fn is_held(_: &Path) -> bool {
    false
}

/// Whether the system or an office program has hidden this file among the user's, although its name does not say so.
pub fn is_litter(_: &Path) -> bool {
    false
}

/// Tells a file or folder from all others that exist, whatever its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileId(u64, u64);

impl FileId {
    pub fn of(file: &File) -> io::Result<Self> {
        file.metadata().map(|found| Self(found.dev(), found.ino()))
    }

    pub fn at(path: &Path) -> io::Result<Self> {
        fs::metadata(path).map(|found| Self(found.dev(), found.ino()))
    }
}

/// What, besides its length and its time of modification, changes when a file is rewritten or replaced.
pub fn change_mark(found: &Metadata) -> String {
    format!("{} {}.{}", found.ino(), found.ctime(), found.ctime_nsec())
}

/// Lets every user open the file for writing.
pub fn share_with_all(file: &File) -> io::Result<()> {
    file.set_permissions(Permissions::from_mode(0o666))
}

/// Gives a new file or folder the mode of the one that it replaces.
pub fn keep_mode(new: &Path, old: &Metadata) -> io::Result<()> {
    // Disks that have no modes show one for every file, and refuse to set any.
    if fs::metadata(new)?.mode() == old.mode() {
        return Ok(());
    }
    fs::set_permissions(new, old.permissions())
}

/// The group that owns a file, where files have one.
pub fn group(of: &Metadata) -> Option<u32> {
    Some(of.gid())
}

/// The group that a folder gives to what is made in it, if it gives one.
pub fn inherited_group(folder: &Metadata) -> Option<u32> {
    const SET_GROUP_ID: u32 = 0o2000;
    (folder.mode() & SET_GROUP_ID != 0).then_some(folder.gid())
}

pub fn set_group(path: &Path, group: u32) -> io::Result<()> {
    std::os::unix::fs::lchown(path, None, Some(group))
}

/// Makes the file or folder `target` appear at `name` too, without copying it.
pub fn alias(target: &Path, name: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, name)
}

/// Whether `name` is still what [`alias`] made.
pub fn is_alias(_target: &Path, name: &Path) -> bool {
    name.is_symlink()
}
