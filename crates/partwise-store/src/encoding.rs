//! Text encodings. Rows are always UTF-8 inside; nothing is ever replaced by U+FFFD on the way in.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::{DecoderResult, GB18030, GBK, UTF_16BE, UTF_16LE};
pub use encoding_rs::{Encoding, UTF_8};

pub const BOM: &[u8] = "\u{feff}".as_bytes();

pub fn named(label: &str) -> Result<&'static Encoding, String> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .filter(|encoding| encoding.is_ascii_compatible() || [UTF_16LE, UTF_16BE].contains(encoding))
        .ok_or_else(|| format!("no encoding is called '{label}'; try utf-8, gbk, big5, shift_jis, latin1 or utf-16le"))
}

/// Turns a stream into UTF-8. A sequence that does not decode becomes the byte 0xFF, which is not UTF-8,
/// so the check that every block goes through finds it and knows its line.
pub struct Decoder<R> {
    encoded: BufReader<R>,
    decoder: Option<encoding_rs::Decoder>,
    decoded: io::Cursor<Vec<u8>>,
}

impl<R: Read> Decoder<R> {
    const BUFFER: usize = 64 << 10;

    pub fn new(encoded: R, encoding: &'static Encoding) -> Self {
        let decoder = Some(encoding.new_decoder_without_bom_handling());
        Self { encoded: BufReader::with_capacity(Self::BUFFER, encoded), decoder, decoded: io::Cursor::default() }
    }
}

impl<R: Read> Read for Decoder<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while let (true, Some(decoder)) = (self.decoded.fill_buf()?.is_empty(), &mut self.decoder) {
            let (encoded, decoded) = (self.encoded.fill_buf()?, self.decoded.get_mut());
            let last = encoded.is_empty();
            decoded.resize(Self::BUFFER, 0);
            let (result, read, written) = decoder.decode_to_utf8_without_replacement(encoded, decoded, last);
            decoded.truncate(written);
            match result {
                DecoderResult::Malformed(..) => decoded.push(0xFF),
                DecoderResult::InputEmpty if last => self.decoder = None,
                _ => {}
            }
            self.encoded.consume(read);
            self.decoded.set_position(0);
        }
        self.decoded.read(out)
    }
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
    match encoding.encode(&text) {
        // GBK's decoder also reads GB18030's four-byte characters, which its encoder cannot write.
        (_, _, true) if encoding == GBK => GB18030.encode(&text).0.into_owned().into(),
        (bytes, ..) => bytes.into_owned().into(),
    }
}
