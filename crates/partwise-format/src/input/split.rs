//! Splits one row a byte at a time. This is the definition of the syntax, and the plain twin of `scan`.

use super::Delimiter;
use super::cut::count_lines;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dialect {
    pub delimiter: Delimiter,
    pub quote: bool,
    /// Whether a quoted field may hold line breaks.
    pub multiline: bool,
}

impl Dialect {
    pub const LINES: Self = Self { delimiter: Delimiter::None, quote: false, multiline: false };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    TextAfterQuote,
    /// A quote that opens so many lines into the row is not closed where it must be.
    Unclosed(u32),
}

/// The fields of one row, without their quotes. The buffers serve row after row.
#[derive(Default)]
pub struct Fields {
    text: Vec<u8>,
    ends: Vec<usize>,
    /// The row's bytes, with its line end.
    pub row_len: usize,
    pub flaw: Option<Flaw>,
}

impl Fields {
    /// Splits the row that starts `input`.
    pub fn split(&mut self, input: &[u8], dialect: Dialect) {
        self.text.clear();
        self.ends.clear();
        self.flaw = None;
        let ends_line = |byte: u8| byte == b'\n' || byte == b'\r';
        let run = |from: usize, of: &dyn Fn(u8) -> bool| input[from..].iter().take_while(|&&byte| of(byte)).count();
        let mut at = 0;
        loop {
            if dialect.delimiter == Delimiter::Blanks {
                at += run(at, &|byte| dialect.delimiter.matches(byte));
                if !self.ends.is_empty() && input.get(at).is_none_or(|&byte| ends_line(byte)) {
                    break;
                }
            }
            let quoted = dialect.quote && input.get(at) == Some(&b'"');
            if quoted {
                at = self.unquote(input, at, dialect.multiline);
            }
            let rest = &input[at..];
            let len =
                rest.iter().position(|&byte| ends_line(byte) || dialect.delimiter.matches(byte)).unwrap_or(rest.len());
            if quoted && len > 0 {
                self.flaw.get_or_insert(Flaw::TextAfterQuote);
            }
            self.text.extend_from_slice(&rest[..len]);
            self.ends.push(self.text.len());
            at += len;
            if input.get(at).is_none_or(|&byte| ends_line(byte)) {
                break;
            }
            at += 1;
        }
        self.row_len = input.len().min(at + 1 + usize::from(input[at..].starts_with(b"\r\n")));
    }

    /// Copies the quoted text that opens at `open`, and returns the place after it.
    fn unquote(&mut self, input: &[u8], open: usize, multiline: bool) -> usize {
        let mut at = open + 1;
        loop {
            let rest = &input[at..];
            let stop = if multiline { memchr::memchr(b'"', rest) } else { memchr::memchr3(b'"', b'\n', b'\r', rest) };
            let Some(len) = stop.filter(|&len| rest[len] == b'"') else {
                self.flaw = Some(Flaw::Unclosed(count_lines(&input[..open]) as u32));
                return at + stop.unwrap_or(rest.len());
            };
            self.text.extend_from_slice(&rest[..len]);
            at += len + 1;
            if input.get(at) != Some(&b'"') {
                return at;
            }
            self.text.push(b'"');
            at += 1;
        }
    }

    pub fn width(&self) -> usize {
        self.ends.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        let starts = std::iter::once(&0).chain(&self.ends);
        starts.zip(&self.ends).map(|(&start, &end)| &self.text[start..end])
    }
}
