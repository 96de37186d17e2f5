//! Compression, chosen by a file's extension. Every codec reads members laid end to end as one file,
//! which lets a part be written a buffer at a time with no compressor held open.

use std::io::{self, Read, Write};
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    Gzip,
    Zstd,
    Bzip2,
}

impl Codec {
    const ALL: [Self; 3] = [Self::Gzip, Self::Zstd, Self::Bzip2];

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
        }
    }

    /// A cut-off or damaged archive is a read error.
    pub fn decompress<'a>(self, packed: impl Read + Send + 'a) -> io::Result<Box<dyn Read + Send + 'a>> {
        let packed = io::BufReader::with_capacity(128 << 10, packed);
        Ok(match self {
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(packed)),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(packed)?),
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(packed)),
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
        }
    }
}
