//! The calls into faer, kept non-generic so that each is compiled once.

use faer::diag::Diag;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::{self, ComputeEigenvectors};
use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::{Accum, Mat, MatMut, MatRef, Par};

use crate::kernel::Lanes;
use crate::{Error, Result};

/// Products with fewer multiplications than this finish before threads wake.
const PARALLEL_WORK: usize = 1 << 22;

/// The threads worth using for `work` multiplications.
pub(crate) fn threads_for(work: usize) -> Par {
    if work < PARALLEL_WORK || rayon::current_thread_index().is_some() { Par::Seq } else { Par::rayon(0) }
}

/// `a b`.
pub(crate) fn product(a: MatRef<f64>, b: MatRef<f64>) -> Mat<f64> {
    let mut out = Mat::zeros(a.nrows(), b.ncols());
    let par = threads_for(a.nrows() * a.ncols() * b.ncols());
    f64::multiply(out.as_mut(), Accum::Replace, a, b, par);
    out
}

/// Matrix products in one precision.
pub trait Blas: Lanes {
    /// `out (+)= a b`.
    fn multiply(out: MatMut<Self>, accum: Accum, a: MatRef<Self>, b: MatRef<Self>, par: Par);
    /// The lower triangle of `out (+)= a aᵀ`.
    fn lower_gram(out: MatMut<Self>, accum: Accum, a: MatRef<Self>);
}

macro_rules! impl_blas {
    ($t:ty) => {
        impl Blas for $t {
            fn multiply(out: MatMut<$t>, accum: Accum, a: MatRef<$t>, b: MatRef<$t>, par: Par) {
                matmul(out, accum, a, b, 1.0, par);
            }

            fn lower_gram(out: MatMut<$t>, accum: Accum, a: MatRef<$t>) {
                let (lower, full) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
                triangular::matmul(out, lower, accum, a, full, a.transpose(), full, 1.0, Par::Seq);
            }
        }
    };
}
impl_blas!(f32);
impl_blas!(f64);

/// The eigenvalues, largest first, and eigenvectors (columns) of a symmetric matrix.
/// Only the lower triangle is read.
pub(crate) fn symmetric_eigen(matrix: MatRef<f64>) -> Result<(Vec<f64>, Mat<f64>)> {
    let n = matrix.nrows();
    // faer's convergence thresholds are absolute, so it gets a matrix of unit size.
    let size = matrix.norm_max().max(f64::MIN_POSITIVE);
    let scaled = Mat::from_fn(n, n, |i, j| matrix[(i, j)] / size);
    let (mut values, mut vectors) = (Diag::<f64>::zeros(n), Mat::zeros(n, n));
    let par = threads_for(n * n * n / 16);
    let need = evd::self_adjoint_evd_scratch::<f64>(n, ComputeEigenvectors::Yes, par, Default::default());
    let mut scratch = MemBuffer::new(need);
    let stack = MemStack::new(&mut scratch);
    evd::self_adjoint_evd(
        scaled.as_ref(),
        values.as_mut(),
        Some(vectors.as_mut()),
        par,
        stack,
        Default::default(),
    )
    .map_err(|_| Error::Invalid("the data's second moments overflow; rescale it".into()))?;
    let values = (0..n).rev().map(|i| values[i] * size).collect();
    Ok((values, vectors.reverse_cols().to_owned()))
}

/// `a · b`.
pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    faer::RowRef::from_slice(a) * faer::ColRef::from_slice(b)
}
