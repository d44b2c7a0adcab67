//! A log of any length, condensed to a few hundred points.

use std::ops::Range;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::diagnose::{Event, diagnose};
use super::log::{FEWEST_LOSSES, Log, Logged};
use super::series::{bins, interpolate, local_spread, median, quantile};
use crate::Result;
use crate::error::require;

const LOSS_POINTS: usize = 240;
const RATE_POINTS: usize = 1024;
const KEPT_SPIKES: usize = 10;

/// A warmup ends at this share of the peak rate.
const WARM: f64 = 0.995;

/// A warmup that a log leaves out is taken to end at its first rate, or after this share of the longest run.
const LONGEST_UNSEEN_WARMUP: f64 = 0.1;

/// The mean loss of some neighbouring rows of a log.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Point {
    /// Their mean step.
    pub step: f64,
    /// Their mean loss.
    pub loss: f64,
    /// The variance of that mean.
    pub variance: f64,
}

impl Point {
    pub fn mean(points: &[Self]) -> Self {
        let count = points.len() as f64;
        let mean = |part: fn(&Self) -> f64| points.iter().map(part).sum::<f64>() / count;
        Self { step: mean(|it| it.step), loss: mean(|it| it.loss), variance: mean(|it| it.variance) / count }
    }
}

/// One run, condensed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Trace {
    /// Its name.
    pub name: String,
    /// Its last step.
    pub steps: f64,
    /// Its highest rate.
    pub peak: f64,
    /// The steps that it took to reach that rate.
    pub warmup: f64,
    /// Whether that is a guess, as the log begins at the peak.
    pub is_warmup_assumed: bool,
    /// The sum of the rates up to each of some evenly spaced steps, from the first to the last.
    pub summed_rates: Vec<f64>,
    /// Its loss, without the spikes.
    pub losses: Vec<Point>,
    /// Where it blew up, or began if it never learned.
    pub blow_up: Option<Event>,
    /// Where it began to overfit.
    pub overfit: Option<Event>,
    /// The tops of its highest spikes, the highest first.
    pub spikes: Vec<Event>,
    /// How many spikes there were.
    pub spike_count: usize,
}

pub(super) fn condense(logs: &[Log], logged: &Logged) -> Result<Vec<Trace>> {
    let rates = logs.iter().map(|log| log.known_rates(logged)).collect::<Result<Vec<_>>>()?;
    let longest = logs.iter().map(Log::length).fold(0.0, f64::max);
    let seen: Vec<f64> = rates.iter().filter_map(|rates| seen_warmup(rates)).collect();
    let assumed = if seen.is_empty() { LONGEST_UNSEEN_WARMUP * longest } else { median(seen) };
    let mut runs: Vec<Trace> =
        logs.par_iter().zip(rates).map(|(log, rates)| Trace::new(log, rates, assumed)).collect();

    // A run that never learns, at a rate above those that do, blew up before its first row.
    let (learners, stuck): (Vec<_>, Vec<_>) =
        runs.iter_mut().filter(|run| run.is_sound()).partition(|run| run.learns());
    for run in stuck {
        let (first, level) = (run.losses[0], run.level(0.5));
        if !learners.is_empty()
            && learners.iter().all(|other| other.peak < run.peak && other.level(0.75) < level)
        {
            run.blow_up = Some(Event { step: first.step, lr: run.peak, loss: first.loss });
        }
    }
    Ok(runs)
}

fn peak(rates: &[(f64, f64)]) -> f64 {
    rates.iter().map(|point| point.1).fold(0.0, f64::max)
}

/// The step at which the rate reaches its peak, unless the log begins there and after its first step.
fn seen_warmup(rates: &[(f64, f64)]) -> Option<f64> {
    let highest = peak(rates);
    let warm = rates.iter().position(|point| point.1 >= WARM * highest)?;
    let rising = rates[warm..].windows(2).take_while(|pair| pair[1].1 > pair[0].1).count();
    match warm {
        0 => (rates[0].0 <= 1.0).then_some(0.0),
        _ => Some(rates[warm + rising].0),
    }
}

impl Trace {
    fn new(log: &Log, mut rates: Vec<(f64, f64)>, assumed: f64) -> Self {
        let (seen, first) = (seen_warmup(&rates), rates[0]);
        let warmup = seen.unwrap_or(assumed.min(first.0));
        let unlogged = [(0.0, 0.0), (warmup, first.1)].into_iter().filter(|point| point.0 < first.0);
        rates.splice(..0, unlogged.skip(usize::from(warmup == 0.0)));

        let found = diagnose(log, &rates);
        let exact = |&(step, loss): &(f64, f64)| Point { step, loss, variance: 0.0 };
        let mean = |bin: Range<usize>| Point::mean(&found.losses[bin].iter().map(exact).collect::<Vec<_>>());
        let mut losses: Vec<Point> = bins(found.losses.len(), LOSS_POINTS).map(mean).collect();
        let means: Vec<f64> = losses.iter().map(|point| point.loss).collect();
        losses.iter_mut().enumerate().for_each(|(i, point)| point.variance = local_spread(&means, i).powi(2));

        let steps = log.length().max(f64::MIN_POSITIVE);
        // The rates that a log lists past its last loss were not tried.
        let tried = rates.partition_point(|point| point.0 <= steps).max(1);
        Self {
            name: log.name.clone(),
            steps,
            peak: peak(&rates[..tried]).max(interpolate(&rates, steps, |&point| point)),
            warmup: warmup.min(steps),
            is_warmup_assumed: seen.is_none(),
            summed_rates: summed(&rates, steps),
            losses,
            blow_up: found.blow_up,
            overfit: found.overfit,
            spike_count: found.spikes.len(),
            spikes: found.spikes.into_iter().take(KEPT_SPIKES).collect(),
        }
    }

    /// Checks what a fit relies on, since anyone can edit a file.
    pub fn check(&self) -> Result<()> {
        let is_usual = |value: f64| (0.0..1e200).contains(&value);
        let is_point =
            |point: &Point| is_usual(point.step) && is_usual(point.loss.abs()) && is_usual(point.variance);
        require!(
            self.steps > 0.0
                && [self.steps, self.peak, self.warmup].into_iter().all(is_usual)
                && self.summed_rates.len() > 1
                && self.summed_rates.is_sorted()
                && self.summed_rates.iter().copied().all(is_usual)
                && self.losses.iter().all(is_point)
                && self.losses.is_sorted_by_key(|point| point.step),
            "{}: its steps, rates or losses are out of range or out of order",
            self.name
        );
        Ok(())
    }

    /// Whether it has enough losses and did not blow up.
    pub fn is_sound(&self) -> bool {
        self.blow_up.is_none() && self.peak > 0.0 && self.usable(0.0).len() >= FEWEST_LOSSES
    }

    /// The losses from step `start` until any overfitting.
    pub fn usable(&self, start: f64) -> &[Point] {
        let end = self.overfit.map_or(f64::INFINITY, |event| event.step);
        let before = &self.losses[..self.losses.partition_point(|point| point.step <= end)];
        &before[before.partition_point(|point| point.step < start || point.step == 0.0)..]
    }

    fn level(&self, share: f64) -> f64 {
        quantile(self.losses.iter().map(|point| point.loss), share)
    }

    /// Whether its usable loss falls by more than its noise.
    pub fn learns(&self) -> bool {
        let points = self.usable(0.0);
        let part = points.len().div_ceil(4);
        let [first, last] = [&points[..part], &points[points.len() - part..]].map(Point::mean);
        first.loss - last.loss > 3.0 * (first.variance + last.variance).sqrt() + 1e-6 * first.loss.abs()
    }

    pub fn loss_at(&self, step: f64) -> f64 {
        interpolate(&self.losses, step, |point| (point.step, point.loss))
    }

    /// The mean rate between two steps.
    pub fn mean_rate(&self, from: f64, to: f64) -> f64 {
        let (sums, last) = (&self.summed_rates, self.summed_rates.len() - 1);
        let sum = |step: f64| {
            let place = step / self.steps * last as f64;
            let left = (place as usize).min(last - 1);
            sums[left] + (place - left as f64) * (sums[left + 1] - sums[left])
        };
        (sum(to) - sum(from)) / (to - from)
    }

    /// The rate just before a step.
    pub fn rate_at(&self, step: f64) -> f64 {
        self.mean_rate(step * (1.0 - 1.0 / RATE_POINTS as f64), step)
    }
}

/// The integral of the line through the `rates`, at even steps up to the `length`.
fn summed(rates: &[(f64, f64)], length: f64) -> Vec<f64> {
    let (mut sum, mut last, mut rest) = (0.0, (0.0, rates[0].1), rates.iter().copied().peekable());
    let at = |i: usize| {
        let step = length * i as f64 / RATE_POINTS as f64;
        let passed = std::iter::from_fn(|| rest.next_if(|point| point.0 <= step));
        for point in passed.chain([(step, interpolate(rates, step, |&point| point))]) {
            sum += 0.5 * (point.0 - last.0) * (point.1 + last.1).max(0.0);
            last = point;
        }
        sum
    };
    (0..=RATE_POINTS).map(at).collect()
}
