//! What a reader would find in an output.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

/// The bytes of each file, by its path in the output. A missing output has none.
pub type Snapshot = BTreeMap<PathBuf, Vec<u8>>;

pub fn snapshot(output: &Path) -> Snapshot {
    let files = tree(output).into_iter().filter(|path| path.is_file() && !is_of_run(path));
    files.map(|file| (file.strip_prefix(output).unwrap().into(), fs::read(file).unwrap())).collect()
}

/// `top`, and every file and folder below it.
pub fn tree(top: &Path) -> Vec<PathBuf> {
    let inner = fs::read_dir(top).into_iter().flatten().flat_map(|entry| tree(&entry.unwrap().path()));
    inner.chain(top.exists().then(|| top.into())).collect()
}

/// What stands beside `output`, which has its parent to itself, and what runs have left inside it.
pub fn leftovers(output: &Path) -> Vec<PathBuf> {
    let list = |folder| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let beside = list(output.parent().unwrap()).filter(|path| path != output);
    beside.chain(list(output).filter(|path| is_of_run(path))).collect()
}

/// Whether it is, or lies in, a lock or a hidden folder of a run.
pub fn is_of_run(path: &Path) -> bool {
    let starts = [".partwise-staging", ".partwise-pending", ".partwise-lock"];
    path.iter().any(|name| starts.iter().any(|start| name.to_string_lossy().starts_with(start)))
}

pub fn has_marker(found: &Snapshot) -> bool {
    found.contains_key(Path::new("_SUCCESS"))
}
