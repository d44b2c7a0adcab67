//! The Gaussian rules against the stability limits of real tables, standardised.

use anyhow::Result;
use stepsize::{Options, Profile, ProfileSettings, Silent, verify};

use super::setup::{iid, ranks};
use super::{Cell, Outcome, Setup, Study, Table, doubling};

const EPOCHS: u64 = 10;

pub const STUDY: Study = Study {
    name: "real-tables",
    question: "Where do the Gaussian rules fail on real tables, and by how much?",
    exponent: None,
    dim: [0; 2],
    trials: Some(9),
    run,
};

/// Gaussian rows with a profile's eigenvalues.
fn gaussian_twin(profile: &Profile) -> Result<Profile> {
    let modes = profile.summary().spectrum.iter();
    // A node of a wide table's spectrum stands for a number of modes that is not whole.
    let repeated = modes.flat_map(|&(value, count)| std::iter::repeat_n(value, count.round() as usize));
    Ok(Profile::from_spectrum(&repeated.collect::<Vec<_>>(), None, 0.0)?)
}

fn run(setup: &Setup) -> Result<Outcome> {
    let options = Options { standardize: true, ..Options::default() };
    let settings = ProfileSettings { findings: false, ..ProfileSettings::default() };
    let mut by_batch = Table::by_batch("The Gaussian limit over the real one", "times too high");
    let single = Table::new(
        "At B = 1: each rule over the real limit, and runs at half the Gaussian limit",
        "table",
        "",
        "",
    );
    let headings = ["real limit", "2/λ₁", "harmonic", "Gaussian", "runs diverged", "mean loss over best"];
    let mut single = headings.into_iter().fold(single, Table::column);
    let mut pairs = Vec::new();
    for (name, rows) in &setup.tables {
        let data = rows.data()?;
        let real = Profile::with_settings(&data, &options, &settings, &Silent)?;
        let (twin, overview) = (gaussian_twin(&real)?, real.summary());
        let (limit, gaussian) = (real.max_lr(1, 0.0)?, twin.max_lr(1, 0.0)?);
        let plan = iid(0.5 * gaussian, 1, EPOCHS * data.x().rows() as u64);
        let runs = verify(&data, &options, &plan, setup.trials as usize, setup.seed, &Silent)?;
        let [top, harmonic, exact] =
            [2.0 / overview.top_eigenvalue, ranks(&real).harmonic_max_lr(1.0), gaussian]
                .map(|rule| rule / limit);
        let numbers =
            [limit, top, harmonic, exact, runs.diverged as f64, runs.curve.final_loss / overview.best_loss];
        single.rows.push([Cell::Text(name.clone())].into_iter().chain(numbers.map(Cell::Number)).collect());
        by_batch = by_batch.line(name);
        pairs.push((real, twin));
    }
    let by_batch = by_batch.mark_y("equality", 1.0).fill(&doubling(8192), |batch| {
        pairs.iter().map(|(real, twin)| Ok(twin.max_lr(batch, 0.0)? / real.max_lr(batch, 0.0)?)).collect()
    })?;
    Ok(Outcome::new(vec![by_batch, single]))
}
