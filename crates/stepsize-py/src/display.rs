//! Results as HTML, for notebooks.

use pyo3::prelude::*;
use stepsize_cli::View;

use crate::bridge::from_python;

#[pyfunction]
fn html(view: &Bound<PyAny>) -> PyResult<String> {
    Ok(from_python::<View>(view)?.html())
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(html, module)?)
}
