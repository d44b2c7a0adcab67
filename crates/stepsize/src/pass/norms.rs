//! The length of every row.

use std::array::from_fn;

use super::in_shares;
use crate::data::{Layout, with_storage};
use crate::kernel::{LINE, prefetch, with_simd};
use crate::{Data, Float, Scaling, Storage};

/// `extra` + ‖x‖² of each scaled row, and 0 for rows of weight 0.
pub(crate) fn squared_norms(data: &Data, scaling: &Scaling, extra: f64) -> Vec<f64> {
    let mut norms = in_shares(data, |share, _| with_storage!(&share.x, x => of_rows(x, scaling))).concat();
    for (row, norm) in norms.iter_mut().enumerate() {
        *norm = if data.weight(row) > 0.0 { *norm + extra } else { 0.0 };
    }
    norms
}

fn of_rows<T: Float>(x: &Storage<T>, Scaling { shift, scale }: &Scaling) -> Vec<f64> {
    const N: usize = 2 * LINE;
    const AHEAD_BYTES: usize = 1 << 12;
    let square = |value: T, shift: f64, scale: f64| ((value.into() - shift) * scale).powi(2);
    let mut norms = vec![0.0; x.rows];
    with_simd!(_simd => match x.layout {
        Layout::RowMajor => {
            for (norm, row) in norms.iter_mut().zip(x.values.chunks_exact(x.columns)) {
                let (lines, mut sums) = (row.as_chunks::<N>().0, [0.0; N]);
                for ((x, shift), scale) in lines.iter().zip(shift.as_chunks::<N>().0).zip(scale.as_chunks::<N>().0) {
                    prefetch(x, AHEAD_BYTES / size_of::<T>());
                    (0..N).for_each(|k| sums[k] += square(x[k], shift[k], scale[k]));
                }
                // Seen through, the order of the last additions would narrow the loop's vectors.
                let sums = if lines.is_empty() { sums } else { std::hint::black_box(sums) };
                let rest = (lines.len() * N..x.columns).map(|j| square(row[j], shift[j], scale[j]));
                let halves: [f64; LINE / 2] = from_fn(|k| (sums[k] + sums[k + 8]) + (sums[k + 4] + sums[k + 12]));
                *norm = (halves[0] + halves[2]) + (halves[1] + halves[3]) + rest.sum::<f64>();
            }
        }
        Layout::ColumnMajor { stride } => {
            for (j, (&shift, &scale)) in shift.iter().zip(scale).enumerate() {
                for (norm, &value) in norms.iter_mut().zip(&x.values[j * stride..]) {
                    *norm += square(value, shift, scale);
                }
            }
        }
        Layout::Csr { .. } => {
            let absent = |j: usize| square(T::default(), shift[j], scale[j]);
            let empty: f64 = (0..x.columns).map(absent).sum();
            for (row, norm) in norms.iter_mut().enumerate() {
                let (mut present, mut replaced) = (0.0, 0.0);
                x.for_each_in_row(row, |j, value| {
                    present += square(value, shift[j], scale[j]);
                    replaced += absent(j);
                });
                *norm = present + (empty - replaced).max(0.0);
            }
        }
    });
    norms
}
