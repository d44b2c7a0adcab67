//! Rules that need only tr H, λ₁ and tr H². The harmonic ones are Y. Bulatov's.

use serde::{Deserialize, Serialize};

use super::top_eigenvalue;
use crate::Result;

/// The size and the two effective ranks of a second moment H.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Ranks {
    /// tr H.
    pub trace: f64,
    /// tr H / λ₁.
    pub r: f64,
    /// (tr H)² / tr H².
    #[serde(rename = "R")]
    pub big_r: f64,
}

impl Ranks {
    /// The ranks of a spectrum, given in any order.
    pub fn of(eigenvalues: &[f64]) -> Result<Self> {
        let top = top_eigenvalue(eigenvalues)?;
        let shares = || eigenvalues.iter().map(|value| value / top);
        let r: f64 = shares().sum();
        Ok(Self { trace: r * top, r, big_r: r * r / shares().map(|share| share * share).sum::<f64>() })
    }

    /// (2 / tr H) B / (1 + (B−1)/r): near the mean over batches of 2B / ‖XᵀX‖.
    /// It is not the stability limit.
    pub fn harmonic_max_lr(&self, batch: f64) -> f64 {
        2.0 / self.trace * batch / (1.0 + (batch - 1.0) / self.r)
    }

    /// (1 / tr H) B / (1 + (B−1)/R): near the mean over batches of the rate that is best for one step.
    pub fn harmonic_best_lr(&self, batch: f64) -> f64 {
        batch * self.batch_efficiency(batch) / self.trace
    }

    /// 1 / (1 + (B−1)/R): one step's gain for each row, against a batch of one.
    pub fn batch_efficiency(&self, batch: f64) -> f64 {
        1.0 / (1.0 + (batch - 1.0) / self.big_r)
    }

    /// B tr H / ((tr H)² + (B+1) tr H²): for Gaussian rows, exactly the rate at which one step
    /// most shrinks the expected square of an isotropic error.
    pub fn gaussian_one_step_lr(&self, batch: f64) -> f64 {
        batch / self.trace / (1.0 + (batch + 1.0) / self.big_r)
    }

    /// B (tr H)² + B(B+1) tr H²: for Gaussian rows, exactly E‖XᵀX‖²_F.
    pub fn gaussian_frobenius_moment(&self, batch: f64) -> f64 {
        batch * batch * self.trace / self.gaussian_one_step_lr(batch)
    }
}
