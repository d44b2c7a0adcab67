//! What a row's outputs are judged by. Each loss is one file, on the model of scikit-learn's `_loss`.

mod huber;
mod logistic;
mod poisson;
mod softmax;
mod squared;
mod suggest;

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::require;
use crate::kernel::Number;
use crate::text::{name_and_numbers, serde_as_text};
use crate::{Error, Result};

/// The loss of one row, whose outputs are z = x·w + b. A problem's loss is its mean over the rows.
///
/// All but the first are PyTorch's, so they average over several targets, and their rates need no conversion.
#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Loss {
    /// `squared`: ½ (z − y)², summed over the targets.
    #[default]
    Squared,
    /// `logistic`: `BCEWithLogitsLoss`, with one logit for two classes.
    Logistic,
    /// `softmax`: `CrossEntropyLoss`, with one logit for each class.
    Softmax,
    /// `poisson`: `PoissonNLLLoss`, eᶻ − y z.
    Poisson,
    /// `huber:DELTA`: `HuberLoss`, with a δ of 1 by default.
    Huber(f64),
}
serde_as_text!(Loss);

/// A loss on one row's whole output, for one row or for eight side by side.
trait RowLoss: Copy {
    fn value<N: Number>(self, outputs: &[N], y: &[N]) -> N;

    /// Replaces the outputs by the loss's derivatives with respect to them.
    fn gradient<N: Number>(self, outputs: &mut [N], y: &[N]);

    /// Replaces the outputs by the loss's second derivative in each, or by what stands in for one that is 0.
    fn second_derivatives<N: Number>(self, outputs: &mut [N], y: &[N]);

    /// The output whose expected target is `mean`.
    fn output_for(self, mean: f64) -> f64 {
        mean
    }

    /// The largest second derivative, near a constant fit to targets of this mean.
    fn curvature(self, mean: f64) -> f64;

    /// Turns the outputs into the expected targets.
    fn link(self, _outputs: &mut [f64]) {}

    /// What a target must be, if `y` is not such.
    fn refusal(self, _y: f64) -> Option<&'static str> {
        None
    }
}

macro_rules! with_row_loss {
    ($loss:expr, |$row_loss:ident| $body:expr) => {
        match $loss {
            Loss::Squared => with_row_loss!(@bind $row_loss = squared::Squared, $body),
            Loss::Logistic => with_row_loss!(@bind $row_loss = logistic::Logistic, $body),
            Loss::Softmax => with_row_loss!(@bind $row_loss = softmax::Softmax, $body),
            Loss::Poisson => with_row_loss!(@bind $row_loss = poisson::Poisson, $body),
            Loss::Huber(delta) => with_row_loss!(@bind $row_loss = huber::Huber { delta }, $body),
        }
    };
    (@bind $row_loss:ident = $value:expr, $body:expr) => {{
        let $row_loss = $value;
        $body
    }};
}

impl Loss {
    /// The loss for a target that holds this many classes.
    fn for_classes(classes: usize) -> Self {
        if classes == 2 { Self::Logistic } else { Self::Softmax }
    }

    /// Whether the targets may be labels of classes.
    pub fn classifies(self) -> bool {
        matches!(self, Self::Logistic | Self::Softmax)
    }

    /// The loss that was `given`, or the default: for a target of so many text `labels`, or of numbers.
    pub fn for_target(given: Option<Self>, labels: Option<usize>) -> Result<Self> {
        let loss = given.or(labels.map(Self::for_classes)).unwrap_or_default();
        require!(
            labels.is_none() || loss.classifies(),
            "the target holds text or categories, but the {loss} loss needs numbers; use logistic or softmax"
        );
        Ok(loss)
    }

    /// Turns `outputs`, so many for each row, into predictions: values, expected counts or probabilities. A
    /// model that `has_classes` gives one probability for each class, also from one logit.
    pub fn predictions(self, mut outputs: Vec<f64>, each: usize, has_classes: bool) -> Vec<f64> {
        if has_classes && self == Self::Logistic {
            return Self::Softmax.predictions(outputs.into_iter().flat_map(|z| [0.0, z]).collect(), 2, true);
        }
        outputs.chunks_exact_mut(each).for_each(|row| with_row_loss!(self, |loss| loss.link(row)));
        outputs
    }

    #[inline(always)]
    pub(crate) fn value<N: Number>(self, outputs: &[N], y: &[N]) -> N {
        with_row_loss!(self, |loss| loss.value(outputs, y))
    }

    #[inline(always)]
    pub(crate) fn gradient<N: Number>(self, outputs: &mut [N], y: &[N]) {
        with_row_loss!(self, |loss| loss.gradient(outputs, y))
    }

    /// The gradient of one row, in loops that should not grow by the code of every loss.
    #[inline(always)]
    pub(crate) fn residuals(self, outputs: &mut [f64], y: &[f64]) {
        #[inline(never)]
        fn of_any(loss: Loss, outputs: &mut [f64], y: &[f64]) {
            loss.gradient(outputs, y);
        }
        if self == Self::Squared { squared::Squared.gradient(outputs, y) } else { of_any(self, outputs, y) }
    }

    #[inline(always)]
    pub(crate) fn second_derivatives<N: Number>(self, outputs: &mut [N], y: &[N]) {
        with_row_loss!(self, |loss| loss.second_derivatives(outputs, y))
    }

    pub(crate) fn output_for(self, mean: f64) -> f64 {
        with_row_loss!(self, |loss| loss.output_for(mean))
    }

    pub(crate) fn curvature(self, mean: f64) -> f64 {
        with_row_loss!(self, |loss| loss.curvature(mean))
    }

    pub(crate) fn refusal(self, y: f64) -> Option<&'static str> {
        with_row_loss!(self, |loss| loss.refusal(y))
    }

    pub(crate) fn check(self) -> Result<()> {
        let Self::Huber(delta) = self else { return Ok(()) };
        require!(delta.is_finite() && delta > 0.0, "the loss {self} needs a positive, finite delta");
        Ok(())
    }
}

/// The class of the largest logit. One logit alone stands against 0.
#[inline(always)]
pub(crate) fn likeliest<N: Number>(outputs: &[N]) -> N {
    let (mut class, mut largest) =
        (N::splat(0.0), if outputs.len() == 1 { N::splat(0.0) } else { outputs[0] });
    for (k, &output) in outputs.iter().enumerate() {
        let wins = output.zip(largest, |output, largest| if output > largest { 1.0 } else { 0.0 });
        class = class.at_least(wins * (k + usize::from(outputs.len() == 1)) as f64);
        largest = largest.at_least(output);
    }
    class
}

/// The mean of `term(z, y)` over the targets.
#[inline(always)]
fn mean_over_targets<N: Number>(outputs: &[N], y: &[N], term: impl Fn(N, N) -> N) -> N {
    let mut sum = N::splat(0.0);
    for (&z, &y) in outputs.iter().zip(y) {
        sum = sum + term(z, y);
    }
    sum * (outputs.len() as f64).recip()
}

/// The derivatives of such a mean, from the `derivative` of one term.
#[inline(always)]
fn gradient_of_mean<N: Number>(outputs: &mut [N], y: &[N], derivative: impl Fn(N, N) -> N) {
    let share = (outputs.len() as f64).recip();
    for (z, &y) in outputs.iter_mut().zip(y) {
        *z = derivative(*z, y) * share;
    }
}

impl FromStr for Loss {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, numbers) = name_and_numbers(text)?;
        let loss = match (name.as_str(), numbers.as_slice()) {
            ("squared", []) => Self::Squared,
            ("logistic", []) => Self::Logistic,
            ("softmax", []) => Self::Softmax,
            ("poisson", []) => Self::Poisson,
            ("huber", []) => Self::Huber(1.0),
            ("huber", &[delta]) => Self::Huber(delta),
            _ => {
                return Err(Error::Invalid(format!(
                    "unknown loss {text:?}; use squared, logistic or softmax (cross-entropy), poisson or huber[:DELTA]"
                )));
            }
        };
        loss.check().map(|()| loss)
    }
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Huber(1.0) => write!(f, "huber"),
            Self::Huber(delta) => write!(f, "huber:{delta}"),
            plain => f.write_str(&format!("{plain:?}").to_lowercase()),
        }
    }
}
