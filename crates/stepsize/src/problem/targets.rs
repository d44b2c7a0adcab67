//! Checks the targets against the loss, and numbers the classes.

use std::borrow::Cow;

use crate::error::require;
use crate::pass::Labels;
use crate::{Data, Error, Loss, Result};

/// More classes than this need two rows each, on average.
const FEW_CLASSES: usize = 100;

/// The different labels in order, if the loss takes these targets as classes.
pub(crate) fn classes(found: &Labels, loss: Loss) -> Result<Option<Vec<f64>>> {
    require!(
        loss != Loss::Softmax || found.targets == 1,
        "the softmax loss takes one column of labels, but y has {}; for one-hot rows, give the place of each 1",
        found.targets
    );
    if !loss.classifies() || found.targets > 1 || found.has_fraction {
        return Ok(None);
    }
    let labels: Vec<f64> = found.weights.keys().map(|&label| label as f64).collect();
    let count = labels.len();
    require!(count > 0, "the data has no rows (or all of their weights are zero)");
    require!(count > 1, "y holds one class only, so there is nothing to tell apart");
    require!(
        loss == Loss::Softmax || count == 2,
        "the logistic loss takes two classes, but y has {count}; use softmax"
    );
    require!(
        count <= FEW_CLASSES || 2 * count as u64 <= found.rows,
        "y has {count} different values that seldom repeat, so they are not classes"
    );
    Ok(Some(labels))
}

/// Refuses a target that is no class, if the loss does not take it.
pub(crate) fn check_target(loss: Loss, name: &str, row: u64, value: f64) -> Result<()> {
    let Some(wanted) = loss.refusal(value) else { return Ok(()) };
    Err(Error::Invalid(format!("{name} holds {value} at row {row}, but the {loss} loss takes {wanted}")))
}

/// The targets, with each label as the number of its class. Messages call them `name`.
pub(super) fn checked<'a>(
    data: &Data<'a>,
    loss: Loss,
    classes: Option<&[f64]>,
    name: &str,
) -> Result<Cow<'a, [f64]>> {
    if loss == Loss::Squared {
        return Ok(data.y.into());
    }
    let mut numbers = vec![0.0; if classes.is_some() { data.y.len() } else { 0 }];
    for row in data.counted() {
        for (column, &value) in data.y(row).iter().enumerate() {
            if !value.is_finite() {
                return Err(Error::NotFinite { array: "y", row: row as u64, column, value });
            }
            let fault = match classes
                .map(|labels| labels.binary_search_by(|label| label.total_cmp(&(value + 0.0))))
            {
                Some(Ok(class)) => {
                    numbers[row] = class as f64;
                    continue;
                }
                Some(Err(_)) => "that label is not among the training rows'",
                None => {
                    check_target(loss, name, row as u64, value)?;
                    continue;
                }
            };
            return Err(Error::Invalid(format!("{name} holds {value} at row {row}, but {fault}")));
        }
    }
    Ok(if classes.is_some() { numbers.into() } else { data.y.into() })
}
