//! The Hessian without the terms between outputs: whole blocks where they fit, and else their diagonals.
//!
//! The intercept is eliminated from each block exactly, which centres the columns on the rows that have
//! curvature. A large block is made from a sample of those rows (Xu et al., 2016).

use faer::Mat;
use rayon::prelude::*;

use super::objective::{HARD, Objective, Point};
use crate::Result;
use crate::linalg::{Cholesky, column, dot};
use crate::pass::{Block, Curvature};

/// The most columns of a whole block.
const WIDEST: usize = 2048;

/// A sample has this many rows for each column, or else costs about so many products for each value of X.
const ROWS_PER_COLUMN: f64 = 4.0;
const PRODUCTS_PER_VALUE: f64 = 32.0;

/// What a sampled block adds to its diagonal, as a share of it, for the directions that the sample missed.
const SHRINKAGE: f64 = 1e-3;

/// The same for the rounding of a block that was multiplied in f32.
const SINGLE_PRECISION: f64 = 1e-5;

/// The least pivot, as a share of its diagonal entry, that rounding does not explain.
const LEAST_PIVOT: f64 = 1e-12;

struct Factor {
    /// The intercept's curvature.
    total: f64,
    /// The mean of the scaled rows, by their curvature; zeros without an intercept.
    centre: Vec<f64>,
    /// The factors that give the block a unit diagonal.
    scale: Vec<f64>,
    whole: Option<Cholesky>,
}

pub(super) struct Blocks<'a> {
    objective: &'a Objective<'a>,
    /// One for each output, or one for all.
    factors: Vec<Factor>,
}

impl<'a> Blocks<'a> {
    /// The blocks at a point that so many `steps` led to.
    pub fn new(objective: &'a Objective<'a>, point: &Point, steps: usize) -> Result<Self> {
        let (columns, rows) = (objective.stats.columns(), objective.stats.rows as f64);
        let room = objective.stored().max(1 << 21);
        let is_full = columns <= WIDEST && columns * columns <= room;
        let is_shared = steps == 0 || is_full && objective.outputs() * columns * columns > room.max(1 << 23);
        let entries = objective.stored() as f64 / rows;
        // A problem that takes many steps may hinge on directions that a sample blurs.
        let share = match is_full && steps < HARD {
            true => (ROWS_PER_COLUMN * columns as f64 / rows).max(PRODUCTS_PER_VALUE / entries),
            false => 1.0,
        };
        let (at, share) = (objective.judged(&point.weights)?, if share < 1.0 / 3.0 { share } else { 1.0 });
        let shrinkage = match () {
            _ if share < 1.0 => SHRINKAGE,
            _ if is_full && !at.double => SINGLE_PRECISION,
            _ => 0.0,
        };
        let curvature = Curvature { at, scaling: objective.scaling.clone(), is_shared, is_full, share };
        let (intercept, penalty) = (objective.intercept, &objective.penalty);
        let least_pivot = objective.input_rounding.max(LEAST_PIVOT);
        let factor = |Block { total, first, second }: Block| {
            let total = total.max(f64::MIN_POSITIVE);
            let centre: Vec<f64> =
                first.iter().map(|sum| if intercept { sum / total } else { 0.0 }).collect();
            let entry = |i: usize, j: usize| {
                (second[if is_full { i * (i + 1) / 2 + j } else { j }] - first[i] * centre[j]) / rows
            };
            let diagonal =
                |j: usize| entry(j, j).max(0.0) + (shrinkage + LEAST_PIVOT) * total / rows + penalty[j];
            let scale: Vec<f64> = (0..columns).map(|j| diagonal(j).sqrt().recip()).collect();
            let unit = |i: usize, j: usize| if i == j { 1.0 } else { entry(i, j) * scale[i] * scale[j] };
            let whole = is_full.then(|| Cholesky::new(columns, unit, 4.0 * least_pivot));
            Factor { total: total / rows, centre, scale, whole }
        };
        Ok(Self { objective, factors: curvature.gather(&objective.source, factor)? })
    }

    /// The step at which blocks that were made at step `made` are due again. The curvature moves fast at
    /// first, and a diagonal gains little from following it.
    pub fn renewal(&self, made: usize) -> usize {
        2 * made + if self.factors[0].whole.is_some() { 3 } else { 20 }
    }

    fn factor(&self, output: usize) -> &Factor {
        &self.factors[output % self.factors.len()]
    }

    /// The inverse of the blocks times each of some gradients.
    pub fn solve<const N: usize>(&self, gradients: [&[f64]; N]) -> [Vec<f64>; N] {
        let (width, factors) = (self.objective.width(), &self.factors);
        let columns = width - 1;
        let solve = |output: usize| {
            let Factor { total, centre, scale, whole } = &factors[output % factors.len()];
            let own = gradients.map(|gradient| &gradient[output * width..][..width]);
            let mut steps =
                Mat::from_fn(columns, N, |j, n| (own[n][j] - centre[j] * own[n][columns]) * scale[j]);
            if let Some(whole) = whole {
                steps = whole.backward(whole.forward(steps));
            }
            std::array::from_fn(|n| {
                let mut step = Vec::with_capacity(width);
                step.extend(column(steps.as_ref(), n).iter().zip(scale).map(|(step, scale)| step * scale));
                step.push(own[n][columns] / total - dot(centre, &step));
                step
            })
        };
        let outputs = 0..self.objective.outputs();
        let solved: Vec<[Vec<f64>; N]> =
            match factors[0].whole.is_some() && outputs.len() * columns * columns > 1 << 19 {
                true => outputs.into_par_iter().map(solve).collect(),
                false => outputs.map(solve).collect(),
            };
        std::array::from_fn(|n| {
            let mut direction = solved.iter().map(|own| &own[n][..]).collect::<Vec<_>>().concat();
            self.objective.centre(&mut direction);
            direction
        })
    }

    /// A bound on how far the loss is above its least, from its `gradient`; infinite without a ridge.
    ///
    /// The ridge makes the loss strongly convex in the coefficients, so their part is at most ‖g‖² / 2 ridge.
    /// The intercepts' part is their Newton decrement, with room for the outputs' competition.
    pub fn bound(&self, gradient: &[f64]) -> f64 {
        let objective = self.objective;
        let part = |(output, own): (usize, &[f64])| {
            let (Factor { total, centre, .. }, slope) = (self.factor(output), own[own.len() - 1]);
            let term = |((g, centre), &ridge): ((&f64, &f64), &f64)| {
                if ridge > 0.0 { (g.abs() + (centre * slope).abs()).powi(2) / ridge } else { 0.0 }
            };
            let coefficients: f64 = own.iter().zip(centre).zip(&objective.penalty).map(term).sum();
            0.5 * coefficients + objective.outputs() as f64 * slope * slope / total
        };
        match objective.ridge > 0.0 {
            true => gradient.chunks_exact(objective.width()).enumerate().map(part).sum(),
            false => f64::INFINITY,
        }
    }
}
