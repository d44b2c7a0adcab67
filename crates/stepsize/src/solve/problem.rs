//! The least-squares problem as every method sees it: centred if there is an intercept, with the
//! coefficients in the units of the columns as given, one column of a matrix for each target.

use std::cell::{Cell, OnceCell};

use faer::{Mat, MatRef};

use crate::linalg::dot;
use crate::pass::{ColumnStats, Gram, Pass, Product, Source, Stage, Summary};
use crate::{Coefficients, Data, Float, Observer, Options, Result, Scaling, large_zeros};

/// Columns whose second moments differ by more than this factor are worth balancing.
const WILD_SCALES: f64 = 1e4;

/// A Gram matrix is summed in slices of this many multiplications, between which it can be stopped.
const SLICE_WORK: usize = 100_000_000_000;

pub(super) struct Problem<'a> {
    pub(super) source: &'a dyn Source,
    pub(super) observer: &'a dyn Observer,
    pub(super) stats: ColumnStats,
    pub(super) ridge: f64,
    pub(super) tol: f64,
    /// The centre of each column, and the scale on which the ridge and "least norm" are measured.
    pub(super) scaling: Scaling,
    pub(super) y_centre: Vec<f64>,
    /// The ridge on each coefficient.
    pub(super) penalty: Vec<f64>,
    /// Each column's second moment about its centre. A column with none gets a coefficient of 0.
    pub(super) moments: Vec<f64>,
    /// The passes over the rows so far, and the most allowed.
    pub(super) passes: Cell<u64>,
    pub(super) budget: Cell<u64>,
    /// The covariance of all of the rows, once it has been needed.
    pub(super) known_covariance: OnceCell<Mat<f64>>,
}

/// The loss and its gradient at several points.
pub(super) struct Measure {
    pub(super) gradient: Mat<f64>,
    pub(super) loss: Vec<f64>,
}

/// Where a method ended.
#[derive(Clone)]
pub(super) struct Answer {
    pub(super) coef: Mat<f64>,
    pub(super) loss: Vec<f64>,
    /// A bound on how far each target's loss is above its least.
    pub(super) excess: Vec<f64>,
}

impl<'a> Problem<'a> {
    pub(super) fn new(
        source: &'a dyn Source,
        stats: ColumnStats,
        options: &Options,
        tol: f64,
        observer: &'a dyn Observer,
    ) -> Result<Self> {
        options.check(stats.columns(), stats.targets())?;
        let centre = |mean: &[f64]| mean.iter().map(|mean| mean * f64::from(options.intercept)).collect();
        let scaling = Scaling { shift: centre(&stats.x.mean), ..Scaling::new(&stats, options) };
        let moment = |j| stats.x.variance(j) + (stats.x.mean[j] - scaling.shift[j]).powi(2);
        Ok(Self {
            source,
            observer,
            ridge: options.ridge,
            tol,
            y_centre: centre(&stats.y.mean),
            penalty: scaling.scale.iter().map(|scale| options.ridge / (scale * scale)).collect(),
            moments: (0..stats.columns()).map(moment).collect(),
            scaling,
            stats,
            passes: Cell::new(1),
            budget: Cell::new(u64::MAX),
            known_covariance: OnceCell::new(),
        })
    }

    pub(super) fn columns(&self) -> usize {
        self.stats.columns()
    }

    pub(super) fn targets(&self) -> usize {
        self.stats.targets()
    }

    /// Counts passes over the rows, and lets the observer stop the work.
    pub(super) fn spend(&self, passes: u64) -> Result<()> {
        self.passes.set(self.passes.get() + passes);
        self.observer.report("solving", self.passes.get(), self.passes.get() + 1)
    }

    pub(super) fn passes_left(&self) -> u64 {
        self.budget.get().saturating_sub(self.passes.get())
    }

    /// The mean squared length of the centred and scaled rows.
    pub(super) fn trace(&self) -> f64 {
        self.moments.iter().zip(&self.scaling.scale).map(|(moment, scale)| moment * scale * scale).sum()
    }

    /// The factors on the columns that give the Hessian a unit diagonal.
    pub(super) fn unit_scale(&self) -> Vec<f64> {
        let diagonal = self.moments.iter().zip(&self.penalty);
        diagonal
            .map(|(&moment, ridge)| if moment > 0.0 { (moment + ridge).sqrt().recip() } else { 0.0 })
            .collect()
    }

    /// The scale on which "least norm" is measured, with 0 for the columns that hold nothing.
    pub(super) fn own_scale(&self) -> Vec<f64> {
        self.scaling
            .scale
            .iter()
            .zip(&self.moments)
            .map(|(scale, &moment)| scale * f64::from(moment > 0.0))
            .collect()
    }

    /// Whether iterative methods should work on the unit scale.
    pub(super) fn is_wild(&self) -> bool {
        let ratios =
            self.unit_scale().into_iter().zip(&self.scaling.scale).map(|(unit, own)| (unit / own).powi(2));
        let (least, most) =
            ratios.filter(|&ratio| ratio > 0.0).fold((f64::MAX, 0.0), |(a, b), r| (r.min(a), r.max(b)));
        most > WILD_SCALES * least
    }

    /// One pass. Each column of `coef` is measured against a target, or against zeros, which makes
    /// its gradient the product with the Hessian. Unless `double`, f32 rows are multiplied in f32.
    pub(super) fn measure(
        &self,
        coef: MatRef<f64>,
        target: Vec<Option<usize>>,
        double: bool,
    ) -> Result<Measure> {
        self.spend(1)?;
        let (models, centre, weight) = (coef.ncols(), &self.scaling.shift, self.stats.x.weight);
        let lists: Vec<Vec<f64>> = coef.col_iter().map(|w| w.iter().copied().collect()).collect();
        let intercept =
            lists.iter().zip(&target).map(|(w, t)| t.map_or(0.0, |t| self.y_centre[t]) - dot(w, centre));
        let product = Product { coef: lists.clone(), intercept: intercept.collect(), target };
        let sum = product.gather(self.source, double)?;
        let gradient = Mat::from_fn(self.columns(), models, |j, k| match self.moments[j] > 0.0 {
            true => {
                (sum.gradient[k][j] - centre[j] * sum.residual[k]) / weight + self.penalty[j] * lists[k][j]
            }
            false => 0.0,
        });
        let loss =
            sum.squares.iter().zip(&lists).map(|(squares, w)| 0.5 * squares / weight + self.penalty_loss(w));
        Ok(Measure { gradient, loss: loss.collect() })
    }

    /// The ridge's part of the loss.
    pub(super) fn penalty_loss(&self, coef: &[f64]) -> f64 {
        0.5 * coef.iter().zip(&self.penalty).map(|(w, ridge)| ridge * w * w).sum::<f64>()
    }

    /// One pass in double precision, with one column of `coef` for each target.
    pub(super) fn measure_fit(&self, coef: MatRef<f64>) -> Result<Measure> {
        self.measure(coef, (0..self.targets()).map(Some).collect(), true)
    }

    /// The covariance of the columns and targets.
    pub(super) fn covariance(&self) -> Result<&Mat<f64>> {
        match self.known_covariance.get() {
            Some(known) => Ok(known),
            None => self.covariance_of(self.source).map(|found| self.known_covariance.get_or_init(|| found)),
        }
    }

    /// The same of some other `source`, about the means of the whole data.
    pub(super) fn covariance_of(&self, source: &dyn Source) -> Result<Mat<f64>> {
        self.spend(1)?;
        Gram::covariance(&Sliced(source, self.observer), &self.stats)
    }

    /// The entries of the Hessian that a covariance gives, for columns multiplied by `scale`.
    pub(super) fn hessian(&self, covariance: MatRef<f64>, scale: &[f64]) -> impl Fn(usize, usize) -> f64 {
        let offset: Vec<f64> =
            self.stats.x.mean.iter().zip(&self.scaling.shift).map(|(a, b)| a - b).collect();
        move |i, j| {
            let ridge = if i == j { self.penalty[j] } else { 0.0 };
            (covariance[(i, j)] + offset[i] * offset[j] + ridge) * scale[i] * scale[j]
        }
    }

    /// Some rows, centred, multiplied by `scale` and by the root of their share of the weight, row-major.
    pub(super) fn copy_rows<T: Float>(&self, data: &Data, rows: &[usize], scale: &[f64]) -> Vec<T> {
        let (shift, unit_weight) = (&self.scaling.shift, Some(self.stats.x.weight));
        let mut copy = large_zeros(rows.len() * scale.len());
        Stage { shift, scale, unit_weight, panel: scale.len(), depth: rows.len() }
            .write(data, rows, &mut copy);
        copy
    }

    /// The loss of one target at coefficients of zero.
    pub(super) fn zero_loss(&self, target: usize) -> f64 {
        0.5 * (self.stats.y.variance(target) + (self.stats.y.mean[target] - self.y_centre[target]).powi(2))
    }

    /// A bound on (L − L*) / (L₀ − L*), from the loss L and a bound on L − L*. L₀ is the loss of the
    /// best constant or, where a model without an intercept cannot match that, of zero.
    pub(super) fn relative(&self, target: usize, loss: f64, excess: f64) -> f64 {
        let constant = 0.5 * self.stats.y.variance(target);
        let baseline =
            if constant > 0.0 && loss - excess < constant { constant } else { self.zero_loss(target) };
        let relative =
            if excess == 0.0 { 0.0 } else { excess / (baseline - loss).max(f64::EPSILON * baseline) };
        if relative.is_nan() { f64::INFINITY } else { relative }
    }

    /// The largest [`relative`](Self::relative) excess among the targets.
    pub(super) fn worst(&self, Answer { loss, excess, .. }: &Answer) -> f64 {
        (0..self.targets()).map(|t| self.relative(t, loss[t], excess[t])).fold(0.0, f64::max)
    }

    /// Whether a gradient is as small as rounding lets it be, with a `margin` on its square.
    pub(super) fn is_rounding(&self, target: usize, gradient: &[f64], margin: f64) -> bool {
        let terms = gradient
            .iter()
            .zip(&self.moments)
            .map(|(g, &moment)| if moment > 0.0 { g * g / moment } else { 0.0 });
        terms.sum::<f64>() <= margin * 1e-27 * self.columns() as f64 * self.zero_loss(target)
    }

    pub(super) fn coefficients(&self, coef: &Mat<f64>) -> Coefficients {
        let coef: Vec<Vec<f64>> = (0..coef.ncols()).map(|t| coef.col_as_slice(t).to_vec()).collect();
        let intercept =
            coef.iter().zip(&self.y_centre).map(|(w, y)| y - dot(w, &self.scaling.shift)).collect();
        Coefficients { coef, intercept }
    }
}

/// A source whose rows, if they lie in memory, are summed slice by slice under an observer.
struct Sliced<'a>(&'a dyn Source, &'a dyn Observer);

impl Source for Sliced<'_> {
    fn sweep(&self, pass: &Pass) -> Result<Summary> {
        let Some(data) = self.0.in_memory() else { return self.0.sweep(pass) };
        let rows = data.x.rows();
        let slice = SLICE_WORK.div_ceil(data.x.columns() * (data.x.stored() / rows + 1));
        let part = |start: usize| {
            self.1.report("multiplying", start as u64, rows as u64)?;
            pass.run(&data.slice(start..rows.min(start + slice)), start as u64)
        };
        (slice..rows).step_by(slice).try_fold(part(0)?, |sum, start| sum.merge(part(start)?))
    }
}
