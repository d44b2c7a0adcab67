//! The unit check, of the trainer's optimisers and of rules written in Python.

use std::cell::RefCell;

use pyo3::prelude::*;
use stepsize::theory::{self, Trial, Units};
use stepsize::{Error, Optimizer};

use crate::bridge::{to_python, value_error};

#[pyfunction]
fn optimizer_units<'py>(py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
    to_python(py, &name.parse().and_then(Optimizer::units).map_err(value_error)?)
}

/// `make(lr, eps, hessian)` gives a function from the weights and gradient to the new weights.
#[pyfunction]
fn rule_units<'py>(make: &Bound<'py, PyAny>, eps: Vec<f64>) -> PyResult<Bound<'py, PyAny>> {
    let raised = RefCell::new(None);
    let keep = |error: PyErr| {
        raised.replace(Some(error));
        Error::Interrupted
    };
    let check = theory::check_units(&eps, |Trial { lr, eps, hessian }| {
        let rule = make.call1((lr, eps, hessian)).map_err(keep)?;
        Ok(move |weights: &mut [f64], gradient: &[f64]| {
            let moved =
                rule.call1((weights.to_vec(), gradient)).and_then(|moved| moved.extract::<Vec<f64>>());
            weights.iter_mut().zip(moved.map_err(keep)?).for_each(|(w, moved)| *w = moved);
            Ok(())
        })
    });
    to_python(make.py(), &check.map_err(|error| raised.take().unwrap_or_else(|| value_error(error)))?)
}

#[pyfunction]
fn convert_units(units: (f64, f64), value: f64, weight_scale: f64, loss_scale: f64) -> PyResult<f64> {
    Units { weights: units.0, loss: units.1 }.convert(value, weight_scale, loss_scale).map_err(value_error)
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(optimizer_units, module)?)?;
    module.add_function(wrap_pyfunction!(rule_units, module)?)?;
    module.add_function(wrap_pyfunction!(convert_units, module)?)
}
