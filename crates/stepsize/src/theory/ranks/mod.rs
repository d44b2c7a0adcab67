//! Effective ranks from a stream of rows of any width, in bounded memory.
//!
//! Every row adds its squared length to running sums, which give tr H. The angles between rows come
//! from a priority sample (Duffield, Lund and Thorup), which favours long rows and keeps sums over
//! pairs unbiased. Wide rows are kept as two independent count sketches: the product of two rows'
//! inner products in each is unbiased for the square of the true one.

mod estimate;
mod interval;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub use estimate::{Comparison, RankEstimate};
pub use interval::Interval;

use crate::data::with_storage;
use crate::error::require;
use crate::{Error, Float, Matrix, Result, Storage};

/// The sample's inner products and their eigenvalues would take minutes beyond this many rows.
const MAX_CAPACITY: usize = 8192;

/// The sample may hold this many values: 2 GB.
const MAX_KEPT_VALUES: usize = 1 << 28;

/// A thread takes at least this many values at a time.
const PARALLEL_VALUES: usize = 1 << 17;

/// A streaming, mergeable estimator of tr H, tr H², r and R, where H = E[xxᵀ].
///
/// ```
/// use stepsize::{Matrix, theory::RankEstimator};
///
/// let mut estimator = RankEstimator::default();
/// estimator.update(Matrix::row_major(&[3.0, 4.0].repeat(8), 8, 2)?)?;
/// assert!((estimator.estimate()?.big_r.value - 1.0).abs() < 1e-12);
/// # Ok::<(), stepsize::Error>(())
/// ```
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RankEstimator {
    settings: Settings,
    columns: Option<usize>,
    lengths: Lengths,
    /// The rows of highest priority.
    kept: Vec<Kept>,
    /// The highest priority that was turned away.
    threshold: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Settings {
    capacity: usize,
    sketch: usize,
    seed: u64,
}

/// The moments of the rows' squared lengths.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
struct Lengths {
    count: u64,
    mean: f64,
    /// The sum of squares about the mean.
    spread: f64,
}

impl Lengths {
    fn add(&mut self, other: Self) {
        let gap = other.mean - self.mean;
        let share = other.count as f64 / (self.count + other.count).max(1) as f64;
        self.spread += other.spread + gap * gap * self.count as f64 * share;
        self.mean += gap * share;
        self.count += other.count;
    }
}

/// What one read of a row gives.
struct Seen {
    squared_length: f64,
    /// Enters the row's draw, so that streams which will be merged draw independently.
    fingerprint: u64,
}

impl Seen {
    fn rows_of<T: Float>(x: &Storage<T>) -> Vec<Self> {
        let read = |row| {
            let (mut squared_length, mut fingerprint) = (0.0, 0_u64);
            x.for_each_in_row(row, |column, value| {
                let value: f64 = value.into();
                squared_length += value * value;
                fingerprint =
                    fingerprint.wrapping_add((value.to_bits() >> 29).wrapping_mul(2 * column as u64 + 1));
            });
            Self { squared_length, fingerprint }
        };
        (0..x.rows).into_par_iter().with_min_len(PARALLEL_VALUES / x.columns.max(1)).map(read).collect()
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Kept {
    priority: f64,
    squared_length: f64,
    /// The row over its length, or the two sketches of that.
    direction: Vec<f64>,
}

impl Default for RankEstimator {
    /// Keeps 1,024 rows and sketches of 4,096 values: 64 MB at most.
    fn default() -> Self {
        Self::new(1024, 4096, 0).expect("the defaults are in range")
    }
}

impl RankEstimator {
    /// An estimator that keeps up to `capacity` rows. Rows of more than `2 * sketch` columns are
    /// kept as two sketches of `sketch` values. Only estimators with equal settings merge.
    pub fn new(capacity: usize, sketch: usize, seed: u64) -> Result<Self> {
        require!((32..=MAX_CAPACITY).contains(&capacity), "capacity is {capacity}; it must be 32 to 8,192");
        require!(
            sketch >= 16 && sketch <= MAX_KEPT_VALUES / 2 / capacity,
            "sketch is {sketch}; it must be at least 16, and capacity times sketch at most 2^27"
        );
        let settings = Settings { capacity, sketch, seed };
        Ok(Self { settings, columns: None, lengths: Lengths::default(), kept: Vec::new(), threshold: 0.0 })
    }

    /// Takes in some rows. After an error the estimator is as it was.
    pub fn update(&mut self, rows: Matrix) -> Result<()> {
        self.check_columns(rows.columns())?;
        let seen: Vec<Seen> = with_storage!(&rows, x => Seen::rows_of(x));
        if let Some(row) = seen.iter().position(|row| !(0.0..1e120).contains(&row.squared_length)) {
            let number = self.lengths.count + row as u64;
            rows.check_row("X", row, number)?;
            return Err(Error::Invalid(format!("row {number} of X is longer than 1e60; rescale it")));
        }
        self.columns = Some(rows.columns());
        self.sample(rows, &seen);
        Ok(())
    }

    /// Takes in the rows that `other` has seen.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        require!(self.settings == other.settings, "only estimators of one capacity, sketch and seed merge");
        if let Some(columns) = other.columns {
            self.check_columns(columns)?;
            self.columns = other.columns;
        }
        self.lengths.add(other.lengths);
        self.threshold = self.threshold.max(other.threshold);
        self.raise_threshold(other.kept.iter().map(|row| row.priority));
        self.kept.extend(other.kept.iter().filter(|row| row.priority > self.threshold).cloned());
        Ok(())
    }

    fn check_columns(&self, found: usize) -> Result<()> {
        let columns = self.columns.unwrap_or(found);
        require!(columns == found, "these rows have {found} columns but earlier ones had {columns}");
        Ok(())
    }

    fn is_sketched(&self) -> bool {
        self.columns.is_some_and(|columns| columns > 2 * self.settings.sketch)
    }

    fn sample(&mut self, rows: Matrix, seen: &[Seen]) {
        let mut entrants = Vec::new();
        for (row, &Seen { squared_length, fingerprint }) in seen.iter().enumerate() {
            self.lengths.add(Lengths { count: 1, mean: squared_length, spread: 0.0 });
            let draw = mix(mix(mix(self.settings.seed) ^ self.lengths.count) ^ fingerprint);
            let priority = squared_length * 2f64.powi(53) / ((draw >> 11) + 1) as f64;
            if priority > self.threshold {
                entrants.push((row, priority));
            }
        }
        self.raise_threshold(entrants.iter().map(|&(_, priority)| priority));
        let admitted = entrants.par_iter().filter(|&&(_, priority)| priority > self.threshold);
        let admitted: Vec<Kept> = admitted
            .map(|&(row, priority)| {
                let squared_length = seen[row].squared_length;
                let mut direction = with_storage!(&rows, x => self.compress(x, row));
                direction.iter_mut().for_each(|value| *value /= squared_length.sqrt());
                Kept { priority, squared_length, direction }
            })
            .collect();
        self.kept.extend(admitted);
    }

    /// Raises the threshold until the kept rows and the entrants above it fit the capacity.
    fn raise_threshold(&mut self, entrants: impl Iterator<Item = f64>) {
        let mut all: Vec<f64> = self.kept.iter().map(|row| row.priority).chain(entrants).collect();
        if all.len() > self.settings.capacity {
            let first_out = *all.select_nth_unstable_by(self.settings.capacity, |a, b| b.total_cmp(a)).1;
            self.threshold = self.threshold.max(first_out);
        }
        self.kept.retain(|row| row.priority > self.threshold);
    }

    /// The row itself, or its two sketches side by side.
    fn compress<T: Float>(&self, x: &Storage<T>, row: usize) -> Vec<f64> {
        let Settings { sketch, seed, .. } = self.settings;
        let mut out = vec![0.0; x.columns.min(2 * sketch)];
        if self.is_sketched() {
            let salt = mix(seed);
            x.for_each_in_row(row, |column, value| {
                let (hash, value): (u64, f64) = (mix(salt ^ column as u64), value.into());
                for (offset, bits) in [(0, hash >> 32), (sketch, hash & 0xffff_ffff)] {
                    let signed = f64::from_bits(value.to_bits() ^ (bits << 63));
                    out[offset + ((bits * sketch as u64) >> 32) as usize] += signed;
                }
            });
        } else {
            x.for_each_in_row(row, |column, value| out[column] = value.into());
        }
        out
    }
}

/// The output function of SplitMix64: a hash whose bits all look independent.
#[inline(always)]
fn mix(key: u64) -> u64 {
    let z = key.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}
