//! Hadoop's framing of snappy and LZ4, which is not those projects' own.
//!
//! A block is its plain length, then chunks until that length is reached. A chunk is its packed length, then raw snappy
//! or LZ4. Lengths are four bytes, big-endian.

use std::io::{self, BufRead, Cursor, Read};

#[derive(Clone, Copy)]
pub enum Raw {
    Snappy,
    Lz4,
}

/// Hadoop unpacks a chunk into a buffer of 256 KiB.
const BLOCK_BYTES: usize = 128 << 10;
/// Keeps a damaged length from claiming gigabytes.
const LARGEST_CHUNK: usize = 64 << 20;

pub fn compress(raw: Raw, plain: &[u8]) -> io::Result<Vec<u8>> {
    let mut packed = if plain.is_empty() { vec![0; 4] } else { Vec::new() };
    for block in plain.chunks(BLOCK_BYTES) {
        let chunk = match raw {
            Raw::Snappy => snap::raw::Encoder::new().compress_vec(block)?,
            Raw::Lz4 => lz4_flex::block::compress(block),
        };
        packed.extend((block.len() as u32).to_be_bytes());
        packed.extend((chunk.len() as u32).to_be_bytes());
        packed.extend(chunk);
    }
    Ok(packed)
}

pub struct BlockDecoder<R> {
    raw: Raw,
    packed: R,
    chunk: Vec<u8>,
    plain: Cursor<Vec<u8>>,
    /// The plain bytes that the block's later chunks must give.
    owed: usize,
}

impl<R: BufRead> BlockDecoder<R> {
    pub fn new(raw: Raw, packed: R) -> Self {
        Self { raw, packed, chunk: Vec::new(), plain: Cursor::default(), owed: 0 }
    }

    fn length(&mut self) -> io::Result<usize> {
        let mut bytes = [0; 4];
        self.packed.read_exact(&mut bytes)?;
        Ok(u32::from_be_bytes(bytes) as usize)
    }

    fn unpack_chunk(&mut self) -> io::Result<()> {
        let damaged = || io::Error::other("it is damaged, or is not in Hadoop's block framing");
        let len = Some(self.length()?).filter(|&len| len <= LARGEST_CHUNK).ok_or_else(damaged)?;
        self.chunk.resize(len, 0);
        self.packed.read_exact(&mut self.chunk)?;
        self.plain.set_position(0);
        let plain = self.plain.get_mut();
        // Neither codec packs more than 255 bytes into one.
        plain.resize(self.owed.min(len.saturating_mul(255)).min(LARGEST_CHUNK), 0);
        let unpacked = match self.raw {
            Raw::Snappy => snap::raw::Decoder::new().decompress(&self.chunk, plain).ok(),
            Raw::Lz4 => lz4_flex::block::decompress_into(&self.chunk, plain).ok(),
        };
        plain.truncate(unpacked.ok_or_else(damaged)?);
        self.owed -= plain.len();
        Ok(())
    }
}

impl<R: BufRead> Read for BlockDecoder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.plain.fill_buf()?.is_empty() {
            if self.owed > 0 {
                self.unpack_chunk()?;
            } else if self.packed.fill_buf()?.is_empty() {
                break;
            } else {
                self.owed = self.length()?;
            }
        }
        self.plain.read(buffer)
    }
}
