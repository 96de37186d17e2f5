//! What an incremental run finds in its output's place, and whether it may build on that.

use partwise_base::{Error, Remedy, Result};

use super::{MANIFEST, Manifest, SUCCESS, staging};
use crate::{Entry, Location};

/// A folder that an incremental run wrote.
pub struct Standing {
    /// The checksum of its ledger.
    pub ledger: String,
    /// Whether it has `_SUCCESS`. On S3, a first run that is killed may leave all but that.
    pub is_marked: bool,
}

impl Standing {
    /// `None` if nothing has been counted there.
    pub fn read(output: &Location) -> Result<Option<Self>> {
        let refuse = |problem: &str| {
            let error = Error::failed(format_args!("cannot continue {output}: {problem}"));
            Err(error.advising(Remedy::option("to start afresh", "overwrite")))
        };
        match output.stat()? {
            None => return Ok(None),
            Some(Entry::Folder) => {}
            Some(_) => return refuse("it is not a folder"),
        }
        let (manifest, is_marked) = (output.join(MANIFEST), output.join(SUCCESS).stat()?.is_some());
        let is_unused = match manifest.stat()? {
            None => staging::contents(output)?.is_empty(),
            // A first commit that was cut short leaves this, or even less of it.
            Some(Entry::File { len }) => !is_marked && !output.is_local() && len <= "{}\n".len() as u64,
            Some(_) => false,
        };
        if is_unused {
            return Ok(None);
        }
        match Manifest::read(output)? {
            Ok(Manifest { ledger: Some(ledger), .. }) => Ok(Some(Self { ledger, is_marked })),
            Ok(_) => refuse("it was written without --incremental, so nothing says which rows it has counted"),
            Err(problem) => refuse(&problem),
        }
    }
}
