//! Robust summaries of a noisy series.

use std::ops::Range;

/// A spread is estimated from at most this many differences.
const MOST_DIFFERENCES: usize = 256;

/// The value below which this `share` of some values lie, by linear interpolation. There must be one.
pub(super) fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    let place = share * (values.len() - 1) as f64;
    let (_, &mut below, above) = values.select_nth_unstable_by(place as usize, f64::total_cmp);
    let next = above.iter().copied().reduce(f64::min).filter(|_| place.fract() > 0.0);
    next.map_or(below, |next| below + place.fract() * (next - below))
}

pub(super) fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    quantile(values, 0.5)
}

/// At most so many stretches of nearly equal length that cover `0..length`.
pub(super) fn bins(length: usize, most: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    let count = most.min(length);
    (0..count).map(move |i| i * length / count..(i + 1) * length / count)
}

/// The median of each value and up to `reach` neighbours on each side. It leaves a monotone series as it is.
pub(super) fn running_median(values: &[f64], reach: usize) -> Vec<f64> {
    let last = values.len().saturating_sub(1);
    let at = |i: usize| median((i..=i + 2 * reach).map(|j| values[j.saturating_sub(reach).min(last)]));
    (0..values.len()).map(at).collect()
}

/// The standard deviation of the white noise near one place of a series.
///
/// Third differences remove a smooth trend, and their median ignores spikes and jumps (Gasser et al., 1986).
pub(super) fn local_spread(values: &[f64], place: usize) -> f64 {
    let Some(count) = values.len().checked_sub(3).filter(|&count| count > 0) else { return 0.0 };
    let width = (count / 8).max(11).min(count);
    let first = place.saturating_sub(1 + width / 2).min(count - width);
    let size = |i: usize| (values[i + 3] - values[i] + 3.0 * (values[i + 1] - values[i + 2])).abs();
    1.4826 / 20_f64.sqrt()
        * median((first..first + width).step_by(width.div_ceil(MOST_DIFFERENCES)).map(size))
}

/// The value at `x` of the line through some points, which is level beyond them.
pub(super) fn interpolate<T>(points: &[T], x: f64, point: impl Fn(&T) -> (f64, f64)) -> f64 {
    let next = points.partition_point(|item| point(item).0 < x);
    let [from, to] = [next.saturating_sub(1), next.min(points.len() - 1)].map(|i| point(&points[i]));
    if to.0 > from.0 { from.1 + (to.1 - from.1) * ((x - from.0) / (to.0 - from.0)) } else { to.1 }
}
