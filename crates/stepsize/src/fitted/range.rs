//! What the logs cover, and the refusal of all else.

use serde::{Deserialize, Serialize};

use super::Fitted;
use super::log::FEWEST_LOSSES;
use super::series::median;
use super::trace::Trace;
use crate::{Averaging, Error, Optimizer, Plan, Result, Timeline};

/// The law is fitted from this share of the longest run on.
const START: f64 = 0.04;

/// A forecast may be this many times as long as the longest run, and as short as this share of it.
const LONGEST: f64 = 5.0;
const SHORTEST: f64 = 0.1;

/// Its peak rate may lie this factor outside those of the logs.
const OTHER_RATE: f64 = 2.0;

/// A run shows what a decay does once its rate has fallen to this share of its peak.
const DECAYED: f64 = 0.6;

/// What the fitted runs cover.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Range {
    /// The first step that is fitted.
    pub start: f64,
    /// The last.
    pub steps: f64,
    /// The shortest and the longest plan that can be forecast.
    pub lengths: (u64, u64),
    /// The lowest and the highest peak rate.
    pub peaks: (f64, f64),
    /// The geometric mean of the peak rates.
    pub unit_rate: f64,
    /// The lowest peak rate at which a run blew up, above all at which none did.
    pub failing_lr: Option<f64>,
    /// The lowest share of its peak to which a run's rate fell.
    pub deepest_decay: f64,
    /// The usual length of the warmup.
    pub warmup: f64,
    /// Whether no log shows it.
    pub is_warmup_assumed: bool,
    /// Whether overfitting sets the longest plan.
    pub overfits: bool,
}

fn last_step(run: &Trace) -> f64 {
    run.usable(0.0).last().map_or(0.0, |point| point.step)
}

impl Range {
    pub(super) fn of(runs: &[Trace]) -> Result<Self> {
        let steps = runs.iter().filter(|run| run.is_sound()).map(last_step).fold(0.0, f64::max);
        let fitted: Vec<&Trace> = runs.iter().filter(|run| is_fitted(run, START * steps)).collect();
        if !fitted.iter().any(|run| run.learns()) {
            return Err(Error::Invalid(format!("no run can be fitted: {}", why_not(&runs[0]))));
        }
        let each = |part: fn(&Trace) -> f64| fitted.iter().map(move |run| part(run));
        let peaks =
            (each(|run| run.peak).fold(f64::INFINITY, f64::min), each(|run| run.peak).fold(0.0, f64::max));
        let blown = runs.iter().filter(|run| run.blow_up.is_some()).map(|run| run.peak);
        let decay = |run: &Trace| {
            let cooled = run.usable(START * steps).iter().filter(|point| point.step > run.warmup);
            cooled.map(|point| run.rate_at(point.step) / run.peak).fold(1.0, f64::min)
        };
        let overfits = fitted.iter().any(|run| run.overfit.is_some());
        let longest = match overfits {
            true => each(|run| run.overfit.map_or(run.steps, |event| event.step)).fold(0.0, f64::max),
            false => LONGEST * each(|run| run.steps).fold(0.0, f64::max),
        };
        Ok(Self {
            start: START * steps,
            steps,
            lengths: ((SHORTEST * steps).ceil() as u64, longest.ceil() as u64),
            peaks,
            unit_rate: (each(|run| run.peak.ln()).sum::<f64>() / fitted.len() as f64).exp(),
            failing_lr: blown.filter(|&peak| peak > peaks.1).reduce(f64::min),
            deepest_decay: fitted.iter().map(|run| decay(run)).fold(1.0, f64::min),
            warmup: median(each(|run| run.warmup)),
            is_warmup_assumed: fitted.iter().all(|run| run.is_warmup_assumed),
            overfits,
        })
    }

    /// Whether a run is part of the fit.
    pub(super) fn fits(&self, run: &Trace) -> bool {
        is_fitted(run, self.start)
    }

    /// Whether the logs show what a decay of the rate does.
    pub fn knows_decay(&self) -> bool {
        self.deepest_decay <= DECAYED
    }

    pub(super) fn blows_up(&self, peak: f64) -> bool {
        self.failing_lr.is_some_and(|failing| peak >= 0.99 * failing && peak > self.peaks.1)
    }

    /// The highest rate that is known to be stable, if a higher one blew up.
    pub fn max_lr(&self) -> Option<f64> {
        self.failing_lr.map(|_| self.peaks.1)
    }
}

fn is_fitted(run: &Trace, start: f64) -> bool {
    run.is_sound() && run.usable(start).len() >= FEWEST_LOSSES / 2
}

fn why_not(run: &Trace) -> String {
    let (name, losses) = (&run.name, run.losses.len());
    match (run.blow_up, run.overfit) {
        (Some(event), _) => format!(
            "{name} blew up at step {:.0}, at the rate {:.2e}; log a run with a peak rate of {:.1e} or less",
            event.step,
            event.lr,
            event.lr.min(run.peak) / 3.0
        ),
        (_, Some(event)) => format!(
            "{name} began to overfit at step {:.0}, with too few losses before it; stop there, or log more often",
            event.step
        ),
        _ if !run.is_sound() => format!("{name} has {losses} losses, and a fit needs {FEWEST_LOSSES}"),
        _ => format!("the loss of {name} does not fall by more than its noise"),
    }
}

impl Fitted {
    /// Checks a plan, and that it changes nothing that the logs cannot speak for.
    pub(super) fn timeline<'a>(&self, plan: &'a Plan) -> Result<Timeline<'a>> {
        if plan.length.steps().is_none() {
            return Err(Error::NotCovered("epochs, from logs, which count steps; give steps".into()));
        }
        let (logged, text) = (&self.logged, |value: f64| Some(value.to_string()).filter(|_| value != 0.0));
        let is_named = ![Optimizer::Sgd, Optimizer::Custom].contains(&plan.optimizer);
        let optimizer = Some(plan.optimizer.to_string()).filter(|_| is_named && logged.optimizer.is_some());
        let settings = [
            (
                "batch size",
                Some(plan.batch.to_string()).filter(|_| plan.batch > 1),
                logged.batch.map(|it| it.to_string()),
            ),
            ("optimizer", optimizer, logged.optimizer.map(|it| it.to_string())),
            ("momentum", text(plan.momentum), logged.momentum.and_then(text)),
            ("weight decay", text(plan.weight_decay), logged.weight_decay.and_then(text)),
            ("clipping", plan.clip.and_then(text), logged.clip.and_then(text)),
            (
                "averaging",
                Some(plan.averaging.to_string()).filter(|_| plan.averaging != Averaging::None),
                None,
            ),
        ];
        let steps = plan.length.steps().unwrap_or(1);
        for (name, asked, known) in settings {
            if let Some(asked) = asked.filter(|asked| Some(asked) != known.as_ref()) {
                let theirs = known.map_or("do not say theirs".into(), |known| format!("have {known}"));
                return Err(Error::NotCovered(format!(
                    "{name} {asked}, from logs that {theirs}; leave it out to keep that of the logs, or log {} at \
                     {name} {asked}",
                    self.cheapest_run(steps, self.range.peaks.1)
                )));
            }
        }
        plan.timeline(None)
    }

    /// The shortest run from which one of so many `steps` can be forecast.
    fn cheapest_run(&self, steps: u64, peak: f64) -> String {
        format!("one run of {} steps with a linear decay from {peak:.2e}", (steps as f64 / LONGEST).ceil())
    }

    /// Refuses a length, a peak rate or a decay that lies too far from the logs.
    pub(super) fn check_covered(&self, timeline: Timeline) -> Result<()> {
        let (range, steps, peak) = (&self.range, timeline.steps, timeline.peak_rate());
        let (Range { lengths, peaks, .. }, logged) = (range, range.steps.round());
        let after_warmup =
            timeline.points(64).into_iter().filter(|&t| t > timeline.plan.warmup.max(steps / 2));
        let decay = after_warmup.map(|t| timeline.rate(t - 1) / peak).fold(1.0, f64::min);
        let overfit =
            self.runs.iter().filter(|run| range.fits(run)).find_map(|run| {
                Some(format!("{} began to overfit at step {:.0}", run.name, run.overfit?.step))
            });
        let refusal = if let Some(overfit) = overfit.as_ref().filter(|_| steps > lengths.1) {
            format!(
                "a length of {steps} steps, as {overfit}; ask for at most {}, or log a run with more data or \
                 regularisation",
                lengths.1
            )
        } else if steps > lengths.1 {
            format!(
                "a length of {steps} steps, over {LONGEST} times the {logged} of the longest log; ask for at most {}, \
                 or log {}",
                lengths.1,
                self.cheapest_run(steps, peak)
            )
        } else if steps < lengths.0 {
            format!(
                "a length of {steps} steps, under a tenth of the {logged} of the longest log; ask for at least {}, or \
                 fit only shorter runs",
                lengths.0
            )
        } else if !(peaks.0 / OTHER_RATE * 0.99..=peaks.1 * OTHER_RATE * 1.01).contains(&peak) {
            format!(
                "a peak rate of {peak:.2e}, over a factor of {OTHER_RATE} from the nearest in the logs, {:.2e}; log {}",
                peak.clamp(peaks.0, peaks.1),
                self.cheapest_run(steps, peak)
            )
        } else if !range.knows_decay() && decay < range.deepest_decay - 0.1 {
            let runs = match range.deepest_decay > 0.95 {
                true => "constant-rate runs alone".into(),
                false => {
                    format!("runs whose rate fell only to {:.0}% of its peak", 100.0 * range.deepest_decay)
                }
            };
            let remedy = match overfit {
                Some(overfit) => format!("{overfit}, so log one run of that length with a linear decay"),
                None => format!(
                    "go on from a checkpoint for {} steps with a linear decay to 0, and log that, or ask about a \
                     constant schedule",
                    (0.1 * range.steps).ceil()
                ),
            };
            format!("a decay of the rate, from {runs}; {remedy}")
        } else {
            return Ok(());
        };
        Err(Error::NotCovered(refusal))
    }
}
