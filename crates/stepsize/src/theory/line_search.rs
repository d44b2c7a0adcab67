//! The best single step of gradient descent on a quadratic.

use super::top_eigenvalue;
use crate::Result;
use crate::error::require;

/// The spacing of the trapezoid rule in log t. The integrand is analytic and bounded in a strip of
/// half-width π/2, so the error is about exp(−π²/spacing).
const SPACING: f64 = 0.25;

/// Terms this small against the sum are lost in rounding.
const NEGLIGIBLE: f64 = 1e-17;

/// wᵀH²w / wᵀH³w: the rate that an exact line search finds at the error `w`, given in the eigenbasis.
pub fn line_search_step(eigenvalues: &[f64], error: &[f64]) -> Result<f64> {
    let top = top_eigenvalue(eigenvalues)?;
    let (modes, found) = (eigenvalues.len(), error.len());
    require!(modes == found, "there are {modes} eigenvalues but the error has {found} entries");
    let moment = |power| {
        eigenvalues.iter().zip(error).map(|(value, w)| (value / top).powi(power) * w * w).sum::<f64>()
    };
    let step = moment(2) / moment(3) / top;
    require!(step.is_finite(), "the gradient at this error is zero or not finite");
    Ok(step)
}

/// The mean of [`line_search_step`] over errors of uniform direction.
///
/// For Gaussian w, writing 1/wᵀH³w as ∫ exp(−t wᵀH³w) dt makes the mean
/// ∫ Π(1 + 2tλ³)^−½ Σ λ²/(1 + 2tλ³) dt.
pub fn mean_line_search_step(eigenvalues: &[f64]) -> Result<f64> {
    let top = top_eigenvalue(eigenvalues)?;
    let shares: Vec<f64> = eigenvalues.iter().map(|value| value / top).collect();
    let mut t = NEGLIGIBLE / shares.len() as f64;
    let mut sum = 0.0;
    loop {
        let (mut log_product, mut ratio) = (0.0, 0.0);
        for share in &shares {
            let growth = 2.0 * t * share.powi(3);
            log_product += growth.ln_1p();
            ratio += share * share / (1.0 + growth);
        }
        let weight = (-0.5 * log_product).exp();
        sum += weight * t * ratio * SPACING;
        // A term is at most weight · t^⅓ for each mode, and weight falls at least as t^−½.
        if weight * t.cbrt() * (shares.len() as f64) < NEGLIGIBLE * sum {
            return Ok(sum / top);
        }
        t *= SPACING.exp();
    }
}
