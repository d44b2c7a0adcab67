//! eᶻ − y z: the negative log-likelihood of a count y with the mean eᶻ, less its constant. It can be
//! negative.

use super::{RowLoss, gradient_of_mean, mean_over_targets};
use crate::kernel::Number;

#[derive(Clone, Copy)]
pub(super) struct Poisson;

impl RowLoss for Poisson {
    #[inline(always)]
    fn value<N: Number>(self, outputs: &[N], y: &[N]) -> N {
        mean_over_targets(
            outputs,
            y,
            #[inline(always)]
            |z, y| z.exponential() - y * z,
        )
    }

    #[inline(always)]
    fn gradient<N: Number>(self, outputs: &mut [N], y: &[N]) {
        gradient_of_mean(
            outputs,
            y,
            #[inline(always)]
            |z, y| z.exponential() - y,
        );
    }

    #[inline(always)]
    fn second_derivatives<N: Number>(self, outputs: &mut [N], y: &[N]) {
        gradient_of_mean(
            outputs,
            y,
            #[inline(always)]
            |z, _| z.exponential(),
        );
    }

    fn output_for(self, mean: f64) -> f64 {
        mean.ln()
    }

    fn curvature(self, mean: f64) -> f64 {
        mean.max(1.0)
    }

    fn link(self, outputs: &mut [f64]) {
        outputs.iter_mut().for_each(|z| *z = z.exp());
    }

    fn refusal(self, y: f64) -> Option<&'static str> {
        (y < 0.0).then_some("counts, which are not negative")
    }
}
