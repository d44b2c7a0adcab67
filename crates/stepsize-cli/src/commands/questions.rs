//! `stepsize batches`, `transfer` and `reach`: what batch size and time buy.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use stepsize::{BatchRow, Observer, Reach, Transfer};
use stepsize_io::grouped;
use stepsize_report::numbers::{against, loss, percent, short};
use stepsize_report::plot::figures;

use super::{Reply, logs};
use crate::arguments::{Choices, PlanOptions, whole};
use crate::screen::{BOLD, DIM, GOOD, PLAIN};
use crate::subject::{Needs, Subject, SubjectOptions};

/// Tabulate what each batch size needs to reach one loss
#[derive(Args)]
#[command(mut_arg("batch", |arg| arg.hide(true)), mut_arg("loss", |arg| arg.value_name("VALUE|NAME").help("The loss to reach [default: the one that batch 1 reaches on the budget]; or the name of a loss")), after_help = "\
The schedule is linear unless given.

Examples:
  stepsize batches examples/diamonds.csv.gz -t price --standardize --loss 650000
  stepsize batches --power-law 1 --dim 200 --steps 10000")]
pub struct Batches {
    #[command(flatten)]
    choices: Choices,
    #[command(flatten)]
    subject: SubjectOptions,
}

impl Batches {
    pub fn run(mut self, reply: &mut Reply, observer: &dyn Observer) -> Result<()> {
        let goal = self.subject.rows.model.take_goal();
        ensure!(
            self.choices.batch.is_none(),
            "the table covers every batch size; for one, use `stepsize reach`"
        );
        let request = self.choices.request();
        let budget = stepsize::Request { batch: Some(1), ..request.clone() };
        let subject = self.subject.open(&Needs { budget, ..Needs::default() }, observer)?;
        let table = subject.profile().batch_table(&request, goal)?;

        reply.subject(&subject);
        reply.screen.say("Goal", BOLD, &format!("a loss of {}", subject.least_loss().beside(table.loss)));
        let critical = table.critical_batch.map_or("unknown".into(), short);
        let (r, big_r) = (short(table.r_plus_1), short(table.big_r_plus_1));
        reply.screen.say(
            "",
            PLAIN,
            &format!("critical batch size {critical}, beside the rules r + 1 = {r} and R + 1 = {big_r}"),
        );
        reply.screen.gap();
        let cells = |row: &BatchRow| {
            let or_dash = |text: Option<String>| text.unwrap_or("–".into());
            let remark = match row.steps {
                None => "cannot reach it",
                _ if row.batch == table.linear_scaling_until => "the linear scaling rule ends here",
                _ => "",
            };
            let [lr, rows] = [row.lr, row.rows].map(|value| or_dash(value.map(short)));
            let (steps, efficiency) = (or_dash(row.steps.map(grouped)), or_dash(row.efficiency.map(percent)));
            [grouped(row.batch), short(row.max_lr), lr, steps, rows, efficiency, remark.into()]
        };
        reply.screen.table(
            "Batches",
            ["batch", "limit", "best rate", "steps", "rows", "efficiency", ""],
            table.rows.iter().map(cells),
        );
        reply.screen.gap();
        reply.screen.plot(&figures::batches(&table));
        reply.merge(table);
        Ok(())
    }
}

/// Carry a plan that was tuned at one batch size to another
#[derive(Args)]
#[command(after_help = "\
Example:
  stepsize transfer examples/diamonds.csv.gz -t price -s --lr 0.01 --batch 32 --epochs 5 --to 512")]
pub struct TransferPlan {
    /// The new batch size
    #[arg(long, value_name = "ROWS", value_parser = whole)]
    to: u64,
    /// Save the new plan
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    #[command(flatten)]
    plan: PlanOptions,
    #[command(flatten)]
    subject: SubjectOptions,
}

impl TransferPlan {
    pub fn run(self, reply: &mut Reply, observer: &dyn Observer) -> Result<()> {
        ensure!(self.plan.has_rate(), "give the tuned plan, with --lr and --batch or with --plan");
        let subject = self.subject.open(&Needs::for_plan(self.plan.plan(true)?), observer)?;
        let old = self.plan.plan(subject.rows().is_some())?.plan;
        let transfer = subject.profile().transfer(&old, self.to)?;

        let Transfer { plan, max_lr, linear_rule_lr, old_loss, new_loss, to_match } = &transfer;
        reply.subject(&subject);
        reply.screen.say("Tuned", PLAIN, &subject.describe(&old)?);
        reply.screen.say("Now", GOOD, &subject.describe(plan)?);
        let how = match old_loss.is_finite() {
            true => "the rate keeps its ratio to the best rate; `advise --batch` gives the best itself",
            false => "the tuned plan diverges, so this is the best rate",
        };
        reply.screen.say("", DIM, how);
        let side = if linear_rule_lr > max_lr { "past" } else { "within" };
        let (linear, limit) = (short(*linear_rule_lr), short(*max_lr));
        reply.screen.say(
            "",
            PLAIN,
            &format!(
                "the linear scaling rule says {linear}, which is {side} the largest stable rate, {limit}"
            ),
        );
        let change = match old_loss.is_finite() {
            true => format!("{} the tuned plan's {}", against(*new_loss, *old_loss), loss(*old_loss)),
            false => "where the tuned plan diverges".into(),
        };
        reply.screen.say("Forecast", PLAIN, &format!("final loss {}, {change}", loss(*new_loss)));
        if old_loss.is_finite() {
            say_reach(reply, "To match", to_match, &subject)?;
        }
        reply.merge(&transfer);
        reply.save(&subject.saved(plan), self.save.as_deref())
    }
}

/// Say how long it takes to reach a loss, or why it cannot be reached
#[derive(Args)]
#[command(mut_arg("loss", |arg| arg.required(true).value_name("VALUE|NAME").help("The loss to reach; and, given again, the name of a loss")), after_help = "\
Without --lr or --plan, the rate is the one that gets there soonest. --epochs or --steps only says how far a \
profile of wide data must look.

Examples:
  stepsize reach examples/diamonds.csv.gz -t price -s --loss 650000 --batch 32 --schedule linear
  stepsize reach --logs examples/logs --loss 2.0 --schedule linear
  stepsize reach --power-law 1 --dim 200 --noise 0.1 --loss 0.06 --lr 0.1")]
pub struct ReachLoss {
    #[command(flatten)]
    plan: PlanOptions,
    #[command(flatten)]
    subject: SubjectOptions,
}

impl ReachLoss {
    pub fn run(mut self, reply: &mut Reply, observer: &dyn Observer) -> Result<()> {
        let goal = self
            .subject
            .rows
            .model
            .take_goal()
            .context("give the value of the loss to reach, with --loss")?;
        if let Some(logs) = self.subject.fitted(&self.plan.logged()?, observer)? {
            return logs::reach(reply, &logs.profile, goal, &self.plan);
        }
        let saved = self.plan.plan(true)?;
        let (plan, subject) = (saved.plan.clone(), self.subject.open(&Needs::for_plan(saved), observer)?);
        let reach = subject.profile().steps_to_reach(goal, &plan, self.plan.has_rate())?;
        reply.subject(&subject);
        reply.screen.say("Goal", BOLD, &format!("a loss of {}", subject.least_loss().beside(goal)));
        say_reach(reply, "Soonest", &reach, &subject)?;
        reply.set("steps", reach.plan.as_ref().and_then(|plan| plan.length.steps()));
        reply.merge(reach);
        Ok(())
    }
}

fn say_reach(reply: &mut Reply, label: &str, reach: &Reach, subject: &Subject) -> Result<()> {
    reply.reach(label, reach, reach.plan.as_ref().map(|plan| subject.describe(plan)).transpose()?);
    Ok(())
}
