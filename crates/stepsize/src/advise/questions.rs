//! How long a loss takes, and what another batch size changes.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::Request;
use super::rate::{Effort, HEADROOM, Tuned, tune};
use super::search::batch_sizes;
use crate::error::require;
use crate::profile::Fit;
use crate::{Error, MAX_STEPS, Objective, Plan, Profile, Result, Sampling};

/// The linear scaling rule holds while the best rate is at least this share of what the rule says.
const LINEAR_SHARE: f64 = 0.75;

/// The answer to "how long until this loss?".
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reach {
    /// The shortest plan that reaches the loss, to within 2% of its steps.
    pub plan: Option<Plan>,
    /// Why there is none.
    pub reason: Option<String>,
}

/// One batch size in a [`BatchTable`]. What it takes to reach the loss is absent if it cannot.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BatchRow {
    /// The batch size.
    pub batch: u64,
    /// The largest stable rate.
    pub max_lr: f64,
    /// The rate that reaches the loss soonest.
    pub lr: Option<f64>,
    /// The steps that it needs.
    pub steps: Option<u64>,
    /// The rows that it needs: steps times batch.
    pub rows: Option<f64>,
    /// The fewest rows that any batch size needs, over these.
    pub efficiency: Option<f64>,
}

/// What each batch size needs to reach one loss.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BatchTable {
    /// That loss.
    pub loss: f64,
    /// Powers of two up to all the rows.
    pub rows: Vec<BatchRow>,
    /// The batch size at which the efficiency falls to one half, if it does.
    pub critical_batch: Option<f64>,
    /// The largest batch up to which the best rate grows in proportion, within a quarter.
    pub linear_scaling_until: u64,
    /// The rule of thumb for the critical batch size of the limit.
    pub r_plus_1: f64,
    /// The rule of thumb for the critical batch size of a single step.
    #[serde(rename = "R_plus_1")]
    pub big_r_plus_1: f64,
}

/// A tuned plan carried to another batch size, on the same number of rows.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Transfer {
    /// The new plan. Its rate is the same share of the best rate as the old one was, if that is stable.
    pub plan: Plan,
    /// The largest stable rate at the new batch size.
    pub max_lr: f64,
    /// What the linear scaling rule would say.
    pub linear_rule_lr: f64,
    /// The forecast final loss of the old plan.
    pub old_loss: f64,
    /// The forecast final loss of the new plan.
    pub new_loss: f64,
    /// What it takes to reach the old loss at the new batch size.
    pub to_match: Reach,
}

fn with_steps(plan: &Plan, steps: u64) -> Plan {
    Plan { steps: Some(steps), epochs: None, ..plan.clone() }
}

/// The fewest steps above `too_few` for which `attempt` succeeds, to within 2%, searching from `guess`.
fn fewest_steps<T>(
    too_few: u64,
    guess: u64,
    mut attempt: impl FnMut(u64) -> Result<Option<T>>,
) -> Result<Option<T>> {
    let (mut low, mut high, mut found) = (too_few, None, None);
    let (mut steps, mut stride) = (guess.clamp(too_few + 1, MAX_STEPS), 1.5_f64);
    loop {
        match attempt(steps)? {
            Some(success) => (high, found) = (Some(steps), Some(success)),
            None => low = steps,
        }
        stride = (stride * stride).min(16.0);
        steps = match high {
            None if low == MAX_STEPS => return Ok(None),
            None => ((low as f64 * stride).ceil() as u64).min(MAX_STEPS),
            Some(high) if high - low <= (high / 50).max(1) => return Ok(found),
            Some(high) => {
                ((low as f64 * high as f64).sqrt().max(high as f64 / stride) as u64).clamp(low + 1, high - 1)
            }
        };
    }
}

/// The fewest rows over the fewest steps that reach one loss (McCandlish, Kaplan and Amodei):
/// the loss that plain SGD at batch 1 reaches on the plan's rows.
pub(super) fn critical_batch(fit: &Fit, plan: &Plan) -> Result<f64> {
    let rows = plan.timeline(fit.overview.rows)?.steps.saturating_mul(plan.batch).min(MAX_STEPS);
    let plain =
        Plan { schedule: crate::Schedule::Linear, sampling: plan.sampling, ..Plan::new(1.0, 1, rows) };
    let target = match tune(fit, &plain, Objective::Loss, None, Effort::ROUGH) {
        Err(Error::NotCovered(_) | Error::Horizon { .. }) => fit.excess(plan, Objective::Loss)?,
        tuned => tuned?.excess,
    };
    // A loss that is within rounding of the best, or too close to it to matter, is as good as reached.
    let target = target.max(1e-4 * fit.overview.best_loss).max(1e-14 * fit.overview.initial_loss);
    // Just short of the limit 2 / λ₁, at which the top mode would not fall.
    let lr = 1.9 / fit.overview.top_eigenvalue;
    let attempt = |steps| {
        let excess = fit.noiseless_excess(&Plan { lr, ..with_steps(&plain, steps) })?;
        Ok((excess <= target || steps >= rows).then_some(steps))
    };
    let steps = fewest_steps(0, (rows as f64 / fit.overview.r) as u64, attempt)?.unwrap_or(rows);
    Ok((rows as f64 / steps as f64).clamp(1.0, fit.overview.rows.unwrap_or(u64::MAX) as f64))
}

impl Profile {
    /// How long a plan needs to reach `loss`: at its own `lr` if `keep_lr`, and else at the best.
    /// The plan's length is ignored.
    pub fn steps_to_reach(&self, loss: f64, plan: &Plan, keep_lr: bool) -> Result<Reach> {
        let (fit, best) = (&self.fit, self.summary().best_loss);
        require!(loss.is_finite(), "the loss to reach is {loss}; it must be finite");
        let refusal = |reason: String| Ok(Reach { plan: None, reason: Some(reason) });
        let limit = fit.limit(plan)?;
        if loss <= best {
            return refusal(format!("no linear model has a loss below {best:.6e}"));
        }
        if keep_lr && plan.lr >= limit {
            return refusal(format!("the rate {:.4e} is past the stability limit {limit:.4e}", plan.lr));
        }
        let (mut guess, mut last) = (None, f64::INFINITY);
        let attempt = |steps| {
            let plan = with_steps(plan, steps);
            let tuned = match keep_lr {
                true => Tuned { excess: fit.excess(&plan, Objective::Loss)?, plan },
                false => tune(fit, &plan, Objective::Loss, guess, Effort::within(0.06))?,
            };
            (guess, last) = (Some(tuned.plan.lr), best + tuned.excess);
            Ok((last <= loss).then_some(tuned.plan))
        };
        let listed =
            if let crate::Schedule::Custom(factors) = &plan.schedule { factors.len() as u64 } else { 1 };
        match fewest_steps(plan.warmup + listed.max(1) - 1, 1000 / plan.batch, attempt) {
            Ok(Some(plan)) => Ok(Reach { plan: Some(plan), reason: None }),
            Ok(None) if keep_lr && self.noise_ball(plan)? > loss - best => refusal(format!(
                "gradient noise keeps the loss at {last:.6e}; lower the rate, let it decay or average"
            )),
            Ok(None) => refusal(format!(
                "after 10^12 steps the loss is still {last:.6e}; standardise, or solve directly"
            )),
            Err(Error::NotCovered(_) | Error::Horizon { .. }) if fit.resolved.is_some() => refusal(
                "it lies past this profile's horizon; profile the data again with a longer one".into(),
            ),
            Err(error) => Err(error),
        }
    }

    /// What each batch size needs to reach `loss`, with the request's schedule (linear if it has
    /// none) and momentum. Without a loss, it is the one that batch 1 reaches on the request's
    /// budget, plus the request's slack.
    pub fn batch_table(&self, request: &Request, loss: Option<f64>) -> Result<BatchTable> {
        let (fit, overview) = (&self.fit, self.summary());
        let plan = Plan { batch: 1, ..request.template(fit)? };
        let loss = match loss {
            Some(loss) => loss,
            None => {
                let excess = tune(fit, &plan, Objective::Loss, None, Effort::FINE)?.excess;
                let request = Request { objective: Objective::Loss, ..request.clone() };
                overview.best_loss + excess + request.allowance(fit, excess)
            }
        };
        let row = |batch: u64| {
            let plan = Plan { batch, ..plan.clone() };
            let reached = self.steps_to_reach(loss, &plan, false)?.plan;
            let steps = reached.as_ref().and_then(|plan| plan.steps);
            let (lr, rows) = (reached.map(|plan| plan.lr), steps.map(|steps| steps as f64 * batch as f64));
            Ok(BatchRow { batch, max_lr: fit.safe_limit(&plan)?, lr, steps, rows, efficiency: None })
        };
        let mut rows =
            batch_sizes(fit, 2).into_par_iter().with_max_len(1).map(row).collect::<Result<Vec<_>>>()?;
        let fewest = rows.iter().filter_map(|row| row.rows).fold(f64::INFINITY, f64::min);
        rows.iter_mut().for_each(|row| row.efficiency = row.rows.map(|rows| fewest / rows));
        let halving = |pair: &[BatchRow]| {
            let (before, after) = (pair[0].efficiency?, pair[1].efficiency?);
            let place = (before / 0.5).ln() / (before / after).ln();
            (before >= 0.5 && after < 0.5)
                .then(|| pair[0].batch as f64 * (pair[1].batch as f64 / pair[0].batch as f64).powf(place))
        };
        let linear = |row: &&BatchRow| {
            row.lr.zip(rows[0].lr).is_some_and(|(lr, first)| lr >= LINEAR_SHARE * first * row.batch as f64)
        };
        Ok(BatchTable {
            loss,
            critical_batch: rows.windows(2).rev().find_map(halving),
            linear_scaling_until: rows.iter().take_while(linear).last().map_or(1, |row| row.batch),
            r_plus_1: overview.r + 1.0,
            big_r_plus_1: overview.big_r + 1.0,
            rows,
        })
    }

    /// Carries a plan that was tuned at one batch size to another.
    pub fn transfer(&self, tuned: &Plan, batch: u64) -> Result<Transfer> {
        let fit = &self.fit;
        let (steps, ratio) = (tuned.timeline(fit.overview.rows)?.steps, batch as f64 / tuned.batch as f64);
        fit.limit(&Plan { batch, sampling: Sampling::Iid, ..tuned.clone() })?;
        let rescaled = |steps: u64| (steps as f64 / ratio).round() as u64;
        let steps = rescaled(steps).clamp(1, MAX_STEPS);
        let moved = Plan { batch, warmup: rescaled(tuned.warmup).min(steps - 1), ..with_steps(tuned, steps) };
        let max_lr = fit.safe_limit(&moved)?;
        let highest = HEADROOM * max_lr * moved.lr / moved.timeline(fit.overview.rows)?.peak_rate();
        let scale = self.best_lr(&moved, Objective::Loss)? / self.best_lr(tuned, Objective::Loss)?;
        let plan = Plan { lr: (tuned.lr * scale).min(highest), ..moved };
        let old_loss = fit.forecast(tuned)?.curve.final_loss;
        Ok(Transfer {
            max_lr,
            linear_rule_lr: tuned.lr * ratio,
            old_loss,
            new_loss: fit.forecast(&plan)?.curve.final_loss,
            to_match: self.steps_to_reach(old_loss.min(self.summary().initial_loss), &plan, false)?,
            plan,
        })
    }
}
