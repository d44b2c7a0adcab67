//! 90% intervals from each row's influence on an estimate.

use faer::MatRef;
use serde::{Deserialize, Serialize};

/// The 95th percentile of the standard normal distribution.
const NORMAL_QUANTILE: f64 = 1.644_853_626_951_472;

/// An estimate and its 90% interval. An end that the rows do not resolve is 0 or infinite.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Interval {
    /// The estimate.
    pub value: f64,
    /// The lower end.
    pub low: f64,
    /// The upper end.
    pub high: f64,
}

impl Interval {
    /// The interval of a positive quantity, even on a log axis while the noise is small.
    /// Once the noise could account for all of the estimate, it reaches down to 0.
    pub(super) fn around(value: f64, noise: Noise) -> Self {
        let margin = student_quantile(noise.freedom) * noise.variance.max(0.0).sqrt();
        if margin < value {
            let factor = (margin / value).exp();
            Self { value, low: value / factor, high: value * factor }
        } else {
            Self { value, low: 0.0, high: value.max(0.0) + (1_f64.exp() - 1.0) * margin }
        }
    }

    pub(super) fn times(self, factor: f64) -> Self {
        Self { value: self.value * factor, low: self.low * factor, high: self.high * factor }
    }

    /// The interval of the reciprocal of a quantity that is at most 1.
    pub(super) fn reciprocal(self) -> Self {
        let flip = |share: f64| if share > 0.0 { share.min(1.0).recip() } else { f64::INFINITY };
        Self { value: flip(self.value), low: flip(self.high), high: flip(self.low) }
    }
}

/// The variance of an estimate, and how many degrees of freedom that variance is known to.
#[derive(Debug, Clone, Copy)]
pub(super) struct Noise {
    pub variance: f64,
    pub freedom: f64,
}

impl Noise {
    /// The noise of a sum of centred, independent terms. A few large terms leave the variance
    /// itself uncertain, which lowers the degrees of freedom (Satterthwaite).
    pub fn of_sum(terms: &[f64]) -> Self {
        let count = terms.len() as f64;
        let [squares, fourths] = [2, 4].map(|power| terms.iter().map(|term| term.powi(power)).sum::<f64>());
        let freedom = 2.0 * squares * squares / (fourths - squares * squares / count).max(f64::MIN_POSITIVE);
        Self { variance: squares * count / (count - 1.0), freedom: freedom.min(count - 1.0) }
    }

    /// The noise of the sum of a centred symmetric matrix with a zero diagonal, each of whose
    /// entries depends on two rows, plus `extra` terms that depend on one.
    pub fn of_pairs(pairs: MatRef<f64>, extra: &[f64]) -> Self {
        let count = pairs.nrows() as f64;
        let terms: Vec<f64> =
            pairs.col_iter().zip(extra).map(|(row, extra)| 2.0 * row.sum() + extra).collect();
        let rows = Self::of_sum(&terms);
        // The jackknife counts each pair's own noise twice.
        let own = 2.0 * pairs.squared_norm_l2();
        let variance =
            (rows.variance - own).max(0.5 * own) * (count - 1.0).powi(2) / (count - 2.0) / (count - 3.0);
        Self { variance, ..rows }
    }
}

/// The 95th percentile of Student's t by Fisher's expansion: within 1% from 2 degrees of freedom.
fn student_quantile(freedom: f64) -> f64 {
    let (z, step) = (NORMAL_QUANTILE, freedom.max(2.0).recip());
    let square = z * z;
    let first = (square + 1.0) / 4.0;
    let second = ((5.0 * square + 16.0) * square + 3.0) / 96.0;
    let third = (((3.0 * square + 19.0) * square + 17.0) * square - 15.0) / 384.0;
    z * (1.0 + step * (first + step * (second + step * third)))
}
