//! The parts of a reply that several commands share.

use std::path::Path;

use anyhow::Result;
use stepsize::{Averaging, Coefficients, Forecast, Options, Plan, Sampling, Schedule, Verified};
use stepsize_io::{Account, Dataset, Model, Saved, count, grouped};

use super::Reply;
use crate::numbers::{against, loss, short, significant};
use crate::screen::{DIM, PLAIN, WARN};
use crate::subject::Subject;

/// A screen has room for this many coefficients.
const SHOWN_COEFFICIENTS: usize = 30;

/// A plan's rate and all else but its length.
pub fn plan_settings(plan: &Plan) -> String {
    let mut parts = vec![format!("lr {}", short(plan.lr)), format!("batch {}", grouped(plan.batch))];
    parts.push(match &plan.schedule {
        Schedule::Constant => "constant rate".into(),
        Schedule::Linear => "linear decay to 0".into(),
        Schedule::Cosine => "cosine decay to 0".into(),
        Schedule::Custom(factors) => format!("a schedule of {}", count(factors.len() as u64, "factor")),
        other => format!("schedule {other}"),
    });
    parts.extend((plan.warmup > 0).then(|| format!("{} of warmup", count(plan.warmup, "step"))));
    let kind = if plan.nesterov { "Nesterov " } else { "" };
    parts.extend((plan.momentum > 0.0).then(|| format!("{kind}momentum {}", short(plan.momentum))));
    parts.extend((plan.averaging != Averaging::None).then(|| format!("averaging {}", plan.averaging)));
    parts.extend((plan.sampling != Sampling::Shuffle).then(|| format!("{} sampling", plan.sampling)));
    parts.join(" · ")
}

/// A number of steps, with the epochs that it makes if there are rows.
pub fn length(steps: u64, batch: u64, rows: Option<u64>) -> String {
    match rows.map(|rows| short(steps as f64 / (rows / batch).max(1) as f64)) {
        Some(epochs) => {
            format!("{epochs} epoch{} ({})", if epochs == "1" { "" } else { "s" }, count(steps, "step"))
        }
        None => count(steps, "step"),
    }
}

pub fn whole_plan(plan: &Plan, rows: Option<u64>) -> Result<String> {
    Ok(format!("{} · {}", plan_settings(plan), length(plan.timeline(rows)?.steps, plan.batch, rows)))
}

/// The options that are not the default, each after a comma.
pub fn model_options(options: &Options) -> String {
    let mut text = String::new();
    text.extend(options.standardize.then_some(", standardised"));
    text.extend((!options.intercept).then_some(", no intercept"));
    text.extend((options.ridge > 0.0).then(|| format!(", ridge {}", short(options.ridge))));
    text
}

/// A loss, and how it stands to the best possible one.
pub fn beside_best(value: f64, best: f64) -> String {
    match value < 1e3 * best {
        true => format!("{}, {} the best possible", loss(value), against(value, best)),
        false => format!("{}, where the best possible is {}", loss(value), loss(best)),
    }
}

impl Reply {
    /// Says what a forecast is about.
    pub(super) fn subject(&mut self, subject: &Subject) {
        let dimension = count(subject.profile().summary().dimension, "dimension");
        match (&subject.named.account, subject.profile().options(), subject.rows()) {
            (Some(account), Some(options), _) => return self.account(account, options),
            (_, Some(options), Some(rows)) => {
                self.screen.say(
                    "Data",
                    PLAIN,
                    &format!("a profile of {} in {dimension}{}", count(rows, "row"), model_options(options)),
                );
            }
            _ => self.screen.say("Data", PLAIN, &format!("Gaussian rows in {dimension}")),
        }
        self.screen.gap();
    }

    /// Says where a forecast ends, and where real runs did.
    pub(super) fn outcome(&mut self, forecast: &Forecast, best_loss: f64, verified: Option<&Verified>) {
        let expected = forecast.curve.final_loss;
        match forecast.diverges {
            true => self.screen.say(
                "Forecast",
                WARN,
                &format!("diverges: keep the rate under {}", short(forecast.max_lr)),
            ),
            false => self.screen.say(
                "Forecast",
                PLAIN,
                &format!("final loss {}", beside_best(expected, best_loss)),
            ),
        }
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
    pub(super) fn model(
        &mut self,
        dataset: &Dataset,
        coefficients: &Coefficients,
        path: Option<&Path>,
    ) -> Result<()> {
        let (Coefficients { coef, intercept }, targets) = (coefficients, &dataset.account.targets);
        let names = dataset.encoding.names();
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
        let model = Model {
            encoding: dataset.encoding.clone(),
            targets: targets.clone(),
            coefficients: coefficients.clone(),
        };
        self.save(&model, path)
    }
}
