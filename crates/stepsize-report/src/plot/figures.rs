//! The figures that the commands draw.

use stepsize::fitted::COVERAGE;
use stepsize::pilot::Pilot;
use stepsize::{
    Advice, BatchRow, BatchTable, Curve, CurveMethod, Forecast, Overview, Raced, Timeline, Verified,
};

use super::{Axis, Band, Figure, Mark, Tone};
use crate::network::{NetworkAdvice, criterion};
use crate::numbers;
use crate::words::LeastLoss;

/// A run that blows up is cut off at this many times its starting loss.
const HEADROOM: f64 = 1e3;

fn points<'a>(steps: &'a [u64], values: &'a [f64]) -> impl Iterator<Item = (f64, f64)> + 'a {
    steps.iter().zip(values).map(|(&step, &value)| (step as f64, value))
}

/// The number of a curve's points up to the first from which it stays above `ceiling`.
fn below(ceiling: f64, curve: &Curve) -> usize {
    curve.loss.iter().rposition(|&loss| loss <= ceiling).map_or(1, |last| last + 2).min(curve.loss.len())
}

/// A loss curve against the least training loss, where that is known.
pub fn loss(label: &str, curve: &Curve, least: Option<LeastLoss>) -> Figure {
    let mut figure = Figure { ceiling: HEADROOM * curve.loss[0], ..Figure::log_log("step", "loss") };
    let shown = below(figure.ceiling, curve);
    // A logarithmic axis has no step 0, and a short run needs it.
    figure.x.log = curve.steps[shown - 1] > 30;
    figure.y.log = curve.loss.iter().chain(curve.validation_loss.iter().flatten()).all(|&loss| loss >= 0.0);
    figure.add(label, Tone::Forecast, points(&curve.steps, &curve.loss).take(shown));
    if let Some(held_out) = &curve.validation_loss {
        figure.add("held out", Tone::Second, points(&curve.steps, held_out).take(shown));
    }
    // A best loss that is zero but for rounding would flatten the curve.
    if let Some(least) = least.filter(|least| least.value > 1e-3 * curve.final_loss.min(curve.loss[0])) {
        figure.marks.push(Mark {
            label: format!("{}, {}", LeastLoss::NAME, least.figure()),
            at: least.value,
            upright: false,
        });
    }
    figure
}

/// A forecast, with any real runs drawn over it.
pub fn forecast(forecast: &Forecast, least: Option<LeastLoss>, verified: Option<&Verified>) -> Figure {
    let label = if forecast.curve.method == CurveMethod::Measured { "training" } else { "forecast" };
    let mut figure = loss(label, &forecast.curve, least);
    add_interval(&mut figure, forecast, 0.0);
    verified.into_iter().for_each(|verified| add_runs(&mut figure, verified));
    figure
}

/// Adds a forecast's interval from a step on, if it has one.
pub fn add_interval(figure: &mut Figure, forecast: &Forecast, from: f64) {
    let Some((low, high)) = forecast.low.as_ref().zip(forecast.high.as_ref()) else { return };
    let points = points(&forecast.curve.steps, low).zip(high).map(|((step, low), &high)| (step, low, high));
    let points = points.filter(|point| point.0 >= from).collect();
    figure.bands.push(Band { label: format!("{} interval", numbers::percent(COVERAGE)), points });
}

pub fn add_runs(figure: &mut Figure, verified: &Verified) {
    let Verified { curve, low, high, share, runs, .. } = verified;
    let label = if *runs == 1 { "a real run".into() } else { format!("mean of {runs} real runs") };
    let steps = &curve.steps[..below(figure.ceiling, curve)];
    figure.add(label, Tone::Measured, points(steps, &curve.loss));
    let points = points(steps, low).zip(high).map(|((step, low), &high)| (step, low, high)).collect();
    figure.bands.push(Band { label: format!("{} of runs", numbers::percent(*share)), points });
}

/// The two parts of the loss above the best.
pub fn bias_and_noise(forecast: &Forecast) -> Option<Figure> {
    let (bias, noise) = forecast.bias.as_ref().zip(forecast.noise.as_ref()).filter(|_| !forecast.diverges)?;
    let (mut figure, steps) = (Figure::log_log("step", "excess"), &forecast.curve.steps);
    // A part that has all but vanished would flatten the other.
    let least = 1e-3 * (bias[steps.len() - 1] + noise[steps.len() - 1]);
    figure.add("bias", Tone::Forecast, points(steps, bias).filter(|point| point.1 > least));
    figure.add("noise", Tone::Second, points(steps, noise).filter(|point| point.1 > least));
    Some(figure)
}

/// The final loss against the rate, if the advice was raced.
pub fn sweep(advice: &Advice) -> Option<Figure> {
    let plan = &advice.plan;
    let mut whole: Vec<&Raced> =
        advice.sweep.iter().filter(|raced| Some(raced.steps) == plan.length.steps()).collect();
    whole.retain(|raced| raced.weight_decay == plan.weight_decay);
    whole.sort_by(|a, b| a.lr.total_cmp(&b.lr));
    let start = advice.curve.curve.loss[0];
    let mut figure =
        Figure { ceiling: start.max(whole.first()?.loss), ..Figure::log_log("rate", "final loss") };
    let points = |value: fn(&Raced) -> Option<f64>| {
        let point = |raced: &&Raced| Some((raced.lr, value(raced)?.min(figure.ceiling)));
        whole.iter().filter_map(point).collect::<Vec<_>>()
    };
    let (training, held_out) = (points(|raced| Some(raced.loss)), points(|raced| raced.validation_loss));
    figure.y.log = training.iter().chain(&held_out).all(|point| point.1 >= 0.0);
    figure.add("training", Tone::Forecast, training);
    if !held_out.is_empty() {
        figure.add("held out", Tone::Second, held_out);
    }
    figure.marks.push(advised(plan.lr));
    Some(figure)
}

fn advised(lr: f64) -> Mark {
    Mark { label: format!("advised, {}", numbers::short(lr)), at: lr, upright: true }
}

/// A model's final score against the rate, from its pilots or its forecasts. No score is drawn worse than the
/// untrained one.
pub fn valley(advice: &NetworkAdvice) -> Figure {
    let mut figure = Figure::log_log("rate", "final loss");
    figure.marks.push(advised(advice.plan.lr));
    let Some(found) = &advice.piloted else {
        figure.ceiling = advice.curve.as_ref().map_or(f64::INFINITY, |curve| curve.loss[0]);
        figure.add("forecast", Tone::Forecast, advice.forecasts.iter().copied());
        return figure;
    };
    let worst = found.untrained.unwrap_or(f64::INFINITY);
    let point = |pilot: &Pilot| (pilot.lr, advice.shown(found, pilot.score.min(worst)));
    figure.y = Axis { label: criterion(found.criterion).into(), log: false };
    figure.add(
        format!("pilots of {} steps", found.pilot_steps),
        Tone::Line(0),
        found.pilots.iter().map(point),
    );
    for (tone, was_stopped, label) in [(0, false, "finished"), (1, true, "stopped early")] {
        let points: Vec<_> =
            found.pilots.iter().filter(|pilot| pilot.was_stopped == was_stopped).map(point).collect();
        if !points.is_empty() {
            figure.add(label, Tone::Dots(tone), points);
        }
    }
    figure
}

/// The rate over a run.
pub fn rates(timeline: Timeline) -> Figure {
    let mut figure = Figure::log_log("step", "rate");
    (figure.x.log, figure.y.log) = (false, false);
    let steps = (0..=200).map(|i| (timeline.steps - 1) * i / 200);
    figure.add("the schedule", Tone::Forecast, steps.map(|step| (step as f64, timeline.rate(step))));
    figure
}

/// The eigenvalues by their rank.
pub fn spectrum(overview: &Overview) -> Figure {
    let (mut figure, mut before) = (Figure::log_log("rank", "λ"), 0.0);
    let ranked = overview.spectrum.iter().map(|&(eigenvalue, count)| {
        before += count;
        ((before - (count - 1.0) / 2.0).max(1.0), eigenvalue)
    });
    figure.add("eigenvalues of the Hessian", Tone::Forecast, ranked);
    figure
}

/// The trade of steps against rows, each over the fewest that any batch size needs.
pub fn batches(table: &BatchTable) -> Figure {
    let mut figure = Figure::log_log("batch", "cost");
    let relative = |cost: fn(&BatchRow) -> Option<f64>| {
        let fewest = table.rows.iter().filter_map(cost).fold(f64::INFINITY, f64::min);
        table.rows.iter().filter_map(move |row| Some((row.batch as f64, cost(row)? / fewest)))
    };
    figure.add("steps", Tone::Forecast, relative(|row| row.steps.map(|steps| steps as f64)));
    figure.add("rows", Tone::Second, relative(|row| row.rows));
    figure.marks.extend(table.critical_batch.map(|at| Mark {
        label: "critical batch size".into(),
        at,
        upright: true,
    }));
    figure
}
