//! Hadoop's lines: where they end, how one is cut into key and value, and how the two are joined again.

use std::io::{self, Read};

use memchr::{memchr, memchr2, memmem, memrchr2};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LineEnd<'a> {
    /// LF, CRLF or CR.
    Any,
    /// This text, matched leftmost. It is not empty.
    Literal(&'a [u8]),
}

impl LineEnd<'_> {
    /// The first line's length, without and with its ending.
    #[inline(always)]
    pub fn first(self, block: &[u8]) -> (usize, usize) {
        let found = match self {
            Self::Any => {
                memchr2(b'\n', b'\r', block).map(|at| (at, at + 1 + usize::from(block[at..].starts_with(b"\r\n"))))
            }
            Self::Literal(text) => find(text, block).map(|at| (at, at + text.len())),
        };
        found.unwrap_or((block.len(), block.len()))
    }

    /// Each line of a block, with where it starts.
    #[inline(always)]
    pub fn lines(self, block: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
        let mut next = 0;
        std::iter::from_fn(move || {
            let (start, rest) = (next, block.get(next..).filter(|rest| !rest.is_empty())?);
            let (len, step) = self.first(rest);
            next += step;
            Some((start, &rest[..len]))
        })
    }

    /// The length of the lines in `bytes` that are surely whole. None ended in the first `seen` bytes.
    fn whole(self, bytes: &[u8], seen: usize) -> usize {
        match self {
            Self::Any => {
                // A last CR may be half of a CRLF.
                let (from, sure) = (seen.saturating_sub(1), bytes.strip_suffix(b"\r").unwrap_or(bytes));
                memrchr2(b'\n', b'\r', &sure[from..]).map_or(0, |at| from + at + 1)
            }
            Self::Literal(text) => {
                let from = seen.saturating_sub(text.len() - 1);
                memmem::find_iter(&bytes[from..], text).last().map_or(0, |at| from + at + text.len())
            }
        }
    }
}

/// The lines that a command printed.
#[inline(always)]
pub fn lines(block: &[u8]) -> impl Iterator<Item = &[u8]> {
    LineEnd::Any.lines(block).map(|(_, line)| line)
}

#[inline(always)]
pub fn find(needle: &[u8], bytes: &[u8]) -> Option<usize> {
    if let [byte] = needle { memchr(*byte, bytes) } else { memmem::find(bytes, needle) }
}

/// Cuts a stream into blocks of whole lines.
pub struct Cutter<'a> {
    ending: LineEnd<'a>,
    buffer: Vec<u8>,
    /// How much of the buffer was handed out, and how much is filled.
    taken: usize,
    len: usize,
    read_bytes: usize,
    longest: usize,
    has_ended: bool,
}

impl<'a> Cutter<'a> {
    pub fn new(ending: LineEnd<'a>, read_bytes: usize, longest: usize) -> Self {
        Self { ending, buffer: vec![0; read_bytes], taken: 0, len: 0, read_bytes, longest, has_ended: false }
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// Reads once, so the block may be empty. The stream's last line needs no ending.
    pub fn read(&mut self, stream: &mut dyn Read) -> io::Result<&[u8]> {
        if self.taken > 0 {
            self.buffer.copy_within(self.taken..self.len, 0);
            self.len -= std::mem::take(&mut self.taken);
        }
        let seen = self.len;
        if seen > self.longest {
            let longest = self.longest;
            return Err(io::Error::other(format!("a line is longer than {longest} bytes; raise --max-row-bytes")));
        }
        if self.buffer.len() <= seen + self.read_bytes / 2 {
            self.buffer.resize(seen + self.read_bytes, 0);
        }
        let end = self.buffer.len().min(seen + self.read_bytes);
        self.len += stream.read(&mut self.buffer[seen..end])?;
        self.has_ended = self.len == seen;
        self.taken = if self.has_ended { seen } else { self.ending.whole(&self.buffer[..self.len], seen) };
        Ok(&self.buffer[..self.taken])
    }
}

/// How a line becomes a key and a value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cut {
    /// At the separator after so many fields. A line with fewer is all key.
    After { fields: usize, separator: Vec<u8> },
    /// The line is the key, and the value is Hadoop's null.
    KeyOnly,
}

impl Cut {
    #[inline(always)]
    pub fn apply<'l>(&self, line: &'l [u8]) -> (&'l [u8], &'l [u8]) {
        let Self::After { fields, separator } = self else { return (line, &[]) };
        let mut next = 0;
        for _ in 0..*fields {
            let Some(at) = find(separator, &line[next..]) else { return (line, &[]) };
            next += at + separator.len();
        }
        (&line[..next - separator.len()], &line[next..])
    }
}

/// How a key and a value become a line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Joiner {
    With(Vec<u8>),
    KeyOnly,
    ValueOnly,
}

impl Joiner {
    #[inline(always)]
    pub fn apply(&self, key: &[u8], value: &[u8], out: &mut Vec<u8>) {
        match self {
            Self::With(separator) => {
                out.extend_from_slice(key);
                if let [byte] = separator[..] {
                    out.push(byte)
                } else {
                    out.extend_from_slice(separator)
                }
                out.extend_from_slice(value);
            }
            Self::KeyOnly => out.extend_from_slice(key),
            Self::ValueOnly => out.extend_from_slice(value),
        }
        out.push(b'\n');
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(2000) })]

        #[test]
        fn lines_do_not_depend_on_how_the_stream_is_read(
            text in "[ab\r\n]{0,40}", literal in prop::option::of("[ab\n]{1,3}"), read_bytes in 1..9usize,
        ) {
            let plain = if literal.is_some() { text.clone() } else { text.replace("\r\n", "\n").replace('\r', "\n") };
            let expected: Vec<_> = plain.split_terminator(literal.as_deref().unwrap_or("\n")).map(str::as_bytes).collect();
            let ending = literal.as_ref().map_or(LineEnd::Any, |text| LineEnd::Literal(text.as_bytes()));
            let (mut cutter, mut stream, mut got) = (Cutter::new(ending, read_bytes, 99), text.as_bytes(), Vec::new());
            while !cutter.has_ended() {
                got.extend(ending.lines(cutter.read(&mut stream).unwrap()).map(|(_, line)| line.to_vec()));
            }
            prop_assert_eq!(got, expected);
        }
    }

    #[test]
    fn a_line_with_too_few_separators_is_all_key() {
        let cut = Cut::After { fields: 2, separator: b"::".into() };
        assert_eq!(cut.apply(b"a::b::c::d"), (&b"a::b"[..], &b"c::d"[..]));
        assert_eq!(cut.apply(b"a::b"), (&b"a::b"[..], &b""[..]));
    }
}
