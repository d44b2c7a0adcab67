//! Closed forms that explain step sizes, and estimators of the effective ranks that they use.
//!
//! The rules here are for insight. Take rates from a profile, which knows the heavy rows.

mod line_search;
mod ranks;
mod rows;
mod rules;
mod units;

pub use line_search::{line_search_step, mean_line_search_step};
pub use ranks::{Comparison, Interval, RankEstimate, RankEstimator};
pub use rows::{BatchRates, batch_rates, demmel_number, kaczmarz_rate};
pub use rules::Ranks;
pub use units::{Trial, UnitCheck, Units, check_units};

use crate::Result;
use crate::error::require;

/// The largest of some eigenvalues, which must be those of a second moment that is not zero.
fn top_eigenvalue(eigenvalues: &[f64]) -> Result<f64> {
    for (i, value) in eigenvalues.iter().enumerate() {
        require!(
            value.is_finite() && *value >= 0.0,
            "eigenvalue {i} is {value}; eigenvalues must be finite and not negative"
        );
    }
    let top = eigenvalues.iter().copied().fold(0.0, f64::max);
    require!(top > 0.0, "the spectrum needs an eigenvalue above zero");
    Ok(top)
}
