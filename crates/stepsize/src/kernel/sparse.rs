//! Products of one sparse row with `K` interleaved vectors.
#![allow(clippy::needless_range_loop, reason = "indices over constant lengths unroll into registers")]

use super::{Fetch, LINE, prefetch, prefetch_at};
use crate::data::Layout;
use crate::{Float, Storage};

/// The lines of a table that is larger than this are fetched, this many entries before their use.
const CACHED_BYTES: usize = 1 << 19;
const ENTRIES_AHEAD: usize = 32;

/// The rows of a CSR matrix.
#[derive(Clone, Copy)]
pub(crate) struct SparseRows<'a, T> {
    starts: &'a [usize],
    indices: &'a [u32],
    values: &'a [T],
    columns: usize,
}

impl<'a, T: Float> SparseRows<'a, T> {
    pub(crate) fn new(x: &Storage<'a, T>) -> Option<Self> {
        let Layout::Csr { starts, indices } = x.layout else { return None };
        Some(Self { starts, indices, values: x.values, columns: x.columns })
    }

    #[inline(always)]
    pub(crate) fn row(&self, row: usize) -> SparseRow<'a, T> {
        let span = self.starts[row]..self.starts[row + 1];
        SparseRow { indices: &self.indices[span.clone()], values: &self.values[span], columns: self.columns }
    }

    /// What fetches the lines of `table` that are needed soon, when rows are taken in order from `row`.
    #[inline(always)]
    pub(crate) fn lines_after<const K: usize>(&self, row: usize, table: &[[f64; K]]) -> TableLines<'a, K> {
        let indices = self
            .indices
            .get(self.starts[row] + ENTRIES_AHEAD..)
            .filter(|_| K >= LINE && size_of_val(table) > CACHED_BYTES);
        TableLines { indices: indices.unwrap_or_default(), table: table.as_ptr() }
    }

    /// What fetches a row that is needed soon. Starts to fetch the place of one that is needed later.
    #[inline(always)]
    pub(crate) fn upcoming(&self, soon: usize, later: usize) -> Upcoming<'a, T> {
        prefetch(self.starts, later);
        Upcoming { rows: *self, place: self.starts[soon], end: self.starts[soon + 1] }
    }
}

/// A row that is fetched a line for each tick, as asking for all of it at once would stall.
pub(crate) struct Upcoming<'a, T> {
    rows: SparseRows<'a, T>,
    place: usize,
    end: usize,
}

impl<T> Fetch for Upcoming<'_, T> {
    #[inline(always)]
    fn tick(&mut self) {
        prefetch(self.rows.indices, self.place.min(self.end));
        prefetch(self.rows.values, self.place.min(self.end));
        self.place += LINE;
    }
}

impl<T> Drop for Upcoming<'_, T> {
    /// Fetches what the ticks have left.
    #[inline(always)]
    fn drop(&mut self) {
        while self.place < self.end + LINE {
            self.tick();
        }
    }
}

/// The lines of a table at the next indices, [`LINE`] of them for each tick.
pub(crate) struct TableLines<'a, const K: usize> {
    indices: &'a [u32],
    /// Never read through, so the table may be written meanwhile.
    table: *const [f64; K],
}

impl<const K: usize> Fetch for TableLines<'_, K> {
    #[inline(always)]
    fn tick(&mut self) {
        let Some((next, rest)) = self.indices.split_first_chunk::<LINE>() else { return };
        self.indices = rest;
        for &j in next {
            for line in 0..K / LINE {
                prefetch_at(self.table.wrapping_add(j as usize).cast::<f64>().wrapping_add(line * LINE));
            }
        }
    }
}

/// One row, whose indices [`Matrix::csr`](crate::Matrix::csr) has checked to be below `columns`.
/// Its products tick once for every [`LINE`] entries, or part of them.
#[derive(Clone, Copy)]
pub(crate) struct SparseRow<'a, T> {
    indices: &'a [u32],
    values: &'a [T],
    columns: usize,
}

impl<'a, T: Float> SparseRow<'a, T> {
    /// Each entry's column and value.
    #[inline(always)]
    pub(crate) fn entries(self) -> impl Iterator<Item = (usize, f64)> + 'a {
        self.indices.iter().zip(self.values).map(|(&j, &value)| (j as usize, value.into()))
    }

    /// Calls `visit(place in its line, column, value)` on each entry, in an unrolled loop.
    #[inline(always)]
    fn visit(self, fetch: &mut impl Fetch, mut visit: impl FnMut(usize, usize, f64)) {
        let ((index_lines, indices), (value_lines, values)) =
            (self.indices.as_chunks::<LINE>(), self.values.as_chunks::<LINE>());
        for (indices, values) in index_lines.iter().zip(value_lines) {
            fetch.tick();
            for k in 0..LINE {
                visit(k, indices[k] as usize, values[k].into());
            }
        }
        fetch.tick();
        for (j, value) in (Self { indices, values, ..self }).entries() {
            visit(0, j, value);
        }
    }

    /// `Σ value · table[column]`.
    #[inline(always)]
    pub(crate) fn dot<const K: usize>(self, table: &[[f64; K]], fetch: &mut impl Fetch) -> [f64; K] {
        let (table, mut chains) = (&table[..self.columns], [[0.0; K]; 4]);
        self.visit(
            fetch,
            #[inline(always)]
            |k, j, value| {
                // SAFETY: every index is below `columns`.
                add_scaled(&mut chains[k % 4], value, unsafe { table.get_unchecked(j) });
            },
        );
        std::array::from_fn(|k| (chains[0][k] + chains[1][k]) + (chains[2][k] + chains[3][k]))
    }

    /// `table[column] += value · gains[column] · factors`, with gains of 1 if there are none.
    #[inline(always)]
    pub(crate) fn add<const K: usize>(
        self,
        gains: Option<&[f64]>,
        factors: [f64; K],
        table: &mut [[f64; K]],
        fetch: &mut impl Fetch,
    ) {
        let table = &mut table[..self.columns];
        // SAFETY: every index is below `columns`.
        let mut add = |j: usize, value| add_scaled(unsafe { table.get_unchecked_mut(j) }, value, &factors);
        match gains {
            Some(gains) => self.visit(
                fetch,
                #[inline(always)]
                |_, j, value| add(j, value * gains[j]),
            ),
            None => self.visit(
                fetch,
                #[inline(always)]
                |_, j, value| add(j, value),
            ),
        }
    }
}

#[inline(always)]
fn add_scaled<const K: usize>(sum: &mut [f64; K], factor: f64, term: &[f64; K]) {
    let mut total = *sum;
    for k in 0..K {
        total[k] += factor * term[k];
    }
    *sum = total;
}
