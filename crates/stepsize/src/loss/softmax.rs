//! ln Σ exp zₖ − z_y: the cross-entropy of one logit for each class. The target y is the class's number.

use super::RowLoss;
use crate::kernel::Number;

#[derive(Clone, Copy)]
pub(super) struct Softmax;

impl RowLoss for Softmax {
    #[inline(always)]
    fn value<N: Number>(self, outputs: &[N], y: &[N]) -> N {
        let (largest, mut sum, mut own) = (largest(outputs), N::splat(0.0), N::splat(0.0));
        for (k, &z) in outputs.iter().enumerate() {
            sum = sum + (z - largest).exponential();
            own = own + y[0].indicator(k as f64) * z;
        }
        sum.logarithm() + (largest - own)
    }

    #[inline(always)]
    fn gradient<N: Number>(self, outputs: &mut [N], y: &[N]) {
        probabilities(outputs);
        for (k, p) in outputs.iter_mut().enumerate() {
            *p = *p - y[0].indicator(k as f64);
        }
    }

    #[inline(always)]
    fn second_derivatives<N: Number>(self, outputs: &mut [N], _: &[N]) {
        probabilities(outputs);
        for p in outputs {
            *p = *p - *p * *p;
        }
    }

    fn output_for(self, mean: f64) -> f64 {
        mean.ln()
    }

    /// The bound of Böhning (1992).
    fn curvature(self, _: f64) -> f64 {
        0.5
    }

    fn link(self, outputs: &mut [f64]) {
        probabilities(outputs);
    }

    fn refusal(self, y: f64) -> Option<&'static str> {
        (y.fract() != 0.0).then_some("classes, as text or whole numbers")
    }
}

#[inline(always)]
fn largest<N: Number>(outputs: &[N]) -> N {
    let mut largest = outputs[0];
    for &z in outputs {
        largest = largest.at_least(z);
    }
    largest
}

#[inline(always)]
fn probabilities<N: Number>(outputs: &mut [N]) {
    let (largest, mut sum) = (largest(outputs), N::splat(0.0));
    for z in outputs.iter_mut() {
        *z = (*z - largest).exponential();
        sum = sum + *z;
    }
    let share = N::splat(1.0) / sum;
    for z in outputs {
        *z = *z * share;
    }
}
