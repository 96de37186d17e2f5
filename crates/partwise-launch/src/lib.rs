//! What the `partwise` command and every program built on the library share: the options that say how a job is run,
//! and what the user sees while it runs and when it ends.

mod launch;
mod machine;
mod options;
mod summary;
mod supervise;
mod yarn;

pub use launch::launch;
pub use machine::default_settings;
pub use options::{BackEnd, BadRowArgs, RunArgs, parse_size};
pub use summary::show_report;
pub use supervise::{exit_code, supervise};
pub use yarn::{has_terminal, side_file};
