//! The direct method: factor the Gram matrix, then refine against the rows until only rounding is left.
//!
//! Tall data factors XᵀX and works from any source. Wide data in memory factors XXᵀ.

use faer::{Mat, MatRef};

use super::factor::{Factor, whiten};
use super::problem::{Answer, Problem};
use crate::linalg::{gram_of_rows, product, scale_rows};
use crate::{Data, Result};

/// Refinement goes on to this relative excess whatever the tolerance, as the passes cost little.
const POLISHED: f64 = 1e-18;

const MAX_REFINEMENTS: usize = 12;

/// The answer and the rank, from the columns' Gram matrix.
pub(super) fn by_columns(problem: &Problem) -> Result<(Answer, usize)> {
    let (columns, stats) = (problem.columns(), &problem.stats);
    let covariance = problem.covariance(problem.source)?;
    // The variances are known exactly, so they show the precision in which the source multiplied.
    let errors = (0..columns).map(|j| (covariance[(j, j)] / stats.x.variance(j) - 1.0).abs());
    let precision = errors.fold(f64::EPSILON, f64::max);
    let factor = Factor::new(
        problem,
        problem.hessian(covariance.as_ref(), &problem.unit_scale()).as_ref(),
        precision,
    )?;
    let mut coef = factor.apply(right_sides(problem, covariance.as_ref()).as_ref()).0;

    let (mut previous, mut refinements) = (f64::INFINITY, 0);
    loop {
        let measured = problem.measure_fit(coef.as_ref())?;
        // gᵀH⁺g is twice the excess, which leaves room for the factor's own error.
        let (step, twice) = factor.apply(measured.gradient.as_ref());
        let bounds = twice
            .iter()
            .zip(&measured.loss)
            .map(|(twice, &loss)| if factor.complete { twice.min(loss) } else { loss });
        let mut answer = Answer { coef, excess: bounds.collect(), loss: measured.loss };
        let worst = problem.worst(&answer);
        refinements += 1;
        if worst > previous / 4.0 || refinements == MAX_REFINEMENTS {
            return Ok((answer, factor.rank()));
        }
        answer.coef -= step;
        if worst <= POLISHED.min(problem.tol) {
            return Ok((answer, factor.rank()));
        }
        (coef, previous) = (answer.coef, worst);
    }
}

/// E[x y] about the problem's centres, for each target.
pub(super) fn right_sides(problem: &Problem, covariance: MatRef<f64>) -> Mat<f64> {
    let (columns, stats) = (problem.columns(), &problem.stats);
    Mat::from_fn(columns, problem.targets(), |j, t| {
        let offsets = (stats.x.mean[j] - problem.scaling.shift[j]) * (stats.y.mean[t] - problem.y_centre[t]);
        covariance[(j, columns + t)] + offsets
    })
}

/// The answer from the rows' Gram matrix K = ZZᵀ: w = Zᵀa, where (K + ridge) a = y.
/// There is none if the rows are dependent, or nearly so.
pub(super) fn by_rows(problem: &Problem, data: &Data, intercept: bool) -> Result<Option<Answer>> {
    problem.spend(1)?;
    let rows: Vec<usize> = (0..data.x.rows()).filter(|&i| data.weight(i) > 0.0).collect();
    let (count, scale) = (rows.len(), problem.own_scale());
    let copy = problem.copy_rows::<f64>(data, &rows, &scale);
    let z = MatRef::from_row_major_slice(&copy, count, scale.len());
    let roots: Vec<f64> = rows.iter().map(|&i| (data.weight(i) / problem.stats.x.weight).sqrt()).collect();
    let y =
        Mat::from_fn(count, problem.targets(), |i, t| (data.y(rows[i])[t] - problem.y_centre[t]) * roots[i]);

    // Centring makes `roots` a null vector of K. y has no part along it, so any eigenvalue will do.
    let filler = f64::from(intercept) * problem.trace() / count as f64;
    let kernel = gram_of_rows(z);
    let entry = |i: usize, j: usize| {
        kernel[(i, j)] + filler * roots[i] * roots[j] + problem.ridge * f64::from(i == j)
    };
    let unit: Vec<f64> = (0..count).map(|i| entry(i, i).max(f64::MIN_POSITIVE).sqrt().recip()).collect();
    let (mut basis, dependent) =
        whiten(Mat::from_fn(count, count, |i, j| entry(i, j) * unit[i] * unit[j]).as_ref(), f64::EPSILON);
    if !dependent.is_empty() {
        return Ok(None);
    }
    scale_rows(&mut basis, &unit);

    let (mut dual, mut coef) =
        (Mat::<f64>::zeros(count, y.ncols()), Mat::<f64>::zeros(scale.len(), y.ncols()));
    let (mut gap, mut previous, mut refinements) = (y.clone(), f64::INFINITY, 0);
    loop {
        refinements += 1;
        let step = product(basis.as_ref(), product(basis.transpose(), gap.as_ref()).as_ref());
        coef += product(z.transpose(), step.as_ref());
        dual += step;
        let residual = &y - product(z, coef.as_ref());
        gap = &residual - &dual * problem.ridge;
        let loss =
            |t| 0.5 * (residual.col(t).squared_norm_l2() + problem.ridge * coef.col(t).squared_norm_l2());
        let excess = gap.col_iter().map(|gap| 0.5 * gap.squared_norm_l2()).collect();
        let mut answer = Answer { coef: coef.clone(), loss: (0..y.ncols()).map(loss).collect(), excess };
        let worst = problem.worst(&answer);
        if worst <= (POLISHED * POLISHED.sqrt()).min(problem.tol)
            || worst > previous / 4.0
            || refinements == MAX_REFINEMENTS
        {
            scale_rows(&mut answer.coef, &scale);
            return Ok(Some(answer));
        }
        previous = worst;
    }
}
