//! Dense rows: each is scaled into an aligned f64 buffer while a later one is fetched.
#![allow(clippy::needless_range_loop, reason = "indices over constant lengths unroll into registers")]

use std::ops::Range;

use pulp::Simd;

use super::draws::Draws;
use super::eager::{Batches, State, Steps};
use super::setup::Setup;
use crate::data::Layout;
use crate::kernel::{
    Aligned, LINE, add_rows_fetching, dots, dots_fetching, prefetch, stretches, stretches_mut,
};
use crate::{Float, Storage};

/// The rows of a batch, or the targets of one row, are taken this many at a time, to share loads.
const GROUP: usize = 4;

pub(super) struct DenseRows<'a, T> {
    setup: &'a Setup<'a>,
    x: Storage<'a, T>,
    shift: Aligned<f64>,
    scale: Aligned<f64>,
    /// The bits to keep of the last line of a row, and the bits to set in it: the intercept's 1.
    ending: ([u64; LINE], [u64; LINE]),

    buffer: Aligned<f64>,
}

impl<'a, T: Float> DenseRows<'a, T> {
    pub(super) fn new(setup: &'a Setup<'a>, x: Storage<'a, T>) -> Self {
        let rest = x.columns % LINE;
        Self {
            setup,
            x,
            shift: Aligned::padded(setup.scaling.shift.iter().copied(), setup.width),
            scale: Aligned::padded(setup.scaling.scale.iter().copied(), setup.width),
            ending: (
                std::array::from_fn(|k| if k < rest { u64::MAX } else { 0 }),
                std::array::from_fn(|k| if k == rest { setup.one().to_bits() } else { 0 }),
            ),

            buffer: Aligned::zeros(GROUP * setup.width),
        }
    }

    /// Draws a row and writes it, scaled, to the buffer's `slot`. Returns its number.
    #[inline(always)]
    fn draw(&mut self, draws: &mut Draws, slot: usize) -> usize {
        let (row, ahead) = (draws.next(), draws.ahead(self.setup.distance));
        let (Storage { values, columns, .. }, data) = (self.x, &self.setup.data);
        let out = &mut self.buffer[slot * self.setup.width..][..self.setup.width];
        data.prefetch_targets(ahead);
        if let Layout::ColumnMajor { stride } = self.x.layout {
            let scaling = self.shift.iter().zip(self.scale.iter());
            for (j, (out, (shift, scale))) in out[..columns].iter_mut().zip(scaling).enumerate() {
                prefetch(values, j * stride + ahead);
                *out = (values[j * stride + row].into() - shift) * scale;
            }
            out[columns] = self.setup.one();
            return row;
        }
        let (lines, rest) = values[row * columns..][..columns].as_chunks::<LINE>();
        let (out, last) = out.as_chunks_mut::<LINE>().0.split_at_mut(lines.len());
        let (shift, scale) = (self.shift.as_chunks::<LINE>().0, self.scale.as_chunks::<LINE>().0);
        let mut fetch = ahead * columns;
        if self.setup.options.standardize {
            for ((out, x), (shift, scale)) in out.iter_mut().zip(lines).zip(shift.iter().zip(scale)) {
                prefetch(values, fetch);
                fetch += LINE;
                *out = scaled(x, shift, scale);
            }
        } else {
            for (out, x) in out.iter_mut().zip(lines) {
                prefetch(values, fetch);
                fetch += LINE;
                *out = x.map(Into::into);
            }
        }
        prefetch(values, fetch);
        prefetch(values, fetch + LINE - 1);
        // The last line runs on into the next row, whose values are then masked off.
        let x = values[row * columns + lines.len() * LINE..].first_chunk().copied();
        let x = x.unwrap_or_else(|| std::array::from_fn(|k| rest.get(k).copied().unwrap_or_default()));
        let (line, (keep, set)) = (scaled(&x, &shift[lines.len()], &scale[lines.len()]), self.ending);
        last[0] = std::array::from_fn(|k| f64::from_bits(line[k].to_bits() & keep[k] | set[k]));
        row
    }

    /// Adds the gradients of `R` drawn rows, times `share`. Returns their squared residuals.
    #[inline(always)]

    fn add_group<S: Simd, const R: usize>(
        &mut self,
        simd: S,
        draws: &mut Draws,
        (weights, gradient): (&[f64], &mut [f64]),
        share: f64,
    ) -> f64 {
        let (targets, mut drawn, mut squares) = (self.setup.data.targets, [0; R], 0.0);
        for r in 0..R {
            drawn[r] = self.draw(draws, r);
        }
        for pair in 0..targets / 2 {
            squares += self.add_targets::<S, R, 2>(simd, drawn, 2 * pair, (weights, gradient), share);
        }
        if targets % 2 == 1 {
            squares += self.add_targets::<S, R, 1>(simd, drawn, targets - 1, (weights, gradient), share);
        }
        squares
    }

    /// The same for rows in the buffer, and `M` targets from `first`, which share each load of them.
    #[inline(always)]
    fn add_targets<S: Simd, const R: usize, const M: usize>(
        &self,
        simd: S,
        drawn: [usize; R],
        first: usize,
        (weights, gradient): (&[f64], &mut [f64]),
        share: f64,
    ) -> f64 {
        let (setup, width, mut squares) = (self.setup, self.setup.width, 0.0);
        let rows = stretches::<_, R>(&self.buffer, width, width);
        let mut factors =
            dots_fetching(simd, rows, stretches::<_, M>(&weights[first * width..], width, width), &mut ());
        for m in 0..M {
            for r in 0..R {
                let residual = factors[m][r] - setup.data.y(drawn[r])[first + m];
                let corrected = residual * setup.correction(drawn[r]);
                squares += corrected * residual;
                factors[m][r] = corrected * share;
            }
        }
        add_rows_fetching(
            simd,
            rows,
            factors,
            stretches_mut(&mut gradient[first * width..], width, width),
            &mut (),
        );
        squares
    }
}

#[inline(always)]
fn scaled<T: Float>(x: &[T; LINE], shift: &[f64; LINE], scale: &[f64; LINE]) -> [f64; LINE] {
    std::array::from_fn(|k| (x[k].into() - shift[k]) * scale[k])
}

impl<T: Float> Batches for DenseRows<'_, T> {
    #[inline(always)]
    fn add_gradient<S: Simd>(
        &mut self,
        simd: S,
        draws: &mut Draws,
        weights: &[f64],
        gradient: &mut [f64],
    ) -> f64 {
        let batch = self.setup.timeline.plan.batch as usize;
        let (share, mut squares) = (1.0 / batch as f64, 0.0);
        for _ in 0..batch / GROUP {
            squares += self.add_group::<S, GROUP>(simd, draws, (weights, gradient), share);
        }
        for _ in 0..batch % GROUP {
            squares += self.add_group::<S, 1>(simd, draws, (weights, gradient), share);
        }
        squares
    }
}

/// SGD at batch 1 without momentum, which needs no gradient in between a row and the weights.
pub(super) struct RowByRow<'a, T> {
    pub(super) state: State<'a>,
    pub(super) rows: DenseRows<'a, T>,
}

impl<T: Float> RowByRow<'_, T> {
    /// Takes step `t` on the row in the buffer, for `M` targets from `first`.
    #[inline(always)]
    fn step<S: Simd, const M: usize>(
        &mut self,
        simd: S,
        (t, rate): (u64, f64),
        drawn: usize,
        first: usize,
    ) -> Result<(), u64> {
        let (setup, width) = (self.state.setup, self.state.setup.width);
        let (row, correction) = (&self.rows.buffer[..width], setup.correction(drawn));
        let weights = &mut self.state.weights[first * width..][..M * width];
        let (outputs, mut factors) = (dots(simd, stretches::<_, M>(weights, width, width), row), [[0.0]; M]);
        for m in 0..M {
            let residual = outputs[m] - setup.data.y(drawn)[first + m];
            setup.check_batch(correction * residual * residual, t)?;
            factors[m] = [-rate * correction * residual];
        }
        let mut weights = stretches_mut::<_, M>(weights, width, width);
        if setup.options.ridge > 0.0 {
            for weights in &mut weights {
                for (w, &ridge) in
                    S::as_mut_simd_f64s(weights).0.iter_mut().zip(S::as_simd_f64s(&self.state.penalty).0)
                {
                    *w = simd.mul_add_e_f64s(simd.mul_f64s(ridge, simd.splat_f64s(-rate)), *w, *w);
                }
            }
        }
        add_rows_fetching(simd, [row], factors, weights, &mut ());
        Ok(())
    }
}

impl<T: Float> Steps for RowByRow<'_, T> {
    fn state(&self) -> &State<'_> {
        &self.state
    }

    #[inline(always)]
    fn advance_with<S: Simd>(&mut self, simd: S, steps: Range<u64>) -> Result<(), u64> {
        let setup = self.state.setup;
        let grouped = setup.data.targets / GROUP * GROUP;
        for t in steps {
            let (drawn, step) = (self.rows.draw(&mut self.state.draws, 0), (t, setup.timeline.rate(t)));
            for group in 0..grouped / GROUP {
                self.step::<S, GROUP>(simd, step, drawn, group * GROUP)?;
            }
            for target in grouped..setup.data.targets {
                self.step::<S, 1>(simd, step, drawn, target)?;
            }
            self.state.average(simd, t);
        }
        Ok(())
    }
}
