//! Turns a row group into blocks: of typed columns for a job that takes those, or else of rows spelled as CSV.

use std::sync::{Arc, LazyLock, Mutex};

use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use partwise_base::{Error, Result, Watch, lock, quoted};

use super::leaf::Leaf;
use super::pages::Fetcher;
use super::read::ParquetFile;
use crate::input::{Block, Pace, Row, Section, TypedColumn, WordType};
use crate::table::guard::{Attempt, Guarded};
use crate::table::spelling::push_text;

/// Few enough that a block's columns stay in the cache.
const BATCH_ROWS: usize = 4096;
/// What the library and a batch take for each leaf, apart from its pages.
const LEAF_BYTES: usize = 16 << 10;
/// Pages of the usual size are read under any `--memory`.
const LEAST_PAGE_LIMIT: usize = 16 << 20;

pub struct RowGroup {
    file: Arc<ParquetFile>,
    index: usize,
    first_line: u64,
    /// The place of each of the job's columns, if only those are read.
    wanted: Option<Arc<[usize]>>,
    watch: Arc<Watch>,
    guarded: Guarded,
    /// The leaves of each column that is read. They are opened for the first block.
    leaves: Option<Vec<Vec<Leaf>>>,
    rows_passed: usize,
    left_in_batch: usize,
    /// Readers of all its columns, which spell the rows of typed blocks whose text is asked for.
    spellers: Arc<Mutex<Vec<RowGroup>>>,
}

impl Section for RowGroup {
    fn memory(&self) -> usize {
        let bytes = |chunk: &ColumnChunkMetaData| chunk.uncompressed_size() as u32 as usize + LEAF_BYTES;
        self.chunks().map(bytes).sum()
    }

    fn read(&mut self, block: &mut Block, pace: Pace) -> Result<bool> {
        block.first_line = self.first_line + self.rows_passed as u64;
        let read = self.guarded.clone().run(|| self.fill(block, pace, BATCH_ROWS));
        read.map_err(|error| error.in_file(&self.file.name))
    }
}

impl RowGroup {
    pub fn new(
        file: Arc<ParquetFile>,
        index: usize,
        first_line: u64,
        wanted: Option<Arc<[usize]>>,
        watch: Arc<Watch>,
    ) -> Self {
        let (guarded, spellers) = (file.guarded(), Arc::default());
        Self {
            file,
            index,
            first_line,
            wanted,
            watch,
            guarded,
            leaves: None,
            rows_passed: 0,
            left_in_batch: 0,
            spellers,
        }
    }

    fn about(&self) -> &RowGroupMetaData {
        self.file.metadata.row_group(self.index)
    }

    fn rows(&self) -> usize {
        self.about().num_rows() as usize
    }

    fn slots(&self) -> Vec<usize> {
        match &self.wanted {
            Some(wanted) => wanted.to_vec(),
            None => (0..self.file.trees.len()).collect(),
        }
    }

    fn chunks(&self) -> impl Iterator<Item = &ColumnChunkMetaData> {
        let trees = self.slots().into_iter().filter_map(|slot| self.file.trees.get(slot));
        trees.flat_map(|tree| &self.about().columns()[tree.leaves.clone()])
    }

    fn take_leaves(&mut self, pace: Pace) -> Attempt<Vec<Vec<Leaf>>> {
        if let Some(columns) = self.leaves.take() {
            return Ok(columns);
        }
        let shared_out = if self.file.is_local { 0 } else { pace.remote_chunk_bytes / self.chunks().count().max(1) };
        let limit = (pace.memory / 4 * 3).max(LEAST_PAGE_LIMIT);
        let fetcher =
            Fetcher { file: self.guarded.clone(), read_ahead: shared_out.max(4 << 10), limit, held: 0.into() };
        let (fetcher, mut columns) = (Arc::new(fetcher), Vec::new());
        for slot in self.slots() {
            let leaves: &mut Vec<_> = columns.push_mut(Vec::new());
            let Some(tree) = self.file.trees.get(slot) else { continue };
            for (chunk, &kind) in self.about().columns()[tree.leaves.clone()].iter().zip(&tree.kinds) {
                leaves.push(Leaf::open(&fetcher, chunk, self.rows(), kind)?);
            }
        }
        Ok(columns)
    }

    /// Returns whether there are more rows.
    fn fill(&mut self, block: &mut Block, pace: Pace, most_rows: usize) -> Attempt<bool> {
        // The columns of an empty row group may point nowhere.
        if self.rows() == 0 {
            return Ok(false);
        }
        let mut columns = self.take_leaves(pace)?;
        if self.left_in_batch == 0 {
            let value_bytes = |chunk: &ColumnChunkMetaData| {
                (chunk.uncompressed_size() as usize).saturating_add((chunk.num_values() as usize).saturating_mul(8))
            };
            let row_bytes = self.chunks().map(value_bytes).fold(0, usize::saturating_add) / self.rows();
            let fitting = pace.chunk_bytes / row_bytes.max(1);
            self.left_in_batch = fitting.clamp(1, most_rows).min(self.rows() - self.rows_passed);
            for leaf in columns.iter_mut().flatten() {
                if leaf.load(self.left_in_batch)? != self.left_in_batch {
                    return Err("a column is shorter than its row group".into());
                }
            }
        }
        match &self.wanted {
            Some(wanted) => self.take_columns(wanted, &mut columns, block, pace)?,
            None => self.spell_rows(&mut columns, block, pace.chunk_bytes)?,
        }
        self.rows_passed += block.rows.len();
        self.left_in_batch -= block.rows.len();
        if self.rows_passed < self.rows() {
            self.leaves = Some(columns);
            return Ok(true);
        }
        for leaf in columns.iter_mut().flatten() {
            if leaf.load(1)? > 0 {
                return Err("a column is longer than its row group".into());
            }
        }
        self.watch.advance(self.about().compressed_size() as u64);
        Ok(false)
    }

    fn take_columns(&self, wanted: &[usize], columns: &mut [Vec<Leaf>], block: &mut Block, pace: Pace) -> Result {
        // A dictionary can make a few stored bytes stand for very long values.
        let longest_row: usize = columns.iter().flatten().map(Leaf::longest).sum();
        let rows = (pace.chunk_bytes * 8 / longest_row.max(1)).clamp(1, self.left_in_batch);
        block.rows.extend((0..rows as u32).map(|line| Row { line, ..Row::default() }));
        block.columns.resize_with(wanted.len(), TypedColumn::default);
        for ((&slot, leaves), column) in wanted.iter().zip(columns).zip(&mut block.columns) {
            let bad_value = |problem| self.bad_value(slot, problem);
            column.reset(WordType::Text);
            match self.file.trees.get(slot) {
                None => column.words.resize(rows, 0),
                Some(tree) if tree.root.is_leaf() => {
                    leaves[0].take(rows, column, &mut block.bytes).map_err(bad_value)?
                }
                Some(tree) => {
                    for _ in 0..rows {
                        let start = block.bytes.len();
                        tree.root.spell_column(leaves, &mut block.bytes).map_err(bad_value)?;
                        column.words.push(TypedColumn::text_word(start..block.bytes.len()));
                        check_size(&block.bytes)?;
                    }
                }
            }
            check_size(&block.bytes)?;
        }
        let (file, index, first, spellers) = (self.file.clone(), self.index, self.rows_passed, self.spellers.clone());
        block.row_texts = Some(LazyLock::new(Box::new(move || {
            // Going on from an earlier block saves decoding the same pages again.
            let earlier = lock(&spellers).extract_if(.., |speller| speller.rows_passed <= first).next();
            let mut speller = earlier.unwrap_or_else(|| Self::new(file, index, 0, None, Arc::default()));
            // The text only shows a bad row, which stays bad if its other columns cannot be read.
            let Ok(texts) = speller.guarded.clone().run(|| speller.row_texts(first, rows, pace)) else {
                return Vec::new();
            };
            lock(&spellers).push(speller);
            texts
        })));
        Ok(())
    }

    fn row_texts(&mut self, first: usize, count: usize, pace: Pace) -> Attempt<Vec<Vec<u8>>> {
        let (mut columns, mut texts) = (self.take_leaves(pace)?, Vec::new());
        for leaf in columns.iter_mut().flatten() {
            leaf.skip_rows(first - self.rows_passed)?;
        }
        (self.leaves, self.rows_passed) = (Some(columns), first);
        while texts.len() < count {
            let mut block = Block::default();
            self.fill(&mut block, pace, count - texts.len())?;
            texts.extend(block.rows.iter().map(|&row| block.text(row).to_vec()));
        }
        Ok(texts)
    }

    /// Null is an empty field, and empty text is `""`.
    fn spell_rows(&self, columns: &mut [Vec<Leaf>], block: &mut Block, bytes: usize) -> Result {
        block.starts.clear();
        block.quoted = false;
        let (mut values, mut fields) = (Vec::new(), Vec::new());
        while block.rows.len() < self.left_in_batch && block.bytes.len() <= 2 * bytes {
            values.clear();
            fields.clear();
            let start = block.bytes.len() as u32;
            for (slot, (tree, leaves)) in self.file.trees.iter().zip(columns.iter_mut()).enumerate() {
                let from = values.len();
                if tree.root.spell_column(leaves, &mut values).map_err(|problem| self.bad_value(slot, problem))? {
                    push_text(&mut block.bytes, &values[from..]);
                }
                block.bytes.push(b',');
                fields.push(from..values.len());
            }
            block.bytes.pop();
            block.bytes.push(b'\n');
            let (end, line, first) = (block.bytes.len(), block.rows.len() as u32, block.starts.len() as u32);
            block.rows.push(Row { start, end: end as u32, line, first, width: fields.len() as u32 });
            for field in &fields {
                block.push_field(&values[field.clone()]);
            }
            block.end_fields();
            check_size(&block.bytes)?;
        }
        Ok(())
    }

    fn bad_value(&self, slot: usize, problem: &str) -> Error {
        let name = self.file.columns.fields[slot].name();
        Error::failed(format_args!("the column {} holds {problem}", quoted(name.as_bytes()))).in_column(name)
    }
}

/// Offsets into a block have 31 bits.
fn check_size(bytes: &[u8]) -> Result {
    if bytes.len() > 1 << 30 {
        return Err(Error::failed("its rows are too long: a few of them take more than 1 GiB"));
    }
    Ok(())
}

/// A row group whose statistics show that the job would filter out every row.
pub struct UnreadRowGroup {
    pub rows: u64,
}

impl Section for UnreadRowGroup {
    fn read(&mut self, block: &mut Block, _: Pace) -> Result<bool> {
        block.filtered = self.rows;
        Ok(false)
    }
}
