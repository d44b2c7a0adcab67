//! The closed forms and the rank estimator.

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use stepsize::theory::{self, Ranks};

use crate::bridge::{from_bytes, from_python, run, to_bytes, to_python, value_error};
use crate::data::Features;

#[pyfunction]
fn effective_ranks<'py>(eigenvalues: PyReadonlyArray1<'py, f64>) -> PyResult<Bound<'py, PyAny>> {
    to_python(eigenvalues.py(), &Ranks::of(eigenvalues.as_slice()?).map_err(value_error)?)
}

/// The rule of that name at one batch size.
#[pyfunction]
fn rank_rule(ranks: &Bound<PyAny>, name: &str, batch: f64) -> PyResult<f64> {
    let rule = match name {
        "harmonic_max_lr" => Ranks::harmonic_max_lr,
        "harmonic_best_lr" => Ranks::harmonic_best_lr,
        "batch_efficiency" => Ranks::batch_efficiency,
        "gaussian_one_step_lr" => Ranks::gaussian_one_step_lr,
        "gaussian_frobenius_moment" => Ranks::gaussian_frobenius_moment,
        _ => return Err(value_error(format!("there is no rule {name:?}"))),
    };
    Ok(rule(&from_python(ranks)?, batch))
}

#[pyfunction]
fn line_search_step(eigenvalues: PyReadonlyArray1<f64>, error: PyReadonlyArray1<f64>) -> PyResult<f64> {
    theory::line_search_step(eigenvalues.as_slice()?, error.as_slice()?).map_err(value_error)
}

#[pyfunction]
fn mean_line_search_step(py: Python, eigenvalues: PyReadonlyArray1<f64>) -> PyResult<f64> {
    let eigenvalues = eigenvalues.as_slice()?;
    run(py, |_| theory::mean_line_search_step(eigenvalues))
}

#[pyfunction]
fn batch_rates<'py>(py: Python<'py>, x: Features) -> PyResult<Bound<'py, PyAny>> {
    let x = x.borrow()?;
    to_python(py, &run(py, |_| theory::batch_rates(x))?)
}

#[pyfunction]
fn demmel_number(py: Python, x: Features) -> PyResult<f64> {
    let x = x.borrow()?;
    run(py, |_| theory::demmel_number(x))
}

#[pyfunction]
fn kaczmarz_rate(py: Python, x: Features) -> PyResult<f64> {
    let x = x.borrow()?;
    run(py, |_| theory::kaczmarz_rate(x))
}

#[pyclass(module = "stepsize._native")]
struct RankEstimator(theory::RankEstimator);

#[pymethods]
impl RankEstimator {
    #[new]
    fn new(capacity: usize, sketch: usize, seed: u64) -> PyResult<Self> {
        theory::RankEstimator::new(capacity, sketch, seed).map(Self).map_err(value_error)
    }

    fn update(&mut self, py: Python, x: Features) -> PyResult<()> {
        let x = x.borrow()?;
        run(py, |_| self.0.update(x))
    }

    fn merge(&mut self, other: &Self) -> PyResult<()> {
        self.0.merge(&other.0).map_err(value_error)
    }

    fn estimate<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        to_python(py, &run(py, |_| self.0.estimate())?)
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
    module.add_function(wrap_pyfunction!(effective_ranks, module)?)?;
    module.add_function(wrap_pyfunction!(rank_rule, module)?)?;
    module.add_function(wrap_pyfunction!(line_search_step, module)?)?;
    module.add_function(wrap_pyfunction!(mean_line_search_step, module)?)?;
    module.add_function(wrap_pyfunction!(batch_rates, module)?)?;
    module.add_function(wrap_pyfunction!(demmel_number, module)?)?;
    module.add_function(wrap_pyfunction!(kaczmarz_rate, module)?)?;
    module.add_class::<RankEstimator>()
}
