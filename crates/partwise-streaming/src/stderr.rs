//! What a command says on stderr: counters and a status for the job, and other lines for the user.

use std::collections::VecDeque;
use std::io::{self, Write};

use partwise_base::counters::Counters;

use crate::job::Rules;
use crate::lines::lines;

#[derive(Default)]
pub struct Said {
    pub counters: Counters,
    status: Vec<u8>,
    last_lines: VecDeque<Vec<u8>>,
    /// The lines of a block that are for the user. One write keeps other tasks' lines out of them.
    shown: Vec<u8>,
}

const KEPT_LINES: usize = 20;
const KEPT_BYTES: usize = 1000;

impl Said {
    pub fn hear(&mut self, block: &[u8], rules: &Rules) {
        for line in lines(block) {
            match line.strip_prefix(rules.reporter.as_bytes()).map(|report| self.report(report)) {
                Some(Some(())) => continue,
                Some(None) => self.shown.extend(b"warning: neither counter:GROUP,NAME,N nor status:TEXT: "),
                None => {}
            }
            self.shown.extend_from_slice(line);
            self.shown.push(b'\n');
            let oldest = (self.last_lines.len() == KEPT_LINES).then(|| self.last_lines.pop_front()).flatten();
            let mut kept = oldest.unwrap_or_default();
            line[..line.len().min(KEPT_BYTES)].clone_into(&mut kept);
            self.last_lines.push_back(kept);
        }
        if !rules.is_quiet {
            _ = io::stderr().write_all(&self.shown);
        }
        self.shown.clear();
    }

    fn report(&mut self, report: &[u8]) -> Option<()> {
        if let Some(status) = report.strip_prefix(b"status:") {
            status[..status.len().min(KEPT_BYTES)].trim_ascii().clone_into(&mut self.status);
            return Some(());
        }
        let text = String::from_utf8_lossy(report.strip_prefix(b"counter:")?.trim_ascii());
        let (group, rest) = text.split_once(',')?;
        let (name, amount) = rest.split_once(',')?;
        self.counters.count(group, name, amount.parse().ok()?);
        Some(())
    }

    /// What ends the message of a failure.
    pub fn last_words(&self) -> String {
        let mut words = Vec::new();
        if !self.status.is_empty() {
            words.extend([b"\nits last status: ", &self.status[..]].concat());
        }
        if !self.last_lines.is_empty() {
            words.extend(b"\nits last lines on stderr:");
            self.last_lines.iter().for_each(|line| words.extend([b"\n  ", &line[..]].concat()));
        }
        String::from_utf8_lossy(&words).into()
    }
}
