use super::*;
use crate::{Error, Observer, Optimizer, Plan, Schedule, Silent};

/// SGD on a noisy quadratic, by the exact recursion for the mean of each mode's squared error.
struct Quadratic {
    /// The factor on the whole loss.
    scale: f64,
    /// The squared error of every mode at the start.
    start: f64,
    batch: f64,
    lr: f64,
    errors: Vec<f64>,
    steps: u64,
}

const NOISE: f64 = 0.2;

fn eigenvalues() -> impl Iterator<Item = f64> {
    (1..=40).map(|rank| 1.0 / f64::from(rank))
}

impl Quadratic {
    fn new(scale: f64, start: f64, batch: u64) -> Self {
        Self { scale, start, batch: batch as f64, lr: 0.0, errors: Vec::new(), steps: 0 }
    }

    fn moment(&self, power: i32) -> f64 {
        eigenvalues().zip(&self.errors).map(|(value, error)| value.powi(power) * error).sum()
    }

    fn loss(&self) -> f64 {
        0.5 * self.scale * (self.moment(1) + NOISE)
    }

    fn final_loss(&mut self, plan: &Plan) -> f64 {
        let timeline = plan.timeline(None).unwrap();
        self.start(1.0, None).unwrap();
        (0..timeline.steps).for_each(|t| drop(self.step(timeline.rate(t))));
        self.loss()
    }

    /// A plan's final loss over the best of any rate.
    fn regret(&mut self, plan: &Plan) -> f64 {
        let rates = (-24..=24).map(|quarter| plan.lr * (f64::from(quarter) / 4.0).exp2());
        let best =
            rates.map(|lr| self.final_loss(&Plan { lr, ..plan.clone() })).fold(f64::INFINITY, f64::min);
        self.final_loss(plan) / best
    }
}

impl Trainer for Quadratic {
    fn first_step(&mut self, lr: f64) -> Result<FirstStep> {
        self.start(lr, None)?;
        let gradient = self.scale * (self.moment(2) + NOISE).sqrt();
        self.step(1.0)?;
        Ok(FirstStep { loss: self.loss(), relative_update: lr * gradient })
    }

    fn start(&mut self, lr: f64, _: Option<u64>) -> Result<()> {
        (self.lr, self.errors) = (lr, eigenvalues().map(|_| self.start).collect());
        Ok(())
    }

    fn step(&mut self, factor: f64) -> Result<f64> {
        let (before, rate) = (self.loss(), self.lr * factor * self.scale);
        let noise = rate * rate * 2.0 * before / self.scale / self.batch;
        for (value, error) in eigenvalues().zip(&mut self.errors) {
            *error = (1.0 - rate * value).powi(2) * *error + noise * value;
        }
        self.steps += 1;
        Ok(before)
    }

    fn gradient_noise(&mut self) -> Result<(f64, f64)> {
        Ok((self.moment(2), (self.moment(1) + NOISE) * eigenvalues().sum::<f64>() / self.batch))
    }

    fn score(&mut self, _: Criterion, rows: u64) -> Result<Vec<(f64, u64)>> {
        Ok(vec![(self.loss(), rows)])
    }

    fn score_seen(&mut self, rows: u64) -> Result<Vec<(f64, u64)>> {
        self.score(Criterion::TrainingLoss, rows)
    }
}

fn plan(batch: u64, steps: u64) -> Plan {
    Plan { schedule: Schedule::Linear, ..Plan::new(1.0, batch, steps) }
}

fn advise(trainer: &mut Quadratic, plan: &Plan, budget: Option<Budget>) -> Result<Piloted> {
    search(trainer, plan, &Settings { budget, ..Settings::default() }, &Silent)
}

#[test]
fn the_advice_ends_near_the_best_rate_at_any_scale_of_the_loss() {
    for (batch, steps) in [(4, 400), (64, 100), (32, 4000)] {
        let rates = [1.0, (-30f64).exp2(), 30f64.exp2(), 1e-9, 1e9].map(|scale| {
            let mut trainer = Quadratic::new(scale, 1.0, batch);
            let found = advise(&mut trainer, &plan(batch, steps), None).unwrap();
            assert!(found.is_bracketed && trainer.regret(&found.plan) < 1.05, "{found:?}");
            found.plan.lr * scale
        });
        // A power of two leaves the grid of rates where it was.
        assert!(rates[..3].iter().all(|rate| (rate / rates[0] - 1.0).abs() < 1e-9), "{rates:?}");
    }
}

#[test]
fn no_budget_is_overspent_and_each_gives_a_rate() {
    for steps in [1, 2, 7, 50, 1000] {
        for runs in [0.01, 0.1, 0.3, 1.0, 2.5, 40.0] {
            let mut trainer = Quadratic::new(1.0, 1.0, 8);
            let found = advise(&mut trainer, &plan(8, steps), Some(Budget::Runs(runs))).unwrap();
            assert!(
                trainer.steps as f64 <= found.cost && found.cost <= (runs * steps as f64).max(3.0),
                "{found:?}"
            );
            assert!(found.lr_interval.0 < found.plan.lr && found.plan.lr < found.lr_interval.1);
        }
    }
}

#[test]
fn a_rate_carried_to_another_batch_ends_near_the_best() {
    let found = advise(&mut Quadratic::new(1.0, 1.0, 2), &plan(2, 1600), None).unwrap();
    let max_lr = crate::Profile::from_spectrum(&eigenvalues().collect::<Vec<_>>(), None, 0.0)
        .unwrap()
        .max_lr(2, 0.0)
        .unwrap();
    let stability = super::Stability { max_lr, rank: eigenvalues().sum() };
    let sharp = super::Stability { max_lr: 0.1 * found.plan.lr, ..stability };
    assert_eq!(found.rescaled(&plan(4, 800), 1.0, Some(sharp)).unwrap().plan.lr, found.plan.lr);
    for batch in [1, 8, 32] {
        let moved = found.rescaled(&plan(batch, 3200 / batch), 1.0, Some(stability)).unwrap();
        assert!(Quadratic::new(1.0, 1.0, batch).regret(&moved.plan) < 1.1, "{moved:?}");
    }
}

#[test]
fn weights_that_are_already_the_best_get_no_rate() {
    for optimizer in [Optimizer::Sgd, Optimizer::Custom] {
        let found = advise(&mut Quadratic::new(1.0, 0.0, 8), &Plan { optimizer, ..plan(8, 400) }, None);
        assert!(found.unwrap_err().to_string().starts_with("no pilot learns"));
    }
}

#[test]
fn an_observer_stops_the_search() {
    struct After(u64);
    impl Observer for After {
        fn proceed(&self, _: &str, done: u64, _: u64) -> bool {
            done < self.0
        }
    }
    let mut trainer = Quadratic::new(1.0, 1.0, 8);
    assert_eq!(
        search(&mut trainer, &plan(8, 400), &Settings::default(), &After(200)),
        Err(Error::Interrupted)
    );
    assert!(trainer.steps <= 200);
}
