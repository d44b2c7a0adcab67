//! How long a loss takes, and what a tuned plan becomes at another batch size.

use serde::{Deserialize, Serialize};

use super::rate::{Effort, HEADROOM, Tuned, tune};
use crate::error::require;
use crate::profile::Fit;
use crate::{Error, MAX_STEPS, Objective, Plan, Profile, Result, Sampling};

/// The answer to "how long until this loss?".
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reach {
    /// The shortest plan that reaches the loss, to within 2% of its steps.
    pub plan: Option<Plan>,
    /// Why there is none.
    pub reason: Option<String>,
    /// From logs: the steps after which the low end of the forecast's interval reaches the loss.
    #[serde(default)]
    pub soonest: Option<u64>,
    /// The same for its high end.
    #[serde(default)]
    pub latest: Option<u64>,
}

impl Reach {
    pub(crate) fn by(plan: Plan) -> Self {
        Self { plan: Some(plan), reason: None, soonest: None, latest: None }
    }

    pub(crate) fn never(reason: String) -> Self {
        Self { plan: None, reason: Some(reason), soonest: None, latest: None }
    }
}

/// A tuned plan carried to another batch size, on the same number of rows.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Transfer {
    /// The new plan. Its rate is the same share of the best rate as the old one was, if that is stable;
    /// if the old plan diverges, it is the best rate.
    pub plan: Plan,
    /// The largest stable rate at the new batch size.
    pub max_lr: f64,
    /// What the linear scaling rule would say.
    pub linear_rule_lr: f64,
    /// The forecast final loss of the old plan; infinite if it diverges.
    pub old_loss: f64,
    /// The forecast final loss of the new plan.
    pub new_loss: f64,
    /// What it takes to reach the old loss at the new batch size.
    pub to_match: Reach,
}

/// The fewest steps above `too_few` for which `attempt` succeeds, to within 2%, searching from `guess`.
pub(crate) fn fewest_steps<T>(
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

/// How long a plan needs to reach `loss`: at its own `lr` if `keep_lr`, and else at the best. The search
/// starts at `guess` steps.
pub(super) fn reach(fit: &Fit, loss: f64, plan: &Plan, keep_lr: bool, guess: u64) -> Result<Reach> {
    let best = fit.overview.best_loss;
    require!(loss.is_finite(), "the loss to reach is {loss}; it must be finite");
    let refusal = |reason: String| Ok(Reach::never(reason));
    if loss <= best {
        return refusal(match fit.overview.best_loss_is_bound() {
            true => format!(
                "the least training loss that this profile found is {best:.6e}; a lower one may exist, but SGD \
                 does not get there within the profile's horizon; lengthen that, standardise, or solve directly"
            ),
            false => format!("no linear model has a training loss below {best:.6e}"),
        });
    }
    if keep_lr && plan.lr >= fit.limit(plan)? {
        let limit = fit.safe_limit(plan)?;
        return refusal(format!("the rate {:.4e} is past the stability limit {limit:.4e}", plan.lr));
    }
    let (mut rate, mut last) = (None, f64::INFINITY);
    let attempt = |steps| {
        let plan = plan.with_steps(steps);
        let tuned = match keep_lr {
            true => Tuned { excess: fit.excess(&plan, Objective::Loss)?, plan },
            false => tune(fit, &plan, Objective::Loss, rate, Effort::within(0.06))?,
        };
        (rate, last) = (Some(tuned.plan.lr), best + tuned.excess);
        Ok((last <= loss).then_some(tuned.plan))
    };
    match fewest_steps(plan.shortest() - 1, guess, attempt) {
        Ok(Some(plan)) => Ok(Reach::by(plan)),
        Ok(None) if keep_lr && fit.noise_ball(plan)? > loss - best => refusal(format!(
            "gradient noise keeps the loss at {last:.6e}; lower the rate, let it decay or average"
        )),
        Ok(None) => {
            refusal(format!("after 10^12 steps the loss is still {last:.6e}; standardise, or solve directly"))
        }
        Err(Error::NotCovered(_) | Error::Horizon { .. }) if fit.resolved.is_some() => {
            refusal("it lies past this profile's horizon; profile the data again with a longer one".into())
        }
        Err(error) => Err(error),
    }
}

impl Profile {
    /// How long a plan needs to reach `loss`: at its own `lr` if `keep_lr`, and else at the best.
    /// The plan's length is ignored.
    pub fn steps_to_reach(&self, loss: f64, plan: &Plan, keep_lr: bool) -> Result<Reach> {
        self.fit.limit(plan)?;
        reach(&self.fit, loss, &Plan { problem: self.problem(), ..plan.clone() }, keep_lr, 1000 / plan.batch)
    }

    /// Carries a plan that was tuned at one batch size to another.
    pub fn transfer(&self, tuned: &Plan, batch: u64) -> Result<Transfer> {
        let fit = &self.fit;
        let (steps, ratio) = (tuned.timeline(fit.overview.rows)?.steps, batch as f64 / tuned.batch as f64);
        fit.limit(&Plan { batch, sampling: Sampling::Iid, ..tuned.clone() })?;
        let rescaled = |steps: u64| (steps as f64 / ratio).round() as u64;
        let steps = rescaled(steps).clamp(1, MAX_STEPS);
        let moved = Plan { batch, warmup: rescaled(tuned.warmup).min(steps - 1), ..tuned.with_steps(steps) };
        let max_lr = fit.safe_limit(&moved)?;
        let highest = HEADROOM * max_lr * moved.lr / moved.timeline(fit.overview.rows)?.peak_rate();
        let best = self.best_lr(&moved, Objective::Loss)?;
        let scale = best / self.best_lr(tuned, Objective::Loss)?;
        let old = fit.forecast(tuned)?;
        // A rate that diverges has no ratio to the best one that is worth keeping.
        let lr = if old.diverges { best } else { (tuned.lr * scale).min(highest) };
        let plan = Plan { lr, problem: self.problem(), ..moved };
        let (old_loss, start) =
            (if old.diverges { f64::INFINITY } else { old.curve.final_loss }, self.summary().initial_loss);
        let to_match = match old.diverges {
            true => Reach::never(format!(
                "the tuned plan diverges, as its largest stable rate is {:.4e}, so it has no loss to match",
                fit.safe_limit(tuned)?
            )),
            false if old_loss >= start => Reach::never("the tuned plan ends no lower than it starts".into()),
            false => self.steps_to_reach(old_loss, &plan, false)?,
        };
        Ok(Transfer {
            max_lr,
            linear_rule_lr: tuned.lr * ratio,
            old_loss,
            new_loss: fit.forecast(&plan)?.curve.final_loss,
            to_match,
            plan,
        })
    }
}
