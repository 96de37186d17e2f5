//! Splits lines by a regular expression, whose named groups are the columns.

use std::str::FromStr;
use std::sync::{Arc, Mutex};

use partwise_base::{Error, lock};
use regex_automata::meta::{Cache, Regex};
use regex_automata::{Input, PatternID};

use super::advice;
use super::dialect::trim;
use crate::input::{Block, ReadOptions};

#[derive(Clone, Debug)]
pub struct Pattern {
    text: String,
    regex: Regex,
    /// The index and the name of each named group.
    groups: Vec<(usize, String)>,
    /// A thread takes one for a whole block, where the library's own pool would be locked for each line.
    caches: Arc<Mutex<Vec<Cache>>>,
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let regex = Regex::new(text).map_err(|error| match error.syntax_error() {
            Some(mistake) => mistake.to_string(),
            None => "the pattern is too large".into(),
        })?;
        let names = regex.group_info().pattern_names(PatternID::ZERO).enumerate();
        let groups: Vec<_> = names.filter_map(|(index, name)| Some((index, name?.to_owned()))).collect();
        if groups.is_empty() {
            return Err(r"a pattern needs a named group for each column, such as (?<bytes>\d+)".into());
        }
        Ok(Self { text: text.into(), regex, groups, caches: Arc::default() })
    }
}

impl Pattern {
    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn names(&self) -> Vec<String> {
        self.groups.iter().map(|(_, name)| name.clone()).collect()
    }

    /// Gives each row, which is one whole line so far, a field for each named group.
    pub(crate) fn split_lines(&self, block: &mut Block) {
        let mut cache = lock(&self.caches).pop().unwrap_or_else(|| self.regex.create_cache());
        let (mut captures, mut line) = (self.regex.create_captures(), Vec::new());
        let mut rows = std::mem::take(&mut block.rows);
        rows.retain_mut(|row| {
            block.text(*row).clone_into(&mut line);
            if line.trim_ascii().is_empty() {
                block.skipped += 1;
                return false;
            }
            let mut matches = |line: &[u8]| {
                self.regex.search_captures_with(&mut cache, &Input::new(line), &mut captures);
                captures.is_match()
            };
            let mut line = &line[..];
            if !matches(line) {
                line = trim(line);
                let matches_trimmed = matches(line);
                if !matches_trimmed || !block.trims {
                    let mut error = Error::failed("the line does not match the pattern");
                    error.remedies.extend(matches_trimmed.then(advice::outer_blanks));
                    block.reject(*row, error);
                    return false;
                }
            }
            let fields = self.groups.iter().map(|(group, _)| captures.get_group(*group));
            let fields = fields.map(|span| span.map_or(&[][..], |span| &line[span.range()]));
            // Groups inside groups repeat the line's text, and a block's offsets have 32 bits.
            if block.bytes.len() + fields.clone().map(<[u8]>::len).sum::<usize>() > 2 * ReadOptions::LARGEST_ROW {
                block.reject(*row, Error::failed("the pattern's groups hold too much of this line"));
                return false;
            }
            block.replace_fields(row, fields);
            true
        });
        block.rows = rows;
        lock(&self.caches).push(cache);
    }
}
