//! The best constant rate for k steps at batch B, on Gaussian rows without label noise.

use anyhow::{Context, Result};
use rayon::prelude::*;
use stepsize::{Objective, Profile};

use super::setup::{iid, ranks};
use super::{Outcome, Setup, Study, Table, largest, log_spaced, mean};

const BATCHES: [u64; 4] = [1, 4, 16, 256];
const OBJECTIVES: [Objective; 2] = [Objective::Loss, Objective::ErrorNorm];
/// Searches over the rate end at this width on a log axis.
const PRECISION: f64 = 1e-3;
const MOST_STEPS: f64 = 1e6;

pub const BEST_RATE: Study = Study {
    name: "best-rate",
    question: "Is there a short formula for the best rate at intermediate k and B?",
    exponent: Some(1.0),
    dim: [10_000, 1_000_000_000],
    trials: None,
    run: best_rate,
};

pub const OBJECTIVE: Study = Study {
    name: "objective",
    question: "Does optimising the error norm in place of the loss change the rate, or the critical batch size?",
    run: objective,
    ..BEST_RATE
};

pub const ONE_STEP: Study = Study {
    name: "one-step",
    question: "For how many steps does the one-step rate stay near the best: √d, or log d?",
    dim: [10_000_000, 100_000_000],
    run: one_step,
    ..BEST_RATE
};

/// A run whose rate is still to be chosen.
#[derive(Clone, Copy)]
struct Problem<'a> {
    profile: &'a Profile,
    batch: u64,
    steps: u64,
    objective: Objective,
}

impl Problem<'_> {
    fn value(self, lr: f64) -> Result<f64> {
        let forecast = self.profile.forecast(&iid(lr, self.batch, self.steps))?;
        let values =
            if self.objective == Objective::Loss { Some(forecast.curve.loss) } else { forecast.error_norm };
        values.and_then(|values| values.last().copied()).context("this spectrum has no error norm")
    }

    /// The best rate, by golden section. `Profile::best_lr` keeps below the stability limit, as
    /// advice must, but the best rate for a few steps may lie past it.
    fn best_rate(self) -> Result<f64> {
        let stable = self.profile.max_lr(self.batch, 0.0)?;
        let highest = 1.5 * stable.max(ranks(self.profile).gaussian_one_step_lr(self.batch as f64));
        let (mut low, mut high, golden) = ((1e-2 * stable).ln(), highest.ln(), 0.5 * (3.0 - 5f64.sqrt()));
        let mut best = stable.ln() - 0.5;
        let mut least = self.value(best.exp())?;
        while high - low > PRECISION {
            let next = best + golden * (if high - best > best - low { high } else { low } - best);
            let value = self.value(next.exp())?;
            let dropped = if value < least { std::mem::replace(&mut best, next) } else { next };
            least = least.min(value);
            *(if dropped < best { &mut low } else { &mut high }) = dropped;
        }
        Ok(best.exp())
    }

    fn least(self) -> Result<f64> {
        self.value(self.best_rate()?)
    }

    /// Whether the objective falls as the rate passes `lr`.
    fn falls_at(self, lr: f64) -> Result<bool> {
        Ok(self.value(1.01 * lr)? < self.value(lr / 1.01)?)
    }

    /// The batch size that needs twice this run's rows to do as well as it does.
    fn critical_batch(self) -> Result<f64> {
        let (goal, rows) = (self.least()?, 2.0 * self.steps as f64);
        // Steps and batches are whole, so the crossing is interpolated between batch sizes.
        let shortfall = |batch: u64| -> Result<f64> {
            let steps = rows / batch as f64;
            let [fewer, more] = [steps.floor(), steps.floor() + 1.0]
                .map(|steps| Self { batch, steps: steps as u64, ..self }.least());
            Ok(fewer? * (1.0 - steps.fract()) + more? * steps.fract() - goal)
        };
        let mut before = (1.0, shortfall(1)?);
        for batch in log_spaced(2, rows as u64, 6) {
            let now = (batch as f64, shortfall(batch)?);
            if now.1 > 0.0 {
                return Ok(before.0 + (now.0 - before.0) * before.1 / (before.1 - now.1));
            }
            before = now;
        }
        Ok(f64::NAN)
    }
}

/// From one step to the condition number, past which the loss falls exponentially.
fn horizons(setup: &Setup, per_decade: u32) -> Vec<u64> {
    log_spaced(1, setup.spectrum.condition(setup.dim).clamp(10.0, MOST_STEPS).round() as u64, per_decade)
}

/// The rate α that solves 1/α = 1/α_max + tr H (1 − p) / (2B ln(1 + s)) + (1 + 1/B) tr H / (R √(2k)),
/// where p = Σ λ exp(−2αkλ) / tr H is the share of the loss that a noiseless run leaves, and
/// s = −d ln p / d ln α.
fn formula(profile: &Profile, batch: u64, steps: u64) -> Result<f64> {
    let (overview, limit, steps) = (profile.summary(), profile.max_lr(batch, 0.0)?, steps as f64);
    let overshoot = (1.0 + 1.0 / batch as f64) * overview.trace / (overview.big_r * (2.0 * steps).sqrt());
    Ok((0..50).fold(limit, |lr, _| {
        let time = 2.0 * lr * steps;
        let moment = |power| -> f64 {
            overview
                .spectrum
                .iter()
                .map(|(value, count)| count * value.powi(power) * (-time * value).exp())
                .sum()
        };
        let (left, slope) = (moment(1) / overview.trace, time * moment(2) / moment(1));
        let noise = overview.trace * (1.0 - left) / (2.0 * batch as f64 * slope.ln_1p());
        (lr / (1.0 / limit + noise + overshoot)).sqrt()
    }))
}

fn best_rate(setup: &Setup) -> Result<Outcome> {
    let profile = &setup.spectrum.profile(setup.dim, 0.0)?;
    let horizons = horizons(setup, 2);
    let cases: Vec<(u64, u64)> =
        horizons.iter().flat_map(|&steps| BATCHES.map(|batch| (steps, batch))).collect();
    let compare = |&(steps, batch): &(u64, u64)| -> Result<[f64; 5]> {
        let problem = Problem { profile, batch, steps, objective: Objective::Loss };
        let (best, short) = (problem.best_rate()?, formula(profile, batch, steps)?);
        let least = problem.value(best)?;
        let regret = |lr| problem.value(lr).map(|loss| loss / least - 1.0);
        Ok([
            short,
            best,
            (short / best - 1.0).abs(),
            regret(short)?,
            regret(0.5 * profile.max_lr(batch, 0.0)?)?,
        ])
    };
    let found = cases.par_iter().map(compare).collect::<Result<Vec<_>>>()?;
    let table = Table::by_steps("The best rate for the loss, and a formula for it", "rate");
    let table = BATCHES
        .iter()
        .fold(table, |table, batch| table.line(format!("B = {batch}")).dots(format!("best at {batch}")));
    let rows = horizons.iter().zip(found.chunks(BATCHES.len()));
    let rows = rows.map(|(&steps, found)| {
        [steps as f64].into_iter().chain(found.iter().flat_map(|it| [it[0], it[1]])).collect()
    });
    let part = |part: usize| found.iter().map(move |found| found[part]);
    Ok(Outcome::new(vec![table.rows(rows)])
        .with("formula's mean error in the rate", mean(part(2)))
        .with("formula's worst error in the rate", largest(part(2)))
        .with("formula's worst extra loss", largest(part(3)))
        .with("worst extra loss at half the limit", largest(part(4))))
}

fn objective(setup: &Setup) -> Result<Outcome> {
    let profile = &setup.spectrum.profile(setup.dim, 0.0)?;
    let (ranks, batches) = (ranks(profile), [BATCHES[0], BATCHES[3]]);
    let problems = |batch, steps| OBJECTIVES.map(|objective| Problem { profile, batch, steps, objective });
    let rates = Table::by_steps("The best rate for each objective", "best rate");
    let rates = batches.iter().fold(rates, |table, batch| {
        table.line(format!("loss, B = {batch}")).line(format!("norm, B = {batch}"))
    });
    let rates = rates.fill(&horizons(setup, 2), |steps| {
        batches.iter().flat_map(|&batch| problems(batch, steps)).map(Problem::best_rate).collect()
    })?;
    let critical = Table::new(
        "The critical batch size for each objective",
        "k",
        "steps k at B = 1",
        "critical batch size",
    )
    .linear_y()
    .line("loss")
    .line("error norm")
    .mark_y("r + 1", ranks.r + 1.0)
    .mark_y("R + 1", ranks.big_r + 1.0);
    let longest = horizons(setup, 1).last().map_or(0, |steps| 10 * steps);
    let critical = critical.fill(&log_spaced(100, longest, 2), |steps| {
        problems(1, steps).into_iter().map(Problem::critical_batch).collect()
    })?;
    Ok(Outcome::new(vec![rates, critical]).with("r", ranks.r).with("R", ranks.big_r))
}

fn one_step(setup: &Setup) -> Result<Outcome> {
    let cases = [(Objective::ErrorNorm, 0.25), (Objective::ErrorNorm, 0.1), (Objective::Loss, 0.1)];
    let names = ["norm, 25%", "norm, 10%", "loss, 10%"];
    let table = Table::by_dimension("How long the one-step rate stays near the best", "steps k, at B = 1");
    let table = names.iter().fold(table, |table, &name| table.line(name)).line("√d").line("ln d");
    let table = table.fill(&log_spaced(10, setup.dim, 1), |dim| {
        let profile = &setup.spectrum.profile(dim, 0.0)?;
        let lasts = |&(objective, margin): &(Objective, f64)| -> Result<f64> {
            let first = Problem { profile, batch: 1, steps: 1, objective };
            let lr = first.best_rate()?;
            for steps in log_spaced(2, 100 * dim, 20) {
                let problem = Problem { steps, ..first };
                if problem.falls_at(lr * (1.0 + margin))? || !problem.falls_at(lr / (1.0 + margin))? {
                    return Ok(steps as f64);
                }
            }
            Ok(f64::NAN)
        };
        cases.iter().map(lasts).chain([(dim as f64).sqrt(), (dim as f64).ln()].map(Ok)).collect()
    })?;
    // The slope over the upper half of the dimensions.
    let growth = |column: usize| {
        table
            .numbers(column)
            .last()
            .zip(table.numbers(column).get(table.rows.len() / 2))
            .map_or(f64::NAN, |(last, middle)| (last / middle).ln())
    };
    let values = names
        .iter()
        .enumerate()
        .map(|(i, name)| (format!("power of d for {name}"), growth(i + 1) / growth(0)))
        .collect();
    Ok(Outcome { values, tables: vec![table] })
}
