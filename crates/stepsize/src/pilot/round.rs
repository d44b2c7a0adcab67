//! Runs of one length, on the same batches and scored on the same rows.

use super::budget::{Account, FORWARD};
use super::valley::{Depth, Valley};
use super::{Criterion, Trainer};
use crate::error::require;
use crate::measure::mean_and_error;
use crate::{Observer, Optimizer, Result, Timeline};

/// A run is scored on this share of the rows that it trained on, up to a most.
const SCORED_SHARE: f64 = 0.5;
const MOST_SCORED_ROWS: u64 = 4096;

/// A pilot measures the gradient noise once in so many steps, and at least twice.
const NOISE_INTERVAL: u64 = 40;

/// Changes of a score, as shares of the untrained one: the least that counts, one that is enough to compare
/// runs by, and one that is real however noisy the scores.
const SLIGHT: f64 = 0.002;
pub(super) const CLEAR: f64 = 0.02;
const LARGE: f64 = 0.1;

/// A change is significant from this many standard errors on.
const SIGNIFICANT: f64 = 2.5;

/// The trainer, with the run that it stands for and the account that pays for it.
pub(super) struct Bench<'a> {
    pub trainer: &'a mut dyn Trainer,
    pub timeline: Timeline<'a>,
    pub account: Account,
    pub observer: &'a dyn Observer,
    /// What the observer is told.
    pub task: String,
}

impl Bench<'_> {
    fn cost_of(&self, scores: &[(f64, u64)]) -> f64 {
        FORWARD * scores.iter().map(|score| score.1).sum::<u64>() as f64 / self.timeline.plan.batch as f64
    }

    pub fn pay(&mut self, steps: f64) -> Result<()> {
        let account = &mut self.account;
        account.spent += steps;
        self.observer.report(&self.task, account.spent as u64, account.allowed.max(account.spent) as u64)
    }
}

/// The shape of a round's runs.
#[derive(Clone, Copy)]
pub(super) struct Course {
    pub steps: u64,
    /// The steps in an epoch of fewer rows.
    pub epoch: Option<u64>,
    pub criterion: Criterion,
    /// Pilots measure the gradient noise, and scouts do not.
    pub is_pilot: bool,
    /// Whether a run that takes the lead is also scored on its own rows.
    pub measures_gap: bool,
}

impl Course {
    /// Whether its runs are long enough to tell more than those of `other`.
    pub fn is_well_longer_than(self, other: Self) -> bool {
        2 * self.steps > 3 * other.steps
    }

    fn noise_interval(self) -> u64 {
        NOISE_INTERVAL.min(self.steps / 2).max(4)
    }

    fn scored_rows(self, batch: u64) -> u64 {
        ((SCORED_SHARE * self.steps as f64 * batch as f64) as u64).clamp(1, MOST_SCORED_ROWS)
    }

    fn training_cost(self) -> f64 {
        let pairs = if self.is_pilot { self.steps.div_ceil(self.noise_interval()) } else { 0 };
        (self.steps + 2 * pairs) as f64
    }

    /// The most that so many runs should cost, with the score of the untrained weights.
    pub fn cost(self, runs: f64, batch: u64) -> f64 {
        let scorings = 1.0 + runs * (1.0 + f64::from(self.measures_gap));
        runs * self.training_cost() + scorings * FORWARD * self.scored_rows(batch).div_ceil(batch) as f64
    }
}

/// What a run left behind. It has no scores if it was stopped early.
#[derive(Default)]
struct Record {
    x: f64,
    losses: Vec<f64>,
    /// Estimates of the gradient's signal and noise.
    noise: Vec<(f64, f64)>,
    scores: Vec<(f64, u64)>,
    seen_scores: Vec<(f64, u64)>,
}

pub(super) struct Round {
    pub course: Course,
    pub valley: Valley,
    /// The most that a run has cost.
    pub run_cost: f64,
    untrained: Vec<(f64, u64)>,
    records: Vec<Record>,
}

impl Round {
    pub fn new(course: Course, bench: &mut Bench) -> Result<Self> {
        bench.trainer.start(1.0, course.epoch)?;
        let untrained = score(course, bench)?;
        let mean = weighted_mean(&untrained);
        let name = match course.criterion {
            Criterion::TrainingLoss => "loss is not finite on some training",
            Criterion::ValidationLoss => "loss is not finite on some validation",
            Criterion::Metric => "metric is not finite on some validation",
        };
        require!(mean.is_finite(), "before any training, the {name} batches; check their values");
        let depth = match (course.criterion, bench.timeline.plan.optimizer) {
            (Criterion::Metric, _) => Depth::WITHOUT_ZERO,
            (_, Optimizer::Sgd) if course.is_pilot => Depth::WITH_CLIFF,
            _ => Depth::USUAL,
        };
        let valley = Valley::new(mean, depth);
        let scoring = bench.cost_of(&untrained);
        let run_cost = course.training_cost() + scoring * (1.0 + f64::from(course.measures_gap));
        Ok(Self { course, valley, run_cost, untrained, records: Vec::new() })
    }

    /// Adds a run at the rate 2^x to the valley, and gives its score, unless time runs out first.
    pub fn run(&mut self, x: f64, bench: &mut Bench) -> Result<Option<f64>> {
        let (before, mut record) = (bench.account.spent, Record { x, ..Record::default() });
        let score = self.train(&mut record, bench)?;
        if let Some(score) = score {
            self.valley.add(x, score);
            self.records.retain(|earlier| earlier.x != x);
            self.records.push(record);
        }
        self.run_cost = self.run_cost.max(bench.account.spent - before);
        bench.account.end_run();
        Ok(score)
    }

    fn train(&self, record: &mut Record, bench: &mut Bench) -> Result<Option<f64>> {
        let (course, timeline) = (self.course, bench.timeline);
        let (steps, interval) = (course.steps, course.noise_interval());
        bench.trainer.start(record.x.exp2(), course.epoch)?;
        for t in 0..steps {
            if bench.account.is_out_of_time() {
                return Ok(None);
            }
            // The schedule is shortened by taking the middle of each stretch.
            let real = (u128::from(2 * t + 1) * u128::from(timeline.steps) / u128::from(2 * steps)) as u64;
            record.losses.push(bench.trainer.step(timeline.rate(real) / timeline.plan.lr)?);
            bench.pay(1.0)?;
            if let Some(score) = self.lost(record) {
                return Ok(Some(score));
            }
            if course.is_pilot && t % interval == interval / 2 {
                record.noise.push(bench.trainer.gradient_noise()?);
                bench.pay(2.0)?;
            }
        }
        record.scores = score(course, bench)?;
        let mean =
            Some(weighted_mean(&record.scores)).filter(|mean| mean.is_finite()).unwrap_or(f64::INFINITY);
        if course.measures_gap && mean.is_finite() && self.valley.points.iter().all(|point| mean <= point.1) {
            record.seen_scores = bench.trainer.score_seen(course.scored_rows(timeline.plan.batch))?;
            bench.pay(bench.cost_of(&record.seen_scores))?;
        }
        Ok(Some(mean))
    }

    fn record(&self, x: f64) -> &Record {
        self.records.iter().find(|record| record.x == x).expect("each point of the valley has its record")
    }

    /// The estimated score of a run that cannot win: it blew up, or its rate is above the leader's and it
    /// trails by half of all that the leader gained. A lower rate is meant to trail.
    fn lost(&self, Record { x, losses, .. }: &Record) -> Option<f64> {
        let (done, steps) = (losses.len(), self.course.steps as usize);
        if !losses[done - 1].is_finite() {
            return Some(f64::INFINITY);
        }
        let window = (steps / 8).max(4);
        let is_due = done > window.max(steps / 3) && done < steps && done % window.div_ceil(8) == 0;
        if !is_due
            || self.records.is_empty()
            || self.course.criterion == Criterion::Metric
            || self.gain() < CLEAR
        {
            return None;
        }
        let (best_x, best) = self.valley.best();
        let leader = self.record(best_x).losses.get(..done)?;
        let gap = (done - window..done).map(|t| losses[t] - leader[t]).sum::<f64>() / window as f64;
        (*x > best_x && gap > 0.5 * (self.valley.untrained - best)).then_some(best + gap)
    }

    pub fn was_stopped(&self, x: f64) -> bool {
        self.record(x).scores.is_empty()
    }

    /// The share of the untrained score by which the best run lowered it.
    pub fn gain(&self) -> f64 {
        -self.valley.change(self.valley.best().1)
    }

    /// Whether a run changed the score by more than the choice of scored rows explains.
    fn is_significant(&self, (x, score): (f64, f64)) -> bool {
        let changes =
            self.untrained.iter().zip(&self.record(x).scores).map(|(before, after)| after.0 - before.0);
        let ((mean, error), size) = (mean_and_error(changes), self.valley.change(score).abs());
        size > LARGE || size > SLIGHT && mean.abs() > SIGNIFICANT * error
    }

    /// Whether the best run seems to have gained anything.
    pub fn learns(&self) -> bool {
        self.gain() > CLEAR || self.gain() > 0.0 && self.is_significant(self.valley.best())
    }

    /// Whether it surely gained enough to place the valley by.
    pub fn is_telling(&self) -> bool {
        self.gain() > CLEAR && self.is_significant(self.valley.best())
    }

    /// Whether a run ended worse than it began, or was far worse than another on the way, which a decay can
    /// hide.
    pub fn harms(&self, point: (f64, f64)) -> bool {
        let mean = |record: &Record| record.losses.iter().sum::<f64>() / record.losses.len() as f64;
        let least = self.records.iter().map(mean).fold(f64::INFINITY, f64::min);
        point.1 > self.valley.untrained && self.is_significant(point)
            || mean(self.record(point.0)) > least + LARGE * least.abs()
    }

    /// The best run's held-out loss less its training loss and their standard error, as a share of the
    /// untrained loss.
    pub fn gap(&self) -> Option<f64> {
        let error = |scores: &[(f64, u64)]| mean_and_error(scores.iter().map(|score| score.0)).1;
        let Record { scores, seen_scores, .. } = self.record(self.valley.best().0);
        let gap =
            weighted_mean(scores) - weighted_mean(seen_scores) - error(scores).hypot(error(seen_scores));
        Some(gap / self.valley.untrained.abs()).filter(|gap| gap.is_finite())
    }

    /// tr(P Σ) / Gᵀ P G in batches, over the runs in the valley. A signal within its error counts as that
    /// error.
    pub fn noise_scale(&self) -> Option<f64> {
        let inside = self.valley.points.iter().filter(|point| self.valley.height(point.1) < 1.0);
        let pairs =
            inside.flat_map(|point| &self.record(point.0).noise).filter(|pair| (pair.0 + pair.1).is_finite());
        // Each pair counts alike, though gradients are far larger at the start of a run.
        let size = |(signal, noise): &(f64, f64)| signal.abs() + noise + f64::MIN_POSITIVE;
        let (signal, error) = mean_and_error(pairs.clone().map(|pair| pair.0 / size(pair)));
        let noise = mean_and_error(pairs.map(|pair| pair.1 / size(pair))).0;
        Some(noise / signal.max(error)).filter(|scale| scale.is_finite())
    }
}

fn score(course: Course, bench: &mut Bench) -> Result<Vec<(f64, u64)>> {
    let batch = bench.timeline.plan.batch;
    let scores = bench.trainer.score(course.criterion, course.scored_rows(batch))?;
    bench.pay(bench.cost_of(&scores))?;
    Ok(scores)
}

fn weighted_mean(scores: &[(f64, u64)]) -> f64 {
    scores.iter().map(|&(score, rows)| score * rows as f64).sum::<f64>()
        / scores.iter().map(|score| score.1).sum::<u64>() as f64
}
