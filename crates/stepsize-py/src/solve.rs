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

    /// A fit to these rows, and their solution. Of the options, this takes the intercept and the ridge.
    #[staticmethod]
    fn solved<'py>(
        rows: Rows,
        options: &Bound<'py, PyAny>,
        settings: &Bound<PyAny>,
    ) -> PyResult<(Self, Bound<'py, PyAny>)> {
        let (py, data, settings) = (options.py(), rows.borrow()?, from_python(settings)?);
        let Options { intercept, ridge, .. } = from_python(options)?;
        let (fit, solution) =
            run(py, |observer| stepsize::Online::solved(&data, intercept, ridge, &settings, observer))?;
        Ok((Self(fit), to_python(py, &solution)?))
    }

    fn update(&mut self, py: Python, rows: Rows, ridge: f64) -> PyResult<()> {
        let data = rows.borrow()?;
        run(py, |observer| self.0.update(&data, ridge, observer))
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
