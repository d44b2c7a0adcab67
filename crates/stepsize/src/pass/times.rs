//! Products of a matrix, as it lies, with a few vectors.

use faer::{Accum, MatMut, MatRef, Par};

use crate::data::Layout;
use crate::{Float, Storage};

impl<T: Float> Storage<'_, T> {
    /// The matrix as faer sees it, unless it is sparse.
    fn dense(&self) -> Option<MatRef<'_, T>> {
        match self.layout {
            Layout::RowMajor => Some(MatRef::from_row_major_slice(self.values, self.rows, self.columns)),
            Layout::ColumnMajor { stride } => Some(MatRef::from_column_major_slice_with_stride(
                self.values,
                self.rows,
                self.columns,
                stride,
            )),
            Layout::Csr { .. } => None,
        }
    }

    /// `out = X right`, where both are row-major with `width` columns.
    pub(crate) fn times(&self, right: &[T], width: usize, out: &mut [T]) {
        if let Some(x) = self.dense() {
            let out = MatMut::from_row_major_slice_mut(out, self.rows, width);
            return T::multiply(
                out,
                Accum::Replace,
                x,
                MatRef::from_row_major_slice(right, self.columns, width),
                Par::Seq,
            );
        }
        out.fill(T::default());
        for (i, out) in out.chunks_exact_mut(width).enumerate() {
            self.for_each_in_row(i, |j, x| {
                out.iter_mut().zip(&right[j * width..]).for_each(|(out, &w)| *out += x * w)
            });
        }
    }

    /// `out += Xᵀ right`, where both are row-major with `width` columns.
    pub(crate) fn add_transposed_times(&self, right: &[T], width: usize, out: &mut [T]) {
        if let Some(x) = self.dense() {
            let out = MatMut::from_row_major_slice_mut(out, self.columns, width);
            return T::multiply(
                out,
                Accum::Add,
                x.transpose(),
                MatRef::from_row_major_slice(right, self.rows, width),
                Par::Seq,
            );
        }
        for (i, right) in right.chunks_exact(width).enumerate() {
            self.for_each_in_row(i, |j, x| {
                out[j * width..].iter_mut().zip(right).for_each(|(out, &r)| *out += x * r)
            });
        }
    }
}
