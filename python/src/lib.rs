//! `partwise._native`, the part of the Python package that is written in Rust. It serves two kinds of process.
//!
//! In the user's process, a [`run::RunningJob`] drives a job on threads that never take Python's lock. If the job has
//! Python functions, its `stage` sends rows and groups over the `wire` to worker processes. There, `worker` calls the
//! functions, and turns what they yield into the engine's bytes.

mod advice;
mod options;
mod request;
mod run;
mod stage;
mod wire;
mod worker;

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use pyo3::prelude::*;

/// Runs the `partwise` command, and returns its exit status.
#[pyfunction]
fn command(py: Python, words: Vec<OsString>, pack: Py<PyAny>) -> u8 {
    let code = py.detach(|| partwise_cli::main(words, &|| run::packed_program(&pack)));
    _ = std::io::stdout().flush();
    (0..=u8::MAX).find(|&status| ExitCode::from(status) == code).unwrap_or(1)
}

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<run::RunningJob>()?;
    module.add_class::<worker::Channel>()?;
    module.add_function(wrap_pyfunction!(command, module)?)?;
    module.add_function(wrap_pyfunction!(options::options, module)?)
}
