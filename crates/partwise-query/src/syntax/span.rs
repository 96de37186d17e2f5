//! A stretch of what the user typed, and the message that points at it.

use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use partwise_base::{Error, ErrorKind, Remedy};

#[derive(Clone, Debug)]
pub struct Span {
    option: &'static str,
    typed: Arc<str>,
    pub(super) range: Range<usize>,
}

impl Span {
    /// All that was given to `option`.
    pub fn new(option: &'static str, typed: &str) -> Self {
        Self { option, typed: typed.into(), range: 0..typed.len() }
    }

    /// Another stretch of the same option.
    pub(super) fn at(&self, range: Range<usize>) -> Self {
        Self { range, ..self.clone() }
    }

    pub fn to(&self, last: &Self) -> Self {
        self.at(self.range.start..last.range.end)
    }

    pub fn text(&self) -> &str {
        &self.typed[self.range.clone()]
    }

    pub fn option(&self) -> &'static str {
        self.option
    }

    pub fn mistake(&self, problem: impl Display) -> Error {
        self.point_out(ErrorKind::Usage, problem)
    }

    /// Shows that an error is the fault of what was typed here.
    pub fn blame(&self, error: Error) -> Error {
        let mut blamed = self.mistake(error.message(|_| None));
        blamed.remedies.extend_from_slice(&error.remedies);
        blamed.column.clone_from(&error.column);
        blamed
    }

    /// The problem's first line is the cause, and each further one a remedy. The excerpt has a caret under this stretch.
    pub fn point_out(&self, kind: ErrorKind, problem: impl Display) -> Error {
        let problem = problem.to_string();
        let mut lines = problem.lines();
        let snippet = Snippet::source(&*self.typed).path(self.option).line_numbering(self.typed.contains('\n'));
        let snippet = snippet.annotation(AnnotationKind::Primary.span(self.range.clone()));
        let report = [Level::ERROR.no_name().primary_title(lines.next().unwrap_or_default()).element(snippet)];
        let rendered = Renderer::plain().render(&report);
        let (cause, excerpt) = rendered.split_once('\n').unwrap_or((&rendered, ""));
        let mut error = Error::new(kind, cause);
        error.excerpt = Some(excerpt.into());
        error.remedies = lines.map(|line| Remedy::other(line.trim_start())).collect();
        error
    }
}
