//! The law's parameters given the logs, and a forecast's error.
//!
//! The log of the loss is the law, plus a smooth misfit, plus white noise (Kennedy and O'Hagan, 2001). The
//! misfit is a Gaussian process, most of which runs share where their steps and rates are alike. Its size is
//! the one that makes the logs likeliest. Levenberg–Marquardt finds the parameters, and the Laplace
//! approximation their error.

use faer::Mat;
use rayon::prelude::*;

use super::QUANTILE;
use super::law::{self, Course, PARAMETERS, Parameters, Parts};
use super::range::Range;
use super::series::{bins, quantile};
use super::trace::{Point, Trace};
use crate::error::require;
use crate::linalg::{Cholesky, column, dot, product};
use crate::{Error, Result};

/// A run is fitted at up to this many points, and at fewer if all runs together would have over the second.
const RUN_POINTS: usize = 48;
const ALL_POINTS: usize = 480;
const FEWEST_POINTS: usize = 6;

/// The distances over which the misfit changes: in ln step, in heat, in ln of the mean rate so far, and in
/// ln step for the part that is a run's own.
const REACH: [f64; 3] = [1.5, 1.5, 0.5];
const OWN_REACH: f64 = 1.0;
/// The variance of that part, over the variance of the shared one.
const OWN: f64 = 0.1;

/// The misfit as a share of bias and noise, before any log is seen; its logarithm has a variance of 1.
const USUAL_MISFIT: f64 = 0.03;

/// The law does not hold if it misses a loss by more than this in its logarithm.
const WILD: f64 = 2.0;

const MOST_ITERATIONS: usize = 25;
const NUDGE: f64 = 1e-6;

/// The steps of a forecast whose errors are found at once.
const STEPS_AT_ONCE: usize = 512;

/// How losses map to the numbers that are fitted.
#[derive(Debug, Clone, Copy)]
struct Scale {
    /// Zero, unless a loss is not positive.
    origin: f64,
    quartile: f64,
    range: f64,
}

impl Scale {
    fn new(points: impl Iterator<Item = f64> + Clone) -> Self {
        let [least, low, quartile, high] = [0.0, 0.1, 0.25, 0.9].map(|share| quantile(points.clone(), share));
        Self {
            origin: if least > 0.0 { 0.0 } else { least - 3.0 * (high - least) },
            quartile,
            range: high - low,
        }
    }

    /// The law's loss above the origin. A floor below the origin is approached and never passed.
    fn height(self, parts: Parts) -> f64 {
        let (usual, height) =
            (self.quartile - self.origin, self.quartile - self.origin + self.range * parts.loss);
        let knee = 0.02 * usual;
        if height > knee { height } else { knee * knee / (2.0 * knee - height) }
    }
}

/// A step of a run, as the misfit sees it.
#[derive(Debug, Clone, Copy)]
struct Site {
    place: [f64; 3],
    /// Bias and noise as a share of the loss.
    size: f64,
    run: Option<usize>,
}

impl Site {
    fn distance(&self, other: &Self) -> f64 {
        (0..3).map(|i| ((self.place[i] - other.place[i]) / REACH[i]).powi(2)).sum::<f64>().sqrt()
    }

    /// Matérn's covariance of order 3/2 between runs, and an exponential one within a run.
    fn covariance(&self, other: &Self) -> f64 {
        let distance = 3_f64.sqrt() * self.distance(other);
        let own = match self.run == other.run {
            true => OWN * (-(self.place[0] - other.place[0]).abs() / OWN_REACH).exp(),
            false => 0.0,
        };
        self.size * other.size * ((1.0 + distance) * (-distance).exp() + own)
    }
}

/// The law on some courses.
#[derive(Clone, Copy)]
struct Model<'a> {
    scale: Scale,
    courses: &'a [Course],
}

impl Model<'_> {
    fn values(self, parameters: &Parameters) -> Vec<f64> {
        let parts = self.courses.iter().flat_map(|course| law::evaluate(parameters, course));
        parts.map(|parts| self.scale.height(parts).ln()).collect()
    }

    fn jacobian(self, parameters: &Parameters) -> Mat<f64> {
        let values = self.values(parameters);
        let nudged = |j: usize| {
            self.values(&std::array::from_fn(|i| parameters[i] + if i == j { NUDGE } else { 0.0 }))
        };
        let nudged: Vec<Vec<f64>> = (0..PARAMETERS).into_par_iter().map(nudged).collect();
        Mat::from_fn(values.len(), PARAMETERS, |i, j| (nudged[j][i] - values[i]) / NUDGE)
    }

    /// The law and the site at each scored step of one course.
    fn sites(self, parameters: &Parameters, place: usize, run: Option<usize>) -> Vec<(Parts, Site)> {
        let course = &self.courses[place];
        let sums = course.blocks.iter().scan((0.0, 0.0), |(time, sum), (length, rate)| {
            (*time, *sum) = (*time + length, *sum + length * rate);
            Some((*time, *sum))
        });
        let sums: Vec<(f64, f64)> = sums.collect();
        let site = |(parts, &block): (Parts, &usize)| {
            let (time, sum) = sums[block];
            let size = (1.0 / sum.max(1e-3) + parts.noise.powi(2) + 0.01).sqrt();
            let size = size * self.scale.range / self.scale.height(parts);
            (parts, Site { place: [time.ln(), parts.heat, (sum / time).ln()], size, run })
        };
        law::evaluate(parameters, course).into_iter().zip(&course.scored).map(site).collect()
    }
}

/// The linearised problem at some parameters, whitened by the covariance of the misfit and the noise.
#[derive(Debug, Clone)]
struct Whitened {
    covariance: Cholesky,
    jacobian: Mat<f64>,
    residuals: Vec<f64>,
}

impl Whitened {
    fn new(covariance: Cholesky, jacobian: Mat<f64>, residuals: &[f64]) -> Self {
        Self {
            jacobian: covariance.forward(jacobian),
            residuals: forward(&covariance, residuals),
            covariance,
        }
    }

    /// The factor of JᵀJ + (1 + damping) I; the prior gives the 1.
    fn precision(&self, damping: f64) -> Cholesky {
        let gram = product(self.jacobian.transpose(), self.jacobian.as_ref());
        Cholesky::new(PARAMETERS, |i, j| gram[(i, j)] + if i == j { 1.0 + damping } else { 0.0 }, 0.0)
    }

    /// Half the downhill gradient of ‖residuals‖² + ‖parameters‖².
    fn downhill(&self, parameters: &Parameters) -> Parameters {
        std::array::from_fn(|j| dot(column(self.jacobian.as_ref(), j), &self.residuals) - parameters[j])
    }

    /// −2 ln of the marginal likelihood, up to a constant.
    fn deviance(&self, parameters: &Parameters) -> f64 {
        let precision = self.precision(0.0);
        let gain = forward(&precision, &self.downhill(parameters));
        let log_determinant =
            |factor: &Cholesky| -2.0 * factor.roots.iter().map(|root| root.ln()).sum::<f64>();
        cost(&self.residuals, parameters) - dot(&gain, &gain)
            + log_determinant(&self.covariance)
            + log_determinant(&precision)
    }
}

fn vector(values: &[f64]) -> Mat<f64> {
    Mat::from_fn(values.len(), 1, |i, _| values[i])
}

fn forward(factor: &Cholesky, values: &[f64]) -> Vec<f64> {
    column(factor.forward(vector(values)).as_ref(), 0).to_vec()
}

fn cost(residuals: &[f64], parameters: &Parameters) -> f64 {
    dot(residuals, residuals) + dot(parameters, parameters)
}

/// The forecast at one step, in the units of the loss.
pub(super) struct Estimate {
    pub loss: f64,
    pub low: f64,
    pub high: f64,
    pub bias: f64,
    pub noise: f64,
}

impl Estimate {
    /// Takes a `logged` loss in place of the law's, and counts their distance as a further error. Without one,
    /// half the bias is in doubt.
    pub fn yield_to(&mut self, logged: Option<f64>) {
        let error =
            0.5 * (self.high - self.low) + logged.map_or(0.5 * self.bias, |loss| (loss - self.loss).abs());
        self.loss = logged.unwrap_or(self.loss);
        (self.low, self.high) = (self.loss - error, self.loss + error);
    }
}

#[derive(Debug, Clone)]
pub(super) struct Posterior {
    scale: Scale,
    parameters: Parameters,
    /// The misfit as a share of bias and noise.
    misfit: f64,
    sites: Vec<Site>,
    /// The variance of the white noise at each.
    white: Vec<f64>,
    problem: Whitened,
    /// The weight of each site in the expected misfit.
    weights: Vec<f64>,
}

impl Posterior {
    pub fn new(runs: &[Trace], range: &Range) -> Result<Self> {
        let runs: Vec<&Trace> = runs.iter().filter(|run| range.fits(run)).collect();
        let most = (ALL_POINTS / runs.len()).clamp(FEWEST_POINTS, RUN_POINTS);
        let (mut courses, mut points) = (Vec::new(), Vec::new());
        for run in &runs {
            let usable = run.usable(range.start);
            let own: Vec<Point> = bins(usable.len(), most).map(|bin| Point::mean(&usable[bin])).collect();
            courses.push(Course::of_run(run, range, &own.iter().map(|point| point.step).collect::<Vec<_>>()));
            points.extend(own);
        }
        let scale = Scale::new(points.iter().map(|point| point.loss));
        require!(
            scale.range > 0.0,
            "the loss hardly changes after the first steps, so there is no curve to fit"
        );
        let logs: Vec<f64> = points.iter().map(|point| (point.loss - scale.origin).ln()).collect();
        let white: Vec<f64> =
            points.iter().map(|point| point.variance / (point.loss - scale.origin).powi(2) + 1e-10).collect();
        let model = Model { scale, courses: &courses };
        let residuals = |parameters: &Parameters| -> Vec<f64> {
            logs.iter().zip(model.values(parameters)).map(|(log, value)| log - value).collect()
        };

        // The misfit's shape and size depend on the parameters, so each is found from the other in turn.
        let (mut parameters, mut misfit, mut last) = ([0.0; PARAMETERS], 0.1, None);
        for factors in [&[1.0][..], &[0.05, 0.1, 0.2, 0.4, 1.0, 2.5], &[0.5, 0.7, 1.0, 1.4, 2.0]] {
            let sites = (0..courses.len()).flat_map(|i| model.sites(&parameters, i, Some(i)));
            let sites: Vec<Site> = sites.map(|(_, site)| site).collect();
            let count = sites.len();
            let shape =
                Mat::from_fn(count, count, |i, j| if i < j { 0.0 } else { sites[i].covariance(&sites[j]) });
            let (jacobian, now) = (model.jacobian(&parameters), residuals(&parameters));
            let tried = factors.iter().map(|factor| {
                let size = misfit * factor;
                let entry =
                    |i: usize, j: usize| size * size * shape[(i, j)] + if i == j { white[i] } else { 0.0 };
                let problem = Whitened::new(Cholesky::new(count, entry, 0.0), jacobian.clone(), &now);
                (problem.deviance(&parameters) + (size / USUAL_MISFIT).ln().powi(2), size, problem)
            });
            let (_, size, problem) = tried.min_by(|a, b| a.0.total_cmp(&b.0)).expect("there is a factor");
            (misfit, last) = (size, Some((sites, minimise(model, problem, &mut parameters, residuals))));
        }
        let (sites, problem) = last.expect("there is a round");
        let weights = column(problem.covariance.backward(vector(&problem.residuals)).as_ref(), 0).to_vec();
        let misses = sites.iter().zip(&points).zip(residuals(&parameters));
        if let Some(((site, point), _)) =
            misses.max_by(|a, b| a.1.abs().total_cmp(&b.1.abs())).filter(|worst| worst.1.abs() > WILD)
        {
            return Err(Error::Invalid(format!(
                "no curve fits these logs: the loss of {} is {:.3e} near step {:.0}; check that all runs are of one \
                 model and one loss",
                runs[site.run.unwrap_or(0)].name,
                point.loss,
                point.step
            )));
        }
        require!(
            weights.iter().all(|weight| weight.is_finite()) && problem.jacobian.is_all_finite(),
            "no curve fits these logs; check that their columns are the step, the rate and the loss"
        );
        Ok(Self { scale, parameters, misfit, sites, white, problem, weights })
    }

    fn covariance(&self, known: usize, site: &Site) -> f64 {
        self.misfit.powi(2) * self.sites[known].covariance(site)
    }

    /// The logarithm of the expected loss above the origin.
    fn log_height(&self, (parts, site): &(Parts, Site)) -> f64 {
        let misfit: f64 =
            self.weights.iter().enumerate().map(|(i, weight)| weight * self.covariance(i, site)).sum();
        self.scale.height(*parts).ln() + misfit
    }

    /// The expected loss at the scored steps of a new run.
    pub fn losses(&self, course: &Course) -> Vec<f64> {
        let model = Model { scale: self.scale, courses: std::slice::from_ref(course) };
        model
            .sites(&self.parameters, 0, None)
            .iter()
            .map(|at| self.scale.origin + self.log_height(at).exp())
            .collect()
    }

    /// The same, with its interval and its parts.
    pub fn estimates(&self, course: &Course) -> Vec<Estimate> {
        let model = Model { scale: self.scale, courses: std::slice::from_ref(course) };
        let (sites, jacobian) = (model.sites(&self.parameters, 0, None), model.jacobian(&self.parameters));
        let (known, precision, mut estimates) = (self.sites.len(), self.problem.precision(0.0), Vec::new());
        for chunk in sites.chunks(STEPS_AT_ONCE) {
            // Universal kriging: the misfit's variance given the logs, plus that which the parameters leave.
            let shared = Mat::from_fn(known, chunk.len(), |i, j| self.covariance(i, &chunk[j].1));
            let explained = self.problem.covariance.forward(shared);
            let slopes = jacobian.subrows(estimates.len(), chunk.len());
            let open = precision
                .forward(slopes.transpose() - product(self.problem.jacobian.transpose(), explained.as_ref()));
            estimates.extend(chunk.iter().enumerate().map(|(j, at @ (parts, site))| {
                let square = |matrix: &Mat<f64>| matrix.col(j).squared_norm_l2();
                let distance = |&i: &usize| self.sites[i].distance(site);
                let nearest = (0..known).min_by(|i, k| distance(i).total_cmp(&distance(k))).unwrap_or(0);
                let misfit = (self.misfit.powi(2) * site.covariance(site) - square(&explained)).max(0.0);
                let (centre, error) =
                    (self.log_height(at), (misfit + square(&open) + self.white[nearest]).sqrt());
                let [loss, low, high] =
                    [0.0, -QUANTILE, QUANTILE].map(|z| self.scale.origin + (centre + z * error).exp());
                Estimate {
                    loss,
                    low,
                    high,
                    bias: self.scale.range * parts.bias,
                    noise: self.scale.range * parts.noise,
                }
            }));
        }
        estimates
    }
}

/// Levenberg–Marquardt from some `parameters` and the `problem` at them. It gives the problem at the minimum.
fn minimise(
    model: Model,
    mut problem: Whitened,
    parameters: &mut Parameters,
    residuals: impl Fn(&Parameters) -> Vec<f64>,
) -> Whitened {
    let mut damping = 1.0;
    for _ in 0..MOST_ITERATIONS {
        let (before, downhill) =
            (cost(&problem.residuals, parameters), vector(&problem.downhill(parameters)));
        let found = (0..12).find_map(|_| {
            let factor = problem.precision(damping);
            let step = factor.backward(factor.forward(downhill.clone()));
            let moved: Parameters = std::array::from_fn(|j| parameters[j] + step[(j, 0)]);
            let after = cost(&forward(&problem.covariance, &residuals(&moved)), &moved);
            damping *= if after < before { 0.2 } else { 5.0 };
            (after < before).then_some((moved, before - after))
        });
        let Some((moved, gain)) = found else { break };
        *parameters = moved;
        problem = Whitened::new(problem.covariance, model.jacobian(parameters), &residuals(parameters));
        if gain < 0.02 {
            break;
        }
    }
    problem
}
