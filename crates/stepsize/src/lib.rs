//! The best learning rate for a linear model, and the loss curve that it gives, without a sweep by hand.
//!
//! A [`Plan`] describes a run completely, and a [`Forecaster`] turns a plan into a curve: a [`Profile`] by
//! theory, for SGD on least squares, and [`Measured`] by real runs, for any [`Loss`] and [`Optimizer`]. A
//! [`Problem`] holds the rows, and its [`advise`](Problem::advise) picks between the two. A model that is known
//! only by its logs is [`fitted`]. [`solve`] needs no
//! rate at all.
//!
//! ```
//! use stepsize::{Data, Matrix, Options, Profile, Request, Silent, TrainSettings, train};
//!
//! // y is 3x + 1, with some noise.
//! let x: Vec<f64> = (0..1000).map(|i| f64::from(i).sin()).collect();
//! let y: Vec<f64> = (0..1000).map(|i| 3.0 * x[i] + 1.0 + 0.1 * (7.3 * i as f64).cos()).collect();
//! let (data, options) = (Data::new(Matrix::row_major(&x, 1000, 1)?, &y, 1)?, Options::default());
//!
//! // The profile forecasts any plan without training, and so finds the best for a budget.
//! let profile = Profile::new(&data, &options, &Silent)?;
//! let advice = profile.advise(&Request { epochs: Some(3.0), ..Request::default() })?;
//!
//! let run = train(&data, &options, &advice.plan, &TrainSettings::default(), &Silent)?;
//! assert!((run.curve.final_loss / advice.curve.curve.final_loss - 1.0).abs() < 0.02);
//! # Ok::<(), stepsize::Error>(())
//! ```

mod advise;
mod curve;
mod data;
mod draws;
mod error;
pub mod fitted;
#[cfg(test)]
mod fixture;
mod float;
mod forecast;
mod kernel;
mod linalg;
mod loss;
mod measure;
pub mod memory;
mod observe;
pub mod pass;
pub mod pilot;
mod plan;
mod problem;
mod profile;
mod solve;
mod text;
pub mod theory;
mod train;

pub use advise::{
    Advice, BatchRow, BatchTable, Cause, Choice, Described, Finding, Gain, HeldOut, Raced, Reach, Request,
    RowByRow, Standardized, Transfer,
};
pub use curve::{Curve, CurveMethod};
pub use data::{Coefficients, Data, Matrix, Storage};
pub use error::{Error, Result, if_covered};
pub use float::Float;
pub use forecast::{Forecast, Forecaster, Objective, Outcome};
pub use loss::Loss;
pub use measure::Measured;
pub use memory::large_zeros;
pub use observe::{Observer, Silent};
pub use pass::Scaling;
pub use plan::{Averaging, Length, MAX_STEPS, Optimizer, Plan, Sampling, Schedule, Timeline, torch_rate};
pub use problem::{AdvisedFor, Options, Problem, Validation};
pub use profile::table::{ColumnSize, HeavyRow};
pub use profile::{Law, Overview, Profile, ProfileMethod, ProfileSettings, StartError};
pub use solve::{KaczmarzRates, Method, Online, OnlineVersion1, Solution, SolveSettings, SolveStatus, solve};
pub use train::{RaceSettings, Run, RunStatus, TrainSettings, Verified, train, verify};
