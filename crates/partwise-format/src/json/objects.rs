//! Finds the job's keys in lines that each hold one object.
//!
//! Most lines have the keys of the line before, in the same order. So a parser reads one line and notes the text
//! between its values, and later lines are checked against that pattern. Either way, all of a line is checked.

use std::ops::Range;

use fearless_simd::{Level, dispatch, prelude::*, u8x16, u8x32};
use jiter::{Jiter, JiterError};
use partwise_base::{Error, Remedy, quoted};
use partwise_store::encoding::BOM;

use super::nested::{JsonText, KeyMatch, next_value};
use crate::format::Cutting;
use crate::input::{Block, Column, ReadOptions, TypedColumn, WordType};

/// Gives each row, which is one whole line so far, a value for each of the job's columns. A missing key is null.
pub fn split_objects(block: &mut Block, options: &ReadOptions) {
    let (columns, lines) = (&options.columns, block.rows.last().map_or(0, |row| row.index() + 1));
    block.json_keys.resize(columns.len(), false);
    for (index, has_key) in block.json_keys.iter_mut().enumerate() {
        *has_key |= block.layout.folder_value(index).is_some();
    }
    block.columns.resize_with(columns.len(), TypedColumn::default);
    for column in &mut block.columns {
        column.reset(WordType::Text);
        column.words.resize(lines, 0);
    }
    // In a file that had to be laid out as lines, the blank ones only keep the count.
    let counts_blanks = block.layout.format.is_some_and(|format| format.cutting() == Cutting::Lines);
    let (mut scanner, mut rows) = (Scanner::new(options), std::mem::take(&mut block.rows));
    rows.retain(|&row| {
        let mut line = row.span().start..row.span().start + block.text(row).len();
        if !scanner.follow_pattern(&block.bytes, line.clone()) {
            line.start += if block.bytes[line.clone()].starts_with(BOM) { BOM.len() } else { 0 };
            if block.bytes[line.clone()].trim_ascii().is_empty() {
                block.skipped += u64::from(counts_blanks);
                return false;
            }
            if let Err(error) = scanner.parse(&block.bytes, line) {
                block.reject(row, error);
                return false;
            }
            for (has_key, member) in block.json_keys.iter_mut().zip(&scanner.member_of) {
                *has_key |= member.is_some();
            }
        }
        for (column, member) in block.columns.iter_mut().zip(&scanner.member_of) {
            column.words[row.index()] = member.map_or(0, |member| scanner.members[member].word);
        }
        true
    });
    block.bytes.append(&mut scanner.decoded);
    if !block.layout.is_typed {
        let mut field = Vec::new();
        for row in &mut rows {
            (row.first, row.width) = (block.starts.len() as u32, columns.len() as u32);
            for column in 0..columns.len() {
                block.bytes[TypedColumn::text_range(block.columns[column].words[row.index()])].clone_into(&mut field);
                block.push_field(&field);
            }
            block.end_fields();
        }
    }
    block.rows = rows;
}

/// The keys of the first objects, in the order in which they first appear.
pub fn keys(head: &[u8], options: &ReadOptions) -> Vec<String> {
    let (mut keys, mut seen) = (Vec::new(), std::collections::HashSet::new());
    for line in head.split(|&byte| byte == b'\n') {
        let mut json = Jiter::new(line);
        let mut key = json.next_object();
        while let Ok(Some(name)) = key {
            let name = options.renamed(name);
            if seen.insert(name.to_owned()) {
                keys.push(name.to_owned());
            }
            key = json.next_skip().and_then(|()| json.next_key());
        }
    }
    keys
}

struct Scanner<'a> {
    options: &'a ReadOptions,
    /// The pattern: the members of the last line that was parsed, and what followed their values.
    members: Vec<ObjectMember>,
    end: Option<Gap>,
    /// For each of the job's columns.
    member_of: Vec<Option<usize>>,
    matches: Vec<KeyMatch>,
    unknown_key: Option<String>,
    /// Strings that had escapes. They are to follow the block's bytes.
    decoded: Vec<u8>,
}

struct ObjectMember {
    before: Gap,
    is_wanted: bool,
    /// The range of its value in the current line.
    word: i64,
}

/// The text between two values, as a range of the block. Its first 16 bytes are kept, to be compared at once.
struct Gap {
    range: Range<usize>,
    head: u128,
    mask: u128,
}

impl Gap {
    fn new(bytes: &[u8], range: Range<usize>) -> Self {
        let (len, mut head) = (range.len().min(16), [0; 16]);
        head[..len].copy_from_slice(&bytes[range.start..][..len]);
        Self { range, head: u128::from_le_bytes(head), mask: u128::MAX >> (128 - 8 * len.max(1)) }
    }

    #[inline(always)]
    fn starts(&self, text: &[u8], bytes: &[u8]) -> bool {
        match text.first_chunk() {
            Some(head) if self.range.len() <= 16 => u128::from_le_bytes(*head) & self.mask == self.head,
            _ => text.starts_with(&bytes[self.range.clone()]),
        }
    }
}

impl<'a> Scanner<'a> {
    fn new(options: &'a ReadOptions) -> Self {
        let (members, end, member_of, matches, unknown_key, decoded) = Default::default();
        Self { options, members, end, member_of, matches, unknown_key, decoded }
    }

    /// Returns false if the line differs from the pattern, or is not sound. No gap or value can hold a line end.
    #[inline(always)]
    fn follow_pattern(&mut self, bytes: &[u8], line: Range<usize>) -> bool {
        let (Some(end), mut at) = (&self.end, line.start) else { return false };
        for member in &mut self.members {
            if !member.before.starts(&bytes[at..], bytes) {
                return false;
            }
            at += member.before.range.len();
            let rest = &bytes[at..];
            if let Some(len) = plain_string_len(rest) {
                (member.word, at) = (TypedColumn::text_word(at + 1..at + len - 1), at + len);
            } else if let Some(len) = plain_number_len(rest) {
                (member.word, at) = (TypedColumn::text_word(at..at + len), at + len);
            } else {
                let mut json = Jiter::new(&bytes[at..line.end]);
                if member.read(&mut json, at, bytes.len(), &mut self.decoded).is_err() {
                    return false;
                }
                at += json.current_index();
            }
        }
        at + end.range.len() == line.end && end.starts(&bytes[at..], bytes)
    }

    /// Reads any line, and makes it the pattern.
    fn parse(&mut self, bytes: &[u8], line: Range<usize>) -> Result<(), Error> {
        (self.end, self.unknown_key) = (None, None);
        let end = self.parse_members(bytes, line.clone());
        let end = end.map_err(|cause| Error::failed(format_args!("the line is not one JSON object: {cause}")))?;
        for (found, column) in self.matches.iter().zip(&self.options.columns) {
            if let (true, Column::Named(name)) = (found.is_repeated, column) {
                return Err(Error::failed(format_args!("the key '{name}' appears twice")).in_column(name));
            }
        }
        if let Some(key) = self.unknown_key.take() {
            let cause =
                format!("the row has the key {}, which `*` did not find in the first rows", quoted(key.as_bytes()));
            return Err(Error::failed(cause).advising(Remedy::option("to name the keys to keep", "select")));
        }
        self.end = Some(Gap::new(bytes, end..line.end));
        Ok(())
    }

    /// Returns where the last value ends.
    fn parse_members(&mut self, bytes: &[u8], line: Range<usize>) -> Result<usize, JiterError> {
        self.members.clear();
        self.member_of.clear();
        self.member_of.resize(self.options.columns.len(), None);
        self.matches.clear();
        self.matches.resize(self.options.columns.len(), KeyMatch::default());
        let (mut json, mut end) = (Jiter::new(&bytes[line.clone()]), line.start);
        let mut next = json.next_object()?;
        while let Some(key) = next {
            let (key, mut is_wanted) = (self.options.renamed(key), false);
            for (index, column) in self.options.columns.iter().enumerate() {
                if matches!(column, Column::Named(name) if self.matches[index].offer(name, key)) {
                    (self.member_of[index], is_wanted) = (Some(self.members.len()), true);
                }
            }
            if !is_wanted && self.options.known_keys.as_ref().is_some_and(|known| !known.iter().any(|own| own == key)) {
                self.unknown_key = Some(key.into());
            }
            json.peek()?;
            let before = Gap::new(bytes, end..line.start + json.current_index());
            let member = self.members.push_mut(ObjectMember { before, is_wanted, word: 0 });
            member.read(&mut json, line.start, bytes.len(), &mut self.decoded)?;
            end = line.start + json.current_index();
            next = json.next_key()?;
        }
        json.finish()?;
        Ok(end)
    }
}

impl ObjectMember {
    /// `json` starts at `offset` in a block of `block_len` bytes.
    fn read(
        &mut self,
        json: &mut Jiter,
        offset: usize,
        block_len: usize,
        decoded: &mut Vec<u8>,
    ) -> Result<(), JiterError> {
        if !self.is_wanted {
            return json.next_skip();
        }
        self.word = TypedColumn::text_word(match next_value(json)? {
            JsonText::Within(range) => offset + range.start..offset + range.end,
            JsonText::Decoded(text) => {
                decoded.extend_from_slice(text.as_bytes());
                block_len + decoded.len() - text.len()..block_len + decoded.len()
            }
        });
        Ok(())
    }
}

/// The length, with its quotes, of a string without escapes at the start of `text`. It looks at 32 bytes at a time.
#[inline(always)]
fn plain_string_len(text: &[u8]) -> Option<usize> {
    for (index, window) in text.strip_prefix(b"\"")?.as_chunks::<32>().0.iter().enumerate() {
        let stops = dispatch!(Level::baseline(), simd => {
            let window = u8x32::from_slice(simd, window);
            (window.simd_eq(b'"') | window.simd_eq(b'\\') | window.simd_le(0x1F)).to_bitmask()
        });
        if stops != 0 {
            let at = stops.trailing_zeros() as usize % 32;
            return (window[at] == b'"').then_some(32 * index + at + 2);
        }
    }
    None
}

/// The length of a number without an exponent at the start of `text`.
#[inline(always)]
fn plain_number_len(text: &[u8]) -> Option<usize> {
    // Numbers differ in length too randomly for a loop. One of 16 digits or more is left to the parser.
    let digits = |from: usize| {
        let window = text.get(from..from + 16)?;
        let are_digits =
            dispatch!(Level::baseline(), simd => (u8x16::from_slice(simd, window) - b'0').simd_le(9).to_bitmask());
        Some(are_digits.trailing_ones() as usize).filter(|count| (1..16).contains(count))
    };
    let sign = usize::from(*text.first()? == b'-');
    let mut len = sign + digits(sign)?;
    if (text[sign] == b'0') & (len > sign + 1) {
        return None;
    }
    if text.get(len) == Some(&b'.') {
        len += 1 + digits(len + 1)?;
    }
    (text.get(len)? | 0x20 != b'e').then_some(len)
}
