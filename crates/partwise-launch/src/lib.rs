//! What the `partwise` command and every program built on the library share: the options that say how a job is run,
//! and what the user sees while it runs and when it ends.

mod launch;
mod machine;
mod options;
mod report_file;
mod summary;
mod supervise;

pub use launch::{Launch, hide_caught_panics};
pub use machine::default_settings;
pub use options::{BackEnd, BadRowArgs, RunArgs};
pub use partwise_engine::parse_size;
pub use partwise_yarn::{Executable, FindExecutable, has_terminal, remember, side_file};
pub use report_file::{report_early_failure, report_named_in, with_report_file};
pub use summary::show_report;
pub use supervise::{exit_code, supervise};
