//! What a reader would find in an output.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

/// The bytes of each file, by its path in the output. A missing output has none.
pub type Snapshot = BTreeMap<PathBuf, Vec<u8>>;

pub fn snapshot(output: &Path) -> Snapshot {
    let files = tree(output).into_iter().filter(|path| path.is_file());
    files.map(|file| (file.strip_prefix(output).unwrap().into(), fs::read(file).unwrap())).collect()
}

/// `top`, and every file and folder below it.
pub fn tree(top: &Path) -> Vec<PathBuf> {
    let inner = fs::read_dir(top).into_iter().flatten().flat_map(|entry| tree(&entry.unwrap().path()));
    inner.chain(top.exists().then(|| top.into())).collect()
}

/// What stands beside `output`, which has its parent to itself.
pub fn leftovers(output: &Path) -> Vec<PathBuf> {
    let beside = fs::read_dir(output.parent().unwrap()).unwrap().map(|entry| entry.unwrap().path());
    beside.filter(|path| path != output).collect()
}
