//! Randomised Kaczmarz, as SGD with row-norm sampling at the rate 1 / tr H.

use anyhow::Result;
use rand::RngExt;
use stepsize::theory::{demmel_number, kaczmarz_rate};
use stepsize::{Averaging, Data, Matrix, Plan, Sampling, Silent, SolveSettings, TrainSettings, solve, train};

use super::setup::{Gaussian, no_intercept, normal};
use super::{Outcome, Setup, Study, Table, log_spaced, mean};

const ROWS_PER_COLUMN: usize = 10;
/// The standard deviation of the noise that makes the system inconsistent.
const NOISE: f64 = 0.1;
/// Runs are measured in units of the squared Demmel number, or of this if it is less.
const LONGEST_UNIT: f64 = 2000.0;

pub const STUDY: Study = Study {
    name: "kaczmarz",
    question: "Does Kaczmarz meet its bound, and does averaging cure its stall on an inconsistent system?",
    exponent: Some(1.0),
    dim: [50, 200],
    trials: Some(32),
    run,
};

fn squared_norm(values: impl Iterator<Item = f64>) -> f64 {
    values.map(|value| value * value).sum()
}

fn run(setup: &Setup) -> Result<Outcome> {
    let (columns, random) = (setup.dim as usize, &mut setup.random(0, 0));
    let rows = ROWS_PER_COLUMN * columns;
    let values = Gaussian::new(&setup.eigenvalues()).rows(rows, random);
    let x = Matrix::row_major(&values, rows, columns)?;
    let planted: Vec<f64> = (0..columns).map(|_| normal(random)).collect();
    let exact: Vec<f64> =
        values.chunks(columns).map(|row| row.iter().zip(&planted).map(|(x, w)| x * w).sum()).collect();
    let noisy: Vec<f64> = exact.iter().map(|y| y + NOISE * normal(random)).collect();
    let (consistent, inconsistent) = (Data::new(x, &exact, 1)?, Data::new(x, &noisy, 1)?);
    let fitted = solve(&inconsistent, &no_intercept(), &SolveSettings::default(), &Silent)?.coefficients;

    let lr = rows as f64 / squared_norm(values.iter().copied());
    let error = |data: &Data, answer: &[f64], steps: u64, averaging: Averaging| -> Result<f64> {
        let plan = Plan { sampling: Sampling::RowNorm, averaging, ..Plan::new(lr, 1, steps) };
        let errors = setup.repeat(steps, setup.trials, |random| {
            let settings = TrainSettings { seed: random.random(), ..TrainSettings::default() };
            let run = train(data, &no_intercept(), &plan, &settings, &Silent)?;
            Ok(squared_norm(run.coefficients.coef[0].iter().zip(answer).map(|(w, answer)| w - answer)))
        })?;
        Ok(mean(errors) / squared_norm(answer.iter().copied()))
    };
    let (demmel, rate) = (demmel_number(x)?, kaczmarz_rate(x)?);
    let unit = demmel.powi(2).min(LONGEST_UNIT).ceil() as u64;
    let y = "E‖e‖², over the start's";
    let bound = Table::by_steps("Kaczmarz on a consistent system", y)
        .linear_x()
        .line("Strohmer–Vershynin bound")
        .dots("runs");
    let bound =
        bound.rows([vec![0.0, 1.0, 1.0]]).fill(&(1..=10).map(|i| i * unit).collect::<Vec<_>>(), |steps| {
            Ok(vec![rate.powf(steps as f64), error(&consistent, &planted, steps, Averaging::None)?])
        })?;
    let stall = Table::by_steps("Kaczmarz on an inconsistent system", y)
        .line("last weights")
        .line("mean of the last half");
    let stall = stall.fill(&log_spaced(10, 10u64.pow(unit.ilog10() + 3), 2), |steps| {
        [Averaging::None, Averaging::Tail(0.5)]
            .into_iter()
            .map(|it| error(&inconsistent, &fitted.coef[0], steps, it))
            .collect()
    })?;
    let errors = bound.numbers(2);
    let speed = (errors[10] / errors[5]).ln() / (5 * unit) as f64 / rate.ln();
    Ok(Outcome::new(vec![bound, stall])
        .with("Demmel number", demmel)
        .with("late speed over the bound's", speed))
}
