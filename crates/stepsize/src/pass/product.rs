//! Predictions of several linear models at once, and their gradients, in one visit to each row.

use faer::{Accum, MatMut, MatRef, Par};
use serde::{Deserialize, Serialize};

use super::{Pass, Source, Summary, add, check_width, mismatch};
use crate::data::{Layout, with_storage};
use crate::{Data, Float, Result, Storage};

/// Dense rows are taken in blocks of about this many bytes, which stay in cache for both products.
const BLOCK_BYTES: usize = 1 << 19;

/// Several linear models. Model `k` gives a row the residual
/// r = x · coef[.., k] + intercept[k] − y[target[k]].
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Product {
    /// The coefficients: for each column of X in turn, one for each model.
    pub(crate) coef: Vec<f64>,
    pub(crate) intercept: Vec<f64>,
    /// The target that each model is measured against, if any.
    pub(crate) target: Vec<Option<usize>>,
}

/// Weighted sums over the rows, for each model of a [`Product`].
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ProductSum {
    /// Σ r x, laid out like the coefficients.
    pub(crate) gradient: Vec<f64>,
    /// Σ r.
    pub(crate) residual: Vec<f64>,
    /// Σ r².
    pub(crate) squares: Vec<f64>,
}

impl ProductSum {
    pub(super) fn merge(self, other: &Self) -> Result<Self> {
        Ok(Self {
            gradient: add(self.gradient, &other.gradient)?,
            residual: add(self.residual, &other.residual)?,
            squares: add(self.squares, &other.squares)?,
        })
    }
}

impl Product {
    /// From each model's list of coefficients.
    pub(crate) fn new(coef: &[Vec<f64>], intercept: Vec<f64>, target: Vec<Option<usize>>) -> Self {
        let columns = coef.first().map_or(0, Vec::len);
        let mut table = Vec::with_capacity(columns * coef.len());
        (0..columns).for_each(|j| table.extend(coef.iter().map(|model| model[j])));
        Self { coef: table, intercept, target }
    }

    /// Σ r² for each model, without the gradients.
    pub(crate) fn squares(&self, data: &Data) -> Vec<f64> {
        with_storage!(&data.x, x => self.sum_in(x, data, false)).squares
    }

    /// Runs the pass over a whole source.
    pub(crate) fn gather(self, source: &dyn Source) -> Result<ProductSum> {
        let Summary::Product(sum) = source.sweep(&Pass::Product(self))? else { return Err(mismatch()) };
        Ok(sum)
    }

    pub(super) fn sum(&self, chunk: &Data) -> Result<ProductSum> {
        check_width(self.coef.len(), chunk.x.columns() * self.intercept.len())?;
        Ok(with_storage!(&chunk.x, x => self.sum_in(x, chunk, true)))
    }

    fn sum_in<T: Float>(&self, x: &Storage<T>, chunk: &Data, gradients: bool) -> ProductSum {
        let models = self.intercept.len();
        let coef: Vec<T> = self.coef.iter().map(|&w| T::from_f64(w)).collect();
        let mut gradient = vec![T::default(); coef.len()];
        let (mut residual, mut squares) = (vec![0.0; models], vec![0.0; models]);
        let block_rows =
            (BLOCK_BYTES / size_of::<T>() / (chunk.x.stored() / x.rows.max(1)).max(models)).max(32);
        let mut outputs = vec![T::default(); block_rows * models];
        for start in (0..x.rows).step_by(block_rows) {
            let block = x.slice(start..x.rows.min(start + block_rows));
            let outputs = &mut outputs[..block.rows * models];
            block.times(&coef, models, outputs);
            for (i, outputs) in (start..).zip(outputs.chunks_exact_mut(models)) {
                let (weight, y) = (chunk.weight(i), chunk.y(i));
                for (k, output) in outputs.iter_mut().enumerate() {
                    let r = (*output).into() + self.intercept[k] - self.target[k].map_or(0.0, |t| y[t]);
                    let r = if weight > 0.0 { r } else { 0.0 };
                    residual[k] += weight * r;
                    squares[k] += weight * r * r;
                    *output = T::from_f64(weight * r);
                }
            }
            if gradients {
                block.add_transposed_times(outputs, models, &mut gradient);
            }
        }
        ProductSum { gradient: gradient.into_iter().map(Into::into).collect(), residual, squares }
    }
}

impl<T: Float> Storage<'_, T> {
    /// The matrix as faer sees it, unless it is sparse.
    fn dense(&self) -> Option<MatRef<'_, T>> {
        match self.layout {
            Layout::RowMajor => Some(MatRef::from_row_major_slice(self.values, self.rows, self.columns)),
            Layout::ColumnMajor { stride } => Some(MatRef::from_column_major_slice_with_stride(
                self.values,
                self.rows,
                self.columns,
                stride,
            )),
            Layout::Csr { .. } => None,
        }
    }

    /// `out = X right`, where both are row-major with `width` columns.
    pub(crate) fn times(&self, right: &[T], width: usize, out: &mut [T]) {
        if let Some(x) = self.dense() {
            let out = MatMut::from_row_major_slice_mut(out, self.rows, width);
            return T::multiply(
                out,
                Accum::Replace,
                x,
                MatRef::from_row_major_slice(right, self.columns, width),
                Par::Seq,
            );
        }
        out.fill(T::default());
        for (i, out) in out.chunks_exact_mut(width).enumerate() {
            self.for_each_in_row(i, |j, x| {
                out.iter_mut().zip(&right[j * width..]).for_each(|(out, &w)| *out += x * w)
            });
        }
    }

    /// `out += Xᵀ right`, where both are row-major with `width` columns.
    pub(crate) fn add_transposed_times(&self, right: &[T], width: usize, out: &mut [T]) {
        if let Some(x) = self.dense() {
            let out = MatMut::from_row_major_slice_mut(out, self.columns, width);
            return T::multiply(
                out,
                Accum::Add,
                x.transpose(),
                MatRef::from_row_major_slice(right, self.rows, width),
                Par::Seq,
            );
        }
        for (i, right) in right.chunks_exact(width).enumerate() {
            self.for_each_in_row(i, |j, x| {
                out[j * width..].iter_mut().zip(right).for_each(|(out, &r)| *out += x * r)
            });
        }
    }
}
