//! Work outside the interpreter's lock, on threads that exist in this process.

use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// The process that last did work, and its own pool if it was forked from another that did.
static OWNER: Mutex<Option<(u32, Option<&'static ThreadPool>)>> = Mutex::new(None);

/// Runs `work` without the lock. A fork copies rayon's pool but not its threads, and work that was sent
/// there would wait for ever, so a forked process makes a new one.
pub fn detach<T: Send>(py: Python, work: impl FnOnce() -> T + Send) -> PyResult<T> {
    let pool = {
        let (mut owner, process) = (OWNER.lock().unwrap_or_else(PoisonError::into_inner), std::process::id());
        let owner = owner.get_or_insert((process, None));
        if owner.0 != process {
            let pool = ThreadPoolBuilder::new().build().map_err(std::io::Error::other)?;
            *owner = (process, Some(Box::leak(Box::new(pool))));
        }
        owner.1
    };
    Ok(py.detach(|| match pool {
        Some(pool) => pool.install(work),
        None => work(),
    }))
}
