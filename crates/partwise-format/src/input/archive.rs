//! Zip archives, whose members are read like a folder's files. A member's name is only ever shown, and never becomes
//! a path; its bytes are unpacked as they are read.

use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use flate2::CrcReader;
use flate2::bufread::DeflateDecoder;
use partwise_base::{Error, Remedy, Result};
use partwise_store::{Location, Sequential};
use zip::{CompressionMethod, ZipArchive};

use super::{Origin, Source, Stream};

#[derive(Clone, Debug)]
pub struct Member {
    pub archive: Location,
    /// Unpacked.
    pub len: u64,
    header_start: u64,
    packed_len: u64,
    is_deflated: bool,
    crc: u32,
}

pub fn is_archive(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("zip"))
}

/// `None` for a workbook, which is a zip archive too.
pub fn members(archive: &Location) -> Result<Option<Vec<Source>>> {
    let refuse = |cause: &dyn std::fmt::Display| Error::failed(format_args!("cannot read {archive}: {cause}"));
    let index = ZipArchive::new(BufReader::with_capacity(64 << 10, Seekable(archive.read()?)));
    let index = index.map_err(|cause| refuse(&cause))?;
    if index.index_for_name("xl/workbook.xml").is_some() {
        return Ok(None);
    } else if index.has_duplicate_names() {
        return Err(refuse(&"two of its members have one name"));
    }
    let mut members = Vec::new();
    for at in 0..index.len() {
        let entry = index.by_index_data(at).map_err(|cause| refuse(&cause))?;
        let name = String::from_utf8_lossy(entry.name_raw()).replace('\\', "/").replace(char::is_control, "?");
        let is_hidden = |part: &str| part.starts_with(['.', '_']) && part != "." && part != "..";
        if entry.is_dir() || name.split('/').any(is_hidden) {
            continue;
        }
        let is_deflated = entry.compression() == CompressionMethod::DEFLATE;
        let problems = [
            (entry.encrypted(), "has a password"),
            (entry.is_symlink(), "is a link"),
            (!is_deflated && entry.compression() != CompressionMethod::STORE, "is not compressed by plain Deflate"),
        ];
        if let Some((_, problem)) = problems.into_iter().find(|(has, _)| *has) {
            return Err(refuse(&format_args!("{name} {problem}")).advising(Remedy::other("unpack the archive first")));
        }
        let (len, header_start, packed_len) = (entry.size(), entry.header_start(), entry.compressed_size());
        let member =
            Member { archive: archive.clone(), len, header_start, packed_len, is_deflated, crc: entry.crc32() };
        members.push(Source::new(format_args!("{archive}/{name}"), Origin::Member(Box::new(member))));
    }
    Ok(Some(members))
}

impl Member {
    /// The library's own reader borrows the archive, and so could not outlive this call.
    pub(super) fn open(&self) -> io::Result<Stream> {
        let Sequential { file, range } = self.archive.read().map_err(io::Error::other)?;
        // The member's own header ends with the lengths of two fields that follow it, and then come its bytes.
        let mut header = [0; 30];
        file.read_at(self.header_start, &mut header)?;
        let length = |at: usize| u64::from(u16::from_le_bytes([header[at], header[at + 1]]));
        let start = self.header_start + 30 + length(26) + length(28);
        let end =
            start.checked_add(self.packed_len).filter(|&end| end <= range.end && header.starts_with(b"PK\x03\x04"));
        let packed = Sequential::new(file, start..end.ok_or_else(damaged)?).buffered();
        let unpacked: Stream = if self.is_deflated { Box::new(DeflateDecoder::new(packed)) } else { Box::new(packed) };
        Ok(Box::new(CheckedMember { unpacked: CrcReader::new(unpacked), left: self.len, crc: self.crc }))
    }
}

fn damaged() -> io::Error {
    io::Error::other(Error::failed("its archive is damaged"))
}

/// Holds a member to the length and the checksum in its archive's index.
struct CheckedMember {
    unpacked: CrcReader<Stream>,
    left: u64,
    crc: u32,
}

impl Read for CheckedMember {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.unpacked.read(buffer)?;
        self.left = self.left.checked_sub(len as u64).ok_or_else(damaged)?;
        if len == 0 && !buffer.is_empty() && (self.left > 0 || self.unpacked.crc().sum() != self.crc) {
            return Err(damaged());
        }
        Ok(len)
    }
}

struct Seekable(Sequential);

impl Read for Seekable {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Seek for Seekable {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let range = &mut self.0.range;
        let place = match to {
            SeekFrom::Start(place) => Some(place),
            SeekFrom::End(offset) => range.end.checked_add_signed(offset),
            SeekFrom::Current(offset) => range.start.checked_add_signed(offset),
        };
        range.start = place.ok_or(io::ErrorKind::InvalidInput)?.min(range.end);
        Ok(range.start)
    }
}
