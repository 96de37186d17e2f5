//! Splits one row a byte at a time. This is the definition of the syntax, and the plain twin of `scan`.

use super::dialect::{Delimiter, Dialect, blank_at_start, ends_line, trim};
use super::lines::{count_lines, line_len};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    TextAfterQuote,
    /// A quote that opens so many lines into the row is not closed where it must be.
    Unclosed(u32),
}

/// The fields of one row, without their quotes and escapes. The buffers serve row after row.
#[derive(Default)]
pub struct Fields {
    text: Vec<u8>,
    ends: Vec<usize>,
    /// The row's bytes, with its line end.
    pub row_len: usize,
    pub flaw: Option<Flaw>,
}

impl Fields {
    /// The fields of the row that starts `input`.
    pub fn of(input: &[u8], dialect: &Dialect) -> Self {
        let mut fields = Self::default();
        fields.split(input, dialect);
        fields
    }

    /// Splits the row that starts `input`. A comment is one field.
    pub fn split(&mut self, input: &[u8], dialect: &Dialect) {
        self.split_from(input, false, dialect);
    }

    /// The same, where `input` may start inside a field's quotes.
    pub fn split_from(&mut self, input: &[u8], mut in_quotes: bool, dialect: &Dialect) {
        self.text.clear();
        self.ends.clear();
        self.flaw = None;
        let dialect = if !in_quotes && dialect.is_comment(input) { &Dialect::LINES } else { dialect };
        let is_row_end = |at: usize| input.get(at).is_none_or(|&byte| ends_line(byte));
        let mut at = 0;
        loop {
            if !in_quotes {
                if dialect.delimiter == Delimiter::Blanks {
                    at += input[at..].iter().take_while(|&&byte| byte == b' ' || byte == b'\t').count();
                    if !self.ends.is_empty() && is_row_end(at) {
                        break;
                    }
                }
                at = pass_padding(input, at, dialect);
                in_quotes = dialect.quote.is_some() && input.get(at).copied() == dialect.quote;
                at += usize::from(in_quotes);
            }
            if std::mem::take(&mut in_quotes) {
                let closed = pass_padding(input, self.copy_quoted(input, at, dialect), dialect);
                at = self.copy_bare(input, closed, dialect);
                if at > closed {
                    self.flaw.get_or_insert(Flaw::TextAfterQuote);
                }
            } else {
                at = self.copy_bare(input, at, dialect);
            }
            self.ends.push(self.text.len());
            match dialect.delimiter.at_start(&input[at..]) {
                Some(len) => at += len,
                None => break,
            }
        }
        self.row_len = at + line_len(&input[at..]);
    }

    /// Copies text up to the next delimiter or line end, and returns the place of that.
    #[inline]
    fn copy_bare(&mut self, input: &[u8], mut at: usize, dialect: &Dialect) -> usize {
        let (one, other) = match dialect.delimiter.bytes() {
            &[first, ..] if dialect.delimiter != Delimiter::Blanks => (first, dialect.escape.unwrap_or(first)),
            _ => (b'\n', dialect.escape.unwrap_or(b'\n')),
        };
        // Line ends and blanks are all at most a space.
        let may_stop = |&byte: &u8| byte <= b' ' || byte == one || byte == other;
        let mut copied = at;
        loop {
            at += input[at..].iter().position(may_stop).unwrap_or(input.len() - at);
            if at == input.len() || ends_line(input[at]) || dialect.delimiter.at_start(&input[at..]).is_some() {
                self.text.extend_from_slice(&input[copied..at]);
                return at;
            } else if Some(input[at]) == dialect.escape {
                self.text.extend_from_slice(&input[copied..at]);
                at += self.copy_escaped(&input[at..]);
                copied = at;
            } else {
                at += 1;
            }
        }
    }

    /// Copies the quoted text from `start` on, and returns the place after its closing quote.
    fn copy_quoted(&mut self, input: &[u8], start: usize, dialect: &Dialect) -> usize {
        let quote = dialect.quote.unwrap_or_default();
        let escape = dialect.escape.unwrap_or(quote);
        let mut at = start;
        loop {
            let rest = &input[at..];
            let stop = match dialect.multiline {
                true => memchr::memchr2(quote, escape, rest),
                false => rest.iter().position(|&byte| byte == quote || byte == escape || ends_line(byte)),
            };
            let Some(len) = stop.filter(|&len| !ends_line(rest[len])) else {
                self.flaw = Some(Flaw::Unclosed(count_lines(&input[..start]) as u32));
                return at + stop.unwrap_or(rest.len());
            };
            self.text.extend_from_slice(&rest[..len]);
            at += len;
            if input[at] != quote {
                at += self.copy_escaped(&input[at..]);
            } else if input.get(at + 1) == Some(&quote) {
                self.text.push(quote);
                at += 2;
            } else {
                return at + 1;
            }
        }
    }

    /// Copies what the escape that starts `input` stands for in MySQL and Hive, and returns its length.
    fn copy_escaped(&mut self, input: &[u8]) -> usize {
        let (meant, len): (&[u8], _) = match &input[1..] {
            [b'\r', b'\n', ..] => (b"\r\n", 3),
            [b'n', ..] => (b"\n", 2),
            [b'r', ..] => (b"\r", 2),
            [b't', ..] => (b"\t", 2),
            [b'0', ..] => (b"\0", 2),
            [byte, ..] if byte.is_ascii() && !byte.is_ascii_alphanumeric() => (&input[1..2], 2),
            // No writer escapes anything else, so the escape stays. `--null '\N'` relies on that.
            _ => (&input[..1], 1),
        };
        self.text.extend_from_slice(meant);
        len
    }

    pub fn width(&self) -> usize {
        self.ends.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        let starts = std::iter::once(&0).chain(&self.ends);
        starts.zip(&self.ends).map(|(&start, &end)| &self.text[start..end])
    }

    /// The fields that hold more than blanks, without their outer blanks.
    pub fn values(&self) -> impl Iterator<Item = &[u8]> {
        self.iter().map(trim).filter(|field| !field.is_empty())
    }

    pub fn is_blank(&self) -> bool {
        self.flaw.is_none() && self.values().next().is_none()
    }
}

#[inline]
fn pass_padding(input: &[u8], mut at: usize, dialect: &Dialect) -> usize {
    while dialect.trim
        && dialect.delimiter.at_start(&input[at..]).is_none()
        && let Some(len) = blank_at_start(&input[at..])
    {
        at += len;
    }
    at
}

/// The rows of `text` that are neither blank nor comments, each with its bytes. It is for samples, and not quick.
pub fn sample_rows<'a>(mut text: &'a [u8], dialect: &'a Dialect) -> impl Iterator<Item = (&'a [u8], Fields)> {
    let rows = std::iter::from_fn(move || {
        let fields = (!text.is_empty()).then(|| Fields::of(text, dialect))?;
        Some((text.split_off(..fields.row_len)?, fields))
    });
    rows.filter(|(row, fields)| !fields.is_blank() && !dialect.is_comment(row))
}

#[cfg(test)]
mod tests {
    use super::*;

    const CSV: Dialect =
        Dialect { delimiter: Delimiter::Byte(b','), quote: Some(b'"'), multiline: true, ..Dialect::LINES };

    fn fields(row: &str, dialect: Dialect) -> Vec<String> {
        let fields = Fields::of(row.as_bytes(), &dialect);
        assert_eq!((fields.flaw, fields.row_len), (None, row.len()), "{row}");
        fields.iter().map(|field| String::from_utf8(field.into()).unwrap()).collect()
    }

    #[test]
    fn each_option_changes_the_syntax() {
        let escaped = Dialect { escape: Some(b'\\'), ..CSV };
        assert_eq!(fields("\"5\\\" x\",a\\,b,\\N,\\\\,a\\\nb\\t\n", escaped), ["5\" x", "a,b", "\\N", "\\", "a\nb\t"]);
        assert_eq!(fields("\u{a0}\"a,b\" , c\r\n", Dialect { trim: true, ..CSV }), ["a,b", "c"]);
        assert_eq!(fields("'it''s',\"\n", Dialect { quote: Some(b'\''), ..CSV }), ["it's", "\""]);
        assert_eq!(fields("a:b::\"::\":::\n", Dialect { delimiter: "::".parse().unwrap(), ..CSV }), ["a:b", "::", ":"]);
        assert_eq!(fields("# a,\"b\n", Dialect { comment: "#".parse().ok(), ..CSV }), ["# a,\"b"]);
    }
}
