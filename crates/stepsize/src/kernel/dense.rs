//! Products of a few dense rows with one vector.
#![allow(clippy::needless_range_loop, reason = "indices over constant lengths unroll into registers")]

use bytemuck::Zeroable;
use pulp::Simd;

use super::{Fetch, LINE};
use crate::Float;

/// `R` rows of one length, read as vectors of a type `T` that is at least as wide as theirs.
struct Widened<'a, X, const R: usize>([&'a [X]; R]);

impl<'a, X: Float, const R: usize> Widened<'a, X, R> {
    #[inline(always)]
    fn new(mut rows: [&'a [X]; R], len: usize) -> Self {
        for r in 0..R {
            rows[r] = &rows[r][..len];
        }
        Self(rows)
    }

    /// Vector `i` of row `r`.
    ///
    /// # Safety
    /// The rows must hold more than `i` whole vectors.
    #[inline(always)]
    unsafe fn whole<S: Simd, T: Float>(&self, r: usize, i: usize) -> T::Vector<S> {
        let lanes = size_of::<T::Vector<S>>() / size_of::<T>();
        // SAFETY: the caller's promise.
        widen::<S, X, T>(unsafe { self.0[r].get_unchecked(i * lanes..(i + 1) * lanes) })
    }

    /// The last `count` values of row `r`, then zeros.
    #[inline(always)]
    fn last<S: Simd, T: Float>(&self, simd: S, r: usize, count: usize) -> T::Vector<S> {
        let row = self.0[r];
        widen::<S, X, T>(bytemuck::cast_slice(&[X::load(simd, &row[row.len() - count..])]))
    }
}

#[inline(always)]
fn widen<S: Simd, X: Float, T: Float>(values: &[X]) -> T::Vector<S> {
    let mut vector = [T::Vector::<S>::zeroed()];
    let lanes: &mut [T] = bytemuck::cast_slice_mut(&mut vector);
    for k in 0..lanes.len() {
        lanes[k] = T::from_f64(values[k].into());
    }
    vector[0]
}

/// `row · weights` for each row.
#[inline(always)]
pub(crate) fn dots<S: Simd, X: Float, T: Float, const R: usize>(
    simd: S,
    rows: [&[X]; R],
    weights: &[T],
) -> [T; R] {
    dots_fetching(simd, rows, weights, &mut ())
}

/// [`dots`], with a tick for each vector of `weights`.
#[inline(always)]
pub(crate) fn dots_fetching<S: Simd, X: Float, T: Float, const R: usize>(
    simd: S,
    rows: [&[X]; R],
    weights: &[T],
    fetch: &mut impl Fetch,
) -> [T; R] {
    let (rows, (head, tail)) = (Widened::new(rows, weights.len()), T::vectors::<S>(weights));
    let mut sums = [T::Vector::<S>::zeroed(); R];
    // Several chains of sums hide the latency of each addition.
    let (fours, _) = head.as_chunks::<4>();
    if !fours.is_empty() {
        let mut chains = [sums; 4];
        for (i, four) in fours.iter().enumerate() {
            for k in 0..4 {
                fetch.tick();
                for r in 0..R {
                    let chain = &mut chains[k % (4 / R).max(2)][r];
                    // SAFETY: the rows are as long as `weights`, which holds this vector.
                    *chain = T::fused(simd, unsafe { rows.whole::<S, T>(r, 4 * i + k) }, four[k], *chain);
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
        fetch.tick();
        for r in 0..R {
            // SAFETY: as above.
            sums[r] = T::fused(simd, unsafe { rows.whole::<S, T>(r, i) }, head[i], sums[r]);
        }
    }
    if !tail.is_empty() {
        let last = T::load(simd, tail);
        for r in 0..R {
            sums[r] = T::fused(simd, rows.last::<S, T>(simd, r, tail.len()), last, sums[r]);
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
pub(crate) fn add_rows<S: Simd, X: Float, T: Float, const R: usize>(
    simd: S,
    rows: [&[X]; R],
    factors: [T; R],
    out: &mut [T],
) {
    add_rows_fetching(simd, rows, factors, out, &mut ());
}

/// [`add_rows`], with a tick for each vector of `out`.
#[inline(always)]
pub(crate) fn add_rows_fetching<S: Simd, X: Float, T: Float, const R: usize>(
    simd: S,
    rows: [&[X]; R],
    factors: [T; R],
    out: &mut [T],
    fetch: &mut impl Fetch,
) {
    let (rows, (head, tail)) = (Widened::new(rows, out.len()), T::vectors_mut::<S>(out));
    let mut splats = [T::Vector::<S>::zeroed(); R];
    for r in 0..R {
        splats[r] = factors[r].splat(simd);
    }
    for i in 0..head.len() {
        fetch.tick();
        let mut sum = head[i];
        for r in 0..R {
            // SAFETY: the rows are as long as `out`, which holds this vector.
            sum = T::fused(simd, unsafe { rows.whole::<S, T>(r, i) }, splats[r], sum);
        }
        head[i] = sum;
    }
    if !tail.is_empty() {
        let mut sum = T::load(simd, tail);
        for r in 0..R {
            sum = T::fused(simd, rows.last::<S, T>(simd, r, tail.len()), splats[r], sum);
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
