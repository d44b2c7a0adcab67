//! What is to be trained: rows, a loss, a penalty, a scaling, and any rows that are held out.

mod options;
mod space;
mod split;
mod targets;

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

pub use options::{AdvisedFor, Options};
pub(crate) use space::Space;
pub(crate) use targets::{check_target, classes};

use crate::error::require;
use crate::pass::{ColumnStats, Labels, row_major_copy};
use crate::{Data, Error, Loss, Matrix, Result, Scaling};

/// The rows that judge a run and take no part in it.
#[derive(Debug, Clone, Copy)]
pub enum Validation<'a> {
    /// This share of the rows, and of each class. It is always the same rows, spread evenly over the data.
    Share(f64),
    /// Other rows, with the same columns.
    Rows(Data<'a>),
}

/// Borrowed features, with targets and weights that may be the problem's own.
#[derive(Clone)]
struct Rows<'a> {
    x: Matrix<'a>,
    y: Cow<'a, [f64]>,
    targets: usize,
    weights: Option<Cow<'a, [f64]>>,
}

impl Rows<'_> {
    fn data(&self) -> Data<'_> {
        Data { x: self.x, y: &self.y, targets: self.targets, weights: self.weights.as_deref() }
    }
}

/// Checked rows in memory, with what is minimised on them. It can [`train`](Self::train) a plan,
/// [`race`](Self::race) many, and [`advise`](Self::advise) one.
#[derive(Clone)]
pub struct Problem<'a> {
    /// A class is its number here, and a row that is held out has the weight 0.
    training: Rows<'a>,
    held_out: Option<Rows<'a>>,
    /// The share that was held out, if it was given so.
    share: Option<f64>,
    options: Options,
    classes: Option<Vec<f64>>,
    weighted: bool,
    rows: u64,
    stats: OnceLock<Result<ColumnStats>>,
    by_rows: Arc<OnceLock<Option<Vec<f64>>>>,
}

impl<'a> Problem<'a> {
    /// For the logistic and softmax losses, each different whole number in y is a class.
    pub fn new(data: &Data<'a>, options: &Options, validation: Option<Validation<'a>>) -> Result<Self> {
        let classes = match options.loss.classifies() {
            true => classes(&Labels::of(data, options.loss, 0), options.loss)?,
            false => None,
        };
        let rows = |data: &Data<'a>, name: &str| {
            let y = targets::checked(data, options.loss, classes.as_deref(), name)?;
            Ok::<_, Error>(Rows { x: data.x, y, targets: data.targets, weights: data.weights.map(Cow::from) })
        };
        let problem = Self {
            training: rows(data, "y")?,
            held_out: match &validation {
                Some(Validation::Rows(held_out)) => {
                    check_held_out(data, held_out)?;
                    Some(rows(held_out, "the validation y")?)
                }
                _ => None,
            },
            share: None,
            options: options.clone(),
            classes,
            weighted: data.weights.is_some_and(|weights| weights.iter().any(|&weight| weight != 1.0)),
            rows: data.counted().count() as u64,
            stats: OnceLock::new(),
            by_rows: Arc::default(),
        };
        options.check(data.x.columns(), problem.outputs())?;
        let Some(Validation::Share(share)) = validation else { return Ok(problem) };
        require!(
            share > 0.0 && share < 1.0,
            "validation is {share}; a share of the rows must be above 0 and below 1"
        );
        ColumnStats::gather(data)?;
        Ok(Self { share: Some(share), ..problem.holding_out(1.0 - share..1.0)? })
    }

    /// The options.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// The label of each class, in order, if the targets are classes.
    pub fn classes(&self) -> Option<&[f64]> {
        self.classes.as_deref()
    }

    /// The number of rows that are trained on.
    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// The number of the model's outputs: one for each target, or for each class of a softmax.
    pub fn outputs(&self) -> usize {
        match (&self.classes, self.options.loss) {
            (Some(classes), Loss::Softmax) => classes.len(),
            _ => self.training.targets,
        }
    }

    /// The rows that are trained on. Those that are held out have the weight 0, and a class is its number.
    pub fn data(&self) -> Data<'_> {
        self.training.data()
    }

    /// The rows that are held out, in the same form.
    pub fn held_out(&self) -> Option<Data<'_>> {
        self.held_out.as_ref().map(Rows::data)
    }

    pub(crate) fn held_out_share(&self) -> Option<f64> {
        self.share
    }

    /// Whether the rows were given weights other than 1.
    pub(crate) fn is_weighted(&self) -> bool {
        self.weighted
    }

    /// The same problem on standardised columns.
    pub(crate) fn standardized(&self) -> Self {
        Self { options: Options { standardize: true, ..self.options.clone() }, ..self.clone() }
    }

    /// The moments of the training rows. The first call also checks that every value is finite.
    pub(crate) fn stats(&self) -> Result<&ColumnStats> {
        self.stats.get_or_init(|| ColumnStats::gather(&self.data())).as_ref().map_err(Error::clone)
    }

    pub(crate) fn scaling(&self) -> Result<Scaling> {
        let columns = self.training.x.columns();
        Ok(match self.options.standardize || self.rows == 0 {
            true => Scaling::new(self.stats()?, &self.options),
            // This saves a pass: a value that is not finite shows in the starting loss.
            false => Scaling { shift: vec![0.0; columns], scale: vec![1.0; columns] },
        })
    }

    /// The loss's largest curvature in an output, near a constant fit.
    pub(crate) fn curvature(&self) -> Result<f64> {
        Ok(self.options.loss.curvature(self.stats()?.y.mean.iter().copied().fold(0.0, f64::max)))
    }

    /// The training loss of zero weights.
    pub(crate) fn loss_at_zero(&self) -> f64 {
        let (data, zeros) = (self.data(), vec![0.0; self.outputs()]);
        let of_row = |row| self.options.loss.value(&zeros, data.y(row));
        match self.classes {
            Some(_) => data.counted().next().map_or(0.0, of_row),
            None => {
                data.counted().map(|row| data.weight(row) * of_row(row)).sum::<f64>() / data.total_weight()
            }
        }
    }

    /// Whether races hold their weights in f32.
    pub(crate) fn trains_in_single(&self) -> bool {
        let x = self.training.x;
        matches!(x, Matrix::F32(_)) && !x.is_sparse() && self.options.loss != Loss::Squared
    }

    /// X in the form in which so many rows are fastest to draw.
    pub(crate) fn drawable(&self, draws: u64) -> Matrix<'_> {
        let x = self.training.x;
        let pays = draws >= x.rows() as u64 / 4;
        let copy =
            if pays { Some(self.by_rows.get_or_init(|| row_major_copy(x))) } else { self.by_rows.get() };
        copy.and_then(Option::as_deref).map_or(x, |copy| x.in_copy(copy))
    }
}

fn check_held_out(training: &Data, held_out: &Data) -> Result<()> {
    let [own, other] = [training, held_out].map(|data| data.x.columns());
    require!(own == other, "the validation X has {other} columns, but X has {own}");
    let [own, other] = [training, held_out].map(|data| data.targets);
    require!(own == other, "the validation y has {other} targets, but y has {own}");
    ColumnStats::gather(held_out)
        .map(drop)
        .map_err(|error| Error::Invalid(format!("in the validation set, {error}")))
}
