//! What single batches of Gaussian rows say about the rate.

use anyhow::Result;
use stepsize::Matrix;
use stepsize::theory::{BatchRates, Ranks, batch_rates};

use super::setup::{Gaussian, ranks};
use super::{Outcome, Setup, Study, Table, doubling, largest, log_spaced, mean};

const LARGEST_BATCH: u64 = 1024;
const FEWEST_BATCHES: u64 = 8;
/// The efficiency is simulated up to this dimension and this R.
const SIMULATED_DIM: u64 = 1000;
const SIMULATED_RANK: f64 = 200.0;

pub const RATES: Study = Study {
    name: "batch-rates",
    question: "Do the rates that single batches suggest follow the harmonic rules?",
    exponent: Some(1.0),
    dim: [200, 500],
    trials: Some(40_000),
    run: rates,
};

pub const EFFICIENCY: Study = Study {
    name: "efficiency",
    question: "What is the batch efficiency at B = r + 1 and at R + 1, as d grows?",
    dim: [1_000_000_000, 1_000_000_000_000],
    run: efficiency,
    ..RATES
};

pub const NORMS: Study = Study {
    name: "norms",
    question: "How do E‖XᵀX‖ and E‖XᵀX‖_F compare with B tr H / r and B tr H / √R?",
    run: norms,
    ..RATES
};

pub const SWAP: Study =
    Study { name: "swap", question: "What is lost by swapping argmin and expectation?", run: swap, ..RATES };

/// Means over random batches X of B rows.
struct Means {
    max_lr: f64,
    best_lr: f64,
    /// Of ‖XᵀX‖ / B.
    spectral: f64,
    /// Of ‖XᵀX‖_F / B.
    frobenius: f64,
    /// What one step takes off an isotropic squared error, at the batch's own best rate.
    own_gain: f64,
    /// The same at the one rate that is best for all of these batches together.
    shared_gain: f64,
}

impl Means {
    /// The trials count rows, as a larger batch varies less.
    fn of(setup: &Setup, dim: u64, batch: u64) -> Result<Self> {
        let (gaussian, rows) = (Gaussian::new(&setup.spectrum.eigenvalues(dim)), batch as usize);
        let drawn: Vec<(BatchRates, f64)> =
            setup.repeat(batch, (setup.trials / batch).max(FEWEST_BATCHES), |random| {
                let x = gaussian.rows(rows, random);
                let trace = x.iter().map(|value| value * value).sum::<f64>() / batch as f64;
                Ok((batch_rates(Matrix::row_major(&x, rows, dim as usize)?)?, trace))
            })?;
        let over = |value: fn(&BatchRates, f64) -> f64| {
            mean(drawn.iter().map(|(rates, trace)| value(rates, *trace)))
        };
        Ok(Self {
            max_lr: over(|rates, _| rates.max_lr),
            best_lr: over(|rates, _| rates.best_lr),
            spectral: over(|rates, _| 2.0 / rates.max_lr),
            frobenius: over(|rates, trace| (trace / rates.best_lr).sqrt()),
            own_gain: over(|rates, trace| trace * rates.best_lr),
            shared_gain: over(|_, trace| trace).powi(2) / over(|rates, trace| trace / rates.best_lr),
        })
    }
}

/// Fills a table with a row for each batch size.
fn by_batch(setup: &Setup, table: Table, row: impl Fn(f64, Means) -> Vec<f64> + Sync) -> Result<Table> {
    table.fill(&doubling(LARGEST_BATCH), |batch| Ok(row(batch as f64, Means::of(setup, setup.dim, batch)?)))
}

fn rates(setup: &Setup) -> Result<Outcome> {
    let ranks = Ranks::of(&setup.eigenvalues())?;
    let table = Table::by_batch("Per-batch rates against the harmonic rules", "rate")
        .line("α_max rule")
        .dots("mean α̂_max")
        .line("α_opt rule")
        .dots("mean α̂_opt")
        .mark_x("r + 1", ranks.r + 1.0)
        .mark_x("R + 1", ranks.big_r + 1.0);
    let table = by_batch(setup, table, |batch, means| {
        vec![ranks.harmonic_max_lr(batch), means.max_lr, ranks.harmonic_best_lr(batch), means.best_lr]
    })?;
    let gaps = |rule: usize| -> Vec<f64> {
        table
            .numbers(rule)
            .iter()
            .zip(table.numbers(rule + 1))
            .map(|(rule, mean)| (mean / rule - 1.0).abs())
            .collect()
    };
    let gaps = [gaps(1), gaps(3)];
    Ok(Outcome::new(vec![table])
        .with("r", ranks.r)
        .with("R", ranks.big_r)
        .with("largest gap at B = 1", largest(gaps.iter().map(|gaps| gaps[0])))
        .with("largest gap at B ≥ 2", largest(gaps.iter().flat_map(|gaps| gaps[1..].to_vec()))))
}

fn efficiency(setup: &Setup) -> Result<Outcome> {
    let table = Table::by_dimension("Batch efficiency at the two critical sizes", "gain per row, over B = 1")
        .linear_y()
        .line("at r + 1")
        .dots("r + 1, simulated")
        .line("at R + 1")
        .dots("R + 1, simulated")
        .column("r")
        .column("R")
        .mark_y("one half", 0.5);
    let table = table.fill(&log_spaced(10, setup.dim, 1), |dim| {
        let ranks = ranks(&setup.spectrum.profile(dim, 0.0)?);
        let single = (dim <= SIMULATED_DIM && ranks.big_r <= SIMULATED_RANK)
            .then(|| Means::of(setup, dim, 1))
            .transpose()?;
        let mut row = Vec::new();
        for batch in [ranks.r + 1.0, ranks.big_r + 1.0].map(f64::round) {
            row.push(ranks.gaussian_one_step_lr(batch) / batch / ranks.gaussian_one_step_lr(1.0));
            row.push(match &single {
                Some(single) => Means::of(setup, dim, batch as u64)?.shared_gain / batch / single.shared_gain,
                None => f64::NAN,
            });
        }
        Ok([row, vec![ranks.r, ranks.big_r]].concat())
    })?;
    Ok(Outcome::new(vec![table]))
}

fn norms(setup: &Setup) -> Result<Outcome> {
    let ranks @ Ranks { trace, r, big_r } = Ranks::of(&setup.eigenvalues())?;
    let table = Table::by_batch("Mean norms over B tr H / r and B tr H / √R", "ratio")
        .line("1 + (r−1)/B")
        .dots("E‖XᵀX‖")
        .line("√(1 + (R+1)/B)")
        .dots("E‖XᵀX‖_F")
        .mark_y("equality", 1.0);
    let table = by_batch(setup, table, |batch, means| {
        let unit = trace / big_r.sqrt();
        let exact = ranks.gaussian_frobenius_moment(batch).sqrt() / batch / unit;
        vec![1.0 + (r - 1.0) / batch, means.spectral * r / trace, exact, means.frobenius / unit]
    })?;
    Ok(Outcome::new(vec![table]).with("r", r).with("R", big_r))
}

fn swap(setup: &Setup) -> Result<Outcome> {
    let ranks = Ranks::of(&setup.eigenvalues())?;
    let table = Table::by_batch("Mean of argmins against argmin of the mean", "over the best fixed rate's")
        .linear_y()
        .line("mean α̂_opt")
        .line("gain at mean α̂_opt")
        .line("gain at each α̂_opt")
        .column("best fixed rate")
        .mark_y("equality", 1.0);
    let table = by_batch(setup, table, |batch, means| {
        let exact = ranks.gaussian_one_step_lr(batch);
        let ratio = means.best_lr / exact;
        // The expected gain is a parabola in the rate.
        vec![ratio, 1.0 - (ratio - 1.0).powi(2), means.own_gain / means.shared_gain, exact]
    })?;
    Ok(Outcome::new(vec![table]).with("R", ranks.big_r))
}
