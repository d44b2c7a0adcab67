//! The covariance of the columns and targets, by blocked matrix products.

use faer::{Accum, Mat, MatMut, MatRef};
use serde::{Deserialize, Serialize};

use super::{ColumnStats, Pass, Source, Summary, check_width, mismatch};
use crate::data::with_storage;
use crate::{Data, Float, Matrix, Result};

/// Rows in one product. Blocks are added in f64, so single precision never sums more than these.
const BLOCK_ROWS: usize = 512;

/// Below this width the products are too cheap for single precision to pay.
const SINGLE_PRECISION_WIDTH: usize = 128;

/// Sums weight · u uᵀ over the rows, where u = ([x, y] − shift) · scale.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Gram {
    shift: Vec<f64>,
    /// Brings each column near unit size, so that no f32 product overflows or vanishes.
    scale: Vec<f64>,
    mean_weight: f64,
}

impl Gram {
    /// The covariance matrix of the features followed by the targets.
    pub(crate) fn covariance(source: &dyn Source, stats: &ColumnStats) -> Result<Mat<f64>> {
        let shift = [stats.x.mean.as_slice(), &stats.y.mean].concat();
        let deviations =
            stats.x.spread.iter().chain(&stats.y.spread).map(|spread| (spread / stats.x.weight).sqrt());
        let deviations: Vec<f64> = deviations.collect();
        let scale = deviations.iter().map(|&size| if size > 0.0 { size.recip() } else { 0.0 }).collect();
        let (width, rows) = (shift.len(), stats.rows as f64);
        let pass = Pass::Gram(Self { shift, scale, mean_weight: stats.x.weight / rows });
        let Summary::Gram(sum) = source.sweep(&pass)? else { return Err(mismatch()) };
        check_width(width * width, sum.len())?;
        Ok(Mat::from_fn(width, width, |i, j| {
            sum[i.min(j) * width + i.max(j)] / rows * deviations[i] * deviations[j]
        }))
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
        Ok(match chunk.x {
            Matrix::F32(_) if self.shift.len() > SINGLE_PRECISION_WIDTH => self.sum_in::<f32>(chunk),
            _ => self.sum_in::<f64>(chunk),
        })
    }

    /// The lower triangle, column after column.
    fn sum_in<T: Float>(&self, chunk: &Data) -> Vec<f64> {
        let (width, columns) = (self.shift.len(), chunk.x.columns());
        let counted: Vec<usize> = (0..chunk.x.rows()).filter(|&i| chunk.weight(i) > 0.0).collect();
        let mut block = vec![T::default(); BLOCK_ROWS.min(counted.len()) * width];
        let (mut row, mut part) = (vec![0.0; width], vec![T::default(); width * width]);
        let mut sum = vec![0.0; width * width];
        pulp::Arch::new().dispatch(
            #[inline(always)]
            || {
                for rows in counted.chunks(BLOCK_ROWS) {
                    for (&i, out) in rows.iter().zip(block.chunks_exact_mut(width)) {
                        with_storage!(&chunk.x, x => x.write_row(i, &self.shift, &mut row[..columns]));
                        for (j, y) in (columns..).zip(chunk.y(i)) {
                            row[j] = y - self.shift[j];
                        }
                        let root = (chunk.weight(i) / self.mean_weight).sqrt();
                        for ((out, value), scale) in out.iter_mut().zip(&row).zip(&self.scale) {
                            *out = T::from_f64(value * scale * root);
                        }
                    }
                    T::lower_gram(
                        MatMut::from_column_major_slice_mut(&mut part, width, width),
                        Accum::Replace,
                        MatRef::from_column_major_slice(&block[..rows.len() * width], width, rows.len()),
                    );
                    for j in 0..width {
                        let lower = j * width + j..(j + 1) * width;
                        sum[lower.clone()]
                            .iter_mut()
                            .zip(&part[lower])
                            .for_each(|(sum, &x)| *sum += x.into());
                    }
                }
            },
        );
        sum
    }
}
