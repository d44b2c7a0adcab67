//! Predictions of several linear models at once, and their gradients, in one visit to each row.

use serde::{Deserialize, Serialize};

use super::residuals::Residuals;
use super::{Pass, Source, Stage, Summary, add, check_width, in_shares, mismatch, sparse_product};
use crate::data::{Layout, with_storage};
use crate::kernel::{Aligned, LINE, Strided};
use crate::{Data, Float, Matrix, Result, Storage};

/// How much of a [`ProductSum`] is wanted.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Want {
    Squares,
    Gradients,
    DoubleGradients,
}

/// Several linear models. Model `k` gives a row the residual
/// r = x · coef[k] + intercept[k] − y[target[k]].
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Product {
    pub(crate) coef: Vec<Vec<f64>>,
    pub(crate) intercept: Vec<f64>,
    /// The target that each model is measured against, if any.
    pub(crate) target: Vec<Option<usize>>,
}

/// Weighted sums over the rows, for each model of a [`Product`].
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ProductSum {
    /// Σ r x.
    pub(crate) gradient: Vec<Vec<f64>>,
    /// Σ r.
    pub(crate) residual: Vec<f64>,
    /// Σ r².
    pub(crate) squares: Vec<f64>,
}

impl ProductSum {
    pub(super) fn merge(self, other: &Self) -> Result<Self> {
        Ok(Self {
            gradient: self
                .gradient
                .into_iter()
                .zip(&other.gradient)
                .map(|(a, b)| add(a, b))
                .collect::<Result<_>>()?,
            residual: add(self.residual, &other.residual)?,
            squares: add(self.squares, &other.squares)?,
        })
    }
}

impl Product {
    /// Runs the pass over a whole source: in `double` precision, or else in that of its X.
    pub(crate) fn gather(self, source: &dyn Source, double: bool) -> Result<ProductSum> {
        let pass = if double { Pass::DoubleProduct(self) } else { Pass::Product(self) };
        let Summary::Product(sum) = source.sweep(&pass)? else { return Err(mismatch()) };
        Ok(sum)
    }

    /// Σ r² for each model, without the gradients.
    pub(crate) fn squares(&self, data: &Data) -> Vec<f64> {
        let parts = in_shares(data, |share, _| self.sum_unchecked(share, Want::Squares).squares);
        (0..self.intercept.len()).map(|k| parts.iter().map(|part| part[k]).sum()).collect()
    }

    pub(super) fn sum(&self, chunk: &Data, want: Want) -> Result<ProductSum> {
        self.coef.iter().try_for_each(|coef| check_width(coef.len(), chunk.x.columns()))?;
        let targets = self.target.iter().flatten().map(|target| target + 1).fold(chunk.targets, usize::max);
        check_width(targets, chunk.targets)?;
        Ok(self.sum_unchecked(chunk, want))
    }

    fn sum_unchecked(&self, chunk: &Data, want: Want) -> ProductSum {
        let (models, gradients) = (self.intercept.len(), want != Want::Squares);
        let mut sum = ProductSum {
            gradient: (0..if gradients { models } else { 0 }).map(|_| vec![0.0; chunk.x.columns()]).collect(),
            residual: vec![0.0; models],
            squares: vec![0.0; models],
        };
        match &chunk.x {
            x if x.is_sparse() => with_storage!(x, x => sparse_product::add(self, x, chunk, &mut sum)),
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
        for_each_block(x, chunk, models.block_rows, |view, block| models.add(view, block, sum));
        models.flush(sum);
    }
}

/// Visits dense rows, `depth` at a time.
pub(super) fn for_each_block<X: Float>(
    x: &Storage<X>,
    chunk: &Data,
    depth: usize,
    mut visit: impl FnMut(Strided<X>, &Data),
) {
    let columns = x.columns;
    let (zeros, ones) = (vec![0.0; columns], vec![1.0; columns]);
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
        visit(view, &block);
    }
}
