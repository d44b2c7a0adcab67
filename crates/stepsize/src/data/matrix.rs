//! Borrowed feature matrices: dense in either order, or CSR, in f32 or f64.

use std::ops::Range;

use crate::error::require;
use crate::{Error, Float, Result};

/// How the values of a matrix lie in memory.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Layout<'a> {
    RowMajor,
    /// Column `j` starts at `j * stride`.
    ColumnMajor {
        stride: usize,
    },
    /// Row `i` holds the entries `starts[i]..starts[i + 1]`, in any order and each column at most once.
    Csr {
        starts: &'a [usize],
        indices: &'a [u32],
    },
}

/// A matrix of one precision. The constructors of [`Matrix`] check its shape.
#[derive(Debug, Clone, Copy)]
pub struct Storage<'a, T> {
    pub(crate) values: &'a [T],
    pub(crate) layout: Layout<'a>,
    pub(crate) rows: usize,
    pub(crate) columns: usize,
}

impl<T: Float> Storage<'_, T> {
    /// Calls `visit(column, value)` on each stored entry of a row.
    #[inline(always)]
    pub(crate) fn for_each_in_row(&self, row: usize, mut visit: impl FnMut(usize, T)) {
        match self.layout {
            Layout::RowMajor => {
                let values = &self.values[row * self.columns..][..self.columns];
                values.iter().enumerate().for_each(|(j, &x)| visit(j, x));
            }
            Layout::ColumnMajor { stride } => {
                (0..self.columns).for_each(|j| visit(j, self.values[j * stride + row]));
            }
            Layout::Csr { starts, indices } => {
                let span = starts[row]..starts[row + 1];
                let entries = indices[span.clone()].iter().zip(&self.values[span]);
                entries.for_each(|(&j, &x)| visit(j as usize, x));
            }
        }
    }

    /// Writes one row, less `shift`, to `out`.
    #[inline(always)]
    pub(crate) fn write_row<U: Float>(&self, row: usize, shift: &[U], out: &mut [U]) {
        match self.layout {
            Layout::RowMajor => {
                let values = &self.values[row * self.columns..][..self.columns];
                for ((out, &x), &shift) in out.iter_mut().zip(values).zip(shift) {
                    *out = U::from_f64(x.into()) - shift;
                }
            }
            _ => {
                out.iter_mut().zip(shift).for_each(|(out, &shift)| *out = U::default() - shift);
                self.for_each_in_row(row, |j, x| out[j] += U::from_f64(x.into()));
            }
        }
    }

    pub(crate) fn slice(&self, rows: Range<usize>) -> Self {
        let (values, layout) = match self.layout {
            Layout::RowMajor => {
                (&self.values[rows.start * self.columns..rows.end * self.columns], self.layout)
            }
            Layout::ColumnMajor { .. } => (&self.values[rows.start.min(self.values.len())..], self.layout),
            Layout::Csr { starts, indices } => {
                (self.values, Layout::Csr { starts: &starts[rows.start..=rows.end], indices })
            }
        };
        Self { values, layout, rows: rows.len(), columns: self.columns }
    }
}

/// A borrowed matrix whose rows are the examples. It is never copied whole.
#[derive(Debug, Clone, Copy)]
pub enum Matrix<'a> {
    /// Single precision.
    F32(Storage<'a, f32>),
    /// Double precision.
    F64(Storage<'a, f64>),
}

impl<'a, T: Float> From<Storage<'a, T>> for Matrix<'a> {
    fn from(Storage { values, layout, rows, columns }: Storage<'a, T>) -> Self {
        match size_of::<T>() {
            4 => Self::F32(Storage { values: bytemuck::cast_slice(values), layout, rows, columns }),
            _ => Self::F64(Storage { values: bytemuck::cast_slice(values), layout, rows, columns }),
        }
    }
}

/// Runs one generic expression on a [`Matrix`] of either precision.
macro_rules! with_storage {
    ($matrix:expr, $storage:ident => $body:expr) => {
        match $matrix {
            $crate::Matrix::F32($storage) => $body,
            $crate::Matrix::F64($storage) => $body,
        }
    };
}
pub(crate) use with_storage;

impl<'a> Matrix<'a> {
    /// A dense matrix stored row after row (C order).
    pub fn row_major<T: Float>(values: &'a [T], rows: usize, columns: usize) -> Result<Self> {
        Self::dense(Storage { values, layout: Layout::RowMajor, rows, columns })
    }

    /// A dense matrix stored column after column (Fortran order).
    pub fn column_major<T: Float>(values: &'a [T], rows: usize, columns: usize) -> Result<Self> {
        Self::dense(Storage { values, layout: Layout::ColumnMajor { stride: rows }, rows, columns })
    }

    fn dense<T: Float>(storage: Storage<'a, T>) -> Result<Self> {
        let Storage { values, rows, columns, .. } = storage;
        let count = values.len();
        require!(rows.checked_mul(columns) == Some(count), "X has {count} values, not {rows} x {columns}");
        Ok(storage.into())
    }

    /// A sparse matrix: row `i` holds the entries `starts[i]..starts[i + 1]` of `indices` and
    /// `values`, in any order and each column at most once.
    pub fn csr<T: Float>(
        starts: &'a [usize],
        indices: &'a [u32],
        values: &'a [T],
        columns: usize,
    ) -> Result<Self> {
        require!(
            starts.is_sorted()
                && starts.last().is_some_and(|&end| end <= values.len())
                && indices.len() == values.len(),
            "the sparse X's row starts, column indices and values do not fit together"
        );
        // The last row, counted from 1, in which each column was seen. Only rows out of order need it.
        let mut seen: Vec<usize> = Vec::new();
        for (row, span) in starts.windows(2).enumerate() {
            let used = &indices[span[0]..span[1]];
            let rising = used.iter().zip(used.iter().skip(1)).fold(true, |all, (a, b)| all & (a < b));
            if !rising && seen.is_empty() {
                seen = crate::memory::require_room(
                    format_args!("checking {columns} columns"),
                    8.0 * columns as f64,
                )
                .map(|()| vec![0; columns])?;
            }
            let is_new = |&j: &u32| {
                seen.get_mut(j as usize).is_some_and(|last| std::mem::replace(last, row + 1) <= row)
            };
            require!(
                if rising {
                    used.last().is_none_or(|&j| (j as usize) < columns)
                } else {
                    used.iter().all(is_new)
                },
                "row {row} of the sparse X needs column indices below {columns}, each at most once"
            );
        }
        let layout = Layout::Csr { starts, indices };
        Ok(Storage { values, layout, rows: starts.len() - 1, columns }.into())
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        with_storage!(self, x => x.rows)
    }

    /// The number of columns.
    pub fn columns(&self) -> usize {
        with_storage!(self, x => x.columns)
    }

    /// Whether the matrix is stored as CSR.
    pub fn is_sparse(&self) -> bool {
        with_storage!(self, x => matches!(x.layout, Layout::Csr { .. }))
    }

    /// The number of stored values.
    pub fn stored(&self) -> usize {
        with_storage!(self, x => match x.layout {
            Layout::Csr { starts, .. } => starts[x.rows] - starts[0],
            _ => x.rows * x.columns,
        })
    }

    /// Calls `visit(column, value)` on each stored entry of a row.
    pub fn for_each_in_row(&self, row: usize, mut visit: impl FnMut(usize, f64)) {
        match self {
            Self::F32(x) => x.for_each_in_row(row, |j, value| visit(j, value.into())),
            Self::F64(x) => x.for_each_in_row(row, visit),
        }
    }

    /// Names the first cell of a row that is not finite, calling the matrix `array` and the row `number`.
    pub(crate) fn check_row(&self, array: &'static str, row: usize, number: u64) -> Result<()> {
        let mut found = None;
        self.for_each_in_row(row, |column, value| {
            if !value.is_finite() {
                found.get_or_insert(Error::NotFinite { array, row: number, column, value });
            }
        });
        found.map_or(Ok(()), Err)
    }

    /// The same matrix in a `copy` that holds its values, of its own precision, row after row.
    pub(crate) fn in_copy<'b>(&self, copy: &'b [f64]) -> Matrix<'b> {
        let (rows, columns, layout) = (self.rows(), self.columns(), Layout::RowMajor);
        match self {
            Self::F32(_) => {
                Matrix::F32(Storage { values: bytemuck::cast_slice(copy), layout, rows, columns })
            }
            Self::F64(_) => Matrix::F64(Storage { values: copy, layout, rows, columns }),
        }
    }

    /// A view of some consecutive rows.
    pub fn slice(&self, rows: Range<usize>) -> Self {
        with_storage!(self, x => x.slice(rows).into())
    }
}
