//! A plan as lines for a model's own loop, for Hugging Face's `Trainer`, and for Lightning.

use serde::{Deserialize, Serialize};
use stepsize::{Optimizer, Plan, Schedule};

use super::torch::{class_and_settings, factor};
use crate::numbers::rounded;

/// A longer list of factors is left to `advice.scheduler`.
const LISTED_FACTORS: usize = 16;

/// What a loop does that its plan does not say.
#[derive(Deserialize)]
pub struct TrainingLoop {
    pub accumulate: u64,
    pub devices: u64,
    pub autocast: Option<Half>,
    /// Whether the plan says all of the optimiser, and that holds just the model's parameters.
    pub is_described: bool,
}

/// A type for mixed precision.
#[derive(Deserialize, Clone, Copy, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Half {
    Bfloat16,
    Float16,
}

#[derive(Serialize)]
pub struct LoopSnippets {
    pub torch: String,
    pub transformers: String,
    pub lightning: String,
}

impl LoopSnippets {
    pub fn new(plan: &Plan, setup: &TrainingLoop) -> Self {
        let lines = Lines { plan, setup, steps: plan.length.steps().unwrap_or(1) };
        Self { torch: lines.torch(), transformers: lines.transformers(), lightning: lines.lightning() }
    }
}

fn scheduler(plan: &Plan) -> String {
    let factor = factor(plan, plan.length.steps().unwrap_or(1)).replace("np.", "math.");
    format!("torch.optim.lr_scheduler.LambdaLR(optimizer, lambda t: {factor})")
}

fn imports(code: &str) -> &'static str {
    if code.contains("math.") { "import math\nimport torch" } else { "import torch" }
}

/// Lines that put a new `optimizer` of the user's on a plan's rates.
pub fn scheduler_lines(plan: &Plan) -> String {
    let (scheduler, lr) = (scheduler(plan), rounded(plan.lr, 3));
    format!(
        "{}\n\n# Make your optimizer with lr={lr}, and call scheduler.step() after each of its steps.\nscheduler = {scheduler}",
        imports(&scheduler)
    )
}

struct Lines<'a> {
    plan: &'a Plan,
    setup: &'a TrainingLoop,
    steps: u64,
}

impl Lines<'_> {
    /// The imports, and the lines that make `optimizer` and `scheduler` for the model of that name.
    fn optimize(&self, model: &str) -> (&'static str, [String; 2]) {
        let (plan, lr) = (self.plan, rounded(self.plan.lr, 3));
        let optimizer = match class_and_settings(plan).filter(|_| self.setup.is_described) {
            Some((name, settings)) => format!(
                "optimizer = torch.optim.{name}({model}.parameters(), lr={lr}{settings}, weight_decay={})",
                plan.weight_decay
            ),
            None => format!("optimizer = advice.optimizer({model})  # your own optimiser, at lr={lr}"),
        };
        let scheduler = match &plan.schedule {
            Schedule::Custom(factors) if factors.len() > LISTED_FACTORS => {
                "advice.scheduler(optimizer)".into()
            }
            _ => scheduler(plan),
        };
        (imports(&scheduler), [optimizer, format!("scheduler = {scheduler}")])
    }

    fn torch(&self) -> String {
        let (TrainingLoop { accumulate, autocast, .. }, (imports, made)) =
            (self.setup, self.optimize("model"));
        let mut lines = vec![format!("{imports}\n"), made.join("\n") + "\n"];
        let is_scaled = *autocast == Some(Half::Float16);
        let backward = if is_scaled { "scaler.scale(loss).backward()" } else { "loss.backward()" };
        lines.push(match accumulate {
            1 => format!("def update():  # call it after {backward}, {} times", self.steps),
            _ => format!(
                "def update():  # call it {} times, each after {accumulate} batches of loss /= {accumulate}; {backward}",
                self.steps
            ),
        });
        if let Some(clip) = self.plan.clip {
            lines.extend(is_scaled.then(|| "    scaler.unscale_(optimizer)".into()));
            lines.push(format!("    torch.nn.utils.clip_grad_norm_(model.parameters(), {clip})"));
        }
        lines.push(
            if is_scaled {
                "    scaler.step(optimizer)\n    scaler.update()"
            } else {
                "    optimizer.step()"
            }
            .into(),
        );
        lines.push("    scheduler.step()\n    optimizer.zero_grad()".into());
        lines.join("\n")
    }

    /// The optimiser and the schedule as `TrainingArguments`, if it has both.
    fn named_arguments(&self) -> Option<Vec<String>> {
        let plan = self.plan;
        let (Optimizer::AdamW { beta1, beta2, eps }, true) = (plan.optimizer, self.setup.is_described) else {
            return None;
        };
        let (schedule, settings) = match plan.schedule {
            Schedule::Constant => ("constant_with_warmup", None),
            Schedule::Linear => ("linear", None),
            Schedule::Cosine => ("cosine", None),
            Schedule::CosineTo(floor) => ("cosine_with_min_lr", Some(format!("\"min_lr_rate\": {floor}"))),
            _ => return None,
        };
        let mut arguments = vec![
            format!("learning_rate={}", rounded(plan.lr, 3)),
            format!("optim=\"adamw_torch\", adam_beta1={beta1}, adam_beta2={beta2}, adam_epsilon={eps:e}"),
            format!("weight_decay={}", plan.weight_decay),
            format!("lr_scheduler_type=\"{schedule}\", warmup_steps={}", plan.warmup),
        ];
        arguments.extend(settings.map(|settings| format!("lr_scheduler_kwargs={{{settings}}}")));
        Some(arguments)
    }

    fn transformers(&self) -> String {
        let (TrainingLoop { accumulate, devices, autocast, .. }, named) =
            (self.setup, self.named_arguments());
        let (imports, made) = self.optimize("model");
        let (head, tail) = match named {
            Some(_) => (String::new(), String::new()),
            None => (
                format!("{imports}\n"),
                format!("\n{}\n# Give the Trainer optimizers=(optimizer, scheduler).", made.join("\n")),
            ),
        };
        let mut arguments = named.unwrap_or_default();
        arguments.extend([
            format!("max_steps={}", self.steps),
            format!("per_device_train_batch_size={}", self.plan.batch / (accumulate * devices)),
            format!("gradient_accumulation_steps={accumulate}"),
            format!("max_grad_norm={}", self.plan.clip.unwrap_or(0.0)),
        ]);
        arguments.extend(
            autocast.map(|half| format!("{}=True", if half == Half::Float16 { "fp16" } else { "bf16" })),
        );
        let listed: String = arguments.iter().map(|argument| format!("    {argument},\n")).collect();
        format!(
            "{head}from transformers import TrainingArguments\n\nargs = TrainingArguments(\n{listed}){tail}"
        )
    }

    fn lightning(&self) -> String {
        let (TrainingLoop { accumulate, devices, autocast, .. }, (imports, made)) =
            (self.setup, self.optimize("self"));
        let mut arguments = format!("max_steps={}, devices={devices}", self.steps);
        arguments.extend((*accumulate > 1).then(|| format!(", accumulate_grad_batches={accumulate}")));
        arguments.extend(self.plan.clip.map(|clip| format!(", gradient_clip_val={clip}")));
        arguments.extend(autocast.map(|half| {
            format!(", precision=\"{}16-mixed\"", if half == Half::Float16 { "" } else { "bf" })
        }));
        format!(
            "import lightning\n{imports}\n\ndef configure_optimizers(self):  # a method of your module\n    {}\n    \
             return [optimizer], [{{\"scheduler\": scheduler, \"interval\": \"step\"}}]\n\n\
             trainer = lightning.Trainer({arguments})",
            made.join("\n    ")
        )
    }
}
