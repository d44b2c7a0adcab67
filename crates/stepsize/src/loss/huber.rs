//! ½ r² while the residual r is within δ, and δ (|r| − ½ δ) beyond (Huber, 1964).

use super::{RowLoss, gradient_of_mean, mean_over_targets};
use crate::kernel::Number;

#[derive(Clone, Copy)]
pub(super) struct Huber {
    pub delta: f64,
}

impl RowLoss for Huber {
    #[inline(always)]
    fn value<N: Number>(self, outputs: &[N], y: &[N]) -> N {
        mean_over_targets(
            outputs,
            y,
            #[inline(always)]
            |z, y| {
                let clipped = (z - y).within(-self.delta, self.delta);
                clipped * (z - y - clipped * 0.5)
            },
        )
    }

    #[inline(always)]
    fn gradient<N: Number>(self, outputs: &mut [N], y: &[N]) {
        gradient_of_mean(
            outputs,
            y,
            #[inline(always)]
            |z, y| (z - y).within(-self.delta, self.delta),
        );
    }

    /// Beyond δ it is that of the parabola that lies above the loss, as in reweighted least squares.
    #[inline(always)]
    fn second_derivatives<N: Number>(self, outputs: &mut [N], y: &[N]) {
        gradient_of_mean(
            outputs,
            y,
            #[inline(always)]
            |z, y| N::splat(self.delta) / (z - y).map(f64::abs).at_least(N::splat(self.delta)),
        );
    }

    fn curvature(self, _: f64) -> f64 {
        1.0
    }
}
