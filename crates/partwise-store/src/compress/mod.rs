//! Compression, chosen by a file's extension. Every codec reads members laid end to end as one file,
//! which lets a part be written a buffer at a time with no compressor held open.

mod blocks;

use std::io::{self, BufRead, Read, Write};
use std::path::Path;

use blocks::Raw;
use flate2::bufread::{GzDecoder, ZlibDecoder};
use flate2::write::ZlibEncoder;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    Gzip,
    Zstd,
    Bzip2,
    Xz,
    /// A zlib stream: Hadoop's default.
    Deflate,
    Snappy,
    Lz4,
}

impl Codec {
    const ALL: [Self; 7] = [Self::Gzip, Self::Zstd, Self::Bzip2, Self::Xz, Self::Deflate, Self::Snappy, Self::Lz4];

    pub fn of(path: &Path) -> Option<Self> {
        let extension = path.extension()?;
        Self::ALL.into_iter().find(|codec| extension.eq_ignore_ascii_case(codec.extension()))
    }

    /// The file's name without its compression suffix.
    pub fn strip(path: &Path) -> &Path {
        Self::of(path).and(path.file_stem()).map_or(path, Path::new)
    }

    pub fn extension(self) -> &'static str {
        match self {
            Self::Gzip => "gz",
            Self::Zstd => "zst",
            Self::Bzip2 => "bz2",
            Self::Xz => "xz",
            Self::Deflate => "deflate",
            Self::Snappy => "snappy",
            Self::Lz4 => "lz4",
        }
    }

    /// A cut-off or damaged archive is a read error.
    pub fn decompress<'a>(self, packed: impl Read + Send + 'a) -> io::Result<Box<dyn Read + Send + 'a>> {
        let packed = io::BufReader::with_capacity(128 << 10, packed);
        Ok(match self {
            Self::Gzip => Box::new(PaddedGzDecoder(GzDecoder::new(Box::new(packed)))),
            Self::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(packed)?;
                // `zstd --long` uses windows of up to 2 GiB. Only a file that has one costs that memory.
                decoder.window_log_max(if usize::BITS == 64 { 31 } else { 30 })?;
                Box::new(decoder)
            }
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(packed)),
            // A file says how much memory it wants, here in KiB. `xz -9` asks for a quarter of this.
            Self::Xz => Box::new(lzma_rust2::XzReader::new_mem_limit(packed, true, 260 << 10)),
            Self::Deflate => Box::new(MultiZlibDecoder(ZlibDecoder::new(Box::new(packed)))),
            Self::Snappy => Box::new(blocks::BlockDecoder::new(Raw::Snappy, packed)),
            Self::Lz4 => Box::new(blocks::BlockDecoder::new(Raw::Lz4, packed)),
        })
    }

    /// One whole member.
    pub fn compress(self, plain: &[u8]) -> io::Result<Vec<u8>> {
        match self {
            Self::Gzip => {
                let mut member = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
                member.write_all(plain)?;
                member.finish()
            }
            Self::Zstd => {
                let mut compressor = zstd::bulk::Compressor::new(0)?;
                compressor.include_checksum(true)?;
                compressor.compress(plain)
            }
            Self::Bzip2 => {
                let mut member = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::default());
                member.write_all(plain)?;
                member.finish()
            }
            Self::Xz => {
                let mut member = lzma_rust2::XzWriter::new(Vec::new(), lzma_rust2::XzOptions::with_preset(1))?;
                member.write_all(plain)?;
                member.finish()
            }
            Self::Deflate => {
                let mut member = ZlibEncoder::new(Vec::new(), flate2::Compression::default());
                member.write_all(plain)?;
                member.finish()
            }
            Self::Snappy => blocks::compress(Raw::Snappy, plain),
            Self::Lz4 => blocks::compress(Raw::Lz4, plain),
        }
    }
}

/// Compresses one file, a buffer at a time. Each buffer is a member, except in zlib, whose usual readers stop after
/// the first member without a word.
#[derive(Default)]
pub struct Packer(Option<Box<ZlibEncoder<Vec<u8>>>>);

impl Packer {
    pub fn pack(&mut self, codec: Codec, plain: &[u8]) -> io::Result<Vec<u8>> {
        if codec != Codec::Deflate {
            return codec.compress(plain);
        }
        let stream = self.0.get_or_insert_with(|| ZlibEncoder::new(Vec::new(), flate2::Compression::default()).into());
        stream.write_all(plain)?;
        Ok(std::mem::take(stream.get_mut()))
    }

    /// The bytes that end the file, if it needs any.
    pub fn end(&mut self) -> io::Result<Option<Vec<u8>>> {
        self.0.take().map(|stream| stream.finish()).transpose()
    }
}

/// Reads every member of a gzip file, and passes over the zeros with which tapes and some archivers fill its last block.
struct PaddedGzDecoder<'a>(GzDecoder<Box<dyn BufRead + Send + 'a>>);

impl Read for PaddedGzDecoder<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let len = self.0.read(buffer)?;
            if len > 0 || buffer.is_empty() {
                return Ok(len);
            }
            let rest = self.0.get_mut();
            if matches!(rest.fill_buf()?.first(), None | Some(0)) {
                return skip_padding(rest).map(|()| 0);
            }
            self.0 = GzDecoder::new(std::mem::replace(rest, Box::new(io::empty())));
        }
    }
}

/// Zeros with more data after them are no padding: they may stand where members were lost.
fn skip_padding(rest: &mut dyn BufRead) -> io::Result<()> {
    loop {
        let bytes = rest.fill_buf()?;
        if bytes.iter().any(|&byte| byte != 0) {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "it has zeros where a gzip member should start"));
        }
        match bytes.len() {
            0 => return Ok(()),
            len => rest.consume(len),
        }
    }
}

struct MultiZlibDecoder<'a>(ZlibDecoder<Box<dyn BufRead + Send + 'a>>);

impl Read for MultiZlibDecoder<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let len = self.0.read(buffer)?;
            if len > 0 || buffer.is_empty() || self.0.get_mut().fill_buf()?.is_empty() {
                return Ok(len);
            }
            let rest = std::mem::replace(self.0.get_mut(), Box::new(io::empty()));
            self.0.reset(rest);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unpack(codec: Codec, packed: &[u8]) -> io::Result<Vec<u8>> {
        let mut plain = Vec::new();
        codec.decompress(packed)?.read_to_end(&mut plain)?;
        Ok(plain)
    }

    fn text() -> Vec<u8> {
        (0..30_000).flat_map(|number| format!("row {number}\n").into_bytes()).collect()
    }

    #[test]
    fn members_laid_end_to_end_are_one_file() {
        for codec in Codec::ALL {
            let members = [&text()[..], b"", b"last"].map(|plain| codec.compress(plain).unwrap());
            assert!(unpack(codec, &members.concat()).unwrap() == [&text()[..], b"last"].concat(), "{codec:?}");
        }
    }

    #[test]
    fn a_file_that_is_cut_off_or_has_a_tail_is_an_error() {
        for codec in Codec::ALL {
            let packed = codec.compress(&text()[..200]).unwrap();
            assert!((1..packed.len()).all(|len| unpack(codec, &packed[..len]).is_err()), "{codec:?}");
            assert!(unpack(codec, &[&packed[..], b"and some junk"].concat()).is_err(), "{codec:?}");
        }
    }

    #[test]
    fn zeros_may_end_a_gzip_file_but_not_stand_inside_it() {
        let (member, zeros) = (Codec::Gzip.compress(b"row\n").unwrap(), vec![0; 300_000]);
        assert_eq!(unpack(Codec::Gzip, &[&member[..], &member, &zeros].concat()).unwrap(), b"row\nrow\n");
        assert!(unpack(Codec::Gzip, &[&member[..], &zeros, &member].concat()).is_err());
        assert!(unpack(Codec::Gzip, &zeros).is_err());
    }

    #[test]
    fn zstd_with_a_long_window_is_read() {
        let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
        encoder.write_all(b"row\n").unwrap();
        let mut packed = encoder.finish().unwrap();
        // The frame's sixth byte states its window, here as 2 to the power of 30.
        packed[5] = (30 - 10) << 3;
        assert!(zstd::decode_all(&packed[..]).is_err());
        assert_eq!(unpack(Codec::Zstd, &packed).unwrap(), b"row\n");
    }

    #[test]
    fn a_deflate_file_is_one_zlib_stream() {
        let mut packer = Packer::default();
        let mut packed =
            [packer.pack(Codec::Deflate, &text()).unwrap(), packer.pack(Codec::Deflate, b"z").unwrap()].concat();
        packed.extend(packer.end().unwrap().unwrap());
        assert_eq!(io::copy(&mut ZlibDecoder::new(&packed[..]), &mut io::sink()).unwrap(), text().len() as u64 + 1);
    }
}
