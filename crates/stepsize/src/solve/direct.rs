//! The direct method: factor the Gram matrix, then refine against the rows until only rounding is left.
//!
//! Tall data factors XᵀX and works from any source. Wide data in memory factors XXᵀ.

use faer::{Mat, MatRef};

use super::factor::{Factor, trusted_factor};
use super::problem::{Answer, Problem};
use crate::linalg::{gram_of_rows, scale_rows};
use crate::pass::{Gram, Product, predictions};
use crate::{Coefficients, Data, Float, Result, Scaling};

/// Refinement goes on to this relative excess whatever the tolerance, as the passes cost little.
const POLISHED: f64 = 1e-18;

const MAX_REFINEMENTS: usize = 12;

/// The answer and the rank, from the columns' Gram matrix.
pub(super) fn by_columns(problem: &Problem) -> Result<(Answer, usize)> {
    let covariance = problem.covariance()?;
    let precision = Gram::observed_precision(covariance, &problem.stats);
    let factor = Factor::new(problem, covariance.as_ref(), precision)?;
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
    // With a ridge no rank is at stake, and refinement shows whether single precision was enough.
    if Gram::precision(data.x) > f64::EPSILON && problem.ridge > 0.0 {
        let single = by_rows_in::<f32>(problem, data, intercept)?;
        if single.as_ref().is_some_and(|answer| problem.worst(answer) <= POLISHED.min(problem.tol)) {
            return Ok(single);
        }
    }
    by_rows_in::<f64>(problem, data, intercept)
}

/// The same with K formed in `T`.
fn by_rows_in<T: Float>(problem: &Problem, data: &Data, intercept: bool) -> Result<Option<Answer>> {
    problem.spend(1)?;
    let rows: Vec<usize> = (0..data.x.rows()).filter(|&i| data.weight(i) > 0.0).collect();
    let (count, scale, trace) = (rows.len(), problem.own_scale(), problem.trace());
    // Rows of unit size keep f32 in range.
    let shrunk: Vec<f64> = scale.iter().map(|scale| scale / trace.sqrt()).collect();
    let kernel = gram_of_rows(MatRef::from_row_major_slice(
        &problem.copy_rows::<T>(data, &rows, &shrunk),
        count,
        scale.len(),
    ));
    let roots: Vec<f64> = rows.iter().map(|&i| (data.weight(i) / problem.stats.x.weight).sqrt()).collect();
    let y =
        Mat::from_fn(count, problem.targets(), |i, t| (data.y(rows[i])[t] - problem.y_centre[t]) * roots[i]);

    // Centring makes `roots` a null vector of K. y has no part along it, so any eigenvalue will do.
    let filler = f64::from(intercept) * trace / count as f64;
    let entry = |i: usize, j: usize| {
        trace * kernel(i, j) + filler * roots[i] * roots[j] + problem.ridge * f64::from(i == j)
    };
    let unit: Vec<f64> = (0..count).map(|i| entry(i, i).max(f64::MIN_POSITIVE).sqrt().recip()).collect();
    let factor = trusted_factor(count, |i, j| entry(i, j) * unit[i] * unit[j], f64::EPSILON);
    if !factor.skipped.is_empty() {
        return Ok(None);
    }

    let (mut dual, mut coef) =
        (Mat::<f64>::zeros(count, y.ncols()), Mat::<f64>::zeros(scale.len(), y.ncols()));
    let polished = if size_of::<T>() == 4 { POLISHED } else { POLISHED * POLISHED.sqrt() };
    let (mut gap, mut previous, mut refinements) = (y.clone(), f64::INFINITY, 0);
    loop {
        refinements += 1;
        scale_rows(&mut gap, &unit);
        let mut step = factor.backward(factor.forward(gap));
        scale_rows(&mut step, &unit);
        coef += combine_rows(problem, data, &rows, |i, t| step[(i, t)] / roots[i])?;
        dual += step;
        let Coefficients { coef: lists, intercept } = problem.coefficients(&coef);
        let fitted = predictions(data.x, &lists, &intercept);
        let residual = Mat::from_fn(count, y.ncols(), |i, t| {
            (data.y(rows[i])[t] - fitted[rows[i] * y.ncols() + t]) * roots[i]
        });
        gap = &residual - &dual * problem.ridge;
        let loss = |t| 0.5 * residual.col(t).squared_norm_l2() + problem.penalty_loss(&lists[t]);
        let excess = gap.col_iter().map(|gap| 0.5 * gap.squared_norm_l2()).collect();
        let answer = Answer { coef: coef.clone(), loss: (0..y.ncols()).map(loss).collect(), excess };
        let worst = problem.worst(&answer);
        if worst <= polished.min(problem.tol) || worst > previous / 4.0 || refinements == MAX_REFINEMENTS {
            return Ok(Some(answer));
        }
        previous = worst;
    }
}

/// For each target, the weighted mean of `rows`, each centred and times its `factor`, as coefficients.
fn combine_rows(
    problem: &Problem,
    data: &Data,
    rows: &[usize],
    factor: impl Fn(usize, usize) -> f64,
) -> Result<Mat<f64>> {
    problem.spend(2)?;
    let (targets, Scaling { shift, scale }) = (data.targets, &problem.scaling);
    let mut y = vec![0.0; data.y.len()];
    for (i, row) in rows.iter().enumerate() {
        (0..targets).for_each(|t| y[row * targets + t] = -factor(i, t));
    }
    let coef = vec![vec![0.0; shift.len()]; targets];
    let sum = Product { coef, intercept: vec![0.0; targets], target: (0..targets).map(Some).collect() }
        .gather(&Data { y: &y, ..*data }, true)?;
    Ok(Mat::from_fn(shift.len(), targets, |j, t| {
        let gain = scale[j] * scale[j] * f64::from(problem.moments[j] > 0.0);
        (sum.gradient[t][j] - shift[j] * sum.residual[t]) / problem.stats.x.weight * gain
    }))
}
