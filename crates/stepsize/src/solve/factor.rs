//! The pseudo-inverse of the Hessian, as accurate as a QR decomposition of the rows.
//!
//! A Gram matrix squares the condition number, so its Cholesky factor is trusted only on the
//! directions that it resolves well. The few others are made orthogonal to those and measured again on
//! the rows, where they are either factored in turn or shown to be null.

use faer::{Mat, MatRef};

use super::problem::Problem;
use crate::Result;
use crate::linalg::{dot, inverse_cholesky, product, pseudo_inverse, scale_rows};

/// A factor is trusted while the rounding in its matrix can change it by less than this share.
const TRUSTED_ERROR: f64 = 0.03;

/// A direction is null if its products with the rows are within this many roundings of zero.
const NULL_ROUNDINGS: f64 = 1e3;

const MAX_ROUNDS: usize = 40;

/// The inverse Cholesky factor of a symmetric matrix with a unit diagonal, known to `precision`,
/// without the columns that depend on earlier ones as far as that precision can tell; and those columns.
pub(super) fn trusted_inverse(matrix: MatRef<f64>, precision: f64) -> (Mat<f64>, Vec<usize>) {
    let mut least_pivot = (100.0 * precision).clamp(1e-9, 0.5);
    loop {
        let (inverse, dependent) = inverse_cholesky(matrix, least_pivot);
        let trusted = |squared_norm: f64| precision * squared_norm <= TRUSTED_ERROR;
        // Errors of random sign add up to a matrix whose norm grows as the root of its size.
        let growth = (matrix.nrows() as f64).sqrt();
        if trusted(inverse.squared_norm_l2())
            || least_pivot == 0.5
            || trusted(growth * top_square(inverse.as_ref()))
        {
            return (inverse, dependent);
        }
        least_pivot = (10.0 * least_pivot).min(0.5);
    }
}

/// The same as a basis W with Wᵀ A W = I.
pub(super) fn whiten(matrix: MatRef<f64>, precision: f64) -> (Mat<f64>, Vec<usize>) {
    let (inverse, dependent) = trusted_inverse(matrix, precision);
    let kept: Vec<usize> = (0..matrix.nrows()).filter(|j| dependent.binary_search(j).is_err()).collect();
    (pick(inverse.transpose(), &kept), dependent)
}

/// About the largest squared singular value, by the power method from the row of the least pivot.
fn top_square(matrix: MatRef<f64>) -> f64 {
    let weakest = (0..matrix.nrows())
        .map(|i| (matrix[(i, i)], i))
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map_or(0, |row| row.1);
    let mut vector = Mat::from_fn(matrix.nrows(), 1, |i, _| f64::from(i == weakest) + 0.1 * (i as f64).sin());
    for _ in 0..8 {
        let unit = &vector / vector.norm_l2();
        vector = product(matrix, product(matrix.transpose(), unit.as_ref()).as_ref());
    }
    vector.norm_l2()
}

fn pick(matrix: MatRef<f64>, columns: &[usize]) -> Mat<f64> {
    Mat::from_fn(matrix.nrows(), columns.len(), |i, k| matrix[(i, columns[k])])
}

pub(super) struct Factor {
    /// W, with Wᵀ H W = I.
    basis: Mat<f64>,
    /// The null directions N, and the map from coefficients to the multiples of N in them.
    null: Option<(Mat<f64>, Mat<f64>)>,
    /// Whether every direction was settled.
    pub(super) complete: bool,
}

impl Factor {
    /// From the Hessian on the unit scale, known to `precision`.
    pub(super) fn new(problem: &Problem, hessian: MatRef<f64>, precision: f64) -> Result<Self> {
        let (columns, unit) = (problem.columns(), problem.unit_scale());
        let (mut basis, mut dependent) = whiten(hessian, precision);
        dependent.retain(|&j| unit[j] > 0.0);
        let overlap = product(basis.transpose(), pick(hessian, &dependent).as_ref());
        let axes = Mat::from_fn(columns, dependent.len(), |i, k| f64::from(i == dependent[k]));
        let mut open = axes - product(basis.as_ref(), overlap.as_ref());
        scale_rows(&mut basis, &unit);
        scale_rows(&mut open, &unit);
        let mut null = Mat::zeros(columns, 0);
        for _ in 0..MAX_ROUNDS {
            if open.ncols() == 0 {
                break;
            }
            open = settle(problem, open, &mut basis, &mut null)?;
        }
        let null = (null.ncols() > 0).then(|| least_norm_map(problem, null)).transpose()?;
        Ok(Self { basis, null, complete: open.ncols() == 0 })
    }

    pub(super) fn rank(&self) -> usize {
        self.basis.ncols()
    }

    /// H⁺ g for each column g, and gᵀ H⁺ g.
    pub(super) fn apply(&self, gradient: MatRef<f64>) -> (Mat<f64>, Vec<f64>) {
        let whitened = product(self.basis.transpose(), gradient);
        let mut step = product(self.basis.as_ref(), whitened.as_ref());
        if let Some((null, multiples)) = &self.null {
            step -= product(null.as_ref(), product(multiples.as_ref(), step.as_ref()).as_ref());
        }
        (step, whitened.col_iter().map(|column| column.squared_norm_l2()).collect())
    }
}

/// Measures the `open` directions in one pass, moves those that it can to `basis` or `null`, and
/// returns the rest.
fn settle(
    problem: &Problem,
    mut open: Mat<f64>,
    basis: &mut Mat<f64>,
    null: &mut Mat<f64>,
) -> Result<Mat<f64>> {
    let measured = problem.measure(open.as_ref(), vec![None; open.ncols()], true)?;
    let overlap = product(basis.transpose(), measured.gradient.as_ref());
    let inner = product(open.transpose(), measured.gradient.as_ref())
        - product(overlap.transpose(), overlap.as_ref());
    let sizes: Vec<f64> =
        (0..problem.columns()).map(|j| problem.moments[j] + problem.scaling.shift[j].powi(2)).collect();
    let (mut nulls, mut ready, mut waiting, mut precision) =
        (Vec::new(), Vec::new(), Vec::new(), f64::EPSILON);
    for k in 0..open.ncols() {
        let squares: Vec<f64> = open.col(k).iter().map(|w| w * w).collect();
        let rounding = f64::EPSILON * (dot(&squares, &sizes) / (2.0 * measured.loss[k])).sqrt();
        let leak = overlap.col(k).squared_norm_l2() / (2.0 * measured.loss[k]);
        if NULL_ROUNDINGS * rounding >= 1.0 {
            nulls.push(k);
        } else if leak < 1e-4 {
            precision = precision.max(rounding).max(TRUSTED_ERROR * leak);
            ready.push(k);
        } else {
            waiting.push(k);
        }
    }
    open -= product(basis.as_ref(), overlap.as_ref());
    *null = faer::concat![[null.as_ref(), pick(open.as_ref(), &nulls)]];

    let lengths: Vec<f64> = ready.iter().map(|&k| inner[(k, k)].sqrt().recip()).collect();
    let inner =
        Mat::from_fn(ready.len(), ready.len(), |a, b| inner[(ready[a], ready[b])] * lengths[a] * lengths[b]);
    let (mut mix, dependent) = whiten(inner.as_ref(), precision);
    scale_rows(&mut mix, &lengths);
    *basis = faer::concat![[basis.as_ref(), product(pick(open.as_ref(), &ready).as_ref(), mix.as_ref())]];
    waiting.extend(dependent.iter().map(|&a| ready[a]));
    Ok(pick(open.as_ref(), &waiting))
}

/// N, and the map from w to the c for which w − N c has least norm.
fn least_norm_map(problem: &Problem, mut null: Mat<f64>) -> Result<(Mat<f64>, Mat<f64>)> {
    // Rounding on a column that takes no part would, in small enough units, outweigh those that do.
    let sizes: Vec<f64> = problem.moments.iter().map(|moment| moment.sqrt()).collect();
    let inverse_scale: Vec<f64> = problem.scaling.scale.iter().map(|scale| scale.recip()).collect();
    for k in 0..null.ncols() {
        let direction = null.col_as_slice_mut(k);
        let largest = direction.iter().zip(&sizes).map(|(w, size)| (w * size).abs()).fold(0.0, f64::max);
        direction
            .iter_mut()
            .zip(&sizes)
            .filter(|(w, size)| (**w * *size).abs() < 1e-13 * largest)
            .for_each(|(w, _)| *w = 0.0);
        let length =
            direction.iter().zip(&inverse_scale).map(|(w, scale)| (w * scale).abs()).fold(0.0, f64::max);
        direction.iter_mut().for_each(|w| *w /= length);
    }
    let mut scaled = null.clone();
    scale_rows(&mut scaled, &inverse_scale);
    let inverse = pseudo_inverse(scaled.as_ref())?;
    Ok((null, Mat::from_fn(inverse.nrows(), inverse.ncols(), |k, j| inverse[(k, j)] * inverse_scale[j])))
}
