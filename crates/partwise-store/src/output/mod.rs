//! From rows to a committed output.
//!
//! Rows go to staged files (`files`) in a hidden folder (`staging`). At the commit each part gets its name (`naming`),
//! the folder gets its `manifest`, and all of it takes the old output's place at once.

mod commit;
mod files;
pub mod hive;
mod job;
mod manifest;
mod naming;
mod part;
mod rejects;
mod staging;
mod standing;
mod update;

pub use commit::{Commit, Convert, NewOutput, Replace, Target};
pub use files::{COMPRESSED_FLUSH_BYTES, Encoder, OpenPart, PartFiles, Sink, Staged};
pub use job::{JobEntry, Meaning, PartCount, Rule};
pub use manifest::{FileEntry, Manifest, is_inside};
pub use naming::Template;
pub use part::Part;
pub use rejects::RejectsFile;
pub use staging::{NewFolder, PENDING_INSIDE};
pub use standing::Standing;
pub use update::some_of;

/// Present only while a folder is whole.
pub const SUCCESS: &str = "_SUCCESS";
pub const REJECTS: &str = "_REJECTS";
pub const MANIFEST: &str = ".partwise.json";
