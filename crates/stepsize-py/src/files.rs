//! Data files, saved profiles, plans and models, and the command.

use std::ffi::OsString;
use std::path::PathBuf;

use numpy::IntoPyArray;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use stepsize::Plan;
use stepsize_io::{Dataset, Encoding, Model, NamedProfile, ReadOptions, Saved};

use crate::bridge::{from_python, run, to_python, value_error};
use crate::profile::Profile;
use crate::threads::detach;

/// Runs a command line, and returns its exit code.
#[pyfunction]
fn command(py: Python, args: Vec<OsString>) -> PyResult<u8> {
    detach(py, || stepsize_cli::run(args))
}

/// A file's rows as flat arrays, with its account and encoding.
#[pyfunction]
fn read_file<'py>(path: PathBuf, options: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyDict>> {
    let (py, options) = (options.py(), from_python::<ReadOptions>(options)?);
    let (account, encoding, rows) = run(py, |observer| {
        let dataset = Dataset::read(&path, &options, observer)?;
        Ok((dataset.account.clone(), dataset.encoding.clone(), dataset.into_rows()))
    })?;
    let too_large =
        || format!("{}: the rows do not fit in memory; the stepsize command streams them", account.file);
    let rows = rows.ok_or_else(|| value_error(too_large()))?;
    let parts = PyDict::new(py);
    parts.set_item("values", rows.values.into_pyarray(py))?;
    parts.set_item("starts", rows.starts.into_pyarray(py))?;
    parts.set_item("indices", rows.indices.into_pyarray(py))?;
    parts.set_item("y", rows.y.into_pyarray(py))?;
    parts.set_item("weights", rows.weights.into_pyarray(py))?;
    parts.set_item("columns", encoding.names())?;
    parts.set_item("encoding", to_python(py, &encoding)?)?;
    parts.set_item("account", to_python(py, &account)?)?;
    parts.set_item("summary", [vec![account.to_string()], account.details()].concat().join("\n"))?;
    Ok(parts)
}

fn save<T: Saved>(content: &Bound<PyAny>, path: PathBuf) -> PyResult<()> {
    from_python::<T>(content)?.save(&path).map_err(value_error)
}

#[pyfunction]
fn save_plan(plan: &Bound<PyAny>, path: PathBuf) -> PyResult<()> {
    save::<Plan>(plan, path)
}

#[pyfunction]
fn load_plan(py: Python, path: PathBuf) -> PyResult<Bound<PyAny>> {
    to_python(py, &Plan::load(&path).map_err(value_error)?)
}

#[pyfunction]
fn save_model(model: &Bound<PyAny>, path: PathBuf) -> PyResult<()> {
    save::<Model>(model, path)
}

/// The names of the matrix's columns, unless they are known only by their place.
fn names(encoding: &Encoding) -> Option<Vec<String>> {
    (!encoding.features().is_empty()).then(|| encoding.names())
}

/// A model, and the names of its columns.
#[pyfunction]
fn load_model(py: Python, path: PathBuf) -> PyResult<Bound<PyAny>> {
    let model = Model::load(&path).map_err(value_error)?;
    to_python(py, &(&model, names(&model.encoding)))
}

#[pyfunction]
fn save_profile(profile: &Profile, encoding: &Bound<PyAny>, path: PathBuf) -> PyResult<()> {
    NamedProfile { encoding: from_python(encoding)?, ..profile.0.clone().into() }
        .save(&path)
        .map_err(value_error)
}

/// A profile, and the names of its columns.
#[pyfunction]
fn load_profile(path: PathBuf) -> PyResult<(Profile, Option<Vec<String>>)> {
    let NamedProfile { profile, encoding, .. } = NamedProfile::load(&path).map_err(value_error)?;
    Ok((Profile(profile), encoding.as_ref().and_then(names)))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(save_profile, module)?)?;
    module.add_function(wrap_pyfunction!(load_profile, module)?)?;
    module.add_function(wrap_pyfunction!(command, module)?)?;
    module.add_function(wrap_pyfunction!(read_file, module)?)?;
    module.add_function(wrap_pyfunction!(save_plan, module)?)?;
    module.add_function(wrap_pyfunction!(load_plan, module)?)?;
    module.add_function(wrap_pyfunction!(save_model, module)?)?;
    module.add_function(wrap_pyfunction!(load_model, module)?)
}
