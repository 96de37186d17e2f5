//! The hidden folder beside an output in which its next version is built, and the step that publishes it.

mod handover;
mod lease;
mod local;
mod lock;
mod remote;
mod renames;

use partwise_base::{Result, Watch};

use crate::Location;

pub use lock::{between_commits, undo_if_cut_short};
pub use renames::{PENDING_INSIDE, contents};

/// Dropping it removes the folder and releases the lock.
pub trait Staging: Send + Sync {
    fn folder(&self) -> &Location;
    /// Waits until no other run is publishing this output, and keeps them out from then on. Finishes or undoes a commit
    /// that was cut short.
    fn lock(&mut self, watch: &Watch) -> Result;
    /// Puts a staged file in the output's place.
    fn publish_file(&mut self, staged: &Location, watch: &Watch) -> Result;
    /// Puts a folder in the output's place, adding its manifest and `_SUCCESS`.
    fn publish_folder(&mut self, new: &NewFolder, watch: &Watch) -> Result;
}

pub struct NewFolder {
    /// Staged files, each with its path in the folder.
    pub files: Vec<(Location, String)>,
    pub manifest: String,
    /// Whether the old folder's other files stay, but for those in `dropped`.
    pub keeps_old_files: bool,
    pub dropped: Vec<String>,
}

/// Starts every staging folder's name.
const PREFIX: &str = ".partwise-staging-";
/// Starts the name of a lock on an output, which lies beside that output.
const LOCK: &str = ".partwise-lock-";

/// The name of something that lies beside a local output, and belongs to it.
fn local_name(start: &str, output: &Location) -> String {
    // On some disks, names that differ in case are one output.
    let name = output.path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    format!("{start}{:08x}", crc32fast::hash(name.as_bytes()))
}

/// Whether a remote `output` is missing or incomplete because a commit was cut short. The next commit finishes
/// that one first.
pub fn was_cut_short(output: &Location) -> Result<bool> {
    Ok(!output.is_local() && handover::is_pending(&output.resolved()?)?)
}

/// Also clears away what killed runs left beside `output`.
pub fn begin(output: &Location, is_folder: bool, sync: bool) -> Result<Box<dyn Staging>> {
    if !output.is_local() {
        return Ok(Box::new(remote::RemoteStaging::begin(output)?));
    }
    Ok(Box::new(local::LocalStaging::begin(output, is_folder, sync)?))
}
