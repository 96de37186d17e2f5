//! The `partwise` command.

use std::process::ExitCode;

use partwise_launch::Executable;
use partwise_platform::process::with_ample_stack;

fn main() -> ExitCode {
    with_ample_stack(|| partwise_cli::main(std::env::args_os().collect(), &Executable::this_process))
}
