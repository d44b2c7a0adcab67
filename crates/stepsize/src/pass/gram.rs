//! The covariance of the columns with one another and with the targets, by blocked matrix products.

use faer::Mat;
use serde::{Deserialize, Serialize};

use super::{ColumnStats, Pass, Source, Stage, Summary, check_width, mismatch};
use crate::kernel::{Aligned, LINE, Strided, multiply_add, with_simd};
use crate::linalg::zeros;
use crate::{Data, Float, Matrix, Result, Scaling, large_zeros};

/// Rows in one product. Blocks are added in f64, so single precision never sums more than these.
const BLOCK_ROWS: usize = 256;

const TILE: usize = 16;

/// Below this width the products are too cheap for single precision to pay.
const SINGLE_PRECISION_WIDTH: usize = 128;

/// Sparser rows than this are cheaper entry by entry than by matrix products.
const SPARSE_DENSITY: f64 = 0.15;

/// Sums weight · u vᵀ over the rows, where u = ([x, y] − shift) · scale and v is the part of u from x.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Gram {
    shift: Vec<f64>,
    /// Brings each column near unit size, so that no f32 product overflows or vanishes.
    scale: Vec<f64>,
    mean_weight: f64,
    /// Whether f32 rows too are multiplied in f64.
    double: bool,
}

impl Gram {
    /// For columns under a `scaling`, and one target as it is.
    pub(super) fn about(scaling: &Scaling, mean_weight: f64, double: bool) -> Self {
        let (shift, scale) = ([&scaling.shift[..], &[0.0]].concat(), [&scaling.scale[..], &[1.0]].concat());
        Self { shift, scale, mean_weight, double }
    }

    /// The covariance of the features and then the targets (rows) with the features (columns). Unless
    /// `double`, many columns of f32 are multiplied in f32.
    pub(crate) fn covariance(source: &dyn Source, stats: &ColumnStats, double: bool) -> Result<Mat<f64>> {
        let shift = [stats.x.mean.as_slice(), &stats.y.mean].concat();
        let deviations =
            stats.x.spread.iter().chain(&stats.y.spread).map(|spread| (spread / stats.x.weight).sqrt());
        let deviations: Vec<f64> = deviations.collect();
        let scale = deviations.iter().map(|&size| if size > 0.0 { size.recip() } else { 0.0 }).collect();
        let (width, columns, rows) = (shift.len(), stats.columns(), stats.rows as f64);
        let pass = Pass::Gram(Self { shift, scale, mean_weight: stats.x.weight / rows, double });
        let Summary::Sums(sum) = source.sweep(&pass)? else { return Err(mismatch()) };
        check_width(width * columns, sum.len())?;
        let mut covariance = zeros(width, columns);
        // In tiles, since half of the entries are written across their columns.
        for first in (0..width).step_by(TILE) {
            for j in 0..columns.min(first + TILE) {
                for i in first.max(j)..width.min(first + TILE) {
                    let entry = sum[i * columns + j] / rows * deviations[i] * deviations[j];
                    covariance[(i, j)] = entry;
                    if i < columns {
                        covariance[(j, i)] = entry;
                    }
                }
            }
        }
        Ok(covariance)
    }

    /// The relative error of a `covariance`. The variances are known exactly, so they show the precision
    /// in which the source multiplied.
    pub(crate) fn observed_precision(covariance: &Mat<f64>, stats: &ColumnStats) -> f64 {
        let errors = (0..stats.columns()).map(|j| (covariance[(j, j)] / stats.x.variance(j) - 1.0).abs());
        errors.filter(|error| error.is_finite()).fold(f64::EPSILON, f64::max)
    }

    /// The relative rounding error of the products on this matrix.
    pub(crate) fn precision(x: Matrix) -> f64 {
        match x {
            Matrix::F32(_) if x.columns() >= SINGLE_PRECISION_WIDTH => f32::EPSILON.into(),
            _ => f64::EPSILON,
        }
    }

    pub(super) fn sum(&self, chunk: &Data) -> Result<Vec<f64>> {
        check_width(self.shift.len(), chunk.x.columns() + chunk.targets)?;
        let width = self.shift.len() as f64;
        let row_entries = chunk.x.stored() as f64 / chunk.x.rows().max(1) as f64 + chunk.targets as f64;
        Ok(if chunk.x.is_sparse() && row_entries < SPARSE_DENSITY * width {
            self.sum_sparse(chunk)
        } else if !self.double && Self::precision(chunk.x) > f64::EPSILON {
            self.sum_in::<f32>(chunk)
        } else {
            self.sum_in::<f64>(chunk)
        })
    }

    /// The entries on and below the diagonal, row after row.
    fn sum_in<T: Float>(&self, chunk: &Data) -> Vec<f64> {
        let (width, columns, line) = (self.shift.len(), chunk.x.columns(), 64 / size_of::<T>());
        let (panel, stride) = (3 * line, columns.next_multiple_of(line));
        let depth = if width <= panel { BLOCK_ROWS / 4 } else { BLOCK_ROWS };
        let stage = Stage {
            shift: &self.shift,
            scale: &self.scale,
            unit_weight: Some(self.mean_weight),
            panel,
            depth,
        };
        let mut block = Aligned::<T>::zeros(width.next_multiple_of(panel) * depth);
        let (mut sum, mut rows) = (large_zeros::<f64>(width * stride), Vec::with_capacity(depth));
        let mut counted = (0..chunk.x.rows()).filter(|&i| chunk.weight(i) > 0.0).peekable();
        while counted.peek().is_some() {
            rows.clear();
            rows.extend(counted.by_ref().take(depth));
            stage.write(chunk, &rows, &mut block);
            with_simd!(simd => for column in (0..columns).step_by(panel) {
                let right = (&block[column * depth..], panel);
                for row in (column..width).step_by(LINE) {
                    let values = &block[(row - row % panel) * depth + row % panel..];
                    let left = Strided { values, rows: LINE.min(width - row), depth: rows.len(), row: 1, step: panel };
                    let below_diagonal = (row + LINE - column).next_multiple_of(line).min(panel).min(stride - column);
                    multiply_add(simd, left, right, below_diagonal, (&mut sum[row * stride + column..], stride), &mut ());
                }
            });
        }
        for row in 0..width {
            sum.copy_within(row * stride..row * stride + columns, row * columns);
        }
        sum.truncate(width * columns);
        sum
    }

    /// The same at the cost of the pairs of nonzeros. Columns that are mostly zero are shifted only
    /// afterwards, which loses nothing as their means are smaller than their spreads.
    fn sum_sparse(&self, chunk: &Data) -> Vec<f64> {
        let (width, columns, Self { shift, scale, .. }) = (self.shift.len(), chunk.x.columns(), self);
        let is_late = |j: usize| j < columns && (shift[j] * scale[j]).abs() <= 1.0;
        let late: Vec<f64> = (0..width).map(|j| if is_late(j) { shift[j] * scale[j] } else { 0.0 }).collect();
        let early: Vec<usize> = (0..width).filter(|&j| !is_late(j)).collect();
        let (mut sum, mut means, mut total) = (large_zeros::<f64>(width * columns), vec![0.0; width], 0.0);
        let (mut entries, mut held) = (Vec::new(), vec![0.0; width]);
        for i in (0..chunk.x.rows()).filter(|&i| chunk.weight(i) > 0.0) {
            entries.clear();
            chunk.x.for_each_in_row(i, |j, x| {
                if is_late(j) { entries.push((j, x * scale[j])) } else { held[j] = x }
            });
            held[columns..].copy_from_slice(chunk.y(i));
            entries.extend(early.iter().map(|&j| (j, (std::mem::take(&mut held[j]) - shift[j]) * scale[j])));
            entries.sort_by_key(|entry| entry.0);
            let weight = chunk.weight(i) / self.mean_weight;
            let features = entries.len() - chunk.targets;
            for (count, &(row, value)) in entries.iter().enumerate() {
                let (line, factor) = (&mut sum[row * columns..][..columns], weight * value);
                entries[..features.min(count + 1)]
                    .iter()
                    .for_each(|&(column, other)| line[column] += factor * other);
                means[row] += factor;
            }
            total += weight;
        }
        for (i, line) in sum.chunks_exact_mut(columns).enumerate() {
            (0..columns.min(i + 1))
                .for_each(|j| line[j] += late[i] * (total * late[j] - means[j]) - means[i] * late[j]);
        }
        sum
    }
}
