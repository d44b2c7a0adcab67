//! NumPy arrays as the library's borrowed `Data`.

use numpy::{Element, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;
use stepsize::{Data, Float, Matrix, Observer, Problem, Validation};

use crate::bridge::{from_python, run, value_error};

/// The parts of a CSR matrix: row starts, column indices, values and the number of columns.
type Csr<'py, T> =
    (PyReadonlyArray1<'py, usize>, PyReadonlyArray1<'py, u32>, PyReadonlyArray1<'py, T>, usize);

/// Features as `stepsize._data` prepares them.
#[derive(FromPyObject)]
pub enum Features<'py> {
    Dense32(PyReadonlyArray2<'py, f32>),
    Dense64(PyReadonlyArray2<'py, f64>),
    Csr32(Csr<'py, f32>),
    Csr64(Csr<'py, f64>),
}

impl Features<'_> {
    pub fn borrow(&self) -> PyResult<Matrix<'_>> {
        match self {
            Self::Dense32(x) => dense(x),
            Self::Dense64(x) => dense(x),
            Self::Csr32(x) => csr(x),
            Self::Csr64(x) => csr(x),
        }
    }
}

fn dense<'a, T: Float + Element>(x: &'a PyReadonlyArray2<T>) -> PyResult<Matrix<'a>> {
    let build = if x.is_c_contiguous() { Matrix::row_major } else { Matrix::column_major };
    build(x.as_slice()?, x.shape()[0], x.shape()[1]).map_err(value_error)
}

fn csr<'a, T: Float + Element>((starts, indices, values, columns): &'a Csr<T>) -> PyResult<Matrix<'a>> {
    Matrix::csr(starts.as_slice()?, indices.as_slice()?, values.as_slice()?, *columns).map_err(value_error)
}

/// Whether the library takes these features as they are.
#[pyfunction]
pub fn is_matrix(x: Features) -> bool {
    x.borrow().is_ok()
}

/// The fields of `stepsize._data.Rows`.
#[derive(FromPyObject)]
pub struct Rows<'py> {
    x: Features<'py>,
    y: PyReadonlyArray2<'py, f64>,
    weights: Option<PyReadonlyArray1<'py, f64>>,
}

impl Rows<'_> {
    pub fn borrow(&self) -> PyResult<Data<'_>> {
        let data = Data::new(self.x.borrow()?, self.y.as_slice()?, self.y.shape()[1]).map_err(value_error)?;
        match &self.weights {
            Some(weights) => data.with_weights(weights.as_slice()?).map_err(value_error),
            None => Ok(data),
        }
    }
}

#[derive(FromPyObject)]
enum HeldOut<'py> {
    Share(f64),
    Rows(Rows<'py>),
}

/// The fields of `stepsize._problem.Problem`.
#[derive(FromPyObject)]
pub struct Given<'py> {
    rows: Rows<'py>,
    options: Bound<'py, PyAny>,
    validation: Option<HeldOut<'py>>,
}

impl Given<'_> {
    /// Works on the problem without the interpreter's lock.
    pub fn run<T: Send>(
        &self,
        work: impl FnOnce(&Problem, &dyn Observer) -> stepsize::Result<T> + Send,
    ) -> PyResult<T> {
        let (data, options) = (self.rows.borrow()?, from_python(&self.options)?);
        let validation = match &self.validation {
            Some(HeldOut::Share(share)) => Some(Validation::Share(*share)),
            Some(HeldOut::Rows(rows)) => Some(Validation::Rows(rows.borrow()?)),
            None => None,
        };
        run(self.options.py(), |observer| work(&Problem::new(&data, &options, validation)?, observer))
    }
}
