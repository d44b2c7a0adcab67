//! The law: a floor, a bias that falls as a power of the summed rate, and noise that follows the rate.
//!
//! With the rate η and the time t in the units of the logs,
//!
//! ```text
//! L = floor + A b + N b^g Σⱼ sⱼ uⱼ         b = ((τ + τ₀) / (1 + τ₀))^−a
//! dτ/dt = e^q                              e = η / w^γ
//! duⱼ/dt = kⱼ e^r (e^p − uⱼ)               dw/dt = κ η (η − w),  w(0) = w₀
//! ```
//!
//! This is SGD on least squares with a power-law spectrum if q = p = r = 1 and γ = g = 0: each uⱼ is one
//! mode's noise, which relaxes toward its ball. The speeds kⱼ lie on a log grid, with shares
//! sⱼ ∝ kⱼ^β exp(−kⱼ/k₀), which gives the power-law response of Luo et al. (2025). A network's curvature
//! adapts to the rate, so the exponents are free. Its weights also grow with the rate until weight decay holds
//! them, and a step then counts relative to their squared norm w (Kosson et al., 2024).

use super::range::Range;
use super::trace::Trace;
use crate::Timeline;
use crate::kernel::{Number, with_simd};

/// The rate is averaged over this many even blocks of a run, and over this many steps in each.
const BLOCKS: usize = 160;
const SAMPLES: usize = 8;

/// A rate of 0 counts as this share of the unit rate, so that it has a logarithm.
const LEAST_RATE: f64 = 1e-6;

/// The slowest and the fastest mode, in relaxations per longest run.
const SPEEDS: (f64, f64) = (0.03, 3e4);
const MODES: usize = 16;

pub(super) const PARAMETERS: usize = 14;

/// The mean and the standard deviation of each parameter before any log is seen. Losses are in units of the
/// logs' range, so none of these depends on a unit.
///
/// The widths were chosen by forecasts of seven small networks, on none of the logs that judge the method.
const PRIOR: [(f64, f64); PARAMETERS] = [
    (0.0, 3.0),    // L at t = 1, above the logs' lower quartile
    (-0.36, 1.5),  // ln A
    (-0.69, 0.25), // ln a
    (0.0, 0.05),   // τ₀
    (0.8, 0.4),    // q
    (-1.2, 1.5),   // ln N
    (0.0, 0.25),   // g
    (0.8, 0.4),    // p
    (0.8, 0.5),    // r
    (4.6, 6.0),    // ln k₀
    (-1.2, 0.8),   // ln β
    (0.25, 0.2),   // γ
    (1.1, 1.0),    // ln κ
    (-2.3, 1.0),   // ln w₀
];

/// The parameters, each in standard deviations from its prior mean.
pub(super) type Parameters = [f64; PARAMETERS];

/// A run cut into blocks of one rate, in the units of the logs.
pub(super) struct Course {
    /// The length and the rate of each.
    pub blocks: Vec<(f64, f64)>,
    /// The blocks at whose ends the loss is wanted.
    pub scored: Vec<usize>,
}

impl Course {
    /// The course up to the last of some rising `steps`, from the mean rate between any two steps.
    fn new(range: &Range, blocks: usize, steps: &[f64], mean_rate: impl Fn(f64, f64) -> f64) -> Self {
        let last = steps[steps.len() - 1].max(1e-9 * range.steps);
        let steps = steps.iter().map(|step| step.max(1e-9 * last));
        // The noise is quick to follow the last rates, so the last block is halved again and again.
        let shares = (1..blocks).map(|i| i as f64).chain([0.5, 0.25, 0.125].map(|rest| blocks as f64 - rest));
        let mut ends: Vec<f64> = shares.map(|i| last * i / blocks as f64).chain(steps.clone()).collect();
        ends.sort_by(f64::total_cmp);
        ends.dedup_by(|later, kept| *later - *kept < 1e-10 * last);
        let block = |(&from, &to): (&f64, &f64)| {
            ((to - from) / range.steps, (mean_rate(from, to) / range.unit_rate).max(LEAST_RATE))
        };
        let place = |step: f64| ends.partition_point(|&end| end <= step) - 1;
        Self {
            blocks: [0.0].iter().chain(&ends).zip(&ends).map(block).collect(),
            scored: steps.map(place).collect(),
        }
    }

    pub fn of_run(run: &Trace, range: &Range, steps: &[f64]) -> Self {
        // Among many runs each has few points, and half the blocks do.
        let blocks = if (2..16).contains(&steps.len()) { BLOCKS / 2 } else { BLOCKS };
        Self::new(range, blocks, steps, |from, to| run.mean_rate(from, to))
    }

    /// The same run with a linear decay to 0 over its last `share`.
    pub fn of_decayed_run(run: &Trace, range: &Range, end: f64, share: f64) -> Self {
        let factor = |step: f64| ((1.0 - step / end) / share).min(1.0);
        Self::new(range, BLOCKS, &[end], |from, to| run.mean_rate(from, to) * factor(0.5 * (from + to)))
    }

    /// Where the logs leave their warmup out, a plan is taken to warm up as they are.
    pub fn of_plan(timeline: Timeline, range: &Range, steps: &[f64]) -> Self {
        let unseen = if range.is_warmup_assumed { range.warmup } else { 0.0 };
        let rate = |step: f64| {
            timeline.rate((step.max(unseen) as u64).min(timeline.steps - 1)) * (step / unseen).min(1.0)
        };
        Self::new(range, BLOCKS, steps, |from, to| {
            (0..SAMPLES).map(|i| rate(from + (to - from) * (i as f64 + 0.5) / SAMPLES as f64)).sum::<f64>()
                / SAMPLES as f64
        })
    }
}

/// The law at one step, in units of the logs' range of losses.
#[derive(Clone, Copy)]
pub(super) struct Parts {
    /// The loss above the logs' lower quartile.
    pub loss: f64,
    pub bias: f64,
    pub noise: f64,
    /// Σ sⱼ uⱼ, which is near 1 at the unit rate and 0 after a decay.
    pub heat: f64,
}

/// The law at the scored steps of a course.
pub(super) fn evaluate(parameters: &Parameters, course: &Course) -> Vec<Parts> {
    let value: Parameters = std::array::from_fn(|i| PRIOR[i].0 + PRIOR[i].1 * parameters[i]);
    let [level, size, exponent, offset, q, noise, gain, p, r, cutoff, slope, gamma, kappa, norm] = value;
    let [size, exponent, noise, cutoff, slope, kappa, mut norm] =
        [size, exponent, noise, cutoff, slope, kappa, norm].map(f64::exp);

    let speeds: [f64; MODES] =
        std::array::from_fn(|j| SPEEDS.0 * (SPEEDS.1 / SPEEDS.0).powf(j as f64 / (MODES - 1) as f64));
    let log_shares = speeds.map(|speed| slope * speed.ln() - speed / cutoff);
    let largest = log_shares.into_iter().fold(f64::NEG_INFINITY, f64::max);
    let shares = log_shares.map(|share| (share - largest).exp());
    let total: f64 = shares.iter().sum();

    // The blocks depend on each other only through sums and products, so every exponential can be a vector's.
    let (blocks, count) = (&course.blocks[..], course.blocks.len());
    let mut series = vec![0.0; 3 * count];
    let [progress, ball, pace] =
        series.get_disjoint_mut([0..count, count..2 * count, 2 * count..3 * count]).expect("they are apart");
    let (mut modes, mut time, mut parts) = ([0.0; MODES], 0.0, Vec::with_capacity(course.scored.len()));
    let mut scored = course.scored.iter().peekable();
    with_simd!(_simd => {
        for i in 0..count {
            pace[i] = (-kappa * blocks[i].1 * blocks[i].0).exponential();
        }
        for i in 0..count {
            let before = norm;
            norm = blocks[i].1 + (norm - blocks[i].1) * pace[i];
            pace[i] = 0.5 * (before + norm);
        }
        for i in 0..count {
            let log_rate = blocks[i].1.logarithm() - gamma * pace[i].logarithm();
            progress[i] = (q * log_rate).exponential() * blocks[i].0;
            ball[i] = (p * log_rate).exponential();
            pace[i] = (r * log_rate).exponential() * blocks[i].0;
        }
        for i in 0..count {
            time += progress[i];
            for j in 0..MODES {
                modes[j] = ball[i] + (modes[j] - ball[i]) * (-speeds[j] * pace[i]).exponential();
            }
            while scored.next_if_eq(&&i).is_some() {
                let heat = modes.iter().zip(shares).map(|(mode, share)| mode * share).sum::<f64>() / total;
                let left = ((time + offset).max(1e-3) / (1.0 + offset).max(1e-3)).powf(-exponent);
                let (bias, now) = (size * left, noise * heat * left.powf(gain));
                parts.push(Parts { loss: level + bias - size + now - noise, bias, noise: now, heat });
            }
        }
    });
    parts
}
