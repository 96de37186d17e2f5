//! The `partwise` command.

use std::process::ExitCode;

use partwise_launch::Program;

fn main() -> ExitCode {
    partwise_cli::main(std::env::args_os().collect(), &Program::this_process)
}
