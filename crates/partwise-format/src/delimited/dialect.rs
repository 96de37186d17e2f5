//! The characters that give delimited text its structure.

use std::fmt;
use std::ops::{Deref, Range};
use std::str::FromStr;

use partwise_base::quoted;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dialect {
    pub delimiter: Delimiter,
    pub quote: Option<u8>,
    pub escape: Option<u8>,
    /// Whether a quoted field may hold line breaks.
    pub multiline: bool,
    /// Whether blanks may stand around a field's quotes.
    pub trim: bool,
    /// What starts a line that is no row, and whose quotes mean nothing.
    pub comment: Option<Marker>,
}

impl Dialect {
    pub const LINES: Self =
        Self { delimiter: Delimiter::None, quote: None, escape: None, multiline: false, trim: false, comment: None };

    /// Whether a comment starts `text`.
    #[inline]
    pub fn is_comment(&self, text: &[u8]) -> bool {
        self.comment.as_ref().is_some_and(|marker| marker.starts(text))
    }

    /// The quote, if it can keep a line end from ending its row.
    pub fn multiline_quote(&self) -> Option<u8> {
        self.quote.filter(|_| self.multiline)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delimiter {
    Byte(u8),
    /// More than one byte.
    Text(Marker),
    /// Any run of spaces and tabs.
    Blanks,
    /// The row is one field.
    None,
}

impl Delimiter {
    /// Hive's.
    pub const CONTROL_A: Self = Self::Byte(1);

    /// The length of the delimiter that starts `text`, if one does. Each blank counts as one.
    #[inline]
    pub(crate) fn at_start(&self, text: &[u8]) -> Option<usize> {
        match (self, text) {
            (Self::Byte(delimiter), [first, ..]) if first == delimiter => Some(1),
            (Self::Text(marker), _) if marker.starts(text) => Some(marker.len()),
            (Self::Blanks, [b' ' | b'\t', ..]) => Some(1),
            _ => None,
        }
    }

    /// The bytes that it is made of.
    pub(crate) fn bytes(&self) -> &[u8] {
        match self {
            Self::Byte(byte) => std::slice::from_ref(byte),
            Self::Text(marker) => marker,
            Self::Blanks => b" \t",
            Self::None => b"",
        }
    }

    /// The value of `-d` that stands for it, as a shell takes it.
    pub fn as_argument(&self) -> String {
        match self {
            Self::Byte(b'\t') => "tab".into(),
            Self::Byte(b'\'') => "\"'\"".into(),
            Self::Byte(byte) if byte.is_ascii_control() => format!(r"'\x{byte:02x}'"),
            Self::Blanks => "blanks".into(),
            _ => quoted(self.bytes()),
        }
    }
}

/// An output's manifest keeps these words, so they must not change.
impl fmt::Display for Delimiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Blanks => f.write_str("blanks"),
            Self::None => f.write_str("nothing"),
            _ => f.write_str(&quoted(self.bytes())),
        }
    }
}

impl FromStr for Delimiter {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = match text {
            "tab" => "\t".into(),
            "blanks" => return Ok(Self::Blanks),
            r"\" => text.into(),
            // Such as `comma`, which would split nothing.
            _ if text.len() > 1 && text.bytes().all(|byte| byte.is_ascii_alphabetic()) => {
                return Err("the only delimiters with names are `tab` and `blanks`; write any other as it is");
            }
            _ => unescape(text).ok_or(r"the escapes in a delimiter are \t, \\, \x01, \001 and \u0001")?,
        };
        match text.as_bytes() {
            bytes if bytes.contains(&b'"') => Err("a delimiter cannot hold a quote"),
            &[byte] if !ends_line(byte) => Ok(Self::Byte(byte)),
            _ => text.parse().map(Self::Text),
        }
    }
}

fn unescape(mut text: &str) -> Option<String> {
    let mut plain = String::new();
    while let Some((before, escape)) = text.split_once('\\') {
        let code = |digits: Range<usize>, radix| {
            let code = u32::from_str_radix(escape.get(digits.clone())?, radix).ok()?;
            Some((char::from_u32(code)?, digits.end))
        };
        let (meant, len) = match escape.bytes().next()? {
            b't' => ('\t', 1),
            b'\\' => ('\\', 1),
            b'x' => code(1..3, 16)?,
            b'u' => code(1..5, 16)?,
            _ => code(0..3, 8)?,
        };
        plain.push_str(before);
        plain.push(meant);
        text = &escape[len..];
    }
    Some(plain + text)
}

/// A few characters with no line end. They are kept in place, so that a dialect can be copied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Marker {
    bytes: [u8; 23],
    len: u8,
}

impl Marker {
    pub const HASH: Self = Self { bytes: [b'#'; 23], len: 1 };

    #[inline]
    pub(crate) fn starts(&self, text: &[u8]) -> bool {
        text.first() == Some(&self.bytes[0]) && text.starts_with(self)
    }
}

impl Deref for Marker {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[..usize::from(self.len)]
    }
}

impl FromStr for Marker {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut marker = Self { len: text.len() as u8, ..Self::HASH };
        if text.is_empty() || text.len() > marker.bytes.len() || text.bytes().any(ends_line) {
            return Err("it must be from 1 to 23 bytes long, with no line end");
        }
        marker.bytes[..text.len()].copy_from_slice(text.as_bytes());
        Ok(marker)
    }
}

#[inline]
pub fn ends_line(byte: u8) -> bool {
    byte == b'\n' || byte == b'\r'
}

/// The length of the blank that starts `text`: a tab, or any of Unicode's spaces that people's files hold.
#[inline]
pub fn blank_at_start(text: &[u8]) -> Option<usize> {
    match text {
        [b' ' | b'\t', ..] => Some(1),
        [0xC2, 0xA0, ..] => Some(2),
        [0xE3, 0x80, 0x80, ..] | [0xE2, 0x80, 0x80..=0x8A | 0xAF, ..] => Some(3),
        _ => None,
    }
}

/// `field` without its outer blanks. Both are ranges of `bytes`.
#[inline(always)]
pub fn trimmed(bytes: &[u8], mut field: Range<usize>) -> Range<usize> {
    // Bytes that can start or end a blank are below `!` when they are read as signed.
    let is_plain = |byte: u8| byte as i8 > b' ' as i8;
    while field.start < field.end && !is_plain(bytes[field.start]) {
        let Some(len) = blank_at_start(&bytes[field.clone()]) else { break };
        field.start += len;
    }
    while field.start < field.end && !is_plain(bytes[field.end - 1]) {
        let is_blank = |&len: &usize| blank_at_start(&bytes[field.end - len..field.end]) == Some(len);
        let Some(len) = (1..field.len().min(3) + 1).find(is_blank) else { break };
        field.end -= len;
    }
    field
}

pub fn trim(text: &[u8]) -> &[u8] {
    &text[trimmed(text, 0..text.len())]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_delimiter_may_be_escaped_or_long() {
        for spelling in ["\u{1}", r"\x01", r"\001", r"\u0001"] {
            assert_eq!(spelling.parse(), Ok(Delimiter::CONTROL_A));
        }
        assert_eq!(r"\".parse(), Ok(Delimiter::Byte(b'\\')));
        assert_eq!(r"|\t，".parse::<Delimiter>().unwrap().bytes(), "|\t，".as_bytes());
        for mistake in ["", "comma", r"\s+", r"\x0", r"\x0a", "\"", r"\u00e", r"\x中"] {
            assert!(mistake.parse::<Delimiter>().is_err(), "{mistake}");
        }
    }

    #[test]
    fn trimming_takes_whole_blanks_only() {
        assert_eq!(trim("\u{a0} \u{3000}a b\t\u{202f}".as_bytes()), b"a b");
        assert_eq!(trim("à一".as_bytes()), "à一".as_bytes());
        assert_eq!(trim("一à".as_bytes()), "一à".as_bytes());
        assert_eq!(trim("\u{a0} ".as_bytes()), b"");
    }
}
