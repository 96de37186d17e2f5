//! `partwise._native`, the part of the Python package that is written in Rust.

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use pyo3::prelude::*;

/// Runs the `partwise` command, and returns its exit status.
#[pyfunction]
fn command(py: Python, words: Vec<OsString>) -> u8 {
    let program = || Err(partwise_base::Error::usage("the Python package cannot run a job on a cluster"));
    let code = py.detach(|| partwise_cli::main(words, &program));
    _ = std::io::stdout().flush();
    (0..=u8::MAX).find(|&status| ExitCode::from(status) == code).unwrap_or(1)
}

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(command, module)?)
}
