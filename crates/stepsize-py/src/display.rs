//! Results as HTML, for notebooks.

use pyo3::prelude::*;
use stepsize::Advice;
use stepsize_report::html::notebook::View;
use stepsize_report::{logs, words};

use crate::bridge::from_python;

#[pyfunction]
fn html(view: &Bound<PyAny>) -> PyResult<String> {
    Ok(from_python::<View>(view)?.html())
}

/// What there is to say of some advice beside its figures: of held-out rows, of its interval, and of a rough curve.
#[pyfunction]
fn remarks(advice: &Bound<PyAny>) -> PyResult<Vec<String>> {
    let advice: Advice = from_python(advice)?;
    let held_out = words::held_out(&advice).map(|[end, stop]| format!("held out: {end}; {stop}"));
    Ok(held_out
        .into_iter()
        .chain(logs::interval(&advice.curve))
        .chain(advice.curve.rough.then(|| format!("the curve is {}", words::ROUGH)))
        .collect())
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(remarks, module)?)?;
    module.add_function(wrap_pyfunction!(html, module)?)
}
