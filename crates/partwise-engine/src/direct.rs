//! The way round the shuffle for rows that are only copied: each block's rows are dealt to their parts, and blocks
//! take turns to add them to the files. Once there are too many parts to buffer, later blocks go through the shuffle.

use std::sync::{Arc, OnceLock};

use partwise_base::Result;
use partwise_store::output::{OpenPart, PartFiles};

use crate::key::Keys;
use crate::turns::Turns;
use crate::{Budget, Shuffle, Table};

/// What all threads share.
pub struct Bypass<'a> {
    pub files: &'a PartFiles,
    pub budget: Budget,
    pub turns: Turns,
    /// The first block that goes through the shuffle.
    pub end: OnceLock<u64>,
}

/// With less room than this for each part, opening its file again and again costs more than a sort.
const LEAST_BUFFER: usize = 16 << 10;

pub struct Direct<'a> {
    bypass: &'a Bypass<'a>,
    /// The block being dealt, and how many of its bytes are in the piles.
    sequence: u64,
    piled_bytes: usize,
    parts: Table,
    numbers: Vec<u32>,
    piles: Vec<PartPile>,
    /// The piles that this block has added to.
    used: Vec<u32>,
    due: Vec<u32>,
}

struct PartPile {
    file: Arc<OpenPart>,
    bytes: Vec<u8>,
    rows: u64,
}

impl<'a> Direct<'a> {
    pub fn new(bypass: &'a Bypass) -> Self {
        let (parts, numbers, piles, used, due) = Default::default();
        Self { bypass, sequence: 0, piled_bytes: 0, parts, numbers, piles, used, due }
    }

    /// Returns whether this block's rows can still go round the shuffle.
    pub fn begin_block(&mut self, sequence: u64) -> bool {
        self.sequence = sequence;
        self.bypass.end.get().is_none_or(|&end| sequence < end)
    }

    #[inline]
    pub fn deal<'r>(&mut self, shuffle: &Shuffle, prefixes: &Keys, row: impl Fn(usize) -> &'r [u8]) -> Result {
        self.parts.number(prefixes, &mut self.numbers);
        for number in self.piles.len()..self.parts.len() {
            let prefix = self.parts.key(number);
            shuffle.add_name(prefix)?;
            self.piles.push(PartPile {
                file: self.bypass.files.part(&shuffle.parts.part(prefix)),
                bytes: Vec::new(),
                rows: 0,
            });
        }
        for (index, &number) in self.numbers.iter().enumerate() {
            let pile = &mut self.piles[number as usize];
            if pile.rows == 0 {
                self.used.push(number);
            }
            pile.rows += 1;
            let row = row(index);
            pile.bytes.extend_from_slice(row);
            self.piled_bytes += row.len();
        }
        // A block may give any number of rows, so its turn may have to start before its end.
        if self.piled_bytes > self.bypass.budget.waiting_rows() {
            shuffle.watch.check()?;
            self.append()?;
            self.flush()?;
        }
        Ok(())
    }

    pub fn end_block(&mut self) -> Result {
        self.append()?;
        self.bypass.turns.pass();
        self.flush()
    }

    /// Waits for the block's turn, and moves the piles to the files' buffers.
    fn append(&mut self) -> Result {
        let Bypass { files, budget, turns, end } = self.bypass;
        turns.wait(self.sequence)?;
        if files.count() * LEAST_BUFFER > budget.file_buffers {
            // Every other thread may have begun a block, but no later one can be begun until this turn is passed on.
            end.get_or_init(|| self.sequence + budget.threads as u64);
        }
        // With thousands of parts, piles that kept their largest size would outgrow the block many times over.
        let keeps_room = self.piles.len() <= 32;
        for number in self.used.drain(..) {
            let pile = &mut self.piles[number as usize];
            if files.append(&pile.file, &pile.bytes, std::mem::take(&mut pile.rows)) {
                self.due.push(number);
            }
            if keeps_room { pile.bytes.clear() } else { pile.bytes = Vec::new() }
        }
        self.piled_bytes = 0;
        Ok(())
    }

    fn flush(&mut self) -> Result {
        for number in self.due.drain(..) {
            self.bypass.files.flush(&self.piles[number as usize].file)?;
        }
        self.bypass.files.keep_within_limit()
    }
}
