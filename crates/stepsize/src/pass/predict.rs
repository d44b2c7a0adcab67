//! A model's predictions, in double precision.

use super::{Stage, in_shares};
use crate::data::with_storage;
use crate::error::require;
use crate::kernel::{Aligned, SparseRows, dots, sparse_dot, with_simd};
use crate::{Coefficients, Data, Error, Matrix, Result};

/// Dense rows are converted in blocks of about this many values.
const BLOCK_VALUES: usize = 1 << 13;

impl Coefficients {
    /// The predictions for the rows of `x`: for each row in turn, one for each target.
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
        crate::theory::check_row(x, row, row as u64)?;
        Err(Error::Invalid(format!("the prediction for row {row} overflows")))
    }
}

/// x · coef + intercept for each row in turn, and each model.
pub(crate) fn predictions(x: Matrix, coef: &[Vec<f64>], intercept: &[f64]) -> Vec<f64> {
    let (columns, rows_alone) = (x.columns(), Data { x, y: &[], targets: 0, weights: None });
    let of_share = |share: &Data, _| {
        let mut out = Vec::with_capacity(share.x.rows() * coef.len());
        with_storage!(&share.x, x => if let Some(rows) = SparseRows::new(x) {
            for (indices, values) in (0..x.rows).map(|i| rows.row(i)) {
                out.extend(coef.iter().zip(intercept).map(|(w, b)| sparse_dot(indices, values, w.as_chunks::<1>().0, &mut ())[0] + b));
            }
            return out;
        });
        let (zeros, ones, depth) = (vec![0.0; columns], vec![1.0; columns], (BLOCK_VALUES / columns).max(16));
        let stage = Stage { shift: &zeros, scale: &ones, unit_weight: None, panel: columns, depth };
        let mut block = Aligned::<f64>::zeros(depth * columns);
        for start in (0..share.x.rows()).step_by(depth) {
            let rows: Vec<usize> = (start..share.x.rows().min(start + depth)).collect();
            stage.write(share, &rows, &mut block);
            with_simd!(simd => for row in block.chunks_exact(columns).take(rows.len()) {
                for (w, b) in coef.iter().zip(intercept) {
                    out.push(dots(simd, [row], w)[0] + b);
                }
            });
        }
        out
    };
    in_shares(&rows_alone, of_share).concat()
}
