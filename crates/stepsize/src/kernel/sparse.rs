//! Products of one sparse row with `K` interleaved vectors.
#![allow(clippy::needless_range_loop, reason = "indices over constant lengths unroll into registers")]

use super::{Fetch, LINE, prefetch};
use crate::data::Layout;
use crate::{Float, Storage};

/// The rows of a CSR matrix.
#[derive(Clone, Copy)]
pub(crate) struct SparseRows<'a, T> {
    starts: &'a [usize],
    indices: &'a [u32],
    values: &'a [T],
}

impl<'a, T: Float> SparseRows<'a, T> {
    pub(crate) fn new(x: &Storage<'a, T>) -> Option<Self> {
        let Layout::Csr { starts, indices } = x.layout else { return None };
        Some(Self { starts, indices, values: x.values })
    }

    /// The column indices and values of a row.
    #[inline(always)]
    pub(crate) fn row(&self, row: usize) -> (&'a [u32], &'a [T]) {
        let span = self.starts[row]..self.starts[row + 1];
        (&self.indices[span.clone()], &self.values[span])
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

/// `Σ value · table[index]`, with a tick for every four entries.
#[inline(always)]
pub(crate) fn sparse_dot<T: Copy + Into<f64>, const K: usize>(
    indices: &[u32],
    values: &[T],
    table: &[[f64; K]],
    fetch: &mut impl Fetch,
) -> [f64; K] {
    let mut chains = [[0.0; K]; 4];
    let ((index_fours, index_rest), (value_fours, value_rest)) =
        (indices.as_chunks::<4>(), values.as_chunks::<4>());
    for (indices, values) in index_fours.iter().zip(value_fours) {
        fetch.tick();
        for c in 0..4 {
            add_scaled(&mut chains[c], values[c].into(), &table[indices[c] as usize]);
        }
    }
    for (&index, &value) in index_rest.iter().zip(value_rest) {
        add_scaled(&mut chains[0], value.into(), &table[index as usize]);
    }
    std::array::from_fn(|k| (chains[0][k] + chains[1][k]) + (chains[2][k] + chains[3][k]))
}

/// `table[index] += value · gains[index] · factors`, with gains of 1 if there are none.
#[inline(always)]
pub(crate) fn sparse_add<T: Copy + Into<f64>, const K: usize>(
    indices: &[u32],
    values: &[T],
    gains: Option<&[f64]>,
    factors: [f64; K],
    table: &mut [[f64; K]],
) {
    // Plain loops: an iterator's `for_each` may not be inlined, and would lose the instruction set.
    if let Some(gains) = gains {
        for (&j, &value) in indices.iter().zip(values) {
            add_scaled(&mut table[j as usize], value.into() * gains[j as usize], &factors);
        }
    } else {
        for (&j, &value) in indices.iter().zip(values) {
            add_scaled(&mut table[j as usize], value.into(), &factors);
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
