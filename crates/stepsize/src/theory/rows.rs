//! Closed forms in the singular values of one matrix: a batch, or a whole system.

use faer::Mat;
use serde::{Deserialize, Serialize};

use super::Ranks;
use crate::error::require;
use crate::linalg::singular_values;
use crate::{Matrix, Result};

/// A larger matrix would take gigabytes and minutes to decompose.
const MAX_VALUES: usize = 100_000_000;

/// The two rates that one batch X of B rows suggests.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct BatchRates {
    /// 2B / ‖XᵀX‖: above it, a step on this batch lengthens some error.
    pub max_lr: f64,
    /// B ‖X‖²_F / ‖XᵀX‖²_F: the step on this batch that most shrinks an isotropic error.
    pub best_lr: f64,
}

/// The rates that one batch suggests.
pub fn batch_rates(batch: Matrix) -> Result<BatchRates> {
    let Ranks { trace, r, big_r } = Ranks::of(&squared_singular_values(batch)?)?;
    let rows = batch.rows() as f64;
    Ok(BatchRates { max_lr: 2.0 * rows * r / trace, best_lr: rows * big_r / trace })
}

/// ‖X‖_F / σ_min, Demmel's scaled condition number. σ_min is the least singular value that is not zero.
pub fn demmel_number(x: Matrix) -> Result<f64> {
    let squares = squared_singular_values(x)?;
    let rounding = match x {
        Matrix::F32(_) => f32::EPSILON.into(),
        Matrix::F64(_) => f64::EPSILON * x.rows().max(x.columns()) as f64,
    };
    let least = squares.iter().rfind(|&&square| square > rounding * rounding * squares[0]);
    Ok((squares.iter().sum::<f64>() / least.unwrap_or(&squares[0])).sqrt())
}

/// 1 − σ²_min / ‖X‖²_F: on a consistent system, each step of randomised Kaczmarz multiplies the
/// expected squared error by at most this (Strohmer and Vershynin).
pub fn kaczmarz_rate(x: Matrix) -> Result<f64> {
    Ok(1.0 - demmel_number(x)?.powi(-2))
}

/// Largest first, and the first above zero.
fn squared_singular_values(x: Matrix) -> Result<Vec<f64>> {
    let (rows, columns) = (x.rows(), x.columns());
    require!(rows.saturating_mul(columns) <= MAX_VALUES, "X is {rows} x {columns}; the most is 10^8 values");
    let mut dense = Mat::<f64>::zeros(rows, columns);
    for row in 0..rows {
        x.check_row("X", row, row as u64)?;
        x.for_each_in_row(row, |column, value| dense[(row, column)] = value);
    }
    let size = dense.norm_max();
    require!((1e-100..1e100).contains(&size), "X's largest value is {size}; it must be in 1e-100 to 1e100");
    Ok(singular_values(dense.as_ref())?.iter().map(|value| value * value).collect())
}
