//! Where bytes live: the local disk, HDFS and S3, compression, and the commit of an output.
//!
//! A module imports only those to its left: `stamp < store < local, hdfs, s3 < address < location < compress, encoding < output`.

mod address;
pub mod compress;
pub mod encoding;
#[cfg(feature = "hdfs")]
mod hdfs;
mod local;
mod location;
#[cfg(any(feature = "hdfs", feature = "s3"))]
mod network;
pub mod output;
#[cfg(feature = "s3")]
mod s3;
mod stamp;
mod store;

pub use local::{Local, local_stamp};
pub use location::{Location, Sequential};
pub use stamp::Stamp;
pub use store::{Disk, Entry, ReadAt, Remote, Store, Upload};

/// How many threads may wait for a remote store's answers.
pub const REQUESTS_AT_ONCE: usize = 16;
