//! The options that turn rows into a problem.

use serde::{Deserialize, Serialize};

use crate::error::require;
use crate::pass::ColumnStats;
use crate::{Coefficients, Error, Loss, Result, Scaling};

/// What is minimised, and from where: the mean of the loss over the rows, plus ½ ridge ‖w‖².
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// The loss of a row.
    pub loss: Loss,
    /// Add a column of ones, which is not penalised.
    pub intercept: bool,
    /// Divide each column by its standard deviation and, with an intercept, centre it.
    /// The rate and the ridge then apply to the standardised columns.
    pub standardize: bool,
    /// The strength of the L2 penalty.
    pub ridge: f64,
    /// Where training starts; zero if absent.
    pub start: Option<Coefficients>,
}

impl Default for Options {
    fn default() -> Self {
        Self { loss: Loss::Squared, intercept: true, standardize: false, ridge: 0.0, start: None }
    }
}

impl Options {
    pub(crate) fn advised_for(&self, weighted: bool) -> AdvisedFor {
        let Self { loss, intercept, standardize, ridge, .. } = *self;
        AdvisedFor { loss, intercept, standardize, ridge, weighted }
    }

    /// Checks the options for `work` that knows least squares alone.
    pub(crate) fn check_least_squares(&self, work: &str, columns: usize, targets: usize) -> Result<()> {
        match self.loss {
            Loss::Squared => self.check(columns, targets),
            loss => Err(Error::NotCovered(format!(
                "{work} for the {loss} loss; `solve` takes it, and so do `advise`, `train` and `race` on rows in memory"
            ))),
        }
    }

    /// Checks the options against the shape of the model.
    pub(crate) fn check(&self, columns: usize, targets: usize) -> Result<()> {
        self.loss.check()?;
        let ridge = self.ridge;
        require!(ridge.is_finite() && ridge >= 0.0, "ridge is {ridge}; it must be finite and not negative");

        let Some(Coefficients { coef, intercept }) = &self.start else { return Ok(()) };
        require!(
            coef.len() == targets && intercept.len() == targets && coef.iter().all(|w| w.len() == columns),
            "the start needs {columns} coefficients and an intercept for each of {targets} targets or classes"
        );
        require!(coef.iter().flatten().chain(intercept).all(|w| w.is_finite()), "the start must be finite");
        require!(
            self.intercept || intercept.iter().all(|&b| b == 0.0),
            "the start has an intercept but the model has none"
        );
        Ok(())
    }
}

/// What a rate depends on, besides the rows: the [`Options`] less their start, and the use of weights.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AdvisedFor {
    /// The loss.
    #[serde(default)]
    pub loss: Loss,
    /// Whether the model has an intercept.
    pub intercept: bool,
    /// Whether the columns are standardised.
    pub standardize: bool,
    /// The strength of the L2 penalty.
    pub ridge: f64,
    /// Whether the rows have weights.
    pub weighted: bool,
}

impl Scaling {
    /// The scaling that `options` asks for. A constant column keeps its scale.
    pub fn new(stats: &ColumnStats, options: &Options) -> Self {
        let (centre, columns) = (options.standardize && options.intercept, stats.x.mean.len());
        let scale = |j| match stats.x.variance(j) {
            variance if options.standardize && variance > 0.0 => variance.sqrt().recip(),
            _ => 1.0,
        };
        Self {
            shift: if centre { stats.x.mean.clone() } else { vec![0.0; columns] },
            scale: (0..columns).map(scale).collect(),
        }
    }
}
