//! Predictions of several linear models at once, and their gradients, in one visit to each row.

use std::array::from_fn;

use serde::{Deserialize, Serialize};

use super::predict::interleave;
use super::residuals::Residuals;
use super::{Pass, Source, Stage, Summary, add, check_width, in_shares, mismatch};
use crate::data::{Layout, with_storage};
use crate::kernel::{Aligned, LINE, SparseRows, Strided, sparse_add, sparse_dot, with_simd};
use crate::{Data, Float, Matrix, Result, Storage};

/// How much of a [`ProductSum`] is wanted.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Want {
    Squares,
    Gradients,
    DoubleGradients,
}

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
    fn from_summary(summary: Summary) -> Result<Self> {
        if let Summary::Product(sum) = summary { Ok(sum) } else { Err(mismatch()) }
    }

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

    /// Runs the pass over a whole source, in the precision of its X.
    pub(crate) fn gather(self, source: &dyn Source) -> Result<ProductSum> {
        ProductSum::from_summary(source.sweep(&Pass::Product(self))?)
    }

    /// Runs the pass over a whole source, in double precision.
    pub(crate) fn gather_double(self, source: &dyn Source) -> Result<ProductSum> {
        ProductSum::from_summary(source.sweep(&Pass::DoubleProduct(self))?)
    }

    /// Σ r² for each model, without the gradients.
    pub(crate) fn squares(&self, data: &Data) -> Vec<f64> {
        let parts = in_shares(data, |share, _| self.sum_unchecked(share, Want::Squares).squares);
        (0..self.intercept.len()).map(|k| parts.iter().map(|part| part[k]).sum()).collect()
    }

    pub(super) fn sum(&self, chunk: &Data, want: Want) -> Result<ProductSum> {
        check_width(self.coef.len(), chunk.x.columns() * self.intercept.len())?;
        let targets = self.target.iter().flatten().map(|target| target + 1).fold(chunk.targets, usize::max);
        check_width(targets, chunk.targets)?;
        Ok(self.sum_unchecked(chunk, want))
    }

    fn sum_unchecked(&self, chunk: &Data, want: Want) -> ProductSum {
        let (models, gradients) = (self.intercept.len(), want != Want::Squares);
        let mut sum = ProductSum {
            gradient: vec![0.0; if gradients { self.coef.len() } else { 0 }],
            residual: vec![0.0; models],
            squares: vec![0.0; models],
        };
        match &chunk.x {
            x if x.is_sparse() => with_storage!(x, x => self.add_sparse(x, chunk, &mut sum)),
            Matrix::F32(x) if want == Want::DoubleGradients => self.add_dense::<f32, f64>(x, chunk, &mut sum),
            Matrix::F32(x) => self.add_dense::<f32, f32>(x, chunk, &mut sum),
            Matrix::F64(x) => self.add_dense::<f64, f64>(x, chunk, &mut sum),
        }
        sum
    }

    /// Adds dense rows block by block, multiplying in `T`.
    fn add_dense<X: Float, T: Float>(&self, x: &Storage<X>, chunk: &Data, sum: &mut ProductSum) {
        let (columns, by_rows) = (x.columns, matches!(x.layout, Layout::RowMajor));
        let mut models = Residuals::<T>::new(self, columns, by_rows, !sum.gradient.is_empty());
        let (zeros, ones, depth) = (vec![0.0; columns], vec![1.0; columns], models.block_rows);
        let panel = columns.next_multiple_of(LINE);
        let stage = Stage { shift: &zeros, scale: &ones, unit_weight: None, panel, depth };
        let (mut staged, mut rows) = (Aligned::<X>::zeros(0), Vec::new());
        for start in (0..chunk.x.rows()).step_by(depth) {
            let block = chunk.slice(start..chunk.x.rows().min(start + depth));
            let count = block.x.rows();
            let view = match block.weights.is_some_and(|weights| weights.contains(&0.0)) {
                false => x.slice(start..start + count).strided(),
                // Rows of weight 0 are left as zeros, since they may hold anything.
                true => {
                    if staged.is_empty() {
                        staged = Aligned::zeros(depth * panel);
                    }
                    rows.clear();
                    rows.extend(0..count);
                    stage.write(&block, &rows, &mut staged);
                    Strided { values: &staged, rows: count, depth: columns, row: panel, step: 1 }
                }
            };
            models.add(view, &block, sum);
        }
        models.flush(sum);
    }

    fn add_sparse<T: Float>(&self, x: &Storage<T>, chunk: &Data, sum: &mut ProductSum) {
        let (Some(rows), models) = (SparseRows::new(x), self.intercept.len()) else { return };
        for first in (0..models).step_by(16) {
            match models - first {
                1 => self.add_sparse_models::<T, 1>(rows, first, chunk, sum),
                2 => self.add_sparse_models::<T, 2>(rows, first, chunk, sum),
                3..=8 => self.add_sparse_models::<T, 8>(rows, first, chunk, sum),
                _ => self.add_sparse_models::<T, 16>(rows, first, chunk, sum),
            }
        }
    }

    /// Up to `K` models from `first`, interleaved so that each nonzero visits one place for all.
    fn add_sparse_models<T: Float, const K: usize>(
        &self,
        rows: SparseRows<T>,
        first: usize,
        chunk: &Data,
        sum: &mut ProductSum,
    ) {
        let (models, columns) = (self.intercept.len(), chunk.x.columns());
        let (count, gradients) = (K.min(models - first), !sum.gradient.is_empty());
        let mut tables = Aligned::<f64>::zeros((1 + usize::from(gradients)) * columns * K);
        let (coef, gradient) = tables.as_chunks_mut::<K>().0.split_at_mut(columns);
        interleave(&self.coef, models, first, coef);
        let intercept: [f64; K] = from_fn(|k| self.intercept.get(first + k).copied().unwrap_or(0.0));
        let target: [Option<usize>; K] = from_fn(|k| self.target.get(first + k).copied().flatten());
        let (mut residual, mut squares) = ([0.0; K], [0.0; K]);
        with_simd!(_simd => for i in (0..chunk.x.rows()).filter(|&i| chunk.weight(i) > 0.0) {
            let ((indices, values), weight, y) = (rows.row(i), chunk.weight(i), chunk.y(i));
            let mut outputs = sparse_dot(indices, values, coef, &mut ());
            let y: [f64; K] = from_fn(|k| target[k].map_or(0.0, |t| y[t]));
            for k in 0..K {
                let r = outputs[k] + intercept[k] - y[k];
                outputs[k] = weight * r;
                residual[k] += outputs[k];
                squares[k] += outputs[k] * r;
            }
            if gradients {
                sparse_add(indices, values, None, outputs, gradient);
            }
        });
        sum.residual[first..][..count].copy_from_slice(&residual[..count]);
        sum.squares[first..][..count].copy_from_slice(&squares[..count]);
        for (line, all) in gradient.iter().zip(sum.gradient.chunks_exact_mut(models)) {
            (0..K).filter(|&k| k < count).for_each(|k| all[first + k] = line[k]);
        }
    }
}
