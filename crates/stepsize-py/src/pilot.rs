//! The search by pilots, on a training loop that is written in Python, and its result in words.

use std::path::PathBuf;
use std::sync::Mutex;

use pyo3::call::PyCallArgs;
use pyo3::prelude::*;
use serde::de::DeserializeOwned;
use stepsize::pilot::{self, Criterion, FirstStep, Piloted, Trainer};
use stepsize::{Error, Observer};
use stepsize_report::network::NetworkAdvice;
use stepsize_report::plot::{figures, svg};
use stepsize_report::snippets::LoopSnippets;

use crate::bridge::{from_python, to_python, value_error};

/// An object with the methods of a `Trainer` and `report`. It runs on the caller's thread, whose PyTorch
/// settings it needs. What it raises is kept, to be raised again once the search has unwound.
struct Pilots {
    object: Py<PyAny>,
    raised: Mutex<Option<PyErr>>,
}

impl Pilots {
    fn call<T: DeserializeOwned>(
        &self,
        method: &str,
        arguments: impl for<'py> PyCallArgs<'py>,
    ) -> stepsize::Result<T> {
        let result = Python::attach(|py| from_python(&self.object.bind(py).call_method1(method, arguments)?));
        result.map_err(|error| {
            self.raised.lock().into_iter().zip([error]).for_each(|(mut raised, error)| *raised = Some(error));
            Error::Interrupted
        })
    }
}

impl Trainer for &Pilots {
    fn first_step(&mut self, lr: f64) -> stepsize::Result<FirstStep> {
        self.call("first_step", (lr,))
    }

    fn start(&mut self, lr: f64, epoch: Option<u64>) -> stepsize::Result<()> {
        self.call("start", (lr, epoch))
    }

    fn step(&mut self, factor: f64) -> stepsize::Result<f64> {
        self.call("step", (factor,))
    }

    fn gradient_noise(&mut self) -> stepsize::Result<(f64, f64)> {
        self.call("gradient_noise", ())
    }

    fn score(&mut self, criterion: Criterion, rows: u64) -> stepsize::Result<Vec<(f64, u64)>> {
        self.call(
            if criterion == Criterion::TrainingLoss { "training_scores" } else { "held_out_scores" },
            (rows,),
        )
    }

    fn score_seen(&mut self, rows: u64) -> stepsize::Result<Vec<(f64, u64)>> {
        self.call("seen_scores", (rows,))
    }
}

impl Observer for Pilots {
    fn proceed(&self, task: &str, done: u64, total: u64) -> bool {
        self.call::<()>("report", (task, done, total)).is_ok()
    }
}

#[pyfunction]
fn search_by_pilots<'py>(
    pilots: &Bound<'py, PyAny>,
    plan: &Bound<PyAny>,
    settings: &Bound<PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, pilots) = (pilots.py(), Pilots { object: pilots.clone().unbind(), raised: Mutex::default() });
    let found = pilot::search(&mut &pilots, &from_python(plan)?, &from_python(settings)?, &pilots);
    match pilots.raised.into_inner() {
        Ok(Some(raised)) => Err(raised),
        _ => to_python(py, &found.map_err(value_error)?),
    }
}

#[pyfunction]
fn rescale_pilots<'py>(
    found: &Bound<'py, PyAny>,
    plan: &Bound<PyAny>,
    loss_scale: f64,
    stability: &Bound<PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    let rescaled =
        from_python::<Piloted>(found)?.rescaled(&from_python(plan)?, loss_scale, from_python(stability)?);
    to_python(found.py(), &rescaled.map_err(value_error)?)
}

/// Advice for a PyTorch model, as it is shown.
#[pyclass(frozen, module = "stepsize._native")]
struct NetworkReport(NetworkAdvice);

#[pymethods]
impl NetworkReport {
    #[new]
    fn new(advice: &Bound<PyAny>) -> PyResult<Self> {
        from_python(advice).map(Self)
    }

    fn text(&self) -> String {
        self.0.text()
    }

    fn pilot_findings(&self) -> Vec<String> {
        self.0.pilot_findings()
    }

    fn transfer_finding(&self, moved: &Self) -> Option<String> {
        self.0.transfer_finding(&moved.0)
    }

    fn check(&self, lr: f64) -> (&'static str, String) {
        self.0.check(lr)
    }

    fn plot(&self, path: Option<PathBuf>) -> PyResult<String> {
        let figure = figures::valley(&self.0);
        let picture =
            svg::file(&figure, &format!("{}: {} against rate", self.0.optimizer_name, figure.y.label));
        path.map_or(Ok(()), |path| stepsize_io::write_text(&path, &picture)).map_err(value_error)?;
        Ok(picture)
    }

    fn snippets<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        to_python(py, &LoopSnippets::new(&self.0.plan, &self.0.training_loop))
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<NetworkReport>()?;
    module.add_function(wrap_pyfunction!(search_by_pilots, module)?)?;
    module.add_function(wrap_pyfunction!(rescale_pilots, module)?)
}
