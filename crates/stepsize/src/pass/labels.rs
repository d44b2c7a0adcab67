//! The classes among the targets, and the first target that a loss does not take.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Pass, Source, Summary, mismatch};
use crate::{Data, Loss, Result};

/// What the targets of some rows are. Rows of weight 0 do not count.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Labels {
    pub(crate) rows: u64,
    pub(crate) targets: usize,
    /// The weight of each whole number, if the loss classifies and there is one target.
    pub(crate) weights: BTreeMap<i64, f64>,
    /// Whether a target is not a whole number.
    pub(crate) has_fraction: bool,
    /// The row and the value of the first target that the loss refuses, unless the targets are classes.
    pub(crate) refused: Option<(u64, f64)>,
}

impl Labels {
    pub(crate) fn gather(source: &dyn Source, loss: Loss) -> Result<Self> {
        let Summary::Labels(labels) = source.sweep(&Pass::Labels(loss))? else { return Err(mismatch()) };
        Ok(labels)
    }

    pub(crate) fn of(chunk: &Data, loss: Loss, first_row: u64) -> Self {
        let mut labels = Self { targets: chunk.targets, ..Self::default() };
        for row in chunk.counted() {
            labels.rows += 1;
            for &y in chunk.y(row) {
                labels.has_fraction |= y as i64 as f64 != y;
                if labels.refused.is_none() && loss.refusal(y).is_some() {
                    labels.refused = Some((first_row + row as u64, y));
                }
                if loss.classifies() && chunk.targets == 1 && !labels.has_fraction {
                    *labels.weights.entry(y as i64).or_default() += chunk.weight(row);
                }
            }
        }
        labels
    }

    pub(super) fn merge(mut self, other: Self) -> Self {
        other
            .weights
            .into_iter()
            .for_each(|(label, weight)| *self.weights.entry(label).or_default() += weight);
        Self {
            rows: self.rows + other.rows,
            has_fraction: self.has_fraction || other.has_fraction,
            refused: self.refused.into_iter().chain(other.refused).min_by_key(|refused| refused.0),
            ..self
        }
    }
}
