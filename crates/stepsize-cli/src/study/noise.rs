//! What label noise does to a constant rate, and what schedules and batches do about it.

use anyhow::Result;
use stepsize::{Averaging, Data, Matrix, Plan, Profile, Request, Schedule, Silent, verify};

use super::setup::{Gaussian, iid, no_intercept, normal, ranks};
use super::{Outcome, Setup, Study, Table, doubling, log_spaced, mean};

const NOISE: f64 = 1.0;
const BATCHES: [u64; 3] = [1, 8, 64];
/// The rows of the table that real runs draw from.
const ROWS: usize = 10_000;
/// Nearer to the limit, the mean is carried by runs too rare to see.
const SIMULATED_SHARE: f64 = 0.7;
/// A real run lasts this many times the slowest mode's time, unless that takes too many values.
const SETTLING_TIMES: f64 = 10.0;
const MOST_VALUES: f64 = 5e7;

pub const STUDY: Study = Study {
    name: "noise",
    question: "How do the noise ball, schedules, linear scaling and the sharpest stable minimum behave?",
    exponent: Some(1.0),
    dim: [50, 500],
    trials: Some(16),
    run,
};

fn run(setup: &Setup) -> Result<Outcome> {
    let profile = setup.spectrum.profile(setup.dim, NOISE)?;
    let tables = vec![
        ball(setup, &profile)?,
        schedules(setup, &profile)?,
        linear_scaling(&profile)?,
        sharpness(&profile)?,
    ];
    Ok(Outcome::new(tables)
        .with("limit at B = 1", profile.max_lr(1, 0.0)?)
        .with("limit at B = 16", profile.max_lr(16, 0.0)?))
}

fn ball(setup: &Setup, profile: &Profile) -> Result<Table> {
    let (eigenvalues, random) = (setup.eigenvalues(), &mut setup.random(0, 0));
    let x = Gaussian::new(&eigenvalues).rows(ROWS, random);
    let y: Vec<f64> = (0..ROWS).map(|_| NOISE.sqrt() * normal(random)).collect();
    let data = Data::new(Matrix::row_major(&x, ROWS, eigenvalues.len())?, &y, 1)?;
    let best = Profile::new(&data, &no_intercept(), &Silent)?.summary().best_loss;
    let real = |lr: f64, batch: u64| -> Result<f64> {
        let steps = (SETTLING_TIMES / lr / eigenvalues[eigenvalues.len() - 1]).ceil();
        if lr > SIMULATED_SHARE * profile.max_lr(batch, 0.0)?
            || steps * (batch * setup.dim) as f64 > MOST_VALUES
        {
            return Ok(f64::NAN);
        }
        let plan = iid(lr, batch, steps as u64);
        let curve = verify(&data, &no_intercept(), &plan, setup.trials as usize, setup.seed, &Silent)?.curve;
        let settled = curve.steps.iter().zip(&curve.loss).filter(|&(&step, _)| step as f64 >= 0.3 * steps);
        Ok(mean(settled.map(|(_, loss)| loss - best)))
    };
    let mut table = Table::new("The noise ball", "rate", "rate", "settled excess loss");
    for batch in BATCHES {
        table = table.line(format!("B = {batch}")).dots(format!("runs at {batch}"));
    }
    // The rates stop just short of each batch size's limit, where its ball grows without bound.
    let limits = BATCHES.iter().map(|&batch| profile.max_lr(batch, 0.0)).collect::<Result<Vec<_>, _>>()?;
    let doubled = (0..).map(|i| limits[0] / 24.0 * 2f64.powi(i)).take_while(|&lr| lr < limits[2]);
    let mut rates: Vec<f64> =
        doubled.chain(limits.iter().flat_map(|limit| [0.85 * limit, 0.97 * limit])).collect();
    rates.sort_by(f64::total_cmp);
    for lr in rates {
        let mut row = vec![lr];
        for batch in BATCHES {
            row.extend([profile.noise_ball(&iid(lr, batch, 1))?, real(lr, batch)?]);
        }
        table = table.rows([row]);
    }
    Ok(table)
}

fn schedules(setup: &Setup, profile: &Profile) -> Result<Table> {
    let lr = 0.5 * profile.max_lr(1, 0.0)?;
    // With this scale the rate tends to 1 / (λ_min t), which is enough for every mode.
    let slowest = setup.spectrum.condition(setup.dim) / (lr * profile.summary().top_eigenvalue);
    let plans = [
        ("constant", Schedule::Constant, Averaging::None),
        ("1/t, slow start", Schedule::Inverse(slowest), Averaging::None),
        ("1/t, at once", Schedule::Inverse(1.0), Averaging::None),
        ("1/√t, averaged", Schedule::InverseSqrt(slowest), Averaging::Tail(0.5)),
    ];
    let table = Table::by_steps("Schedules, from half the limit at B = 1", "final excess loss");
    plans.iter().fold(table, |table, plan| table.line(plan.0)).line("σ²d / 2k").fill(
        &log_spaced(10, 10_000_000, 2),
        |steps| {
            let excess = |(_, schedule, averaging): &(&str, Schedule, Averaging)| {
                let plan = Plan { schedule: schedule.clone(), averaging: *averaging, ..iid(lr, 1, steps) };
                Ok(profile.forecast(&plan)?.curve.final_loss - 0.5 * NOISE)
            };
            plans.iter().map(excess).chain([Ok(0.5 * NOISE * setup.dim as f64 / steps as f64)]).collect()
        },
    )
}

fn linear_scaling(profile: &Profile) -> Result<Table> {
    let request = Request {
        steps: Some(100_000),
        schedule: Some(Schedule::Constant),
        slack: 0.0,
        ..Request::default()
    };
    let batches = profile.batch_table(&request, None)?;
    let first = batches.rows[0].lr.unwrap_or(f64::NAN);
    let rows =
        batches.rows.iter().take_while(|row| row.batch <= 16 * batches.linear_scaling_until).map(|row| {
            let [lr, efficiency] = [row.lr, row.efficiency].map(|value| value.unwrap_or(f64::NAN));
            vec![row.batch as f64, first * row.batch as f64, lr, row.max_lr, efficiency]
        });
    let table = Table::by_batch("The linear scaling rule, and where it breaks", "rate");
    let table = table.line("linear rule").dots("best rate").line("stability limit").column("efficiency");
    Ok(table.mark_x("last B within a quarter of the rule", batches.linear_scaling_until as f64).rows(rows))
}

/// Multiplying H by s is multiplying the rate by s, so the limit bounds rate times sharpness.
fn sharpness(profile: &Profile) -> Result<Table> {
    let (top, ranks) = (profile.summary().top_eigenvalue, ranks(profile));
    let table = Table::by_batch("The sharpest minimum that SGD stays in", "greatest λ₁ × rate").linear_y();
    table.line("exact").line("harmonic rule").mark_y("full batch", 2.0).fill(&doubling(1024), |batch| {
        Ok(vec![top * profile.max_lr(batch, 0.0)?, top * ranks.harmonic_max_lr(batch as f64)])
    })
}
