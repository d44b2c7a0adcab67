//! A profile and a plan give the expected loss curve.

mod feedback;
mod moments;
mod pacing;
mod self_coupling;
mod shuffling;
mod span;
#[cfg(test)]
mod tests;

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::error::require;
use crate::plan::check_batch_and_momentum;
use crate::profile::{Fit, STRETCH};
use crate::{Curve, CurveMethod, Error, Plan, Profile, ProfileMethod, Result, Sampling};
use feedback::Setting;
use moments::Reading;
use pacing::Walk;

/// How much the residuals may change within a block of steps: for a Gaussian model, which is
/// exact; for real rows; and in a search, which only compares.
const EXACT_PACE: f64 = 0.003;
const PACE: f64 = 0.08;
const SEARCH_PACE: f64 = 0.2;

/// The expected course of a plan.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Forecast {
    /// The expected loss: at each point the best loss, plus the bias, plus the noise.
    #[serde(flatten)]
    pub curve: Curve,
    /// The excess loss of the mean weights: what a run without gradient noise would have. It and the next
    /// three are known for plain SGD on least squares; it and the noise also from logs with a decay.
    pub bias: Option<Vec<f64>>,
    /// The excess loss that gradient noise adds.
    pub noise: Option<Vec<f64>>,
    /// The expected squared distance from the nearest optimum, where the profile knows it.
    pub error_norm: Option<Vec<f64>>,
    /// The plan's [`limit`](Profile::limit).
    pub max_lr: Option<f64>,
    /// Whether the run blows up, or ends at a rate past the limit and so would if it went on.
    pub diverges: bool,
    /// Whether the theory of shuffled epochs does not hold for this plan, and it was not measured either.
    #[serde(default)]
    pub rough: bool,
    /// The low end of the interval that should hold 80% of real runs, for a curve that is fitted to logs.
    #[serde(default)]
    pub low: Option<Vec<f64>>,
    /// Its high end.
    #[serde(default)]
    pub high: Option<Vec<f64>>,
}

impl Forecast {
    /// The interval of the final loss, if there is one.
    pub fn interval(&self) -> Option<(f64, f64)> {
        Some((*self.low.as_ref()?.last()?, *self.high.as_ref()?.last()?))
    }
}

impl From<Curve> for Forecast {
    /// A forecast that knows nothing but its curve.
    fn from(curve: Curve) -> Self {
        let (bias, noise, error_norm, max_lr, low, high) = Default::default();
        Self { curve, bias, noise, error_norm, max_lr, diverges: false, rough: false, low, high }
    }
}

/// What turns a plan into its curve: a [`Profile`] by theory, or [`Measured`](crate::Measured) by real runs.
pub trait Forecaster {
    /// The expected course of a plan.
    fn forecast(&self, plan: &Plan) -> Result<Forecast>;

    /// Where each plan ends in each of some numbered trials, which differ in what is random.
    fn outcomes(&self, plans: &[Plan], trials: Range<u64>) -> Result<Vec<Vec<Outcome>>> {
        let ends = |plan| Ok(vec![Outcome::from(&self.forecast(plan)?.curve); trials.clone().count()]);
        plans.iter().map(ends).collect()
    }
}

/// The end of a run.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Outcome {
    /// The training loss; infinite after a blow-up.
    pub loss: f64,
    /// The loss on any rows that are held out.
    pub validation_loss: Option<f64>,
}

impl From<&Curve> for Outcome {
    fn from(curve: &Curve) -> Self {
        Self { loss: curve.final_loss, validation_loss: curve.final_validation_loss() }
    }
}

impl Forecaster for Profile {
    fn forecast(&self, plan: &Plan) -> Result<Forecast> {
        self.fit.forecast(plan)
    }
}

/// What a search minimises.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Objective {
    /// The expected final loss.
    #[default]
    Loss,
    /// The expected final squared distance from the optimum.
    ErrorNorm,
}

pub(crate) fn beyond_plain_sgd() -> Error {
    Error::NotCovered(
        "weight decay, clipping or any optimiser but SGD, from a profile; those need the rows in memory"
            .into(),
    )
}

impl Fit {
    fn setting(&self, plan: &Plan) -> Result<Setting<'_>> {
        check_batch_and_momentum(plan.batch, plan.momentum)?;
        if !plan.is_plain_sgd() {
            return Err(beyond_plain_sgd());
        }
        let (model, batch, rule) = (&self.model, plan.batch as f64, plan.momentum_rule());
        let setting = Setting {
            model,
            coupling: &model.uniform,
            rule,
            noise_share: batch.recip(),
            epoch_coupling: 0.0,
            epoch: None,
        };
        Ok(match (plan.sampling, self.overview.rows) {
            (Sampling::RowNorm, _) => {
                let refusal = || {
                    Error::NotCovered("row-norm sampling on a spectrum, which has no rows to weigh".into())
                };
                Setting { coupling: model.row_norm.as_ref().ok_or_else(refusal)?, ..setting }
            }
            (Sampling::Shuffle, Some(rows)) => {
                require!(
                    plan.batch <= rows,
                    "batch is {} but there are only {rows} rows to shuffle",
                    plan.batch
                );
                let epoch_coupling = self.shuffled / (rows - 1).max(1) as f64;
                // With unequal weights the draws of an epoch are random, so no batch is free of noise.
                let used = if self.shuffled < 1.0 { 0.0 } else { batch - 1.0 };
                let noise_share = if rows > 1 { (1.0 - epoch_coupling * used).max(0.0) / batch } else { 0.0 };
                Setting {
                    noise_share,
                    epoch_coupling,
                    epoch: Some(rows / plan.batch).filter(|&steps| steps > 1),
                    ..setting
                }
            }
            _ => setting,
        })
    }

    pub(crate) fn limit(&self, plan: &Plan) -> Result<f64> {
        Ok(self.setting(plan)?.limit(30))
    }

    /// The limit for rows drawn with replacement, which shuffling only raises; but for a full batch, its own.
    pub(crate) fn safe_limit(&self, plan: &Plan) -> Result<f64> {
        let partial = plan.sampling == Sampling::Shuffle && Some(plan.batch) != self.overview.rows;
        self.setting(plan)?;
        let setting = self.setting(&Plan {
            sampling: if partial { Sampling::Iid } else { plan.sampling },
            ..plan.clone()
        })?;
        Ok(Setting { noise_share: setting.noise_share * (1.0 + self.margin), ..setting }.limit(30))
    }

    /// One reading at each stop, or at the end alone, as far as the run gets. Where the theory of shuffled
    /// epochs breaks down, the readings are those of independent batches, and the walk says that it is not
    /// sound.
    fn walk(&self, plan: &Plan, stops: Option<&[u64]>, pace: f64, limit: f64) -> Result<Walk> {
        let timeline = plan.timeline(self.overview.rows)?;
        let (setting, end) = (self.setting(plan)?, [timeline.steps]);
        let follow = |setting| pacing::walk(setting, timeline, stops.unwrap_or(&end), pace, limit);
        let mut walk = follow(setting);
        if !walk.is_sound {
            walk = Walk { is_sound: false, ..follow(Setting { epoch: None, ..setting }) };
        }
        let time = walk.time / (1.0 - plan.momentum);
        let finished = walk.readings.len() == stops.map_or(1, <[u64]>::len);
        let unresolved = self.resolved.filter(|resolved| finished && time > STRETCH * resolved.time);
        if let Some(resolved) = unresolved.filter(|_| timeline.peak_rate() < limit) {
            let epochs =
                (timeline.steps as f64 * plan.batch as f64 / self.overview.rows.unwrap_or(1) as f64).ceil();
            return Err(match resolved.horizon {
                Some(horizon) if epochs > horizon.ceil() => Error::Horizon { epochs },
                _ => Error::NotCovered(
                    "a run this long on wide data this ill-conditioned; standardise or shorten it".into(),
                ),
            });
        }
        Ok(walk)
    }

    /// The final value of the objective above its least, fast and to about 1%; infinite on a blow-up.
    pub(crate) fn excess(&self, plan: &Plan, objective: Objective) -> Result<f64> {
        self.excess_by_rate(plan, objective)?(plan.lr)
    }

    /// The same as a function of the plan's `lr`.
    pub(crate) fn excess_by_rate(
        &self,
        plan: &Plan,
        objective: Objective,
    ) -> Result<impl Fn(f64) -> Result<f64>> {
        if objective == Objective::ErrorNorm && self.model.bias.distance_floor.is_none() {
            return Err(Error::NotCovered("the error norm of wide or numerically singular data".into()));
        }
        let pace = if self.overview.method == ProfileMethod::Gaussian { PACE } else { SEARCH_PACE };
        let limit = self.setting(plan)?.limit(10);
        Ok(move |lr| {
            let readings = self.walk(&Plan { lr, ..plan.clone() }, None, pace, limit)?.readings;
            let excess = readings.first().map(|last| match objective {
                Objective::Loss => self.frozen_loss() + last.bias + last.noise,
                Objective::ErrorNorm => last.distance,
            });
            Ok(excess.filter(|excess| !excess.is_nan()).unwrap_or(f64::INFINITY))
        })
    }

    pub(crate) fn noise_ball(&self, plan: &Plan) -> Result<f64> {
        Ok(self.setting(plan)?.noise_ball(plan.lr).unwrap_or(f64::INFINITY))
    }

    /// The excess loss in modes too flat for any run to move.
    fn frozen_loss(&self) -> f64 {
        (self.model.bias.floor - self.overview.best_loss).max(0.0)
    }

    pub(crate) fn forecast(&self, plan: &Plan) -> Result<Forecast> {
        let timeline = plan.timeline(self.overview.rows)?;
        let steps = timeline.checkpoints();
        let pace = match self.overview.method {
            // An oscillating mode feels the change of rate within a block at first order.
            ProfileMethod::Gaussian if plan.momentum > 0.0 => EXACT_PACE / 5.0,
            ProfileMethod::Gaussian => EXACT_PACE,
            _ => PACE,
        };
        let limit = self.limit(plan)?;
        let Walk { readings, is_sound, .. } = self.walk(plan, Some(&steps), pace, limit)?;
        let series = |value: &dyn Fn(&Reading) -> f64| {
            Curve::new(CurveMethod::Theory, steps.clone(), readings.iter().map(value).collect())
        };
        let curve = series(&|at| self.model.bias.floor + at.bias + at.noise);

        let end = readings.last().filter(|_| curve.final_loss.is_finite());
        let left_out = end.map_or(Ok(0.0), |&end| self.left_out(plan, end, limit))?;

        Ok(Forecast {
            bias: Some(series(&|at| self.frozen_loss() + at.bias).loss),
            noise: Some(series(&|at| at.noise).loss),
            error_norm: self.model.bias.distance_floor.map(|floor| series(&|at| floor + at.distance).loss),
            diverges: curve.final_loss.is_infinite()
                || timeline.rate(timeline.steps - 1) > limit
                || timeline.peak_rate() > limit && curve.final_loss > self.overview.initial_loss,
            rough: !is_sound || left_out > shuffling::TOLERATED,
            max_lr: Some(self.safe_limit(plan)?),
            ..curve.into()
        })
    }
}

impl Profile {
    /// The largest constant rate that is stable in mean square, for rows drawn with replacement
    /// and heavy-ball momentum.
    pub fn max_lr(&self, batch: u64, momentum: f64) -> Result<f64> {
        self.limit(&Plan { momentum, sampling: Sampling::Iid, ..Plan::new(1.0, batch, 1) })
    }

    /// The largest stable constant rate for a plan's batch, momentum and sampling. For shuffled batches it
    /// is that of draws with replacement: shuffling raises it a little, by an amount that is known less well.
    pub fn limit(&self, plan: &Plan) -> Result<f64> {
        self.fit.safe_limit(plan)
    }

    /// The expected course of a plan. The cost follows how much the loss and the rate change, and
    /// not the number of steps.
    pub fn forecast(&self, plan: &Plan) -> Result<Forecast> {
        self.fit.forecast(plan)
    }

    /// The excess loss at which the plan's `lr`, held constant and without averaging, settles for
    /// rows drawn with replacement; infinite past the limit. Shuffled epochs settle lower.
    pub fn noise_ball(&self, plan: &Plan) -> Result<f64> {
        require!(
            plan.lr.is_finite() && plan.lr > 0.0,
            "lr is {}; the rate must be positive and finite",
            plan.lr
        );
        self.fit.noise_ball(plan)
    }
}
