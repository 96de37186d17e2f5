//! Makes one file of a part's old rows and its new ones, as a run that had both would have written it.

use std::io::{self, Read, Write};

use partwise_base::{Result, Watch};
use partwise_store::Location;
use partwise_store::compress::{Codec, Packer};
use partwise_store::output::COMPRESSED_FLUSH_BYTES;

use super::digest::{Digest, Hashing};
use super::ledger::KeptFile;

pub struct Appending<'a> {
    pub output: &'a Location,
    pub codec: Option<Codec>,
    pub is_json_array: bool,
    pub watch: &'a Watch,
}

/// What comes before the new rows.
pub enum Before<'a> {
    Header(&'a [u8]),
    /// A file of the output that has rows.
    Rows(&'a KeptFile),
}

const ARRAY_START: &[u8] = b"[\n";
const ARRAY_END: &[u8] = b"\n]\n";

impl Appending<'_> {
    /// Writes `to`, and returns its length and digest. `new` is a part's text without its header.
    pub fn write(&self, before: Before, mut new: impl Read, to: &Location) -> Result<(u64, Digest)> {
        let mut written = Default::default();
        to.write_with(|file| {
            let mut out =
                Packing { appending: self, file: Hashing::new(file), packer: Packer::default(), text: vec![] };
            match before {
                Before::Header(header) => out.text.extend_from_slice(header),
                Before::Rows(old) => {
                    self.copy_old(old, &mut out)?;
                    if self.is_json_array {
                        out.text.truncate(out.text.len().saturating_sub(ARRAY_END.len()));
                        out.text.extend_from_slice(b",\n");
                        new.read_exact(&mut [0; ARRAY_START.len()])?;
                    }
                }
            }
            out.add(&mut new)?;
            written = out.finish()?;
            Ok(())
        })?;
        Ok(written)
    }

    pub fn unpack<'r>(&self, file: impl Read + Send + 'r) -> io::Result<Box<dyn Read + Send + 'r>> {
        match self.codec {
            Some(codec) => codec.decompress(file),
            None => Ok(Box::new(file)),
        }
    }

    /// A compressed file takes more members as it is. Only a small one is packed again, so that it stays one member.
    fn copy_old(&self, old: &KeptFile, out: &mut Packing<impl Write>) -> io::Result<()> {
        let open = || old.open(self.output).map_err(io::Error::other);
        let mut text = self.unpack(open()?)?;
        if self.is_json_array || self.codec.is_none_or(|codec| codec == Codec::Deflate) {
            return out.add(&mut text);
        }
        if text.take(COMPRESSED_FLUSH_BYTES as u64).read_to_end(&mut out.text)? == COMPRESSED_FLUSH_BYTES {
            out.text.clear();
            io::copy(&mut open()?, &mut out.file)?;
        }
        Ok(())
    }
}

struct Packing<'a, W> {
    appending: &'a Appending<'a>,
    file: Hashing<W>,
    packer: Packer,
    /// Not yet packed. It always has enough of the end to take an array's off.
    text: Vec<u8>,
}

impl<W: Write> Packing<'_, W> {
    fn add(&mut self, more: &mut impl Read) -> io::Result<()> {
        while more.take(COMPRESSED_FLUSH_BYTES as u64).read_to_end(&mut self.text)? > 0 {
            self.appending.watch.check().map_err(io::Error::other)?;
            if self.text.len() > COMPRESSED_FLUSH_BYTES + ARRAY_END.len() {
                self.pack(self.text.len() - ARRAY_END.len())?;
            }
        }
        Ok(())
    }

    fn pack(&mut self, len: usize) -> io::Result<()> {
        match self.appending.codec {
            Some(codec) => self.file.write_all(&self.packer.pack(codec, &self.text[..len])?)?,
            None => self.file.write_all(&self.text[..len])?,
        }
        self.text.drain(..len);
        Ok(())
    }

    fn finish(mut self) -> io::Result<(u64, Digest)> {
        if self.appending.is_json_array {
            self.pack(self.text.len().saturating_sub(ARRAY_END.len()))?;
        }
        self.pack(self.text.len())?;
        if let Some(end) = self.packer.end()? {
            self.file.write_all(&end)?;
        }
        Ok(self.file.len_and_digest())
    }
}
