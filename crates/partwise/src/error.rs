//! Errors in both directions: what the user's code returns to a job, and what a job returns to its caller.

use std::fmt;

/// What a job's own code returns. `?` takes any error, and so does `Err("some text")?`.
pub type Result<T = (), E = Box<dyn std::error::Error + Send + Sync>> = std::result::Result<T, E>;

/// Why a job failed. The output is as it was before the job.
#[derive(Clone)]
pub struct Error(pub(crate) partwise_base::Error);

/// What a caller can do about an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The job or its configuration is wrong.
    Usage,
    /// The job cannot succeed on this input and output: a bad row, an error or a panic in its code, an output that exists.
    Failed,
    /// Storage failed; another attempt may not.
    Io,
    /// It was told to stop.
    Interrupted,
}

impl Error {
    /// The kind of failure.
    pub fn kind(&self) -> ErrorKind {
        use partwise_base::ErrorKind as Inner;
        match self.0.kind() {
            Inner::Usage | Inner::NoColumn(_) => ErrorKind::Usage,
            Inner::Failed => ErrorKind::Failed,
            Inner::Io | Inner::ClosedPipe => ErrorKind::Io,
            Inner::Interrupted => ErrorKind::Interrupted,
        }
    }

    /// The file at fault, where that is known.
    pub fn file(&self) -> Option<&str> {
        self.0.file.as_deref()
    }

    /// The line at fault in that file, from 1, where that is known.
    pub fn line(&self) -> Option<u64> {
        self.0.line
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// `unwrap` and `main` print this, so it is the message as people should read it.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {}

pub(crate) type Boxed = Box<dyn std::error::Error + Send + Sync>;

/// An error from the user's code with its causes. One of the engine's that passed through that code keeps its kind.
#[cold]
pub(crate) fn from_user(error: Boxed) -> partwise_base::Error {
    error.downcast().map_or_else(
        |error| {
            let mut message = error.to_string();
            for cause in std::iter::successors(error.source(), |cause| cause.source()).take(16) {
                let cause = cause.to_string();
                if !message.ends_with(&cause) {
                    message = format!("{message}: {cause}");
                }
            }
            partwise_base::Error::failed(message)
        },
        |inner| *inner,
    )
}

/// Runs the user's code, and makes an error of a panic.
#[inline]
pub(crate) fn guard<T>(code: impl FnOnce() -> Result<T>) -> partwise_base::Result<T> {
    partwise_engine::catch(|| code().map_err(from_user))
}
