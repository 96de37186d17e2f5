//! A kernel is a loop over columns, made from a function of one row's cells.

use std::sync::Arc;

use crate::value::{Cell, Heap};

pub type Kernel = Arc<dyn Fn(Args, &mut Heap, &mut [Cell]) + Send + Sync>;

#[derive(Clone, Copy)]
pub struct Args<'a> {
    pub columns: &'a [Vec<Cell>],
    pub indexes: &'a [usize],
    pub len: usize,
}

impl<'a> Args<'a> {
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
pub fn each_value<const N: usize>(args: Args, out: &mut [Cell], mut compute: impl FnMut([Cell; N]) -> Cell) {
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
fn each_row<const N: usize>(args: Args, out: &mut [Cell], mut compute: impl FnMut([Cell; N]) -> Cell) {
    let columns: [_; N] = std::array::from_fn(|arg| &args.column(arg)[..out.len()]);
    for (row, out) in out.iter_mut().enumerate() {
        *out = compute(std::array::from_fn(|arg| columns[arg][row]));
    }
}

#[inline]
pub fn first_fault(cells: &[Cell]) -> Option<Cell> {
    cells.iter().copied().find(|cell| cell.is_fault())
}
