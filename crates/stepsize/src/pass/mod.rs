//! Passes over the rows. Each gives a sum that can be merged, so the rows may lie in memory,
//! stream from a file or sit on other machines.

mod columns;
mod gram;
mod product;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub use columns::{ColumnStats, Moments};
pub use gram::Gram;
pub use product::{Product, ProductSum};

use crate::error::require;
use crate::{Data, Error, Result};

/// Inputs with fewer values than this are summed on one thread.
const PARALLEL_VALUES: usize = 1 << 17;

/// Anything that can run a pass over all of its rows, as often as asked.
pub trait Source {
    /// Merges [`Pass::run`] over chunks that hold each row once.
    fn sweep(&self, pass: &Pass) -> Result<Summary>;
}

impl Source for Data<'_> {
    fn sweep(&self, pass: &Pass) -> Result<Summary> {
        pass.run(self, 0)
    }
}

/// What to compute from the rows.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Pass {
    /// Means and variances. This pass also checks that every value is finite.
    Columns,
    /// Cross-products of the columns and targets.
    Gram(Gram),
    /// Products of XᵀX with a few vectors.
    Product(Product),
}

/// What a [`Pass`] found in some rows.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Summary {
    /// From [`Pass::Columns`].
    Columns(ColumnStats),
    /// From [`Pass::Gram`].
    Gram(Vec<f64>),
    /// From [`Pass::Product`].
    Product(ProductSum),
}

impl Pass {
    /// Runs the pass, on all threads, over a chunk (which may be empty) that starts at row
    /// `first_row` of the whole data.
    pub fn run(&self, chunk: &Data, first_row: u64) -> Result<Summary> {
        let rows = chunk.x.rows();
        if chunk.x.stored() < PARALLEL_VALUES {
            return self.run_on_one_thread(chunk, first_row);
        }
        let share = rows.div_ceil(rayon::current_num_threads());
        let starts: Vec<usize> = (0..rows).step_by(share).collect();
        let parts: Vec<Result<Summary>> = (starts.par_iter())
            .map(|&start| {
                self.run_on_one_thread(&chunk.slice(start..rows.min(start + share)), first_row + start as u64)
            })
            .collect();
        parts.into_iter().reduce(|a, b| a?.merge(b?)).expect("a chunk with values has rows")
    }

    fn run_on_one_thread(&self, chunk: &Data, first_row: u64) -> Result<Summary> {
        Ok(match self {
            Self::Columns => Summary::Columns(ColumnStats::of(chunk, first_row)?),
            Self::Gram(gram) => Summary::Gram(gram.sum(chunk)?),
            Self::Product(product) => Summary::Product(product.sum(chunk)?),
        })
    }
}

impl Summary {
    /// The summary of the rows of both.
    pub fn merge(self, other: Self) -> Result<Self> {
        Ok(match (self, other) {
            (Self::Columns(a), Self::Columns(b)) => Self::Columns(a.merge(b)?),
            (Self::Gram(a), Self::Gram(b)) => Self::Gram(add(a, &b)?),
            (Self::Product(a), Self::Product(b)) => Self::Product(a.merge(&b)?),
            _ => return Err(mismatch()),
        })
    }
}

fn add(mut sum: Vec<f64>, other: &[f64]) -> Result<Vec<f64>> {
    check_width(sum.len(), other.len())?;
    sum.iter_mut().zip(other).for_each(|(a, b)| *a += b);
    Ok(sum)
}

fn check_width(expected: usize, found: usize) -> Result<()> {
    require!(expected == found, "the chunks of the data differ in their numbers of columns or targets");
    Ok(())
}

fn mismatch() -> Error {
    Error::Source("the source answered a pass with the summary of another".into())
}
