//! A plan as lines of PyTorch and scikit-learn, in their conventions for the loss.

use serde::{Deserialize, Serialize};

use super::rate::{Effort, tune};
use crate::profile::table::Table;
use crate::{Averaging, Objective, Plan, Profile, Result, Sampling, Schedule};

/// Code to paste. It holds numbers only, and none of the user's text.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Snippets {
    /// Sets up `model`, `loader`, `optimizer` and `scheduler` for `MSELoss`, given `torch` and the
    /// tensors or arrays `X` and `y`. It is absent for row-norm sampling, which needs a loop of its own.
    pub torch: Option<String>,
    /// Builds `model`, given `SGDRegressor`.
    pub sklearn: Option<String>,
    /// The plan that `sklearn` runs: the best at batch 1 and a constant rate, as `SGDRegressor` has
    /// no batches, momentum or linear decay.
    pub sklearn_plan: Option<Plan>,
    /// That plan's forecast final loss.
    pub sklearn_loss: Option<f64>,
}

/// A number to some significant digits, as short as Python reads it.
pub(super) fn rounded(value: f64, digits: usize) -> String {
    let value: f64 = format!("{value:.*e}", digits - 1).parse().unwrap_or(value);
    if value == 0.0 || (1e-4..1e7).contains(&value.abs()) { format!("{value}") } else { format!("{value:e}") }
}

pub(super) fn write(profile: &Profile, plan: &Plan) -> Result<Option<Snippets>> {
    let (Some(table), overview) = (&profile.table, profile.summary()) else { return Ok(None) };
    let (rows, steps) = (overview.rows.unwrap_or(1), plan.timeline(overview.rows)?.steps);
    let columns = overview.dimension - u64::from(table.options.intercept);
    let epochs = (steps as f64 * plan.batch as f64 / rows as f64).round().max(1.0);
    let single =
        Plan { steps: Some((epochs * rows as f64) as u64), epochs: Some(epochs), ..Plan::new(1.0, 1, 1) };
    let attempt = |averaging| {
        tune(&profile.fit, &Plan { averaging, ..single.clone() }, Objective::Loss, None, Effort::within(0.04))
    };
    let sklearn_plan = match rayon::join(|| attempt(Averaging::None), || attempt(Averaging::Tail(0.5))) {
        (Ok(plain), Ok(averaged)) => {
            Some(if averaged.excess < 0.9 * plain.excess { averaged } else { plain })
        }

        _ => None,
    };
    Ok(Some(Snippets {
        torch: (plan.sampling != Sampling::RowNorm)
            .then(|| torch(table, plan, steps, (rows, columns, overview.targets))),
        sklearn: sklearn_plan.as_ref().map(|tuned| sklearn(table, &tuned.plan, overview.targets)),
        sklearn_loss: sklearn_plan.as_ref().map(|tuned| overview.best_loss + tuned.excess),
        sklearn_plan: sklearn_plan.map(|tuned| tuned.plan),
    }))
}

/// The factor on the rate at step `t`, as a Python expression.
fn factor(plan: &Plan, steps: u64) -> String {
    let (warmup, n) = (plan.warmup, steps - plan.warmup);
    let t = if warmup > 0 { format!("(t - {warmup})") } else { "t".into() };
    let decay = match &plan.schedule {
        Schedule::Constant => "1".into(),
        Schedule::Linear => format!("1 - {t} / {n}"),
        Schedule::Cosine => format!("(1 + torch.tensor(torch.pi * {t} / {n}).cos().item()) / 2"),
        Schedule::Step { stages, factor } => format!("{factor} ** ({t} * {stages} // {n})"),
        Schedule::Inverse(scale) => format!("1 / (1 + {t} / {scale})"),
        Schedule::InverseSqrt(scale) => format!("(1 + {t} / {scale}) ** -0.5"),
        Schedule::WarmupStableDecay { warmup, decay } => {
            let part = |share: f64, steps: String| {
                (share > 0.0).then(|| format!(", {steps} / {}", rounded(share * n as f64, 9)))
            };
            let parts = [part(*warmup, format!("({t} + 1)")), part(*decay, format!("({n} - {t})"))];
            format!("min(1, 1{})", parts.into_iter().flatten().collect::<String>())
                .replace("min(1, 1, ", "min(1, ")
        }
        Schedule::Custom(factors) => {
            let (last, listed) =
                (factors.len() - 1, factors.iter().map(|&factor| rounded(factor, 4)).collect::<Vec<_>>());
            format!(
                "sum(f * max(0, 1 - abs({t} * {last} / {} - i)) for i, f in enumerate([{}]))",
                (n - 1).max(1),
                listed.join(", ")
            )
        }
    };
    if warmup > 0 { format!("(t + 1) / {warmup} if t < {warmup} else {decay}") } else { decay }
}

fn torch(table: &Table, plan: &Plan, steps: u64, (rows, columns, targets): (u64, u64, usize)) -> String {
    // MSELoss has no ½ and averages over the targets, so its gradient is this times ours.
    let (options, scale, batch) = (&table.options, 2.0 / targets as f64, plan.batch);
    let mut lines = vec![
        "X = torch.as_tensor(X, dtype=torch.get_default_dtype())".into(),
        // MSELoss would broadcast a vector of targets against the model's column of outputs.
        format!("y = torch.as_tensor(y, dtype=X.dtype).reshape(-1, {targets})"),
    ];
    if options.standardize {
        let centred = if options.intercept { "(X - X.mean(0))" } else { "X" };
        lines.push(match table.weighted {
            true => "# X must be standardised with the weighted means and deviations".into(),
            false if table.constant_columns.is_empty() => format!("X = {centred} / X.std(0, correction=0)"),
            false => format!("X = {centred} / X.std(0, correction=0).where(X.amax(0) > X.amin(0), 1)"),
        });
    }
    let model = format!(
        "model = torch.nn.Linear({columns}, {targets}{})",
        if options.intercept { "" } else { ", bias=False" }
    );
    lines.push(match table.has_start {
        true => format!("{model}  # then load the start into it"),
        false => format!("{model}.apply(lambda m: [p.data.zero_() for p in m.parameters()])"),
    });
    let draws = match (table.weighted, plan.sampling) {
        (true, _) => format!("sampler=torch.utils.data.WeightedRandomSampler(weights, {})", rows.max(batch)),
        (false, Sampling::Iid) => {
            format!("sampler=torch.randint({rows}, ({},)).tolist()", steps.saturating_mul(batch))
        }
        (false, _) => "shuffle=True".into(),
    };
    lines.push(format!(
        "loader = torch.utils.data.DataLoader(list(zip(X, y)), {batch}, {draws}, drop_last=True)"
    ));
    let decay = rounded(options.ridge * scale, 6);
    let parameters = match (options.ridge > 0.0, options.intercept) {
        (false, _) => "model.parameters()".into(),
        (true, false) => format!("model.parameters(), weight_decay={decay}"),
        (true, true) => format!("[dict(params=model.weight, weight_decay={decay}), dict(params=model.bias)]"),
    };
    let momentum = match (plan.momentum > 0.0, plan.nesterov) {
        (false, _) => String::new(),
        (true, nesterov) => {
            format!(", momentum={}{}", plan.momentum, if nesterov { ", nesterov=True" } else { "" })
        }
    };
    let lr = rounded(plan.lr / scale, 4);
    lines.push(format!("optimizer = torch.optim.SGD({parameters}, lr={lr}{momentum})  # for MSELoss"));
    lines.push(format!(
        "scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda t: {})  # {steps} steps",
        factor(plan, steps)
    ));
    let averaged = "averaged = torch.optim.swa_utils.AveragedModel(model";
    match (plan.averaging, plan.timeline(Some(rows)).ok().and_then(|timeline| timeline.tail_start())) {
        (Averaging::Exponential(decay), _) => lines.push(format!(
            "{averaged}, avg_fn=lambda a, w, _: a.lerp(w, 1 - {decay}))  # update_parameters at the start and after each step"
        )),
        (_, Some(start)) => lines.push(format!("{averaged})  # update_parameters after each step from t = {start}")),
        _ => {}
    }
    lines.join("\n")
}

fn sklearn(table: &Table, plan: &Plan, targets: usize) -> String {
    let (options, epochs) = (&table.options, plan.epochs.unwrap_or(1.0));
    let mut settings = format!(
        "learning_rate=\"constant\", eta0={}, max_iter={epochs}, tol=None, alpha={}",
        rounded(plan.lr, 4),
        options.ridge
    );
    if let (Averaging::Tail(_), Some(steps)) = (plan.averaging, plan.steps) {
        settings += &format!(", average={}", (steps / 2 + 1).max(2));
    }
    if !options.intercept {
        settings += ", fit_intercept=False";
    }
    let needs = [
        (
            options.standardize,
            if options.intercept {
                "after StandardScaler()"
            } else {
                "after StandardScaler(with_mean=False)"
            },
        ),
        (table.weighted, "on rows resampled by their weights"),
        (table.has_start, "with coef_init and intercept_init"),
        (targets > 1, "for each target"),
    ];
    let needs: Vec<&str> = needs.iter().filter(|need| need.0).map(|need| need.1).collect();
    let comment = if needs.is_empty() { String::new() } else { format!("  # {}", needs.join(", ")) };
    format!("model = SGDRegressor({settings}){comment}")
}
