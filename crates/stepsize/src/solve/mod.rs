//! The least loss, with nothing to tune: the methods, and the choice among them.

mod cost;
mod descent;
mod direct;
mod direct_wide;
mod factor;
mod kaczmarz;
mod krylov;
mod migrate;
mod online;
mod precondition;
mod problem;
mod projections;
mod report;
mod ridge;
mod rows;
mod smooth;
#[cfg(test)]
mod tests;
mod triangle;

use faer::Mat;

use cost::{Costs, DIRECT_SIZE};
pub use kaczmarz::KaczmarzRates;
pub use migrate::OnlineVersion1;
pub use online::Online;
use problem::{Answer, LeastSquares};
pub use report::{Method, Solution, SolveSettings, SolveStatus};

use crate::data::with_storage;
use crate::error::require;
use crate::pass::{ColumnStats, Source};
use crate::{Data, Error, Loss, Matrix, Observer, Options, Result};

const LARGEST_BLOCK: usize = 1 << 16;

/// Minimises the mean loss of the rows plus ½ ridge ‖w‖². Of several minimisers of least squares it returns the
/// one of least norm.
///
/// ```
/// use stepsize::{Data, Matrix, Options, Silent, SolveSettings, solve};
///
/// let (x, y) = ([0.0, 1.0, 2.0], [5.0, 8.0, 11.0]);
/// let data = Data::new(Matrix::row_major(&x, 3, 1)?, &y, 1)?;
/// let fit = solve(&data, &Options::default(), &SolveSettings::default(), &Silent)?;
/// assert!((fit.coefficients.intercept[0] - 5.0).abs() < 1e-12);
/// # Ok::<(), stepsize::Error>(())
/// ```
pub fn solve(
    source: &dyn Source,
    options: &Options,
    settings: &SolveSettings,
    observer: &dyn Observer,
) -> Result<Solution> {
    settings.check()?;
    require!(options.start.is_none(), "solve takes no start, as its answer does not depend on one");
    let (loss, method) = (options.loss, settings.method);
    require!(
        loss == Loss::Squared || matches!(method, Method::Auto | Method::Lbfgs),
        "the method {method} is for least squares; for the {loss} loss, use auto"
    );
    if settings.chooses_ridge {
        let options = Options { ridge: ridge::choose(source, options, observer)?, ..options.clone() };
        let mut fit =
            solve(source, &options, &SolveSettings { chooses_ridge: false, ..*settings }, observer)?;
        fit.message += &format!("; the ridge {:.2e} did best on rows that were left out", fit.ridge);
        return Ok(fit);
    }
    if loss != Loss::Squared || method == Method::Lbfgs {
        return smooth::solve(&smooth::Objective::new(source, options, observer)?, settings);
    }
    let problem = LeastSquares::new(source, ColumnStats::gather(source)?, options, settings.tol, observer)?;
    Job::new(&problem, options.intercept, settings).solve()
}

/// The least loss of rows whose statistics and covariance are known. Without their `source` it is only as
/// accurate as the covariance.
pub(crate) fn least_loss(
    source: Option<&dyn Source>,
    stats: &ColumnStats,
    covariance: &Mat<f64>,
    options: &Options,
    observer: &dyn Observer,
) -> Result<f64> {
    let no_rows = Data::new(Matrix::row_major::<f64>(&[], 0, stats.columns())?, &[], stats.targets())?;
    let tol = SolveSettings::default().tol;
    let problem = LeastSquares::new(source.unwrap_or(&no_rows), stats.clone(), options, tol, observer)?;
    direct::least_loss(&problem, covariance, source.is_some())
}

impl SolveSettings {
    fn check(&self) -> Result<()> {
        let Self { tol, max_passes, block, .. } = *self;
        require!(tol > 0.0 && tol < 1.0, "tol is {tol}; it must be above 0 and below 1");
        require!(max_passes > 0, "max_passes is 0; a solve needs to see the rows");
        require!(
            (1..=LARGEST_BLOCK).contains(&block),
            "block is {block}; it must be from 1 to {LARGEST_BLOCK}"
        );
        Ok(())
    }
}

struct Job<'a> {
    problem: &'a LeastSquares<'a>,
    intercept: bool,
    settings: &'a SolveSettings,
    costs: Costs,
}

/// One method's answer, and what it found out on the way.
struct Attempt {
    method: Method,
    answer: Answer,
    rank: Option<usize>,
    rates: Option<KaczmarzRates>,
    least_norm: bool,
}

impl Attempt {
    fn new(method: Method, answer: Answer) -> Self {
        Self { method, answer, rank: None, rates: None, least_norm: true }
    }
}

impl<'a> Job<'a> {
    fn new(problem: &'a LeastSquares<'a>, intercept: bool, settings: &'a SolveSettings) -> Self {
        Self { costs: Costs::new(problem), problem, intercept, settings }
    }

    fn solve(&self) -> Result<Solution> {
        cost::require_working_room(self.problem)?;
        self.report(match self.settings.method {
            Method::Auto => self.automatic()?,
            method => self.run(method, self.settings.max_passes)?.ok_or_else(|| self.too_large())?,
        })
    }

    /// Runs the cheapest method. While a surer one remains, it gets only the time that that would take.
    fn automatic(&self) -> Result<Attempt> {
        let (problem, costs, most) = (self.problem, &self.costs, self.settings.max_passes);
        let forecast = 2.0 * costs.iterative.1;
        let order: &[Method] = match (costs.cheapest(), costs.direct()) {
            (Method::Direct, _) => &[Method::Direct, Method::Krylov],
            (Method::Kaczmarz, _) => &[Method::Kaczmarz, Method::Krylov, Method::Direct, Method::Krylov],
            (_, Some(_)) => &[Method::Krylov, Method::Direct, Method::Krylov],
            (_, None) => &[Method::Krylov],
        };
        let mut best: Option<Attempt> = None;
        for (place, &method) in order.iter().enumerate() {
            let allowance = match (method, costs.direct()) {
                (Method::Kaczmarz, _) => forecast / 3.0,
                (Method::Krylov, Some(direct)) if place + 1 < order.len() => {
                    forecast.clamp(direct / costs.pass, 2.0 * direct / costs.pass)
                }
                _ => f64::INFINITY,
            };
            let Some(attempt) =
                self.run(method, problem.passes.get().saturating_add(allowance as u64).min(most))?
            else {
                continue;
            };
            let worst = problem.worst(&attempt.answer);
            let last = place + 1 == order.len() || method == Method::Krylov && costs.direct().is_none();
            if method == Method::Direct || worst <= problem.tol && (attempt.least_norm || last) {
                return Ok(attempt);
            }
            best = best.filter(|best| problem.worst(&best.answer) < worst).or(Some(attempt));
            if last {
                break;
            }
        }
        best.ok_or_else(|| self.too_large())
    }

    /// Runs one method until the passes reach `budget`. The direct one may be unable to.
    fn run(&self, method: Method, budget: u64) -> Result<Option<Attempt>> {
        let (problem, settings) = (self.problem, self.settings);
        problem.budget.set(budget);
        let krylov = |start| {
            let (answer, least_norm) = krylov::solve(problem, start, settings.seed)?;
            Ok(Some(Attempt { least_norm, ..Attempt::new(method, answer) }))
        };
        match (method, problem.source.in_memory()) {
            _ if problem.trace() == 0.0 => {
                let loss = (0..problem.targets()).map(|t| problem.zero_loss(t)).collect();
                let answer = Answer {
                    coef: Mat::zeros(problem.columns(), problem.targets()),
                    loss,
                    excess: vec![0.0; problem.targets()],
                };
                Ok(Some(Attempt { rank: Some(0), ..Attempt::new(method, answer) }))
            }
            (Method::Auto | Method::Direct, _) => self.direct(),
            (Method::Krylov | Method::Lbfgs, _) => krylov(None),
            (_, None) => Err(Error::NotCovered(format!(
                "{method} on rows that are not in memory; use direct or krylov"
            ))),
            (_, Some(data)) if data.x.rows() + data.x.columns() > u32::MAX as usize => {
                Err(Error::NotCovered(format!("{method} on more than 2^32 rows; use direct or krylov")))
            }
            (Method::Svrg, Some(data)) => krylov(Some(
                with_storage!(data.x, x => kaczmarz::variance_reduced(problem, data, x, settings))?,
            )),
            (Method::Kaczmarz, Some(data)) => {
                let (answer, rates) =
                    with_storage!(data.x, x => kaczmarz::solve(problem, data, x, settings))?;
                Ok(Some(Attempt { rates: Some(rates), ..Attempt::new(method, answer) }))
            }
        }
    }

    fn direct(&self) -> Result<Option<Attempt>> {
        let (problem, costs) = (self.problem, &self.costs);
        let known = |rank| Some(rank).filter(|_| problem.ridge == 0.0);
        if let Some(data) =
            problem.source.in_memory().filter(|_| costs.by_rows.is_some() && costs.by_rows == costs.direct())
            && let Some(answer) = direct_wide::by_rows(problem, &data, self.intercept)?
        {
            let rank = known(problem.stats.rows as usize - usize::from(self.intercept));
            return Ok(Some(Attempt { rank, ..Attempt::new(Method::Direct, answer) }));
        }
        let solved =
            costs.by_columns.map(|_| direct::by_columns(problem, problem.covariance()?)).transpose()?;
        Ok(solved.map(|(answer, rank)| Attempt { rank: known(rank), ..Attempt::new(Method::Direct, answer) }))
    }

    fn too_large(&self) -> Error {
        let (rows, columns) = (self.problem.stats.rows, self.problem.columns());
        Error::NotCovered(format!(
            "the direct method on {rows} x {columns}: it takes tall data of up to {DIRECT_SIZE} columns, and \
             small wide data, if there is memory for the factor; use krylov"
        ))
    }

    fn report(&self, Attempt { method, answer, rank, rates, least_norm }: Attempt) -> Result<Solution> {
        let (problem, tol) = (self.problem, self.settings.tol);
        let (excess, passes, loss) =
            (problem.worst(&answer), problem.passes.get(), answer.loss.iter().sum::<f64>());
        require!(loss.is_finite() && answer.coef.is_all_finite(), "the solution overflows; rescale the data");
        let status = match excess <= tol {
            true => SolveStatus::Converged,
            false if method != Method::Direct && problem.passes_left() <= 1 => SolveStatus::OutOfBudget,
            false => SolveStatus::Stalled,
        };
        let chosen = if self.settings.method == Method::Auto { ", chosen by forecast cost," } else { "" };
        let mut message = format!("{status}: {method}{chosen} took {passes} passes, and ");
        message += &match excess > 0.0 {
            true => format!("the relative excess loss is at most {excess:.1e}"),
            false => "only rounding is left of the gradient".into(),
        };
        if status != SolveStatus::Converged {
            message += match (status, method) {
                (SolveStatus::OutOfBudget, _) => {
                    "; raise max_passes or tol, add a ridge, or use the direct method"
                }
                (_, Method::Direct) => "; rounding hides any further gain, so raise tol or add a ridge",
                _ => "; rounding hides any further gain, so raise tol, add a ridge, or use the direct method",
            };
        }
        if let Some(rank) = rank.filter(|&rank| rank < problem.columns()) {
            message += &format!(
                "; the {} columns have rank {rank}, so this is the solution of least norm",
                problem.columns()
            );
        }
        if !least_norm && status == SolveStatus::Converged {
            message += "; the columns may be dependent, and this solution has least norm only once they are balanced";
        }
        let coefficients = problem.coefficients(&answer.coef);
        Ok(Solution {
            coefficients,
            status,
            method,
            loss,
            excess,
            passes,
            rank,
            rates,
            ridge: problem.ridge,
            classes: None,
            message,
        })
    }
}
