//! The best plan for a budget, what holds it back, and the questions that follow from it.

mod findings;
mod questions;
mod rate;
mod search;
mod snippets;

use serde::{Deserialize, Serialize};

pub use findings::{Cause, Finding, Gain, Names};
pub use questions::{BatchRow, BatchTable, Reach, Transfer};
pub use snippets::Snippets;

use crate::error::require;
use crate::profile::Fit;
use crate::{Averaging, Forecast, Objective, Overview, Plan, Profile, Result, Sampling, Schedule};
use search::Search;

/// The budget when none is given: for data, and for a spectrum.
const DEFAULT_EPOCHS: f64 = 10.0;
const DEFAULT_STEPS: u64 = 1000;

/// A setting that is given, or left to the search. Its written form is the value, or `"auto"`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(
    rename_all = "lowercase",
    expecting = "momentum is \"auto\" or a number, and averaging is \"auto\", \"none\", \"tail[:SHARE]\" or \"ema[:DECAY]\""
)]
pub enum Choice<T> {
    /// Search for it.
    Auto,
    /// Keep this value.
    #[serde(untagged)]
    Given(T),
}

impl<T: std::str::FromStr> std::str::FromStr for Choice<T> {
    type Err = T::Err;

    fn from_str(text: &str) -> std::result::Result<Self, T::Err> {
        if text == "auto" { Ok(Self::Auto) } else { text.parse().map(Self::Given) }
    }
}

/// A budget, and the parts of a plan that are already decided. The search chooses the rest.
///
/// Giving both a batch and a schedule describes a loop that already exists, so only its rate is
/// chosen, unless momentum or averaging is set to [`Choice::Auto`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Request {
    /// The budget in epochs; 10 if there is none.
    pub epochs: Option<f64>,
    /// The budget in steps; on a spectrum, 1,000 if there is none.
    pub steps: Option<u64>,
    /// The batch size.
    pub batch: Option<u64>,
    /// The schedule.
    pub schedule: Option<Schedule>,
    /// The steps of warmup.
    pub warmup: u64,
    /// The momentum.
    pub momentum: Option<Choice<f64>>,
    /// Whether any momentum is Nesterov's.
    pub nesterov: bool,
    /// The averaging.
    pub averaging: Option<Choice<Averaging>>,
    /// How rows are drawn: by default shuffled, or with replacement if their weights are unequal.
    pub sampling: Option<Sampling>,
    /// What to minimise.
    pub objective: Objective,
    /// The share of the lowest loss that may be given up for fewer steps (or, with a budget in
    /// steps, fewer rows) and for a simpler plan; 0.005 by default.
    pub slack: f64,
    /// Whether to go on from the best named schedule to one of any shape.
    pub free_form: bool,
}

impl Default for Request {
    fn default() -> Self {
        Self {
            epochs: None,
            steps: None,
            batch: None,
            schedule: None,
            warmup: 0,
            momentum: None,
            nesterov: false,
            averaging: None,
            sampling: None,
            objective: Objective::default(),
            slack: 0.005,
            free_form: false,
        }
    }
}

impl Request {
    /// The horizon that a profile of `rows` rows needs for this request.
    pub fn horizon(&self, rows: u64) -> f64 {
        match self.steps {
            Some(steps) => steps as f64 * self.batch.unwrap_or(rows) as f64 / rows.max(1) as f64,
            None => self.epochs.filter(|epochs| epochs.is_finite()).unwrap_or(DEFAULT_EPOCHS).max(0.0),
        }
    }

    /// How much may be added to the lowest excess, `best`, within the slack.
    fn allowance(&self, fit: &Fit, best: f64) -> f64 {
        let Overview { initial_loss, best_loss, .. } = fit.overview;
        match self.objective {
            Objective::Loss => {
                self.slack * (best_loss + best).min(initial_loss - best_loss).max(0.0) + 1e-14 * initial_loss
            }
            Objective::ErrorNorm => self.slack * best,
        }
    }

    fn chooses<T>(&self, choice: &Option<Choice<T>>) -> bool {
        match choice {
            None => self.batch.is_none() || self.schedule.is_none(),
            Some(choice) => matches!(choice, Choice::Auto),
        }
    }

    /// A plan with all that is given, and plain values for the rest.
    fn template(&self, fit: &Fit) -> Result<Plan> {
        require!(
            (0.0..=1.0).contains(&self.slack),
            "slack is {}; it must be a share from 0 to 1",
            self.slack
        );
        require!(
            self.steps.is_none() || self.epochs.is_none(),
            "give the budget in epochs or in steps, not both"
        );
        let weighted = fit.overview.rows.is_some() && fit.shuffled < 1.0;
        let endless = fit.overview.rows.is_none() && self.epochs.is_none();
        let steps = self.steps.or(endless.then_some(DEFAULT_STEPS));
        Ok(Plan {
            lr: 1.0,
            batch: self.batch.unwrap_or(1),
            steps,
            epochs: steps.is_none().then(|| self.epochs.unwrap_or(DEFAULT_EPOCHS)),
            schedule: self.schedule.clone().unwrap_or(Schedule::Linear),
            warmup: self.warmup,
            momentum: if let Some(Choice::Given(momentum)) = self.momentum { momentum } else { 0.0 },
            nesterov: self.nesterov,
            averaging: if let Some(Choice::Given(averaging)) = self.averaging {
                averaging
            } else {
                Averaging::None
            },
            sampling: self.sampling.unwrap_or(if weighted { Sampling::Iid } else { Sampling::Shuffle }),
        })
    }
}

/// A plan, what to expect of it, and what would make it better.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Advice {
    /// The plan, with its length in steps filled in.
    pub plan: Plan,
    /// Its forecast.
    pub curve: Forecast,
    /// The largest stable rate at the plan's batch size and momentum. For shuffled batches it is
    /// that of draws with replacement, which is no higher.
    pub max_lr: f64,
    /// For this budget, the batch size at which plain SGD needs twice the fewest rows, and twice
    /// the fewest steps, to reach the same loss.
    pub critical_batch: f64,
    /// The effective rank tr H / λ₁.
    pub r: f64,
    /// The effective rank (tr H)² / tr H².
    #[serde(rename = "R")]
    pub big_r: f64,
    /// The least possible loss.
    pub best_loss: f64,
    /// What holds training back.
    pub findings: Vec<Finding>,
    /// The lines to paste, for a profile of data.
    pub snippets: Option<Snippets>,
}

impl Profile {
    /// The best plan that keeps what the request gives.
    pub fn advise(&self, request: &Request) -> Result<Advice> {
        let (fit, overview) = (&self.fit, self.summary());
        let budgeted = Search { fit, request }.run()?;
        let plan = Plan { steps: Some(budgeted.timeline(overview.rows)?.steps), ..budgeted.clone() };
        let curve = fit.forecast(&plan)?;
        let (findings, (critical_batch, snippets)) = rayon::join(
            || findings::find(self, &budgeted, &curve),
            || rayon::join(|| questions::critical_batch(fit, &plan), || snippets::write(self, &plan)),
        );
        Ok(Advice {
            max_lr: fit.safe_limit(&plan)?,
            plan,
            curve,
            critical_batch: critical_batch?,
            r: overview.r,
            big_r: overview.big_r,
            best_loss: overview.best_loss,
            findings: findings?,
            snippets: snippets?,
        })
    }

    /// The `lr` that gives a plan its lowest objective, at most 0.99 of the limit. The plan's own
    /// `lr` is ignored.
    pub fn best_lr(&self, plan: &Plan, objective: Objective) -> Result<f64> {
        Ok(rate::tune(&self.fit, plan, objective, None, rate::Effort::within(0.005))?.plan.lr)
    }
}
