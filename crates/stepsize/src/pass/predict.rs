//! Products of a matrix, as it lies, with a few vectors; and so a model's predictions.

use std::array::from_fn;

use super::residuals::{add_dots, add_lines};
use super::{Product, in_shares};
use crate::data::with_storage;
use crate::error::require;
use crate::kernel::{Aligned, SparseRows, multiply_add, sparse_dot, with_simd};
use crate::{Coefficients, Data, Error, Float, Matrix, Result, Storage};

/// Dense rows are taken this many at a time.
const BLOCK_ROWS: usize = 256;

impl<X: Float> Storage<'_, X> {
    /// `out = X right`, where both are row-major with `width` columns.
    pub(crate) fn times<T: Float>(&self, right: &[T], width: usize, out: &mut [T]) {
        match SparseRows::new(self) {
            _ if out.is_empty() => {}
            Some(rows) if width == 1 => sparse_times::<X, T, 1>(rows, right, width, out),
            Some(rows) if width <= 8 => sparse_times::<X, T, 8>(rows, right, width, out),
            Some(rows) => sparse_times::<X, T, 16>(rows, right, width, out),
            None if width == 1 => {
                out.fill(T::default());
                let x = self.strided();
                with_simd!(simd => match x.lies_by_rows() {
                    true => add_dots(simd, x, [right], &mut [out], &mut ()),
                    false => add_lines(simd, x.transposed(), [right], &mut [out], &mut ()),
                });
            }
            None => self.dense_times(right, width, out),
        }
    }

    fn dense_times<T: Float>(&self, right: &[T], width: usize, out: &mut [T]) {
        let stride = width.next_multiple_of(64 / size_of::<T>());
        let (mut padded, mut block) =
            (Aligned::zeros(self.columns * stride), Aligned::<T>::zeros(BLOCK_ROWS * stride));
        padded
            .chunks_exact_mut(stride)
            .zip(right.chunks_exact(width))
            .for_each(|(to, from)| to[..width].copy_from_slice(from));
        for (start, out) in (0..).step_by(BLOCK_ROWS).zip(out.chunks_mut(BLOCK_ROWS * width)) {
            let x = self.slice(start..start + out.len() / width).strided();
            block.fill(T::default());
            with_simd!(simd => multiply_add::<_, X, T, T>(simd, x, (&padded, stride), stride, (&mut block, stride), &mut ()));
            out.chunks_exact_mut(width)
                .zip(block.chunks_exact(stride))
                .for_each(|(to, from)| to.copy_from_slice(&from[..width]));
        }
    }
}

/// `K` columns of the product at a time.
fn sparse_times<X: Float, T: Float, const K: usize>(
    rows: SparseRows<X>,
    right: &[T],
    width: usize,
    out: &mut [T],
) {
    let mut table = Aligned::<f64>::zeros(right.len() / width * K);
    let table = table.as_chunks_mut::<K>().0;
    for first in (0..width).step_by(K) {
        interleave(right, width, first, table);
        with_simd!(_simd => for (i, out) in out.chunks_exact_mut(width).enumerate() {
            let (indices, values) = rows.row(i);
            out[first..].iter_mut().zip(sparse_dot(indices, values, table, &mut ())).for_each(|(out, sum)| *out = T::from_f64(sum));
        });
    }
}

/// Copies `K` columns from `first` of a row-major matrix, with zeros past its `width`.
pub(super) fn interleave<T: Float, const K: usize>(
    matrix: &[T],
    width: usize,
    first: usize,
    table: &mut [[f64; K]],
) {
    for (line, all) in table.iter_mut().zip(matrix.chunks_exact(width)) {
        *line = from_fn(|k| all.get(first + k).map_or(0.0, |&value| value.into()));
    }
}

impl Coefficients {
    /// The predictions for the rows of `x`, in double precision: for each row in turn, one for each target.
    pub fn predict(&self, x: Matrix) -> Result<Vec<f64>> {
        let (columns, targets) = (x.columns(), self.intercept.len());
        require!(
            targets > 0 && self.coef.len() == targets,
            "the model needs coefficients and an intercept for each target"
        );
        require!(
            self.coef.iter().flatten().chain(&self.intercept).all(|w| w.is_finite()),
            "the model must be finite"
        );
        for expected in self.coef.iter().map(Vec::len) {
            require!(
                expected == columns && columns > 0,
                "X has {columns} columns but the model has {expected}"
            );
        }
        let predictions = predictions(x, &self.coef, &self.intercept);
        let Some(row) = predictions.iter().position(|value| !value.is_finite()).map(|place| place / targets)
        else {
            return Ok(predictions);
        };
        x.check_row("X", row, row as u64)?;
        Err(Error::Invalid(format!("the prediction for row {row} overflows")))
    }
}

/// x · coef + intercept for each row in turn, and each model.
pub(crate) fn predictions(x: Matrix, coef: &[Vec<f64>], intercept: &[f64]) -> Vec<f64> {
    let (models, rows_alone) =
        (Product::new(coef, Vec::new(), Vec::new()), Data { x, y: &[], targets: 0, weights: None });
    let of_share = |share: &Data, _| {
        let mut out = vec![0.0; share.x.rows() * coef.len()];
        with_storage!(&share.x, x => x.times(&models.coef, coef.len(), &mut out));
        out.iter_mut().zip(intercept.iter().cycle()).for_each(|(out, intercept)| *out += intercept);
        out
    };
    in_shares(&rows_alone, of_share).concat()
}
