//! The loss curve: weights are set aside at each checkpoint and measured together, in one pass.

use super::setup::Setup;
use crate::Coefficients;
use crate::linalg::dot;
use crate::pass::Product;

/// The weights set aside are measured once they hold this many values.
const WAITING_VALUES: usize = 1 << 22;

/// The loss on all rows of each of several sets of weights, laid end to end.
pub(super) fn losses(setup: &Setup, weights: &[f64]) -> Vec<f64> {
    let (data, columns) = (&setup.data, setup.columns());
    let Coefficients { coef, intercept } = setup.coefficients(weights);
    let target = (0..coef.len()).map(|model| Some(model % data.targets)).collect();
    let squares = Product::new(&coef, intercept, target).squares(data);
    let weight = data.total_weight();
    let penalties =
        weights.chunks_exact(setup.width).map(|w| setup.options.ridge * dot(&w[..columns], &w[..columns]));
    let parts: Vec<f64> =
        squares.iter().zip(penalties).map(|(sum, penalty)| 0.5 * (sum / weight + penalty)).collect();
    parts.chunks_exact(data.targets).map(|parts| parts.iter().sum()).collect()
}

pub(super) struct Record<'a> {
    setup: &'a Setup<'a>,
    waiting: Vec<f64>,
    /// The losses measured so far, up to the first that has blown up.
    pub(super) losses: Vec<f64>,
    /// The weights that gave the last of `losses`.
    pub(super) weights: Vec<f64>,
    pub(super) blown_up: bool,
}

impl<'a> Record<'a> {
    pub(super) fn new(setup: &'a Setup<'a>, checkpoints: usize) -> Self {
        let len = setup.start.len();
        let waiting = Vec::with_capacity(len * checkpoints.min(WAITING_VALUES.div_ceil(len)));
        Self { setup, waiting, losses: Vec::new(), weights: setup.start.to_vec(), blown_up: false }
    }

    /// Sets aside the weights that `write` gives.
    pub(super) fn push(&mut self, write: impl FnOnce(&mut [f64])) {
        let start = self.waiting.len();
        self.waiting.resize(start + self.weights.len(), 0.0);
        write(&mut self.waiting[start..]);
        if self.waiting.len() >= WAITING_VALUES {
            self.measure();
        }
    }

    /// Measures all that is set aside.
    pub(super) fn measure(&mut self) {
        if self.waiting.is_empty() {
            return;
        }
        let (found, len) = (losses(self.setup, &self.waiting), self.weights.len());
        let sound = found.iter().take_while(|&&loss| loss.is_finite() && loss <= self.setup.ceiling).count();
        self.losses.extend(&found[..sound]);
        if let Some(last) = sound.checked_sub(1) {
            self.weights.copy_from_slice(&self.waiting[last * len..][..len]);
        }
        self.blown_up = sound < found.len();
        self.waiting.clear();
    }
}
