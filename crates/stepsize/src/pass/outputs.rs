//! A linear model's outputs on blocks of rows, and the product of the rows with what a loss makes of them.
//!
//! The rows are read once: a block stays in cache between the two products.

use std::array::from_fn;

use super::product::for_each_block;
use super::residuals::{FLUSH_ROWS, add_dots, add_lines, block_rows};
use super::table::interleave;
use crate::data::{Layout, with_storage};
use crate::kernel::{Aligned, Cursor, SparseRows, multiply_add, with_simd};
use crate::{Coefficients, Data, Float, Matrix, Storage};

/// Up to this many outputs are cheaper one by one than padded to a whole vector.
const FEW: usize = 2;
const SPARSE_ROWS: usize = 512;

/// What is done with a block of rows, given the number of its first row and its outputs. These lie output
/// after output, in `planes` of one length, and are replaced by each row's factors.
pub(super) type Visit<'a> = &'a mut dyn FnMut(&Data, usize, Planes);

pub(super) struct Planes<'a> {
    pub values: &'a mut [f64],
    pub length: usize,
}

/// Visits the outputs of each block. Adds Σ factor · x to `sums`, output after output, unless it is empty.
pub(super) fn sweep(model: &Coefficients, chunk: &Data, double: bool, sums: &mut [f64], visit: Visit) {
    match (&chunk.x, model.intercept.len()) {
        (x, outputs) if x.is_sparse() => with_storage!(x, x => match outputs {
            1 => sparse::<_, 1>(model, x, chunk, sums, visit),
            _ => sparse::<_, 8>(model, x, chunk, sums, visit),
        }),
        (Matrix::F32(x), _) if double => dense::<f32, f64>(model, x, chunk, sums, visit),
        (Matrix::F32(x), _) => dense::<f32, f32>(model, x, chunk, sums, visit),
        (Matrix::F64(x), _) => dense::<f64, f64>(model, x, chunk, sums, visit),
    }
}

/// Multiplies in `T`.
fn dense<X: Float, T: Float>(
    model: &Coefficients,
    x: &Storage<X>,
    chunk: &Data,
    sums: &mut [f64],
    visit: Visit,
) {
    let (columns, outputs, line) = (x.columns, model.intercept.len(), 64 / size_of::<T>());
    let few = outputs <= FEW;
    let length = block_rows::<T>(columns.max(outputs), few, matches!(x.layout, Layout::RowMajor));
    // Few outputs lie one after another, and many are interleaved.
    let stride = if few { columns } else { outputs }.next_multiple_of(line);
    let (column_step, output_step) = if few { (1, stride) } else { (stride, 1) };
    let (row_step, factor_step) = if few { (1, length) } else { (stride, 1) };
    let mut coef = Aligned::<T>::zeros(stride * if few { outputs } else { columns });
    for (k, own) in model.coef.iter().enumerate() {
        own.iter().enumerate().for_each(|(j, &w)| coef[j * column_step + k * output_step] = T::from_f64(w));
    }
    let mut gradient = Aligned::<T>::zeros(if sums.is_empty() { 0 } else { coef.len() });
    let mut factors = Aligned::<T>::zeros(length * if few { outputs } else { stride });
    let mut planes = vec![0.0; length * outputs];
    let mut flush = |gradient: &mut [T]| {
        for (k, sums) in sums.chunks_exact_mut(columns).enumerate() {
            let parts = gradient[k * output_step..].iter().step_by(column_step);
            sums.iter_mut().zip(parts).for_each(|(sum, &part)| *sum += part.into());
        }
        gradient.fill(T::default());
    };
    let mut first = 0;
    for_each_block(x, chunk, length, |x, block| {
        let by_rows = x.lies_by_rows();
        let lines = if by_rows { x } else { x.transposed() };
        let ahead = |bytes: usize| if x.step == 1 { bytes } else { 0 };
        let near = &mut Cursor::<2>::new(
            x.values,
            x.rows * x.row,
            ahead(128 * size_of::<X>() / size_of::<T>() / outputs),
        );
        factors.fill(T::default());
        with_simd!(simd => if few {
            for k in 0..outputs {
                let (coef, out) = ([&coef[k * stride..][..columns]], &mut [&mut factors[k * length..][..x.rows]]);
                if by_rows { add_dots(simd, lines, coef, out, near) } else { add_lines(simd, lines, coef, out, near) }
            }
        } else {
            multiply_add(simd, x, (&coef, stride), stride, (&mut factors, stride), &mut ());
        });
        for (k, plane) in planes.chunks_exact_mut(length).enumerate() {
            let found = factors[k * factor_step..].iter().step_by(row_step);
            plane[..x.rows]
                .iter_mut()
                .zip(found)
                .for_each(|(z, &product)| *z = product.into() + model.intercept[k]);
        }
        visit(block, first, Planes { values: &mut planes, length });
        first += x.rows;
        if gradient.is_empty() {
            return;
        }
        for (k, plane) in planes.chunks_exact(length).enumerate() {
            let slots = factors[k * factor_step..].iter_mut().step_by(row_step);
            slots.zip(&plane[..x.rows]).for_each(|(slot, &factor)| *slot = T::from_f64(factor).flushed());
        }
        with_simd!(simd => if few {
            for k in 0..outputs {
                let (factors, out) = ([&factors[k * length..][..x.rows]], &mut [&mut gradient[k * stride..][..columns]]);
                if by_rows { add_lines(simd, lines, factors, out, near) } else { add_dots(simd, lines, factors, out, near) }
            }
        } else {
            let far = &mut Cursor::<16>::new(x.values, x.rows * x.row, ahead((8 * x.rows * size_of::<X>()).min(16 * 64)));
            multiply_add(simd, x.transposed(), (&factors, stride), stride, (&mut gradient, stride), far);
        });
        if size_of::<T>() == 4 && first % FLUSH_ROWS < length {
            flush(&mut gradient);
        }
    });
    flush(&mut gradient);
}

/// Takes the outputs `K` at a time, interleaved so that each nonzero visits one place for all.
fn sparse<T: Float, const K: usize>(
    model: &Coefficients,
    x: &Storage<T>,
    chunk: &Data,
    sums: &mut [f64],
    visit: Visit,
) {
    let (Some(rows), columns, outputs) = (SparseRows::new(x), x.columns, model.intercept.len()) else {
        return;
    };
    let size = columns * outputs.next_multiple_of(K);
    let (mut coef, mut gradient) =
        (Aligned::zeros(size), Aligned::zeros(if sums.is_empty() { 0 } else { size }));
    coef.chunks_exact_mut(columns * K)
        .zip(model.coef.chunks(K))
        .for_each(|(table, own)| interleave(own, table, K));
    let (coef, gradient) = (coef.as_chunks::<K>().0, gradient.as_chunks_mut::<K>().0);
    let mut planes = vec![0.0; SPARSE_ROWS * outputs.next_multiple_of(K)];
    for first in (0..x.rows).step_by(SPARSE_ROWS) {
        let block = chunk.slice(first..x.rows.min(first + SPARSE_ROWS));
        with_simd!(_simd => for (group, table) in coef.chunks_exact(columns).enumerate() {
            for i in block.counted() {
                let products = rows.row(first + i).dot(table, &mut rows.lines_after(first + i, table));
                for (k, product) in (group * K..outputs).zip(products) {
                    planes[k * SPARSE_ROWS + i] = product + model.intercept[k];
                }
            }
        });
        visit(&block, first, Planes { values: &mut planes[..outputs * SPARSE_ROWS], length: SPARSE_ROWS });
        with_simd!(_simd => for (group, table) in gradient.chunks_exact_mut(columns).enumerate() {
            for i in block.counted() {
                let fetch = &mut rows.lines_after(first + i, table);
                rows.row(first + i).add(None, from_fn(|k| planes[(group * K + k) * SPARSE_ROWS + i]), table, fetch);
            }
        });
    }
    for (k, sums) in sums.chunks_exact_mut(columns).enumerate() {
        sums.iter_mut().zip(&gradient[k / K * columns..]).for_each(|(sum, line)| *sum += line[k % K]);
    }
}
