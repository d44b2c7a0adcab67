//! A fit to logs as a report, and for a notebook.

use stepsize::{Advice, Finding, Result};
use stepsize_io::{FittedProfile, Names};

use super::Html;
use crate::findings::describe;
use crate::logs;
use crate::plot::figures;
use crate::snippets::scheduler_lines;

fn in_words(findings: &[Finding]) -> Vec<String> {
    findings.iter().map(|finding| describe(finding, &Names::default())).collect()
}

/// Advice from logs as one page that works offline.
pub fn page(FittedProfile { fitted, notes }: &FittedProfile, advice: &Advice) -> Result<String> {
    let timeline = advice.plan.timeline(None)?;
    Ok(Html::page("stepsize: advice from logs", &logs::coverage(fitted).join(" · "), |html| {
        html.section(true, "Advice", |html| html.advice(advice));
        html.section(false, "The fit, and the advised run", |html| {
            html.figure(logs::figure(fitted, Some(&advice.curve)), "step", "loss");
            html.note("Dots are logged losses, and the lines through them are the fit.");
        });
        html.section(false, "Schedule", |html| html.figure(figures::rates(timeline), "step", "rate"));
        if let Some(figure) = logs::peaks(fitted, &advice.plan) {
            html.section(false, "Final loss against peak rate", |html| {
                html.figure(figure, "peak rate", "final loss")
            });
        }
        html.section(true, "Findings", |html| html.list(&in_words(&advice.findings)));
        html.section(true, "Logs", |html| html.list(notes));
        html.section(true, "Code to paste", |html| html.code(&scheduler_lines(&advice.plan)));
    }))
}

/// The fit over its logs.
pub fn view(FittedProfile { fitted, notes }: &FittedProfile) -> String {
    Html::fragment(|html| {
        html.list(&logs::coverage(fitted));
        html.figure(logs::figure(fitted, None), "step", "loss");
        html.list(&in_words(&fitted.findings()));
        html.folded("Logs", |html| html.list(notes));
    })
}
