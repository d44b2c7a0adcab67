//! The best plan, the steps to a loss, and what the logs show.

use serde::{Deserialize, Serialize};

use super::Fitted;
use super::law::Course;
use super::trace::Trace;
use crate::advise::fewest_steps;
use crate::error::require;
use crate::{
    Advice, Cause, Choice, Error, Finding, Forecaster, Optimizer, Plan, Reach, Request, Result, Schedule,
};

/// The peak rates that are tried, from the lowest logged to the highest.
const PEAKS: usize = 13;

/// The shares of a run that a decay may take, in twentieths. One under a fifth ends worse in real runs
/// (Hägele et al., 2024), and logs seldom pin down how much.
const DECAYS: [u8; 11] = [20, 18, 16, 14, 12, 10, 8, 7, 6, 5, 4];

/// The powers of the remaining share that a free-form decay may follow, and the factors that describe it.
const POWERS: [f64; 6] = [0.7, 1.0, 1.25, 1.5, 2.0, 3.0];
const FACTORS: u64 = 101;

/// Noise is measured as the gain of a linear decay over this last share of a run.
const COOLING: f64 = 0.2;

/// One logged run, and the fit to it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LoggedRun {
    /// Its name.
    pub name: String,
    /// Its highest rate.
    pub peak_lr: f64,
    /// The steps of its losses, of which neighbours are averaged down to a few hundred.
    pub steps: Vec<f64>,
    /// Those losses, without the spikes.
    pub loss: Vec<f64>,
    /// The fit at each of them, or NaN where they are not fitted.
    pub fit: Vec<f64>,
    /// The mean distance of the losses from the fit, as a share of it; none if the run is left out.
    pub error: Option<f64>,
}

/// A constant rate, and then a linear decay to 0 over a last `share` of the run.
fn linear_decay(share: f64) -> Schedule {
    if share < 1.0 { Schedule::WarmupStableDecay { warmup: 0.0, decay: share } } else { Schedule::Linear }
}

fn decay_shares() -> impl Iterator<Item = f64> {
    DECAYS.into_iter().map(|share| f64::from(share) / 20.0)
}

impl Fitted {
    /// A plan as the logged runs were, at their highest peak rate, held constant for so many steps.
    pub fn plan(&self, steps: u64) -> Plan {
        let logged = &self.logged;
        Plan {
            warmup: (self.range.warmup.round() as u64).min(steps / 2),
            optimizer: logged.optimizer.unwrap_or(Optimizer::Custom),
            momentum: logged.momentum.unwrap_or(0.0),
            weight_decay: logged.weight_decay.unwrap_or(0.0),
            clip: logged.clip,
            ..Plan::new(self.range.peaks.1, logged.batch.unwrap_or(1), steps)
        }
    }

    /// The length of the longest fitted run, up to any overfitting.
    pub fn usual_steps(&self) -> u64 {
        let fitted = self.runs.iter().filter(|run| self.range.fits(run));
        (fitted.map(|run| run.steps).fold(1.0, f64::max).ceil() as u64).min(self.range.lengths.1)
    }

    /// The plan that ends lowest, with its loss. All must be covered.
    fn best(&self, plans: impl IntoIterator<Item = Plan>) -> Result<(Plan, f64)> {
        let mut best: Option<(Plan, f64)> = None;
        for plan in plans {
            let timeline = self.timeline(&plan)?;
            self.check_covered(timeline)?;
            let loss =
                self.posterior.losses(&Course::of_plan(timeline, &self.range, &[timeline.steps as f64]))[0];
            if best.as_ref().is_none_or(|best| loss < best.1) {
                best = Some((plan, loss));
            }
        }
        Ok(best.expect("there is a plan"))
    }

    /// The plan at peak rates that span those of the logs.
    fn at_each_peak(&self, plan: &Plan) -> Result<Vec<Plan>> {
        let ((low, high), unit) = (self.range.peaks, Plan { lr: 1.0, ..plan.clone() });
        let factor = self.timeline(&unit)?.peak_rate();
        require!(factor > 0.0, "the schedule's rates are all 0");
        let count = if high > 1.02 * low { PEAKS } else { 1 };
        let peak = |i: usize| {
            if i + 1 == PEAKS { low } else { high * (low / high).powf(i as f64 / (PEAKS - 1) as f64) }
        };
        Ok((0..count).map(|i| Plan { lr: peak(i) / factor, ..plan.clone() }).collect())
    }

    /// The `lr` at which a plan ends lowest, with its peak among those of the logs. Its own `lr` is ignored.
    pub fn best_lr(&self, plan: &Plan) -> Result<f64> {
        Ok(self.best(self.at_each_peak(plan)?)?.0.lr)
    }

    /// The best peak rate and schedule for a budget in steps, by default that of the longest log. A warmup of
    /// 0 stands for that of the logs, and the slack is not used.
    pub fn advise(&self, request: &Request) -> Result<Advice> {
        self.advise_at(request, None)
    }

    /// The same at a peak rate `lr`, if one is given.
    pub fn advise_at(&self, request: &Request, lr: Option<f64>) -> Result<Advice> {
        let asked = self.template(request)?;
        let wanted = asked.length.steps().unwrap_or(0);
        let stops_early = self.range.overfits && wanted > self.range.lengths.1;
        let plan =
            if stops_early { self.template(&Request { steps: None, ..request.clone() })? } else { asked };
        let steps = self.timeline(&plan)?.steps;

        let mut schedules: Vec<Schedule> =
            decay_shares().map(linear_decay).chain([Schedule::Cosine]).collect();
        if request.free_form {
            let last = FACTORS.min(steps - plan.warmup).max(2) - 1;
            let shape = |share: f64, power| {
                Schedule::Custom(
                    (0..=last)
                        .map(|i| ((last - i) as f64 / last as f64 / share).min(1.0).powf(power))
                        .collect(),
                )
            };
            schedules.extend(decay_shares().flat_map(|share| POWERS.map(|power| shape(share, power))));
        }
        let mut plans = Vec::new();
        for schedule in request.schedule.clone().map_or(schedules, |schedule| vec![schedule]) {
            let plan = Plan { schedule, ..plan.clone() };
            plans.extend(
                lr.map_or_else(|| self.at_each_peak(&plan), |lr| Ok(vec![Plan { lr, ..plan.clone() }]))?,
            );
        }
        let plan = self.best(plans)?.0;

        let mut findings = self.findings();
        findings.extend(stops_early.then(|| Cause::StopEarly { asked: wanted, steps }.into()));
        findings
            .extend(self.edge(plan.timeline(None)?.peak_rate()).filter(|_| lr.is_none()).map(Finding::from));
        for run in self.runs.iter().filter(|_| request.schedule.is_none()) {
            findings.extend(self.continued(run, &plan)?.map(Finding::from));
        }
        let curve = self.forecast(&plan)?;
        Ok(Advice { findings, max_lr: curve.max_lr, ..Advice::plain(plan, curve) })
    }

    /// The logged runs' plan with all that a request gives.
    fn template(&self, request: &Request) -> Result<Plan> {
        let is_open = |choice| matches!(choice, Some(Choice::Auto));
        if is_open(request.momentum)
            || is_open(request.weight_decay)
            || request.averaging == Some(Choice::Auto)
        {
            return Err(Error::NotCovered(
                "a choice of momentum, weight decay or averaging, from logs; fit the logs of each setting apart, and \
                 compare their advice"
                    .into(),
            ));
        }
        require!(request.objective.is_none(), "logs have one objective, their loss");
        let steps = request.steps.or(Some(self.usual_steps()).filter(|_| request.epochs.is_none()));
        let given = Request { steps, ..request.clone() }.plan(false, false)?;
        let own = self.plan(steps.unwrap_or(0));
        Ok(Plan {
            batch: request.batch.unwrap_or(own.batch),
            warmup: if request.warmup > 0 { request.warmup } else { own.warmup },
            optimizer: if request.optimizer == Optimizer::Sgd { own.optimizer } else { request.optimizer },
            momentum: if request.momentum.is_some() { given.momentum } else { own.momentum },
            weight_decay: if request.weight_decay.is_some() { given.weight_decay } else { own.weight_decay },
            clip: request.clip.or(own.clip),
            ..given
        })
    }

    /// The rate to log next, if the advised `peak` is at an end of those logged.
    fn edge(&self, peak: f64) -> Option<Cause> {
        let (low, high) = self.range.peaks;
        let higher =
            self.range.failing_lr.map_or(2.0 * high, |failing| (failing * high).sqrt().min(2.0 * high));
        let [is_lowest, is_highest] = [peak <= 1.02 * low, 1.02 * peak >= high];
        (is_lowest || is_highest).then(|| Cause::UntriedRate {
            lower: is_lowest.then_some(low / 2.0),
            higher: is_highest.then_some(higher),
        })
    }

    /// When to begin the decay of a run that is still at its peak rate, if it is to end with the `plan`.
    fn continued(&self, run: &Trace, plan: &Plan) -> Result<Option<Cause>> {
        let (steps, warmup) = (plan.timeline(None)?.steps as f64, run.warmup.round());
        let is_level = run.mean_rate(run.warmup.min(0.99 * run.steps), run.steps) > 0.98 * run.peak;
        if !(self.range.fits(run) && run.overfit.is_none() && is_level && run.steps < 0.99 * steps) {
            return Ok(None);
        }
        let open = (steps - run.steps) / (steps - warmup);
        let shares = decay_shares().filter(|&share| share < open).chain([open.min(1.0)]);
        let held = Plan { lr: run.peak, warmup: warmup as u64, ..plan.clone() };
        let (plan, final_loss) =
            self.best(shares.map(|share| Plan { schedule: linear_decay(share), ..held.clone() }))?;
        let decay_from = plan.timeline(None)?.decay_start().unwrap_or(0).max(run.steps as u64);
        Ok(Some(Cause::Continue { run: run.name.clone(), decay_from, final_loss, plan: Box::new(plan) }))
    }

    /// What happened in each run, and how much of its last loss is noise.
    pub fn findings(&self) -> Vec<Finding> {
        let mut causes = Vec::new();
        for run in &self.runs {
            let name = || run.name.clone();
            causes.extend(run.blow_up.map(|at| Cause::BlowUp {
                run: name(),
                step: at.step,
                lr: at.lr,
                peak: run.peak,
            }));
            causes.extend(run.spikes.first().map(|top| Cause::Spike {
                run: name(),
                step: top.step,
                lr: top.lr,
                loss: top.loss,
                count: run.spike_count,
            }));
            causes.extend(run.overfit.map(|at| Cause::Overfitting {
                run: name(),
                step: at.step,
                loss: at.loss,
            }));
            if !self.range.fits(run) {
                causes.extend(run.blow_up.is_none().then(|| Cause::TooShort { run: name() }));
            } else if self.range.knows_decay()
                && run.overfit.is_none()
                && run.rate_at(run.steps) > 0.2 * run.peak
            {
                let courses = [
                    Course::of_run(run, &self.range, &[run.steps]),
                    Course::of_decayed_run(run, &self.range, run.steps, COOLING),
                ];
                let [loss, cooled] = courses.map(|course| self.posterior.losses(&course)[0]);
                causes.push(Cause::Noise { run: name(), loss, noise: (loss - cooled).max(0.0) });
            }
        }
        causes.into_iter().map(Finding::from).collect()
    }

    /// The runs, with the fit to each.
    pub fn runs(&self) -> Vec<LoggedRun> {
        let with_fit = |run: &Trace| {
            let (steps, loss): (Vec<f64>, Vec<f64>) =
                run.losses.iter().map(|point| (point.step, point.loss)).unzip();
            let (mut fit, mut error) = (vec![f64::NAN; steps.len()], None);
            if self.range.fits(run) {
                let points = run.usable(self.range.start);
                let first = steps.partition_point(|&step| step < points[0].step);
                let span = first..first + points.len();
                let fitted = self.posterior.losses(&Course::of_run(run, &self.range, &steps[span.clone()]));
                let distance: f64 =
                    points.iter().zip(&fitted).map(|(point, loss)| (point.loss - loss).abs()).sum();
                error = Some(distance / fitted.iter().map(|loss| loss.abs()).sum::<f64>());
                fit[span].copy_from_slice(&fitted);
            }
            LoggedRun { name: run.name.clone(), peak_lr: run.peak, steps, loss, fit, error }
        };
        self.runs.iter().map(with_fit).collect()
    }

    /// How long a plan needs to reach `loss`: at its own `lr` if `keep_lr`, and else at the best. The plan's
    /// length is ignored.
    pub fn steps_to_reach(&self, loss: f64, plan: &Plan, keep_lr: bool) -> Result<Reach> {
        require!(loss.is_finite(), "the loss to reach is {loss}; it must be finite");
        if keep_lr && self.range.blows_up(plan.lr) {
            return Ok(Reach::never(format!("a logged run blew up at the rate {:.2e} or less", plan.lr)));
        }
        let (shortest, longest) = (self.range.lengths.0.max(plan.shortest()), self.range.lengths.1);
        let ends = |steps: u64| {
            let plan = plan.with_steps(steps.min(longest));
            let plan = if keep_lr { plan } else { self.best(self.at_each_peak(&plan)?)?.0 };
            let forecast = self.forecast_at(&plan, &[steps.min(longest)])?;
            let (low, high) = forecast.interval().expect("a fitted forecast has an interval");
            Ok::<_, Error>((plan, [low, forecast.curve.final_loss, high]))
        };
        let best = ends(longest)?.1;
        let fewest = |side: usize| match best[side] <= loss {
            true => fewest_steps(shortest - 1, self.usual_steps(), |steps| {
                ends(steps).map(|(plan, losses)| (losses[side] <= loss).then_some(plan))
            }),
            false => Ok(None),
        };
        let steps = |side: usize| Ok::<_, Error>(fewest(side)?.and_then(|plan| plan.length.steps()));
        let mut reach = fewest(1)?.map_or_else(
            || {
                let limit = if self.range.overfits { "before the runs overfit" } else { "that the logs cover" };
                Reach::never(format!(
                    "after {longest} steps, the most {limit}, the loss is still {:.5e}; a longer log would tell more",
                    best[1]
                ))
            },
            Reach::by,
        );
        (reach.soonest, reach.latest) = (steps(0)?, steps(2)?);
        Ok(reach)
    }
}
