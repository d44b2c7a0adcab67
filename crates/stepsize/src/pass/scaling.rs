//! The change of columns that `standardize` asks for.

use serde::{Deserialize, Serialize};

use super::ColumnStats;
use crate::Options;
use crate::linalg::dot;

/// Training sees column `j` as `(x[j] - shift[j]) * scale[j]`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Scaling {
    /// What is subtracted from each column.
    pub shift: Vec<f64>,
    /// What each shifted column is multiplied by.
    pub scale: Vec<f64>,
}

impl Scaling {
    /// The scaling that `options` asks for. A constant column keeps its scale.
    pub fn new(stats: &ColumnStats, options: &Options) -> Self {
        let (centre, columns) = (options.standardize && options.intercept, stats.x.mean.len());
        let scale = |j| match stats.x.variance(j) {
            variance if options.standardize && variance > 0.0 => variance.sqrt().recip(),
            _ => 1.0,
        };
        Self {
            shift: if centre { stats.x.mean.clone() } else { vec![0.0; columns] },
            scale: (0..columns).map(scale).collect(),
        }
    }

    /// The squared length of the shift, on the scaled columns.
    pub(crate) fn squared_shift(&self) -> f64 {
        self.shift.iter().zip(&self.scale).map(|(shift, scale)| (shift * scale).powi(2)).sum()
    }

    /// Restates one target's coefficients and intercept on scaled columns for the given columns.
    pub fn to_given(&self, coef: &[f64], intercept: f64) -> (Vec<f64>, f64) {
        let given: Vec<f64> = coef.iter().zip(&self.scale).map(|(w, scale)| w * scale).collect();
        let intercept = intercept - dot(&given, &self.shift);
        (given, intercept)
    }

    /// The inverse of [`to_given`](Self::to_given).
    pub fn to_scaled(&self, coef: &[f64], intercept: f64) -> (Vec<f64>, f64) {
        let scaled = coef.iter().zip(&self.scale).map(|(w, scale)| w / scale).collect();
        (scaled, intercept + dot(coef, &self.shift))
    }
}
