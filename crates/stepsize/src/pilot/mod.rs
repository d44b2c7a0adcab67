//! The best rate for a training loop that the library cannot see into, such as a network's, from short runs.
//!
//! The caller implements [`Trainer`], and [`search`] drives it in three stages:
//!
//! 1. One step, at rates a factor of 4 apart, finds the scale of the rate.
//! 2. Scouts, which are runs of a few steps, find the valley of the loss against the rate.
//! 3. Pilots take the rest of the budget, and enclose that valley.
//!
//! Scouts and pilots follow the plan's schedule in fewer steps. The advice is the valley's centre, lowered
//! for the length of the real run, and further if that would overfit.

mod budget;
mod length;
mod result;
mod round;
mod search;
#[cfg(test)]
mod tests;
mod valley;

use serde::{Deserialize, Serialize};

pub use budget::Budget;
pub use result::{Pilot, Piloted, Stability};
pub use search::search;

use crate::Result;

/// A training loop. Every run starts from the same weights and sees the same batches.
pub trait Trainer {
    /// Takes the first step of a run at that rate, and looks at its batch again.
    fn first_step(&mut self, lr: f64) -> Result<FirstStep>;

    /// Begins a run. With an `epoch`, it goes round only so many steps' worth of the rows.
    fn start(&mut self, lr: f64, epoch: Option<u64>) -> Result<()>;

    /// Takes a step at that factor on the rate, and gives its batch's loss before it.
    fn step(&mut self, factor: f64) -> Result<f64>;

    /// Unbiased estimates of Gᵀ P G and tr(P Σ) from the next two batches, without a step.
    ///
    /// G is the mean gradient, Σ the covariance of a batch's gradient, and P the optimiser's preconditioner.
    fn gradient_noise(&mut self) -> Result<(f64, f64)>;

    /// Ends the run, and scores its weights on some batches of about so many rows in all. They are always the
    /// same ones. Each gives its score, of which lower is better, and its rows.
    fn score(&mut self, criterion: Criterion, rows: u64) -> Result<Vec<(f64, u64)>>;

    /// The validation loss's own formula on the run's next batches, which it has trained on. It follows a
    /// `score`.
    fn score_seen(&mut self, rows: u64) -> Result<Vec<(f64, u64)>>;
}

/// What [`Trainer::first_step`] found.
#[derive(Debug, Clone, Copy, Deserialize)]
pub struct FirstStep {
    /// The batch's loss after the step.
    pub loss: f64,
    /// The norm of the update over that of the weights.
    pub relative_update: f64,
}

/// What a run is judged by.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Criterion {
    /// The loss on the training rows.
    #[default]
    TrainingLoss,
    /// The loss on held-out rows.
    ValidationLoss,
    /// Another score on held-out rows, with no natural zero.
    Metric,
}

/// What [`search`] needs to know beside the plan.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// What to choose by.
    pub criterion: Criterion,
    /// The steps in an epoch, if that is known.
    pub epoch: Option<u64>,
    /// Whether every epoch has the same order, so that its first batches may be unlike its last.
    pub is_ordered: bool,
    /// The most to spend. By default it falls from 1.8 runs for a short run to a tenth of a very long one.
    pub budget: Option<Budget>,
    /// The length of a pilot. By default it follows from the budget.
    pub pilot_steps: Option<u64>,
    /// The steps' worth of work that the caller will do on trained weights. If the budget has room for it,
    /// the last pilot is one at the valley's centre.
    pub afterwards: f64,
}
