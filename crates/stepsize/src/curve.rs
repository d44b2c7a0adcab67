//! The loss over a run, forecast or measured.

use serde::{Deserialize, Serialize};

/// A run has blown up once its loss is this many times the loss of its start and of zero weights.
pub(crate) const BLOW_UP: f64 = 1e10;

/// The loss on all rows after some numbers of steps.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Curve {
    /// The numbers of finished steps, from 0: the plan's
    /// [`checkpoints`](crate::Timeline::checkpoints).
    pub steps: Vec<u64>,
    /// The loss at each. It is infinite once the run has blown up, and never NaN.
    pub loss: Vec<f64>,
    /// The last entry of `loss`.
    pub final_loss: f64,
}

impl Curve {
    /// A curve over `steps`, infinite wherever `loss` stops short or is not a number.
    pub(crate) fn new(steps: Vec<u64>, mut loss: Vec<f64>) -> Self {
        loss.resize(steps.len(), f64::INFINITY);
        loss.iter_mut().filter(|loss| loss.is_nan()).for_each(|loss| *loss = f64::INFINITY);
        let final_loss = loss.last().copied().unwrap_or(f64::INFINITY);
        Self { steps, loss, final_loss }
    }
}
