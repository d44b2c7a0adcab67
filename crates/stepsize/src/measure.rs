//! The forecaster that makes real runs.

use std::cell::RefCell;
use std::ops::Range;

use crate::plan::CURVE_POINTS;
use crate::train::{ALL_ROWS, Entry, Field, Judge, Scores, Trace, Watch, scores};
use crate::{
    Curve, Forecast, Forecaster, Length, Observer, Outcome, Plan, Problem, Profile, RaceSettings, Result,
    Run, RunStatus,
};

/// Work that nobody waits for, in the unit of [`Problem::step_cost`]: about 0.3 s of one core.
pub(crate) const BRIEF: f64 = 6e9;

/// A forecast that the theory could give, if roughly, is measured only where a run costs less than this.
pub(crate) const LONGEST: f64 = 100.0 * BRIEF;

/// Cross-validation goes on until this many rows have been held out.
const ENOUGH_HELD_OUT: u64 = 2000;

/// A pilot is scored on about this many rows.
const PILOT_ROWS: usize = 4096;

/// A curve that would be slow to score has this many points.
const FEW_POINTS: u64 = 16;

/// Runs are added until their mean final excess has this standard error, as a share of itself, and every
/// mean loss half of it. Errors below this share of the starting loss are rounding.
const ROUNDING: f64 = 1e-24;
const PRECISION: f64 = 0.04;
const FIRST_RUNS: u64 = 16;
const MOST_RUNS: u64 = 4096;

/// The checkpoints of a few runs are kept while they are compared, if those of one take no more than this.
const KEPT_BYTES: usize = 2 << 20;

/// Forecasts by real runs, for any loss and optimiser.
pub struct Measured<'a> {
    problem: &'a Problem<'a>,
    observer: &'a dyn Observer,
    /// The parts of a cross-validation, which stand in for a validation set.
    folds: Vec<Problem<'a>>,
    /// The length of the run in question. Shorter ones are pilots.
    steps: u64,
    /// The latest first trials at that length, so that the winner need not be run again.
    kept: RefCell<Vec<(Plan, f64, Trace)>>,
}

impl<'a> Measured<'a> {
    /// The forecaster for a problem's rows.
    pub fn new(problem: &'a Problem<'a>, observer: &'a dyn Observer) -> Self {
        Self { problem, observer, folds: Vec::new(), steps: 0, kept: RefCell::default() }
    }

    /// The same for a search among runs of so many steps. If it `estimates`, it holds out rows of its own in
    /// turn.
    pub(crate) fn for_search(self, steps: u64, estimates: bool) -> Self {
        Self { folds: self.problem.folds(if estimates { ENOUGH_HELD_OUT } else { 0 }), steps, ..self }
    }

    /// The trials that it takes to hold out each part once.
    pub(crate) fn folds(&self) -> u64 {
        self.folds.len() as u64
    }

    /// A plan for the rows that a fold keeps: the same epochs, unless the budget is in steps.
    fn for_fold(&self, plan: &Plan, fold: &Problem) -> Plan {
        let batch = if plan.batch <= self.problem.rows() { plan.batch.min(fold.rows()) } else { plan.batch };
        let steps =
            plan.length.epochs().map(|epochs| (epochs * (fold.rows() / batch).max(1) as f64).round() as u64);
        Plan {
            batch,
            length: steps.map_or(plan.length, |steps| Length::Steps(steps.max(plan.shortest()))),
            ..plan.clone()
        }
    }

    fn points(&self) -> u64 {
        let rows =
            self.problem.rows() + self.problem.held_out().map_or(0, |data| data.counted().count() as u64);
        let is_slow = (CURVE_POINTS * rows) as f64 * self.problem.row_cost() > BRIEF / 4.0;
        if is_slow { FEW_POINTS } else { CURVE_POINTS }
    }

    /// Whole runs of these entries.
    fn runs(&self, entries: &[Entry], points: u64) -> Result<Vec<Run>> {
        let (field, mut runs) = (Field::new(entries, false)?, vec![None; entries.len()]);
        field.run(Watch { points, is_scored: true, drops: false }, self.observer, |entry, trace| {
            let Entry { problem, plan, .. } = entries[entry];
            runs[entry] = Some(Judge::new(problem, self.observer).run(field.setup(entry), plan, &trace)?);
            Ok(())
        })?;
        Ok(runs.into_iter().flatten().collect())
    }

    /// The run with the seed 0.
    pub(crate) fn run(&self, plan: &Plan) -> Result<Run> {
        let entry = [Entry { problem: self.problem, plan, seed: 0 }];
        let kept = self.kept.take().into_iter().find(|(kept, ..)| kept == plan);
        let Some((.., mut trace)) = kept else { return Ok(self.runs(&entry, self.points())?.remove(0)) };
        let field = Field::new(&entry, false)?;
        trace.settle(field.setup(0));
        Judge::new(self.problem, self.observer).run(field.setup(0), plan, &trace)
    }

    /// Gives a curve the held-out loss of the cross-validation, at the same shares of the run.
    pub(crate) fn estimate_held_out(&self, plan: &Plan, curve: &mut Curve) -> Result<()> {
        let plans: Vec<Plan> = self.folds.iter().map(|fold| self.for_fold(plan, fold)).collect();
        let entry = |(seed, (problem, plan))| Entry { problem, plan, seed };
        let entries: Vec<Entry> = (0..).zip(self.folds.iter().zip(&plans)).map(entry).collect();
        if !entries.is_empty() {
            let runs = self.runs(&entries, self.points())?;
            let curves: Vec<Curve> = runs.iter().map(|run| run.curve.stretched(&curve.steps)).collect();
            let mean = Curve::mean(curves.iter());
            (curve.validation_loss, curve.validation_accuracy) =
                (mean.validation_loss, mean.validation_accuracy);
        }
        Ok(())
    }

    /// The mean of enough runs of plain SGD on least squares, split as the `theory` splits it.
    pub(crate) fn mean(&self, plan: &Plan, theory: Forecast, least: f64) -> Result<Forecast> {
        let scoring = (CURVE_POINTS * self.problem.rows()) as f64 * self.problem.row_cost() / 2.0;
        let cost = scoring + self.problem.run_cost(plan)?;
        let most = ((2.0 * BRIEF / cost) as u64).clamp(2, MOST_RUNS);
        let (mut curves, mut wanted) = (Vec::new(), FIRST_RUNS.min((BRIEF / 8.0 / cost) as u64).max(2));
        while (curves.len() as u64) < wanted {
            let settings =
                RaceSettings { seeds: (curves.len() as u64..wanted).collect(), curve: true, drop: false };
            curves.extend(self.problem.runs(
                std::slice::from_ref(plan),
                &settings,
                true,
                self.observer,
                |run| run.curve,
            )?);
            let rounding = ROUNDING * curves[0].loss[0];
            let is_vague = |point: usize, floor: f64, precision: f64| {
                let (mean, error) = mean_and_error(curves.iter().map(|curve| curve.loss[point] - floor));
                error > precision * mean + rounding
            };
            let points = curves[0].loss.len();
            if is_vague(points - 1, least, PRECISION) {
                wanted = (4 * wanted).min(most);
            } else if (0..points).any(|point| is_vague(point, 0.0, PRECISION / 2.0)) {
                wanted = (4 * wanted).min(most / 2);
            }
        }
        let curve = Curve::mean(curves.iter());
        // Shuffling also speeds the mean, so the bias is at most the excess that was measured.
        let split = |(loss, bias): (&f64, &f64)| {
            let excess = (loss - least).max(0.0);
            (bias.min(excess), if excess.is_finite() { excess - bias.min(excess) } else { excess })
        };
        let (bias, noise) = curve.loss.iter().zip(theory.bias.iter().flatten()).map(split).unzip();
        let diverges = theory.diverges && curve.final_loss > curve.loss[0] || curve.final_loss.is_infinite();
        Ok(Forecast { curve, bias: Some(bias), noise: Some(noise), diverges, rough: false, ..theory })
    }
}

/// The mean of some values, and its standard error.
pub(crate) fn mean_and_error(values: impl Iterator<Item = f64> + Clone) -> (f64, f64) {
    let count = values.clone().count() as f64;
    let mean = values.clone().sum::<f64>() / count;
    let squares: f64 = values.map(|value| (value - mean).powi(2)).sum();
    (mean, if count > 1.0 && mean.is_finite() { (squares / (count - 1.0) / count).sqrt() } else { 0.0 })
}

impl From<&Run> for Forecast {
    fn from(run: &Run) -> Self {
        let (curve, diverges) = (run.curve.clone(), run.status == RunStatus::Diverged);
        Self { max_lr: run.max_lr, diverges, ..curve.into() }
    }
}

impl Forecaster for Measured<'_> {
    fn forecast(&self, plan: &Plan) -> Result<Forecast> {
        Ok(Forecast::from(&self.run(plan)?))
    }

    /// A trial is a seed and, in a cross-validation, a fold.
    fn outcomes(&self, plans: &[Plan], trials: Range<u64>) -> Result<Vec<Vec<Outcome>>> {
        let fold = |trial: u64| self.folds.get(trial as usize % self.folds.len().max(1));
        let pairs = || plans.iter().flat_map(|plan| trials.clone().map(move |trial| (plan, trial)));
        let fitted: Vec<Plan> = pairs()
            .map(|(plan, trial)| fold(trial).map_or(plan.clone(), |fold| self.for_fold(plan, fold)))
            .collect();
        let entry = |((_, seed), plan)| Entry { problem: fold(seed).unwrap_or(self.problem), plan, seed };
        let entries: Vec<Entry> = pairs().zip(&fitted).map(entry).collect();
        let field = Field::new(&entries, false)?;

        let is_pilot = plans.iter().all(|plan| plan.length.steps().is_some_and(|steps| steps < self.steps));
        let bytes = 8 * self.points() as usize * self.problem.outputs() * self.problem.data().x.columns();
        let keeps = !is_pilot && trials == (0..1) && self.folds.is_empty() && bytes <= KEPT_BYTES;
        let watch = Watch { points: if keeps { self.points() } else { 2 }, is_scored: false, drops: false };
        let has_held_out = self.folds() > 0 || self.problem.held_out().is_some();
        let blown_up =
            Outcome { loss: f64::INFINITY, validation_loss: has_held_out.then_some(f64::INFINITY) };
        let mut outcomes = vec![blown_up; entries.len()];
        field.run_in_waves(watch, self.observer, |mut wave| {
            wave.retain(|(entry, trace)| trace.last_waiting(field.setup(*entry)).is_some());
            // The runs of one setup are scored in one pass.
            for alike in wave.chunk_by(|a, b| std::ptr::eq(field.setup(a.0), field.setup(b.0))) {
                let setup = field.setup(alike[0].0);
                let weights = alike
                    .iter()
                    .filter_map(|(_, trace)| trace.last_waiting(setup))
                    .collect::<Vec<_>>()
                    .concat();
                let found = scores(setup, &weights, if is_pilot { PILOT_ROWS } else { ALL_ROWS });
                alike.iter().zip(found).for_each(|((entry, _), scores)| outcomes[*entry] = scores.into());
            }
            if keeps {
                self.keep(
                    wave.into_iter().map(|(entry, trace)| (plans[entry].clone(), outcomes[entry], trace)),
                );
            }
            Ok(())
        })?;
        Ok(outcomes.chunks(trials.count()).map(Vec::from).collect())
    }
}

impl Measured<'_> {
    /// Keeps the two best of these runs and the earlier ones.
    fn keep(&self, runs: impl Iterator<Item = (Plan, Outcome, Trace)>) {
        let mut kept = self.kept.borrow_mut();
        kept.extend(
            runs.map(|(plan, outcome, trace)| (plan, outcome.validation_loss.unwrap_or(outcome.loss), trace)),
        );
        kept.sort_by(|a, b| a.1.total_cmp(&b.1));
        kept.truncate(2);
    }
}

impl From<Scores> for Outcome {
    fn from(Scores { training, held_out }: Scores) -> Self {
        let sound = |loss: f64| if loss.is_nan() { f64::INFINITY } else { loss };
        Self { loss: sound(training.loss), validation_loss: held_out.map(|score| sound(score.loss)) }
    }
}

impl Problem<'_> {
    pub(crate) fn run_cost(&self, plan: &Plan) -> Result<f64> {
        Ok(plan.timeline(Some(self.rows()))?.steps as f64 * self.step_cost(plan))
    }

    /// The expected course of a plan: by the theory of this problem's `profile` where that holds, and else
    /// measured.
    pub fn forecast(
        &self,
        plan: &Plan,
        profile: Option<&Profile>,
        observer: &dyn Observer,
    ) -> Result<Forecast> {
        let (measured, plan) = (Measured::new(self, observer), &Plan { problem: None, ..plan.clone() });
        let Some(profile) = profile.filter(|_| plan.is_plain_sgd()) else { return measured.forecast(plan) };
        let theory = profile.forecast(plan)?;
        match self.held_out().is_some() || theory.rough && self.run_cost(plan)? <= LONGEST {
            true => measured.mean(plan, theory, profile.summary().best_loss),
            false => Ok(theory),
        }
    }
}
