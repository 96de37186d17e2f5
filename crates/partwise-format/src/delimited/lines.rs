//! Lines, which end in LF, CRLF or a lone CR.

use memchr::{memchr, memchr_iter, memchr2, memrchr2};

/// How many line ends there are.
pub fn count_lines(bytes: &[u8]) -> u64 {
    let line_feeds = memchr_iter(b'\n', bytes).count();
    if memchr(b'\r', bytes).is_none() {
        return line_feeds as u64;
    }
    // Summed in bytes, 128 at a time, so that the compiler makes vector code of it.
    let lone = |(here, next): (&[u8], &[u8])| {
        here.iter().zip(next).map(|(&a, &b)| u8::from((a == b'\r') & (b != b'\n'))).sum::<u8>()
    };
    let returns: usize = bytes.chunks(128).zip(bytes[1..].chunks(128)).map(|pair| usize::from(lone(pair))).sum();
    (line_feeds + returns + usize::from(bytes.ends_with(b"\r"))) as u64
}

/// The length of the first line, with its line end if it has one.
#[inline]
pub fn line_len(text: &[u8]) -> usize {
    let end = if text.first() == Some(&b'\n') { Some(0) } else { memchr2(b'\n', b'\r', text) };
    end.map_or(text.len(), |end| end + 1 + usize::from(text[end..].starts_with(b"\r\n")))
}

/// Each with its line end.
pub fn lines(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let len = line_len(text);
        text.split_off(..len).filter(|line| !line.is_empty())
    })
}

/// The lines that are known to be whole, where more may follow: a CR at the very end may be half of a CRLF.
pub fn whole_lines(text: &[u8]) -> &[u8] {
    let known = text.strip_suffix(b"\r").unwrap_or(text);
    &text[..memrchr2(b'\n', b'\r', known).map_or(0, |end| end + 1)]
}

pub fn without_line_end(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}

/// Where the last line starts.
pub fn last_line_start(text: &[u8]) -> usize {
    memrchr2(b'\n', b'\r', without_line_end(text)).map_or(0, |end| end + 1)
}
