//! What holds training back, with the forecast gain of mending it.

use serde::{Deserialize, Serialize};

use super::choose::Chosen;
use super::rate::{Effort, tune};
use crate::profile::Fit;
use crate::profile::table::{ColumnSize, HeavyRow};
use crate::{Loss, MAX_STEPS, Objective, Plan, Profile, Result, Sampling, Schedule, if_covered};

/// What a finding blames.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Cause {
    /// A few rows lower the stability limit. The mend is to correct or drop them.
    HeavyRows {
        /// The rows, the worst first.
        rows: Vec<HeavyRow>,
    },
    /// The columns differ in scale or lie far from zero. The mend is to standardise them.
    Scales {
        /// The column of least root mean square.
        smallest: ColumnSize,
        /// The column of greatest root mean square.
        largest: ColumnSize,
    },
    /// Some columns never change. Dropping them changes no prediction.
    ConstantColumns {
        /// Their numbers, from 0.
        columns: Vec<usize>,
    },
    /// The budget ends well short of the best loss. The mend is to solve directly.
    Budget,
    /// The target looks like classes or counts. The mend is another loss.
    OtherLoss {
        /// That loss.
        loss: Loss,
    },
    /// The run puts every training row in its own class, so without a penalty the weights have no finite
    /// optimum.
    Separable,
    /// The rows are few for the columns, so the least training loss is an overfit.
    FewRows {
        /// The training rows.
        rows: u64,
        /// The columns that vary.
        columns: usize,
        /// Whether the plan was chosen by a held-out loss.
        is_held_out: bool,
    },
    /// The rate that is best for the training loss does worse on held-out rows than the advised one.
    Overfit {
        /// That rate.
        lr: f64,
        /// Its held-out loss, and the advised plan's.
        validation_loss: [f64; 2],
    },
    /// A logged run blew up, and is left out of the fit.
    BlowUp {
        /// Its name.
        run: String,
        /// The step.
        step: f64,
        /// The rate there.
        lr: f64,
        /// Its peak rate.
        peak: f64,
    },
    /// A logged run's loss shot up and came back. Those rows are left out of the fit.
    Spike {
        /// Its name.
        run: String,
        /// The step of the highest spike.
        step: f64,
        /// The rate there.
        lr: f64,
        /// The loss there.
        loss: f64,
        /// How many spikes there were.
        count: usize,
    },
    /// A logged run's held-out loss turned upward. The rest of it is left out of the fit.
    Overfitting {
        /// Its name.
        run: String,
        /// The step of its lowest loss.
        step: f64,
        /// That loss.
        loss: f64,
    },
    /// A logged run has too few losses in the steps that are fitted, and is left out.
    TooShort {
        /// Its name.
        run: String,
    },
    /// A logged run ends at a high rate, so part of its loss is noise.
    Noise {
        /// Its name.
        run: String,
        /// Its last loss, as fitted.
        loss: f64,
        /// What a linear decay over its last fifth would have taken off.
        noise: f64,
    },
    /// A logged run is still at its peak rate, and can go on to the advised length.
    Continue {
        /// Its name.
        run: String,
        /// The step at which its decay should begin.
        decay_from: u64,
        /// Where it would end.
        final_loss: f64,
        /// Its whole plan.
        plan: Box<Plan>,
    },
    /// The advised peak rate is at an end of those logged, so a better one may lie beyond.
    UntriedRate {
        /// A lower rate to log next.
        lower: Option<f64>,
        /// A higher one.
        higher: Option<f64>,
    },
    /// The logged runs overfit, so the advised one is shorter than the budget.
    StopEarly {
        /// The budget.
        asked: u64,
        /// The advised steps.
        steps: u64,
    },
}

/// A figure before and after a mend, at the same batch size and budget, each with its best rate.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Gain {
    /// The stability limit at batch 1.
    pub max_lr: [f64; 2],
    /// The final loss above the best, as a share of the best loss (or, if that is near zero, of
    /// the loss at the start).
    pub excess: [f64; 2],
    /// Whether `excess` is a share of the loss at the start.
    pub of_initial_loss: bool,
    /// Whether `excess` is that of plain SGD at batch 1 on the same rows, in place of the plan's.
    pub at_batch_1: bool,
    /// Whether the best loss is only the least that was found.
    pub best_loss_is_bound: bool,
}

/// One thing that holds training back.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    /// What it is.
    #[serde(flatten)]
    pub cause: Cause,
    /// What mending it would bring, where that can be forecast.
    pub gain: Option<Gain>,
}

impl From<Cause> for Finding {
    fn from(cause: Cause) -> Self {
        Self { cause, gain: None }
    }
}

/// What the profile shows. Where the least training loss `overfits`, no finding points to it.
pub(super) fn of_profile(
    profile: &Profile,
    Chosen { plan, forecast, .. }: &Chosen,
    standardized_loss: Option<f64>,
    overfits: bool,
) -> Result<Vec<Finding>> {
    let (Some(table), overview) = (&profile.table, profile.summary()) else { return Ok(Vec::new()) };
    let of_initial_loss = overview.best_loss <= 1e-6 * overview.initial_loss;
    let share = |fit: &Fit, excess: f64| {
        excess
            / if of_initial_loss { fit.overview.initial_loss } else { fit.overview.best_loss }
                .max(f64::MIN_POSITIVE)
    };
    let single = Plan { sampling: Sampling::Iid, ..Plan::new(1.0, 1, 1) };
    let (limit, excess) = (
        profile.limit(&single)?,
        share(&profile.fit, (forecast.curve.final_loss - overview.best_loss).max(0.0)),
    );
    // The mended problems are given the same budget, which may be in epochs.
    let plan = &Plan { length: plan.length.budget(), ..plan.clone() };
    let best_loss_is_bound = overview.best_loss_is_bound();
    let plain = Gain {
        max_lr: [limit; 2],
        excess: [excess, 0.0],
        of_initial_loss,
        at_batch_1: false,
        best_loss_is_bound,
    };
    let sampling = if plan.sampling == Sampling::RowNorm { Sampling::Iid } else { plan.sampling };
    let tuned = |fit: &Fit, plan: &Plan| -> Result<f64> {
        let plan = Plan { batch: plan.batch.min(fit.overview.rows.unwrap_or(1)), sampling, ..plan.clone() };
        Ok(share(fit, tune(fit, &plan, Objective::Loss, None, Effort::ROUGH)?.excess))
    };
    let gain = |mended: &Fit| -> Result<Gain> {
        let (max_lr, excess) = ([limit, mended.limit(&single)?], [excess, tuned(mended, plan)?]);
        Ok(Gain { max_lr, excess, ..plain })
    };

    let (mut findings, is_held_out) = (Vec::new(), forecast.curve.validation_loss.is_some());
    let mut without = table.without_heavy_rows.as_ref().map(gain).transpose()?;
    // A large batch, or a plan that stops short, may already hide the rows, so the gain is then given where
    // they do harm.
    if let Some((gain, mended)) =
        without.as_mut().filter(|gain| is_held_out || !gain.helps()).zip(table.without_heavy_rows.as_ref())
    {
        let rows = plan.timeline(overview.rows)?.steps.saturating_mul(plan.batch).min(MAX_STEPS);
        let plan = Plan { schedule: Schedule::Linear, ..Plan::new(1.0, 1, rows) };
        (gain.excess, gain.at_batch_1) = ([tuned(&profile.fit, &plan)?, tuned(mended, &plan)?], true);
    }
    if !table.heavy_rows.is_empty() && without.is_none_or(|gain| gain.max_lr[1] > 1.5 * limit) {
        findings.push(Finding { cause: Cause::HeavyRows { rows: table.heavy_rows.clone() }, gain: without });
    }
    if let (Some(standardized), Some([smallest, largest])) = (&table.standardized, table.extremes) {
        let (cause, limits) = (Cause::Scales { smallest, largest }, [limit, standardized.limit(&single)?]);
        if let Some(loss) = standardized_loss {
            let left = share(standardized, (loss - standardized.overview.best_loss).max(0.0));
            let gain = Gain { max_lr: limits, excess: [excess, left], ..plain };
            findings.insert(0, Finding { cause, gain: Some(gain).filter(|_| !is_held_out) });
        } else if excess > if of_initial_loss { 1e-9 } else { 5e-3 }
            && let Some(mut gain) = if_covered(gain(standardized))?
        {
            // A plan that stops short on purpose is no measure of what the columns as given allow.
            if is_held_out {
                gain.excess[0] = if_covered(tuned(&profile.fit, plan))?.unwrap_or(0.0);
            }
            findings
                .extend(gain.helps().then_some(Finding { cause, gain: Some(gain).filter(|_| !is_held_out) }));
        }
    }
    if table.options.intercept && !table.constant_columns.is_empty() {
        findings.push(Finding {
            cause: Cause::ConstantColumns { columns: table.constant_columns.clone() },
            gain: None,
        });
    }
    findings.extend(table.suggested_loss.map(|loss| Cause::OtherLoss { loss }.into()));
    if !overfits
        && excess > 0.05
        && findings.iter().all(|finding| finding.gain.is_none_or(|gain| gain.excess[1] > 0.05))
    {
        findings.push(Finding { cause: Cause::Budget, gain: Some(plain) });
    }
    Ok(findings)
}

impl Gain {
    /// Whether the mend takes away a quarter of the excess or more.
    pub fn helps(self) -> bool {
        self.excess[1] < 0.75 * self.excess[0]
    }
}
