//! Text encodings. Rows are always UTF-8 inside; nothing is ever replaced by U+FFFD on the way in.

use std::borrow::Cow;
use std::io::{self, BufRead, Read};

use encoding_rs::{DecoderResult, UTF_16BE, UTF_16LE};
pub use encoding_rs::{Encoding, UTF_8};

pub const BOM: &[u8] = "\u{feff}".as_bytes();

pub fn named(label: &str) -> Result<&'static Encoding, String> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .filter(|encoding| encoding.is_ascii_compatible() || [UTF_16LE, UTF_16BE].contains(encoding))
        .ok_or_else(|| format!("no encoding is called '{label}'; try utf-8, gbk, big5, shift_jis, latin1 or utf-16le"))
}

/// Whether decoding and encoding again can change bytes. The East Asian encodings spell some characters in two ways,
/// and their decoders know characters that their encoders do not.
pub fn can_lose_bytes(encoding: &'static Encoding) -> bool {
    encoding != UTF_8 && encoding.is_ascii_compatible() && !encoding.is_single_byte()
}

/// A byte that is kept as it was read stands as this character plus the byte. These are for private use.
const KEPT: u32 = 0x10_FF00;

/// Turns a stream into UTF-8. A sequence that does not decode becomes the byte 0xFF, which is not UTF-8,
/// so the check that every block goes through finds it and knows its line.
pub struct Decoder<R> {
    stream: R,
    /// Read and not yet decoded.
    encoded: Vec<u8>,
    /// `None` after the end.
    decoder: Option<encoding_rs::Decoder>,
    decoded: io::Cursor<Vec<u8>>,
    spellings: Option<Spellings>,
}

impl<R: Read> Decoder<R> {
    const BUFFER: usize = 64 << 10;

    /// With `keeps_bytes`, a character that [`encode`] would spell otherwise is kept as its bytes, for `encode` to
    /// write back and [`decode_kept_bytes`] to read.
    pub fn new(stream: R, encoding: &'static Encoding, keeps_bytes: bool) -> Self {
        let decoder = Some(encoding.new_decoder_without_bom_handling());
        let spellings = (keeps_bytes && can_lose_bytes(encoding)).then(|| Spellings::new(encoding));
        Self { stream, encoded: Vec::new(), decoder, decoded: io::Cursor::default(), spellings }
    }

    fn decode_more(&mut self) -> io::Result<()> {
        let Some(decoder) = &mut self.decoder else { return Ok(()) };
        let is_last = self.stream.by_ref().take(Self::BUFFER as u64).read_to_end(&mut self.encoded)? < Self::BUFFER;
        self.decoded.set_position(0);
        let decoded = self.decoded.get_mut();
        decoded.clear();
        let (mut done, mut at) = (0, 0);
        if let Some(spellings) = &mut self.spellings {
            // A character has at most four bytes, and the last one here may lack some.
            while at + if is_last { 0 } else { 3 } < self.encoded.len() {
                let (len, comes_back) = spellings.first_character(&self.encoded[at..]);
                if !comes_back {
                    decode(decoder, &self.encoded[done..at], false, decoded);
                    let kept =
                        self.encoded[at..at + len].iter().filter_map(|&byte| char::from_u32(KEPT + u32::from(byte)));
                    decoded.extend(kept.collect::<String>().bytes());
                    done = at + len;
                }
                at += len;
            }
        } else {
            at = self.encoded.len();
        }
        decode(decoder, &self.encoded[done..at], is_last, decoded);
        self.encoded.drain(..at);
        if is_last {
            self.decoder = None;
        }
        Ok(())
    }
}

impl<R: Read> Read for Decoder<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.decoded.fill_buf()?.is_empty() && self.decoder.is_some() {
            self.decode_more()?;
        }
        self.decoded.read(out)
    }
}

fn decode(decoder: &mut encoding_rs::Decoder, mut encoded: &[u8], is_last: bool, decoded: &mut Vec<u8>) {
    let mut piece = [0; 4096];
    loop {
        let (result, read, written) = decoder.decode_to_utf8_without_replacement(encoded, &mut piece, is_last);
        decoded.extend_from_slice(&piece[..written]);
        encoded = &encoded[read..];
        match result {
            DecoderResult::InputEmpty => return,
            DecoderResult::Malformed(..) => decoded.push(0xFF),
            DecoderResult::OutputFull => {}
        }
    }
}

/// Learns which characters come back as the same bytes, by trying each once.
struct Spellings {
    encoding: &'static Encoding,
    /// By the first two bytes, where those decide.
    known: Vec<Option<(u8, bool)>>,
}

impl Spellings {
    fn new(encoding: &'static Encoding) -> Self {
        Self { encoding, known: vec![None; 1 << 16] }
    }

    /// Its length, and whether it comes back. A byte that starts no character is left for the decoder to refuse.
    #[inline]
    fn first_character(&mut self, bytes: &[u8]) -> (usize, bool) {
        if bytes[0].is_ascii() {
            return (1, true);
        }
        let key = usize::from(u16::from_le_bytes([bytes[0], bytes.get(1).copied().unwrap_or(0)]));
        if let Some((len, comes_back)) = self.known[key] {
            return (len.into(), comes_back);
        }
        for len in 1..=bytes.len().min(4) {
            if let Some(text) = self.encoding.decode_without_bom_handling_and_without_replacement(&bytes[..len]) {
                let comes_back = *self.encoding.encode(&text).0 == bytes[..len] && !text.chars().any(is_kept);
                self.known[key] = (len <= 2).then_some((len as u8, comes_back));
                return (len, comes_back);
            }
        }
        (1, true)
    }
}

fn is_kept(c: char) -> bool {
    u32::from(c) >= KEPT
}

/// It may also say so of other characters for private use.
#[inline]
pub fn has_kept_bytes(text: &[u8]) -> bool {
    text.contains(&0xF4)
}

/// Each piece of ordinary text, with the kept bytes that follow it.
fn pieces(mut text: &str) -> impl Iterator<Item = (&str, Vec<u8>)> {
    std::iter::from_fn(move || {
        let (plain, rest) = text.split_at(text.find(is_kept).unwrap_or(text.len()));
        let (kept, rest) = rest.split_at(rest.find(|c| !is_kept(c)).unwrap_or(rest.len()));
        let is_piece = !std::mem::replace(&mut text, rest).is_empty();
        is_piece.then(|| (plain, kept.chars().map(|c| (u32::from(c) - KEPT) as u8).collect()))
    })
}

/// The text that a [`Decoder`] which keeps no bytes would have given.
pub fn decode_kept_bytes(text: &[u8], encoding: &'static Encoding) -> Vec<u8> {
    let mut decoded = String::new();
    for (plain, kept) in pieces(&String::from_utf8_lossy(text)) {
        decoded += plain;
        decoded += &encoding.decode_without_bom_handling(&kept).0;
    }
    decoded.into()
}

/// Turns whole rows that [`Decoder`] made back into their encoding.
pub fn encode<'a>(rows: &'a [u8], encoding: &'static Encoding) -> Cow<'a, [u8]> {
    if encoding == UTF_8 {
        return rows.into();
    }
    let text = String::from_utf8_lossy(rows);
    if encoding == UTF_16LE || encoding == UTF_16BE {
        let unit = if encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
        return text.encode_utf16().flat_map(unit).collect();
    }
    let mut encoded = Vec::with_capacity(rows.len());
    for (plain, kept) in pieces(&text) {
        encoded.extend_from_slice(&encoding.encode(plain).0);
        encoded.extend(kept);
    }
    encoded.into()
}

#[cfg(test)]
mod tests {
    use encoding_rs::{BIG5, EUC_JP, EUC_KR, GB18030, GBK, SHIFT_JIS};

    use super::*;

    fn decoded(bytes: &[u8], encoding: &'static Encoding, keeps_bytes: bool) -> Vec<u8> {
        let mut text = Vec::new();
        Decoder::new(bytes, encoding, keeps_bytes).read_to_end(&mut text).unwrap();
        text
    }

    #[test]
    fn every_character_comes_back_as_the_bytes_that_it_was() {
        for encoding in [BIG5, EUC_JP, EUC_KR, GB18030, GBK, SHIFT_JIS] {
            // Every third one keeps the test quick. The long ones are EUC-JP's, and GB18030's for U+10FF41.
            let pairs = (0x8000..=0xFFFF_u16).step_by(3).map(|pair| pair.to_be_bytes().to_vec());
            let long = [&b"\x8f\xb0\xa1"[..], b"\x81\x30\x81\x30", &GB18030.encode("\u{10ff41}").0].map(Vec::from);
            let decodes =
                |bytes: &Vec<u8>| encoding.decode_without_bom_handling_and_without_replacement(bytes).is_some();
            let bytes = pairs.chain(long).filter(decodes).collect::<Vec<_>>().join(&b',').repeat(3);
            let kept = decoded(&bytes, encoding, true);
            assert!(encode(&kept, encoding) == bytes, "{encoding:?}");
            assert!(decode_kept_bytes(&kept, encoding) == decoded(&bytes, encoding, false), "{encoding:?}");
        }
    }

    #[test]
    fn what_does_not_decode_is_marked() {
        for keeps_bytes in [false, true] {
            assert_eq!(decoded(b"a\x81", GBK, keeps_bytes), b"a\xff");
        }
    }
}
