//! A run as it was logged, and its rate at every step.

use serde::{Deserialize, Serialize};

use crate::error::require;
use crate::{Error, Optimizer, Plan, Result, Schedule};

/// A run with fewer losses is not fitted.
pub const FEWEST_LOSSES: usize = 6;

/// A plan that stands in for a log's rates is read at this many steps.
const PLAN_POINTS: u64 = 4096;

/// One run's log. Each series is a list of steps and values, by rising step.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Log {
    /// Its name in findings.
    pub name: String,
    /// The rate, which is taken to move in a straight line between its points. There may be none.
    pub rates: Vec<(f64, f64)>,
    /// The loss to fit. It may be NaN or infinite.
    pub losses: Vec<(f64, f64)>,
    /// The training loss, if that is another. It tells a blow-up from overfitting.
    pub training: Vec<(f64, f64)>,
    /// Whether the loss to fit is known to be the training loss.
    pub is_training: bool,
    /// The batch size, if the log has it.
    pub batch: Option<u64>,
}

/// The plan of the logged runs, as far as the user gives it. The first four stand in for a log's rates, if it
/// has none. A question may repeat the others, and cannot change them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[allow(missing_docs, reason = "the fields are those of a plan")]
pub struct Logged {
    pub lr: Option<f64>,
    /// Constant, unless it is given.
    pub schedule: Option<Schedule>,
    pub warmup: Option<u64>,
    /// The length of the schedule; that of each log, unless it is given.
    pub steps: Option<u64>,
    pub batch: Option<u64>,
    pub optimizer: Option<Optimizer>,
    pub momentum: Option<f64>,
    pub weight_decay: Option<f64>,
    pub clip: Option<f64>,
}

pub(super) fn shared_batch(logs: &[Log], logged: &Logged) -> Result<Option<u64>> {
    let mut known = logs.iter().filter_map(|log| Some((&log.name, log.batch?)));
    let Some((name, batch)) = known.next() else { return Ok(logged.batch) };
    match known.find(|other| other.1 != batch) {
        Some((other, size)) => Err(Error::Invalid(format!(
            "{name} has batch {batch} and {other} has batch {size}; one fit is for one batch size"
        ))),
        None => Ok(logged.batch.or(Some(batch))),
    }
}

impl Log {
    /// The last step with a loss.
    pub(super) fn length(&self) -> f64 {
        self.losses.last().map_or(0.0, |point| point.0)
    }

    /// The logged rates, checked, or else those of the plan that the user gave.
    pub(super) fn known_rates(&self, logged: &Logged) -> Result<Vec<(f64, f64)>> {
        let name = &self.name;
        for series in [&self.rates, &self.losses, &self.training] {
            require!(
                series.iter().all(|point| (0.0..=1e15).contains(&point.0))
                    && series.is_sorted_by(|a, b| a.0 < b.0),
                "{name}: the steps must rise, from 0 to at most 10^15"
            );
        }
        let rates: Vec<(f64, f64)> = self.rates.iter().copied().filter(|point| !point.1.is_nan()).collect();
        if let Some((step, rate)) = rates.iter().find(|point| !(0.0..1e100).contains(&point.1)) {
            return Err(Error::Invalid(format!(
                "{name}: the rate at step {step} is {rate:e}, which is no rate"
            )));
        }
        if !rates.is_empty() {
            require!(rates.iter().any(|point| point.1 > 1e-100), "{name}: the rate is always 0");
            return Ok(rates);
        }
        let Some(lr) = logged.lr else {
            return Err(Error::Invalid(format!(
                "{name} has no rate; give the lr, the schedule and any warmup of that run, or name its rate's column"
            )));
        };
        let length = (self.length().ceil() as u64).max(1);
        let steps = logged.steps.unwrap_or(length);
        require!(steps + 1 >= length, "{name} goes on to step {length}, but its plan has {steps} steps");
        let (schedule, warmup) = (logged.schedule.clone().unwrap_or_default(), logged.warmup.unwrap_or(0));
        let plan = Plan { schedule, warmup, ..Plan::new(lr, 1, steps) };
        let (timeline, last) = (plan.timeline(None)?, length.min(steps) - 1);
        let spread = (0..=PLAN_POINTS).map(|i| last * i / PLAN_POINTS);
        let mut read: Vec<u64> = spread.chain([warmup.saturating_sub(1).min(last)]).collect();
        read.sort_unstable();
        read.dedup();
        Ok(read.into_iter().map(|t| (t as f64 + 1.0, timeline.rate(t))).collect())
    }
}
