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

    /// Vector `i` of each row.
    ///
    /// # Safety
    /// The rows must hold more than `i` whole vectors.
    #[inline(always)]
    unsafe fn whole<S: Simd, T: Float>(&self, i: usize) -> [T::Vector<S>; R] {
        let (mut vectors, lanes) =
            ([T::Vector::<S>::zeroed(); R], size_of::<T::Vector<S>>() / size_of::<T>());
        for r in 0..R {
            // SAFETY: the caller's promise.
            vectors[r] = widen::<S, X, T>(unsafe { self.0[r].get_unchecked(i * lanes..(i + 1) * lanes) });
        }
        vectors
    }

    /// The last `count` values of each row, then zeros.
    #[inline(always)]
    fn last<S: Simd, T: Float>(&self, simd: S, count: usize) -> [T::Vector<S>; R] {
        let mut vectors = [T::Vector::<S>::zeroed(); R];
        for r in 0..R {
            let values = [X::load(simd, &self.0[r][self.0[r].len() - count..])];
            vectors[r] = widen::<S, X, T>(bytemuck::cast_slice(&values));
        }
        vectors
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

/// `N` stretches of `len` values, `stride` apart.
#[inline(always)]
pub(crate) fn stretches<T, const N: usize>(values: &[T], stride: usize, len: usize) -> [&[T]; N] {
    let mut parts = [&values[..0]; N];
    for n in 0..N {
        parts[n] = &values[n * stride..][..len];
    }
    parts
}

/// The same, to be written.
#[inline(always)]
pub(crate) fn stretches_mut<T, const N: usize>(
    mut values: &mut [T],
    stride: usize,
    len: usize,
) -> [&mut [T]; N] {
    let mut parts = [(); N].map(|()| Default::default());
    for n in 0..N {
        let (part, rest) = values.split_at_mut(stride.min(values.len()));
        (parts[n], values) = (&mut part[..len], rest);
    }
    parts
}

/// `row · weights` for each row.
#[inline(always)]
pub(crate) fn dots<S: Simd, X: Float, T: Float, const R: usize>(
    simd: S,
    rows: [&[X]; R],
    weights: &[T],
) -> [T; R] {
    dots_fetching(simd, rows, [weights], &mut ())[0]
}

/// [`dots`] with `M` sets of weights of one length, and a tick for each vector of that length.
#[inline(always)]
pub(crate) fn dots_fetching<S: Simd, X: Float, T: Float, const R: usize, const M: usize>(
    simd: S,
    rows: [&[X]; R],
    weights: [&[T]; M],
    fetch: &mut impl Fetch,
) -> [[T; R]; M] {
    let (len, lanes) = (weights[0].len(), size_of::<T::Vector<S>>() / size_of::<T>());
    let (rows, weights, count) = (Widened::new(rows, len), Widened::new(weights, len), len / lanes);
    let mut sums = [[T::Vector::<S>::zeroed(); R]; M];
    // Several chains of sums hide the latency of each addition.
    let chain_count = (8 / (R * M)).clamp(1, 4);
    if count >= 4 {
        let mut chains = [sums; 4];
        for four in 0..count / 4 {
            for k in 0..4 {
                fetch.tick();
                // SAFETY: the rows and weights hold `count` vectors.
                let (x, w) =
                    unsafe { (rows.whole::<S, T>(4 * four + k), weights.whole::<S, T>(4 * four + k)) };
                add_outer::<S, T, R, M>(simd, x, w, &mut chains[k % chain_count]);
            }
        }
        for m in 0..M {
            for r in 0..R {
                sums[m][r] = chains[0][m][r];
                for k in 1..chain_count {
                    sums[m][r] = T::plus(simd, sums[m][r], chains[k][m][r]);
                }
            }
        }
    }
    for i in count / 4 * 4..count {
        fetch.tick();
        // SAFETY: as above.
        let (x, w) = unsafe { (rows.whole::<S, T>(i), weights.whole::<S, T>(i)) };
        add_outer::<S, T, R, M>(simd, x, w, &mut sums);
    }
    if len % lanes > 0 {
        let (x, w) = (rows.last::<S, T>(simd, len % lanes), weights.last::<S, T>(simd, len % lanes));
        add_outer::<S, T, R, M>(simd, x, w, &mut sums);
    }
    let mut totals = [[T::zeroed(); R]; M];
    for m in 0..M {
        for r in 0..R {
            totals[m][r] = T::total(simd, sums[m][r]);
        }
    }
    totals
}

#[inline(always)]
fn add_outer<S: Simd, T: Float, const R: usize, const M: usize>(
    simd: S,
    x: [T::Vector<S>; R],
    w: [T::Vector<S>; M],
    sums: &mut [[T::Vector<S>; R]; M],
) {
    for m in 0..M {
        for r in 0..R {
            sums[m][r] = T::fused(simd, x[r], w[m], sums[m][r]);
        }
    }
}

/// `out += Σ factor · row`.
#[inline(always)]
pub(crate) fn add_rows<S: Simd, X: Float, T: Float, const R: usize>(
    simd: S,
    rows: [&[X]; R],
    factors: [T; R],
    out: &mut [T],
) {
    add_rows_fetching(simd, rows, [factors], [out], &mut ());
}

/// [`add_rows`] onto `M` sums of one length, with a tick for each vector of that length.
#[inline(always)]
pub(crate) fn add_rows_fetching<S: Simd, X: Float, T: Float, const R: usize, const M: usize>(
    simd: S,
    rows: [&[X]; R],
    factors: [[T; R]; M],
    outs: [&mut [T]; M],
    fetch: &mut impl Fetch,
) {
    let (len, lanes) = (outs[0].len(), size_of::<T::Vector<S>>() / size_of::<T>());
    let rows = Widened::new(rows, len);
    let mut splats = [[T::Vector::<S>::zeroed(); R]; M];
    for m in 0..M {
        assert_eq!(outs[m].len(), len);
        for r in 0..R {
            splats[m][r] = factors[m][r].splat(simd);
        }
    }
    for i in 0..len / lanes {
        fetch.tick();
        // SAFETY: the rows hold this many vectors.
        let x = unsafe { rows.whole::<S, T>(i) };
        for m in 0..M {
            let sum = &mut T::vectors_mut::<S>(outs[m]).0[i];
            *sum = add_inner::<S, T, R>(simd, x, splats[m], *sum);
        }
    }
    if len % lanes > 0 {
        let x = rows.last::<S, T>(simd, len % lanes);
        for m in 0..M {
            let tail = T::vectors_mut::<S>(outs[m]).1;
            let sum = add_inner::<S, T, R>(simd, x, splats[m], T::load(simd, tail));
            T::store(simd, tail, sum);
        }
    }
}

#[inline(always)]
fn add_inner<S: Simd, T: Float, const R: usize>(
    simd: S,
    x: [T::Vector<S>; R],
    factors: [T::Vector<S>; R],
    mut sum: T::Vector<S>,
) -> T::Vector<S> {
    for r in 0..R {
        sum = T::fused(simd, x[r], factors[r], sum);
    }
    sum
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
