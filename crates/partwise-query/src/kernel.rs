//! A kernel is a loop over columns, made from a function of one row's cells.

use std::sync::Arc;

use fearless_simd::{Level, dispatch};

use crate::value::{Cell, Heap};

pub type Kernel = Arc<dyn Fn(KernelArgs, &mut Heap, &mut [Cell]) + Send + Sync>;

#[derive(Clone, Copy)]
pub struct KernelArgs<'a> {
    pub columns: &'a [Vec<Cell>],
    pub indexes: &'a [usize],
    pub len: usize,
}

impl<'a> KernelArgs<'a> {
    #[inline(always)]
    pub fn column(self, arg: usize) -> &'a [Cell] {
        &self.columns[self.indexes[arg]][..self.len]
    }
}

/// `compute` sees every cell, nulls and faults too.
pub fn lenient<const N: usize>(compute: impl Fn([Cell; N], &mut Heap) -> Cell + Send + Sync + 'static) -> Kernel {
    Arc::new(move |args, heap, out| {
        each_row(
            args,
            out,
            #[inline(always)]
            |cells| compute(cells, heap),
        )
    })
}

/// `compute` sees only values: a fault among the arguments is the result, or else a null is.
pub fn strict<const N: usize>(compute: impl Fn([Cell; N], &mut Heap) -> Cell + Send + Sync + 'static) -> Kernel {
    Arc::new(move |args, heap, out| {
        each_value(
            args,
            out,
            #[inline(always)]
            |cells| compute(cells, heap),
        )
    })
}

/// Runs `quick`, which has no branch, on all rows with the widest vectors that the processor has. It gives null where it
/// cannot tell, and only those rows go to `plain`.
pub fn swift<const N: usize>(
    quick: impl Fn([Cell; N]) -> Cell + Send + Sync + 'static,
    plain: impl Fn([Cell; N], &mut Heap) -> Cell + Send + Sync + 'static,
) -> Kernel {
    let level = Level::new();
    Arc::new(move |args, heap, out| {
        let columns: [_; N] = std::array::from_fn(|arg| args.column(arg));
        if dispatch!(level, _ => fill(out, columns, &quick)) {
            redo_nulls(columns, out, |cells| plain(cells, heap));
        }
    })
}

/// As [`swift`], for a function of one text. `quick` sees its length, and `W` little-endian words from its start on.
pub fn swift_reader<const W: usize>(
    quick: impl Fn([u64; W], u64) -> Cell + Send + Sync + 'static,
    plain: impl Fn([Cell; 1], &mut Heap) -> Cell + Send + Sync + 'static,
) -> Kernel {
    const STRETCH: usize = 128;
    let level = Level::new();
    Arc::new(move |args, heap, out| {
        let (mut words, mut lens, mut has_nulls) = ([[0; STRETCH]; W], [0; STRETCH], false);
        for (texts, out) in args.column(0).chunks(STRETCH).zip(out.chunks_mut(STRETCH)) {
            gather(&heap.bytes, texts, &mut words, &mut lens);
            has_nulls |= dispatch!(level, _ => {
                let mut has_nulls = false;
                for ((row, out), text) in (0..STRETCH).zip(&mut *out).zip(texts) {
                    *out = quick(std::array::from_fn(|word| words[word][row]), lens[row]);
                    has_nulls |= (*out == Cell::NULL) & (*text != Cell::NULL);
                }
                has_nulls
            });
        }
        if has_nulls {
            redo_nulls([args.column(0)], out, |cells| plain(cells, heap));
        }
    })
}

/// A cell that is no text, or too near the end of `bytes`, gets the length 0.
#[inline(always)]
fn gather<const W: usize, const L: usize>(
    bytes: &[u8],
    texts: &[Cell],
    words: &mut [[u64; L]; W],
    lens: &mut [u64; L],
) {
    for (row, text) in (0..L).zip(texts) {
        let start = text.range().start;
        // Whether a field is null is too random to branch on.
        lens[row] = text.only_if(text.is_value()).range().len() as u64;
        match bytes.get(start..start + 8 * W) {
            Some(window) => (0..W).for_each(|word| words[word][row] = u64::from_le_bytes(window.as_chunks().0[word])),
            None => lens[row] = 0,
        }
    }
}

/// Returns whether any result is null.
#[inline(always)]
fn fill<const N: usize>(out: &mut [Cell], columns: [&[Cell]; N], compute: &impl Fn([Cell; N]) -> Cell) -> bool {
    let (columns, mut has_nulls) = (columns.map(|column| &column[..out.len()]), false);
    for (row, out) in out.iter_mut().enumerate() {
        *out = compute(std::array::from_fn(|arg| columns[arg][row]));
        has_nulls |= *out == Cell::NULL;
    }
    has_nulls
}

/// Treats nulls and faults as [`strict`] does.
fn redo_nulls<const N: usize>(columns: [&[Cell]; N], out: &mut [Cell], mut compute: impl FnMut([Cell; N]) -> Cell) {
    for (row, out) in out.iter_mut().enumerate().filter(|(_, out)| **out == Cell::NULL) {
        let cells = columns.map(|column| column[row]);
        *out = if cells.iter().all(|cell| cell.is_value()) {
            compute(cells)
        } else {
            first_fault(&cells).unwrap_or(Cell::NULL)
        };
    }
}

/// As [`lenient`], for any number of arguments.
pub fn variadic(compute: impl Fn(&[Cell], &mut Heap) -> Cell + Send + Sync + 'static) -> Kernel {
    Arc::new(move |args, heap, out| {
        let columns: Vec<_> = (0..args.indexes.len()).map(|arg| args.column(arg)).collect();
        let mut cells = vec![Cell::NULL; columns.len()];
        for (row, out) in out.iter_mut().enumerate() {
            cells.iter_mut().zip(&columns).for_each(|(cell, column)| *cell = column[row]);
            *out = compute(&cells, heap);
        }
    })
}

#[inline(always)]
pub fn each_value<const N: usize>(args: KernelArgs, out: &mut [Cell], mut compute: impl FnMut([Cell; N]) -> Cell) {
    each_row(
        args,
        out,
        #[inline(always)]
        |cells: [Cell; N]| {
            let are_values = cells.iter().fold(true, |all, cell| all & cell.is_value());
            if are_values { compute(cells) } else { first_fault(&cells).unwrap_or(Cell::NULL) }
        },
    );
}

#[inline(always)]
fn each_row<const N: usize>(args: KernelArgs, out: &mut [Cell], mut compute: impl FnMut([Cell; N]) -> Cell) {
    let columns: [_; N] = std::array::from_fn(|arg| &args.column(arg)[..out.len()]);
    for (row, out) in out.iter_mut().enumerate() {
        *out = compute(std::array::from_fn(|arg| columns[arg][row]));
    }
}

#[inline]
pub fn first_fault(cells: &[Cell]) -> Option<Cell> {
    cells.iter().copied().find(|cell| cell.is_fault())
}
