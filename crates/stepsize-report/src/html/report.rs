//! Advice as one page that works offline.

use stepsize::{
    Advice, BatchTable, CurveMethod, Forecaster, HeavyRow, Loss, Measured, Observer, Plan, Problem, Profile,
    Request, Result, Verified, if_covered,
};
use stepsize_io::{Names, count};

use super::Html;
use crate::findings::describe;
use crate::numbers::{against, loss, short, significant};
use crate::plot::{Figure, Mark, Tone, figures};
use crate::snippets::Snippets;
use crate::words::{self, LeastLoss, model_options};

/// Unasked, real runs are made only if each touches at most this many values: about a second.
const CHEAP_RUN: f64 = 1e9;
const RUNS: usize = 9;

/// The sweep forecasts this many rates, and runs every so many of them for real.
const SWEPT_RATES: usize = 48;
const RUN_EVERY: usize = 5;

const SHOWN_HEAVY_ROWS: usize = 10;

/// Advice, and what it was made from.
pub struct Report<'a> {
    pub names: &'a Names,
    /// The profile, if the advice came from one.
    pub profile: Option<&'a Profile>,
    /// The rows, if they are in memory.
    pub problem: Option<&'a Problem<'a>>,
    pub request: &'a Request,
    pub advice: &'a Advice,
    pub snippets: Option<&'a Snippets>,
    /// The real runs that the user asked for.
    pub verified: Option<&'a Verified>,
    pub seed: u64,
}

impl Report<'_> {
    pub fn page(&self, observer: &dyn Observer) -> Result<String> {
        let (&Self { advice, names, profile, .. }, rows) = (self, self.rows_to_run());
        let verified = match (self.verified, rows) {
            (None, Some(problem)) => Some(problem.verify(&advice.plan, RUNS, self.seed, observer)?),
            (verified, _) => verified.cloned(),
        };
        let forecast_sweep =
            profile.filter(|_| advice.sweep.is_empty()).map(|profile| self.sweep(profile, rows, observer));
        let (forecast_sweep, batches) = (forecast_sweep.transpose()?, self.batches()?);
        let findings: Vec<String> = advice.findings.iter().map(|finding| describe(finding, names)).collect();

        let sections = |html: &mut Html| {
            html.section(true, "Advice", |html| {
                html.advice(advice);
                html.text("p", &self.outcome(verified.as_ref()));
            });
            html.section(false, "Loss over the run", |html| {
                html.figure(
                    figures::forecast(&advice.curve, LeastLoss::of(advice), verified.as_ref()),
                    "step",
                    "loss",
                );
                html.note(&self.definition());
            });
            html.section(false, "Final loss against rate", |html| {
                if let Some(figure) = forecast_sweep {
                    html.figure(figure, "rate", "loss above the least");
                    html.note("The same plan at other rates. Near the limit the mean is carried by rare bad runs, so one run can look fine.");
                } else if let Some(figure) = figures::sweep(advice) {
                    html.figure(figure, "rate", "final loss");
                    html.note("Real runs of the same plan at other rates, cut off at the starting loss.");
                }
            });
            if advice.problem.is_some() {
                html.section(true, "Findings", |html| match findings.is_empty() {
                    true => html.text("p", "No row, column or scale was found to hold training back."),
                    false => html.list(&findings),
                });
            }
            if let Some(table) = &batches {
                html.section(false, "Batch size: steps against rows", |html| {
                    html.batch_trade(table);
                    html.folded("Table", |html| html.batch_rows(table));
                });
            }
            if let Some(profile) = profile {
                html.section(false, "Spectrum", |html| html.spectrum(profile.summary()));
                if advice.problem.is_some() {
                    html.section(true, "Heavy rows", |html| heavy_rows(html, profile.heavy_rows(), names));
                }
            }
            if let Some(snippets) = self.snippets {
                html.section(true, "Code to paste", |html| html.snippets(snippets));
            }
        };
        let title = match &names.account {
            Some(account) => format!("stepsize: {}", account.file),
            None => "stepsize".into(),
        };
        Ok(Html::page(&title, &self.account(), sections))
    }

    /// The rows for real runs, if they are at hand, and the runs were asked for or are cheap.
    fn rows_to_run(&self) -> Option<&Problem<'_>> {
        let (problem, plan) = (self.problem?, &self.advice.plan);
        let x = problem.data().x();
        let values = plan.length.steps()? as f64
            * plan.batch as f64
            * ((x.stored() / x.rows()).max(10) * problem.outputs()) as f64;
        (self.verified.is_some() || values <= CHEAP_RUN).then_some(problem)
    }

    fn account(&self) -> String {
        let dimension = count(self.profile.map_or(0, |profile| profile.summary().dimension), "dimension");
        let options =
            self.advice.problem.as_ref().map(|problem| model_options(&problem.options)).unwrap_or_default();
        match (&self.names.account, &self.advice.problem) {
            (Some(account), _) => {
                [vec![format!("{account}{options}")], account.details()].concat().join(" · ")
            }
            (None, Some(problem)) => format!("{} in {dimension}{options}", count(problem.rows, "row")),
            (None, None) => format!("Gaussian rows in {dimension}"),
        }
    }

    fn definition(&self) -> String {
        let loss = match self.advice.problem.as_ref().map_or(Loss::Squared, |problem| problem.options.loss) {
            Loss::Squared => "½ mean (x·w − y)² over all rows".into(),
            loss => format!("the mean {loss} loss of the rows"),
        };
        let is_theory = self.advice.curve.curve.method == CurveMethod::Theory;
        let source =
            if is_theory { "The forecast is made without training." } else { "The curve is measured." };
        format!("The loss is {loss}, plus any ridge. {source}")
    }

    fn outcome(&self, verified: Option<&Verified>) -> String {
        let (curve, least) = (&self.advice.curve.curve, LeastLoss::of(self.advice));
        let (expected, forecast) =
            (curve.final_loss, format!("{}: {}.", words::source(curve), words::training_end(curve, least)));
        let Some(Verified { curve, runs, diverged, .. }) = verified else {
            let how = if self.problem.is_some() {
                "would be slow; --verify adds them"
            } else {
                "need the rows in memory"
            };
            return if curve.method == CurveMethod::Theory {
                format!("{forecast} Real runs {how}.")
            } else {
                forecast
            };
        };
        let (real, runs) = (curve.final_loss, count(*runs as u64, "real run"));
        match diverged {
            0 if expected > 0.0 => format!(
                "{forecast} The mean of {runs} is {}, {} the forecast.",
                loss(real),
                against(real, expected)
            ),
            0 => format!("{forecast} The mean of {runs} is {}.", loss(real)),
            _ => format!("{forecast} Of {runs}, {diverged} diverged."),
        }
    }

    /// The final excess loss of the advised plan at rates from far below its own to past the limit.
    fn sweep(&self, profile: &Profile, rows: Option<&Problem>, observer: &dyn Observer) -> Result<Figure> {
        let (plan, best_loss) = (&self.advice.plan, profile.summary().best_loss);
        let (max_lr, start) = (profile.limit(plan)?, profile.summary().initial_loss - best_loss);
        let (lowest, highest) = (plan.lr / 100.0, 2.0 * max_lr.max(plan.lr));
        let at_rate = |i: usize| Plan {
            lr: lowest * (highest / lowest).powf(i as f64 / SWEPT_RATES as f64),
            ..plan.clone()
        };
        let ends = |forecaster: &dyn Forecaster, plans: &[Plan]| {
            let outcomes = if_covered(forecaster.outcomes(plans, self.seed..self.seed.saturating_add(1)))?
                .unwrap_or_default();
            // Smaller differences are lost in rounding.
            let excess =
                outcomes.into_iter().flatten().map(|outcome| (outcome.loss - best_loss).max(1e-14 * start));
            Ok::<_, stepsize::Error>(plans.iter().map(|plan| plan.lr).zip(excess).collect::<Vec<_>>())
        };
        let forecast =
            (0..=SWEPT_RATES).map(|i| ends(profile, &[at_rate(i)])).collect::<Result<Vec<_>>>()?.concat();
        let raced: Vec<Plan> = (0..=SWEPT_RATES).step_by(RUN_EVERY).map(at_rate).collect();
        let real = rows.map_or(Ok(Vec::new()), |problem| ends(&Measured::new(problem, observer), &raced))?;
        let ceiling = forecast.first().map_or(start, |slowest| start.min(30.0 * slowest.1));
        let mut figure = Figure { ceiling, ..Figure::log_log("rate", "excess") };
        figure.add("forecast", Tone::Forecast, forecast);
        let (shown, beyond): (Vec<_>, Vec<_>) = real.into_iter().partition(|run| run.1 <= ceiling);
        figure.add("one real run", Tone::Measured, shown);
        figure.add("a run off the scale", Tone::Dots(4), beyond.into_iter().map(|run| (run.0, ceiling)));
        for (name, at) in [("limit", max_lr), ("advised", plan.lr)] {
            figure.marks.push(Mark { label: format!("{name}, {}", short(at)), at, upright: true });
        }
        Ok(figure)
    }

    fn batches(&self) -> Result<Option<BatchTable>> {
        let request = self.request.at_batch_1(&self.advice.plan);
        self.profile.map_or(Ok(None), |profile| if_covered(profile.batch_table(&request, None)))
    }
}

fn heavy_rows(html: &mut Html, heavy: &[HeavyRow], named: &Names) {
    if heavy.is_empty() {
        return html.text("p", "No row stands out from the others in its effect on the stable rate.");
    }
    let cells = |row: &HeavyRow| {
        let why = match row.rare {
            Some(rows) => format!("set in only {}", count(rows, "row")),
            None => format!("{} σ out", significant(row.deviations, 2)),
        };
        [
            named.lines.get(&row.row).unwrap_or(&row.row).to_string(),
            named.column(row.column),
            why,
            short(row.max_lr),
        ]
    };
    html.note("The rows that lower the stable rate most, each with the limit at batch 1 that it and the rows like it would set alone.");
    let place = if named.is_text { "line" } else { "row" };
    html.table(&[place, "column", "value", "limit"], heavy.iter().take(SHOWN_HEAVY_ROWS).map(cells));
    if heavy.len() > SHOWN_HEAVY_ROWS {
        html.note(&format!("and {} more", heavy.len() - SHOWN_HEAVY_ROWS));
    }
}
