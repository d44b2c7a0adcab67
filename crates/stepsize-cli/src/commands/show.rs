//! The parts of a reply that several commands share.

use std::path::Path;

use anyhow::Result;
use stepsize::{Averaging, Coefficients, Options, Plan, Sampling, Schedule};
use stepsize_io::{Account, Dataset, Model, Saved, count, grouped};

use super::Reply;
use crate::numbers::{short, significant};
use crate::screen::{DIM, PLAIN};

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

impl Reply {
    /// Says what was read.
    pub(super) fn account(&mut self, account: &Account, options: &Options) {
        let mut line = format!("{}: {account}", account.file);
        line.extend(options.standardize.then_some(", standardised"));
        line.extend((!options.intercept).then_some(", no intercept"));
        line.extend((options.ridge > 0.0).then(|| format!(", ridge {}", short(options.ridge))));
        self.screen.say("Data", PLAIN, &line);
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
