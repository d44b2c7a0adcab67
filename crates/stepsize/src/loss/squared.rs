//! ½ (z − y)², summed over the targets.

use super::RowLoss;
use crate::kernel::Number;

#[derive(Clone, Copy)]
pub(super) struct Squared;

impl RowLoss for Squared {
    #[inline(always)]
    fn value<N: Number>(self, outputs: &[N], y: &[N]) -> N {
        let mut sum = N::splat(0.0);
        for (&z, &y) in outputs.iter().zip(y) {
            sum = sum + (z - y) * (z - y);
        }
        sum * 0.5
    }

    #[inline(always)]
    fn gradient<N: Number>(self, outputs: &mut [N], y: &[N]) {
        for (z, &y) in outputs.iter_mut().zip(y) {
            *z = *z - y;
        }
    }

    #[inline(always)]
    fn second_derivatives<N: Number>(self, outputs: &mut [N], _: &[N]) {
        outputs.fill(N::splat(1.0));
    }

    fn curvature(self, _: f64) -> f64 {
        1.0
    }
}
