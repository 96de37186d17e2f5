//! Checksums that outlive a run. They are XXH3 with 128 bits, which must never change.

use std::fmt;
use std::io::{self, Read, Write};

use serde::{Deserialize, Serialize};
pub use xxhash_rust::xxh3::Xxh3Default as Hasher;

/// It is stored as 32 hexadecimal digits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Digest(u128);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self(xxhash_rust::xxh3::xxh3_128(bytes))
    }

    /// Of what `hasher` has been given so far.
    pub fn so_far(hasher: &Hasher) -> Self {
        Self(hasher.digest128())
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        digest.to_string()
    }
}

impl TryFrom<String> for Digest {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        u128::from_str_radix(&text, 16).map(Self)
    }
}

/// A reader or a writer that hashes and counts what passes through it.
pub struct Hashing<T> {
    inner: T,
    hasher: Hasher,
    len: u64,
}

impl<T> Hashing<T> {
    pub fn new(inner: T) -> Self {
        Self { inner, hasher: Hasher::new(), len: 0 }
    }

    pub fn len_and_digest(&self) -> (u64, Digest) {
        (self.len, Digest::so_far(&self.hasher))
    }

    fn note(&mut self, bytes: &[u8]) {
        self.hasher.update(bytes);
        self.len += bytes.len() as u64;
    }
}

impl<T: Read> Read for Hashing<T> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.inner.read(buffer).inspect(|&len| self.note(&buffer[..len]))
    }
}

impl<T: Write> Write for Hashing<T> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.inner.write(bytes).inspect(|&len| self.note(&bytes[..len]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digests_are_those_of_xxh3_however_the_bytes_arrive() {
        assert_eq!(Digest::of(b"").to_string(), "99aa06d3014798d86001c324468d497f");
        let bytes: Vec<_> = (0..5000).map(|number| (number % 251) as u8).collect();
        let mut hashing = Hashing::new(io::sink());
        for chunk in bytes.chunks(333) {
            hashing.write_all(chunk).unwrap();
        }
        assert_eq!(hashing.len_and_digest(), (5000, Digest::of(&bytes)));
    }
}
