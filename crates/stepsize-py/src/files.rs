//! Data files and frames, saved profiles, plans and models, and the command.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use stepsize::Plan;
use stepsize_io::{
    Account, Chunk, Column, Dataset, Frame, Lines, Model, NamedProfile, Origin, ReadOptions, Saved,
};

use crate::bridge::{from_bytes, from_python, names, run, to_bytes, to_python, value_error};
use crate::data::Rows;
use crate::profile::Profile;
use crate::threads::detach;

/// Runs a command line, and returns its exit code.
#[pyfunction]
fn command(py: Python, args: Vec<OsString>) -> PyResult<u8> {
    detach(py, || stepsize_cli::run(args))
}

/// One column of a frame, as `stepsize._frames` prepares it.
#[derive(FromPyObject)]
pub enum FrameColumn<'py> {
    Numbers(PyReadonlyArray1<'py, f64>),
    Words(PyReadonlyArray1<'py, i64>, Vec<String>, bool),
    /// Whether it holds dates.
    Unusable(bool),
}

/// A frame's number of rows and its named columns, or a file.
#[derive(FromPyObject)]
pub enum Source<'py> {
    Frame(usize, Vec<(String, FrameColumn<'py>)>),
    File(PathBuf),
}

/// The same, as the library takes it.
pub enum Borrowed<'a> {
    Frame(Frame<'a>),
    File(&'a Path),
}

impl Borrowed<'_> {
    pub fn origin(&self) -> Origin<'_> {
        match self {
            Self::Frame(frame) => Origin::Frame(frame),
            Self::File(path) => Origin::File(path),
        }
    }
}

impl Source<'_> {
    fn with_origin<T>(&self, work: impl FnOnce(Origin) -> PyResult<T>) -> PyResult<T> {
        work(self.borrow()?.origin())
    }

    pub fn borrow(&self) -> PyResult<Borrowed<'_>> {
        let (rows, columns) = match self {
            Self::File(path) => return Ok(Borrowed::File(path)),
            Self::Frame(rows, columns) => (*rows, columns),
        };
        let mut frame = Frame { rows, columns: Vec::new() };
        for (name, column) in columns {
            let column = match column {
                FrameColumn::Numbers(values) => Column::Numbers(values.as_slice()?),
                FrameColumn::Words(codes, words, are_categories) => Column::Words {
                    codes: codes.as_slice()?,
                    words: words.clone(),
                    are_categories: *are_categories,
                },
                FrameColumn::Unusable(true) => Column::Dates,
                FrameColumn::Unusable(false) => Column::Other,
            };
            frame.columns.push((name.clone(), column));
        }
        Ok(Borrowed::Frame(frame))
    }
}

/// The rows of a file or a frame as flat arrays, with their account and encoding.
#[pyfunction]
fn read_table<'py>(given: Source, options: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyDict>> {
    let (py, options) = (options.py(), from_python::<ReadOptions>(options)?);
    let (account, encoding, lines, rows) = given.with_origin(|origin| {
        run(py, |observer| {
            let dataset = Dataset::from_origin(origin, &options, observer)?;
            Ok((
                dataset.account.clone(),
                dataset.encoding.clone(),
                dataset.lines.clone(),
                dataset.into_rows(),
            ))
        })
    })?;
    let too_large = || {
        format!(
            "{}: the rows do not fit in memory; the stepsize command streams a file of them",
            account.file
        )
    };
    let rows = rows.ok_or_else(|| value_error(too_large()))?;
    let parts = arrays(py, rows)?;
    parts.set_item("lines", to_bytes(py, &lines)?)?;
    parts.set_item("columns", names(&encoding))?;
    parts.set_item("encoding", to_python(py, &encoding)?)?;
    parts.set_item("account", to_python(py, &account)?)?;
    parts.set_item("summary", [vec![account.to_string()], account.details()].concat().join("\n"))?;
    Ok(parts)
}

fn arrays(py: Python, rows: Chunk) -> PyResult<Bound<PyDict>> {
    let parts = PyDict::new(py);
    parts.set_item("shape", (rows.rows, rows.columns))?;
    parts.set_item("values", rows.values.into_pyarray(py))?;
    parts.set_item("starts", rows.starts.into_pyarray(py))?;
    parts.set_item("indices", rows.indices.into_pyarray(py))?;
    parts.set_item("y", rows.y.into_pyarray(py))?;
    parts.set_item("weights", rows.weights.into_pyarray(py))?;
    Ok(parts)
}

/// The rows of a file or a frame as flat arrays, read as the training rows were. Those have this `encoding`,
/// and the parts of an `account` that are given.
#[pyfunction]
fn read_held_out<'py>(
    given: Source,
    encoding: &Bound<'py, PyAny>,
    account: &Bound<PyAny>,
    options: &Bound<PyAny>,
) -> PyResult<Bound<'py, PyDict>> {
    let (py, encoding, options) = (encoding.py(), from_python(encoding)?, from_python(options)?);
    let whole = to_python(account.py(), &Account::default())?;
    whole.call_method1("update", (account,))?;
    let account = from_python(&whole)?;
    let read = |origin: Origin| {
        run(py, |observer| stepsize_io::read_held_out(origin, (&encoding, &account), &options, observer))
    };
    arrays(py, given.with_origin(read)?)
}

/// The encoding of named columns of numbers, if the encoder would leave them as they are.
#[pyfunction]
fn plain_encoding<'py>(py: Python<'py>, names: Vec<String>, rows: Rows) -> PyResult<Bound<'py, PyAny>> {
    let data = rows.borrow()?;
    to_python(py, &detach(py, || stepsize_io::plain_encoding(&names, &data))?)
}

/// A model's predictions for a file or a frame, or for its packed `lines` alone; and what to tell the user.
#[pyfunction]
fn predict_table<'py>(
    model: &Bound<'py, PyAny>,
    given: Source,
    layout: &Bound<PyAny>,
    lines: Option<&[u8]>,
) -> PyResult<(Bound<'py, PyArray1<f64>>, Vec<String>)> {
    let (py, model, layout) = (model.py(), from_python::<Model>(model)?, from_python(layout)?);
    model.check().map_err(value_error)?;
    let mut values = Vec::new();
    let take = |row: &[f64]| {
        values.extend(row);
        Ok(())
    };
    let account = given
        .with_origin(|origin| run(py, |observer| model.predict(origin, (&layout, &[]), observer, take)))?;
    if let Some(lines) = lines {
        let wanted: Lines = from_bytes(lines)?;
        let rows = values.chunks(model.width()).zip(account.lines.iter());
        values = rows.filter(|(_, line)| wanted.contains(*line)).flat_map(|(row, _)| row).copied().collect();
    }
    Ok((values.into_pyarray(py), account.notes()))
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

/// A model, and the names of its columns.
#[pyfunction]
fn load_model(py: Python, path: PathBuf) -> PyResult<Bound<PyAny>> {
    let model = Model::load(&path).map_err(value_error)?;
    to_python(py, &(&model, names(&model.encoding)))
}

#[pyfunction]
fn save_profile(profile: &Profile, path: PathBuf) -> PyResult<()> {
    profile.0.save(&path).map_err(value_error)
}

#[pyfunction]
fn load_profile(path: PathBuf) -> PyResult<Profile> {
    NamedProfile::load(&path).map(Profile).map_err(value_error)
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(save_profile, module)?)?;
    module.add_function(wrap_pyfunction!(load_profile, module)?)?;
    module.add_function(wrap_pyfunction!(command, module)?)?;
    module.add_function(wrap_pyfunction!(read_table, module)?)?;
    module.add_function(wrap_pyfunction!(read_held_out, module)?)?;
    module.add_function(wrap_pyfunction!(plain_encoding, module)?)?;
    module.add_function(wrap_pyfunction!(predict_table, module)?)?;
    module.add_function(wrap_pyfunction!(save_plan, module)?)?;
    module.add_function(wrap_pyfunction!(load_plan, module)?)?;
    module.add_function(wrap_pyfunction!(save_model, module)?)?;
    module.add_function(wrap_pyfunction!(load_model, module)?)
}
