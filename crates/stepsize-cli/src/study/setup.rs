//! What a user may change about a study, and the profiles and random rows that follow from it.

use std::fmt;

use anyhow::Result;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_xoshiro::Xoshiro256PlusPlus;
use rayon::prelude::*;
use stepsize::theory::Ranks;
use stepsize::{Law, Options, Plan, Profile, Sampling, StartError};
use stepsize_io::Chunk;

pub type Random = Xoshiro256PlusPlus;

/// The eigenvalues of H. A problem of dimension d has the first d.
#[derive(Clone, PartialEq)]
pub enum Spectrum {
    Law(Law),
    /// The largest first.
    Listed(Vec<f64>),
}

impl Spectrum {
    pub fn eigenvalues(&self, dim: u64) -> Vec<f64> {
        match self {
            Self::Law(law) => (1..=dim).map(|i| law.eigenvalue(i as f64)).collect(),
            Self::Listed(values) => values[..dim as usize].to_vec(),
        }
    }

    /// Gaussian rows with an isotropic start error, and label noise of this variance.
    pub fn profile(&self, dim: u64, noise: f64) -> Result<Profile> {
        Ok(match self {
            Self::Law(law) => Profile::from_law(*law, dim, StartError::default(), noise)?,
            Self::Listed(_) => Profile::from_spectrum(&self.eigenvalues(dim), None, noise)?,
        })
    }

    /// The largest eigenvalue over the least.
    pub fn condition(&self, dim: u64) -> f64 {
        match self {
            Self::Law(law) => law.eigenvalue(1.0) / law.eigenvalue(dim as f64),
            Self::Listed(values) => values[0] / values[dim as usize - 1],
        }
    }
}

impl fmt::Display for Spectrum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Law(Law::Power(exponent)) => write!(f, "λ = i^−{exponent}"),
            Self::Law(Law::InverseLog) => write!(f, "λ = 1/(i log i)"),
            Self::Listed(_) => write!(f, "the listed eigenvalues"),
        }
    }
}

pub struct Setup {
    pub spectrum: Spectrum,
    pub dim: u64,
    pub trials: u64,
    pub seed: u64,
    /// Real tables, with the names of their files.
    pub tables: Vec<(String, Chunk)>,
}

impl Setup {
    pub fn eigenvalues(&self) -> Vec<f64> {
        self.spectrum.eigenvalues(self.dim)
    }

    /// A generator that depends on the seed, the stream and the trial alone.
    pub fn random(&self, stream: u64, trial: u64) -> Random {
        let keyed = [stream, trial]
            .into_iter()
            .fold(self.seed, |key, part| Random::seed_from_u64(key).random::<u64>() ^ part);
        Random::seed_from_u64(keyed)
    }

    /// Independent trials, whose results do not depend on the number of threads.
    pub fn repeat<T: Send>(
        &self,
        stream: u64,
        trials: u64,
        trial: impl Fn(&mut Random) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        (0..trials).into_par_iter().map(|i| trial(&mut self.random(stream, i))).collect()
    }
}

pub fn normal(random: &mut Random) -> f64 {
    random.sample(StandardNormal)
}

/// Gaussian rows with a diagonal covariance.
pub struct Gaussian(Vec<f64>);

impl Gaussian {
    pub fn new(variances: &[f64]) -> Self {
        Self(variances.iter().map(|variance| variance.sqrt()).collect())
    }

    /// The values of some rows, row after row.
    pub fn rows(&self, rows: usize, random: &mut Random) -> Vec<f64> {
        let mut values = Vec::with_capacity(rows * self.0.len());
        (0..rows).for_each(|_| values.extend(self.0.iter().map(|scale| scale * normal(random))));
        values
    }
}

pub fn ranks(profile: &Profile) -> Ranks {
    let overview = profile.summary();
    Ranks { trace: overview.trace, r: overview.r, big_r: overview.big_r }
}

/// A constant rate, with rows drawn with replacement.
pub fn iid(lr: f64, batch: u64, steps: u64) -> Plan {
    Plan { sampling: Sampling::Iid, ..Plan::new(lr, batch, steps) }
}

pub fn no_intercept() -> Options {
    Options { intercept: false, ..Options::default() }
}
