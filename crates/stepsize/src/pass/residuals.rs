//! The residuals and gradients of a [`Product`]'s models on one block of dense rows.

use std::array::from_fn;

use pulp::Simd;

use super::table::interleave;
use super::{Product, ProductSum};
use crate::kernel::{
    Aligned, Cursor, Fetch, LINE, Strided, add_rows_fetching, dots_fetching, multiply_add, stretches,
    stretches_mut, with_simd,
};
use crate::{Data, Float};

/// Up to this many models are cheaper in pairs than padded to a whole vector.
const FEW: usize = 6;

/// Gradients are moved into f64 after this many rows, so that single precision never sums more.
pub(super) const FLUSH_ROWS: usize = 1024;

/// The rows of a block that stays in cache between two products: in the first level where that is possible.
pub(super) fn block_rows<T>(width: usize, few: bool, by_rows: bool) -> usize {
    let fitting = |bytes: usize| bytes / size_of::<T>() / width / 8 * 8;
    match (few, by_rows) {
        (true, true) => fitting(1 << 14).clamp(4, 256),
        (false, true) => fitting(1 << 18).clamp(32, 64),
        (true, false) => 2048,
        (false, false) => fitting(1 << 19).clamp(256, 2048),
    }
}

/// Few models lie one after another, in `coef`, `gradient` and `outputs`. Many are interleaved.
pub(super) struct Residuals<'a, T> {
    product: &'a Product,
    few: bool,
    /// The distance between models if they are few, and between columns otherwise.
    stride: usize,
    pub(super) block_rows: usize,
    coef: Aligned<T>,
    gradient: Aligned<T>,
    /// Predictions, and then weighted residuals.
    outputs: Aligned<T>,
    /// One row's target for each of many models, and 1 for the models that have one.
    targets: Vec<f64>,
    has_target: Vec<f64>,
    unflushed: usize,
}

impl<'a, T: Float> Residuals<'a, T> {
    pub(super) fn new(product: &'a Product, columns: usize, by_rows: bool, gradients: bool) -> Self {
        let (models, line) = (product.intercept.len(), 64 / size_of::<T>());
        let few = models <= FEW;
        let stride = if few { columns } else { models }.next_multiple_of(line);
        let block_rows = block_rows::<T>(columns.max(models), few, by_rows);
        let len = stride * if few { models } else { columns };
        let mut residuals = Self {
            product,
            few,
            stride,
            block_rows,
            coef: Aligned::zeros(len),
            gradient: Aligned::zeros(if gradients { len } else { 0 }),
            outputs: Aligned::zeros(block_rows * if few { 2 } else { stride }),
            targets: vec![0.0; models],
            has_target: product.target.iter().map(|target| f64::from(target.is_some())).collect(),
            unflushed: 0,
        };
        if few {
            for (line, coef) in residuals.coef.chunks_exact_mut(stride).zip(product.coef.chunks(1)) {
                interleave(coef, &mut line[..columns], 1);
            }
        } else {
            interleave(&product.coef, &mut residuals.coef, stride);
        }
        residuals
    }

    /// Adds a block, of which `x` is the features.
    pub(super) fn add<X: Float>(&mut self, x: Strided<X>, block: &Data, sum: &mut ProductSum) {
        if self.few {
            with_simd!(simd => self.add_few(simd, x, block, sum));
        } else {
            with_simd!(simd => self.add_many(simd, x, block, sum));
        }
        self.unflushed += x.rows;
        if self.unflushed >= FLUSH_ROWS {
            self.flush(sum);
        }
    }

    /// Moves the gradients so far into `sum`.
    pub(super) fn flush(&mut self, sum: &mut ProductSum) {
        let (column_step, model_step) = if self.few { (1, self.stride) } else { (self.stride, 1) };
        for (k, totals) in sum.gradient.iter_mut().enumerate() {
            let parts = self.gradient[k * model_step..].iter().step_by(column_step);
            totals.iter_mut().zip(parts).for_each(|(total, &part)| *total += part.into());
        }
        self.gradient.fill(T::default());
        self.unflushed = 0;
    }

    #[inline(always)]
    fn add_few<S: Simd, X: Float>(&mut self, simd: S, x: Strided<X>, block: &Data, sum: &mut ProductSum) {
        // The next block is fetched evenly over all of this one's loops, four rows at a time.
        let models = self.targets.len();
        let loops = models.div_ceil(2) * (1 + usize::from(!self.gradient.is_empty()));
        let step = if x.step == 1 {
            4 * size_of::<T::Vector<S>>() / size_of::<T>() * size_of::<X>() / loops
        } else {
            0
        };
        let fetch = &mut Cursor::<2>::new(x.values, x.rows * x.row, step.min(128));
        for first in (0..models).step_by(2) {
            match models - first {
                1 => self.add_models::<S, X, 1>(simd, first, x, block, sum, fetch),
                _ => self.add_models::<S, X, 2>(simd, first, x, block, sum, fetch),
            }
        }
    }

    /// `M` models from `first`, which share each load of a row.
    #[inline(always)]
    fn add_models<S: Simd, X: Float, const M: usize>(
        &mut self,
        simd: S,
        first: usize,
        x: Strided<X>,
        block: &Data,
        sum: &mut ProductSum,
        fetch: &mut impl Fetch,
    ) {
        let by_rows = x.lies_by_rows();
        let lines = if by_rows { x } else { x.transposed() };
        let coef: [&[T]; M] = stretches(&self.coef[first * self.stride..], self.stride, x.depth);
        let mut outputs = stretches_mut::<T, M>(&mut self.outputs, self.block_rows, x.rows);
        outputs.iter_mut().for_each(|outputs| outputs.fill(T::default()));
        match by_rows {
            true => add_dots(simd, lines, coef, &mut outputs, fetch),
            false => add_lines(simd, lines, coef, &mut outputs, fetch),
        }
        for (k, outputs) in (first..).zip(&mut outputs) {
            let (intercept, target) = (self.product.intercept[k], self.product.target[k]);
            let (residual, squares) = match (target, block.weights, block.targets) {
                (None, None, _) => weigh(outputs, |_| (intercept, 1.0)),
                (Some(_), None, 1) => weigh(outputs, |i| (intercept - block.y[i], 1.0)),
                _ => weigh(outputs, |i| (intercept - target.map_or(0.0, |t| block.y(i)[t]), block.weight(i))),
            };
            sum.residual[k] += residual;
            sum.squares[k] += squares;
        }
        if !self.gradient.is_empty() {
            let mut gradients =
                stretches_mut::<T, M>(&mut self.gradient[first * self.stride..], self.stride, x.depth);
            let outputs = from_fn(|m| &*outputs[m]);
            match by_rows {
                true => add_lines(simd, lines, outputs, &mut gradients, fetch),
                false => add_dots(simd, lines, outputs, &mut gradients, fetch),
            }
        }
    }

    #[inline(always)]
    fn add_many<S: Simd, X: Float>(&mut self, simd: S, x: Strided<X>, block: &Data, sum: &mut ProductSum) {
        let (stride, models) = (self.stride, self.targets.len());
        self.outputs.fill(T::default());
        multiply_add(simd, x, (&self.coef, stride), stride, (&mut self.outputs, stride), &mut ());
        let (intercept, targets) = (&self.product.intercept[..models], &mut self.targets[..models]);
        let (residual, squares) = (&mut sum.residual[..models], &mut sum.squares[..models]);
        for (i, outputs) in self.outputs.chunks_exact_mut(stride).take(x.rows).enumerate() {
            let (weight, outputs) = (block.weight(i), &mut outputs[..models]);
            if weight == 0.0 {
                outputs.fill(T::default());
                continue;
            }
            match block.y(i) {
                [y] => targets.iter_mut().zip(&self.has_target).for_each(|(slot, has)| *slot = has * y),
                y => targets
                    .iter_mut()
                    .zip(&self.product.target)
                    .for_each(|(slot, t)| *slot = t.map_or(0.0, |t| y[t])),
            }
            weigh_row(outputs, intercept, targets, weight, residual, squares);
        }
        if !self.gradient.is_empty() {
            // Each tile covers 8 columns of this block, and fetches as much of the next.
            let step = if x.step == 1 { (8 * x.rows * size_of::<X>()).min(16 * 64) } else { 0 };
            let fetch = &mut Cursor::<16>::new(x.values, x.rows * x.row, step);
            multiply_add(
                simd,
                x.transposed(),
                (&self.outputs, stride),
                stride,
                (&mut self.gradient, stride),
                fetch,
            );
        }
    }
}

/// Turns one row's predictions by many models into weighted residuals, and adds to the models' sums.
#[inline(always)]
pub(super) fn weigh_row<T: Float>(
    outputs: &mut [T],
    intercept: &[f64],
    targets: &[f64],
    weight: f64,
    residual: &mut [f64],
    squares: &mut [f64],
) {
    for k in 0..outputs.len() {
        let r = outputs[k].into() + intercept[k] - targets[k];
        residual[k] += weight * r;
        squares[k] += weight * r * r;
        outputs[k] = T::from_f64(weight * r);
    }
}

/// Turns one model's predictions into weighted residuals, given each row's offset and weight.
/// Returns Σ weight r and Σ weight r².
#[inline(always)]
fn weigh<T: Float>(outputs: &mut [T], row: impl Fn(usize) -> (f64, f64)) -> (f64, f64) {
    let one = |i: usize, output: &mut T, (residual, squares): (&mut f64, &mut f64)| {
        let (offset, weight) = row(i);
        let r = if weight > 0.0 { (*output).into() + offset } else { 0.0 };
        *residual += weight * r;
        *squares += weight * r * r;
        *output = T::from_f64(weight * r);
    };
    let (mut residual, mut squares) = ([0.0; LINE], [0.0; LINE]);
    let (lines, rest) = outputs.as_chunks_mut::<LINE>();
    for (i, line) in lines.iter_mut().enumerate() {
        (0..LINE).for_each(|k| one(i * LINE + k, &mut line[k], (&mut residual[k], &mut squares[k])));
    }
    let mut totals = (residual.iter().sum(), squares.iter().sum());
    (lines.len() * LINE..).zip(rest).for_each(|(i, output)| one(i, output, (&mut totals.0, &mut totals.1)));
    totals
}

/// `R` lines from `first`, of a matrix whose lines are contiguous.
#[inline(always)]
fn group<T, const R: usize>(lines: Strided<'_, T>, first: usize) -> [&[T]; R] {
    stretches(&lines.values[first * lines.row..], lines.row, lines.depth)
}

/// `out += lines · vector`, for `M` vectors.
#[inline(always)]
pub(super) fn add_dots<S: Simd, X: Float, T: Float, const M: usize>(
    simd: S,
    lines: Strided<X>,
    vectors: [&[T]; M],
    outs: &mut [&mut [T]; M],
    fetch: &mut impl Fetch,
) {
    for first in (0..lines.rows / 4).map(|i| 4 * i) {
        let found = dots_fetching(simd, group::<X, 4>(lines, first), vectors, fetch);
        for (out, found) in outs.iter_mut().zip(found) {
            out[first..first + 4].iter_mut().zip(found).for_each(|(out, found)| *out += found);
        }
    }
    for i in lines.rows / 4 * 4..lines.rows {
        let found = dots_fetching(simd, group::<X, 1>(lines, i), vectors, &mut ());
        outs.iter_mut().zip(found).for_each(|(out, [found])| out[i] += found);
    }
}

/// `out += linesᵀ · factors`, for `M` lists of factors.
#[inline(always)]
pub(super) fn add_lines<S: Simd, X: Float, T: Float, const M: usize>(
    simd: S,
    lines: Strided<X>,
    factors: [&[T]; M],
    outs: &mut [&mut [T]; M],
    fetch: &mut impl Fetch,
) {
    for i in 0..lines.rows / 4 {
        let factors: [[T; 4]; M] = from_fn(|m| factors[m].as_chunks().0[i]);
        add_rows_fetching(simd, group(lines, 4 * i), factors, outs.each_mut().map(|out| &mut **out), fetch);
    }
    for i in lines.rows / 4 * 4..lines.rows {
        let factors: [[T; 1]; M] = from_fn(|m| [factors[m][i]]);
        add_rows_fetching(simd, group(lines, i), factors, outs.each_mut().map(|out| &mut **out), &mut ());
    }
}
