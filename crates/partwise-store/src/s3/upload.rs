//! Writes an object, which appears whole or not at all. One piece is on its way while the next is filled.
//!
//! A piece is what S3 calls a part of a multipart upload.

use std::io::{self, Write};

use object_store::aws::AmazonS3;
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path as Key;
use object_store::{MultipartId, ObjectStoreExt};
use tokio::task::JoinHandle;

use super::{plain, send};
use crate::Upload;
use crate::network::{FIRST_ANSWER, runtime, wait, within};

pub struct NewObject {
    client: AmazonS3,
    key: Key,
    piece_size: PieceSize,
    piece: Vec<u8>,
    /// Begun once a first piece is full; a smaller object is a single request.
    multipart: Option<Multipart>,
    sending: Option<JoinHandle<object_store::Result<PartId>>>,
    sent: Vec<PartId>,
    has_failed: bool,
}

/// A multipart upload. Dropping it unfinished frees its pieces, which would otherwise be billed for ever.
pub struct Multipart {
    client: AmazonS3,
    key: Key,
    pub id: MultipartId,
    is_complete: bool,
}

pub const MOST_PIECES: u64 = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PieceSize {
    /// Starts at the least that S3 takes, and doubles often enough that its largest object, 5 TB, fits.
    Growing,
    Fixed(usize),
}

impl PieceSize {
    fn of_piece(self, index: usize) -> usize {
        match self {
            Self::Growing => (5 << 20) << (index / 1000).min(9),
            Self::Fixed(bytes) => bytes,
        }
    }
}

impl NewObject {
    pub fn new(client: AmazonS3, key: Key, piece_size: PieceSize) -> Self {
        let (piece, multipart, sending, sent) = Default::default();
        Self { client, key, piece_size, piece, multipart, sending, sent, has_failed: false }
    }

    fn send_piece(&mut self) -> io::Result<()> {
        if std::mem::replace(&mut self.has_failed, true) {
            return Err(io::Error::other("an earlier write to it failed"));
        }
        self.await_piece()?;
        if self.sent.len() as u64 == MOST_PIECES {
            return Err(io::Error::other(
                "it needs more than the 10,000 parts that S3 takes; raise PARTWISE_S3_PART_MIB",
            ));
        }
        let id = match &mut self.multipart {
            Some(multipart) => multipart.id.clone(),
            none => none.insert(Multipart::begin(&self.client, &self.key)?).id.clone(),
        };
        let (client, key, index) = (self.client.clone(), self.key.clone(), self.sent.len());
        let piece = std::mem::take(&mut self.piece).into();
        self.sending = Some(runtime()?.spawn(async move { client.put_part(&key, &id, index, piece).await }));
        self.has_failed = false;
        Ok(())
    }

    fn await_piece(&mut self) -> io::Result<()> {
        if let Some(sending) = self.sending.take() {
            self.sent.push(wait(async { sending.await?.map_err(plain) })?);
        }
        Ok(())
    }

    fn room(&self) -> usize {
        let index = self.sent.len() + usize::from(self.sending.is_some());
        self.piece_size.of_piece(index).saturating_sub(self.piece.len())
    }
}

impl Write for NewObject {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.room() == 0 || self.has_failed {
            self.send_piece()?;
        }
        let len = bytes.len().min(self.room());
        if len > self.piece.capacity() - self.piece.len() {
            self.piece.reserve_exact(self.piece.len().clamp(len, self.room()));
        }
        self.piece.extend_from_slice(&bytes[..len]);
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Upload for NewObject {
    fn finish(mut self: Box<Self>) -> io::Result<()> {
        if self.multipart.is_some() || self.has_failed {
            self.send_piece()?;
            self.await_piece()?;
        }
        match self.multipart.take() {
            Some(multipart) => multipart.complete(std::mem::take(&mut self.sent)),
            None => send(self.client.put(&self.key, std::mem::take(&mut self.piece).into())).map(drop),
        }
    }
}

impl Drop for NewObject {
    fn drop(&mut self) {
        if let Some(sending) = &self.sending {
            sending.abort();
        }
    }
}

impl Multipart {
    pub fn begin(client: &AmazonS3, key: &Key) -> io::Result<Self> {
        let id = send(client.create_multipart(key))?;
        Ok(Self { client: client.clone(), key: key.clone(), id, is_complete: false })
    }

    pub fn complete(mut self, pieces: Vec<PartId>) -> io::Result<()> {
        send(self.client.complete_multipart(&self.key, &self.id, pieces))?;
        self.is_complete = true;
        Ok(())
    }
}

impl Drop for Multipart {
    fn drop(&mut self) {
        if !self.is_complete {
            _ = wait(within(FIRST_ANSWER, "S3", self.client.abort_multipart(&self.key, &self.id)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_object_fits_in_pieces_that_s3_takes() {
        let pieces = (0..MOST_PIECES as usize).map(|index| PieceSize::Growing.of_piece(index) as u64);
        assert!(pieces.clone().all(|bytes| (5 << 20..=5 << 30).contains(&bytes)));
        assert!(pieces.sum::<u64>() > 5_000_000_000_000);
    }
}
