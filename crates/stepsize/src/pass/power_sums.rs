//! Each column's weighted sum and sum of squares about an origin, in the order that suits the layout.

use std::array::from_fn;

use crate::data::Layout;
use crate::kernel::{LINE, SparseRows, prefetch, with_simd};
use crate::{Float, Storage};

/// Row-major rows are taken in blocks of about this many bytes, summed in registers strip by strip.
const BLOCK_BYTES: usize = 1 << 13;

pub(super) struct PowerSums<'a> {
    pub(super) origin: &'a [f64],
    pub(super) sum: &'a mut [f64],
    pub(super) squares: &'a mut [f64],
}

/// `N` sums and sums of squares, side by side.
#[derive(Clone, Copy)]
struct Running<const N: usize>([f64; N], [f64; N]);

impl<const N: usize> Running<N> {
    const ZERO: Self = Self([0.0; N], [0.0; N]);

    #[inline(always)]
    fn add(&mut self, gaps: [f64; N], weights: [f64; N]) {
        for k in 0..N {
            let gap = if weights[k] > 0.0 { gaps[k] } else { 0.0 };
            self.0[k] += weights[k] * gap;
            self.1[k] += weights[k] * gap * gap;
        }
    }
}

impl PowerSums<'_> {
    /// Adds the rows of `x`, whose weights add up to `total`.
    pub(super) fn add<T: Float>(&mut self, x: &Storage<T>, total: f64, weight: impl Fn(usize) -> f64 + Copy) {
        if let Some(rows) = SparseRows::new(x) {
            return self.add_sparse(rows, x.rows, total, weight);
        }
        with_simd!(_simd => match x.layout {
            Layout::ColumnMajor { stride } => self.add_columns(x, stride, weight),
            _ if x.columns == 1 => self.add_columns(x, 0, weight),
            _ if x.columns < 4 => self.add_rows::<T, 2>(x, weight),
            _ if x.columns < LINE => self.add_rows::<T, 4>(x, weight),
            _ => self.add_rows::<T, LINE>(x, weight),
        });
    }

    #[inline(always)]
    fn add_columns<T: Float>(&mut self, x: &Storage<T>, stride: usize, weight: impl Fn(usize) -> f64) {
        const N: usize = 2 * LINE;
        for (j, &origin) in self.origin.iter().enumerate() {
            let (lines, rest) = x.values[j * stride..][..x.rows].as_chunks::<N>();
            let (mut wide, mut last) = (Running::<N>::ZERO, Running::<1>::ZERO);
            for (i, line) in lines.iter().enumerate() {
                wide.add(from_fn(|k| line[k].into() - origin), from_fn(|k| weight(i * N + k)));
            }
            for (i, &value) in (lines.len() * N..).zip(rest) {
                last.add([value.into() - origin], [weight(i)]);
            }
            self.sum[j] = wide.0.iter().chain(&last.0).sum();
            self.squares[j] = wide.1.iter().chain(&last.1).sum();
        }
    }

    /// By strips of `N` columns, of which the last overlaps the one before.
    #[inline(always)]
    fn add_rows<T: Float, const N: usize>(&mut self, x: &Storage<T>, weight: impl Fn(usize) -> f64) {
        let columns = x.columns;
        let block_rows = (BLOCK_BYTES / size_of::<T>() / columns).clamp(4, 32);
        let first_column = |strip: usize| (strip * N).min(columns - N);
        let mut strips = vec![Running::<N>::ZERO; columns.div_ceil(N)];
        for (block, values) in x.values.chunks(block_rows * columns).enumerate() {
            let rows = values.len() / columns;
            for (strip, slot) in strips.iter_mut().enumerate() {
                let (mut running, first) = (*slot, first_column(strip));
                let origin = &self.origin[first..first + N];
                for i in 0..rows {
                    let line = &values[i * columns + first..][..N];
                    prefetch(line, values.len());
                    running.add(from_fn(|k| line[k].into() - origin[k]), [weight(block * block_rows + i); N]);
                }
                *slot = running;
            }
        }
        for (strip, Running(sum, squares)) in strips.iter().enumerate() {
            self.sum[first_column(strip)..][..N].copy_from_slice(sum);
            self.squares[first_column(strip)..][..N].copy_from_slice(squares);
        }
    }

    fn add_sparse<T: Float>(
        &mut self,
        x: SparseRows<T>,
        rows: usize,
        total: f64,
        weight: impl Fn(usize) -> f64,
    ) {
        let mut columns: Vec<[f64; 4]> = self.origin.iter().map(|&origin| [origin, 0.0, 0.0, 0.0]).collect();
        for (i, weight) in (0..rows).map(|i| (i, weight(i))).filter(|&(_, weight)| weight > 0.0) {
            for (j, value) in x.row(i).entries() {
                let [origin, present, sum, squares] = &mut columns[j];
                let gap = value - *origin;
                *present += weight;
                *sum += weight * gap;
                *squares += weight * gap * gap;
            }
        }
        // A column that is never absent has summed the same weights in the same order as `total`.
        for (j, [origin, present, sum, squares]) in columns.into_iter().enumerate() {
            self.sum[j] = sum - (total - present) * origin;
            self.squares[j] = squares + (total - present) * origin * origin;
        }
    }
}
