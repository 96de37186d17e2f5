//! All that differs between operating systems. No other crate asks which one it runs on.
//!
//! `unix/` and `windows/` have the same files with the same items. `unix/` says what each item does, and `windows/`
//! says only what is particular to it.

#[cfg_attr(unix, path = "unix/mod.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
mod system;

pub use system::{child, disk, path, process};

/// How a child process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Status(i32),
    Signal(i32),
}

/// The exit status of a job that Ctrl-C stopped.
const INTERRUPTED: i32 = 130;

/// Ends the process at once, with the status of an interrupted job, whatever its other threads are doing.
pub fn exit_interrupted() -> ! {
    signal_hook::low_level::exit(INTERRUPTED)
}
