//! The files that travel to every task.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};

/// Set only in a task, to the folder that holds the bundle.
const TASK_VARIABLE: &str = "PARTWISE_TASK";

/// Where to open a file that the job lists in `Plan::side_files`: at `path`, or in a cluster's task, at its shipped copy.
pub fn side_file(path: impl AsRef<Path>) -> PathBuf {
    let path = path.as_ref();
    let copy = std::env::var_os(TASK_VARIABLE).map(|folder| Path::new(&folder).join(shipped_name(path)));
    copy.filter(|copy| copy.exists()).unwrap_or_else(|| path.into())
}

/// A name that means nothing special in a URI or a list, and keeps the extensions. Client and task are one executable,
/// so they hash alike.
fn shipped_name(path: &Path) -> String {
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(path);
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let tame = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "");
    format!("side-{hash:016x}-{}", &tame[tame.len().saturating_sub(40)..])
}
