//! The way round the shuffle for rows that are only copied: each block's rows are dealt to their parts, and blocks
//! take turns to add them to the files.

use std::sync::Arc;

use partwise_io::Result;
use partwise_io::output::{PartFile, PartFiles};

use crate::key::Keys;
use crate::turns::Turns;
use crate::{Shuffle, Table};

pub struct Direct<'a> {
    files: &'a PartFiles,
    turns: &'a Turns,
    parts: Table,
    numbers: Vec<u32>,
    piles: Vec<Pile>,
    /// The piles that this block has added to.
    used: Vec<u32>,
    due: Vec<u32>,
}

struct Pile {
    file: Arc<PartFile>,
    bytes: Vec<u8>,
    rows: u64,
}

impl<'a> Direct<'a> {
    pub fn new(files: &'a PartFiles, turns: &'a Turns) -> Self {
        let (parts, numbers, piles, used, due) = Default::default();
        Self { files, turns, parts, numbers, piles, used, due }
    }

    #[inline]
    pub fn deal<'r>(&mut self, shuffle: &Shuffle, prefixes: &Keys, row: impl Fn(usize) -> &'r [u8]) -> Result {
        self.parts.number(prefixes, &mut self.numbers);
        for number in self.piles.len()..self.parts.len() {
            let prefix = self.parts.key(number);
            shuffle.add_name(prefix)?;
            self.piles.push(Pile { file: self.files.part(&shuffle.parts.part(prefix)), bytes: Vec::new(), rows: 0 });
        }
        for (index, &number) in self.numbers.iter().enumerate() {
            let pile = &mut self.piles[number as usize];
            if pile.rows == 0 {
                self.used.push(number);
            }
            pile.rows += 1;
            pile.bytes.extend_from_slice(row(index));
        }
        Ok(())
    }

    pub fn end_block(&mut self, sequence: u64) -> Result {
        self.turns.wait(sequence)?;
        // With thousands of parts, piles that kept their largest size would outgrow the block many times over.
        let keeps_room = self.piles.len() <= 32;
        for number in self.used.drain(..) {
            let pile = &mut self.piles[number as usize];
            if self.files.append(&pile.file, &pile.bytes, std::mem::take(&mut pile.rows)) {
                self.due.push(number);
            }
            if keeps_room { pile.bytes.clear() } else { pile.bytes = Vec::new() }
        }
        self.turns.pass();
        self.due.drain(..).try_for_each(|number| self.files.flush(&self.piles[number as usize].file))?;
        self.files.keep_within_limit()
    }
}
