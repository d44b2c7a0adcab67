//! Forecasts for a model that is known only by the logs of its earlier runs.
//!
//! A network's loss falls as that of least squares with a power-law spectrum does. [`Fitted`] fits that law to
//! the logs, with a Gaussian process for what the law misses, and refuses questions that lie far from them.
//!
//! ```
//! use stepsize::fitted::{Fitted, Log, Logged};
//! use stepsize::{Forecaster, Plan, Profile, Request, Schedule};
//!
//! // The log of a run of 2,000 steps. Here the theory stands in for a network.
//! let spectrum: Vec<f64> = (1..2000).map(|i| f64::from(i).powf(-1.5)).collect();
//! let model = Profile::from_spectrum(&spectrum, None, 1.0)?;
//! let run = Plan { schedule: Schedule::Cosine, ..Plan::new(0.2, 4, 2000) };
//! let (curve, timeline) = (model.forecast(&run)?.curve, run.timeline(None)?);
//! let losses = curve.steps.iter().zip(curve.loss).map(|(&step, loss)| (step as f64, loss)).collect();
//! let rates = (0..2000).map(|t| (t as f64, timeline.rate(t))).collect();
//!
//! let fitted = Fitted::new(&[Log { rates, losses, ..Log::default() }], &Logged::default())?;
//! let advice = fitted.advise(&Request { steps: Some(5000), ..Request::default() })?;
//!
//! let real = model.forecast(&Plan { optimizer: run.optimizer, batch: 4, ..advice.plan })?;
//! assert!((advice.curve.curve.final_loss / real.curve.final_loss - 1.0).abs() < 0.01);
//! # Ok::<(), stepsize::Error>(())
//! ```

mod diagnose;
mod law;
mod log;
mod posterior;
mod questions;
mod range;
mod series;
#[cfg(test)]
mod tests;
mod trace;

use serde::{Deserialize, Serialize};

pub use log::{FEWEST_LOSSES, Log, Logged};
pub use questions::LoggedRun;
pub use range::Range;

use crate::error::require;
use crate::{Curve, CurveMethod, Error, Forecast, Forecaster, Plan, Result};
use law::Course;
use posterior::{Estimate, Posterior};
use trace::Trace;

/// The most runs in one fit.
pub const MAX_RUNS: usize = 256;

/// The share of real runs that a forecast's interval should hold, and the normal quantile that gives it.
pub const COVERAGE: f64 = 0.8;
const QUANTILE: f64 = 1.281_551_565_544_600_4;

/// A loss curve fitted to logged runs of one model on one data set.
///
/// Its written form is the runs alone, which are fitted again when it is read.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "Written", into = "Written")]
pub struct Fitted {
    runs: Vec<Trace>,
    logged: Logged,
    range: Range,
    posterior: Posterior,
}

#[derive(Serialize, Deserialize)]
struct Written {
    runs: Vec<Trace>,
    logged: Logged,
}

impl From<Fitted> for Written {
    fn from(Fitted { runs, logged, .. }: Fitted) -> Self {
        Self { runs, logged }
    }
}

impl TryFrom<Written> for Fitted {
    type Error = Error;

    fn try_from(Written { runs, logged }: Written) -> Result<Self> {
        check_count(runs.len())?;
        runs.iter().try_for_each(Trace::check)?;
        let range = Range::of(&runs)?;
        Ok(Self { posterior: Posterior::new(&runs, &range)?, runs, logged, range })
    }
}

fn check_count(runs: usize) -> Result<()> {
    require!((1..=MAX_RUNS).contains(&runs), "there are {runs} runs; a fit takes 1 to {MAX_RUNS}");
    Ok(())
}

impl Fitted {
    /// Fits the `logs`. What is known of their runs besides is in `logged`.
    pub fn new(logs: &[Log], logged: &Logged) -> Result<Self> {
        check_count(logs.len())?;
        let logged = Logged { batch: log::shared_batch(logs, logged)?, ..logged.clone() };
        Written { runs: trace::condense(logs, &logged)?, logged }.try_into()
    }

    /// What the logs cover.
    pub fn range(&self) -> &Range {
        &self.range
    }

    /// The forecast after each of some rising numbers of `steps`.
    pub fn forecast_at(&self, plan: &Plan, steps: &[u64]) -> Result<Forecast> {
        let timeline = self.timeline(plan)?;
        timeline.check_steps(steps)?;
        if self.range.blows_up(timeline.peak_rate()) {
            let curve = Curve::new(CurveMethod::Fitted, steps.to_vec(), Vec::new());
            let (low, high) = (Some(curve.loss.clone()), Some(curve.loss.clone()));
            return Ok(Forecast { diverges: true, low, high, max_lr: self.range.max_lr(), ..curve.into() });
        }
        self.check_covered(timeline)?;
        let times: Vec<f64> = steps.iter().map(|&step| step as f64).collect();
        let mut estimates = self.posterior.estimates(&Course::of_plan(timeline, &self.range, &times));
        // The law is not fitted to the first steps, so the logs themselves speak for those.
        let distance = |run: &&Trace| (run.peak / timeline.peak_rate()).ln().abs();
        for (estimate, &time) in estimates.iter_mut().zip(&times).filter(|pair| *pair.1 < self.range.start) {
            let covering =
                self.runs.iter().filter(|run| run.losses.first().is_some_and(|first| first.step <= time));
            let nearest =
                covering.filter(|run| run.is_sound()).min_by(|a, b| distance(a).total_cmp(&distance(b)));
            estimate.yield_to(nearest.map(|run| run.loss_at(time)));
        }
        require!(
            estimates.iter().all(|estimate| (estimate.low + estimate.high).is_finite()),
            "the logs put no bound on this plan's loss, as they are far from a power law; ask for fewer steps, and check that \
             all runs are of one model and one loss"
        );
        let series = |part: fn(&Estimate) -> f64| estimates.iter().map(part).collect::<Vec<f64>>();
        let can_split = self.range.knows_decay();
        Ok(Forecast {
            low: Some(series(|estimate| estimate.low)),
            high: Some(series(|estimate| estimate.high)),
            bias: can_split.then(|| series(|estimate| estimate.bias)),
            noise: can_split.then(|| series(|estimate| estimate.noise)),
            max_lr: self.range.max_lr(),
            ..Curve::new(CurveMethod::Fitted, steps.to_vec(), series(|estimate| estimate.loss)).into()
        })
    }
}

impl Forecaster for Fitted {
    /// The curve begins where the logs do.
    fn forecast(&self, plan: &Plan) -> Result<Forecast> {
        let mut steps = self.timeline(plan)?.checkpoints();
        let firsts = self.runs.iter().filter_map(|run| run.losses.first());
        let first = firsts.map(|point| point.step).fold(f64::INFINITY, f64::min);
        steps.drain(..steps.partition_point(|&step| (step as f64) < first).min(steps.len() - 1));
        self.forecast_at(plan, &steps)
    }
}
