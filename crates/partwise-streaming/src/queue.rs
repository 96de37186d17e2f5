//! Rows that wait their turn, first in first out. Beyond two buffers they wait in a file that has no name.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::path::Path;

use partwise_engine::Pair;
use partwise_platform::disk::FileExt;

pub struct PairQueue<'a> {
    /// The oldest rows, of which `taken` bytes are gone. Those in the file follow, then those in `back`.
    front: Vec<u8>,
    taken: usize,
    /// The offset and length of each buffer in the file.
    spilled: VecDeque<(u64, usize)>,
    file: Option<File>,
    back: Vec<u8>,
    buffer_bytes: usize,
    folder: &'a Path,
}

impl<'a> PairQueue<'a> {
    pub fn new(buffer_bytes: usize, folder: &'a Path) -> Self {
        Self {
            front: Vec::new(),
            taken: 0,
            spilled: VecDeque::new(),
            file: None,
            back: Vec::new(),
            buffer_bytes,
            folder,
        }
    }

    #[inline]
    pub fn push(&mut self, key: &[u8], value: &[u8]) -> io::Result<()> {
        Pair { key, group_len: 0, value }.write(&mut self.back);
        if self.back.len() > self.buffer_bytes {
            let file = match &mut self.file {
                Some(file) => file,
                none => none.insert(tempfile::tempfile_in(self.folder)?),
            };
            let offset = self.spilled.back().map_or(0, |&(offset, len)| offset + len as u64);
            file.write_all_at(&self.back, offset)?;
            self.spilled.push_back((offset, self.back.len()));
            self.back.clear();
        }
        Ok(())
    }

    #[inline]
    pub fn pop(&mut self) -> io::Result<Option<Pair<'_>>> {
        if self.taken == self.front.len() {
            self.taken = 0;
            self.front.clear();
            if let Some(((offset, len), file)) = self.spilled.pop_front().zip(self.file.as_ref()) {
                self.front.resize(len, 0);
                file.read_exact_at(&mut self.front, offset)?;
            } else {
                std::mem::swap(&mut self.front, &mut self.back);
            }
        }
        Ok(Pair::read(&self.front[self.taken..]).map(|(pair, len)| {
            self.taken += len;
            pair
        }))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(300) })]

        #[test]
        fn it_agrees_with_a_deque(steps in prop::collection::vec(prop::option::of("[a-z]{0,9}"), 0..200), bytes in 0..40usize) {
            let folder = std::env::temp_dir();
            let (mut queue, mut model) = (PairQueue::new(bytes, &folder), VecDeque::new());
            for step in &steps {
                match step {
                    Some(text) => queue.push(b"key", model.push_back_mut(text.as_bytes())).unwrap(),
                    None => prop_assert_eq!(queue.pop().unwrap().map(|pair| pair.value), model.pop_front()),
                }
            }
        }
    }
}
