//! The squared error of each row under a ridge fit to all the others, for many ridges at once.
//!
//! That residual is the fitted one over 1 − h, where h is the row's leverage (Allen, 1974). In the Hessian's
//! eigenbasis both are sums with one filter for each ridge (Rifkin and Lippert, 2007).

use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use super::{Pass, Source, Stage, Summary, check_width, mismatch};
use crate::linalg::product;
use crate::{Data, Result, Scaling};

const BLOCK_ROWS: usize = 256;

/// Ridge fits on scaled rows. Each matrix lies column after column.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LeaveOneOut {
    /// Of the columns, and then of the targets.
    pub(crate) scaling: Scaling,
    /// The eigenvectors.
    pub(crate) basis: Vec<f64>,
    /// 1 / (eigenvalue + ridge), for each ridge.
    pub(crate) filters: Vec<f64>,
    /// The coefficients in that basis, for each target within each ridge.
    pub(crate) fits: Vec<f64>,
    /// 1 if there is an intercept, and else 0.
    pub(crate) intercept: f64,
    pub(crate) total_weight: f64,
}

impl LeaveOneOut {
    /// The weighted sum of squared errors, for each ridge.
    pub(crate) fn gather(self, source: &dyn Source) -> Result<Vec<f64>> {
        let Summary::Sums(errors) = source.sweep(&Pass::LeaveOneOut(self))? else { return Err(mismatch()) };
        Ok(errors)
    }

    pub(super) fn sum(&self, chunk: &Data) -> Result<Vec<f64>> {
        let (columns, targets, Scaling { shift, scale }) = (chunk.x.columns(), chunk.targets, &self.scaling);
        check_width(shift.len(), columns + targets)?;
        let [basis, filters, fits] = [&self.basis, &self.filters, &self.fits]
            .map(|values| MatRef::from_column_major_slice(values, columns, values.len() / columns));
        let stage = Stage { shift, scale, unit_weight: None, panel: shift.len(), depth: BLOCK_ROWS };
        let (mut staged, mut errors) = (vec![0.0; BLOCK_ROWS * shift.len()], vec![0.0; filters.ncols()]);
        for rows in chunk.counted().collect::<Vec<_>>().chunks(BLOCK_ROWS) {
            stage.write(chunk, rows, &mut staged);
            let block =
                MatRef::from_row_major_slice(&staged[..rows.len() * shift.len()], rows.len(), shift.len());
            let modes = product(block.subcols(0, columns), basis);
            let squares = Mat::from_fn(rows.len(), columns, |i, j| modes[(i, j)].powi(2));
            let (leverages, fitted) = (product(squares.as_ref(), filters), product(modes.as_ref(), fits));
            for (ridge, error) in errors.iter_mut().enumerate() {
                for (i, &row) in rows.iter().enumerate() {
                    let share = chunk.weight(row) / self.total_weight;
                    let left = (1.0 - share * (leverages[(i, ridge)] + self.intercept)).max(1e-12);
                    let miss =
                        |t: usize| (fitted[(i, ridge * targets + t)] - block[(i, columns + t)]).powi(2);
                    *error += share * (0..targets).map(miss).sum::<f64>() / (left * left);
                }
            }
        }
        Ok(errors)
    }
}
