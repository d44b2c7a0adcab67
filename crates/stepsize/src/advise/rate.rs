//! The best rate for a plan that is otherwise fixed.

use crate::profile::Fit;
use crate::{Objective, Plan, Result};

/// Advice stays below this share of the limit.
pub(super) const HEADROOM: f64 = 0.99;

/// An excess this far below that of the start is lost in rounding, so no rate is better than another.
const UNRESOLVED: f64 = 1e-14;

/// A plan and its final excess.
#[derive(Debug, Clone)]
pub(super) struct Tuned {
    pub plan: Plan,
    pub excess: f64,
}

/// Minimises the objective over the plan's `lr`, to within `precision` on a log axis.
/// The search starts at `guess`, or else at the highest rate allowed.
pub(super) fn tune(
    fit: &Fit,
    plan: &Plan,
    objective: Objective,
    guess: Option<f64>,
    precision: f64,
) -> Result<Tuned> {
    let unit = Plan { lr: 1.0, ..plan.clone() };
    let peak = unit.timeline(fit.overview.rows)?.peak_rate().max(f64::MIN_POSITIVE);
    let highest = HEADROOM * fit.safe_limit(plan)? / peak;
    let at = |x: f64| Plan { lr: highest * x.exp(), ..plan.clone() };
    let start_size = match objective {
        Objective::Loss => fit.overview.initial_loss,
        Objective::ErrorNorm => fit.model.bias.distance.iter().map(|part| part.sum()).sum(),
    };
    let floor = UNRESOLVED * start_size + f64::MIN_POSITIVE;
    let first = guess.map_or(0.0, |guess| (guess / highest).ln().min(0.0));
    let (x, value) = minimise(|x| Ok((fit.excess(&at(x), objective)? + floor).ln()), first, precision)?;
    Ok(Tuned { plan: at(x), excess: (value.exp() - floor).max(0.0) })
}

/// The lowest point at or below 0 of a function with one dip, by bracketing and then parabolas.
fn minimise(f: impl Fn(f64) -> Result<f64>, first: f64, precision: f64) -> Result<(f64, f64)> {
    const LOWEST: f64 = -60.0;
    let point = |x: f64| f(x).map(|value| (x, value));
    let (mut best, mut stride) = (point(first)?, 0.5);
    let (mut low, mut high) = (point(first - stride)?, None);
    while low.1 < best.1 && low.0 > LOWEST {
        stride *= 1.6;
        (high, best, low) = (Some(best), low, point(low.0 - stride)?);
    }
    while high.is_none() && best.0 < 0.0 {
        match point((best.0 + stride).min(0.0))? {
            next if next.1 < best.1 => (low, best, stride) = (best, next, 1.6 * stride),
            next => high = Some(next),
        }
    }
    let mut high = match high {
        Some(high) => high,
        None => match point(-precision)? {
            inside if inside.1 < best.1 => std::mem::replace(&mut best, inside),
            _ => return Ok(best),
        },
    };
    for _ in 0..24 {
        let (left, right) = (best.0 - low.0, high.0 - best.0);
        let (fall, rise) = ((low.1 - best.1) / left, (high.1 - best.1) / right);
        let vertex = 0.5 * (fall * right - rise * left) / (fall + rise);
        // By convexity the dip is no deeper than this, and the loss cannot tell the rest apart.
        if left.max(right) <= 2.0 * precision || (fall * right).max(rise * left) < 0.1 * precision * precision
        {
            break;
        }
        let wider = if left > right { -left } else { right };
        let trusted = vertex.abs() >= precision && left.max(right) < 6.0 * left.min(right);
        let next = point(
            best.0 + if trusted { vertex } else { (0.3 * wider.abs()).max(precision).copysign(wider) },
        )?;
        match (next.1 < best.1, next.0 < best.0) {
            (true, true) => (high, best) = (best, next),
            (true, false) => (low, best) = (best, next),
            (false, true) => low = next,
            (false, false) => high = next,
        }
    }
    Ok(best)
}
