//! Pairs on their way through Hadoop's shuffle, as Streaming's `rawbytes` records.
//!
//! A record's value is a batch of pairs, so Java handles few records and compares none of the job's keys. Its key is
//! the reducer's token, the map's number and the batch's number, so a reducer gets each map's pairs in order, map after
//! map. Every map sends every reducer an empty batch last: a reducer can prove that it has lost nothing.

use std::io::{self, Read, Write};

use partwise_base::{Error, Result};
use partwise_engine::{Pair, Shuffle};

/// As many as there are tokens.
pub const MOST_REDUCERS: u32 = 31u32.pow(4);
const BATCH_BYTES: usize = 256 << 10;

pub struct Sender<W> {
    out: W,
    map: u32,
    /// How many batches each reducer has been sent.
    sent: Vec<u32>,
    reducer: u32,
    batch: Vec<u8>,
}

impl<W: Write> Sender<W> {
    pub fn new(out: W, map: u32, reducers: u32) -> Self {
        Self { out, map, sent: vec![0; reducers as usize], reducer: 0, batch: Vec::new() }
    }

    /// Pairs must come in key order.
    #[inline]
    pub fn push(&mut self, reducer: u32, pair: Pair) -> Result {
        if !self.batch.is_empty() && (reducer != self.reducer || self.batch.len() >= BATCH_BYTES) {
            self.send()?;
        }
        self.reducer = reducer;
        pair.write(&mut self.batch);
        Ok(())
    }

    pub fn finish(mut self) -> Result {
        if !self.batch.is_empty() {
            self.send()?;
        }
        for reducer in 0..self.sent.len() as u32 {
            self.reducer = reducer;
            self.send()?;
        }
        self.out.flush().map_err(cannot_send)
    }

    fn send(&mut self) -> Result {
        let reducers = self.sent.len() as u32;
        let sent = &mut self.sent[self.reducer as usize];
        let len =
            i32::try_from(self.batch.len()).map_err(|_| Error::failed("a pair of 2 GiB is too much for Hadoop"))?;
        let head = [head(token(self.reducer, reducers), self.map, *sent).as_slice(), &[len.to_be_bytes()]].concat();
        self.out.write_all(head.as_flattened()).and_then(|()| self.out.write_all(&self.batch)).map_err(cannot_send)?;
        *sent += 1;
        self.batch.clear();
        Ok(())
    }
}

fn cannot_send(cause: io::Error) -> Error {
    Error::io("write to", "Hadoop's shuffle", cause)
}

/// Adds one run for each map to `shuffle`.
pub fn receive(mut records: impl Read, token: [u8; 4], maps: u32, shuffle: &Shuffle) -> Result {
    let cannot_read = |cause| Error::io("read from", "Hadoop's shuffle", cause);
    let garbled = || Error::failed("Hadoop's shuffle did not deliver what the maps sent; check the -D options");
    let mut batch = Vec::new();
    for map in 0..maps {
        let mut run = shuffle.run();
        for number in 0.. {
            let mut words = [[0; 4]; 5];
            records.read_exact(words.as_flattened_mut()).map_err(cannot_read)?;
            if words[..4] != head(token, map, number) {
                return Err(garbled());
            }
            batch.resize(u32::from_be_bytes(words[4]) as usize, 0);
            if batch.is_empty() {
                break;
            }
            records.read_exact(&mut batch).map_err(cannot_read)?;
            let mut rest = &batch[..];
            while !rest.is_empty() {
                let (pair, len) = Pair::read(rest).ok_or_else(garbled)?;
                run.push(pair)?;
                rest = &rest[len..];
            }
        }
        run.finish()?;
    }
    if records.read(&mut [0]).map_err(cannot_read)? == 0 { Ok(()) } else { Err(garbled()) }
}

/// A record's key, after its length.
fn head(token: [u8; 4], map: u32, batch: u32) -> [[u8; 4]; 4] {
    [12u32.to_be_bytes(), token, map.to_be_bytes(), batch.to_be_bytes()]
}

/// Four bytes that `BinaryPartitioner` sends to `reducer`. It hashes them as 31⁴ plus their value as digits of base 31.
pub fn token(reducer: u32, reducers: u32) -> [u8; 4] {
    let value = (reducer + reducers - MOST_REDUCERS % reducers) % reducers;
    [3, 2, 1, 0].map(|place| (value / 31u32.pow(place) % 31) as u8)
}

#[cfg(test)]
mod tests {
    use partwise_engine::{Parts, Settings, hash};

    use super::*;

    #[test]
    fn tokens_hash_to_their_reducers() {
        for reducers in [1, 2, 12, 31, 37, 1000, MOST_REDUCERS] {
            assert!(
                (0..reducers).all(|reducer| hash::part(hash::text(&token(reducer, reducers)), reducers) == reducer)
            );
        }
    }

    #[test]
    fn a_lost_or_repeated_record_is_an_error() {
        let mut records = Vec::new();
        let mut sender = Sender::new(&mut records, 0, 1);
        sender.push(0, Pair { key: b"key", group_len: 3, value: b"value" }).unwrap();
        sender.finish().unwrap();
        let (batch, end) = records.split_at(records.len() - 20);
        let passes = |records: &[&[u8]], maps| {
            let shuffle = Shuffle::new(Parts::ONE, None, &Settings::new(1, 1 << 20));
            receive(&records.concat()[..], token(0, 1), maps, &shuffle).is_ok()
        };
        assert!(passes(&[batch, end], 1));
        assert!(!passes(&[batch, end], 2));
        for wrong in [&[batch][..], &[end], &[batch, batch, end], &[batch, end, batch, end]] {
            assert!(!passes(wrong, 1));
        }
    }
}
