//! The calls into faer, kept non-generic so that each is compiled once.

use faer::diag::Diag;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::ldlt::factor::{
    LdltRegularization, cholesky_in_place, cholesky_in_place_scratch,
};
use faer::linalg::evd::{self, ComputeEigenvectors};
use faer::linalg::matmul::triangular::BlockStructure;
use faer::linalg::qr::no_pivoting::factor as qr;
use faer::linalg::triangular_inverse::invert_unit_lower_triangular;
use faer::linalg::triangular_solve::{
    solve_unit_lower_triangular_in_place, solve_unit_upper_triangular_in_place,
};
use faer::{Accum, Mat, MatMut, MatRef, Par};

use crate::float::Blas;
use crate::memory::request_huge_pages;
use crate::{Error, Float, Result, large_zeros};

/// Products with fewer multiplications than this finish before threads wake.
const PARALLEL_WORK: usize = 1 << 22;

/// The threads worth using for `work` multiplications.
pub(crate) fn threads_for(work: usize) -> Par {
    if work < PARALLEL_WORK || rayon::current_thread_index().is_some() { Par::Seq } else { Par::rayon(0) }
}

/// Zeros for a matrix that may be large.
pub(crate) fn zeros(rows: usize, columns: usize) -> Mat<f64> {
    let mut matrix = Mat::with_capacity(rows, columns);
    request_huge_pages(matrix.as_ptr(), rows * columns);
    matrix.resize_with(rows, columns, |_, _| 0.0);
    matrix
}

/// `a b`.
pub(crate) fn product(a: MatRef<f64>, b: MatRef<f64>) -> Mat<f64> {
    let mut out = zeros(a.nrows(), b.ncols());
    let par = threads_for(a.nrows() * a.ncols() * b.ncols());
    f64::multiply(out.as_mut(), Accum::Replace, a, b, par);
    out
}

/// The eigenvalues, largest first, and eigenvectors (columns) of a symmetric matrix.
/// Only the lower triangle is read.
pub(crate) fn symmetric_eigen(matrix: MatRef<f64>) -> Result<(Vec<f64>, Mat<f64>)> {
    let n = matrix.nrows();
    // faer's convergence thresholds are absolute, so it gets a matrix of unit size.
    let size = matrix.norm_max().max(f64::MIN_POSITIVE);
    let (mut values, mut vectors) = (Diag::<f64>::zeros(n), zeros(n, n));
    let par = threads_for(n * n * n / 16);
    let need = evd::self_adjoint_evd_scratch::<f64>(n, ComputeEigenvectors::Yes, par, Default::default());
    let mut scratch = MemBuffer::new(need);
    let mut converges = |&shift: &f64| {
        let scaled = Mat::from_fn(n, n, |i, j| matrix[(i, j)] / size + if i == j { shift } else { 0.0 });
        let (values, vectors, stack) = (values.as_mut(), Some(vectors.as_mut()), MemStack::new(&mut scratch));
        evd::self_adjoint_evd(scaled.as_ref(), values, vectors, par, stack, Default::default()).is_ok()
    };
    // In a large null space the rounding errors can taper off to underflow, where faer never deflates. A shift
    // of the size of rounding gives them a floor.
    let shift = [0.0, 4.0 * f64::EPSILON].iter().find(|shift| converges(shift)).copied();
    let shift =
        shift.ok_or_else(|| Error::Invalid("the data's second moments overflow; rescale it".into()))?;
    let values = (0..n).rev().map(|i| (values[i] - shift) * size).collect();
    Ok((values, vectors.reverse_cols().to_owned()))
}

/// Overwrites the upper triangle of `a` with R of its Householder QR decomposition.
pub(crate) fn triangularise(a: MatMut<f64>) {
    let (rows, columns) = a.shape();
    let (block, par) =
        (qr::recommended_block_size::<f64>(rows, columns), threads_for(rows * columns * columns / 16));
    let mut reflectors = Mat::zeros(block, rows.min(columns));
    let mut scratch =
        MemBuffer::new(qr::qr_in_place_scratch::<f64>(rows, columns, block, par, Default::default()));
    qr::qr_in_place(a, reflectors.as_mut(), par, MemStack::new(&mut scratch), Default::default());
}

/// `a · b`.
pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    faer::RowRef::from_slice(a) * faer::ColRef::from_slice(b)
}

/// The entries of `a aᵀ`.
pub(crate) fn gram_of_rows<T: Float>(a: MatRef<T>) -> impl Fn(usize, usize) -> f64 + use<T> {
    let n = a.nrows();
    let mut lower: Vec<T> = large_zeros(n * n);
    let shapes = [BlockStructure::TriangularLower, BlockStructure::Rectangular];
    T::multiply_shaped(
        MatMut::from_column_major_slice_mut(&mut lower, n, n),
        a,
        a.transpose(),
        shapes,
        threads_for(n * n * a.ncols()),
    );
    move |i, j| lower[i.min(j) * n + i.max(j)].into()
}

/// `lower b`, row-major, for a lower triangular matrix.
pub(crate) fn lower_product<T: Float>(lower: MatRef<f64>, b: MatRef<T>) -> Vec<T> {
    let (lower, (rows, columns)) =
        (Mat::from_fn(lower.nrows(), lower.ncols(), |i, j| T::from_f64(lower[(i, j)])), b.shape());
    let mut out = large_zeros(rows * columns);
    let shapes = [BlockStructure::Rectangular, BlockStructure::TriangularLower];
    T::multiply_shaped(
        MatMut::from_row_major_slice_mut(&mut out, rows, columns),
        lower.as_ref(),
        b,
        shapes,
        threads_for(rows * rows * columns),
    );
    out
}

/// The Cholesky factor C of a symmetric matrix, without the columns whose pivots are too small.
/// Their rows and columns of C⁻¹ are zero.
#[derive(Debug, Clone)]
pub(crate) struct Cholesky {
    /// C⁻¹ is the inverse of this unit triangle, with its rows multiplied by `roots`.
    lower: Mat<f64>,
    /// The reciprocal root of each pivot.
    pub(crate) roots: Vec<f64>,
    pub(crate) skipped: Vec<usize>,
}

impl Cholesky {
    /// From the entries on and below the diagonal, skipping pivots of at most `least_pivot`.
    pub(crate) fn new(n: usize, entry: impl Fn(usize, usize) -> f64, least_pivot: f64) -> Self {
        let mut lower = zeros(n, n);
        for j in 0..n {
            lower.col_as_slice_mut(j)[j..].iter_mut().zip(j..).for_each(|(slot, i)| *slot = entry(i, j));
        }
        Self::in_place(lower, least_pivot)
    }

    fn in_place(mut lower: Mat<f64>, least_pivot: f64) -> Self {
        // A huge pivot takes its column out of everything that follows.
        const HUGE: f64 = 1e120;
        let n = lower.nrows();
        let par = threads_for(n * n * n / 16);
        // The LDLᵀ form, since faer's blocked LLᵀ goes on to divide by the pivot that it replaced.
        let skip = LdltRegularization {
            dynamic_regularization_signs: Some(&vec![1; n]),
            dynamic_regularization_delta: HUGE,
            dynamic_regularization_epsilon: least_pivot,
        };
        let mut scratch = MemBuffer::new(cholesky_in_place_scratch::<f64>(n, par, Default::default()));
        let stack = MemStack::new(&mut scratch);
        let factored = cholesky_in_place(lower.as_mut(), skip, par, stack, Default::default()).is_ok();
        let root = |j| if factored && lower[(j, j)] < HUGE { f64::sqrt(lower[(j, j)]).recip() } else { 0.0 };
        let roots: Vec<f64> = (0..n).map(root).collect();
        let skipped: Vec<usize> = (0..n).filter(|&j| roots[j] == 0.0).collect();
        skipped.iter().for_each(|&j| lower.col_mut(j).fill(0.0));
        Self { lower, roots, skipped }
    }

    /// `C⁻¹ b`.
    pub(crate) fn forward(&self, mut b: Mat<f64>) -> Mat<f64> {
        let par = threads_for(b.nrows() * b.nrows() * b.ncols());
        solve_unit_lower_triangular_in_place(self.lower.as_ref(), b.as_mut(), par);
        scale_rows(&mut b, &self.roots);
        b
    }

    /// `C⁻ᵀ b`.
    pub(crate) fn backward(&self, mut b: Mat<f64>) -> Mat<f64> {
        let par = threads_for(b.nrows() * b.nrows() * b.ncols());
        scale_rows(&mut b, &self.roots);
        solve_unit_upper_triangular_in_place(self.lower.transpose(), b.as_mut(), par);
        b
    }

    /// `C⁻¹`.
    pub(crate) fn inverse(&self) -> Mat<f64> {
        let n = self.roots.len();
        let mut inverse = zeros(n, n);
        invert_unit_lower_triangular(inverse.as_mut(), self.lower.as_ref(), threads_for(n * n * n / 16));
        inverse.diagonal_mut().fill(1.0);
        scale_rows(&mut inverse, &self.roots);
        inverse
    }
}

/// Multiplies each row by its factor.
pub(crate) fn scale_rows(matrix: &mut Mat<f64>, factors: &[f64]) {
    for k in 0..matrix.ncols() {
        matrix.col_as_slice_mut(k).iter_mut().zip(factors).for_each(|(value, factor)| *value *= factor);
    }
}

/// A copy with each row multiplied by its factor.
pub(crate) fn scaled_rows(matrix: MatRef<f64>, factors: &[f64]) -> Mat<f64> {
    let mut scaled = matrix.to_owned();
    scale_rows(&mut scaled, factors);
    scaled
}

/// One column of a view of a [`Mat`].
pub(crate) fn column(matrix: MatRef<'_, f64>, j: usize) -> &[f64] {
    matrix.col(j).try_as_col_major().expect("the columns of a Mat are contiguous").as_slice()
}

fn no_singular_values<E>(_: E) -> Error {
    Error::Invalid("the singular values did not converge; rescale the data".into())
}

/// The singular values, largest first.
pub(crate) fn singular_values(matrix: MatRef<f64>) -> Result<Vec<f64>> {
    let size = matrix.norm_max().max(f64::MIN_POSITIVE);
    Ok((matrix / size)
        .singular_values()
        .map_err(no_singular_values)?
        .iter()
        .map(|value| value * size)
        .collect())
}

/// The pseudo-inverse of a matrix of about unit size.
pub(crate) fn pseudo_inverse(matrix: MatRef<f64>) -> Result<Mat<f64>> {
    Ok(matrix.thin_svd().map_err(no_singular_values)?.pseudoinverse())
}
