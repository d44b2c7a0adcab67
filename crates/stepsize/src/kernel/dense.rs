//! Products of a few dense rows with one vector.
#![allow(clippy::needless_range_loop, reason = "indices over constant lengths unroll into registers")]

use bytemuck::Zeroable;
use pulp::Simd;

use super::{LINE, Lanes, prefetch};
use crate::Float;

/// Each row's whole vectors, cut to `count` so that the loops over them need no bounds checks.
#[inline(always)]
fn heads<S: Simd, T: Lanes, const R: usize>(rows: [&[T]; R], count: usize) -> [&[T::Vector<S>]; R] {
    let mut heads: [&[T::Vector<S>]; R] = [&[]; R];
    for r in 0..R {
        heads[r] = &T::vectors::<S>(rows[r]).0[..count];
    }
    heads
}

/// `row · weights` for each row.
#[inline(always)]
pub(crate) fn dots<S: Simd, T: Lanes, const R: usize>(simd: S, rows: [&[T]; R], weights: &[T]) -> [T; R] {
    let (head, tail) = T::vectors::<S>(weights);
    let heads = heads::<S, T, R>(rows, head.len());
    let mut sums = [T::Vector::<S>::zeroed(); R];
    // Several chains of sums hide the latency of each addition.
    let (fours, _) = head.as_chunks::<4>();
    if !fours.is_empty() {
        let mut chains = [sums; 4];
        for (i, four) in fours.iter().enumerate() {
            for r in 0..R {
                let values = &heads[r].as_chunks::<4>().0[i];
                for k in 0..4 {
                    let chain = &mut chains[k % (4 / R).max(2)][r];
                    *chain = T::fused(simd, values[k], four[k], *chain);
                }
            }
        }
        for r in 0..R {
            let (a, b) =
                (T::plus(simd, chains[0][r], chains[1][r]), T::plus(simd, chains[2][r], chains[3][r]));
            sums[r] = T::plus(simd, a, b);
        }
    }
    for i in 4 * fours.len()..head.len() {
        for r in 0..R {
            sums[r] = T::fused(simd, heads[r][i], head[i], sums[r]);
        }
    }
    if !tail.is_empty() {
        let (start, last) = (weights.len() - tail.len(), T::load(simd, tail));
        for r in 0..R {
            sums[r] = T::fused(simd, T::load(simd, &rows[r][start..weights.len()]), last, sums[r]);
        }
    }
    let mut totals = [T::zeroed(); R];
    for r in 0..R {
        totals[r] = T::total(simd, sums[r]);
    }
    totals
}

/// `out += Σ factor · row`.
#[inline(always)]
pub(crate) fn add_rows<S: Simd, T: Lanes, const R: usize>(
    simd: S,
    rows: [&[T]; R],
    factors: [T; R],
    out: &mut [T],
) {
    add_rows_fetching(simd, rows, factors, out, None);
}

/// [`add_rows`], while fetching what lies `ahead` values after each row.
#[inline(always)]
pub(crate) fn add_rows_fetching<S: Simd, T: Lanes, const R: usize>(
    simd: S,
    rows: [&[T]; R],
    factors: [T; R],
    out: &mut [T],
    ahead: Option<usize>,
) {
    let len = out.len();
    let (head, tail) = T::vectors_mut::<S>(out);
    let heads = heads::<S, T, R>(rows, head.len());
    let mut splats = [T::Vector::<S>::zeroed(); R];
    for r in 0..R {
        splats[r] = factors[r].splat(simd);
    }
    for i in 0..head.len() {
        let mut sum = head[i];
        for r in 0..R {
            sum = T::fused(simd, heads[r][i], splats[r], sum);
            if let Some(ahead) = ahead {
                prefetch(rows[r], ahead + i * (size_of::<T::Vector<S>>() / size_of::<T>()));
            }
        }
        head[i] = sum;
    }
    if !tail.is_empty() {
        let mut sum = T::load(simd, tail);
        for r in 0..R {
            sum = T::fused(simd, T::load(simd, &rows[r][len - tail.len()..len]), splats[r], sum);
        }
        T::store(simd, tail, sum);
    }
}

/// `out = (x − shift) · scale · factor`.
#[inline(always)]
pub(crate) fn write_scaled<T: Float, U: Float>(
    x: &[T],
    shift: &[f64],
    scale: &[f64],
    factor: f64,
    out: &mut [U],
) {
    let len = x.len();
    let (shift, scale, out) = (&shift[..len], &scale[..len], &mut out[..len]);
    let scaled = |x: T, shift: f64, scale: f64| U::from_f64((x.into() - shift) * scale * factor);
    if len < LINE {
        return (0..len).for_each(|j| out[j] = scaled(x[j], shift[j], scale[j]));
    }
    // The last line overlaps the one before, which spares a loop over the remainder.
    for start in (0..len).step_by(LINE) {
        let span = start.min(len - LINE)..start.min(len - LINE) + LINE;
        let (x, shift, scale) = (&x[span.clone()], &shift[span.clone()], &scale[span.clone()]);
        let line: [U; LINE] = std::array::from_fn(|k| scaled(x[k], shift[k], scale[k]));
        out[span].copy_from_slice(&line);
    }
}
