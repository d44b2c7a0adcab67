//! The direct method for tall data from any source: factor XᵀX, then refine against the rows until
//! only rounding is left.

use faer::{Mat, MatRef};

use super::factor::Factor;
use super::problem::{Answer, Problem};
use crate::Result;
use crate::pass::Gram;

/// Refinement goes on to this relative excess whatever the tolerance, as the passes cost little.
pub(super) const POLISHED: f64 = 1e-18;

pub(super) const MAX_REFINEMENTS: usize = 12;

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
