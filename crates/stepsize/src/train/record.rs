//! The loss curve: weights are set aside at each checkpoint and measured in groups, one pass for each,
//! on other threads while the run goes on.

use super::setup::Setup;
use crate::Coefficients;
use crate::linalg::dot;
use crate::pass::Product;

/// A group holds this many checkpoints, unless that would be more than this many values.
const GROUP: usize = 16;
const GROUP_VALUES: usize = 1 << 22;

/// With fewer values in X, the whole curve is measured sooner than a thread wakes.
const BACKGROUND_VALUES: usize = 1 << 17;

/// The loss on all rows of each of several sets of weights, laid end to end.
pub(super) fn losses(setup: &Setup, weights: &[f64]) -> Vec<f64> {
    let (data, columns) = (&setup.data, setup.columns());
    let Coefficients { coef, intercept } = setup.coefficients(weights);
    let target = (0..coef.len()).map(|model| Some(model % data.targets)).collect();
    let squares = Product { coef, intercept, target }.squares(data);
    let weight = data.total_weight();
    let penalties =
        weights.chunks_exact(setup.width).map(|w| setup.options.ridge * dot(&w[..columns], &w[..columns]));
    let parts: Vec<f64> =
        squares.iter().zip(penalties).map(|(sum, penalty)| 0.5 * (sum / weight + penalty)).collect();
    parts.chunks_exact(data.targets).map(|parts| parts.iter().sum()).collect()
}

pub(super) struct Record<'a> {
    setup: &'a Setup<'a>,
    /// The losses measured so far, up to the first that has blown up.
    pub(super) losses: Vec<f64>,
    /// The weights that gave the last of `losses`.
    pub(super) weights: Vec<f64>,
    pub(super) blown_up: bool,
}

impl<'a> Record<'a> {
    pub(super) fn new(setup: &'a Setup<'a>) -> Self {
        Self { setup, losses: Vec::new(), weights: setup.start.to_vec(), blown_up: false }
    }

    /// How many checkpoints to measure at once.
    pub(super) fn group(&self) -> usize {
        let most = GROUP_VALUES.div_ceil(self.weights.len());
        if self.setup.data.x.stored() < BACKGROUND_VALUES { most } else { most.min(GROUP) }
    }

    /// Measures the weights of some checkpoints, laid end to end.
    pub(super) fn measure(&mut self, group: &[f64]) {
        if self.blown_up || group.is_empty() {
            return;
        }
        let (found, len) = (losses(self.setup, group), self.weights.len());
        let sound = found.iter().take_while(|&&loss| loss.is_finite() && loss <= self.setup.ceiling).count();
        self.losses.extend(&found[..sound]);
        if let Some(last) = sound.checked_sub(1) {
            self.weights.copy_from_slice(&group[last * len..][..len]);
        }
        self.blown_up = sound < found.len();
    }
}
