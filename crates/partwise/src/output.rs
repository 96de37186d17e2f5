//! Takes the text that a job's code writes. Each call of that code leaves whole lines, so the bytes of a part do not
//! depend on where its keys were cut between threads.

use std::fmt::{self, Write};

use partwise_base::counters::Counters;

use crate::Result;

/// Takes the lines of a part: `writeln!(out, ...)`.
///
/// If the last line that a call writes has no line end, it gets one.
pub struct Output<'a> {
    pub(crate) text: String,
    pub(crate) counters: Counters,
    drain: Option<&'a Drain<'a>>,
    /// Why the text could not be drained. It fails the job even if the job's code drops the error.
    failure: Option<partwise_base::Error>,
}

pub(crate) type Drain<'a> = dyn Fn(&str) -> partwise_base::Result + 'a;

/// Enough that draining costs nothing beside formatting, and little beside any memory limit.
const DRAIN_BYTES: usize = 16 << 10;

impl<'a> Output<'a> {
    /// With no `drain`, the text stays until its owner takes it.
    pub(crate) fn new(drain: Option<&'a Drain<'a>>) -> Self {
        Self { text: String::new(), counters: Counters::default(), drain, failure: None }
    }

    /// What `write!` and `writeln!` call.
    #[inline]
    pub fn write_fmt(&mut self, text: fmt::Arguments) -> Result {
        self.drain_if_due()?;
        Ok(self.text.write_fmt(text)?)
    }

    /// Writes `text` as it is.
    #[inline]
    pub fn write_str(&mut self, text: &str) -> Result {
        self.drain_if_due()?;
        self.text.push_str(text);
        Ok(())
    }

    /// Adds to one of the job's own counters.
    pub fn count(&mut self, group: &str, name: &str, amount: i64) {
        self.counters.count(group, name, amount);
    }

    /// Follows each call of the job's code.
    #[inline]
    pub(crate) fn end_call(&mut self) -> partwise_base::Result {
        if self.text.as_bytes().last().is_some_and(|&last| last != b'\n') {
            self.text.push('\n');
        }
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// The last character stays, to tell whether a line is open.
    #[inline]
    fn drain_if_due(&mut self) -> partwise_base::Result {
        if self.text.len() < DRAIN_BYTES {
            return Ok(());
        }
        self.drain_to(self.text.floor_char_boundary(self.text.len() - 1))
    }

    pub(crate) fn drain_to(&mut self, end: usize) -> partwise_base::Result {
        if let Some(drain) = self.drain {
            self.failure = self.failure.take().or_else(|| drain(&self.text[..end]).err());
            self.text.drain(..end);
        }
        self.failure.clone().map_or(Ok(()), Err)
    }
}
