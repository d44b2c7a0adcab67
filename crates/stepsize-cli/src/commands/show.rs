//! The parts of a reply that several commands share.

use std::path::Path;

use anyhow::Result;
use stepsize::{Coefficients, Finding, Forecast, Loss, Options, Plan, Reach, Verified};
use stepsize_io::{Account, Model, Names, Saved, count};
use stepsize_report::findings::{describe, details};
use stepsize_report::logs;
use stepsize_report::numbers::{against, loss, short, significant};
use stepsize_report::words::{self, LeastLoss, model_options};

use super::Reply;
use crate::screen::{DIM, GOOD, PLAIN, WARN};
use crate::subject::Subject;

/// A screen has room for this many coefficients.
const SHOWN_COEFFICIENTS: usize = 30;

impl Reply {
    /// Says what a forecast is about.
    pub(super) fn subject(&mut self, subject: &Subject) {
        let overview = subject.profile.as_ref().map(|profile| profile.summary());
        self.set("best_loss_is_bound", overview.is_some_and(|overview| overview.best_loss_is_bound()));
        let dimension = count(overview.map_or(0, |overview| overview.dimension), "dimension");
        let text = match (&subject.names.account, subject.options()) {
            (Some(account), Some(options)) => return self.account(account, options),
            (_, Some(options)) => {
                let rows = count(subject.rows().unwrap_or(0), "row");
                format!("a profile of {rows} in {dimension}{}", model_options(options))
            }
            _ => format!("Gaussian rows in {dimension}"),
        };
        self.screen.say("Data", PLAIN, &text);
        self.screen.gap();
    }

    /// Says where a forecast ends.
    pub(super) fn outcome(&mut self, forecast: &Forecast, least: Option<LeastLoss>) {
        let source = words::source(&forecast.curve);
        match (forecast.diverges, forecast.max_lr) {
            (true, Some(limit)) => {
                self.screen.say(source, WARN, &format!("diverges: keep the rate under {}", short(limit)))
            }
            (true, None) => self.screen.say(source, WARN, "diverges: lower the rate"),
            (false, _) => self.screen.say(source, PLAIN, &words::training_end(&forecast.curve, least)),
        }
        logs::interval(forecast).iter().for_each(|interval| self.screen.say("", DIM, interval));
        if forecast.rough {
            self.screen.say("", WARN, words::ROUGH);
        }
    }

    /// Puts a plan and its forecast in the JSON.
    pub(super) fn forecast(&mut self, plan: &Plan, forecast: &Forecast) {
        self.set("plan", plan);
        self.set("curve", forecast);
        self.set("final_loss", forecast.curve.final_loss);
        self.set("max_lr", forecast.max_lr);
        self.set("diverges", forecast.diverges);
    }

    /// Gives the plan that reaches a loss, in words, or the reason why there is none.
    pub(super) fn reach(&mut self, label: &str, reach: &Reach, plan: Option<String>) {
        match plan {
            Some(plan) => self.screen.say(label, GOOD, &plan),
            None => self.screen.say(label, WARN, "out of reach"),
        }
        reach.reason.iter().for_each(|reason| self.screen.say("", DIM, reason));
    }

    /// Lists findings, or says `none`.
    pub(super) fn findings(&mut self, names: &Names, findings: &[Finding], none: &str) {
        self.screen.gap();
        if findings.is_empty() {
            self.screen.say("Findings", DIM, none);
        }
        self.screen.list("Findings", findings.iter().map(|finding| describe(finding, names)));
        self.json["findings"] = findings.iter().map(|finding| details(finding, names)).collect();
    }

    /// Writes a page, and says so.
    pub(super) fn report(&mut self, path: &Path, page: &str) -> Result<()> {
        stepsize_io::write_text(path, page)?;
        self.screen.gap();
        self.screen.say("Saved", PLAIN, &format!("the report to {}", path.display()));
        Ok(())
    }

    /// Says where real runs end.
    pub(super) fn verified(&mut self, forecast: &Forecast, verified: Option<&Verified>) {
        let expected = forecast.curve.final_loss;
        let Some(verified) = verified else { return };
        let (real, runs) = (verified.curve.final_loss, count(verified.runs as u64, "real run"));
        let compared = match expected > 0.0 && expected.is_finite() {
            true => format!(", {} the forecast", against(real, expected)),
            false => String::new(),
        };
        match verified.diverged {
            0 => self.screen.say(
                "Verified",
                PLAIN,
                &format!("final loss {}{compared}, as the mean of {runs}", loss(real)),
            ),
            diverged => self.screen.say("Verified", WARN, &format!("{diverged} of {runs} diverged")),
        }
        self.fell_short = verified.diverged > 0;
        self.set("verified", verified);
    }

    /// Says what was read.
    pub(super) fn account(&mut self, account: &Account, options: &Options) {
        self.screen.say("Data", PLAIN, &format!("{}: {account}{}", account.file, model_options(options)));
        account.details().iter().for_each(|line| self.screen.say("", DIM, line));
        self.screen.gap();
        self.set("data", account);
    }

    /// Writes a file if one was asked for, and says so.
    pub(super) fn save<T: Saved>(&mut self, content: &T, path: Option<&Path>) -> Result<()> {
        if let Some(path) = path {
            content.save(path)?;
            self.screen.say("Saved", PLAIN, &format!("the {} to {}", T::KIND, path.display()));
        }
        Ok(())
    }

    /// Lists a fit's coefficients, and saves it as a model on request.
    pub(super) fn model(&mut self, model: &Model, path: Option<&Path>) -> Result<()> {
        let (Coefficients { coef, intercept }, targets) = (&model.coefficients, &headings(model));
        let names = model.encoding.names();
        let row = |name: &str, values: &mut dyn Iterator<Item = f64>| {
            [
                name.into(),
                values
                    .take(4)
                    .map(|value| format!("{:>12}", significant(value, 6)))
                    .collect::<Vec<_>>()
                    .join(" "),
            ]
        };
        let mut rows = vec![row("intercept", &mut intercept.iter().copied())];
        let shown = names.iter().enumerate().take(SHOWN_COEFFICIENTS);
        rows.extend(shown.map(|(j, name)| row(name, &mut coef.iter().map(|coef| coef[j]))));
        let heading = targets.iter().take(4).map(|name| format!("{name:>12}")).collect::<Vec<_>>().join(" ");
        self.screen.gap();
        self.screen.table("Model", ["", &heading], rows);
        if names.len() > SHOWN_COEFFICIENTS || targets.len() > 4 {
            self.screen.say("", DIM, "and more: --json and --save give them all");
        }
        self.set("columns", names);
        // As in Python, one target's coefficients are a plain list.
        if let ([coef], [intercept]) = (&coef[..], &intercept[..]) {
            self.set("coef", coef);
            self.set("intercept", intercept);
        }
        self.set("classes", &model.classes);
        self.save(model, path)
    }
}

/// The text of a class's label.
pub(super) fn label(class: &serde_json::Value) -> String {
    class.as_str().map_or_else(|| class.to_string(), String::from)
}

/// What each list of coefficients is for. The one logit of two classes is for the second.
fn headings(model: &Model) -> Vec<String> {
    let skipped = usize::from(model.loss == Loss::Logistic);
    model
        .classes
        .as_ref()
        .map_or(model.targets.clone(), |classes| classes[skipped..].iter().map(label).collect())
}
