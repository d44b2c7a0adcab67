//! The estimates that the running sums and the sample give.

use faer::Mat;
use serde::{Deserialize, Serialize};

use super::interval::{Interval, Noise};
use super::{Lengths, RankEstimator};
use crate::Result;
use crate::error::require;
use crate::linalg::{product, symmetric_eigen};

/// The sample's top eigenvector holds about 1/blur of its square along the true one. Past this
/// blur, the top eigenvalue may be the edge of the sample's own noise.
const RESOLVED_BLUR: f64 = 1.3;

/// What a [`RankEstimator`] found.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RankEstimate {
    /// The number of rows seen.
    pub rows: u64,
    /// tr H, the mean of ‖x‖².
    pub trace: Interval,
    /// tr H², as the mean of (xᵢ·xⱼ)² over pairs i ≠ j, which is unbiased for any distribution.
    pub trace_of_square: Interval,
    /// tr H / λ₁. Its interval reaches up to R's where λ₁ does not stand out of the sample's noise.
    pub r: Interval,
    /// (tr H)² / tr H², as the ratio of the unbiased estimates of both.
    #[serde(rename = "R")]
    pub big_r: Interval,
    /// From the sample's own second moment, which overstates tr H².
    pub plug_in: Comparison,
    /// From ½(E‖x‖⁴ − (E‖x‖²)² + 2‖Ex‖⁴), which holds only for Gaussian rows.
    pub gaussian_moment: Comparison,
}

/// What another estimator makes of the same rows.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    /// tr H².
    pub trace_of_square: f64,
    /// (tr H)² / tr H².
    #[serde(rename = "R")]
    pub big_r: f64,
}

/// The kept rows, with lengths in units of tr H.
struct Sample {
    /// Each row's squared length.
    sizes: Vec<f64>,
    /// The share of the sum of all squared lengths that each row stands for.
    shares: Vec<f64>,
    /// The cosines between rows, in each sketch.
    cosines: [Mat<f64>; 2],
}

impl RankEstimator {
    /// The estimates from all rows so far. It takes at least 4 rows that are not zero.
    pub fn estimate(&self) -> Result<RankEstimate> {
        let Lengths { count: rows, mean: trace, spread } = self.lengths;
        let found = self.kept.len();
        require!(found >= 4, "effective ranks take at least 4 rows that are not zero, but there are {found}");
        require!(trace > 1e-120, "the rows are shorter than 1e-60; rescale them");
        let (count, sample) = (rows as f64, self.relative_sample());
        let length_variance = spread / trace / trace / (count - 1.0);
        let (top, resolved) = self.top_share(&sample)?;
        let (square, overlap) = self.pair_estimates(&sample, length_variance, top.value);
        let big_r = overlap.reciprocal();
        let comparison =
            |square: f64| Comparison { trace_of_square: square * trace * trace, big_r: square.recip() };
        let plain_variance = length_variance * (count - 1.0) / count;
        let mean_square = sample.squared_mean(count);
        let trace_noise = Noise {
            variance: length_variance / count,
            ..Noise::of_sum(&sample.sizes.iter().map(|size| size - 1.0).collect::<Vec<_>>())
        };
        Ok(RankEstimate {
            rows,
            trace: Interval::around(1.0, trace_noise).times(trace),
            trace_of_square: square.times(trace * trace),
            r: within_bounds(top.reciprocal(), resolved, big_r),
            big_r,
            plug_in: comparison((square.value * (count - 1.0) + 1.0 + plain_variance) / count),
            gaussian_moment: comparison(0.5 * plain_variance + mean_square * mean_square),
        })
    }

    fn relative_sample(&self) -> Sample {
        let (kept, trace) = (&self.kept, self.lengths.mean);
        let stands_for: Vec<f64> = kept.iter().map(|row| row.squared_length.max(self.threshold)).collect();
        let total: f64 = stands_for.iter().sum();
        let cosines = |offset: usize, width: usize| {
            let directions = Mat::from_fn(width, kept.len(), |i, j| kept[j].direction[offset + i]);
            product(directions.transpose(), directions.as_ref())
        };
        let sketch = self.settings.sketch;
        Sample {
            sizes: kept.iter().map(|row| row.squared_length / trace).collect(),
            shares: stands_for.iter().map(|size| size / total).collect(),
            cosines: if self.is_sketched() {
                [cosines(0, sketch), cosines(sketch, sketch)]
            } else {
                let exact = cosines(0, kept[0].direction.len());
                [exact.clone(), exact]
            },
        }
    }

    /// tr H² in units of the estimate of (tr H)², and the weighted mean squared cosine, which is 1/R.
    fn pair_estimates(&self, sample: &Sample, length_variance: f64, top: f64) -> (Interval, Interval) {
        let (Sample { sizes, shares, cosines: [first, second] }, count) = (sample, self.lengths.count as f64);
        let kept = shares.len();
        let weights = Mat::from_fn(kept, kept, |i, j| if i == j { 0.0 } else { shares[i] * shares[j] });
        let total = weights.sum().max(f64::MIN_POSITIVE);
        let about = |centre: f64| {
            Mat::from_fn(kept, kept, |i, j| {
                weights[(i, j)] / total * (first[(i, j)] * second[(i, j)] - centre)
            })
        };
        let overlap = about(0.0).sum();
        let pairs = about(overlap);
        // A long row pulls the weighted mean toward itself, which hides part of its influence.
        let leverage = |i: usize| total / (total - 2.0 * weights.col(i).sum()).max(0.1 * total) - 1.0;
        let hidden: Vec<f64> = (0..kept).map(|i| 2.0 * pairs.col(i).sum() * leverage(i)).collect();
        // tr H² is (tr H)² / R, so it also carries the noise of the lengths: kept rows' and the others'.
        let length_terms: Vec<f64> = sizes.iter().map(|size| 2.0 * overlap * (size - 1.0) / count).collect();
        let all_lengths = 4.0 * overlap * overlap * length_variance / count;
        let other_lengths = (all_lengths - Noise::of_sum(&length_terms).variance).max(0.0);
        // All pairs share the sketches' error, of variance 4 tr H⁴ / width, and λ₁⁴ is most of tr H⁴.
        let sketches = 4.0 * self.sketch_variance() * top.powi(4);
        let interval = |extra: &[f64], more: f64| {
            let extra: Vec<f64> = hidden.iter().zip(extra).map(|(hidden, extra)| hidden + extra).collect();
            let noise = Noise::of_pairs(pairs.as_ref(), &extra);
            let mut interval = Interval::around(overlap, Noise { variance: noise.variance + more, ..noise });
            if interval.high == 0.0 {
                // No pair overlaps at all: the rule of three bounds the chance that one would.
                interval.high = 3.0 * 2.0 / (kept * (kept - 1)) as f64;
            }
            interval
        };
        let pair_length = 1.0 - length_variance / count;
        (
            interval(&length_terms, other_lengths + sketches).times(pair_length),
            interval(&vec![0.0; kept], sketches),
        )
    }

    /// The variance that one sketch adds to the cosine of two rows.
    fn sketch_variance(&self) -> f64 {
        if self.is_sketched() { (self.settings.sketch as f64).recip() } else { 0.0 }
    }

    /// λ₁ / tr H, and whether it stands out of the sample's noise.
    ///
    /// A sample's top eigenvalue overstates λ₁. The harmonic mean of its gaps to the other
    /// eigenvalues removes that bias in the spiked model (Bai and Ding).
    fn top_share(&self, sample: &Sample) -> Result<(Interval, bool)> {
        let Sample { shares, cosines: [first, second], .. } = sample;
        let gram = Mat::from_fn(shares.len(), shares.len(), |i, j| {
            let cosine = if i == j { 1.0 } else { 0.5 * (first[(i, j)] + second[(i, j)]) };
            cosine * (shares[i] * shares[j]).sqrt()
        });
        let (values, vectors) = symmetric_eigen(gram.as_ref())?;
        let gaps = || values[1..].iter().map(|value| (values[0] - value).max(f64::EPSILON));
        let moment = |power| gaps().map(|gap| gap.powi(power)).sum::<f64>() / (values.len() - 1) as f64;
        let (top, blur) = (moment(-1).recip(), moment(-2) / moment(-1).powi(2));
        let terms: Vec<f64> = vectors
            .col(0)
            .iter()
            .zip(shares)
            .map(|(along, share)| values[0] * (along * along - share))
            .collect();
        let noise = Noise::of_sum(&terms);
        let variance = noise.variance + self.sketch_variance() * top * top;
        Ok((Interval::around(top, Noise { variance, ..noise }), blur <= RESOLVED_BLUR))
    }
}

/// Applies √R ≤ r ≤ R, which holds for every spectrum.
fn within_bounds(r: Interval, resolved: bool, big_r: Interval) -> Interval {
    let value = r.value.clamp(big_r.value.sqrt(), big_r.value);
    let high = if resolved { r.high.min(big_r.high) } else { big_r.high };
    Interval { value, low: r.low.max(big_r.low.sqrt()).min(value), high: high.max(value) }
}

impl Sample {
    /// ‖mean of x‖².
    fn squared_mean(&self, count: f64) -> f64 {
        let Self { sizes, shares, cosines: [first, second] } = self;
        let reach: Vec<f64> = shares.iter().zip(sizes).map(|(share, size)| share / size.sqrt()).collect();
        let pair = |i, j| if i == j { 0.0 } else { reach[i] * reach[j] * (first[(i, j)] + second[(i, j)]) };
        0.5 * Mat::from_fn(reach.len(), reach.len(), pair).sum() + count.recip()
    }
}
