//! The stages of the search.

use super::budget::{self, Account, FORWARD};
use super::length::{self, FRESH_EPOCHS};
use super::result::{Pilot, Piloted};
use super::round::{Bench, CLEAR, Course, Round};
use super::valley::{Depth, Valley};
use super::{Criterion, Settings, Trainer};
use crate::error::require;
use crate::{Error, Observer, Optimizer, Plan, Result};

/// The steps that the first stage may take.
const FIRST_STAGE: f64 = 20.0;

/// A scout takes this share of the budget, and all of them together the second.
const SCOUT: f64 = 1.0 / 32.0;
const SCOUTS: f64 = 0.3;
const SHORTEST_RUN: u64 = 6;

/// A network that is slow to start, as one under a new head is, gets fewer pilots until they are this long.
const SLOW_START: u64 = 128;

/// No round has more runs than this.
const MOST_RUNS: usize = 12;

/// The best rate for a `plan`, as `trainer` runs it. The plan's own rate only places the grid of those that
/// are tried.
///
/// It fails if no rate learns, unless the budget was too small to tell.
pub fn search(
    trainer: &mut dyn Trainer,
    plan: &Plan,
    settings: &Settings,
    observer: &dyn Observer,
) -> Result<Piloted> {
    let (timeline, is_sgd) = (plan.timeline(None)?, plan.optimizer == Optimizer::Sgd);
    require!(settings.pilot_steps != Some(0), "pilot_steps is 0; it must be at least 1");
    let pilots = if is_sgd { 7.5 } else { 4.0 };
    let asked = settings.pilot_steps.map_or(0.0, |steps| 2.0 * pilots * steps.min(timeline.steps) as f64);
    let usual = budget::usual(timeline.steps, is_sgd).max(asked);
    let account = Account::new(settings.budget, timeline.steps, usual + settings.afterwards)?;
    let bench = Bench { trainer, timeline, account, observer, task: "first steps".into() };
    let mut search =
        Search { bench, settings, pilots, reserve: 0.0, x: 0.0, is_slow: false, failed: Vec::new() };

    search.x = search.first_rate()?;
    let has_room = settings.budget.is_none() || search.bench.account.left() > 4.0 * settings.afterwards;
    search.reserve = if has_room { settings.afterwards } else { 0.0 };
    let mut last = search.scout()?;
    if is_sgd && settings.budget.is_none() && search.is_slow {
        // SGD can sit on a plateau for hundreds of steps, far longer than Adam.
        search.bench.account.allowed += 1.5 * usual;
    }
    while let Some(round) = search.pilot(last.as_ref())? {
        last = Some(round);
    }
    if search.bench.account.allowed >= usual && last.as_ref().is_some_and(|round| !round.learns()) {
        last = Some(search.last_resort(last.expect("it was just checked"))?);
    }
    search.conclude(last)
}

struct Search<'a> {
    bench: Bench<'a>,
    settings: &'a Settings,
    /// How many whole pilots the budget is cut into. Some stop early, which pays for more.
    pilots: f64,
    /// The steps kept back for the caller.
    reserve: f64,
    /// log₂ of the best rate so far, for runs as long as the latest.
    x: f64,
    /// Whether the scouts were too short to learn.
    is_slow: bool,
    /// Each x at which a run ended clearly worse than it began.
    failed: Vec<f64>,
}

impl Search<'_> {
    fn left(&self) -> f64 {
        if self.bench.account.is_out_of_time() { 0.0 } else { self.bench.account.left() - self.reserve }
    }

    /// The nearest x on a grid with so many points to a factor of 2. It keeps rounding errors and a slightly
    /// different sample from sending two searches down different paths.
    fn on_grid(&self, x: f64, points: f64) -> f64 {
        let origin = self.bench.timeline.plan.lr.log2();
        origin + ((x - origin) * points).round() / points
    }

    /// Half the rate at which one step does most for its own batch. The search for that starts where a step
    /// changes the weights by an eighth.
    fn first_rate(&mut self) -> Result<f64> {
        let (mut lr, mut update) = (1e-3 * self.bench.timeline.plan.lr, 0.0);
        // A step can be too small for the weights' precision.
        while update == 0.0 && lr < 1e10 {
            update = self.first_step(lr)?.1 / lr;
            lr *= 1e4;
        }
        require!(
            update.is_finite(),
            "the gradient of the first batch is not finite; check its values and the loss"
        );
        require!(
            update > 0.0,
            "no pilot can learn: the gradient of the first batch is zero, or the optimiser holds none of the weights that it reaches"
        );
        let mut next = Some(self.on_grid(-update.log2() - 3.0, 2.0));
        let mut line = Valley::new(0.0, Depth::WITHOUT_ZERO);
        while let Some(x) = next {
            line.add(x, self.first_step(x.exp2())?.0);
            next =
                line.downhill(2.0).filter(|_| self.bench.account.spent < FIRST_STAGE && self.left() >= 2.0);
        }
        Ok(line.best().0 - 1.0)
    }

    fn first_step(&mut self, lr: f64) -> Result<(f64, f64)> {
        let step = self.bench.trainer.first_step(lr)?;
        self.bench.pay(1.0 + FORWARD)?;
        self.bench.account.end_run();
        Ok((step.loss, step.relative_update))
    }

    /// The epochs of the real run, or 0 if that is not known.
    fn epochs(&self) -> f64 {
        self.settings.epoch.map_or(0.0, |epoch| self.bench.timeline.steps as f64 / epoch as f64)
    }

    /// Short runs make the real run's first few epochs, on fewer rows, where epochs matter: they then begin
    /// to overfit as it would, and meet every stretch of an order that is fixed.
    fn course(&self, steps: u64, criterion: Criterion, is_pilot: bool) -> Course {
        let (real, epochs) = (self.bench.timeline.steps, self.epochs());
        let (steps, matter) =
            (steps.min(real), is_pilot && criterion != Criterion::TrainingLoss || self.settings.is_ordered);
        let thinned = (steps as f64 / epochs.min(FRESH_EPOCHS)).round().max(1.0) as u64;
        Course {
            steps,
            epoch: self
                .settings
                .epoch
                .filter(|&whole| matter && epochs >= 1.0 && thinned < whole)
                .map(|_| thinned),
            criterion,
            is_pilot,
            measures_gap: is_pilot
                && criterion == Criterion::ValidationLoss
                && epochs > 1.5 * FRESH_EPOCHS
                && steps < real,
        }
    }

    /// The factor from the rate of a round's runs to the real run's, and whether overfitting set it.
    fn correction(&self, round: &Round) -> (f64, bool) {
        let (timeline, Course { steps, epoch, .. }) = (self.bench.timeline, round.course);
        let for_length = length::from_pilot(timeline, steps);
        let (Some(whole), Some(gap)) = (self.settings.epoch, round.gap()) else { return (for_length, false) };
        let decay =
            self.x.exp2() * timeline.plan.weight_decay * whole as f64 / (1.0 - timeline.plan.momentum);
        let factor = length::against_overfitting(
            self.epochs(),
            steps as f64 / epoch.unwrap_or(whole) as f64,
            gap,
            decay,
        );
        (factor.min(for_length), factor < for_length)
    }

    /// A round with its first run, at the best rate so far, if the budget allows that much.
    fn open(&mut self, course: Course, name: &str) -> Result<Option<Round>> {
        if course.cost(1.0, self.bench.timeline.plan.batch) > self.left() {
            return Ok(None);
        }
        self.bench.task = format!("{name} of {} steps near lr {:.1e}", course.steps, self.x.exp2());
        let mut round = Round::new(course, &mut self.bench)?;
        Ok(self.run(&mut round, self.x)?.map(|_| round))
    }

    fn run(&mut self, round: &mut Round, x: f64) -> Result<Option<f64>> {
        let score = round.run(x, &mut self.bench)?;
        self.failed.extend(score.filter(|&score| round.valley.change(score) > CLEAR).map(|_| x));
        Ok(score)
    }

    /// Adds runs wherever `next` says, while they leave so many steps unspent.
    fn extend(
        &mut self,
        round: &mut Round,
        unspent: f64,
        next: impl Fn(&Round) -> Option<f64>,
    ) -> Result<()> {
        while round.valley.points.len() < MOST_RUNS && self.left() - unspent >= round.run_cost {
            let Some(x) = next(round) else { break };
            self.run(round, x)?;
        }
        Ok(())
    }

    fn scout(&mut self) -> Result<Option<Round>> {
        let whole = self.left() + self.bench.account.spent;
        let steps =
            ((SCOUT * whole) as u64).max(SHORTEST_RUN).min(self.settings.pilot_steps.unwrap_or(u64::MAX));
        // A metric such as accuracy hardly moves in a few steps.
        let criterion = Some(self.settings.criterion).filter(|&criterion| criterion != Criterion::Metric);
        let Some(mut round) =
            self.open(self.course(steps, criterion.unwrap_or_default(), false), "scouts")?
        else {
            return Ok(None);
        };
        // Until one tells, look for the lowest rate that does harm.
        let harmful = |round: &Round| round.valley.points.iter().position(|&point| round.harms(point));
        self.extend(&mut round, 0.0, |round| {
            let (count, [low, high]) = (round.valley.points.len(), round.valley.ends());
            match harmful(round) {
                _ if count >= 5 || round.is_telling() => None,
                None => Some(high.0 + 2.0),
                Some(place) => (place == 0 || count < 3).then_some(low.0 - 2.0),
            }
        })?;
        if round.is_telling() {
            let unspent = (1.0 - SCOUTS) * whole - round.run_cost;
            self.extend(&mut round, unspent.max(0.0), |round| round.valley.downhill(2.0))?;
            self.x = self.on_grid(round.valley.centre(), 2.0);
        } else {
            let points = &round.valley.points;
            self.x = harmful(&round).map_or(points[points.len() - 1].0 - 1.0, |place| points[place].0 - 3.0);
            self.is_slow = true;
        }
        Ok(Some(round))
    }

    /// A round of the longest pilots that the budget allows, if they would tell more than the `last` round.
    fn pilot(&mut self, last: Option<&Round>) -> Result<Option<Round>> {
        let (real, batch) = (self.bench.timeline.steps, self.bench.timeline.plan.batch);
        let course = |steps| self.course(steps, self.settings.criterion, true);
        let affordable = |count: f64| {
            // Cost is nearly in proportion to length, so this settles at once.
            let fitted = |steps: u64| steps as f64 * 0.98 * self.left() / course(steps).cost(count, batch);
            (0..4).fold(real, |steps, _| (fitted(steps) as u64).clamp(SHORTEST_RUN.min(real), real))
        };
        let rounded_down = |steps: u64| if (32..real).contains(&steps) { steps / 4 * 4 } else { steps };
        let least = if self.is_slow { affordable(2.0).min(SLOW_START) } else { 0 };
        let course =
            course(self.settings.pilot_steps.unwrap_or(rounded_down(affordable(self.pilots).max(least))));
        let is_new = last.is_some_and(|last| match last.course.is_pilot {
            true => course.is_well_longer_than(last.course),
            false => {
                self.settings.pilot_steps.is_some()
                    || course.steps >= last.course.steps && course.cost(2.0, batch) <= self.left()
            }
        });
        let Some(mut round) = (if is_new { self.open(course, "pilots")? } else { None }) else {
            return Ok(None);
        };
        let unspent = if self.reserve > 0.0 { round.run_cost } else { 0.0 };
        let (first, is_flat) = (self.x, |round: &Round| !round.learns() && !round.harms(round.valley.best()));
        self.extend(&mut round, unspent, |round| match is_flat(round) {
            // A rate that is too high can leave a network as ignorant as one that is too low.
            true => [-2.0, 1.0]
                .map(|offset| first + offset)
                .into_iter()
                .find(|&x| round.valley.points.iter().all(|point| point.0 != x)),
            false => round.valley.downhill(1.0).or_else(|| round.valley.refined()),
        })?;
        let (valley, (x, score)) = (&round.valley, round.valley.best());
        require!(
            score.is_finite() || valley.points.len() < 3,
            "the loss was not finite in any pilot, down to the rate {:.1e}; check the values of the batches",
            x.exp2()
        );
        self.x = match score.is_finite() {
            true if is_flat(&round) => first - 1.0,
            true if valley.has_floor() => valley.centre(),
            true => x,
            false => x - 2.0,
        };
        Ok(Some(round))
    }

    /// One longer pilot on all rows, for a model that is slow to start. Only the default budget is stretched
    /// for it.
    fn last_resort(&mut self, short: Round) -> Result<Round> {
        let (real, batch) = (self.bench.timeline.steps, self.bench.timeline.plan.batch);
        let course = Course { steps: (4 * short.course.steps).min(real), epoch: None, ..short.course };
        if self.settings.budget.is_none() {
            self.bench.account.allowed += (course.cost(1.0, batch) + 1.0 - self.left()).max(0.0);
        }
        let is_new = short.course.epoch.is_some() || course.is_well_longer_than(short.course);
        let long = if is_new { self.open(course, "a pilot")? } else { None };
        let steps = long.as_ref().unwrap_or(&short).course.steps;
        let (name, causes) = match course.criterion {
            Criterion::TrainingLoss => (
                "training loss",
                "the model may be trained already, its inputs may say nothing of its targets, or its gradient may reach too few weights",
            ),
            Criterion::ValidationLoss => (
                "held-out loss",
                "the model may be trained already, or what it learns may not carry over to the held-out rows",
            ),
            Criterion::Metric => {
                ("metric", "the model may be trained already, or the metric may be one to maximize")
            }
        };
        let [low, high] = short.valley.ends().map(|end| end.0.exp2());
        long.filter(Round::learns).ok_or(Error::Invalid(format!(
            "no pilot learns: the {name} stayed at {:.4} or worse, at rates from {low:.1e} to {high:.1e} and for up \
             to {steps} steps; {causes}. If it is only slow to start, raise pilot_steps",
            short.valley.best().1.min(short.valley.untrained)
        )))
    }

    /// Leaves the trainer at the end of a run in the valley, if that is wanted and can be paid for.
    fn settle(&mut self, round: &mut Round) -> Result<bool> {
        for x in [self.on_grid(self.x, 4.0), round.valley.best().0] {
            let can_pay = self.settings.budget.is_none() || self.left() >= round.run_cost;
            if self.reserve == 0.0 || !can_pay || !round.learns() {
                break;
            }
            let score = self.run(round, x)?;
            if round.valley.has_floor() {
                self.x = round.valley.centre();
            }
            if score.is_some_and(|score| round.valley.height(score) < 1.0) && !round.was_stopped(x) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn conclude(mut self, mut last: Option<Round>) -> Result<Piloted> {
        let is_trained = last.as_mut().map_or(Ok(false), |round| self.settle(round))?;
        let (timeline, x, round) = (self.bench.timeline, self.on_grid(self.x, 16.0), last.as_ref());
        let (pilot_steps, criterion) =
            round.map_or((1, Criterion::TrainingLoss), |round| (round.course.steps, round.course.criterion));
        let (correction, overfits) = round.map_or((1.0, false), |round| self.correction(round));
        let ceiling = round.and_then(|round| round.valley.ceiling());
        let correction = ceiling.map_or(correction, |ceiling| correction.min((ceiling - x).exp2()));
        let learning = round.filter(|round| round.learns());
        let (low, high) = learning.map_or((x, x), |round| round.valley.floor());
        let pilots = round.into_iter().flat_map(|round| {
            let pilot =
                |&(x, score): &(f64, f64)| Pilot { lr: x.exp2(), score, was_stopped: round.was_stopped(x) };
            round.valley.points.iter().map(pilot)
        });
        Ok(Piloted {
            plan: Plan { lr: x.exp2() * correction, ..timeline.plan.clone() },
            lr_interval: (low.min(x - 0.5).exp2() * correction, high.max(x + 0.5).exp2() * correction),
            criterion,
            pilots: pilots.collect(),
            pilot_steps,
            correction,
            overfits,
            untrained: round.map(|round| round.valley.untrained),
            gain: learning.map(Round::gain),
            is_bracketed: round.is_some_and(|round| round.valley.is_bracketed()),
            cliff: learning.and_then(|round| round.valley.cliff()).map(f64::exp2),
            failing_lr: self
                .failed
                .iter()
                .copied()
                .filter(|&failed| failed > high.max(x))
                .reduce(f64::min)
                .map(f64::exp2),
            noise_scale: learning
                .and_then(Round::noise_scale)
                .map(|scale| scale * timeline.plan.batch as f64),
            cost: self.bench.account.spent + if is_trained { self.reserve } else { 0.0 },
            is_trained,
        })
    }
}
