//! A fit to logs, and the questions that it answers.

use std::path::PathBuf;

use pyo3::prelude::*;
use stepsize::{Finding, Forecaster, Plan};
use stepsize_io::{FittedProfile, Logs, Names, Saved};
use stepsize_report::findings::details;
use stepsize_report::html::fitted;
use stepsize_report::logs;
use stepsize_report::plot::svg;

use crate::bridge::{from_python, run, to_python, value_error};
use crate::files::Source;

type Value<'py> = Bound<'py, PyAny>;

#[pyclass(frozen, module = "stepsize._native")]
pub struct Fitted(FittedProfile);

fn detailed(findings: &[Finding]) -> Vec<serde_json::Value> {
    findings.iter().map(|finding| details(finding, &Names::default())).collect()
}

#[pymethods]
impl Fitted {
    #[staticmethod]
    fn from_logs(given: Vec<(Option<String>, Source)>, options: &Value, logged: &Value) -> PyResult<Self> {
        let (py, options, logged) = (options.py(), from_python(options)?, from_python(logged)?);
        let opened = given.iter().map(|(_, source)| source.borrow()).collect::<PyResult<Vec<_>>>()?;
        let origins: Vec<_> =
            given.iter().zip(&opened).map(|((name, _), it)| (name.clone(), it.origin())).collect();
        run(py, |observer| Logs::read(&origins, &options, observer)?.fit(&logged)).map(Self)
    }

    #[staticmethod]
    fn from_bytes(packed: &[u8], version: u32) -> PyResult<Self> {
        let content = serde_json::from_slice(packed).map_err(value_error)?;
        FittedProfile::from_content(content, version).map(Self).map_err(value_error)
    }

    fn to_bytes(&self) -> PyResult<(Vec<u8>, u32)> {
        Ok((serde_json::to_vec(&self.0).map_err(value_error)?, FittedProfile::VERSION))
    }

    /// The fit that a file holds, if it holds one.
    #[staticmethod]
    fn load(py: Python, path: PathBuf) -> PyResult<Option<Self>> {
        let is_fitted = stepsize_io::is_saved_as::<FittedProfile>(&path);
        is_fitted.then(|| run(py, |_| FittedProfile::load(&path)).map(Self)).transpose()
    }

    fn save(&self, path: PathBuf) -> PyResult<()> {
        self.0.save(&path).map_err(value_error)
    }

    /// The runs, the findings, the notes on reading, and what the logs cover in words.
    fn summary<'py>(&self, py: Python<'py>) -> PyResult<Value<'py>> {
        let FittedProfile { fitted, notes } = &self.0;
        to_python(py, &(fitted.runs(), detailed(&fitted.findings()), notes, logs::coverage(fitted)))
    }

    fn max_lr(&self) -> Option<f64> {
        self.0.fitted.range().max_lr()
    }

    fn plan<'py>(&self, py: Python<'py>, steps: Option<u64>) -> PyResult<Value<'py>> {
        to_python(py, &self.0.fitted.plan(steps.unwrap_or(self.0.fitted.usual_steps())))
    }

    fn forecast<'py>(&self, plan: &Value<'py>, at: Option<Vec<u64>>) -> PyResult<Value<'py>> {
        let (py, plan, fitted) = (plan.py(), from_python::<Plan>(plan)?, &self.0.fitted);
        to_python(
            py,
            &run(py, |_| at.map_or_else(|| fitted.forecast(&plan), |at| fitted.forecast_at(&plan, &at)))?,
        )
    }

    fn best_lr(&self, plan: &Value) -> PyResult<f64> {
        let (py, plan) = (plan.py(), from_python(plan)?);
        run(py, |_| self.0.fitted.best_lr(&plan))
    }

    /// The advice, with the details of its findings.
    fn advise<'py>(&self, request: &Value<'py>, lr: Option<f64>) -> PyResult<Value<'py>> {
        let (py, request) = (request.py(), from_python(request)?);
        let advice = run(py, |_| self.0.fitted.advise_at(&request, lr))?;
        to_python(py, &(&advice, detailed(&advice.findings)))
    }

    fn steps_to_reach<'py>(&self, loss: f64, plan: &Value<'py>, keep_lr: bool) -> PyResult<Value<'py>> {
        let (py, plan) = (plan.py(), from_python(plan)?);
        to_python(py, &run(py, |_| self.0.fitted.steps_to_reach(loss, &plan, keep_lr))?)
    }

    fn html(&self) -> String {
        fitted::view(&self.0)
    }

    fn plot(&self, plan: &Value, path: Option<PathBuf>) -> PyResult<String> {
        let forecast = from_python::<Option<Plan>>(plan)?.map(|plan| self.0.fitted.forecast(&plan));
        let figure = logs::figure(&self.0.fitted, forecast.transpose().map_err(value_error)?.as_ref());
        let picture = svg::file(&figure, "the fit over the logged losses");
        path.map_or(Ok(()), |path| stepsize_io::write_text(&path, &picture)).map_err(value_error)?;
        Ok(picture)
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Fitted>()
}
