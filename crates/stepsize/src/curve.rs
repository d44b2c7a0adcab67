//! The loss over a run, forecast or measured.

use serde::{Deserialize, Serialize};

/// A run has blown up once its loss is this many times the loss of its start and of zero weights.
pub(crate) const BLOW_UP: f64 = 1e10;

/// Where a curve comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum CurveMethod {
    /// A profile of the data, or a spectrum.
    #[default]
    Theory,
    /// Real runs.
    Measured,
    /// The logs of earlier runs.
    Fitted,
}

/// The loss on all rows after some numbers of steps.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Curve {
    /// The numbers of finished steps, from 0: the plan's
    /// [`checkpoints`](crate::Timeline::checkpoints). A fitted curve begins where its logs do.
    pub steps: Vec<u64>,
    /// The loss on the training rows at each. It is infinite once the run has blown up, and never NaN.
    pub loss: Vec<f64>,
    /// The last entry of `loss`.
    pub final_loss: f64,
    /// Where it comes from.
    #[serde(default)]
    pub method: CurveMethod,
    /// The share of the training rows that are put in their own class, if the targets are classes.
    pub accuracy: Option<Vec<f64>>,
    /// The loss on the rows that are held out, without the ridge.
    pub validation_loss: Option<Vec<f64>>,
    /// The accuracy on those rows.
    pub validation_accuracy: Option<Vec<f64>>,
}

impl Curve {
    /// A curve over `steps`, infinite wherever `loss` stops short or is not a number.
    pub(crate) fn new(method: CurveMethod, steps: Vec<u64>, mut loss: Vec<f64>) -> Self {
        loss.resize(steps.len(), f64::INFINITY);
        loss.iter_mut().filter(|loss| loss.is_nan()).for_each(|loss| *loss = f64::INFINITY);
        let final_loss = loss.last().copied().unwrap_or(f64::INFINITY);
        Self {
            steps,
            loss,
            final_loss,
            method,
            accuracy: None,
            validation_loss: None,
            validation_accuracy: None,
        }
    }

    /// The last held-out loss.
    pub fn final_validation_loss(&self) -> Option<f64> {
        self.validation_loss.as_ref()?.last().copied()
    }

    /// The curve at the same shares of a run that has other `steps`, by linear interpolation.
    pub(crate) fn stretched(&self, steps: &[u64]) -> Self {
        let ratio = self.steps[self.steps.len() - 1] as f64 / steps[steps.len() - 1] as f64;
        let resampled = |values: &Vec<f64>| -> Vec<f64> {
            let at = |&step: &u64| {
                let step = step as f64 * ratio;
                let next = self.steps.partition_point(|&own| (own as f64) < step).clamp(1, values.len() - 1);
                let (from, to) = (self.steps[next - 1] as f64, self.steps[next] as f64);
                match (step - from) / (to - from) {
                    ..=0.0 => values[next - 1],
                    share if share < 1.0 => (1.0 - share) * values[next - 1] + share * values[next],
                    _ => values[next],
                }
            };
            steps.iter().map(at).collect()
        };
        Self {
            accuracy: self.accuracy.as_ref().map(resampled),
            validation_loss: self.validation_loss.as_ref().map(resampled),
            validation_accuracy: self.validation_accuracy.as_ref().map(resampled),
            ..Self::new(self.method, steps.to_vec(), resampled(&self.loss))
        }
    }

    /// The mean of some curves over the same steps, of which there must be one.
    pub(crate) fn mean<'a>(curves: impl Iterator<Item = &'a Self> + Clone) -> Self {
        let (first, count) =
            (curves.clone().next().expect("there is a curve"), curves.clone().count() as f64);
        let mean = |series: fn(&Self) -> Option<&Vec<f64>>| {
            let at = |point: usize| curves.clone().map(|curve| Some(series(curve)?[point] / count)).sum();
            (0..first.steps.len()).map(at).collect::<Option<Vec<f64>>>()
        };
        Self {
            accuracy: mean(|curve| curve.accuracy.as_ref()),
            validation_loss: mean(|curve| curve.validation_loss.as_ref()),
            validation_accuracy: mean(|curve| curve.validation_accuracy.as_ref()),
            ..Self::new(
                first.method,
                first.steps.clone(),
                mean(|curve| Some(&curve.loss)).unwrap_or_default(),
            )
        }
    }
}
