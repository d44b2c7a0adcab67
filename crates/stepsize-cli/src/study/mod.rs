//! Studies: each reproduces one result of step-size theory, or answers one question, with the
//! library's public API.

mod batches;
mod budget;
mod estimators;
mod horizon;
mod kaczmarz;
mod line_search;
mod noise;
mod real_tables;
mod setup;
mod spread;
mod table;
mod units;

use anyhow::Result;

pub use setup::{Setup, Spectrum};
pub use table::{Cell, Outcome, Table};

/// A question, and how to answer it.
pub struct Study {
    pub name: &'static str,
    pub question: &'static str,
    /// The exponent of the default power law, if the study has a spectrum.
    pub exponent: Option<f64>,
    /// The default dimension, or the greatest of several; and the most that it may be.
    pub dim: [u64; 2],
    /// The default number of draws behind each simulated point, if there are any.
    pub trials: Option<u64>,
    pub run: fn(&Setup) -> Result<Outcome>,
}

pub const STUDIES: [Study; 15] = [
    batches::RATES,
    batches::EFFICIENCY,
    line_search::STUDY,
    noise::STUDY,
    kaczmarz::STUDY,
    units::STUDY,
    batches::NORMS,
    horizon::BEST_RATE,
    batches::SWAP,
    horizon::OBJECTIVE,
    horizon::ONE_STEP,
    estimators::STUDY,
    budget::STUDY,
    spread::STUDY,
    real_tables::STUDY,
];

/// Whole numbers from `first` to `last`, about `per_decade` to a factor of ten.
fn log_spaced(first: u64, last: u64, per_decade: u32) -> Vec<u64> {
    let powers =
        (0..).map(|i| (first as f64 * 10f64.powf(f64::from(i) / f64::from(per_decade))).round() as u64);
    let mut values: Vec<u64> = powers.take_while(|&value| value < last).chain([last]).collect();
    values.dedup();
    values
}

/// 1, 2, 4, … up to `last`.
fn doubling(last: u64) -> Vec<u64> {
    (0..=last.ilog2()).map(|power| 1 << power).collect()
}

fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let (sum, count) = values.into_iter().fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}

/// The sample standard deviation.
fn deviation(values: &[f64]) -> f64 {
    let centre = mean(values.iter().copied());
    (values.iter().map(|value| (value - centre).powi(2)).sum::<f64>() / (values.len() as f64 - 1.0).max(0.0))
        .sqrt()
}

fn largest(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().fold(f64::NEG_INFINITY, f64::max)
}
