//! What went wrong in a run: a blow-up, spikes, or overfitting.

use serde::{Deserialize, Serialize};

use super::log::{FEWEST_LOSSES, Log};
use super::series::{bins, interpolate, local_spread, median, running_median};

/// A curve is judged by the medians of at most this many stretches.
const STRETCHES: usize = 256;

/// A spike stands this many standard deviations above the curve, and this share of the loss.
const SPIKE_DEVIATIONS: f64 = 6.0;
const SPIKE_SHARE: f64 = 0.01;

/// A moment of a run.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Event {
    /// Its step.
    pub step: f64,
    /// The rate there.
    pub lr: f64,
    /// The loss there; for a blow-up, the lowest before it.
    pub loss: f64,
}

pub(super) struct Diagnosis {
    pub blow_up: Option<Event>,
    pub overfit: Option<Event>,
    /// The top of each, the highest first.
    pub spikes: Vec<Event>,
    /// The finite losses outside the spikes.
    pub losses: Vec<(f64, f64)>,
}

pub(super) fn diagnose(log: &Log, rates: &[(f64, f64)]) -> Diagnosis {
    let event = |(step, loss): (f64, f64)| Event { step, lr: interpolate(rates, step, |&point| point), loss };
    let (own, training) = (Trend::new(&log.losses), Trend::new(&log.training));
    let judge = if training.points.len() >= FEWEST_LOSSES { &training } else { &own };
    let blown = [judge.jump(), end_of_finite(&log.losses), end_of_finite(&log.training)];
    let blow_up = blown.into_iter().flatten().reduce(f64::min).map(|step| {
        let before = own.points.iter().take_while(|point| point.0 <= step);
        event((step, before.map(|point| point.1).reduce(f64::min).unwrap_or(0.0)))
    });
    // A loss may rise because the rate did.
    let overfit = own.turn().map(event).filter(|turn| {
        !log.is_training && blow_up.is_none() && event((log.length(), 0.0)).lr <= 1.2 * turn.lr
    });
    let end = blow_up.or(overfit).map_or(f64::INFINITY, |event| event.step);
    let ([losses, mut spikes], [_, seen_in_training]) =
        (own.without_spikes(end), training.without_spikes(end));
    if spikes.is_empty() {
        spikes = seen_in_training;
    }
    Diagnosis { blow_up, overfit, spikes: spikes.into_iter().map(event).collect(), losses }
}

/// The step from which a loss is never finite again.
fn end_of_finite(points: &[(f64, f64)]) -> Option<f64> {
    let finite = points.iter().rposition(|point| is_usable(point.1)).map_or(0, |last| last + 1);
    points.get(finite).map(|point| point.0)
}

/// A loss whose square would overflow is as good as infinite.
fn is_usable(loss: f64) -> bool {
    loss.abs() < 1e100
}

/// The finite points of a series, and the course that they take without their noise.
struct Trend {
    points: Vec<(f64, f64)>,
    medians: Vec<f64>,
    /// A step and a level for each stretch.
    levels: Vec<(f64, f64)>,
}

impl Trend {
    fn new(points: &[(f64, f64)]) -> Self {
        let points: Vec<(f64, f64)> = points.iter().copied().filter(|point| is_usable(point.1)).collect();
        let stretches = bins(points.len(), STRETCHES);
        let medians: Vec<f64> =
            stretches.clone().map(|bin| median(points[bin].iter().map(|point| point.1))).collect();
        let steps = stretches.map(|bin| points[(bin.start + bin.end) / 2].0);
        let levels = steps.zip(running_median(&medians, if medians.len() < 20 { 1 } else { 2 })).collect();
        Self { points, medians, levels }
    }

    /// The place of the lowest level, the fall to it, and the rise from it to the end, if that is over the noise.
    fn lasting_rise(&self) -> Option<(usize, f64, f64)> {
        let (levels, count) = (&self.levels, self.levels.len());
        let lowest = (0..count).min_by(|&i, &j| levels[i].1.total_cmp(&levels[j].1))?;
        let tail = count.checked_sub((count / 20).max(3)).filter(|&tail| tail >= lowest)?;
        let end = median(levels[tail..].iter().map(|level| level.1));
        let (fall, rise) = (levels[0].1 - levels[lowest].1, end - levels[lowest].1);
        let noise = local_spread(&self.medians, lowest).max(local_spread(&self.medians, count));
        (rise > 3.0 * noise && rise > 0.005 * fall).then_some((lowest, fall, rise))
    }

    /// The step at which the loss leaves its lowest level for good, if it does so suddenly and by much.
    fn jump(&self) -> Option<f64> {
        let (lowest, fall, rise) = self.lasting_rise()?;
        let (after, least) = (&self.levels[lowest..], self.levels[lowest].1);
        let span = (self.levels.len() / 40).clamp(1, after.len() - 1);
        let is_sudden = after.windows(span + 1).any(|run| run[span].1 - run[0].1 > rise / 3.0);
        let large = large_rise(least, fall);
        let onset =
            after.iter().rposition(|level| level.1 <= least + large.max(0.1 * rise.min(least.abs())))?;
        after.get(onset + 1).filter(|_| is_sudden && rise > large).map(|level| level.0)
    }

    /// The lowest point of a loss that then rises.
    fn turn(&self) -> Option<(f64, f64)> {
        Some(self.levels[self.lasting_rise()?.0])
    }

    /// The points that lie in no spike, and the top of each spike before the `end`.
    fn without_spikes(&self, end: f64) -> [Vec<(f64, f64)>; 2] {
        let values: Vec<f64> = self.points.iter().map(|point| point.1).collect();
        let (mut kept, mut tops) = (Vec::with_capacity(values.len()), Vec::<((f64, f64), f64)>::new());
        let (mut least, mut is_in_spike) = (f64::INFINITY, false);
        for (i, bin) in bins(values.len(), STRETCHES).enumerate() {
            let near = &self.levels[i.saturating_sub(1)..(i + 2).min(self.levels.len())];
            let level = near.iter().map(|level| level.1).fold(f64::NEG_INFINITY, f64::max);
            least = least.min(near[0].1);
            // A long spike lifts the level itself, so the lowest level so far bounds that.
            let level = level.min(least + large_rise(least, self.levels[0].1 - least).max(0.1 * least.abs()));
            let noise = local_spread(&values, (bin.start + bin.end) / 2);
            let bound = level + (SPIKE_DEVIATIONS * noise).max(SPIKE_SHARE * level.abs());
            for &point in &self.points[bin] {
                let (was_in_spike, top) = (is_in_spike, (point, point.1 - level));
                is_in_spike = i > 0 && point.0 < end && point.1 > bound;
                match tops.last_mut() {
                    _ if !is_in_spike => kept.push(point),
                    Some(last) if was_in_spike => *last = if point.1 > last.0.1 { top } else { *last },
                    _ => tops.push(top),
                }
            }
        }
        tops.sort_by(|a, b| b.1.total_cmp(&a.1));
        [kept, tops.into_iter().map(|top| top.0).collect()]
    }
}

/// A rise from the `least` loss that a change of the rate does not explain, after a `fall` to that loss.
fn large_rise(least: f64, fall: f64) -> f64 {
    (0.25 * least.abs()).min(fall / 3.0).max(0.05 * fall).max(0.05 * least.abs())
}
