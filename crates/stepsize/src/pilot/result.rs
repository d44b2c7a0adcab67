//! What the pilots found, and what follows from it for another batch size.

use serde::{Deserialize, Serialize};

use super::{Criterion, length};
use crate::{Error, Optimizer, Plan, Result};

/// One run of the last round.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Pilot {
    /// Its peak rate.
    pub lr: f64,
    /// Its final score, which is infinite if it blew up.
    pub score: f64,
    /// Whether it was stopped for trailing. Its score is then the best one's plus the gap.
    pub was_stopped: bool,
}

/// SGD's stability where the pilots ended.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Stability {
    /// The largest stable constant rate.
    pub max_lr: f64,
    /// The Hessian's effective rank r.
    pub rank: f64,
}

/// The result of [`search`](super::search).
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Piloted {
    /// The plan, at the advised rate.
    pub plan: Plan,
    /// The rates that should end near the best.
    pub lr_interval: (f64, f64),
    /// What the pilots were scored by.
    pub criterion: Criterion,
    /// The pilots, by rising rate. There are none if the budget ended before the first.
    pub pilots: Vec<Pilot>,
    /// The length of each.
    pub pilot_steps: u64,
    /// The factor from a pilot's rate to the real run's.
    pub correction: f64,
    /// Whether overfitting set that factor.
    pub overfits: bool,
    /// The score before any training.
    pub untrained: Option<f64>,
    /// The share of that which the best pilot gained, if it learned.
    pub gain: Option<f64>,
    /// Whether the best pilot has a worse one on each side.
    pub is_bracketed: bool,
    /// The lowest rate above the best at which a pilot ended far from the others.
    pub cliff: Option<f64>,
    /// The lowest rate above the valley at which a scout or a pilot ended worse than it began.
    pub failing_lr: Option<f64>,
    /// The batch size at which the gradient's noise equals its signal.
    pub noise_scale: Option<f64>,
    /// What the search cost, in training steps. A forward pass counts as a third of one.
    pub cost: f64,
    /// Whether the trainer now holds the weights of a pilot in the valley.
    pub is_trained: bool,
}

impl Piloted {
    /// The share of what a step on all rows would do that a step on so many does: B / (B + S), for the noise
    /// scale S (McCandlish et al., 2018).
    pub fn progress(&self, batch: u64) -> Option<f64> {
        self.noise_scale.map(|scale| batch as f64 / (batch as f64 + scale))
    }

    /// The result for a `plan` of another batch size and length, whose loss is `loss_scale` times this one's.
    ///
    /// SGD's best rate goes as a step's [`progress`](Self::progress). An adaptive optimiser already divides
    /// by the gradient's size, so its rate goes as the square root (Malladi et al., 2022). A run that makes
    /// more progress in all counts as a longer one.
    ///
    /// SGD's rate also stays within the pilots' share of the stability limit. That goes as B / (B + r), for
    /// the Hessian's effective rank r. Without a measured `stability`, it is taken to go as √B. A run whose
    /// mean rate is past the limit relies on the curvature to adapt, which a larger batch does not help, so
    /// its rate is not raised.
    pub fn rescaled(&self, plan: &Plan, loss_scale: f64, stability: Option<Stability>) -> Result<Self> {
        let (Some(new), Some(old)) = (self.progress(plan.batch), self.progress(self.plan.batch)) else {
            let message =
                "the budget ended before the gradient noise was measured; get advice with a larger one";
            return Err(Error::Invalid(message.into()));
        };
        let (gain, timeline) = (new / old, plan.timeline(None)?);
        let longer = gain * timeline.steps as f64 / self.plan.timeline(None)?.steps as f64;
        let for_length = longer.powf(-length::exponent(timeline));
        let limit = |batch: f64| stability.map_or(batch.sqrt(), |found| batch / (batch + found.rank));
        let growth = limit(plan.batch as f64) / limit(self.plan.batch as f64);
        let mean_rate = self.plan.lr / plan.lr * timeline.total_rate() / timeline.steps as f64;
        let headroom = stability.map_or(f64::INFINITY, |found| found.max_lr * growth / mean_rate);
        let stable = (growth / self.correction).min(headroom.max(1.0));
        let factor = match plan.optimizer {
            Optimizer::Sgd => (gain * for_length).min(stable) / loss_scale,
            _ => gain.sqrt() * for_length,
        };
        Ok(Self {
            plan: Plan { lr: self.plan.lr * factor, ..plan.clone() },
            lr_interval: (self.lr_interval.0 * factor, self.lr_interval.1 * factor),
            pilots: self.pilots.iter().map(|&pilot| Pilot { lr: pilot.lr * factor, ..pilot }).collect(),
            cliff: None,
            failing_lr: None,
            cost: 0.0,
            is_trained: false,
            ..self.clone()
        })
    }
}
