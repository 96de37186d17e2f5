//! Text that is made a piece at a time, as a reader. Once it has failed it fails for good, and never seems to end.

use std::io::{self, Cursor, Read};

use partwise_base::{Error, Result};

/// A piece ends with the first row that takes it past this.
pub const PIECE_BYTES: usize = 64 << 10;

pub struct Pieces<F> {
    /// Adds the next rows to an empty buffer, or nothing at the end.
    make: F,
    piece: Cursor<Vec<u8>>,
    failure: Option<Error>,
}

impl<F: FnMut(&mut Vec<u8>) -> Result> Pieces<F> {
    pub fn new(first: Vec<u8>, make: F) -> Self {
        Self { make, piece: Cursor::new(first), failure: None }
    }
}

impl<F: FnMut(&mut Vec<u8>) -> Result> Read for Pieces<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.failure.is_none() && self.piece.position() == self.piece.get_ref().len() as u64 {
            self.piece.set_position(0);
            self.piece.get_mut().clear();
            self.failure = (self.make)(self.piece.get_mut()).err();
        }
        match &self.failure {
            Some(failure) => Err(io::Error::other(failure.clone())),
            None => self.piece.read(buffer),
        }
    }
}
