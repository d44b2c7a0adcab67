//! What a notebook shows for a result.

use serde::Deserialize;
use stepsize::{Advice, BatchTable, Coefficients, Curve, Forecast, Overview, Run, Solution, Verified};
use stepsize_io::grouped;

use super::Html;
use crate::logs;
use crate::network::NetworkAdvice;
use crate::numbers::{loss, short, significant};
use crate::plot::figures;
use crate::snippets::{LoopSnippets, Snippets};
use crate::words::{self, LeastLoss};

/// A table of coefficients stops at this many columns and targets.
const SHOWN_COLUMNS: usize = 30;
const SHOWN_TARGETS: usize = 6;

/// A result to show.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum View {
    /// Advice, with its findings in words and its programs.
    Advice(Box<Advice>, Vec<String>, Option<Box<Snippets>>),
    /// Advice for a PyTorch model.
    Network(Box<NetworkAdvice>),
    /// A loss curve.
    Curve(Curve),
    /// A forecast.
    Forecast(Forecast),
    /// Several real runs.
    Verified(Verified),
    /// A profile, with the largest stable rate at some batch sizes.
    Profile(Overview, Vec<(u64, f64)>),
    /// What each batch size needs.
    Batches(BatchTable),
    /// One real run, with the names of its first columns.
    Run(Run, Vec<String>),
    /// A solved problem, with the same.
    Solution(Solution, Vec<String>),
}

impl View {
    /// The result as a piece of HTML that needs nothing else.
    pub fn html(&self) -> String {
        Html::fragment(|html| self.fill(html))
    }

    fn fill(&self, html: &mut Html) {
        match self {
            Self::Advice(advice, findings, snippets) => {
                html.advice(advice);
                html.nest(r#"div class="sections""#, |html| {
                    html.figure(
                        figures::forecast(&advice.curve, LeastLoss::of(advice), None),
                        "step",
                        "loss",
                    );
                    figures::sweep(advice)
                        .into_iter()
                        .for_each(|figure| html.figure(figure, "rate", "final loss"));
                });
                html.list(findings);
                if let Some(snippets) = snippets {
                    html.folded("Code to paste", |html| html.snippets(snippets));
                }
            }
            Self::Network(advice) => html.network(advice),
            Self::Curve(curve) => {
                html.tiles([("final loss", loss(curve.final_loss))]);
                html.figure(figures::loss("loss", curve, None), "step", "loss");
            }
            Self::Forecast(forecast) => html.forecast(forecast),
            Self::Verified(verified) => {
                html.tiles([
                    ("mean final loss", loss(verified.curve.final_loss)),
                    ("runs", grouped(verified.runs as u64)),
                    ("diverged", grouped(verified.diverged as u64)),
                ]);
                let mut figure = figures::loss("", &verified.curve, None);
                figure.series.clear();
                figures::add_runs(&mut figure, verified);
                html.figure(figure, "step", "loss");
            }
            Self::Profile(overview, limits) => {
                let rows = overview.rows.map(|rows| ("rows", grouped(rows)));
                html.tiles(rows.into_iter().chain([
                    ("dimension", grouped(overview.dimension)),
                    ("loss at the start", loss(overview.initial_loss)),
                    (LeastLoss::NAME, LeastLoss::from(overview).figure()),
                ]));
                html.spectrum(overview);
                let rows = limits
                    .iter()
                    .map(|&(batch, limit)| [grouped(batch), short(limit), short(overview.torch_rate(limit))]);
                html.table(&["batch", "largest stable rate", "for PyTorch's MSELoss"], rows);
            }
            Self::Batches(table) => {
                html.batch_trade(table);
                html.batch_rows(table);
            }
            Self::Run(run, names) => {
                html.text("p", &run.message);
                words::held_out_end(&run.curve)
                    .into_iter()
                    .for_each(|end| html.text("p", &format!("held out: {end}")));
                html.figure(figures::loss("the run", &run.curve, None), "step", "loss");
                html.folded("Coefficients", |html| {
                    html.coefficients(
                        &run.coefficients,
                        names,
                        if run.classes.is_some() { "class" } else { "target" },
                    )
                });
            }
            Self::Solution(solution, names) => {
                html.tiles([
                    ("status", solution.status.to_string()),
                    ("method", solution.method.to_string()),
                    ("loss", loss(solution.loss)),
                    ("passes", grouped(solution.passes)),
                ]);
                html.note(&solution.message);
                html.coefficients(
                    &solution.coefficients,
                    names,
                    if solution.classes.is_some() { "class" } else { "target" },
                );
            }
        }
    }
}

impl Html {
    fn network(&mut self, advice: &NetworkAdvice) {
        self.lead(&advice.headline());
        self.tiles(advice.figures());
        self.nest(r#"div class="sections""#, |html| {
            let valley = figures::valley(advice);
            let name = valley.y.label.clone();
            html.figure(valley, "rate", &name);
            if let Some(curve) = &advice.curve {
                html.figure(figures::loss("forecast", curve, None), "step", "loss");
            }
        });
        self.list(&advice.findings);
        let LoopSnippets { torch, transformers, lightning } =
            LoopSnippets::new(&advice.plan, &advice.training_loop);
        self.folded("Code to paste", |html| {
            for (name, code) in
                [("A plain loop:", torch), ("Hugging Face:", transformers), ("Lightning:", lightning)]
            {
                html.note(name);
                html.code(&code);
            }
        });
    }

    fn forecast(&mut self, forecast: &Forecast) {
        let end = if forecast.diverges { "diverges".into() } else { loss(forecast.curve.final_loss) };
        let (name, limit) =
            (format!("{} final loss", words::source(&forecast.curve).to_lowercase()), forecast.max_lr);
        self.tiles(
            [(name.as_str(), end)]
                .into_iter()
                .chain(limit.map(|limit| ("largest stable rate", short(limit)))),
        );
        logs::interval(forecast).into_iter().for_each(|interval| self.note(&format!("{interval}.")));
        if forecast.rough {
            self.note(&format!("The curve is {}.", words::ROUGH));
        }
        self.nest(r#"div class="sections""#, |html| {
            html.figure(figures::forecast(forecast, None, None), "step", "loss");
            if let Some(figure) = figures::bias_and_noise(forecast) {
                html.figure(figure, "step", "loss above the least");
            }
        });
    }

    fn coefficients(
        &mut self,
        Coefficients { coef, intercept }: &Coefficients,
        labels: &[String],
        kind: &str,
    ) {
        let (targets, columns) = (coef.len(), coef.first().map_or(0, Vec::len));
        let names: Vec<String> = match targets {
            1 => vec!["coefficient".into()],
            _ => (0..targets.min(SHOWN_TARGETS)).map(|target| format!("{kind} {target}")).collect(),
        };
        let row = |name: String, values: Vec<f64>| {
            [name]
                .into_iter()
                .chain(values.into_iter().take(SHOWN_TARGETS).map(|value| significant(value, 6)))
        };
        let shown = (0..columns.min(SHOWN_COLUMNS)).map(|j| {
            row(labels.get(j).cloned().unwrap_or(j.to_string()), coef.iter().map(|coef| coef[j]).collect())
        });
        let headings: Vec<&str> = ["column"].into_iter().chain(names.iter().map(String::as_str)).collect();
        self.table(&headings, [row("intercept".into(), intercept.clone())].into_iter().chain(shown));
        if columns > SHOWN_COLUMNS || targets > SHOWN_TARGETS {
            self.note("and more: .coef holds them all");
        }
    }
}
