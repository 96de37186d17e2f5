//! The one error type: a message for the user, and a kind that decides the exit status.

use std::{fmt, io};

pub type Result<T = ()> = std::result::Result<T, Error>;

#[derive(Clone, Debug)]
pub struct Error(Box<(ErrorKind, String)>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The command or an expression is wrong.
    Usage,
    /// The input lacks the job's column with this index.
    NoColumn(usize),
    /// The job cannot succeed on this input, however often it is tried.
    Failed,
    /// Storage failed; another attempt may not.
    Io,
    Interrupted,
    /// Whoever read stdout has gone.
    ClosedPipe,
}

impl Error {
    #[cold]
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self(Box::new((kind, message.to_string())))
    }

    pub fn usage(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    pub fn failed(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Failed, message)
    }

    pub fn interrupted() -> Self {
        Self::new(ErrorKind::Interrupted, "interrupted")
    }

    /// "cannot `action` `what`: `cause`". An [`Error`] that travelled inside `cause` keeps its kind.
    pub fn io(action: &str, what: impl fmt::Display, cause: io::Error) -> Self {
        let kind = match cause.get_ref().and_then(|inner| inner.downcast_ref::<Self>()) {
            Some(inner) if inner.kind() == ErrorKind::Interrupted => return inner.clone(),
            Some(inner) => inner.kind(),
            None => ErrorKind::Io,
        };
        Self::new(kind, format_args!("cannot {action} {what}: {cause}"))
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }

    pub fn exit_status(&self) -> u8 {
        match self.kind() {
            ErrorKind::ClosedPipe => 0,
            ErrorKind::Failed | ErrorKind::Io => 1,
            ErrorKind::Usage | ErrorKind::NoColumn(_) => 2,
            ErrorKind::Interrupted => 130,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.1)
    }
}

impl std::error::Error for Error {}

/// Users' text for a message: in quotes, cut short, and with nothing that a terminal would obey.
pub fn quoted(text: &[u8]) -> String {
    const SHOWN: usize = 200;
    let text = String::from_utf8_lossy(&text[..text.len().min(4 * SHOWN + 4)]);
    let mut shown = String::from("'");
    for (count, c) in text.chars().enumerate() {
        match c {
            _ if count == SHOWN => return shown + "...'",
            _ if c.is_control() => shown.extend(c.escape_default()),
            _ => shown.push(c),
        }
    }
    shown + "'"
}

/// The known name that `typed` is most likely a slip for.
pub fn closest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let likeness = |name: &'a str| (strsim::jaro_winkler(&typed, &name.to_lowercase()), name);
    let (score, name) = known.into_iter().map(likeness).max_by(|a, b| a.0.total_cmp(&b.0))?;
    (score > 0.75).then_some(name)
}
