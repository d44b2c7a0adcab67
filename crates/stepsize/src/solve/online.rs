//! A fit to rows that arrive in chunks and are not kept.

use faer::Mat;
use serde::{Deserialize, Serialize};

use super::direct::right_sides;
use super::factor::Factor;
use super::problem::Problem;
use super::rows::Rows;
use super::{Job, Solution, SolveSettings};
use crate::data::with_storage;
use crate::error::require;
use crate::kernel::with_simd;
use crate::pass::{ColumnStats, Gram};
use crate::{Coefficients, Data, Float, Matrix, Observer, Options, Result, Silent, Storage};

/// Up to this many columns and targets, their cross-products are kept.
const EXACT_WIDTH: usize = 1024;

/// A wide fit applies its ridge once in this many rows.
const SHRINK_ROWS: usize = 256;

/// A least-squares fit that is updated chunk by chunk, in memory that does not grow with the rows.
///
/// With up to 1,024 columns and targets it is the exact fit to all rows so far. With more it is SGD
/// by implicit steps on balanced columns, which cannot diverge whatever the rows' lengths.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Online {
    intercept: bool,
    seen: Option<ColumnStats>,
    /// Narrow data: Σ weight · u uᵀ, for u = [x, y] less its mean, and the rounding in it.
    scatter: Vec<f64>,
    precision: f64,
    /// Wide data: each target's coefficients.
    coef: Vec<Vec<f64>>,
}

fn is_narrow(rows: &Data) -> bool {
    rows.x.columns() + rows.targets <= EXACT_WIDTH
}

impl Online {
    /// A fit that has seen no rows.
    pub fn new(intercept: bool) -> Self {
        Self { intercept, seen: None, scatter: Vec::new(), precision: f64::EPSILON, coef: Vec::new() }
    }

    /// The fit to these rows alone, with what [`solve`](super::solve) says of them. The two share their passes.
    pub fn solved(
        rows: &Data,
        intercept: bool,
        ridge: f64,
        settings: &SolveSettings,
        observer: &dyn Observer,
    ) -> Result<(Self, Solution)> {
        settings.check()?;
        let (mut fit, options) = (Self::new(intercept), Options { intercept, ridge, ..Options::default() });
        let problem = Problem::new(rows, ColumnStats::gather(rows)?, &options, settings.tol, observer)?;
        if is_narrow(rows) {
            fit.add_scatter(rows, &problem.stats, problem.covariance()?);
        }
        let solution = Job::new(&problem, intercept, settings).solve()?;
        Ok((Self { seen: Some(problem.stats), coef: solution.coefficients.coef.clone(), ..fit }, solution))
    }

    /// Takes in more rows. A chunk that is refused leaves the fit as it was.
    pub fn update(&mut self, chunk: &Data, ridge: f64, observer: &dyn Observer) -> Result<()> {
        let options = Options { intercept: self.intercept, ridge, ..Options::default() };
        options.check(chunk.x.columns(), chunk.targets)?;
        if chunk.total_weight() == 0.0 && self.seen.is_some() {
            return Ok(());
        }
        let stats = ColumnStats::gather(chunk)?;
        let all = self.seen.clone().map_or(Ok(stats.clone()), |seen| seen.merge(stats.clone()))?;
        if is_narrow(chunk) {
            self.add_scatter(chunk, &stats, &Gram::covariance(chunk, &stats)?);
        } else {
            let problem = Problem::new(chunk, all.clone(), &options, 0.0, observer)?;
            self.coef = with_storage!(chunk.x, x => self.descend(&problem, *chunk, x))?;
        }
        self.seen = Some(all);
        Ok(())
    }

    /// The fit so far.
    pub fn coefficients(&self, ridge: f64) -> Result<Coefficients> {
        let Some(stats) = self.seen.clone() else {
            return Err(crate::Error::Invalid("the fit has seen no rows".into()));
        };
        let (columns, targets, weight) = (stats.columns(), stats.targets(), stats.x.weight);
        // With no rows to measure them on, directions that the scatter does not resolve count as null.
        let gone = Data::new(Matrix::row_major::<f64>(&[], 0, columns)?, &[], targets)?;
        let options = Options { intercept: self.intercept, ridge, ..Options::default() };
        let problem = Problem::new(&gone, stats, &options, 0.0, &Silent)?;
        let width = columns + targets;
        if width > EXACT_WIDTH {
            return Ok(problem.coefficients(&Mat::from_fn(columns, targets, |j, t| self.coef[t][j])));
        }
        let covariance = Mat::from_fn(width, width, |i, j| self.scatter[j * width + i] / weight);
        let factor = Factor::new(&problem, covariance.as_ref(), self.precision)?;
        Ok(problem.coefficients(&factor.apply(right_sides(&problem, covariance.as_ref()).as_ref()).0))
    }

    /// Chan, Golub and LeVeque's merge of scatter about two means.
    fn add_scatter(&mut self, chunk: &Data, stats: &ColumnStats, covariance: &Mat<f64>) {
        let weight = stats.x.weight;
        let means = |stats: &ColumnStats| [stats.x.mean.as_slice(), &stats.y.mean].concat();
        let before = self.seen.as_ref().map_or(0.0, |seen| seen.x.weight);
        let gaps: Vec<f64> =
            means(stats).iter().zip(means(self.seen.as_ref().unwrap_or(stats))).map(|(a, b)| a - b).collect();
        self.scatter.resize(gaps.len().pow(2), 0.0);
        for (j, line) in self.scatter.chunks_exact_mut(gaps.len()).enumerate() {
            let between = gaps[j] * before / (before + weight);
            for ((sum, within), gap) in line.iter_mut().zip(covariance.col_as_slice(j)).zip(&gaps) {
                *sum += weight * (within + between * gap);
            }
        }
        self.precision = self.precision.max(Gram::precision(chunk.x));
    }

    /// One implicit step for each row, at a rate that starts at 1 / tr H and falls as 1 / √rows.
    fn descend<T: Float>(&self, problem: &Problem, chunk: Data, x: Storage<T>) -> Result<Vec<Vec<f64>>> {
        let (columns, stats) = (x.columns, &problem.stats);
        // Rare columns of sparse data would be blown up by balancing, so only the largest are scaled down.
        let mut sorted = problem.moments.clone();
        let floor = if chunk.x.is_sparse() {
            *sorted.select_nth_unstable_by(columns - columns / 100 - 1, f64::total_cmp).1
        } else {
            0.0
        };
        let scale: Vec<f64> = problem
            .moments
            .iter()
            .map(|&moment| if moment > 0.0 { moment.max(floor).sqrt().recip() } else { 0.0 })
            .collect();
        let mut rows = Rows::new(problem, chunk, x, scale)?;
        let trace = crate::linalg::dot(&problem.moments, &rows.gains).max(f64::MIN_POSITIVE);
        let mut coef = self.coef.clone();
        coef.resize(chunk.targets, vec![0.0; columns]);
        let counted: Vec<usize> = (0..x.rows).filter(|&i| chunk.weight(i) > 0.0).collect();
        let (mut time, mean_weight) =
            ((stats.rows - counted.len() as u64) as f64, stats.x.weight / stats.rows as f64);
        for block in counted.chunks(SHRINK_ROWS) {
            problem.spend(0)?;
            let mut vectors: Vec<_> = coef.iter().map(|coef| rows.vector(coef)).collect();
            let rate = 1.0 / (trace * (1.0 + time / trace).sqrt());
            with_simd!(simd => for &row in block {
                rows.take(row);
                let rate = rate * chunk.weight(row) / mean_weight;
                for (t, vector) in vectors.iter_mut().enumerate() {
                    let error = chunk.y(row)[t] - problem.y_centre[t] - rows.dot(simd, vector);
                    rows.add(simd, error / (rate.recip() + rows.norms[row]), vector);
                }
            });
            let shrink = rate * block.len() as f64 * problem.ridge;
            for (coef, vector) in coef.iter_mut().zip(&vectors) {
                (0..columns).for_each(|j| coef[j] = rows.get(vector, j) / (1.0 + shrink * rows.gains[j]));
            }
            time += block.len() as f64;
        }
        require!(coef.iter().flatten().all(|w| w.is_finite()), "the fit overflows; rescale the data");
        Ok(coef)
    }
}
