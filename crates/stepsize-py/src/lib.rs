//! Thin bindings: settings and results cross as plain Python values, and arrays are borrowed.

mod advise;
mod bridge;
mod data;
mod display;
mod files;
mod logs;
mod pilot;
mod plan;
mod profile;
mod remote;
mod solve;
mod theory;
mod threads;
mod train;
mod units;

use pyo3::prelude::*;

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(data::is_matrix, module)?)?;
    advise::register(module)?;
    display::register(module)?;
    files::register(module)?;
    logs::register(module)?;
    pilot::register(module)?;
    plan::register(module)?;
    profile::register(module)?;
    remote::register(module)?;
    solve::register(module)?;
    theory::register(module)?;
    train::register(module)?;
    units::register(module)?;
    Ok(())
}
