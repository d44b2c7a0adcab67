//! The best plan for a budget, what holds it back, and the questions that follow from it.

mod advice;
mod batches;
mod choose;
mod findings;
mod line;
mod overfit;
mod questions;
mod rate;
mod request;
mod row_by_row;
mod search;
mod steady;
mod sweep;

pub use advice::{Advice, Described, HeldOut, Raced, RowByRow, Standardized};
pub use batches::{BatchRow, BatchTable};
pub use findings::{Cause, Finding, Gain};
pub(crate) use questions::fewest_steps;
pub use questions::{Reach, Transfer};
pub use request::{Choice, Request};

use crate::profile::Fit;
use crate::profile::table::ColumnSize;
use crate::{
    AdvisedFor, Curve, Forecast, Loss, Objective, Observer, Options, Plan, Problem, Profile, ProfileSettings,
    Result, Silent, if_covered,
};
use choose::{Chooser, Chosen, Criterion};

/// Standardising is advised first if the columns as given end higher by this share.
const WORTH_STANDARDIZING: f64 = 0.1;

/// Standardised columns are raced only if the largest column is this many times a typical column's spread.
const UNEVEN_SCALES: f64 = 10.0;

/// Rows are few if there are under this many for each column. The held-out loss of least squares is then over
/// 1.25 times what it would be with the true weights.
const ROWS_PER_COLUMN: u64 = 5;

/// Fewer rows than this cannot be cross-validated.
const FEWEST_ROWS: u64 = 10;

impl Profile {
    /// The best plan that keeps what the request gives, among those that the theory covers. With the rows at
    /// hand, [`Problem::advise`] also measures what it does not cover.
    pub fn advise(&self, request: &Request) -> Result<Advice> {
        self.advise_on(None, request, &Silent)
    }

    /// The `lr` that gives a plan its lowest objective, at most 0.99 of the limit. The plan's own
    /// `lr` is ignored.
    pub fn best_lr(&self, plan: &Plan, objective: Objective) -> Result<f64> {
        Ok(rate::tune(&self.fit, plan, objective, None, rate::Effort::within(0.005))?.plan.lr)
    }

    fn advise_on(
        &self,
        problem: Option<&Problem>,
        request: &Request,
        observer: &dyn Observer,
    ) -> Result<Advice> {
        let (fit, overview, table) = (&self.fit, self.summary(), self.table.as_ref());
        if !request.suits_theory(Loss::Squared) {
            return Err(crate::forecast::beyond_plain_sgd());
        }
        let columns = table.map(|table| overview.dimension as usize - usize::from(table.options.intercept));
        let varying = columns.zip(table).map_or(0, |(columns, table)| columns - table.constant_columns.len());
        let has_few_rows = overview.rows.is_some_and(|rows| rows < ROWS_PER_COLUMN * varying as u64);
        let chooser = Chooser { request, criterion: criterion(problem, request, has_few_rows), observer };
        let mut chosen = chooser.by_theory(fit, problem)?;
        chosen.plan.problem = self.problem();
        let stops_short = chooser.criterion != Criterion::Training;

        let (mut critical_batch, mut row_by_row) = (Ok(0.0), Ok(None));
        let (standardized, findings) = rayon::in_place_scope(|scope| {
            scope.spawn(|_| critical_batch = batches::critical_batch_for(fit, request, &chosen.plan));
            if table.is_some() {
                scope.spawn(|_| row_by_row = row_by_row::best(fit, problem, &chosen.plan, stops_short));
            }
            let standardized = self.standardized(&chooser, problem, &chosen)?;
            let findings = findings::of_profile(
                self,
                &chosen,
                standardized.as_ref().map(|better| better.final_loss),
                stops_short || has_few_rows,
            )?;
            Ok::<_, crate::Error>((standardized, findings))
        })?;
        let described = table.zip(overview.rows).zip(columns).map(|((table, rows), columns)| Described {
            options: table.options.clone(),
            has_start: table.has_start,
            weighted: problem.map_or(table.weighted, Problem::is_weighted),
            sparse: table.sparse,
            has_constant_columns: !table.constant_columns.is_empty(),
            rows,
            columns,
            targets: overview.targets,
            classes: None,
            held_out_share: problem.and_then(Problem::held_out_share),
        });
        let mut advice = Advice {
            torch_lr: overview.torch_rate(chosen.plan.lr),
            max_lr: chosen.forecast.max_lr,
            critical_batch: Some(critical_batch?),
            r: Some(overview.r),
            big_r: Some(overview.big_r),
            best_loss: Some(overview.best_loss),
            best_loss_is_bound: overview.best_loss_is_bound(),
            row_by_row: row_by_row?,
            ..Advice::new(chosen, &chooser, standardized, findings, described)
        };
        advice.findings.extend(overfit::findings(&advice, has_few_rows.then_some(varying)));
        Ok(advice)
    }

    /// The plan for standardised columns, if it ends well below the one `chosen` for those as given.
    fn standardized(
        &self,
        chooser: &Chooser,
        problem: Option<&Problem>,
        chosen: &Chosen,
    ) -> Result<Option<Standardized>> {
        let Some(fit): Option<&Fit> = self.table.as_ref().and_then(|table| table.standardized.as_ref())
        else {
            return Ok(None);
        };
        let is_training = chooser.criterion == Criterion::Training;
        // A ridge weighs on other coefficients there. What that alone lowers is no gain of training.
        let is_known = is_training && !self.summary().best_loss_is_bound();
        let offset =
            if is_known { (self.summary().best_loss - fit.overview.best_loss).max(0.0) } else { 0.0 };
        let curve = &chosen.forecast.curve;
        if is_training && !is_well_below(fit.overview.best_loss + offset, curve.final_loss, curve) {
            return Ok(None);
        }
        let other = if_covered(chooser.by_theory(fit, problem.map(Problem::standardized).as_ref()))?;
        let other = other.filter(|other| gains(chooser, chosen, other, offset));
        Ok(other.map(|other| Standardized::new(other, chosen.plan.problem, fit.overview.targets)))
    }
}

impl Problem<'_> {
    /// The best plan that keeps what the request gives, for any loss and optimiser.
    ///
    /// Plain SGD on least squares goes by theory where that holds, from this problem's `profile` if there is
    /// one already. All else is raced, and chosen by the held-out loss if rows are held out or are few for
    /// the columns.
    ///
    /// ```
    /// use stepsize::{Data, Loss, Matrix, Options, Problem, Request, Silent, Validation};
    ///
    /// let x: Vec<f64> = (0..400).map(|i| f64::from(i).sin()).collect();
    /// let y: Vec<f64> = (0..400).map(|i| f64::from(x[i] > 0.5 * (i as f64 * 7.3).cos())).collect();
    /// let data = Data::new(Matrix::row_major(&x, 400, 1)?, &y, 1)?;
    /// let options = Options { loss: Loss::Logistic, ..Options::default() };
    /// let problem = Problem::new(&data, &options, Some(Validation::Share(0.2)))?;
    /// let advice = problem.advise(&Request { optimizer: "adamw".parse()?, ..Request::default() }, None, &Silent)?;
    /// assert!(advice.held_out.is_some_and(|held_out| held_out.accuracy > Some(0.8)));
    /// # Ok::<(), stepsize::Error>(())
    /// ```
    pub fn advise(
        &self,
        request: &Request,
        profile: Option<&Profile>,
        observer: &dyn Observer,
    ) -> Result<Advice> {
        let options = self.options();
        if request.suits_theory(options.loss) {
            let settings =
                ProfileSettings { horizon: request.horizon(self.rows()), ..ProfileSettings::default() };
            return match profile {
                Some(profile) => profile.advise_on(Some(self), request, observer),
                None => Profile::with_settings(&self.data(), options, &settings, observer)?.advise_on(
                    Some(self),
                    request,
                    observer,
                ),
            };
        }
        let (stats, data) = (self.stats()?, self.data());
        let varying = stats.x.spread.iter().filter(|&&spread| spread > 0.0).count();
        let has_few_rows = self.rows() < ROWS_PER_COLUMN * varying as u64;
        let chooser = Chooser { request, criterion: criterion(Some(self), request, has_few_rows), observer };
        let mut chosen = chooser.by_racing(self)?;
        chosen.plan.problem = Some(options.advised_for(self.is_weighted()));

        let (mut standardized, mut findings) = (None, Vec::new());
        if let Some([smallest, largest]) = self.uneven_scales()? {
            let other = chooser.by_racing(&self.standardized())?;
            if gains(&chooser, &chosen, &other, 0.0) {
                standardized = Some(Standardized::new(other, chosen.plan.problem, data.targets));
                findings.push(Cause::Scales { smallest, largest }.into());
            }
        }
        if options.loss == Loss::Squared && data.targets == 1 {
            findings.extend(
                Loss::suggested(data.counted().map(|row| data.y[row]))
                    .map(|loss| Cause::OtherLoss { loss }.into()),
            );
        }
        let described = Described {
            options: Options { start: None, ..options.clone() },
            has_start: options.start.is_some(),
            weighted: self.is_weighted(),
            sparse: data.x.is_sparse(),
            has_constant_columns: varying < stats.columns(),
            rows: self.rows(),
            columns: stats.columns(),
            targets: data.targets,
            classes: self.classes().map(<[f64]>::len),
            held_out_share: self.held_out_share(),
        };
        let mut advice = Advice::new(chosen, &chooser, standardized, findings, Some(described));
        advice.findings.extend(overfit::findings(&advice, has_few_rows.then_some(varying)));
        Ok(advice)
    }

    /// The smallest and the largest column, if dense columns as given are far from standardised.
    fn uneven_scales(&self) -> Result<Option<[ColumnSize; 2]>> {
        let (x, is_open) = (&self.stats()?.x, !self.options().standardize && !self.data().x.is_sparse());
        let mut varying: Vec<usize> = (0..x.mean.len()).filter(|&j| is_open && x.spread[j] > 0.0).collect();
        varying.sort_by(|&i, &j| x.spread[i].total_cmp(&x.spread[j]));
        let sizes = varying.iter().map(|&column| ColumnSize { column, size: x.mean_square(column).sqrt() });
        let typical = varying.get(varying.len() / 4).map_or(f64::INFINITY, |&j| x.variance(j).sqrt());
        Ok(ColumnSize::extremes(sizes).filter(|[_, largest]| largest.size > UNEVEN_SCALES * typical))
    }
}

fn criterion(problem: Option<&Problem>, request: &Request, has_few_rows: bool) -> Criterion {
    match problem.filter(|_| request.objective.is_none()) {
        Some(problem) if problem.held_out().is_some() => Criterion::Validation,
        Some(problem) if has_few_rows && problem.rows() >= FEWEST_ROWS => Criterion::CrossValidation,
        _ => Criterion::Training,
    }
}

/// Whether a `loss` is well below that of a curve's `own`. One far below the start's is as good as zero.
fn is_well_below(loss: f64, own: f64, curve: &Curve) -> bool {
    own > loss + WORTH_STANDARDIZING * loss.abs() + 1e-9 * curve.loss[0].abs()
}

/// Whether the `other` plan ends well below the `chosen` one, by the held-out loss or, at no cost in that, by
/// the training loss plus an `offset`.
fn gains(chooser: &Chooser, chosen: &Chosen, other: &Chosen, offset: f64) -> bool {
    let [own, other] = [chosen, other].map(|chosen| &chosen.forecast.curve);
    let trains_better = is_well_below(other.final_loss + offset, own.final_loss, own);
    match other.final_validation_loss().zip(own.final_validation_loss()) {
        Some((theirs, ours)) if chooser.criterion != Criterion::Training => {
            is_well_below(theirs, ours, own) || trains_better && theirs <= ours
        }
        _ => trains_better,
    }
}

impl Standardized {
    fn new(Chosen { plan, forecast, .. }: Chosen, as_given: Option<AdvisedFor>, targets: usize) -> Self {
        Self {
            torch_lr: plan
                .mse_rate(as_given.map_or(Loss::Squared, |problem| problem.loss), targets)
                .unwrap_or(plan.lr),
            plan: Plan {
                problem: as_given.map(|problem| AdvisedFor { standardize: true, ..problem }),
                ..plan
            },
            max_lr: forecast.max_lr,
            final_loss: forecast.curve.final_loss,
            validation_loss: forecast.curve.final_validation_loss(),
        }
    }
}

impl Advice {
    /// Advice without the figures of a profile.
    fn new(
        Chosen { plan, forecast, sweep, run }: Chosen,
        chooser: &Chooser,
        standardized: Option<Standardized>,
        findings: Vec<Finding>,
        problem: Option<Described>,
    ) -> Self {
        let mse_rate =
            problem.as_ref().and_then(|problem| plan.mse_rate(problem.options.loss, problem.targets));
        let is_estimate = chooser.criterion == Criterion::CrossValidation;
        Self {
            torch_lr: mse_rate.unwrap_or(plan.lr),
            held_out: HeldOut::new(&forecast.curve, chooser.request.slack, is_estimate),
            sweep,
            run,
            standardized,
            findings,
            problem,
            ..Self::plain(plan, forecast)
        }
    }

    /// A plan and its forecast, and nothing more.
    pub(crate) fn plain(plan: Plan, curve: Forecast) -> Self {
        Self {
            torch_lr: plan.lr,
            plan,
            curve,
            max_lr: None,
            critical_batch: None,
            r: None,
            big_r: None,
            best_loss: None,
            best_loss_is_bound: false,
            held_out: None,
            sweep: Vec::new(),
            run: None,
            standardized: None,
            findings: Vec::new(),
            row_by_row: None,
            problem: None,
        }
    }
}
