//! The mean of the step that an exact line search takes.

use anyhow::Result;
use stepsize::theory::{line_search_step, mean_line_search_step};

use super::setup::normal;
use super::{Outcome, Setup, Study, Table, deviation, log_spaced, mean};

const SIMULATED_DIM: u64 = 1000;

pub const STUDY: Study = Study {
    name: "line-search",
    question: "What is the mean line-search step, and does it reach 2/λ₁?",
    exponent: Some(1.0),
    dim: [100_000, 1_000_000],
    trials: Some(20_000),
    run,
};

fn run(setup: &Setup) -> Result<Outcome> {
    let mut dims = vec![2, 3, 5];
    dims.retain(|&dim| dim < setup.dim);
    dims.extend(log_spaced(10, setup.dim, 2));
    let table = Table::by_dimension("The mean line-search step", "mean step")
        .linear_y()
        .line("exact")
        .dots("simulated")
        .column("its standard error")
        .mark_y("the limit, 2/λ₁", 2.0 / setup.spectrum.eigenvalues(1)[0]);
    let table = table.fill(&dims, |dim| {
        let eigenvalues = setup.spectrum.eigenvalues(dim);
        let steps = setup.repeat(dim, if dim <= SIMULATED_DIM { setup.trials } else { 0 }, |random| {
            Ok(line_search_step(&eigenvalues, &(0..dim).map(|_| normal(random)).collect::<Vec<_>>())?)
        })?;
        Ok(vec![
            mean_line_search_step(&eigenvalues)?,
            mean(steps.iter().copied()),
            deviation(&steps) / (steps.len() as f64).sqrt(),
        ])
    })?;
    Ok(Outcome::new(vec![table]))
}
