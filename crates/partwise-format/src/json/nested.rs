//! Reaches into the text of a JSON object or array. All of the text is checked, and no tree is built.

use std::ops::Range;

use jiter::{Jiter, JiterError, Peek};

use crate::input::same_name;

/// A value as a field: numbers keep their digits as written, and arrays and objects are their JSON text.
#[derive(Debug, PartialEq, Eq)]
pub enum JsonText {
    /// A range of the text. It is empty for null.
    Within(Range<usize>),
    /// A string that had escapes.
    Decoded(String),
}

impl JsonText {
    pub const NULL: Self = Self::Within(0..0);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Misfit {
    /// It is no JSON, or not of the kind that was asked for.
    Unlike,
    RepeatedKey,
}

impl From<JiterError> for Misfit {
    fn from(_: JiterError) -> Self {
        Self::Unlike
    }
}

/// The value of a key of an object; null if it has none.
pub fn member(text: &[u8], name: &str) -> Result<JsonText, Misfit> {
    let (mut json, mut best, mut found) = (Jiter::new(text), KeyMatch::default(), JsonText::NULL);
    let mut key = json.next_object()?;
    while let Some(is_best) = key.map(|key| best.offer(name, key)) {
        if is_best {
            found = next_value(&mut json)?;
        } else {
            json.next_skip()?;
        }
        key = json.next_key()?;
    }
    json.finish()?;
    if best.is_repeated { Err(Misfit::RepeatedKey) } else { Ok(found) }
}

/// The element at `place`, counted from 1 or back from -1; null if there is none.
pub fn element(text: &[u8], mut place: i64) -> Result<JsonText, Misfit> {
    if place < 0 {
        let mut done = 0;
        place += 1;
        while next_element(text, &mut done)?.is_some() {
            place += 1;
        }
    }
    let (mut done, mut found) = (0, JsonText::NULL);
    while let Some(element) = next_element(text, &mut done)? {
        place -= 1;
        if place == 0 {
            found = element;
        }
    }
    Ok(found)
}

/// The element after the first `done` bytes of an array, which it then passes. `done` starts at 0.
pub fn next_element(text: &[u8], done: &mut usize) -> Result<Option<JsonText>, Misfit> {
    let mut json = Jiter::new(&text[*done..]);
    let next = if *done == 0 { json.next_array()? } else { json.array_step()? };
    if next.is_none() {
        json.finish()?;
        return Ok(None);
    }
    let found = match next_value(&mut json)? {
        JsonText::Within(range) => JsonText::Within(*done + range.start..*done + range.end),
        decoded => decoded,
    };
    *done += json.current_index();
    Ok(Some(found))
}

pub(super) fn next_value(json: &mut Jiter) -> Result<JsonText, JiterError> {
    let (peek, start) = (json.peek()?, json.current_index());
    json.known_skip(peek)?;
    let (text, end) = (json.slice_to_current(start), json.current_index());
    Ok(match peek {
        Peek::Null => JsonText::NULL,
        Peek::String if text.contains(&b'\\') => JsonText::Decoded(Jiter::new(text).next_str()?.into()),
        Peek::String => JsonText::Within(start + 1..end - 1),
        _ => JsonText::Within(start..end),
    })
}

/// Finds the key that a name stands for: the one that is spelled just so, or else one that differs only in case.
#[derive(Clone, Copy, Default)]
pub(super) struct KeyMatch {
    /// 2 if a key was the name itself, 1 if one differed in case, and else 0.
    likeness: u8,
    /// Whether several keys fit equally well.
    pub is_repeated: bool,
}

impl KeyMatch {
    /// Returns whether `key` fits better than all before it.
    #[inline]
    pub fn offer(&mut self, name: &str, key: &str) -> bool {
        let likeness = if name == key { 2 } else { u8::from(same_name(name, key)) };
        let is_best = likeness > self.likeness;
        if likeness > 0 && likeness >= self.likeness {
            *self = Self { likeness, is_repeated: !is_best };
        }
        is_best
    }
}
