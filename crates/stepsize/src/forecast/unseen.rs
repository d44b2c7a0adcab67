//! Under shuffling, the next row has not been seen in this epoch, so it fits worse than average.
//!
//! Its residual is 1 / (1 − G) times the average, where G is its leverage in the modes that have
//! moved since the epoch began. That speeds the descent and adds noise. The rule is exact for
//! orthogonal rows, and is the leave-one-out formula once every mode has moved.

use super::feedback::Setting;
use super::lanes::Lanes;
use super::moments::Block;

/// Past this, a step overshoots on its own row, which the rule does not describe.
const MOST_LEVERAGE: f64 = 0.7;

/// What unseen rows change within one block.
#[derive(Debug, Clone, Copy)]
pub(super) struct Lift {
    /// The factor on the mean's speed.
    pub speed: f64,
    /// The factor on the squared residuals of the rows drawn, at the block's two ends.
    pub noise: [f64; 2],
}

impl Lift {
    pub const NONE: Self = Self { speed: 1.0, noise: [1.0; 2] };
}

pub(super) struct Unseen<'a> {
    setting: Setting<'a>,
    /// The rows' mean leverage in the modes at each node.
    leverage: Vec<Lanes>,
}

impl<'a> Unseen<'a> {
    pub fn new(setting: Setting<'a>) -> Self {
        let (nodes, channels) = (&setting.model.nodes, setting.coupling.channels);
        // What the flat channel passes to the distance is the data's second moment.
        let moments = &setting.coupling.transfer[(channels + 1) * (channels + 1) * nodes.len()..];
        let share =
            |moment: f64, node: f64| if node > 0.0 { setting.epoch_coupling * moment / node } else { 0.0 };
        Self {
            setting,
            leverage: moments.iter().zip(nodes).map(|(moment, &node)| moment.zip(node, share)).collect(),
        }
    }

    /// 1 / (1 − G), once the rates have summed to `time`.
    #[inline(always)]
    fn factor(&self, time: f64) -> f64 {
        let mut sum = Lanes::ZERO;
        for (&node, &leverage) in self.setting.model.nodes.iter().zip(&self.leverage) {
            let x = node * time;
            // Within 1% of exp(x) − 1, as far as that matters.
            let grown = x * (x * (x * 0.22 + 0.5) + 1.0);
            sum += leverage * grown / (grown + 1.0);
        }
        1.0 / (1.0 - sum.sum().min(MOST_LEVERAGE))
    }

    /// The lift within a block, for epochs of `epoch` steps.
    #[inline(always)]
    pub fn lift(&self, block: &Block, epoch: u64) -> Lift {
        let beta = self.setting.rule.momentum;
        // How far a gradient moves the weights within `steps` steps, for each unit of rate.
        let reach = |steps: f64| match beta {
            0.0 => steps,
            _ => (steps - beta * (1.0 - beta.powf(steps)) / (1.0 - beta)).max(0.0) / (1.0 - beta),
        };
        let (first, length) = ((block.start % epoch) as f64, block.length.min(epoch) as f64);
        let (mut time, mut reached, mut factor) = (0.0, 0.0, 1.0);
        let [_, start, middle, end] =
            [0.5 * first, first, first + 0.5 * (length - 1.0), first + length].map(|step| {
                let gap = block.mean_rate * (reach(step) - reached);
                if gap > 0.0 {
                    time += gap * self.factor(time + 0.5 * gap * factor);
                    (reached, factor) = (reach(step), self.factor(time));
                }
                factor
            });
        let mean = |power: i32| match block.length {
            1 => start.powi(power),
            _ => (start.powi(power) + 4.0 * middle.powi(power) + end.powi(power)) / 6.0,
        };
        let noise = if block.length > epoch { [mean(2); 2] } else { [start * start, end * end] };
        Lift { speed: mean(1), noise }
    }
}
