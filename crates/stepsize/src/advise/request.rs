//! What is asked for: a budget, and the parts of a plan that are already decided.

use serde::{Deserialize, Serialize};

use crate::error::require;
use crate::profile::Fit;
use crate::{
    Averaging, Length, Loss, MAX_STEPS, Objective, Optimizer, Overview, Plan, Result, Sampling, Schedule,
};

/// The budget when none is given: for data, and for a spectrum.
const DEFAULT_EPOCHS: f64 = 10.0;
const DEFAULT_STEPS: u64 = 1000;

/// A setting that is given, or left to the search. Its written form is the value, or `"auto"`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(
    rename_all = "lowercase",
    expecting = "momentum and weight_decay are \"auto\" or a number, and averaging is \"auto\", \"none\", \"tail[:SHARE]\" or \"ema[:DECAY]\""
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
    /// The update rule.
    pub optimizer: Optimizer,
    /// The decoupled weight decay; none unless it is given or [`Choice::Auto`].
    pub weight_decay: Option<Choice<f64>>,
    /// The largest norm of a gradient.
    pub clip: Option<f64>,
    /// What to minimise on the training rows. By default it is the held-out loss, where rows are held out or
    /// are few for the columns, and else the training loss.
    pub objective: Option<Objective>,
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
            optimizer: Optimizer::Sgd,
            weight_decay: None,
            clip: None,
            objective: None,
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

    /// Whether a profile's theory covers the request, with this loss: plain SGD on least squares.
    pub fn suits_theory(&self, loss: Loss) -> bool {
        let is_plain = self.clip.is_none() && matches!(self.weight_decay, None | Some(Choice::Given(0.0)));
        loss == Loss::Squared && self.optimizer == Optimizer::Sgd && is_plain
    }

    /// What a search by theory minimises.
    pub(super) fn goal(&self) -> Objective {
        self.objective.unwrap_or_default()
    }

    /// How much may be added to the lowest excess, `best`, within the slack.
    pub(super) fn allowance(&self, fit: &Fit, best: f64) -> f64 {
        let Overview { initial_loss, best_loss, .. } = fit.overview;
        match self.goal() {
            Objective::Loss => {
                self.slack * (best_loss + best).min(initial_loss - best_loss).max(0.0) + 1e-14 * initial_loss
            }
            Objective::ErrorNorm => self.slack * best,
        }
    }

    /// The request whose [`batch_table`](Profile::batch_table) goes with an advised plan: a budget in steps
    /// counts steps at batch 1 there.
    pub fn at_batch_1(&self, advised: &Plan) -> Self {
        let steps = advised.length.budget().steps();
        let steps = steps.map(|steps| steps.saturating_mul(advised.batch).min(MAX_STEPS));
        Self { steps, batch: None, ..self.clone() }
    }

    pub(super) fn chooses<T>(&self, choice: &Option<Choice<T>>) -> bool {
        match choice {
            None => self.batch.is_none() || self.schedule.is_none(),
            Some(choice) => matches!(choice, Choice::Auto),
        }
    }

    /// A plan with all that is given, and plain values for the rest.
    pub(super) fn template(&self, fit: &Fit) -> Result<Plan> {
        self.plan(fit.overview.rows.is_some(), fit.overview.rows.is_some() && fit.shuffled < 1.0)
    }

    /// The same for data that `has_rows` or is endless, and whose weights may be `unequal`.
    pub(crate) fn plan(&self, has_rows: bool, unequal: bool) -> Result<Plan> {
        require!(
            (0.0..=1.0).contains(&self.slack),
            "slack is {}; it must be a share from 0 to 1",
            self.slack
        );
        require!(
            self.steps.is_none() || self.epochs.is_none(),
            "give the budget in epochs or in steps, not both"
        );
        let default = if has_rows { Length::Epochs(DEFAULT_EPOCHS) } else { Length::Steps(DEFAULT_STEPS) };
        Ok(Plan {
            lr: 1.0,
            batch: self.batch.unwrap_or(1),
            length: Length::new(self.steps, self.epochs).unwrap_or(default),
            schedule: self.schedule.clone().unwrap_or(Schedule::Linear),
            warmup: self.warmup,
            momentum: Choice::given(self.momentum).unwrap_or(0.0),
            nesterov: self.nesterov,
            averaging: Choice::given(self.averaging).unwrap_or(Averaging::None),
            sampling: self.sampling.unwrap_or(if unequal { Sampling::Iid } else { Sampling::Shuffle }),
            optimizer: self.optimizer,
            weight_decay: Choice::given(self.weight_decay).unwrap_or(0.0),
            clip: self.clip,
            problem: None,
        })
    }
}

impl<T> Choice<T> {
    fn given(choice: Option<Self>) -> Option<T> {
        if let Some(Self::Given(value)) = choice { Some(value) } else { None }
    }
}
