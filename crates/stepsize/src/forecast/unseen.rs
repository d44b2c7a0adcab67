//! Under shuffling, the next row has not been seen in this epoch, so it fits worse than average.
//!
//! Its residual is 1 / (1 − G) times the average, where G is its leverage in the modes that have
//! moved since the epoch began. That speeds the descent and adds noise. The rule is exact for
//! orthogonal rows, and is the leave-one-out formula once every mode has moved.

use super::feedback::Setting;
use super::moments::Block;
use crate::kernel::lanes::Lanes;

/// As G nears 1 a step clears its own row, and the rule has a pole.
const MOST_LEVERAGE: f64 = 0.7;

/// Where a step moves its own row by more than its residual, shuffling helps less and less, until
/// at twice that it is as unstable as draws with replacement. Its effects fade over this range,
/// which keeps orthogonal rows near their exact (1 − step)² for each epoch.
const OVERSHOOT: std::ops::Range<f64> = 1.0..2.0;

/// More feedback than this comes of heavy rows, which a shuffled epoch draws only once.
const MOST_FAST_GAIN: f64 = 0.5;

/// What unseen rows change within one block.
#[derive(Debug, Clone, Copy)]
pub(super) struct Lift {
    /// The factor on the mean's speed.
    pub speed: f64,
    /// The factor on the squared residuals of the rows drawn, at the block's two ends.
    pub noise: [f64; 2],
    /// The share that is left of the cancellation of noise within an epoch.
    pub cancelling: f64,
}

impl Lift {
    pub const NONE: Self = Self { speed: 1.0, noise: [1.0; 2], cancelling: 1.0 };
}

pub(super) struct Unseen<'a> {
    setting: Setting<'a>,
    /// The rows' mean leverage in the modes at each node.
    leverage: Vec<Lanes>,
    /// The largest stable rate.
    limit: f64,
}

impl<'a> Unseen<'a> {
    pub fn new(setting: Setting<'a>, limit: f64) -> Self {
        let (nodes, moments) = (&setting.model.nodes, setting.coupling.distances());
        let share =
            |moment: f64, node: f64| if node > 0.0 { setting.epoch_coupling * moment / node } else { 0.0 };
        Self {
            setting,
            limit,
            leverage: moments.iter().zip(nodes).map(|(moment, &node)| moment.zip(node, share)).collect(),
        }
    }

    /// G, once the rates have summed to `time`.
    #[inline(always)]
    fn leverage(&self, time: f64) -> f64 {
        let mut sum = Lanes::ZERO;
        for (&node, &leverage) in self.setting.model.nodes.iter().zip(&self.leverage) {
            let x = node * time;
            // Within 1% of exp(x) − 1, as far as that matters.
            let grown = x * (x * (x * 0.22 + 0.5) + 1.0);
            sum += leverage * grown / (grown + 1.0);
        }
        sum.sum()
    }

    /// The share of its own residual by which a step moves a row, among the rows that hold the
    /// squared residuals `sigma`: twice their feedback gain through modes that an epoch does not settle.
    #[inline(always)]
    pub fn own_step(&self, sigma: &[f64], rate: f64, epoch: u64) -> f64 {
        let Setting { model, coupling, rule, noise_share, .. } = self.setting;
        let (nodes, speed) = (model.nodes.len(), rate / (1.0 - rule.momentum));
        let scale = sigma.iter().fold(1e-290, |size: f64, sigma| size.max(sigma.abs())).recip();
        let mut gain = Lanes::ZERO;
        for (k, &node) in model.nodes.iter().enumerate() {
            let mut returned = Lanes::ZERO;
            for (j, reader) in sigma.iter().enumerate() {
                let mut read = Lanes::ZERO;
                for (l, source) in sigma.iter().enumerate() {
                    read += coupling.transfer[(j * (sigma.len() + 1) + l) * nodes + k] * (source * scale);
                }
                returned += read * (reader * scale);
            }
            let moves = node * (speed * epoch as f64 / 3.5);
            let slow = returned / ((moves * moves) * (moves * moves) + 1.0);
            gain += slow.zip(node, |slow, node| if node > 0.0 { slow / node } else { 0.0 });
        }
        gain.sum() * speed * noise_share
            / sigma.iter().map(|sigma| (sigma * scale).powi(2)).sum::<f64>().max(1.0)
    }

    /// The lift within a block, for epochs of `epoch` steps.
    #[inline(always)]
    pub fn lift(&self, block: &Block, epoch: u64, own_step: f64) -> Lift {
        let beta = self.setting.rule.momentum;
        // How far a gradient moves the weights within `steps` steps, for each unit of rate.
        let reach = |steps: f64| match beta {
            0.0 => steps,
            _ => (steps - beta * (1.0 - beta.powf(steps)) / (1.0 - beta)).max(0.0) / (1.0 - beta),
        };
        let step = -(-self.leverage(block.mean_rate * reach(epoch as f64)).min(0.99)).ln_1p();
        let own_step = step.max(own_step);
        // The rest of the feedback, through fast modes, amplifies that step: to 2 at the limit.
        let fast_gain = (block.mean_rate / self.limit - 0.5 * own_step).clamp(0.0, MOST_FAST_GAIN);
        let faded = ((own_step / (1.0 - fast_gain) - OVERSHOOT.start) / (OVERSHOOT.end - OVERSHOOT.start))
            .clamp(0.0, 1.0);
        let cancelling = 1.0 - faded * faded * (3.0 - 2.0 * faded);
        let (first, length) = ((block.start % epoch) as f64, block.length.min(epoch) as f64);
        let (mut time, mut reached, mut factor) = (0.0, 0.0, 1.0);
        let (steps, mut factors) =
            ([0.5 * first, first, first + 0.5 * (length - 1.0), first + length], [1.0; 4]);
        for (step, slot) in steps.into_iter().zip(&mut factors) {
            let gap = block.mean_rate * (reach(step) - reached);
            if gap > 0.0 {
                time +=
                    gap / (1.0 - cancelling * self.leverage(time + 0.5 * gap * factor).min(MOST_LEVERAGE));
                (reached, factor) =
                    (reach(step), 1.0 / (1.0 - cancelling * self.leverage(time).min(MOST_LEVERAGE)));
            }
            *slot = factor;
        }
        let [_, start, middle, end] = factors;
        let mean = |power: i32| match block.length {
            1 => start.powi(power),
            _ => (start.powi(power) + 4.0 * middle.powi(power) + end.powi(power)) / 6.0,
        };
        let noise = if block.length > epoch { [mean(2); 2] } else { [start * start, end * end] };
        Lift { speed: mean(1), noise, cancelling }
    }
}
