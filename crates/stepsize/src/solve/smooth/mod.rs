//! Any smooth convex loss, by L-BFGS whose first guess of the Hessian is its diagonal blocks.
//!
//! The blocks take away what the columns' scales and correlations do to the problem. The few dozen directions
//! of L-BFGS (Nocedal, 1980) then learn what is left: how the classes compete, and how the curvature moved since
//! the blocks were last made. Each step is one pass, so the rows may stream.

mod blocks;
mod objective;

use std::collections::VecDeque;

use blocks::Blocks;
pub(super) use objective::Objective;
use objective::Point;

use super::{Method, Solution, SolveSettings, SolveStatus};
use crate::Result;
use crate::error::require;
use crate::linalg::dot;

/// The steps that are remembered: fewer where the weights are many for the rows.
const MEMORY: std::ops::RangeInclusive<usize> = 6..=40;

/// Without a ridge's bound, the excess is taken to be at most this many times the gain that the model expects.
const CAUTION: f64 = 20.0;

/// A ridge's bound is given up once the estimate is this far below the tolerance, or after twice the steps that met it.
const PATIENCE: f64 = 1e-3;

/// A problem with at most this many products in a pass is solved this closely, whatever the tolerance. That
/// takes microseconds, and the answer then does not depend on the path to it.
const TINY: usize = 1 << 12;
const POLISHED: f64 = 1e-13;

const MOST_BACKTRACKS: usize = 40;

/// A step, the change of the gradient over it, and the product of the two.
struct Secant {
    step: Vec<f64>,
    change: Vec<f64>,
    curvature: f64,
}

fn add_scaled(sum: &mut [f64], factor: f64, term: &[f64]) {
    sum.iter_mut().zip(term).for_each(|(sum, term)| *sum += factor * term);
}

fn difference(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a - b).collect()
}

/// The inverse Hessian's estimate times a gradient, by the two-loop recursion.
fn direction(gradient: &[f64], memory: &VecDeque<Secant>, blocks: &Blocks) -> Vec<f64> {
    let mut rest = gradient.to_vec();
    let take = |secant: &Secant| {
        let share = dot(&secant.step, &rest) / secant.curvature;
        add_scaled(&mut rest, -share, &secant.change);
        share
    };
    let shares: Vec<f64> = memory.iter().rev().map(take).collect();
    let mut direction = match memory.back() {
        Some(last) => {
            let [mut direction, change] = blocks.solve([&rest, &last.change]);
            let size = last.curvature / dot(&last.change, &change);
            direction.iter_mut().for_each(|value| *value *= if size.is_finite() { size } else { 1.0 });
            direction
        }
        None => blocks.solve([&rest]).into_iter().next().expect("one was asked for"),
    };
    for (secant, share) in memory.iter().zip(shares.into_iter().rev()) {
        let correction = share - dot(&secant.change, &direction) / secant.curvature;
        add_scaled(&mut direction, correction, &secant.step);
    }
    direction
}

/// A point against the `direction` that is surely lower, if there is one.
///
/// Near the minimum rounding hides the loss's fall, and the slope then decides (Hager and Zhang, 2005).
fn line_search(
    objective: &Objective,
    from: &Point,
    direction: &[f64],
    most_passes: u64,
) -> Result<Option<Point>> {
    let (slope, mut length) = (dot(&from.gradient, direction), 1.0);
    for _ in (0..MOST_BACKTRACKS).take_while(|_| slope > 0.0 && objective.passes() < most_passes) {
        let mut weights = from.weights.clone();
        add_scaled(&mut weights, -length, direction);
        let to = objective.at(weights)?;
        let (rise, is_flatter) = (to.loss - from.loss, dot(&to.gradient, direction).abs() < 0.9 * slope);
        if rise < -1e-4 * length * slope || is_flatter && rise <= objective.rounding(from) {
            return Ok(Some(to));
        }
        if length * slope < 1e-3 * objective.rounding(from) {
            break;
        }
        // The minimum of the parabola through both ends. A loss that overflowed gives NaN, and so the tenth.
        length *= (0.5 * length * slope / (rise + length * slope)).max(0.1).clamp(0.1, 0.5);
    }
    Ok(None)
}

pub(super) fn solve(objective: &Objective, settings: &SolveSettings) -> Result<Solution> {
    let is_tiny = objective.stored() * objective.outputs() <= TINY;
    let (tol, max_passes) = (settings.tol.min(if is_tiny { POLISHED } else { 1.0 }), settings.max_passes);
    let mut point = objective.at(objective.start())?;
    require!(point.loss.is_finite(), "the loss overflows; rescale the targets");
    let (start, mut blocks) = (point.loss, Blocks::new(objective, &point, 0)?);
    let most =
        (objective.stored().max(1 << 20) / (4 * point.weights.len())).clamp(*MEMORY.start(), *MEMORY.end());
    let (mut memory, mut losses, mut renewed) = (VecDeque::<Secant>::new(), vec![start], 0);
    // The proven bound at each step, and the step since which the estimate has met the tolerance.
    let (mut bounds, mut met) = (Vec::new(), None);
    let (status, excess, is_proven) = loop {
        let steps = losses.len() - 1;
        let relative = |excess: f64| {
            if excess == 0.0 { 0.0 } else { excess / (start - point.loss).max(f64::EPSILON * start.abs()) }
        };
        let proven = relative(blocks.bound(&point.gradient));
        if proven <= tol {
            break (SolveStatus::Converged, proven, true);
        }
        if objective.is_separated(&point) {
            break (SolveStatus::Separable, relative(point.loss), true);
        }
        bounds.resize(steps + 1, proven);
        // New blocks are not worth their cost if twice the last five steps' progress would end the solve.
        let is_ending = proven * (proven / bounds[steps.saturating_sub(5)]).powi(2) <= tol;
        if steps >= blocks.renewal(renewed) && !is_ending {
            if objective.refine(steps) {
                point = objective.at(point.weights)?;
            }
            drop(blocks);
            (blocks, renewed) = (Blocks::new(objective, &point, steps)?, steps);
            memory.clear();
            continue;
        }
        let direction = direction(&point.gradient, &memory, &blocks);
        let expected = relative(CAUTION * 0.5 * dot(&point.gradient, &direction).abs());
        // At the slow rate 1 / steps, thrice the gain of the last quarter of the steps is still to come.
        let lately = 3.0 * relative((losses[steps.saturating_sub((steps / 4).max(2))] - point.loss).max(0.0));
        let estimate = expected.max(lately);
        met = met.or(Some(steps)).filter(|_| estimate <= tol);
        if met.is_some_and(|met| proven.is_infinite() || estimate <= PATIENCE * tol || steps > 2 * met) {
            break (SolveStatus::Converged, estimate, false);
        }
        let Some(next) = line_search(objective, &point, &direction, max_passes)? else {
            if objective.passes() >= max_passes {
                break (SolveStatus::OutOfBudget, estimate.min(proven), proven < estimate);
            } else if objective.refine(usize::MAX) {
                point = objective.at(point.weights)?;
            } else if memory.is_empty() {
                let status = if expected <= tol { SolveStatus::Converged } else { SolveStatus::Stalled };
                break (status, expected.min(proven), proven < expected);
            }
            memory.clear();
            continue;
        };
        let (step, change) =
            (difference(&next.weights, &point.weights), difference(&next.gradient, &point.gradient));
        let curvature = dot(&step, &change);
        if curvature > 0.0 {
            memory.drain(..usize::from(memory.len() == most));
            memory.push_back(Secant { step, change, curvature });
        }
        losses.push(next.loss);
        point = next;
    };
    let is_met = excess <= settings.tol && status != SolveStatus::Separable;
    let (status, passes) = (if is_met { SolveStatus::Converged } else { status }, objective.passes());
    let mut message = format!("{status}: {} took {passes} passes, and ", Method::Lbfgs);
    message += &match status {
        SolveStatus::Separable => {
            "every row is in its own class. The loss then falls for as long as the weights grow, \
                                   so no solution exists; add a ridge, or let it be \"auto\""
                .into()
        }
        _ => format!(
            "the relative excess loss is {}at most {excess:.1e}",
            if is_proven { "" } else { "estimated to be " }
        ),
    };
    message += match status {
        SolveStatus::OutOfBudget => "; raise max_passes or tol, or add a ridge",
        SolveStatus::Stalled => "; rounding hides any further gain, so raise tol or add a ridge",
        _ => "",
    };
    Ok(Solution {
        coefficients: objective.coefficients(&point.weights),
        status,
        method: Method::Lbfgs,
        loss: point.loss,
        excess,
        passes,
        rank: None,
        rates: None,
        ridge: objective.ridge,
        classes: objective.classes.clone(),
        message,
    })
}
