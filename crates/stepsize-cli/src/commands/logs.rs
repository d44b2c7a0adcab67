//! `advise`, `forecast`, `reach` and `profile`, on logs.

use std::path::Path;

use anyhow::Result;
use stepsize::{Finding, Forecaster, Plan, Request};
use stepsize_io::{FittedProfile, Names, SavedPlan};
use stepsize_report::html::fitted::page;
use stepsize_report::logs;
use stepsize_report::numbers::loss;
use stepsize_report::snippets::scheduler_lines;
use stepsize_report::words::logged_plan;

use super::Reply;
use crate::arguments::PlanOptions;
use crate::screen::{BOLD, DIM, GOOD, PLAIN};

/// A screen has room for this many lines on what was read.
const SHOWN_NOTES: usize = 12;

impl Reply {
    /// Says what was read, and what it covers.
    fn logs(&mut self, FittedProfile { fitted, notes }: &FittedProfile) {
        let more =
            notes.len().checked_sub(SHOWN_NOTES + 1).map(|more| format!("and {} more: see --json", more + 1));
        self.screen.list("Logs", notes.iter().take(SHOWN_NOTES).cloned().chain(more));
        for (i, line) in logs::coverage(fitted).iter().enumerate() {
            self.screen.say(if i == 0 { "Fit" } else { "" }, if i == 0 { PLAIN } else { DIM }, line);
        }
        self.screen.gap();
        self.set("notes", notes);
        self.set("range", fitted.range());
    }

    fn log_findings(&mut self, findings: &[Finding]) {
        self.findings(&Names::default(), findings, "none: no run blew up, spiked or overfitted");
    }
}

pub fn profile(reply: &mut Reply, profile: &FittedProfile, save: Option<&Path>) -> Result<()> {
    reply.logs(profile);
    reply.screen.plot(&logs::figure(&profile.fitted, None));
    reply.log_findings(&profile.fitted.findings());
    reply.set("method", "fitted");
    reply.set("runs", profile.fitted.runs());
    reply.save(profile, save)
}

pub fn advise(
    reply: &mut Reply,
    profile: &FittedProfile,
    (request, lr): (&Request, Option<f64>),
    [save, report]: [Option<&Path>; 2],
) -> Result<()> {
    let advice = profile.fitted.advise_at(request, lr)?;
    reply.merge(&advice);
    reply.logs(profile);
    reply.screen.say("Advice", GOOD, &logged_plan(&advice.plan));
    reply.outcome(&advice.curve, None);
    reply.screen.gap();
    reply.screen.plot(&logs::figure(&profile.fitted, Some(&advice.curve)));
    reply.log_findings(&advice.findings);
    reply.screen.code("PyTorch", "for your own loop", &scheduler_lines(&advice.plan));
    if let Some(path) = report {
        reply.report(path, &page(profile, &advice)?)?;
    }
    reply.save(&SavedPlan::from(advice.plan), save)
}

/// The plan of the options, with what they leave open as in the logs.
fn plan(FittedProfile { fitted, .. }: &FittedProfile, options: &PlanOptions) -> Result<Plan> {
    Ok(options.plan_from(fitted.plan(options.choices.steps.unwrap_or(fitted.usual_steps())))?.plan)
}

pub fn forecast(reply: &mut Reply, profile: &FittedProfile, options: &PlanOptions) -> Result<()> {
    let (fitted, mut plan) = (&profile.fitted, plan(profile, options)?);
    if !options.has_rate() {
        plan.lr = fitted.best_lr(&plan)?;
    }
    let forecast = fitted.forecast(&plan)?;
    reply.logs(profile);
    reply.screen.say("Plan", BOLD, &logged_plan(&plan));
    reply.outcome(&forecast, None);
    reply.screen.gap();
    reply.screen.plot(&logs::figure(fitted, Some(&forecast)));
    reply.log_findings(&fitted.findings());
    reply.forecast(&plan, &forecast);
    Ok(())
}

pub fn reach(reply: &mut Reply, profile: &FittedProfile, goal: f64, options: &PlanOptions) -> Result<()> {
    let reach = profile.fitted.steps_to_reach(goal, &plan(profile, options)?, options.has_rate())?;
    reply.logs(profile);
    reply.screen.say("Goal", BOLD, &format!("a loss of {}", loss(goal)));
    reply.reach("Soonest", &reach, reach.plan.as_ref().map(logged_plan));
    logs::reach_interval(&reach).iter().for_each(|interval| reply.screen.say("", DIM, interval));
    reply.set("steps", reach.plan.as_ref().and_then(|plan| plan.length.steps()));
    reply.merge(reach);
    Ok(())
}
