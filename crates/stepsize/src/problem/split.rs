//! Holding out some of a problem's own rows, by weights and so without a copy.

use std::ops::Range;
use std::sync::OnceLock;

use super::{Problem, Rows};
use crate::Result;
use crate::error::require;

/// Multiples of the golden ratio, less their whole parts, cover [0, 1) evenly and follow no period of the
/// rows.
const GOLDEN: f64 = 0.618_033_988_749_894_9;

/// Cross-validation holds out one of this many parts at a time.
const FOLDS: u64 = 5;

impl Problem<'_> {
    /// The problem with one part after another held out, until `enough` rows have been.
    pub(crate) fn folds(&self, enough: u64) -> Vec<Self> {
        let edge = |part: u64| part as f64 / FOLDS as f64;
        let count = (FOLDS * enough).div_ceil(self.rows.max(1)).min(FOLDS);
        (0..count).filter_map(|part| self.holding_out(edge(part)..edge(part + 1)).ok()).collect()
    }

    /// The problem with a `part` of [0, 1) held out. The k-th row of a class, or of all rows, lies at k times
    /// the golden ratio. The first of each class always stays, so every class is trained on.
    pub(crate) fn holding_out(&self, part: Range<f64>) -> Result<Self> {
        let data = self.data();
        let mut seen = vec![0_u64; self.classes.as_ref().map_or(1, Vec::len)];
        let (mut kept, mut held) = (vec![0.0; data.x.rows()], vec![0.0; data.x.rows()]);
        let mut rows = 0;
        for row in data.counted() {
            let k = &mut seen[if self.classes.is_some() { data.y(row)[0] as usize } else { 0 }];
            let is_held = *k > 0 && part.contains(&(*k as f64 * GOLDEN).fract());
            (if is_held { &mut held } else { &mut kept })[row] = data.weight(row);
            (*k, rows) = (*k + 1, rows + u64::from(!is_held));
        }
        require!(
            rows < self.rows,
            "that share of {} rows holds none out; give more rows, or a larger share",
            self.rows
        );
        let with = |weights: Vec<f64>| Rows { weights: Some(weights.into()), ..self.training.clone() };
        Ok(Self {
            training: with(kept),
            held_out: Some(with(held)),
            rows,
            stats: OnceLock::new(),
            ..self.clone()
        })
    }
}
