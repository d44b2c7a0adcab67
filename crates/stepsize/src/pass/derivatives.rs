//! The value, the gradient and the curvature of any loss, at one model.

use std::array::from_fn;

use rand::{RngExt, SeedableRng};
use rand_xoshiro::SplitMix64;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::outputs::{Planes, sweep};
use super::{Gram, Moments, Pass, Source, Summary, check_width, mismatch, squared_norms};
use crate::kernel::lanes::{Lanes, WIDTH};
use crate::kernel::{Number, with_simd};
use crate::loss::likeliest;
use crate::{Coefficients, Data, Loss, Result, Scaling, large_zeros};

/// A model under a loss.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Judged {
    pub(crate) model: Coefficients,
    pub(crate) loss: Loss,
    /// The label of each class, if the targets are classes.
    pub(crate) classes: Option<Vec<f64>>,
    /// Whether f32 rows too are multiplied in f64.
    pub(crate) double: bool,
    /// Row weights are divided by this, so that single precision holds them.
    pub(crate) mean_weight: f64,
}

/// Weighted sums over the rows, with r the derivative of a row's loss in each output.
pub(crate) struct Slope {
    pub loss: f64,
    /// The weight of the rows that are not put in their own class.
    pub mistakes: f64,
    /// Σ r for each output.
    pub residual: Vec<f64>,
    /// Σ r x, output after output.
    pub gradient: Vec<f64>,
}

impl Judged {
    pub(crate) fn slope(self, source: &dyn Source) -> Result<Slope> {
        let outputs = self.model.intercept.len();
        let Summary::Sums(mut sums) = source.sweep(&Pass::Slope(self))? else { return Err(mismatch()) };
        let gradient = sums.split_off(2 + outputs);
        Ok(Slope { loss: sums[0], mistakes: sums[1], residual: sums.split_off(2), gradient })
    }

    fn check(&self, chunk: &Data) -> Result<()> {
        check_width(if self.classes.is_some() { 1 } else { self.model.intercept.len() }, chunk.targets)?;
        self.model.coef.iter().try_for_each(|coef| check_width(coef.len(), chunk.x.columns()))
    }

    /// Calls `visit(outputs, y, weights)` on a block's rows, eight at a time. It replaces the outputs, which are
    /// then multiplied by the weights.
    #[inline(always)]
    fn by_lanes(&self, block: &Data, planes: Planes, mut visit: impl FnMut(&mut [Lanes], &[Lanes], Lanes)) {
        let mut outputs = vec![Lanes::ZERO; self.model.intercept.len()];
        let mut y = vec![Lanes::ZERO; block.targets];
        for first in (0..block.x.rows()).step_by(WIDTH) {
            let (count, mut weights) = (WIDTH.min(block.x.rows() - first), Lanes::ZERO);
            y.fill(Lanes::ZERO);
            for i in 0..count {
                // A row of weight 0 may hold anything.
                if block.weight(first + i) > 0.0 {
                    weights[i] = block.weight(first + i) / self.mean_weight;
                    for (y, &target) in y.iter_mut().zip(block.y(first + i)) {
                        let class =
                            |labels: &Vec<f64>| labels.partition_point(|&label| label < target) as f64;
                        y[i] = self.classes.as_ref().map_or(target, class);
                    }
                }
            }
            for (k, z) in outputs.iter_mut().enumerate() {
                let plane = &planes.values[k * planes.length + first..];
                let found =
                    plane.first_chunk().copied().unwrap_or_else(|| from_fn(|i| plane[i.min(count - 1)]));
                *z = Lanes::new(found).zip(weights, |z, weight| if weight > 0.0 { z } else { 0.0 });
            }
            visit(&mut outputs, &y, weights);
            for (k, &z) in outputs.iter().enumerate() {
                let (plane, factors) = (&mut planes.values[k * planes.length + first..], z * weights);
                match count {
                    WIDTH => plane[..WIDTH].copy_from_slice(&*factors),
                    _ => plane[..count].copy_from_slice(&factors[..count]),
                }
            }
        }
    }

    /// The fields of a [`Slope`], one after another.
    pub(super) fn sum(&self, chunk: &Data) -> Result<Vec<f64>> {
        self.check(chunk)?;
        let (outputs, is_class) = (self.model.intercept.len(), self.classes.is_some());
        let (mut sums, mut totals) =
            (vec![0.0; 2 + outputs * (1 + chunk.x.columns())], vec![Lanes::ZERO; 2 + outputs]);
        sweep(&self.model, chunk, self.double, &mut sums[2 + outputs..], &mut |block, _, planes| {
            with_simd!(_simd => self.by_lanes(block, planes, #[inline(always)] |z, y, weights| {
                totals[0] += self.loss.value(z, y) * weights;
                if is_class {
                    totals[1] += weights - (likeliest(z) - y[0]).indicator(0.0) * weights;
                }
                self.loss.gradient(z, y);
                for (total, &residual) in totals[2..].iter_mut().zip(&*z) {
                    *total += residual * weights;
                }
            }))
        });
        sums.iter_mut().zip(totals).for_each(|(sum, total)| *sum = total.sum());
        Ok(sums)
    }
}

/// The moments of the scaled rows, weighted by a loss's second derivative h in each output.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Curvature {
    pub(crate) at: Judged,
    pub(crate) scaling: Scaling,
    /// Whether there is one block for all outputs, by their mean h.
    pub(crate) is_shared: bool,
    /// Whether the products of different columns are wanted too.
    pub(crate) is_full: bool,
    /// The share of the rows that give those, drawn by h and by their length.
    pub(crate) share: f64,
}

/// The sums of one output, with u a scaled row.
pub(crate) struct Block<'a> {
    /// Σ h.
    pub total: f64,
    /// Σ h u.
    pub first: &'a [f64],
    /// Σ h u uᵀ on and below the diagonal, row after row; or the diagonal alone.
    pub second: &'a [f64],
}

impl Curvature {
    pub(super) fn blocks(&self) -> usize {
        if self.is_shared { 1 } else { self.at.model.intercept.len() }
    }

    pub(super) fn block_length(&self) -> usize {
        let columns = self.scaling.scale.len();
        1 + columns + if self.is_full { columns * (columns + 1) / 2 } else { columns }
    }

    /// Runs the pass, and gives what `take` makes of each block.
    pub(crate) fn gather<T: Send>(
        self,
        source: &dyn Source,
        take: impl Fn(Block) -> T + Sync,
    ) -> Result<Vec<T>> {
        let (length, columns) = (self.block_length(), self.scaling.scale.len());
        let Summary::Sums(sums) = source.sweep(&Pass::Curvature(self))? else { return Err(mismatch()) };
        let block = |sums: &[f64]| {
            let (second, first) = sums[..length - 1].split_at(length - 1 - columns);
            take(Block { total: sums[length - 1], first, second })
        };
        Ok(if length < 1 << 14 {
            sums.chunks_exact(length).map(block).collect()
        } else {
            sums.par_chunks_exact(length).map(block).collect()
        })
    }

    /// For each block, its second moments, its first and its total.
    pub(super) fn sum(&self, chunk: &Data, first_row: u64) -> Result<Vec<f64>> {
        self.at.check(chunk)?;
        let (rows, blocks, outputs) = (chunk.x.rows(), self.blocks(), self.at.model.intercept.len());
        let (mut weights, part) = (vec![0.0; blocks * rows], blocks as f64 / outputs as f64);
        sweep(
            &self.at.model,
            chunk,
            self.at.double,
            &mut [],
            &mut |block, first, Planes { values, length }| {
                with_simd!(_simd => self.at.by_lanes(block, Planes { values: &mut *values, length }, #[inline(always)] |z, y, _| {
                    self.at.loss.second_derivatives(z, y)
                }));
                for (k, plane) in values.chunks_exact(length).enumerate() {
                    let own = &mut weights[k % blocks * rows + first..][..block.x.rows()];
                    own.iter_mut().zip(plane).for_each(|(weight, h)| *weight += part * h);
                }
            },
        );
        let (Scaling { shift, scale }, ones) = (&self.scaling, vec![1.0; rows]);
        // A row with a rare column is long, and so is seldom missed.
        let lengths = if self.share < 1.0 {
            squared_norms(chunk, &self.scaling, shift.len() as f64)
        } else {
            Vec::new()
        };
        let mut sums = large_zeros(blocks * self.block_length());
        for (k, (weights, sums)) in
            weights.chunks_exact_mut(rows.max(1)).zip(sums.chunks_exact_mut(self.block_length())).enumerate()
        {
            let mean = weights.iter().sum::<f64>() / chunk.counted().count().max(1) as f64;
            if self.share < 1.0 {
                let mut random = SplitMix64::seed_from_u64(first_row ^ (k as u64) << 48);
                let all: f64 = weights.iter().zip(&lengths).map(|(h, length)| h * length).sum();
                let least = all / (self.share * rows as f64);
                for (h, length) in weights.iter_mut().zip(&lengths) {
                    let chance = (*h * length / least).min(1.0);
                    *h = if random.random::<f64>() < chance && *h > 0.0 { *h / chance } else { 0.0 };
                }
            }
            let weighted = Data { y: &ones, targets: 1, weights: Some(weights), ..*chunk };
            let (total, sums) = sums.split_last_mut().expect("a block has a total");
            *total = weighted.total_weight();
            if *total == 0.0 {
                continue;
            }
            if self.is_full {
                // The products with a target of ones are the first moments.
                let products = Gram::about(&self.scaling, mean, self.at.double).sum(&weighted)?;
                let lower = products
                    .chunks_exact(shift.len())
                    .enumerate()
                    .flat_map(|(i, row)| row.iter().take(i + 1));
                sums.iter_mut().zip(lower).for_each(|(sum, product)| *sum = mean * product);
            } else {
                let (moments, (second, first)) =
                    (Moments::of_features(&weighted), sums.split_at_mut(shift.len()));
                for j in 0..shift.len() {
                    let centre = (moments.mean[j] - shift[j]) * scale[j];
                    first[j] = *total * centre;
                    second[j] = moments.spread[j] * scale[j] * scale[j] + first[j] * centre;
                }
            }
        }
        Ok(sums)
    }
}
