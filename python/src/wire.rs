//! What passes between the engine and a worker: frames, each with a kind and a length.
//!
//! The engine sends one request, and then reads replies until `Done` or `Failed`. So neither side ever waits to write
//! while the other does, and neither holds more than one request. Both run the same build, and trust each other's bytes.

use std::io::{self, Read};

/// A worker writes this before its first reply. Whatever comes earlier was printed while Python started.
pub const GREETING: &[u8] = b"\0partwise worker\n";

/// A frame is sent once it is about this large.
pub const FRAME_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MessageKind {
    /// The first request: the pickled functions. It has no reply.
    Job,
    /// The bytes that totals may take, whether to stop at a bad row, and the fields in a row. Then each row's position
    /// and fields.
    Map,
    /// Asks for the totals that the worker still holds.
    Finish,
    /// Whether the last group goes on in the next request. Then for each pair its key, which is empty unless it starts
    /// a group, and its value.
    Reduce,
    /// Lets the worker exit. It has no reply.
    Stop,
    /// Pairs for the shuffle, as the engine writes them.
    Pairs,
    /// Whole lines of a part.
    Lines,
    /// A [`Failure`] that `--max-bad` can set aside.
    BadRow,
    Warning,
    /// A [`Failure`] that ends the job.
    Failed,
    /// After a `Map`, it says how many rows gave no pair.
    Done,
}

const KINDS: [MessageKind; 11] = {
    use MessageKind::*;
    [Job, Map, Finish, Reduce, Stop, Pairs, Lines, BadRow, Warning, Failed, Done]
};

pub struct Message {
    pub kind: MessageKind,
    pub bytes: Vec<u8>,
}

impl Message {
    pub fn head(kind: MessageKind, len: usize) -> [u8; 9] {
        let mut head = [kind as u8; 9];
        head[1..].copy_from_slice(&(len as u64).to_le_bytes());
        head
    }

    pub fn read(input: &mut impl Read) -> io::Result<Self> {
        let mut head = [0; 9];
        input.read_exact(&mut head)?;
        let kind = *KINDS.get(usize::from(head[0])).ok_or(io::ErrorKind::InvalidData)?;
        let len = take_word(&mut &head[1..]);
        let mut bytes = Vec::with_capacity(len.min(4 * FRAME_BYTES as u64) as usize);
        if (input.take(len).read_to_end(&mut bytes)? as u64) < len {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(Self { kind, bytes })
    }
}

pub struct Failure {
    /// Its index in the request, if one row is at fault.
    pub row: Option<usize>,
    pub cause: String,
    /// Empty unless the job's own code raised one.
    pub exception: Vec<u8>,
}

impl Failure {
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        put_number(&mut bytes, self.row.map_or(0, |row| row as u64 + 1));
        put_bytes(&mut bytes, self.cause.as_bytes());
        put_bytes(&mut bytes, &self.exception);
        bytes
    }

    pub fn from_bytes(mut bytes: &[u8]) -> Self {
        let row = (take_number(&mut bytes) as usize).checked_sub(1);
        let cause = String::from_utf8_lossy(take_bytes(&mut bytes)).into();
        Self { row, cause, exception: take_bytes(&mut bytes).into() }
    }
}

/// Seven bits to a byte, the lowest first.
#[inline]
pub fn put_number(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

#[inline]
pub fn take_number(bytes: &mut &[u8]) -> u64 {
    let (mut number, mut shift) = (0, 0);
    loop {
        let byte = take(bytes, 1)[0];
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return number;
        }
        shift += 7;
    }
}

#[inline]
pub fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_number(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

#[inline]
pub fn take_bytes<'a>(bytes: &mut &'a [u8]) -> &'a [u8] {
    let len = take_number(bytes);
    take(bytes, len as usize)
}

#[inline]
pub fn take_word(bytes: &mut &[u8]) -> u64 {
    let word = take(bytes, 8);
    u64::from_le_bytes(std::array::from_fn(|at| word[at]))
}

#[inline]
pub fn take<'a>(bytes: &mut &'a [u8], len: usize) -> &'a [u8] {
    let taken;
    (taken, *bytes) = bytes.split_at(len);
    taken
}
