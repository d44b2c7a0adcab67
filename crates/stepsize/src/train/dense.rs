//! Dense rows: each is scaled into an aligned f64 buffer while a later one is fetched.

use std::ops::Range;

use pulp::Simd;

use super::draws::{Draws, LOOKAHEAD};
use super::eager::{Batches, State, Steps};
use super::setup::Setup;
use crate::data::Layout;
use crate::kernel::{Aligned, LINE, add_rows, dots, prefetch};
use crate::{Float, Storage};

/// Rows are fetched about this many bytes before their use.
const FETCH_BYTES: usize = 4096;

/// The rows of a batch are taken this many at a time, to share each load of the weights.
const GROUP: usize = 4;

pub(super) struct DenseRows<'a, T> {
    setup: &'a Setup<'a>,
    x: Storage<'a, T>,
    shift: Aligned<f64>,
    scale: Aligned<f64>,
    /// The bits to keep of the last line of a row, and the bits to set in it: the intercept's 1.
    ending: ([u64; LINE], [u64; LINE]),
    distance: usize,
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
            distance: FETCH_BYTES.div_ceil(x.columns * size_of::<T>()).min(LOOKAHEAD),
            buffer: Aligned::zeros(GROUP * setup.width),
        }
    }

    /// Draws a row and writes it, scaled, to the buffer's `slot`. Returns its number.
    #[inline(always)]
    fn draw(&mut self, draws: &mut Draws, slot: usize) -> usize {
        let (row, ahead) = (draws.next(), draws.ahead(self.distance));
        let (Storage { values, columns, .. }, data) = (self.x, &self.setup.data);
        let out = &mut self.buffer[slot * self.setup.width..][..self.setup.width];
        prefetch(data.y, ahead * data.targets);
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
        prefetch(values, fetch + rest.len());
        // The last line runs on into the next row, whose values are then masked off.
        let x = values[row * columns + lines.len() * LINE..].first_chunk().copied();
        let x = x.unwrap_or_else(|| std::array::from_fn(|k| rest.get(k).copied().unwrap_or_default()));
        let (line, (keep, set)) = (scaled(&x, &shift[lines.len()], &scale[lines.len()]), self.ending);
        last[0] = std::array::from_fn(|k| f64::from_bits(line[k].to_bits() & keep[k] | set[k]));
        row
    }

    /// Adds the gradients of `R` drawn rows, times `share`. Returns their squared residuals.
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "indices over constant lengths unroll into registers")]
    fn add_group<S: Simd, const R: usize>(
        &mut self,
        simd: S,
        draws: &mut Draws,
        (weights, gradient): (&[f64], &mut [f64]),
        share: f64,
    ) -> f64 {
        let (setup, width) = (self.setup, self.setup.width);
        let mut drawn = [0; R];
        for r in 0..R {
            drawn[r] = self.draw(draws, r);
        }
        let rows: [&[f64]; R] = std::array::from_fn(|r| &self.buffer[r * width..][..width]);
        let mut squares = 0.0;
        for target in 0..setup.data.targets {
            let mut factors = dots(simd, rows, &weights[target * width..][..width]);
            for r in 0..R {
                let residual = factors[r] - setup.data.y(drawn[r])[target];
                let corrected = residual * setup.correction(drawn[r]);
                squares += corrected * residual;
                factors[r] = corrected * share;
            }
            add_rows(simd, rows, factors, &mut gradient[target * width..][..width]);
        }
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

impl<T: Float> Steps for RowByRow<'_, T> {
    fn state(&self) -> &State<'_> {
        &self.state
    }

    #[inline(always)]
    fn advance_with<S: Simd>(&mut self, simd: S, steps: Range<u64>) -> Result<(), u64> {
        let Self { state, rows } = self;
        let (setup, width) = (state.setup, state.setup.width);
        for t in steps {
            let drawn = rows.draw(&mut state.draws, 0);
            let (row, rate, correction) =
                (&rows.buffer[..width], setup.timeline.rate(t), setup.correction(drawn));
            for (target, y) in setup.data.y(drawn).iter().enumerate() {
                let weights = &mut state.weights[target * width..][..width];
                let residual = dots(simd, [row], weights)[0] - y;
                setup.check_batch(correction * residual * residual, t)?;
                if setup.options.ridge > 0.0 {
                    let penalties = S::as_simd_f64s(&state.penalty).0;
                    for (w, &ridge) in S::as_mut_simd_f64s(weights).0.iter_mut().zip(penalties) {
                        *w = simd.mul_add_e_f64s(simd.mul_f64s(ridge, simd.splat_f64s(-rate)), *w, *w);
                    }
                }
                add_rows(simd, [row], [-rate * correction * residual], weights);
            }
            state.average(simd, t);
        }
        Ok(())
    }
}
