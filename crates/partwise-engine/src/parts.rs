//! How a key's first bytes say which part it belongs to.

use partwise_store::output::Part;
use serde::{Deserialize, Serialize};

use crate::key;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Parts {
    /// The prefix is the part's number, in as few bytes as the count needs.
    Numbered(u32),
    /// There is no prefix: once the keys are known, they are cut into this many ranges.
    Ranges(u32),
    /// The prefix is two texts: one that only orders the parts, then the name.
    Named,
}

impl Parts {
    pub const ONE: Self = Self::Numbered(1);

    pub fn count(self) -> Option<u32> {
        match self {
            Self::Numbered(count) | Self::Ranges(count) => Some(count),
            Self::Named => None,
        }
    }

    /// The length of a numbered part's prefix.
    #[inline]
    pub fn width(self) -> usize {
        match self {
            Self::Numbered(2..=256) => 1,
            Self::Numbered(257..) => 4,
            _ => 0,
        }
    }

    #[inline]
    pub fn put_number(self, key: &mut Vec<u8>, number: u32) {
        match self.width() {
            0 => {}
            1 => key.push(number as u8),
            _ => key.extend_from_slice(&number.to_be_bytes()),
        }
    }

    /// An empty name is the null part. Parts follow one another by `order`, then by name.
    #[inline]
    pub fn put_name(key: &mut Vec<u8>, order: &[u8], name: &str) {
        Self::put_name_bytes(key, order, name.as_bytes());
    }

    /// The same, for a name known to be UTF-8.
    #[inline(always)]
    pub fn put_name_bytes(key: &mut Vec<u8>, order: &[u8], name: &[u8]) {
        if order.is_empty() {
            key.push(0)
        } else {
            key::put_text(key, order)
        }
        key::put_text(key, name);
    }

    #[inline]
    pub fn prefix(self, key: &[u8]) -> &[u8] {
        if self != Self::Named {
            return &key[..self.width()];
        }
        let order = key::text_len(key);
        &key[..order + key::text_len(&key[order..])]
    }

    /// For ranges this is part 0, as the cuts are not known here.
    pub fn part(self, key: &[u8]) -> Part {
        if self != Self::Named {
            return Part::Number(self.prefix(key).iter().fold(0, |number, &byte| number << 8 | u32::from(byte)));
        }
        let mut name = Vec::new();
        key::take_text(&mut &key[key::text_len(key)..], &mut name);
        Part::named(&String::from_utf8_lossy(&name))
    }
}
