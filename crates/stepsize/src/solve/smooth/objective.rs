//! The loss as a function of the weights on standardised columns: for each output, its coefficients and then
//! its intercept.

use std::cell::Cell;

use crate::linalg::dot;
use crate::pass::{ColumnStats, Judged, Labels, Source, Watched};
use crate::problem::{check_target, classes};
use crate::solve::problem::Input;
use crate::{Coefficients, Error, Loss, Observer, Options, Result, Scaling};

/// From this step on, a problem counts as hard: f32 rows are multiplied in f64, and no rows are sampled.
pub(super) const HARD: usize = 40;

/// Up to this many columns, double precision costs next to nothing.
const NARROW: usize = 32;

/// Some weights, with the loss and its gradient there.
pub(super) struct Point {
    pub weights: Vec<f64>,
    pub loss: f64,
    pub gradient: Vec<f64>,
    mistakes: f64,
}

pub(in crate::solve) struct Objective<'a> {
    pub(super) source: Watched<'a>,
    pub(super) stats: ColumnStats,
    pub(super) loss: Loss,
    pub(super) intercept: bool,
    pub(super) ridge: f64,
    pub(super) classes: Option<Vec<f64>>,
    /// A column that holds nothing has the scale 0.
    pub(super) scaling: Scaling,
    /// The ridge on each weight of an output.
    pub(super) penalty: Vec<f64>,
    /// The curvature below which a direction is only the rounding of the input.
    pub(super) input_rounding: f64,
    /// Each output's mean target.
    means: Vec<f64>,
    double: Cell<bool>,
    passes: Cell<u64>,
}

impl<'a> Objective<'a> {
    pub fn new(source: &'a dyn Source, options: &Options, observer: &'a dyn Observer) -> Result<Self> {
        let (stats, loss) = (ColumnStats::gather(source)?, options.loss);
        options.check(stats.columns(), stats.targets())?;
        let labels = Labels::gather(source, loss)?;
        let classes = classes(&labels, loss)?;
        if let Some((row, value)) = labels.refused.filter(|_| classes.is_none()) {
            check_target(loss, "y", row, value)?;
        }
        let shares = labels.weights.values().map(|weight| weight / stats.x.weight);
        let means: Vec<f64> = match classes {
            Some(_) => shares.skip(usize::from(loss == Loss::Logistic)).collect(),
            None => stats.y.mean.clone(),
        };
        if let Some(mean) =
            means.iter().find(|&&mean| options.intercept && !loss.output_for(mean).is_finite())
        {
            let cause =
                format!("a target is {mean} in every row, which no finite weights fit under the {loss} loss");
            return Err(Error::Invalid(cause));
        }
        let shift: Vec<f64> = stats.x.mean.iter().map(|mean| mean * f64::from(options.intercept)).collect();
        let moment = |j: usize| stats.x.variance(j) + (stats.x.mean[j] - shift[j]).powi(2);
        let scale: Vec<f64> =
            (0..shift.len()).map(|j| if moment(j) > 0.0 { moment(j).sqrt().recip() } else { 0.0 }).collect();
        let own = Scaling::new(&stats, options).scale;
        let input = Input::new(&stats, 1.0);
        let largest = |sizes: &[f64]| {
            sizes.iter().zip(&scale).map(|(size, scale)| size * scale * scale).fold(0.0, f64::max)
        };
        Ok(Self {
            source: Watched(source, observer),
            loss,
            intercept: options.intercept,
            ridge: options.ridge,
            classes,
            penalty: scale
                .iter()
                .zip(own)
                .map(|(scale, own)| options.ridge * (scale / own).powi(2))
                .collect(),
            input_rounding: largest(&input.rounding).min(1e-6),
            means,
            // A column far from zero cancels digits.
            double: Cell::new(shift.len() <= NARROW || stats.sparse || largest(&input.squares) > 1e4),
            passes: Cell::new(2),
            scaling: Scaling { shift, scale },
            stats,
        })
    }

    pub(super) fn outputs(&self) -> usize {
        self.means.len()
    }

    /// The number of weights of one output.
    pub(super) fn width(&self) -> usize {
        self.stats.columns() + 1
    }

    pub(super) fn stored(&self) -> usize {
        self.stats.stored as usize
    }

    pub(super) fn passes(&self) -> u64 {
        self.passes.get()
    }

    /// Moves to double precision if so many steps call for it, and says whether that is new.
    pub(super) fn refine(&self, steps: usize) -> bool {
        steps >= HARD && !self.double.replace(true)
    }

    pub(super) fn is_double(&self) -> bool {
        self.double.get()
    }

    /// The error of a point's loss.
    pub(super) fn rounding(&self, point: &Point) -> f64 {
        point.loss.abs().max(1e-3) * if self.is_double() { 1e-13 } else { 1e-8 }
    }

    /// The constant that fits the mean targets.
    pub(super) fn start(&self) -> Vec<f64> {
        let mut weights = vec![0.0; self.outputs() * self.width()];
        for (own, &mean) in weights.chunks_exact_mut(self.width()).zip(&self.means).filter(|_| self.intercept)
        {
            own[own.len() - 1] = self.loss.output_for(mean);
        }
        self.centre(&mut weights);
        weights
    }

    /// Takes out what all outputs of a softmax share, which changes no probability.
    pub(super) fn centre(&self, weights: &mut [f64]) {
        if self.loss == Loss::Softmax {
            let mut mean = vec![0.0; self.width()];
            weights
                .chunks_exact(self.width())
                .for_each(|own| super::add_scaled(&mut mean, 1.0 / self.outputs() as f64, own));
            weights.chunks_exact_mut(self.width()).for_each(|own| super::add_scaled(own, -1.0, &mean));
        }
    }

    pub(super) fn coefficients(&self, weights: &[f64]) -> Coefficients {
        let (Scaling { shift, scale }, outputs) = (&self.scaling, weights.chunks_exact(self.width()));
        let unscaled = |own: &[f64]| own.iter().zip(scale).map(|(w, scale)| w * scale).collect();
        let coef: Vec<Vec<f64>> = outputs.clone().map(unscaled).collect();
        let intercept = outputs.zip(&coef).map(|(own, coef)| own[shift.len()] - dot(coef, shift)).collect();
        Coefficients { coef, intercept }
    }

    /// What a pass at some weights needs. Its sums are over the rows, with weights whose mean is 1.
    pub(super) fn judged(&self, weights: &[f64]) -> Result<Judged> {
        self.passes.set(self.passes() + 1);
        self.source.1.report("solving", self.passes(), self.passes() + 1)?;
        Ok(Judged {
            model: self.coefficients(weights),
            loss: self.loss,
            classes: self.classes.clone(),
            double: self.is_double(),
            mean_weight: self.stats.x.weight / self.stats.rows as f64,
        })
    }

    /// One pass.
    pub(super) fn at(&self, weights: Vec<f64>) -> Result<Point> {
        let (slope, share) = (self.judged(&weights)?.slope(&self.source)?, (self.stats.rows as f64).recip());
        let (Scaling { shift, scale }, mut loss) = (&self.scaling, share * slope.loss);
        let mut gradient = Vec::with_capacity(weights.len());
        let outputs = weights.chunks_exact(self.width()).zip(slope.gradient.chunks_exact(shift.len()));
        for ((own, sums), residual) in outputs.zip(slope.residual) {
            loss += 0.5 * own.iter().zip(&self.penalty).map(|(w, ridge)| ridge * w * w).sum::<f64>();
            let entry =
                |j: usize| share * scale[j] * (sums[j] - shift[j] * residual) + self.penalty[j] * own[j];
            gradient.extend((0..shift.len()).map(entry));
            gradient.push(share * residual * f64::from(self.intercept));
        }
        Ok(Point { weights, loss, gradient, mistakes: slope.mistakes })
    }

    /// Whether a point shows that no minimum exists.
    pub(super) fn is_separated(&self, point: &Point) -> bool {
        self.ridge == 0.0 && self.classes.is_some() && point.mistakes == 0.0
    }
}
