//! What `solve` is asked, and what it answers.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::KaczmarzRates;
use crate::{Coefficients, Error, Result};

/// A way to solve. All but the first and the last are for least squares.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
#[serde(try_from = "String", rename_all = "kebab-case")]
pub enum Method {
    /// The one forecast to be cheapest, with another to follow if it is slower than forecast.
    #[default]
    Auto,
    /// A factor of the Gram matrix, refined against the rows.
    Direct,
    /// Preconditioned conjugate gradients.
    Krylov,
    /// Randomised Kaczmarz. It needs the rows in memory.
    Kaczmarz,
    /// Variance-reduced SGD, with a Krylov finish that certifies it. It needs the rows in memory.
    Svrg,
    /// L-BFGS on top of the blocks of the Hessian, for any loss.
    Lbfgs,
}

impl FromStr for Method {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        [Self::Auto, Self::Direct, Self::Krylov, Self::Kaczmarz, Self::Svrg, Self::Lbfgs]
            .into_iter()
            .find(|method| method.to_string().eq_ignore_ascii_case(text))
            .ok_or_else(|| {
                Error::Invalid(format!(
                    "unknown method {text:?}; use auto, direct, krylov, kaczmarz, svrg or lbfgs"
                ))
            })
    }
}

impl TryFrom<String> for Method {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// How to solve. The defaults need no change.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SolveSettings {
    /// The method.
    pub method: Method,
    /// The most that (L − L*) / (L₀ − L*) may be for any target, where L₀ is the loss of the best constant.
    pub tol: f64,
    /// The most passes over the rows that an iterative method may take.
    pub max_passes: u64,
    /// The rows in each step of `svrg`, and of `kaczmarz` outside its ridge form.
    pub block: usize,
    /// Decides the rows that are drawn.
    pub seed: u64,
    /// Whether the ridge is chosen by the loss on rows that are left out, in place of that of the options.
    pub chooses_ridge: bool,
}

impl Default for SolveSettings {
    fn default() -> Self {
        Self { method: Method::Auto, tol: 1e-8, max_passes: 20_000, block: 1, seed: 0, chooses_ridge: false }
    }
}

/// How a solve ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SolveStatus {
    /// The tolerance was met.
    Converged,
    /// Rounding stopped the progress before the tolerance could be shown to be met.
    Stalled,
    /// The passes ran out first.
    OutOfBudget,
    /// The classes can be told apart without a mistake and there is no ridge, so no minimum exists.
    Separable,
}

impl fmt::Display for SolveStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The result of [`solve`](super::solve).
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Solution {
    /// The model.
    #[serde(flatten)]
    pub coefficients: Coefficients,
    /// How the solve ended.
    pub status: SolveStatus,
    /// The method that gave the answer; never [`Method::Auto`].
    pub method: Method,
    /// The loss, ridge included, summed over the targets.
    pub loss: f64,
    /// A bound on what `tol` limits.
    pub excess: f64,
    /// The passes over the rows.
    pub passes: u64,
    /// The number of independent columns, centred if there is an intercept, where the method finds it.
    pub rank: Option<usize>,
    /// Kaczmarz's rates, if that was the method.
    pub rates: Option<KaczmarzRates>,
    /// The ridge, as given or chosen.
    #[serde(default)]
    pub ridge: f64,
    /// The label of each class, in order, if the targets are classes.
    #[serde(default)]
    pub classes: Option<Vec<f64>>,
    /// The outcome in words, with what to do if it fell short.
    pub message: String,
}
