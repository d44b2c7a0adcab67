//! Profiles, and the questions that they answer.

use pyo3::prelude::*;
use serde::Serialize;
use stepsize::{Error, Names, Plan, ProfileSettings, Request, StartError};

use crate::bridge::{from_python, run, to_python, value_error};
use crate::data::Rows;
use crate::threads::detach;

type Value<'py> = Bound<'py, PyAny>;

pyo3::create_exception!(stepsize._native, HorizonError, pyo3::exceptions::PyValueError);

#[pyclass(frozen, module = "stepsize._native")]
pub struct Profile(pub stepsize::Profile);

impl Profile {
    fn answer<'py, T: Serialize + Send>(
        &self,
        py: Python<'py>,
        question: impl FnOnce(&stepsize::Profile) -> stepsize::Result<T> + Send,
    ) -> PyResult<Value<'py>> {
        match detach(py, || question(&self.0))? {
            Ok(answer) => to_python(py, &answer),
            Err(error @ Error::Horizon { epochs }) => {
                let raised = HorizonError::new_err(error.to_string());
                raised.value(py).setattr("epochs", epochs)?;
                Err(raised)
            }
            Err(error) => Err(value_error(error)),
        }
    }
}

#[pymethods]
impl Profile {
    #[staticmethod]
    fn from_rows(
        py: Python,
        rows: Rows,
        options: &Value,
        settings: &Value,
        request: Option<&Value>,
    ) -> PyResult<Self> {
        let (data, options) = (rows.borrow()?, from_python(options)?);
        let mut settings: ProfileSettings = from_python(settings)?;
        if let Some(request) = request {
            settings.horizon = from_python::<Request>(request)?.horizon(data.x().rows() as u64);
        }
        run(py, |observer| stepsize::Profile::with_settings(&data, &options, &settings, observer)).map(Self)
    }

    #[staticmethod]
    fn from_spectrum(
        py: Python,
        eigenvalues: Vec<f64>,
        error: Option<Vec<f64>>,
        noise: f64,
    ) -> PyResult<Self> {
        run(py, |_| stepsize::Profile::from_spectrum(&eigenvalues, error.as_deref(), noise)).map(Self)
    }

    #[staticmethod]
    fn from_law(law: &Value, dimension: u64, decay: f64, noise: f64) -> PyResult<Self> {
        let (py, law) = (law.py(), from_python(law)?);
        run(py, |_| stepsize::Profile::from_law(law, dimension, StartError { decay }, noise)).map(Self)
    }

    #[staticmethod]
    fn with_mean(py: Python, eigenvalues: Vec<f64>, mean: Vec<f64>, noise: f64) -> PyResult<Self> {
        run(py, |_| stepsize::Profile::gaussian_with_mean(&eigenvalues, &mean, noise)).map(Self)
    }

    #[staticmethod]
    fn from_bytes(packed: &[u8]) -> PyResult<Self> {
        let profile: stepsize::Profile = serde_json::from_slice(packed).map_err(value_error)?;
        profile.check().map(|()| Self(profile)).map_err(value_error)
    }

    fn to_bytes(&self) -> PyResult<Vec<u8>> {
        serde_json::to_vec(&self.0).map_err(value_error)
    }

    fn summary<'py>(&self, py: Python<'py>) -> PyResult<Value<'py>> {
        to_python(py, self.0.summary())
    }

    fn limit<'py>(&self, plan: &Value<'py>) -> PyResult<Value<'py>> {
        let (py, plan) = (plan.py(), from_python(plan)?);
        self.answer(py, |profile| profile.limit(&plan))
    }

    fn noise_ball<'py>(&self, plan: &Value<'py>) -> PyResult<Value<'py>> {
        let (py, plan) = (plan.py(), from_python(plan)?);
        self.answer(py, |profile| profile.noise_ball(&plan))
    }

    fn forecast<'py>(&self, plan: &Value<'py>) -> PyResult<Value<'py>> {
        let (py, plan) = (plan.py(), from_python(plan)?);
        self.answer(py, |profile| profile.forecast(&plan))
    }

    fn best_lr<'py>(&self, plan: &Value<'py>, objective: &Value) -> PyResult<Value<'py>> {
        let (py, plan, objective) = (plan.py(), from_python(plan)?, from_python(objective)?);
        self.answer(py, |profile| profile.best_lr(&plan, objective))
    }

    /// The advice, and the text of each of its findings.
    fn advise<'py>(&self, request: &Value<'py>, columns: Option<Vec<String>>) -> PyResult<Value<'py>> {
        let (py, request) = (request.py(), from_python(request)?);
        self.answer(py, |profile| {
            let advice = profile.advise(&request)?;
            let column = |j: usize| match columns.as_ref().and_then(|names| names.get(j)) {
                Some(name) => format!("column {name:?}"),
                None => (Names::default().column)(j),
            };
            let names = Names { column: &column, ..Names::default() };
            let texts: Vec<String> = advice.findings.iter().map(|finding| finding.describe(&names)).collect();
            Ok((advice, texts))
        })
    }

    fn steps_to_reach<'py>(&self, loss: f64, plan: &Value<'py>, keep_lr: bool) -> PyResult<Value<'py>> {
        let (py, plan) = (plan.py(), from_python(plan)?);
        self.answer(py, |profile| profile.steps_to_reach(loss, &plan, keep_lr))
    }

    fn batch_table<'py>(&self, request: &Value<'py>, loss: Option<f64>) -> PyResult<Value<'py>> {
        let (py, request) = (request.py(), from_python(request)?);
        self.answer(py, |profile| profile.batch_table(&request, loss))
    }

    fn transfer<'py>(&self, plan: &Value<'py>, batch: u64) -> PyResult<Value<'py>> {
        let (py, plan) = (plan.py(), from_python::<Plan>(plan)?);
        self.answer(py, |profile| profile.transfer(&plan, batch))
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("HorizonError", module.py().get_type::<HorizonError>())?;
    module.add_class::<Profile>()
}
