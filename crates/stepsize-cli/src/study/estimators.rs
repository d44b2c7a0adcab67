//! Three estimators of the effective rank R, on three kinds of rows.

use anyhow::Result;
use stepsize::Matrix;
use stepsize::theory::{RankEstimator, Ranks};

use super::setup::{Gaussian, Random, normal};
use super::{Outcome, Setup, Study, Table, deviation, mean};

const SAMPLES: [u64; 5] = [8, 16, 32, 64, 128];
/// Student's t has a fourth moment, and no fifth, with this many degrees of freedom.
const FREEDOM: usize = 5;
/// The second moments of normalised rows come from this many batches of 1,000.
const TRUTH_BATCHES: u64 = 200;

pub const STUDY: Study = Study {
    name: "estimators",
    question: "What are the bias and variance of the three estimators of R?",
    exponent: Some(1.0),
    dim: [200, 2000],
    trials: Some(400),
    run,
};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Gaussian,
    HeavyTailed,
    Normalised,
}

impl Kind {
    /// Gaussian rows, each times its own factor. R does not depend on their common scale.
    fn rows(self, gaussian: &Gaussian, rows: usize, random: &mut Random) -> Vec<f64> {
        let mut values = gaussian.rows(rows, random);
        let columns = values.len() / rows;
        for row in values.chunks_mut(columns) {
            let squared: f64 = match self {
                Self::Gaussian => 1.0,
                Self::HeavyTailed => (0..FREEDOM).map(|_| normal(random).powi(2)).sum(),
                Self::Normalised => row.iter().map(|value| value * value).sum(),
            };
            let factor = squared.sqrt().recip();
            row.iter_mut().for_each(|value| *value *= factor);
        }
        values
    }
}

fn run(setup: &Setup) -> Result<Outcome> {
    let (eigenvalues, columns) = (setup.eigenvalues(), setup.dim as usize);
    let gaussian = Gaussian::new(&eigenvalues);
    // Normalising changes the spectrum, but by symmetry H stays diagonal.
    let squares = setup.repeat(0, TRUTH_BATCHES, |random| {
        let rows = Kind::Normalised.rows(&gaussian, 1000, random);
        Ok((0..columns).map(|j| mean(rows.chunks(columns).map(|row| row[j] * row[j]))).collect::<Vec<_>>())
    })?;
    let normalised: Vec<f64> = (0..columns).map(|j| mean(squares.iter().map(|squares| squares[j]))).collect();

    let mut outcome = Outcome::new(Vec::new());
    for (kind, name) in
        [(Kind::Gaussian, "Gaussian"), (Kind::HeavyTailed, "heavy-tailed"), (Kind::Normalised, "normalised")]
    {
        let truth = Ranks::of(if kind == Kind::Normalised { &normalised } else { &eigenvalues })?.big_r;
        let table =
            Table::new(format!("Estimates of R on {name} rows"), "n", "rows n", "mean and sd, over R");
        let table = ["pairs", "plug-in", "moments"]
            .iter()
            .fold(table, |table, &name| table.line(name).dots(format!("{name} sd")));
        let table = table.mark_y("true R", 1.0).fill(&SAMPLES, |rows| {
            let estimates = setup.repeat(rows, setup.trials, |random| {
                let (values, mut estimator) =
                    (kind.rows(&gaussian, rows as usize, random), RankEstimator::default());
                estimator.update(Matrix::row_major(&values, rows as usize, columns)?)?;
                let found = estimator.estimate()?;
                Ok([found.big_r.value, found.plug_in.big_r, found.gaussian_moment.big_r])
            })?;
            let summary = |which: usize| {
                let ratios: Vec<f64> = estimates.iter().map(|found| found[which] / truth).collect();
                [mean(ratios.iter().copied()), deviation(&ratios)]
            };
            Ok((0..3).flat_map(summary).collect())
        })?;
        outcome.tables.push(table);
        outcome = outcome.with(format!("R of {name} rows"), truth);
    }
    Ok(outcome)
}
