//! `stepsize forecast`: the course of one plan.

use anyhow::{Context, Result, ensure};
use clap::Args;
use stepsize::{Forecast, Observer, Plan};
use stepsize_report::numbers::{loss, percent, short};
use stepsize_report::plot::figures;
use stepsize_report::words::{LeastLoss, held_out_end};

use super::{Reply, logs};
use crate::arguments::{Goal, PlanOptions};
use crate::screen::{BOLD, DIM, PLAIN};
use crate::subject::{Needs, SubjectOptions, VerifyOptions};

/// Forecast a plan's loss curve, its bias and its noise; without a rate, at the best one
#[derive(Args)]
#[command(after_help = "\
Unless given, the plan is plain SGD at batch 1 for one epoch, or on a spectrum for 1,000 steps. What the \
theory does not cover is measured, if the rows are in memory.

Examples:
  stepsize forecast examples/diamonds.csv.gz -t price -s --lr 0.01 --batch 32 --epochs 3 --verify
  stepsize forecast --logs examples/logs --schedule cosine:0.1 --steps 3000
  stepsize forecast --power-law 1 --dim 200 --batch 16 --steps 500 --objective error-norm
  stepsize forecast --eigenvalues 1,0.5,0.1 --noise 0.2 --lr 0.05 --momentum 0.5")]
pub struct ForecastPlan {
    /// What the rate should minimise, if none is given
    #[arg(long, value_enum, default_value_t, conflicts_with_all = ["lr", "plan"])]
    objective: Goal,
    #[command(flatten)]
    plan: PlanOptions,
    #[command(flatten)]
    verify: VerifyOptions,
    #[command(flatten)]
    subject: SubjectOptions,
}

impl ForecastPlan {
    pub fn run(self, reply: &mut Reply, observer: &dyn Observer) -> Result<()> {
        if let Some(logs) = self.subject.fitted(&self.plan.logged()?, observer)? {
            ensure!(!self.verify.verify, "real runs need the data file itself, not logs");
            return logs::forecast(reply, &logs.profile, &self.plan);
        }
        let needs =
            Needs { rows: self.verify.verify, may_measure: true, ..Needs::for_plan(self.plan.plan(true)?) };
        let subject = self.subject.open(&needs, observer)?;
        let (profile, problem) = (subject.profile.as_ref(), subject.problem()?);
        let mut plan = self.plan.plan(subject.rows().is_some())?.plan;
        if !self.plan.has_rate() {
            let profile = profile
                .context("give a rate with --lr; `advise` finds the best for this loss and optimiser")?;
            plan.lr = profile.best_lr(&plan, self.objective.into())?;
        }
        let forecast = match &problem {
            Some(problem) => problem.forecast(&plan, profile, observer)?,
            None => subject.profile().forecast(&plan)?,
        };
        let noise_ball = profile.map(|profile| profile.noise_ball(&plan)).transpose()?;
        let least = profile.map(|profile| LeastLoss::from(profile.summary()));
        let verified = self.verify.run(problem.as_ref(), &plan, observer)?;

        reply.subject(&subject);
        reply.screen.say("Plan", BOLD, &subject.describe(&plan)?);
        if let Some(limit) = forecast.max_lr {
            let chosen = match (self.plan.has_rate(), self.objective) {
                (true, _) => "this rate",
                (false, Goal::Loss) => "this rate, the best for the loss,",
                (false, Goal::ErrorNorm) => "this rate, the best for the error norm,",
            };
            let share = plan.lr / limit;
            let share = if share < 2.0 {
                format!("{} of", percent(share))
            } else {
                format!("{} times", short(share))
            };
            reply.screen.say(
                "",
                PLAIN,
                &format!("{chosen} is {share} the largest stable one, {}", short(limit)),
            );
        }
        reply.outcome(&forecast, least);
        held_out_end(&forecast.curve).into_iter().for_each(|end| reply.screen.say("Held out", PLAIN, &end));
        reply.verified(&forecast, verified.as_ref());
        reply.screen.gap();
        reply.screen.plot(&figures::forecast(&forecast, least, verified.as_ref()));
        parts(reply, &plan, &forecast, noise_ball.unwrap_or(f64::INFINITY));
        reply.forecast(&plan.resolved(subject.rows())?, &forecast);
        reply.set("best_loss", least.map(|least| least.value));
        reply.set("noise_ball", noise_ball);
        Ok(())
    }
}

/// What the loss above the best is made of, where that is known.
fn parts(reply: &mut Reply, plan: &Plan, forecast: &Forecast, noise_ball: f64) {
    let (Some(figure), Some(bias), Some(noise)) =
        (figures::bias_and_noise(forecast), &forecast.bias, &forecast.noise)
    else {
        return;
    };
    let last = |values: &[f64]| loss(values[values.len() - 1]);
    reply.screen.gap();
    let (bias, noise) = (last(bias), last(noise));
    reply.screen.say(
        "Excess",
        PLAIN,
        &format!("at the end, {bias} is bias (not yet learnt) and {noise} is gradient noise"),
    );
    if noise_ball.is_finite() {
        let (lr, ball) = (short(plan.lr), loss(noise_ball));
        reply.screen.say(
            "",
            DIM,
            &format!("noise ball: held at lr {lr} with iid rows, the loss settles {ball} above the lowest it can reach"),
        );
    }
    if let Some(error_norm) = &forecast.error_norm {
        reply.screen.say(
            "",
            DIM,
            &format!(
                "the squared distance from the optimum goes from {} to {}",
                loss(error_norm[0]),
                last(error_norm)
            ),
        );
    }
    reply.screen.gap();
    reply.screen.plot(&figure);
}
