//! Plans, problems and losses in words, for the screen and for pages.

use stepsize::{
    Advice, Averaging, Curve, CurveMethod, Loss, Optimizer, Options, Overview, Plan, Result, Sampling,
    Schedule, Standardized,
};
use stepsize_io::{count, grouped};

use crate::numbers::{against, loss, short};

/// A rate, and beside it the one to type into PyTorch, where ours would be twice too high.
pub fn rates(ours: f64, torch: f64) -> String {
    format!("{} (PyTorch's MSELoss: {})", short(ours), short(torch))
}

/// A plan's rate and all else but its length.
pub fn plan_settings(plan: &Plan, torch_lr: Option<f64>) -> String {
    let mut parts = vec![
        format!("lr {}", torch_lr.map_or(short(plan.lr), |torch| rates(plan.lr, torch))),
        format!("batch {}", grouped(plan.batch)),
    ];
    parts.extend((plan.optimizer != Optimizer::Sgd).then(|| plan.optimizer.to_string()));
    parts.extend((plan.weight_decay > 0.0).then(|| format!("weight decay {}", short(plan.weight_decay))));
    parts.extend(plan.clip.map(|clip| format!("clipped at {}", short(clip))));
    parts.push(schedule(&plan.schedule));
    parts.extend((plan.warmup > 0).then(|| format!("{} of warmup", count(plan.warmup, "step"))));
    let kind = if plan.nesterov { "Nesterov " } else { "" };
    parts.extend((plan.momentum > 0.0).then(|| format!("{kind}momentum {}", short(plan.momentum))));
    parts.extend((plan.averaging != Averaging::None).then(|| format!("averaging {}", plan.averaging)));
    parts.extend((plan.sampling != Sampling::Shuffle).then(|| format!("{} sampling", plan.sampling)));
    parts.join(" · ")
}

pub fn schedule(schedule: &Schedule) -> String {
    match schedule {
        Schedule::Constant => "constant rate".into(),
        Schedule::Linear => "linear decay to 0".into(),
        Schedule::Cosine => "cosine decay to 0".into(),
        Schedule::LinearTo(floor) => format!("linear decay to {} of the rate", short(*floor)),
        Schedule::CosineTo(floor) => format!("cosine decay to {} of the rate", short(*floor)),
        Schedule::Custom(factors) => format!("a schedule of {}", count(factors.len() as u64, "factor")),
        other => format!("schedule {other}"),
    }
}

/// All of a plan that logs can speak for.
pub fn logged_plan(plan: &Plan) -> String {
    let (steps, timeline) = (plan.length.steps().unwrap_or(0), plan.timeline(None).ok());
    let mut parts =
        vec![format!("peak lr {}", short(timeline.map_or(plan.lr, |timeline| timeline.peak_rate())))];
    parts.extend((plan.warmup > 0).then(|| format!("{} of warmup", count(plan.warmup, "step"))));
    parts.push(match timeline.and_then(|timeline| timeline.decay_start()) {
        Some(start) => {
            format!("constant until step {}, then linear decay to 0 ({})", grouped(start), plan.schedule)
        }
        None => schedule(&plan.schedule),
    });
    parts.push(count(steps, "step"));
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

pub fn whole_plan(plan: &Plan, rows: Option<u64>, torch_lr: Option<f64>) -> Result<String> {
    Ok(format!(
        "{} · {}",
        plan_settings(plan, torch_lr),
        length(plan.timeline(rows)?.steps, plan.batch, rows)
    ))
}

/// The options that are not the default, each after a comma.
pub fn model_options(options: &Options) -> String {
    let mut text = String::new();
    text.extend((options.loss != Loss::Squared).then(|| format!(", {} loss", options.loss)));
    text.extend(options.standardize.then_some(", standardised"));
    text.extend((!options.intercept).then_some(", no intercept"));
    text.extend((options.ridge > 0.0).then(|| format!(", ridge {}", short(options.ridge))));
    text
}

/// The plan of some advice, or the one for standardised columns, in words.
pub fn advised_plan(advice: &Advice, plan: &Plan, torch_lr: f64) -> String {
    if advice.curve.curve.method == CurveMethod::Fitted {
        return logged_plan(plan);
    }
    let (problem, steps) = (advice.problem.as_ref(), plan.length.steps().unwrap_or(0));
    let is_converted =
        plan.mse_rate(problem.map_or(Loss::Squared, |problem| problem.options.loss), 1).is_some();
    let length = length(steps, plan.batch, problem.map(|problem| problem.rows));
    format!("{} · {length}", plan_settings(plan, is_converted.then_some(torch_lr)))
}

/// What standardising would gain over the `advice` for the columns as given.
pub fn standardize_first(advice: &Advice, better: &Standardized) -> String {
    let curve = &advice.curve.curve;
    let ends = |training: f64, held_out: Option<f64>| {
        loss(training)
            + &held_out.map_or(String::new(), |held_out| format!(" (held out: {})", loss(held_out)))
    };
    format!(
        "Standardise the columns: this budget then ends at a loss of {}, and not {}.",
        ends(better.final_loss, better.validation_loss),
        ends(curve.final_loss, curve.final_validation_loss())
    )
}

/// What to say of a forecast that the theory does not cover.
pub const ROUGH: &str =
    "rough: the theory of shuffled epochs does not hold here, and the rows were not at hand to measure it";

fn with_accuracy(text: String, accuracy: &Option<Vec<f64>>) -> String {
    let last = accuracy.as_ref().and_then(|values| values.last());
    text + &last.map_or(String::new(), |share| format!(", accuracy {:.1}%", 100.0 * share))
}

/// Where a curve ends on the training rows.
pub fn training_end(curve: &Curve, least: Option<LeastLoss>) -> String {
    let value = least.map_or(loss(curve.final_loss), |least| least.beside(curve.final_loss));
    with_accuracy(format!("final loss {value}"), &curve.accuracy)
}

/// Where it ends on any rows that are held out.
pub fn held_out_end(curve: &Curve) -> Option<String> {
    let held_out = curve.final_validation_loss()?;
    let (gap, text) = (
        held_out - curve.final_loss,
        with_accuracy(format!("loss {}", loss(held_out)), &curve.validation_accuracy),
    );
    let side = if gap < 0.0 { "below" } else { "above" };
    Some(if gap.is_finite() {
        format!("{text} · {} {side} the training loss", short(gap.abs()))
    } else {
        text
    })
}

/// How the advised run does on held-out rows, and when to stop it.
pub fn held_out(advice: &Advice) -> Option<[String; 2]> {
    let (held_out, end) = (advice.held_out.as_ref()?, held_out_end(&advice.curve.curve)?);
    let stop = match held_out.stop_at {
        Some(0) => "no step lowers it, so the columns tell nothing that this model can use".into(),
        Some(step) => format!(
            "you can stop early, after {}: it is {} there",
            length(step, advice.plan.batch, advice.problem.as_ref().map(|problem| problem.rows)),
            loss(held_out.stop_loss)
        ),
        None => "it falls until the end, so do not stop early".into(),
    };
    Some([end + if held_out.is_estimate { " · estimated by cross-validation" } else { "" }, stop])
}

/// What a curve's final loss goes by.
pub fn source(curve: &Curve) -> &'static str {
    if curve.method == CurveMethod::Measured { "Measured" } else { "Forecast" }
}

/// The least loss on the training rows, or an upper bound on it.
#[derive(Clone, Copy)]
pub struct LeastLoss {
    pub value: f64,
    pub is_bound: bool,
}

impl From<&Overview> for LeastLoss {
    fn from(overview: &Overview) -> Self {
        Self { value: overview.best_loss, is_bound: overview.best_loss_is_bound() }
    }
}

impl LeastLoss {
    pub const NAME: &str = "least training loss";

    pub fn of(advice: &Advice) -> Option<Self> {
        advice.best_loss.map(|value| Self { value, is_bound: advice.best_loss_is_bound })
    }

    pub fn figure(self) -> String {
        format!("{}{}", if self.is_bound { "at most " } else { "" }, loss(self.value))
    }

    /// Another loss, and how it stands to this one.
    pub fn beside(self, value: f64) -> String {
        match value < 1e3 * self.value && !self.is_bound {
            true => format!("{}, {} the {}", loss(value), against(value, self.value), Self::NAME),
            false => format!("{}, where the {} is {}", loss(value), Self::NAME, self.figure()),
        }
    }
}
