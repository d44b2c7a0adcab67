//! A plan step by step: each step's rate and averaging, and the steps that curves report.

use super::{Averaging, Plan, Schedule};
use crate::Result;
use crate::error::require;

/// A curve has at most this many points.
pub(crate) const CURVE_POINTS: u64 = 48;

/// A checked plan of known length: the one definition that the forecast and the trainer follow.
#[derive(Debug, Clone, Copy)]
pub struct Timeline<'a> {
    /// The plan.
    pub plan: &'a Plan,
    /// Its length.
    pub steps: u64,
}

impl Timeline<'_> {
    /// The rate of step `t`, counted from 0.
    #[inline]
    pub fn rate(&self, t: u64) -> f64 {
        let Plan { lr, warmup, schedule, .. } = self.plan;
        match t.checked_sub(*warmup) {
            Some(t) => lr * schedule.factor(t, self.steps - warmup),
            None => lr * (t + 1) as f64 / *warmup as f64,
        }
    }

    /// The highest rate of the run.
    pub fn peak_rate(&self) -> f64 {
        match &self.plan.schedule {
            Schedule::Custom(factors) => {
                self.plan.lr * factors.iter().copied().fold(f64::from(self.plan.warmup > 0), f64::max)
            }
            _ => self.plan.lr,
        }
    }

    /// The step at which the rate begins to fall, under a schedule that holds it first.
    pub fn decay_start(&self) -> Option<u64> {
        let Schedule::WarmupStableDecay { decay, .. } = self.plan.schedule else { return None };
        Some(self.steps - (decay * (self.steps - self.plan.warmup) as f64).round() as u64)
    }

    /// Checks the numbers of finished steps at which a curve is asked for.
    pub(crate) fn check_steps(&self, steps: &[u64]) -> Result<()> {
        require!(
            steps.is_sorted() && steps.last().is_some_and(|&last| last <= self.steps),
            "at must list steps in rising order, up to the plan's {}",
            self.steps
        );
        Ok(())
    }

    /// The first step whose result enters a tail average.
    pub fn tail_start(&self) -> Option<u64> {
        let Averaging::Tail(share) = self.plan.averaging else { return None };
        Some(self.steps - ((share * self.steps as f64).round() as u64).clamp(1, self.steps))
    }

    /// The sum of the rates, by the midpoint rule.
    pub(crate) fn total_rate(&self) -> f64 {
        let parts = self.steps.min(256);
        let rates = (0..parts).map(|part| self.rate((2 * part + 1) * self.steps / (2 * parts)));
        rates.sum::<f64>() * self.steps as f64 / parts as f64
    }

    /// The first step after `t` at which the rate or the averaging changes course.
    pub(crate) fn next_corner(&self, t: u64) -> u64 {
        let Plan { warmup, schedule, .. } = self.plan;
        let corner =
            warmup + t.checked_sub(*warmup).map_or(0, |t| schedule.next_corner(t, self.steps - warmup));
        self.tail_start().filter(|&start| start > t).map_or(corner, |start| start.min(corner))
    }

    /// The numbers of finished steps at which curves give the loss: 0, then points spread evenly
    /// on a linear and on a log axis, up to the last step.
    pub fn checkpoints(&self) -> Vec<u64> {
        self.points(CURVE_POINTS)
    }

    /// The same, with at most so many points.
    pub(crate) fn points(&self, most: u64) -> Vec<u64> {
        if self.steps < most {
            return (0..=self.steps).collect();
        }
        let half = most / 2;
        let linear = (0..=half).map(|i| self.steps * i / half);
        let logarithmic =
            (0..half - 1).map(|i| (self.steps as f64).powf(i as f64 / half as f64).round() as u64);
        let mut points: Vec<u64> = linear.chain(logarithmic).collect();
        points.sort_unstable();
        points.dedup();
        points
    }
}
