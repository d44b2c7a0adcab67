//! The logs here are those of SGD on a power-law spectrum, whose exact curve under any plan is known.

use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_xoshiro::Xoshiro256PlusPlus as Generator;

use super::{Fitted, Log, Logged};
use crate::{Cause, Forecaster, Optimizer, Plan, Profile, Request, Schedule};

fn model() -> Profile {
    let spectrum: Vec<f64> = (1..3000).map(|i| f64::from(i).powf(-1.6)).collect();
    Profile::from_spectrum(&spectrum, None, 0.5).unwrap()
}

fn plan(lr: f64, schedule: &str, steps: u64) -> Plan {
    Plan { schedule: schedule.parse().unwrap(), warmup: 50, ..Plan::new(lr, 1, steps) }
}

fn exact(plan: &Plan) -> f64 {
    model().forecast(&Plan { optimizer: Optimizer::Sgd, ..plan.clone() }).unwrap().curve.final_loss
}

fn log(plan: &Plan) -> Log {
    let (curve, timeline) = (model().forecast(plan).unwrap().curve, plan.timeline(None).unwrap());
    Log {
        name: format!("{} at {}", plan.schedule, plan.lr),
        rates: (0..timeline.steps).map(|t| (t as f64 + 1.0, timeline.rate(t))).collect(),
        losses: curve.steps.iter().zip(curve.loss).map(|(&step, loss)| (step as f64, loss)).collect(),
        ..Log::default()
    }
}

fn logs() -> Vec<Log> {
    [(0.04, "cosine"), (0.08, "wsd:0:0.3"), (0.16, "linear")]
        .map(|(lr, name)| log(&plan(lr, name, 4000)))
        .into()
}

fn fit(logs: &[Log]) -> Fitted {
    Fitted::new(logs, &Logged::default()).unwrap()
}

fn budget(steps: u64) -> Request {
    Request { steps: Some(steps), ..Request::default() }
}

/// A run at a constant rate with a loss at every 10th of 4,000 steps, and a little noise.
fn noisy(lr: f64, loss: impl Fn(f64) -> f64) -> Log {
    let mut random = Generator::seed_from_u64(1);
    let point = |i: i32| f64::from(10 * i);
    let losses = (1..=400).map(point).map(|t| (t, loss(t) + 0.003 * random.sample::<f64, _>(StandardNormal)));
    Log { name: "run".into(), rates: vec![(0.0, lr)], losses: losses.collect(), ..Log::default() }
}

fn falling(step: f64) -> f64 {
    2.0 + 10.0 / step.sqrt()
}

fn causes(logs: &[Log]) -> Vec<Cause> {
    fit(logs).findings().into_iter().map(|finding| finding.cause).collect()
}

#[test]
fn other_schedules_rates_and_lengths_are_forecast() {
    let fitted = fit(&logs());
    for (lr, schedule, steps) in [(0.06, "constant", 4000), (0.1, "step", 8000), (0.16, "cosine:0.1", 12_000)]
    {
        let plan = plan(lr, schedule, steps);
        let forecast = fitted.forecast(&plan).unwrap().curve.final_loss;
        assert!((forecast / exact(&plan) - 1.0).abs() < 0.01, "{plan:?}: {forecast} and {}", exact(&plan));
    }
}

#[test]
fn the_advice_ends_near_the_best_of_all_plans_at_the_logged_rates() {
    let advice = fit(&logs()).advise(&budget(10_000)).unwrap();
    let tried = [0.04, 0.08, 0.16]
        .map(|lr| ["cosine", "linear", "wsd:0:0.2", "wsd:0:0.5"].map(|name| exact(&plan(lr, name, 10_000))));
    assert!((0.04..=0.16).contains(&advice.plan.lr));
    assert!(exact(&advice.plan) < 1.002 * tried.into_iter().flatten().fold(f64::INFINITY, f64::min));
}

#[test]
fn a_loss_is_reached_when_the_exact_curve_reaches_it() {
    let (fitted, wanted) = (fit(&logs()), plan(0.08, "linear", 9000));
    let reach = fitted.steps_to_reach(exact(&wanted), &wanted, true).unwrap();
    let steps = reach.plan.unwrap().length.steps().unwrap();
    assert!((8000..10_000).contains(&steps) && reach.soonest <= Some(steps) && Some(steps) <= reach.latest);
    assert!(fitted.steps_to_reach(0.2, &wanted, true).unwrap().reason.unwrap().contains("20000 steps"));
}

#[test]
fn units_change_nothing() {
    let (given, asked) = (logs(), plan(0.1, "cosine", 9000));
    let own = fit(&given).forecast(&asked).unwrap();
    for (steps, rates, losses) in [(1.0, 1e-5, 1.0), (1.0, 1.0, 1e7), (1000.0, 1.0, 1.0), (7.0, 300.0, 1e-9)]
    {
        let scaled = |points: &[(f64, f64)], factor: f64| {
            points.iter().map(|it| (it.0 * steps, it.1 * factor)).collect()
        };
        let scaled = |log: &Log| Log {
            rates: scaled(&log.rates, rates),
            losses: scaled(&log.losses, losses),
            ..log.clone()
        };
        let asked =
            Plan { lr: 0.1 * rates, warmup: 50 * steps as u64, ..asked.with_steps(9000 * steps as u64) };
        let other = fit(&given.iter().map(scaled).collect::<Vec<_>>()).forecast(&asked).unwrap();
        // A plan of more steps has finer stairs, so it is not quite the same plan.
        let bound = if steps == 1.0 { 1e-5 } else { 1e-4 };
        assert!((other.curve.final_loss / losses / own.curve.final_loss - 1.0).abs() < bound);
        assert!((other.interval().unwrap().1 / losses / own.interval().unwrap().1 - 1.0).abs() < bound);
    }
}

#[test]
fn a_negative_loss_is_fitted() {
    let lowered =
        |log: &Log| Log { losses: log.losses.iter().map(|it| (it.0, it.1 - 5.0)).collect(), ..log.clone() };
    let (fitted, asked) = (fit(&logs().iter().map(lowered).collect::<Vec<_>>()), plan(0.1, "cosine", 9000));
    assert!(((fitted.forecast(&asked).unwrap().curve.final_loss + 5.0) / exact(&asked) - 1.0).abs() < 0.01);
}

#[test]
fn a_blow_up_is_left_out_and_caps_the_rate() {
    let endings: [fn(f64) -> f64; 4] =
        [|_| f64::NAN, |_| f64::INFINITY, |_| 6.0, |t| (0.02 * (t - 1400.0)).exp()];
    for ending in endings {
        let blown = noisy(0.3, |t| if t < 1500.0 { falling(t) } else { ending(t) });
        let (with, without) = (fit(&[logs(), vec![blown]].concat()), fit(&logs()));
        let found = with.findings().pop().unwrap().cause;
        assert!(matches!(found, Cause::BlowUp { step: 1450.0..1600.0, lr: 0.3, .. }), "{found:?}");
        assert_eq!(with.advise(&budget(8000)).unwrap().plan, without.advise(&budget(8000)).unwrap().plan);
        assert!(with.forecast(&plan(0.3, "linear", 4000)).unwrap().diverges);
        assert_eq!(with.range().max_lr(), Some(0.16));
    }
    let stuck = causes(&[noisy(0.1, falling), noisy(1.0, |_| 7.0)]);
    assert!(matches!(stuck[..], [Cause::BlowUp { peak: 1.0, .. }]), "{stuck:?}");
}

#[test]
fn spikes_short_and_long_are_named_and_do_not_move_the_fit() {
    let asked = Plan::new(0.1, 1, 8000);
    for width in [10.0, 400.0] {
        let spiked = noisy(0.1, |t| falling(t) + f64::from((2000.0..2000.0 + width).contains(&t)) * 1.5);
        let found = causes(std::slice::from_ref(&spiked));
        assert!(matches!(found[..], [Cause::Spike { step: 2000.0..2400.0, count: 1, .. }]), "{found:?}");
        assert!(
            (fit(&[spiked]).forecast(&asked).unwrap().curve.final_loss / falling(8000.0) - 1.0).abs() < 0.003
        );
    }
    assert_eq!(causes(&[noisy(0.1, falling)]), []);
}

#[test]
fn overfitting_is_told_from_a_blow_up_and_ends_the_range() {
    // The lowest loss is at step 1,357.
    let overfit = noisy(0.1, |t| falling(t) + 1e-4 * t);
    for training in [Vec::new(), noisy(0.1, falling).losses] {
        let fitted = fit(&[Log { training, ..overfit.clone() }]);
        let advice = fitted.advise(&Request { schedule: Some(Schedule::Constant), ..budget(4000) }).unwrap();
        assert!(matches!(advice.findings[0].cause, Cause::Overfitting { step: 1000.0..1800.0, .. }));
        assert!((1000..1800).contains(&advice.plan.length.steps().unwrap()));
        assert!(
            fitted.forecast(&Plan::new(0.1, 1, 4000)).unwrap_err().to_string().contains("began to overfit")
        );
    }
}

#[test]
fn a_run_that_is_still_going_is_told_its_noise_and_when_to_decay() {
    let going = plan(0.16, "constant", 5000);
    let advice = fit(&[logs(), vec![log(&going)]].concat()).advise(&budget(8000)).unwrap();
    let gain = exact(&going) - exact(&plan(0.16, "wsd:0:0.2", 5000));
    let is_noise =
        |cause: &Cause| matches!(cause, Cause::Noise { noise, .. } if (noise / gain - 1.0).abs() < 0.1);
    assert!(advice.findings.iter().any(|finding| is_noise(&finding.cause)), "{gain}: {:?}", advice.findings);
    let Cause::Continue { decay_from, final_loss, plan, .. } = &advice.findings.last().unwrap().cause else {
        panic!()
    };
    assert!((5000..8000).contains(decay_from) && (final_loss / exact(plan) - 1.0).abs() < 0.01);
}

#[test]
fn what_the_logs_cannot_answer_is_refused_with_the_run_that_would() {
    let (fitted, constant) = (fit(&logs()), fit(&[log(&plan(0.08, "constant", 4000))]));
    let usual = plan(0.08, "linear", 4000);
    let refusals = [
        (
            fitted.forecast(&usual.with_steps(40_000)).err(),
            "a length of 40000 steps",
            "one run of 8000 steps",
        ),
        (
            fitted.forecast(&Plan { batch: 64, ..usual.clone() }).err(),
            "batch size 64",
            "one run of 800 steps",
        ),
        (fitted.forecast(&Plan { lr: 0.5, ..usual.clone() }).err(), "a peak rate of 5.00e-1", "from 5.00e-1"),
        (
            fitted.forecast(&Plan { weight_decay: 0.1, ..usual.clone() }).err(),
            "weight decay 0.1",
            "leave it out",
        ),
        (constant.forecast(&usual).err(), "constant-rate runs alone", "for 400 steps with a linear decay"),
        (
            constant.advise(&budget(8000)).err(),
            "constant-rate runs alone",
            "for 400 steps with a linear decay",
        ),
    ];
    for (error, name, remedy) in refusals {
        let error = error.unwrap().to_string();
        assert!(error.contains(name) && error.contains(remedy), "{error}");
    }
}

#[test]
fn any_series_gives_an_error_or_finite_advice() {
    let (mut random, mut advised) = (Generator::seed_from_u64(3), 0);
    for _ in 0..400 {
        let mut made = || {
            let (count, scale) = (random.random_range(0..60), 10_f64.powi(random.random_range(-30..30)));
            let (power, noise) = (random.random_range(-3.0..0.5), 10_f64.powi(random.random_range(-6..1)));
            let (stride, shift) = (10_f64.powi(random.random_range(-2..8)), random.random_range(-1.0..2.0));
            let loss = |i: i32| match random.random_range(0..80) {
                0 => f64::NAN,
                1 => 1e300,
                _ => {
                    scale
                        * (f64::from(i + 1).powf(power)
                            + shift
                            + noise * random.sample::<f64, _>(StandardNormal))
                }
            };
            let losses: Vec<(f64, f64)> =
                (0..count).map(|i| f64::from(i) * stride).zip((0..count).map(loss)).collect();
            let every = random.random_range(1..30);
            let rates = losses
                .iter()
                .step_by(every)
                .map(|point| (point.0, scale * f64::from(random.random_range(0..4))));
            Log { rates: rates.collect(), losses, ..Log::default() }
        };
        let logs = [made(), made()];
        let Ok(fitted) = Fitted::new(&logs[..random.random_range(1..3)], &Logged::default()) else {
            continue;
        };
        fitted.runs();
        if let Ok(advice) = fitted.advise(&Request { free_form: true, ..Request::default() }) {
            let (low, high) = advice.curve.interval().unwrap();
            assert!(advice.curve.curve.loss.iter().all(|loss| loss.is_finite()) && low <= high, "{logs:?}");
            advised += 1;
        }
    }
    assert!(advised > 20);
}
