//! A job that runs on a thread of its own, while Python's thread waits, shows its progress and hears of Ctrl-C.

use std::ffi::OsString;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use partwise_base::{Error, Result, Watch, lock};
use partwise_engine::catch;
use partwise_launch::{Executable, hide_caught_panics, report_named_in, with_report_file};
use pyo3::prelude::*;
use serde_json::{Value, json};

use crate::advice;
use crate::options::{grammar_of, job_grammar};
use crate::request::{FunctionCall, JobContext, Scratch};
use crate::stage::Pool;

#[pyclass(frozen, module = "partwise._native")]
pub struct RunningJob {
    watch: Arc<Watch>,
    pool: Option<Arc<Pool>>,
    /// As JSON, once the job has ended and cleared up.
    outcome: Arc<(Mutex<Option<String>>, Condvar)>,
}

#[pymethods]
impl RunningJob {
    /// Starts the job. `words` are a command line without the program, or if there is a `call`, with it.
    #[new]
    fn new(words: Vec<OsString>, scratch: Scratch, call: Option<Bound<PyAny>>, pack: Py<PyAny>) -> PyResult<Self> {
        hide_caught_panics();
        let (watch, outcome) = (Arc::<Watch>::default(), Arc::<(Mutex<_>, Condvar)>::default());
        let mut functions = None;
        if let Some(call) = call {
            let (command, pickled) = (call.getattr("worker")?.extract()?, call.getattr("pickled")?.extract()?);
            functions = Some((call.extract()?, Arc::new(Pool::new(command, pickled, watch.clone()))));
        }
        let pool = functions.as_ref().map(|(_, pool)| pool.clone());
        let run = Self { watch: watch.clone(), pool, outcome: outcome.clone() };
        std::thread::Builder::new().stack_size(8 << 20).spawn(move || {
            let program = || packed_program(&pack);
            let context = JobContext { words: &words, watch: &watch, program: &program, has_launched: false };
            let json = run_to_end(context, &scratch, functions).to_string();
            *lock(&outcome.0) = Some(json);
            outcome.1.notify_all();
        })?;
        Ok(run)
    }

    /// The outcome as JSON, or `None` if the job has not ended within so many seconds.
    fn wait(&self, py: Python, seconds: f64) -> Option<String> {
        let (outcome, ended) = &*self.outcome;
        py.detach(|| {
            let waited =
                ended.wait_timeout_while(lock(outcome), Duration::from_secs_f64(seconds), |json| json.is_none());
            waited.unwrap_or_else(PoisonError::into_inner).0.clone()
        })
    }

    /// The stage, its bytes done and its total.
    fn progress(&self) -> (&'static str, u64, Option<u64>) {
        self.watch.progress()
    }

    /// Every note so far, and whether it is a warning.
    fn notes(&self) -> Vec<(String, bool)> {
        self.watch.notes().into_iter().map(|note| (note.text, note.is_warning)).collect()
    }

    /// Tells the job to stop. It still has to clear up.
    fn interrupt(&self, py: Python) {
        self.watch.interrupt.store(true, Relaxed);
        if let Some(pool) = &self.pool {
            py.detach(|| pool.kill());
        }
    }
}

fn run_to_end(mut context: JobContext, scratch: &Scratch, functions: Option<(FunctionCall, Arc<Pool>)>) -> Value {
    let (result, grammar, is_main) = match functions {
        None => (catch(|| context.run_command(scratch)), None, false),
        Some((call, pool)) => {
            let (grammar, is_main) = (job_grammar(!call.columns.is_empty()), call.is_main);
            let result = catch(|| context.run_functions(call, &pool));
            if result.is_ok() {
                pool.close();
            }
            pool.kill();
            (result, Some(grammar), is_main)
        }
    };
    result.unwrap_or_else(|error| {
        if !context.has_launched {
            let report = report_named_in(context.words.to_vec());
            _ = with_report_file(report.as_deref(), &[], context.watch, || Err(error.clone()));
        }
        let grammar = grammar.unwrap_or_else(|| grammar_of(&context.words[0].to_string_lossy()));
        json!({ "error": {
            "message": advice::message(&error, &grammar, is_main),
            "file": error.file,
            "line": error.line,
            "column": error.column,
            "exception": error.exception,
            "status": error.exit_status(),
        }})
    })
}

/// Has Python pack what a cluster's tasks need. `pack` returns the file, its interpreter and its arguments.
pub fn packed_program(pack: &Py<PyAny>) -> Result<Executable> {
    let packed = Python::attach(|py| pack.call0(py)?.extract(py));
    let (file, interpreter, arguments) =
        packed.map_err(|cause| Error::failed(cause).within("cannot pack the job for the cluster"))?;
    Ok(Executable { file, interpreter, arguments })
}
