//! The first pass: counts, means and variances, and the check that every value is finite.

use serde::{Deserialize, Serialize};

use super::digits::Digits;
use super::power_sums::PowerSums;
use super::{Pass, Source, Summary, check_width, mismatch};
use crate::data::with_storage;
use crate::error::require;
use crate::{Data, Error, Float, Matrix, Result, Storage};

/// Values past this size overflow f64 in their fourth moments.
const LARGEST_VALUE: f64 = 1e60;

/// The weighted means and spreads of some columns.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Moments {
    /// The sum of the row weights.
    pub weight: f64,
    /// Each column's mean.
    pub mean: Vec<f64>,
    /// Each column's weighted sum of squares about its mean: exactly 0 for a constant column.
    pub spread: Vec<f64>,
}

impl Moments {
    /// The variance of column `j`.
    pub fn variance(&self, j: usize) -> f64 {
        self.spread[j] / self.weight
    }

    /// The mean square of column `j`.
    pub fn mean_square(&self, j: usize) -> f64 {
        self.variance(j) + self.mean[j].powi(2)
    }

    pub(super) fn of_features(chunk: &Data) -> Self {
        with_storage!(&chunk.x, x => Self::of(x, chunk))
    }

    /// Sums about the first counted row, which keeps the cancellation small.
    fn of<T: Float>(x: &Storage<T>, chunk: &Data) -> Self {
        let weight = chunk.total_weight();
        let [mut origin, mut sum, mut squares] = [(); 3].map(|()| vec![0.0; x.columns]);
        let Some(first) = (0..x.rows).find(|&i| chunk.weight(i) > 0.0) else {
            return Self { weight, mean: sum, spread: squares };
        };
        x.for_each_in_row(first, |j, value| origin[j] = value.into());
        let mut sums = PowerSums { origin: &origin, sum: &mut sum, squares: &mut squares };
        match chunk.weights {
            Some(weights) => sums.add(x, weight, |i| weights[i]),
            None => sums.add(x, weight, |_| 1.0),
        }
        Self {
            weight,
            mean: origin.iter().zip(&sum).map(|(origin, sum)| origin + sum / weight).collect(),
            spread: squares
                .iter()
                .zip(&sum)
                .map(|(squares, sum)| (squares - sum * sum / weight).abs())
                .collect(),
        }
    }

    /// Names the first cell that is not finite, if the sums show that there is one.
    fn check(&self, array: &'static str, values: Matrix, chunk: &Data, first_row: u64) -> Result<()> {
        let size =
            |j: usize| self.mean[j].abs() + (self.spread[j] / self.weight.max(f64::MIN_POSITIVE)).sqrt();
        let Some(suspect) = (0..self.mean.len()).find(|&j| size(j).is_nan() || size(j) > LARGEST_VALUE)
        else {
            return Ok(());
        };
        for i in (0..values.rows()).filter(|&i| chunk.weight(i) > 0.0) {
            values.check_row(array, i, first_row + i as u64)?;
        }
        Err(Error::Invalid(format!("column {suspect} of {array} holds values past 1e60; rescale it")))
    }

    fn merge(mut self, other: &Self) -> Result<Self> {
        check_width(self.mean.len(), other.mean.len())?;
        if other.weight > 0.0 {
            let share = other.weight / (self.weight + other.weight);
            for j in 0..self.mean.len() {
                let gap = other.mean[j] - self.mean[j];
                self.spread[j] += other.spread[j] + gap * gap * self.weight * share;
                self.mean[j] += gap * share;
            }
            self.weight += other.weight;
        }
        Ok(self)
    }
}

/// The size of the data and the moments of its columns. Rows of weight 0 do not count.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ColumnStats {
    /// The number of rows.
    pub rows: u64,
    /// The number of stored values of X.
    pub stored: u64,
    /// The moments of the features.
    pub x: Moments,
    /// The moments of the targets.
    pub y: Moments,
    pub(crate) sparse: bool,
    pub(crate) digits: Vec<Digits>,
}

impl ColumnStats {
    /// Runs the pass over a whole source, which must have rows.
    pub fn gather(source: &dyn Source) -> Result<Self> {
        let Summary::Columns(stats) = source.sweep(&Pass::Columns)? else { return Err(mismatch()) };
        require!(stats.rows > 0, "the data has no rows (or all of their weights are zero)");
        Ok(stats)
    }

    pub(crate) fn of(chunk: &Data, first_row: u64) -> Result<Self> {
        let rows = chunk.x.rows();
        let moments = |array, values: Matrix| {
            let moments = with_storage!(&values, storage => Moments::of(storage, chunk));
            moments.check(array, values, chunk, first_row).map(|()| moments)
        };
        Ok(Self {
            rows: (0..rows).filter(|&i| chunk.weight(i) > 0.0).count() as u64,
            stored: chunk.x.stored() as u64,
            x: moments("X", chunk.x)?,
            y: moments("y", Matrix::row_major(chunk.y, rows, chunk.targets)?)?,
            sparse: chunk.x.is_sparse(),
            digits: Digits::of(chunk),
        })
    }

    pub(crate) fn merge(self, other: Self) -> Result<Self> {
        Ok(Self {
            rows: self.rows + other.rows,
            stored: self.stored + other.stored,
            x: self.x.merge(&other.x)?,
            y: self.y.merge(&other.y)?,
            sparse: self.sparse || other.sparse,
            digits: self.digits.into_iter().zip(other.digits).map(|(a, b)| a.merge(b)).collect(),
        })
    }

    /// The statistics of these rows and of any `earlier` ones.
    pub(crate) fn after(self, earlier: Option<&Self>) -> Result<Self> {
        match earlier {
            Some(earlier) => earlier.clone().merge(self),
            None => Ok(self),
        }
    }

    /// Whether these are of the same rows as `other`, up to the order of summation.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        let alike = |a: &Moments, b: &Moments| {
            let close = |j: usize| {
                (a.mean[j] - b.mean[j]).powi(2) <= 1e-20 * a.mean_square(j)
                    && (a.variance(j) - b.variance(j)).abs() <= 1e-6 * a.variance(j)
            };
            a.mean.len() == b.mean.len() && (0..a.mean.len()).all(close)
        };
        self.rows == other.rows && alike(&self.x, &other.x) && alike(&self.y, &other.y)
    }

    /// The number of features.
    pub fn columns(&self) -> usize {
        self.x.mean.len()
    }

    /// The number of targets.
    pub fn targets(&self) -> usize {
        self.y.mean.len()
    }
}
