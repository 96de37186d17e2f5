//! A table's rows in memory, found by key. Joins and `lookup` share it.
//!
//! A key is its text fields and then its others, each as `value::key` writes it. A row is any bytes that tell their own
//! length, and the rows of one key lie end to end in the table's order.

use std::hash::BuildHasher;
use std::sync::OnceLock;

use foldhash::fast::FixedState;
use partwise_base::{Error, Result};
use partwise_engine::Table;
use partwise_engine::cache::{self, prefetch};
use partwise_engine::key::{Keys, put_text, take_text};

pub struct Index {
    keys: Table,
    /// Where each key's rows start in `bytes`, and where the last key's end.
    bounds: Vec<u32>,
    /// If it is not 0 there are no bounds: each key has so many bytes, which are its row's length and then its row.
    /// That saves each lookup a cache miss.
    stride: usize,
    bytes: Vec<u8>,
    has_unique_keys: bool,
    /// How many of a key's fields are text.
    texts: usize,
    /// A key's number by the hash of its loose form. It is made at the first miss.
    loose: OnceLock<foldhash::HashMap<u32, u32>>,
}

#[derive(Default)]
pub struct IndexBuilder {
    keys: Table,
    rows: Vec<u8>,
    /// For each row: where it ends, and its key's number.
    ends: Vec<u32>,
    owners: Vec<u32>,
    numbers: Vec<u32>,
}

impl IndexBuilder {
    /// Adds one of `rows` for each of `keys`.
    pub fn add(&mut self, keys: &Keys, rows: &Keys) -> Result {
        self.check_room(rows)?;
        self.keys.number(keys, &mut self.numbers);
        self.owners.extend_from_slice(&self.numbers);
        let mut end = self.rows.len();
        for row in rows.iter() {
            end += row.len();
            self.ends.push(end as u32);
        }
        self.rows.extend_from_slice(&rows.bytes);
        Ok(())
    }

    /// Adds the rows whose keys are new. It stops at one that differs from its key's row, and returns its place.
    pub fn add_unique(&mut self, keys: &Keys, rows: &Keys) -> Result<Option<(usize, &[u8])>> {
        self.check_room(rows)?;
        self.keys.number(keys, &mut self.numbers);
        for (at, (&number, row)) in self.numbers.iter().zip(rows.iter()).enumerate() {
            let Some(&end) = self.ends.get(number as usize) else {
                self.rows.extend_from_slice(row);
                self.ends.push(self.rows.len() as u32);
                continue;
            };
            let earlier = number.checked_sub(1).map_or(0, |before| self.ends[before as usize]) as usize..end as usize;
            if self.rows[earlier.clone()] != *row {
                return Ok(Some((at, &self.rows[earlier])));
            }
        }
        Ok(None)
    }

    fn check_room(&self, rows: &Keys) -> Result {
        if self.rows.len() + rows.bytes.len() > u32::MAX as usize {
            return Err(Error::failed("a table that is held in memory can have 4 GiB of values"));
        }
        Ok(())
    }

    /// The most that it will have taken, once it is finished.
    pub fn memory(&self) -> usize {
        let copies = if self.has_unique_keys() { 1 } else { 2 };
        self.keys.memory() + copies * self.rows.len() + 8 * self.ends.len()
    }

    fn has_unique_keys(&self) -> bool {
        self.keys.len() == self.ends.len()
    }

    pub fn finish(mut self, texts: usize) -> Index {
        if self.has_unique_keys() {
            self.owners = Vec::new();
            self.ends.insert(0, 0);
            let (keys, loose) = (self.keys, OnceLock::new());
            let (bounds, stride, bytes) = evenly_spaced(self.ends, self.rows);
            return Index { keys, bounds, stride, bytes, has_unique_keys: true, texts, loose };
        }
        let spans = || std::iter::once(&0).chain(&self.ends).zip(&self.ends).zip(&self.owners);
        // A counting sort. Each key's entry, one place late, moves from where its rows start to where they end.
        let mut bounds = vec![0; self.keys.len() + 2];
        for ((start, end), &owner) in spans() {
            bounds[owner as usize + 2] += end - start;
        }
        for at in 1..bounds.len() {
            bounds[at] += bounds[at - 1];
        }
        let mut bytes = vec![0; self.rows.len()];
        for ((&start, &end), &owner) in spans() {
            let (row, next) = (&self.rows[start as usize..end as usize], &mut bounds[owner as usize + 1]);
            bytes[*next as usize..][..row.len()].copy_from_slice(row);
            *next += end - start;
        }
        bounds.pop();
        Index { keys: self.keys, bounds, stride: 0, bytes, has_unique_keys: false, texts, loose: OnceLock::new() }
    }
}

/// Gives short rows a stride in place of their bounds.
fn evenly_spaced(bounds: Vec<u32>, rows: Vec<u8>) -> (Vec<u32>, usize, Vec<u8>) {
    let longest = bounds.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or(0) as usize;
    let (stride, count) = ((longest + 1).next_power_of_two(), bounds.len() - 1);
    if stride > 32 || stride * count > 1 << 31 {
        return (bounds, 0, rows);
    }
    let mut bytes = Vec::new();
    cache::reserve(&mut bytes, stride * count);
    bytes.resize(stride * count, 0);
    for (room, pair) in bytes.chunks_exact_mut(stride).zip(bounds.windows(2)) {
        let row = &rows[pair[0] as usize..pair[1] as usize];
        room[0] = row.len() as u8;
        room[1..=row.len()].copy_from_slice(row);
    }
    (Vec::new(), stride, bytes)
}

impl Index {
    /// Sets `numbers` to what [`Self::rows`] takes for each of a batch of keys: `u32::MAX` for one that is not there.
    pub fn find(&self, keys: &Keys, numbers: &mut Vec<u32>) {
        let (bytes, bounds, stride) = (&self.bytes[..], &self.bounds[..], self.stride);
        if stride > 0 {
            return self.keys.find(keys, numbers, move |number| prefetch(bytes, number * stride));
        }
        self.keys.find(keys, numbers, move |number| prefetch(bounds, number));
        if bytes.len() > 256 << 10 {
            let starts = numbers.iter().filter_map(|&number| bounds.get(number as usize));
            cache::touch(starts.clone().map(|&start| start as u8));
            cache::touch(starts.filter_map(|&start| bytes.get(start as usize).copied()));
        }
    }

    /// Empty for a key that was not found.
    #[inline]
    pub fn rows(&self, number: u32) -> &[u8] {
        if self.stride > 0 {
            return match self.bytes.get(number as usize * self.stride..) {
                Some([len, row @ ..]) => &row[..usize::from(*len)],
                _ => &[],
            };
        }
        match self.bounds.get(number as usize..) {
            Some(&[start, end, ..]) => &self.bytes[start as usize..end as usize],
            _ => &[],
        }
    }

    pub fn has_unique_keys(&self) -> bool {
        self.has_unique_keys
    }

    /// Turns each number into the offset of its row's second byte in the bytes that it returns. `u32::MAX` stays.
    pub fn locate_values(&self, numbers: &mut [u32]) -> &[u8] {
        let stride = self.stride as u32;
        for number in numbers {
            *number = match stride {
                _ if *number == u32::MAX => u32::MAX,
                0 => self.bounds[*number as usize] + 1,
                _ => (*number << stride.trailing_zeros()) + 2,
            };
        }
        &self.bytes
    }

    pub fn rows_of(&self, key: &[u8]) -> &[u8] {
        self.keys.find_one(key).map_or(&[], |number| self.rows(number))
    }

    /// Each key with its rows.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        (0..self.keys.len()).map(|number| (self.keys.key(number), self.rows(number as u32)))
    }

    /// A key that `key` would match but for blanks, case or leading zeros.
    pub fn near(&self, key: &[u8], loose: &mut Loose) -> Option<&[u8]> {
        if self.texts == 0 {
            return None;
        }
        let hash = |key: &[u8]| FixedState::default().hash_one(key) as u32;
        let by_hash = self.loose.get_or_init(|| {
            let numbered = self.iter().zip(0..);
            numbered.map(|((key, _), number)| (hash(loose.form(key, self.texts)), number)).collect()
        });
        let candidate = self.keys.key(*by_hash.get(&hash(loose.form(key, self.texts)))? as usize);
        (Loose::default().form(candidate, self.texts) == loose.key).then_some(candidate)
    }
}

/// Buffers for making a key's loose form, in which its texts have no outer blanks, capitals or leading zeros.
#[derive(Default)]
pub struct Loose {
    key: Vec<u8>,
    text: Vec<u8>,
}

impl Loose {
    pub fn form(&mut self, mut key: &[u8], texts: usize) -> &[u8] {
        self.key.clear();
        for _ in 0..texts {
            self.text.clear();
            take_text(&mut key, &mut self.text);
            self.text.make_ascii_lowercase();
            let mut text = str::from_utf8(&self.text).unwrap_or_default().trim();
            while text.len() > 1 && text.starts_with('0') {
                text = &text[1..];
            }
            if text.is_ascii() {
                put_text(&mut self.key, text.as_bytes());
            } else {
                put_text(&mut self.key, text.to_lowercase().as_bytes());
            }
        }
        self.key.extend_from_slice(key);
        &self.key
    }
}

/// The text fields of a key, for a message.
pub fn describe_texts(mut key: &[u8], texts: usize) -> String {
    let mut described = Vec::new();
    for at in 0..texts {
        described.extend_from_slice(if at == 0 { b"" } else { b", " });
        take_text(&mut key, &mut described);
    }
    String::from_utf8_lossy(&described).into()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn batch<'a>(items: impl Iterator<Item = &'a String>) -> Keys {
        let mut keys = Keys::default();
        for item in items {
            put_text(&mut keys.bytes, item.as_bytes());
            keys.end();
        }
        keys
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn it_finds_what_a_map_does(
            rows in prop::collection::vec(("(x{20})?[a-f]{1,4}", "[0-9]{0,9}([0-9]{30})?"), 0..300),
            [are_unique, are_short] in any::<[bool; 2]>(),
            probes in prop::collection::vec("(x{20})?[a-f]{1,3}", 0..300),
        ) {
            let (mut builder, mut rows, mut seen) = (IndexBuilder::default(), rows, std::collections::HashSet::new());
            rows.retain(|(key, value)| (seen.insert(key.clone()) || !are_unique) && (value.len() < 30 || !are_short));
            for some in rows.chunks(70) {
                builder.add(&batch(some.iter().map(|row| &row.0)), &batch(some.iter().map(|row| &row.1))).unwrap();
            }
            let (index, mut plain, mut numbers) = (builder.finish(1), BTreeMap::<_, Vec<u8>>::new(), Vec::new());
            for (key, value) in &rows {
                put_text(plain.entry(key).or_default(), value.as_bytes());
            }
            let keys = batch(probes.iter());
            index.find(&keys, &mut numbers);
            for ((probe, key), number) in probes.iter().zip(keys.iter()).zip(numbers) {
                let expected = plain.get(probe).map_or(&[][..], Vec::as_slice);
                prop_assert_eq!(index.rows(number), expected);
                prop_assert_eq!(index.rows_of(key), expected);
            }
        }
    }
}
