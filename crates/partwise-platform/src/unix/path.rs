//! How paths are spelled, and which names a file can have.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Whether users expect `*.csv` to match `DATA.CSV`.
pub const GLOBS_IGNORE_CASE: bool = false;

/// The path as messages and outputs show it, with `/` between its names on every system.
pub fn shown(path: &Path) -> Cow<'_, str> {
    path.to_string_lossy()
}

/// The path as other programs can take it.
pub fn plain(path: &Path) -> &Path {
    path
}

/// The path in a form in which the system takes each of its names for a file's.
pub fn literal(path: &Path) -> Cow<'_, Path> {
    path.into()
}

/// The path from the root, in a form to which any file's name can be joined. It need not exist.
pub fn absolute(path: &Path) -> io::Result<PathBuf> {
    std::path::absolute(path)
}

/// Whether the path starts with a drive, such as `C:`.
pub fn has_drive(_: &Path) -> bool {
    false
}

/// The path that stands after the host in a `file://` address.
pub fn of_file_address(bytes: &[u8]) -> PathBuf {
    from_bytes(bytes)
}

/// Where names are text, the bytes are taken for UTF-8.
pub fn from_bytes(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

/// Whether no file can have this name.
pub fn is_forbidden(name: &str) -> bool {
    name.contains('\0')
}

/// Whether other programs may take this name for a device's.
pub fn is_reserved(_: &OsStr) -> bool {
    false
}

/// Whether the error of looking a path up means that nothing is there.
pub fn is_missing(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}
