//! Times each feature through the Rust interface, on arrays that `benchmarks/interfaces.py` writes.
//!
//! It takes the path of a job, and prints each feature's best time in seconds as JSON.

use std::collections::BTreeMap;
use std::error::Error;
use std::hint::black_box;
use std::path::Path;
use std::time::Instant;

use serde::Deserialize;
use stepsize::{
    Data, Float, Matrix, Options, Plan, Profile, Request, Silent, SolveSettings, TrainSettings, solve, train,
};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The raw arrays lie beside the job, in the files `values`, `y` and, if X is sparse, `starts` and `indices`.
#[derive(Deserialize)]
struct Job {
    rows: usize,
    columns: usize,
    targets: usize,
    single: bool,
    layout: Layout,
    options: Options,
    forecast: Plan,
    train: BTreeMap<String, Plan>,
    rounds: usize,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Layout {
    Rows,
    Columns,
    Sparse,
}

fn array<T: bytemuck::Pod>(path: &Path, name: &str) -> Result<Vec<T>> {
    let bytes = std::fs::read(path.with_file_name(name))?;
    Ok(bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect())
}

fn time_features<T: Float>(job: &Job, path: &Path) -> Result<BTreeMap<String, f64>> {
    let (values, y, starts, indices) =
        (array::<T>(path, "values")?, array(path, "y")?, array(path, "starts"), array(path, "indices"));
    let x = match (&job.layout, &starts, &indices) {
        (Layout::Sparse, Ok(starts), Ok(indices)) => Matrix::csr(starts, indices, &values, job.columns)?,
        (Layout::Columns, ..) => Matrix::column_major(&values, job.rows, job.columns)?,
        _ => Matrix::row_major(&values, job.rows, job.columns)?,
    };
    let (data, options) = (Data::new(x, &y, job.targets)?, &job.options);
    let mut times = BTreeMap::new();
    let mut time = |name: &str, work: &dyn Fn() -> stepsize::Result<()>| -> Result<()> {
        let mut best = f64::INFINITY;
        for _ in 0..job.rounds {
            let start = Instant::now();
            work()?;
            best = best.min(start.elapsed().as_secs_f64());
        }
        times.insert(name.to_string(), best);
        Ok(())
    };
    let profile = || Profile::new(&data, options, &Silent);
    let fit = || solve(&data, options, &SolveSettings::default(), &Silent);
    let (profiled, model) = (profile()?, fit()?.coefficients);
    time("profile", &|| profile().map(keep))?;
    time("forecast", &|| profiled.forecast(&job.forecast).map(keep))?;
    time("advise", &|| profiled.advise(&Request::default()).map(keep))?;
    for (name, plan) in &job.train {
        time(name, &|| train(&data, options, plan, &TrainSettings::default(), &Silent).map(keep))?;
    }
    time("solve", &|| fit().map(keep))?;
    time("predict", &|| model.predict(x).map(keep))?;
    Ok(times)
}

fn keep<T>(result: T) {
    black_box(result);
}

fn main() -> Result<()> {
    let Some(path) = std::env::args().skip(1).find(|argument| argument != "--bench") else {
        eprintln!("no job was given; `python benchmarks/run.py interfaces` writes them");
        return Ok(());
    };
    let path = Path::new(&path);
    let job: Job = serde_json::from_slice(&std::fs::read(path)?)?;
    let times = if job.single { time_features::<f32>(&job, path) } else { time_features::<f64>(&job, path) };
    println!("{}", serde_json::to_string(&times?)?);
    Ok(())
}
