//! The figures that the commands draw.

use stepsize::{Curve, Verified};

use super::{Band, Figure, Mark, Tone};
use crate::numbers;

/// A run that blows up is cut off at this many times its starting loss.
const HEADROOM: f64 = 1e3;

pub fn points<'a>(steps: &'a [u64], values: &'a [f64]) -> impl Iterator<Item = (f64, f64)> + 'a {
    steps.iter().zip(values).map(|(&step, &value)| (step as f64, value))
}

/// A loss curve against the best possible loss, where that is known.
pub fn loss(label: &str, curve: &Curve, best_loss: Option<f64>) -> Figure {
    let mut figure = Figure { ceiling: HEADROOM * curve.loss[0], ..Figure::log_log("step", "loss") };
    // A logarithmic axis has no step 0, and a short run needs it.
    figure.x.log = curve.steps.last().is_some_and(|&steps| steps > 30);
    figure.add(label, Tone::Forecast, points(&curve.steps, &curve.loss));
    // A best loss that is zero but for rounding would flatten the curve.
    if let Some(at) = best_loss.filter(|&best| best > 1e-3 * curve.final_loss.min(curve.loss[0])) {
        figure.marks.push(Mark {
            label: format!("best possible, {}", numbers::loss(at)),
            at,
            upright: false,
        });
    }
    figure
}

/// Draws real runs over a forecast.
pub fn add_runs(figure: &mut Figure, verified: &Verified) {
    let Verified { curve, low, high, share, runs, .. } = verified;
    let label = if *runs == 1 { "a real run".into() } else { format!("mean of {runs} real runs") };
    figure.add(label, Tone::Measured, points(&curve.steps, &curve.loss));
    let points = points(&curve.steps, low).zip(high).map(|((step, low), &high)| (step, low, high)).collect();
    figure.bands.push(Band { label: format!("{} of runs", numbers::percent(*share)), points });
}
