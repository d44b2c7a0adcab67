//! Least squares outright, and predictions.

use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use stepsize::{Coefficients, Options};

use crate::bridge::{from_bytes, from_python, run, to_bytes, to_python};
use crate::data::{Features, Rows};

#[pyfunction]
fn solve<'py>(
    rows: Rows<'py>,
    options: &Bound<'py, PyAny>,
    settings: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, data) = (options.py(), rows.borrow()?);
    let (options, settings) = (from_python(options)?, from_python(settings)?);
    to_python(py, &run(py, |observer| stepsize::solve(&data, &options, &settings, observer))?)
}

#[pyfunction]
fn predict<'py>(
    py: Python<'py>,
    x: Features<'py>,
    coef: Vec<Vec<f64>>,
    intercept: Vec<f64>,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let x = x.borrow()?;
    Ok(PyArray1::from_vec(py, run(py, |_| Coefficients { coef, intercept }.predict(x))?))
}

#[pyclass(module = "stepsize._native")]
struct Online(stepsize::Online);

#[pymethods]
impl Online {
    #[new]
    fn new(intercept: bool) -> Self {
        Self(stepsize::Online::new(intercept))
    }

    /// Of the options, this takes the ridge, and the start as the solution for all rows so far.
    fn update(&mut self, rows: Rows, options: &Bound<PyAny>) -> PyResult<()> {
        let (data, Options { ridge, start, .. }) = (rows.borrow()?, from_python(options)?);
        run(options.py(), |observer| self.0.update(&data, ridge, start.as_ref(), observer))
    }

    fn coefficients<'py>(&self, py: Python<'py>, ridge: f64) -> PyResult<Bound<'py, PyAny>> {
        to_python(py, &run(py, |_| self.0.coefficients(ridge))?)
    }

    fn to_bytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        to_bytes(py, &self.0)
    }

    #[staticmethod]
    fn from_bytes(bytes: &[u8]) -> PyResult<Self> {
        from_bytes(bytes).map(Self)
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Online>()?;
    module.add_function(wrap_pyfunction!(solve, module)?)?;
    module.add_function(wrap_pyfunction!(predict, module)?)
}
