//! The ridge that does best on rows that a fit did not see.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use faer::Mat;

use super::problem::LeastSquares;
use super::{SolveSettings, solve};
use crate::linalg::{column, product, symmetric_eigen};
use crate::pass::{ColumnStats, Judged, LeaveOneOut, Source, Watched};
use crate::{Error, Loss, Observer, Options, Problem, Result, Scaling};

/// Least squares on up to this many columns is judged by leaving out each row.
const WIDEST: usize = 2048;

/// Its ridges are this many to a factor of 10.
const PER_DECADE: f64 = 4.0;

/// Otherwise a fifth of the rows is held out at a time, until this many have been.
const ENOUGH_HELD_OUT: u64 = 10_000;

/// The fits of that search, and the most factors of √10 that it moves from its first ridge.
const SEARCH_TOL: f64 = 1e-4;
const MOST_MOVES: i32 = 24;

pub(super) fn choose(source: &dyn Source, options: &Options, observer: &dyn Observer) -> Result<f64> {
    let plain = Options { loss: Loss::Squared, ridge: 0.0, ..options.clone() };
    let problem = LeastSquares::new(source, ColumnStats::gather(source)?, &plain, SEARCH_TOL, observer)?;
    match (problem.trace(), source.in_memory()) {
        (0.0, _) => Ok(0.0),
        _ if options.loss == Loss::Squared && problem.columns() <= WIDEST => {
            by_leaving_one_out(&problem, options)
        }
        (_, Some(data)) => {
            by_holding_out(&Problem::new(&data, options, None)?, usual_trace(&problem), observer)
        }
        _ => Err(Error::NotCovered(format!(
            "choosing the ridge on rows that are not in memory, but for least squares on up to {WIDEST} columns; \
             choose it on a part of them, and divide it by how many times larger the whole is"
        ))),
    }
}

/// The trace, without what a few huge columns add. A ridge on their scale would hide all the others.
fn usual_trace(problem: &LeastSquares) -> f64 {
    let sizes =
        problem.moments.iter().zip(&problem.scaling.scale).map(|(moment, scale)| moment * scale * scale);
    let mut sizes: Vec<f64> = sizes.filter(|&size| size > 0.0).collect();
    sizes.sort_unstable_by(f64::total_cmp);
    sizes.iter().map(|size| size.min(100.0 * sizes[(sizes.len() - 1) / 2])).sum()
}

fn by_leaving_one_out(problem: &LeastSquares, options: &Options) -> Result<f64> {
    let (columns, targets, stats) = (problem.columns(), problem.targets(), &problem.stats);
    let (covariance, scale) = (problem.covariance_of(problem.source, true)?, problem.own_scale());
    let hessian = Mat::from_fn(columns, columns, problem.hessian(covariance.as_ref(), &scale));
    let (eigenvalues, basis) = symmetric_eigen(hessian.as_ref())?;
    let offset = |j: usize, t: usize| {
        (stats.x.mean[j] - problem.scaling.shift[j]) * (stats.y.mean[t] - problem.y_centre[t])
    };
    let moments =
        Mat::from_fn(columns, targets, |j, t| (covariance[(columns + t, j)] + offset(j, t)) * scale[j]);
    let by_mode = product(basis.transpose(), moments.as_ref());

    // From a ridge that leaves nothing of the fit to one that changes nothing, or that rounding would hide.
    let least = eigenvalues.iter().rfind(|&&value| value > 1e-14 * eigenvalues[0]).unwrap_or(&eigenvalues[0]);
    let (highest, lowest) = (1e3 * eigenvalues[0], (1e-4 * least).max(1e-14 * eigenvalues[0]));
    let count = (PER_DECADE * (highest / lowest).log10()) as i32;
    let ridges: Vec<f64> = (0..=count).map(|i| highest * 10_f64.powf(-f64::from(i) / PER_DECADE)).collect();
    let filters: Vec<f64> = ridges
        .iter()
        .flat_map(|ridge| eigenvalues.iter().map(move |value| (value.max(0.0) + ridge).recip()))
        .collect();
    let fits = filters.chunks(columns).flat_map(|filter| {
        by_mode
            .col_iter()
            .flat_map(move |moments| moments.iter().zip(filter).map(|(moment, filter)| moment * filter))
    });
    let pass = LeaveOneOut {
        scaling: Scaling {
            shift: [&problem.scaling.shift[..], &problem.y_centre].concat(),
            scale: [scale, vec![1.0; targets]].concat(),
        },
        basis: (0..columns).flat_map(|j| column(basis.as_ref(), j)).copied().collect(),
        fits: fits.collect(),
        filters,
        intercept: f64::from(options.intercept),
        total_weight: stats.x.weight,
    };
    let errors = pass.gather(&Watched(problem.source, problem.observer))?;
    Ok(ridges.into_iter().zip(errors).min_by(|a, b| a.1.total_cmp(&b.1)).map_or(highest, |best| best.0))
}

/// Walks downhill from a first ridge by factors of √10, and ends at the vertex of a parabola.
fn by_holding_out(problem: &Problem, trace: f64, observer: &dyn Observer) -> Result<f64> {
    let folds = problem.folds(ENOUGH_HELD_OUT);
    if folds.is_empty() {
        return Err(Error::Invalid("there are too few rows to hold any out; give the ridge".into()));
    }
    let (options, settings) =
        (problem.options(), SolveSettings { tol: SEARCH_TOL, ..SolveSettings::default() });
    let first = 0.1 * trace / problem.rows() as f64;
    let ridge = |place: f64| first * 10_f64.powf(0.5 * place);
    let held_out_loss = |fold: &Problem, place: i32| {
        // The same penalty weighs more on fewer rows.
        let ridge = ridge(place.into()) * problem.rows() as f64 / fold.rows() as f64;
        let fit = solve(&fold.data(), &Options { ridge, ..options.clone() }, &settings, observer)?;
        let judged = Judged {
            model: fit.coefficients,
            loss: options.loss,
            classes: fit.classes,
            double: true,
            mean_weight: 1.0,
        };
        Ok(judged.slope(&fold.held_out().expect("a fold holds rows out"))?.loss)
    };
    let (mut losses, mut place) = (BTreeMap::new(), 0_i32);
    loop {
        for near in place - 1..=place + 1 {
            if let Entry::Vacant(slot) = losses.entry(near) {
                slot.insert(folds.iter().map(|fold| held_out_loss(fold, near)).sum::<Result<f64>>()?);
            }
        }
        let [below, here, above] = [-1, 0, 1].map(|side| losses[&(place + side)]);
        let is_level = below.min(above) > here - 1e-5 * here.abs();
        if is_level || place.abs() == MOST_MOVES {
            let vertex = 0.5 * (below - above) / (below + above - 2.0 * here);
            return Ok(ridge(f64::from(place) + if vertex.abs() <= 0.5 { vertex } else { 0.0 }));
        }
        place += if below < above { -1 } else { 1 };
    }
}
