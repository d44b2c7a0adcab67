//! Least squares outright, and predictions.

use numpy::PyArray1;
use pyo3::prelude::*;
use stepsize::Coefficients;

use crate::bridge::{from_python, run, to_python};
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

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(solve, module)?)?;
    module.add_function(wrap_pyfunction!(predict, module)?)
}
