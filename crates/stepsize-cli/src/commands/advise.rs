//! `stepsize advise`: the best plan for a budget, on one screen.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use stepsize::{Advice, Observer, Request, torch_rate};
use stepsize_report::html::report::Report;
use stepsize_report::numbers::{loss, short};
use stepsize_report::plot::figures;
use stepsize_report::snippets::{Snippets, read_arguments};
use stepsize_report::words::{self, LeastLoss, advised_plan, rates, standardize_first};

use super::{Reply, logs};
use crate::arguments::{Choices, Goal};
use crate::screen::{GOOD, PLAIN, WARN};
use crate::subject::{Needs, SubjectOptions, VerifyOptions};

/// Choose the rate and the rest of the plan for a budget, and forecast its loss curve
#[derive(Args)]
#[command(after_help = "\
What you give is kept, and the rest is chosen. With both --batch and --schedule only the rate is chosen, unless \
--momentum or --averaging is `auto`. The budget is 10 epochs, or on a spectrum 1,000 steps, unless given.

SGD on the squared loss is forecast without training. Any other loss or optimiser is raced: the rate is chosen, and \
whatever else is `auto`. With --validation, or few rows for the columns, the choice goes by the held-out loss.

From --logs it chooses the schedule, and the peak rate among those logged. For a log with no rate, --lr, --schedule \
and --warmup describe the logged run.

Examples:
  stepsize advise examples/diamonds.csv.gz --target price --standardize --verify
  stepsize advise examples/diamonds.csv.gz -t price -s --epochs 3 --batch 32 --schedule constant
  stepsize advise examples/diamonds.csv.gz -t cut -s --optimizer adamw --validation 0.2
  stepsize advise --logs examples/logs --steps 3000
  stepsize advise --power-law 1 --dim 1e9 --noise 0.1 --steps 1e6 --batch 64 --free-form")]
pub struct Advise {
    /// Save the plan, for --plan of `train` and `forecast`
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Write the advice, with its figures, as one page that works offline
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Go on from the best named schedule to one of any shape
    #[arg(long)]
    free_form: bool,
    /// The share of the lowest loss that may be given up for fewer steps and a simpler plan
    #[arg(long, default_value_t = Request::default().slack, value_name = "SHARE")]
    slack: f64,
    /// What to minimise on the training rows, even if rows are held out or few
    #[arg(long, value_enum)]
    objective: Option<Goal>,
    /// With logs: the peak rate to keep or, if they have no rate, theirs
    #[arg(long, value_name = "RATE", help_heading = "Plan", allow_negative_numbers = true)]
    lr: Option<f64>,
    #[command(flatten)]
    choices: Choices,
    #[command(flatten)]
    verify: VerifyOptions,
    #[command(flatten)]
    subject: SubjectOptions,
}

impl Advise {
    pub fn run(self, reply: &mut Reply, observer: &dyn Observer) -> Result<()> {
        let Self { free_form, slack, .. } = self;
        let request =
            Request { objective: self.objective.map(Into::into), free_form, slack, ..self.choices.request() };
        if let Some(logs) = self.subject.fitted(&self.choices.logged(self.lr), observer)? {
            ensure!(!self.verify.verify, "real runs need the data file itself, not logs");
            // Options that describe the logged runs leave the advice free.
            let (schedule, lr) =
                if logs.took_plan { (None, None) } else { (request.schedule.clone(), self.lr) };
            let outputs = [self.save.as_deref(), self.report.as_deref()];
            return logs::advise(reply, &logs.profile, (&Request { schedule, ..request }, lr), outputs);
        }
        ensure!(self.lr.is_none(), "advice chooses the rate; `stepsize forecast` takes one with --lr");
        let needs = Needs {
            budget: request.clone(),
            findings: true,
            rows: self.verify.verify,
            may_measure: true,
            plan: None,
        };
        let subject = self.subject.open(&needs, observer)?;
        let (problem, profile, names) = (subject.problem()?, subject.profile.as_ref(), &subject.names);
        let advice = match &problem {
            Some(problem) => problem.advise(&request, profile, observer)?,
            None => subject.profile().advise(&request)?,
        };
        let arguments = subject.file.as_ref().and_then(|rows| read_arguments(&rows.path, &rows.read));
        let programs = Snippets::new(&advice, arguments.as_deref());
        let verified = self.verify.run(problem.as_ref(), &advice.plan, observer)?;

        let Advice { plan, curve: forecast, torch_lr, .. } = &advice;
        reply.merge(&advice);
        reply.set("snippets", &programs);
        reply.subject(&subject);
        headline(reply, &advice);
        reply.verified(forecast, verified.as_ref());
        reply.screen.gap();
        reply.screen.plot(&figures::forecast(forecast, LeastLoss::of(&advice), verified.as_ref()));
        let is_custom = matches!(plan.schedule, stepsize::Schedule::Custom(_));
        let schedule = is_custom.then_some(figures::rates(plan.timeline(None)?));
        for figure in figures::sweep(&advice).iter().chain(&schedule) {
            reply.screen.gap();
            reply.screen.plot(figure);
        }
        if advice.problem.is_some() {
            reply.findings(
                names,
                &advice.findings,
                "none: no row, column or scale was found to hold training back",
            );
        }
        if let Some(found) = &programs {
            snippets(reply, found);
            // The programs push the advice off a small screen.
            let (first, plan, torch_lr) = (advice.standardized.as_ref())
                .map_or(("", plan, *torch_lr), |better| ("add -s for ", &better.plan, better.torch_lr));
            reply.screen.code(
                "The advice above",
                &format!("in short: {first}{}", advised_plan(&advice, plan, torch_lr)),
                "",
            );
        }
        if let Some(path) = &self.report {
            let report = Report {
                names,
                profile,
                problem: problem.as_ref(),
                request: &request,
                advice: &advice,
                snippets: programs.as_ref(),
                verified: verified.as_ref(),
                seed: self.verify.seed,
            };
            reply.report(path, &report.page(observer)?)?;
        }
        reply.save(&subject.saved(plan), self.save.as_deref())
    }
}

/// The plan, and where it ends.
fn headline(reply: &mut Reply, advice: &Advice) {
    let plan = advised_plan(advice, &advice.plan, advice.torch_lr);
    if let Some(better) = &advice.standardized {
        reply.screen.say("First", WARN, &standardize_first(advice, better));
        reply.screen.say("With -s", GOOD, &advised_plan(advice, &better.plan, better.torch_lr));
        reply.screen.gap();
        reply.screen.say("As given", PLAIN, &plan);
    } else {
        reply.screen.say("Advice", GOOD, &plan);
    }
    if let Advice {
        max_lr: Some(limit),
        critical_batch: Some(critical),
        r: Some(r),
        big_r: Some(big_r),
        ..
    } = *advice
    {
        let max_lr =
            rates(limit, torch_rate(limit, advice.problem.as_ref().map_or(1, |problem| problem.targets)));
        let [critical, r, big_r] = [critical, r, big_r].map(short);
        reply.screen.say(
            "",
            PLAIN,
            &format!("largest stable rate {max_lr} · critical batch size {critical} · r {r} · R {big_r}"),
        );
    }
    reply.outcome(&advice.curve, LeastLoss::of(advice));
    if let Some([end, stop]) = words::held_out(advice) {
        reply.screen.say("Held out", PLAIN, &end);
        reply.screen.say("", PLAIN, &stop);
    }
}

fn snippets(reply: &mut Reply, snippets: &Snippets) {
    if let Some(code) = &snippets.torch {
        reply.screen.code("PyTorch", "as a whole program", code);
    }
    if let Some((code, ends)) = snippets.sklearn.as_ref().zip(snippets.sklearn_loss) {
        reply.screen.code(
            "scikit-learn",
            &format!("which has no batches; its own best plan ends at {}", loss(ends)),
            code,
        );
    }
}
