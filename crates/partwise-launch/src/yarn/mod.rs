//! Runs a job on a Hadoop cluster.

mod bundle;

pub use bundle::side_file;
