//! A worker process: it answers the engine's requests by calling the job's Python functions.

mod functions;
pub mod key;
mod map;
mod reduce;
mod text;
mod value;

use std::io::BufReader;
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, channel};

use partwise_base::lock;
use pyo3::exceptions::PyEOFError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use self::functions::{Functions, Raised};
use self::map::WorkerMapping;
use crate::wire::{Failure, GREETING, Message, MessageKind};

/// The worker's end of the wire.
#[pyclass(frozen, module = "partwise._native")]
pub struct Channel {
    requests: Mutex<Receiver<Message>>,
    /// A binary file.
    replies: Py<PyAny>,
}

#[pymethods]
impl Channel {
    /// Takes a copy of stdin, so that the caller can give the job's code another.
    #[new]
    fn new(replies: Bound<PyAny>) -> PyResult<Self> {
        let (mut input, (sender, requests)) = (BufReader::new(partwise_platform::process::stdin()?), channel());
        // This thread needs no lock of Python's, so the worker ends with the engine whatever its code is doing.
        std::thread::Builder::new().spawn(move || {
            while let Ok(frame) = Message::read(&mut input) {
                _ = sender.send(frame);
            }
            partwise_platform::exit_interrupted()
        })?;
        replies.call_method1("write", (PyBytes::new(replies.py(), GREETING),))?;
        Ok(Self { requests: requests.into(), replies: replies.unbind() })
    }

    /// Answers requests until the job is over. `host` is a `partwise._worker.Host`.
    fn serve(this: &Bound<Self>, host: &Bound<PyAny>) -> PyResult<()> {
        let (py, channel) = (this.py(), this.get());
        let Err(failure) = answer(this, host) else { return Ok(()) };
        let failure = failure.describe(host, true)?;
        channel.end_reply(host, MessageKind::Failed, &failure.to_bytes())?;
        while channel.receive(py)?.kind != MessageKind::Stop {}
        Ok(())
    }
}

fn answer(this: &Bound<Channel>, host: &Bound<PyAny>) -> Result<(), Raised> {
    let (py, channel) = (this.py(), this.get());
    let pickled = PyBytes::new(py, &channel.receive(py)?.bytes);
    host.call_method1("load", (pickled,)).map_err(Raised::in_call("loading the job's functions in a worker"))?;
    let functions = Functions::new(host)?;
    let mut mapping = WorkerMapping::new(&functions, channel);
    loop {
        let (request, mut reply) = (channel.receive(py)?, Vec::new());
        match request.kind {
            MessageKind::Map => crate::wire::put_number(&mut reply, mapping.map(&request.bytes)?),
            MessageKind::Finish => mapping.finish()?,
            MessageKind::Reduce => reduce::reduce(&functions, this, &request.bytes)?,
            _ => return Ok(()),
        }
        channel.end_reply(host, MessageKind::Done, &reply)?;
    }
}

impl Channel {
    fn receive(&self, py: Python) -> PyResult<Message> {
        py.detach(|| lock(&self.requests).recv()).map_err(|_| PyEOFError::new_err("the job has ended"))
    }

    fn send(&self, py: Python, kind: MessageKind, bytes: &[u8]) -> PyResult<()> {
        let replies = self.replies.bind(py);
        for piece in [&Message::head(kind, bytes.len()), bytes] {
            replies.call_method1("write", (PyBytes::new(py, piece),))?;
        }
        replies.call_method0("flush")?;
        Ok(())
    }

    /// Sends what is in `buffer`, if anything, and empties it.
    fn drain(&self, py: Python, kind: MessageKind, buffer: &mut Vec<u8>) -> PyResult<()> {
        if !buffer.is_empty() {
            self.send(py, kind, buffer)?;
            buffer.clear();
        }
        Ok(())
    }

    fn reject(&self, py: Python, failure: &Failure) -> PyResult<()> {
        self.send(py, MessageKind::BadRow, &failure.to_bytes())
    }

    fn end_reply(&self, host: &Bound<PyAny>, kind: MessageKind, bytes: &[u8]) -> PyResult<()> {
        for warning in host.call_method0("take_warnings")?.extract::<Vec<String>>()? {
            self.send(host.py(), MessageKind::Warning, warning.as_bytes())?;
        }
        self.send(host.py(), kind, bytes)
    }
}
