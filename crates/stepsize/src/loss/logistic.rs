//! ln(1 + eᶻ) − y z: the cross-entropy of one logit.

use super::{RowLoss, gradient_of_mean, mean_over_targets};
use crate::kernel::Number;

#[derive(Clone, Copy)]
pub(super) struct Logistic;

impl RowLoss for Logistic {
    #[inline(always)]
    fn value<N: Number>(self, outputs: &[N], y: &[N]) -> N {
        mean_over_targets(
            outputs,
            y,
            #[inline(always)]
            |z, y| z.at_least(N::splat(0.0)) - y * z + (z.map(|z| -z.abs()).exponential() + 1.0).logarithm(),
        )
    }

    #[inline(always)]
    fn gradient<N: Number>(self, outputs: &mut [N], y: &[N]) {
        gradient_of_mean(
            outputs,
            y,
            #[inline(always)]
            |z, y| sigmoid(z) - y,
        );
    }

    #[inline(always)]
    fn second_derivatives<N: Number>(self, outputs: &mut [N], y: &[N]) {
        gradient_of_mean(
            outputs,
            y,
            #[inline(always)]
            |z, _| {
                let p = sigmoid(z.map(|z| -z.abs()));
                p - p * p
            },
        );
    }

    fn output_for(self, mean: f64) -> f64 {
        (mean / (1.0 - mean)).ln()
    }

    fn curvature(self, _: f64) -> f64 {
        0.25
    }

    fn link(self, outputs: &mut [f64]) {
        outputs.iter_mut().for_each(|z| *z = sigmoid(*z));
    }

    fn refusal(self, y: f64) -> Option<&'static str> {
        (!(0.0..=1.0).contains(&y)).then_some("two classes, or probabilities; for more classes, use softmax")
    }
}

#[inline(always)]
fn sigmoid<N: Number>(z: N) -> N {
    N::splat(1.0) / ((z * -1.0).within(-300.0, 300.0).exponential() + 1.0)
}
