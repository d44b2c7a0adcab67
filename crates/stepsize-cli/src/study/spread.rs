//! How far single runs lie from the forecast mean.

use anyhow::Result;
use stepsize::Law;

use super::setup::{Gaussian, Random, iid, normal};
use super::{Outcome, Setup, Spectrum, Study, Table, deviation, log_spaced, mean};

const STEPS: u64 = 200;

pub const STUDY: Study = Study {
    name: "spread",
    question: "Is the average case nearly a bound: how does the loss spread over runs and starts as d grows?",
    exponent: Some(1.1),
    dim: [10_000, 30_000],
    trials: Some(200),
    run,
};

/// The final losses of SGD on fresh rows, from a Gaussian error and from one of all ones. A table
/// with a fresh row for every step of every run would not fit in memory, so this is its own loop.
fn final_losses(eigenvalues: &[f64], lr: f64, random: &mut Random) -> [f64; 2] {
    let gaussian = Gaussian::new(eigenvalues);
    let mut errors = [eigenvalues.iter().map(|_| normal(random)).collect(), vec![1.0; eigenvalues.len()]];
    for _ in 0..STEPS {
        let row = gaussian.rows(1, random);
        for error in &mut errors {
            let pull = lr * row.iter().zip(&*error).map(|(x, e)| x * e).sum::<f64>();
            error.iter_mut().zip(&row).for_each(|(e, x)| *e -= pull * x);
        }
    }
    errors.map(|error| 0.5 * error.iter().zip(eigenvalues).map(|(e, value)| value * e * e).sum::<f64>())
}

fn table(setup: &Setup, spectrum: &Spectrum) -> Result<Table> {
    let table =
        Table::by_dimension(format!("The loss after {STEPS} steps, for {spectrum}"), "over the forecast");
    let table = table
        .line("95th percentile")
        .line("mean")
        .line("sd")
        .dots("sd, one start")
        .line("sd at step 0")
        .column("largest");
    table.fill(&log_spaced(100, setup.dim, 2), |dim| {
        let (eigenvalues, profile) = (spectrum.eigenvalues(dim), spectrum.profile(dim, 0.0)?);
        let lr = 0.5 * profile.max_lr(1, 0.0)?;
        let expected = profile.forecast(&iid(lr, 1, STEPS))?.curve.final_loss;
        let losses = setup.repeat(dim, setup.trials, |random| Ok(final_losses(&eigenvalues, lr, random)))?;
        let [mut all, fixed] =
            [0, 1].map(|start| losses.iter().map(|losses| losses[start] / expected).collect::<Vec<_>>());
        all.sort_by(f64::total_cmp);
        let (high, at_start) = (all[all.len() * 95 / 100], (2.0 / profile.summary().big_r).sqrt());
        Ok(vec![
            high,
            mean(all.iter().copied()),
            deviation(&all),
            deviation(&fixed),
            at_start,
            all[all.len() - 1],
        ])
    })
}

fn run(setup: &Setup) -> Result<Outcome> {
    let mut spectra = vec![setup.spectrum.clone(), Spectrum::Law(Law::InverseLog)];
    spectra.dedup();
    Ok(Outcome::new(spectra.iter().map(|spectrum| table(setup, spectrum)).collect::<Result<_>>()?))
}
