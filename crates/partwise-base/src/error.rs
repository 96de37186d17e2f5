//! The one error type. An error is data: code looks at its fields, and only a front end turns it into a message.

use std::ops::{Deref, DerefMut};
use std::{fmt, io};

use serde::{Deserialize, Serialize};

use crate::Remedy;

pub type Result<T = ()> = std::result::Result<T, Error>;

/// Its fields are those of [`Details`], boxed so that a `Result` stays small.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Details {
    kind: ErrorKind,
    pub file: Option<String>,
    /// What the file is to the job, where it is not the input: "the lookup table".
    pub role: Option<String>,
    /// From 1.
    pub line: Option<u64>,
    /// As the job names it. The cause mentions it too, since only the cause knows where it fits the sentence.
    pub column: Option<String>,
    /// What is wrong, without the file, the line or any advice.
    pub cause: String,
    /// Lines that show the place: the row at fault, or an expression with a caret.
    pub excerpt: Option<String>,
    pub remedies: Vec<Remedy>,
    /// The exception that the job's own code raised, in a form that only its front end reads.
    pub exception: Option<Vec<u8>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
    pub fn new(kind: ErrorKind, cause: impl fmt::Display) -> Self {
        let (file, role, line, column, excerpt, remedies, exception) = Default::default();
        Self(Box::new(Details {
            kind,
            file,
            role,
            line,
            column,
            cause: cause.to_string(),
            excerpt,
            remedies,
            exception,
        }))
    }

    pub fn usage(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Usage, cause)
    }

    pub fn failed(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Failed, cause)
    }

    pub fn interrupted() -> Self {
        Self::new(ErrorKind::Interrupted, "interrupted")
    }

    /// "cannot `action` `what`: `cause`". An [`Error`] that travelled inside `cause` keeps its kind and its remedies.
    pub fn io(action: &str, what: impl fmt::Display, cause: io::Error) -> Self {
        match cause.get_ref().and_then(|inner| inner.downcast_ref::<Self>()) {
            Some(inner) if inner.kind() == ErrorKind::Interrupted => inner.clone(),
            Some(inner) => inner.clone().within(format_args!("cannot {action} {what}")),
            None => Self::new(ErrorKind::Io, format_args!("cannot {action} {what}: {cause}")),
        }
    }

    pub fn in_file(mut self, file: impl fmt::Display) -> Self {
        self.file = Some(file.to_string());
        self
    }

    pub fn at_line(mut self, file: impl fmt::Display, line: u64) -> Self {
        self.line = Some(line);
        self.in_file(file)
    }

    pub fn in_column(mut self, column: impl fmt::Display) -> Self {
        self.column = Some(column.to_string());
        self
    }

    pub fn showing_row(mut self, row: &[u8]) -> Self {
        self.excerpt = Some(format!("  row: {}", quoted(row)));
        self
    }

    pub fn advising(mut self, remedy: Remedy) -> Self {
        self.remedies.push(remedy);
        self
    }

    /// Puts what was being done before the cause.
    pub fn within(mut self, activity: impl fmt::Display) -> Self {
        self.cause = format!("{activity}: {}", self.cause);
        self
    }

    pub fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    /// The whole message. `word` spells a remedy for the reader, or leaves out one that is not open to them.
    pub fn message(&self, word: impl Fn(&Remedy) -> Option<String>) -> String {
        let mut message = match (&self.file, self.line) {
            (Some(file), Some(line)) => format!("{file}, line {line}: {}", self.cause),
            (Some(file), None) => format!("{file}: {}", self.cause),
            (None, _) => self.cause.clone(),
        };
        if let (Some(role), Some(_)) = (&self.role, &self.file) {
            message = format!("{role} {message}");
        }
        if let Some(excerpt) = &self.excerpt {
            message += &format!("\n{excerpt}");
        }
        let separator = if message.contains('\n') { "\n  " } else { "; " };
        for remedy in self.remedies.iter().filter_map(word) {
            message += &format!("{separator}{remedy}");
        }
        message
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.kind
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

impl Deref for Error {
    type Target = Details;

    fn deref(&self) -> &Details {
        &self.0
    }
}

impl DerefMut for Error {
    fn deref_mut(&mut self) -> &mut Details {
        &mut self.0
    }
}

/// In the words of the command line.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message(|remedy| Some(remedy.to_string())))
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
