//! A fit to logs in words and figures.

use stepsize::fitted::{COVERAGE, Fitted, LoggedRun, Range};
use stepsize::{Cause, Forecast, Plan, Reach};
use stepsize_io::{count, grouped};

use crate::numbers::{loss, percent, short, significant};
use crate::plot::figures::add_interval;
use crate::plot::{Figure, Tone};

/// The look of each run that a figure shows, apart from those of the fit and the forecast.
const DOTS: [usize; 4] = [1, 3, 4, 6];
const SHOWN_LOSSES: usize = 16;

/// A fit is said to be poor past this mean error, beyond the noise.
const POOR_FIT: f64 = 0.03;

fn step(step: f64) -> String {
    grouped(step.round() as u64)
}

/// The interval of a forecast's final loss, if it has one.
pub fn interval(forecast: &Forecast) -> Option<String> {
    let (low, high) = forecast.interval().filter(|_| !forecast.diverges)?;
    Some(format!("{} of runs should end between {} and {}", percent(COVERAGE), loss(low), loss(high)))
}

/// The interval of the steps to a loss.
pub fn reach_interval(reach: &Reach) -> Option<String> {
    let (share, soonest) = (percent(COVERAGE), grouped(reach.soonest?));
    Some(match reach.latest {
        Some(latest) => format!("{share} interval: {soonest} to {} steps", grouped(latest)),
        None => format!("{share} interval: from {soonest} steps to more than the logs cover"),
    })
}

/// How well the runs are fitted, and what they cover.
pub fn coverage(fitted: &Fitted) -> Vec<String> {
    let errors: Vec<f64> = fitted.runs().iter().filter_map(|run| run.error).collect();
    let (range @ Range { lengths, peaks, .. }, error) =
        (fitted.range(), errors.iter().sum::<f64>() / errors.len() as f64);
    let rates = match peaks.1 > 1.02 * peaks.0 {
        true => format!("peak rates from {} to {}", short(peaks.0), short(peaks.1)),
        false => format!("the peak rate {}", short(peaks.1)),
    };
    let mut lines = vec![
        format!(
            "{} fitted from step {} on, {} from the losses on average{}",
            count(errors.len() as u64, "run"),
            step(range.start),
            percent(error),
            if error > POOR_FIT {
                "; they are noisy or far from a power law, so go by the intervals"
            } else {
                ""
            }
        ),
        format!(
            "they cover {} to {} steps, {rates}, and {}",
            grouped(lengths.0),
            grouped(lengths.1),
            if range.knows_decay() { "any schedule" } else { "no decay, as none is logged" }
        ),
    ];
    lines.extend(range.is_warmup_assumed.then(|| {
        format!(
            "no log shows the warmup, so every run is taken to rise linearly for {} steps",
            step(range.warmup)
        )
    }));
    lines
}

/// A finding about logs in words.
pub(crate) fn finding(cause: &Cause) -> Option<String> {
    Some(match cause {
        Cause::BlowUp { run, step: at, lr, peak } => format!(
            "{run} blew up at step {}, at the rate {}. It is left out of the fit; keep the peak rate under {}.",
            step(*at),
            short(*lr),
            short(*peak)
        ),
        Cause::Spike { run, step: at, lr, loss: top, count } => format!(
            "{run} {} to {} at step {}, at the rate {}, and came back. Spikes are left out of the fit.",
            if *count == 1 {
                "spiked".into()
            } else {
                format!("spiked {} times, at worst", grouped(*count as u64))
            },
            loss(*top),
            step(*at),
            short(*lr)
        ),
        Cause::Overfitting { run, step: at, loss: least } => format!(
            "{run} began to overfit at step {}, where its loss was lowest, {}. Only the steps before are fitted.",
            step(*at),
            loss(*least)
        ),
        Cause::TooShort { run } => {
            format!("{run} has too few losses beside the other runs, and is left out.")
        }
        Cause::Noise { run, loss: last, noise } => format!(
            "{run} ends at {}, of which {} is noise: a decay over its last fifth would have ended at {}.",
            loss(*last),
            significant(*noise, 2),
            loss(last - noise)
        ),
        Cause::Continue { run, decay_from, final_loss, plan } => format!(
            "If {run} is still going, hold its rate until step {}, and decay linearly to 0 at step {}. It then ends at {}.",
            grouped(*decay_from),
            grouped(plan.length.steps().unwrap_or(0)),
            loss(*final_loss)
        ),
        Cause::UntriedRate { lower: Some(lower), higher: Some(higher) } => format!(
            "The logs have one peak rate, so it is kept. To find the best, also log runs at {} and {}.",
            short(*lower),
            short(*higher)
        ),
        Cause::UntriedRate { lower, higher } => format!(
            "The advised peak rate is the {} of the fitted runs. A better one may lie beyond: log a run at {}.",
            if lower.is_some() { "lowest" } else { "highest" },
            short(lower.or(*higher)?)
        ),
        Cause::StopEarly { asked, steps } => format!(
            "The plan takes {} of the {} steps, as the logged runs overfit after that.",
            grouped(*steps),
            grouped(*asked)
        ),
        _ => return None,
    })
}

/// The end of a run's name, which tells runs apart in a legend.
fn label(run: &LoggedRun) -> String {
    let skipped = run.name.chars().count().saturating_sub(32);
    (skipped > 0).then_some('…').into_iter().chain(run.name.chars().skip(skipped)).collect()
}

/// The fit over the logs' losses, and any forecast beside them.
pub fn figure(fitted: &Fitted, forecast: Option<&Forecast>) -> Figure {
    let (mut figure, start) = (Figure::log_log("step", "loss"), fitted.range().start);
    (figure.x.log, figure.y.log) = (false, false);
    let runs: Vec<LoggedRun> = fitted.runs().into_iter().filter(|run| run.error.is_some()).collect();
    let shown = runs.iter().step_by(runs.len().div_ceil(DOTS.len()));
    let points = |run: &LoggedRun, values: &[f64], stride: usize| -> Vec<(f64, f64)> {
        let all = run.steps.iter().copied().zip(values.iter().copied());
        all.skip((values.len() - 1) % stride).step_by(stride).filter(|point| point.0 >= start).collect()
    };
    for (i, run) in shown.clone().enumerate() {
        figure.add(if i == 0 { "fit" } else { "" }, Tone::Forecast, points(run, &run.fit, 1));
    }
    for (run, look) in shown.zip(DOTS) {
        figure.add(
            label(run),
            Tone::Dots(look),
            points(run, &run.loss, run.steps.len().div_ceil(SHOWN_LOSSES)),
        );
    }
    if let Some(forecast) = forecast.filter(|forecast| !forecast.diverges) {
        let points =
            forecast.curve.steps.iter().zip(&forecast.curve.loss).map(|(&step, &loss)| (step as f64, loss));
        figure.add("forecast", Tone::Second, points.filter(|point| point.0 >= start));
        add_interval(&mut figure, forecast, start);
    }
    figure
}

/// The final loss against the peak rate, if the logs have several.
pub fn peaks(fitted: &Fitted, plan: &Plan) -> Option<Figure> {
    let (low, high) = Some(fitted.range().peaks).filter(|peaks| peaks.1 > 1.02 * peaks.0)?;
    let (mut figure, timeline) = (Figure::log_log("peak rate", "final loss"), plan.timeline(None).ok()?);
    let point = |i: i32| {
        let peak = low * (high / low).powf(f64::from(i) / 16.0);
        let moved = Plan { lr: plan.lr * peak / timeline.peak_rate(), ..plan.clone() };
        Some((peak, fitted.forecast_at(&moved, &[timeline.steps]).ok()?.curve.final_loss))
    };
    figure.y.log = false;
    figure.add("forecast", Tone::Forecast, (0..=16).filter_map(point));
    Some(figure)
}
